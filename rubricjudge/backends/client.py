"""Asks a model until there is a readable answer, or a fault that says why there is none.

From the top down: `ask` re-asks after an unreadable reply, `_whole_reply` asks once more after a
cut one, `_with_retries` retries passing failures, and `Sender.attempt` waits for a turn and sends.
"""

import logging
import random
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from tenacity import AsyncRetrying, RetryCallState, retry_if_result

from rubricjudge.backends import cut_prompts, faults, replies, structured
from rubricjudge.backends.budget import SpendingCap
from rubricjudge.backends.calls import (
    Answer,
    CallFailed,
    Endpoint,
    Failure,
    Reply,
    Request,
    Unreadable,
)
from rubricjudge.backends.fallbacks import SHORTEST_REPLY
from rubricjudge.backends.messages import sendable
from rubricjudge.backends.providers.hosts import is_known_provider
from rubricjudge.backends.replies import Rejection
from rubricjudge.backends.sender import Call, Sender
from rubricjudge.backends.throttle.circuit_breaker import TASKS_IN_A_ROW, CircuitBreaker
from rubricjudge.backends.throttle.pacer import LONGEST_RETRY_AFTER
from rubricjudge.backends.throttle.rates import Limiter
from rubricjudge.backends.transports import Transport
from rubricjudge.model.chat.parts import Message
from rubricjudge.model.run import RunState

T = TypeVar("T")

_REASKS = 2
_LONGEST_BACKOFF = 60.0
_MOST_FREE_RETRIES = 20  # Some requests get a 429 for their size, however long we wait.
_RETRIES_IF_NEVER_REACHED = 2  # A wrong address is far more likely than a server restarting.

_log = logging.getLogger("rubricjudge")
# A run's first retry for each kind of fault. The command line shows these even without -v.
_first_retries = logging.getLogger("rubricjudge.retries")
# Not the global generator, whose seeded sequence belongs to the host program.
_jitter = random.SystemRandom()


class Client:
    """Calls to one endpoint. Construct it anywhere, but await it only on `loop.py`'s loop.

    Without `limits` or a `transport`, it makes its own from the endpoint's settings.
    """

    def __init__(
        self,
        endpoint: Endpoint,
        budget: SpendingCap | None = None,
        limits: Limiter | None = None,
        transport: Transport | None = None,
    ) -> None:
        self.endpoint = endpoint
        self._sender = Sender(endpoint, budget, limits, transport)
        self._pacer = self._sender.pacer
        self._breakers: WeakKeyDictionary[RunState, CircuitBreaker] = WeakKeyDictionary()
        self._is_hosted = not endpoint.base_url or is_known_provider(endpoint.base_url)

    async def ask(
        self, request: Request, read: Callable[[str], T], run_state: RunState, task: Hashable = None
    ) -> Answer[T]:
        """Return what `read` makes of the reply, asking again when it raises `Unreadable`.

        Raises `CallFailed`, after stopping the run if no other call could succeed either.
        `task` is the same for all calls about one task. The circuit breaker counts failing tasks,
        not calls, so one oversized task can't stop the run.
        """
        if self.endpoint.offline:
            raise CallFailed(run_state.record_cache_miss(faults.who(self.endpoint)))
        if run_state not in self._breakers:
            self._breakers[run_state] = CircuitBreaker()
        call = self._sender.new_call(request, run_state, task, self._breakers[run_state])
        call.raise_if_stopped()
        await self._sender.load()
        try:
            if request.max_tokens:
                value = read((await self._start_of_reply(call)).text or "")
            elif request.schema and self.endpoint.uses_litellm:
                value = await self._ask_through_instructor(call, read)
            else:
                value = await self._ask_directly(call, read)
        except CallFailed as failure:
            failure.unanswered = call.unanswered
            raise
        run_state.answered += 1
        call.breaker.answered()
        return Answer(value, call.usage, call.tool_calls, call.exchanges)

    async def _ask_directly(self, call: Call, read: Callable[[str], T]) -> T:
        question = call.messages
        while True:
            reply = await self._whole_reply(call)
            call.tool_calls = reply.tool_calls if call.request.tools else ()
            found = replies.read(reply.text or "" if call.tool_calls else reply.text, read)
            if not isinstance(found, Rejection):
                return found
            call.rejection = found
            if found.unread:
                call.messages = sendable(replies.reask(question, *found.unread))

    async def _ask_through_instructor(self, call: Call, read: Callable[[str], T]) -> T:
        async def complete(messages: Sequence[Message], response_format: Any) -> Any:
            call.messages, call.strict_format = sendable(messages), response_format
            # instructor would quote an empty reply back, and providers reject an empty turn.
            while not ((reply := await self._whole_reply(call)).text or "").strip():
                call.rejection = replies.NO_CONTENT
            reply.completion.choices[0].message.content = reply.text  # It may have been misplaced.
            return reply.completion

        def validate(text: str) -> T:
            found = replies.read(text, read)
            if not isinstance(found, Rejection):
                return found
            call.rejection = found
            raise Unreadable(found.unread[1] if found.unread else found.detail)

        assert call.request.schema
        try:
            return await structured.ask_through_instructor(
                complete, call.messages, call.request.schema, validate, _REASKS
            )
        except Unreadable:
            raise self._failed(call, call.rejection) from None

    async def _start_of_reply(self, call: Call) -> Reply:
        """There is no re-ask: the same prompt would give the same probabilities."""
        checked = replies.check_start(await self._with_retries(call), call.messages)
        if isinstance(checked, Rejection):
            raise self._failed(call, checked)
        await self._validate_prompt_was_whole(call, checked)
        return checked

    async def _whole_reply(self, call: Call) -> Reply:
        """The next reply that the model finished, unless the re-asks are used up."""
        self._count_ask(call)
        while True:
            checked = replies.check(
                await self._with_retries(call),
                call.messages,
                self.endpoint,
                had_room=bool(call.room),
                as_given=call.request.as_given,
            )
            if isinstance(checked, Reply):
                await self._validate_prompt_was_whole(call, checked)
                return checked
            call.rejection = checked
            if checked.room:
                call.room = checked.room
                self._note_retry(call, "asking again with a higher output limit", checked.kind, "")
            elif checked.kind == "invalid_reply":
                self._count_ask(call)
            else:
                raise self._failed(call, checked)

    def _count_ask(self, call: Call) -> None:
        if call.asks > _REASKS:
            raise self._failed(call, call.rejection)
        if call.asks:
            self._note_retry(call, "asking again", call.rejection.kind, call.rejection.detail)
        call.asks += 1

    async def _validate_prompt_was_whole(self, call: Call, reply: Reply) -> None:
        if not cut_prompts.is_in_doubt(call.messages, reply, is_hosted=self._is_hosted):
            return
        _log.info("%s may have cut a prompt; sending a longer one to see", self.endpoint.model)
        longer = cut_prompts.lengthened(call.messages)
        limit = replies.output_limit_named(self.endpoint, SHORTEST_REPLY)
        probe = replace(call, messages=longer, room=limit, exchanges=[])
        try:
            outcome = await self._with_retries(probe)
            if isinstance(outcome, Failure) and faults.kind_of(outcome) in ("bad_request", "setup"):
                probe.room = call.room  # A model that must think may reject so short a reply.
                outcome = await self._with_retries(probe)
        finally:
            call.usage = probe.usage
        if isinstance(outcome, Failure) and faults.kind_of(outcome) != "context_overflow":
            raise self._failed(call, Rejection(faults.kind_of(outcome), faults.detail_of(outcome)))
        # A server that refuses a prompt for its length doesn't cut prompts.
        if isinstance(outcome, Reply) and not cut_prompts.was_whole(call.messages, reply, outcome):
            counts = f"it reports {reply.usage.input_tokens:,} tokens, also for a longer one"
            raise self._failed(call, Rejection("prompt_cut", counts))

    async def _with_retries(self, call: Call) -> Reply | Failure:
        call.free_retries = 0
        # tenacity's bookkeeping costs as much CPU as the request, so it starts at a failure.
        first = await self._sender.attempt(call)
        if isinstance(first, Reply):
            return first
        untried = [first]
        retrying = AsyncRetrying(
            retry=retry_if_result(_is_transient),
            after=partial(self._note_failure, call),
            stop=partial(self._gives_up, call),
            wait=partial(self._pause, call),
            before_sleep=partial(self._note_pause, call),
            sleep=lambda seconds: self._pacer.slots.sleep(seconds, call.run_state),
            retry_error_callback=_outcome,
        )

        async def attempt() -> Reply | Failure:
            return untried.pop() if untried else await self._sender.attempt(call)

        outcome: Reply | Failure = await retrying(attempt)
        return outcome

    def _note_failure(self, call: Call, state: RetryCallState) -> None:
        failure = _outcome(state)
        kind = faults.kind_of(failure)
        others_succeed = self._pacer.completions > call.completions
        call.completions = self._pacer.completions
        is_crowded_out = kind == "rate_limit" and others_succeed
        is_crowded_out |= kind == "server_full" and call.had_company
        if is_crowded_out and call.free_retries < _MOST_FREE_RETRIES:
            call.free_retries += 1
        # Until the server has answered once in this run, a task counts as failing after half of
        # its retries, so that a dead server stops the run sooner.
        half_spent = state.attempt_number - call.free_retries > self.endpoint.retries // 2
        if not call.breaker.answers and (half_spent or kind == "timeout"):
            self._stop_if_down(call, kind, faults.detail_of(failure))

    def _gives_up(self, call: Call, state: RetryCallState) -> bool:
        failure = _outcome(state)
        retries = self.endpoint.retries
        if failure.cause in ("unreachable", "proxy", "web_page") and not self._sender.was_reached:
            retries = min(retries, _RETRIES_IF_NEVER_REACHED)
        is_spent = state.attempt_number - call.free_retries > retries
        return is_spent or faults.retry_after(failure) > LONGEST_RETRY_AFTER

    def _pause(self, call: Call, state: RetryCallState) -> float:
        """Exponential backoff with jitter. A free retry counts as a quarter of a doubling."""
        doublings = min(state.attempt_number - 1 - call.free_retries * 3 // 4, 30)
        backoff = min(self.endpoint.retry_delay * 2.0**doublings, _LONGEST_BACKOFF)
        # Added to Retry-After, so that calls which were told the same time don't return together.
        return faults.retry_after(_outcome(state)) + backoff * _jitter.uniform(0.5, 1.0)

    def _note_pause(self, call: Call, state: RetryCallState) -> None:
        failure = _outcome(state)
        action = f"retry {state.attempt_number} in {state.upcoming_sleep:.1f} s"
        self._note_retry(call, action, faults.kind_of(failure), faults.detail_of(failure))

    def _note_retry(self, call: Call, action: str, kind: str, detail: str) -> None:
        log = _log if kind in call.run_state.retries else _first_retries
        call.run_state.retries[kind] += 1
        if log.isEnabledFor(logging.INFO):
            cause = faults.cause(kind, self.endpoint, detail)
            log.info("%s: %s. The fault: %s", self.endpoint.model, action, cause)

    def _failed(self, call: Call, rejection: Rejection) -> CallFailed:
        fault = faults.fault(rejection.kind, self.endpoint, rejection.detail)
        run_state = call.run_state
        run_state.failed += 1
        # Once any task has been answered, a web page may be a firewall's word on this one alone.
        is_new_address = not (self._sender.was_reached or run_state.cache_hits)
        if rejection.kind in faults.ENDS_RUN or (rejection.kind == "web_page" and is_new_address):
            run_state.stop(fault)
            return CallFailed(run_state.stopped or fault, call.usage, call.exchanges)
        self._stop_if_down(call, rejection.kind, rejection.detail)
        return CallFailed(fault, call.usage, call.exchanges)

    def _stop_if_down(self, call: Call, kind: str, detail: str) -> None:
        if call.answers != call.breaker.answers:
            return  # Others were answered while this call was failing.
        if call.breaker.trips(call.task, kind, had_cache_hits=call.run_state.cache_hits > 0):
            fault = faults.fault(kind, self.endpoint, detail)
            message = f"{TASKS_IN_A_ROW} tasks in a row failed: {fault.message}"
            call.run_state.stop(fault.model_copy(update={"message": message}))


def _is_transient(outcome: Reply | Failure) -> bool:
    return isinstance(outcome, Failure) and faults.kind_of(outcome) in faults.RETRIED


def _outcome(state: RetryCallState) -> Failure:
    assert state.outcome is not None  # tenacity asks only after an attempt.
    failure: Failure = state.outcome.result()
    return failure
