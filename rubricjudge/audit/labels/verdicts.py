"""Judges' verdicts, from wherever they are kept, under one set of keys."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from rubricjudge.audit.labels.criterion_texts import Reworded, Wording, wordings_in
from rubricjudge.audit.labels.join import Catalog, Key, Route, place_of
from rubricjudge.audit.labels.models import share_ids, with_own_id
from rubricjudge.audit.labels.outcomes import (
    Outcome,
    graded_outcome,
    is_of_whole_tasks,
    may_be_whole,
    stated_outcomes,
)
from rubricjudge.audit.labels.routing import with_own_ids
from rubricjudge.audit.labels.sampling import Population
from rubricjudge.audit.labels.scales import Levels, Scales
from rubricjudge.audit.labels.values import (
    condition_id,
    level_value,
    read_answers,
    says_not_applicable,
    squeezed,
    word_of,
)
from rubricjudge.audit.labels.whole import TaskKey
from rubricjudge.audit.results import Pair
from rubricjudge.audit.wording import listed
from rubricjudge.formats import grades
from rubricjudge.formats.labels import LABEL_COLUMNS, load_labels
from rubricjudge.formats.layouts import clbench
from rubricjudge.formats.readers.records import as_object, read_records
from rubricjudge.formats.readers.scalars import is_blank
from rubricjudge.model.base import brief, located
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade
from rubricjudge.model.label import Label
from rubricjudge.model.task import Task

Source = str | os.PathLike[str] | Iterable[Grade] | Iterable[Label]
Judged = Source | Iterable[Source] | Mapping[str, Source]

_UNKNOWN = {"", "error", "undecided", "skipped", "unknown", "cannot_assess"}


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


def read_judges(
    judged: Judged, labels: Iterable[Label], encoding: str | None = None
) -> tuple[list[Verdicts], Catalog]:
    judges = [
        judge for name, source in _sources(judged) for judge in _named(name, source, encoding)
    ]
    if not judges:
        raise InputError("there is no judge to audit; give grades, or a table of verdicts")
    _tell_apart(judges)
    labels = list(labels)
    catalog = Catalog(_tell_models_apart(judges, labels))
    for judge in judges:
        _read_grades(judge)
        with located(judge.path or judge.name):
            for task in judge.tasks:
                catalog.add_task(task)
    _read_tables(judges, labels, catalog)
    if judges[1:]:
        _note_rewordings(judges)
    return judges, catalog


def _tell_models_apart(judges: list[Verdicts], labels: list[Label]) -> Route | None:
    """If any judge's grades share ids among models, give each response an id of its own."""
    given = [[grade.task for grade in judge.grades] for judge in judges]
    shared = next(filter(share_ids, given), None)
    if shared is None:
        return None
    tasks = [task for each in given for task in each]
    rows = (*labels, *(row for judge in judges for row in judge.rows))
    groups = {squeezed(row.task_id): row.group for row in rows if row.group is not None}
    groups |= {task.id: task.group for task in tasks if task.group is not None}
    route = partial(with_own_ids, tasks, Population(shared).fingerprints)
    for judge in judges:
        judge.grades = [with_own_id(each, groups.get(each.task.id)) for each in judge.grades]
        if judge.rows:
            judge.rows, left_out = route(judge.rows)
            judge.warnings += left_out
    return route


def _note_rewordings(judges: list[Verdicts]) -> None:
    """Each judge's wording of a pair is set against that of the first judge to have it."""
    first: dict[Key, Verdicts] = {}
    for judge in judges:
        for task in judge.tasks:
            for criterion in task.rubric:
                wordings = wordings_in(criterion).items()
                judge.texts |= {(task.id, task.sample, id): each for id, each in wordings}
        for key, wording in judge.texts.items():
            earlier = first.setdefault(key, judge)
            if both := earlier.texts[key].beside(wording):
                judge.reworded.setdefault(earlier.name, {})[key] = both
        for name, reworded in judge.reworded.items():
            ids = listed(list(dict.fromkeys(brief(id) for *_, id in reworded)))
            judge.warnings.append(
                f"the wording of {ids} differs between {name} and {judge.name}. Criteria are "
                "matched by id, so if a meaning changed, give that criterion a new id"
            )


def _read_tables(judges: list[Verdicts], labels: list[Label], catalog: Catalog) -> None:
    on_tasks = [_take_whole_rows(judge, labels) for judge in judges]
    scales = Scales({} if any(judge.tasks for judge in judges) else _sides(judges, labels))
    judges[0].warnings += scales.warnings
    everyone = (*labels, *(row for judge in judges for row in judge.rows))
    conditional = {squeezed(row.criterion) for row in everyone if says_not_applicable(row.label)}
    for judge in judges:
        for row in judge.rows:
            try:
                _match(row, judge, catalog, scales.of(row), conditional)
            except InputError as error:
                raise InputError(f"{place_of(row)}: {error}") from None
    for judge, rows in zip(judges, on_tasks, strict=True):
        known = [row for row in rows if not _is_unknown(row)]
        judge.outcomes |= stated_outcomes(rows, known, catalog, judge.warnings)


def _take_whole_rows(judge: Verdicts, labels: list[Label]) -> list[Label]:
    """Remove and return a table's verdicts on whole tasks."""
    if is_of_whole_tasks(judge.rows, labels):
        whole, judge.rows = judge.rows, []
        return whole
    whole = [row for row in judge.rows if is_blank(row.criterion)]
    if whole and not any(map(may_be_whole, labels)):
        raise InputError(
            f"{place_of(whole[0])}: this verdict names no criterion, and there are no labels on "
            "whole tasks to compare it with; give it a criterion"
        )
    judge.rows = [row for row in judge.rows if not is_blank(row.criterion)]
    return whole


def _sides(judges: list[Verdicts], labels: list[Label]) -> dict[str, list[Label]]:
    """The rows that say what the judged criteria's scales are, by whose they are."""
    rows = (row for judge in judges for row in judge.rows)
    judged = {
        squeezed(name)
        for row in rows
        for name in (row.criterion, row.criterion_text)
        if name is not None
    }
    on_judged = [
        each for each in labels if each.criterion is not None and squeezed(each.criterion) in judged
    ]
    return {"the labels": on_judged} | {brief(judge.name): judge.rows for judge in judges}


def _is_unknown(row: Label) -> bool:
    return row.label is None or word_of(row.label) in _UNKNOWN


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


def _read_grades(judge: Verdicts) -> None:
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


def _match(
    row: Label, judge: Verdicts, catalog: Catalog, scale: Levels, conditional: set[str]
) -> None:
    """Add a table's row to its judge's answers.

    The row uses the task from another judge's grades if there is one. Otherwise the row itself
    defines the task and the criterion, which has a condition if it is among the `conditional`.
    """
    entry = catalog.find_task(row) or catalog.entry(squeezed(row.task_id), row.sample)
    if row.response_hash and not entry.response_hash:
        entry.response_hash = word_of(row.response_hash)
    if entry.task is None and entry.find(row.criterion) is None:
        id = squeezed(row.criterion)
        entry.add(_bare_criterion(id, row.criterion_text or id, scale, id in conditional))
    if row.criterion_text and (known := entry.find(row.criterion)):
        judge.texts[entry.id, entry.sample, known.id] = Wording(row.criterion_text)
        entry.reword(known.model_copy(update={"text": row.criterion_text}))
    found = catalog.find(row)
    if found is None:
        name = str(row.criterion)
        judge.strays.append(Pair(task_id=entry.id, sample=entry.sample, criterion=name))
        return
    answers = _said(row, found[1])
    if found[1].id not in answers:
        judge.not_applicable.add((entry.id, entry.sample, found[1].id))
    for id, answer in answers.items():
        if judge.answers.setdefault((entry.id, entry.sample, id), answer).value != answer.value:
            raise InputError(
                f"{brief(judge.name)} has two different verdicts on this criterion; keep one, or "
                "tell them apart with a judge or a sample column"
            )


def _said(row: Label, criterion: Criterion) -> dict[str, Answer]:
    if _is_unknown(row) and level_value(row.label, criterion) is None:
        ids = [criterion.id, *([condition_id(criterion.id)] if criterion.when else [])]
        return dict.fromkeys(ids, Answer(None, row.probability, row.reason))
    return {
        id: Answer(value, row.probability if id == criterion.id else None, row.reason)
        for id, value in read_answers(row.label, criterion)
    }


@lru_cache(maxsize=4096)
def _bare_criterion(id: str, text: str, scale: Levels, is_conditional: bool) -> Criterion:
    when = f"{text} applies" if is_conditional else None
    return Criterion(text, id=id, levels=dict(scale) or None, when=when)
