"""Requests and replies as users are shown them, and their text form."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from math import exp
from typing import Any

from rubricjudge.backends.calls import Exchange
from rubricjudge.backends.records.packing import Sent, count_same, shared_start
from rubricjudge.display.text import counted, one_line, plain
from rubricjudge.model.base import Frozen, unwritten
from rubricjudge.model.verdict import Fault, Status

_INDENT = "    "
_WORTH_SKIPPING = 500  # characters
_DATA_URL = re.compile(r"(data:[\w/+.-]+;base64,)([A-Za-z0-9+/=]{100,})")


class RawReply(Frozen):
    """What a model sent back, before anything was read from it.

    Attributes:
        text: Its words, or None if it had no content.
        reasoning: Thinking that the server sent apart from the text.
        model: The model version that the server says answered, if it says.
        finish: `stop`, `length`, `refusal`, `content_filter` or `aborted`.
        input_tokens: The input tokens that the server reported, or 0.
        cached_input_tokens: Those of them that its prefix cache served.
        output_tokens: The output tokens that it reported, or 0.
        logprobs: For a verdict-only judge, the likeliest first tokens and their log probabilities.
    """

    text: str | None
    reasoning: str | None
    model: str | None
    finish: str
    input_tokens: int
    cached_input_tokens: int
    output_tokens: int
    logprobs: list[tuple[str, float]] = unwritten([])


class ModelCall(Frozen):
    """One request to a model, and its reply. Any credential in it reads `[hidden]`.

    Attributes:
        model: The model that was asked for.
        messages: The chat messages, in OpenAI's format.
        params: The request's other fields, such as `response_format`.
        reply: None if the request got no completion, or hasn't been sent.
    """

    model: str
    messages: list[dict[str, Any]]
    params: dict[str, Any]
    reply: RawReply | None = None


class VerdictCalls(Frozen):
    """The calls behind one verdict, or behind one of its votes or its condition.

    Attributes:
        criterion: The criterion's id.
        part: Such as `condition`, `vote 2 of 3` or `second judge`. None for the verdict itself.
        text: The criterion's text, or its condition's.
        status: This part's status in the grade.
        error: The fault behind an `error` status.
        calls: Every call that it took, in order.
        time: When they ended, in UTC and ISO 8601.
        note: Why there is no call to show, or what to bear in mind when reading them.
        is_missing: Whether there may have been calls that can't be shown.
    """

    criterion: str
    part: str | None
    text: str
    status: Status
    error: Fault | None
    calls: list[ModelCall]
    time: str | None
    note: str | None
    is_missing: bool


class GradeCalls(Frozen):
    """The requests and replies behind a grade. It prints as text, with repeats left out.

    Attributes:
        task: The task's id, with `#` and its sample if it has one.
        verdicts: In the rubric's order. A verdict has an item for its condition and for each vote.
    """

    task: str
    verdicts: list[VerdictCalls]

    def __str__(self) -> str:
        writer = _Writer()
        return "\n\n".join("\n".join(writer.verdict(self.task, each)) for each in self.verdicts)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


class FirstRequest(Frozen):
    """The first request that a run would send. It prints as text.

    Attributes:
        task: The task that it is about. None if no task needs a model.
        call: The request. None if no task needs a model.
        is_cached: Whether the run would send nothing, as every verdict is in the cache. `call` is
            then what it would send first without the cache.
    """

    task: str | None = None
    call: ModelCall | None = None
    is_cached: bool = False

    def __str__(self) -> str:
        if self.call is None:
            return "There is no first request: no task has anything to ask a model."
        lines = [f"=== The first request, for task {one_line(self.task or '')}"]
        if self.is_cached:
            lines.append("Every verdict is in the cache, so a run wouldn't send it.")
        title = f"Request to {one_line(self.call.model)}"
        return "\n".join([*lines, "", f"--- {title}", *_Writer().request(self.call)])


def as_call(model: str, sent: Sent) -> ModelCall:
    """`sent` must have been redacted."""
    reply = None
    if isinstance(sent, Exchange):
        said = sent.reply
        tokens = said.usage.model_dump(include=set(RawReply.model_fields))
        reply = RawReply(
            text=said.text,
            reasoning=said.reasoning,
            model=said.model,
            finish=said.finish,
            logprobs=[*said.logprobs],
            **tokens,
        )
    messages = [dict(message) for message in sent.messages]
    return ModelCall(model=model, messages=messages, params=dict(sent.params), reply=reply)


class _Writer:
    """Writes calls one after another. Only our own words start at the margin.

    What a call repeats of the one before it is named and left out, since a long context would
    otherwise be printed for each criterion, vote and step.
    """

    def __init__(self) -> None:
        self._last: ModelCall | None = None
        self._written: dict[str | None, list[tuple[ModelCall, str]]] = {}  # by part

    def verdict(self, task: str, verdict: VerdictCalls) -> Iterator[str]:
        name = one_line(", ".join(filter(None, (verdict.criterion, verdict.part))))
        yield f"=== Task {one_line(task)}, {name}: {verdict.status.replace('_', ' ')}"
        yield _indented(verdict.text)
        if verdict.error:
            yield f"Error: {one_line(f'{verdict.error.kind}: {verdict.error.message}')}"
        if verdict.time:
            yield f"Recorded at {verdict.time}."
        if verdict.note:
            yield one_line(verdict.note)
        # Criteria can share a call. Votes and re-asks may be alike, but each is a call of its own.
        others = self._written.get(verdict.part, [])
        for number, call in enumerate(verdict.calls, start=1):
            count = f" {number} of {len(verdict.calls)}" if len(verdict.calls) > 1 else ""
            yield f"\n--- Request{count} to {one_line(call.model)}"
            if same := next((of for earlier, of in others if earlier == call), None):
                yield f"The same request and reply as for {same}."
                continue
            yield from self.request(call)
            yield from _reply(call.reply)
        self._written[verdict.part] = [*others, *((call, name) for call in verdict.calls)]

    def request(self, call: ModelCall) -> Iterator[str]:
        last, self._last = self._last, call
        before = last.messages if last else []
        if call.params and last and last.params == call.params:
            yield "parameters: as in the request above"
        elif call.params:
            yield "parameters:"
            yield from (_indented(f"{name}: {_json(value)}") for name, value in call.params.items())
        if kept := count_same(before, call.messages):
            yield f"[{counted(kept, 'message')} as in the request above]"
        for at, message in enumerate(call.messages[kept:], start=kept):
            yield from _message(message, before[at] if at < len(before) else {})


def _message(message: Mapping[str, Any], before: Mapping[str, Any]) -> Iterator[str]:
    role, earlier = one_line(str(message.get("role"))), _blocks(before)
    blocks = _blocks(message)
    for at, block in enumerate(blocks):
        place = f", block {at + 1} of {len(blocks)}" if len(blocks) > 1 else ""
        marks = {name: value for name, value in block.items() if name not in ("type", "text")}
        if isinstance(text := block.get("text"), str):
            yield f"{role}{place}{', with ' + one_line(_json(marks)) if marks else ''}:"
            yield from _own_text(text, earlier[at].get("text") if at < len(earlier) else None)
        else:
            yield f"{role}{place}:"
            yield _indented(_DATA_URL.sub(_shortened, _json(block)))
    if more := {name: value for name, value in message.items() if name not in ("role", "content")}:
        yield f"with {one_line(_json(more))}"


def _blocks(message: Mapping[str, Any]) -> Sequence[Mapping[str, Any]]:
    content = message.get("content")
    return content if isinstance(content, list) else [{"text": content or ""}]


def _own_text(text: str, before: str | None) -> Iterator[str]:
    """The text, less the whole lines that it starts with in common with `before`."""
    shared = len(text) if text == before else shared_start(text, before or "")
    skipped = shared if shared == len(text) else text.rfind("\n", 0, shared) + 1
    if skipped < _WORTH_SKIPPING:
        yield _indented(text)
        return
    yield f"[{skipped:,} characters as in the request above]"
    if skipped < len(text):
        yield _indented(text[skipped:])


def _reply(reply: RawReply | None) -> Iterator[str]:
    if reply is None:
        yield "\n--- No reply: the request failed"
        return
    source = f"from {one_line(reply.model)}" if reply.model else "with no model version"
    about = f"finish: {one_line(reply.finish)}"
    if reply.input_tokens or reply.output_tokens:
        cached = f" ({reply.cached_input_tokens:,} cached)" if reply.cached_input_tokens else ""
        about += f"; tokens: {reply.input_tokens:,} in{cached}, {reply.output_tokens:,} out"
    yield f"\n--- Reply {source}; {about}"
    if reply.reasoning:
        yield from ("reasoning:", _indented(reply.reasoning), "text:")
    yield _indented(reply.text) if reply.text else "[no content]"
    if reply.logprobs:
        yield "That token was drawn at random. The verdict is read from these probabilities:"
        chances = (f"{_json(token)} {exp(min(log, 0)):.4f}" for token, log in reply.logprobs)
        yield _indented(", ".join(chances))


def _shortened(url: re.Match[str]) -> str:
    return f"{url[1]}[{len(url[2]):,} characters]"


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _indented(text: str) -> str:
    return "\n".join(_INDENT + line if line else "" for line in plain(text).split("\n"))
