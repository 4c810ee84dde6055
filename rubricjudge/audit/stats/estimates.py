"""Metrics with 95% intervals: `score_interval`, on the delete-one-group jackknife's error."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rubricjudge.audit.stats import metrics
from rubricjudge.audit.stats.metrics import Array, Metric
from rubricjudge.scoring.intervals import (
    Interval,
    Spread,
    effective_groups,
    score_interval,
    unvaried_interval,
)

Groups = NDArray[np.intp]

NO_PAIRS = "there is nothing to compare"
ALL_ALIKE = "every answer is the same"
LABELS_ALIKE = "the labels have only one of the two answers"
_UNDEFINED: dict[Metric, str] = {
    metrics.balanced_accuracy: LABELS_ALIKE,
    metrics.mcc: "the verdicts or the labels have only one of the two answers",
}
_SIGNED: Interval = (-1, 1)
_SHARE: Interval = (0, 1)
_SCALES: dict[Metric, Interval] = dict.fromkeys(
    [metrics.accuracy, metrics.balanced_accuracy, metrics.macro_f1], _SHARE
)
# These count every pair alike. The other figures of a confusion matrix hang on its rarer class.
_PLAIN_MEANS = (metrics.accuracy, metrics.leniency)
# With fewer errors than this in a class, the jackknife sees too little of that class's noise.
_FEW_ERRORS = 3
_RANK_BINS = 20
_CALIBRATION_BINS = 10


@dataclass(frozen=True)
class Estimate:
    value: float | None = None
    ci95: tuple[float, float] | None = None
    why_not: str = ""


def _estimate(
    by_group: Array,
    metric: Metric,
    scale: Interval,
    groups: float,
    most: float = inf,
    why_not: str = ALL_ALIKE,
) -> Estimate:
    """`groups` is their effective number, and `most` caps the effective sample size."""
    value = float(metric(by_group.sum(axis=0)))
    if np.isnan(value):
        return Estimate(why_not=why_not)
    spread = Spread(value, _jackknife_error(by_group, metric), groups)
    # Round off floating-point noise, which could differ between machines.
    low, high = (round(end, 6) for end in score_interval(spread, scale, most))
    return Estimate(value, (min(low, value), max(high, value)))


def _jackknife_error(by_group: Array, metric: Metric) -> float:
    """sqrt((g - 1) * variance of the g figures that each leave out one group).

    It is infinite if the figure is undefined without some group, as it then rests on that one.
    """
    without = metric(by_group.sum(axis=0) - by_group)
    if len(without) < 2 or np.isnan(without).any():
        return inf
    return float(np.sqrt((len(without) - 1) * without.var()))


def _groups_by_class(met: Array, unmet: Array) -> float:
    """The effective groups behind a figure in which the two classes count alike.

    `met` and `unmet` are each group's counts. It is the size of an evenly split sample that would
    be as precise, so 2 met pairs among 200 count as 8.
    """
    whole = effective_groups(met + unmet)
    if not (met.any() and unmet.any()):
        return whole
    return min(whole, _evenly_split(effective_groups(met), effective_groups(unmet)))


def _evenly_split(met: float, unmet: float) -> float:
    return 4 * met * unmet / (met + unmet)


def as_fields(estimates: Mapping[str, Estimate]) -> dict[str, Any]:
    """For a `Figures` model: plain numbers, with intervals and reasons beside them."""
    return {
        **{name: each.value for name, each in estimates.items()},
        "ci95": {name: each.ci95 for name, each in estimates.items()},
        "undefined": {name: each.why_not for name, each in estimates.items() if each.value is None},
    }


def summed(rows: Array, groups: Groups) -> Array:
    _, index = np.unique(groups, return_inverse=True)
    return np.stack([np.bincount(index, column) for column in rows.T], axis=-1).astype(np.float64)


def from_confusion(rows: Array, groups: Groups, **wanted: Metric) -> dict[str, Estimate]:
    used = rows.any(axis=1)
    if not used.any():
        return dict.fromkeys(wanted, Estimate(why_not=NO_PAIRS))
    by_group = summed(rows[used], groups[used])
    return {name: _of_confusion(by_group, metric) for name, metric in wanted.items()}


def _of_confusion(by_group: Array, metric: Metric) -> Estimate:
    tp, fp, fn, tn = by_group.T
    scale, why_not = _SCALES.get(metric, _SIGNED), _UNDEFINED.get(metric, ALL_ALIKE)
    if metric in _PLAIN_MEANS:
        return _estimate(by_group, metric, scale, effective_groups(tp + fp + fn + tn))
    met, unmet = tp + fn, tn + fp
    is_sparse = min(fp.sum(), fn.sum()) < _FEW_ERRORS and met.any() and unmet.any()
    most = _evenly_split(met.sum(), unmet.sum()) if is_sparse else inf
    return _estimate(by_group, metric, scale, _groups_by_class(met, unmet), most, why_not)


def from_sums(rows: Array, groups: Groups, metric: Metric, scale: Interval = _SIGNED) -> Estimate:
    """Any smooth function of the rows' column sums, whose values lie in `scale`."""
    if not len(rows):
        return Estimate(why_not=NO_PAIRS)
    sizes = np.unique(groups, return_counts=True)[1]
    return _estimate(summed(rows, groups), metric, scale, effective_groups(sizes.tolist()))


def weighted_kappa(people: Array, judge: Array, groups: Groups) -> Estimate:
    return from_sums(metrics.moment_rows(people, judge), groups, metrics.weighted_kappa)


def auroc(met: NDArray[np.bool_], probability: Array, groups: Groups) -> Estimate:
    """AUROC, computed exactly. Its interval is worked out on binned ranks, to save memory.

    The interval is then widened by the difference between the binned value and the exact one.
    """
    if met.all() or not met.any():
        return Estimate(why_not=LABELS_ALIKE)
    distinct, rank = np.unique(probability, return_inverse=True)
    counts = np.bincount(rank + len(distinct) * ~met, minlength=2 * len(distinct))
    value = float(metrics.auroc(counts.astype(np.float64)))
    cells = np.eye(2 * _RANK_BINS)[rank * _RANK_BINS // len(distinct) + _RANK_BINS * ~met]
    by_group = summed(cells, groups)
    classes = (half.sum(axis=1) for half in np.split(by_group, 2, axis=1))
    # At chance, AUROC's variance is 1/3n, where that of a rate is at most 1/4n.
    binned = _estimate(by_group, metrics.auroc, _SHARE, 0.75 * _groups_by_class(*classes))
    shift = value - (binned.value or 0)
    low, high = binned.ci95 or (0, 1)
    return Estimate(value, (max(0, low + min(shift, 0)), min(1, high + max(shift, 0))))


def calibration_error(met: NDArray[np.bool_], probability: Array, groups: Groups) -> Estimate:
    """Expected calibration error (ECE), over equal-width bins.

    Sampling noise biases ECE upwards, so an interval around it would be too high. This one is the
    value +/- the most ECE that noise alone would give: each bin's noise is half-normal, and their
    sum is taken at its mean plus two standard deviations.
    """
    bins = np.minimum(probability * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(np.intp)
    gaps = np.eye(_CALIBRATION_BINS)[bins] * (met - probability)[:, None]
    rows = np.column_stack([np.ones(len(met)), gaps])
    value = float(metrics.calibration_error(rows.sum(axis=0)))
    by_group = summed(np.column_stack([rows[:, 0], gaps - gaps.mean(axis=0)]), groups)
    errors = np.linalg.norm(by_group[:, 1:], axis=0) / len(met)
    noise = np.sqrt(2 / np.pi) * errors.sum() + 2 * np.sqrt(1 - 2 / np.pi) * np.linalg.norm(errors)
    _, unseen = unvaried_interval(0, effective_groups(by_group[:, 0]), _SHARE)
    reach = round(max(float(noise), unseen), 6)
    return Estimate(value, (max(0, value - reach), min(1, value + reach)))


def paired_gap(rows: Array, other: Array, groups: Groups, metric: Metric) -> Estimate:
    """A metric of some confusion rows minus that of others on the same pairs, with its interval."""

    def gap(sums: Array) -> Array:
        return metric(sums[..., :4]) - metric(sums[..., 4:])

    if not len(rows):
        return Estimate(why_not=NO_PAIRS)
    by_group = summed(np.hstack([rows, other]), groups)
    tp, fp, fn, tn = by_group[:, :4].T
    low, high = _SCALES.get(metric, _SIGNED)
    return _estimate(by_group, gap, (low - high, high - low), _groups_by_class(tp + fn, tn + fp))
