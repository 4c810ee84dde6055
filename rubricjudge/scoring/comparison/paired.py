"""The mean of paired differences: its interval, and the test of whether it is 0."""

from collections import defaultdict
from collections.abc import Sequence
from math import fsum, inf, sqrt
from statistics import NormalDist
from typing import NamedTuple

from rubricjudge.scoring.figures import Figure, mean_figure
from rubricjudge.scoring.intervals import NOISE, Spread, mean_spread
from rubricjudge.scoring.rules import Bounds

LEVEL = 0.05
POWER = 0.8
# The sign-flip test tries every sign on this many of the largest sums.
_EXACT_SUMS = 12


class Gap(NamedTuple):
    """B minus A on one id. The gaps of one `unit` aren't independent."""

    unit: str
    bounds: Bounds


# A unit's number of gaps, and the sums of their lower and of their upper bounds.
Group = tuple[int, float, float]


def grouped(gaps: Sequence[Gap]) -> list[Group]:
    by_unit: defaultdict[str, list[Bounds]] = defaultdict(list)
    for gap in gaps:
        by_unit[gap.unit].append(gap.bounds)
    return [
        (len(each), fsum(low for low, _ in each), fsum(high for _, high in each))
        for each in by_unit.values()
    ]


def paired_figure(gaps: Sequence[Gap]) -> Figure:
    """The mean gap. Its 95% interval leaves out 0 only if the paired test does too."""
    groups = grouped(gaps)
    means = [end / size for size, *ends in groups for end in ends]
    # If every group moved alike, one that didn't is taken to move no further, either way.
    is_uniform = len(groups) > 1 and max(means) - min(means) < NOISE < abs(means[0])
    reach = abs(means[0]) if is_uniform else max(1.0, *map(abs, means))
    figure = mean_figure(groups, -reach, reach)
    (low, high), p = figure.ci95, p_value(groups)
    if low <= 0 <= high or p <= LEVEL:
        return figure
    # The test is the stricter here, so the nearer end is Miettinen's test-based limit.
    z, limit = (NormalDist().inv_cdf(1 - min(each, 0.5) / 2) for each in (p, LEVEL))
    end = round(max(-reach, min(reach, min(figure.bounds, key=abs) * (1 - limit / z))), 6)
    return figure.model_copy(update={"ci95": (min(low, end), max(high, end))})


def p_value(groups: Sequence[Group]) -> float:
    """The two-sided p-value of "no difference", with unknown verdicts going against the leader.

    It is the larger of the paired t-test's and the sign-flip test's, both on groups. The first
    alone would trust two or three groups that happen to agree.
    """
    from scipy.special import stdtr

    sizes, lows, highs = zip(*groups, strict=True)
    sums = lows if fsum(lows) > NOISE else highs if fsum(highs) < -NOISE else None
    if sums is None:
        return 1.0
    mean, error, count = mean_spread(sizes, sums)
    by_t = float(stdtr(max(count - 1, 1), -abs(mean) / max(error, NOISE)))
    return min(1.0, 2 * max(by_t, _sign_flip_test(sums)))


def _sign_flip_test(sums: Sequence[float]) -> float:
    """The one-sided mid-p of Fisher's permutation test. On passes and fails it is McNemar's.

    If A and B are alike, each group's sum is as likely to have had the other sign. The signs of the
    largest sums are enumerated, and the rest add up to a normal variable. That needs no random
    draws, and so reaches the small p-values that a leaderboard's many tests call for.
    """
    import numpy as np
    from scipy.special import ndtr

    sizes = np.sort(np.abs(sums))[::-1]
    totals = np.zeros(1)
    for size in sizes[:_EXACT_SUMS]:
        totals = np.concatenate([totals + size, totals - size])
    rest = max(float(np.linalg.norm(sizes[_EXACT_SUMS:])), 1e-7)  # so a tie counts as a half
    return float(ndtr((totals - abs(fsum(sums))) / rest).mean())


def could_differ(groups: Sequence[Group]) -> bool:
    """Whether there are groups enough to show a difference, if every task fell from 1 to 0."""
    fallen = [(size, -1.0 * size, -1.0 * size) for size, _, _ in groups]
    return p_value(fallen) <= LEVEL and mean_figure(fallen, -1.0, 1.0).ci95[1] < 0


def detectable_fall(groups: Sequence[Group], *, by_flips: bool) -> float:
    """The smallest fall that the test would catch 4 times in 5, given the noise in these gaps.

    A score is taken to fall evenly: (t[97.5%] + t[80%]) * error. With `by_flips`, whole tasks fall
    from 1 to 0, which adds noise of its own, fall / tasks, to the variance (Connor, 1987).
    """
    if not could_differ(groups):
        return inf
    sizes = [size for size, _, _ in groups]
    spread = mean_spread(sizes, [(low + high) / 2 for _, low, high in groups])
    if by_flips or spread.error < NOISE:
        return _fall_by_flips(spread, sum(sizes))
    return (spread.t() + spread.t(POWER)) * spread.error


def _fall_by_flips(spread: Spread, tasks: int) -> float:
    """The root of fall^2 = (t + t')^2 * (error^2 + fall / tasks)."""
    factor = (spread.t() + spread.t(POWER)) ** 2
    half = factor / tasks / 2
    return half + sqrt(half**2 + factor * spread.error**2)
