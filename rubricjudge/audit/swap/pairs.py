"""Two judges' verdicts, matched pair by pair and task by task."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from rubricjudge.audit.labels.join import Catalog, Entry, Key
from rubricjudge.audit.labels.sampling import TaskKey, task_key
from rubricjudge.audit.labels.values import condition_id, squeezed
from rubricjudge.audit.labels.verdicts import Answer, Verdicts
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.grade import Grade, Scoring
from rubricjudge.model.task import Task
from rubricjudge.model.verdict import Verdict
from rubricjudge.scoring.grouping import cluster_of
from rubricjudge.scoring.rules import make_grade, rescore


@dataclass(frozen=True, slots=True)
class Settled:
    """A pair that both judges gave a value. `unit` is its task's cluster."""

    key: Key
    criterion: Criterion
    is_condition: bool
    unit: str
    before: float
    after: float

    @property
    def kindness(self) -> float:
        """How much more the second judge favours the response. Incurring a penalty is harsh."""
        return self.before - self.after if self.criterion.weight < 0 else self.after - self.before


class Side:
    """One judge's verdicts as grades, whatever they were read from, so that they can be scored.

    What a table or CL-bench's file lacks is borrowed from `lender`, a judge that has grades.
    """

    def __init__(self, judge: Verdicts, catalog: Catalog, lender: Verdicts | None) -> None:
        self.judge, self._catalog = judge, catalog
        self._lent = {task_key(grade.task): grade for grade in lender.grades} if lender else {}
        # Tables alone don't say what is required, so their pass rate is a guess and comes second.
        self._rule = Scoring(headline="score" if judge.rows else "pass_rate")
        if lender:
            self._rule = lender.grades[0].scoring

    @cached_property
    def grades(self) -> dict[TaskKey, Grade]:
        if self.judge.grades:
            return {task_key(grade.task): rescore(grade) for grade in self.judge.grades}
        tasks = self.judge.tasks or self._tasks_of_rows()
        return {task_key(task): self._scored(task) for task in tasks}

    @cached_property
    def unjudged(self) -> set[Key]:
        """The pairs that no model was asked about: those of empty answers, and code's checks."""
        found: set[Key] = set()
        for key, grade in self.grades.items():
            is_empty = grade.task.is_empty
            for criterion in grade.task.rubric:
                pair = (*key, criterion.id)
                is_rated = bool(self.judge.rows) and pair in self.judge.answers
                if is_empty:
                    found |= {pair, (*key, condition_id(criterion.id))}
                elif criterion.check is not None and not is_rated:
                    found.add(pair)
        return found

    def _tasks_of_rows(self) -> Iterator[Task]:
        groups = {squeezed(row.task_id): row.group for row in self.judge.rows if row.group}
        answered_by = {
            (squeezed(row.task_id), row.sample): {"model": row.model}
            for row in self.judge.rows
            if row.model
        }
        for key in dict.fromkeys(key[:2] for key in self.judge.answers):
            entry, metadata = self._catalog.entry(*key), answered_by.get(key, {})
            task = entry.task or Task(
                id=entry.id, sample=entry.sample, rubric=_rubric(entry), metadata=metadata
            )
            is_regrouped = task.group is None and entry.id in groups
            yield task.model_copy(update={"group": groups[entry.id]}) if is_regrouped else task

    def _scored(self, task: Task) -> Grade:
        lent = self._lent.get(task_key(task))
        judged = zip(lent.task.rubric, lent.verdicts, strict=True) if lent else ()
        checked = {c.id: verdict for c, verdict in judged if c.check is not None and not c.when}
        verdicts = [self._verdict(task, each, checked.get(each.id)) for each in task.rubric]
        return make_grade(task, verdicts, scoring=self._rule)

    def _verdict(self, task: Task, criterion: Criterion, checked: Verdict | None) -> Verdict:
        id, answers = criterion.id, self.judge.answers
        if (*task_key(task), id) in self.judge.not_applicable:
            return Verdict(id=id, status="not_applicable")
        value = answers.get((*task_key(task), id), Answer(None)).value
        if value is None:
            return checked or Verdict(id=id, status="skipped")
        return Verdict.of_value(id, value)


def _rubric(entry: Entry) -> list[Criterion]:
    conditions = _conditions(entry)
    return [criterion for id, criterion in entry.criteria.items() if id not in conditions]


def _conditions(entry: Entry) -> set[str]:
    return {condition_id(each.id) for each in entry.criteria.values() if each.when}


class Matched:
    """The baseline and another judge, on what both judged.

    Attributes:
        grades: Each shared task's two grades, with its file's id and one group and metadata.
        settled: The pairs that both gave a value.
        directed: Those that aren't conditions. That a condition holds is neither kind nor harsh.
        unknown: How many pairs both were asked about and either left unknown.
        unjudged: How many pairs neither was asked about.
        only_before, only_after: The pairs that one judged and the other lacks.
    """

    def __init__(self, before: Side, after: Side, catalog: Catalog) -> None:
        self.before, self.after = before.judge, after.judge
        self.grades = {
            key: _aligned(grade, after.grades[key], catalog)
            for key, grade in before.grades.items()
            if key in after.grades
        }
        shared = [key for key in self.before.answers if key in self.after.answers]
        neither = before.unjudged & after.unjudged
        asked = [key for key in shared if key not in neither]
        self.settled = list(self._settled(asked, catalog))
        self.directed = [pair for pair in self.settled if not pair.is_condition]
        self.unknown = len(asked) - len(self.settled)
        self.unjudged = len(neither & (self.before.answers.keys() | self.after.answers.keys()))
        self.only_before, self.only_after = _only(before, after), _only(after, before)

    def _settled(self, keys: list[Key], catalog: Catalog) -> Iterator[Settled]:
        conditions = {key: _conditions(catalog.entry(*key)) for key in self.grades}
        units = {key: cluster_of(grade.task) for key, (grade, _) in self.grades.items()}
        for key in keys:
            task, values = key[:2], (self.before.answers[key].value, self.after.answers[key].value)
            if values[0] is not None and values[1] is not None:
                criterion = catalog.entry(*task).criteria[key[2]]
                is_condition = key[2] in conditions[task]
                yield Settled(key, criterion, is_condition, units[task], values[0], values[1])


def _only(side: Side, other: Side) -> list[Key]:
    """Where the other finds that a criterion doesn't apply, the pair of its condition shows it."""
    theirs = other.judge.answers.keys() | other.judge.not_applicable | side.unjudged
    return [key for key in side.judge.answers if key not in theirs]


def _aligned(before: Grade, after: Grade, catalog: Catalog) -> tuple[Grade, Grade]:
    """Where the two describe a task differently, the baseline's description is used."""
    ours, theirs = catalog.as_given(before.task), catalog.as_given(after.task)
    group = theirs.group if ours.group is None else ours.group
    shared = {"group": group, "metadata": theirs.metadata | ours.metadata}
    return (
        before.model_copy(update={"task": ours.model_copy(update=shared)}),
        after.model_copy(update={"task": theirs.model_copy(update=shared)}),
    )
