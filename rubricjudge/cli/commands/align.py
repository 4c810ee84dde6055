"""`rubricjudge align`"""

from pathlib import Path
from shlex import quote
from typing import Annotated

from typer import Argument, Option

from rubricjudge.audit.alignment.results import blocks
from rubricjudge.cli.exits import Exit, leave, print_json, say
from rubricjudge.cli.flags.common import Json, Model
from rubricjudge.cli.flags.groups import with_flag_groups
from rubricjudge.cli.flags.judge import JudgeFlags
from rubricjudge.cli.flags.tasks import TaskFlags
from rubricjudge.cli.results import run_fields
from rubricjudge.cli.rounds import (
    keeping_earlier,
    named_writer,
    saying_what_was_spent,
    with_progress,
)
from rubricjudge.formats.labels import load_labels
from rubricjudge.judging.judge_file import read_judge_file
from rubricjudge.model.errors import InputError
from rubricjudge.reports.terminal.audit import print_blocks
from rubricjudge.runs.budgeted import Grading


@with_flag_groups
def align(
    tasks: Annotated[Path, Argument(metavar="TASKS", help="The tasks that were labelled.")],
    labels: Annotated[Path, Option(metavar="FILE", help="People's labels on their criteria.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="The judge file to write.")
    ],
    *,
    source: TaskFlags,
    model: Model = None,
    judging: JudgeFlags,
    no_lessons: Annotated[
        bool, Option("--no-lessons", help="Try no examples or notes, which take more calls.")
    ] = False,
    notes_model: Annotated[
        str | None,
        Option(metavar="M|FILE.json", help="Who writes the notes. Default: the judge's model."),
    ] = None,
    rounds: Annotated[
        int | None,
        Option(
            metavar="N",
            help="Rewrites of each criterion's notes by GEPA. Default: 4, or none for a model "
            "with a price and no --max-cost.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Teach a judge from people's labels, and measure its gain on labels held out."""
    from rubricjudge.audit.alignment.aligning import aligned
    from rubricjudge.audit.alignment.teaching.teacher import Teaching

    grading = Grading(judging.config(model), with_progress)
    teaching = Teaching(not no_lessons, named_writer(notes_model), rounds)
    _validate_output(output)
    read = list(source.read(tasks, grading.config.options))
    given = load_labels(labels, encoding=source.encoding)
    with saying_what_was_spent(grading):
        found = aligned(read, given, grading, teaching)
    with keeping_earlier(output):
        found.judge.save(output)
    if as_json:
        print_json({**found.model_dump(mode="json"), **run_fields(grading.state)})
    else:
        print_blocks(blocks(found), found.conclusion)
    for warning in found.warnings:
        say(warning, "warning")
    say(f"Wrote {output}. Next: rubricjudge grade {quote(str(tasks))} --judge {quote(str(output))}")
    leave(Exit.INCOMPLETE if found.failures else Exit.DONE)


def _validate_output(path: Path) -> None:
    if not path.parent.is_dir():
        raise InputError(f"there is no folder {path.parent}; make it, or name another file with -o")
    try:
        if path.exists():
            read_judge_file(path)
    except InputError:
        raise InputError(f"{path} exists and is no judge file; name another with -o") from None
