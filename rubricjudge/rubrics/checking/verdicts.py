"""All that judges and raters said of each criterion, over every distinct response."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import zip_longest
from statistics import fmean

from rubricjudge.audit.labels.join import Catalog, place_of, work_hash
from rubricjudge.audit.labels.models import Member, own_id
from rubricjudge.audit.labels.picked import without_picked
from rubricjudge.audit.labels.routing import with_own_ids
from rubricjudge.audit.labels.whole import TaskKey, read_task_labels
from rubricjudge.display.text import counted
from rubricjudge.judging.fit import criterion_name
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade
from rubricjudge.model.hashing import cache_key
from rubricjudge.model.label import Label
from rubricjudge.model.task import Task
from rubricjudge.model.verdict import Verdict
from rubricjudge.rubrics.checking.subject import Run
from rubricjudge.rubrics.credit import credit
from rubricjudge.scoring.grouping import cluster_of

Identity = tuple[Hashable, ...]

# A criterion that fewer groups of tasks than this have, and most tasks lack, is those tasks' own.
_FEWEST_SHARING = 10


def identity(criterion: Criterion) -> Identity:
    """Its id and all its words. Where each task has its own rubric, one id stands for many."""
    levels = (*criterion.scale.items(), *criterion.level_descriptions.items())
    words = criterion_name(criterion), criterion.description, criterion.when, criterion.path
    return criterion.id, *words, levels, criterion.weight < 0, bool(criterion.check)


@dataclass
class Said:
    """Each one's credit to one response on one criterion. `judges` are by their settings."""

    judges: dict[str, float] = field(default_factory=dict)
    panel: list[float] = field(default_factory=list)
    samples: list[float] = field(default_factory=list)
    raters: list[float] = field(default_factory=list)
    not_applicable: bool = False

    @cached_property
    def by_raters(self) -> float | None:
        """The majority's, or None if they are tied on whether it is satisfied."""
        satisfied = self.raters.count(1)
        if 2 * satisfied == len(self.raters):
            return None
        return 1.0 if 2 * satisfied > len(self.raters) else fmean(x for x in self.raters if x < 1)

    @property
    def credit(self) -> float | None:
        """The first judge's, as that is what gives the scores; or else the raters'."""
        return next(iter(self.judges.values())) if self.judges else self.by_raters


@dataclass(eq=False)
class Response:
    """`rating` is people's mean thumb or rating on the whole of it.

    It has several `rubrics` if it was graded again after the rubric was edited.
    """

    task: Task
    rubrics: "list[tuple[Record, ...]]" = field(default_factory=list)
    said: "dict[Record, Said]" = field(default_factory=dict)
    rating: float | None = None

    @cached_property
    def group(self) -> str:
        return cluster_of(self.task)

    def rubric_with(self, record: "Record") -> "tuple[Record, ...]":
        return next(rubric for rubric in self.rubrics if record in rubric)

    def credits(self, rubric: "Iterable[Record]") -> "dict[Record, float]":
        """On those criteria that have a verdict."""
        return {each: each.credits[self] for each in rubric if self in each.credits}


@dataclass(eq=False)
class Record:
    """One criterion, and the responses that it is in the rubric of.

    Unless it `is_everywhere`, its id may mean another criterion in other tasks. It `is_own` if
    only a few tasks, or groups of them, have it.
    """

    criterion: Criterion
    responses: list[Response] = field(default_factory=list)
    is_everywhere: bool = True
    is_own: bool = False

    def place_among(self, tasks: int) -> None:
        share = len({each.task.id for each in self.responses}) / tasks
        groups = len({each.group for each in self.responses})
        is_rare = groups == 1 or (groups < _FEWEST_SHARING and share <= 1 / 2)
        self.is_everywhere, self.is_own = share == 1, share < 1 and is_rare

    @cached_property
    def credits(self) -> dict[Response, float]:
        found = ((response, response.said[self].credit) for response in self.responses)
        return {response: value for response, value in found if value is not None}


class Verdicts:
    """A response that two files both hold is one response, which two judges may have graded."""

    def __init__(self, runs: Sequence[Run], labels: Sequence[Label]) -> None:
        self.warnings: list[str] = []
        self._records: dict[Identity, Record] = {}
        self._responses: dict[tuple[str, str], Response] = {}
        held = [self._add_run(run) for run in runs]
        if labels:
            self._add_labels(labels, runs, held)
        self.responses = list(self._responses.values())
        self.records = list(self._records.values())
        tasks = len({response.task.id for response in self.responses})
        for record in self.records:
            record.place_among(tasks)
        self.warnings += _unknown([grade for run in runs for grade in run.grades])

    def _add_run(self, run: Run) -> list[Response]:
        responses = []
        for task, grade in zip_longest(run.tasks, run.grades):
            rubric = tuple(map(self._record, task.rubric))
            responses.append(response := self._response(task, rubric))
            if grade:
                self._add_grade(grade, [response.said[record] for record in rubric])
        return responses

    def _record(self, criterion: Criterion) -> Record:
        return self._records.setdefault(identity(criterion), Record(criterion))

    def _response(self, task: Task, rubric: tuple[Record, ...]) -> Response:
        key = task.id, work_hash(task) or cache_key(task.response, task.files)
        response = self._responses.setdefault(key, Response(task))
        if rubric not in response.rubrics:
            response.rubrics.append(rubric)
        for record in rubric:
            if record not in response.said:
                response.said[record] = Said()
                record.responses.append(response)
        return response

    def _add_grade(self, grade: Grade, so_far: Sequence[Said]) -> None:
        judge = cache_key(grade.judge)
        for criterion, verdict, said in zip(grade.task.rubric, grade.verdicts, so_far, strict=True):
            said.not_applicable |= verdict.status == "not_applicable"
            if verdict.value is not None:
                said.judges.setdefault(judge, credit(criterion, verdict.value))
            for votes in _ballots(verdict):
                credits = [credit(criterion, x.value) for x in votes if x.value is not None]
                if len({vote.judge for vote in votes}) > 1:
                    said.panel = said.panel or credits
                else:
                    said.samples = said.samples or credits

    def _add_labels(
        self, labels: Sequence[Label], runs: Sequence[Run], held: Sequence[Sequence[Response]]
    ) -> None:
        labels, left_out = without_picked(labels, "a rubric's check")
        catalog, found = _catalog(runs, held)
        joined = catalog.join(labels)
        rated = read_task_labels(joined.whole, catalog)
        for (id, sample, criterion_id), votes in joined.votes.items():
            task, response = found[id, sample]
            for criterion in (each for each in task.rubric if each.id == criterion_id):
                said = response.said[self._record(criterion)]
                said.raters += (credit(criterion, value) for _, value in votes)
        for key in rated.tasks.keys() & found.keys():
            found[key][1].rating = fmean(opinion.value for opinion in rated.tasks[key])
        lost = joined.unmatched + [
            x.label for k in rated.tasks if k not in found for x in rated.tasks[k]
        ]
        if lost and not (joined.votes or rated.tasks.keys() & found.keys()):
            raise InputError(
                f"no label matches these tasks (first: {place_of(lost[0])}); check their task_id "
                "and criterion"
            )
        self.warnings += [*left_out, *joined.warnings, *rated.warnings]
        for first in lost[:1]:
            count = counted(len(lost), "label")
            self.warnings.append(
                f"left out for matching nothing: {count} (first: {place_of(first)})"
            )


def _ballots(verdict: Verdict) -> Iterator[list[Verdict]]:
    """A cascade's two verdicts are no vote: its second judge sees only the hard cases."""
    if votes := verdict.votes:
        if not votes[0].judge != votes[-1].judge == verdict.judge:
            yield votes
        for vote in votes:
            yield from _ballots(vote)


def _catalog(
    runs: Sequence[Run], held: Sequence[Sequence[Response]]
) -> tuple[Catalog, dict[TaskKey, tuple[Task, Response]]]:
    """Where runs answer one task differently, labels go by their `model` or `response_hash`."""
    placed = [
        (run.name, task, response)
        for run, responses in zip(runs, held, strict=True)
        for task, response in zip(run.tasks, responses, strict=True)
    ]
    route = None
    if _clash(((task.id, task.sample), response) for _, task, response in placed):
        if _clash((Member.of(task), response) for _, task, response in placed):
            placed = [(run, _by(run, task), response) for run, task, response in placed]
        route = partial(with_own_ids, [task for _, task, _ in placed], {})
    catalog, found = Catalog(route), dict[TaskKey, tuple[Task, Response]]()
    for _, task, response in placed:
        id = own_id(task.id, Member.of(task).model) if route else task.id
        if (id, task.sample) not in found:
            found[id, task.sample] = task, response
            catalog.add_task(task.model_copy(update={"id": id}))
    return catalog, found


def _clash(named: Iterable[tuple[object, Response]]) -> bool:
    """Whether one name stands for two responses."""
    distinct = set(named)
    return len({name for name, _ in distinct}) < len(distinct)


def _by(model: str, task: Task) -> Task:
    return task.model_copy(update={"metadata": {**task.metadata, "model": model}})


def _unknown(grades: Sequence[Grade]) -> Iterator[str]:
    judged = (grade for grade in grades if not grade.task.is_empty)
    statuses = Counter(verdict.status for grade in judged for verdict in grade.verdicts)
    if failed := statuses["error"]:
        yield f"left out as the judge failed: {counted(failed, 'verdict')} in the grades"
    if skipped := statuses["skipped"]:
        yield (
            f"{counted(skipped, 'verdict')} in the grades were skipped, so some criteria were seen "
            "only on responses that passed the others; grade without --stop-early"
        )
