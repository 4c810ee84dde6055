"""A seeded sample of tasks, for a trial run."""

import heapq
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from rubricjudge.formats.grades import iter_grades_file
from rubricjudge.judging.grader import TaskLike, numbered
from rubricjudge.model.base import brief
from rubricjudge.model.errors import InputError
from rubricjudge.model.hashing import cache_key
from rubricjudge.model.task import Task


def sample_tasks(tasks: Iterable[TaskLike], limit: int, *, seed: int = 0) -> list[Task]:
    """Draw the sample that `rubricjudge grade --limit` grades, for a trial run.

    It depends only on the ids and the seed, so it is the same on every machine, and a larger
    sample includes every smaller one.

    Args:
        tasks: Each a `Task` or a dict of its fields. One with no id is numbered from 1.
        limit: How many ids to draw. All the samples of an id come with it.
        seed: Which sample to draw.

    Returns:
        The tasks drawn, in input order. If there are no more than `limit` ids, all of them.

    Raises:
        InputError: If a task is invalid, or `limit` isn't a whole number from 1 up.

    Example:
        ```python
        trial = judge.grade_many(sample_tasks(load_tasks("tasks.jsonl"), 20))
        ```
    """
    return draw(numbered(tasks), limit, seed).tasks


@dataclass(frozen=True)
class Sample:
    """The `tasks` drawn, out of a `population` of so many."""

    tasks: list[Task]
    population: int
    limit: int
    seed: int

    @property
    def is_whole(self) -> bool:
        return len(self.tasks) == self.population


def draw(tasks: Iterable[Task], limit: int, seed: int) -> Sample:
    """Bottom-k sampling: the ids with the lowest hashes. It holds only their tasks in memory."""
    validate_limit(limit)
    held: dict[str, list[tuple[int, Task]]] = {}
    highest_first: list[tuple[int, str]] = []
    position = 0
    for position, task in enumerate(tasks, start=1):
        if task.id not in held:
            heapq.heappush(highest_first, (-int(cache_key("limit", seed, task.id), 16), task.id))
        held.setdefault(task.id, []).append((position, task))
        if len(held) > limit:
            del held[heapq.heappop(highest_first)[1]]
    drawn = dict(pair for samples in held.values() for pair in samples)
    return Sample([drawn[at] for at in sorted(drawn)], position, limit, seed)


def validate_limit(limit: object) -> None:
    if isinstance(limit, bool) or not isinstance(limit, int) or limit < 1:
        raise InputError(f"limit is a number of tasks from 1 up, not {brief(limit)}")


def validate_loses_no_grade(earlier: Path, names: Collection[str]) -> None:
    """A trial run may replace a smaller trial's file, but not a full run's."""
    if not earlier.stat().st_size:
        return
    try:
        lost = next(
            (g.task.name for g in iter_grades_file(earlier) if g.task.name not in names), ""
        )
    except InputError as error:
        raise InputError(
            f"--limit replaces only the grades of its own tasks, and can't read the earlier "
            f"output ({error}); choose another --output, or remove that file"
        ) from None
    if lost:
        raise InputError(
            f"{earlier} has grades that this sample would lose, such as task {brief(lost)}; "
            "choose another --output, or remove that file"
        )
