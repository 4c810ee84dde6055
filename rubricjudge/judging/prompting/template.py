"""Our prompt, or a user's template: what the judge is sent, and how its reply is read."""

import json
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Protocol
from weakref import WeakKeyDictionary

from jinja2 import StrictUndefined, Template, TemplateError, meta
from jinja2.sandbox import SandboxedEnvironment
from pydantic import BaseModel

from rubricjudge.backends.calls import Request
from rubricjudge.judging.inputs import JudgeInput
from rubricjudge.judging.prompting import reply
from rubricjudge.judging.prompting.cache_points import Prefixes, find_prefixes
from rubricjudge.judging.prompting.conversation import conversation
from rubricjudge.model.base import suggestion
from rubricjudge.model.bundled import bundled
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.errors import InputError
from rubricjudge.model.fence import fence
from rubricjudge.model.hashing import digest
from rubricjudge.model.verdict import Verdict

_VARIABLES = ("prompt", "reference", "guidelines", "response", "criteria", "reply_format")
_END_OF_SYSTEM = re.compile(r"^=== user ===\n", re.MULTILINE)
# Stands in for the criteria, so that a task's template is rendered once. No text can guess it.
_CRITERIA_SLOT = secrets.token_hex(16)
_JINJA = SandboxedEnvironment(undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)


class Prompt(Protocol):
    sha256: str

    def request(
        self, inputs: JudgeInput, criteria: Sequence[Criterion], samples: int = 1
    ) -> Request:
        """`samples` is how many times it will be sent, which decides only its cache points."""

    def read(self, text: str, inputs: JudgeInput, criteria: Sequence[Criterion]) -> list[Verdict]:
        """One or more sound verdicts from a reply, else `Unreadable`."""


def read_prompt_file(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(f"can't read the judge prompt {path} as UTF-8 text: {error}") from None


def bundled_prompt(name: str) -> str:
    return read_prompt_file(bundled("prompts", name))


@dataclass(frozen=True)
class _Shared:
    """What is the same in all of one task's calls."""

    pieces: dict[str, list[str]]
    schema: type[BaseModel]
    prefixes: Prefixes


class TemplatePrompt:
    """A Jinja template. What precedes a line `=== user ===` is the system message."""

    def __init__(self, source: str, *, many: bool, show_weights: bool) -> None:
        self._many, self._show_weights = many, show_weights
        self._reply_format = bundled_prompt("reply_many.txt" if many else "reply_one.txt").strip()
        if "reply_format" not in _variables(source):
            source = source.rstrip("\n") + "\n\n{{ reply_format }}"
        self.sha256 = digest(source + self._reply_format)
        parts = _END_OF_SYSTEM.split(source, maxsplit=1)
        roles = ("system", "user")[-len(parts) :]
        self._templates = {role: _compile(part) for role, part in zip(roles, parts, strict=True)}
        self._shared: WeakKeyDictionary[JudgeInput, _Shared] = WeakKeyDictionary()
        self._validate_slots()
        self._fixed = self._fixed_length()

    def request(
        self, inputs: JudgeInput, criteria: Sequence[Criterion], samples: int = 1
    ) -> Request:
        shared = self._shared.get(inputs) or self._shared.setdefault(inputs, self._prepare(inputs))
        asked = "\n\n".join(self.show(criterion, named=self._many) for criterion in criteria)
        messages = [
            {"role": role, "content": asked.join(pieces)} for role, pieces in shared.pieces.items()
        ]
        return shared.prefixes.on(Request(messages, shared.schema), inputs, criteria, samples)

    def read(self, text: str, inputs: JudgeInput, criteria: Sequence[Criterion]) -> list[Verdict]:
        if self._many:
            return reply.read_many(text, criteria, inputs.response, inputs.context)
        return [reply.read_one(text, criteria[0], inputs.response, inputs.context)]

    def _prepare(self, inputs: JudgeInput) -> _Shared:
        pieces = self._render(inputs)
        labels = dict.fromkeys(name for criterion in inputs.rubric for name in criterion.scale)
        schema = reply.reply_schema(tuple(labels), self._many)
        return _Shared(pieces, schema, find_prefixes(_opening(pieces), inputs, self._fixed))

    def _fixed_length(self) -> int:
        """How much of the prompt's start is the same for every task, in whole lines."""
        bare, full = self._render(JudgeInput("a")), self._render(JudgeInput("b", "c", "d", "e"))
        lines = zip(_opening(bare).splitlines(True), _opening(full).splitlines(True), strict=False)
        same = "".join(line for line, _ in takewhile(lambda pair: pair[0] == pair[1], lines))
        system = bare.get("system", [""])[0]
        # The system message needn't end with a line break.
        return max(
            len(same.rstrip()), len(system) if bare.get("system") == full.get("system") else 0
        )

    def _render(self, inputs: JudgeInput) -> dict[str, list[str]]:
        """Each message, as the pieces around the criteria."""
        values = {
            "prompt": conversation(inputs),
            "reference": fence("reference", inputs.reference) if inputs.reference else "",
            "guidelines": fence("guidelines", inputs.guidelines) if inputs.guidelines else "",
            "response": fence("response", inputs.response),
            "criteria": _CRITERIA_SLOT,
            "reply_format": self._reply_format,
        }
        try:
            rendered = {role: form.render(values) for role, form in self._templates.items()}
        except (TemplateError, TypeError, ValueError) as error:
            raise InputError(f"the judge prompt can't be filled in: {error}") from None
        return {role: text.split(_CRITERIA_SLOT) for role, text in rendered.items()}

    def show(self, criterion: Criterion, *, named: bool) -> str:
        attributes = {"id": criterion.id} if named else {}
        blocks = [fence("criterion", criterion.text, **attributes)]
        if criterion.path:
            blocks.insert(0, fence("section", "\n".join(criterion.path)))
        if criterion.description:
            blocks.append(fence("description", criterion.description))
        if levels := criterion.levels:
            names = (
                json.dumps(n, ensure_ascii=False) for n in sorted(levels, key=levels.__getitem__)
            )
            blocks.append(fence("levels", "\n".join(names)))
        for name in sorted(criterion.level_descriptions, key=criterion.scale.__getitem__):
            blocks.append(fence("level", criterion.level_descriptions[name], name=name))
        if self._show_weights:
            blocks.append(fence("points", f"{criterion.weight:g}"))
        return "\n".join(blocks)

    def _validate_slots(self) -> None:
        """A judge that isn't shown the response or the criterion would still give verdicts."""
        sample = JudgeInput(secrets.token_hex(16))
        shown = "".join(_CRITERIA_SLOT.join(pieces) for pieces in self._render(sample).values())
        for name, marker in (("response", sample.response), ("criteria", _CRITERIA_SLOT)):
            if marker not in shown:
                raise InputError(f"it never shows the {name}; add {{{{ {name} }}}} as it is")


def _opening(pieces: dict[str, list[str]]) -> str:
    """All the messages' text before the criteria."""
    opening = ""
    for first, *rest in pieces.values():
        opening += first
        if rest:
            break
    return opening


def _variables(source: str) -> set[str]:
    try:
        used = meta.find_undeclared_variables(_JINJA.parse(source))
    except TemplateError as error:
        raise InputError(f"line {getattr(error, 'lineno', '?')}: {error.message}") from None
    for name in sorted(used.difference(_VARIABLES)):
        raise InputError(f"unknown variable {name!r}; {suggestion(name, _VARIABLES)}")
    return used


def _compile(source: str) -> Template:
    try:
        return _JINJA.from_string(source)
    except TemplateError as error:
        raise InputError(f"a block spans the line '=== user ===': {error.message}") from None
