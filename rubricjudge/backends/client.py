"""Asks a model until there is a readable answer, or a fault that says why there is none.

From the top down: `ask` re-asks after an unreadable reply, `_whole_reply` asks once more after a
cut one, `_with_retries` retries passing failures, and `_attempt` waits for its turn and sends.
"""

import asyncio
import logging
import random
import sys
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from time import monotonic
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from tenacity import AsyncRetrying, RetryCallState, retry_if_result

from rubricjudge.backends import faults, replies, structured
from rubricjudge.backends.budget import Meter, Reservation, SpendingCap
from rubricjudge.backends.calls import (
    Answer,
    CallFailed,
    Endpoint,
    Exchange,
    Failure,
    Reply,
    Request,
    SentRequest,
    Unreadable,
)
from rubricjudge.backends.messages import sendable
from rubricjudge.backends.providers.caching import PrefixCaching
from rubricjudge.backends.replies import Rejection
from rubricjudge.backends.throttle.circuit_breaker import TASKS_IN_A_ROW, CircuitBreaker
from rubricjudge.backends.throttle.pacer import LONGEST_RETRY_AFTER, Pacer
from rubricjudge.backends.throttle.rates import Limiter
from rubricjudge.backends.throttle.slots import Slots
from rubricjudge.backends.transports import Transport, transport_for
from rubricjudge.model.chat.parts import Message
from rubricjudge.model.run import RunState
from rubricjudge.model.usage import NOTHING, Usage

if sys.version_info >= (3, 11):
    from asyncio import timeout as deadline
else:
    from async_timeout import timeout as deadline

T = TypeVar("T")

_REASKS = 2
_LONGEST_BACKOFF = 60.0
_MOST_FREE_RETRIES = 20  # Some requests get a 429 for their size, however long we wait.
_RETRIES_IF_NEVER_REACHED = 2  # A wrong address is far more likely than a server restarting.

_log = logging.getLogger("rubricjudge")
# Two threads that import packages which import each other can deadlock.
_importing = threading.Lock()
# Not the global generator, whose seeded sequence belongs to the host program.
_jitter = random.SystemRandom()


@dataclass
class _Call:
    """The state of one `ask`."""

    request: Request
    messages: Sequence[Message]  # what is sent next; a re-ask adds to the request's
    caching: Mapping[str, Any]  # parameters for the provider's prefix cache
    run_state: RunState
    task: Hashable
    breaker: CircuitBreaker
    completions: int  # the pacer's count when this call last failed
    answers: int | None = None  # the breaker's count when this call was first sent
    free_retries: int = 0  # 429s while other calls succeeded, which don't use up its retries
    asks: int = 0
    rejection: Rejection = replies.NO_CONTENT  # of the last reply
    room: Mapping[str, int] = field(default_factory=dict)  # a raised output limit
    strict_format: Any = None  # instructor's `response_format`
    usage: Usage = NOTHING
    tool_calls: Sequence[Any] = ()
    exchanges: list[Exchange] = field(default_factory=list)
    unanswered: SentRequest | None = None

    def raise_if_stopped(self) -> None:
        if self.run_state.stopped:
            raise CallFailed(self.run_state.stopped, self.usage, self.exchanges)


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
        self._meter = Meter(endpoint, budget) if budget else None
        self._transport = transport or transport_for(endpoint)
        self._pacer = Pacer(endpoint, limits)
        self._caching = PrefixCaching(endpoint)
        self._budget_queue = Slots(1)
        self._format = structured.FormatFallback(endpoint.model)
        self._sends_format = endpoint.function is None and "response_format" not in endpoint.params
        self._breakers: WeakKeyDictionary[RunState, CircuitBreaker] = WeakKeyDictionary()
        self._loading = asyncio.Lock()
        self._loaded, self._waiting_to_load = False, 0
        self._reached = False

    async def ask(
        self, request: Request, read: Callable[[str], T], run_state: RunState, task: Hashable = None
    ) -> Answer[T]:
        """Return what `read` makes of the reply, asking again when it raises `Unreadable`.

        Raises `CallFailed`, after stopping the run if no other call could succeed either.
        `task` is the same for all calls about one task. The circuit breaker counts failing tasks,
        not calls, so one oversized task can't stop the run.
        """
        marked, caching = self._caching.prepare(request)
        if run_state not in self._breakers:
            self._breakers[run_state] = CircuitBreaker()
        breaker = self._breakers[run_state]
        completions = self._pacer.completions
        call = _Call(request, sendable(marked), caching, run_state, task, breaker, completions)
        call.raise_if_stopped()
        await self._load()
        try:
            if request.schema and self.endpoint.uses_litellm:
                value = await self._ask_through_instructor(call, read)
            else:
                value = await self._ask_directly(call, read)
        except CallFailed as failure:
            failure.unanswered = call.unanswered
            raise
        run_state.answered += 1
        breaker.answered()
        return Answer(value, call.usage, call.tool_calls, call.exchanges)

    async def _load(self) -> None:
        def import_all() -> None:
            with _importing:
                self._transport.load()

        if self._loaded and not self._waiting_to_load:
            return
        # Calls keep their order while they wait. If later tasks overtook the first and failed,
        # the circuit breaker could trip before the first had been tried.
        self._waiting_to_load += 1
        try:
            async with self._loading:
                if not self._loaded:
                    await asyncio.to_thread(import_all)
                    self._loaded = True
        finally:
            self._waiting_to_load -= 1

    async def _ask_directly(self, call: _Call, read: Callable[[str], T]) -> T:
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

    async def _ask_through_instructor(self, call: _Call, read: Callable[[str], T]) -> T:
        async def complete(messages: Sequence[Message], response_format: Any) -> Any:
            call.messages, call.strict_format = sendable(messages), response_format
            # instructor would quote an empty reply back, and providers reject an empty turn.
            while not ((reply := await self._whole_reply(call)).text or "").strip():
                call.rejection = replies.NO_CONTENT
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

    async def _whole_reply(self, call: _Call) -> Reply:
        """The next reply that the model finished, unless the re-asks are used up."""
        if call.asks > _REASKS:
            raise self._failed(call, call.rejection)
        if call.asks:
            self._log_retry("asking again", call.rejection.kind, call.rejection.detail)
        call.asks += 1
        while True:
            checked = replies.check(
                await self._with_retries(call),
                call.messages,
                self.endpoint.params,
                had_room=bool(call.room),
                as_given=call.request.as_given,
            )
            if isinstance(checked, Reply):
                return checked
            if not checked.room:
                raise self._failed(call, checked)
            call.room = checked.room
            self._log_retry("asking again with a higher output limit", checked.kind, "")

    async def _with_retries(self, call: _Call) -> Reply | Failure:
        call.free_retries = 0
        # tenacity's bookkeeping costs as much CPU as the request, so it starts at a failure.
        first = await self._attempt(call)
        if isinstance(first, Reply):
            return first
        untried = [first]
        retrying = AsyncRetrying(
            retry=retry_if_result(_is_transient),
            after=partial(self._note_failure, call),
            stop=partial(self._gives_up, call),
            wait=partial(self._pause, call),
            before_sleep=self._log_pause,
            sleep=lambda seconds: self._pacer.slots.sleep(seconds, call.run_state),
            retry_error_callback=_outcome,
        )

        async def attempt() -> Reply | Failure:
            return untried.pop() if untried else await self._attempt(call)

        outcome: Reply | Failure = await retrying(attempt)
        return outcome

    async def _attempt(self, call: _Call) -> Reply | Failure:
        """Wait for a turn and send, with the strongest `response_format` that the server takes."""
        async with self._pacer.slots.hold(call.run_state):
            while True:
                call.raise_if_stopped()
                ticket = await self._pacer.admit(call.messages, call.run_state)
                call.raise_if_stopped()
                mode, schema, shape = self._format.mode, call.request.schema, {}
                if schema and self._sends_format:
                    kind = structured.MODES[mode]
                    shape = structured.format_params(schema, kind, call.strict_format)
                tools = {"tools": sendable(call.request.tools)} if call.request.tools else {}
                params = {**call.caching, **tools, **self.endpoint.params, **shape, **call.room}
                if self._meter:
                    outcome = await self._send_within_budget(self._meter, call, params)
                else:
                    outcome = await self._send(call, params)
                self._pacer.report(ticket, outcome)
                failed = isinstance(outcome, Failure)
                call.unanswered = SentRequest(call.messages, params) if failed else None
                if not (shape and self._format.weaken(mode, outcome)):
                    return outcome

    async def _send_within_budget(
        self, meter: Meter, call: _Call, params: Mapping[str, Any]
    ) -> Reply | Failure:
        quote = meter.quote(call.messages, params)
        if not await meter.budget.reserve(quote, call.run_state):
            quote = await self._wait_for_room(meter, call, params)
        outcome = None
        try:
            outcome = await self._send(call, params)
        finally:
            meter.settle(quote, outcome)
        return outcome

    async def _wait_for_room(
        self, meter: Meter, call: _Call, params: Mapping[str, Any]
    ) -> Reservation:
        """Calls wait in a queue, so that a settlement wakes the first and not all of them."""
        budget, run_state = meter.budget, call.run_state
        call.raise_if_stopped()
        _log.debug("Waiting for room in the budget for a call to %s", self.endpoint.model)
        async with self._budget_queue.hold(run_state):
            while True:
                call.raise_if_stopped()
                # Quoted anew after each wait, because a first reply lowers the worst case.
                if await budget.reserve(quote := meter.quote(call.messages, params), run_state):
                    return quote
                call.raise_if_stopped()
                await self._pacer.slots.unless_stopped(budget.next_settlement(), run_state)

    async def _send(self, call: _Call, params: Mapping[str, Any]) -> Reply | Failure:
        if call.answers is None:
            call.answers = call.breaker.answers
        call.breaker.in_flight.append(call.task)
        sent_at = monotonic()
        try:
            async with deadline(self.endpoint.timeout):
                outcome = await self._transport.send(call.messages, params)
        except asyncio.TimeoutError:
            return Failure("timeout")
        finally:
            call.breaker.in_flight.remove(call.task)
        if isinstance(outcome, Failure):
            self._reached |= outcome.cause == "http"
            return outcome
        self._reached = True
        call.usage += outcome.usage
        call.exchanges.append(Exchange(call.messages, params, outcome))
        call.run_state.record(outcome.usage)
        self._caching.observe(call.request, sent_at, outcome, call.run_state)
        return replies.unless_aborted(outcome)

    def _note_failure(self, call: _Call, state: RetryCallState) -> None:
        failure = _outcome(state)
        kind = faults.kind_of(failure)
        others_succeed = self._pacer.completions > call.completions
        call.completions = self._pacer.completions
        if kind == "rate_limit" and others_succeed and call.free_retries < _MOST_FREE_RETRIES:
            call.free_retries += 1
        # Until the server has answered once in this run, a task counts as failing after half of
        # its retries, so that a dead server stops the run sooner.
        half_spent = state.attempt_number - call.free_retries > self.endpoint.retries // 2
        if not call.breaker.answers and (half_spent or kind == "timeout"):
            self._stop_if_down(call, kind, faults.detail_of(failure))

    def _gives_up(self, call: _Call, state: RetryCallState) -> bool:
        failure = _outcome(state)
        retries = self.endpoint.retries
        if failure.cause == "unreachable" and not self._reached:
            retries = min(retries, _RETRIES_IF_NEVER_REACHED)
        is_spent = state.attempt_number - call.free_retries > retries
        return is_spent or faults.retry_after(failure) > LONGEST_RETRY_AFTER

    def _pause(self, call: _Call, state: RetryCallState) -> float:
        """Exponential backoff with jitter. A free retry counts as a quarter of a doubling."""
        doublings = min(state.attempt_number - 1 - call.free_retries * 3 // 4, 30)
        backoff = min(self.endpoint.retry_delay * 2.0**doublings, _LONGEST_BACKOFF)
        # Added to Retry-After, so that calls which were told the same time don't return together.
        return faults.retry_after(_outcome(state)) + backoff * _jitter.uniform(0.5, 1.0)

    def _log_pause(self, state: RetryCallState) -> None:
        failure = _outcome(state)
        action = f"retry {state.attempt_number} in {state.upcoming_sleep:.1f} s"
        self._log_retry(action, faults.kind_of(failure), faults.detail_of(failure))

    def _log_retry(self, action: str, kind: str, detail: str) -> None:
        if _log.isEnabledFor(logging.INFO):
            cause = f"{kind} ({faults.shown(detail, self.endpoint)})" if detail else kind
            _log.info("%s: %s. The fault: %s", self.endpoint.model, action, cause)

    def _failed(self, call: _Call, rejection: Rejection) -> CallFailed:
        fault = faults.fault(rejection.kind, self.endpoint, rejection.detail)
        call.run_state.failed += 1
        if rejection.kind in faults.ENDS_RUN:
            call.run_state.stop(fault)
            return CallFailed(call.run_state.stopped or fault, call.usage, call.exchanges)
        self._stop_if_down(call, rejection.kind, rejection.detail)
        return CallFailed(fault, call.usage, call.exchanges)

    def _stop_if_down(self, call: _Call, kind: str, detail: str) -> None:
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
