"""Simple random samples of whole tasks, which can be checked afterwards from a short record."""

import hashlib
import heapq
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from rubricjudge.audit.labels.picked import Picked
from rubricjudge.model.base import brief
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.errors import InputError
from rubricjudge.model.label import response_hash
from rubricjudge.model.task import Task

TaskKey = tuple[str, int | None]

_RECORD = re.compile(r"random:seed=(-?[0-9]{1,30}):n=([0-9]{1,30}):of=([0-9a-f]{12})")


@dataclass(frozen=True)
class Draw:
    """A random sample: the `size` tasks whose hashes under `seed` are lowest (bottom-k sampling).

    So a larger draw contains every smaller one with the same seed. `population` is the fingerprint
    of the tasks that it was drawn from.
    """

    seed: int
    size: int
    population: str

    def __str__(self) -> str:
        return f"random:seed={self.seed}:n={self.size}:of={self.population}"

    @classmethod
    def parse(cls, record: str | None) -> "Draw | None":
        found = _RECORD.fullmatch(record or "")
        return cls(int(found[1]), int(found[2]), found[3]) if found else None

    def members(self, keys: Iterable[TaskKey]) -> list[TaskKey]:
        return heapq.nsmallest(self.size, keys, key=lambda key: lot(self.seed, *key))


class Population:
    """The tasks that a sample comes from. Their order and their verdicts don't matter."""

    def __init__(self) -> None:
        self.keys: set[TaskKey] = set()
        self._sum = 0

    def add(self, task: Task) -> None:
        if task_key(task) in self.keys:
            raise InputError(
                f"task {brief(task.name)} is graded twice; keep one of its grades or, if this "
                "file joins several runs, use each run's own file"
            )
        self.keys.add(task_key(task))
        self._sum += lot(*task_key(task), response_hash(task))

    @property
    def fingerprint(self) -> str:
        return f"{self._sum % 16**12:012x}"


@dataclass(frozen=True)
class Sample:
    """`tasks` are in the order drawn, and `population` counts all that they were drawn from.

    Of hard pairs, `population` counts pairs, and each task has only the criteria that were drawn.
    """

    draw: Draw | Picked
    tasks: list[Task]
    population: int


def draw_sample(tasks: Iterable[Task], size: int, seed: int = 0) -> Sample:
    """Draw in one pass, holding the text of no more than `size` tasks."""
    population = Population()

    def counted() -> Iterator[Task]:
        for task in tasks:
            population.add(task)
            yield task

    drawn = heapq.nsmallest(size, counted(), key=lambda task: lot(seed, *task_key(task)))
    return Sample(Draw(seed, len(drawn), population.fingerprint), drawn, len(population.keys))


def task_key(task: Task) -> TaskKey:
    return task.id, task.sample


def for_people(task: Task) -> list[Criterion]:
    """The criteria to ask a rater: those that a judge has a say in. None without an answer."""
    if task.response is None or task.is_empty:
        return []
    return [criterion for criterion in task.rubric if criterion.check is None or criterion.when]


def lot(*parts: object) -> int:
    """A place in a random order, which depends on nothing but `parts`."""
    return int.from_bytes(hashlib.sha256(json.dumps(parts).encode()).digest(), "big")
