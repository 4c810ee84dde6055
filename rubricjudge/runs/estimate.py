"""What a run would take, worked out from its prompts and the cache, with no call."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from rubricjudge.backends.loop import submit
from rubricjudge.backends.messages import (
    SCHEMA_TOKENS,
    estimated_tokens,
    joined_text,
)
from rubricjudge.backends.providers.models import CacheRule, cache_rule, caches_in_batches
from rubricjudge.backends.providers.prices import (
    BATCH_SHARE_OF_PRICE,
    NAME_A_PRICE,
    PlannedCall,
    for_an_hour,
    price_for,
)
from rubricjudge.backends.providers.retirement import warn_if_retiring
from rubricjudge.display.text import aligned, counted, dollars, one_line
from rubricjudge.judging.grader import Grader
from rubricjudge.model.base import Frozen, unwritten
from rubricjudge.model.errors import InputError
from rubricjudge.model.run import RunState
from rubricjudge.model.task import Task
from rubricjudge.model.usage import Price, Usage
from rubricjudge.runs.show.results import FirstRequest

_FREE = Price(input=0, output=0)
_ON_THIS_MACHINE = CacheRule("automatic", 1024)
# No tokenizer is loaded. Our count assumes four bytes a token; the range allows three to five.
_FEWEST_TOKENS, _MOST_TOKENS = 4 / 5, 4 / 3
_BLOCK = 256  # characters
_BLOCKS_REMEMBERED = 1_000_000


class Estimate(Frozen):
    """What a run would take. Each pair is the low end and the high end.

    The low end has prefix caching at its best, and spares every call that could be spared. The
    high end has neither. Retries are extra.

    Attributes:
        tasks: How many tasks there are.
        from_cache: How many verdicts the cache already holds.
        calls: Requests to models.
        input_tokens: Tokens sent, including the cached ones.
        cached_input_tokens: Those of them that the provider's prefix cache would serve.
        output_tokens: Tokens written, thinking included.
        output_tokens_per_call: The assumption behind `output_tokens`.
        cost: US dollars, or None if any model is in `unpriced`.
        unpriced: The models whose price is unknown.
        first_request: What would be sent first, if `show_request` asked for it.
        live_cost: For a batch, what `cost` would be with live calls. Otherwise None.
    """

    tasks: int
    from_cache: int
    calls: tuple[int, int]
    input_tokens: tuple[int, int]
    cached_input_tokens: tuple[int, int]
    output_tokens: tuple[int, int]
    output_tokens_per_call: tuple[int, int]
    cost: tuple[float, float] | None
    unpriced: list[str]
    first_request: FirstRequest | None = unwritten(None)
    live_cost: tuple[float, float] | None = None

    def __str__(self) -> str:
        first = [str(self.first_request), ""] if self.first_request else []
        return "\n".join([*first, aligned([list(row) for row in rows(self)]), "", *notes(self)])


def rows(estimate: Estimate) -> Iterator[tuple[str, str]]:
    if estimate.cost:
        yield "Cost", _between(estimate.cost, dollars)
    else:
        yield "Cost", f"unknown for {one_line(', '.join(estimate.unpriced))}; {NAME_A_PRICE}"
    yield "Tasks", f"{estimate.tasks:,}, with {counted(estimate.from_cache, 'verdict')} cached"
    yield "Calls", _between(estimate.calls)
    if estimate.calls[1]:
        held = estimate.cached_input_tokens[0]
        cached = f" ({held:,} from a prefix cache at the low end)" if held else ""
        yield "Tokens in", _between(estimate.input_tokens) + cached
        each = _between(estimate.output_tokens_per_call)
        yield "Tokens out", f"{_between(estimate.output_tokens)}, assuming {each} a call"


def notes(estimate: Estimate) -> Iterator[str]:
    yield "A dry run: no call was made."
    if estimate.cost and estimate.cost[1]:
        yield "The low end has prefix caching and the high end has none. Retries are extra."
    yield from _batch_notes(estimate)
    if estimate.calls[0] < estimate.calls[1]:
        yield "The low end spares every call that stopping early or a repeated question could."


def _batch_notes(estimate: Estimate) -> Iterator[str]:
    live, cost = estimate.live_cost, estimate.cost
    if not (live and cost and cost[1]):
        return
    yield f"This is the batch price. Live calls would cost {_between(live, dollars)}."
    if cost[0] > live[0]:
        yield "This model's batches get no prefix cache, so live calls may well cost less."
    elif 2 * estimate.cached_input_tokens[0] > estimate.input_tokens[0]:
        yield "A batch's cache hits are best effort. If many miss, it costs more than live calls."


def _between(ends: tuple[Any, Any], shown: Callable[[Any], str] = "{:,}".format) -> str:
    return " to ".join(dict.fromkeys(map(shown, ends)))


def estimate(grader: Grader, tasks: Iterable[Task], *, batch: bool) -> Estimate:
    """Add up the calls that grading these tasks would make."""
    run_state, count = RunState(), 0
    live, batched = _Ends(), _Ends(is_batch=True)
    for calls in calls_by_task(grader, tasks, run_state):
        count += 1
        for position, call in enumerate(calls):
            for ends in (live, batched) if batch else (live,):
                ends.add(call, is_first=position == 0)
    result = live.estimate(count, run_state.cache_hits)
    if not batch:
        return result
    return batched.estimate(count, run_state.cache_hits).model_copy(
        update={"live_cost": result.cost}
    )


def calls_by_task(
    grader: Grader, tasks: Iterable[Task], run_state: RunState
) -> Iterator[list[PlannedCall]]:
    """The calls that each task would take. `run_state` counts what the cache holds."""
    asked: set[int] = set()
    for task in tasks:
        inputs, known = submit(grader.without_calls(task, run_state)).result()
        if run_state.stopped:
            raise InputError(run_state.stopped.message)
        yield list(grader.plan_calls(inputs, known, asked))


def estimate_calls(calls: Iterable[PlannedCall], tasks: int, run_state: RunState) -> Estimate:
    """Add up live calls of any kind."""
    ends = _Ends()
    for call in calls:
        ends.add(call, is_first=False)
    return ends.estimate(tasks, run_state.cache_hits)


class _PrefixCache:
    """An ideal prefix cache: it holds every prefix that it has read."""

    def __init__(self) -> None:
        self._seen: set[int] = set()

    def share_held(self, call: PlannedCall) -> float:
        """The share of this call's prompt that is cached already. All of it is then added."""
        if len(self._seen) > _BLOCKS_REMEMBERED:
            self._seen.clear()
        text = joined_text(call.messages)
        openings = set(_openings(call.model, text))
        held = len(openings & self._seen)
        self._seen |= openings
        # Count one more block: two prompts may share most of the first block that differs.
        return min((held + 1) / len(openings), 1.0) if held else 0.0


def _openings(model: str, text: str) -> Iterator[int]:
    opening = hash(model)
    for start in range(0, len(text), _BLOCK):
        yield (opening := hash((opening, text[start : start + _BLOCK])))


@dataclass
class _Ends:
    """The best case and the worst, so far."""

    is_batch: bool = False
    rules: dict[str, CacheRule] = field(default_factory=dict)  # by model
    low: Usage = field(default_factory=Usage)
    high: Usage = field(default_factory=Usage)
    replies: set[int] = field(default_factory=set)
    unpriced: set[str] = field(default_factory=set)
    prefixes: _PrefixCache = field(default_factory=_PrefixCache)

    def add(self, call: PlannedCall, *, is_first: bool) -> None:
        """`is_first` is for a task's first call, which in a batch may prime the cache."""
        rule = self._rule(call)
        tokens = estimated_tokens(call.messages)
        self.replies.update(call.output_tokens)
        most, written = round(tokens * _MOST_TOKENS) + SCHEMA_TOKENS, call.output_tokens[1]
        price = self._price(call, most)
        if self.is_batch and is_first and rule and rule.kind == "markers":
            price = for_an_hour(price)
        cost = price.at_most(most, written)
        self.high += Usage(calls=1, input_tokens=most, output_tokens=written, cost=cost)
        if call.certain:
            self.low += self._at_best(call, rule, round(tokens * _FEWEST_TOKENS), most)

    def _rule(self, call: PlannedCall) -> CacheRule | None:
        """None if no prefix will be cached."""
        if call.endpoint is None:
            return _ON_THIS_MACHINE
        if call.model not in self.rules:
            warn_if_retiring(call.endpoint)
            self.rules[call.model] = cache_rule(call.endpoint)
        has_cache = not self.is_batch or caches_in_batches(call.model)
        return self.rules[call.model] if has_cache else None

    def _at_best(self, call: PlannedCall, rule: CacheRule | None, fewest: int, most: int) -> Usage:
        smallest = rule.smallest_prefix if rule else math.inf
        share = self.prefixes.share_held(call) if most >= smallest else 0.0
        usage = Usage(
            calls=1,
            input_tokens=fewest,
            cached_input_tokens=round(share * fewest) if share * most >= smallest else 0,
            output_tokens=call.output_tokens[0],
        )
        return self._price(call, fewest).billed(usage)

    def _price(self, call: PlannedCall, tokens: int) -> Price:
        price = price_for(call.endpoint, tokens) if call.endpoint else _FREE
        if price is None:
            self.unpriced.add(call.model)
        return price or _FREE

    def estimate(self, tasks: int, from_cache: int) -> Estimate:
        share = BATCH_SHARE_OF_PRICE if self.is_batch else 1.0
        low, high = self.low, self.high
        return Estimate(
            tasks=tasks,
            from_cache=from_cache,
            calls=(low.calls, high.calls),
            input_tokens=(low.input_tokens, high.input_tokens),
            cached_input_tokens=(low.cached_input_tokens, 0),
            output_tokens=(low.output_tokens, high.output_tokens),
            output_tokens_per_call=(min(self.replies, default=0), max(self.replies, default=0)),
            cost=None if self.unpriced else (share * (low.cost or 0), share * (high.cost or 0)),
            unpriced=sorted(self.unpriced),
        )
