"""When a difference between two judges counts as beyond chance."""

from collections.abc import Sequence

from rubricjudge.scoring.figures import Figure

ALPHA = 0.05
# Even if every group leans the same way, a paired test on fewer can't reach ALPHA: 2 / 2**5 > 0.05.
FEWEST_GROUPS = 6


def is_clear(gap: Figure, p_value: float | None) -> bool:
    """The interval must agree with the test, so that no claim stands beside one that spans 0."""
    return p_value is not None and p_value < ALPHA and not gap.ci95[0] <= 0 <= gap.ci95[1]


def holm(p_values: Sequence[float], tests: int = 0) -> list[float]:
    """Holm's adjusted p-values: of m, the k-th lowest is multiplied by m - k + 1, and none falls.

    `tests` is m, if the family has further tests whose p-value is 1.
    """
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, at in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, (max(tests, len(p_values)) - rank) * p_values[at])
        adjusted[at] = min(1.0, highest)
    return adjusted
