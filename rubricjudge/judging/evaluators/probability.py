"""Reads a model's probability of each answer to a criterion, with no reasoning and no sampling."""

import math
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from pathlib import Path
from typing import Any, Protocol

from rubricjudge.backends.calls import Answer, CallFailed, Exchange, Question, Reading
from rubricjudge.backends.local.download import DEFAULT_MODEL
from rubricjudge.backends.logprobs import LEAST_MASS
from rubricjudge.backends.providers.prices import PlannedCall
from rubricjudge.judging.evaluators.base import in_batches
from rubricjudge.judging.inputs import JudgeInput, VerdictResult
from rubricjudge.judging.probe import Probe
from rubricjudge.judging.prompting.embedded import ChatPrompt, answers_to, read_prompt
from rubricjudge.model.bundled import bundled
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.hashing import digest
from rubricjudge.model.run import RunState
from rubricjudge.model.verdict import NOT_CACHED, Fault, Verdict

# Raise this when a change to the code could change a verdict, so that cached ones lapse.
_METHOD = 4
# On `dev` labels, the default model with our prompt overrates the odds of met by about this.
_LENIENCY = 2
_REASON_TOKENS = 80


class Backend(Protocol):
    """A model that gives the probability of each word that its reply may start with.

    It records what it spends in the run's state.
    """

    @property
    def settings(self) -> Mapping[str, Any]:
        """As an `Evaluator`'s, and so are `criteria_per_call` and `concurrency`."""

    @property
    def criteria_per_call(self) -> int | None: ...

    @property
    def concurrency(self) -> int: ...

    @property
    def questions_a_read(self) -> int: ...

    @property
    def turn(self) -> AbstractAsyncContextManager[Any]:
        """Held while one task's questions are read."""

    async def read(
        self, questions: Sequence[Question], run_state: RunState
    ) -> Sequence[Answer[Reading] | CallFailed]:
        """For each question, a reading with the exchanges behind it, or why there is none."""

    async def write(self, question: Question, limit: int, run_state: RunState) -> Exchange:
        """The model's next turn, of at most `limit` tokens. Raises `CallFailed`."""

    def plan_calls(self, question: Question, most_written: int) -> list[PlannedCall]:
        """The reading, and then any reason of `most_written` tokens."""


class ProbabilityEvaluator:
    """With a `probe`, the backend must give the hidden state of its layer."""

    def __init__(
        self,
        backend: Backend,
        *,
        explain: bool = False,
        prompt: str | Path | None = None,
        probe: Probe | None = None,
    ) -> None:
        self.criteria_per_call, self.concurrency = backend.criteria_per_call, backend.concurrency
        self._backend, self._probe = backend, probe
        ours = bundled("prompts", "embedded.txt")
        path = Path(prompt) if prompt else ours
        text = read_prompt(path)
        self._prompt = ChatPrompt(text, path)
        is_default = backend.settings["model"] == f"local:{DEFAULT_MODEL}"
        self._leniency = _LENIENCY if is_default and text == read_prompt(ours) else 1
        self._why = (
            read_prompt(bundled("prompts", "embedded_explain.txt")).strip() if explain else ""
        )
        self.settings: Mapping[str, Any] = {
            **backend.settings,
            "prompt_sha256": digest(text),
            "leniency": self._leniency,
            "explain": explain,
            **({"explain_sha256": digest(self._why)} if explain else {}),
            "method": _METHOD,
            **(probe.settings() if probe else {}),
        }

    async def evaluate(
        self, inputs: JudgeInput, criteria: Sequence[Criterion], run_state: RunState
    ) -> AsyncIterator[VerdictResult]:
        async with self._backend.turn:
            for batch in in_batches(criteria, self._backend.questions_a_read):
                if inputs.settled.is_set():
                    return
                for result in await self._results(inputs, batch, run_state):
                    yield result

    def plan_calls(
        self, inputs: JudgeInput, criteria: Sequence[Criterion], asked: set[int]
    ) -> list[PlannedCall]:
        calls, written = [], _REASON_TOKENS if self._why else 0
        for criterion in criteria:
            with suppress(CallFailed):
                calls += self._backend.plan_calls(self.question(inputs, criterion), written)
        return calls

    def question(self, inputs: JudgeInput, criterion: Criterion) -> Question:
        try:
            question = self._prompt.question(inputs, criterion)
        except CallFailed:
            raise
        except Exception as error:  # A user's template can raise anything.
            message = f"the judge's prompt couldn't be filled in: {error}"
            raise CallFailed(Fault(kind="local_model", message=message, retryable=False)) from None
        probe = self._probe
        # No label taught the probe about conditions.
        if probe and probe.covers(criterion) and criterion not in inputs.conditions.values():
            return question._replace(layer=probe.layer)
        return question

    async def _results(
        self, inputs: JudgeInput, batch: Sequence[Criterion], run_state: RunState
    ) -> list[VerdictResult]:
        results, asked = [], []
        for criterion in batch:
            try:
                asked.append((criterion, self.question(inputs, criterion)))
            except CallFailed as failure:
                results.append(_failed(criterion, failure))
        readings = await self._backend.read([question for _, question in asked], run_state)
        for (criterion, question), read in zip(asked, readings, strict=True):
            results.append(await self._result(criterion, question, read, run_state))
        return results

    async def _result(
        self,
        criterion: Criterion,
        question: Question,
        read: Answer[Reading] | CallFailed,
        run_state: RunState,
    ) -> VerdictResult:
        if isinstance(read, CallFailed):
            return _failed(criterion, read)
        try:
            level, probability, shares = self._decide(criterion, question, read.value)
        except CallFailed as failure:
            return _failed(criterion, CallFailed(failure.fault, read.usage, read.exchanges))
        verdict = Verdict.of_value(
            criterion.id,
            criterion.scale[level],
            level=level if criterion.levels else None,
            probability=probability,
            level_probabilities=shares,
        )
        if self._probe and not question.layer:
            verdict = self._probe.uncovered(verdict, criterion)
        if not self._why:
            return VerdictResult(verdict, read.usage, read.exchanges)
        word = next(word for word, each in answers_to(criterion).items() if each == level)
        why = question._replace(turns=[*question.turns, word, self._why])
        told = await self._explained(verdict, why, run_state)
        exchanges = [*read.exchanges, *told.exchanges]
        return VerdictResult(told.verdict, read.usage + told.usage, exchanges)

    async def _explained(
        self, verdict: Verdict, why: Question, run_state: RunState
    ) -> VerdictResult:
        """The verdict with its reason, and what that reason alone took."""
        try:
            written = await self._backend.write(why, _REASON_TOKENS, run_state)
        except CallFailed as failure:
            # Another run could get the reason, but not once the verdict is cached without it.
            fault = failure.fault
            if fault.retryable or fault == run_state.stopped or fault.kind == NOT_CACHED:
                verdict = Verdict.of_fault(verdict.id, fault)
            return VerdictResult(verdict, failure.usage, failure.all_sent)
        if reason := (written.reply.text or "").strip():
            reason += "..." if written.reply.finish == "length" else ""
            verdict = verdict.model_copy(update={"reason": reason, "post_hoc": True})
        return VerdictResult(verdict, written.reply.usage, [written])

    def _decide(
        self, criterion: Criterion, question: Question, reading: Reading
    ) -> tuple[str, float, dict[str, float] | None]:
        """The level's name, the probability of met, and each level's where the model says."""
        if self._probe and question.layer:
            return *_by_probe(self._probe, reading.states[question.layer], criterion), None
        answers = answers_to(criterion)
        shares = _shares(dict(zip(answers, reading.chances, strict=True)))
        by_level = {answers[word]: share for word, share in shares.items()}
        rounded = criterion.levels and {level: round(p, 6) for level, p in by_level.items()}
        # Lowering a penalty's odds would make the judge more lenient still, by missing faults.
        leniency = 1 if criterion.weight < 0 else self._leniency
        return *_by_shares(by_level, criterion.scale, leniency), rounded


def _failed(criterion: Criterion, failure: CallFailed) -> VerdictResult:
    verdict = Verdict.of_fault(criterion.id, failure.fault)
    return VerdictResult(verdict, failure.usage, failure.all_sent)


def _invalid(message: str) -> CallFailed:
    return CallFailed(Fault(kind="invalid_reply", message=message, retryable=False))


def _validate_numbers(total: float) -> None:
    if not math.isfinite(total):
        raise _invalid("the model computed NaN; check its weights, or use another model or device")


def _shares(chances: Mapping[str, float]) -> dict[str, float]:
    """Each answer's share of the probability that the model put on all of them."""
    _validate_numbers(mass := sum(chances.values()))
    if mass < LEAST_MASS:
        raise _invalid(
            f"the model gave only {mass:.1%} to answering {' or '.join(chances)}; "
            "use a prompt that asks for just that, and a model that answers without thinking first"
        )
    return {word: chance / mass for word, chance in chances.items()}


def _by_shares(
    shares: Mapping[str, float], scale: Mapping[str, float], leniency: float
) -> tuple[str, float]:
    """Met needs more than all the other levels together."""
    met = sum(share for level, share in shares.items() if scale[level] == 1)
    probability = round(met / (met + leniency * (1 - met)), 4)
    on_its_side = [level for level in shares if (scale[level] == 1) == (probability > 0.5)]
    return max(on_its_side, key=shares.__getitem__), probability


def _by_probe(probe: Probe, state: Sequence[float], criterion: Criterion) -> tuple[str, float]:
    _validate_numbers(sum(state))
    if {len(line.weights) for line in (probe.met, probe.partly) if line} != {len(state)}:
        raise _invalid(f"the probe should have {len(state):,} weights; align the judge again")
    return probe.decide(state, criterion)
