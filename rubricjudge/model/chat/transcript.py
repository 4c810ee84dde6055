"""A conversation as a judge or a person reads it, with each tool's result beside its call."""

import json
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from rubricjudge.model.chat.parts import THINKING, Message
from rubricjudge.model.chat.shapes import is_plain, plain_text, read_messages
from rubricjudge.model.chat.thinking import without_thinking
from rubricjudge.model.fence import fence


class Entry(NamedTuple):
    """`name` is a message's role, or the tool's name."""

    kind: Literal["message", "tool_call", "tool_result"]
    name: str
    text: str

    @property
    def title(self) -> str:
        words = {"message": "", "tool_call": "call of ", "tool_result": "result of "}
        return words[self.kind] + (self.name or "a tool")

    @property
    def fenced(self) -> str:
        """In tags that its text can't close, so that no tool's output can forge a turn."""
        return fence(
            self.kind, self.text, **{"role" if self.kind == "message" else "name": self.name}
        )


def is_shown_as_is(conversation: str | Sequence[Message] | None) -> bool:
    """Whether a conversation is only text, with no tools and no thinking to take out."""
    return isinstance(conversation, str | None) or all(
        is_plain(turn) and not _starts_with_thinking(turn) for turn in conversation
    )


def entries(conversation: str | Sequence[Message] | None) -> list[Entry]:
    if not conversation:
        return []
    if isinstance(conversation, str):
        return [Entry("message", "user", conversation)]
    if is_shown_as_is(conversation):
        return [Entry("message", turn["role"], plain_text(turn)) for turn in conversation]
    return list(entries_of_messages(read_messages(conversation)))


def transcript(conversation: str | Sequence[Message] | None) -> str:
    return "\n".join(entry.fenced for entry in entries(conversation))


def response_transcript(turns: Sequence[Message]) -> str:
    """For messages that are ours already. Unlike a prompt's, their speakers' names are shown."""
    return "\n".join(entry.fenced for entry in entries_of_messages(turns))


def _starts_with_thinking(turn: Message) -> bool:
    text = plain_text(turn)
    return turn["role"] not in ("user", "system") and without_thinking(text) != text


def entries_of_messages(messages: Sequence[Message]) -> Iterator[Entry]:
    results = _results_by_call(messages)
    placed, names = set(results.values()), dict[str, str]()
    for position, message in enumerate(messages):
        text, calls = _with_gaps(message), message.get("tool_calls", ())
        if message["role"] == "tool":
            if position not in placed:
                name = message.get("name") or names.get(message.get("tool_call_id", "?"), "")
                yield Entry("tool_result", name, text)
        elif text or not (calls or "left_out" in message):
            speaker = f" ({message['name']})" if "name" in message else ""
            yield Entry("message", message["role"] + speaker, text)
        for number, call in enumerate(calls):
            name = names[call["id"]] = call["function"]["name"]
            yield Entry("tool_call", name, _readable(call["function"]["arguments"]))
            if (answer := results.get((position, number))) is not None:
                yield Entry("tool_result", name, _with_gaps(messages[answer]))


def _results_by_call(messages: Sequence[Message]) -> dict[tuple[int, int], int]:
    """The position of each call's result. A call is its message's position and its number there.

    A result answers one of the latest turn's calls: by id, else by name, else the first open one.
    A result that comes after a later turn stays where it is, since the order then matters.
    """
    results: dict[tuple[int, int], int] = {}
    open_calls: dict[tuple[int, int], Message] = {}
    for position, message in enumerate(messages):
        if message["role"] != "tool":
            open_calls = {(position, n): c for n, c in enumerate(message.get("tool_calls", ()))}
        elif place := next(
            (at for at, call in open_calls.items() if _answers(message, call)), None
        ):
            results[place] = position
            del open_calls[place]
    return results


def _answers(result: Message, call: Message) -> bool:
    if call["id"] and "tool_call_id" in result:
        return bool(call["id"] == result["tool_call_id"])
    return result.get("name") in (None, call["function"]["name"])


def _with_gaps(message: Message) -> str:
    gaps = (f"[{kind}, not shown]" for kind in message.get("left_out", ()) if kind != THINKING)
    return "\n".join(filter(None, [message["content"], *gaps]))


def _readable(arguments: str) -> str:
    """A line for each argument, with text as it is and not as escaped JSON."""
    try:
        parsed = json.loads(arguments)
    except (ValueError, RecursionError):
        return arguments
    if not isinstance(parsed, dict):
        return arguments
    return "\n".join(
        f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for name, value in parsed.items()
    )
