"""For commands that call models in several rounds, and write a file for people to edit."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from rubricjudge.cli.exits import say
from rubricjudge.cli.results import spending
from rubricjudge.judging.judge import Judge
from rubricjudge.model.run import RunState
from rubricjudge.reports.terminal.progress import Progress
from rubricjudge.runs.budgeted import Grading


@contextmanager
def with_progress(total: int, unit: str, run_state: RunState) -> Iterator[Callable[[], None]]:
    with Progress(total, run_state, unit) as shown:
        yield shown.advance


@contextmanager
def saying_what_was_spent(grading: Grading | None) -> Iterator[None]:
    """Also if the run stops."""
    try:
        yield
    finally:
        if grading and (grading.state.spent.calls or grading.state.cache_hits):
            say(spending(grading.state))


def named_writer(given: str | None) -> Judge | str | None:
    """A judge file can name another server. What it writes goes in the main judge's cache."""
    return Judge.load(given, cache=False) if given and given.endswith(".json") else given


@contextmanager
def keeping_earlier(path: Path) -> Iterator[None]:
    """Someone may have edited the file, so if the block changes it, what it held is kept."""
    before = path.read_bytes() if path.is_file() else None
    yield
    if before and before != path.read_bytes():
        names = (path.with_suffix(f".earlier-{number}{path.suffix}") for number in count(1))
        aside = next(name for name in names if not name.exists())
        aside.write_bytes(before)
        say(f"What {path} held is now in {aside}.")
