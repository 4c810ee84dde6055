"""What people thought of whole responses, where it stands in the tasks' own columns."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rubricjudge.formats.labels import labels_from_records
from rubricjudge.formats.layouts.columns import Columns
from rubricjudge.formats.layouts.task_labels import (
    COMMENT_COLUMNS,
    WHOLE_TASK_COLUMNS,
    bare_title,
    names_whole_task,
)
from rubricjudge.formats.layouts.wide_labels import criterion_columns, feedback_column
from rubricjudge.formats.readers.records import Record
from rubricjudge.formats.readers.scalars import is_blank, plain_key
from rubricjudge.model.base import brief
from rubricjudge.model.label import Label
from rubricjudge.model.task import Task

_LABEL_TITLES = ("label", "human_label")
FEEDBACK_TITLES = (*_LABEL_TITLES, *WHOLE_TASK_COLUMNS, *COMMENT_COLUMNS, "reason")


def ratings_in(tasks: Sequence[Task], columns: Columns | None = None) -> list[Label]:
    """Labels from metadata such as `rating` and `comment`, or from the `columns` that are mapped.

    A product's log has them beside each conversation, or in an object such as `feedback`.
    """
    columns = columns or {}
    mapped = {plain_key(str(column)) for column in columns.values()}
    rows = [dict(_feedback(task.metadata, mapped)) for task in tasks]
    titles = dict.fromkeys(title for row in rows for title in row)
    if "label" not in columns and not _holds_ratings(rows, list(filter(_names_a_rating, titles))):
        return []
    records = (
        Record({**titles, **row, "task_id": task.id, "sample": task.sample}, _place(task))
        for task, row in zip(tasks, rows, strict=True)
    )
    return labels_from_records(records, columns)


def _place(task: Task) -> str:
    return f"task {brief(task.name)}"


def _feedback(metadata: Mapping[str, Any], mapped: set[str]) -> Iterator[tuple[str, Any]]:
    for title, cell in metadata.items():
        if not isinstance(cell, Mapping):
            if plain_key(str(title)) in mapped or bare_title(str(title)) in FEEDBACK_TITLES:
                yield from [] if is_blank(cell) else [(str(title), cell)]
        elif any(name.partition(".")[0] == plain_key(str(title)) for name in mapped):
            yield str(title), cell
        elif names_whole_task(str(title)):
            yield from _feedback(cell, mapped)


def _names_a_rating(title: str) -> bool:
    return names_whole_task(title) or bare_title(title) in _LABEL_TITLES


def _holds_ratings(rows: Sequence[Mapping[str, Any]], titles: Sequence[str]) -> bool:
    """A column titled `feedback` may hold only remarks."""
    return bool(criterion_columns(rows, titles) or feedback_column(rows, titles))
