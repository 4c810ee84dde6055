"""Decides the order of many tasks' calls, and how many go at once.

The order is chosen for providers' prefix caches, which only hold what they have already read:
tasks that share a context go together, and one call reads a long prefix before the others go.
"""

import asyncio
import heapq
from collections.abc import Iterable, Iterator, Sequence
from itertools import count

from rubricjudge.backends.messages import opening_hashes
from rubricjudge.judging.evaluators.base import Evaluator, in_batches
from rubricjudge.judging.inputs import JudgeInput, VerdictResult
from rubricjudge.judging.prompting.cache_points import shareable_parts
from rubricjudge.judging.sharing import WORTH_SHARING
from rubricjudge.judging.warming import PrefixWarmer
from rubricjudge.model.chat.transcript import entries
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.run import RunState
from rubricjudge.model.task import Task
from rubricjudge.model.verdict import Verdict
from rubricjudge.scoring.rules import satisfied


class Scheduler:
    def __init__(self, evaluator: Evaluator, *, stop_early: bool) -> None:
        # With twice as many calls under way as there are slots, the slots stay full while some
        # calls wait to retry, and the prompts held in memory are still bounded.
        self.width = 2 * evaluator.concurrency
        self._evaluator, self._stop_early = evaluator, stop_early
        # Stopping early can only spare a task's calls if they are made one after another.
        self._calls_a_task = 1 if stop_early else self.width
        self._gate = _Gate(self.width)
        self._warmer = PrefixWarmer()
        self._ages = count()

    async def ask(
        self, inputs: JudgeInput, criteria: Sequence[Criterion], run_state: RunState
    ) -> dict[str, VerdictResult]:
        """A result for each criterion's id, less those that weren't needed once it was settled."""
        results: dict[str, VerdictResult] = {}
        by_id = {criterion.id: criterion for criterion in criteria}
        batches = in_batches(criteria, self._evaluator.criteria_per_call)
        age = next(self._ages)
        inputs.reuse.criteria = len(criteria)

        async def work(queue: Iterator[Sequence[Criterion]]) -> None:
            for batch in queue:
                if inputs.settled.is_set():
                    return
                # Until the run has an answer, each task's first call skips the queue. The circuit
                # breaker counts tasks, so this lets it see a dead server sooner.
                await self._gate.enter(age, at_once=batch is batches[0] and not run_state.answered)
                is_answered = False
                try:
                    async for result in self._evaluator.evaluate(inputs, batch, run_state):
                        results[result.verdict.id] = result
                        is_answered = result.verdict.error is None
                        self.settle_if_decided(inputs, by_id[result.verdict.id], result.verdict)
                finally:
                    self._gate.leave(may_return=is_answered)

        rest = batches
        if prefixes := _prefixes_of(inputs, criteria if len(batches) == 1 else ()):
            async with self._warmer.warming(prefixes):
                inputs.reuse.is_warming = True
                await work(iter(batches[:1]))
                inputs.reuse.is_warming = False
            rest = batches[1:]
        shared = iter(rest)
        await asyncio.gather(*(work(shared) for _ in range(min(len(rest), self._calls_a_task))))
        return results

    def can_settle(self, criterion: Criterion) -> bool:
        """Whether failing this criterion spares the task's other calls."""
        return self._stop_early and criterion.required

    def settle_if_decided(self, inputs: JudgeInput, criterion: Criterion, verdict: Verdict) -> None:
        """Call it only for a criterion that applies."""
        if self.can_settle(criterion) and satisfied(criterion, verdict) is False:
            inputs.settled.set()


class _Gate:
    """A semaphore that serves the oldest task first, while its prefix is still cached."""

    def __init__(self, size: int) -> None:
        self._free = size
        self._queue: list[tuple[int, int, asyncio.Future[None]]] = []
        self._arrivals = count()

    async def enter(self, age: int, *, at_once: bool) -> None:
        is_oldest = not self._queue or age <= self._queue[0][0]
        if (self._free > 0 and is_oldest) or at_once:
            self._free -= 1
            return
        turn = asyncio.get_running_loop().create_future()
        heapq.heappush(self._queue, (age, next(self._arrivals), turn))
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.leave()
            raise

    def leave(self, *, may_return: bool = False) -> None:
        """With `may_return`, the place is held a moment for the same task's next call.

        Otherwise tasks take turns. A server that holds one prefix would lose it at each turn, but
        after a failure that lets the circuit breaker, which counts tasks, see an outage sooner.
        """
        self._free += 1
        if may_return and self._queue:
            asyncio.get_running_loop().call_soon(self._hand_on)
        else:
            self._hand_on()

    def _hand_on(self) -> None:
        while self._free > 0 and self._queue:
            turn = heapq.heappop(self._queue)[-1]
            if not turn.done():
                self._free -= 1
                turn.set_result(None)


def _context(task: Task | JudgeInput) -> str:
    return "\n".join([*task.context, *(entry.text for entry in entries(task.prompt))])


def _prefixes_of(inputs: JudgeInput, always_asked: Sequence[Criterion]) -> list[int]:
    """Hashes of the prefixes that other tasks may share, then of the one all its calls share."""
    context = _context(inputs)
    whole = (context, inputs.guidelines or "", inputs.reference or "", inputs.response)
    length = sum(map(len, whole)) + sum(len(criterion.text) for criterion in always_asked)
    # The agent's instructions and its list of files are long enough by themselves.
    if length < WORTH_SHARING and not (inputs.files and not inputs.files.inline):
        return []
    text = "".join(shareable_parts(inputs)) if inputs.reuse.shared else ""
    shared = [hash(text[:length]) for length in inputs.reuse.shared]
    files = inputs.files.key if inputs.files else None
    return list(
        dict.fromkeys([*opening_hashes(context, WORTH_SHARING), *shared, hash((whole, files))])
    )


def shared_contexts_together(tasks: Iterable[Task]) -> list[int] | None:
    """An order of positions in which shared contexts are adjacent; None if they are already."""
    first_seen: dict[int, int] = {}
    ranks: dict[int, tuple[int, ...]] = {}
    position = -1
    for position, task in enumerate(tasks):
        if openings := opening_hashes(_context(task), WORTH_SHARING):
            ranks[position] = tuple(first_seen.setdefault(key, position) for key in openings)
    if not ranks:
        return None
    order = sorted(range(position + 1), key=lambda at: (*ranks.get(at, ()), at))
    return order if any(at != place for place, at in enumerate(order)) else None
