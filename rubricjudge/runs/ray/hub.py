"""The one actor that a run's workers share. It holds the caches, rate limits and budgets.

It runs on the driver's machine, so no other machine opens a cache's folder. Workers name a part
of the judge, such as one member of a panel, by its index in `JudgeConfig.parts()`.
"""

import os
from collections import Counter, defaultdict
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from time import monotonic
from typing import Any

from rubricjudge.backends.budget import Budget, Reservation
from rubricjudge.backends.cache import open_cache
from rubricjudge.backends.providers.hosts import OPENAI_VARIABLE, key_variable
from rubricjudge.backends.records.pieces import Pieces
from rubricjudge.backends.records.tables import Note
from rubricjudge.backends.throttle.rates import RateLimits
from rubricjudge.backends.throttle.slots import Slots
from rubricjudge.judging.config import JudgeConfig, provider_of
from rubricjudge.model.run import RunState
from rubricjudge.model.usage import Usage, total
from rubricjudge.model.verdict import Fault

# A worker that is silent this long is taken for dead, and what it held goes to the others.
_SILENT_SECONDS = 10.0
# Providers whose variables don't start with their name.
_VARIABLE_PREFIXES = {"BEDROCK": ("AWS_",), "GEMINI": ("GEMINI_", "GOOGLE_API_KEY")}


@dataclass(frozen=True)
class WorkerConfig:
    """What a worker needs from the driver's machine: the judge, its keys and its prompt files.

    It travels as a call's result, because Ray writes a `runtime_env`'s variables to its logs.
    """

    judge: JudgeConfig = field(repr=False)
    variables: dict[str, str] = field(repr=False)
    prompts: dict[Path, bytes] = field(repr=False)

    @classmethod
    def of(cls, judge: JudgeConfig) -> "WorkerConfig":
        prefixes = tuple(prefix for leaf in judge.leaves() for prefix in _variable_prefixes(leaf))
        variables = {name: text for name, text in os.environ.items() if name.startswith(prefixes)}
        paths = filter(None, (leaf.options.judge_prompt for leaf in judge.leaves()))
        return cls(judge, variables, {path: path.read_bytes() for path in paths})


def _variable_prefixes(model: JudgeConfig) -> tuple[str, ...]:
    """Only the keys of the judge's own providers leave the driver's machine."""
    if model.kind != "chat":
        return ()
    if model.endpoint().is_direct:
        return (OPENAI_VARIABLE, *map(key_variable, model.urls))
    name = provider_of(model.model or "").partition("_")[0].upper() or "OPENAI"
    return _VARIABLE_PREFIXES.get(name, (name,))


@dataclass(frozen=True)
class Account:
    """A snapshot of a `RunState`, to send between processes."""

    spent: Usage
    answered: int
    failed: int
    cache_hits: int
    cache_savings: float | None
    stopped: Fault | None
    retries: Counter[str]

    @classmethod
    def of(cls, run_state: RunState) -> "Account":
        return cls(**{name: getattr(run_state, name) for name in cls.__annotations__})

    def copy_to(self, run_state: RunState) -> None:
        vars(run_state).update(vars(self))


class Hub:
    """Most methods return the fault that stopped the run, if any, so that workers hear of it."""

    def __init__(self, config: WorkerConfig) -> None:
        parts = dict(enumerate(config.judge.parts()))
        models = {index: part for index, part in parts.items() if not part.members}
        self._config = config
        self._caches = {index: open_cache(model.cache) for index, model in models.items()}
        self._slots = {index: Slots(model.concurrency) for index, model in models.items()}
        self._limits = {index: RateLimits(model.endpoint()) for index, model in models.items()}
        self._budgets = {
            index: Budget(limit)
            for index, part in parts.items()
            if (limit := part.options.max_cost)
        }
        self._run_state = RunState()  # Only its `stopped` is used; the figures are the workers'.
        self._accounts: dict[str, Account] = {}
        self._heard: dict[str, float] = {}
        # By worker, so that a dead one's can be freed.
        self._held: defaultdict[str, defaultdict[int, list[AsyncExitStack]]]
        self._held = defaultdict(lambda: defaultdict(list))
        self._reserved: defaultdict[str, dict[int, tuple[Budget, Reservation]]] = defaultdict(dict)
        self._tickets = count(1)

    async def config(self) -> WorkerConfig:
        return self._config

    async def get(self, part: int, key: str) -> tuple[dict[str, Any] | None, Fault | None]:
        cache = self._caches[part]
        return cache.get(key, self._run_state) if cache else None, self._run_state.stopped

    async def put(
        self,
        part: int,
        key: str,
        entry: dict[str, Any],
        model: str,
        pieces: Pieces,
        worker: str,
        account: Account,
    ) -> Fault | None:
        if cache := self._caches[part]:
            cache.put(key, entry, model, self._run_state, pieces)
        return await self.report(worker, account)

    async def put_note(self, part: int, note: Note, model: str, pieces: Pieces) -> Fault | None:
        if cache := self._caches[part]:
            cache.put_note(note, model, self._run_state, pieces)
        return self._run_state.stopped

    async def notes(self, part: int, key: str) -> dict[str, dict[str, Any]]:
        return cache.notes(key) if (cache := self._caches[part]) else {}

    async def acquire(self, part: int, worker: str, tokens: int) -> Fault | None:
        """Wait for a slot, and for the rate limits."""
        slots, run_state = self._slots[part], self._run_state
        async with AsyncExitStack() as slot:
            await slot.enter_async_context(slots.hold(run_state))
            if not run_state.stopped:
                await slots.unless_stopped(self._limits[part].acquire(tokens), run_state)
            self._held[worker][part].append(slot.pop_all())
        return run_state.stopped

    async def release(self, part: int, worker: str, tokens: int, used: int) -> None:
        self._limits[part].release(tokens, used)
        if held := self._held[worker][part]:
            await held.pop().aclose()

    async def reserve(
        self, part: int, worker: str, wanted: Reservation
    ) -> tuple[int | None, Fault | None]:
        """A ticket for `settle`, or None if the budget has no room."""
        budget, ticket = self._budgets[part], None
        if not self._run_state.stopped and await budget.reserve(wanted, self._run_state):
            ticket = next(self._tickets)
            self._reserved[worker][ticket] = budget, wanted
        return ticket, self._run_state.stopped

    async def settle(self, worker: str, ticket: int, cost: float) -> None:
        if reserved := self._reserved[worker].pop(ticket, None):
            budget, reservation = reserved
            budget.settle(reservation, cost)

    async def report(self, worker: str, account: Account) -> Fault | None:
        """Workers call this several times a second, which also shows that they are alive."""
        self._accounts[worker], self._heard[worker] = account, monotonic()
        if account.stopped:
            self._run_state.stop(account.stopped)
        for other, heard in list(self._heard.items()):
            if monotonic() - heard > _SILENT_SECONDS:
                await self._free_all_of(other)
        return self._run_state.stopped

    async def account(self) -> Account:
        """The whole run's, dead workers included."""
        accounts = self._accounts.values()
        return Account(
            spent=total(each.spent for each in accounts),
            answered=sum(each.answered for each in accounts),
            failed=sum(each.failed for each in accounts),
            retries=sum((each.retries for each in accounts), Counter()),
            cache_hits=sum(each.cache_hits for each in accounts),
            cache_savings=total(Usage(cost=each.cache_savings) for each in accounts).cost,
            stopped=self._run_state.stopped,
        )

    async def _free_all_of(self, dead: str) -> None:
        # Its requests in flight may have been billed, so each is charged at its quoted price.
        for budget, reservation in self._reserved.pop(dead, {}).values():
            budget.settle(reservation, reservation.cost)
        for held in self._held.pop(dead, defaultdict(list)).values():
            for slot in held:
                await slot.aclose()
