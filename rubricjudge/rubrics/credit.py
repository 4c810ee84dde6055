"""Verdicts turned so that more is always better, and how alike two criteria's are."""

from collections.abc import Sequence
from typing import NamedTuple

from rubricjudge.model.criterion import Criterion

# Cohen's kappa from which two criteria count as saying the same: "almost perfect" agreement.
_ALIKE = 0.8


def credit(criterion: Criterion, value: float) -> float:
    """1 for a criterion that is met in full or a penalty that is avoided, down to 0."""
    return 1 - value if criterion.weight < 0 else value


class Overlap(NamedTuple):
    """The responses that pass both of two criteria, only one of them, and neither."""

    both: int
    first: int
    second: int
    neither: int

    @classmethod
    def of(cls, passes: Sequence[tuple[bool, bool]]) -> "Overlap":
        return cls(*(passes.count((a, b)) for a in (True, False) for b in (True, False)))

    @property
    def same(self) -> int:
        return self.both + self.neither

    def is_alike(self, fewest: int) -> bool:
        """Whether they agree far beyond chance, with `fewest` shared passes and as many fails."""
        import numpy as np

        from rubricjudge.audit.stats.metrics import kappa

        is_enough = min(self.both, self.neither) >= fewest
        return is_enough and float(kappa(np.array(self, dtype=np.float64))) >= _ALIKE
