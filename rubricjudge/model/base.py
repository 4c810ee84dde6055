"""What the models share: immutability, and validation errors that a person can act on."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from difflib import get_close_matches
from functools import cache
from itertools import islice
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from rubricjudge.display.text import truncated
from rubricjudge.model.errors import InputError

_SHOWN_CHARACTERS = 60


class Frozen(BaseModel):
    # Building validators on first use keeps them out of every command's start-up.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def unwritten(default: Any) -> Any:
    """A field that dumps leave out while it has its default.

    Ladders and worlds hash dumps into their logs' keys, so a field that is added to a stored model
    must be like this, or they would start again.
    """
    if isinstance(default, dict | list):
        return Field(default_factory=type(default), exclude_if=lambda value: not value)
    return Field(default=default, exclude_if=lambda value: value == default)


def has_later_fields(model: BaseModel) -> bool:
    """Whether any of its `unwritten` fields has a value to write."""
    return any(not is_default(getattr(model, name)) for name, is_default in _later(type(model)))


@cache
def _later(kind: type[BaseModel]) -> list[tuple[str, Callable[[Any], bool]]]:
    return [(name, f.exclude_if) for name, f in kind.model_fields.items() if f.exclude_if]


def validate_format(what: str, number: object, current: int) -> None:
    """Raise `InputError` unless `number` is `current`. A newer format's error says to upgrade."""
    if isinstance(number, int) and number > current:
        raise InputError(
            f"this {what} has format {number}, and this version reads format {current}; "
            "upgrade rubricjudge"
        )
    if number != current:
        raise InputError(f"a {what}'s format should be {current}, not {brief(number)}")


def number_as_text(value: object) -> object:
    """Make the ids 7, 7.0 and "7" the same id."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return str(value) if isinstance(value, int | float) and not isinstance(value, bool) else value


Name = Annotated[str, BeforeValidator(number_as_text)]


def brief(value: object) -> str:
    """A value as an error message shows it: quoted, escaped and short."""
    try:
        shown = repr(_start_of(value, iter(range(_SHOWN_CHARACTERS))))
    except (ValueError, RecursionError):  # an integer of thousands of digits, or a deep object
        shown = f"a huge {type(value).__name__}"
    return truncated(shown, _SHOWN_CHARACTERS)


def _start_of(value: Any, budget: Iterator[int]) -> Any:
    """A copy cut to what can be shown, as the whole may be huge, or too deep for `repr`."""
    if next(budget, None) is None:
        return None
    if isinstance(value, str):
        return value[:_SHOWN_CHARACTERS]
    if type(value) is dict:
        pairs = islice(value.items(), _SHOWN_CHARACTERS)
        return {key: _start_of(item, budget) for key, item in pairs}
    if type(value) in (list, tuple):
        return type(value)(_start_of(item, budget) for item in value[:_SHOWN_CHARACTERS])
    return value


def suggestion(wrong: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or all of them."""
    names = list(known)
    nearest = get_close_matches(wrong.strip().lower()[:1000], names, n=1)
    return f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(names)}"


def near_miss(key: str, known: Collection[str]) -> str | None:
    """The known key that this one is probably a misspelling of."""
    key = "_".join(key[:100].lower().replace("-", " ").split())
    alike = [name for name in known if len(name) > 3 and abs(len(name) - len(key)) <= 2]
    return next(iter(get_close_matches(key, alike, n=1, cutoff=0.8)), None)


def validate_keys(fields: Mapping[Any, Any], known: Iterable[str]) -> None:
    for key in fields:
        if key not in known:
            raise InputError(f"unknown key {brief(key)}; {suggestion(str(key), known)}")


def describe(error: ValidationError) -> str:
    """The first problem that pydantic found, in one line."""
    problem = error.errors(include_url=False)[0]
    place = ".".join(str(part) for part in problem["loc"])
    if problem["type"] == "value_error":
        return str(problem["ctx"]["error"])
    if problem["type"] == "missing":
        return f"{place} is missing"
    cause = problem["msg"].replace("Input should", "should", 1)
    return f"{place} {cause}, not {brief(problem['input'])}".lstrip()


class located:
    """Re-raise a validation error inside the block as an `InputError` that starts with `place`."""

    # A class, since this wraps every criterion read and `@contextmanager` is three times as slow.
    def __init__(self, place: str = "") -> None:
        self._place = place

    def __enter__(self) -> None: ...

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, ValidationError | InputError):
            cause = describe(error) if isinstance(error, ValidationError) else str(error)
            raise InputError(f"{self._place}: {cause}" if self._place else cause) from None
