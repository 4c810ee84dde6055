"""Fit a judge's threshold and probabilities to labels, and measure it on labels held out."""

from collections.abc import Sequence
from itertools import groupby

from rubricjudge.audit.agreement import LabelsSource, audit_of, given_labels
from rubricjudge.audit.alignment.folds import (
    GradesSource,
    Labelled,
    folds,
    given_grades,
    labelled_verdicts,
    regraded,
    unpicked,
)
from rubricjudge.audit.report import Audit
from rubricjudge.judging.config import NO_FIT_FOR_A_CASCADE
from rubricjudge.judging.fit import Fit, fingerprint, logit
from rubricjudge.model.base import Frozen
from rubricjudge.model.errors import InputError

BEFORE, AFTER = "as it is", "fitted"
_LEAST_SLOPE = 1e-3


class Fitting(Frozen):
    """The result of `fit_judge`: a fit, and how much it helps on labels that it hasn't seen.

    Attributes:
        fit: The calibration and threshold learnt from all the labels. Pass it as `Options.fit`.
        pairs: The number of labelled verdicts that it was learnt from.
        held_out: An audit of the judge `as it is` beside the `fitted` one. It is cross-validated:
            each fitted verdict comes from a fit that never saw the labels of its group.
    """

    fit: Fit
    pairs: int
    held_out: Audit


def fit_judge(grades: GradesSource, labels: LabelsSource) -> Fitting:
    """Learn a calibration (Platt scaling) for a judge, and the threshold with the best macro-F1.

    No model is called.

    Args:
        grades: One judge's grades, or the path of their file. They need probabilities, which the
            embedded judge gives, as does any judge with several `samples`.
        labels: People's labels, or the path of their table.

    Returns:
        The fit, with a cross-validated audit of the judge with and without it.

    Raises:
        InputError: If a source can't be read, the grades mix judges or are a cascade's, fewer than
            30 labelled verdicts have a probability, or the labels are all met, all unmet, or all on
            one task or group.

    Example:
        ```python
        from rubricjudge import Judge
        from rubricjudge.audit import fit_judge

        fitting = fit_judge("cheap.jsonl", "labels.csv")
        print(fitting.held_out)
        judge = Judge("gpt-5.4-mini", options={"samples": 3, "fit": fitting.fit})
        ```
    """
    graded, given = given_grades(grades), unpicked(given_labels(labels))
    if "confidence" in graded[0].judge:
        raise InputError(NO_FIT_FOR_A_CASCADE)
    pairs = labelled_verdicts(graded, given)
    if len({pair.is_met for pair in pairs}) < 2:
        raise InputError("the labels are all met or all unmet; a threshold needs some of each")
    changes = {}
    for learnt_from, checked_on in folds(pairs):
        changes.update(dict.fromkeys((pair.key for pair in checked_on), _fit(learnt_from).applied))
    held_out = audit_of(AFTER, {BEFORE: graded, AFTER: regraded(graded, changes)}, given)
    settings = graded[0].judge
    fit = _after(Fit(**settings.get("fit", {})), _fit(pairs), fingerprint(settings))
    return Fitting(fit=fit, pairs=len(pairs), held_out=held_out)


def _after(earlier: Fit, later: Fit, fitted_to: str) -> Fit:
    """Compose two fits, for grades whose probabilities `earlier` had already calibrated."""
    return Fit(
        threshold=later.threshold,
        slope=later.slope * earlier.slope,
        intercept=later.slope * earlier.intercept + later.intercept,
        fitted_to=fitted_to,
    )


def _fit(pairs: Sequence[Labelled]) -> Fit:
    calibration = _platt(pairs)
    scored = [(calibration.calibrated(pair.verdict.probability), pair.is_met) for pair in pairs]
    return calibration.model_copy(update={"threshold": best_threshold(scored)})


def _platt(pairs: Sequence[Labelled]) -> Fit:
    """Platt scaling: logistic regression of the labels on the logit of the probability.

    The targets are (met + 1) / (met + 2) and 1 / (unmet + 2) in place of 1 and 0, which keeps the
    slope finite when the classes are separable.
    """
    import numpy as np
    from scipy.optimize import minimize
    from scipy.special import expit

    logits = np.array([logit(pair.verdict.probability) for pair in pairs])
    met = np.array([pair.is_met for pair in pairs])
    targets = np.where(met, (met.sum() + 1) / (met.sum() + 2), 1 / ((~met).sum() + 2))

    def loss(line: Sequence[float]) -> tuple[float, list[float]]:
        scores = line[0] * logits + line[1]
        errors = expit(scores) - targets
        value = np.mean(np.logaddexp(0, scores) - targets * scores)
        return float(value), [float(np.mean(errors * logits)), float(np.mean(errors))]

    best = minimize(loss, [0.5, 0.0], jac=True, bounds=[(_LEAST_SLOPE, None), (None, None)])
    return Fit(slope=round(float(best.x[0]), 6), intercept=round(float(best.x[1]), 6))


def best_threshold(scored: Sequence[tuple[float, bool]]) -> float:
    """The midpoint between two scores with the best macro-F1. Ties go to the one nearest 0.5."""
    met = sum(is_met for _, is_met in scored)
    unmet, missed, rejected = len(scored) - met, 0, 0
    candidates, below = [], None
    for score, same in groupby(sorted(scored), key=lambda pair: pair[0]):
        if below is not None:
            cut, found, wrong = (below + score) / 2, met - missed, missed + unmet - rejected
            f1 = found / (2 * found + wrong or 1) + rejected / (2 * rejected + wrong or 1)
            candidates.append((round(f1, 12), -abs(cut - 0.5), cut))
        labels = [is_met for _, is_met in same]
        missed, rejected, below = missed + sum(labels), rejected + labels.count(False), score
    return max(candidates)[2] if candidates else 0.5
