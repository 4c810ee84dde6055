"""Fit a judge's threshold and probabilities to labels, and measure it on labels held out."""

from collections.abc import Sequence
from functools import partial

from rubricjudge.audit.agreement import LabelsSource, audit_of, given_labels
from rubricjudge.audit.alignment.folds import (
    GradesSource,
    folds,
    given_grades,
    key_of,
    labelled_verdicts,
    regraded,
    unpicked,
)
from rubricjudge.audit.report import Audit
from rubricjudge.judging.config import NO_FIT_FOR_A_CASCADE
from rubricjudge.judging.fit import Fit, fingerprint, fit_for, logit, sigmoid
from rubricjudge.judging.probe import has_probe
from rubricjudge.model.base import Frozen
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade
from rubricjudge.model.verdict import Verdict

BEFORE, AFTER = "as it is", "fitted"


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
    """Learn a calibration (Platt scaling) for each criterion, and a threshold, from stored grades.

    No model is called. `align` tries this among other methods, and keeps it only if it helps.

    Args:
        grades: One judge's grades, or the path of their file. They need probabilities, which the
            embedded judge gives, as does any judge with `verdict_only` or several `samples`.
        labels: People's labels, or the path of their table.

    Returns:
        The fit, with a cross-validated audit of the judge with and without it.

    Raises:
        InputError: If a source can't be read, the grades mix judges or are a cascade's or a
            probe's, fewer than 30 labelled verdicts have a probability, or the labels are all met,
            all unmet, or all on one task or group.

    Example:
        ```python
        from rubricjudge import Judge
        from rubricjudge.audit import fit_judge

        fitting = fit_judge("cheap.jsonl", "labels.csv")
        print(fitting.held_out)
        judge = Judge("gpt-5.4-mini", options={"samples": 3, "fit": fitting.fit})
        ```
    """
    from rubricjudge.audit.alignment.calibration import learn_fit

    graded, given = given_grades(grades), unpicked(given_labels(labels))
    settings = graded[0].judge
    if "confidence" in settings:
        raise InputError(NO_FIT_FOR_A_CASCADE)
    if has_probe(settings):
        raise InputError(
            "these grades are by a probe, which has learnt from labels already; to learn from "
            "more, run  rubricjudge align  on all of them"
        )
    plain = _without(Fit(**settings["fit"]), graded) if "fit" in settings else graded
    pairs = labelled_verdicts(plain, given)
    if len({pair.is_met for pair in pairs}) < 2:
        raise InputError("the labels are all met or all unmet; a threshold needs some of each")
    changes = {}
    for learnt_from, checked_on in folds(pairs):
        keys = (pair.key for pair in checked_on)
        changes.update(dict.fromkeys(keys, learn_fit(learnt_from).applied))
    held_out = audit_of(AFTER, {BEFORE: graded, AFTER: regraded(plain, changes)}, given)
    fit = learn_fit(pairs).model_copy(update={"fitted_to": fingerprint(settings)})
    return Fitting(fit=fit, pairs=len(pairs), held_out=held_out)


def _without(fit: Fit, grades: Sequence[Grade]) -> list[Grade]:
    """Grades as they were before an earlier fit, which the new one replaces."""
    undo = partial(_undone, fit)
    return regraded(grades, {key_of(g, verdict): undo for g in grades for verdict in g.verdicts})


def _undone(fit: Fit, verdict: Verdict, criterion: Criterion) -> Verdict:
    if verdict.probability is None:
        return verdict
    own = fit_for(fit, criterion)
    probability = sigmoid((logit(verdict.probability) - own.intercept) / own.slope)
    return Fit().applied(verdict.model_copy(update={"probability": probability}), criterion)
