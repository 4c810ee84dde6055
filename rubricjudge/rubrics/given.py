"""The arguments that drafting and checking share, as Python callers give them."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

from rubricjudge.formats.tasks import iter_tasks
from rubricjudge.judging.config import JudgeConfig
from rubricjudge.judging.grader import TaskLike, numbered
from rubricjudge.judging.judge import Judge
from rubricjudge.model.base import brief
from rubricjudge.model.errors import InputError
from rubricjudge.model.rubric import as_rubric
from rubricjudge.model.task import Task
from rubricjudge.rubrics.ratings import FEEDBACK_TITLES
from rubricjudge.runs.budgeted import Grading, config_of

Model = Judge | str | None
TasksSource = str | os.PathLike[str] | Iterable[TaskLike]

# A task can't be made without a rubric, so one that awaits its own holds this.
NO_RUBRIC = as_rubric(["To be drafted"])


def tasks_to_draft_for(source: TasksSource) -> list[Task]:
    """They needn't have a rubric or a response."""
    if isinstance(source, str | os.PathLike):
        # No warning may suggest showing people's comments to the judge.
        columns = {"ignore": ",".join(FEEDBACK_TITLES)}
        return list(
            iter_tasks(Path(source), rubric=NO_RUBRIC, columns=columns, may_be_unanswered=True)
        )
    if isinstance(source, Task | Mapping) or not isinstance(source, Iterable):
        raise InputError(f"expected many tasks, or the path of their file, not {brief(source)}")
    rows = ({**row, "rubric": NO_RUBRIC} if isinstance(row, Mapping) else row for row in source)
    tasks = [task.model_copy(update={"rubric": NO_RUBRIC}) for task in numbered(rows)]
    if not tasks:
        raise InputError("there are no tasks to draft from; give at least one")
    [(name, times)] = Counter(task.name for task in tasks).most_common(1)
    if times > 1:
        raise InputError(
            f"the id {brief(name)} is used twice; give each task its own id, or each response to "
            "it its own sample"
        )
    return tasks


def grading_by(judge: Model) -> Grading:
    return Grading(asking_everything(config_of(judge)))


def asking_everything(config: JudgeConfig) -> JudgeConfig:
    """A criterion that is skipped once a task has failed would seem never to fail."""
    return config.changed(lambda each: each.with_options(stop_early=False))
