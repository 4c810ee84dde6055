"""Reading our judge prompt, and answering it as a sound judge would."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from string import ascii_uppercase
from typing import Any

from rubricjudge.model.hashing import digest
from rubricjudge.testing.exchange import FakeRequest

Decide = Callable[[str, str], bool | str]

_OPENING = re.compile(r"<(?P<tag>(?P<name>[a-z_]+)-[0-9a-f]{8})(?P<attributes> [^<>\n]*)?>\n")
_ID = re.compile(r' id=("(?:[^"\\]|\\.)*")')
_RESPONSE = re.compile(r"^<(response(?:-[0-9a-f]{8})?)>\n(.*?)\n</\1>$", re.DOTALL | re.MULTILINE)
_CRITERION = re.compile(r"^Criterion: (.*)", re.MULTILINE)
_OPTION = re.compile(r"^[A-Z]\. (.+?)(?:: .*)?$", re.MULTILINE)
_SURE = 0.95


@dataclass
class Question:
    response: str | None = None
    criteria: dict[str, str] = field(default_factory=dict)
    levels: dict[str, list[str]] = field(default_factory=dict)


def read_question(prompt: str) -> Question:
    question, id = Question(), ""
    for name, attributes, text in _outer_fences(prompt):
        if name == "response":
            question = Question(text)
        elif name == "criterion":
            id = json.loads(quoted[1]) if (quoted := _ID.search(attributes)) else ""
            question.criteria[id] = text
        elif name == "levels":
            question.levels[id] = [json.loads(line) for line in text.split("\n")]
    return question


def read_last_turn(turn: str) -> Question:
    """A verdict-only prompt's question, which follows its worked examples."""
    response = next(reversed([*_RESPONSE.finditer(turn)]), None)
    if not (response and (criterion := _CRITERION.search(turn, response.end()))):
        return Question()
    levels = _OPTION.findall(turn, criterion.end())
    return Question(response[2], {"": criterion[1]}, {"": levels} if levels else {})


def _outer_fences(prompt: str) -> Iterator[tuple[str, str, str]]:
    """The name, attributes and text of each top-level fence. Tags inside one are skipped."""
    position = 0
    while opening := _OPENING.search(prompt, position):
        position = opening.end()
        end = prompt.find(f"\n</{opening['tag']}>", position)
        if end >= 0:
            yield opening["name"], opening["attributes"] or "", prompt[position:end]
            position = end


def healthy_text(request: FakeRequest, decide: Decide) -> str:
    if not request.criteria:
        return f"Fake answer {digest(request.text)[:8]}."
    verdicts = {id: _verdict(request, id, decide) for id in request.criteria}
    listed = [{"id": id, **verdict} for id, verdict in verdicts.items()]
    return json.dumps(verdicts.get("") or {"verdicts": listed})


def healthy_tokens(request: FakeRequest, decide: Decide) -> dict[str, float]:
    """The answer's word is likely, and the others share the rest."""
    levels = request.levels.get("")
    words = (
        dict(zip(levels, ascii_uppercase, strict=False))
        if levels
        else {"met": "Yes", "unmet": "No"}
    )
    chosen = _verdict(request, "", decide)["verdict"] if request.criteria else "met"
    rest = (1 - _SURE) / (len(words) - 1)
    return dict.fromkeys(words.values(), rest) | {words.get(chosen, chosen): _SURE}


def _verdict(request: FakeRequest, id: str, decide: Decide) -> dict[str, Any]:
    decision = decide(request.response or "", request.criteria[id])
    levels = request.levels.get(id, ["unmet", "met"])
    verdict = decision if isinstance(decision, str) else levels[-1 if decision else 0]
    return {"reason": f"The fake judge says {verdict}.", "evidence": [], "verdict": verdict}
