"""Puts the cache in front of one model, and makes the keys that it is stored under."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

from pydantic import ValidationError

from rubricjudge.backends.cache import CacheStore
from rubricjudge.backends.providers.prices import PlannedCall
from rubricjudge.judging.evaluators.base import Evaluator, lookup_all
from rubricjudge.judging.inputs import JudgeInput, VerdictResult
from rubricjudge.judging.prompting.conversation import conversation, is_only_text
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.hashing import cache_key
from rubricjudge.model.run import RunState
from rubricjudge.model.usage import Usage
from rubricjudge.model.verdict import Verdict


@dataclass(frozen=True)
class _Asking:
    """A question in flight. Its result is None if the asker was cancelled or stopped early."""

    run_state: RunState
    result: asyncio.Future[VerdictResult | None]


class CachedEvaluator:
    """Stores each verdict as it arrives, and never an error. Each `sample` has its own keys.

    Single-flight: identical questions that are in flight together make one call, cache or no.
    """

    def __init__(self, evaluator: Evaluator, cache: CacheStore | None, sample: int = 1) -> None:
        self.settings = evaluator.settings
        self.criteria_per_call = evaluator.criteria_per_call
        self.concurrency = evaluator.concurrency
        self._evaluator, self._cache, self._sample = evaluator, cache, sample
        self._keys: WeakKeyDictionary[JudgeInput, dict[str, str]] = WeakKeyDictionary()
        self._asking: dict[str, _Asking] = {}

    def lookup(
        self, inputs: JudgeInput, criterion: Criterion, run_state: RunState
    ) -> VerdictResult | None:
        entry = self._cache.get(self.key(inputs, criterion), run_state) if self._cache else None
        if entry is None:
            return None
        try:
            verdict = Verdict(**entry["verdict"], id=criterion.id)
            return VerdictResult(verdict, Usage(**entry["usage"]))
        except (ValidationError, KeyError, TypeError):
            return None

    def store(
        self, inputs: JudgeInput, criterion: Criterion, result: VerdictResult, run_state: RunState
    ) -> None:
        if self._cache and result.verdict.value is not None:
            entry = {
                "verdict": result.verdict.model_dump(exclude={"id"}, exclude_defaults=True),
                "usage": result.usage.model_dump(exclude_defaults=True),
            }
            self._cache.put(self.key(inputs, criterion), entry, self.settings["model"], run_state)

    async def evaluate(
        self, inputs: JudgeInput, criteria: Sequence[Criterion], run_state: RunState
    ) -> AsyncIterator[VerdictResult]:
        # Another task, or another process, may have asked since this one first looked.
        found = lookup_all(self, inputs, criteria, run_state)
        ours, theirs = self._claim(inputs, [c for c in criteria if c.id not in found], run_state)
        try:
            for result in found.values():
                yield result
            async for result in self._evaluator.evaluate(inputs, list(ours.values()), run_state):
                criterion = ours.pop(result.verdict.id)
                self.store(inputs, criterion, result, run_state)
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
        if inputs not in self._keys:
            shown = (inputs.prompt, inputs.reference, inputs.guidelines, inputs.response)
            files = [inputs.files.key] if inputs.files else []
            more = [] if is_only_text(inputs) else [conversation(inputs)]
            of_input = cache_key(self.settings, self._sample, *shown, *files, *more)
            self._keys[inputs] = {item.id: self._key_in(of_input, item) for item in inputs.rubric}
        return self._keys[inputs][criterion.id]

    def _key_in(self, of_input: str, criterion: Criterion) -> str:
        """Hashes only what the judge is shown, so new ids, tags or weights cost nothing.

        The other criteria in the same call are left out, so editing one asks again for it alone.
        """
        weight = criterion.weight if self.settings.get("show_weights") else criterion.weight < 0
        levels = list((criterion.levels or {}).items())
        described = (criterion.description, criterion.level_descriptions)
        more = described if any(described) else ()
        return cache_key(of_input, criterion.text, criterion.path, levels, weight, *more)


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
