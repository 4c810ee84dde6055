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
from rubricjudge.model.rubric import Rubric
from rubricjudge.model.run import RunState
from rubricjudge.model.task import NO_TURNS, Task
from rubricjudge.rubrics.checking.constant import constant, rates
from rubricjudge.rubrics.checking.disagreement import disagreement
from rubricjudge.rubrics.checking.dominant import dominant
from rubricjudge.rubrics.checking.duplicates import same_verdicts, same_words
from rubricjudge.rubrics.checking.gaming import Gamed, GamingCheck
from rubricjudge.rubrics.checking.inverted import inverted
from rubricjudge.rubrics.checking.mending import mended, needs_a_person
from rubricjudge.rubrics.checking.results import TITLES, Finding, Part, RubricCheck
from rubricjudge.rubrics.checking.subject import Run, Subject
from rubricjudge.rubrics.checking.verdicts import Verdicts, identity
from rubricjudge.rubrics.checking.wording import Reviewed, WordingCheck
from rubricjudge.rubrics.given import validate_limit
from rubricjudge.runs.budgeted import Grading
from rubricjudge.runs.estimate import Estimate, estimate_calls
from rubricjudge.runs.sampling import draw
from rubricjudge.runs.writer import Writer, writer_for

PARTS: tuple[Part, ...] = get_args(Part)
MOST_GAMED = 10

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
        validate_limit(limit)
        for part in (each for each in only if each not in PARTS):
            raise InputError(f"there is no check {brief(part)}; choose from {', '.join(PARTS)}")
        if labels and not subject.runs:
            raise InputError("labels are about responses; give the tasks or the grades as well")
        self._subject, self._grading, self._only = subject, grading, only
        self._tasks, self.shared = subject.tasks(), subject.shared()
        self._verdicts = Verdicts(subject.runs or [Run("", self._tasks, [])], labels)
        self._writer = self._writer_for(writer) if self._wants("wording") else None
        self._wording = self._gaming = None
        if grading and self._writer:
            tasks = draw(self._tasks, limit, 0).tasks if limit and not self.shared else self._tasks
            options = grading.config.options
            self._wording = WordingCheck(tasks, bool(self.shared), self._writer, options)
        if grading and self._wants("gaming"):
            tasks = draw(self._tasks, limit or MOST_GAMED, 0).tasks
            self._gaming = GamingCheck(tasks, bool(self.shared), grading)
        has_verdicts = any(record.credits for record in self._verdicts.records)
        present = (has_verdicts and self._wants("verdicts"), self._wording, self._gaming)
        self.parts = [part for part, is_there in zip(PARTS, present, strict=True) if is_there]
        for part in (each for each in PARTS if each in only and each not in self.parts):
            raise InputError(_WHY_NOT[part])
        if not self.parts:
            raise InputError("there is nothing to check it with; give its grades, or name a judge")

    def _wants(self, part: Part) -> bool:
        return not self._only or part in self._only

    def _writer_for(self, given: Judge | str | None) -> Writer | None:
        config = self._grading and writer_for(self._grading.config, given)
        if given is not None and not config:
            raise InputError("the wording is reviewed by one chat model; name one with --writer")
        return Writer(config, self._grading) if config and self._grading else None

    def estimate(self) -> Estimate:
        calls = chain.from_iterable(p.plan_calls() for p in (self._wording, self._gaming) if p)
        state = self._grading.state if self._grading else RunState()
        return estimate_calls(calls, len(self._tasks), state)

    def run(self) -> RubricCheck:
        findings, notes = self._from_verdicts()
        reviewed = self._wording.run() if self._wording else Reviewed()
        gamed = self._gaming.run() if self._gaming else Gamed()
        findings += [*reviewed.findings, *gamed.findings]
        findings.sort(key=lambda each: list(TITLES).index(each.kind))
        unchecked = [
            _WHY_NOT[part] for part in PARTS if part not in self.parts and self._wants(part)
        ]
        notes += [*self._left_to_a_person(reviewed), *gamed.notes, *unchecked]
        failures, verdicts = reviewed.failures + gamed.failures, self._verdicts
        guidelines = {task.guidelines for task in self._tasks}
        return RubricCheck(
            findings=findings,
            checked=self.parts,
            criteria=len(verdicts.records),
            responses=len({response for record in verdicts.records for response in record.credits}),
            rates=rates(verdicts),
            gaming=gamed.attempts,
            rubric=self._mended(self.shared, reviewed) if self._wording and self.shared else None,
            tasks=self._mended_tasks(reviewed) if self._wording else [],
            guidelines=guidelines.pop() if len(guidelines) == 1 else None,
            failures=failures,
            notes=notes,
            warnings=[*verdicts.warnings, *self._others(), *reviewed.warnings, *gamed.warnings],
            conclusion=_conclusion(findings, self.parts, is_partial=bool(notes or failures)),
        )

    def _from_verdicts(self) -> tuple[list[Finding], list[str]]:
        findings, notes = same_words(self._verdicts), []
        twins = [{*zip(each.criteria, each.texts, strict=True)} for each in findings]
        checks = (constant, same_verdicts, inverted, disagreement, dominant)
        for found, limits in (
            check(self._verdicts) for check in checks if "verdicts" in self.parts
        ):
            notes += limits
            findings += (
                each
                for each in found
                if each.kind != "duplicate"
                or {*zip(each.criteria, each.texts, strict=True)} not in twins
            )
        return findings, notes

    def _others(self) -> Iterator[str]:
        """Grades may be older than the rubric that is given beside them."""
        ours = {identity(criterion) for criterion in self.shared or ()}
        others = [
            x.criterion.id for x in self._verdicts.records if identity(x.criterion) not in ours
        ]
        if self._subject.given and others:
            yield (
                f"the grades have criteria that the rubric lacks or words otherwise "
                f"({listed(list(dict.fromkeys(others)))}), and findings from verdicts are about "
                "those; grade again with this rubric"
            )

    def _mended(self, rubric: Rubric, reviewed: Reviewed) -> Rubric:
        return mended(rubric, reviewed.faults, self._writer.endpoint.model if self._writer else "")

    def _mended_tasks(self, reviewed: Reviewed) -> list[Task]:
        """One file's tasks keep their responses. Several runs become each task once, with none."""
        runs, given = self._subject.runs, self._subject.given
        unanswered = {"response": None, "sample": None, "generation_error": None, **NO_TURNS}
        tasks = [task.model_copy(update=unanswered) for task in self._tasks] if runs else []
        if len(runs) == 1 and len({task.name for task in runs[0].tasks}) == len(runs[0].tasks):
            tasks = runs[0].tasks
        return [
            task.model_copy(update={"rubric": self._mended((given or task).rubric, reviewed)})
            for task in tasks
        ]

    def _left_to_a_person(self, reviewed: Reviewed) -> Iterator[str]:
        criteria = (criterion for task in self._tasks for criterion in task.rubric)
        faulty = ((each, reviewed.faults.get(identity(each))) for each in criteria)
        if ids := [*{c.id: None for c, review in faulty if review and needs_a_person(c, review)}]:
            yield (
                f"The mended rubric leaves {listed(ids)} for you to reword, since levels or a "
                "description would have to change too."
            )


def _conclusion(findings: Sequence[Finding], parts: Sequence[Part], *, is_partial: bool) -> str:
    ways = {"verdicts": "its verdicts", "wording": "its wording", "gaming": "trying to game it"}
    sources = listed([ways[part] for part in parts])
    limits = " That is no all-clear: see the limits above." if is_partial and not findings else ""
    count = counted(len(findings), "finding") if findings else "No findings"
    return f"{count} from {sources}.{limits}"
