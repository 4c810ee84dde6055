"""Labels with a column for each criterion, as a survey or a spreadsheet has them."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from rubricjudge.formats.layouts.thumbs import thumb_of
from rubricjudge.formats.readers.scalars import is_blank, is_prose, plain_key

# Columns that such tables carry for the rater to read, or that their tools add.
_NEVER_CRITERIA = (
    *("prompt", "question", "input", "response", "answer", "output", "text", "reference"),
    *("model", "timestamp", "date", "comment", "comments", "note", "notes", "format"),
    *("remark", "remarks", "feedback", "explanation", "rationale", "justification"),
    *("user_id", "session_id", "trace_id", "conversation_id", "message_id", "feedback_id"),
    *("created_at", "updated_at", "user_comment", "feedback_text", "feedback_comment"),
)
_RATING = re.compile(r"\s*[-+]?\d[\d.,/]*\s*")


def criterion_columns(rows: Sequence[Mapping[str, Any]], titles: Sequence[str]) -> list[str]:
    """Those of `titles` whose columns hold labels."""
    return [
        title
        for title in titles
        if plain_key(title) not in _NEVER_CRITERIA and _holds_labels(_cells(rows, title))
    ]


def feedback_column(rows: Sequence[Mapping[str, Any]], titles: Sequence[str]) -> str | None:
    """The column titled `feedback`, if it holds thumbs or ratings and not remarks.

    Beside other labels, a remark such as "good" is common, so then every cell must be a label.
    """
    title = next((title for title in titles if plain_key(title) == "feedback"), None)
    if title is None:
        return None
    cells = _cells(rows, title)
    labels = sum(thumb_of(cell) is not None or bool(_RATING.fullmatch(str(cell))) for cell in cells)
    is_alone = not criterion_columns(rows, titles)
    return title if labels and (labels == len(cells) or is_alone) else None


def _cells(rows: Sequence[Mapping[str, Any]], title: str) -> list[object]:
    return [row[title] for row in rows if not is_blank(row.get(title))]


def _holds_labels(cells: Sequence[object]) -> bool:
    """A stray remark among labels is refused later, by its place. It doesn't hide the column."""
    return sum(map(_is_no_label, cells)) * 2 < len(cells)


def _is_no_label(cell: object) -> bool:
    return isinstance(cell, list | dict) or (is_prose(cell) and len(str(cell).split()) > 3)
