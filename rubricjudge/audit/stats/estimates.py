"""Metrics with 95% intervals that resample whole groups."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rubricjudge.audit.stats import metrics
from rubricjudge.audit.stats.metrics import Array, Metric
from rubricjudge.scoring.intervals import Bootstrap

Groups = NDArray[np.intp]

NO_PAIRS = "there is nothing to compare"
ALL_ALIKE = "every answer is the same"
LABELS_ALIKE = "the labels have only one of the two answers"
_UNDEFINED: dict[Metric, str] = {
    metrics.balanced_accuracy: LABELS_ALIKE,
    metrics.mcc: "the verdicts or the labels have only one of the two answers",
}
_RANK_BINS = 20
_CALIBRATION_BINS = 10


@dataclass(frozen=True)
class Estimate:
    value: float | None = None
    ci95: tuple[float, float] | None = None
    why_not: str = ""


def _estimate(bootstrap: Bootstrap, metric: Metric, why_not: str = ALL_ALIKE) -> Estimate:
    value = float(metric(bootstrap.total))
    if np.isnan(value):
        return Estimate(why_not=why_not)
    # Round off floating-point noise, which could differ between machines.
    low, high = np.clip(bootstrap.interval(metric), -1, 1).round(6).tolist()
    return Estimate(value, (min(low, value), max(high, value)))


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


def _mixes(size: float, share_met: float) -> list[tuple[float, float]]:
    """Ways to split the made-up extreme group into (met, unmet) pairs.

    They follow the data's own share of met, except that a rare class gets at least one whole pair.
    """
    usual = size * share_met
    return [(met, size - met) for met in (max(usual, 1), min(usual, size - 1))]


def from_confusion(rows: Array, groups: Groups, **wanted: Metric) -> dict[str, Estimate]:
    used = rows.any(axis=1)
    if not used.any():
        return dict.fromkeys(wanted, Estimate(why_not=NO_PAIRS))
    by_group = summed(rows[used], groups[used])
    share_met = by_group[:, [0, 2]].sum() / by_group.sum()

    def all_wrong_or_right(size: float) -> list[tuple[float, ...]]:
        mixes = _mixes(size, share_met)
        return [row for met, unmet in mixes for row in ((0, unmet, met, 0), (met, 0, 0, unmet))]

    bootstrap = Bootstrap(by_group, by_group.sum(axis=1), all_wrong_or_right)
    return {
        name: _estimate(bootstrap, metric, _UNDEFINED.get(metric, ALL_ALIKE))
        for name, metric in wanted.items()
    }


def from_sums(
    rows: Array, groups: Groups, metric: Metric, scale: tuple[float, float] = (-1, 1)
) -> Estimate:
    """Any smooth function of the rows' column sums, whose values lie in `scale`."""
    return from_extremes(rows, groups, rows[:1], metric)


def from_extremes(rows: Array, groups: Groups, extremes: Array, metric: Metric) -> Estimate:
    """A metric and its interval. `extremes` holds one pair's rows at their worst and best."""
    if not len(rows):
        return Estimate(why_not=NO_PAIRS)
    return _estimate(_bootstrap(rows, groups, lambda size: extremes * size), metric)


def _bootstrap(rows: Array, groups: Groups, extremes: Callable[[float], Array]) -> Bootstrap:
    return Bootstrap(summed(rows, groups), np.bincount(groups).astype(np.float64), extremes)


def weighted_kappa(people: Array, judge: Array, groups: Groups) -> Estimate:
    corners = metrics.moment_rows(np.array([0.0, 1, 0, 1]), np.array([1.0, 0, 0, 1]))
    extremes = corners.reshape(2, 2, -1).mean(axis=1)
    rows = metrics.moment_rows(people, judge)
    return from_extremes(rows, groups, extremes, metrics.weighted_kappa)


def auroc(met: NDArray[np.bool_], probability: Array, groups: Groups) -> Estimate:
    """AUROC, computed exactly. Its interval is bootstrapped on binned ranks, for speed.

    The interval is then widened by the difference between the binned value and the exact one.
    """
    if met.all() or not met.any():
        return Estimate(why_not=LABELS_ALIKE)
    distinct, rank = np.unique(probability, return_inverse=True)
    counts = np.bincount(rank + len(distinct) * ~met, minlength=2 * len(distinct))
    value = float(metrics.auroc(counts.astype(np.float64)))
    cells = np.eye(2 * _RANK_BINS)
    ends = (0, -1), (_RANK_BINS - 1, _RANK_BINS)

    def all_out_of_place_or_in(size: float) -> Array:
        mixes = _mixes(size, float(met.mean()))
        return np.array([yes * cells[a] + no * cells[b] for yes, no in mixes for a, b in ends])

    rows = cells[rank * _RANK_BINS // len(distinct) + _RANK_BINS * ~met]
    binned = _estimate(_bootstrap(rows, groups, all_out_of_place_or_in), metrics.auroc)
    shift = value - (binned.value or 0)
    low, high = binned.ci95 or (0, 1)
    return Estimate(value, (max(0, low + min(shift, 0)), min(1, high + max(shift, 0))))


def calibration_error(met: NDArray[np.bool_], probability: Array, groups: Groups) -> Estimate:
    """Expected calibration error (ECE), over equal-width bins.

    Sampling noise biases ECE upwards, so a percentile interval would be too high. The interval is
    the value +/- the ECE that noise alone could give, bootstrapped with each bin's gap set to 0.
    """
    bins = np.minimum(probability * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(np.intp)
    gaps = np.eye(_CALIBRATION_BINS)[bins] * (met - probability)[:, None]
    rows = np.column_stack([np.ones(len(met)), gaps])
    value = float(metrics.calibration_error(rows.sum(axis=0)))
    rows[:, 1:] -= gaps.mean(axis=0)
    a_sure_miss = np.array([[1.0, 1.0] + [0.0] * (_CALIBRATION_BINS - 1)])
    _, noise = from_extremes(rows, groups, a_sure_miss, metrics.calibration_error).ci95 or (0, 1)
    return Estimate(value, (max(0, value - noise), min(1, value + noise)))


def macro_f1_gap(rows: Array, leader: Array, groups: Groups) -> Estimate:
    """One judge's macro-F1 minus the leader's, with a paired bootstrap interval."""

    def gap(sums: Array) -> Array:
        return metrics.macro_f1(sums[..., :4]) - metrics.macro_f1(sums[..., 4:])

    met = (rows[:, 0] + rows[:, 2]).mean()
    right, wrong = [met, 0, 0, 1 - met], [0, 1 - met, met, 0]
    extremes = np.array([right + wrong, wrong + right])
    return from_extremes(np.hstack([rows, leader]), groups, extremes, gap)
