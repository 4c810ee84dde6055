"""A cap on spending that counts the requests in flight. Use it only on `loop.py`'s loop."""

import asyncio
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from rubricjudge.backends.calls import Endpoint, Failure, Reply
from rubricjudge.backends.messages import most_tokens
from rubricjudge.backends.providers.prices import (
    NAME_A_PRICE,
    assumed_output,
    for_an_hour,
    output_limit,
    price_for,
)
from rubricjudge.display.text import dollars
from rubricjudge.model.chat.parts import Message
from rubricjudge.model.errors import InputError
from rubricjudge.model.run import RunState
from rubricjudge.model.verdict import Fault

_LONGEST_REPLY = 128_000  # tokens
# The provider may have finished these, and billed them, without our seeing the reply.
_MAY_BE_BILLED = ("timeout", "connection", "server")


@dataclass(frozen=True, eq=False)
class Reservation:
    """Money set aside for one request.

    `cost` is a pessimistic price. `held` is the worst case, which other requests must leave free.
    """

    cost: float
    held: float
    input_tokens: int = 0


class SpendingCap(Protocol):
    """Dollars that any number of models share: `reserve` before a request, `settle` after it."""

    async def reserve(self, wanted: Reservation, run_state: RunState) -> bool:
        """False if there is no room now. If there never will be, it also stops the run."""

    def settle(self, reservation: Reservation, cost: float) -> None:
        """Replace a reservation with what the request really cost."""

    def next_settlement(self) -> Awaitable[Any]:
        """Wait until `reserve` is worth trying again."""


class Budget:
    """A `SpendingCap` for one process."""

    def __init__(self, limit: float) -> None:
        self.limit = limit
        self.spent = 0.0
        self.in_flight: set[Reservation] = set()
        self._held = 0.0
        self._settled = asyncio.Event()

    async def reserve(self, wanted: Reservation, run_state: RunState) -> bool:
        needed = self._held + wanted.held if self.in_flight else wanted.cost
        if self.spent + needed <= self.limit:
            self.in_flight.add(wanted)
            self._held += wanted.held
            return True
        if not self.in_flight:
            run_state.stop(self.fault(wanted))
        return False

    def settle(self, reservation: Reservation, cost: float) -> None:
        self.in_flight.remove(reservation)
        self._held = self._held - reservation.held if self.in_flight else 0.0
        self.spent += cost
        self._settled.set()
        self._settled = asyncio.Event()

    def next_settlement(self) -> Awaitable[Any]:
        return self._settled.wait()

    def fault(self, refused: Reservation) -> Fault:
        message = (
            f"the budget of {dollars(self.limit)} has {dollars(max(self.limit - self.spent, 0))} "
            f"left, and the next request could cost {dollars(refused.cost)}; raise --max-cost"
        )
        if refused.cost <= self.limit:
            message += ", or run again to spend up to as much again"
        return Fault(kind="budget", message=message, retryable=False)


def budget_of(max_cost: float | None) -> Budget | None:
    return None if max_cost is None else Budget(max_cost)


class Meter:
    """Prices one model's requests for a budget: before they are sent, and afterwards."""

    def __init__(self, endpoint: Endpoint, budget: SpendingCap) -> None:
        if price_for(endpoint) is None:
            raise InputError(
                f"--max-cost needs the price of {endpoint.model}, which is unknown; {NAME_A_PRICE}"
            )
        self.budget = budget
        self._endpoint = endpoint
        self._longest_reply: int | None = None
        self._unseen_input = 0  # Tokens that the text doesn't account for, such as an image's.

    def quote(
        self, messages: Sequence[Message], params: Mapping[str, Any], *, hour: bool = False
    ) -> Reservation:
        """`hour` is for a request that has Anthropic keep its prefixes for an hour."""
        visible = most_tokens(messages, params.get("response_format"))
        read = visible + self._unseen_input
        price = price_for(self._endpoint, read)
        assert price is not None
        price = for_an_hour(price) if hour else price
        limit = output_limit(params)
        usual = assumed_output(self._endpoint, verdicts=1)[1]
        written = limit or max(usual, 2 * (self._longest_reply or 0))
        # Until the first reply shows how long replies are, hold enough for the longest possible.
        worst = written if limit or self._longest_reply is not None else _LONGEST_REPLY
        return Reservation(price.at_most(read, written), price.at_most(read, worst), visible)

    def settle(self, reservation: Reservation, outcome: Reply | Failure | None) -> None:
        """`outcome` is None for a request that was abandoned after it was sent."""
        cost = reservation.cost
        if isinstance(outcome, Reply):
            usage = outcome.usage
            written = usage.output_tokens or len((outcome.text or "").encode(errors="replace"))
            self._longest_reply = max(self._longest_reply or 0, written)
            unseen = usage.input_tokens - reservation.input_tokens
            self._unseen_input = max(self._unseen_input, unseen)
            cost = cost if usage.cost is None else usage.cost
        elif outcome and outcome.cause not in _MAY_BE_BILLED:
            cost = 0.0
        self.budget.settle(reservation, cost)
