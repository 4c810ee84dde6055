"""The messages that go out: making them sendable, marking their prefixes and sizing them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rubricjudge.model.chat.parts import Message
from rubricjudge.model.usage import Usage

# Each match takes at least one token in any tokenizer. Punctuation and spaces aren't counted,
# because one token can hold a long run of them.
_CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_AT_LEAST_A_TOKEN = re.compile(rf"[{_CJK}]{{1,3}}|[^\W_{_CJK}]{{1,16}}")
# No context window is smaller, so a lower count is made up, or leaves out a cached prefix.
_SMALLEST_WINDOW = 256
_DENSEST_USUAL_TEXT = 8  # characters a token
_FRAMING = 16  # tokens around a message


def sendable(value: Any) -> Any:
    """A copy of messages, with U+FFFD for each lone surrogate, which UTF-8 can't encode."""
    if isinstance(value, str):
        if value.isascii():
            return value
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, (list, tuple)):
        return [sendable(item) for item in value]
    if isinstance(value, (dict, Mapping)):  # dict first: asking an abstract class is slow
        return {key: sendable(item) for key, item in value.items()}
    return value


def estimated_tokens(messages: Sequence[Message]) -> int:
    """One token for every four bytes, which is near enough in any script."""
    return sum(len(text.encode(errors="replace")) for text in texts(messages)) // 4 + 1


def most_tokens(messages: Sequence[Message], schema: object = None) -> int:
    """An upper bound: one token for every byte."""
    return 4 * estimated_tokens(messages) + _FRAMING * len(messages) + len(str(schema or ""))


def tokens_if_cut(messages: Sequence[Message], usage: Usage) -> int | None:
    """Detect a prompt that the server cut short.

    Returns a lower bound on the messages' tokens if the server reports under half of that, and
    otherwise None.
    """
    # Some servers wrongly leave their cached tokens out of the total.
    read = usage.input_tokens + usage.cached_input_tokens
    parts = list(texts(messages))
    if read < _SMALLEST_WINDOW or read * _DENSEST_USUAL_TEXT >= sum(map(len, parts)):
        return None
    fewest = sum(1 for text in parts for _ in _AT_LEAST_A_TOKEN.finditer(text))
    return fewest if read * 2 < fewest else None


def texts(messages: Sequence[Message]) -> Iterator[str]:
    for message in messages:
        content = message.get("content")
        for part in content if isinstance(content, list) else [content]:
            text = part.get("text") if isinstance(part, Mapping) else part
            if isinstance(text, str):
                yield text
