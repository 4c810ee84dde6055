"""When a request may go: a free slot, the rate limits, and any pause that the server asked for."""

import logging
from collections.abc import Sequence
from time import monotonic
from typing import NamedTuple

from rubricjudge.backends import faults
from rubricjudge.backends.calls import Endpoint, Failure, Reply
from rubricjudge.backends.messages import estimated_tokens
from rubricjudge.backends.throttle.rates import Limiter, RateLimits
from rubricjudge.backends.throttle.slots import Slots
from rubricjudge.model.chat.parts import Message
from rubricjudge.model.run import RunState

LONGEST_RETRY_AFTER = 600.0  # Past this, an error that says so beats a run that seems hung.
_RELIEF_A_SUCCESS = 1 / 3
_MOST_PATIENCE = 32
_SHORTEST_LOGGED_WAIT = 0.1  # seconds

_log = logging.getLogger("rubricjudge")


class Ticket(NamedTuple):
    """What the pacer knew of a request when it let it go."""

    window: int
    tokens: int
    in_flight: int


class Pacer:
    """Hold one of `slots`, then `admit` each request and `report` what became of it."""

    def __init__(self, endpoint: Endpoint, limits: Limiter | None = None) -> None:
        self.slots = Slots(endpoint.concurrency)
        self.completions = 0
        self._model = endpoint.model
        self._concurrency = AdaptiveConcurrency(endpoint.concurrency)
        has_rates = endpoint.requests_per_minute or endpoint.tokens_per_minute
        self._limits = limits or (RateLimits(endpoint) if has_rates else None)
        self._counts_tokens = bool(endpoint.tokens_per_minute)
        self._paused_until = 0.0

    async def admit(self, messages: Sequence[Message], run_state: RunState) -> Ticket:
        """Returns early if the run has stopped: check `run_state.stopped`."""
        if (pause := self._paused_until - monotonic()) > 0:
            await self.slots.sleep(pause, run_state)
        tokens = estimated_tokens(messages) if self._counts_tokens else 0
        if self._limits:
            began = monotonic()
            await self.slots.unless_stopped(self._limits.acquire(tokens), run_state)
            if (waited := monotonic() - began) >= _SHORTEST_LOGGED_WAIT:
                _log.debug("Waited %.1f s for the rate limit of %s", waited, self._model)
        return Ticket(self._concurrency.window, tokens, self.slots.in_use)

    def in_flight_with(self, ticket: Ticket) -> int:
        """How many requests were open, this one included, when it went or now."""
        return max(ticket.in_flight, self.slots.in_use)

    def report(self, ticket: Ticket, outcome: Reply | Failure) -> None:
        before = self._concurrency.limit
        if self._limits:
            self._limits.release(ticket.tokens, _tokens_used(outcome, ticket.tokens))
        if isinstance(outcome, Reply):
            self.completions += 1
            self._concurrency.succeeded()
        elif (kind := faults.kind_of(outcome)) == "server_full":
            self._concurrency.overflowed(ticket.window, self.in_flight_with(ticket))
        elif kind == "rate_limit" and self._concurrency.refused(ticket.window):
            self._pause_all(faults.retry_after(outcome))
        if (now := self._concurrency.limit) != before:
            _log.info("Requests in flight to %s: up to %d, from %d", self._model, now, before)
            self.slots.resize(now)

    def _pause_all(self, seconds: float) -> None:
        """After a burst of 429s. A lone 429 holds back only its own call."""
        if 0 < seconds <= LONGEST_RETRY_AFTER:
            _log.info("Pausing all calls to %s for %.1f s, as it asked", self._model, seconds)
            self._paused_until = monotonic() + seconds


def _tokens_used(outcome: Reply | Failure, estimate: int) -> int:
    if isinstance(outcome, Reply):
        return outcome.usage.input_tokens + outcome.usage.output_tokens or estimate
    was_turned_away = 400 <= outcome.status < 500 or outcome.cause == "unreachable"
    return 0 if was_turned_away else estimate


class AdaptiveConcurrency:
    """AIMD on the number of requests in flight, which is `limit`, and at most `most`.

    Each 429 adds 1 to the pressure and each success takes off 1/3, so scattered 429s, under one
    in four, change nothing. Past a threshold the limit is halved, and it climbs back in steps.
    A step that meets 429s is undone, and the next one waits longer, so a steady limit at the
    server costs few requests.

    `window` goes up with each fall. A 429 to a request from an earlier window is ignored, so that
    one burst halves the limit once.
    """

    def __init__(self, most: int) -> None:
        self.limit = self._most = most
        self.window = 0
        self._pressure = 0.0
        self._successes = 0
        self._patience = 1
        self._before_step: int | None = None

    def succeeded(self) -> None:
        self._pressure = max(self._pressure - _RELIEF_A_SUCCESS, 0.0)
        self._successes += 1
        if self._before_step and self._successes >= 2 * self.limit:  # The step has held.
            self._before_step, self._patience = None, 1
        is_due = not self._before_step and self._successes >= self._patience * self.limit
        if is_due and self.limit < self._most:
            self._before_step, self._successes = self.limit, 0
            self.limit = min(self.limit + 1 + self.limit // 4, self._most)

    def refused(self, window: int) -> bool:
        """Count a 429 to a request that was sent in `window`. True if it halved the limit."""
        if window != self.window:
            return False
        self._pressure += 1
        if self._pressure < 3 + self.limit / 8:
            return False
        return self._fall(self.limit)

    def overflowed(self, window: int, in_flight: int) -> None:
        """The server's buffer was too small for so many requests, which one failure proves."""
        if window == self.window:
            self._fall(min(in_flight, self.limit))

    def _fall(self, too_many: int) -> bool:
        step_from, self._before_step = self._before_step, None
        self.limit = step_from or max(too_many // 2, 1)
        self._patience = min(4 * self._patience, _MOST_PATIENCE) if step_from else 1
        self.window += 1
        self._pressure, self._successes = 0.0, 0
        return step_from is None
