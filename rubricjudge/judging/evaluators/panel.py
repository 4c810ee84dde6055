"""Several judges, or several samples of one, voting on each criterion."""

import asyncio
from collections.abc import AsyncIterator, Sequence

from rubricjudge.backends.providers.prices import PlannedCall
from rubricjudge.judging.evaluators.base import (
    CachingEvaluator,
    evaluate_all,
    largest_batch,
    plan_all,
    signed,
)
from rubricjudge.judging.inputs import JudgeInput, VerdictResult
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.run import RunState
from rubricjudge.model.usage import total
from rubricjudge.model.verdict import is_cache_miss
from rubricjudge.scoring.votes import Vote, count_votes


class Panel:
    """Each member's votes are cached apart, so adding a member pays for that member alone."""

    def __init__(self, members: Sequence[CachingEvaluator], vote: Vote) -> None:
        self._members, self._vote = members, vote
        names = [member.settings["model"] for member in members]
        self.settings = {
            "model": f"panel({', '.join(names)})",
            "vote": vote,
            "members": [dict(member.settings) for member in members],
        }
        self.criteria_per_call = largest_batch(members)
        self.concurrency = max(member.concurrency for member in members)
        self._are_samples = all(member.settings == members[0].settings for member in members)

    def lookup(
        self, inputs: JudgeInput, criterion: Criterion, run_state: RunState
    ) -> VerdictResult | None:
        votes = []
        for member in self._members:
            if (vote := member.lookup(inputs, criterion, run_state)) is None:
                return None
            votes.append(vote)
        return self._counted(criterion, votes)

    async def evaluate(
        self, inputs: JudgeInput, criteria: Sequence[Criterion], run_state: RunState
    ) -> AsyncIterator[VerdictResult]:
        ballots = await self._ballots(inputs, criteria, run_state)
        for criterion in criteria:
            if all(criterion.id in ballot for ballot in ballots):
                yield self._counted(criterion, [ballot[criterion.id] for ballot in ballots])

    def plan_calls(
        self, inputs: JudgeInput, criteria: Sequence[Criterion], asked: set[int]
    ) -> list[PlannedCall]:
        return [call for each in self._members for call in plan_all(each, inputs, criteria, asked)]

    async def _ballots(
        self, inputs: JudgeInput, criteria: Sequence[Criterion], run_state: RunState
    ) -> list[dict[str, VerdictResult]]:
        """Samples send the same prompt, so one puts it in the provider's cache for the rest."""
        ballots, waiting = [], list(self._members)
        is_cold = self._are_samples and inputs.reuse.is_warming
        while is_cold and waiting:
            member = waiting.pop(0)
            # A sample that our own cache answers sends nothing, and so warms nothing.
            is_cold = all(member.lookup(inputs, criterion, run_state) for criterion in criteria)
            ballots.append(await evaluate_all(member, inputs, criteria, run_state))
        asked = (evaluate_all(member, inputs, criteria, run_state) for member in waiting)
        return [*ballots, *await asyncio.gather(*asked)]

    def _counted(self, criterion: Criterion, results: Sequence[VerdictResult]) -> VerdictResult:
        votes = [
            signed(result.verdict, member)
            for member, result in zip(self._members, results, strict=True)
        ]
        usage = total(result.usage for result in results)
        # The votes of an offline run are all counted or none is, so that it repeats a live one.
        if missed := next(filter(is_cache_miss, votes), None):
            return VerdictResult(missed.model_copy(update={"votes": None}), usage)
        return VerdictResult(count_votes(criterion, votes, self._vote), usage)
