"""Labels tables: a row for each rater's answer on one criterion of one task, or on all of them."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields
from functools import lru_cache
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
from rubricjudge.formats.layouts.task_labels import (
    COMMENT_COLUMNS,
    WHOLE_TASK_COLUMNS,
    bare_title,
    is_bookkeeping,
    may_name_criteria,
    names_whole_task,
    validate_no_hidden_criterion,
    validate_one_column_of_thumbs,
)
from rubricjudge.formats.layouts.wide_labels import criterion_columns, feedback_column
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
_REQUIRED = ("task_id", "label")
_OWN_COLUMNS = frozenset(_FIELDS).union(*_OTHER_NAMES.values())
LABEL_COLUMNS = _OWN_COLUMNS.union(WHOLE_TASK_COLUMNS)


def load_labels(
    path: str | Path, *, columns: Columns | None = None, encoding: str | None = None
) -> list[Label]:
    """Read a table with the columns `task_id`, `criterion`, `label` and, optionally, `rater`.

    In place of `criterion` and `label`, it may have a column for each criterion, titled by its id
    or its text. A label with no criterion is about its whole task: a thumb or a rating. So is one
    under a title such as `rating` or `thumbs`, which it keeps as its `criterion`, unless the judged
    rubric has a criterion of that name.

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
        from rubricjudge.audit import audit, load_labels

        labels = load_labels("clinic.csv", columns={"label": "Doctor's call"})
        print(audit("grades.jsonl", labels))
        ```
    """
    mapped = checked_columns(columns, (*_FIELDS, "ignore"))
    records = read_records(path, columns=LABEL_COLUMNS | titles_of(mapped), encoding=encoding)
    if not (given := labels_from_records(records, mapped)):
        raise InputError(f"{file_name(path)} holds no labels; fill in its label column")
    return given


def labels_from_records(records: Iterable[Record], columns: Columns) -> list[Label]:
    names = ColumnMap(only(columns, _FIELDS))
    rows = [_renamed(record, names) for record in records]
    labels = [_label(row) for row in _one_label_each(rows, ignored_titles(columns))]
    return [label for label in labels if label is not None]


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
    return Record(row, record.place, record.tabular)


def _one_label_each(records: list[Record], ignored: set[str]) -> Iterator[Record]:
    """Split up the rows of a table that has no criterion column, into one for each label."""
    rows = [record.data for record in records]
    titles = list(dict.fromkeys(title for row in rows for title in row))
    naming = [t for t in titles if plain_key(t) in ("criterion", *_OTHER_NAMES["criterion"])]
    if naming or not rows:
        _validate_criteria_named(records, naming)
        yield from records
        return
    with located(records[0].place):
        own, criteria = _layout(rows, [t for t in titles if plain_key(t) not in ignored])
    for record in records:
        shared = {field: record.data.get(title) for field, title in own.items()}
        if "label" in own:
            yield Record(shared, record.place)
        for title in criteria:
            row = shared | {"criterion": title, "label": record.data.get(title)}
            # A comment on the whole task is no reason for one criterion's label.
            if plain_key(own.get("reason", "")) != "reason" and not names_whole_task(title):
                row["reason"] = None
            yield Record(row, f"{record.place}, column {brief(title)}")


def _validate_criteria_named(records: list[Record], titles: list[str]) -> None:
    """In a sheet that names criteria, a blank one is likelier a slip, or means "as above"."""
    blank = (x for x in records if x.tabular and all(is_blank(x.data.get(t)) for t in titles))
    if first := next(filter(_label, blank), None):
        raise InputError(
            f"{first.place}: the criterion is blank; fill it in on every labelled row, and "
            "write overall for a label on the whole task"
        )


def _layout(rows: list[dict[str, Any]], titles: list[str]) -> tuple[dict[str, str], list[str]]:
    """The column of each of our fields, and those whose titles say what their labels are on."""
    plain = {plain_key(title): title for title in titles}
    own = {
        name: title
        for name, title in _columns(tuple(titles), ("task_id",)).items()
        if name != "label"
    }
    # A `status` beside other columns is likelier the row's own than a label.
    named = (plain[name] for name in ("label", "human_label", "verdict") if name in plain)
    rest = [t for t in titles if plain_key(t) not in _OWN_COLUMNS]
    if label := next(named, None) or feedback_column(rows, rest):
        own["label"] = label
        rest = [title for title in rest if title != label]
    criteria = criterion_columns(rows, rest)
    whole = [title for title in criteria if names_whole_task(title)]
    if not (label or criteria):
        raise InputError(
            f"there is no criterion or label column among {brief(titles)}; name them with --map "
            "criterion=COLUMN and --map label=COLUMN, or give each criterion a column of its own"
        )
    if label or whole:
        validate_one_column_of_thumbs([] if label else rest)
        bare = {bare_title(title): title for title in rest if title not in whole}
        comments = [bare[name] for name in COMMENT_COLUMNS if name in bare]
        criteria = [title for title in criteria if title not in comments]
        own = ({"reason": comments[0]} if comments else {}) | own
        unknown = [t for t in rest if t not in (*whole, *comments) and not is_bookkeeping(t)]
        validate_no_hidden_criterion(
            rows, own, [t for t in unknown if label or may_name_criteria(t)]
        )
    return own, criteria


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
        values.setdefault("criterion", values.get("criterion_text"))
        return Label(**values, place=record.place)


@lru_cache(maxsize=64)
def _columns(titles: tuple[str, ...], required: tuple[str, ...] = _REQUIRED) -> Mapping[str, str]:
    """Map each field of `Label` to the title of its column."""
    plain = {plain_key(title): title for title in titles}
    if len(plain) < len(titles):
        raise InputError(f"two of the columns {brief(list(titles))} have one name; rename one")
    columns = {}
    for name in _FIELDS:
        candidates = (name, *_OTHER_NAMES.get(name, ()))
        if title := next((plain[each] for each in candidates if each in plain), None):
            columns[name] = title
        elif name in required:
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
