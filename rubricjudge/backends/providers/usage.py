"""How providers count a call's tokens, read into a `Usage` at the price of a live call."""

from collections.abc import Mapping
from typing import Any

from rubricjudge.backends.calls import UNMETERED, Endpoint
from rubricjudge.backends.providers.prices import priced
from rubricjudge.model.usage import Usage

_MOST_TOKENS = 10**9


def openai_usage(counts: Mapping[str, Any], endpoint: Endpoint) -> Usage:
    read, written = counts.get("prompt_tokens") or 0, counts.get("completion_tokens") or 0
    cached = (counts.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
    is_sane = all(type(n) is int and 0 <= n < _MOST_TOKENS for n in (read, written, cached))
    if not (is_sane and (read or written)):
        return UNMETERED
    if cached > read:  # Some servers leave their cached tokens out of the total.
        read += cached
    usage = Usage(calls=1, input_tokens=read, cached_input_tokens=cached, output_tokens=written)
    return priced(usage, endpoint)


def litellm_usage(completion: Any, endpoint: Endpoint) -> Usage:
    counts = getattr(completion, "usage", None)
    if not counts or not (counts.prompt_tokens or counts.completion_tokens):
        return UNMETERED
    details = counts.prompt_tokens_details
    usage = Usage(
        calls=1,
        input_tokens=counts.prompt_tokens or 0,
        cached_input_tokens=getattr(details, "cached_tokens", 0) or 0,
        output_tokens=counts.completion_tokens or 0,
    )
    usage = priced(usage, endpoint, getattr(details, "cache_creation_tokens", 0) or 0)
    # litellm knows more routes and surcharges than we do, but says 0 for some unknown prices.
    cost = None if endpoint.price else completion._hidden_params.get("response_cost")
    return usage.model_copy(update={"cost": round(cost, 12)}) if cost else usage
