"""Guards a judge that takes only text against files that it would not be shown."""

from collections.abc import AsyncIterator, Sequence

from rubricjudge.backends.providers.prices import PlannedCall
from rubricjudge.judging.evaluators.base import Evaluator, needs_tools, with_file_gaps
from rubricjudge.judging.inputs import JudgeInput, VerdictResult
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.run import RunState
from rubricjudge.model.verdict import Fault, Verdict


class WithoutTools:
    """Gives an error, in place of a verdict, for files that don't fit in the prompt."""

    def __init__(self, evaluator: Evaluator, who: str, cure: str) -> None:
        self._evaluator, self._who, self._cure = evaluator, who, cure
        self.settings = evaluator.settings
        self.criteria_per_call = evaluator.criteria_per_call
        self.concurrency = evaluator.concurrency

    def evaluate(
        self, inputs: JudgeInput, criteria: Sequence[Criterion], run_state: RunState
    ) -> AsyncIterator[VerdictResult]:
        evaluate = self._with_files if inputs.files is not None else self._evaluator.evaluate
        return evaluate(inputs, criteria, run_state)

    async def _with_files(
        self, inputs: JudgeInput, criteria: Sequence[Criterion], run_state: RunState
    ) -> AsyncIterator[VerdictResult]:
        if fault := self._refusal(inputs):
            for criterion in criteria:
                yield VerdictResult(Verdict.of_fault(criterion.id, fault))
            return
        async for result in self._evaluator.evaluate(inputs, criteria, run_state):
            yield with_file_gaps(inputs, result)

    def plan_calls(
        self, inputs: JudgeInput, criteria: Sequence[Criterion], asked: set[int]
    ) -> list[PlannedCall]:
        return [] if self._refusal(inputs) else self._evaluator.plan_calls(inputs, criteria, asked)

    def _refusal(self, inputs: JudgeInput) -> Fault | None:
        return needs_tools(inputs, self._who, self._cure)
