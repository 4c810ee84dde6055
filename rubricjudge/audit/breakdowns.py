"""The parts of an audit's result that are about some of its pairs."""

from typing import Literal

from pydantic import Field

from rubricjudge.audit.figures import Confusion, Figures
from rubricjudge.model.base import Frozen
from rubricjudge.scoring.comparison.paired import LEVEL

Standing = Literal["fails", "weak", "untested", "ok"]
SliceKind = Literal["criterion", "tag", "pool"]


class Slice(Figures):
    """A judge's agreement on one tag, on the criteria with one text, or on a pool of rare ones.

    Attributes:
        name: The tag, the text or the pool's name.
        pairs: The number of pairs compared.
        accuracy: The share on which the judge agrees with the raters' majority.
        too_lenient: How often the judge was kinder to the response. Missing a penalty is kind.
        too_strict: How often it was harsher.
        fault: The label that is a fault in the response: `met` on a penalty, and otherwise `unmet`.
            Tables alone don't say which is which, so there it is the rarer label. None for a mix.
        recall: The share of the faults that people found which the judge found too.
        false_alarms: The share of the other pairs in which the judge found a fault.
        faults: The counts behind those two: a confusion matrix in which a fault is positive.
        standing: `fails`, `weak`, `untested` or `ok`, by the rule in docs/auditing.md. None if it
            has no standing of its own, like a criterion that few tasks have.
        same_level: On a graded criterion, the share of labels whose exact level the judge gives.
        ci95: Each figure's 95% confidence interval, by the figure's name.
        undefined: The reason for each figure that is None, by its name.
    """

    name: str
    pairs: int
    accuracy: float
    too_lenient: int
    too_strict: int
    fault: Literal["met", "unmet"] | None = None
    recall: float | None = None
    false_alarms: float | None = None
    faults: Confusion | None = None
    standing: Standing | None = None
    same_level: float | None = None
    ci95: dict[str, tuple[float, float] | None] = Field(default_factory=dict)
    undefined: dict[str, str] = Field(default_factory=dict)


class Concern(Frozen):
    """Something on which a judge can't be trusted, or can't be yet.

    Attributes:
        name: The criterion's text, the tag or the pool's name.
        kind: `criterion`, `tag` or `pool`.
        standing: `fails`, `weak` or `untested`.
        evidence: Why, in words, such as "finds 0 of 10 labelled met".
    """

    name: str
    kind: SliceKind
    standing: Standing
    evidence: str


class Stratum(Figures):
    """A judge's agreement and leniency on one value of a field, or one range of lengths.

    Attributes:
        name: The value or the range.
        pairs: The number of pairs compared.
        accuracy: The share on which the judge agrees with the raters' majority.
        kappa: Cohen's kappa.
        leniency: The share where the judge is kinder than people, minus that where it is harsher.
        ci95: Each figure's 95% confidence interval, by the figure's name.
        undefined: The reason for each figure that is None, by its name.
    """

    name: str
    pairs: int
    accuracy: float | None
    kappa: float | None
    leniency: float | None


class Contrast(Figures):
    """How much more lenient a judge is on some answers than on others.

    Attributes:
        name: What is set against the rest: a field's value, or `length`.
        gap: The difference in leniency.
        p_value: Of no difference, corrected by Holm's method for the number of values.
        adjusted_gap: The difference among pairs that people labelled alike. Errors at random make
            a judge lenient on bad answers and strict on good ones, which this takes out.
        adjusted_p_value: Of no adjusted difference, corrected in the same way.
        ci95: Each figure's 95% confidence interval, by the figure's name.
        undefined: The reason for each figure that is None, by its name.
    """

    name: str
    gap: float | None
    p_value: float
    adjusted_gap: float | None
    adjusted_p_value: float

    @property
    def is_favour(self) -> bool:
        """Whether both gaps are beyond chance, and in one direction.

        Either alone can come from answers that differ in quality: the plain gap through the judge's
        random errors, and the adjusted one through the raters'.
        """
        is_one_way = (self.gap or 0) * (self.adjusted_gap or 0) > 0
        return is_one_way and max(self.p_value, self.adjusted_p_value) < LEVEL


class Breakdown(Frozen):
    """A judge's agreement and leniency for each value of a field.

    Attributes:
        field: The metadata key, `group` or `tag`.
        values: The figures for each value, the most leniently judged first.
        contrasts: Each value against all the others, where both sides have five groups or more.
        differs: Whether some value's leniency differs beyond chance, both overall and on pairs
            labelled alike. None if no value could be tested.
        conclusion: That answer in words.
    """

    field: str
    values: list[Stratum]
    contrasts: list[Contrast]
    differs: bool | None
    conclusion: str


class ByLength(Frozen):
    """A judge's leniency against the length of the answer, in characters.

    Attributes:
        bins: The figures for each quarter of the answers, the shortest first.
        trend: The change from the shortest answer to the longest, on a straight line fitted to the
            lengths' ranks. None with fewer than five groups on either side of the middle.
        conclusion: What the trend shows, in words.
    """

    bins: list[Stratum]
    trend: Contrast | None
    conclusion: str
