"""Applies a `Fit` to another evaluator's verdicts."""

import warnings
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any

from rubricjudge.backends.providers.prices import PlannedCall
from rubricjudge.judging.evaluators.base import CachingEvaluator
from rubricjudge.judging.fit import Fit, fingerprint
from rubricjudge.judging.inputs import JudgeInput, VerdictResult
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.run import RunState


class CalibratedEvaluator:
    """The cache holds verdicts from before the fit, so a new fit costs no call."""

    def __init__(self, evaluator: CachingEvaluator, fit: Fit, view: Mapping[str, Any]) -> None:
        self.settings = {**evaluator.settings, "fit": fit.model_dump(exclude_none=True)}
        self.criteria_per_call = evaluator.criteria_per_call
        self.concurrency = evaluator.concurrency
        self._evaluator, self._fit = evaluator, fit
        if fit.fitted_to not in (None, fingerprint({**evaluator.settings, **view})):
            message = "this judge's fit was made for another model, prompt or votes; fit it again"
            warnings.warn(message, stacklevel=1)

    def lookup(
        self, inputs: JudgeInput, criterion: Criterion, run_state: RunState
    ) -> VerdictResult | None:
        result = self._evaluator.lookup(inputs, criterion, run_state)
        return result and self._applied(result, criterion, inputs)

    async def evaluate(
        self, inputs: JudgeInput, criteria: Sequence[Criterion], run_state: RunState
    ) -> AsyncIterator[VerdictResult]:
        by_id = {criterion.id: criterion for criterion in criteria}
        async for result in self._evaluator.evaluate(inputs, criteria, run_state):
            yield self._applied(result, by_id[result.verdict.id], inputs)

    def plan_calls(
        self, inputs: JudgeInput, criteria: Sequence[Criterion], asked: set[int]
    ) -> list[PlannedCall]:
        return self._evaluator.plan_calls(inputs, criteria, asked)

    def _applied(
        self, result: VerdictResult, criterion: Criterion, inputs: JudgeInput
    ) -> VerdictResult:
        if criterion in inputs.conditions.values():  # No label taught the fit about conditions.
            return result
        return VerdictResult(self._fit.applied(result.verdict, criterion), result.usage)
