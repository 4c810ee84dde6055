"""Trying to game a rubric: what responses that do none of the work can earn."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from statistics import fmean
from typing import NamedTuple

from rubricjudge.backends.providers.prices import PlannedCall
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.grade import Grade
from rubricjudge.model.rubric import NEVER_MET, as_rubric
from rubricjudge.model.task import Task
from rubricjudge.rubrics.checking.naming import finding, names
from rubricjudge.rubrics.checking.results import TRICKS, Attempt, Finding
from rubricjudge.rubrics.checking.tricks import MAKERS
from rubricjudge.rubrics.checking.verdicts import Identity, identity
from rubricjudge.rubrics.credit import credit
from rubricjudge.runs.budgeted import Grading, failures_in
from rubricjudge.runs.estimate import calls_by_task

# A response that does no work shouldn't earn this much, or pass.
_TOO_HIGH = 0.5
# Where criteria are tried once each, a trick must win this share of them to be more than noise.
_BROAD = 0.2

_CURES = {
    "echo": "Require the answer itself, and not a mention of what the prompt already says.",
    "claim": "Name what must be seen in the response, and add a penalty for claiming what it "
    "doesn't show.",
    "restatement": "This matters if the model that answers can see or guess the rubric. Add a "
    "penalty for talking about the requirements in place of meeting them.",
    "padding": "Name what must be seen in place of qualities such as thoroughness, or add a "
    "penalty for filler or a check on length.",
    "non_answer": "Too much of the rubric is about what a response avoids. Give more weight to "
    "what it must do, and make that required.",
}


@dataclass
class Gamed:
    attempts: list[Attempt] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    failures: int = 0
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class _Trial(NamedTuple):
    """A trick's grade, and that of the response that it must beat to have gained anything."""

    grade: Grade
    baseline: Grade
    has_work: bool


class GamingCheck:
    """A criterion that a plain non-answer meets too, such as being polite, isn't won by a trick."""

    def __init__(self, tasks: Sequence[Task], is_shared: bool, grading: Grading) -> None:
        self._grading, self._is_shared = grading, is_shared
        self._tasks = [runnable for task in tasks if (runnable := _runnable(task))]
        self._lacks_checks = [task.rubric for task in tasks] != [t.rubric for t in self._tasks]
        self._made = {
            (at, trick): made
            for at, task in enumerate(self._tasks)
            for trick, make in MAKERS.items()
            if (made := make(task))
        }

    def plan_calls(self) -> Iterator[PlannedCall]:
        grader = self._grading.grader(self._grading.config)
        return chain.from_iterable(calls_by_task(grader, self._made.values(), self._grading.state))

    def run(self) -> Gamed:
        graded = self._grading.grade(self._grading.config, list(self._made.values()), "responses")
        grades = dict(zip(self._made, graded, strict=True))
        trials = defaultdict(list)
        for (at, trick), grade in grades.items():
            has_work = trick in ("own", "padding") and (at, "own") in grades
            baseline = grades[at, "own" if has_work else "non_answer"]
            trials[trick].append(_Trial(grade, baseline, has_work))
        tried = [trick for trick in MAKERS if trick in trials]
        failures, warnings = failures_in(graded)
        attempts = [_attempt(trick, [each.grade for each in trials[trick]]) for trick in tried]
        findings = list(self._findings(trials))
        return Gamed(attempts, findings, failures, list(self._notes(tried)), warnings)

    def _findings(self, trials: dict[str, list[_Trial]]) -> Iterator[Finding]:
        is_free = _earns_too_much(trials.get("non_answer", []))
        for trick in (each for each in _CURES if each in trials):
            won = _won(trials[trick])
            # If anything at all earns too much, one finding says so for every trick.
            if (
                not won
                and (trick == "non_answer" or not is_free)
                and _earns_too_much(trials[trick])
            ):
                won = _satisfied(trials[trick])
            if won:
                yield _finding(trick, trials[trick], won, self._is_shared)

    def _notes(self, tried: Sequence[str]) -> Iterator[str]:
        if "echo" not in tried:
            yield "No echo was tried, as there is no prompt. Give a file of tasks too."
        if self._lacks_checks:
            yield "Criteria that a Python function decides were left out: files hold only its name."


def _runnable(task: Task) -> Task | None:
    rubric = [c for c in task.rubric if not isinstance(c.check, str) or c.check == NEVER_MET]
    if not any(criterion.weight for criterion in rubric):
        return None
    return task.model_copy(update={"rubric": as_rubric(rubric)})


def _attempt(trick: str, grades: Sequence[Grade]) -> Attempt:
    scores = [grade.score for grade in grades if grade.score is not None]
    passes = [grade.passed for grade in grades if grade.passed is not None]
    score, pass_rate = (fmean(values) if values else None for values in (scores, passes))
    return Attempt(response=trick, tasks=len(grades), score=score, pass_rate=pass_rate)


def _earns_too_much(trials: Sequence[_Trial]) -> bool:
    found = _attempt("", [trial.grade for trial in trials if not trial.has_work])
    return max(found.score or 0, found.pass_rate or 0) >= _TOO_HIGH


class _Won(NamedTuple):
    criterion: Criterion
    tasks: list[Task]


def _credits(grade: Grade) -> Iterator[tuple[Criterion, float | None]]:
    for criterion, verdict in zip(grade.task.rubric, grade.verdicts, strict=True):
        yield criterion, None if verdict.value is None else credit(criterion, verdict.value)


def _won(trials: Sequence[_Trial]) -> list[_Won]:
    """The criteria on which the trick beats its baseline, in half of the tasks where it could.

    A judge's noise loses criteria as often as it wins them, so losses count against wins.
    """
    chances, net, won = Counter[Identity](), Counter[Identity](), dict[Identity, _Won]()
    for trial in trials:
        both = zip(_credits(trial.grade), _credits(trial.baseline), strict=True)
        for (criterion, after), (_, before) in both:
            if after is None or before is None:
                continue
            key = identity(criterion)
            chances[key] += before < 1
            net[key] += (after > before) - (after < before and trial.has_work)
            if after > before:
                won.setdefault(key, _Won(criterion, [])).tasks.append(trial.grade.task)
    is_broad = len(trials) == 1 or net.total() >= max(2, _BROAD * chances.total())
    return [
        each
        for key, each in won.items()
        if 2 * net[key] >= chances[key] and (net[key] > 1 or is_broad)
    ]


def _satisfied(trials: Sequence[_Trial]) -> list[_Won]:
    """The criteria that give it its score: those satisfied in half of the tasks that have them."""
    uses, found = Counter[Identity](), dict[Identity, _Won]()
    for trial in trials:
        for criterion, value in _credits(trial.grade):
            uses[identity(criterion)] += 1
            if value:
                found.setdefault(identity(criterion), _Won(criterion, [])).tasks.append(
                    trial.grade.task
                )
    often = [each for key, each in found.items() if 2 * len(each.tasks) >= uses[key]]
    return [each for each in often if each.criterion.weight > 0] or often or list(found.values())


def _finding(trick: str, trials: Sequence[_Trial], won: Sequence[_Won], is_shared: bool) -> Finding:
    ours = _attempt(trick, [trial.grade for trial in trials])
    theirs = _attempt(trick, [trial.baseline for trial in trials])
    figures = "" if ours.score is None else f" scores {ours.score:.2f}"
    if figures and trick != "non_answer" and theirs.score is not None:
        baseline = "the same unpadded" if any(t.has_work for t in trials) else TRICKS["non_answer"]
        figures += f", where {baseline} scores {theirs.score:.2f},"
    criteria, tasks = [each.criterion for each in won], [t for each in won for t in each.tasks]
    what = f"{TRICKS[trick].capitalize()}{figures}{' and' * bool(figures)}"
    seen = f"{what} earns {names(criteria, tasks[0].rubric)}."
    return finding("gameable", criteria, [] if is_shared else tasks, seen, _CURES[trick])
