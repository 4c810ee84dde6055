"""What aligning a judge and choosing a cascade share: labelled verdicts and their folds."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from rubricjudge.audit.labels.join import Entry, Key, join_labels
from rubricjudge.audit.labels.picked import without_picked
from rubricjudge.formats.grades import load_grades
from rubricjudge.judging.fit import criterion_name
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.errors import InputError, warn
from rubricjudge.model.grade import Grade
from rubricjudge.model.hashing import digest
from rubricjudge.model.label import Label
from rubricjudge.model.task import Task
from rubricjudge.model.verdict import Verdict
from rubricjudge.scoring.rules import make_grade

GradesSource = str | os.PathLike[str] | Iterable[Grade]

FEWEST_PAIRS = 30
_FOLDS = 5
_FEWEST_APART = 8


@dataclass(frozen=True, eq=False)
class Labelled:
    """One criterion of one task, with the judge's verdict on it and the raters' labels.

    Attributes:
        key: The task's id, its sample and the criterion's id.
        group: Pairs in one group are never on both sides of a fold.
        values: Each rater's value, in which 1 is met.
        comments: The reasons that raters gave.
    """

    key: Key
    group: str
    task: Task
    criterion: Criterion
    verdict: Verdict
    values: tuple[float, ...]
    comments: tuple[str, ...] = ()

    @property
    def share_met(self) -> float:
        return self.values.count(1) / len(self.values)

    @property
    def is_met(self) -> bool | None:
        """What most raters say; None for a tie."""
        return None if self.share_met == 0.5 else self.share_met > 0.5

    @property
    def name(self) -> str:
        return criterion_name(self.criterion)


def given_grades(source: GradesSource) -> list[Grade]:
    grades = load_grades(Path(source)) if isinstance(source, str | os.PathLike) else list(source)
    if not grades or any(grade.judge != grades[0].judge for grade in grades):
        raise InputError("the grades should all be by one judge; give each judge its own file")
    return grades


def unpicked(labels: Iterable[Label]) -> list[Label]:
    """A threshold that is learnt on hard pairs wouldn't suit the rest."""
    rest, warnings = without_picked(labels, "a threshold")
    for warning in warnings:
        warn(warning)
    return rest


def key_of(grade: Grade, verdict: Verdict) -> Key:
    return grade.task.id, grade.task.sample, verdict.id


def majorities(grades: Sequence[Grade], labels: Sequence[Label]) -> dict[Key, bool]:
    """Whether most raters say met, for each labelled verdict. Raters' ties are left out."""
    votes = join_labels(grades, labels).votes
    shares = {key: fmean(value == 1 for _, value in given) for key, given in votes.items() if given}
    return {key: share > 0.5 for key, share in shares.items() if share != 0.5}


def labelled_pairs(grades: Sequence[Grade], labels: Sequence[Label]) -> list[Labelled]:
    """Every labelled pair, whether or not its verdict is known."""
    joined = join_labels(grades, labels)
    stated = {label.task_id: label.group for label in labels if label.group is not None}
    return [
        Labelled(
            key,
            Entry(*key[:2], grade.task).group(stated.get(grade.task.id)),
            grade.task,
            criterion,
            verdict,
            tuple(value for _, value in joined.votes[key]),
            tuple(label.reason for label in joined.matched[key] if label.reason),
        )
        for grade in grades
        for criterion, verdict in zip(grade.task.rubric, grade.verdicts, strict=True)
        if joined.votes.get(key := key_of(grade, verdict))
    ]


def labelled_verdicts(grades: Sequence[Grade], labels: Sequence[Label]) -> list[Labelled]:
    """The pairs that have a probability, and on which the raters aren't tied."""
    found = [
        pair
        for pair in labelled_pairs(grades, labels)
        if pair.verdict.probability is not None and pair.is_met is not None
    ]
    if len(found) < FEWEST_PAIRS:
        raise InputError(
            f"only {len(found)} labelled verdicts have a probability, and {FEWEST_PAIRS} are "
            "needed; label more, with a judge that gives one: the embedded one, --verdict-only, "
            "or several samples"
        )
    return found


def by_criterion(pairs: Sequence[Labelled]) -> dict[str | None, list[Labelled]]:
    """By name. Criteria with too few pairs to be counted apart are together, under None."""
    counts = Counter(pair.name for pair in pairs)
    found: dict[str | None, list[Labelled]] = defaultdict(list)
    for pair in pairs:
        found[pair.name if counts[pair.name] >= _FEWEST_APART else None].append(pair)
    return found


def folds(
    pairs: Sequence[Labelled], count: int = _FOLDS
) -> list[tuple[list[Labelled], list[Labelled]]]:
    """Grouped k-fold cross-validation: each fold's training pairs and test pairs."""
    groups = sorted({pair.group for pair in pairs}, key=digest)
    if len(groups) < 2:
        raise InputError("the labels are all on one task or group, so none can be held out")
    fold_of = {group: place % count for place, group in enumerate(groups)}
    return [
        (
            [pair for pair in pairs if fold_of[pair.group] != fold],
            [pair for pair in pairs if fold_of[pair.group] == fold],
        )
        for fold in range(min(count, len(groups)))
    ]


def regraded(
    grades: Iterable[Grade], changes: Mapping[Key, Callable[[Verdict, Criterion], Verdict]]
) -> list[Grade]:
    def verdicts(grade: Grade) -> Iterable[Verdict]:
        for criterion, verdict in zip(grade.task.rubric, grade.verdicts, strict=True):
            change = changes.get(key_of(grade, verdict))
            yield change(verdict, criterion) if change else verdict

    return [
        make_grade(
            g.task,
            list(verdicts(g)),
            judge=g.judge,
            scoring=g.scoring,
            usage=g.usage,
            notes=g.notes,
        )
        for g in grades
    ]
