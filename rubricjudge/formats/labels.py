"""Labels tables: a row for each rater's answer on one criterion of one task, or on all of them."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

from rubricjudge.formats.layouts.columns import (
    ColumnMap,
    Columns,
    checked_columns,
    ignored_titles,
    only,
    titles_of,
)
from rubricjudge.formats.layouts.wide_labels import criterion_columns
from rubricjudge.formats.readers.records import Record, as_object, read_records
from rubricjudge.formats.readers.scalars import is_blank, plain_key
from rubricjudge.formats.readers.text import file_name
from rubricjudge.formats.writing import encode_line, replacing
from rubricjudge.model.base import brief, located, number_as_text
from rubricjudge.model.errors import InputError
from rubricjudge.model.label import Label

FORMAT = 1  # A row with no `format` field has this one.

_FIELDS = tuple(field.name for field in fields(Label) if field.name != "place")
# What else a column may be called, likeliest first. Our own name always wins.
_OTHER_NAMES = {
    "task_id": ("task", "prompt_id", "id", "text_id", "item_id", "example_id", "question_id"),
    "criterion": ("criterion_id", "criteria", "criterion_text"),
    "label": ("human_label", "verdict", "status"),
    "rater": ("rater_id", "annotator", "annotator_id", "judge"),
}
_REQUIRED = ("task_id", "criterion", "label")
LABEL_COLUMNS = frozenset(_FIELDS).union(*_OTHER_NAMES.values())


def load_labels(
    path: str | Path, *, columns: Columns | None = None, encoding: str | None = None
) -> list[Label]:
    """Read a table with the columns `task_id`, `criterion`, `label` and, optionally, `rater`.

    In place of `criterion` and `label`, it may have a column for each criterion, titled by its id
    or its text.

    Args:
        path: A CSV, JSONL, xlsx or Parquet file.
        columns: The column that holds each field, as in `{"label": "Doctor's call"}`.
            `{"ignore": "a,b"}` names columns that are no criteria.
        encoding: The encoding of the file if it isn't UTF-8, such as `"cp1250"`. By default it
            is guessed, and a warning is logged. UTF-8, UTF-16 and UTF-32 are still recognised.

    Returns:
        The labels, in order. Blank ones are left out.

    Raises:
        InputError: The file can't be read, has a bad row or holds no labels, or the encoding is
            unknown. The message names the file, the line and the cause.

    Example:
        ```python
        labels = load_labels("labels.csv", columns={"label": "Doctor's call"})
        print(audit("grades.jsonl", labels))
        ```
    """
    mapped = checked_columns(columns, (*_FIELDS, "ignore"))
    names = ColumnMap(only(mapped, _FIELDS))
    records = read_records(path, columns=LABEL_COLUMNS | titles_of(columns), encoding=encoding)
    rows = (_renamed(record, names) for record in records)
    labels = [_label(row) for row in _one_label_each(rows, ignored_titles(mapped))]
    given = [label for label in labels if label is not None]
    if not given:
        raise InputError(f"{file_name(path)} holds no labels; fill in its label column")
    return given


def save_labels(labels: Iterable[Label], path: str | Path) -> None:
    with replacing(path) as file:
        for label in labels:
            row = {name: getattr(label, name) for name in _FIELDS}
            file.write(encode_line({k: v for k, v in row.items() if v is not None or k == "label"}))


def _renamed(record: Record, names: ColumnMap) -> Record:
    with located(record.place):
        mapped, rest = names.split(as_object(record.data, "a label"))
        # In a table, `format` is the user's own column and not our version number.
        if type(number := rest.get("format")) is int and number > FORMAT and not record.tabular:
            raise InputError(f"these labels have format {number}; upgrade rubricjudge")
    row = {key: cell for key, cell in rest.items() if plain_key(key) not in mapped} | mapped
    return Record(row, record.place)


def _one_label_each(rows: Iterator[Record], ignored: set[str]) -> Iterator[Record]:
    """Split up the rows of a table that has a column for each criterion."""
    first = list(islice(rows, 1))
    titles = {plain_key(title) for record in first for title in record.data}
    long_form = (*_OTHER_NAMES["criterion"], "criterion", "human_label", "verdict", "label")
    if not first or not titles.isdisjoint(long_form):
        yield from chain(first, rows)
        return
    records = [*first, *rows]
    every = dict.fromkeys(title for record in records for title in record.data)
    with located(first[0].place):
        own = _columns((*every, "criterion", "label"))
        others = {*own.values(), *(t for t in every if plain_key(t) in ignored | LABEL_COLUMNS)}
        criteria = criterion_columns([record.data for record in records], others)
    for record in records:
        shared = {field: record.data.get(title) for field, title in own.items()}
        for title in criteria:
            row = shared | {"criterion": title, "label": record.data.get(title)}
            yield Record(row, f"{record.place}, column {brief(title)}")


def _label(record: Record) -> Label | None:
    row = record.data
    with located(record.place):
        cells = {name: row[title] for name, title in _columns(tuple(row)).items()}
        given = {name: cell for name, cell in cells.items() if not is_blank(cell)}
        if "label" not in given:
            return None
        for name in _REQUIRED:
            if name not in given:
                raise InputError(f"the {name} is blank; fill it in on every labelled row")
        values: dict[str, Any] = {name: _value(name, cell) for name, cell in given.items()}
        return Label(**values, place=record.place)


@lru_cache(maxsize=64)
def _columns(titles: tuple[str, ...]) -> Mapping[str, str]:
    """Map each field of `Label` to the title of its column."""
    plain = {plain_key(title): title for title in titles}
    if len(plain) < len(titles):
        raise InputError(f"two of the columns {brief(list(titles))} have one name; rename one")
    columns = {}
    for name in _FIELDS:
        candidates = (name, *_OTHER_NAMES.get(name, ()))
        if title := next((plain[each] for each in candidates if each in plain), None):
            columns[name] = title
        elif name in _REQUIRED:
            raise InputError(
                f"there is no {name} column among {brief(list(titles))}; "
                f"add one, or name it with --map {name}=COLUMN"
            )
    return columns


def _value(name: str, cell: object) -> object:
    if name == "model" and isinstance(cell, dict | list):  # another tool's settings, and no name
        return None
    if not isinstance(cell, str | int | float):
        raise InputError(f"the {name} should be text or a number, not {brief(cell)}")
    if name == "label":
        return cell.strip() if isinstance(cell, str) else cell
    if name not in ("sample", "probability"):
        text = str(number_as_text(cell))
        return text if name in ("reason", "criterion_text") else text.strip()
    try:
        number = float(str(cell).replace(",", "."))
    except ValueError:
        number = math.nan
    if name == "sample" and number.is_integer():
        return int(number)
    if name == "probability" and 0 <= number <= 1:
        return number
    wanted = "a whole number" if name == "sample" else "from 0 to 1"
    raise InputError(f"the {name} should be {wanted}, not {brief(cell)}")
