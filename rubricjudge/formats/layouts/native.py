"""Our own format, which the other formats' rows are first turned into."""

from collections.abc import Collection, Mapping
from typing import Any

from rubricjudge.formats.layouts.criteria import GuidedRubric, parse_rubric
from rubricjudge.formats.layouts.file_paths import WORKING_FOLDER, FilePaths
from rubricjudge.formats.layouts.shown import SHOWN_NAMES, ShownColumns
from rubricjudge.formats.readers.records import as_object
from rubricjudge.formats.readers.scalars import is_blank, plain_key, typed
from rubricjudge.model.base import brief, near_miss
from rubricjudge.model.chat.shapes import split_final_answer
from rubricjudge.model.errors import InputError
from rubricjudge.model.task import NO_TURNS, Task

ID_KEYS = ("id", "prompt_id", "task_id")

_ALIASES = {"rubrics": "rubric", "criteria": "rubric", "messages": "prompt"}
# `context` and `tools` stay in metadata too, so they are read along with the row's other columns.
_FIELDS = frozenset(Task.model_fields.keys() - {"context", "tools"})
TASK_KEYS = _FIELDS | {*_ALIASES}
_KNOWN = TASK_KEYS | {*ID_KEYS}


def build_task(
    row: Mapping[str, Any],
    position: int,
    shared: GuidedRubric | None = None,
    paths: FilePaths = WORKING_FOLDER,
    shown: ShownColumns | None = None,
) -> Task:
    """The task in a row. `shared` takes the place of the row's own rubric."""
    row = with_plain_keys(row, _KNOWN)
    fields = _our_fields(row)
    extras = {key: value for key, value in row.items() if key not in TASK_KEYS}
    _validate_spelling(extras, {_ALIASES.get(key, key) for key in row})
    id = next((row[key] for key in ID_KEYS if not is_blank(row.get(key))), position)
    fields["id"] = id.strip() if isinstance(id, str) else id
    fields["metadata"] = _metadata(fields.get("metadata", {}), extras)
    if "messages" in row and "response" not in row:
        fields["prompt"], fields["response"] = split_final_answer(row["messages"])
    shown = shown or ShownColumns()
    fields |= shown.fields(row, fields.get("prompt"))
    if isinstance(fields.get("response"), str) and "response_turns" not in fields:
        fields["response"] = shown.with_calls(row, fields["response"])
    if "generation_error" in fields:
        fields["response"] = None
    if shared is None and "rubric" not in fields:
        raise InputError(
            "there is no rubric; add one, name its column with --map rubric=COLUMN "
            "(--map criterion=COLUMN if each row is one criterion), "
            "give every row one with --rubric FILE, or have  rubricjudge rubric draft  write one"
        )
    fields["rubric"], guidelines = shared or parse_rubric(fields["rubric"])
    fields.setdefault("guidelines", guidelines)
    return paths.settled(Task(**fields))


def with_plain_keys(row: Mapping[str, Any], known: Collection[str]) -> dict[str, Any]:
    """Read `Response ` as `response`. Keys that aren't `known` stay as they were typed."""
    renamed: dict[str, Any] = {}
    for key, value in row.items():
        plain = key if key in known or plain_key(key) not in known else plain_key(key)
        if plain in renamed:
            raise InputError(f"{brief(key)} gives the {plain} a second time; keep one")
        renamed[plain] = value
    return renamed


def whole_number_as_text(value: Any) -> Any:
    """Exporters write the answer "42" as a number. A float may have lost digits, so it stays."""
    return str(value) if type(value) is int else value


def _our_fields(row: Mapping[str, Any]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in row.items():
        if key not in TASK_KEYS or value is None:
            continue
        ours = _ALIASES.get(key, key)
        if ours in fields:
            raise InputError(f"{key!r} gives the {ours} a second time; keep one")
        if ours in ("prompt", "response", "reference"):
            fields[ours] = whole_number_as_text(value)
        elif ours == "guidelines" and isinstance(value, list):
            fields[ours] = "\n".join(map(str, value)) or None
        elif not is_blank(value):
            fields[ours] = value
    return fields


def _validate_spelling(extras: Collection[str], given: set[str]) -> None:
    absent = _FIELDS - {*given, *NO_TURNS} if extras else ()
    for key in extras:
        meant = near_miss(key, absent)
        if meant:
            raise InputError(
                f"unknown key {brief(key)}; did you mean {meant!r}? If not, put it under metadata"
            )


def _metadata(given: object, extras: Mapping[str, Any]) -> Any:
    metadata = as_object(given, "metadata")
    extras = {key: value for key, value in extras.items() if value is not None}
    # A file of ours has these fields beside the columns that they were first read from.
    for field in {SHOWN_NAMES.get(plain_key(str(key))) for key in metadata} & extras.keys():
        del extras[str(field)]
    for key in extras.keys() & metadata.keys():
        if typed(extras[key]) != typed(metadata[key]):
            raise InputError(f"{brief(key)} has another value inside metadata; keep one")
    return typed(metadata | extras)
