"""A rubric for each task, from all that the task holds except its response."""

from collections.abc import Sequence

from rubricjudge.backends.calls import CallFailed
from rubricjudge.display.text import counted
from rubricjudge.formats.saving import task_row
from rubricjudge.model.base import brief
from rubricjudge.model.checks import DeclaredCheck
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.errors import InputError
from rubricjudge.model.rubric import Rubric, as_rubric
from rubricjudge.model.task import Task
from rubricjudge.rubrics.drafting.proposals import ask_for_rubric
from rubricjudge.rubrics.drafting.results import TaskDrafts, rows_of
from rubricjudge.rubrics.given import validate_limit
from rubricjudge.rubrics.shown import without_response
from rubricjudge.runs.budgeted import Grading
from rubricjudge.runs.estimate import Estimate, estimate_calls
from rubricjudge.runs.sampling import draw
from rubricjudge.runs.writer import Writer


class TaskDrafting:
    """Making one checks its input, and makes no call. Tasks that are alike share one call."""

    def __init__(
        self, tasks: Sequence[Task], grading: Grading, writer: Writer, limit: int | None = None
    ) -> None:
        validate_limit(limit)
        if grading.config.options.conversation:
            raise InputError(
                "with --conversation the whole conversation is the response, which a task's own "
                "rubric mustn't be drafted from; leave it out, or draft one rubric from ratings"
            )
        self._tasks = draw(tasks, limit, 0).tasks if limit else tasks
        self._grading, self._writer = grading, writer
        self._asks = [ask_for_rubric(writer, "draft_task.txt", task=_shown(t)) for t in self._tasks]

    def estimate(self) -> Estimate:
        calls = self._writer.plan_calls(self._asks)
        return estimate_calls(calls, len(self._tasks), self._grading.state)

    def run(self) -> TaskDrafts:
        written = self._writer.write_all(self._asks, "rubrics")
        tasks, rows, failed, unchecked = [], [], {}, 0
        for task, rubric in zip(self._tasks, written, strict=True):
            if isinstance(rubric, CallFailed):
                failed[task.name] = rubric.fault.message
                rows.append({k: v for k, v in task_row(task).items() if k != "rubric"})
                continue
            sound = _passing_reference(rubric, task.reference)
            unchecked += sum(old != new for old, new in zip(rubric, sound, strict=True))
            tasks.append(task.model_copy(update={"rubric": sound}))
            rows.append(task_row(tasks[-1]))
        drafts = TaskDrafts(
            tasks=tasks,
            writer=self._writer.endpoint.model,
            failed=failed,
            warnings=_warnings(failed, unchecked),
        )
        rows_of(drafts).extend(rows)
        return drafts


def _shown(task: Task) -> str:
    if not (shown := without_response(task)):
        raise InputError(
            f"task {brief(task.name)} has no prompt, context or reference to draft a rubric from; "
            "add one, or name its column with --map prompt=COLUMN"
        )
    return shown


def _passing_reference(rubric: Rubric, reference: str | None) -> Rubric:
    """A pattern that the reference answer gets wrong is too strict, so the judge decides."""

    def sound(criterion: Criterion) -> Criterion:
        check = criterion.check
        if not (reference and isinstance(check, DeclaredCheck) and check.pattern):
            return criterion
        try:
            is_right = (check.failure(reference, ()) is None) == (criterion.weight > 0)
        except TimeoutError:
            is_right = False
        return criterion if is_right else criterion.model_copy(update={"check": None})

    return as_rubric(list(map(sound, rubric)))


def _warnings(failed: dict[str, str], unchecked: int) -> list[str]:
    warnings = []
    if unchecked:
        warnings.append(
            f"left to the judge, as the reference answer fails the drafted pattern: "
            f"{counted(unchecked, 'criterion', 'criteria')}"
        )
    for name, why in list(failed.items())[:1]:
        warnings.append(
            f"no rubric was drafted for {counted(len(failed), 'task')} (first: {brief(name)}: "
            f"{why}); running again asks only for those"
        )
    return warnings
