"""A task's response, and what the judge was shown beside it, as a page's texts (see `texts.py`)."""

import json
from collections.abc import Sequence
from itertools import count

from rubricjudge.model.chat.parts import Message, as_text, own_fields
from rubricjudge.model.chat.shapes import is_dialogue, read_messages
from rubricjudge.model.chat.transcript import Entry, entries, entries_of_messages
from rubricjudge.model.errors import InputError
from rubricjudge.model.task import Task
from rubricjudge.reports.html.spans import Spans, Tree
from rubricjudge.reports.html.texts import Texts, as_output

_FROM_JSON = "The response is chat messages in JSON. The raw text has every field."


def shown_response(texts: Texts, task: Task, *, thinking: bool = True) -> int:
    """The text is `task.response`, or without `thinking` it is `task.final_answer`."""
    response, answer = task.response or "", task.final_answer
    turns = list(entries_of_messages(task.response_turns))
    if turns and "\n".join(entry.fenced for entry in turns) == response:
        return _transcript(texts, turns, task.response_turns)
    if messages := _messages_in(answer):
        tree = [["p.aside", _FROM_JSON], ["instead", _conversation(texts, messages)]]
        shown = texts.drawn("messages", answer, lambda: tree)
    else:
        shown = texts.markdown(answer)
    if not thinking or answer == response:
        return shown
    trace = texts.plain(response[: len(response) - len(answer)])
    folded = ["details.thinking", ["summary", "Thinking, which was not judged"], 0]
    return texts.joined([trace, shown], [folded, 1])


def shown_context(texts: Texts, task: Task) -> list[tuple[str, int]]:
    """The title and the text of each thing that the task has, in the order that the judge saw."""
    shown = [(f"Passage {n}", texts.markdown(text)) for n, text in enumerate(task.context, start=1)]
    if task.tools:
        tools = [part for tool in task.tools for part in (texts.output(as_text(tool)), "\n")]
        shown.append(("Tools on offer", texts.joined(tools, list(range(0, len(tools), 2)))))
    if prompt := task.prompt:
        text = texts.markdown(prompt) if isinstance(prompt, str) else _conversation(texts, prompt)
        shown.append(("Prompt", text))
    more = ("Reference answer", task.reference), ("Guidelines", task.guidelines)
    return shown + [(title, texts.markdown(text)) for title, text in more if text]


def _messages_in(text: str) -> list[Message]:
    """The messages of a text that is a JSON list of them, or a line each, as format 1 stored.

    There are none if a transcript would hide thinking, or fields of the writer's own.
    """
    if not text.startswith(("[", "{")):
        return []
    lines = text.strip().replace("\n", ",")
    try:
        items = json.loads(text if text.startswith("[") else f"[{lines}]")
        messages = read_messages(items) if is_dialogue(items) else []
    except (ValueError, RecursionError, InputError):
        return []
    hides = any("left_out" in message for message in messages)
    return [] if not messages or hides or any(map(own_fields, items)) else messages


def _conversation(texts: Texts, messages: Sequence[Message]) -> int:
    return _transcript(texts, entries(messages), messages)


def _transcript(texts: Texts, turns: Sequence[Entry], messages: Sequence[Message]) -> int:
    """The raw text is the one that the judge read, with each turn between its tags."""
    calls = (call for message in messages for call in message.get("tool_calls") or ())
    parts: list[int | str] = []
    tree: Tree = []
    for place, entry in zip(count(1, 3), turns):
        opening, *_, closing = entry.fenced.split("\n")
        if entry.kind == "tool_call":
            text = _arguments(texts, entry.text, next(calls)["function"]["arguments"])
        else:
            is_output = entry.kind == "tool_result" or entry.name == "tool"
            text = (texts.output if is_output else texts.markdown)(entry.text)
        parts += [f"\n{opening}\n" if parts else f"{opening}\n", text, f"\n{closing}"]
        tree.append([f"div.turn.{_style(entry)}", ["p.role", entry.title], place])
    return texts.joined(parts, tree)


def _style(entry: Entry) -> str:
    if entry.kind != "message":
        return entry.kind
    return "assistant" if entry.name.startswith("assistant") else "other"


def _arguments(texts: Texts, text: str, given: str) -> int:
    """A call's entry has `name: value` for each argument. Only the JSON says where each ends."""
    if text == given or not text:
        return texts.output(text)
    spans, start, rows = Spans(text), 0, []
    for name, value in json.loads(given).items():
        middle, written = start + len(f"{name}: "), as_text(value)
        span = spans.between(middle, middle + len(written))
        rows += [["dt", spans.between(start, middle - 1)], ["dd", as_output(written, span)]]
        start = middle + len(written) + 1
    return texts.drawn(f"arguments {given}", text, lambda: [["dl", *rows]])
