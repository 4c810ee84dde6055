"""Agreement metrics, as pure functions of sums along an array's last axis. NaN means undefined.

So the same function computes a figure from one row of sums, and the jackknife's from many rows.
A confusion row is (tp, fp, fn, tn): met is positive, and people are the reference.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Metric = Callable[[Array], Array]


def ratio(top: Array, bottom: Array) -> Array:
    """top / bottom, or NaN where bottom isn't positive."""
    quotient = np.full(np.shape(top), np.nan)
    np.divide(top, bottom, out=quotient, where=bottom > 0)
    return quotient


def _columns(sums: Array) -> Array:
    return np.moveaxis(sums, -1, 0)


def confusion_rows(people: NDArray[np.bool_], judge: NDArray[np.bool_]) -> Array:
    cells = [people & judge, ~people & judge, people & ~judge, ~people & ~judge]
    return np.stack(cells, axis=-1).astype(np.float64)


def rows_against_each(said: Array, met: Array, unmet: Array) -> Array:
    """Confusion rows that compare `said`, 1 or 0, with each of a pair's met and unmet labels."""
    return np.stack([said * met, said * unmet, (1 - said) * met, (1 - said) * unmet], axis=-1)


def accuracy(confusion: Array) -> Array:
    """(tp + tn) / n"""
    tp, fp, fn, tn = _columns(confusion)
    return ratio(tp + tn, tp + fp + fn + tn)


def balanced_accuracy(confusion: Array) -> Array:
    """The mean of tp / (tp + fn) and tn / (tn + fp)."""
    tp, fp, fn, tn = _columns(confusion)
    return (ratio(tp, tp + fn) + ratio(tn, tn + fp)) / 2


def macro_f1(confusion: Array) -> Array:
    """The mean of 2 tp / (2 tp + fp + fn) and 2 tn / (2 tn + fp + fn)."""
    tp, fp, fn, tn = _columns(confusion)
    return (ratio(2 * tp, 2 * tp + fp + fn) + ratio(2 * tn, 2 * tn + fp + fn)) / 2


def kappa(confusion: Array) -> Array:
    """Cohen's: 2 (tp tn - fp fn) / ((tp + fp)(fp + tn) + (tp + fn)(fn + tn))"""
    tp, fp, fn, tn = _columns(confusion)
    return ratio(2 * (tp * tn - fp * fn), (tp + fp) * (fp + tn) + (tp + fn) * (fn + tn))


def chance(confusion: Array) -> Array:
    """The accuracy that kappa counts as 0: ((tp + fp)(tp + fn) + (tn + fp)(tn + fn)) / n^2"""
    tp, fp, fn, tn = _columns(confusion)
    return ratio((tp + fp) * (tp + fn) + (tn + fp) * (tn + fn), (tp + fp + fn + tn) ** 2)


def mcc(confusion: Array) -> Array:
    """Matthews': (tp tn - fp fn) / sqrt((tp + fp)(tp + fn)(tn + fp)(tn + fn))"""
    tp, fp, fn, tn = _columns(confusion)
    return ratio(tp * tn - fp * fn, np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)))


def leniency(confusion: Array) -> Array:
    """(fp - fn) / n, where positive is what favours the response."""
    tp, fp, fn, tn = _columns(confusion)
    return ratio(fp - fn, tp + fp + fn + tn)


def peer_rows(met: Array, unmet: Array) -> Array:
    """Confusion rows that compare each label of a pair with each other one.

    For m met and u unmet labels, the row is (m (m - 1), m u, m u, u (u - 1)).
    """
    return np.stack([met * (met - 1), met * unmet, met * unmet, unmet * (unmet - 1)], axis=-1)


def coincidence_rows(met: Array, unmet: Array) -> Array:
    """Krippendorff's coincidences: peer_rows / (met + unmet - 1)"""
    return peer_rows(met, unmet) / np.maximum(met + unmet - 1, 1)[:, None]


def alpha(coincidences: Array) -> Array:
    """Krippendorff's, nominal: 1 - (n - 1) mixed / (n_met n_unmet)"""
    both, mixed, _, neither = _columns(coincidences)
    met, unmet = both + mixed, neither + mixed
    return 1 - ratio((met + unmet - 1) * mixed, met * unmet)


def moment_rows(people: Array, judge: Array) -> Array:
    """The rows that `weighted_kappa` sums: (1, h, j, h^2 + j^2, (h - j)^2), for human and judge."""
    squares = [people**2 + judge**2, (people - judge) ** 2]
    return np.stack([np.ones_like(people), people, judge, *squares], axis=-1)


def weighted_kappa(moments: Array) -> Array:
    """Quadratic weighted kappa, on values: 1 - E[(h - j)^2] / (E[h^2] + E[j^2] - 2 E[h] E[j])"""
    count, people, judge, squares, distance = _columns(moments)
    by_chance = squares * count - 2 * people * judge
    # A constant value such as 0.1 leaves rounding error where there should be 0.
    return 1 - ratio(distance * count, np.where(by_chance > 1e-10 * count**2, by_chance, 0))


def auroc(counts: Array) -> Array:
    """P(a met pair has a higher probability than an unmet one), with ties as half.

    `counts` holds the met pairs at each probability, lowest first, and then the unmet ones.
    """
    met, unmet = np.split(counts, 2, axis=-1)
    below = np.cumsum(unmet, axis=-1) - unmet / 2
    return ratio((met * below).sum(axis=-1), met.sum(axis=-1) * unmet.sum(axis=-1))


def calibration_error(sums: Array) -> Array:
    """ECE: the sum over bins of |sum(met - probability)| / n.

    `sums` holds n, and then each bin's sum(met - probability).
    """
    return ratio(np.abs(sums[..., 1:]).sum(axis=-1), sums[..., 0])
