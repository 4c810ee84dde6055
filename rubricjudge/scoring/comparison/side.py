"""One run, reduced to what a comparison needs. No response or prompt is kept."""

import hashlib
import json
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from math import fsum
from typing import NamedTuple

from rubricjudge.model.base import brief
from rubricjudge.model.criterion import in_full
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade, Scoring
from rubricjudge.model.task import Task
from rubricjudge.scoring.grouping import (
    CRITERION,
    criteria_by,
    group_names,
    is_by_criterion,
    known_keys,
)
from rubricjudge.scoring.rows import weighed
from rubricjudge.scoring.rules import Bounds, Judged, outcome

_UNKNOWN = (0.0, 1.0)
_KEYS_SHOWN = 40


class CriterionKey(NamedTuple):
    """Matches a criterion across runs. `path` is set only if two criteria have the same text."""

    text: str
    penalty: bool
    path: tuple[str, ...]


class Average:
    """The weighted mean over one id's samples of a value that is known within bounds."""

    __slots__ = ("_samples",)

    def __init__(self) -> None:
        self._samples: list[tuple[float, float, float]] = []

    def add(self, bounds: Bounds, weight: float = 1.0) -> None:
        self._samples.append((weight, bounds[0] * weight, bounds[1] * weight))

    @property
    def count(self) -> int:
        return len(self._samples)

    @property
    def weight(self) -> float:
        return fsum(sample[0] for sample in self._samples) / self.count

    @property
    def bounds(self) -> Bounds:
        weight, low, high = map(fsum, zip(*self._samples, strict=True))
        return low / weight, high / weight


# By metric; `penalty_score` is the score of criteria that have no points to earn.
Outcome = dict[str, Average]


@dataclass(slots=True)
class Entry:
    """All the samples of one id."""

    group: str | None
    whole: Outcome = field(default_factory=dict)
    parts: dict[str, Outcome] = field(default_factory=dict)  # by row of the breakdown
    criterion_parts: dict[str, Outcome] = field(default_factory=dict)  # for `split_by_criterion`
    criteria: dict[CriterionKey, Average] = field(default_factory=dict)
    samples: list[int | None] = field(default_factory=list)
    prompts: set[bytes] = field(default_factory=set)
    rubrics: set[bytes] = field(default_factory=set)
    is_split: bool = False  # whether `parts` hold some criteria each, and not the whole
    unknown: int = 0
    errors: int = 0


class Run:
    def __init__(self, grades: Iterable[Grade], name: str, by: str | None) -> None:
        self.entries: dict[str, Entry] = {}
        self.rules: set[Scoring] = set()
        self.keys = {CRITERION}  # some of what the tasks can be grouped by
        self.judges: set[str] = set()  # each one's settings, as JSON
        for grade in [grades] if isinstance(grades, Grade) else grades:
            if not isinstance(grade, Grade):
                raise InputError(f"{name} should be grades or a path, but holds {brief(grade)}")
            self._add(grade, grade.scoring.by if by is None else by)
        if not self.entries:
            raise InputError(f"{name} holds no grades; grade at least one task")

    def _add(self, grade: Grade, by: str | None) -> None:
        task = grade.task
        self.rules.add(grade.scoring)
        self.judges.add(json.dumps(grade.judge, sort_keys=True, default=str))
        if len(self.keys) < _KEYS_SHOWN:
            self.keys.update(known_keys(task))
        entry = self.entries.setdefault(grade.id, Entry(task.group))
        entry.samples.append(task.sample)
        entry.prompts.add(_digest([task.prompt, task.context, task.tools]))
        entry.rubrics.add(_rubric_digest(task))
        if not task.is_empty:
            asked = (each for each in grade.verdicts if each.status != "not_applicable")
            entry.unknown += sum(verdict.value is None for verdict in asked)
            entry.errors += sum(verdict.status == "error" for verdict in grade.verdicts)
        judged = list(zip(task.rubric, grade.verdicts, strict=True))
        _add_outcome(entry.whole, grade, judged)
        for key, bounds in _satisfaction(judged):
            entry.criteria.setdefault(key, Average()).add(bounds)
        if by is not None:
            _break_down(entry, grade, by)


def split_by_criterion(runs: Sequence[Run]) -> bool:
    """Make the criteria the rows of the breakdown, if they were asked for, and say whether so.

    That is known only once all is read: a metadata key called `criterion` comes first, if any task
    has one.
    """
    entries = [entry for run in runs for entry in run.entries.values()]
    if any(entry.parts or not entry.criterion_parts for entry in entries):
        return False
    for entry in entries:
        entry.parts, entry.is_split = entry.criterion_parts, True
    return True


def _break_down(entry: Entry, grade: Grade, by: str) -> None:
    parts, by_criterion = criteria_by(grade, by), is_by_criterion(grade.task, by)
    rows = entry.criterion_parts if by_criterion else entry.parts
    for name, part in parts.items():
        _add_outcome(rows.setdefault(name, {}), grade, part, is_part=True)
    entry.is_split |= bool(parts) and not by_criterion
    if by != "tag" and not entry.is_split:
        entry.parts.update(dict.fromkeys(group_names(grade.task, by), entry.whole))


def _add_outcome(
    into: Outcome, grade: Grade, judged: Sequence[Judged], *, is_part: bool = False
) -> None:
    rubric = [criterion for criterion, verdict in judged if verdict.status != "not_applicable"]
    passed, bounds = outcome(grade.task, judged, grade.scoring)
    if any(criterion.required for criterion in rubric):
        share = _UNKNOWN if passed is None else (float(passed), float(passed))
        into.setdefault("pass_rate", Average()).add(share)
    if any(criterion.weight for criterion in rubric):
        earns = not is_part or any(criterion.weight > 0 for criterion in rubric)
        scores = into.setdefault("score" if earns else "penalty_score", Average())
        scores.add(*weighed(grade, judged, bounds, grade.scoring))


def _satisfaction(judged: Sequence[Judged]) -> Iterator[tuple[CriterionKey, Bounds]]:
    """How far each criterion was met, or penalty avoided. Keyed by text, as ids may change."""
    texts = [sys.intern(_squeezed(criterion.text)) for criterion, _ in judged]
    repeats = Counter(texts)
    for text, (criterion, verdict) in zip(texts, judged, strict=True):
        key = CriterionKey(text, criterion.weight < 0, criterion.path if repeats[text] > 1 else ())
        if verdict.value is not None:
            value = 1 - verdict.value if key.penalty else verdict.value
            yield key, (value, value)
        elif verdict.status != "not_applicable":
            yield key, _UNKNOWN


def _rubric_digest(task: Task) -> bytes:
    criteria = sorted(
        json.dumps(
            [
                _squeezed(in_full(each)),
                each.when,
                each.weight,
                each.required,
                sorted(each.scale.items()),
            ]
        )
        for each in task.rubric
    )
    return _digest([criteria, task.reference, task.guidelines])


def _squeezed(text: str) -> str:
    return " ".join(text.split())


def _digest(value: object) -> bytes:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).digest()[:8]
