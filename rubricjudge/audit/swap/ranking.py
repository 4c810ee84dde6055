"""How the order of a field's values, such as the models that answered, would move."""

from collections.abc import Sequence
from itertools import combinations
from math import comb

import numpy as np

from rubricjudge.audit.stats.estimates import Estimate, as_fields
from rubricjudge.audit.stats.metrics import Array, ratio
from rubricjudge.audit.swap.chance import ALPHA, holm
from rubricjudge.audit.swap.headline import Scored, difference, tested
from rubricjudge.audit.swap.results import Metric, Reranking, Reversal, Standing
from rubricjudge.scoring.figures import Figure, Mean
from rubricjudge.scoring.grouping import NO_GROUP

MOST_VALUES = 100
_FEWEST_TO_RESAMPLE = 10
_DRAWS, _SEED = 1000, 0
_DIGITS = 12  # a difference beyond this many decimal places is rounding error


def reranking(before: Scored, after: Scored, metric: Metric) -> Reranking | None:
    """None unless two values have the figure under both judges."""
    figures = {
        name: (old, new)
        for name in before.summary.groups
        if name != NO_GROUP
        and (old := before.figure(metric, name))
        and (new := after.figure(metric, name))
    }
    if len(figures) < 2:
        return None
    olds, news = ([_middle(each[side]) for each in figures.values()] for side in (0, 1))
    standings = [
        Standing(
            name=name,
            tasks=before.summary.groups[name].tasks,
            before=old,
            after=new,
            rank_before=1 + sum(other > _middle(old) for other in olds),
            rank_after=1 + sum(other > _middle(new) for other in news),
        )
        for name, (old, new) in figures.items()
    ]
    standings.sort(key=lambda each: (each.rank_before, each.rank_after))
    means = [{name: side.mean(metric, name) for name in figures} for side in (before, after)]
    tau = _tau(np.array(olds), np.array(news), [list(side.values()) for side in means])
    reversals = _reversals(standings, *means)
    return Reranking(
        metric=metric, standings=standings, reversals=reversals, **as_fields({"tau": tau})
    )


def _middle(figure: Figure) -> float:
    return round(sum(figure.bounds) / 2, _DIGITS)


def _reversals(
    standings: Sequence[Standing], before: dict[str, Mean], after: dict[str, Mean]
) -> list[Reversal]:
    """A reversal is clear only if each judge's order is: an intersection-union test.

    Any two values could have changed places, so Holm's family is every two of them.
    """
    swapped = [
        (first.name, second.name)
        for first, second in combinations(standings, 2)
        if first.rank_before < second.rank_before and first.rank_after > second.rank_after
    ]
    tests = [
        max(tested(difference(means[first], means[second])) for means in (before, after))
        for first, second in swapped
    ]
    adjusted = holm(tests, comb(len(standings), 2))
    return [
        Reversal(ahead_before=first, ahead_after=second, p_value=p, clear=p < ALPHA)
        for _, p, (first, second) in sorted(zip(tests, adjusted, swapped, strict=True))
    ]


def kendall_tau(before: Array, after: Array) -> Array:
    """Tau-b along the last axis: sum(s * t) / sqrt(sum(s^2) * sum(t^2)).

    For every two values, s and t are the signs of their difference under each judge.
    """
    first, second = np.triu_indices(before.shape[-1], 1)
    s, t = (np.sign(side[..., first] - side[..., second]) for side in (before, after))
    return ratio((s * t).sum(axis=-1), np.sqrt((s * s).sum(axis=-1) * (t * t).sum(axis=-1)))


def _tau(before: Array, after: Array, means: Sequence[Sequence[Mean]]) -> Estimate:
    """Tau moves in steps, so its interval is a percentile bootstrap of whole groups."""
    value = float(kendall_tau(before, after))
    if np.isnan(value):
        return Estimate(why_not="one judge gives them all the same figure")
    shares = [mean.shares() for side in means for mean in side]
    rows = {unit: row for row, unit in enumerate(sorted({u for each in shares for u in each}))}
    if len(rows) < _FEWEST_TO_RESAMPLE:
        return Estimate(value)
    weights, sums = np.zeros((2, len(rows), len(shares)))
    for column, each in enumerate(shares):
        for unit, (weight, low, high) in each.items():
            weights[rows[unit], column], sums[rows[unit], column] = weight, (low + high) / 2
    # Bayesian weights are never 0, so no value drops out of a draw.
    random = np.random.default_rng(_SEED)
    draws = (random.exponential(size=len(rows)) for _ in range(_DRAWS))
    figures = np.array([(draw @ sums) / (draw @ weights) for draw in draws]).round(_DIGITS)
    taus = np.nan_to_num(kendall_tau(*np.split(figures, 2, axis=1)))
    low, high = np.quantile(taus, [ALPHA / 2, 1 - ALPHA / 2]).round(6).tolist()
    return Estimate(value, (min(low, value), max(high, value)))
