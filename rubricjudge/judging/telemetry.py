"""A span for each task's grading and an event for each verdict, when OpenTelemetry is set up."""

from collections.abc import Awaitable, Callable
from functools import partial

from rubricjudge.backends.telemetry import content, signals
from rubricjudge.backends.telemetry.signals import Attributes
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.grade import Grade
from rubricjudge.model.task import Task
from rubricjudge.model.verdict import Verdict


async def traced(grade_task: Callable[[Task], Awaitable[Grade]], task: Task) -> Grade:
    """The caller's span is the parent, because a job on our loop inherits its caller's context."""
    if not signals.is_set_up():
        return await grade_task(task)
    with signals.span("grade", lambda: {"rubricjudge.task.id": task.id}) as span:
        try:
            grade = await grade_task(task)
        except Exception as error:
            span.describe(partial(_of_exception, error))
            raise
        span.describe(lambda: _of_grade(grade))
        for criterion, verdict in zip(grade.task.rubric, grade.verdicts, strict=True):
            span.event("gen_ai.evaluation.result", partial(_of_verdict, grade, criterion, verdict))
        return grade


def _of_exception(error: Exception) -> Attributes:
    return {"error.type": type(error).__name__}


def _of_grade(grade: Grade) -> Attributes:
    faults = (verdict.error.kind for verdict in grade.verdicts if verdict.error)
    return {
        "rubricjudge.score": grade.score,
        "rubricjudge.passed": grade.passed,
        "error.type": next(faults, None),
    }


def _of_verdict(grade: Grade, criterion: Criterion, verdict: Verdict) -> Attributes:
    return {
        "gen_ai.evaluation.name": criterion.id,
        "gen_ai.evaluation.score.value": verdict.value,
        "gen_ai.evaluation.score.label": verdict.status,
        "error.type": verdict.error.kind if verdict.error else None,
        "rubricjudge.task.id": grade.id,
        # Without it, a penalty that is met would look like a success.
        "rubricjudge.criterion.weight": float(criterion.weight),
        **(_texts(criterion, verdict) if content.is_wanted("event") else {}),
    }


def _texts(criterion: Criterion, verdict: Verdict) -> Attributes:
    texts = {
        "gen_ai.evaluation.explanation": verdict.error.message if verdict.error else verdict.reason,
        "rubricjudge.criterion.text": criterion.text,
        "rubricjudge.criterion.level": verdict.level,
    }
    return {name: content.exportable(text) for name, text in texts.items() if text}
