"""What is being checked: a rubric, tasks and grades, from files of any of those kinds."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

from rubricjudge.formats import grades as grades_file
from rubricjudge.formats.layouts.benchmarks import layout_of
from rubricjudge.formats.layouts.cells import RUBRIC_KEYS
from rubricjudge.formats.layouts.columns import Columns, only, titles_of
from rubricjudge.formats.layouts.criteria import GuidedRubric
from rubricjudge.formats.layouts.criterion_map import CRITERION_FIELDS, CriterionMap
from rubricjudge.formats.layouts.documents import task_records
from rubricjudge.formats.layouts.names import FIELD_OF_NAME
from rubricjudge.formats.layouts.tables import CRITERION_COLUMNS, TASK_COLUMNS
from rubricjudge.formats.readers.records import read_records
from rubricjudge.formats.readers.scalars import plain_key
from rubricjudge.formats.rubrics import is_outline, shared_rubric
from rubricjudge.formats.tasks import iter_tasks
from rubricjudge.judging.grader import numbered
from rubricjudge.model.base import brief
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade
from rubricjudge.model.rubric import Rubric
from rubricjudge.model.task import Task

Kind = Literal["rubric", "tasks", "grades"]
ReadTasks = Callable[[Path, Path | None], Iterable[Task]]  # a tasks file, and any rubric file

_OF_A_TASK = {"prompt", "messages", "response", "model_output", "context", "files", *FIELD_OF_NAME}


class Run(NamedTuple):
    """One file's tasks, and their grades if it has them."""

    name: str
    tasks: list[Task]
    grades: list[Grade]


@dataclass
class Subject:
    """`given` is a rubric that came by itself. It then stands for every task's own."""

    given: GuidedRubric | None = None
    runs: list[Run] = field(default_factory=list)

    def tasks(self) -> list[Task]:
        """Each task once, under the rubric to check, with the first response to it."""
        if self.given and not self.runs:
            return [Task(id="1", rubric=self.given.rubric, guidelines=self.given.guidelines)]
        return self._first_of_each(lambda task: task.id)

    def to_save(self) -> list[Task]:
        """Each task with its responses or, if several runs answer it differently, with none."""
        answers = {(task.name, task.response, task.files) for task in self._every_task()}
        if len(answers) == len({name for name, _, _ in answers}):
            return self._first_of_each(lambda task: task.name)
        unanswered = {"response": None, "sample": None, "generation_error": None}
        return [task.model_copy(update=unanswered) for task in self.tasks()]

    def guidelines(self) -> str | None:
        """The notes for the judge that belong with the one rubric."""
        if self.given:
            return self.given.guidelines
        first, *others = {task.guidelines for task in self.tasks()}
        return None if others else first

    def passed_over(self) -> list[str]:
        """The ids under which there is a rubric that `tasks` doesn't have."""
        if self.given:
            return []
        first = {task.id: task.rubric for task in self.tasks()}
        return list({task.id: None for task in self._every_task() if task.rubric != first[task.id]})

    def shared(self) -> Rubric | None:
        """The rubric, if there is only one."""
        first, *others = (task.rubric for task in self.tasks())
        return first if all(other == first for other in others) else None

    def _every_task(self) -> Iterator[Task]:
        return (task for run in self.runs for task in run.tasks)

    def _first_of_each(self, key: Callable[[Task], str]) -> list[Task]:
        first: dict[str, Task] = {}
        for task in self._every_task():
            first.setdefault(key(task), task)
        if self.given is None:
            return list(first.values())
        rubric, guidelines = self.given
        return [
            task.model_copy(update={"rubric": rubric, "guidelines": task.guidelines or guidelines})
            for task in first.values()
        ]


def _plainly(path: Path, rubric: Path | None) -> Iterator[Task]:
    return iter_tasks(path, rubric=rubric, may_be_unanswered=True)


def from_files(
    paths: Sequence[Path],
    rubric: Path | None = None,
    read_tasks: ReadTasks = _plainly,
    columns: Columns | None = None,
    encoding: str | None = None,
) -> Subject:
    """Files are told apart by what they hold. `rubric` is one that is known to be a rubric."""
    kinds = {path: _kind_of(path, columns or {}, encoding) for path in paths}
    rubrics = [*filter(None, [rubric]), *(path for path in kinds if kinds[path] == "rubric")]
    if len(rubrics) > 1:
        raise InputError(
            f"{rubrics[0]} and {rubrics[1]} both look like rubrics; check one at a time. If one "
            "holds tasks, name its columns with --map prompt=COLUMN and --map response=COLUMN"
        )
    subject = Subject()
    for path in rubrics:
        mapped = CriterionMap(only(columns or {}, (*CRITERION_FIELDS, "ignore")))
        subject.given = shared_rubric(path, mapped, encoding)
    stems = Counter(path.stem for path in kinds)
    for path, kind in kinds.items():
        # Labels find a run by its name, so two runs mustn't have the same.
        name = path.stem if stems[path.stem] == 1 else str(path)
        if kind == "grades":
            subject.runs.append(_graded(name, grades_file.load_grades(path)))
        elif kind == "tasks":
            tasks = read_tasks(path, rubrics[0] if rubrics else None)
            subject.runs.append(Run(name, list(tasks), []))
    return subject


def _kind_of(path: Path, columns: Columns, encoding: str | None) -> Kind:
    if str(path) == "-" or path.is_fifo():
        raise InputError("a rubric can't be checked from a pipe; save it to a file")
    if is_outline(path, encoding):
        return "rubric"
    titles = TASK_COLUMNS | CRITERION_COLUMNS | FIELD_OF_NAME.keys() | titles_of(columns)
    with closing(read_records(path, columns=titles, encoding=encoding)) as records:  # type: ignore[type-var]
        head = list(islice(records, 2))
    if not head or not all(isinstance(record.data, dict) for record in head):
        return "rubric"
    if grades_file.is_row(head[0].data):
        return "grades"
    rows = [record.data for record in islice(task_records(head, titles), 2)]
    names = _OF_A_TASK | titles_of(only(columns, ("prompt", "response", "rubric")))
    if any(layout_of(row) or not names.isdisjoint(map(plain_key, row)) for row in rows):
        return "tasks"
    # Sections of one rubric have names, and tasks with only a rubric each have ids.
    is_named = (
        not {"id", "task_id"}.isdisjoint(row) and row.keys() & {*RUBRIC_KEYS} for row in rows
    )
    return "tasks" if len(rows) > 1 and all(is_named) else "rubric"


def _graded(name: str, grades: Sequence[Grade]) -> Run:
    return Run(name, [grade.task for grade in grades], list(grades))


def from_python(source: Any) -> Subject:
    """A path or several, criteria, tasks, grades, or a list of runs' grades."""
    is_one = isinstance(source, str | os.PathLike | Mapping | Task | Grade)
    items = [source] if is_one or not isinstance(source, Iterable) else list(source)
    if not items or all(item in ([], ()) for item in items):
        raise InputError("there is nothing to check; give a rubric, tasks or grades")
    if isinstance(source, str) or all(map(_is_a_path, items)):
        return from_files([Path(item) for item in items])
    if all(isinstance(item, Grade) for item in items):
        return Subject(runs=[_graded("run", items)])
    if all(
        isinstance(item, list | tuple) and all(isinstance(g, Grade) for g in item) for item in items
    ):
        return Subject(runs=[_graded(f"run {n}", run) for n, run in enumerate(items, start=1)])
    if any(isinstance(x, Task) or (isinstance(x, Mapping) and "rubric" in x) for x in items):
        return Subject(runs=[Run("tasks", list(numbered(items)), [])])
    if any(isinstance(item, Grade | list | tuple) for item in items):
        raise InputError(f"give paths, criteria, tasks or grades, not a mix: {brief(items)}")
    return Subject(given=shared_rubric(items))


def _is_a_path(item: object) -> bool:
    """In a list, text is a criterion unless it is one word with a file's suffix, or a file."""
    if not isinstance(item, str):
        return isinstance(item, os.PathLike)
    suffixes = (".jsonl", ".json", ".yaml", ".yml", ".csv", ".gz")
    return os.path.isfile(item) or (" " not in item and item.endswith(suffixes))  # noqa: PTH113
