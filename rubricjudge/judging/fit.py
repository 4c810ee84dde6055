"""A threshold and a calibration for a judge's probabilities, fitted to a user's labels."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any
from unicodedata import normalize

from pydantic import Field

from rubricjudge.judging.files.gaps import overturned
from rubricjudge.model.base import Frozen, unwritten
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.hashing import cache_key, short_hash
from rubricjudge.model.verdict import Status, Verdict
from rubricjudge.scoring.votes import chance_met

_EDGE = 1e-6  # Keeps the logit finite: stored probabilities are rounded, and some are 0 or 1.
_LONGEST_KEY = 100  # Every grade records its fit, and some criteria run to pages.
_DECIDING = (
    *("model", "revision", "method", "params", "criteria_per_call"),
    *("prompt_sha256", "examples_sha256", "show_prompt", "show_weights", "probe_sha256"),
)


def logit(probability: float) -> float:
    """log(p / (1 - p)), with p kept just inside 0..1."""
    kept = min(max(probability, _EDGE), 1 - _EDGE)
    return math.log(kept / (1 - kept))


def sigmoid(log_odds: float) -> float:
    """1 / (1 + exp(-log_odds)), computed with tanh to avoid overflow."""
    return 0.5 + math.tanh(log_odds / 2) / 2


def criterion_name(criterion: Criterion) -> str:
    """Its text, with plain spacing. Ids differ between rubrics, so what is learnt goes by this."""
    return " ".join(normalize("NFC", criterion.text).split())


def fit_key(criterion: Criterion) -> str:
    name = criterion_name(criterion)
    return name if len(name) <= _LONGEST_KEY else f"{name[:_LONGEST_KEY]}... {short_hash(name)}"


def fingerprint(settings: Mapping[str, Any]) -> str:
    """A hash of the settings that a judge's probabilities depend on. Judge files store it."""
    return cache_key(_deciding(settings, _DECIDING))[:16]


def _deciding(settings: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    chosen = {name: settings[name] for name in names if name in settings}
    # A member's own fit and votes shape the probabilities that it contributes.
    of_a_member = (*_DECIDING, "fit", "vote", "confidence")
    return chosen | {"members": [_deciding(m, of_a_member) for m in settings.get("members", ())]}


class Fit(Frozen):
    """A calibration (Platt scaling) and a threshold for a judge's probabilities.

    A probability p becomes sigmoid(slope * logit(p) + intercept). `fit_judge` learns one from
    labels, and `Options.fit` applies it.

    Attributes:
        threshold: A criterion is met if its calibrated probability is at least this.
        slope: What the logit is multiplied by.
        intercept: What is then added to it.
        fitted_to: A hash of the settings of the judge whose verdicts it was fitted on.
        penalty_threshold: A penalty's threshold, where it is lower so as to keep finding faults.
        criteria: Fits that stand in for this one, by a criterion's text. A text of over 100
            characters is cut there, and a hash of the whole is added.
    """

    threshold: float = Field(default=0.5, ge=0, le=1)
    slope: float = Field(default=1.0, gt=0)
    intercept: float = 0.0
    fitted_to: str | None = None
    penalty_threshold: Annotated[float, Field(ge=0, le=1)] | None = unwritten(None)
    criteria: "dict[str, Fit]" = unwritten({})

    def calibrated(self, probability: float) -> float:
        """sigmoid(slope * logit(probability) + intercept)."""
        return round(sigmoid(self.slope * logit(probability) + self.intercept), 8)

    def applied(self, verdict: Verdict, criterion: Criterion) -> Verdict:
        """The verdict with its probability calibrated, and decided again by the threshold.

        A verdict that is overturned loses its reason, which argued for the other side.
        """
        own, scale = fit_for(self, criterion), criterion.scale
        threshold = own.threshold
        if criterion.weight < 0 and own.penalty_threshold is not None:
            threshold = own.penalty_threshold
        below = [name for name in scale if scale[name] < 1]
        ends = [own.calibrated(end) for end in _probability_range(verdict)]
        if not ends or len(below) in (0, len(scale)):
            return verdict
        is_met = ends[0] >= threshold
        if is_met != (ends[1] >= threshold):
            fault = next((vote.error for vote in verdict.votes or () if vote.error), None)
            status: Status = "error" if fault else "undecided"
            return Verdict(id=verdict.id, status=status, error=fault, votes=verdict.votes)
        probability = ends[0] if ends[0] == ends[1] else None
        if verdict.value is not None and is_met == (verdict.value == 1):
            return verdict.model_copy(update={"probability": probability})
        likely = verdict.level_probabilities
        side = [name for name in scale if (scale[name] == 1) == is_met]
        level = max(side, key=lambda name: ((likely or {}).get(name, 0), scale[name]))
        kept: dict[str, Any] = {
            "probability": probability,
            "level_probabilities": likely,
            "judge": verdict.judge,
            "votes": verdict.votes,
        }
        named = level if criterion.levels else None
        return overturned(
            Verdict.of_value(verdict.id, scale[level], level=named, steps=verdict.steps, **kept)
        )


def fit_for(fit: Fit, criterion: Criterion) -> Fit:
    return fit.criteria.get(fit_key(criterion), fit) if fit.criteria else fit


def _probability_range(verdict: Verdict) -> tuple[float, ...]:
    """The lowest and highest probability that unknown votes allow; empty if it has none."""
    if verdict.probability is not None:
        return verdict.probability, verdict.probability
    known = [chance_met(vote) for vote in verdict.votes or () if vote.value is not None]
    if not (known and verdict.votes):
        return ()
    count = len(verdict.votes)
    return round(sum(known) / count, 8), round((sum(known) + count - len(known)) / count, 8)
