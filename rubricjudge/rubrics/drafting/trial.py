"""Trying a drafted rubric: which criteria to keep, and how well its score tells good from bad."""

from collections.abc import Sequence
from math import sqrt
from statistics import fmean, pvariance

from rubricjudge.model.criterion import Criterion
from rubricjudge.model.grade import Grade
from rubricjudge.model.rubric import Rubric
from rubricjudge.model.verdict import Verdict
from rubricjudge.rubrics.credit import Overlap, credit
from rubricjudge.rubrics.drafting.examples import FEWEST_A_SIDE, Example
from rubricjudge.rubrics.drafting.results import SEPARATES, Separation, Tried


def _credit(criterion: Criterion, verdict: Verdict) -> float | None:
    if verdict.status == "not_applicable":  # It then takes nothing from the response.
        return 1.0
    return None if verdict.value is None else credit(criterion, verdict.value)


class _Column:
    """One criterion's credit on each example, or None where the judge gave no verdict."""

    def __init__(self, at: int, examples: Sequence[Example], grades: Sequence[Grade]) -> None:
        self.criterion = criterion = grades[0].task.rubric[at]
        verdicts = [grade.verdicts[at] for grade in grades]
        self.credits = [_credit(criterion, verdict) for verdict in verdicts]
        known = [
            (e.is_good, x) for e, x in zip(examples, self.credits, strict=True) if x is not None
        ]
        self.good = [x for is_good, x in known if is_good]
        self.bad = [x for is_good, x in known if not is_good]
        self.has_failures = any(verdict.error for verdict in verdicts)
        self.never_applied = all(verdict.value is None for verdict in verdicts)

    @property
    def gap(self) -> float:
        return fmean(self.good) - fmean(self.bad) if self.good and self.bad else 0.0

    def why_untried(self) -> str | None:
        """A rare fault or a rare case may just not be among the examples, so it stays."""
        if min(len(self.good), len(self.bad)) < (FEWEST_A_SIDE if self.has_failures else 1):
            return "the judge gave too few verdicts on it"
        if self.never_applied:
            return "its condition never held"
        is_silent = self.criterion.weight < 0 and min(*self.good, *self.bad) == 1
        return "no example has this fault" if is_silent else None

    def separates(self) -> bool:
        """Whether good examples lead by a standard error. One criterion in six would by chance."""
        error = sqrt(sum(pvariance(side) / len(side) for side in (self.good, self.bad)))
        return self.gap > 0 and self.gap >= error

    def repeats(self, other: "_Column") -> bool:
        both = zip(self.credits, other.credits, strict=True)
        passes = [(a == 1, b == 1) for a, b in both if a is not None and b is not None]
        return Overlap.of(passes).is_alike(FEWEST_A_SIDE)

    def tried(self, is_kept: bool, why: str) -> Tried:
        good, bad = (fmean(side) if side else None for side in (self.good, self.bad))
        return Tried(criterion=self.criterion, kept=is_kept, good=good, bad=bad, why=why)


def pruned(rubric: Rubric, examples: Sequence[Example], grades: Sequence[Grade]) -> list[Tried]:
    """Of criteria that say the same, the one that separates best is kept."""
    columns = [_Column(at, examples, grades) for at in range(len(rubric))]
    kept: list[_Column] = []
    outcomes: dict[str, Tried] = {}
    for column in sorted(columns, key=lambda each: (-each.gap, -abs(each.criterion.weight))):
        if why := column.why_untried():
            outcome = column.tried(True, f"untried: {why}")
        elif not column.separates():
            outcome = column.tried(False, "separates nothing")
        elif twin := next(filter(column.repeats, kept), None):
            outcome = column.tried(False, f"repeats {twin.criterion.id}")
        else:
            outcome = column.tried(True, SEPARATES)
            kept.append(column)
        outcomes[column.criterion.id] = outcome
    return [outcomes[criterion.id] for criterion in rubric]


def separation(examples: Sequence[Example], grades: Sequence[Grade]) -> Separation:
    """Beside the rubric's score stands length, which often tells as much and needs no judge."""
    import numpy as np

    from rubricjudge.audit.stats.estimates import Estimate, as_fields, auroc

    scored = [(e, g.score) for e, g in zip(examples, grades, strict=True) if g.score is not None]
    is_good = np.array([example.is_good for example, _ in scored], dtype=np.bool_)
    groups = np.unique([example.group for example, _ in scored], return_inverse=True)[1]
    measures = {
        "auroc": [score for _, score in scored],
        "length_auroc": [len(example.task.final_answer) for example, _ in scored],
    }
    lacking = Estimate(why_not="this needs a good and a bad example with a score")
    figures = {
        name: auroc(is_good, np.array(values, dtype=np.float64), groups)
        if 0 < is_good.sum() < len(scored)
        else lacking
        for name, values in measures.items()
    }
    good = int(is_good.sum())
    return Separation(good=good, bad=len(scored) - good, **as_fields(figures))
