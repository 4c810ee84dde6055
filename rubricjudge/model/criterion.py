"""One thing that a response is judged on."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import Annotated, Any

from pydantic import Field, field_serializer, field_validator, model_validator

from rubricjudge.model.base import (
    Frozen,
    Name,
    brief,
    located,
    near_miss,
    suggestion,
    unwritten,
    validate_keys,
)
from rubricjudge.model.checks import DeclaredCheck
from rubricjudge.model.errors import InputError

Check = Callable[[str], bool | float]

BINARY_LEVELS = {"met": 1.0, "unmet": 0.0}

# What other tools call our keys.
KEY_ALIASES = {
    "criterion": "text",
    "requirement": "text",
    "requirements": "text",
    "rubric_criteria": "text",
    "points": "weight",
}


class Criterion(Frozen):
    """A statement that is true or false of a response, or true to one of several levels.

    Attributes:
        text: What the response should do or, for a penalty, the bad thing that it may do.
        id: A name that is unique in the rubric. By default `c1`, `c2`, ... by position.
        weight: Its weight in the score. A negative weight makes it a penalty: `met` then means that
            the bad thing happened.
        required: If False, it counts towards the score but not towards passing.
        tags: Names to break scores down by, with `summarize(grades, by="tag")`.
        levels: For partial credit, two or more names with their values in 0..1. Only a value of
            1 is `met`. In place of a value, a level may have `{"value": ..., "description": ...}`.
        check: Decides it in place of a model call. Either a function, which takes the final answer
            and returns a bool or a value in 0..1, and of which files hold only the name; or a dict
            with any of `pattern`, `min_words`, `max_words`, `valid_json` and `tool`.
        path: If it is a leaf of a rubric tree, the texts of the sections above it.
        description: More about what counts, which the judge sees.
        level_descriptions: What each level means, by its name.
        when: A condition, such as "A refund is given". It is asked first. Where it doesn't hold,
            the verdict is `not_applicable`, and counts towards neither the score nor passing.
        metadata: Any other keys, to group summaries by. The judge doesn't see them.

    Raises:
        InputError: If the text is empty, a field is invalid, or a key looks like a
            misspelt field.

    Example:
        ```python
        from rubricjudge import Criterion

        rubric = [
            Criterion("States the dose", weight=2),
            Criterion("Recommends a brand", weight=-1),
            Criterion("Is clear", levels={"no": 0, "partly": 0.5, "yes": 1}, required=False),
            Criterion("Is short", check=lambda answer: len(answer) < 200),
        ]
        ```
    """

    text: str
    id: Name = ""
    weight: float = 1.0
    required: bool = True
    tags: tuple[Name, ...] = ()
    levels: dict[Name, Annotated[float, Field(ge=0, le=1)]] | None = None
    check: DeclaredCheck | Check | str | None = None
    path: tuple[str, ...] = ()
    description: str | None = unwritten(None)
    level_descriptions: dict[Name, str] = unwritten({})
    when: str | None = unwritten(None)
    metadata: dict[str, Any] = unwritten({})

    def __init__(self, /, text: str | None = None, **fields: Any) -> None:
        fields = with_our_keys(fields if text is None else {"text": text, **fields})
        with located():
            if fields.keys() - _FIELDS:
                fields = _others_as_metadata(fields)
            if isinstance(fields.get("levels"), Mapping):
                fields |= _described_levels(fields)
            if isinstance(fields.get("check"), Mapping):
                fields["check"] = DeclaredCheck.model_validate(dict(fields["check"]))
            super().__init__(**fields)

    @property
    def scale(self) -> Mapping[str, float]:
        """The answers that a judge may give, and their values."""
        return self.levels or BINARY_LEVELS

    @field_validator("text")
    @classmethod
    def _says_something(cls, text: str) -> str:
        if not text.strip():
            raise InputError("text is empty; say what the response should do")
        return text

    @field_validator("weight", mode="before")
    @classmethod
    def _is_no_bool(cls, weight: object) -> object:
        if isinstance(weight, bool):
            raise InputError(f"weight should be a number, not {weight}")
        return weight

    @field_validator("tags", mode="before")
    @classmethod
    def _one_tag_or_many(cls, tags: object) -> object:
        return (tags,) if isinstance(tags, str) else tags or ()

    @field_validator("levels")
    @classmethod
    def _can_be_told_apart(cls, levels: dict[str, float] | None) -> dict[str, float] | None:
        if levels is None:
            return None
        names = {name.strip().casefold() for name in levels} - {""}
        if len(names) < max(2, len(levels)):
            raise InputError(f"levels needs two or more distinct names, not {brief(list(levels))}")
        return levels

    @field_validator("description", "when")
    @classmethod
    def _blank_is_none(cls, text: str | None) -> str | None:
        return text if text and text.strip() else None

    @model_validator(mode="after")
    def _describes_its_levels(self) -> "Criterion":
        if self.levels and isinstance(self.check, DeclaredCheck):
            raise InputError("a declared check is met or unmet, so it can't have levels; drop them")
        for name in self.level_descriptions.keys() - self.scale.keys():
            raise InputError(
                f"there is no level {brief(name)} to describe; {suggestion(name, self.scale)}"
            )
        return self

    @field_serializer("check")
    def _as_data(self, check: DeclaredCheck | Check | str | None) -> dict[str, Any] | str | None:
        if isinstance(check, DeclaredCheck):
            return check.model_dump(exclude_none=True)
        if check is None or isinstance(check, str):
            return check
        return str(getattr(check, "__name__", type(check).__name__))


_FIELDS = frozenset(Criterion.model_fields)
# Other tools' words for what decides a score. Kept as metadata, they would be ignored in silence.
_SCORING_WORDS = {
    word: field
    for field, words in {
        "weight": ("weights", "point", "pts", "importance", "max_points", "max_score"),
        "required": ("optional", "mandatory", "must_pass", "is_required", "critical", "hurdle"),
        "when": ("condition", "if", "only_if", "applies_when", "applies_if", "applicable_if"),
        "levels": ("options", "choices"),
        "check": ("pattern", "regex", "min_words", "max_words", "valid_json"),
        "children": ("child", "subcriteria", "sub_criteria"),
    }.items()
    for word in words
}


def scoring_field(key: str) -> str | None:
    """The field that another tool's key, or a column's title, probably stands for."""
    return _SCORING_WORDS.get("_".join(re.findall(r"[^\W_]+", key[:100].lower())))


def field_meant(key: str, given: Collection[str]) -> str | None:
    """The field, not among those `given`, that an unknown key is another word or a typo for."""
    absent = {*_FIELDS, *KEY_ALIASES, "children"}.difference(given)
    swaps = (key[:i] + key[i + 1] + key[i] + key[i + 2 :] for i in range(len(key[:20]) - 1))
    swapped = next((word for word in swaps if word in absent and len(word) > 3), None)
    meant = scoring_field(key) or near_miss(key, absent) or swapped
    return meant if meant and KEY_ALIASES.get(meant, meant) not in given else None


def _others_as_metadata(fields: dict[str, Any]) -> dict[str, Any]:
    others = {key: value for key, value in fields.items() if key not in _FIELDS}
    for key, value in others.items():
        if meant := field_meant(key, fields):
            raise InputError(
                f"unknown key {brief(key)}; did you mean {meant!r}? If not, put it under metadata"
            )
        is_negative = str(fields.get("weight")).startswith("-")
        if key.lower() in ("penalty", "is_penalty", "negative") and value and not is_negative:
            raise InputError(f"unknown key {brief(key)}; a penalty is written as a negative weight")
    given = fields.get("metadata") or {}
    ours = {key: value for key, value in fields.items() if key in _FIELDS}
    return {**ours, "metadata": {**others, **given} if isinstance(given, Mapping) else given}


def _described_levels(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Split levels that are given with their descriptions into our two fields."""
    values, descriptions = {}, dict(fields.get("level_descriptions") or {})
    for name, level in fields["levels"].items():
        values[name] = level
        if isinstance(level, Mapping):
            with located(f"level {brief(name)}"):
                validate_keys(level, ("value", "description"))
            values[name] = level.get("value")
            descriptions |= {name: level["description"]} if level.get("description") else {}
    return {"levels": values, "level_descriptions": descriptions}


def with_our_keys(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Rename other tools' keys, refusing two that mean the same."""
    renamed: dict[str, Any] = {}
    for key, value in fields.items():
        ours = KEY_ALIASES.get(key, str(key))
        if ours in renamed:
            raise InputError(f"{key!r} gives the {ours} a second time; keep one")
        renamed[ours] = value
    return renamed


def in_full(criterion: Criterion, *, levels: bool = True) -> str:
    """Its text and its description, and with `levels` what each of those means, a line each."""
    meanings = (f"{name}: {text}" for name, text in criterion.level_descriptions.items() if levels)
    return "\n".join(filter(None, [criterion.text, criterion.description, *meanings]))
