"""The protocol of every kind of judge: a task and criteria in, verdicts out."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

from rubricjudge.backends.providers.prices import PlannedCall
from rubricjudge.judging.files.gaps import quoted, with_gaps
from rubricjudge.judging.inputs import JudgeInput, VerdictResult
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.run import RunState
from rubricjudge.model.verdict import Fault, Verdict


class Evaluator(Protocol):
    @property
    def settings(self) -> Mapping[str, Any]:
        """All that could change a verdict, as JSON. It is stored, and hashed into cache keys."""

    @property
    def criteria_per_call(self) -> int | None:
        """How many criteria `evaluate` takes at once; None for all of a task's."""

    @property
    def concurrency(self) -> int:
        """How many calls of `evaluate` can make progress at once."""

    def evaluate(
        self, inputs: JudgeInput, criteria: Sequence[Criterion], run_state: RunState
    ) -> AsyncIterator[VerdictResult]:
        """Yield a result for each criterion, as soon as it is known.

        A failure is yielded as an `error` verdict, and never raised. Once the input is settled,
        the criteria not yet asked may be left out.
        """

    def plan_calls(
        self, inputs: JudgeInput, criteria: Sequence[Criterion], asked: set[int]
    ) -> list[PlannedCall]:
        """The calls that `evaluate` would make if all went well, without making any.

        `asked` holds hashes of the dry run's questions so far, so that a repeat counts once.
        """


class CachingEvaluator(Evaluator, Protocol):
    def lookup(
        self, inputs: JudgeInput, criterion: Criterion, run_state: RunState
    ) -> VerdictResult | None:
        """What `evaluate` would give, if that needs no call."""


async def evaluate_all(
    evaluator: CachingEvaluator,
    inputs: JudgeInput,
    criteria: Sequence[Criterion],
    run_state: RunState,
) -> dict[str, VerdictResult]:
    """A result for each criterion's id, from the cache or by asking. For panels and cascades."""
    results = lookup_all(evaluator, inputs, criteria, run_state)

    async def ask(batch: Sequence[Criterion]) -> None:
        async for result in evaluator.evaluate(inputs, batch, run_state):
            results[result.verdict.id] = result

    missing = [criterion for criterion in criteria if criterion.id not in results]
    await asyncio.gather(*map(ask, in_batches(missing, evaluator.criteria_per_call)))
    return results


def lookup_all(
    evaluator: CachingEvaluator,
    inputs: JudgeInput,
    criteria: Sequence[Criterion],
    run_state: RunState,
) -> dict[str, VerdictResult]:
    found = {c.id: result for c in criteria if (result := evaluator.lookup(inputs, c, run_state))}
    for result in found.values():
        run_state.record_cache_hit(result.usage)
    return found


def in_batches(criteria: Sequence[Criterion], size: int | None) -> list[Sequence[Criterion]]:
    size = size or len(criteria) or 1
    return [criteria[start : start + size] for start in range(0, len(criteria), size)]


def plan_all(
    evaluator: Evaluator, inputs: JudgeInput, criteria: Sequence[Criterion], asked: set[int]
) -> list[PlannedCall]:
    batches = in_batches(criteria, evaluator.criteria_per_call)
    return [call for batch in batches for call in evaluator.plan_calls(inputs, batch, asked)]


def largest_batch(evaluators: Sequence[Evaluator]) -> int | None:
    sizes = [evaluator.criteria_per_call for evaluator in evaluators]
    return None if None in sizes else max(filter(None, sizes))


def signed(verdict: Verdict, evaluator: Evaluator) -> Verdict:
    """The verdict, naming who gave it."""
    return verdict.model_copy(update={"judge": verdict.judge or evaluator.settings["model"]})


def needs_tools(inputs: JudgeInput, who: str, cure: str) -> Fault | None:
    """Why `who`, a judge that takes only text, can't be given this input's files; else None."""
    if inputs.files is None or (inputs.files.inline and not inputs.files.images):
        return None
    if inputs.files.images:
        problem = f"can't see images such as {quoted(inputs.files.images[0].name)}; leave them out"
    else:
        problem = "has no tools for files this large; name fewer, raise --inline-chars"
    return Fault(kind="needs_tools", message=f"{who} {problem}, or {cure}", retryable=False)


def with_file_gaps(inputs: JudgeInput, result: VerdictResult) -> VerdictResult:
    """Note any files that couldn't be read. An `unmet` that might be their doing is an error."""
    if inputs.files is None:
        return result
    return replace(result, verdict=with_gaps(result.verdict, inputs.files.workspace.gaps()))
