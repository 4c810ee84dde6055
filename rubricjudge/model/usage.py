"""Calls, tokens and money."""

from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any

from pydantic import NonNegativeFloat

from rubricjudge.model.base import Frozen


class Usage(Frozen):
    """The calls, tokens and money that some model completions took. Usages add up with `+`.

    Attributes:
        calls: The number of completions.
        input_tokens: All input tokens, including `cached_input_tokens`.
        cached_input_tokens: The input tokens that the provider's prefix cache served.
        output_tokens: All output tokens.
        unmetered_calls: The calls that came back with no token counts.
        cost: In US dollars. None if any call's price is unknown.
        prefix_savings: The dollars that the provider's prefix cache took off the cost, minus what
            it charged extra for cache writes. None if any call's price is unknown.
    """

    calls: int = 0
    input_tokens: int = 0
    cached_input_tokens: int = 0
    output_tokens: int = 0
    unmetered_calls: int = 0
    cost: float | None = 0.0
    prefix_savings: float | None = 0.0

    def __add__(self, other: "Usage") -> "Usage":
        if self is NOTHING:  # Most sums have one term, and building a model takes a while.
            return other
        return Usage(
            calls=self.calls + other.calls,
            input_tokens=self.input_tokens + other.input_tokens,
            cached_input_tokens=self.cached_input_tokens + other.cached_input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            unmetered_calls=self.unmetered_calls + other.unmetered_calls,
            cost=add_dollars(self.cost, other.cost),
            prefix_savings=add_dollars(self.prefix_savings, other.prefix_savings),
        )


NOTHING = Usage()
_COUNTS = attrgetter(*Usage.model_fields)


def total(usages: Iterable[Usage]) -> Usage:
    """As `sum`, but it builds one model and not one for each term."""
    if not (rows := [_COUNTS(usage) for usage in usages]):
        return NOTHING
    *counts, costs, savings = zip(*rows, strict=True)
    sums: list[Any] = [*map(sum, counts), _all_dollars(costs), _all_dollars(savings)]
    return Usage(**dict(zip(Usage.model_fields, sums, strict=True)))


def _all_dollars(amounts: Sequence[Any]) -> float | None:
    return None if None in amounts else round(sum(amounts), 12)


class Price(Frozen):
    """A model's prices, in US dollars for a million tokens.

    Attributes:
        input: For input tokens.
        output: For output tokens.
        cached_input: For input tokens read from the provider's prefix cache. By default, `input`.
        cache_write: For input tokens written to that cache. By default, `input`.
    """

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached_input: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None

    def of(self, usage: Usage) -> float:
        """The cost of `usage` in dollars, without any extra charge for cache writes."""
        cached_rate = self.input if self.cached_input is None else self.cached_input
        fresh = usage.input_tokens - usage.cached_input_tokens
        read = fresh * self.input + usage.cached_input_tokens * cached_rate
        return round((read + usage.output_tokens * self.output) / 1e6, 12)

    def billed(self, usage: Usage, cache_writes: int = 0) -> Usage:
        """The usage with its cost and savings. `cache_writes` are among its input tokens."""
        cached_rate = self.input if self.cached_input is None else self.cached_input
        premium = (
            0.0 if self.cache_write is None else cache_writes * (self.cache_write - self.input)
        )
        saved = usage.cached_input_tokens * (self.input - cached_rate) - premium
        cost = round(self.of(usage) + premium / 1e6, 12)
        return Usage(**{**vars(usage), "cost": cost, "prefix_savings": round(saved / 1e6, 12)})

    def at_most(self, input_tokens: int, output_tokens: int) -> float:
        """An upper bound on the cost, with every input token at the highest input price."""
        rate = max(self.input, self.cached_input or 0, self.cache_write or 0)
        return round((input_tokens * rate + output_tokens * self.output) / 1e6, 12)


def add_dollars(first: float | None, second: float | None) -> float | None:
    # Rounding makes a sum independent of the order in which calls came back.
    if first is None or second is None:
        return None
    return round(first + second, 12) if second else first


def price_of(rates: Sequence[float]) -> Price:
    """From the rates as people list them: input, output and maybe cached input."""
    names = ("input", "output", "cached_input")[: len(rates)]
    return Price(**dict(zip(names, rates, strict=True)))
