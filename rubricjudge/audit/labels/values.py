"""A label as someone typed it, read as a value in 0..1."""

from contextlib import suppress
from math import isfinite
from unicodedata import normalize

from rubricjudge.formats.readers.scalars import is_ambiguous_number
from rubricjudge.model.base import brief
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.errors import InputError

PASS_OR_FAIL = {"pass": 1.0, "passed": 1.0, "fail": 0.0, "failed": 0.0}
_WORDS = {
    **dict.fromkeys(("met", "yes", "y", "true", "t"), 1.0),
    **dict.fromkeys(("unmet", "not met", "not_met", "no", "n", "false", "f"), 0.0),
    **PASS_OR_FAIL,
}
_NOT_APPLICABLE = ("n/a", "na", "n.a.", "not applicable", "not_applicable")


def squeezed(text: object) -> str:
    """As text without outer or repeated whitespace, so that 7, 7.0 and " 7" are the same."""
    if isinstance(text, float) and text.is_integer():
        text = int(text)
    return " ".join(normalize("NFC", str(text)).split())  # macOS may save "é" as two characters


def word_of(label: object) -> str:
    return squeezed(label).casefold()


def level_value(label: object, criterion: Criterion) -> float | None:
    levels = criterion.levels or {}
    return next((value for name, value in levels.items() if word_of(name) == word_of(label)), None)


def says_not_applicable(label: object, criterion: Criterion | None = None) -> bool:
    """Whether a label is `n/a`, or the criterion's own word for that, and no level's name."""
    if criterion is None:
        return word_of(label) in _NOT_APPLICABLE
    own = word_of(criterion.metadata.get("not_applicable", "n/a"))
    return word_of(label) in (*_NOT_APPLICABLE, own) and level_value(label, criterion) is None


def is_yes_or_no(label: object) -> bool:
    return word_of(label) in _WORDS


def number_of(label: object) -> float | None:
    """A label that is a finite number, with a decimal point or comma."""
    word = word_of(label).replace("\u2212", "-")
    with suppress(ValueError):
        number = float(word.replace(",", "."))
        if isfinite(number) and not ("," in word and is_ambiguous_number(word)):
            return number
    return None


def read_answers(label: object, criterion: Criterion) -> list[tuple[str, float]]:
    """What a label says, by id: whether the criterion applies, if it has a condition; its value."""
    if criterion.when is None:
        return [(criterion.id, read_value(label, criterion))]
    if says_not_applicable(label, criterion):
        return [(condition_id(criterion.id), 0.0)]
    return [(condition_id(criterion.id), 1.0), (criterion.id, read_value(label, criterion))]


def condition_id(criterion_id: str) -> str:
    """A condition is a question of its own to the judge, so an audit makes it a pair of its own."""
    return f"{criterion_id} (applies)"


def read_value(label: object, criterion: Criterion) -> float:
    """A label's value in 0..1. Level names are tried first, so on a 1 to 5 scale, `1` is worst."""
    if (level := level_value(label, criterion)) is not None:
        return level
    word = word_of(label)
    if word in _WORDS:
        return _WORDS[word]
    if (number := number_of(label)) is not None and 0 <= number <= 1:
        return number
    if word in _NOT_APPLICABLE:
        raise InputError(
            f"the label {brief(label)} is only for a criterion with a condition; "
            "give the criterion a `when`, or leave the label blank"
        )
    levels = f"a level ({', '.join(criterion.levels)}), " if criterion.levels else ""
    raise InputError(
        f"can't read the label {brief(label)}; write {levels}met or unmet, yes or no, "
        "or a number from 0 to 1, or leave it blank"
    )
