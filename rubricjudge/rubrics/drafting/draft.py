"""`draft_rubric` and `draft_task_rubrics`."""

from typing import Literal, overload

from rubricjudge.audit.agreement import LabelsSource, given_labels
from rubricjudge.rubrics.drafting.per_task import TaskDrafting
from rubricjudge.rubrics.drafting.proposals import drafter
from rubricjudge.rubrics.drafting.results import Draft, TaskDrafts
from rubricjudge.rubrics.drafting.shared import SharedDrafting
from rubricjudge.rubrics.given import Model, TasksSource, grading_by, tasks_to_draft_for
from rubricjudge.rubrics.ratings import ratings_in
from rubricjudge.runs.estimate import Estimate


@overload
def draft_rubric(
    tasks: TasksSource,
    labels: LabelsSource | None = None,
    judge: Model = None,
    *,
    writer: Model = None,
    limit: int | None = None,
    dry_run: Literal[False] = False,
) -> Draft: ...
@overload
def draft_rubric(
    tasks: TasksSource,
    labels: LabelsSource | None = None,
    judge: Model = None,
    *,
    writer: Model = None,
    limit: int | None = None,
    dry_run: Literal[True],
) -> Estimate: ...
def draft_rubric(
    tasks: TasksSource,
    labels: LabelsSource | None = None,
    judge: Model = None,
    *,
    writer: Model = None,
    limit: int | None = None,
    dry_run: bool = False,
) -> Draft | Estimate:
    """Have a model write one rubric from rated responses, and try it on others.

    The judge grades the examples. Criteria that don't tell good from bad, or that repeat another,
    are dropped. The rest are then scored on a third of the examples, which was held out.

    Args:
        tasks: The tasks, each a `Task` or a dict of its fields, or the path of their file. They
            need no rubric, and any that they have plays no part.
        labels: Thumbs or ratings on whole responses, with any comments, or the path of their
            table. The default is the tasks' metadata, such as `rating` and `comment`.
        judge: The judge, or a model's name. The default is `Judge()`. Its `max_cost` holds for
            all the calls together.
        writer: Who writes the criteria: a chat judge, or the name of a model on the judge's
            server. The default is the judge's own model.
        limit: The most examples to grade. The default is 150.
        dry_run: If True, no call is made, and the result is an estimate of the cost.

    Returns:
        The `rubric`, with what became of each criterion and how well it does. `save` writes it as
        commented YAML.

    Raises:
        InputError: If a source can't be read, there are under three good or three bad examples,
            or the writer isn't a chat model.
        RunStopped: If the writer gives no rubric, or on a fault that would fail every call.

    Example:
        ```python
        from rubricjudge.rubrics import draft_rubric

        draft = draft_rubric("logs.jsonl", "thumbs.csv", "gpt-5.4")
        print(draft)
        draft.save("rubric.yaml")
        ```
    """
    given, grading = tasks_to_draft_for(tasks), grading_by(judge)
    ratings = ratings_in(given) if labels is None else given_labels(labels)
    drafting = SharedDrafting(given, ratings, grading, drafter(grading, writer), limit)
    return drafting.estimate() if dry_run else drafting.run()


@overload
def draft_task_rubrics(
    tasks: TasksSource,
    judge: Model = None,
    *,
    limit: int | None = None,
    dry_run: Literal[False] = False,
) -> TaskDrafts: ...
@overload
def draft_task_rubrics(
    tasks: TasksSource, judge: Model = None, *, limit: int | None = None, dry_run: Literal[True]
) -> Estimate: ...
def draft_task_rubrics(
    tasks: TasksSource, judge: Model = None, *, limit: int | None = None, dry_run: bool = False
) -> TaskDrafts | Estimate:
    """Have a model write a rubric for each task, from its prompt, context and reference.

    The model doesn't see the task's response, or any rubric that it has.

    Args:
        tasks: The tasks, each a `Task` or a dict of its fields, or the path of their file. They
            need no rubric and no response.
        judge: The chat model that writes, as a `Judge` or a name. Its cache and `max_cost` hold.
        limit: Draft for a sample of this many ids. The default is all of them.
        dry_run: If True, no call is made, and the result is an estimate of the cost.

    Returns:
        The `tasks` with their rubrics, and which ones `failed`. `save` writes a tasks file.

    Raises:
        InputError: If the tasks can't be read, one has nothing to draft from, or the judge isn't a
            chat model.
        RunStopped: On a fault that would fail every call, such as a refused key.

    Example:
        ```python
        from rubricjudge.rubrics import draft_task_rubrics

        drafts = draft_task_rubrics([{"prompt": "Name the capital of Peru."}], "gpt-5.4")
        drafts.save("drafted.jsonl")
        ```
    """
    given, grading = tasks_to_draft_for(tasks), grading_by(judge)
    drafting = TaskDrafting(given, grading, drafter(grading, None), limit)
    return drafting.estimate() if dry_run else drafting.run()
