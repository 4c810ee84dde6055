"""From one task to its grade: checks, the cache, calls for the rest, and the score."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any

from rubricjudge.backends.loop import Flow, as_finished
from rubricjudge.backends.providers.prices import PlannedCall
from rubricjudge.judging.checks import run_check
from rubricjudge.judging.conditions import applies, conditions_of, given_condition
from rubricjudge.judging.evaluators.base import CachingEvaluator, in_batches, lookup_all, plan_all
from rubricjudge.judging.files.context import FileContext
from rubricjudge.judging.files.disk import Changed
from rubricjudge.judging.files.gaps import changed
from rubricjudge.judging.inputs import JudgeInput, Origin, VerdictResult
from rubricjudge.judging.options import Options
from rubricjudge.judging.prompting.examples import as_guidelines
from rubricjudge.judging.prompting.lessons import Lessons
from rubricjudge.judging.scheduler import Scheduler
from rubricjudge.judging.sharing import SharedPrefixes
from rubricjudge.judging.telemetry import traced
from rubricjudge.model.base import brief, located
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade
from rubricjudge.model.hashing import digest
from rubricjudge.model.rubric import NEVER_MET
from rubricjudge.model.run import RunState
from rubricjudge.model.task import Task, as_conversation, unseen_parts, validate_files_exist
from rubricjudge.model.usage import total
from rubricjudge.model.verdict import Fault, Verdict
from rubricjudge.scoring.rules import make_grade

TaskLike = Task | Mapping[str, Any]

# What a grade's `judge` holds besides its evaluator's settings. These are in no cache key.
ADDED_SETTINGS = ("show_prompt", "examples_sha256", "lessons_sha256", "conversation", "preset")

_log = logging.getLogger("rubricjudge")


class Grader:
    """Every way of grading goes through `grade_all`. `settings` is what each grade records."""

    def __init__(
        self, evaluator: CachingEvaluator, options: Options, about: Mapping[str, Any]
    ) -> None:
        self.settings = {**evaluator.settings, **view_of(options), **about}
        self._evaluator, self._options = evaluator, options
        self._examples = as_guidelines(options.examples)
        self._lessons = Lessons(options.lessons)
        self._scheduler = Scheduler(evaluator, stop_early=options.stop_early)
        self._prefixes = self.shared_prefixes()

    def shared_prefixes(self) -> SharedPrefixes:
        return SharedPrefixes(lambda task: self._inputs(self._as_judged(task)))

    def gradable(self, tasks: Iterable[TaskLike]) -> Iterator[Task]:
        """Each task, checked, also against this judge's lessons."""
        return self._lessons.matched_with(gradable(tasks, self._options))

    def grade_all(
        self,
        tasks: Iterable[Task | Future[None]],
        run_state: RunState,
        may_start: Callable[[], bool] = lambda: True,
        *,
        is_lazy: bool = False,
    ) -> Flow[tuple[int, Grade]]:
        """Each task's position and grade, as they finish. `as_finished` explains the arguments.

        In a stopped run, tasks get what the cache holds and errors for the rest. `is_lazy` means
        that the next task may be slow to come, so none is held back to see what follows it.
        """

        def grade(planned: tuple[Task, tuple[int, ...]]) -> Coroutine[Any, Any, Grade]:
            task, shared = planned
            return traced(partial(self._grade, shared=shared, run_state=run_state), task)

        planned = self._prefixes.look_ahead(tasks, may_hold=not is_lazy)
        return as_finished(planned, grade, self._scheduler.width, may_start)

    async def _grade(self, task: Task, shared: tuple[int, ...], run_state: RunState) -> Grade:
        task = self._as_judged(task)
        inputs, results = await self.without_calls(task, run_state)
        if inputs.files and not inputs.files.workspace.entries and not task.final_answer.strip():
            # An empty folder is an empty answer, and mustn't pass a rubric of penalties.
            return await self._grade(task.model_copy(update={"files": ()}), shared, run_state)
        inputs.reuse.shared = shared
        # A second round asks about the criteria whose conditions the first found to hold.
        for _ in range(2 if inputs.conditions else 1):
            if missing := self.still_to_ask(inputs, results):
                results |= await self._scheduler.ask(inputs, missing, run_state)
                self._settle(inputs, results)
        return make_grade(
            task,
            [_verdict(criterion, task, inputs, results) for criterion in task.rubric],
            judge=self.settings,
            scoring=self._options.scoring,
            usage=total(result.usage for result in results.values()),
            notes=unseen_parts(task),
        )

    async def without_calls(
        self, task: Task, run_state: RunState
    ) -> tuple[JudgeInput, dict[str, VerdictResult]]:
        """The task as the judge sees it, and what the cache and the checks say of it, by id."""
        task = self._as_judged(task)
        inputs = self._inputs(task)
        if task.response is None or task.is_empty:
            inputs.settled.set()
            return inputs, {}
        judged = [criterion for criterion in inputs.rubric if not criterion.check]
        try:
            if task.files and judged:
                files = await self._open_files(task)
                inputs = replace(inputs, response=files.shown, files=files)
            results = self._lookup(inputs, judged, run_state)
            if results:
                message = "Task %s: %d of %d verdicts are in the cache"
                _log.debug(message, task.name, len(results), len(judged))
        except Changed as error:
            results = {c.id: VerdictResult(Verdict.of_fault(c.id, changed(error))) for c in judged}
        for criterion in task.rubric:
            if criterion.check:
                results[criterion.id] = VerdictResult(await run_check(criterion, task))
        self._settle(inputs, results)
        return inputs, results

    def _as_judged(self, task: Task) -> Task:
        return as_conversation(task) if self._options.conversation else task

    def _inputs(self, task: Task) -> JudgeInput:
        origin = origin_of(task, self.settings)
        inputs = origin.inputs
        if self._lessons.hashes:
            inputs = replace(inputs, rubric=tuple(map(self._lessons.taught, inputs.rubric)))
        if not (origin.files or origin.examples):
            return inputs
        guidelines = "\n\n".join(filter(None, (task.guidelines, self._examples))) or None
        return replace(inputs, guidelines=guidelines, origin=origin)

    def _lookup(
        self, inputs: JudgeInput, judged: Sequence[Criterion], run_state: RunState
    ) -> dict[str, VerdictResult]:
        """A criterion that doesn't apply isn't looked up, as it would count as a saving."""
        results = lookup_all(self._evaluator, inputs, [c for c in judged if not c.when], run_state)
        held = [c for c in judged if c.when and applies(c, inputs.conditions, results)]
        return results | lookup_all(self._evaluator, inputs, held, run_state)

    def _settle(self, inputs: JudgeInput, results: Mapping[str, VerdictResult]) -> None:
        for criterion in inputs.rubric if self._options.stop_early else ():
            if criterion.id in results and applies(criterion, inputs.conditions, results):
                self._scheduler.settle_if_decided(inputs, criterion, results[criterion.id].verdict)

    async def _open_files(self, task: Task) -> FileContext:
        options = self._options
        return await asyncio.to_thread(
            FileContext,
            task.files,
            task.final_answer,
            inline_chars=options.inline_chars,
            max_steps=options.max_steps,
            max_tokens=options.max_agent_tokens,
        )

    def still_to_ask(
        self, inputs: JudgeInput, results: Mapping[str, VerdictResult]
    ) -> list[Criterion]:
        """With `stop_early` the required criteria come first, as only they can end the task."""
        if inputs.settled.is_set():
            return []
        missing = [
            c
            for c in inputs.rubric
            if c.id not in results and applies(c, inputs.conditions, results)
        ]
        if self._options.stop_early:
            missing.sort(key=lambda criterion: not criterion.required)
        return missing

    def plan_calls(
        self, inputs: JudgeInput, known: Mapping[str, VerdictResult], asked: set[int]
    ) -> Iterator[PlannedCall]:
        """For a dry run. A call isn't certain if its condition, or a failure, might spare it."""
        missing, size = self.still_to_ask(inputs, known), self._evaluator.criteria_per_call
        unasked = {criterion.id for criterion in missing}
        waiting = [
            criterion
            for criterion in inputs.rubric
            if criterion.when and criterion.id not in known
            if inputs.conditions[criterion.when].id in unasked
        ]
        may_be_over = False
        for batch in in_batches(missing, size):
            for call in self._evaluator.plan_calls(inputs, batch, asked):
                yield replace(call, certain=False) if may_be_over else call
            may_be_over |= any(map(self._scheduler.can_settle, batch))
        for call in plan_all(self._evaluator, inputs, waiting, asked):
            yield replace(call, certain=False)


def view_of(options: Options) -> dict[str, Any]:
    """The settings that decide what every judge of a task is shown."""
    if_used = {
        "examples_sha256": options.examples and digest(as_guidelines(options.examples)),
        "lessons_sha256": Lessons(options.lessons).hashes,
        "conversation": options.conversation,
    }
    return {"show_prompt": options.show_prompt, **{k: v for k, v in if_used.items() if v}}


def origin_of(task: Task, settings: Mapping[str, Any]) -> Origin:
    """The task as a judge with a grade's `settings` sees it, before files and worked examples."""
    conditions = conditions_of(task.rubric)
    inputs = JudgeInput(
        task.final_answer,
        reference=task.reference,
        guidelines=task.guidelines or None,
        rubric=(*conditions.values(), *task.rubric),
        conditions=conditions,
    )
    if settings.get("show_prompt", True):
        inputs = replace(inputs, prompt=task.prompt, context=task.context, tools=task.tools)
    return Origin(inputs, task.files, settings.get("examples_sha256"))


def _verdict(
    criterion: Criterion, task: Task, inputs: JudgeInput, results: Mapping[str, VerdictResult]
) -> Verdict:
    def on(id: str) -> Verdict:
        return _placed(results[id].verdict, task, inputs) if id in results else _unasked(task, id)

    if criterion.when is None:
        return on(criterion.id)
    return given_condition(on(criterion.id), on(inputs.conditions[criterion.when].id))


def _unasked(task: Task, id: str) -> Verdict:
    if task.response is not None:
        return Verdict(id=id, status="skipped")
    message = f"there is no response to judge ({task.generation_error}); generate it again"
    fault = Fault(kind="no_response", message=message, retryable=False)
    return Verdict.of_fault(id, fault)


def _placed(verdict: Verdict, task: Task, inputs: JudgeInput) -> Verdict:
    """Move quotes' offsets from what the judge was shown to their file, or the whole response."""
    if inputs.files:
        verdict = inputs.files.placed(verdict)
    # The length of the thinking trace, which the judge wasn't shown.
    by = len(task.response or "") - len(task.final_answer if inputs.files else inputs.response)
    if not by or not verdict.evidence:
        return verdict
    moved = [
        quote.model_copy(update={"start": quote.start + by, "end": quote.end + by})
        if quote.file is None and quote.passage is None
        else quote
        for quote in verdict.evidence
    ]
    return verdict.model_copy(update={"evidence": moved})


def gradable(tasks: Iterable[TaskLike], options: Options | None = None) -> Iterator[Task]:
    """Each task, checked, and numbered if it has no id."""
    for task in numbered(tasks):
        with located(f"task {task.id}"):
            task = as_conversation(task) if options and options.conversation else task
            validate_gradable(task)
        yield task


def numbered(tasks: Iterable[TaskLike]) -> Iterator[Task]:
    if isinstance(tasks, Task | Mapping | str):
        raise InputError(f"expected many tasks, not {brief(tasks)}; load_tasks reads a file")
    for position, given in enumerate(tasks, start=1):
        with located(f"task {position}"):
            if not isinstance(given, Task | Mapping):
                raise InputError(f"should be a Task or a dict of its fields, not {brief(given)}")
            task = given if isinstance(given, Task) else Task(**given)
        yield task if task.id else task.model_copy(update={"id": str(position)})


def validate_gradable(task: Task) -> None:
    if task.response is None and task.generation_error is None:
        whole = ", or judge its messages with the option conversation (--conversation)"
        cure = whole if as_conversation(task).response is not None else ""
        raise InputError(f'it has no response; give one, or "" for an empty answer{cure}')
    validate_files_exist(task)
    for criterion in task.rubric:
        if isinstance(criterion.check, str) and criterion.check != NEVER_MET:
            raise InputError(
                f"criterion {criterion.id!r} has only the name of its check, {criterion.check!r}; "
                "files never run code, so pass the function from Python"
            )
