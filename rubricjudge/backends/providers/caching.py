"""Asking a provider to cache the prefixes that requests share."""

from itertools import pairwise
from typing import Any

from rubricjudge.backends.calls import Endpoint, Reply, Request
from rubricjudge.model.chat.parts import Message
from rubricjudge.model.run import RunState


class PrefixCaching:
    """One client's use of its provider's prefix cache."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint

    def prepare(self, request: Request) -> tuple[list[Message], dict[str, Any]]:
        """The messages with any markers, and the parameters that go with them."""
        return marked_messages(request, self._endpoint), {}

    def observe(self, request: Request, sent_at: float, reply: Reply, run_state: RunState) -> None:
        """Called with each completion of a request that went out at the `monotonic` time given."""


def marked_messages(request: Request, endpoint: Endpoint) -> list[Message]:
    """The request's messages; for Claude, the last is split into blocks at its cache points.

    Other providers find prefixes by themselves, and some reject or mishandle a marker.
    """
    if not (request.cache_points and _needs_markers(endpoint)):
        return list(request.messages)
    *earlier, last = request.messages
    text = last["content"]
    blocks: list[Message] = [
        {"type": "text", "text": text[start:end], "cache_control": {"type": "ephemeral"}}
        for start, end in pairwise((0, *request.cache_points))
    ]
    blocks.append({"type": "text", "text": text[request.cache_points[-1] :]})
    return [*earlier, {**last, "content": blocks}]


def _needs_markers(endpoint: Endpoint) -> bool:
    model = endpoint.model.lower()
    takes_them = endpoint.uses_litellm or "//openrouter.ai/" in (endpoint.base_url or "")
    return takes_them and ("claude" in model or model.startswith("anthropic/"))
