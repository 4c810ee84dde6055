"""pass@k and pass^k: a pass rate over ids, from several samples of each."""

from dataclasses import dataclass
from math import comb

from rubricjudge.model.base import brief
from rubricjudge.model.errors import InputError
from rubricjudge.scoring.figures import Mean


@dataclass(slots=True)
class _Counts:
    unit: str
    given: int = 0
    applicable: int = 0
    passed: int = 0
    unsettled: int = 0


class Attempts:
    """Counts each id's samples. `passing` is `pass@K` or `pass^K`, where K may be `all`."""

    def __init__(self, passing: str) -> None:
        self._passing = passing
        self._counts: dict[str, _Counts] = {}

    def add(self, id: str, unit: str, *, can_pass: bool, passed: bool | None) -> None:
        counts = self._counts.setdefault(id, _Counts(unit))
        counts.given += 1
        if can_pass:
            counts.applicable += 1
            counts.passed += passed is True
            counts.unsettled += passed is None

    def mean(self) -> Mean:
        mean = Mean()
        for id, counts in self._counts.items():
            if (k := samples_needed(self._passing)) > counts.given:
                raise InputError(
                    f"{self._passing} needs {k} samples of each id, and {brief(id)} has "
                    f"{counts.given}; generate more with --samples {k}, or lower k"
                )
            if n := counts.applicable:
                least, most = counts.passed, counts.passed + counts.unsettled
                mean.add(counts.unit, chance_bounds(self._passing, n, least, most))
        return mean


def samples_needed(passing: str | None) -> int:
    """K, or 0 if any number will do."""
    return 0 if not passing or passing.endswith("all") else int(passing[len("pass@") :])


def chance_bounds(passing: str, n: int, least: int, most: int) -> tuple[float, float]:
    """The chance for `n` samples that could pass, of which from `least` to `most` did.

    Samples to which nothing required applies aren't among the `n`. If under K remain, all count.
    """
    chance, k = any_passes if "@" in passing else all_pass, min(samples_needed(passing) or n, n)
    return chance(n, least, k), chance(n, most, k)


def any_passes(n: int, passed: int, k: int) -> float:
    """pass@k = 1 - C(n - passed, k) / C(n, k): that one of k, drawn from n samples, passes."""
    return 1 - comb(n - passed, k) / comb(n, k)


def all_pass(n: int, passed: int, k: int) -> float:
    """pass^k = C(passed, k) / C(n, k): that all of k, drawn from n samples, pass."""
    return comb(passed, k) / comb(n, k)
