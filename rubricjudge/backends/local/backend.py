"""A model on this machine, as a source of the probability of each answer to a question."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from rubricjudge.backends.cache import Cache, CacheStore
from rubricjudge.backends.calls import Answer, CallFailed, Exchange, Question, Reading, Reply
from rubricjudge.backends.local.download import Source, find_source, say
from rubricjudge.backends.local.precision import find_precision, hint_on_a_miss, replayed_precision
from rubricjudge.backends.local.states import StateCache
from rubricjudge.backends.local.worker import Abandoned, import_torch, in_worker
from rubricjudge.backends.messages import as_messages
from rubricjudge.backends.providers.prices import PlannedCall
from rubricjudge.model.bundled import install_hint
from rubricjudge.model.run import RunState
from rubricjudge.model.usage import Usage, total
from rubricjudge.model.verdict import Fault

if TYPE_CHECKING:
    from rubricjudge.backends.local.model import LocalModel

Read = Answer[Reading] | CallFailed

# Enough to keep the processor busy, and few enough that an interruption loses little.
_QUESTIONS_A_PASS = 8


class LocalBackend:
    """`model` is a hub name, with an optional `@revision`, or a folder; None is the default.

    Nothing is imported, downloaded or loaded before the first reading is needed, and with
    `offline` nothing ever is.
    """

    criteria_per_call: int | None = None
    concurrency = 1

    def __init__(
        self,
        model: str | None,
        *,
        cache: CacheStore | None = None,
        stop_early: bool = False,
        offline: bool = False,
    ) -> None:
        self._source = find_source(model)
        name = f"local:{self._source.name}"
        self._cached = cache.precisions(name) if offline and isinstance(cache, Cache) else []
        self._precision = replayed_precision(name, self._cached) if offline else find_precision()
        self.settings: Mapping[str, Any] = {
            "model": name,
            "revision": self._source.revision,
            "precision": self._precision,
        }
        # Stopping early can't spare criteria that were read in the same pass.
        self.questions_a_read = 1 if stop_early else _QUESTIONS_A_PASS
        # One task at a time, so that its text stays in the model's KV cache.
        self.turn = asyncio.Lock()
        self._states = StateCache(cache, self.settings)
        self._may_stop = True
        self._offline = offline

    async def read(self, questions: Sequence[Question], run_state: RunState) -> list[Read]:
        kept = [self._states.get(question, run_state) for question in questions]
        missing = [question for question, found in zip(questions, kept, strict=True) if not found]
        fresh = iter(await self._pass(missing, run_state, with_states=False))
        reads = [found or next(fresh) for found in kept]
        for found in filter(None, kept):
            run_state.record_cache_hit(found.usage)
        return [self._recorded(*each) for each in zip(questions, reads, strict=True)]

    async def read_states(self, questions: Sequence[Question], run_state: RunState) -> list[Read]:
        """Read with the states that a probe can learn from, and keep them for any later `read`."""
        kept = [self._states.get(question, run_state) for question in questions]
        missing = [question for question, found in zip(questions, kept, strict=True) if not found]
        fresh = await self._pass(missing, run_state, with_states=True)
        for question, read in zip(missing, fresh, strict=True):
            if isinstance(read, Answer):
                self._states.put(question, read, run_state)
        return [found or fresh.pop(0) for found in kept]

    async def write(self, question: Question, limit: int, run_state: RunState) -> Exchange:
        model, turns = await self._model(run_state), question.turns
        try:
            written = await in_worker(partial(model.write, turns, limit))
        except (RuntimeError, MemoryError) as error:
            raise _failure(error) from None
        run_state.record(written.usage)
        return self._exchange(turns, {"max_tokens": limit}, written.value, written.usage)

    def plan_calls(self, question: Question, most_written: int) -> list[PlannedCall]:
        messages = as_messages(question.turns)
        return [PlannedCall(self.settings["model"], None, messages, (0, most_written))]

    async def _pass(
        self, questions: Sequence[Question], run_state: RunState, *, with_states: bool
    ) -> list[Read]:
        if not questions:
            return []
        # Going back to all the layers empties the KV cache, so we never go to and fro.
        self._may_stop &= not with_states and all(question.layer for question in questions)
        try:
            model = await self._model(run_state)
        except CallFailed as failure:
            return [failure] * len(questions)
        reads = await in_worker(partial(self._read, model, questions, with_states))
        run_state.record(total(read.usage for read in reads))
        return reads

    def _read(
        self, model: LocalModel, questions: Sequence[Question], with_states: bool
    ) -> list[Read]:
        try:
            return [*model.read(questions, with_states=with_states, may_stop=self._may_stop)]
        except Abandoned:
            raise
        except Exception as error:
            if len(questions) == 1:
                return [_failure(error)]
            # One question may be at fault, or memory may be short. Retry each one alone.
            return [read for one in questions for read in self._read(model, [one], with_states)]

    async def _model(self, run_state: RunState) -> LocalModel:
        if run_state.stopped:
            raise CallFailed(run_state.stopped)
        if self._offline:
            hint = hint_on_a_miss(self._precision, self._cached)
            raise CallFailed(run_state.record_cache_miss(self.settings["model"], hint))
        try:
            return await in_worker(partial(_load, self._source, self._precision))
        except Exception as error:
            fault = _setup_fault(self._source, error)
            run_state.stop(fault)
            raise CallFailed(fault) from None

    def _recorded(self, question: Question, read: Read) -> Read:
        if isinstance(read, CallFailed):
            return read
        said = f"(its hidden state after layer {question.layer}, for the probe)"
        if question.layer is None:
            said = json.dumps(dict(zip(question.words, read.value.chances, strict=True)))
        exchange = self._exchange(question.turns, {}, said, read.usage)
        return Answer(read.value, read.usage, exchanges=[exchange])

    def _exchange(
        self, turns: Sequence[str], params: Mapping[str, Any], said: str, usage: Usage
    ) -> Exchange:
        version = "@".join(filter(None, (self._source.name, self._source.revision)))
        return Exchange(as_messages(turns), params, Reply(said, "stop", usage, model=version))


def _load(source: Source, precision: str) -> LocalModel:
    import_torch()
    from rubricjudge.backends.local.model import load

    model = load(source, precision)
    _introduce(source.name)
    return model


@cache
def _introduce(name: str) -> None:
    say(
        f"Judging with {name} on this machine. It is a small judge and makes mistakes: "
        "for scores that matter, check it against your own labels or name a stronger model."
    )


def _setup_fault(source: Source, error: Exception) -> Fault:
    if isinstance(error, ImportError):
        message = f"the embedded judge needs the local extra ({_cause(error)}): "
        return Fault(kind="not_installed", message=message + install_hint("local"), retryable=False)
    message = (
        f"can't load local:{source.name} ({_cause(error)}); it should be a folder, or a chat "
        "model that Hugging Face can serve you, and fit on this disk and in memory"
    )
    return Fault(kind="setup", message=message, retryable=False)


def _failure(error: Exception) -> CallFailed:
    if isinstance(error, CallFailed):
        return error
    message = f"the embedded judge failed: {_cause(error)}"
    return CallFailed(Fault(kind="local_model", message=message, retryable=False))


def _cause(error: Exception) -> str:
    return " ".join(str(error).split())[:300] or type(error).__name__
