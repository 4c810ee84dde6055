"""A run's figure as people would have given it, from that run's own labels (PPI++).

For the paired tests, each task gets a pseudo-value, as in an augmented inverse-probability-weighted
estimate. Their mean is the estimate, and their spread holds the errors of both tasks and labels:

    estimate + slope * (judge - its mean) + (tasks / labelled) * (residual - its mean)

The residual is people - slope * judge, and the last term is 0 for a task with no label.
"""

from collections.abc import Mapping, Sequence
from math import fsum
from statistics import fmean, variance
from typing import NamedTuple

from rubricjudge.scoring.comparison.aggregation import Value
from rubricjudge.scoring.comparison.ranking.ranks import Evidence, LabelError
from rubricjudge.scoring.comparison.ranking.values import unit_sums
from rubricjudge.scoring.figures import Figure, Mean
from rubricjudge.scoring.intervals import Z
from rubricjudge.scoring.ppi import FEWEST_TO_FIT, Point, judge_weight, powered_mean
from rubricjudge.scoring.rules import clipped

# Each task's unit, and its figures by the judge and by people.
Points = Sequence[tuple[str, Point]]


class Powered(NamedTuple):
    """`is_corrected` is False if there are too few labels, so that `figure` is only bounds."""

    figure: Figure
    evidence: Evidence
    labelled: int
    is_corrected: bool


def powered(points: Points, sizes: Mapping[str, int], *, clip: bool = False) -> Powered:
    """The figure's interval is for more tasks like these, so it also has the tasks' error."""
    labelled = sum(point.people is not None for _, point in points)
    is_sample = FEWEST_TO_FIT <= labelled < len(points)
    figure, evidence = (_from_sample if is_sample else _from_bounds)(points, sizes)
    if clip:
        low, high = clipped(figure.bounds)
        value = low if low == high else None
        figure = Figure(value=value, bounds=(low, high), ci95=clipped(figure.ci95))
    return Powered(figure, evidence, labelled, is_sample or labelled == len(points))


def _from_bounds(points: Points, sizes: Mapping[str, int]) -> tuple[Figure, Evidence]:
    """People could have said anything of an unlabelled task. The judge only places the run."""
    values = [(unit, Value(p.people or (p.floor, 1.0))) for unit, p in points]
    place = fmean(fmean(point.people) if point.people else point.judge for _, point in points)
    return _figure(values), Evidence(unit_sums(values, sizes), place)


def _from_sample(points: Points, sizes: Mapping[str, int]) -> tuple[Figure, Evidence]:
    bare = [point for _, point in points]
    weight = judge_weight(bare)
    on_these_tasks = powered_mean(bare, weight)
    low, high = on_these_tasks.bounds
    pulls, residuals = _pulls(bare, weight)
    units = [unit for unit, _ in points]
    values = [(u, Value((low + x, high + x))) for u, x in zip(units, pulls, strict=True)]
    by_unit = dict.fromkeys(sizes, 0.0)
    for unit, pull in zip(units, pulls, strict=True):
        by_unit[unit] += pull / len(points)
    seen = variance(residuals) * (1 / len(residuals) - 1 / len(points))
    below, above = (max(seen, (margin / Z) ** 2) for margin in _margins(on_these_tasks))
    unseen = below - seen, above - seen
    error = LabelError([*by_unit.values()], unseen, max(below, above), len(residuals))
    evidence = Evidence(unit_sums(values, sizes), (low + high) / 2, error)
    return _with_tasks_error(on_these_tasks, error, points), evidence


def _pulls(points: Sequence[Point], weight: float) -> tuple[list[float], list[float]]:
    """Each task's pseudo-value minus the estimate, and the labelled tasks' residuals."""
    share = sum(point.people is not None for point in points) / len(points)
    slope = weight / (1 - share)
    residuals = {at: fmean(p.people) - slope * p.judge for at, p in enumerate(points) if p.people}
    judge, residual = fmean(point.judge for point in points), fmean(residuals.values())
    pulls = [
        slope * (point.judge - judge) + (residuals.get(at, residual) - residual) / share
        for at, point in enumerate(points)
    ]
    return pulls, [*residuals.values()]


def _with_tasks_error(figure: Figure, error: LabelError, points: Points) -> Figure:
    """It is never narrower than if people had labelled every task, and agreed with the judge."""
    filled = _figure([(u, Value(p.people or (p.judge, p.judge))) for u, p in points])
    seen = fsum(deviation**2 for deviation in error.deviations)
    below, above = (
        max(Z * (seen + unseen) ** 0.5, *least)
        for unseen, *least in zip(error.unseen, _margins(filled), _margins(figure), strict=True)
    )
    (low, high), floor = figure.bounds, min(point.floor for _, point in points)
    ci95 = min(low, max(floor, round(low - below, 6))), max(high, min(1.0, round(high + above, 6)))
    return figure.model_copy(update={"ci95": ci95})


def _margins(figure: Figure) -> tuple[float, float]:
    return figure.bounds[0] - figure.ci95[0], figure.ci95[1] - figure.bounds[1]


def _figure(values: Sequence[tuple[str, Value]]) -> Figure:
    mean = Mean()
    for unit, value in values:
        mean.add(unit, value.bounds)
    figure = mean.figure()
    assert figure is not None  # a run has at least one task
    return figure
