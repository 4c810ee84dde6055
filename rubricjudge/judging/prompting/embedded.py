"""The embedded judge's prompt. Every token costs time, so delimiters are as short as is safe."""

import re
import secrets
from itertools import takewhile
from pathlib import Path
from string import ascii_uppercase
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from jinja2 import Environment, StrictUndefined, Template, TemplateSyntaxError, meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from rubricjudge.backends.calls import CallFailed, Question
from rubricjudge.judging.inputs import JudgeInput
from rubricjudge.judging.prompting.cache_points import Prefixes, find_prefixes
from rubricjudge.judging.prompting.conversation import conversation, is_only_text
from rubricjudge.model.base import suggestion
from rubricjudge.model.criterion import Criterion, in_full
from rubricjudge.model.errors import InputError
from rubricjudge.model.fence import fence
from rubricjudge.model.verdict import Fault

_VARIABLES = (
    "prompt",
    "response",
    "reference",
    "guidelines",
    "criterion",
    "path",
    "penalty",
    "options",
)
_SLOT = secrets.token_hex(16)  # Stands in for a criterion. No text can guess it.
# The variable inside a tag, or a block that could change what is written within it.
_USES_CRITERION = re.compile(
    r"\{[{%]((?![}%]\}).)*\bcriterion\b|\{%[-+\s]*(filter|set|macro|call)\b", re.DOTALL
)
_ANSWER_LINE = re.compile(r"^\[answer\](.*)$", re.MULTILINE)
_LIKE_OUR_TAGS = re.compile(r"<[\s/\\]*(?:prompt|response|reference|notes)", re.IGNORECASE)


def task_variables(inputs: JudgeInput) -> dict[str, Any]:
    return {
        "prompt": _conversation(inputs),
        "response": _tagged("response", inputs.response),
        "reference": _tagged("reference", inputs.reference) if inputs.reference else "",
        "guidelines": _tagged("notes", inputs.guidelines) if inputs.guidelines else "",
    }


def _criterion_variables(criterion: Criterion) -> dict[str, Any]:
    options = answers_to(criterion) if criterion.levels else {}
    return {
        "criterion": in_full(criterion, levels=not criterion.levels),
        "path": criterion.path,
        "penalty": criterion.weight < 0,
        "options": {word: _described(level, criterion) for word, level in options.items()},
    }


def _conversation(inputs: JudgeInput) -> str:
    if inputs.prompt and isinstance(inputs.prompt, str) and is_only_text(inputs):
        return _tagged("prompt", inputs.prompt)
    return conversation(inputs)


def _described(level: str, criterion: Criterion) -> str:
    description = criterion.level_descriptions.get(level)
    return f"{level}: {description}" if description else level


def _tagged(name: str, text: str) -> str:
    """Plain tags, unless the text could close or imitate them."""
    return fence(name, text) if _LIKE_OUR_TAGS.search(text) else f"<{name}>\n{text}\n</{name}>"


def answers_to(criterion: Criterion) -> dict[str, str]:
    """Each word that the model may answer with, and the level that it stands for."""
    if not criterion.levels:
        return {"Yes": "met", "No": "unmet"}
    if len(criterion.levels) > len(ascii_uppercase):
        message = "one letter can name 26 levels at most; merge some, or use a judge that reasons"
        raise CallFailed(Fault(kind="unsupported", message=message, retryable=False))
    return dict(zip(ascii_uppercase, criterion.levels, strict=False))


def read_prompt(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(f"{path}: can't read the judge's prompt as UTF-8 text: {error}") from None


def _compiled(turn: str, environment: Environment) -> tuple[Template | str, set[str]]:
    """The turn's template, or its text if there is nothing to fill in, and its variables."""
    if "{" not in turn:
        return turn.strip(), set()
    return environment.from_string(turn), meta.find_undeclared_variables(environment.parse(turn))


class _Shared(NamedTuple):
    """What is the same in all of one task's questions. `turns` have `_SLOT` for the criterion."""

    turns: list[str]
    prefixes: Prefixes


class ChatPrompt:
    """A template whose `[answer]` lines each end a worked example, and give the reply to it.

    It is split into turns before it is filled in, so judged text can't add a turn.
    """

    def __init__(self, text: str, path: Path) -> None:
        environment = ImmutableSandboxedEnvironment(undefined=StrictUndefined, trim_blocks=True)
        forms: list[Template | str] = []
        self._shared: WeakKeyDictionary[JudgeInput, _Shared] = WeakKeyDictionary()
        first_line = 1
        for turn in _ANSWER_LINE.split(text):
            try:
                form, used = _compiled(turn, environment)
            except TemplateSyntaxError as error:
                line = first_line + error.lineno - 1
                raise InputError(f"{path}, line {line}: {error.message}") from None
            if unknown := sorted(used.difference(_VARIABLES)):
                cure = suggestion(unknown[0], _VARIABLES)
                raise InputError(
                    f"{path}: an embedded or verdict-only judge has no variable {unknown[0]!r}; "
                    f"{cure}"
                )
            forms.append(form)
            first_line += turn.count("\n")
        if not used >= {"response", "criterion"}:
            raise InputError(
                f"{path}: the prompt must show {{{{ response }}}} and {{{{ criterion }}}}, "
                "after any [answer] lines"
            )
        self._fixed = [str(form) for form in takewhile(lambda form: type(form) is str, forms)]
        self._varying = forms[len(self._fixed) :]
        # Then a task's template is filled in once, and its plain criteria are put in afterwards.
        self._only_shows_criterion = not _USES_CRITERION.search(text.replace("{{ criterion }}", ""))

    def turns(self, inputs: JudgeInput, criterion: Criterion) -> list[str]:
        """The user's and the model's turns in alternation. The last is the question."""
        values = task_variables(inputs) | _criterion_variables(criterion)
        return [*self._fixed, *(turn.strip() for turn in self._filled(values))]

    def question(self, inputs: JudgeInput, criterion: Criterion) -> Question:
        """With the points up to which a server can have it cached."""
        if (shared := self._shared.get(inputs)) is None:
            shared = self._shared[inputs] = self._prepare(inputs)
        if self._only_shows_criterion and not (
            criterion.levels or criterion.path or criterion.weight < 0
        ):
            text = in_full(criterion)
            turns = self._fixed + [turn.replace(_SLOT, text).strip() for turn in shared.turns]
        else:
            turns = self.turns(inputs, criterion)
        points, key = shared.prefixes.points_and_key(inputs, [criterion], samples=1)
        words = list(answers_to(criterion))
        return Question(turns, words, task=inputs, cache_points=points, prefix_key=key)

    def _filled(self, values: dict[str, Any]) -> list[str]:
        return [turn if isinstance(turn, str) else turn.render(values) for turn in self._varying]

    def _prepare(self, inputs: JudgeInput) -> _Shared:
        plain = {"criterion": _SLOT, "path": (), "penalty": False, "options": {}}
        turns, fixed = self._filled(task_variables(inputs) | plain), "".join(self._fixed)
        # A task's questions are the same up to the line of the criterion.
        text = fixed + "".join(turn.strip() for turn in turns)
        opening = text[: text.rfind("\n", 0, max(text.find(_SLOT), 0)) + 1]
        return _Shared(turns, find_prefixes(opening, inputs, len(fixed), is_fenced=False))
