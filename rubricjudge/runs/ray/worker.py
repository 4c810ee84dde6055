"""A Ray Data worker: the usual grader, built with the hub's caches, limits and budgets."""

import asyncio
import os
import pickle
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import pyarrow
import ray
from ray.exceptions import RayActorError

from rubricjudge.backends.budget import Reservation
from rubricjudge.backends.loop import blocking, submit
from rubricjudge.backends.records.pieces import Pieces
from rubricjudge.backends.records.tables import Note
from rubricjudge.judging.build import Resources, build_grader
from rubricjudge.judging.config import JudgeConfig
from rubricjudge.model.grade import Grade
from rubricjudge.model.run import RunState
from rubricjudge.model.verdict import Fault
from rubricjudge.runs.ray.hub import Account, WorkerConfig

Tabulate = Callable[[list[tuple[int, Grade]]], pyarrow.Table]

_REPORT_EVERY_SECONDS = 0.2
_RETRY_BUDGET_SECONDS = 0.05


class Worker:
    """Takes batches of pickled tasks with their positions, and tabulates their grades."""

    def __init__(self, hub: Any, tabulate: Tabulate) -> None:
        config: WorkerConfig = ray.get(hub.config.remote())
        os.environ.update(config.variables)
        self._link, self._tabulate = _Link(hub), tabulate
        with tempfile.TemporaryDirectory() as folder:
            judge = _with_prompts_in(Path(folder), config)
            self._grader = build_grader(judge, _at_the_hub(self._link, judge))
        submit(self._link.report()).result()
        self._reporting = submit(self._link.keep_reporting())

    def __call__(self, batch: pyarrow.Table) -> pyarrow.Table:
        positions = batch["position"].to_pylist()
        tasks = map(pickle.loads, batch["task"].to_pylist())
        graded = dict(blocking(self._grader.grade_all(tasks, self._link.run_state)))
        submit(self._link.report()).result()
        return self._tabulate([(position, graded[at]) for at, position in enumerate(positions)])


def _with_prompts_in(folder: Path, config: WorkerConfig) -> JudgeConfig:
    """The judge, reading its prompt files from copies on this machine."""
    copies = {path: folder / str(number) for number, path in enumerate(config.prompts)}
    for path, copy in copies.items():
        copy.write_bytes(config.prompts[path])
    return config.judge.with_prompts(copies.__getitem__)


class _Link:
    """One worker's connection to the hub. Calls that carry the account block, to stay in order."""

    def __init__(self, hub: Any) -> None:
        self.hub, self.name, self.run_state = hub, uuid4().hex, RunState()

    def heed(self, stopped: Fault | None) -> None:
        if stopped:
            self.run_state.stop(stopped)

    async def report(self) -> None:
        self.heed(ray.get(self.hub.report.remote(self.name, Account.of(self.run_state))))

    async def keep_reporting(self) -> None:
        with suppress(RayActorError):  # The hub is gone; the batch's own next call says so.
            while True:
                await asyncio.sleep(_REPORT_EVERY_SECONDS)
                await self.report()


def _at_the_hub(link: _Link, judge: JudgeConfig) -> Resources:
    remotes = {id(part): _Remote(link, index) for index, part in enumerate(judge.parts())}
    return Resources(
        cache=lambda part: remotes[id(part)] if part.cache else None,
        budget=lambda part: remotes[id(part)] if part.options.max_cost else None,
        limits=lambda part: remotes[id(part)],
    )


class _Remote:
    """One part of the judge at the hub, as a `CacheStore`, a `Limiter` and a `SpendingCap`."""

    def __init__(self, link: _Link, part: int) -> None:
        self._link, self._hub, self._part = link, link.hub, part
        self._tickets: dict[Reservation, int] = {}

    def get(self, key: str, run_state: RunState) -> dict[str, Any] | None:
        entry: dict[str, Any] | None
        entry, stopped = ray.get(self._hub.get.remote(self._part, key))
        self._link.heed(stopped)
        return entry

    def put(
        self, key: str, entry: dict[str, Any], model: str, run_state: RunState, pieces: Pieces
    ) -> None:
        # Waited for, so that a verdict outlives its worker.
        link, account = self._link, Account.of(run_state)
        stored = self._hub.put.remote(self._part, key, entry, model, pieces, link.name, account)
        link.heed(ray.get(stored))

    def put_note(self, note: Note, model: str, run_state: RunState, pieces: Pieces) -> None:
        self._link.heed(ray.get(self._hub.put_note.remote(self._part, note, model, pieces)))

    def notes(self, key: str) -> dict[str, dict[str, Any]]:
        return dict(ray.get(self._hub.notes.remote(self._part, key)))

    async def acquire(self, tokens: int) -> None:
        self._link.heed(await self._hub.acquire.remote(self._part, self._link.name, tokens))

    def release(self, tokens: int, used: int) -> None:
        self._hub.release.remote(self._part, self._link.name, tokens, used)

    async def reserve(self, wanted: Reservation, run_state: RunState) -> bool:
        ticket, stopped = await self._hub.reserve.remote(self._part, self._link.name, wanted)
        self._link.heed(stopped)
        if ticket is not None:
            self._tickets[wanted] = ticket
        return ticket is not None

    def settle(self, reservation: Reservation, cost: float) -> None:
        self._hub.settle.remote(self._link.name, self._tickets.pop(reservation), cost)

    def next_settlement(self) -> Awaitable[None]:
        return asyncio.sleep(_RETRY_BUDGET_SECONDS)
