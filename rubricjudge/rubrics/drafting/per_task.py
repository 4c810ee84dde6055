"""A rubric for each task, from all that the task holds except its response."""

from collections.abc import Iterator, Sequence

from rubricjudge.backends.calls import CallFailed
from rubricjudge.display.text import counted
from rubricjudge.formats.saving import task_row
from rubricjudge.model.base import brief
from rubricjudge.model.chat.shapes import read_messages
from rubricjudge.model.checks import DeclaredCheck
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.errors import InputError
from rubricjudge.model.task import Task
from rubricjudge.rubrics.drafting.proposals import ask_for_rubric
from rubricjudge.rubrics.drafting.results import TaskDrafts
from rubricjudge.rubrics.shown import without_response
from rubricjudge.runs.budgeted import Grading
from rubricjudge.runs.estimate import Estimate, estimate_calls
from rubricjudge.runs.sampling import Sample, draw
from rubricjudge.runs.writer import Writer


class TaskDrafting:
    """Making one checks its input, and makes no call. Tasks that are alike share one call."""

    def __init__(
        self, tasks: Sequence[Task], grading: Grading, writer: Writer, limit: int | None = None
    ) -> None:
        if grading.config.options.conversation:
            raise InputError(
                "with --conversation the whole conversation is the response, which a task's own "
                "rubric mustn't be drafted from; leave it out, or draft one rubric from ratings"
            )
        self.sample = None if limit is None else draw(tasks, limit, 0)
        self._tasks = self.sample.tasks if self.sample else tasks
        self._grading, self._writer = grading, writer
        self._asks = [ask_for_rubric(writer, "draft_task.txt", task=_shown(t)) for t in self._tasks]

    def estimate(self) -> Estimate:
        calls = self._writer.plan_calls(self._asks)
        return estimate_calls(calls, len(self._tasks), self._grading.state)

    def run(self) -> TaskDrafts:
        written = self._writer.write_all(self._asks, "rubrics")
        tasks, undrafted, failed, unchecked = [], [], {}, 0
        for task, rubric in zip(self._tasks, written, strict=True):
            if isinstance(rubric, CallFailed):
                failed[task.name] = rubric.fault.message
                undrafted.append({k: v for k, v in task_row(task).items() if k != "rubric"})
                continue
            sound = tuple(_with_a_sound_check(criterion, task) for criterion in rubric)
            unchecked += sum(old != new for old, new in zip(rubric, sound, strict=True))
            tasks.append(task.model_copy(update={"rubric": sound}))
        return TaskDrafts(
            tasks=tasks,
            writer=self._writer.endpoint.model,
            failed=failed,
            undrafted=undrafted,
            warnings=list(_warnings(self.sample, failed, unchecked)),
        )


def _shown(task: Task) -> str:
    if not (shown := without_response(_as_asked(task))):
        raise InputError(
            f"task {brief(task.name)} has no prompt, context or reference to draft a rubric from; "
            "add one, or name its column with --map prompt=COLUMN"
        )
    return shown


def _as_asked(task: Task) -> Task:
    """What the assistant said or did since the user last spoke is part of its response.

    A log leaves such turns in the prompt: tool calls, their results, or the answer once more.
    """
    if not isinstance(task.prompt, list):
        return task
    turns = read_messages(task.prompt)
    asked = max((at for at, turn in enumerate(turns) if turn["role"] == "user"), default=0)
    answering = (at for at in range(asked, len(turns)) if turns[at]["role"] == "assistant")
    end = next(answering, None)
    return task if end is None else task.model_copy(update={"prompt": turns[:end]})


def _with_a_sound_check(criterion: Criterion, task: Task) -> Criterion:
    """The judge decides if the task never names the tool, or the reference fails on the phrase."""
    check, is_sound = criterion.check, True
    if isinstance(check, DeclaredCheck) and check.tool:
        is_sound = check.tool in _shown(task)
    elif isinstance(check, DeclaredCheck) and check.pattern and task.reference:
        is_sound = (check.failure(task.reference, ()) is None) == (criterion.weight > 0)
    return criterion if is_sound else criterion.model_copy(update={"check": None})


def _warnings(sample: Sample | None, failed: dict[str, str], unchecked: int) -> Iterator[str]:
    if sample and not sample.is_whole:
        yield f"left out by the limit: {counted(sample.population - len(sample.tasks), 'task')}"
    if unchecked:
        yield (
            "left to the judge, as the drafted check doesn't fit the task's reference or tools: "
            + counted(unchecked, "criterion", "criteria")
        )
    if failed:
        name, why = next(iter(failed.items()))
        yield (
            f"no rubric was drafted for {counted(len(failed), 'task')} (first: {brief(name)}: "
            f"{why}); running again asks only for those"
        )
