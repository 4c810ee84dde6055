"""Getting a shared prefix into the provider's cache before the rows that will read it.

A batch's rows run at the same time and in any order, so they often miss what the others write.
Anthropic reports 30% to 98% of hits, and under about 80% a batch's input costs more than live
calls'. So one row writes each long prefix, and the rest wait for the next round.
"""

import logging

from rubricjudge.backends.calls import Endpoint, Request
from rubricjudge.backends.providers.hits import HitMonitor, characters_in, prefix_hashes
from rubricjudge.backends.providers.models import CacheRule, caches_in_batches
from rubricjudge.backends.providers.prices import BATCH_SHARE_OF_PRICE, cache_discount, price_for
from rubricjudge.model.usage import Usage

# A row waits only for a prefix that would be this share of its price. A round takes time.
_WORTH_WAITING = 0.2
_CACHED_PRICE = 0.1
_CURE = "Live calls may cost less: try without --batch, or with --criteria-per-call all."

_log = logging.getLogger("rubricjudge")


class Primer:
    """Follows which prefixes earlier rounds have written, and which this round is writing."""

    def __init__(self, endpoint: Endpoint, rule: CacheRule) -> None:
        self._endpoint, self._rule = endpoint, rule
        self._can_hit = caches_in_batches(endpoint.model) and (
            rule.kind != "automatic" or cache_discount(endpoint) > 0
        )
        self._written: set[int] = set()
        self._writing: set[int] = set()
        self._monitor = HitMonitor(endpoint, rule, _CURE)
        self._expected: dict[str, tuple[int, int]] = {}  # by row: characters held, and in all
        self._characters = self._repeated = 0
        self._has_compared = False
        self.has_held_back = False

    def start_round(self) -> None:
        self._written |= self._writing
        self._writing, self.has_held_back = set(), False

    def has_written(self, request: Request) -> bool:
        """Whether an earlier round wrote the longest prefix that this request marks."""
        return next(reversed(prefix_hashes(request, self._rule)), None) in self._written

    def holds_back(self, request: Request) -> bool:
        """Whether this row should wait until another in this round has written its prefix."""
        prefixes = prefix_hashes(request, self._rule) if self._can_hit else {}
        held = _longest(prefixes, self._written)
        coming = _longest(prefixes, self._writing) - held
        price = characters_in(request) - (1 - _CACHED_PRICE) * held
        waits = coming > _WORTH_WAITING * price
        self.has_held_back |= waits
        return waits

    def primes(self, request: Request) -> bool:
        """Whether this row is the first with a prefix that others will wait for."""
        prefixes = prefix_hashes(request, self._rule) if self._can_hit else {}
        held = _longest(prefixes, self._written)
        new = max(prefixes.values(), default=0) - max(held, _longest(prefixes, self._writing))
        return new > _WORTH_WAITING * (characters_in(request) - (1 - _CACHED_PRICE) * held)

    def submitted(self, id: str, request: Request) -> None:
        prefixes, characters = prefix_hashes(request, self._rule), characters_in(request)
        if not self._can_hit:
            self._characters += characters
            self._repeated += _longest(prefixes, self._writing)
            self._writing.update(prefixes)
            return
        if held := _longest(prefixes, self._written):
            self._expected[id] = held, characters
        if self.primes(request):
            self._writing.update(prefixes.keys() - self._written)

    def answered(self, id: str, usage: Usage) -> None:
        if expected := self._expected.pop(id, None):
            self._monitor.record(*expected, usage)

    def warn_if_live_is_cheaper(self) -> None:
        """Call it before submitting. It concerns models whose batches get no cache discount."""
        price = price_for(self._endpoint)
        if self._has_compared or not (self._repeated and price and price.input):
            return
        self._has_compared = True
        repeated = self._repeated / self._characters
        live = 1 - repeated * cache_discount(self._endpoint) / price.input
        if live < BATCH_SHARE_OF_PRICE:
            message = (
                "%s has no prefix cache in batches, and %.0f%% of this input is repeated. The "
                "batch's input will cost about %.1f times that of live calls. %s"
            )
            ratio = BATCH_SHARE_OF_PRICE / max(live, 0.01)
            _log.warning(message, self._endpoint.model, 100 * repeated, ratio, _CURE)


def _longest(prefixes: dict[int, int], among: set[int]) -> int:
    return max((length for key, length in prefixes.items() if key in among), default=0)
