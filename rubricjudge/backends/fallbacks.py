"""Other ways to send a request, for a server that rejects a part of it."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rubricjudge.backends import faults
from rubricjudge.backends.calls import Endpoint, Failure, Reply
from rubricjudge.backends.providers import wording
from rubricjudge.backends.providers.prices import OUTPUT_LIMITS
from rubricjudge.model.chat.parts import Message

Outgoing = tuple[Sequence[Message], Mapping[str, Any]]

SHORTEST_REPLY = 16  # tokens; some servers reject a lower limit

_FEWEST_LOGPROBS = 5  # Azure and GPT-5 list no more
_CACHE_MARKERS = ("cache_control", "prompt_cache_breakpoint")
_INSTRUCTING = ("system", "developer")

_log = logging.getLogger("rubricjudge")


@dataclass(frozen=True)
class _Fallback:
    complaint: re.Pattern[str]
    change: Callable[[Sequence[Message], Mapping[str, Any]], Outgoing]
    news: str


class Fallbacks:
    """Remembers what one model has rejected, and says so once."""

    def __init__(self, endpoint: Endpoint, *, can_stream: bool = True) -> None:
        self._model = endpoint.model
        self._offered = [] if endpoint.function else [_NO_SYSTEM, _NO_CACHING, _NO_MAX_TOKENS]
        self._offered += [_FEWER_LOGPROBS, _MORE_TOKENS]
        self._offered += [_STREAMING] if endpoint.is_direct and can_stream else []
        self._taken: list[_Fallback] = []

    def apply(self, messages: Sequence[Message], params: Mapping[str, Any]) -> Outgoing:
        for fallback in self._taken:
            messages, params = fallback.change(messages, params)
        return messages, params

    def cure(self, sent: Outgoing, outcome: Reply | Failure) -> bool:
        """True if `outcome` is a rejection of `sent` that `apply` will avoid from now on."""
        if isinstance(outcome, Reply):
            return False
        for fallback in self._offered:
            if faults.complains(outcome, fallback.complaint) and fallback.change(*sent) != sent:
                if fallback not in self._taken:
                    self._taken.append(fallback)
                    _log.warning("%s %s", self._model, fallback.news)
                return True
        return False


def _without_system(messages: Sequence[Message], params: Mapping[str, Any]) -> Outgoing:
    """Instructions go at the start of the next user's turn, or of a new one."""
    turns: list[Message] = []
    is_open = False  # whether the last turn is made of instructions alone
    for message in messages:
        instructs = message["role"] in _INSTRUCTING
        if is_open and (instructs or message["role"] == "user"):
            turns[-1] = {"role": "user", "content": _joined(turns[-1], message)}
        else:
            turns.append({**message, "role": "user"} if instructs else message)
        is_open = instructs
    return (turns if turns != list(messages) else messages), params


def _joined(first: Message, second: Message) -> str | list[Any]:
    opening, rest = first["content"], second["content"]
    if isinstance(opening, str) and isinstance(rest, str):
        return f"{opening}\n\n{rest}"
    return [*_blocks(opening, "\n\n"), *_blocks(rest)]


def _blocks(content: str | list[Any], ending: str = "") -> list[Any]:
    return [{"type": "text", "text": content + ending}] if isinstance(content, str) else content


def _without_caching(messages: Sequence[Message], params: Mapping[str, Any]) -> Outgoing:
    turns = [{**message, "content": _unmarked(message.get("content"))} for message in messages]
    kept = {name: value for name, value in params.items() if not name.startswith("prompt_cache_")}
    return (turns if turns != list(messages) else messages), kept


def _unmarked(content: Any) -> Any:
    if not isinstance(content, list):
        return content
    blocks = [{k: v for k, v in block.items() if k not in _CACHE_MARKERS} for block in content]
    if blocks != content and all(block.get("type") == "text" for block in blocks):
        return "".join(block["text"] for block in blocks)
    return blocks


def _without_max_tokens(messages: Sequence[Message], params: Mapping[str, Any]) -> Outgoing:
    names = {"max_tokens": "max_completion_tokens"}
    return messages, {names.get(name, name): value for name, value in params.items()}


def _with_fewer_logprobs(messages: Sequence[Message], params: Mapping[str, Any]) -> Outgoing:
    fewer = {"top_logprobs": _FEWEST_LOGPROBS} if "top_logprobs" in params else {}
    return messages, {**params, **fewer}


def _with_more_tokens(messages: Sequence[Message], params: Mapping[str, Any]) -> Outgoing:
    names = OUTPUT_LIMITS if "top_logprobs" in params else ()
    return messages, {**params, **{name: SHORTEST_REPLY for name in names if params.get(name) == 1}}


def _streamed(messages: Sequence[Message], params: Mapping[str, Any]) -> Outgoing:
    return messages, {"stream_options": {"include_usage": True}, **params, "stream": True}


_NO_SYSTEM = _Fallback(
    wording.SYSTEM_MESSAGE,
    _without_system,
    "rejected a system message; falling back to putting it at the start of the user's",
)
_NO_CACHING = _Fallback(
    wording.CACHING,
    _without_caching,
    "rejected our requests to cache prefixes; falling back to none, which may cost more",
)
_NO_MAX_TOKENS = _Fallback(
    wording.MAX_TOKENS,
    _without_max_tokens,
    "rejected max_tokens; falling back to max_completion_tokens",
)
_FEWER_LOGPROBS = _Fallback(
    wording.TOO_MANY_LOGPROBS,
    _with_fewer_logprobs,
    f"rejected our top_logprobs; falling back to the likeliest {_FEWEST_LOGPROBS} tokens",
)
_MORE_TOKENS = _Fallback(
    wording.TOO_FEW_TOKENS,
    _with_more_tokens,
    f"rejected a reply of one token; falling back to {SHORTEST_REPLY}, and reading the first",
)
_STREAMING = _Fallback(wording.NOT_STREAMING, _streamed, "only streams; falling back to that")
