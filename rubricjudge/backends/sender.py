"""One attempt at a call: wait for a turn and for money, pick a server, and send."""

import asyncio
import logging
import sys
import threading
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from time import monotonic
from typing import Any

from rubricjudge.backends import replies, structured
from rubricjudge.backends.budget import Meter, Reservation, SpendingCap
from rubricjudge.backends.calls import (
    CallFailed,
    Endpoint,
    Exchange,
    Failure,
    Reply,
    Request,
    SentRequest,
)
from rubricjudge.backends.fallbacks import Fallbacks, Outgoing
from rubricjudge.backends.messages import sendable
from rubricjudge.backends.providers.caching import PrefixCaching
from rubricjudge.backends.replicas import Replica, Replicas
from rubricjudge.backends.replies import Rejection
from rubricjudge.backends.throttle.circuit_breaker import CircuitBreaker
from rubricjudge.backends.throttle.pacer import Pacer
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

_log = logging.getLogger("rubricjudge")
# Two threads that import packages which import each other can deadlock.
_importing = threading.Lock()


@dataclass
class Call:
    """The state of one `Client.ask`."""

    request: Request
    messages: Sequence[Message]  # what is sent next; a re-ask adds to the request's
    caching: Mapping[str, Any]  # parameters for the provider's prefix cache
    run_state: RunState
    task: Hashable
    breaker: CircuitBreaker
    completions: int  # the pacer's count when this call last failed
    answers: int | None = None  # the breaker's count when this call was first sent
    free_retries: int = 0  # for crowding that isn't its fault, which don't use up its retries
    had_company: bool = False  # whether others were in flight beside its last request
    asks: int = 0
    rejection: Rejection = replies.NO_CONTENT  # of the last reply
    room: Mapping[str, int] = field(default_factory=dict)  # an output limit of our own
    strict_format: Any = None  # instructor's `response_format`
    usage: Usage = NOTHING
    tool_calls: Sequence[Any] = ()
    exchanges: list[Exchange] = field(default_factory=list)
    unanswered: SentRequest | None = None  # the last request, if it got no completion
    failed_on: list[Replica] = field(default_factory=list)

    def raise_if_stopped(self) -> None:
        if self.run_state.stopped:
            raise CallFailed(self.run_state.stopped, self.usage, self.exchanges)


class Sender:
    """`was_reached` says whether a server has ever answered, if only with an error."""

    def __init__(
        self,
        endpoint: Endpoint,
        budget: SpendingCap | None,
        limits: Limiter | None,
        transport: Transport | None,
    ) -> None:
        self.pacer = Pacer(endpoint, limits)
        self.was_reached = False
        self._endpoint = endpoint
        self._meter = Meter(endpoint, budget) if budget else None
        self._replicas = Replicas(endpoint, lambda each: transport or transport_for(each))
        self._caching = PrefixCaching(endpoint)
        self._budget_queue = Slots(1)
        self._format = structured.FormatFallback(endpoint.model)
        self._fallbacks = Fallbacks(endpoint)
        self._sends_format = endpoint.function is None and "response_format" not in endpoint.params
        self._start_params = cache(partial(replies.start_params, endpoint))
        self._loading = asyncio.Lock()
        self._loaded, self._waiting_to_load = False, 0

    def new_call(
        self, request: Request, run_state: RunState, task: Hashable, breaker: CircuitBreaker
    ) -> Call:
        marked, caching = self._caching.prepare(request)
        messages, completions = sendable(marked), self.pacer.completions
        return Call(request, messages, caching, run_state, task, breaker, completions)

    async def load(self) -> None:
        def import_all() -> None:
            with _importing:
                self._replicas.all[0].transport.load()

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

    async def attempt(self, call: Call) -> Reply | Failure:
        """A request that the server rejects for its form is sent again in another, at once."""
        async with self.pacer.slots.hold(call.run_state):
            while True:
                call.raise_if_stopped()
                ticket = await self.pacer.admit(call.messages, call.run_state)
                call.raise_if_stopped()
                mode, sent = self._format.mode, self._as_sent(call)
                if self._meter:
                    outcome = await self._send_within_budget(self._meter, call, sent)
                else:
                    outcome = await self._send(call, sent)
                call.had_company = self.pacer.in_flight_with(ticket) > 1
                self.pacer.report(ticket, outcome)
                call.unanswered = SentRequest(*sent) if isinstance(outcome, Failure) else None
                has_format = self._sends_format and "response_format" in sent[1]
                is_cured = self._fallbacks.cure(sent, outcome)
                if not (is_cured or (has_format and self._format.weaken(mode, outcome))):
                    return outcome

    def _as_sent(self, call: Call) -> Outgoing:
        """The messages and parameters, in the strongest form that the server hasn't rejected."""
        schema, shape = call.request.schema, {}
        if schema and self._sends_format:
            mode = structured.MODES[self._format.mode]
            shape = structured.format_params(schema, mode, call.strict_format)
        tools = {"tools": sendable(call.request.tools)} if call.request.tools else {}
        start = self._start_params(call.request.max_tokens, call.request.top_logprobs)
        params = {**call.caching, **tools, **self._endpoint.params, **shape, **start, **call.room}
        return self._fallbacks.apply(call.messages, params)

    async def _send_within_budget(
        self, meter: Meter, call: Call, sent: Outgoing
    ) -> Reply | Failure:
        quote = meter.quote(*sent)
        if not await meter.budget.reserve(quote, call.run_state):
            quote = await self._wait_for_room(meter, call, sent)
        outcome = None
        try:
            outcome = await self._send(call, sent)
        finally:
            meter.settle(quote, outcome)
        return outcome

    async def _wait_for_room(self, meter: Meter, call: Call, sent: Outgoing) -> Reservation:
        """Calls wait in a queue, so that a settlement wakes the first and not all of them."""
        budget, run_state = meter.budget, call.run_state
        call.raise_if_stopped()
        _log.debug("Waiting for room in the budget for a call to %s", self._endpoint.model)
        async with self._budget_queue.hold(run_state):
            while True:
                call.raise_if_stopped()
                # Quoted anew after each wait, because a first reply lowers the worst case.
                if await budget.reserve(quote := meter.quote(*sent), run_state):
                    return quote
                call.raise_if_stopped()
                await self.pacer.slots.unless_stopped(budget.next_settlement(), run_state)

    async def _send(self, call: Call, sent: Outgoing) -> Reply | Failure:
        if call.answers is None:
            call.answers = call.breaker.answers
        call.breaker.in_flight.append(call.task)
        sent_at = monotonic()
        try:
            outcome = await self._send_to_a_replica(call, sent)
        finally:
            call.breaker.in_flight.remove(call.task)
        if isinstance(outcome, Failure):
            self.was_reached |= outcome.cause == "http"
            return outcome
        self.was_reached = True
        call.usage += outcome.usage
        call.exchanges.append(Exchange(*sent, outcome))
        call.run_state.record(outcome.usage)
        self._caching.observe(call.request, sent_at, outcome)
        return replies.unless_aborted(outcome)

    async def _send_to_a_replica(self, call: Call, sent: Outgoing) -> Reply | Failure:
        while True:
            replica = self._replicas.choose(call.request.messages, call.task, call.failed_on)
            outcome: Reply | Failure | None = None
            try:
                async with deadline(self._endpoint.timeout):
                    outcome = await replica.transport.send(*sent)
            except asyncio.TimeoutError:
                outcome = Failure("timeout")
            finally:
                has_another = self._replicas.report(replica, outcome, call.failed_on)
            if isinstance(outcome, Reply) or not self._endpoint.replicas:
                return outcome
            if not has_another:
                return replace(outcome, server=replica.address)
