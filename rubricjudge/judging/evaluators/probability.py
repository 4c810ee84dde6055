"""The embedded judge: reads a local model's probability of each answer, with no sampling."""

from __future__ import annotations

import asyncio
import json
import math
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rubricjudge.backends.calls import Answer, CallFailed, Exchange, Question, Reply
from rubricjudge.backends.local.download import DEFAULT_MODEL, Source, find_source, say
from rubricjudge.backends.local.precision import find_precision
from rubricjudge.backends.local.worker import Abandoned, import_torch, in_worker
from rubricjudge.backends.providers.prices import PlannedCall
from rubricjudge.judging.evaluators.base import in_batches
from rubricjudge.judging.inputs import JudgeInput, VerdictResult
from rubricjudge.judging.prompting.embedded import ChatPrompt, answers_to, read_prompt
from rubricjudge.model.bundled import bundled, install_hint
from rubricjudge.model.chat.parts import Message
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.hashing import digest
from rubricjudge.model.run import RunState
from rubricjudge.model.usage import Usage
from rubricjudge.model.verdict import Fault, Verdict

if TYPE_CHECKING:
    from rubricjudge.backends.local.model import LocalModel

# Raise this when a change to the code could change a verdict, so that cached ones lapse.
_METHOD = 4
# With less probability than this on all the offered answers, their ratio is noise.
_LEAST_MASS = 0.05
# On `dev` labels, the default model with our prompt overrates the odds of met by about this.
_LENIENCY = 2
_REASON_TOKENS = 80
# Enough to keep the processor busy, and few enough that an interruption loses little.
_CRITERIA_A_PASS = 8


class ProbabilityEvaluator:
    """`model` is a hub name, with an optional `@revision`, or a folder; None is the default.

    Nothing is imported, downloaded or loaded before the first verdict is needed.
    """

    criteria_per_call: int | None = None
    concurrency = 1

    def __init__(
        self,
        model: str | None,
        *,
        explain: bool = False,
        prompt: str | Path | None = None,
        stop_early: bool = False,
    ) -> None:
        # Stopping early can't spare criteria that were read in the same pass.
        self._together = 1 if stop_early else _CRITERIA_A_PASS
        self._source = find_source(model)
        self._precision = find_precision()
        ours = bundled("prompts", "embedded.txt")
        path = Path(prompt) if prompt else ours
        text = read_prompt(path)
        self._prompt = ChatPrompt(text, path)
        is_default = self._source.name == DEFAULT_MODEL and text == read_prompt(ours)
        self._leniency = _LENIENCY if is_default else 1
        self._turn = asyncio.Lock()
        self._why = (
            read_prompt(bundled("prompts", "embedded_explain.txt")).strip() if explain else ""
        )
        self.settings: Mapping[str, Any] = {
            "model": f"local:{self._source.name}",
            "revision": self._source.revision,
            "precision": self._precision,
            "prompt_sha256": digest(text),
            "leniency": self._leniency,
            "explain": explain,
            **({"explain_sha256": digest(self._why)} if explain else {}),
            "method": _METHOD,
        }

    async def evaluate(
        self, inputs: JudgeInput, criteria: Sequence[Criterion], run_state: RunState
    ) -> AsyncIterator[VerdictResult]:
        # One task at a time, so that its text stays in the model's KV cache.
        async with self._turn:
            for batch in in_batches(criteria, self._together):
                if inputs.settled.is_set():
                    return
                for result in await self._results(inputs, batch, run_state):
                    run_state.record(result.usage)
                    yield result

    def plan_calls(
        self, inputs: JudgeInput, criteria: Sequence[Criterion], asked: set[int]
    ) -> list[PlannedCall]:
        calls, output = [], (0, _REASON_TOKENS if self._why else 0)
        for criterion in criteria:
            with suppress(CallFailed):
                turns = _as_messages(self._prompt.turns(inputs, criterion))
                calls.append(PlannedCall(self.settings["model"], None, turns, output))
        return calls

    async def _results(
        self, inputs: JudgeInput, batch: Sequence[Criterion], run_state: RunState
    ) -> list[VerdictResult]:
        try:
            model = await self._model(run_state)
        except CallFailed as failure:
            return [_failed(criterion, failure) for criterion in batch]
        return await in_worker(partial(self._judge, model, inputs, batch))

    async def _model(self, run_state: RunState) -> LocalModel:
        if run_state.stopped:
            raise CallFailed(run_state.stopped)
        try:
            return await in_worker(partial(_load, self._source, self._precision))
        except Exception as error:
            fault = _setup_fault(self._source, error)
            run_state.stop(fault)
            raise CallFailed(fault) from None

    def _judge(
        self, model: LocalModel, inputs: JudgeInput, batch: Sequence[Criterion]
    ) -> list[VerdictResult]:
        try:
            questions = [
                Question(self._prompt.turns(inputs, c), list(answers_to(c))) for c in batch
            ]
            answers = model.probabilities(questions)
        except Abandoned:
            raise
        except Exception as error:
            if len(batch) == 1:
                return [_failed(batch[0], error)]
            # One criterion may be at fault, or memory may be short. Retry each one alone.
            return [result for alone in batch for result in self._judge(model, inputs, [alone])]
        return [self._result(model, *each) for each in zip(batch, questions, answers, strict=True)]

    def _result(
        self, model: LocalModel, criterion: Criterion, question: Question, read: Answer[list[float]]
    ) -> VerdictResult:
        answers = answers_to(criterion)
        chances = dict(zip(answers, read.value, strict=True))
        asked = self._exchange(question.turns, {}, json.dumps(chances), read.usage)
        try:
            shares = _shares(chances, read.usage)
        except CallFailed as failure:
            return replace(_failed(criterion, failure), exchanges=[asked])
        values = {word: criterion.scale[level] for word, level in answers.items()}
        chosen, probability = _decide(shares, values, self._leniency)
        why = self._ask_why(model, question, chosen)
        reason = (why and why.reply.text) or None
        verdict = Verdict.of_value(
            criterion.id,
            values[chosen],
            level=answers[chosen] if criterion.levels else None,
            probability=probability,
            reason=reason,
            post_hoc=reason is not None,
        )
        if why is None:
            return VerdictResult(verdict, read.usage, [asked])
        return VerdictResult(verdict, read.usage + why.reply.usage, [asked, why])

    def _ask_why(self, model: LocalModel, question: Question, answer: str) -> Exchange | None:
        if not self._why:
            return None
        turns = [*question.turns, answer, self._why]
        try:
            written = model.write(turns, _REASON_TOKENS)
        except (CallFailed, RuntimeError, MemoryError):
            # The verdict is sound, though no context or memory was left for its reason.
            return None
        return self._exchange(turns, {"max_tokens": _REASON_TOKENS}, written.value, written.usage)

    def _exchange(
        self, turns: Sequence[str], params: Mapping[str, Any], said: str, usage: Usage
    ) -> Exchange:
        version = "@".join(filter(None, (self._source.name, self._source.revision)))
        return Exchange(_as_messages(turns), params, Reply(said, "stop", usage, model=version))


def _as_messages(turns: Sequence[str]) -> list[Message]:
    roles = ("user", "assistant")
    return [{"role": roles[at % 2], "content": turn} for at, turn in enumerate(turns)]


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


def _failed(criterion: Criterion, error: Exception) -> VerdictResult:
    if not isinstance(error, CallFailed):
        message = f"the embedded judge failed: {_cause(error)}"
        error = CallFailed(Fault(kind="local_model", message=message, retryable=False))
    return VerdictResult(Verdict.of_fault(criterion.id, error.fault), error.usage)


def _cause(error: Exception) -> str:
    return " ".join(str(error).split())[:300] or type(error).__name__


def _shares(chances: Mapping[str, float], usage: Usage) -> dict[str, float]:
    """Each answer's share of the probability that the model put on all of them."""
    mass = sum(chances.values())
    if mass >= _LEAST_MASS:
        return {word: chance / mass for word, chance in chances.items()}
    if math.isnan(mass):
        message = "the model computed NaN; check its weights, or use another model or device"
    else:
        message = (
            f"the model gave only {mass:.1%} to answering {' or '.join(chances)}; "
            "use a prompt that asks for just that, and a model that answers without thinking first"
        )
    raise CallFailed(Fault(kind="invalid_reply", message=message, retryable=False), usage)


def _decide(
    shares: Mapping[str, float], values: Mapping[str, float], leniency: float
) -> tuple[str, float]:
    """The answer, and the probability of met. Met needs more than all the other levels together."""
    met = sum(share for word, share in shares.items() if values[word] == 1)
    probability = round(met / (met + leniency * (1 - met)), 4)
    on_its_side = [word for word in shares if (values[word] == 1) == (probability > 0.5)]
    return max(on_its_side, key=shares.__getitem__), probability
