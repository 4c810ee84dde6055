"""`rubricjudge rubric check`"""

from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from rubricjudge.audit.sets.calibrate import load_set
from rubricjudge.cli.commands.rubric.common import (
    Writer,
    read_labels,
    report,
    split_map,
    validate_output_path,
)
from rubricjudge.cli.exits import Exit, leave, say
from rubricjudge.cli.flags.common import DryRun, Json, Model, parse_map
from rubricjudge.cli.flags.groups import with_flag_groups
from rubricjudge.cli.flags.judge import JudgeFlags
from rubricjudge.cli.flags.settings import from_settings
from rubricjudge.cli.flags.tasks import TaskFlags
from rubricjudge.cli.results import finish_dry_run
from rubricjudge.cli.rounds import (
    named_writer,
    saying_what_was_spent,
    with_progress,
)
from rubricjudge.model.errors import InputError
from rubricjudge.model.label import Label
from rubricjudge.model.task import Task
from rubricjudge.rubrics.checking import results as checked
from rubricjudge.rubrics.checking.checker import PARTS, Checker
from rubricjudge.rubrics.checking.subject import Run, Subject, from_files
from rubricjudge.rubrics.given import asking_everything
from rubricjudge.runs.budgeted import Grading


@with_flag_groups
def check(
    context: Context,
    files: Annotated[
        list[Path] | None,
        Argument(metavar="FILE...", help="A rubric, tasks or grades; or several, such as runs."),
    ] = None,
    labels: Annotated[
        Path | None,
        Option(metavar="FILE", help="People's labels on the criteria, or on whole responses."),
    ] = None,
    labelled_set: Annotated[
        str | None,
        Option("--set", metavar="NAME", help="A public set's rubrics and labels, such as mrbench."),
    ] = None,
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", metavar="FILE", help="The mended rubric (.yaml) or tasks (.jsonl)."
        ),
    ] = None,
    parts: Annotated[
        list[str] | None,
        Option("--only", metavar="|".join(PARTS), help="Check only this. Repeatable."),
    ] = None,
    limit: Annotated[
        int | None,
        Option(
            metavar="N", min=1, help="The most tasks to ask about. Default: all, and 10 to game."
        ),
    ] = None,
    *,
    source: TaskFlags,
    model: Model = None,
    writer: Writer = None,
    judging: JudgeFlags,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Say what is wrong with a rubric. Given grades or labels and no judge, it makes no call."""
    validate_output_path(output, [*(files or ()), labels, source.rubric, judging.judge_file])
    subject, given = _subject(files or [], labels, labelled_set, source, from_settings(context))
    has_verdicts = bool(labels or labelled_set) or any(run.grades for run in subject.runs)
    # The project's judge is there on every run, so it is no request to spend.
    naming = {
        "model": model,
        "judge": judging.judge_file,
        "preset": judging.preset,
        "base_url": judging.base_url,
        "writer": writer,
    }
    is_named = any(naming[flag] for flag in naming.keys() - from_settings(context))
    grading = None
    if is_named or output or {*(parts or ())} - {"verdicts"} or not has_verdicts:
        grading = Grading(asking_everything(judging.config(model)), with_progress)
    checker = Checker(subject, given, grading, named_writer(writer), parts or (), limit)
    if output:
        has_wording = "wording" in checker.parts
        checked.validate_output(output, has_wording, bool(checker.shared), bool(subject.runs))
    if dry_run:
        finish_dry_run(checker.estimate(), as_json)
    with saying_what_was_spent(grading):
        found = checker.run()
    report(found, checked.blocks(found), found.conclusion, output, grading, as_json)
    if output:
        say(f"Wrote {output}. Next: read the rewordings, then grade with it.")
    elif any(finding.rewording for finding in found.findings):
        say("Next: add -o FILE to write the rubric with these rewordings.")
    elif found.findings:
        say("Next: edit the rubric, grade with it, and check it again.")
    else:
        say("Next: grade, then see whether people agree with the judge:  rubricjudge label GRADES")
    leave(Exit.INCOMPLETE if found.failures else Exit.DONE)


def _subject(
    files: Sequence[Path],
    labels: Path | None,
    labelled_set: str | None,
    source: TaskFlags,
    settings: Set[str],
) -> tuple[Subject, list[Label]]:
    # The project's rubric is for files of tasks. It doesn't displace a rubric, grades or a set.
    for_tasks = source.rubric
    if "rubric" in settings and (files or labelled_set):
        source = replace(source, rubric=None)
    if labelled_set:
        if files or source.rubric:
            raise InputError("a set has its own rubrics; give either files or --set")
        found = load_set(labelled_set, labels=labels, encoding=source.encoding)
        return Subject(runs=[Run(labelled_set, found.tasks, [])]), found.labels
    if not (files or source.rubric):
        raise InputError("name the rubric, tasks or grades to check, or a public set with --set")
    of_labels, source = split_map(source)
    columns = parse_map(source.columns)

    def read_tasks(path: Path, rubric: Path | None) -> Iterator[Task]:
        return source.read_unfinished(path, rubric or for_tasks)

    subject = from_files(files, source.rubric, read_tasks, columns, source.encoding)
    return subject, read_labels(labels, [], of_labels, source) if labels else []
