"""A linear probe: a verdict read from the embedded model's hidden state, as labels taught it."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field

from rubricjudge.judging.fit import Fit, fingerprint, sigmoid
from rubricjudge.model.base import Frozen
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.errors import InputError
from rubricjudge.model.hashing import cache_key
from rubricjudge.model.verdict import Verdict

Number = Annotated[float, Field(allow_inf_nan=False)]


class Line(Frozen):
    """A linear function of a hidden state.

    Attributes:
        intercept: What is added to the weighted sum.
        weights: One for each number in the state.
    """

    intercept: Number
    weights: tuple[Number, ...] = Field(repr=False)

    def at(self, state: Sequence[float]) -> float:
        return self.intercept + math.fsum(w * x for w, x in zip(self.weights, state, strict=True))


class Probe(Frozen):
    """Logistic regression on the embedded model's hidden state. `align` learns one from labels.

    Attributes:
        layer: How many of the model's layers are run. The state is the last one's output at the
            answer's position, scaled to a root mean square of 1.
        fitted_to: A hash of the model, prompt and examples whose states it was fitted on.
        met: The log odds that a criterion is met.
        threshold: It is met if its probability is at least this.
        penalty_threshold: A penalty's threshold.
        reads_penalties: If not, that threshold is put on the whole model's own probability.
        partly: The value of a graded criterion that isn't met, which gets the nearest level. With
            None, the whole model decides criteria that have several lower levels.
    """

    layer: int = Field(ge=1)
    fitted_to: str
    threshold: float = Field(default=0.5, ge=0, le=1)
    penalty_threshold: float = Field(default=0.5, ge=0, le=1)
    reads_penalties: bool = False
    met: Line
    partly: Line | None = None

    def covers(self, criterion: Criterion) -> bool:
        """Whether the labels taught it to decide a criterion of this kind."""
        values = set(criterion.scale.values())
        if 1 not in values or len(values) < 2 or (len(values) > 2 and self.partly is None):
            return False
        return criterion.weight >= 0 or self.reads_penalties

    def decide(self, state: Sequence[float], criterion: Criterion) -> tuple[str, float]:
        """For a criterion that it covers: the level's name, and the probability of met."""
        probability, scale = round(sigmoid(self.met.at(state)), 4), criterion.scale
        is_met = self.is_met(probability, criterion)
        levels = [name for name in scale if (scale[name] == 1) == is_met]
        value = self.partly.at(state) if self.partly and len(levels) > 1 else 0
        return min(levels, key=lambda name: abs(scale[name] - value)), probability

    def is_met(self, probability: float, criterion: Criterion) -> bool:
        return probability >= (self.penalty_threshold if criterion.weight < 0 else self.threshold)

    def uncovered(self, verdict: Verdict, criterion: Criterion) -> Verdict:
        """The verdict to give on a criterion that it leaves to the whole model."""
        if criterion.weight >= 0 or self.reads_penalties:
            return verdict
        return Fit(threshold=self.penalty_threshold).applied(verdict, criterion)

    def settings(self) -> dict[str, Any]:
        """What grades and cache keys hold in place of thousands of weights."""
        return {"probe_layer": self.layer, "probe_sha256": cache_key(self.model_dump())}

    def validate_judge(self, settings: Mapping[str, Any]) -> None:
        """Weights mean nothing on the states of another model, or of other words."""
        if self.fitted_to != probed_judge(settings):
            raise InputError(
                "this judge's probe was fitted with another model, revision, prompt or examples; "
                "run `rubricjudge align` again, or remove the option probe"
            )


def has_probe(settings: Mapping[str, Any]) -> bool:
    """Whether the judge with a grade's settings, or any judge inside it, has a probe."""
    return "probe_sha256" in settings or any(map(has_probe, settings.get("members", ())))


def probed_judge(settings: Mapping[str, Any]) -> str:
    """A hash of all that a hidden state depends on. Precision moves one too little to count."""
    return fingerprint({name: value for name, value in settings.items() if name != "probe_sha256"})
