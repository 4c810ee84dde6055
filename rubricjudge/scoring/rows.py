"""The running figures behind a summary's rows: all the tasks, a group, or one criterion."""

from collections import defaultdict
from collections.abc import Sequence
from math import inf

from rubricjudge.model.grade import Grade, Scoring
from rubricjudge.scoring.attempts import Attempts
from rubricjudge.scoring.figures import Mean
from rubricjudge.scoring.grouping import cluster_of, each_criterion
from rubricjudge.scoring.rules import (
    Bounds,
    Judged,
    lowest_possible,
    may_not_apply,
    outcome,
    total_weight,
)
from rubricjudge.scoring.summary import GroupSummary

_PASS_BOUNDS = {True: (1.0, 1.0), False: (0.0, 0.0), None: (0.0, 1.0)}


class Row:
    """The running figures of all the tasks, or of one group of them."""

    def __init__(self) -> None:
        self._tasks = self._can_pass = 0
        self._passes = Mean()
        self._attempts: Attempts | None = None
        self._scores = Mean()
        self._penalty_scores = Mean()

    def add(
        self, grade: Grade, judged: Sequence[Judged], rule: Scoring, *, is_part: bool = False
    ) -> None:
        """With `is_part`, add a task as if its rubric held only the criteria in `judged`."""
        unit, (passed, bounds) = cluster_of(grade.task), (grade.passed, grade.bounds)
        if is_part:
            passed, bounds = outcome(grade.task, judged, rule)
        applying = [c for c, verdict in judged if verdict.status != "not_applicable"]
        can_pass = any(criterion.required for criterion in applying)
        self._tasks += 1
        self._can_pass += can_pass
        if rule.passing:
            self._attempts = self._attempts or Attempts(rule.passing)
            self._attempts.add(grade.id, unit, can_pass=can_pass, passed=passed)
        elif can_pass:
            self._passes.add(unit, _PASS_BOUNDS[passed])
        if any(criterion.weight for criterion in applying):
            earns = not is_part or any(criterion.weight > 0 for criterion in applying)
            scores = self._scores if earns else self._penalty_scores
            bounds, weight = weighed(grade, judged, bounds, rule)
            scores.add(unit, bounds, weight=weight)

    def summary(self, rule: Scoring, groups: Sequence["Row"] = ()) -> GroupSummary:
        """With `groups`, each figure is the mean of theirs."""
        passes, scores = self.means()
        score_tasks = scores.count
        if groups:
            passes, scores = map(Mean.of_means, zip(*(g.means() for g in groups), strict=True))
        return GroupSummary(
            tasks=self._tasks,
            pass_rate=passes.figure(),
            score=scores.figure(clip=rule.clip == "mean"),
            pass_rate_tasks=self._can_pass,
            score_tasks=score_tasks,
        )

    def means(self) -> tuple[Mean, Mean]:
        # As in HealthBench, a tag's score skips tasks where the tag has no points to earn.
        # A tag that only ever marks penalties would vanish that way, so it is scored on those.
        scores = self._scores if self._scores.count else self._penalty_scores
        return self._attempts.mean() if self._attempts else self._passes, scores


class CriterionRows:
    """A row for each criterion. Those with the same text count as one, whatever their ids."""

    def __init__(self) -> None:
        self.rows: defaultdict[str, Row] = defaultdict(Row)
        self._ids: defaultdict[str, set[str]] = defaultdict(set)

    def add(self, grade: Grade, rule: Scoring) -> None:
        for name, part in each_criterion(grade).items():
            self.rows[name].add(grade, part, rule, is_part=True)
            self._ids[name].update(criterion.id for criterion, _ in part)

    def summaries(self, rule: Scoring) -> dict[str, GroupSummary]:
        """Worst first."""
        groups = {
            name: row.summary(rule).model_copy(update={"criterion_ids": sorted(self._ids[name])})
            for name, row in sorted(self.rows.items())
        }
        return dict(sorted(groups.items(), key=lambda item: _standing(item[1])))


def _standing(group: GroupSummary) -> tuple[float, ...]:
    """The upper bound leads, so that a sure failure comes before one that errors leave open."""
    if not (group.pass_rate and group.score):  # It never applied.
        return (inf,)
    low, high = group.pass_rate.bounds
    return high, low, -group.pass_rate_tasks, group.score.bounds[1]


def weighed(
    grade: Grade, judged: Sequence[Judged], bounds: Bounds, rule: Scoring
) -> tuple[Bounds, float]:
    """A score's bounds, and its weight in the mean."""
    if rule.mean_of != "criteria":
        return bounds, 1.0
    # While a condition is unknown, so is the task's weight. Its whole range covers that.
    if not grade.task.is_empty and any(may_not_apply(*pair) for pair in judged):
        bounds = 0.0 if rule.clip == "task" else lowest_possible(judged), 1.0
    return bounds, total_weight(judged)
