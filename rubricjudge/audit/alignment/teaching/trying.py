"""Has the judge try a draft, and keeps back the money for checking it on the labels held out."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import inf
from statistics import fmean
from typing import NamedTuple

from rubricjudge.audit.alignment.folds import Labelled
from rubricjudge.audit.alignment.teaching.cases import Draft
from rubricjudge.backends.budget import Budget
from rubricjudge.judging.prompting.lessons import Lessons
from rubricjudge.model.grade import Grade
from rubricjudge.model.run import RunStopped
from rubricjudge.model.task import Task
from rubricjudge.runs.budgeted import Grading
from rubricjudge.runs.estimate import estimate

# The held-out calls may be longer than those that were seen.
_MARGIN = 1.5
# The budget lets a call start only if its worst case fits: up to this many times a high estimate.
_WORST_CASE = 3


class OutOfMoney(Exception):
    """All that is left of the budget is needed for the labels held out."""


class Reserve(NamedTuple):
    """Dollars for some calls: what they should cost, and the room that one needs to start."""

    cost: float = 0.0
    room: float = 0.0


def total(reserves: Sequence[Reserve]) -> float:
    return sum(each.cost for each in reserves) + max((each.room for each in reserves), default=0)


def graded(grading: Grading, pairs: Sequence[Labelled], draft: Draft) -> list[Grade]:
    """A grade of one verdict for each pair."""
    return grading.grade(grading.config, _tasks(grading, pairs, draft), "verdicts")


def _tasks(grading: Grading, pairs: Sequence[Labelled], draft: Draft) -> list[Task]:
    """The lesson goes into the tasks, so that one judge, with one rate limit, tries every draft.

    The prompts and cache keys are those of a judge that holds the lesson.
    """

    def taught(pair: Labelled) -> Task:
        lesson = draft.lesson(grading.config.options.show_prompt, without=pair.group)
        criterion = Lessons({pair.name: lesson}).taught(pair.criterion)
        return pair.task.model_copy(update={"rubric": (criterion,)})

    return list(map(taught, pairs))


def reserve_for(
    grading: Grading, held_out: Sequence[Labelled], draft: Draft, seen: Sequence[Grade]
) -> Reserve:
    """For the calls that the cache doesn't hold, at the cost of those `seen` with this draft."""
    if grading.budget is None:
        return Reserve()
    tasks = _tasks(grading, held_out, draft)
    planned = estimate(grading.grader(grading.config), tasks, batch=False)
    if not (planned.cost and (calls := planned.calls[1])):
        return Reserve()
    room = _WORST_CASE * planned.cost[1] / calls
    # The budget counts the worst case for a call whose tokens aren't reported.
    costs = [g.usage.cost / g.usage.calls if g.usage.cost and g.usage.calls else room for g in seen]
    return Reserve(_MARGIN * calls * fmean(costs), room)


def validate_affordable(grading: Grading, dollars: float) -> None:
    """Against the whole limit: inside `keeping_back`, the budget's own is already lower."""
    limit = grading.config.options.max_cost
    if grading.budget and limit and dollars and grading.budget.spent + dollars > limit:
        raise OutOfMoney


@contextmanager
def keeping_back(grading: Grading, dollars: float) -> Iterator[None]:
    """Raises `OutOfMoney` if the block wants more than the rest. The run can then go on."""
    budget = grading.budget or Budget(inf)  # The writer of notes may still have a limit.
    limit = budget.limit
    budget.limit -= dollars
    try:
        yield
    except RunStopped as stop:
        if stop.fault.kind != "budget":
            raise
        grading.state.stopped = None
        raise OutOfMoney from None
    finally:
        budget.limit = limit
