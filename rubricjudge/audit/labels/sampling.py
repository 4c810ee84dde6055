"""Simple random samples of whole tasks, which can be checked afterwards from a short record."""

import hashlib
import heapq
import json
import re
from bisect import insort
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from rubricjudge.audit.labels.models import Member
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
    """The tasks that a sample comes from. Their order and their verdicts don't matter.

    `by_model` is whether models share ids, so that a response's key has to name its model.
    """

    def __init__(self, tasks: Iterable[Task] = ()) -> None:
        self.by_model = False
        self._models: dict[TaskKey, tuple[str, ...]] = {}
        self._sums: Counter[str] = Counter()
        for task in tasks:
            self.add(task)

    def __len__(self) -> int:
        return sum(map(len, self._models.values()))

    def has(self, task: Task) -> bool:
        """A response that names no model may be any model's."""
        model, known = Member.of(task).model, self._models.get(task_key(task), ())
        return bool(known) and (model in known or "" in (model, *known))

    def add(self, task: Task) -> None:
        if self.has(task):
            raise InputError(
                f"task {brief(task.name)} is graded twice; keep one of its grades or, if this "
                "file joins several runs, use each run's own file"
            )
        model, known = Member.of(task).model, self._models.get(task_key(task), ())
        self._models[task_key(task)] = (*known, model)
        self.by_model |= bool(known)
        self._sums[model] += lot(*task_key(task), response_hash(task))

    @property
    def fingerprint(self) -> str:
        return _fingerprint(self._sums.total())

    @property
    def fingerprints(self) -> dict[str, str]:
        """What each model's own file would have."""
        return {model: _fingerprint(total) for model, total in self._sums.items()}


def _fingerprint(total: int) -> str:
    return f"{total % 16**12:012x}"


@dataclass(frozen=True)
class Sample:
    """`tasks` are in the order drawn, and `population` counts all that they were drawn from.

    Of hard pairs, `population` counts pairs, and each task has only the criteria that were drawn.
    """

    draw: Draw | Picked
    tasks: list[Task]
    population: int
    by_model: bool = False

    def model_of(self, task: Task) -> str | None:
        """What a label on the task has to say, besides its id and sample."""
        return (Member.of(task).model or None) if self.by_model else None


def draw_sample(tasks: Iterable[Task], size: int, seed: int = 0) -> Sample:
    """Draw in one pass, holding the text of no more than twice `size` tasks."""
    population = Population()
    # Only the end shows whether models share ids, so there is a draw for each case.
    draws: dict[bool, list[tuple[int, Task]]] = {False: [], True: []}
    for task in tasks:
        population.add(task)
        for by_model, lowest in draws.items():
            insort(lowest, (lot(seed, *Member.of(task).key(by_model)), task), key=lambda x: x[0])
            del lowest[size:]
    drawn = [task for _, task in draws[population.by_model]]
    record = Draw(seed, len(drawn), population.fingerprint)
    return Sample(record, drawn, len(population), population.by_model)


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
