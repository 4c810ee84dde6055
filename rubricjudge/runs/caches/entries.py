"""The kinds of answer that a cache holds, and one of them as a line of an export."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import NonNegativeFloat, field_validator

from rubricjudge.backends.cache import CacheChoice, folder_of
from rubricjudge.formats.writing import encode_line
from rubricjudge.model.base import Frozen, brief, located, validate_format
from rubricjudge.model.errors import InputError
from rubricjudge.model.usage import Usage
from rubricjudge.model.verdict import Verdict

FORMAT = 1  # of an export's lines

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

CONFLICT_MARKER = re.compile(r"(<{7}|={7}|>{7}|\|{7})(\s|$)")
DAMAGED = "damaged in the cache that it is from"

_KEY = re.compile(r"[0-9a-f]{64}")
_AROUND_THE_ANSWER = ("format", "key", "model", "record")


class _StoredVerdict(Frozen):
    verdict: Verdict
    usage: Usage
    precision: str | None = None

    @field_validator("verdict", mode="before")
    @classmethod
    def _with_an_id(cls, verdict: object) -> object:
        return {**verdict, "id": ""} if isinstance(verdict, Mapping) else verdict

    @field_validator("verdict")
    @classmethod
    def _is_known(cls, verdict: Verdict) -> Verdict:
        if verdict.value is None:
            raise InputError(f"a cache holds only verdicts that are known, not {verdict.status}")
        return verdict


class _StoredResponse(Frozen):
    response: str | list[dict[str, Any]]
    cost: NonNegativeFloat | None = None


class _StoredWriting(Frozen):
    reply: dict[str, Any]
    cost: NonNegativeFloat | None = None


class _StoredDiagnosis(Frozen):
    diagnosis: str
    usage: Usage


class _StoredStates(Frozen):
    chances: list[float]
    states: dict[str, str]
    usage: Usage
    precision: str | None = None


# By the field that holds the answer itself. The others say what it cost, and in which precision.
_KINDS: dict[str, type[Frozen]] = {
    "verdict": _StoredVerdict,
    "response": _StoredResponse,
    "reply": _StoredWriting,
    "diagnosis": _StoredDiagnosis,
    "states": _StoredStates,
}


@dataclass(frozen=True)
class Entry:
    """A valid answer. `fields` are as a cache stores them, and `record` is of its calls."""

    key: str
    model: str
    fields: dict[str, Any]
    record: Any = field(default=None, repr=False)

    @classmethod
    def of(cls, model: object, stored: Mapping[str, Any]) -> "Entry":
        """Raises `InputError` unless it is valid. Equal answers get equal `fields`."""
        key = stored.get("key")
        if not (isinstance(key, str) and _KEY.fullmatch(key)):
            raise InputError(f"key should be 64 hexadecimal digits, not {brief(key)}")
        if not isinstance(model, str):
            raise InputError(f"model should be a model's name, not {brief(model)}")
        given = {name: value for name, value in stored.items() if name not in _AROUND_THE_ANSWER}
        if (kind := next((_KINDS[name] for name in given if name in _KINDS), None)) is None:
            raise InputError(f"it holds no answer, which is one of {', '.join(_KINDS)}")
        with located():
            valid = kind.model_validate(given)
        fields = valid.model_dump(exclude={"verdict": {"id"}}, exclude_defaults=True)
        return cls(key, model, fields, stored.get("record"))

    @classmethod
    def if_sound(cls, model: object, stored: Mapping[str, Any] | None) -> "Entry | None":
        try:
            return cls.of(model, stored) if stored else None
        except InputError:
            return None

    @classmethod
    def of_line(cls, row: Mapping[str, Any]) -> "Entry":
        validate_format("cache export", row.get("format"), FORMAT)
        try:
            return replace(cls.of(row.get("model"), row), record=None)
        except InputError as error:
            raise InputError(f"{error}; remove the line, or export the cache again") from None

    def as_line(self) -> bytes:
        return encode_line({"format": FORMAT, "key": self.key, "model": self.model, **self.fields})

    def agrees_with(self, other: "Entry") -> bool:
        """Whether the two hold the same answer, whatever each one cost."""
        return all(self.fields.get(name) == other.fields.get(name) for name in _KINDS)


def is_export_line(row: object) -> bool:
    return isinstance(row, Mapping) and "format" in row and "key" in row


def cache_folder(choice: CacheChoice) -> Path:
    if (folder := folder_of(choice)) is None:
        raise InputError("cache should be a cache's folder, or True for the default one")
    return folder.expanduser()


def as_paths(given: Paths, name: str) -> list[Path]:
    is_many = isinstance(given, Iterable) and not isinstance(given, str)
    listed: list[Any] = [*given] if is_many else [given]  # type: ignore[misc]
    for each in listed:
        if not isinstance(each, str | os.PathLike):
            kind = type(each).__name__
            raise InputError(f"{name} should be paths, not a {kind}; save_grades writes a file")
    return [Path(each).expanduser() for each in listed]
