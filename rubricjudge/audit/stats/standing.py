"""Whether a judge fails on a criterion. docs/auditing.md states the rule.

Both labels of a criterion are held to the same test, so it doesn't matter which is the fault.
"""

from dataclasses import dataclass

from rubricjudge.audit.breakdowns import Standing
from rubricjudge.display.text import counted
from rubricjudge.scoring.comparison.paired import LEVEL

# With as many met as unmet, finding 80% of each is a kappa of 0.6, where "good" starts.
_POOR, _GOOD = 0.6, 0.8
# Five is the fewest on which a perfect record beats a coin toss at that level.
FEWEST = 5


@dataclass(frozen=True)
class Side:
    """The pairs of a slice to which people gave one label, and how many the judge found.

    Attributes:
        label: The label in words, such as "labelled met".
        groups: For each group that has some, their number and the number found.
        matches_raters: Whether the judge agrees with raters on this label as well as they do with
            each other.
        unknown: How many more have this label, but no known verdict.
    """

    label: str
    groups: tuple[tuple[int, int], ...]
    matches_raters: bool = False
    unknown: int = 0

    @property
    def size(self) -> int:
        return sum(size for size, _ in self.groups)

    @property
    def found(self) -> int:
        return sum(found for _, found in self.groups)

    @property
    def is_tested(self) -> bool:
        return len(self.groups) >= FEWEST

    def p_value(self) -> float:
        """The exact binomial test that the judge finds `_GOOD` of them or more, one-sided.

        A group's pairs may stand or fall together, so the count is Kish's effective sample size.
        """
        from scipy.special import betainc

        if self.found == self.size:
            return 1.0
        effective = self.size**2 / sum(size**2 for size, _ in self.groups)
        found = effective * self.found / self.size
        return float(betainc(effective - found, found + 1, 1 - _GOOD))

    def standing(self, p_value: float) -> Standing:
        """`p_value` is this side's, corrected for the number of sides tested.

        A poor record that may be bad luck neither accuses the judge nor clears it. Nor does one
        that unknown verdicts could make poor: a provider may refuse the very answers with a fault.
        """
        if p_value < LEVEL and not self.matches_raters:
            return "fails" if self.found <= _POOR * self.size else "weak"
        cleared = self.size if self.matches_raters else self.found
        return (
            "ok" if self.is_tested and cleared > _POOR * (self.size + self.unknown) else "untested"
        )

    def evidence(self) -> str:
        if not self.size:
            return f"{f'no verdict on {self.unknown:,}' if self.unknown else 'none'} {self.label}"
        few = not self.is_tested and len(self.groups) < self.size
        where = f", in {counted(len(self.groups), 'group')}" if few else ""
        more = f", with no verdict on {self.unknown:,} more" if self.unknown else ""
        return f"finds {self.found:,} of {self.size:,} {self.label}{where}{more}"
