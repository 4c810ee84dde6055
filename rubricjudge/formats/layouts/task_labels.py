"""Labels for a whole task, as a product's feedback export has them: no column names a criterion."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from rubricjudge.formats.readers.scalars import is_blank, plain_key
from rubricjudge.model.base import brief
from rubricjudge.model.errors import InputError

_KINDS = ("thumbs", "thumb", "thumbs_up", "vote", "liked", "feedback", "rating", "stars", "score")
# Likeliest first. A criterion may have one of these names too, which only its rubric can tell.
WHOLE_TASK_COLUMNS = (
    *(f"{whose}{kind}" for kind in _KINDS for whose in ("", "user_", "human_")),
    *("feedback_score", "feedback_value", "feedback_type", "overall_rating", "overall_score"),
    *("overall", "helpful", "passed", "pass"),
)
_AMBIGUOUS = ("label", "score", "helpful", "passed", "pass")
COMMENT_COLUMNS = (
    *("comment", "comments", "user_comment", "feedback_text", "feedback_comment", "feedback"),
    *("user_feedback", "note", "notes", "remark", "remarks", "explanation", "rationale"),
    *("justification", "critique", "why"),
)
# Who gave a label, and when.
_BOOKKEEPING = re.compile(
    r"(user|reviewer|author|customer|session|trace|feedback)_?(id|name|email)?|email|id"
    r"|timestamp|date|time|datetime|(created|updated|submitted)_?(at|on)?"
)
_NAMES_CRITERIA = re.compile(
    r"(crit\w*|rubric|check|dimension|aspect|metric|question|requirement)(_?(id|name|item|text))?"
    r"|name|key|item"
)


def bare_title(title: str) -> str:
    """`Rating (1-5)` is `rating`, and `Thumbs up?` is `thumbs_up`."""
    return plain_key(re.sub(r"\([^()]*\)$", "", title.rstrip(" ?:")).rstrip(" ?"))


def names_whole_task(name: str) -> bool:
    return bare_title(name) in WHOLE_TASK_COLUMNS


def may_be_on_a_criterion(name: str | None) -> bool:
    """Whether labels on a criterion are often under this title too, or under none."""
    return bare_title(name or "label").removeprefix("human_") in _AMBIGUOUS


def is_bookkeeping(title: str) -> bool:
    return bool(_BOOKKEEPING.fullmatch(plain_key(title)))


def may_name_criteria(title: str) -> bool:
    """Beside a `score`, any other column may be a criterion's own, and so differ between raters."""
    return bool(_NAMES_CRITERIA.fullmatch(plain_key(title)))


def validate_one_column_of_thumbs(titles: Collection[str]) -> None:
    """Beside `thumbs_down`, a 0 under `thumbs_up` may mean no vote, and a 3 is no rating."""
    if {"thumbs_up", "thumbs_down"} <= set(map(bare_title, titles)):
        raise InputError(
            "thumbs up and thumbs down have a column each; put them in one column, with a row for "
            "each vote, or choose one with --map label=COLUMN"
        )


def validate_no_hidden_criterion(
    rows: Sequence[Mapping[str, Any]], own: Mapping[str, str], candidates: Collection[str]
) -> None:
    """Refuse a table whose rows for one task differ in a column that may name the criterion.

    Its labels would otherwise pass for several raters' views of the whole task. `own` has the
    column of each of our fields.
    """
    keys = [own[field] for field in ("task_id", "sample", "rater") if field in own]
    for title in candidates:
        seen: dict[tuple[str, ...], str] = {}
        for row in rows:
            cell, task = row.get(title), tuple(str(row.get(key)) for key in keys)
            if not is_blank(cell) and seen.setdefault(task, str(cell)) != str(cell):
                raise InputError(
                    f"there is no criterion column, and task {brief(task[0])} has rows that differ "
                    f"in {brief(title)}. Name that column with --map criterion=COLUMN or --map "
                    "rater=COLUMN; or, if each label is about a whole task, --map ignore=COLUMN"
                )
