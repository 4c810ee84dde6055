"""What kept a task from full marks, in words. Markdown and JUnit reports both list these."""

from typing import NamedTuple

from rubricjudge.display.text import span
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.grade import Grade, has_score, probability_words, status_word
from rubricjudge.model.verdict import Verdict
from rubricjudge.scoring.grouping import titles
from rubricjudge.scoring.rules import satisfied

EMPTY_ANSWER = "The answer is empty, so it fails with nothing judged."


class Shortfall(NamedTuple):
    """A criterion that didn't hold, or of which that isn't known."""

    id: str
    title: str
    status: str
    reason: str
    is_known: bool
    is_required: bool


def shortfalls(grade: Grade) -> list[Shortfall]:
    """Required ones come first, and then known before unknown. An empty answer has none."""
    rubric = grade.task.rubric
    found = [
        Shortfall(
            criterion.id,
            title,
            status_word(criterion, verdict) + ", optional" * (not criterion.required),
            _reason(criterion, verdict),
            is_known=held is False and verdict.status != "error",
            is_required=criterion.required,
        )
        for title, criterion, verdict in zip(titles(rubric), rubric, grade.verdicts, strict=True)
        if not grade.task.is_empty and not (held := satisfied(criterion, verdict))
    ]
    return sorted(found, key=lambda each: (not each.is_required, not each.is_known))


def score_words(grade: Grade) -> str:
    return f"score {span(grade.bounds)}" if has_score(grade) else "no score"


def _reason(criterion: Criterion, verdict: Verdict) -> str:
    if verdict.error:
        return f"{verdict.error.kind}: {verdict.error.message}"
    parts = [f"Level {verdict.level}."] if verdict.level else []
    if verdict.probability is not None:
        parts.append(f"{probability_words(criterion, verdict.probability)}.")
    if verdict.reason:
        parts.append("Written afterwards: " * verdict.post_hoc + verdict.reason.strip())
    return " ".join(parts)
