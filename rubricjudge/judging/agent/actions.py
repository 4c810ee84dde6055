"""The judge's side of the protocol: each reply is one JSON object, a use of a tool or a verdict."""

import json
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from rubricjudge.backends.calls import Unreadable
from rubricjudge.judging.agent.tools import ARGUMENTS
from rubricjudge.judging.prompting.reading.answers import find_answers
from rubricjudge.judging.prompting.reading.judged import Judged
from rubricjudge.judging.prompting.reading.names import Fields, plain, plain_keys, spelled
from rubricjudge.judging.prompting.reply import agreed_label, validate_undisputed, verdict_of
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.verdict import Verdict

_MOST_QUOTES = 8
_ENCODER = json.JSONEncoder(ensure_ascii=False)
_NESTED = ("arguments", "args", "parameters", "actioninput")
_NEEDS = {"yes": True, "no": False}


class Quote(BaseModel):
    model_config = ConfigDict(extra="forbid")
    file: str
    quote: str


# Flat, with every key required: the one shape that all providers' strict modes take.
class Action(BaseModel):
    model_config = ConfigDict(extra="forbid")
    reason: str
    action: Literal["list", "search", "read", "query", "verdict"]
    path: str
    text: str
    start: int
    evidence: Annotated[list[Quote], Field(max_length=3)]
    needs_unreadable: bool
    verdict: str


@dataclass(frozen=True)
class ToolUse:
    """`said` is the reply, without any thinking or chatter around it."""

    tool: str
    arguments: dict[str, Any]
    said: str


@dataclass(frozen=True)
class Decision:
    """`quotes` are claimed pairs of file and text. `needs_unreadable` is None if left unsaid."""

    verdict: Verdict
    quotes: list[tuple[str, str]]
    needs_unreadable: bool | None


def read_action(reply: str, criterion: Criterion, judged: str) -> ToolUse | Decision:
    """Read one reply. An object that is only copied from `judged`, the text so far, is ignored."""
    seen = Judged(judged)
    found = find_answers(reply, ("action", "verdict"), seen)
    answers = found.with_plain_keys()
    (tool, arguments), *others = map(_call, answers)
    if others.count((tool, arguments)) < len(others):
        raise Unreadable("the reply holds several JSON objects; take one action at a time")
    if tool != "verdict":
        return ToolUse(tool, arguments, _ENCODER.encode(found.answers[0]))
    label = agreed_label(answers, criterion)
    validate_undisputed(found, {"": (criterion, label)}, seen)
    needs, *others_need = {_NEEDS.get(plain(answer.get("needs_unreadable"))) for answer in answers}
    verdict = verdict_of(criterion, label, answers[0] | {"evidence": []}, "")
    return Decision(verdict, _quotes(answers[0]), None if others_need else needs)


def _call(answer: Fields) -> tuple[str, dict[str, Any]]:
    """The action's name, and a tool's arguments."""
    tool = plain(answer.get("action", "verdict"))
    if tool == "verdict":
        return tool, {}
    if tool not in ARGUMENTS:
        raise Unreadable(f'"action" should be one of {", ".join(ARGUMENTS)} or verdict')
    for key in _NESTED:
        if key in answer and isinstance(answer[key], dict):
            answer = plain_keys(answer[key]) | answer
    return tool, {key: _argument(key, answer[key]) for key in ARGUMENTS[tool] if answer.get(key)}


def _argument(key: str, value: object) -> str | int:
    text = spelled(value)
    if key != "start" and text:
        return text
    if key == "start" and text.isdecimal() and len(text) < 16:
        return int(text)
    raise Unreadable(f'"{key}" should be {"a whole number" if key == "start" else "a string"}')


def _quotes(answer: Fields) -> list[tuple[str, str]]:
    listed = answer.get("evidence")
    items = listed[:_MOST_QUOTES] if isinstance(listed, list) else [listed]
    named = (plain_keys(item) if isinstance(item, dict) else {"quote": item} for item in items)
    pairs = ((spelled(item.get("file")), spelled(item.get("quote")).strip()) for item in named)
    return [pair for pair in dict.fromkeys(pairs) if pair[1]]
