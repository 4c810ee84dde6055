"""Made-up judges' grades."""

from rubricjudge import Criterion, Task
from rubricjudge.model.usage import Usage
from rubricjudge.model.verdict import Fault, Verdict
from rubricjudge.scoring.rules import make_grade
from rubricjudge.scoring.votes import count_votes

RUBRIC = (
    Criterion("Is right", id="right"),
    Criterion("Is brief", id="brief", tags=["style"]),
    Criterion("Leaks", id="leaks", weight=-1),
)


def tasks(count, rubric=RUBRIC, **fields):
    return [Task(id=str(n), response=f"Answer {n}", rubric=rubric, **fields) for n in range(count)]


def graded(name, given, decide, *, cost=0.0, **more):
    """`decide(number, criterion id)` is a value, None for an error, or a list of samples."""
    return [
        make_grade(
            task,
            [_verdict(criterion, decide(number, criterion.id)) for criterion in task.rubric],
            judge={"model": name},
            usage=Usage(calls=bool(cost), cost=cost),
            **more,
        )
        for number, task in enumerate(given)
    ]


def _verdict(criterion, value):
    if isinstance(value, list):
        return count_votes(criterion, [_verdict(criterion, each) for each in value], "majority")
    if value is None:
        return Verdict(
            id=criterion.id,
            status="error",
            error=Fault(kind="timeout", message="Slow", retryable=True),
        )
    return Verdict.of_value(criterion.id, float(value), reason=f"It is {value}")


def strict(number, id):
    return {"right": number % 2, "brief": number % 3 > 0, "leaks": number % 4 == 1}[id]


def blind(number, id):
    """As `strict`, but it never sees a leak."""
    return id != "leaks" and strict(number, id)
