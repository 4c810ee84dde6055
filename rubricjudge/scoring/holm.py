"""Holm's correction for making many tests at once."""

from collections.abc import Sequence


def holm(p_values: Sequence[float], tests: int = 0) -> list[float]:
    """Adjusted p-values, in the order given. They hold however the tests are related.

    Of m p-values, the k-th smallest is multiplied by m - k + 1, and never falls below an earlier
    one. If there are more `tests` than p-values, those not given are taken to be 1.
    """
    count = max(tests, len(p_values))
    adjusted, highest = [1.0] * len(p_values), 0.0
    for step, at in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, min(1.0, (count - step) * p_values[at]))
        adjusted[at] = highest
    return adjusted
