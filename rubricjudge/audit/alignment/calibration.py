"""Platt scaling for each criterion, shrunk toward the scaling that all of them share."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rubricjudge.audit.alignment.folds import FEWEST_PAIRS, Labelled, folds
from rubricjudge.audit.alignment.logistic import best_threshold, in_one_thread, logistic_regression
from rubricjudge.audit.alignment.methods import Learnt
from rubricjudge.audit.labels.join import Key
from rubricjudge.judging.fit import Fit, fit_for, fit_key, logit, sigmoid
from rubricjudge.model.verdict import Verdict

_LEAST_SLOPE = 1e-3
# A criterion with fewer labels than this takes the shared scaling.
_FEWEST_OWN = 4
# Shrinkage: the standard deviations of normal priors on how far a criterion is from the rest.
_INTERCEPT_SD, _SLOPE_SD = 1.0, 0.25
# This many faults found let a penalty's threshold rise half way to the least sure of them.
_FAULTS_FOR_HALF = 3
# Probabilities have four decimals, and a judge's own verdicts turn just past a half.
_STEP = 1e-4


@dataclass(frozen=True)
class Calibration:
    """`fitted_to` is the judge's fingerprint."""

    fitted_to: str
    name = "calibration"
    makes_calls = False

    def learn(self, pairs: Sequence[Labelled]) -> Learnt | str:
        usable = [pair for pair in pairs if pair.verdict.probability is not None]
        if len(usable) < FEWEST_PAIRS / 2 or len({pair.group for pair in usable}) < 2:
            return "too few labelled verdicts have a probability"
        trial: dict[Key, Verdict] = {}
        for learnt_from, checked_on in folds(usable):
            verdicts = applied(learn_fit(learnt_from), checked_on)
            trial.update(zip((pair.key for pair in checked_on), verdicts, strict=True))
        fit = learn_fit(usable).model_copy(update={"fitted_to": self.fitted_to})
        return Learnt({"fit": fit}, lambda others: applied(fit, others), trial)


def applied(fit: Fit, pairs: Sequence[Labelled]) -> list[Verdict]:
    return [fit.applied(pair.verdict, pair.criterion) for pair in pairs]


@in_one_thread
def learn_fit(pairs: Sequence[Labelled]) -> Fit:
    """Every pair's verdict must have a probability."""
    scaling = _platt(pairs)
    threshold = best_threshold(np.array([_calibrated(scaling, pair) for pair in pairs]))

    def finished(part: Fit, own: Sequence[Labelled]) -> Fit:
        lower = part.calibrated(penalty_bar(own))
        penalties = {"penalty_threshold": lower} if lower < threshold else {}
        return part.model_copy(update={"threshold": threshold, **penalties})

    penalties = [pair for pair in pairs if pair.criterion.weight < 0]
    criteria = {
        key: finished(part, [pair for pair in penalties if fit_key(pair.criterion) == key])
        for key, part in scaling.criteria.items()
    }
    rest = [pair for pair in penalties if fit_key(pair.criterion) not in criteria]
    return finished(scaling, rest).model_copy(update={"criteria": criteria})


def _calibrated(fit: Fit, pair: Labelled) -> float:
    return fit_for(fit, pair.criterion).calibrated(pair.verdict.probability or 0)


def penalty_bar(penalties: Sequence[Labelled]) -> float:
    """The judge's own probability from which a penalty must still be met, to keep its recall.

    It rises from a half only to shed false alarms, and stays short of the faults that were found,
    as the next fault may be less plain. The fewer they are, the further short it stays.
    """
    alarms = [(p.verdict.probability or 0, p.is_met) for p in penalties if p.verdict.value == 1]
    found = [probability for probability, is_met in alarms if is_met]
    share = len(found) / (len(found) + _FAULTS_FOR_HALF)
    highest = sigmoid(share * logit(min(found, default=0.5)))
    shed = [probability for probability, _ in alarms if probability < highest]
    return min([round(max([0.5, *shed]) + _STEP, 8), *found])


def _platt(pairs: Sequence[Labelled]) -> Fit:
    """Logistic regression of the labels on the logit, with a shrunk offset for each criterion.

    The targets are (met + 1) / (met + 2) and 1 / (unmet + 2) in place of 1 and 0, which keeps the
    slope finite when the classes are separable.
    """
    keys = [fit_key(pair.criterion) for pair in pairs]
    own = [key for key, count in Counter(keys).items() if _FEWEST_OWN <= count < len(keys)]
    logits = np.array([logit(pair.verdict.probability or 0) for pair in pairs])
    shares = np.array([pair.share_met for pair in pairs])
    met, unmet = shares.sum(), (1 - shares).sum()
    targets = shares * (met + 1) / (met + 2) + (1 - shares) / (unmet + 2)
    member = np.array([[True, *(key == each for each in own)] for key in keys], dtype=float)
    ridge = [0, *[_SLOPE_SD**-2] * len(own), 0, *[_INTERCEPT_SD**-2] * len(own)]
    bounds = [(_LEAST_SLOPE, None), *[(None, None)] * (len(ridge) - 1)]
    features = np.hstack([member * logits[:, None], member])
    slopes, intercepts = np.split(
        logistic_regression(features, targets, np.array(ridge), bounds), 2
    )

    def line(slope: float, intercept: float) -> Fit:
        return Fit(slope=round(max(slope, _LEAST_SLOPE), 6), intercept=round(intercept, 6))

    offsets = zip(own, slopes[1:] + slopes[0], intercepts[1:] + intercepts[0], strict=True)
    criteria = {key: line(slope, intercept) for key, slope, intercept in offsets}
    return line(slopes[0], intercepts[0]).model_copy(update={"criteria": criteria})
