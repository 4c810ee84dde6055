"""The part of an audit's result that is about two wordings of a rubric."""

from rubricjudge.audit.figures import Figures


class RewordedCriterion(Figures):
    """One criterion under two wordings, on the labelled pairs that both judges settled.

    Attributes:
        criterion: The criterion's id.
        texts: Its two wordings. If each task has its own, these are the first task's.
        pairs: The number of pairs compared.
        before: The agreement under the first wording.
        after: That under the second.
        gap: `after` minus `before`. The interval is paired.
        p_value: Of no gap, corrected by Holm's method for the number of reworded criteria.
        ci95: The gap's 95% confidence interval, under `gap`.
        undefined: The reason for each figure that is None, by its name.
    """

    criterion: str
    texts: tuple[str, str]
    pairs: int
    before: float | None
    after: float | None
    gap: float | None
    p_value: float


class Rewording(Figures):
    """Two judges that word some criteria differently, compared on those criteria alone.

    Agreement is the share of a pair's labels that the verdict equals, averaged over pairs. So it
    is on the exact level of a graded criterion, and pairs on which raters split still count.

    Attributes:
        judges: The first judge that has the criteria, and one that words them differently.
        pairs: The number of labelled pairs on them that both settled.
        before: The first judge's agreement.
        after: The second's.
        gap: `after` minus `before`. The interval is paired.
        better: The judge whose wording agrees better beyond chance, if either does.
        criteria: The same for each reworded criterion, the largest gap first.
        conclusion: Which wording agrees better, in words.
        ci95: The gap's 95% confidence interval, under `gap`.
        undefined: The reason for each figure that is None, by its name.
    """

    judges: tuple[str, str]
    pairs: int
    before: float | None
    after: float | None
    gap: float | None
    better: str | None
    criteria: list[RewordedCriterion]
    conclusion: str
