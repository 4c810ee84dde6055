"""Several judges' verdicts, matched to one catalog of tasks and criteria."""

from collections.abc import Iterable
from functools import lru_cache, partial

from rubricjudge.audit.labels.criterion_texts import Wording, wordings_in
from rubricjudge.audit.labels.join import Catalog, Key, Route, place_of
from rubricjudge.audit.labels.models import share_ids, with_own_id
from rubricjudge.audit.labels.outcomes import (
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
from rubricjudge.audit.labels.verdicts import Answer, Judged, Verdicts, judges_in, read_grades
from rubricjudge.audit.results import Pair
from rubricjudge.audit.wording import listed
from rubricjudge.formats.readers.scalars import is_blank
from rubricjudge.model.base import brief, located
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.errors import InputError
from rubricjudge.model.label import Label

_UNKNOWN = {"", "error", "undecided", "skipped", "unknown", "cannot_assess"}

# Any table can pass for one of verdicts, so a file of tasks gets this far.
_IF_TASKS = (
    ". The file was read as a judge's verdicts; if it holds tasks, give the file that  "
    "rubricjudge grade TASKS -o FILE  writes"
)


def read_judges(
    judged: Judged, labels: Iterable[Label], encoding: str | None = None
) -> tuple[list[Verdicts], Catalog]:
    judges = judges_in(judged, encoding)
    labels = list(labels)
    catalog = Catalog(_tell_models_apart(judges, labels))
    for judge in judges:
        read_grades(judge)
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
                hint = _IF_TASKS if judge.path else ""
                raise InputError(f"{place_of(row)}: {error}{hint}") from None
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
