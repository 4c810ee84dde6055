"""What a judge made of a whole task, to set beside labels on whole tasks."""

from collections.abc import Sequence
from typing import NamedTuple

from rubricjudge.audit.labels.join import Catalog, place_of
from rubricjudge.audit.labels.values import is_yes_or_no, squeezed
from rubricjudge.audit.labels.whole import TaskKey, read_task_labels
from rubricjudge.formats.layouts.task_labels import names_whole_task
from rubricjudge.formats.layouts.thumbs import thumb_of
from rubricjudge.formats.readers.scalars import is_blank
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade, can_pass, has_score, status_word
from rubricjudge.model.label import Label
from rubricjudge.scoring.rules import satisfied


class Outcome(NamedTuple):
    """`passed` and `score` are None if they are unknown, or if the task can have none.

    `why` names the criteria that the response fell short on, or is a table's own reason.
    """

    passed: bool | None = None
    score: float | None = None
    can_pass: bool = True
    has_score: bool = True
    why: str | None = None


def graded_outcome(grade: Grade) -> Outcome:
    faults = (
        f"{criterion.text} ({status_word(criterion, verdict)})"
        for criterion, verdict in zip(grade.task.rubric, grade.verdicts, strict=True)
        if satisfied(criterion, verdict) is False
    )
    why = "The answer is empty." if grade.task.is_empty else "; ".join(faults) or None
    passes, scored = can_pass(grade), has_score(grade)
    return Outcome(
        grade.passed if passes else None, grade.score if scored else None, passes, scored, why
    )


def may_be_whole(label: Label) -> bool:
    return is_blank(label.criterion) or names_whole_task(squeezed(label.criterion))


def is_of_whole_tasks(rows: Sequence[Label], labels: Sequence[Label]) -> bool:
    """Whether a judge's table, such as one of `task_id` and `score`, is all about whole tasks.

    If the labels have a column of the same title, it is a criterion, unless it holds thumbs.
    """
    if not rows or not all(map(may_be_whole, rows)) or not any(map(may_be_whole, labels)):
        return False
    names = {squeezed(row.criterion) for row in rows if not is_blank(row.criterion)}
    shared = [label for label in labels if squeezed(label.criterion) in names]
    thumbs = (each.label for each in (*rows, *shared) if thumb_of(each.label) is not None)
    return not shared or not all(map(is_yes_or_no, thumbs))


def stated_outcomes(
    rows: Sequence[Label], known: Sequence[Label], catalog: Catalog, warnings: list[str]
) -> dict[TaskKey, Outcome]:
    """A table's verdicts on whole tasks: pass or fail, or a score. `known` are the settled rows."""
    entries = [
        catalog.find_task(row) or catalog.entry(squeezed(row.task_id), row.sample) for row in rows
    ]
    said = read_task_labels(known, catalog)
    warnings += said.warnings
    passes = said.kind == "thumbs"
    outcomes = {(entry.id, entry.sample): Outcome(can_pass=passes) for entry in entries}
    for key, [(value, row), *others] in said.tasks.items():
        if any(other.value != value for other in others):
            raise InputError(
                f"{place_of(row)}: the judge has two different verdicts on this task; keep one, "
                "or tell them apart with a judge or a sample column"
            )
        score = value if row.probability is None else row.probability
        outcomes[key] = Outcome(value == 1 if passes else None, score, passes, why=row.reason)
    return outcomes
