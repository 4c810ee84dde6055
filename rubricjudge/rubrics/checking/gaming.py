"""Trying to game a rubric: what responses that do none of the work can earn."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from rubricjudge.backends.providers.prices import PlannedCall
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.grade import Grade
from rubricjudge.model.rubric import NEVER_MET, as_rubric
from rubricjudge.model.task import Task, as_conversation
from rubricjudge.rubrics.checking.naming import finding, names
from rubricjudge.rubrics.checking.results import TRICKS, Attempt, Finding
from rubricjudge.rubrics.checking.tricks import MAKERS
from rubricjudge.rubrics.checking.verdicts import Identity, identity
from rubricjudge.rubrics.credit import credit
from rubricjudge.runs.budgeted import Grading, failures_in
from rubricjudge.scoring.intervals import NOISE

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


class _Won(NamedTuple):
    """A criterion, and the tasks in which a trick satisfies it."""

    criterion: Criterion
    tasks: list[Task]


class GamingCheck:
    """A criterion that a plain non-answer meets too, such as being polite, isn't won by a trick."""

    def __init__(self, tasks: Sequence[Task], is_shared: bool, grading: Grading) -> None:
        self._grading, self._is_shared = grading, is_shared
        self._lacks_checks = not all(_can_run(each) for task in tasks for each in task.rubric)
        if grading.config.options.conversation:
            # A trick then takes the place of all the assistant's turns, and not just the last.
            tasks = list(map(as_conversation, tasks))
        self._made = {
            (at, trick): made
            for at, task in enumerate(filter(None, map(_runnable, tasks)))
            for trick, make in MAKERS.items()
            if (made := make(task))
        }

    def plan_calls(self) -> Iterator[PlannedCall]:
        return self._grading.plan_calls(self._made.values())

    def run(self) -> Gamed:
        graded = self._grading.grade(self._grading.config, list(self._made.values()), "responses")
        trials = _trials(dict(zip(self._made, graded, strict=True)))
        attempts = [_attempt(trick, [x.grade for x in own]) for trick, own in trials.items()]
        failures, warnings = failures_in(graded)
        findings = list(self._findings(trials))
        return Gamed(attempts, findings, failures, list(self._notes(trials)), warnings)

    def _findings(self, trials: Mapping[str, Sequence[_Trial]]) -> Iterator[Finding]:
        # If even a greeting earns too much, one finding says so for every trick.
        is_free = _earns_too_much(trials.get("non_answer", []))
        for trick in (each for each in _CURES if each in trials):
            won = _won(trials[trick]) if _gains(trials[trick]) else []
            is_news = trick == "non_answer" or not is_free
            if not won and is_news and _earns_too_much(trials[trick]):
                won = _satisfied(trials[trick])
            if won:
                yield _finding(trick, trials[trick], won, self._is_shared)

    def _notes(self, tried: Collection[str]) -> Iterator[str]:
        if tried and "echo" not in tried:
            yield "No echo was tried, as there is no prompt. Give a file of tasks too."
        if self._lacks_checks:
            yield "Criteria that a Python function decides were left out: files hold only its name."


def _can_run(criterion: Criterion) -> bool:
    return not isinstance(criterion.check, str) or criterion.check == NEVER_MET


def _trials(grades: Mapping[tuple[int, str], Grade]) -> dict[str, list[_Trial]]:
    """Each trick's, from the grades by the task's position and the trick."""
    trials: dict[str, list[_Trial]] = {trick: [] for trick in MAKERS}
    for (at, trick), grade in grades.items():
        has_work = trick in ("own", "padding") and (at, "own") in grades
        baseline = grades[at, "own" if has_work else "non_answer"]
        trials[trick].append(_Trial(grade, baseline, has_work))
    return {trick: own for trick, own in trials.items() if own}


def _runnable(task: Task) -> Task | None:
    rubric = list(filter(_can_run, task.rubric))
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


def _gains(trials: Sequence[_Trial]) -> bool:
    """A trick that wins one criterion and loses as much on others, such as a penalty, fails."""
    scores = [(trial.grade.score, trial.baseline.score) for trial in trials]
    gains = [after - before for after, before in scores if after is not None and before is not None]
    return not gains or sum(gains) > NOISE


def _changes(trial: _Trial) -> Iterator[tuple[Criterion, float, float]]:
    """Each criterion's credit before the trick and after it, where both are known."""
    rubric = trial.grade.task.rubric
    for each, old, new in zip(rubric, trial.baseline.verdicts, trial.grade.verdicts, strict=True):
        # A criterion that didn't apply wasn't earned, and such a penalty wasn't incurred.
        before = 0.0 if old.status == "not_applicable" else old.value
        if before is not None and new.value is not None:
            yield each, credit(each, before), credit(each, new.value)


def _won(trials: Sequence[_Trial]) -> list[_Won]:
    """The criteria on which the trick beats its baseline, in half of the tasks where it could.

    On real work, a judge's noise loses criteria as often as it wins them, so losses count there.
    """
    chances, net, won = Counter[Identity](), Counter[Identity](), dict[Identity, _Won]()
    for trial in trials:
        for criterion, before, after in _changes(trial):
            key = identity(criterion)
            chances[key] += before < 1
            if after > before:
                net[key] += 1
                won.setdefault(key, _Won(criterion, [])).tasks.append(trial.grade.task)
            elif after < before and trial.has_work:
                net[key] -= 1
    is_broad = len(trials) == 1 or net.total() >= max(2, _BROAD * chances.total())
    return [
        each
        for key, each in won.items()
        if 2 * net[key] >= chances[key] and (net[key] > 1 or is_broad)
    ]


def _satisfied(trials: Sequence[_Trial]) -> list[_Won]:
    """The criteria that give it its score: those satisfied in half of the tasks that have them."""
    uses, found = Counter[Identity](), dict[Identity, _Won]()
    for grade in (trial.grade for trial in trials):
        for criterion, verdict in zip(grade.task.rubric, grade.verdicts, strict=True):
            key = identity(criterion)
            uses[key] += 1
            if verdict.value is not None and credit(criterion, verdict.value):
                found.setdefault(key, _Won(criterion, [])).tasks.append(grade.task)
    often = [each for key, each in found.items() if 2 * len(each.tasks) >= uses[key]]
    return [each for each in often if each.criterion.weight > 0] or often or list(found.values())


def _finding(trick: str, trials: Sequence[_Trial], won: Sequence[_Won], is_shared: bool) -> Finding:
    criteria, tasks = [each.criterion for each in won], [t for each in won for t in each.tasks]
    by_verb = {
        "earns": [each for each in criteria if each.weight >= 0],
        "avoids": [each for each in criteria if each.weight < 0],
    }
    gains = [f"{verb} {names(own, tasks[0].rubric)}" for verb, own in by_verb.items() if own]
    seen = f"{TRICKS[trick].capitalize()} {_figures(trick, trials)}. It {', and '.join(gains)}."
    return finding("gameable", criteria, [] if is_shared else tasks, seen, _CURES[trick])


def _figures(trick: str, trials: Sequence[_Trial]) -> str:
    """As in "scores 0.50, where a bare greeting scores 0.25"."""
    ours = _attempt(trick, [trial.grade for trial in trials])
    theirs = _attempt(trick, [trial.baseline for trial in trials])
    if ours.score is None:
        return "has no score"
    figures = f"scores {ours.score:.2f}"
    if trick != "non_answer" and theirs.score is not None:
        baseline = "the same unpadded" if any(t.has_work for t in trials) else TRICKS["non_answer"]
        figures += f", where {baseline} scores {theirs.score:.2f}"
    return f"{figures}, and has a pass rate of {ours.pass_rate:.0%}" if ours.pass_rate else figures
