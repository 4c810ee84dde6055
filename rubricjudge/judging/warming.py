"""Providers' prefix caches only hold what they have finished reading, so one call goes first."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from functools import cached_property
from time import monotonic

from rubricjudge.backends.calls import Endpoint, Request
from rubricjudge.backends.providers.markers import routing_key
from rubricjudge.backends.providers.models import CacheRule, cache_rule

# The longest wait for another call to warm a prefix. A slow call has read its prompt by then.
_PATIENCE_SECONDS = 10.0
_WARM_SECONDS = 240.0
_REMEMBERED = 8192


class PrefixWarmer:
    """Lets one call read a long prefix before the others that share it go."""

    def __init__(self) -> None:
        self._warming: dict[int, asyncio.Future[None]] = {}
        self._used: dict[int, float] = {}

    @asynccontextmanager
    async def warming(self, prefixes: list[int]) -> AsyncIterator[None]:
        """Wait for calls that are reading any of these, then hold back others during the block."""
        give_up = monotonic() + _PATIENCE_SECONDS
        while busy := {self._warming[key] for key in prefixes if key in self._warming}:
            if (await asyncio.wait(busy, timeout=give_up - monotonic()))[1]:
                break
        cold = [key for key in prefixes if key not in self._warming and not self._is_warm(key)]
        done = asyncio.get_running_loop().create_future()
        self._warming.update(dict.fromkeys(cold, done))
        try:
            yield
        finally:
            # Also after a failure. Otherwise the waiters would fail one at a time, and the
            # circuit breaker would take long to trip.
            self._note_use(prefixes)
            for key in cold:
                del self._warming[key]
            done.set_result(None)

    def _is_warm(self, key: int) -> bool:
        return key in self._used and monotonic() - self._used[key] < _WARM_SECONDS

    def _note_use(self, prefixes: list[int]) -> None:
        for key in prefixes:
            self._used.pop(key, None)
            self._used[key] = monotonic()
        while len(self._used) > _REMEMBERED:
            del self._used[next(iter(self._used))]


class MachineWarmer:
    """Before GPT-5.6 a task's calls may have several routing keys, each with a cache to warm."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint, self._warmer = endpoint, PrefixWarmer()

    def warming(self, request: Request) -> AbstractAsyncContextManager[None]:
        key = routing_key(request, self._rule) if self._rule.kind == "automatic" else None
        return self._warmer.warming([hash(key)]) if key else nullcontext()

    @cached_property
    def _rule(self) -> CacheRule:
        """Looked up at the first call, so that a run served by our cache doesn't read the table."""
        return cache_rule(self._endpoint)
