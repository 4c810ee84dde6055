"""Getting a shared prefix into the provider's cache before the rows that will read it.

A batch's rows run at the same time and in any order, so they often miss what the others write.
Anthropic reports 30% to 98% of hits, and under about 80% a batch's input costs more than live
calls'. So one row writes each long prefix, and the rest wait for the next round.
"""

import logging
from typing import NamedTuple

from rubricjudge.backends.calls import Endpoint, Failure, Reply, Request
from rubricjudge.backends.messages import characters_in
from rubricjudge.backends.providers.hits import HitMonitor, prefix_hashes
from rubricjudge.backends.providers.models import CacheRule, caches_in_batches
from rubricjudge.backends.providers.prices import BATCH_SHARE_OF_PRICE, cache_discount, price_for
from rubricjudge.runs.batch.journal import Call

# A row waits only for a prefix that would be this share of its price. A round takes time.
_WORTH_WAITING = 0.2
_MOST_WAITS = 2  # rounds, each of which can take a day
_CACHED_PRICE = 0.1
_CURE = "Live calls may cost less: try without --batch, or with --criteria-per-call all."

_log = logging.getLogger("rubricjudge")


class _Row(NamedTuple):
    """`kept` are the prefixes that it leaves in the cache. It should read `held` characters."""

    kept: tuple[int, ...]
    primes: bool
    held: int = 0
    characters: int = 0


class Primer:
    """Follows which prefixes the last round left in the cache, and which this round is writing.

    A prefix counts as written only once a row that wrote or read it is answered, and only for one
    round, since the provider drops what isn't used. `round` is how many rounds rows have waited.
    """

    def __init__(self, endpoint: Endpoint, rule: CacheRule) -> None:
        self._endpoint, self._rule = endpoint, rule
        self._can_hit = caches_in_batches(endpoint.model) and (
            rule.kind != "automatic" or cache_discount(endpoint) > 0
        )
        self._written: set[int] = set()
        self._writing: set[int] = set()
        self._monitor = HitMonitor(endpoint, rule, _CURE)
        self._rows: dict[str, _Row] = {}  # by id, until they are answered
        self._characters = self._repeated = 0
        self._has_compared = self._is_rejected = False
        self.has_held_back = False
        self.round = 0

    def next_round(self, *, was_full: bool) -> None:
        """If the last round had no room for every row, it wasn't priming that made them wait."""
        self.round = 0 if was_full else self.round + 1
        self._written, self._writing, self.has_held_back = set(), set(), False

    def has_written(self, request: Request) -> bool:
        """Whether the last round wrote the longest prefix that this request marks."""
        return next(reversed(prefix_hashes(request, self._rule)), None) in self._written

    def holds_back(self, request: Request) -> bool:
        """Whether this row should wait until another in this round has written its prefix."""
        prefixes = self._worth_priming(request)
        held = _longest(prefixes, self._written)
        waits = _is_worth_a_round(_longest(prefixes, self._writing) - held, held, request)
        self.has_held_back |= waits
        return waits

    def primes(self, request: Request) -> bool:
        """Whether this row is the first with a prefix that others will wait for."""
        prefixes = self._worth_priming(request)
        held = _longest(prefixes, self._written)
        new = max(prefixes.values(), default=0) - max(held, _longest(prefixes, self._writing))
        return _is_worth_a_round(new, held, request)

    def submitted(self, id: str, request: Request) -> None:
        prefixes, characters = prefix_hashes(request, self._rule), characters_in(request.messages)
        if not self._can_hit:
            self._characters += characters
            self._repeated += _longest(prefixes, self._writing)
            self._writing.update(prefixes)
            return
        primes = self.primes(request)
        if kept := tuple(key for key in prefixes if primes or key in self._written):
            self._rows[id] = _Row(kept, primes, _longest(prefixes, self._written), characters)
        if primes:
            self._writing.update(kept)

    def knows(self, id: str) -> bool:
        return id in self._rows

    def resume(self, call: Call, request: Request) -> None:
        """Take over a priming row that an earlier process submitted."""
        assert call.primed_in is not None
        kept = tuple(prefix_hashes(request, self._rule))
        self._rows[call.id] = _Row(kept, primes=True)
        self.round = max(self.round, call.primed_in + (call.outcome is not None))
        if call.outcome is None:
            self._writing.update(kept)

    def answered(self, id: str, outcome: Reply | Failure) -> None:
        if (row := self._rows.pop(id, None)) and isinstance(outcome, Reply):
            missed = self._monitor.record(row.held, row.characters, outcome.usage)
            if row.primes or not missed:
                self._written.update(row.kept)

    def give_up(self) -> None:
        """The provider rejects our requests to cache, so there is nothing to wait for."""
        self._is_rejected = True

    def _worth_priming(self, request: Request) -> dict[int, int]:
        may_wait = self._can_hit and not self._is_rejected and self.round < _MOST_WAITS
        return prefix_hashes(request, self._rule) if may_wait else {}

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


def _is_worth_a_round(gained: int, held: int, request: Request) -> bool:
    return gained > _WORTH_WAITING * (characters_in(request.messages) - (1 - _CACHED_PRICE) * held)
