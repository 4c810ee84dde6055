"""`check_rubric`. scipy is imported on first use."""

import os
from collections.abc import Collection, Iterable
from typing import Literal, overload

from rubricjudge.audit.agreement import LabelsSource, given_labels
from rubricjudge.model.grade import Grade
from rubricjudge.model.rubric import RubricLike
from rubricjudge.model.task import Task
from rubricjudge.rubrics.checking.checker import Checker
from rubricjudge.rubrics.checking.results import RubricCheck
from rubricjudge.rubrics.checking.subject import from_python
from rubricjudge.rubrics.given import Model, grading_by
from rubricjudge.runs.estimate import Estimate

File = str | os.PathLike[str]
Source = (
    File
    | Iterable[File]
    | RubricLike
    | Iterable[Task]
    | Iterable[Grade]
    | Iterable[Iterable[Grade]]
)


@overload
def check_rubric(
    source: Source,
    labels: LabelsSource | None = None,
    judge: Model = None,
    *,
    writer: Model = None,
    only: str | Collection[str] = (),
    limit: int | None = None,
    dry_run: Literal[False] = False,
) -> RubricCheck: ...
@overload
def check_rubric(
    source: Source,
    labels: LabelsSource | None = None,
    judge: Model = None,
    *,
    writer: Model = None,
    only: str | Collection[str] = (),
    limit: int | None = None,
    dry_run: Literal[True],
) -> Estimate: ...
def check_rubric(
    source: Source,
    labels: LabelsSource | None = None,
    judge: Model = None,
    *,
    writer: Model = None,
    only: str | Collection[str] = (),
    limit: int | None = None,
    dry_run: bool = False,
) -> RubricCheck | Estimate:
    """Find what is wrong with a rubric: from its verdicts, its wording, and by trying to game it.

    Args:
        source: Criteria, tasks, grades, or a list with each run's grades. Or a path, or a list of
            paths, each of a rubric, tasks or grades.
        labels: People's labels on the criteria or on whole responses, or the path of their table.
        judge: The judge, or a model's name. Its `max_cost` holds for all the calls together. With
            neither this nor `writer`, no call is made, and only verdicts and labels are looked at.
            With `writer` alone, the judge is `Judge()`.
        writer: Who reviews the wording: a chat judge, or the name of a model on the judge's
            server. The default is the judge's own model.
        only: Any of `verdicts`, `wording` and `gaming`. The default is all that can be done.
        limit: The most tasks that a model is asked about. By default every rubric's wording is
            reviewed, and 10 tasks are gamed.
        dry_run: If True, no call is made, and the result is an estimate of the cost.

    Returns:
        The `findings`, what each trick earned, and what couldn't be told. `save` writes the rubric
        with the rewordings in place.

    Raises:
        InputError: If a source or a label can't be read, or there are neither verdicts nor a judge.
        RunStopped: On a fault that would fail every call, such as a refused key.

    Example:
        ```python
        from rubricjudge.rubrics import check_rubric

        for finding in check_rubric("grades.jsonl", "labels.csv").findings:
            print(finding.kind, finding.criteria, finding.message)
        ```
    """
    subject, given = from_python(source), [] if labels is None else given_labels(labels)
    grading = None if judge is writer is None else grading_by(judge)
    parts = [only] if isinstance(only, str) else only
    checker = Checker(subject, given, grading, writer, parts, limit)
    return checker.estimate() if dry_run else checker.run()
