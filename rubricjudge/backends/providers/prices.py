"""What a call costs, and is expected to. Prices come from litellm's table, without importing it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from rubricjudge.backends.calls import Endpoint, Request
from rubricjudge.backends.providers.models import default_effort
from rubricjudge.backends.providers.table import table_entry
from rubricjudge.model.chat.parts import Message
from rubricjudge.model.usage import Price, Usage

NAME_A_PRICE = "give --price IN,OUT in dollars a million tokens"
BATCH_SHARE_OF_PRICE = 0.5
HOUR_WRITE_FACTOR = 2.0  # times the input price, for every Claude model

_RATES = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cached_input": "cache_read_input_token_cost",
    "cache_write": "cache_creation_input_token_cost",
}
_LONG_PROMPT = re.compile(r"input_cost_per_token(_above_(\d+)k_tokens)")

OUTPUT_LIMITS = ("max_completion_tokens", "max_tokens")

# Assumed token counts: the range for a verdict with its reason, and the most thinking in a call.
_VERDICT = (15, 400)
_THINKING = {"none": 0, "minimal": 300, "low": 2_000, "medium": 6_000, "high": 16_000}
_MOST_THINKING = 32_000


def price_for(endpoint: Endpoint, input_tokens: int = 0) -> Price | None:
    """The user's price, else the table's."""
    return endpoint.price or listed_price(endpoint.model, input_tokens)


def priced(usage: Usage, endpoint: Endpoint, cache_writes: int = 0, hour_writes: int = 0) -> Usage:
    """The usage of one call with its cost and savings, as far as they are known.

    `cache_writes` were kept for the usual time, and `hour_writes` for an hour.
    """
    price = price_for(endpoint, usage.input_tokens)
    if price is None:
        savings = None if usage.cached_input_tokens or cache_writes or hour_writes else 0.0
        return usage.model_copy(update={"cost": None, "prefix_savings": savings})
    if hour_writes:  # Both kinds are billed together, at their mean price.
        usual = price.input if price.cache_write is None else price.cache_write
        both = cache_writes * usual + hour_writes * HOUR_WRITE_FACTOR * price.input
        cache_writes += hour_writes
        price = price.model_copy(update={"cache_write": both / cache_writes})
    return price.billed(usage, cache_writes)


def for_an_hour(price: Price) -> Price:
    """The price when what is written to Anthropic's cache is kept for an hour."""
    return price.model_copy(update={"cache_write": HOUR_WRITE_FACTOR * price.input})


def cache_discount(endpoint: Endpoint) -> float:
    """The dollars saved on a million cached input tokens; 0 if that isn't known."""
    price = None if endpoint.function else price_for(endpoint)
    return 0.0 if price is None or price.cached_input is None else price.input - price.cached_input


def listed_price(model: str, input_tokens: int = 0) -> Price | None:
    """The model's list price for a prompt of this length, if the table has one."""
    tiers = _tiers(model)
    return next((price for above, price in tiers if input_tokens > above), None)


@cache
def _tiers(model: str) -> list[tuple[int, Price]]:
    """Each price with the prompt length above which it holds, longest first."""
    entry = table_entry(model)
    # The table says 0 for some prices that it doesn't know.
    if not entry.get(_RATES["input"]) or _RATES["output"] not in entry:
        return []
    long_prompts = filter(None, map(_LONG_PROMPT.fullmatch, entry))
    suffixes = {-1: "", **{int(found[2]) * 1000: found[1] for found in long_prompts}}
    return [(above, _price(entry, suffixes[above])) for above in sorted(suffixes, reverse=True)]


def _price(entry: Mapping[str, Any], suffix: str) -> Price:
    rates = {ours: entry.get(key + suffix, entry.get(key)) for ours, key in _RATES.items()}
    return Price(**{name: round(rate * 1e6, 9) for name, rate in rates.items() if rate is not None})


@dataclass(frozen=True)
class PlannedCall:
    """A call that would be made. With no `endpoint` it runs on this machine, for nothing.

    `output_tokens` is the fewest and the most. A call that isn't `certain` may be spared.
    `request` is what the client would be given, where that is known.
    """

    model: str
    endpoint: Endpoint | None
    messages: Sequence[Message]
    output_tokens: tuple[int, int]
    certain: bool = True
    request: Request | None = None


def output_limit(params: Mapping[str, Any]) -> int | None:
    limits = (params.get(name) for name in OUTPUT_LIMITS)
    return max((n for n in limits if isinstance(n, int) and n > 0), default=None)


def assumed_output(endpoint: Endpoint, verdicts: int) -> tuple[int, int]:
    """The fewest and the most tokens in a reply, thinking included."""
    params = endpoint.params
    thinking = _assumed_thinking(endpoint.model, params)
    fewest, most = verdicts * _VERDICT[0], verdicts * _VERDICT[1] + thinking
    limit = output_limit(params) or most
    return min(fewest, limit), min(most, limit)


def _assumed_thinking(model: str, params: Mapping[str, Any]) -> int:
    effort = default_effort(model)
    if isinstance(thinking := params.get("thinking"), Mapping):  # Claude's own parameter
        if isinstance(budget := thinking.get("budget_tokens"), int):
            return budget
        effort = "none" if thinking.get("type") in ("disabled", "between_tools") else "high"
    return _THINKING.get(str(params.get("reasoning_effort", effort)), _MOST_THINKING)
