"""Puts the cache in front of one model."""

import asyncio
from collections.abc import AsyncIterator, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from pydantic import ValidationError

from rubricjudge.backends.cache import CacheStore
from rubricjudge.backends.local.precision import beside_an_answer
from rubricjudge.backends.providers.prices import PlannedCall
from rubricjudge.backends.records.packing import Packer
from rubricjudge.backends.records.pieces import Pieces
from rubricjudge.backends.records.redaction import Redactor
from rubricjudge.backends.records.tables import Note
from rubricjudge.judging.evaluators.base import Evaluator, lookup_all
from rubricjudge.judging.evaluators.keys import input_key, origin_key, verdict_key
from rubricjudge.judging.evaluators.replicas import at_other_replicas, note_replicas
from rubricjudge.judging.inputs import JudgeInput, VerdictResult
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.hashing import cache_key
from rubricjudge.model.run import RunState
from rubricjudge.model.usage import Usage
from rubricjudge.model.verdict import Verdict, is_cache_miss


class _Asking(NamedTuple):
    """A question in flight. Its result is None if the asker was cancelled or stopped early."""

    run_state: RunState
    result: asyncio.Future[VerdictResult | None]


@dataclass
class _InputState:
    """What is kept about an input while it is being judged. `keys` are by criterion id."""

    of_input: str
    keys: dict[str, str]
    elsewhere: list[str]  # `of_input` at each other replica
    packer: Packer | None = None
    is_origin_noted: bool = False


class CachedEvaluator:
    """Stores each verdict as it arrives, and never an error. Each `sample` has its own keys.

    Single-flight: identical questions that are in flight together make one call, cache or no.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        cache: CacheStore | None,
        sample: int,
        redactor: Redactor,
        replicas: Collection[str] = (),
    ) -> None:
        self.settings = evaluator.settings
        self.criteria_per_call = evaluator.criteria_per_call
        self.concurrency = evaluator.concurrency
        self._evaluator, self._cache, self._sample = evaluator, cache, sample
        self._redactor = redactor
        self._elsewhere = at_other_replicas(cache, self.settings, replicas) if cache else []
        # Only a verdict that they give together joins them for good, and never a dry run.
        self._has_replicas_to_note = bool(replicas)
        self._states: WeakKeyDictionary[JudgeInput, _InputState] = WeakKeyDictionary()
        self._asking: dict[str, _Asking] = {}

    def lookup(
        self, inputs: JudgeInput, criterion: Criterion, run_state: RunState
    ) -> VerdictResult | None:
        entry = self._entry(self._cache, inputs, criterion, run_state) if self._cache else None
        if entry is None:
            return None
        # The verdict may come from an export, or have been given on the same files at other paths.
        if inputs.origin:
            self._note_origin(inputs, run_state)
        try:
            verdict = Verdict(**entry["verdict"], id=criterion.id)
            return VerdictResult(verdict, Usage(**entry["usage"]))
        except (ValidationError, KeyError, TypeError):
            return None

    def store(
        self, inputs: JudgeInput, criterion: Criterion, result: VerdictResult, run_state: RunState
    ) -> None:
        """Store a verdict with a record of its calls. An error's record is only a note."""
        is_known = result.verdict.value is not None
        if not (self._cache and (is_known or result.exchanges)) or is_cache_miss(result.verdict):
            return
        state, model = self._state(inputs), self.settings["model"]
        entry: dict[str, Any] = {
            "verdict": result.verdict.model_dump(exclude={"id"}, exclude_defaults=True),
            "usage": result.usage.model_dump(exclude_defaults=True),
            **beside_an_answer(self.settings),
        }
        pieces: Pieces = {}
        if result.exchanges:
            if state.packer is None:
                state.packer = Packer(self._redactor, shares_replies=self.criteria_per_call != 1)
            entry["record"], pieces = state.packer.pack(result.exchanges)
        key = state.keys[criterion.id]
        if is_known:
            self._cache.put(key, entry, model, run_state, pieces)
            if self._has_replicas_to_note:
                self._has_replicas_to_note = False
                note_replicas(self._cache, [self.settings, *self._elsewhere], run_state)
        else:
            # Named by its content, so that an earlier run's different failure is kept too.
            replies = [getattr(sent, "reply", None) for sent in result.exchanges]
            name = cache_key(entry["verdict"], [reply and reply.text for reply in replies])
            self._cache.put_note(Note(key, name, entry), model, run_state, pieces)
        self._note_origin(inputs, run_state)

    async def evaluate(
        self, inputs: JudgeInput, criteria: Sequence[Criterion], run_state: RunState
    ) -> AsyncIterator[VerdictResult]:
        # Another task, or another process, may have asked since this one first looked.
        found = lookup_all(self, inputs, criteria, run_state)
        ours, theirs = self._claim(inputs, [c for c in criteria if c.id not in found], run_state)
        try:
            for result in found.values():
                yield result
            async for given in self._evaluator.evaluate(inputs, list(ours.values()), run_state):
                criterion = ours.pop(given.verdict.id)
                self.store(inputs, criterion, given, run_state)
                # Without its requests, each of which holds a copy of the task's text.
                result = VerdictResult(given.verdict, given.usage)
                self._asking.pop(self.key(inputs, criterion)).result.set_result(result)
                yield result
        finally:
            for criterion in ours.values():
                self._asking.pop(self.key(inputs, criterion)).result.set_result(None)
        for criterion, asking in theirs:
            if shared := await _shared(asking, criterion, run_state):
                yield shared
            else:
                async for result in self.evaluate(inputs, [criterion], run_state):
                    yield result

    def plan_calls(
        self, inputs: JudgeInput, criteria: Sequence[Criterion], asked: set[int]
    ) -> list[PlannedCall]:
        missing = [c for c in criteria if not self.lookup(inputs, c, RunState())]
        questions = {hash(self.key(inputs, criterion)): criterion for criterion in missing}
        new = [criterion for key, criterion in questions.items() if key not in asked]
        asked.update(questions)
        if self._cache:
            return self._evaluator.plan_calls(inputs, new, asked)
        # With no cache, a repeat is only spared if the first one is still in flight.
        calls = self._evaluator.plan_calls(inputs, missing, asked)
        return calls if new else [replace(call, certain=False) for call in calls]

    def _entry(
        self, cache: CacheStore, inputs: JudgeInput, criterion: Criterion, run_state: RunState
    ) -> dict[str, Any] | None:
        state = self._state(inputs)
        entry = cache.get(state.keys[criterion.id], run_state)
        for of_input in state.elsewhere:
            entry = entry or cache.get(verdict_key(self.settings, of_input, criterion), run_state)
        return entry

    def _claim(
        self, inputs: JudgeInput, criteria: Sequence[Criterion], run_state: RunState
    ) -> tuple[dict[str, Criterion], list[tuple[Criterion, _Asking]]]:
        """The criteria that are ours to ask, by id, and those that are being asked already."""
        ours, theirs = {}, []
        for criterion in criteria:
            key = self.key(inputs, criterion)
            if key in self._asking:
                theirs.append((criterion, self._asking[key]))
            else:
                self._asking[key] = _Asking(run_state, asyncio.get_running_loop().create_future())
                ours[criterion.id] = criterion
        return ours, theirs

    def key(self, inputs: JudgeInput, criterion: Criterion) -> str:
        return self._state(inputs).keys[criterion.id]

    def _state(self, inputs: JudgeInput) -> _InputState:
        if (state := self._states.get(inputs)) is None:
            of_input = input_key(self.settings, self._sample, inputs)
            keys = {item.id: verdict_key(self.settings, of_input, item) for item in inputs.rubric}
            elsewhere = [input_key(each, self._sample, inputs) for each in self._elsewhere]
            state = self._states[inputs] = _InputState(of_input, keys, elsewhere)
        return state

    def _note_origin(self, inputs: JudgeInput, run_state: RunState) -> None:
        """Leave `show` a way from the grade to keys that can't be worked out from it."""
        state = self._state(inputs)
        if self._cache and inputs.origin and not state.is_origin_noted:
            state.is_origin_noted = True
            note = Note(origin_key(self.settings, self._sample, inputs.origin), state.of_input, {})
            self._cache.put_note(note, self.settings["model"], run_state, {})


async def _shared(
    asking: _Asking, criterion: Criterion, run_state: RunState
) -> VerdictResult | None:
    """The result of an identical question in flight, counted as a cache hit."""
    result = await asyncio.shield(asking.result)
    # What stopped another run needn't stop this one.
    if result is None or (result.verdict.error and asking.run_state is not run_state):
        return None
    verdict = result.verdict.model_copy(update={"id": criterion.id})
    if verdict.error:
        return VerdictResult(verdict)
    run_state.record_cache_hit(result.usage)
    return VerdictResult(verdict, result.usage)
