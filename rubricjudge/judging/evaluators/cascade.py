"""A cheap judge that answers where it is confident, and passes the rest to a stronger one."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import replace

from rubricjudge.backends.providers.prices import PlannedCall
from rubricjudge.judging.evaluators.base import (
    CachingEvaluator,
    evaluate_all,
    largest_batch,
    plan_all,
    signed,
)
from rubricjudge.judging.inputs import JudgeInput, VerdictResult
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.run import RunState
from rubricjudge.model.verdict import Verdict, is_cache_miss


def confidence_of(verdict: Verdict) -> float | None:
    """The judge's probability that it is right about met or unmet."""
    if verdict.probability is None or verdict.value is None:
        return None
    return verdict.probability if verdict.value == 1 else round(1 - verdict.probability, 8)


def is_kept(verdict: Verdict, confidence: float) -> bool:
    own = confidence_of(verdict)
    return own is not None and own >= confidence


class Cascade:
    """The first judge's errors are passed on too. If the second fails, the verdict is an error."""

    def __init__(
        self, first: CachingEvaluator, second: CachingEvaluator, confidence: float
    ) -> None:
        self._first, self._second, self._confidence = first, second, confidence
        self.settings = {
            "model": f"cascade({first.settings['model']}, {second.settings['model']})",
            "confidence": confidence,
            "members": [dict(first.settings), dict(second.settings)],
        }
        self.criteria_per_call = largest_batch([first, second])
        self.concurrency = max(first.concurrency, second.concurrency)

    def lookup(
        self, inputs: JudgeInput, criterion: Criterion, run_state: RunState
    ) -> VerdictResult | None:
        first = self._first.lookup(inputs, criterion, run_state)
        if first is None or self._keeps(first):
            return first and self._kept(first)
        second = self._second.lookup(inputs, criterion, run_state)
        return second and self._passed_on(first, second)

    async def evaluate(
        self, inputs: JudgeInput, criteria: Sequence[Criterion], run_state: RunState
    ) -> AsyncIterator[VerdictResult]:
        firsts = await evaluate_all(self._first, inputs, criteria, run_state)
        for result in filter(self._keeps, firsts.values()):
            yield self._kept(result)
        unsure = [c for c in criteria if c.id in firsts and not self._keeps(firsts[c.id])]
        if not inputs.settled.is_set():
            for id, second in (await evaluate_all(self._second, inputs, unsure, run_state)).items():
                yield self._passed_on(firsts[id], second)

    def plan_calls(
        self, inputs: JudgeInput, criteria: Sequence[Criterion], asked: set[int]
    ) -> list[PlannedCall]:
        known = {
            c.id: found for c in criteria if (found := self._first.lookup(inputs, c, RunState()))
        }
        unasked = [c for c in criteria if c.id not in known]
        unsure = [c for c in criteria if c.id in known and not self._keeps(known[c.id])]
        perhaps = plan_all(self._second, inputs, unasked, asked)
        return [
            *plan_all(self._first, inputs, unasked, asked),
            *plan_all(self._second, inputs, unsure, asked),
            *(replace(call, certain=False) for call in perhaps),
        ]

    def _keeps(self, result: VerdictResult) -> bool:
        # Offline, a miss isn't passed on: the first judge might have kept another verdict.
        return is_kept(result.verdict, self._confidence) or is_cache_miss(result.verdict)

    def _kept(self, result: VerdictResult) -> VerdictResult:
        return VerdictResult(signed(result.verdict, self._first), result.usage)

    def _passed_on(self, first: VerdictResult, second: VerdictResult) -> VerdictResult:
        votes = [signed(first.verdict, self._first), signed(second.verdict, self._second)]
        return VerdictResult(
            votes[1].model_copy(update={"votes": votes}), first.usage + second.usage
        )
