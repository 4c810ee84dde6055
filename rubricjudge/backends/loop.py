"""The one event loop that every call runs on, and the one way that callers get results from it.

The loop has a thread of its own. So sync calls work inside a running loop and from many threads,
and connection pools, which belong to a loop, are opened once.

Results reach the caller through a `Flow`: a plain generator, run in the caller's thread, that
yields results, and yields a `Future` whenever it has to wait. `blocking` and `awaiting` turn a
flow into a sync or an async iterator, so no logic is written twice.
"""

import asyncio
import os
import threading
from collections import deque
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator, Iterable
from concurrent.futures import Future, InvalidStateError
from contextlib import closing, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
Flow = Generator[Result | Future[None], None, None]

# By process id: a forked child inherits its parent's loop, but not the thread that runs it.
_loops: dict[tuple[int, str], asyncio.AbstractEventLoop] = {}
# The loop on which the user awaits the current job, if they do. Jobs inherit it from their flow.
_callers_loop: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("loop", default=None)


def submit(coroutine: Coroutine[Any, Any, Result]) -> Future[Result]:
    """Start a coroutine on the loop. Cancelling the future cancels it."""
    return asyncio.run_coroutine_threadsafe(coroutine, _loop("rubricjudge"))


def _loop(name: str) -> asyncio.AbstractEventLoop:
    if running := _loops.get((os.getpid(), name)):
        return running
    fresh = asyncio.new_event_loop()
    # `setdefault` settles a race between threads. A lock could be inherited, held, by a fork.
    loop = _loops.setdefault((os.getpid(), name), fresh)
    if loop is fresh:
        threading.Thread(target=loop.run_forever, name=name, daemon=True).start()
    else:
        fresh.close()
    return loop


def blocking(flow: Flow[Result]) -> Generator[Result, None, None]:
    with closing(_with_callers_loop(flow, None)) as steps:
        for step in steps:
            if isinstance(step, Future):
                step.result()
            else:
                yield step


async def awaiting(flow: Flow[Result]) -> AsyncGenerator[Result, None]:
    with closing(_with_callers_loop(flow, asyncio.get_running_loop())) as steps:
        for step in steps:
            if isinstance(step, Future):
                await asyncio.wrap_future(step)
            else:
                yield step


def _with_callers_loop(flow: Flow[Result], loop: asyncio.AbstractEventLoop | None) -> Flow[Result]:
    with closing(flow):
        while True:
            token = _callers_loop.set(loop)
            try:
                step = next(flow, None)
            finally:
                _callers_loop.reset(token)
            if step is None:
                return
            yield step


async def on_callers_loop(coroutine: Coroutine[Any, Any, Result]) -> Result:
    """Run a user's coroutine as a task on the loop that awaits this job, if one does.

    Their HTTP session may only work there. Otherwise it gets a spare loop, because if it blocked
    ours, every judge and every time-out would stop.
    """
    loop = _callers_loop.get() or _loop("rubricjudge-functions")
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(coroutine, loop))


def as_finished(
    items: Iterable[Item | Future[None]],
    job: Callable[[Item], Coroutine[Any, Any, Result]],
    width: int,
    may_start: Callable[[], bool] = lambda: True,
) -> Flow[tuple[int, Result]]:
    """Run `job` on each item, `width` at a time. Yield each result with its item's position.

    Items are read only as there is room, and not while `may_start` is false and others are
    running. A future among the items means that the next one hasn't arrived yet: it is asked for
    again once that future is done. Closing the flow cancels the running jobs.
    """
    waiting, started = iter(items), 0
    running: dict[int, Future[Result]] = {}
    finished, jobs = _Finished(), _Jobs()
    try:
        while True:
            room = not running or (len(running) < width and may_start())
            item = next(waiting, None) if room else None
            if isinstance(item, Future):
                yield finished.arrival(unless=item)
            elif item is not None:
                running[started] = jobs.start(job(item))
                running[started].add_done_callback(partial(finished.post, started))
                started += 1
            elif not running:
                return
            else:
                yield finished.arrival()
            while finished.positions:
                position = finished.positions.popleft()
                yield position, running.pop(position).result()
    finally:
        jobs.cancel()


class _Jobs:
    """Each job enlists itself on the loop, since Ctrl-C can come before its caller has noted it."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any] | None] = set()
        self._is_cancelled = False

    def start(self, job: Coroutine[Any, Any, Result]) -> Future[Result]:
        return submit(self._run(job))

    async def _run(self, job: Coroutine[Any, Any, Result]) -> Result:
        self._tasks.add(task := asyncio.current_task())
        try:
            if self._is_cancelled:
                job.close()
                raise asyncio.CancelledError
            return await job
        finally:
            self._tasks.discard(task)

    def cancel(self) -> None:
        self._is_cancelled = True
        if self._tasks:
            submit(self._cancel())

    async def _cancel(self) -> None:
        """In one step of the loop. Otherwise the slot that one job frees would let another send."""
        for task in filter(None, self._tasks):
            task.cancel()


class _Finished:
    """The positions of finished jobs, which the loop's thread posts for the caller's."""

    def __init__(self) -> None:
        self.positions: deque[int] = deque()
        self._wake_up: Future[None] = Future()

    def post(self, position: int, _job: object) -> None:
        self.positions.append(position)
        self._wake()

    def arrival(self, unless: Future[None] | None = None) -> Future[None]:
        """A future that is done once a job has finished, or `unless` is done."""
        wake_up = self._wake_up = Future()
        if unless:
            unless.add_done_callback(lambda _: self._wake())
        if self.positions:
            self._wake()
        return wake_up

    def _wake(self) -> None:
        with suppress(InvalidStateError):
            self._wake_up.set_result(None)
