"""`rubricjudge align`"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rubricjudge.audit.alignment.grading import Grading
from rubricjudge.audit.alignment.results import blocks
from rubricjudge.cli.exits import Exit, leave, print_json, say
from rubricjudge.cli.flags.common import Json, Model
from rubricjudge.cli.flags.groups import with_flag_groups
from rubricjudge.cli.flags.judge import JudgeFlags
from rubricjudge.cli.flags.tasks import TaskFlags
from rubricjudge.cli.results import run_fields, spending
from rubricjudge.formats.labels import load_labels
from rubricjudge.judging.judge import Judge
from rubricjudge.judging.judge_file import read_judge_file
from rubricjudge.model.errors import InputError
from rubricjudge.model.run import RunState
from rubricjudge.reports.terminal.audit import print_blocks
from rubricjudge.reports.terminal.progress import Progress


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
    as_json: Json = False,
) -> None:
    """Teach a judge from people's labels, and measure its gain on labels held out."""
    from rubricjudge.audit.alignment.aligning import aligned

    grading = Grading(judging.config(model), _with_progress)
    _validate_output(output)
    read = list(source.read(tasks, grading.config.options))
    given = load_labels(labels, encoding=source.encoding)
    try:
        found = aligned(read, given, grading)
    finally:
        if grading.state.spent.calls or grading.state.cache_hits:
            say(spending(grading.state))
    earlier = _save(found.judge, output)
    if as_json:
        print_json({**found.model_dump(mode="json"), **run_fields(grading.state)})
    else:
        print_blocks(blocks(found), found.conclusion)
    for warning in found.warnings:
        say(warning, "warning")
    if earlier:
        say(f"What {output} held is now in {earlier}.")
    say(f"Wrote {output}. Next: rubricjudge grade TASKS --judge {output}")
    leave(Exit.INCOMPLETE if found.failures else Exit.DONE)


@contextmanager
def _with_progress(total: int, unit: str, run_state: RunState) -> Iterator[Callable[[], None]]:
    with Progress(total, run_state, unit) as shown:
        yield shown.advance


def _validate_output(path: Path) -> None:
    if not path.parent.is_dir():
        raise InputError(f"there is no folder {path.parent}; make it, or name another file with -o")
    try:
        if path.exists():
            read_judge_file(path)
    except InputError:
        raise InputError(f"{path} exists and is no judge file; name another with -o") from None


def _save(judge: Judge, path: Path) -> Path | None:
    """People edit judge files, so one that this would change is kept. Returns where."""
    before = path.read_bytes() if path.exists() else None
    judge.save(path)
    if before is None or before == path.read_bytes():
        return None
    names = (path.with_suffix(f".earlier-{number}{path.suffix}") for number in count(1))
    aside = next(name for name in names if not name.exists())
    aside.write_bytes(before)
    return aside
