"""`rubricjudge rubric draft`"""

import shlex
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, NoReturn

from typer import Argument, Context, Option

from rubricjudge.cli.commands.rubric.common import (
    OF_LABELS,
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
from rubricjudge.cli.flags.settings import unset_for_output
from rubricjudge.cli.flags.tasks import TaskFlags
from rubricjudge.cli.results import finish_dry_run
from rubricjudge.cli.rounds import (
    named_writer,
    saying_what_was_spent,
    with_progress,
)
from rubricjudge.formats.layouts.columns import field_of
from rubricjudge.formats.writing import encode_line
from rubricjudge.model.errors import InputError
from rubricjudge.rubrics.drafting import results as drafted
from rubricjudge.rubrics.drafting.per_task import TaskDrafting
from rubricjudge.rubrics.drafting.proposals import drafter
from rubricjudge.rubrics.drafting.shared import SharedDrafting
from rubricjudge.rubrics.given import NO_RUBRIC, asking_everything
from rubricjudge.runs.budgeted import Grading


@with_flag_groups
def draft(
    context: Context,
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
    validate_output_path(output, [tasks, labels, source.responses, judging.judge_file])
    grading = Grading(asking_everything(judging.config(model)), with_progress)
    writing = drafter(grading, named_writer(writer))
    of_labels, of_tasks = split_map(source)
    read = list(of_tasks.read_unfinished(tasks, NO_RUBRIC))
    ratings = [] if per_task else read_labels(labels, read, of_labels, source)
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
        unset = unset_for_output(context) if isinstance(found, drafted.TaskDrafts) else []
        then = shlex.join([*_next_command(found, tasks, output, source), *unset])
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
        tables, conclusion = list(drafted.blocks(found)), found.conclusion
        lines = [drafted.as_yaml(found).encode()]
    else:
        tables, conclusion = [], drafted.summary(found)
        lines = list(map(encode_line, drafted.rows_of(found)))
    is_piped = not (output or as_json)
    if is_piped:
        sys.stdout.buffer.writelines(lines)
    with redirect_stdout(sys.stderr if is_piped else sys.stdout):
        report(found, tables, conclusion, output, grading, as_json)


def _next_command(
    found: drafted.Draft | drafted.TaskDrafts, tasks: Path, output: Path, source: TaskFlags
) -> list[str]:
    if isinstance(found, drafted.TaskDrafts):
        if found.tasks and all(task.response is None for task in found.tasks):
            return ["rubricjudge", "generate", str(output), "-o", "responses.jsonl"]
        return ["rubricjudge", "grade", str(output), "-o", "grades.jsonl"]
    words = ["rubricjudge", "grade", str(tasks)]
    for key, column in parse_map(source.columns).items():
        words += [] if field_of(key) in OF_LABELS else ["--map", f"{key}={column}"]
    for flag, value in (("--responses", source.responses), ("--encoding", source.encoding)):
        words += [flag, str(value)] if value else []
    return [*words, "--rubric", str(output), "-o", "grades.jsonl"]
