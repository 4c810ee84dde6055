"""The messages that go out: making them sendable, and sizing and comparing their text."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

from rubricjudge.model.chat.parts import Message

SCHEMA_TOKENS = 150  # what a reply's schema adds to a prompt, about
_FRAMING = 16  # tokens around a message
_ROLES = ("user", "assistant")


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


def sendable_messages(messages: Sequence[Message]) -> list[Message]:
    """As `sendable`, but a message that is only ASCII text isn't copied. Most are."""
    return [
        each
        if len(each) == 2 and type(text := each.get("content")) is str and text.isascii()
        else sendable(each)
        for each in messages
    ]


def as_messages(turns: Sequence[str]) -> list[Message]:
    """From the user's and the model's turns in alternation."""
    return [{"role": role, "content": turn} for role, turn in zip(cycle(_ROLES), turns)]


def estimated_tokens(messages: Sequence[Message]) -> int:
    """One token for every four bytes, which is near enough in any script."""
    return sum(len(text.encode(errors="replace")) for text in texts(messages)) // 4 + 1


def most_tokens(messages: Sequence[Message], schema: object = None) -> int:
    """An upper bound: one token for every byte."""
    return 4 * estimated_tokens(messages) + _FRAMING * len(messages) + len(str(schema or ""))


def joined_text(messages: Sequence[Message]) -> str:
    return "".join(texts(messages))


def characters_in(messages: Sequence[Message]) -> int:
    return sum(map(len, texts(messages)))


def opening_hashes(text: str, shortest: int) -> list[int]:
    """Of the first `shortest` characters, then twice as many, and so on. Like texts share some."""
    return [hash(text[: shortest << n]) for n in range((len(text) // shortest).bit_length())]


def texts(messages: Sequence[Message]) -> list[str]:
    contents: list[Any] = [message.get("content") for message in messages]
    if {*map(type, contents)} == {str}:  # as most are
        return contents
    parts = (part for each in contents for part in (each if isinstance(each, list) else [each]))
    found = (part.get("text") if isinstance(part, Mapping) else part for part in parts)
    return [text for text in found if isinstance(text, str)]
