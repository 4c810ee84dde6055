"""The pass rate and score that people would have given, from their labels on a sample."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from math import prod
from statistics import fmean, multimode
from typing import NamedTuple

from rubricjudge.audit.labels.join import Joined, Key, Vote, join_labels, place_of
from rubricjudge.audit.labels.models import Member, with_own_id
from rubricjudge.audit.labels.picked import without_picked
from rubricjudge.audit.labels.routing import with_own_ids
from rubricjudge.audit.labels.sampling import Draw, Population, TaskKey, for_people, task_key
from rubricjudge.audit.labels.values import condition_id, squeezed
from rubricjudge.display.text import counted
from rubricjudge.model.base import Frozen
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade, can_pass, has_score
from rubricjudge.model.label import Label
from rubricjudge.model.verdict import Verdict
from rubricjudge.scoring.figures import Figure
from rubricjudge.scoring.ppi import FEWEST_TO_FIT, Point, judge_weight, powered_mean
from rubricjudge.scoring.rules import Bounds, clipped, lowest_possible, outcome, satisfied

PLAIN_MEANS = "the corrected figures are plain means over tasks, unlike the judge's"
_UNSURE = "the labelled tasks aren't known to be a random sample, so the correction may be biased"


class CorrectedFigure(Figure):
    """An estimate of the pass rate or mean score that people would have given.

    Attributes:
        value: The estimate, or None if missing labels could change it.
        bounds: The lowest and highest estimate that the missing labels allow.
        ci95: A 95% confidence interval for people's figure on these same tasks, so it shrinks to
            `bounds` once all are labelled.
        labels_alone: The estimate from the labels, without the judge's help.
        judge_weight: How far the estimate relies on the judge, in 0..1. At 0 it is `labels_alone`.
        labelled_tasks: The number of labelled tasks behind it.
    """

    labels_alone: Figure
    judge_weight: float
    labelled_tasks: int


class Corrected(Frozen):
    """The result of `corrected_scores`. It holds only if the labelled tasks are a random sample.

    Attributes:
        pass_rate: People's estimated pass rate. None if no labelled task has a required criterion.
        score: People's estimated mean score.
        tasks: The number of graded tasks.
        labelled_tasks: How many of them are labelled, or were drawn and need no label.
        random_sample: Whether the sample could be verified as random. If not, read `warnings`.
        warnings: Why the estimates may be biased or imprecise.
    """

    pass_rate: CorrectedFigure | None
    score: CorrectedFigure
    tasks: int
    labelled_tasks: int
    random_sample: bool
    warnings: list[str]


def corrected_scores(grades: Iterable[Grade], labels: Iterable[Label]) -> Corrected:
    """Estimate what people would have given all the tasks, from their labels on a random sample.

    This is prediction-powered inference (PPI++): the labels correct the judge's bias, and the
    judge's grades narrow the interval. `rubricjudge label` draws a suitable sample.

    Args:
        grades: The judge's grades of all the tasks.
        labels: People's labels on some of them.

    Returns:
        The corrected pass rate and score, each beside the estimate from the labels alone.

    Raises:
        InputError: If no label matches a graded criterion, a label can't be read or is about
            another response, a task is graded twice, or the grades were clipped by different rules.

    Example:
        ```python
        from rubricjudge import load_grades
        from rubricjudge.audit import corrected_scores, load_labels

        corrected = corrected_scores(load_grades("grades.jsonl"), load_labels("labels.csv"))
        print(corrected.score.value, corrected.score.ci95, corrected.warnings)
        ```
    """
    correction = Correction(labels)
    for grade in grades:
        correction.add(grade)
    return correction.result()


class _Row(NamedTuple):
    """What is kept of each task. `asked` is whether it has anything to ask a rater."""

    score: Bounds | None
    passing: Bounds | None
    floor: float
    asked: bool


class Correction:
    """Builds a `Corrected` one grade at a time, keeping the text of the labelled tasks only."""

    def __init__(self, labels: Iterable[Label]) -> None:
        self._labels, self._set_aside = without_picked(labels, "a corrected score")
        ids = {label.task_id for label in self._labels}
        self._ids = ids | set(map(squeezed, ids))
        self._named: list[Grade] = []
        self.population = Population()
        self.members: dict[Member, _Row] = {}
        self._people: dict[TaskKey, _Row] = {}
        self._clips: set[str] = set()
        self._is_plain_mean = True

    def add(self, grade: Grade) -> None:
        task = grade.task
        self.population.add(task)
        self._clips.add(grade.scoring.clip)
        self._is_plain_mean &= grade.scoring.mean_of == "tasks" and not grade.scoring.passing
        # People may find other criteria to apply than the judge did.
        unasked = [(each, Verdict(id=each.id, status="skipped")) for each in task.rubric]
        passing = (0.0, 1.0) if grade.passed is None else (float(grade.passed),) * 2
        self.members[Member.of(task)] = _Row(
            score=grade.bounds if has_score(grade) else None,
            passing=passing if can_pass(grade) else None,
            floor=0.0 if grade.scoring.clip == "task" else lowest_possible(unasked),
            asked=bool(for_people(task)),
        )
        if task.id in self._ids:
            self._named.append(grade)

    @cached_property
    def _rows(self) -> dict[TaskKey, _Row]:
        """Ask only once every grade has been added, as the keys depend on them all."""
        return {member.key(self.population.by_model): row for member, row in self.members.items()}

    def keep_only(self, labels: Iterable[Label]) -> None:
        """Narrow the labels to those that have turned out to be about this run."""
        self._labels = list(labels)

    def points(self, figure: str) -> dict[Member, Point]:
        """Each task's `score` or `passing` by the judge and, once `result` has run, by people."""
        return self._points(self._people, figure)

    def result(self) -> Corrected:
        if len(self._clips) > 1:
            raise InputError("these grades were clipped by different rules; correct them apart")
        named, joined = self._joined()
        labelled = {key[:2] for key in joined.votes}
        if not labelled:
            raise InputError(
                "no label matches a graded task and criterion; check their task_id and "
                "criterion, or make labels with  rubricjudge label GRADES"
            )
        grades = [grade for grade in named if task_key(grade.task) in labelled]
        people = {
            task_key(grade.task): _by_people(grade, self._rows[task_key(grade.task)], joined.votes)
            for grade in grades
        }
        drawn, doubts = self._drawn(joined, labelled)
        # The sample may include tasks with nothing to ask a rater, such as empty answers. Their
        # scores follow from the rules alone, so they count as labelled.
        people |= {key: self._rows[key] for key in drawn - labelled if not self._rows[key].asked}
        self._people = people
        score = _figure([*self.points("score").values()], clip=self._clips == {"mean"})
        if score is None:
            raise InputError("no labelled task has a criterion that applies; label more tasks")
        return Corrected(
            pass_rate=_figure([*self.points("passing").values()]),
            score=score,
            tasks=len(self._rows),
            labelled_tasks=len(people),
            random_sample=not doubts,
            warnings=[
                *([f"{_UNSURE}: {'; '.join(doubts)}"] if doubts else []),
                *self._set_aside,
                *_cautions(grades, joined, len(people), len(self._rows)),
                *self._left_out(people),
                *([] if self._is_plain_mean else [PLAIN_MEANS]),
            ],
        )

    def _joined(self) -> tuple[list[Grade], Joined]:
        if not self.population.by_model:
            return self._named, join_labels(self._named, self._labels)
        tasks = (grade.task for grade in self._named)
        labels, warnings = with_own_ids(tasks, self.population.fingerprints, self._labels)
        named = list(map(with_own_id, self._named))
        joined = join_labels(named, labels)
        joined.warnings.extend(warnings)
        return named, joined

    def _left_out(self, people: Mapping[TaskKey, _Row]) -> Iterator[str]:
        """The figures are over tasks that have them, which only the judge says of most tasks."""
        differing = sum(
            (row.score is None, row.passing is None) != (ours.score is None, ours.passing is None)
            for row, ours in ((row, self._rows[key]) for key, row in people.items())
        )
        if differing:
            yield (
                f"people and the judge differ on whether anything applies to {differing:,} of the "
                f"{counted(len(people), 'labelled task')}; those are left out, which may bias this"
            )

    def _drawn(self, joined: Joined, labelled: set[TaskKey]) -> tuple[set[TaskKey], list[str]]:
        """The tasks in the labels' recorded draws, and any reasons to doubt they are random."""
        if all(key in labelled for key, row in self._rows.items() if row.asked):
            return set(self._rows), []
        records = {label.draw for labels in joined.matched.values() for label in labels}
        draws = [draw for draw in map(Draw.parse, records) if draw]
        if not draws:
            return set(), ["the labels record no draw (rubricjudge label makes one)"]
        if any(draw.population != self.population.fingerprint for draw in draws):
            return set(), ["they were drawn from another set of tasks or responses"]
        drawn = {key for draw in draws for key in draw.members(self._rows)}
        doubts = []
        if missing := sum(self._rows[key].asked for key in drawn - labelled):
            doubts.append(f"no labels for {missing:,} of the {counted(len(drawn), 'task')} drawn")
        if extra := len(labelled - drawn):
            doubts.append(f"labels for {counted(extra, 'task')} outside the draw")
        return drawn, doubts

    def _points(self, people: Mapping[TaskKey, _Row], figure: str) -> dict[Member, Point]:
        # The judge's figure is only a predictor, so any fixed rule for unknown verdicts is valid.
        return {
            member: Point(
                judge=sum(bounds) / 2,
                people=getattr(people[key], figure) if key in people else None,
                floor=row.floor if figure == "score" else 0.0,
            )
            for member, (key, row) in zip(self.members, self._rows.items(), strict=True)
            if (bounds := getattr(row, figure)) and getattr(people.get(key, row), figure)
        }


def _by_people(grade: Grade, row: _Row, votes: Mapping[Key, list[Vote]]) -> _Row:
    """A task's figures by the raters' majority. A tie takes the expected value of a coin toss."""
    task = grade.task
    if task.is_empty:
        return row
    judged, chances = [], []
    for criterion, verdict in zip(task.rubric, grade.verdicts, strict=True):
        tied = majority(criterion, verdict, task_key(task), votes)
        values = [each.value for each in tied if each.value is not None]
        verdict = Verdict.of_value(criterion.id, fmean(values)) if values else tied[0]
        judged.append((criterion, verdict))
        if criterion.required and verdict.status != "not_applicable":
            chances.append(_chance_satisfied(criterion, tied))
    passing = prod(low for low, _ in chances), prod(high for _, high in chances)
    is_scored = any(c.weight and verdict.status != "not_applicable" for c, verdict in judged)
    score = outcome(task, judged, grade.scoring)[1] if is_scored else None
    return row._replace(score=score, passing=passing if chances else None)


def majority(
    criterion: Criterion, judges: Verdict, task: TaskKey, votes: Mapping[Key, list[Vote]]
) -> list[Verdict]:
    """The raters' commonest verdict, or those that tie. A check needs no rater."""
    applies, values = (
        multimode(value for _, value in votes.get((*task, id), ()))
        for id in (condition_id(criterion.id), criterion.id)
    )
    if applies == [0.0]:
        return [Verdict(id=criterion.id, status="not_applicable")]
    if values and len(applies) < 2:
        return [Verdict.of_value(criterion.id, value) for value in values]
    is_checked = criterion.check is not None and not applies
    return [judges if is_checked else Verdict(id=criterion.id, status="skipped")]


def _chance_satisfied(criterion: Criterion, verdicts: Sequence[Verdict]) -> Bounds:
    answers = Counter(satisfied(criterion, verdict) for verdict in verdicts)
    return answers[True] / len(verdicts), (answers[True] + answers[None]) / len(verdicts)


def _figure(points: Sequence[Point], *, clip: bool = False) -> CorrectedFigure | None:
    labelled = sum(point.people is not None for point in points)
    if not labelled:
        return None
    weight = judge_weight(points)
    powered, alone = powered_mean(points, weight), powered_mean(points, 0.0)
    if clip:
        powered, alone = _clipped(powered), _clipped(alone)
    return CorrectedFigure(
        **dict(powered), labels_alone=alone, judge_weight=round(weight, 6), labelled_tasks=labelled
    )


def _clipped(figure: Figure) -> Figure:
    low, high = clipped(figure.bounds)
    return Figure(value=low if low == high else None, bounds=(low, high), ci95=clipped(figure.ci95))


def _cautions(grades: Sequence[Grade], joined: Joined, labelled: int, tasks: int) -> Iterator[str]:
    yield from joined.warnings
    if joined.unmatched:
        yield (
            f"{counted(len(joined.unmatched), 'label')} matched no graded task and criterion "
            f"(first: {place_of(joined.unmatched[0])})"
        )
    gaps = [
        sum(
            (*task_key(grade.task), condition_id(each.id) if each.when else each.id)
            not in joined.votes
            for each in for_people(grade.task)
        )
        for grade in grades
    ]
    if any(gaps):
        yield (
            f"{counted(sum(map(bool, gaps)), 'task')} only partly labelled, with "
            f"{counted(sum(gaps), 'label')} missing; people's figures span every outcome of those"
        )
    if labelled < min(FEWEST_TO_FIT, tasks):
        yield (
            f"with only {counted(labelled, 'labelled task')}, people's figures are from the "
            f"labels alone; the judge helps from {FEWEST_TO_FIT} up"
        )
