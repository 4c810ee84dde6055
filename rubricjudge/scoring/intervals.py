"""95% intervals: Wilson's score interval, on the effective sample size of grouped data.

That is how survey statisticians give a rate from a cluster sample (Kish's design effect, with Korn
and Graubard's allowance for few clusters). It suits any figure with a bounded scale: far from the
scale's ends it is Student's t interval, and near them it leans inwards. Nothing is drawn at random.

Every run ends in a summary, and importing scipy would add a third of a second to each. So two
quantiles come from standard approximations here, which the tests hold to scipy's.
"""

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from math import fsum, inf, sqrt
from statistics import NormalDist
from typing import NamedTuple

Interval = tuple[float, float]

Z = 1.959963984540054
# A standard error below this is floating-point noise.
NOISE = 1e-10
# Brown, Cai and DasGupta (2001) correct Wilson's interval within this many events of an end.
_FEW_EVENTS = 3


class Spread(NamedTuple):
    """A figure, its standard error, and the effective number of independent groups behind it."""

    value: float
    error: float
    groups: float

    def t(self, share: float = 0.975) -> float:
        """Student's t quantile, by Fisher's series in 1 / freedom (Abramowitz, 26.7.5)."""
        z, freedom = NormalDist().inv_cdf(share), max(self.groups - 1, 1)
        terms = (
            z,
            (z**3 + z) / 4,
            (5 * z**5 + 16 * z**3 + 3 * z) / 96,
            (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
            (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
        )
        return fsum(term / freedom**power for power, term in enumerate(terms))


def effective_groups(sizes: Iterable[float]) -> float:
    """Kish's (sum n)^2 / sum n^2: the number of groups if they are of one size, and else fewer."""
    counts = list(sizes)
    return fsum(counts) ** 2 / fsum(count * count for count in counts)


def mean_spread(sizes: Sequence[float], sums: Sequence[float]) -> Spread:
    """The mean of grouped values, with its cluster-robust standard error (CR2).

    error^2 = sum over groups of (sum - mean * size)^2 / (n * (n - size)), for n values in all.
    """
    n = fsum(sizes)
    mean = fsum(sums) / n
    if max(sizes) >= n:
        return Spread(mean, inf, 1.0)
    parts = ((x - mean * size) ** 2 / (n - size) for size, x in zip(sizes, sums, strict=True))
    return Spread(mean, sqrt(fsum(parts) / n), effective_groups(sizes))


def score_interval(spread: Spread, scale: Interval, most: float = inf) -> Interval:
    """The interval for a figure that lies within `scale`. `most` caps the effective sample size.

    The effective size is the number of independent passes and fails that would be as precise. It
    is never below the number of groups, which is right if each group passes or fails as one.
    """
    (value, error, groups), (floor, ceiling) = spread, scale
    if error < NOISE:
        return unvaried_interval(value, groups, scale)
    room = max(0.0, (value - floor) * (ceiling - value))
    size = max(groups, min(most, room * (Z / (spread.t() * error)) ** 2))
    share = min(1.0, max(0.0, (value - floor) / (ceiling - floor)))
    return (
        floor + (ceiling - floor) * _wilson_lower(share, size),
        ceiling - (ceiling - floor) * _wilson_lower(1 - share, size),
    )


def unvaried_interval(value: float, groups: float, scale: Interval) -> Interval:
    """The interval when all groups agree, so that there is no spread to measure.

    Wilson's upper limit for 0 in n, z^2 / (n + z^2), bounds the share of groups that could differ.
    """
    unseen = Z**2 / (groups + Z**2)
    return value - unseen * (value - scale[0]), value + unseen * (scale[1] - value)


def _wilson_lower(share: float, size: float) -> float:
    k, events = Z**2 / size, share * size
    lower = (share + k / 2 - sqrt(k * share * (1 - share) + k * k / 4)) / (1 + k)
    if share < 1 and 0 < round(events, 9) <= _FEW_EVENTS:  # Poisson's limit covers better here.
        lower = min(lower, _poisson_lower(events) / size)
    return max(0.0, lower)


def _poisson_lower(events: float) -> float:
    """The one-sided 95% limit on a Poisson mean, by Byar's approximation."""
    return events * (1 - 1 / (9 * events) - NormalDist().inv_cdf(0.95) / (3 * sqrt(events))) ** 3


def mean_interval(
    groups: Sequence[tuple[float, float, float]],
    *,
    floor: float = 0.0,
    ceiling: float = 1.0,
    offsets: Sequence[float] = (),
) -> Interval:
    """The interval for a mean of values that are each known only within bounds.

    A group is (its count, the sum of its lower bounds, the sum of its upper bounds). The scale is
    `floor..ceiling`, stretched to hold any group whose mean is beyond it. So a heavy penalty widens
    the interval only if it was incurred. `offsets` are the parts of the sums that fixed strata
    explain, which are no noise.
    """
    sizes, lows, highs = zip(*groups, strict=True)
    lower, upper = _known_mean_interval(sizes, lows, (floor, ceiling), offsets)
    if highs != lows:
        _, upper = _known_mean_interval(sizes, highs, (floor, ceiling), offsets)
    return lower, upper


def _known_mean_interval(
    sizes: Sequence[float], sums: Sequence[float], scale: Interval, offsets: Sequence[float]
) -> Interval:
    spread = mean_spread(sizes, [x - y for x, y in zip_longest(sums, offsets, fillvalue=0.0)])
    means = [x / size for size, x in zip(sizes, sums, strict=True)]
    seen = min(means), max(means)
    low, high = score_interval(spread, (min(scale[0], seen[0]), max(scale[1], seen[1])))
    if not NOISE <= spread.error < inf:
        return low, high
    # Values can be lopsided in the middle of their scale too, as when a few tasks got worse and
    # the rest didn't change. The same interval on the range that was seen allows for that.
    lower, upper = score_interval(spread, seen)
    return min(low, lower), max(high, upper)
