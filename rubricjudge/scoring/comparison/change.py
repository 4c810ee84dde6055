"""How a figure changed over some pairs of tasks: each run's own mean, and the paired gaps."""

from collections.abc import Sequence
from math import fsum
from typing import NamedTuple

from rubricjudge.model.grade import Scoring
from rubricjudge.scoring.comparison.aggregation import Value, value_of
from rubricjudge.scoring.comparison.paired import Gap, paired_figure
from rubricjudge.scoring.comparison.results import Change, Side
from rubricjudge.scoring.comparison.side import Outcome
from rubricjudge.scoring.figures import Figure, Mean


class Pair(NamedTuple):
    unit: str
    a: Outcome
    b: Outcome


# A pair's unit, and its value in A and in B.
_Row = tuple[str, Value, Value]


class Pairs:
    """With `groups`, which divide the pairs up, each figure is the mean of the groups' figures."""

    def __init__(
        self, pairs: Sequence[Pair], rule: Scoring, groups: Sequence[Sequence[Pair]] = ()
    ) -> None:
        self._tasks = len(pairs)
        self._all = {metric: _rows(pairs, metric, rule) for metric in ("pass_rate", "score")}
        self._groups = {
            metric: [*filter(None, [_rows(group, metric, rule) for group in groups] or [rows])]
            for metric, rows in self._all.items()
        }
        self._is_of_groups = len(groups) > 1

    def change(self) -> Change:
        passes, scores = self.gaps("pass_rate"), self.gaps("score")
        own = zip(self._own_figures("pass_rate"), self._own_figures("score"), strict=True)
        a, b = (Side(pass_rate=pass_rate, score=score) for pass_rate, score in own)
        return Change(
            tasks=self._tasks,
            pass_rate=paired_figure(passes) if passes else None,
            score=paired_figure(scores) if scores else None,
            a=a,
            b=b,
            pass_rate_tasks=len(self._all["pass_rate"]),
            score_tasks=len(self._all["score"]),
        )

    def gaps(self, metric: str) -> list[Gap]:
        """Their weighted mean is B's figure minus A's, and their weights average 1."""
        groups = self._groups[metric]
        size = sum(map(len, groups)) / (len(groups) or 1)
        return [gap for rows in groups for gap in _gaps(rows, size)]

    def _own_figures(self, metric: str) -> list[Figure | None]:
        groups = self._groups[metric]
        if not groups:
            return [None, None]
        sides = zip(*map(_means, groups), strict=True)
        return [(Mean.of_means(each) if self._is_of_groups else each[0]).figure() for each in sides]


def _rows(pairs: Sequence[Pair], metric: str, rule: Scoring) -> list[_Row]:
    rows = [
        (unit, value_of(a[metric], metric, rule), value_of(b[metric], metric, rule))
        for unit, a, b in pairs
        if metric in a and metric in b
    ]
    # As in a summary, a tag that only ever marks penalties is scored on those.
    return _rows(pairs, "penalty_score", rule) if metric == "score" and not rows else rows


def _means(rows: Sequence[_Row]) -> tuple[Mean, Mean]:
    before, after = Mean(), Mean()
    for unit, a, b in rows:
        before.add(unit, a.bounds, weight=a.weight)
        after.add(unit, b.bounds, weight=b.weight)
    return before, after


def _gaps(rows: Sequence[_Row], total: float) -> list[Gap]:
    """Each run's weights are scaled to `total`. Under pooled criteria, the two may differ."""
    scale_a = total / fsum(a.weight for _, a, _ in rows)
    scale_b = total / fsum(b.weight for _, _, b in rows)
    gaps = []
    for unit, a, b in rows:
        weight = (a.weight * scale_a + b.weight * scale_b) / 2
        x, y = a.weight * scale_a / weight, b.weight * scale_b / weight
        bounds = b.bounds[0] * y - a.bounds[1] * x, b.bounds[1] * y - a.bounds[0] * x
        gaps.append(Gap(unit, bounds, weight))
    return gaps
