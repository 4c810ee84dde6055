"""A server's log probabilities, as the probability evaluator's backend: the verdict-only judge."""

import asyncio
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

from rubricjudge.backends import faults
from rubricjudge.backends.calls import Answer, CallFailed, Exchange, Question, Reading, Request
from rubricjudge.backends.client import Client
from rubricjudge.backends.logprobs import chances_of
from rubricjudge.backends.messages import PlainChat
from rubricjudge.backends.providers.prices import PlannedCall
from rubricjudge.backends.replies import Rejection
from rubricjudge.judging.endpoint import endpoint_settings
from rubricjudge.judging.warming import MachineWarmer, PrefixWarmer
from rubricjudge.model.run import RunState
from rubricjudge.model.verdict import Fault

_TOP_LOGPROBS = 20  # the most that OpenAI, Ollama and, by default, vLLM will list
# A model that has no probabilities for this has none for any task.
_CONTROL = Question(["Is ice colder than steam? Answer Yes or No."], ("Yes", "No"))


class ServerBackend:
    """Asks for one token a question, and its likeliest candidates.

    The first question goes alone. If its reply has no probabilities, a control question tells
    whether that is the task's fault or the server's, which stops the run.
    """

    criteria_per_call: int | None = 1
    questions_a_read = 1
    turn = nullcontext()

    def __init__(self, client: Client) -> None:
        self._client, self._endpoint = client, client.endpoint
        self.settings = {**endpoint_settings(client.endpoint), "verdict_only": True}
        self.concurrency = client.endpoint.concurrency
        self._machines, self._first = MachineWarmer(client.endpoint), PrefixWarmer()
        self._has_answered, self._checking = False, asyncio.Lock()

    async def read(
        self, questions: Sequence[Question], run_state: RunState
    ) -> list[Answer[Reading] | CallFailed]:
        reads: list[Answer[Reading] | CallFailed] = []
        for question in questions:
            try:
                async with self.turn if self._has_answered else self._first.warming([0]):
                    reads.append(await self._reading(question, run_state))
            except CallFailed as failure:
                reads.append(failure)
        return reads

    async def write(self, question: Question, limit: int, run_state: RunState) -> Exchange:
        request = replace(_request(question), max_tokens=limit, top_logprobs=0)
        return (await self._client.ask(request, str, run_state, question.task)).exchanges[-1]

    def plan_calls(self, question: Question, most_written: int) -> list[PlannedCall]:
        endpoint, request = self._endpoint, _request(question)
        reading = PlannedCall(endpoint.model, endpoint, request.messages, (1, 1), request=request)
        reason = replace(reading, output_tokens=(1, most_written))
        return [reading, reason] if most_written else [reading]

    async def _reading(self, question: Question, run_state: RunState) -> Answer[Reading]:
        answer, chances = await self._ask(question, run_state)
        if isinstance(chances, Rejection):
            fault = await self._unfit(run_state) or self._odd_reply(chances)
            raise CallFailed(fault, answer.usage, answer.exchanges)
        return Answer(Reading(chances), answer.usage, (), answer.exchanges)

    async def _ask(
        self, question: Question, run_state: RunState
    ) -> tuple[Answer[str], list[float] | Rejection]:
        request = _request(question)
        async with self._machines.warming(request):
            answer = await self._client.ask(request, str, run_state, question.task)
        chances = chances_of(question.words, answer.exchanges[-1].reply)
        self._has_answered |= not isinstance(chances, Rejection)
        return answer, chances

    async def _unfit(self, run_state: RunState) -> Fault | None:
        """What stopped the run, if the server has never given probabilities and still doesn't."""
        async with self._checking:
            if self._has_answered:
                return None
            try:
                _, chances = await self._ask(_CONTROL, run_state)
            except CallFailed:
                return run_state.stopped
            if isinstance(chances, Rejection) and not self._has_answered:
                run_state.stop(faults.fault(chances.kind, self._endpoint, chances.detail))
            return run_state.stopped

    def _odd_reply(self, why: Rejection) -> Fault:
        if why.kind == "no_logprobs":
            return faults.fault("invalid_reply", self._endpoint, why.detail)
        # The same prompt would give the same probabilities, so running again is no cure.
        fault = faults.fault(why.kind, self._endpoint, why.detail)
        return fault.model_copy(update={"kind": "invalid_reply"})


def _request(question: Question) -> Request:
    return Request(
        PlainChat(question.turns),
        cache_points=question.cache_points,
        prefix_key=question.prefix_key,
        max_tokens=1,
        top_logprobs=_TOP_LOGPROBS,
    )
