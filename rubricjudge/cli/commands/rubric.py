"""`rubricjudge rubric draft` and `check`"""

import json
import shlex
import sys
from collections.abc import Iterable, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Annotated, NoReturn

from typer import Argument, Option, Typer

from rubricjudge.audit.sets.calibrate import load_set
from rubricjudge.audit.tables.cells import Block
from rubricjudge.cli.exits import Exit, leave, print_json, say
from rubricjudge.cli.flags.common import DryRun, Json, Model, parse_map
from rubricjudge.cli.flags.groups import with_flag_groups
from rubricjudge.cli.flags.judge import JudgeFlags
from rubricjudge.cli.flags.tasks import TaskFlags
from rubricjudge.cli.results import finish_dry_run, run_fields
from rubricjudge.cli.rounds import (
    keeping_earlier,
    named_writer,
    saying_what_was_spent,
    with_progress,
)
from rubricjudge.formats.labels import load_labels
from rubricjudge.formats.layouts.columns import Columns, field_of, only
from rubricjudge.formats.writing import encode_line
from rubricjudge.model.errors import InputError
from rubricjudge.model.label import Label
from rubricjudge.model.task import Task
from rubricjudge.reports.terminal.audit import print_blocks
from rubricjudge.rubrics.checking import results as checked
from rubricjudge.rubrics.checking.checker import PARTS, Checker
from rubricjudge.rubrics.checking.subject import Run, Subject, from_files
from rubricjudge.rubrics.drafting import results as drafted
from rubricjudge.rubrics.drafting.per_task import TaskDrafting
from rubricjudge.rubrics.drafting.proposals import drafter
from rubricjudge.rubrics.drafting.shared import SharedDrafting
from rubricjudge.rubrics.given import NO_RUBRIC, asking_everything
from rubricjudge.rubrics.ratings import FEEDBACK_TITLES, ratings_in
from rubricjudge.runs.budgeted import Grading
from rubricjudge.runs.output import validate_not_an_input

app = Typer(help="Draft a rubric, or find what is wrong with one.", no_args_is_help=True)

Result = drafted.Draft | drafted.TaskDrafts | checked.RubricCheck
Writer = Annotated[
    str | None,
    Option(
        metavar="M|FILE.json",
        rich_help_panel="Judge",
        help="The chat model that writes. Default: the judge's.",
    ),
]
# `--map` serves the tasks and the labels at once. These fields are the labels'.
_OF_LABELS = ("label", "reason", "rater", "task_id", "model")


@app.command()
@with_flag_groups
def draft(
    tasks: Annotated[Path, Argument(metavar="TASKS", help="Tasks or logs, with no rubric.")],
    labels: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Thumbs or ratings, with any comments. Default: those in the tasks' own columns.",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="A .yaml rubric, or a .jsonl file of tasks. Default: stdout.",
        ),
    ] = None,
    per_task: Annotated[
        bool,
        Option("--per-task", help="A rubric for each task, as when there are no ratings."),
    ] = False,
    limit: Annotated[
        int | None,
        Option(metavar="N", min=1, help="The most examples to grade (150), or tasks to draft for."),
    ] = None,
    *,
    source: TaskFlags,
    model: Model = None,
    writer: Writer = None,
    judging: JudgeFlags,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Have a model write criteria: one rubric from rated responses, or one for each task."""
    if source.rubric:
        raise InputError("a draft starts from no rubric; for one that you have, use rubric check")
    if per_task and labels:
        raise InputError(
            "a task's own rubric is drafted from no ratings; drop --labels or --per-task"
        )
    _validate_output(output, [tasks, labels, source.responses, judging.judge_file])
    grading = Grading(asking_everything(judging.config(model)), with_progress)
    writing = drafter(grading, named_writer(writer))
    of_labels, of_tasks = _split_map(source)
    read = list(of_tasks.read_unfinished(tasks, NO_RUBRIC))
    ratings = [] if per_task else _labels(labels, read, of_labels, source)
    drafting: SharedDrafting | TaskDrafting
    if ratings:
        drafted.validate_rubric_name(output or Path("-.yaml"))
        drafting = SharedDrafting(read, ratings, grading, writing, limit)
    else:
        drafted.validate_tasks_name(output or Path("-.jsonl"))
        drafting = TaskDrafting(read, grading, writing, limit)
        if not per_task:
            say(
                f"No ratings were found in {tasks}, so each task gets a rubric of its own. If it "
                "has some, name their column with --map label=COLUMN."
            )
    if dry_run:
        _finish_dry_draft(drafting, as_json)
    with saying_what_was_spent(grading):
        found = drafting.run()
    _write_draft(found, output, grading, as_json)
    if output:
        then = shlex.join(_next_command(found, tasks, output, source))
        say(f"Wrote {output}. Next: read and edit it, then add your model's flags to  {then}")
    failures = found.failures if isinstance(found, drafted.Draft) else len(found.failed)
    leave(Exit.INCOMPLETE if failures else Exit.DONE)


def _finish_dry_draft(drafting: SharedDrafting | TaskDrafting, as_json: bool) -> NoReturn:
    """What would be left out, or how the ratings are read, is worth knowing before paying."""
    if isinstance(drafting, TaskDrafting):
        finish_dry_run(drafting.estimate(), as_json, drafting.sample)
    for warning in drafting.warnings:
        say(warning, "warning")
    finish_dry_run(drafting.estimate(), as_json)


def _write_draft(
    found: drafted.Draft | drafted.TaskDrafts, output: Path | None, grading: Grading, as_json: bool
) -> None:
    """With no file to write, the draft goes to stdout and the report to stderr."""
    if isinstance(found, drafted.Draft):
        report, conclusion = list(drafted.blocks(found)), found.conclusion
        lines = [drafted.as_yaml(found).encode()]
    else:
        report, conclusion = [], drafted.summary(found)
        lines = list(map(encode_line, drafted.rows_of(found)))
    is_piped = not (output or as_json)
    if is_piped:
        sys.stdout.buffer.writelines(lines)
    with redirect_stdout(sys.stderr if is_piped else sys.stdout):
        _report(found, report, conclusion, output, grading, as_json)


def _next_command(
    found: drafted.Draft | drafted.TaskDrafts, tasks: Path, output: Path, source: TaskFlags
) -> list[str]:
    if isinstance(found, drafted.TaskDrafts):
        if found.tasks and all(task.response is None for task in found.tasks):
            return ["rubricjudge", "generate", str(output), "-o", "responses.jsonl"]
        return ["rubricjudge", "grade", str(output), "-o", "grades.jsonl"]
    words = ["rubricjudge", "grade", str(tasks)]
    for key, column in parse_map(source.columns).items():
        words += [] if field_of(key) in _OF_LABELS else ["--map", f"{key}={column}"]
    for flag, value in (("--responses", source.responses), ("--encoding", source.encoding)):
        words += [flag, str(value)] if value else []
    return [*words, "--rubric", str(output), "-o", "grades.jsonl"]


@app.command()
@with_flag_groups
def check(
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
    _validate_output(output, [*(files or ()), labels, source.rubric, judging.judge_file])
    subject, given = _subject(files or [], labels, labelled_set, source)
    has_verdicts = bool(labels or labelled_set) or any(run.grades for run in subject.runs)
    is_named = model or writer or judging.judge_file or judging.preset or judging.base_url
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
    _report(found, checked.blocks(found), found.conclusion, output, grading, as_json)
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
    files: Sequence[Path], labels: Path | None, labelled_set: str | None, source: TaskFlags
) -> tuple[Subject, list[Label]]:
    if labelled_set:
        if files or source.rubric:
            raise InputError("a set has its own rubrics; give either files or --set")
        found = load_set(labelled_set, labels=labels, encoding=source.encoding)
        return Subject(runs=[Run(labelled_set, found.tasks, [])]), found.labels
    if not (files or source.rubric):
        raise InputError("name the rubric, tasks or grades to check, or a public set with --set")
    of_labels, source = _split_map(source)
    columns = parse_map(source.columns)
    subject = from_files(files, source.rubric, source.read_unfinished, columns, source.encoding)
    return subject, _labels(labels, [], of_labels, source) if labels else []


def _split_map(source: TaskFlags) -> tuple[Columns, TaskFlags]:
    """The labels' part of `--map`, and flags for the tasks, under which feedback is expected."""
    columns = parse_map(source.columns)
    of_labels = only(columns, _OF_LABELS)
    rest = [f"{key}={value}" for key, value in columns.items() if field_of(key) not in _OF_LABELS]
    feedback = [*FEEDBACK_TITLES, *(str(each).partition(".")[0] for each in of_labels.values())]
    of_tasks = replace(source, columns=[*rest, f"ignore={','.join(feedback)}"])
    return of_labels | only(columns, ["ignore"]), of_tasks


def _labels(
    path: Path | None, tasks: Sequence[Task], columns: Columns, source: TaskFlags
) -> list[Label]:
    if path is None:
        return ratings_in(tasks, columns)
    return load_labels(path, columns=columns, encoding=source.encoding)


def _validate_output(output: Path | None, inputs: Iterable[Path | None]) -> None:
    if output and output.is_dir():
        raise InputError(f"the output {output} is a folder; name a file in it")
    for source in inputs if output else ():
        validate_not_an_input(output or Path(), source)


def _report(
    found: Result,
    blocks: Iterable[Block],
    conclusion: str,
    output: Path | None,
    grading: Grading | None,
    as_json: bool,
) -> None:
    if as_json:
        run = run_fields(grading.state if grading else None)
        print_json({**json.loads(encode_line(found.model_dump(warnings=False))), **run})
    else:
        print_blocks(blocks, conclusion)
    for warning in found.warnings:
        say(warning, "warning")
    if output:
        with keeping_earlier(output):
            found.save(output)
