"""A linear probe: a verdict read from the embedded model's hidden state, as labels taught it."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field

from rubricjudge.judging.fit import fingerprint, sigmoid
from rubricjudge.model.base import Frozen
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.errors import InputError
from rubricjudge.model.hashing import cache_key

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
        met: The log odds that the criterion is met. It is met if they are above zero.
        partly: The value of a graded criterion that isn't met, which gets the nearest lower level.
            None if the labels had no such verdict to learn from.
    """

    layer: int = Field(ge=1)
    fitted_to: str
    met: Line
    partly: Line | None = None

    def decide(self, state: Sequence[float], criterion: Criterion) -> tuple[str | None, float]:
        """The level's name, or None if it can't tell which, and the probability of met."""
        probability, scale = round(sigmoid(self.met.at(state)), 4), criterion.scale
        levels = [name for name in scale if (scale[name] == 1) == (probability > 0.5)] or [*scale]
        if len({scale[name] for name in levels}) == 1:
            return levels[0], probability
        if self.partly is None:
            return None, probability
        value = self.partly.at(state)
        return min(levels, key=lambda name: abs(scale[name] - value)), probability

    def settings(self) -> dict[str, Any]:
        """What grades and cache keys hold in place of thousands of weights."""
        return {"probe_layer": self.layer, "probe_sha256": cache_key(self.model_dump())}

    def validate_judge(self, settings: Mapping[str, Any]) -> None:
        """Weights mean nothing on the states of another model, or of other words."""
        unprobed = {name: value for name, value in settings.items() if name != "probe_sha256"}
        if self.fitted_to != fingerprint(unprobed):
            raise InputError(
                "this judge's probe was fitted with another model, revision, prompt or examples; "
                "run `rubricjudge align` again, or remove the option probe"
            )
