"""How providers count a call's tokens, read into a `Usage` at the price of a live call."""

from collections.abc import Mapping
from typing import Any

from rubricjudge.backends.calls import UNMETERED, Endpoint
from rubricjudge.backends.providers.prices import priced
from rubricjudge.model.usage import Usage

_MOST_TOKENS = 10**9
_MOST_DOLLARS = 10**4


def openai_usage(counts: Mapping[str, Any], endpoint: Endpoint) -> Usage:
    details = counts.get("prompt_tokens_details") or {}
    read, written = counts.get("prompt_tokens") or 0, counts.get("completion_tokens") or 0
    # The later names are those of DeepSeek, Mistral, Hugging Face's router and litellm's proxy.
    cached = _first(details, "cached_tokens") or _first(
        counts, "prompt_cache_hit_tokens", "num_cached_tokens", "cached_tokens"
    )
    stored = _first(details, "cache_write_tokens", "cache_creation_tokens")
    if not (all(map(_is_count, (read, written, cached))) and (read or written)):
        return UNMETERED
    if cached > read:  # Some servers leave their cached tokens out of the total.
        read += cached
    stored = stored if _is_count(stored) else 0
    if cached + stored > read:  # Or the tokens that they wrote to the cache.
        stored, read = (stored, read + stored) if stored > read else (read - cached, read)
    if _is_count(total := counts.get("total_tokens", 0)):
        written = max(written, total - read)  # Gemini's thinking shows only in the total.
    usage = Usage(calls=1, input_tokens=read, cached_input_tokens=cached, output_tokens=written)
    return _with_cost(priced(usage, endpoint, stored), _openrouter_cost(counts), endpoint)


def anthropic_usage(counts: Mapping[str, Any], endpoint: Endpoint) -> Usage:
    stored = counts.get("cache_creation_input_tokens") or 0
    cached = counts.get("cache_read_input_tokens") or 0
    for_an_hour = (counts.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0
    usage = Usage(
        calls=1,
        input_tokens=counts["input_tokens"] + stored + cached,
        cached_input_tokens=cached,
        output_tokens=counts["output_tokens"],
    )
    return priced(usage, endpoint, stored - for_an_hour, for_an_hour)


def litellm_usage(completion: Any, endpoint: Endpoint) -> Usage:
    counts = getattr(completion, "usage", None)
    if not counts or not (counts.prompt_tokens or counts.completion_tokens):
        return UNMETERED
    details = counts.prompt_tokens_details
    read, written = counts.prompt_tokens or 0, counts.completion_tokens or 0
    thinking = max((counts.total_tokens or 0) - read - written, 0)  # if it is only in the total
    usage = Usage(
        calls=1,
        input_tokens=read,
        cached_input_tokens=getattr(details, "cached_tokens", 0) or 0,
        output_tokens=written + thinking,
    )
    stored = (getattr(details, name, 0) for name in ("cache_write_tokens", "cache_creation_tokens"))
    usage = priced(usage, endpoint, next(filter(None, stored), 0))
    # litellm knows more routes and surcharges than we do, but says 0 for some unknown prices.
    cost = completion._hidden_params.get("response_cost") or None
    return usage if thinking and usage.cost else _with_cost(usage, cost, endpoint)


def _with_cost(usage: Usage, reported: float | None, endpoint: Endpoint) -> Usage:
    """A reported cost goes before the table's, and the user's own price before both."""
    if reported is None or endpoint.price:
        return usage
    return usage.model_copy(update={"cost": round(reported, 12)})


def _openrouter_cost(counts: Mapping[str, Any]) -> float | None:
    cost, details = counts.get("cost"), counts.get("cost_details")
    # Without OpenRouter's other fields, a whole number is more likely some server's credits.
    is_credits = type(cost) is int and not ("is_byok" in counts or "cost_details" in counts)
    if is_credits or not _is_dollars(cost):
        return None
    # With the user's own key for the provider, `cost` is only OpenRouter's fee.
    upstream = details.get("upstream_inference_cost") if isinstance(details, Mapping) else None
    is_extra = counts.get("is_byok") and _is_dollars(upstream)
    return float(counts["cost"] + (upstream if is_extra else 0))


def _first(counts: Mapping[str, Any], *names: str) -> Any:
    return next(filter(None, map(counts.get, names)), 0)


def _is_count(value: Any) -> bool:
    return type(value) is int and 0 <= value < _MOST_TOKENS


def _is_dollars(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < _MOST_DOLLARS
