"""A resizable semaphore, and sleeps, whose waits end early when the run has stopped."""

import asyncio
from collections import deque
from collections.abc import Awaitable
from contextlib import AbstractAsyncContextManager

from rubricjudge.model.run import RunState

# Any thread may stop a run, with no notification, so one timer polls all the runs that wait. Each
# `agrade` is a run. With thousands it looks less often, so that looking takes a fixed share of CPU.
_LOOK_EVERY_SECONDS = 0.05
_SECONDS_A_RUN = 0.00005


class Slots:
    """At most `size` requests in flight, first come first served."""

    def __init__(self, size: int) -> None:
        self._size = self._free = size  # `_free` is negative for a while after a shrink.
        self._queue: deque[asyncio.Future[bool]] = deque()
        self._waiting: dict[RunState, set[asyncio.Future[bool]]] = {}

    def hold(self, run_state: RunState) -> AbstractAsyncContextManager[None]:
        """Enter with a slot, or without one if the run has stopped: check `run_state.stopped`."""
        return _Hold(self, run_state)

    async def take(self, run_state: RunState) -> bool:
        """False if the run stopped first. Otherwise `give_back` must follow."""
        if self._free > 0:
            self._free -= 1
            return True
        turn: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._queue.append(turn)
        try:
            await self._wait(turn, run_state)
        except BaseException:
            if turn.done() and not turn.cancelled() and turn.result():
                self.give_back()
            raise
        return turn.result()

    def give_back(self) -> None:
        self._free += 1
        self._hand_on()

    @property
    def in_use(self) -> int:
        return self._size - self._free

    def resize(self, size: int) -> None:
        self._free += size - self._size
        self._size = size
        self._hand_on()

    async def unless_stopped(self, waiting: Awaitable[None], run_state: RunState) -> None:
        job = asyncio.ensure_future(waiting)
        ended: asyncio.Future[bool] = job.get_loop().create_future()
        job.add_done_callback(lambda _: _wake(ended))
        try:
            await self._wait(ended, run_state)
            if job.done():
                job.result()
        finally:
            job.cancel()

    async def sleep(self, seconds: float, run_state: RunState) -> None:
        loop = asyncio.get_running_loop()
        alarm: asyncio.Future[bool] = loop.create_future()
        timer = loop.call_later(seconds, _wake, alarm)
        try:
            await self._wait(alarm, run_state)
        finally:
            timer.cancel()

    def _hand_on(self) -> None:
        while self._queue and self._free > 0:
            turn = self._queue.popleft()
            if not turn.done():
                turn.set_result(True)
                self._free -= 1

    async def _wait(self, future: asyncio.Future[bool], run_state: RunState) -> None:
        if not self._waiting:
            future.get_loop().call_later(_LOOK_EVERY_SECONDS, self._look)
        waiters = self._waiting.setdefault(run_state, set())
        if run_state.stopped:
            _wake(future)
        waiters.add(future)
        try:
            await future
        finally:
            waiters.discard(future)

    def _look(self) -> None:
        for run_state, waiters in list(self._waiting.items()):
            if run_state.stopped or not waiters:
                for future in self._waiting.pop(run_state):
                    _wake(future)
        if self._waiting:
            pause = max(_LOOK_EVERY_SECONDS, _SECONDS_A_RUN * len(self._waiting))
            asyncio.get_running_loop().call_later(pause, self._look)


class _Hold:
    """A class, since every request takes a slot and `@asynccontextmanager` is slow."""

    def __init__(self, slots: Slots, run_state: RunState) -> None:
        self._slots, self._run_state = slots, run_state

    async def __aenter__(self) -> None:
        self._has_slot = await self._slots.take(self._run_state)

    async def __aexit__(self, *exception: object) -> None:
        if self._has_slot:
            self._slots.give_back()


def _wake(future: asyncio.Future[bool]) -> None:
    if not future.done():
        future.set_result(False)
