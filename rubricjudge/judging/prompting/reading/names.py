"""What a reply's keys, ids and labels name, however they are spelled."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

from rubricjudge.judging.prompting.reading.judged import words_of
from rubricjudge.judging.prompting.reading.loose_json import merged
from rubricjudge.model.criterion import Criterion

Fields = dict[str, Any]

_KEY_PREFIX = re.compile(r"^(?:my|final|revised|corrected|criterion(?=id$))+")
_TWO_WORD_KEYS = {"criteriamet": "criteria_met", "needsunreadable": "needs_unreadable"}
_ID_PREFIX = re.compile("^criterion ", re.IGNORECASE)
REASON_KEYS = ("reason", "reasoning", "explanation", "rationale", "gradingrationale")

_DRESS = " \t\r\n*_`\"'\u201c\u201d\u2018\u2019[]\u2705\u274c"
_SEPARATOR = re.compile(r"(?<=[^\W_])[\s_-]+(?=[^\W_])")
_SYNONYMS = {"true": "yes", "false": "no", "not met": "unmet", "notmet": "unmet"}
_MET_OR_UNMET = {"met": "met", "fully met": "met", "unmet": "unmet"}
_YES_OR_NO = {**_MET_OR_UNMET, "yes": "met", "no": "unmet"}
_PASS_OR_FAIL = {
    **dict.fromkeys(("pass", "passed", "satisfied"), "met"),
    **dict.fromkeys(("fail", "failed", "not satisfied", "unsatisfied"), "unmet"),
}
_NEGATION = re.compile(
    r"\b(?:no|not|never|none|nothing|neither|without|cannot|avoids?)\b|n['\u2019]t\b"
)


def spelled(value: object) -> str:
    """A JSON string, number or boolean as text. Anything else names nothing."""
    if isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return str(value) if isinstance(value, int | float) else ""


@lru_cache(maxsize=256)
def key_name(key: str) -> str:
    """`Final Verdict` is `verdict`, and `criteriaMet` is `criteria_met`."""
    name = _KEY_PREFIX.sub("", words_of(key).replace(" ", ""))
    return _TWO_WORD_KEYS.get(name, name)


def plain_keys(fields: Fields) -> Fields:
    """The same fields, each under its key's name."""
    names = _renamed(tuple(fields))
    return merged(list(zip(names, fields.values(), strict=True))) if names else fields


@lru_cache(maxsize=256)
def _renamed(keys: tuple[str, ...]) -> tuple[str, ...] | None:
    names = tuple(map(key_name, keys))
    return None if names == keys else names


def reason_in(fields: Fields) -> str | None:
    for key in REASON_KEYS:
        if isinstance(reason := fields.get(key), str) and reason.strip():
            return reason
    return None


def plain(value: object) -> str:
    """A name without its dress: `**Not_Met.**` is `unmet`. Signs stay, as in `A-` and `-1`."""
    return _undressed(spelled(value))


@lru_cache(maxsize=256)
def _undressed(name: str) -> str:
    bare = _SEPARATOR.sub(" ", name.casefold().lstrip(_DRESS).rstrip(f"{_DRESS}.!"))
    is_crossed_out = "\u274c" in name and bare in ("met", "yes", "true", "pass")
    return name if is_crossed_out else _SYNONYMS.get(bare, bare)


def label_of(value: object, criterion: Criterion) -> str | None:
    """The one label of the criterion's scale that a verdict's value can mean."""
    if isinstance(value, str) and value in criterion.scale:
        return value
    if isinstance(value, tuple) or (isinstance(value, list) and len(value) == 1):
        labels = {None if isinstance(item, list) else label_of(item, criterion) for item in value}
        return labels.pop() if len(labels) == 1 else None
    if criterion.levels:
        return Names(criterion.levels).find(value)
    return _binary_words(criterion, value).get(plain(value))


def _binary_words(criterion: Criterion, value: object) -> Mapping[str, str]:
    # Of something undesirable, "pass" or "true" may say that it is there, or that all is well.
    if criterion.weight <= 0:
        return _MET_OR_UNMET
    # To "Doesn't name a brand", "no" may mean "no, it doesn't".
    if words_of(spelled(value)) in ("yes", "no") and _NEGATION.search(criterion.text.casefold()):
        return _MET_OR_UNMET
    # A `when` is asked as a criterion that isn't required, and neither answer to it is a pass.
    return _YES_OR_NO | _PASS_OR_FAIL if criterion.required else _YES_OR_NO


def yes_or_no(value: object) -> str | None:
    """The label, where the prompt itself asked whether the criterion is met."""
    return _YES_OR_NO.get(plain(value))


class Names:
    """Finds one of some names by any spelling that fits no other."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = set(names)

    def find(self, value: object) -> str | None:
        if (name := spelled(value)) in self._names:
            return name
        folded, undressed = self._spellings
        found = folded.get(name.strip().casefold()) or undressed.get(plain(name))
        return found if isinstance(found, str) and name.strip() else None

    @cached_property
    def _spellings(self) -> tuple[Fields, Fields]:
        """Where two names share a spelling, it has a tuple of both."""
        folded = merged([(name.strip().casefold(), name) for name in self._names])
        return folded, merged([(plain(name), name) for name in self._names])


class Ids(Names):
    """The ids of the criteria that one call asked about."""

    def __init__(self, criteria: Sequence[Criterion]) -> None:
        super().__init__(criterion.id for criterion in criteria)
        self._criteria = criteria

    def find(self, value: object) -> str | None:
        if isinstance(value, str) and value in self._names:
            return value
        return super().find(value) or super().find(_ID_PREFIX.sub("", spelled(value)))

    def is_entry(self, key: str, value: object) -> bool:
        """Whether this is a verdict filed under an id, even one that wasn't asked."""
        if isinstance(value, dict):
            return "verdict" in plain_keys(value)
        return bool(self.find(key)) or plain(value) in self._labels

    @cached_property
    def _labels(self) -> set[str]:
        levels = (plain(name) for criterion in self._criteria for name in criterion.scale)
        return {*_YES_OR_NO, *_PASS_OR_FAIL, *levels} - {""}
