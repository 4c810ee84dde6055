"""Small runs to compare."""

from rubricjudge import Task, Verdict
from rubricjudge.model.verdict import Fault
from rubricjudge.scoring.rules import make_grade

TIMEOUT = Fault(kind="timeout", message="no reply", retryable=True)


def grade(id, *values, rubric=None, judge=None, scoring=None, **fields):
    task = Task(id=id, response="r", rubric=rubric or ["x", "y"][: len(values)], **fields)
    verdicts = [
        Verdict.of_fault(item.id, TIMEOUT) if value is None else Verdict.of_value(item.id, value)
        for item, value in zip(task.rubric, values, strict=True)
    ]
    return make_grade(task, verdicts, judge=judge or {"model": "m"}, scoring=scoring)


def run(values, **fields):
    return [grade(number, value, **fields) for number, value in enumerate(values)]
