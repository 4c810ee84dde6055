"""The criteria that a writer proposes: the shape of its reply, and how they become a rubric."""

from functools import partial
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from rubricjudge.backends.calls import Unreadable
from rubricjudge.judging.fit import plain_name
from rubricjudge.judging.judge import Judge
from rubricjudge.judging.prompting.template import bundled_prompt
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.errors import InputError
from rubricjudge.model.rubric import Rubric, as_rubric
from rubricjudge.rubrics.drafting.checks import check_stated_in
from rubricjudge.runs.budgeted import Grading
from rubricjudge.runs.writer import Ask, Writer, from_prompt, writer_for

FEWEST_CRITERIA, MOST_CRITERIA = 4, 10

_WEIGHTS = {"essential": 3, "important": 2, "minor": 1}
_NO_CONDITION = ("", "null", "none", "n/a", "always")


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class Proposed(_Strict):
    text: str
    kind: Literal["requirement", "penalty"]
    importance: Literal["essential", "important", "minor"]
    when: str | None


class Proposal(_Strict):
    criteria: Annotated[list[Proposed], Field(min_length=1, max_length=MOST_CRITERIA)]


def drafter(grading: Grading, given: Judge | str | None) -> Writer:
    config = writer_for(grading.config, given)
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
    criteria = list(map(_proposed, given))
    try:
        made = (_criterion(each, model) for each in criteria)
        distinct = {(c.text.casefold(), c.when, c.weight > 0): c for c in made}
        return as_rubric(list(distinct.values()))
    except InputError as error:
        raise Unreadable(str(error)) from None


def _proposed(item: object) -> Proposed:
    """Extra keys, missing nulls and capitals are no reason to pay for another reply."""
    fields = item if isinstance(item, dict) else {}
    words = {name: str(fields.get(name)).strip().lower() for name in ("kind", "importance")}
    texts = {"text": fields.get("text"), "when": fields.get("when") or None}
    try:
        return Proposed.model_validate(texts | words)
    except ValidationError as error:
        [first, *_] = error.errors()
        raise Unreadable(f'in each criterion, "{first["loc"][0]}": {first["msg"]}') from None


def _criterion(proposed: Proposed, model: str) -> Criterion:
    text, when = plain_name(proposed.text), plain_name(proposed.when or "")
    return Criterion(
        text,
        weight=_WEIGHTS[proposed.importance] * (-1 if proposed.kind == "penalty" else 1),
        required=proposed.importance == "essential",
        when=None if when.casefold().rstrip(".") in _NO_CONDITION else when,
        check=check_stated_in(text),
        metadata={"drafted_by": model},
    )
