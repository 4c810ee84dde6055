"""From a paired test of every two runs to the range of ranks that each could have.

The p-values are adjusted by Holm's method, so the chance that any pair is wrongly separated is at
most 5%. The ranges follow from the pairs, and therefore hold for all the runs at once.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import TYPE_CHECKING, NamedTuple

from rubricjudge.scoring.comparison.paired import LEVEL, p_value
from rubricjudge.scoring.holm import holm
from rubricjudge.scoring.rules import Bounds

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_DIGITS = 10  # a difference beyond this many decimal places is rounding error


class LabelError(NamedTuple):
    """What labelling only a sample of a run's tasks adds to the error of its figure.

    Attributes:
        deviations: Each unit's pull on the figure, through both the tasks' and the labels' errors.
        unseen: Variance below and above the figure that `deviations` can't show, as when the judge
            and people happen to agree on every labelled task.
        variance: The variance that is due to the labels alone.
        labelled: The number of labelled tasks.
    """

    deviations: Sequence[float]
    unseen: tuple[float, float]
    variance: float
    labelled: int


class Evidence(NamedTuple):
    """One run. `sums` are each unit's low and high sums, and `place` is the value to order by."""

    sums: ArrayLike
    place: float
    error: LabelError | None = None


class Test(NamedTuple):
    """Two runs by their positions. `ahead` is the one that is placed higher."""

    ahead: int
    behind: int
    difference: Bounds
    p_value: float
    adjusted: float = 1.0

    @property
    def is_clear(self) -> bool:
        return self.adjusted <= LEVEL


def paired_tests(runs: Sequence[Evidence], sizes: Sequence[int]) -> list[Test]:
    """A test of each pair. `sizes` is the number of tasks in each unit."""
    import numpy as np

    arrays = [run._replace(sums=np.asarray(run.sums, dtype=np.float64)) for run in runs]
    tests = [_test(arrays, *pair, sizes) for pair in combinations(best_first(runs), 2)]
    adjusted = holm([test.p_value for test in tests])
    return [test._replace(adjusted=p) for test, p in zip(tests, adjusted, strict=True)]


def best_first(runs: Sequence[Evidence]) -> list[int]:
    return sorted(range(len(runs)), key=ranks(runs).__getitem__)


def ranks(runs: Sequence[Evidence]) -> list[int]:
    """1 plus the number of runs placed higher, so ties share a rank."""
    places = [round(run.place, _DIGITS) for run in runs]
    return [1 + sum(other > place for other in places) for place in places]


def rank_ranges(count: int, tests: Sequence[Test]) -> list[tuple[int, int]]:
    """From 1 plus the runs that are clearly better, to `count` minus those clearly worse."""
    best, worst = [1] * count, [count] * count
    for test in tests:
        best[test.behind] += test.is_clear
        worst[test.ahead] -= test.is_clear
    return list(zip(best, worst, strict=True))


def can_separate(sizes: Sequence[int], pairs: int) -> bool:
    """Whether a run that won every task would be clearly better."""
    return p_value([(size, float(size), float(size)) for size in sizes]) * pairs <= LEVEL


def _test(runs: Sequence[Evidence], ahead: int, behind: int, sizes: Sequence[int]) -> Test:
    import numpy as np

    a, b = runs[ahead], runs[behind]
    gaps = np.round(np.asarray(a.sums) - np.asarray(b.sums)[:, ::-1], _DIGITS)
    low, high = (round(total / sum(sizes), _DIGITS) + 0.0 for total in gaps.sum(axis=0).tolist())
    if low <= 0:
        return Test(ahead, behind, (low, high), 1.0)
    p = p_value(list(zip(sizes, *gaps.T.tolist(), strict=True)))
    if a.error or b.error:
        p = max(p, _welch(a, b, low, sizes))
    return Test(ahead, behind, (low, high), p)


def _welch(a: Evidence, b: Evidence, lead: float, sizes: Sequence[int]) -> float:
    """Student's t test of a lead, with Welch and Satterthwaite's degrees of freedom.

    The paired test counts every task as evidence of the spread. With a sample of labels, much of
    that spread is known only from the few labelled tasks.
    """
    import numpy as np
    from scipy.special import stdtr

    def deviations(run: Evidence) -> ArrayLike:
        if run.error:
            return run.error.deviations
        middles = np.asarray(run.sums).mean(axis=1)
        return np.asarray((middles - np.multiply(sizes, middles.sum() / sum(sizes))) / sum(sizes))

    variance = float(np.square(np.subtract(deviations(a), deviations(b))).sum())
    variance += (a.error.unseen[0] if a.error else 0.0) + (b.error.unseen[1] if b.error else 0.0)
    errors = [run.error for run in (a, b) if run.error]
    doubt = sum(error.variance**2 / (error.labelled - 1) for error in errors)
    if not (variance and doubt):
        return 0.0
    freedom = max(variance**2 / doubt, min(error.labelled for error in errors) - 1)
    return 2 * float(stdtr(freedom, -lead / variance**0.5))
