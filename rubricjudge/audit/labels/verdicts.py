"""Judges' verdicts, from wherever they are kept: grades, CL-bench's graded files and tables."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from rubricjudge.audit.labels.criterion_texts import Reworded, Wording
from rubricjudge.audit.labels.join import Key
from rubricjudge.audit.labels.outcomes import (
    Outcome,
    graded_outcome,
)
from rubricjudge.audit.labels.values import (
    condition_id,
    squeezed,
    word_of,
)
from rubricjudge.audit.labels.whole import TaskKey
from rubricjudge.audit.results import Pair
from rubricjudge.formats import grades
from rubricjudge.formats.labels import LABEL_COLUMNS, load_labels
from rubricjudge.formats.layouts import clbench
from rubricjudge.formats.readers.records import as_object, read_records
from rubricjudge.model.base import brief, located
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade
from rubricjudge.model.label import Label
from rubricjudge.model.task import Task

Source = str | os.PathLike[str] | Iterable[Grade] | Iterable[Label]
Judged = Source | Iterable[Source] | Mapping[str, Source]


class Answer(NamedTuple):
    """`value` is None where the verdict is unknown."""

    value: float | None
    probability: float | None = None
    reason: str | None = None


@dataclass
class Verdicts:
    """One judge's verdicts.

    A table's `rows` are matched to criteria later, and become `answers`. Those that match no
    criterion become `strays`. A criterion that doesn't apply is in `not_applicable`, and only its
    condition has an answer. `outcomes` are those that the source states; a table's rows about whole
    tasks become those. `reworded` has the `texts` that differ from an earlier judge's, by its name.
    """

    name: str
    path: str = ""
    tasks: list[Task] = field(default_factory=list)
    rows: list[Label] = field(default_factory=list)
    answers: dict[Key, Answer] = field(default_factory=dict)
    strays: list[Pair] = field(default_factory=list)
    not_applicable: set[Key] = field(default_factory=set)
    cost_per_1000: float | None = None
    warnings: list[str] = field(default_factory=list)
    outcomes: dict[TaskKey, Outcome] = field(default_factory=dict)
    texts: dict[Key, Wording] = field(default_factory=dict)
    reworded: dict[str, Reworded] = field(default_factory=dict)
    grades: list[Grade] = field(default_factory=list)  # if that is what the source held

    def add(self, task: Task, answers: Mapping[str, Answer]) -> None:
        """`answers` are by the id of a criterion, or of its condition."""
        keyed = {(task.id, task.sample, id): answer for id, answer in answers.items()}
        if not self.answers.keys().isdisjoint(keyed):
            raise InputError(
                f"{self.path or self.name}: task {brief(task.name)} is judged twice; give each "
                "response its own id or sample, and each judge its own source"
            )
        self.tasks.append(task)
        self.answers |= keyed
        self.not_applicable |= {(task.id, task.sample, c.id) for c in task.rubric} - keyed.keys()


def judges_in(judged: Judged, encoding: str | None) -> list[Verdicts]:
    """Each under a name of its own. Their verdicts aren't matched to any criteria yet."""
    judges = [
        judge for name, source in _sources(judged) for judge in _named(name, source, encoding)
    ]
    if not judges:
        raise InputError("there is no judge to audit; give grades, or a table of verdicts")
    _tell_apart(judges)
    return judges


def _sources(judged: Any) -> list[tuple[str | None, Any]]:
    if isinstance(judged, Mapping):
        return [(str(name), source) for name, source in judged.items()]
    is_one = isinstance(judged, str | os.PathLike | Grade) or not isinstance(judged, Iterable)
    items = [judged] if is_one else list(judged)
    if items and isinstance(items[0], Grade | Label):
        return [(None, items)]
    return [(None, source) for source in items]


def _named(name: str | None, source: Any, encoding: str | None) -> list[Verdicts]:
    is_path = isinstance(source, str | os.PathLike)
    judges = _read_file(source, encoding) if is_path else _read_items(source)
    if name is not None:
        for judge in judges:
            judge.name = name if len(judges) == 1 else f"{name}/{judge.name}"
    return judges


def _tell_apart(judges: list[Verdicts]) -> None:
    """Rename judges that share a name: by their files' names, then paths, then positions."""
    renamings: list[Callable[[Verdicts, int], str]] = [
        lambda judge, _: _stem(judge.path) or judge.name,
        lambda judge, _: judge.path or judge.name,
        lambda judge, position: f"{judge.name} ({position})",
    ]
    for rename in renamings:
        uses = Counter(judge.name for judge in judges)
        for position, judge in enumerate(judges, start=1):
            if uses[judge.name] > 1:
                judge.name = rename(judge, position)


def _stem(path: str) -> str:
    return Path(path.removesuffix(".gz")).stem


def _read_file(source: str | os.PathLike[str], encoding: str | None) -> list[Verdicts]:
    path = os.fspath(source)
    if path == "-" or (Path(path).exists() and Path(path).is_fifo()):
        raise InputError("a judge's verdicts can't be read from a pipe; save them to a file")
    records = read_records(path, columns=LABEL_COLUMNS, encoding=encoding)
    first = next((record.data for record in records), None)
    row = first if isinstance(first, dict) else {}
    if grades.is_row(row):
        return [_from_grades(grades.iter_grades_file(path), path)]
    if "requirement_status" in row or ("rubrics" in row and clbench.is_row(row)):
        return [_from_clbench(path, encoding)]
    return _from_table(load_labels(path, encoding=encoding), path)


def _read_items(source: Iterable[Any]) -> list[Verdicts]:
    items = list(source) if isinstance(source, Iterable) else [source]
    if items and all(isinstance(item, Grade) for item in items):
        return [_from_grades(items)]
    if items and all(isinstance(item, Label) for item in items):
        return _from_table(items)
    raise InputError(f"a judge is a path, some Grades or some Labels, not {brief(items)}")


def _from_grades(graded: Iterable[Grade], path: str = "") -> Verdicts:
    judge = Verdicts(_stem(path) or "judge", path, grades=list(graded))
    models = {str(grade.judge.get("model") or judge.name) for grade in judge.grades}
    if len(models) == 1:
        [judge.name] = models
    else:
        judge.warnings.append(f"{judge.name} mixes the verdicts of {', '.join(sorted(models))}")
    return judge


def read_grades(judge: Verdicts) -> None:
    for grade in judge.grades:
        judge.add(grade.task, dict(_answers_in(grade)))
        judge.outcomes[grade.task.id, grade.task.sample] = graded_outcome(grade)
    usages = [grade.usage for grade in judge.grades]
    given = sum(answer.value is not None for answer in judge.answers.values())
    if given and any(u.calls or u.cost for u in usages) and all(u.cost is not None for u in usages):
        judge.cost_per_1000 = 1000 * sum(usage.cost or 0 for usage in usages) / given


def _answers_in(grade: Grade) -> Iterator[tuple[str, Answer]]:
    for criterion, verdict in zip(grade.task.rubric, grade.verdicts, strict=True):
        if criterion.when:
            asked = verdict.condition or verdict
            yield condition_id(criterion.id), Answer(asked.value, asked.probability, asked.reason)
        if verdict.status != "not_applicable":
            yield criterion.id, Answer(verdict.value, verdict.probability, verdict.reason)


def _from_clbench(path: str, encoding: str | None) -> Verdicts:
    judge = Verdicts(_stem(path), path)
    is_graded = False
    for position, record in enumerate(read_records(path, encoding=encoding), start=1):
        with located(record.place):
            row = as_object(record.data, "a graded task")
            task = clbench.task_from_row(row, position)
        answers = zip(task.rubric, _clbench_answers(row, len(task.rubric)), strict=True)
        judge.add(task, {criterion.id: answer for criterion, answer in answers})
        is_graded |= "requirement_status" in row
    if not is_graded:
        raise InputError(f"{path} has no requirement_status; run rubricjudge clbench eval first")
    return judge


def _clbench_answers(row: Mapping[str, Any], criteria: int) -> Iterator[Answer]:
    statuses, reason = row.get("requirement_status"), row.get("grading_rationale")
    if not isinstance(statuses, list) or len(statuses) != criteria:
        statuses = [None] * criteria  # there is no telling which criterion each status is for
    for status in statuses:
        value = {"yes": 1.0, "no": 0.0}.get(word_of(status))
        yield Answer(value, reason=reason if isinstance(reason, str) else None)


def _from_table(rows: list[Label], path: str = "") -> list[Verdicts]:
    judges: dict[str, Verdicts] = {}
    for row in rows:
        name = squeezed(row.rater or "") or _stem(path) or "judge"
        if name not in judges:
            judges[name] = Verdicts(name, path)
        judges[name].rows.append(row)
    return list(judges.values())
