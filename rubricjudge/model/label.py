"""One rater's answer on one criterion of one task, or on a whole task."""

from dataclasses import KW_ONLY, dataclass, field

from rubricjudge.model.hashing import short_hash
from rubricjudge.model.task import Task


@dataclass(frozen=True, slots=True)
class Label:
    """One rater's answer on one criterion of one task, or on a whole task: a row of a table.

    Another tool's verdicts can be audited in the same form, with the judge's name as `rater`.

    Attributes:
        task_id: The task's id.
        criterion: The criterion's id or its text, or None for a label on the whole task.
        label: A bool, a value in 0..1, a word such as `yes` or `unmet`, or a level's name. None is
            no label. On a penalty, met means that the bad thing happened. On a whole task: a thumb,
            such as `up`, `bad`, True or -1; or a rating, of which a higher one is better.
        rater: Who gave it. Labels without one count as one rater each.
        sample: Which response it is about, if the task has several.
        group: The group that its task counts in for intervals, if the task has none of its own.
        probability: For a judge's verdict, its probability that the criterion is met.
        reason: The rater's explanation, which is shown beside a disagreement.
        response_hash: A hash of the response that the rater saw. A label about another response is
            refused.
        criterion_text: The wording that the rater saw. A label about another wording is refused.
        draw: How its task was sampled, as `rubricjudge label` records it.
        model: Whose response it is about, where several models or runs share the task's id.
        place: Where it was read from, for error messages.

    Example:
        ```python
        from rubricjudge.audit import Label

        labels = [Label("task-1", "c1", True, "ana"), Label("task-1", "States the dose", "no")]
        thumbs = [Label("task-1", None, "down", reason="Too vague")]
        ```
    """

    task_id: str
    criterion: str | None
    label: str | bool | float | None
    rater: str | None = None
    _: KW_ONLY
    sample: int | None = None
    group: str | None = None
    probability: float | None = None
    reason: str | None = None
    response_hash: str | None = None
    criterion_text: str | None = None
    draw: str | None = None
    model: str | None = None
    place: str = field(default="", compare=False, repr=False)


def response_hash(task: Task) -> str:
    return short_hash(task.response or "")
