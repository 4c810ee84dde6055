"""Packs requests and replies into a small JSON record, and unpacks them exactly.

In a record, a long text is replaced by `{"$piece": id}`. One that is nearly the same as a stored
text, as a task's requests are, adds how many characters it shares at its `head` and its `tail`,
and the `middle` that is its own.
"""

import json
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from math import isfinite
from time import time
from typing import Any

from rubricjudge.backends.calls import Exchange, Reply, SentRequest
from rubricjudge.backends.records.pieces import Pieces, ReadPiece, cut, joined
from rubricjudge.backends.records.redaction import Redactor
from rubricjudge.model.chat.parts import Message
from rubricjudge.model.usage import Usage

Sent = Exchange | SentRequest

_PIECE = "$piece"
# In characters. Up to these lengths, text costs less in the record than as a piece of its own.
_SHORT_TEXT = 300
_SHORT_AND_UNSHARED = 1000


@dataclass
class _Base:
    """A stored text, with the start and the end that the later ones in its place have shared."""

    id: str
    text: str
    head: str
    tail: str


class Packer:
    """Packs one task's calls. It remembers their text, so as to hash and store it only once.

    `shares_replies` says that one reply may be in the records of several verdicts.
    """

    def __init__(self, redactor: Redactor, *, shares_replies: bool = False) -> None:
        self._redactor = redactor
        self._longest_reply = _SHORT_TEXT if shares_replies else _SHORT_AND_UNSHARED
        self._bases: dict[Hashable, _Base] = {}
        self._taken: set[str] = set()
        self._new: Pieces = {}

    def pack(self, exchanges: Sequence[Sent]) -> tuple[dict[str, Any], Pieces]:
        """The record, and those of its pieces that no earlier record needed."""
        calls = []
        before: Sequence[Message] = ()
        for sent in exchanges:
            calls.append(self._call(sent, before))
            before = sent.messages
        new, self._new = self._new, {}
        return {"time": int(time()), "calls": calls}, new

    def _call(self, sent: Sent, before: Sequence[Message]) -> dict[str, Any]:
        # A re-ask, or an agent's next step, begins with the messages of the call before it.
        kept = count_same(before, sent.messages) if before else 0
        messages = enumerate(sent.messages[kept:], start=kept)
        return {
            "kept": kept,
            "messages": [self._value(message, at) for at, message in messages],
            "params": self._value(self._redactor.params(sent.params), "params"),
            "reply": self._reply(sent.reply) if isinstance(sent, Exchange) else None,
        }

    def _reply(self, reply: Reply) -> dict[str, Any]:
        usage = reply.usage
        return {
            "text": reply.text and self._said(reply.text),
            "reasoning": reply.reasoning and self._said(reply.reasoning),
            "model": reply.model and self._redactor.text(reply.model),
            "finish": reply.finish,
            "tokens": [usage.input_tokens, usage.cached_input_tokens, usage.output_tokens],
            **({"top_tokens": self._top_tokens(reply)} if reply.logprobs else {}),
        }

    def _top_tokens(self, reply: Reply) -> list[tuple[str, float]]:
        """JSON has no infinity, so one is stored as OpenAI writes it."""
        return [
            (self._redactor.text(token), round(log, 5) if isfinite(log) else -9999.0)
            for token, log in reply.logprobs
        ]

    def _said(self, text: str) -> Any:
        text = self._redactor.text(text)
        return text if len(text) <= self._longest_reply else {_PIECE: self._stored(text)}

    def _value(self, value: Any, place: Hashable) -> Any:
        if isinstance(value, str):
            text = self._redactor.text(value)
            return text if len(text) <= _SHORT_TEXT else self._long_text(text, place)
        if isinstance(value, dict):
            return {name: self._value(item, (place, name)) for name, item in value.items()}
        if isinstance(value, list):
            return [self._value(item, (place, at)) for at, item in enumerate(value)]
        return value

    def _long_text(self, text: str, place: Hashable) -> dict[str, Any]:
        if base := self._bases.get(place):
            if text == base.text:
                return {_PIECE: base.id}
            middle = _middle(text, base)
            if len(middle) <= _SHORT_AND_UNSHARED:
                ends = {"head": len(base.head), "tail": len(base.tail)}
                return {_PIECE: base.id, **ends, "middle": middle}
        base = self._bases[place] = _Base(self._stored(text), text, text, text)
        return {_PIECE: base.id}

    def _stored(self, text: str) -> str:
        whole, pieces = cut(text)
        self._new |= {id: body for id, body in pieces.items() if id not in self._taken}
        self._taken.update(pieces)
        return whole


def _middle(text: str, base: _Base) -> str:
    """What is the text's own, once the base's head and tail are shortened to fit it."""
    if not text.startswith(base.head):
        base.head = base.head[: shared_start(text, base.head)]
    rest = text[len(base.head) :]
    if not rest.endswith(base.tail):
        shared = shared_start(rest[::-1], base.tail[: -len(rest) - 1 : -1])
        base.tail = rest[len(rest) - shared :]
    return rest[: len(rest) - len(base.tail)]


def shared_start(first: str, second: str) -> int:
    """The length of the common prefix, by binary search, which compares in C."""
    low, high = 0, min(len(first), len(second))
    while low < high:
        middle = (low + high + 1) // 2
        if first.startswith(second[low:middle], low):
            low = middle
        else:
            high = middle - 1
    return low


def count_same(first: Sequence[Message], second: Sequence[Message]) -> int:
    """How many messages the two conversations start with in common."""
    differing = (at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))


def unpack(record: Mapping[str, Any], read: ReadPiece) -> list[Sent]:
    """The calls in a record. Raises `MissingPiece`."""
    exchanges: list[Sent] = []
    messages: list[Message] = []
    for call in _unpacked(record["calls"], read):
        messages = [*messages[: call["kept"]], *call["messages"]]
        params = json.loads(call["params"])
        if call["reply"] is None:
            exchanges.append(SentRequest(messages, params))
        else:
            exchanges.append(Exchange(messages, params, _as_reply(call["reply"])))
    return exchanges


def _as_reply(said: Mapping[str, Any]) -> Reply:
    read, cached, written = said["tokens"]
    usage = Usage(calls=1, input_tokens=read, cached_input_tokens=cached, output_tokens=written)
    more = {"model": said["model"], "reasoning": said["reasoning"]}
    logprobs = tuple(map(tuple, said.get("top_tokens", ())))
    return Reply(said["text"], said["finish"], usage, logprobs=logprobs, **more)


def _unpacked(value: Any, read: ReadPiece) -> Any:
    if isinstance(value, list):
        return [_unpacked(item, read) for item in value]
    if not isinstance(value, dict):
        return value
    if _PIECE not in value:
        return {name: _unpacked(item, read) for name, item in value.items()}
    text = joined(value[_PIECE], read)
    if "middle" not in value:
        return text
    return text[: value["head"]] + value["middle"] + text[len(text) - value["tail"] :]
