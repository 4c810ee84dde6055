"""The mean of paired differences: its interval, and the test of whether it is 0."""

from collections import defaultdict
from collections.abc import Sequence
from math import fsum, inf, sqrt
from typing import NamedTuple

from rubricjudge.scoring.figures import Figure, mean_figure
from rubricjudge.scoring.intervals import NOISE, effective_groups, mean_spread
from rubricjudge.scoring.rules import Bounds

LEVEL = 0.05
POWER = 0.8
# The sign-flip test tries every sign on this many of the largest sums.
_EXACT_SUMS = 12
_BISECTIONS = 14


class Gap(NamedTuple):
    """B minus A on one id. The gaps of one `unit` aren't independent."""

    unit: str
    bounds: Bounds
    weight: float = 1.0


# A unit's weight, and the weighted sums of its gaps' lower and upper bounds.
Group = tuple[float, float, float]


def grouped(gaps: Sequence[Gap]) -> list[Group]:
    by_unit: defaultdict[str, list[Group]] = defaultdict(list)
    for unit, (low, high), weight in gaps:
        by_unit[unit].append((weight, low * weight, high * weight))
    return [
        (fsum(row[0] for row in rows), fsum(row[1] for row in rows), fsum(row[2] for row in rows))
        for rows in by_unit.values()
    ]


def paired_figure(gaps: Sequence[Gap], null: float = 0.0) -> Figure:
    """The mean gap. Its 95% interval leaves out `null` exactly when the paired test rejects it."""
    groups = grouped(gaps)
    means = [end / size for size, *ends in groups for end in ends]
    # If every group moved alike, one that didn't is taken to move no further, either way.
    is_uniform = len(groups) > 1 and max(means) - min(means) < NOISE < abs(means[0])
    reach = abs(means[0]) if is_uniform else max(1.0, *map(abs, means))
    figure = mean_figure(groups, -reach, reach)
    (low, high), is_rejected = figure.ci95, p_value(groups, null) <= LEVEL
    if is_rejected != (low <= null <= high):
        return figure
    # They disagree, as with a few groups or one outlier. The test then sets the nearer end.
    way = 1 if figure.bounds[1] < null else -1
    if is_rejected:
        end, _ = _inverted(groups, figure.bounds[way > 0], null)
    elif could_differ(groups):
        _, end = _inverted(groups, null, way * max(reach, abs(null)))
    else:  # The test rejects nothing, so the end goes as far past `null` as it fell short.
        end = round(2 * null - figure.ci95[way > 0], 6)
    return figure.model_copy(update={"ci95": (low, end) if way > 0 else (end, high)})


def _inverted(groups: Sequence[Group], inner: float, outer: float) -> tuple[float, float]:
    """Bisect for where the test starts to reject. It ends at `outer` if the test never does."""
    for _ in range(_BISECTIONS):
        middle = (inner + outer) / 2
        inner, outer = (middle, outer) if p_value(groups, middle) > LEVEL else (inner, middle)
    return inner, outer


def p_value(groups: Sequence[Group], null: float = 0.0) -> float:
    """The two-sided p-value of "the mean gap is `null`". Unknown verdicts go against the leader."""
    lows, highs = ([group[end] - null * group[0] for group in groups] for end in (1, 2))
    sums = lows if fsum(lows) > NOISE else highs if fsum(highs) < -NOISE else None
    return 1.0 if sums is None else min(1.0, 2 * _sign_flip_test(sums))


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
    """Whether there are groups enough to show a difference, if every task fell."""
    return p_value([(size, -size, -size) for size, _, _ in groups]) <= LEVEL


def detectable_fall(gaps: Sequence[Gap], *, by_flips: bool) -> float:
    """The smallest fall that the test would catch 4 times in 5, given the noise in these gaps.

    It is the root of fall^2 = (t[97.5%] + t[80%])^2 * (error^2 + fall * step / tasks). The last
    term is the noise of a fall that some tasks take in full steps and the rest not at all (Connor,
    1987). With `by_flips`, a step is from 1 to 0.
    """
    groups = grouped(gaps)
    if not could_differ(groups):
        return inf
    spread = mean_spread([size for size, _, _ in groups], [(x + y) / 2 for _, x, y in groups])
    factor = (spread.t() + spread.t(POWER)) ** 2
    step = 1.0 if by_flips else _step([fsum(gap.bounds) / 2 for gap in gaps])
    half = factor * step / effective_groups(gap.weight for gap in gaps) / 2
    return half + sqrt(half**2 + factor * spread.error**2)


def _step(moves: Sequence[float]) -> float:
    """A typical move, times the share of scores that stood still: if none does, falls are even."""
    sizes = [abs(move) for move in moves if abs(move) > NOISE]
    if not sizes:
        return 1.0
    typical = fsum(size * size for size in sizes) / fsum(sizes)
    is_uniform = max(moves) - min(moves) < NOISE
    return typical if is_uniform else typical * (1 - len(sizes) / len(moves))
