"""Choose a cascade's confidence threshold by fixed-sequence testing, as Trust or Escalate does."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import groupby

from rubricjudge.audit.agreement import LabelsSource, audit_of, given_labels
from rubricjudge.audit.alignment.folds import (
    FEWEST_PAIRS,
    GradesSource,
    Labelled,
    folds,
    given_grades,
    key_of,
    labelled_verdicts,
    majorities,
    regraded,
    unpicked,
)
from rubricjudge.audit.labels.join import Key
from rubricjudge.audit.report import Audit
from rubricjudge.judging.evaluators.cascade import confidence_of, is_kept
from rubricjudge.model.base import Frozen
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade
from rubricjudge.model.label import Label
from rubricjudge.model.usage import Usage, total
from rubricjudge.model.verdict import Verdict

FIRST, SECOND, CASCADE = "first", "second", "cascade"
RISK = 0.1  # The chance, over samples of labels, that the threshold misses its target.
# Testing stops at the first threshold that fails, and with only a few pairs one wrong verdict would
# fail it. So testing starts once this share of the pairs is kept.
_FIRST_SHARE = 0.2


class Escalation(Frozen):
    """The result of `choose_cascade`: a confidence threshold, and how the cascade does with it.

    The figures are cross-validated: each pair (one criterion of one task) was routed by a threshold
    that was chosen without the labels of its group.

    Attributes:
        confidence: The threshold for `Judge.cascade`, chosen on all the labels. None if no
            threshold meets `max_disagreement`.
        max_disagreement: The target that was asked for.
        pairs: The number of labelled pairs that were routed.
        passed_on: The share of them that went to the second judge.
        kept_disagreement: The share of the first judge's kept verdicts that disagree with the
            labels. None if it kept none.
        saved: The share of the cost saved, against using the second judge alone. It is negative if
            the cascade costs more, and None if a cost is unknown or the second judge is free.
        saved_per_1000: The same saving, in US dollars per 1,000 verdicts.
        held_out: An audit of three judges, named `first`, `second` and `cascade`.
    """

    confidence: float | None
    max_disagreement: float
    pairs: int
    passed_on: float
    kept_disagreement: float | None
    saved: float | None
    saved_per_1000: float | None
    held_out: Audit


def choose_cascade(
    first: GradesSource, second: GradesSource, labels: LabelsSource, *, max_disagreement: float
) -> Escalation:
    """Choose how confident a cheap judge must be to keep a verdict and not pass it on.

    It finds the lowest confidence at which, with 90% certainty, the kept verdicts disagree with the
    labels no more often than `max_disagreement`. No model is called.

    Args:
        first: The cheap judge's grades, or the path of their file. They need probabilities.
        second: The strong judge's grades of the same tasks, or the path of their file.
        labels: People's labels, or the path of their table.
        max_disagreement: The largest share of kept verdicts that may be wrong, such as 0.1.

    Returns:
        The threshold, with cross-validated figures for the cascade's agreement and cost.

    Raises:
        InputError: If `max_disagreement` isn't between 0 and 1, a source can't be read or mixes
            judges, fewer than 30 labelled verdicts have a probability, or all the labels are on one
            task or group.

    Example:
        ```python
        from rubricjudge import Judge
        from rubricjudge.audit import choose_cascade

        chosen = choose_cascade("cheap.jsonl", "strong.jsonl", "labels.csv", max_disagreement=0.1)
        if chosen.confidence is not None:
            cheap = Judge("gpt-5.4-mini", options={"samples": 3})
            judge = Judge.cascade(cheap, "gpt-5.4", confidence=chosen.confidence)
        ```
    """
    if not 0 < max_disagreement < 1:
        raise InputError("the most disagreement is a share between 0 and 1, such as 0.1")
    cheap, strong, given = given_grades(first), given_grades(second), unpicked(given_labels(labels))
    pairs = [p for p in labelled_verdicts(cheap, given) if p.verdict.value is not None]
    kept = [
        pair
        for learnt_from, checked_on in folds(pairs)
        if (confidence := safe_confidence(learnt_from, max_disagreement)) is not None
        for pair in checked_on
        if is_kept(pair.verdict, confidence)
    ]
    # The first judge's ties and failures are passed on too.
    routed = len(majorities(cheap, given).keys() & _asked(cheap))
    passed_on = 1 - len(kept) / routed
    costs = _cost_per_1000(cheap), _cost_per_1000(strong)
    saved = None if costs[0] is None or not costs[1] else (1 - passed_on) * costs[1] - costs[0]
    return Escalation(
        confidence=safe_confidence(pairs, max_disagreement),
        max_disagreement=max_disagreement,
        pairs=routed,
        passed_on=passed_on,
        kept_disagreement=sum(map(_is_wrong, kept)) / len(kept) if kept else None,
        saved=saved / costs[1] if saved is not None and costs[1] else None,
        saved_per_1000=saved,
        held_out=_audited(cheap, strong, kept, given),
    )


def safe_confidence(pairs: Sequence[Labelled], level: float) -> float | None:
    """The lowest confidence threshold whose kept verdicts have an error rate within `level`.

    This is fixed-sequence testing: lower the threshold from the most confident verdicts down, and
    stop when the error rate's exact binomial (Clopper-Pearson) upper bound exceeds `level`.
    """
    from scipy.special import bdtr

    could_pass = math.ceil(math.log(RISK) / math.log(1 - level))
    fewest = max(FEWEST_PAIRS, could_pass, _FIRST_SHARE * len(pairs))
    safe, count, wrong = None, 0, 0
    ranked = sorted(((confidence_of(p.verdict) or 0.0, _is_wrong(p)) for p in pairs), reverse=True)
    for confidence, same in groupby(ranked, key=lambda pair: pair[0]):
        slips = [is_wrong for _, is_wrong in same]
        count, wrong = count + len(slips), wrong + sum(slips)
        if count >= fewest:
            # The bound exceeds `level` exactly when P(Binomial(count, level) <= wrong) > RISK.
            if bdtr(wrong, count, level) > RISK:
                break
            safe = confidence
    return safe


def _is_wrong(pair: Labelled) -> bool:
    return (pair.verdict.value == 1) != pair.is_met


def _asked(grades: Sequence[Grade]) -> list[Key]:
    return [key_of(g, v) for g in grades for v in g.verdicts if v.status != "skipped"]


def _cost_per_1000(grades: Sequence[Grade]) -> float | None:
    cost, asked = total(grade.usage for grade in grades).cost, len(_asked(grades))
    return 1000 * cost / asked if cost is not None and asked else None


def _audited(
    cheap: list[Grade], strong: list[Grade], kept: list[Labelled], labels: list[Label]
) -> Audit:
    seconds = {key_of(grade, verdict): verdict for grade in strong for verdict in grade.verdicts}
    keys = {key_of(grade, verdict) for grade in cheap for verdict in grade.verdicts}
    passed = keys - {pair.key for pair in kept}
    routed = regraded(cheap, {key: partial(_instead, seconds.get(key)) for key in passed})
    # The cascade's cost is neither judge's own, so it is left unknown here and reported as `saved`.
    unpriced = [grade.model_copy(update={"usage": Usage(cost=None)}) for grade in routed]
    return audit_of(CASCADE, {FIRST: cheap, SECOND: strong, CASCADE: unpriced}, labels)


def _instead(second: Verdict | None, first: Verdict, _: Criterion) -> Verdict:
    return second or Verdict(id=first.id, status="skipped")
