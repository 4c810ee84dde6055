"""The mean of paired differences: its interval, and the test of whether it is 0."""

from collections import defaultdict
from collections.abc import Sequence
from math import erfc, fsum, sqrt
from typing import NamedTuple

from rubricjudge.scoring.figures import Figure, mean_figure
from rubricjudge.scoring.rules import Bounds


class Gap(NamedTuple):
    """B minus A on one id. The gaps of one `unit` aren't independent."""

    unit: str
    bounds: Bounds
    widest: float = 1.0


Group = tuple[int, float, float]


def paired_figure(gaps: Sequence[Gap]) -> Figure:
    """The mean gap, with its bounds and its 95% interval."""
    widest = max(gap.widest for gap in gaps)
    return mean_figure(grouped(gaps), -widest, widest)


def grouped(gaps: Sequence[Gap]) -> list[Group]:
    """For each unit: its number of gaps, and the sums of their lower and upper bounds."""
    by_unit: defaultdict[str, list[Bounds]] = defaultdict(list)
    for gap in gaps:
        by_unit[gap.unit].append(gap.bounds)
    return [
        (len(each), fsum(low for low, _ in each), fsum(high for _, high in each))
        for each in by_unit.values()
    ]


def p_value(groups: Sequence[Group]) -> float:
    """The two-sided p-value of "no difference", with unknown verdicts going against the leader."""
    lows, highs = ([group[end] for group in groups] for end in (1, 2))
    sums = lows if fsum(lows) > 0 else highs if fsum(highs) < 0 else []
    return erfc(abs(fsum(sums)) / sqrt(2 * fsum(x * x for x in sums))) if sums else 1.0
