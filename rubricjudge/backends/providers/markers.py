"""Saying in a request where its cached prefixes end, in each provider's way."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rubricjudge.backends.calls import Request
from rubricjudge.backends.messages import (
    SCHEMA_TOKENS,
    characters_in,
    joined_text,
)
from rubricjudge.backends.providers.models import CacheRule
from rubricjudge.model.chat.parts import Message
from rubricjudge.model.hashing import short_hash

_MOST_MARKERS = 4  # for both providers
# A marker on too short a prefix does no harm, so sizes are taken at their largest.
_FEWEST_BYTES_A_TOKEN = 3
_KEYED_CHARACTERS = 4096  # About 1,024 tokens, which is the least that OpenAI caches.


def cacheable_points(request: Request, rule: CacheRule) -> list[int]:
    """The request's cache points, less those whose prefix is too short for the provider."""
    least = (rule.smallest_prefix - SCHEMA_TOKENS) * _FEWEST_BYTES_A_TOKEN
    text = joined_text(request.messages) if request.cache_points else ""
    return [
        point
        for point in request.cache_points
        if point >= least or len(text[:point].encode(errors="replace")) >= least
    ]


def marked_messages(request: Request, rule: CacheRule, *, hour: bool = False) -> Sequence[Message]:
    """The messages, split into blocks at their cache points, with the last four points marked.

    `hour` asks Anthropic to keep them for an hour, in place of five minutes.
    """
    if rule.kind == "automatic" or not (points := cacheable_points(request, rule)):
        return request.messages
    marker: dict[str, Any] = {"prompt_cache_breakpoint": {"mode": "explicit"}}
    if rule.kind == "markers":
        marker = {"cache_control": {"type": "ephemeral", **({"ttl": "1h"} if hour else {})}}
    ends = {point: marker if point in points[-_MOST_MARKERS:] else {} for point in points}
    messages, start = [], 0
    for message in request.messages:
        end = start + characters_in([message])
        inside = {point - start: ends[point] for point in points if start < point <= end}
        messages.append({**message, "content": _blocks(message, inside)} if inside else message)
        start = end
    return messages


def routing_key(request: Request, rule: CacheRule) -> str | None:
    """Requests can read each other's prefixes only if they have the same key."""
    if not (rule.takes_key and (points := cacheable_points(request, rule))):
        return None
    if rule.kind == "automatic":
        return request.prefix_key
    # The shortest cacheable prefix, so that all requests that could share one do.
    return short_hash(joined_text(request.messages)[: min(points[0], _KEYED_CHARACTERS)])


def cache_params(request: Request, rule: CacheRule, given: Mapping[str, Any]) -> dict[str, Any]:
    """OpenAI's caching parameters, less those that the user's `given` ones settle."""
    if rule.kind == "automatic" and not rule.takes_key:
        return {}
    extra = given.get("extra_body")
    given = {**given, **extra} if isinstance(extra, Mapping) else given
    params: dict[str, Any] = {}
    if key := routing_key(request, rule):
        params["prompt_cache_key"] = key
    # OpenAI rejects the options beside the older `prompt_cache_retention`.
    if rule.kind == "breakpoints" and "prompt_cache_retention" not in given:
        # By default the whole prompt is written at a premium. Only a chat that goes on reads it.
        is_chat = request.as_given and any(m["role"] == "assistant" for m in request.messages)
        params |= {} if is_chat else {"prompt_cache_options": {"mode": "explicit"}}
    return {name: value for name, value in params.items() if name not in given}


def _blocks(message: Message, ends: Mapping[int, Mapping[str, Any]]) -> list[Message]:
    """One message's content. `ends` has the marker, if any, for each offset in its text."""
    content = message["content"]
    parts = content if isinstance(content, list) else [{"type": "text", "text": content}]
    blocks: list[Message] = []
    start, length = 0, characters_in([message])
    for part in parts:
        if text := part.get("text"):
            cuts = [end - start for end in ends if start < end < start + len(text)]
            for piece in _pieces(text, cuts):
                start += len(piece)
                marker = ends.get(start, {}) if start < length else {}
                blocks.append({**part, "text": piece, **marker})
        else:
            blocks.append(part)
    # A point at the end of the text takes in any image that follows it.
    blocks[-1] = {**blocks[-1], **ends.get(length, {})}
    return blocks


def _pieces(text: str, cuts: Sequence[int]) -> Iterator[str]:
    """Providers reject a block of white space alone, so no cut may leave one."""
    start = 0
    for cut in cuts:
        if text[start:cut].strip() and text[cut:].strip():
            yield text[start:cut]
            start = cut
    yield text[start:]
