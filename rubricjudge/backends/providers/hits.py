"""Noticing that a provider's prefix cache serves far less than it should."""

import logging
from collections import deque

from rubricjudge.backends.calls import Endpoint, Request
from rubricjudge.backends.messages import characters_in, joined_text
from rubricjudge.backends.providers.markers import cacheable_points, routing_key
from rubricjudge.backends.providers.models import CacheRule
from rubricjudge.backends.providers.prices import cache_discount
from rubricjudge.display.text import dollars
from rubricjudge.model.usage import Usage

# The evidence needed for a warning. Every cache misses now and then.
_FEWEST_CALLS = 12
_FEWEST_TOKENS = 20_000
_POOR_SHARE = 0.4
_RECENT_CALLS = 32  # A good start mustn't hide a cache that has stopped working.
# A prefix is expected only if it is clearly over the provider's smallest, as its size is a guess.
_MARGIN = 1.25
_FEWEST_CHARACTERS_A_TOKEN = 2

_log = logging.getLogger("rubricjudge")


def prefix_hashes(request: Request, rule: CacheRule) -> dict[int, int]:
    """The length of each prefix that the provider could cache, by its hash, shortest first."""
    points = cacheable_points(request, rule)
    text = joined_text(request.messages) if points else ""
    route = routing_key(request, rule)  # Requests with different keys go to different machines.
    return {hash((route, request.schema, text[:point])): point for point in points}


class HitMonitor:
    """Compares recent calls' planned and reported cached tokens, and warns once of a wide gap."""

    def __init__(self, endpoint: Endpoint, rule: CacheRule, cure: str) -> None:
        self._endpoint, self._rule, self._cure = endpoint, rule, cure
        self._planned: deque[int] = deque(maxlen=_RECENT_CALLS)
        self._reported: deque[int] = deque(maxlen=_RECENT_CALLS)
        # Without a lower price for cached input, as on one's own server, a miss costs nothing.
        self.is_watching = cache_discount(endpoint) > 0

    def could_count(self, request: Request, usage: Usage) -> bool:
        """Whether even its longest prefix is large enough for `record` to expect a hit."""
        longest = max(request.cache_points, default=0) / (characters_in(request.messages) or 1)
        return usage.input_tokens * longest >= _MARGIN * self._rule.smallest_prefix

    def record(self, held: int, characters: int, usage: Usage) -> bool:
        """`held` of the prompt's `characters` should have been cached. True for a clear miss."""
        # The second figure holds where images make up much of the input.
        planned = min(
            usage.input_tokens * held // max(characters, 1), held // _FEWEST_CHARACTERS_A_TOKEN
        )
        if not self.is_watching or planned < _MARGIN * self._rule.smallest_prefix:
            return False
        self._planned.append(planned)
        self._reported.append(usage.cached_input_tokens)
        self._warn_if_poor(sum(self._planned), sum(self._reported))
        return usage.cached_input_tokens < _POOR_SHARE * planned

    def _warn_if_poor(self, planned: int, reported: int) -> None:
        has_evidence = len(self._planned) >= _FEWEST_CALLS and planned >= _FEWEST_TOKENS
        if has_evidence and reported < _POOR_SHARE * planned:
            self.is_watching = False
            _log.warning("%s", self._warning(planned, reported))

    def _warning(self, planned: int, reported: int) -> str:
        lost = (planned - reported) * cache_discount(self._endpoint) / 1e6
        return (
            f"{self._endpoint.model} reported {reported:,} cached input tokens in the last "
            f"{len(self._planned)} calls, where about {planned:,} were planned. At the live "
            f"price, that has cost at least {dollars(lost)} more so far. {self._cure}"
        )
