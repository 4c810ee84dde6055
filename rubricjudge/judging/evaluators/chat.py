"""Asks a chat model for a reason and a verdict on each criterion."""

from collections.abc import AsyncIterator, Sequence

from rubricjudge.backends.calls import CallFailed
from rubricjudge.backends.client import Client
from rubricjudge.backends.providers.prices import PlannedCall, assumed_output
from rubricjudge.backends.records.packing import Sent
from rubricjudge.judging.agent.loop import AgentLoop
from rubricjudge.judging.endpoint import endpoint_settings
from rubricjudge.judging.evaluators.base import needs_tools, with_file_gaps
from rubricjudge.judging.inputs import JudgeInput, VerdictResult
from rubricjudge.judging.options import Options
from rubricjudge.judging.prompting.official import (
    HealthBenchPrompt,
    OfficialPrompt,
    official_prompt,
)
from rubricjudge.judging.prompting.template import (
    Prompt,
    TemplatePrompt,
    bundled_prompt,
    read_prompt_file,
)
from rubricjudge.judging.warming import MachineWarmer
from rubricjudge.model.base import located
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.run import RunState
from rubricjudge.model.usage import NOTHING, Usage
from rubricjudge.model.verdict import Fault, Verdict

_NO_LEVELS = Fault(
    kind="bad_request",
    message="a benchmark's official prompt can't ask for levels; use a template or our prompt",
    retryable=False,
)


class ChatEvaluator:
    def __init__(self, client: Client, criteria_per_call: int | None, options: Options) -> None:
        self._client = client
        self.endpoint = endpoint = client.endpoint
        self._has_own_prompt = options.judge_prompt is not None
        self._samples, self._warmer = options.samples, MachineWarmer(endpoint)
        self.prompt = _load_prompt(options, many=criteria_per_call != 1)
        if isinstance(self.prompt, OfficialPrompt):
            criteria_per_call = self.prompt.criteria_per_call
        self.criteria_per_call = criteria_per_call
        self.concurrency = endpoint.concurrency
        self.settings = {
            **endpoint_settings(endpoint),
            "criteria_per_call": criteria_per_call or "all",
            "show_weights": options.show_weights or isinstance(self.prompt, HealthBenchPrompt),
            "prompt_sha256": self.prompt.sha256,
        }

    def cannot_ask(self, inputs: JudgeInput, criterion: Criterion) -> Fault | None:
        cure = "leave out --judge-prompt"
        if self._has_own_prompt and (fault := needs_tools(inputs, "a prompt of your own", cure)):
            return fault
        return _NO_LEVELS if criterion.levels and isinstance(self.prompt, OfficialPrompt) else None

    async def evaluate(
        self, inputs: JudgeInput, criteria: Sequence[Criterion], run_state: RunState
    ) -> AsyncIterator[VerdictResult]:
        for criterion in criteria:
            if fault := self.cannot_ask(inputs, criterion):
                yield VerdictResult(Verdict.of_fault(criterion.id, fault))
        criteria = [criterion for criterion in criteria if not self.cannot_ask(inputs, criterion)]
        if self.uses_tools(inputs):
            for criterion in criteria:
                if inputs.settled.is_set():
                    return
                agent = self._agent_loop(inputs, criterion)
                if found := await agent.result(self._client, run_state):
                    yield found
            return
        # Each batch comes with the earlier calls that asked about it and didn't settle it.
        batches: list[tuple[list[Criterion], Sequence[Sent]]]
        batches = [(list(criteria), ())] if criteria else []
        unbilled = NOTHING
        while batches and not inputs.settled.is_set():
            batch, earlier = batches.pop()
            verdicts, usage, sent = await self._ask(inputs, batch, run_state)
            unbilled += usage
            exchanges = (*earlier, *sent)
            # A call's usage goes with its first verdict, so that sums count it once.
            for verdict in verdicts:
                yield with_file_gaps(inputs, VerdictResult(verdict, unbilled, exchanges))
                unbilled = NOTHING
            batches += [(rest, exchanges) for rest in _still_to_ask(batch, verdicts)]

    def plan_calls(
        self, inputs: JudgeInput, criteria: Sequence[Criterion], asked: set[int]
    ) -> list[PlannedCall]:
        criteria = [criterion for criterion in criteria if not self.cannot_ask(inputs, criterion)]
        if not criteria:
            return []
        if self.uses_tools(inputs):
            return [
                call for item in criteria for call in self._agent_loop(inputs, item).plan_calls()
            ]
        endpoint, request = self.endpoint, self.prompt.request(inputs, criteria, self._samples)
        output = assumed_output(endpoint, len(criteria))
        return [PlannedCall(endpoint.model, endpoint, request.messages, output, request=request)]

    def uses_tools(self, inputs: JudgeInput) -> bool:
        return bool(inputs.files and not inputs.files.is_plain and not self._has_own_prompt)

    def _agent_loop(self, inputs: JudgeInput, criterion: Criterion) -> AgentLoop:
        assert isinstance(self.prompt, TemplatePrompt)
        asked = self.prompt.show(criterion, named=False)
        return AgentLoop(self.endpoint, inputs, criterion, asked, self._samples)

    async def _ask(
        self, inputs: JudgeInput, batch: list[Criterion], run_state: RunState
    ) -> tuple[list[Verdict], Usage, Sequence[Sent]]:
        """Verdicts on some or all of the batch, or none if the reply was too long to finish."""
        request = self.prompt.request(inputs, batch, self._samples)
        try:
            async with self._warmer.warming(request):
                answer = await self._client.ask(
                    request, lambda text: self.prompt.read(text, inputs, batch), run_state, inputs
                )
        except CallFailed as failure:
            if failure.fault.kind == "truncated" and len(batch) > 1:
                return [], failure.usage, failure.all_sent
            errors = [Verdict.of_fault(item.id, failure.fault) for item in batch]
            return errors, failure.usage, failure.all_sent
        return answer.value, answer.usage, answer.exchanges


def _still_to_ask(batch: list[Criterion], verdicts: list[Verdict]) -> list[list[Criterion]]:
    """The criteria that a reply left out, or the batch's halves if it gave no verdict."""
    if not verdicts:
        half = len(batch) // 2
        return [batch[half:], batch[:half]]
    answered = {verdict.id for verdict in verdicts}
    rest = [criterion for criterion in batch if criterion.id not in answered]
    return [rest] if rest else []


def _load_prompt(options: Options, *, many: bool) -> Prompt:
    path = options.judge_prompt
    source = read_prompt_file(path) if path else bundled_prompt("judge.txt")
    with located(str(path)):
        official = official_prompt(source)
        return official or TemplatePrompt(source, many=many, show_weights=options.show_weights)
