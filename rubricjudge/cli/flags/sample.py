"""`--limit` and `--seed`, for a trial run."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from rubricjudge.judging.grader import gradable
from rubricjudge.judging.options import Options
from rubricjudge.model.errors import InputError
from rubricjudge.model.task import Task
from rubricjudge.runs.sampling import Sample, draw
from rubricjudge.runs.spool import unchanged


@dataclass(frozen=True)
class SampleFlags:
    limit: Annotated[
        int | None, Option(min=1, metavar="N", help="Grade a sample of N tasks, for a trial run.")
    ] = None
    seed: Annotated[
        int | None, Option(metavar="N", help="Which sample --limit draws. Default: 0.")
    ] = None

    def __post_init__(self) -> None:
        if self.seed is not None and self.limit is None:
            raise InputError(
                "--seed chooses the sample for --limit; for the model's seed, give --param seed=N"
            )

    def validate_no_gate(self, fail_under: list[str] | None) -> None:
        if self.limit is not None and fail_under:
            raise InputError("a sample can't pass a gate for all; drop --limit or --fail-under")

    def draw(
        self, read: Callable[[], Iterable[Task]], options: Options, sources: Iterable[Path | None]
    ) -> Sample | None:
        """Every task is checked, so that a trial finds the bad rows that would stop a full run."""
        if self.limit is None:
            return None
        with unchanged(sources):
            return draw(gradable(read(), options), self.limit, self.seed or 0)
