"""One client's use of its provider's prefix cache."""

from collections.abc import Sequence
from functools import cached_property
from time import monotonic
from typing import Any

from rubricjudge.backends.calls import Endpoint, Reply, Request
from rubricjudge.backends.messages import characters_in
from rubricjudge.backends.providers.hits import HitMonitor, prefix_hashes
from rubricjudge.backends.providers.markers import cache_params, marked_messages
from rubricjudge.backends.providers.models import CacheRule, cache_rule
from rubricjudge.backends.providers.retirement import warn_if_retiring
from rubricjudge.model.chat.parts import Message

_KEPT_SECONDS = 240.0  # Providers keep a prefix for five minutes or more after its last use.
_REMEMBERED = 8192
_CURE = (
    "To pay less, stop now (finished verdicts are kept) and use --criteria-per-call all, a lower "
    "--concurrency, or a route that passes caching on, such as the provider's own."
)


class PrefixCaching:
    """Marks each request for the provider's cache, and checks that the replies show hits."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        # By hash: when a reply first showed that the provider had read it, and its last use.
        self._read: dict[int, tuple[float, float]] = {}

    @cached_property
    def _rule(self) -> CacheRule:
        """Looked up at the first call, so that a run served by our cache doesn't read the table."""
        warn_if_retiring(self._endpoint)
        return cache_rule(self._endpoint)

    @cached_property
    def _monitor(self) -> HitMonitor:
        return HitMonitor(self._endpoint, self._rule, _CURE)

    def prepare(self, request: Request) -> tuple[Sequence[Message], dict[str, Any]]:
        """The messages with any markers, and the parameters that go with them."""
        params = cache_params(request, self._rule, self._endpoint.params)
        return marked_messages(request, self._rule), params

    def observe(self, request: Request, sent_at: float, reply: Reply) -> None:
        """Called with each completion of a request that went out at the `monotonic` time given."""
        if not (self._monitor.is_watching and self._monitor.could_count(request, reply.usage)):
            return
        held, now = 0, monotonic()
        for key, length in prefix_hashes(request, self._rule).items():
            first, last = self._read.pop(key, (now, sent_at))
            if sent_at - last > _KEPT_SECONDS:
                first = now
            held = length if first < sent_at else held
            self._read[key] = first, max(last, sent_at)
        while len(self._read) > _REMEMBERED:
            del self._read[next(iter(self._read))]
        self._monitor.record(held, characters_in(request.messages), reply.usage)
