"""The messages that go out: making them sendable, and sizing and comparing their text."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import cycle
from typing import Any

from rubricjudge.model.chat.parts import Message

SCHEMA_TOKENS = 150  # what a reply's schema adds to a prompt, about
_FRAMING = 16  # tokens around a message
_ROLES = ("user", "assistant")


class PlainChat(list[Message]):
    """Sendable messages that are all text, and never change, so that no step has to look again."""

    def __init__(self, turns: Sequence[str]) -> None:
        self.texts = turns if all(map(str.isascii, turns)) else sendable(turns)
        opening = _opening_messages(tuple(self.texts[:-1]))
        super().__init__((*opening, {"role": _ROLES[len(opening) % 2], "content": self.texts[-1]}))


def sendable(value: Any) -> Any:
    """A copy of messages, with U+FFFD for each lone surrogate, which UTF-8 can't encode."""
    if isinstance(value, str):
        if value.isascii():
            return value
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, PlainChat):
        return value
    if isinstance(value, (list, tuple)):
        return [sendable(item) for item in value]
    if isinstance(value, (dict, Mapping)):  # dict first: asking an abstract class is slow
        return {key: sendable(item) for key, item in value.items()}
    return value


def as_messages(turns: Sequence[str]) -> list[Message]:
    """From the user's and the model's turns in alternation."""
    return [{"role": role, "content": turn} for role, turn in zip(cycle(_ROLES), turns)]


# Many chats differ only in their last turn.
_opening_messages = lru_cache(maxsize=4)(as_messages)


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


def texts(messages: Sequence[Message]) -> Sequence[str]:
    if isinstance(messages, PlainChat):
        return messages.texts
    found = []
    for message in messages:
        content = message.get("content")
        for part in content if isinstance(content, list) else [content]:
            text = part.get("text") if isinstance(part, Mapping) else part
            if isinstance(text, str):
                found.append(text)
    return found
