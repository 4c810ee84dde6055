"""How well scores order labels: Spearman's correlation, AUROC, and the raters' ordinal alpha.

A rank depends on every other item, so these aren't functions of sums. Each is given as a
pseudo-value for every item: the figure plus that item's influence on it (for AUROC, DeLong's
placements). Their mean is the figure and varies as it does, so it has a mean's interval.
"""

import numpy as np

from rubricjudge.audit.stats.estimates import Estimate, Groups, from_sums
from rubricjudge.audit.stats.metrics import Array, ratio


def centred_ranks(values: Array) -> Array:
    """Mid-ranks divided by their number, less their mean."""
    return 0.5 - _mean_above(values, np.ones(len(values)))


def _mean_above(values: Array, weights: Array) -> Array:
    """For each item: the weights of the higher items, plus half of the equal ones', over n."""
    _, level = np.unique(values, return_inverse=True)
    sums = np.bincount(level, weights)
    above: Array = (sums.sum() - np.cumsum(sums) + sums / 2)[level] / len(values)
    return above


def spearman_values(labels: Array, scores: Array) -> Array:
    """Pseudo-values of the Pearson correlation of mid-ranks. Both sides must vary."""
    u, v = centred_ranks(labels), centred_ranks(scores)
    uu, vv = (u * u).mean(), (v * v).mean()
    rho = (u * v).mean() / np.sqrt(uu * vv)
    # An item adds its own product to each moment, and also moves up the ranks of those above it.
    on_uv = u * v + _mean_above(labels, v) + _mean_above(scores, u)
    on_uu, on_vv = u * u + 2 * _mean_above(labels, u), v * v + 2 * _mean_above(scores, v)
    influence = on_uv / np.sqrt(uu * vv) - rho / 2 * (on_uu / uu + on_vv / vv)
    values: Array = rho + influence - influence.mean()
    return values


def auroc_values(labels: Array, scores: Array) -> Array:
    """Pseudo-values of P(a 1 has a higher score than a 0), with ties as half."""
    up = labels.mean()
    beats = 1 - _mean_above(scores, 1 - labels) / (1 - up)
    beaten = _mean_above(scores, labels) / up
    area = beats[labels == 1].mean()
    values: Array = area + np.where(labels == 1, (beats - area) / up, (beaten - area) / (1 - up))
    return values


def mean_of(values: Array, groups: Groups, scale: tuple[float, float] = (-1, 1)) -> Estimate:
    def mean(sums: Array) -> Array:
        return ratio(sums[..., 1], sums[..., 0]).round(12)

    return from_sums(np.column_stack([np.ones(len(values)), values]), groups, mean, scale)


def auroc_bounds(labels: Array, scores: Array) -> tuple[float, float]:
    """AUROC if every unknown (NaN) score were out of order, and if every one were in order."""
    known = ~np.isnan(scores)
    ups, downs = labels[known].sum(), (1 - labels[known]).sum()
    right = auroc_values(labels[known], scores[known]).mean() * ups * downs if ups * downs else 0
    pairs = labels.sum() * (1 - labels).sum()
    return float(right / pairs), float(1 - (ups * downs - right) / pairs)


def spearman_bounds(labels: Array, scores: Array) -> tuple[float, float]:
    """A range that holds Spearman's correlation, whatever the unknown (NaN) scores are.

    Its numerator is a sum over pairs of items, of the gap in the labels' ranks, signed by the order
    of the scores. A pair with an unknown score may have either sign. The spread of the scores'
    ranks is widest if the unknown ones tie with nothing, and narrowest if all join the largest tie.
    """
    known, count = ~np.isnan(scores), len(scores)
    u = centred_ranks(labels)
    ties = np.sort(np.unique(scores[known], return_counts=True)[1]).astype(np.float64)
    if len(ties) < 2:
        return -1.0, 1.0
    unknown = count - known.sum()
    sure = known.sum() * u[known] @ centred_ranks(scores[known])
    unsure = (_sum_of_gaps(u) - _sum_of_gaps(u[known])) / 2
    cubes = (ties**3).sum() + unknown, (ties[:-1] ** 3).sum() + (ties[-1] + unknown) ** 3
    spreads = np.sqrt(u @ u * (float(count) ** 3 - np.array(cubes)) / 12)
    low, high = np.clip([min((sure - unsure) / spreads), max((sure + unsure) / spreads)], -1, 1)
    return float(low), float(high)


def _sum_of_gaps(values: Array) -> float:
    """The sum of |a - b| over all pairs."""
    return float(np.sort(values) @ (2 * np.arange(len(values)) - len(values) + 1))


def ordinal_alpha(labels: Array, tasks: Groups, groups: Groups) -> Estimate:
    """Krippendorff's ordinal alpha, which is the interval one on mid-ranks: 1 - within / overall.

    Every task must have two labels or more. With two values, it is also the nominal alpha.
    """
    ranks = centred_ranks(labels)
    _, first, task = np.unique(tasks, return_index=True, return_inverse=True)
    size, total, squares = (np.bincount(task, ranks**power) for power in range(3))
    within = (size * squares - total**2) / (size - 1)

    def alpha(sums: Array) -> Array:
        size, total, squares, within = np.moveaxis(sums, -1, 0)
        return 1 - ratio((size - 1) * within, (size * squares - total**2).round(9))

    return from_sums(np.column_stack([size, total, squares, within]), groups[first], alpha)
