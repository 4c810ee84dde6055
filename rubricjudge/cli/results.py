"""What `grade` and `score` print, and how they end."""

import reprlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Any, NoReturn

from rubricjudge.cli.exits import Exit, explain_gates, explain_incomplete, leave, print_json, say
from rubricjudge.cli.flags import common
from rubricjudge.display.text import counted, dollars
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade, Scoring
from rubricjudge.model.run import RunState
from rubricjudge.model.task import Task
from rubricjudge.model.usage import Usage
from rubricjudge.model.verdict import Verdict, is_cache_miss
from rubricjudge.reports.terminal.estimate import print_estimate
from rubricjudge.reports.terminal.grades import print_corrected, print_grades, print_summary
from rubricjudge.reports.terminal.layout import print_as_is
from rubricjudge.runs.estimate import Estimate
from rubricjudge.runs.sampling import Sample
from rubricjudge.scoring.gates import MISSES_OUTWEIGH_GATES, Gates
from rubricjudge.scoring.rules import make_grade
from rubricjudge.scoring.summary import Summary, metrics
from rubricjudge.scoring.tally import Tally

if TYPE_CHECKING:  # Most runs have no use for the audit package, which is slow to import.
    from rubricjudge.audit.corrected import Corrected, Correction

# Up to here, each criterion is shown with its verdict.
_FEW_TASKS = 8
_FEW_VERDICTS = 60
_NAMES_SHOWN, _LONGEST_NAME = 5, 100


@dataclass(frozen=True)
class ResultFlags:
    by: common.GradesBy = None
    mean_of: common.MeanOf = None
    passing: common.Passing = None
    fail_under: common.Gates = None
    metric: common.GateMetric = None
    as_json: common.Json = False

    def __post_init__(self) -> None:
        common.validate_metric_has_a_gate(self.metric, self.fail_under)

    def gates(self) -> Gates:
        return Gates(self.fail_under, self.metric.value if self.metric else None)

    def tally(self) -> Tally:
        return Tally(
            self.by, self.mean_of.value if self.mean_of else None, self.passing, self.gates()
        )


class Results:
    """Takes grades in any order, and keeps them only while they are few."""

    def __init__(self, wanted: ResultFlags, correction: "Correction | None" = None) -> None:
        self._wanted = wanted
        self._correction = correction
        self._tally = wanted.tally()
        self._few: dict[int, Grade] | None = {}
        self._verdicts = 0
        self._missed: dict[int, str] = {}  # The tasks that an offline run lacks an answer for.

    def validated(self, tasks: Iterable[Task], rule: Scoring) -> Iterator[Task]:
        """Pass the tasks on, and at their end refuse a figure or a gate that they can't give."""
        wanted, trial = self._wanted, self._wanted.tally()
        is_aggregate = wanted.mean_of or wanted.passing or rule.passing or rule.mean_of != "tasks"
        if not (wanted.by or wanted.gates().may_be_refused or is_aggregate):
            yield from tasks
            return
        for task in tasks:
            unasked = [Verdict(id=criterion.id, status="skipped") for criterion in task.rubric]
            trial.add(make_grade(task, unasked, scoring=rule))
            yield task
        trial.summary()

    def add(self, position: int, grade: Grade) -> None:
        self._tally.add(grade)
        if self._correction:
            self._correction.add(grade)
        self._verdicts += len(grade.verdicts)
        if any(map(is_cache_miss, grade.verdicts)):
            self._missed[position] = grade.task.name
        if self._few is not None:
            self._few[position] = grade
            if len(self._few) > _FEW_TASKS or self._verdicts > _FEW_VERDICTS:
                self._few = None

    def finish(
        self,
        run_state: RunState | None = None,
        *notes: str,
        whole: bool = True,
        sample: Sample | None = None,
        written: Path | None = None,
    ) -> NoReturn:
        """Print the summary, the notes, why the exit code isn't 0, and the next step.

        Grades that aren't the `whole` input can pass no gate. `written` is the file they went to.
        """
        summary, wanted = self._tally.summary(is_whole=whole), self._wanted
        stopped = run_state.stopped if run_state else None
        if stopped and stopped.kind == "not_installed":
            raise InputError(stopped.message)
        corrected = self._correction.result() if self._correction else None
        if wanted.as_json:
            extra = {"corrected": corrected.model_dump(mode="json")} if corrected else {}
            about_run = {**run_fields(run_state), **_sample_fields(sample)}
            print_json({**summary.model_dump(mode="json"), **about_run, **extra})
        elif not stopped or summary.verdicts["met"] or summary.verdicts["unmet"]:
            self._print(summary, corrected, sample, with_grades=not stopped)
        for warning in _cautions(corrected, summary) if corrected else ():
            say(warning, "warning")
        for note in notes:
            say(note)
        for note in self._about_gaps(summary, run_state, None if stopped else sample):
            say(note, "note")
        code = explain_incomplete(summary, stopped)
        is_complete = code == Exit.DONE  # If not, the next step is to run again, as was just said.
        if summary.gates:
            code = explain_gates(summary.gates)
            if run_state and self._missed:
                say(MISSES_OUTWEIGH_GATES, "incomplete")
                code = Exit.INCOMPLETE
        if written and is_complete:
            say(_next_step(written, code))
        leave(code)

    def _about_gaps(
        self, summary: Summary, run_state: RunState | None, sample: Sample | None
    ) -> Iterator[str]:
        if sample:
            yield _about_sample(sample)
        if run_state and run_state.failed and summary.verdicts["undecided"]:
            yield "some votes failed; grading again may settle undecided verdicts"
        if self._missed:
            yield _about_misses([name for _, name in sorted(self._missed.items())])

    def _print(
        self,
        summary: Summary,
        corrected: "Corrected | None",
        sample: Sample | None,
        *,
        with_grades: bool,
    ) -> None:
        if self._few and with_grades:
            print_grades(grade for _, grade in sorted(self._few.items()))
        if sample and not sample.is_whole:  # On stdout, so that it stays with the figures.
            print_as_is(f"A sample: {len(sample.tasks):,} of {sample.population:,} tasks")
        print_summary(summary)
        if corrected:
            print_corrected(corrected, metrics(summary))


def _next_step(written: Path, code: Exit) -> str:
    grades = quote(str(written))
    if code != Exit.DONE:
        return f"Next: see which tasks fell short:  rubricjudge report {grades}"
    return (
        f"Next: label some, to see whether the judge agrees with you:  rubricjudge label {grades}"
    )


def _cautions(corrected: "Corrected", summary: Summary) -> Iterator[str]:
    """The summary's rule may come from flags, and so differ from the one stored in the grades."""
    from rubricjudge.audit.corrected import PLAIN_MEANS

    yield from (warning for warning in corrected.warnings if warning != PLAIN_MEANS)
    if summary.passing or summary.mean_of != "tasks":
        yield PLAIN_MEANS


def finish_dry_run(found: Estimate, as_json: bool, sample: Sample | None = None) -> NoReturn:
    if as_json:
        print_json({**found.model_dump(), **_sample_fields(sample)})
    else:
        if found.first_request:
            print_as_is(f"{found.first_request}\n")
        print_estimate(found)
    if sample:
        say(_about_sample(sample), "note")
    leave(Exit.DONE)


def _sample_fields(sample: Sample | None) -> Mapping[str, Any]:
    if sample is None:
        return {}
    drawn = {"tasks": len(sample.tasks), "of": sample.population}
    return {"sample": {**drawn, "limit": sample.limit, "seed": sample.seed}}


def _about_misses(names: list[str]) -> str:
    more = ", ..." if names[_NAMES_SHOWN:] else ""
    quoting = reprlib.Repr()  # It cuts the middle, and long ids mostly differ at the end.
    quoting.maxstring = _LONGEST_NAME
    shown = ", ".join(map(quoting.repr, names[:_NAMES_SHOWN]))
    return f"the cache had no answer for {counted(len(names), 'task')}: {shown}{more}"


def _about_sample(sample: Sample) -> str:
    if sample.is_whole:
        return f"--limit {sample.limit} left out no task: the input has {sample.population:,}."
    return (
        f"These figures are for a sample of {len(sample.tasks):,} of the {sample.population:,} "
        f"tasks (seed {sample.seed}). Leave out --limit for all of them."
    )


def run_fields(run_state: RunState | None) -> Mapping[str, Any]:
    """A summary's usage counts every verdict's first cost; `run` is what this command spent."""
    if run_state is None:
        return {}
    hits = {"from_cache": run_state.cache_hits, "cache_savings": run_state.cache_savings}
    return {"run": {**run_state.spent.model_dump(), **hits}}


def spending(run_state: RunState, title: str = "This run") -> str:
    spent = f"{counted(run_state.spent.calls, 'call')}, {dollars(run_state.spent.cost)}"
    saved = f", which saved {dollars(run_state.cache_savings)}" if run_state.cache_savings else ""
    line = f"{title}: {spent}; {run_state.cache_hits:,} from the cache{saved}."
    retried = f" It took {retries}." if (retries := run_state.retries_in_words()) else ""
    return line + retried + _prefix_caching(run_state.spent)


def _prefix_caching(usage: Usage) -> str:
    cached, saved = usage.cached_input_tokens, usage.prefix_savings
    if not (cached or saved):
        return ""
    served = f" The prefix cache served {cached:,} of {usage.input_tokens:,} input tokens"
    if not saved:
        return f"{served}."
    return f"{served} and {'saved' if saved > 0 else 'cost an extra'} {dollars(abs(saved))}."
