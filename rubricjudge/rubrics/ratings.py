"""What people thought of whole responses, where it stands in the tasks' own columns."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rubricjudge.formats.labels import labels_from_records
from rubricjudge.formats.layouts.cells import opened
from rubricjudge.formats.layouts.columns import ColumnMap, Columns, ignored_titles, only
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

_MAPPABLE = ("label", "reason", "rater")
_LABEL_TITLES = ("label", "human_label")
_COMMENT_TITLES = ("reason", *COMMENT_COLUMNS)
FEEDBACK_TITLES = (*_LABEL_TITLES, *WHOLE_TASK_COLUMNS, *_COMMENT_TITLES)


def ratings_in(tasks: Sequence[Task], columns: Columns | None = None) -> list[Label]:
    """Labels from metadata such as `rating` and `comment`, or from the `columns` that are mapped.

    A product's log has them beside each conversation, or in an object such as `feedback`. A comment
    that has no rating becomes a blank label.
    """
    columns = columns or {}
    rows = _rows(tasks, columns)
    titles = dict.fromkeys(title for row in rows for title in row)
    if "label" not in columns and not _holds_ratings(rows, list(filter(_names_a_rating, titles))):
        return []
    records = (
        Record({**titles, **row, "task_id": task.id, "sample": task.sample}, _place(task))
        for task, row in zip(tasks, rows, strict=True)
    )
    words = {key: value for key, value in columns.items() if key.startswith("label:")}
    labels = labels_from_records(records, words) if titles else []
    rated = {(label.task_id, label.sample) for label in labels}
    return labels + [
        Label(task.id, None, None, sample=task.sample, reason=comment)
        for task, row in zip(tasks, rows, strict=True)
        if (task.id, task.sample) not in rated and (comment := _comment(row))
    ]


def _rows(tasks: Sequence[Task], columns: Columns) -> list[dict[str, Any]]:
    """Each task's feedback, under titles that a labels table could have."""
    named = {key: column for key, column in only(columns, _MAPPABLE).items() if ":" not in key}
    # Most rows of a log have no feedback, so any one of them may lack a mapped column.
    mapped, ignored, rows = ColumnMap(named, optional=named), ignored_titles(columns), []
    for task in tasks:
        values, rest = mapped.split({**task.metadata, "metadata": task.metadata})
        row = dict(_feedback({k: v for k, v in rest.items() if plain_key(str(k)) not in ignored}))
        if "label" in named:
            row = {
                title: cell for title, cell in row.items() if bare_title(title) in _COMMENT_TITLES
            }
        rows.append({title: cell for title, cell in (row | values).items() if not is_blank(cell)})
    mapped.validate_found(named)
    return rows


def _feedback(cells: Mapping[str, Any], within: str = "") -> Iterator[tuple[str, Any]]:
    """The `text` within an object titled `feedback` is read as the column `feedback_text`."""
    for key, given in cells.items():
        title, cell = str(key), opened(given)
        if isinstance(cell, Mapping):
            yield from _feedback(cell, title) if names_whole_task(title) else ()
        elif not isinstance(cell, list):
            # An export that flattens the object has titles such as `feedback.score`.
            names = (title, f"{within}_{title}", title.replace(".", "_"))
            known = [name for name in names if bare_title(name) in FEEDBACK_TITLES]
            yield from ((name, cell) for name in known[:1])


def _comment(row: Mapping[str, Any]) -> str | None:
    return next(
        (str(cell) for title, cell in row.items() if bare_title(title) in _COMMENT_TITLES), None
    )


def _place(task: Task) -> str:
    return f"task {brief(task.name)}"


def _names_a_rating(title: str) -> bool:
    return names_whole_task(title) or bare_title(title) in _LABEL_TITLES


def _holds_ratings(rows: Sequence[Mapping[str, Any]], titles: Sequence[str]) -> bool:
    """A column titled `feedback` may hold only remarks."""
    return bool(criterion_columns(rows, titles) or feedback_column(rows, titles))
