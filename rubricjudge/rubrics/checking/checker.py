"""One check of a rubric: which parts apply, and their findings put together."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from typing import get_args

from rubricjudge.audit.wording import listed
from rubricjudge.display.text import counted
from rubricjudge.judging.judge import Judge
from rubricjudge.model.base import brief
from rubricjudge.model.errors import InputError
from rubricjudge.model.label import Label
from rubricjudge.model.run import RunState
from rubricjudge.model.task import Task
from rubricjudge.rubrics.checking.constant import constant, rates
from rubricjudge.rubrics.checking.disagreement import disagreement
from rubricjudge.rubrics.checking.dominant import dominant
from rubricjudge.rubrics.checking.duplicates import same_verdicts, same_words
from rubricjudge.rubrics.checking.evidence import Outcome
from rubricjudge.rubrics.checking.gaming import Gamed, GamingCheck
from rubricjudge.rubrics.checking.inverted import inverted
from rubricjudge.rubrics.checking.mending import mended, needs_a_person
from rubricjudge.rubrics.checking.results import TITLES, Finding, Part, RubricCheck
from rubricjudge.rubrics.checking.subject import Run, Subject
from rubricjudge.rubrics.checking.verdicts import Verdicts, identity
from rubricjudge.rubrics.checking.wording import Reviewed, WordingCheck
from rubricjudge.runs.budgeted import Grading
from rubricjudge.runs.estimate import Estimate, estimate_calls
from rubricjudge.runs.sampling import draw, validate_limit
from rubricjudge.runs.writer import Writer, writer_for

PARTS: tuple[Part, ...] = get_args(Part)
MOST_GAMED = 10
_ON_VERDICTS = (constant, same_verdicts, inverted, disagreement, dominant)

_WHY_NOT = {
    "verdicts": "No verdicts were looked at. Give grades, or tasks with --labels, to find criteria "
    "that are dead, alike or hard to agree on.",
    "wording": "The wording wasn't reviewed. That takes a chat model: --model or --writer.",
    "gaming": "Nobody tried to game the rubric. That takes a judge: --model or --judge.",
}


class Checker:
    """Making one checks its input, and makes no call. With no `grading` it never makes one."""

    def __init__(
        self,
        subject: Subject,
        labels: Sequence[Label],
        grading: Grading | None,
        writer: Judge | str | None = None,
        only: Collection[str] = (),
        limit: int | None = None,
    ) -> None:
        _validate(subject, labels, only, limit)
        self._subject, self._grading, self._only = subject, grading, only
        self._tasks, self.shared = subject.tasks(), subject.shared()
        self._verdicts = Verdicts(subject.runs or [Run("", self._tasks, [])], labels)
        self._wording = self._wording_check(writer, limit)
        self._gaming = self._gaming_check(limit)
        self.parts = self._parts()

    def _wants(self, part: Part) -> bool:
        return not self._only or part in self._only

    def _wording_check(self, writer: Judge | str | None, limit: int | None) -> WordingCheck | None:
        if not (self._grading and self._wants("wording")):
            return None
        config = writer_for(self._grading.config, writer)
        if config is None and writer is not None:
            raise InputError("the wording is reviewed by one chat model; name one with --writer")
        if config is None:
            return None
        tasks = draw(self._tasks, limit, 0).tasks if limit and not self.shared else self._tasks
        options = self._grading.config.options
        return WordingCheck(tasks, bool(self.shared), Writer(config, self._grading), options)

    def _gaming_check(self, limit: int | None) -> GamingCheck | None:
        if not (self._grading and self._wants("gaming")):
            return None
        tasks = draw(self._tasks, limit or MOST_GAMED, 0).tasks
        return GamingCheck(tasks, bool(self.shared), self._grading)

    def _parts(self) -> list[Part]:
        has_verdicts = any(record.credits for record in self._verdicts.records)
        present = (has_verdicts and self._wants("verdicts"), self._wording, self._gaming)
        parts = [part for part, is_there in zip(PARTS, present, strict=True) if is_there]
        if missing := [part for part in PARTS if part in self._only and part not in parts]:
            raise InputError(_WHY_NOT[missing[0]])
        if not parts:
            raise InputError(self._why_nothing())
        return parts

    def _why_nothing(self) -> str:
        if any(run.grades for run in self._subject.runs):
            return "the grades hold no verdict, as every call failed or was skipped; grade again"
        return "there is nothing to check it with; give its grades, or name a judge"

    def estimate(self) -> Estimate:
        calls = chain.from_iterable(p.plan_calls() for p in (self._wording, self._gaming) if p)
        state = self._grading.state if self._grading else RunState()
        return estimate_calls(calls, len(self._tasks), state)

    def run(self) -> RubricCheck:
        verdicts, seen = self._verdicts, self._from_verdicts()
        reviewed = self._wording.run() if self._wording else Reviewed()
        gamed = self._gaming.run() if self._gaming else Gamed()
        findings = [*seen.findings, *reviewed.findings, *gamed.findings]
        findings.sort(key=lambda each: list(TITLES).index(each.kind))
        notes = [*seen.notes, *self._left_to_a_person(reviewed), *gamed.notes, *self._unchecked()]
        failures = reviewed.failures + gamed.failures
        outcome = _conclusion(findings, self.parts, is_partial=bool(notes or failures))
        return RubricCheck(
            findings=findings,
            checked=self.parts,
            criteria=len(verdicts.records),
            responses=len({response for record in verdicts.records for response in record.credits}),
            rates=rates(verdicts),
            gaming=gamed.attempts,
            rubric=mended(self.shared, reviewed) if self._wording and self.shared else None,
            tasks=self._mended_tasks(reviewed) if self._wording else [],
            guidelines=self._subject.guidelines(),
            failures=failures,
            notes=notes,
            warnings=[*verdicts.warnings, *self._others(), *reviewed.warnings, *gamed.warnings],
            conclusion=" ".join([outcome, *reviewed.doubts]),
        )

    def _from_verdicts(self) -> Outcome:
        """Criteria with the same words are reported once, though their verdicts agree too."""
        twins = same_words(self._verdicts)
        known = set(map(_about, twins))
        outcomes = [check(self._verdicts) for check in _ON_VERDICTS if "verdicts" in self.parts]
        found = [x for outcome in outcomes for x in outcome.findings if _about(x) not in known]
        return Outcome(twins + found, [note for outcome in outcomes for note in outcome.notes])

    def _unchecked(self) -> Iterator[str]:
        if self._wording and (count := len(self._wording.tasks)) < len(self._tasks):
            yield (
                f"The wording was reviewed for {count:,} of the {len(self._tasks):,} tasks. Leave "
                "out --limit for all of them."
            )
        yield from (_WHY_NOT[x] for x in PARTS if x not in self.parts and self._wants(x))

    def _others(self) -> Iterator[str]:
        """Where the files hold several versions of a rubric, which one was checked."""
        ours = {identity(criterion) for criterion in self.shared or ()}
        graded = (record.criterion for record in self._verdicts.records)
        others = {criterion.id: None for criterion in graded if identity(criterion) not in ours}
        if self._subject.given and others:
            yield (
                f"the grades have criteria that the rubric lacks or words otherwise "
                f"({listed(list(others))}), and findings from verdicts are about those; grade "
                "again with this rubric"
            )
        if (self._wording or self._gaming) and (ids := self._subject.passed_over()):
            yield (
                f"there are several rubrics under the same id for {counted(len(ids), 'task')} "
                f"(first: {brief(ids[0])}), and a model was asked only about the first; check the "
                "other files by themselves"
            )

    def _mended_tasks(self, reviewed: Reviewed) -> list[Task]:
        return [
            task.model_copy(update={"rubric": mended(task.rubric, reviewed)})
            for task in self._subject.to_save()
        ]

    def _left_to_a_person(self, reviewed: Reviewed) -> Iterator[str]:
        criteria = (criterion for task in self._tasks for criterion in task.rubric)
        faulty = ((each, reviewed.faults.get(identity(each))) for each in criteria)
        if ids := [*{c.id: None for c, review in faulty if review and needs_a_person(c, review)}]:
            yield (
                f"The mended rubric leaves {listed(ids)} for you to reword, since levels or a "
                "description would have to change too."
            )


def _validate(
    subject: Subject, labels: Sequence[Label], only: Collection[str], limit: int | None
) -> None:
    if limit is not None:
        validate_limit(limit)
    if unknown := [part for part in only if part not in PARTS]:
        raise InputError(f"there is no check {brief(unknown[0])}; choose from {', '.join(PARTS)}")
    if labels and not subject.runs:
        raise InputError("labels are about responses; give the tasks or the grades as well")


def _about(finding: Finding) -> tuple[str, frozenset[tuple[str, str]]]:
    return finding.kind, frozenset(zip(finding.criteria, finding.texts, strict=True))


def _conclusion(findings: Sequence[Finding], parts: Sequence[Part], *, is_partial: bool) -> str:
    ways = {"verdicts": "its verdicts", "wording": "its wording", "gaming": "trying to game it"}
    sources = listed([ways[part] for part in parts])
    limits = " That is no all-clear: see the limits above." if is_partial and not findings else ""
    count = counted(len(findings), "finding") if findings else "No findings"
    return f"{count} from {sources}.{limits}"
