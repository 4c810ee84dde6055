"""A mean over tasks, with its bounds and its interval."""

from collections.abc import Iterable, Sequence
from math import fsum

from rubricjudge.model.base import Frozen
from rubricjudge.scoring.intervals import mean_interval
from rubricjudge.scoring.rules import Bounds, clipped

# Sums are fixed-point integers, in units of 1 / _ONE, so the order of adding can't change them.
_ONE = 2**100
# A smaller category, such as one id, is itself a draw from more like it, and so no fixed stratum.
_LEAST_STRATUM = 10


class Figure(Frozen):
    """A mean, such as a pass rate, with the range that unknown verdicts allow and its interval.

    Attributes:
        value: The mean, or None if unknown verdicts could change it.
        bounds: The lowest and highest mean that the unknown verdicts allow. If there are none, both
            equal `value`.
        ci95: A 95% confidence interval for the figure on more tasks like these. It covers both
            bounds.
    """

    value: float | None
    bounds: tuple[float, float]
    ci95: tuple[float, float]


class Mean:
    """A running weighted mean of values that are each known only within bounds.

    For each group it keeps the weight, and the sums of the lower and the upper bounds.
    """

    def __init__(self) -> None:
        self.count = 0
        self._groups: dict[str, tuple[int, int, int]] = {}
        self._offsets: dict[str, int] = {}  # what its strata's means add to each group's sums

    def add(self, group: str, bounds: Bounds, *, weight: float = 1.0) -> None:
        top, bottom = weight.as_integer_ratio()
        sums = (int(value * _ONE) * top // bottom for value in (1, *bounds))
        self._add_sums(group, *sums)
        self.count += 1

    @classmethod
    def of_means(cls, means: Iterable["Mean"]) -> "Mean":
        """The unweighted mean of means: each one's values are weighted to the same total."""
        whole, parts = cls(), [mean for mean in means if mean.count]
        strata = [mean for mean in parts if len(mean._groups) >= _LEAST_STRATUM]
        centre = sum(mean._middle() for mean in strata) // (len(strata) or 1)
        for mean in parts:
            total = sum(weight for weight, _, _ in mean._groups.values())
            shift = mean._middle() - centre if len(mean._groups) >= _LEAST_STRATUM else 0
            for group, sums in mean._groups.items():
                whole._add_sums(group, *(each * _ONE // total for each in sums))
                whole._offsets[group] = whole._offsets.get(group, 0) + shift * sums[0] // total
            whole.count += mean.count
        return whole

    def _middle(self) -> int:
        weight, low, high = map(sum, zip(*self._groups.values(), strict=True))
        return (low + high) * _ONE // (2 * weight)

    def _add_sums(self, group: str, weight: int, low: int, high: int) -> None:
        sums = self._groups.get(group, (0, 0, 0))
        self._groups[group] = sums[0] + weight, sums[1] + low, sums[2] + high

    def figure(self, *, clip: bool = False) -> Figure | None:
        named = {name: sums for name, sums in self._groups.items() if sums[0]}
        groups = named.values()
        if not (total := sum(group[0] for group in groups)):
            return None
        low, high = (sum(group[end] for group in groups) / total for end in (1, 2))
        lower, upper = mean_interval(
            [(w / total, x / total, y / total) for w, x, y in groups],
            offsets=[self._offsets.get(name, 0) / total for name in named],
        )
        # Round off floating-point noise, which could differ between machines.
        ci95 = min(low, round(lower, 6)), max(high, round(upper, 6))
        if clip:
            (low, high), ci95 = clipped((low, high)), clipped(ci95)
        return Figure(value=low if low == high else None, bounds=(low, high), ci95=ci95)


def mean_figure(
    groups: Sequence[tuple[float, float, float]], floor: float, ceiling: float
) -> Figure:
    """The mean of some groups, each given as its count and its sums of low and high bounds."""
    lower, upper = mean_interval(groups, floor=floor, ceiling=ceiling)
    count = sum(group[0] for group in groups)
    # Adding 0.0 turns a rounded -0.0 into 0.0.
    low, high = (round(fsum(group[end] for group in groups) / count, 12) + 0.0 for end in (1, 2))
    ci95 = min(low, round(lower, 6)), max(high, round(upper, 6))
    return Figure(value=low if low == high else None, bounds=(low, high), ci95=ci95)
