"""The criteria that a writer proposes: the shape of its reply, and how they become a rubric."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from rubricjudge.backends.calls import Unreadable
from rubricjudge.judging.config import JudgeConfig
from rubricjudge.judging.fit import plain_name
from rubricjudge.judging.judge import Judge
from rubricjudge.judging.prompting.template import bundled_prompt
from rubricjudge.model.checks import DeclaredCheck
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.errors import InputError
from rubricjudge.model.rubric import Rubric, as_rubric
from rubricjudge.runs.budgeted import Grading
from rubricjudge.runs.writer import Ask, Writer, from_prompt, writer_for

FEWEST_CRITERIA, MOST_CRITERIA = 4, 10

_WEIGHTS = {"essential": 3, "important": 2, "minor": 1}
_NO_CONDITION = ("", "null", "none", "n/a", "always")
_QUOTED = re.compile(r"\"([^\"]+)\"|“([^”]+)”|`([^`]+)`|(?<!\w)'([^']+)'(?!\w)")


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class ProposedCheck(_Strict):
    type: Literal["max_words", "min_words", "valid_json", "tool", "pattern"]
    value: str


class Proposed(_Strict):
    text: str
    kind: Literal["requirement", "penalty"]
    importance: Literal["essential", "important", "minor"]
    when: str | None
    check: ProposedCheck | None


class Proposal(_Strict):
    criteria: Annotated[list[Proposed], Field(min_length=1, max_length=MOST_CRITERIA)]


def drafter(grading: Grading, given: Judge | str | None) -> Writer:
    config: JudgeConfig | None = writer_for(grading.config, given)
    if config is None:
        raise InputError(
            "criteria are written by one chat model, and the embedded judge writes none; name "
            "one with --model, or with --writer to keep this judge for trying the rubric"
        )
    return Writer(config, grading)


def ask_for_rubric(writer: Writer, prompt: str, **values: Any) -> Ask[Rubric]:
    rules = bundled_prompt("draft_rules.txt").strip()
    messages = from_prompt(
        prompt, rules=rules, fewest=FEWEST_CRITERIA, most=MOST_CRITERIA, **values
    )
    read = partial(_rubric, model=writer.endpoint.model)
    return Ask(messages, Proposal, read, length=FEWEST_CRITERIA)


def _rubric(reply: dict[str, Any], model: str) -> Rubric:
    given = reply.get("criteria")
    if not (isinstance(given, list) and 0 < len(given) <= MOST_CRITERIA):
        raise Unreadable(f'"criteria" should be a list of 1 to {MOST_CRITERIA} objects')
    proposed = {plain_name(each.text).casefold(): each for each in map(_proposed, given)}
    try:
        return as_rubric([_criterion(each, model) for each in proposed.values()])
    except InputError as error:
        raise Unreadable(str(error)) from None


def _proposed(item: object) -> Proposed:
    """A check that can't be read is left out, and the judge then decides the criterion."""
    fields, check = item if isinstance(item, dict) else {}, None
    with suppress(ValidationError):
        stated = dict(fields["check"]) if isinstance(fields.get("check"), dict) else {}
        check = ProposedCheck.model_validate(stated | {"value": str(stated.get("value"))})
    known = {name: fields.get(name) for name in Proposed.model_fields}
    try:
        return Proposed.model_validate(known | {"check": check})
    except ValidationError as error:
        [first, *_] = error.errors()
        raise Unreadable(f'in each criterion, "{first["loc"][0]}": {first["msg"]}') from None


def _criterion(proposed: Proposed, model: str) -> Criterion:
    text, when = plain_name(proposed.text), plain_name(proposed.when or "")
    is_penalty = proposed.kind == "penalty"
    # A limit of words is met by keeping to it, which under a penalty would be punished.
    may_check = proposed.check and (not is_penalty or proposed.check.type in ("pattern", "tool"))
    return Criterion(
        text,
        weight=_WEIGHTS[proposed.importance] * (-1 if is_penalty else 1),
        required=proposed.importance == "essential",
        when=None if when.casefold().rstrip(".") in _NO_CONDITION else when,
        check=_grounded(proposed.check, text) if proposed.check and may_check else None,
        metadata={"drafted_by": model},
    )


def _grounded(check: ProposedCheck, text: str) -> DeclaredCheck | None:
    """The check, if the criterion's text names what it tests.

    A check takes the judge's place, so one that tests something else would be silently wrong.
    """
    value, words = check.value.strip(), re.findall(r"[\w.-]*\w", text.replace(",", ""))
    lower = [word.casefold() for word in words]
    with suppress(InputError, ValueError, TimeoutError):
        if check.type == "valid_json":
            return DeclaredCheck(valid_json=True) if {"valid", "json"} <= {*lower} else None
        if check.type == "tool":
            return DeclaredCheck(tool=value) if value in words and not _denies(lower) else None
        if check.type == "pattern":
            return None if _denies(lower) else _quoted_pattern(value, text)
        if value in words and "words" in lower:
            return DeclaredCheck.model_validate({check.type: int(value)})
    return None


def _denies(words: Sequence[str]) -> bool:
    """A check is met when it finds something, so it can't stand for "never says ..."."""
    return not {"not", "no", "never", "without", "avoids", "omits", "doesn", "fails"}.isdisjoint(
        words
    )


def _quoted_pattern(pattern: str, text: str) -> DeclaredCheck | None:
    check = DeclaredCheck(pattern=pattern)
    quotes = ["".join(groups) for groups in _QUOTED.findall(text)]
    finds_a_quote = any(check.failure(quote, ()) is None for quote in quotes)
    finds_anything = check.failure(_QUOTED.sub("", text), ()) is None
    return check if finds_a_quote and not finds_anything else None
