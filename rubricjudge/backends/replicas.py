"""One model on several servers: which of them gets a request.

A server's prefix cache holds only what it has read, so routing is by prefix. A task's calls stay on
one server, and a new task goes where the longest opening of its prompt has been before.
"""

import logging
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from time import monotonic
from weakref import ref

from rubricjudge.backends import faults
from rubricjudge.backends.calls import Endpoint, Failure, Reply
from rubricjudge.backends.messages import (
    joined_text,
    opening_hashes,
)
from rubricjudge.backends.secrets import public_url
from rubricjudge.backends.transports import Transport
from rubricjudge.model.chat.parts import Message

_SHORTEST_OPENING = 1024  # characters
# Otherwise an opening that every task shares, such as a system prompt, would idle the others.
_TASKS_BEFORE_SPREADING = 16
_REMEMBERED = 16_384
_FAILURES_IN_A_ROW = 3
_FIRST_REST, _LONGEST_REST = 2.0, 60.0  # seconds
# A server that fails in one of these ways can't answer any request.
_UNUSABLE = (*faults.NEVER_SENT, "unknown_model", "auth")
_OF_THE_SERVER = (*_UNUSABLE, "server", "connection", "timeout", "web_page")

_log = logging.getLogger("rubricjudge")


@dataclass(eq=False)
class Replica:
    """`rest` is how long it is passed over after a failure, and is 0 while it is sound."""

    address: str
    transport: Transport
    in_flight: int = 0
    last_chosen: int = 0
    failures: int = 0
    rest: float = 0.0
    resting_until: float = 0.0
    is_on_trial: bool = False
    is_usable: bool = True
    was_reported: bool = False


@dataclass
class _Prefix:
    holders: list[Replica] = field(default_factory=list)
    tasks: int = 0


class Replicas:
    """`choose` a server for each request, and `report` what became of it."""

    def __init__(self, endpoint: Endpoint, connect: Callable[[Endpoint], Transport]) -> None:
        self._endpoint = endpoint
        self.all = [
            Replica(public_url(url or ""), connect(replace(endpoint, base_url=url)))
            for url in endpoint.replicas or [endpoint.base_url]
        ]
        self._prefixes: dict[Hashable, _Prefix] = {}
        self._turns = count(1)

    def choose(
        self, messages: Sequence[Message], task: Hashable, failed: Sequence[Replica]
    ) -> Replica:
        """`failed` are the servers on which this request has failed, in order."""
        if len(self.all) == 1:
            return self.all[0]
        now = monotonic()
        live = [each for each in self.all if each.resting_until <= now and not each.is_on_trial]
        live = live or [each for each in self.all if each.is_usable] or self.all
        chosen = self._by_prefix(messages, task, live)
        if chosen in failed:
            chosen = min(live, key=lambda each: (failed.count(each), each.in_flight))
        # Half-open: after its rest, one request finds out whether it is back.
        chosen.is_on_trial |= bool(chosen.rest) and chosen.resting_until <= now
        chosen.in_flight += 1
        return chosen

    def report(
        self, replica: Replica, outcome: Reply | Failure | None, failed: list[Replica]
    ) -> bool:
        """True if the server can't be used at all, and the request can go to another at once.

        `outcome` is None for a request that was abandoned. `failed` is added to.
        """
        if len(self.all) == 1:
            return False
        replica.in_flight -= 1
        was_on_trial, replica.is_on_trial = replica.is_on_trial, False
        if outcome is None:
            return False
        kind = faults.kind_of(outcome) if isinstance(outcome, Failure) else None
        replica.is_usable = kind not in _UNUSABLE
        if isinstance(outcome, Failure) and kind in _OF_THE_SERVER:
            failed.append(replica)
            replica.failures += 1
            is_down = not replica.is_usable or replica.failures >= _FAILURES_IN_A_ROW
            # Requests that were already in flight when it went down don't lengthen its rest.
            if was_on_trial or (is_down and not replica.rest):
                self._rest(replica, outcome)
        else:
            replica.failures, replica.rest, replica.resting_until = 0, 0.0, 0.0
        return not replica.is_usable and any(each.is_usable for each in self.all)

    def _rest(self, replica: Replica, failure: Failure) -> None:
        replica.rest = min(max(2 * replica.rest, _FIRST_REST), _LONGEST_REST)
        replica.resting_until = monotonic() + replica.rest
        if not replica.was_reported:
            replica.was_reported = True
            cause = faults.cause(faults.kind_of(failure), self._endpoint, faults.detail_of(failure))
            _log.warning("passing over %s until it answers again: %s", replica.address, cause)

    def _by_prefix(
        self, messages: Sequence[Message], task: Hashable, live: Sequence[Replica]
    ) -> Replica:
        own = self._prefix(_weakly(task))
        if held := [each for each in own.holders if each in live]:
            return held[0]
        # The system message is left out, as all of a judge's requests share it.
        text = joined_text([each for each in messages if each["role"] != "system"])
        openings = [self._prefix(key) for key in opening_hashes(text, _SHORTEST_OPENING)]
        chosen = min(_holders(openings, live), key=lambda each: (each.in_flight, each.last_chosen))
        chosen.last_chosen = next(self._turns)
        for prefix in (own, *openings):
            prefix.tasks += 1
            prefix.holders += [] if chosen in prefix.holders else [chosen]
        return chosen

    def _prefix(self, key: Hashable) -> _Prefix:
        """The least recently used is forgotten."""
        prefix = self._prefixes[key] = self._prefixes.pop(key, _Prefix())
        if len(self._prefixes) > _REMEMBERED:
            del self._prefixes[next(iter(self._prefixes))]
        return prefix


def _weakly(task: Hashable) -> Hashable:
    """A key that doesn't keep a task's texts in memory. A call with no task has one of its own."""
    return ref(task) if hasattr(task, "__weakref__") else task or object()


def _holders(openings: Sequence[_Prefix], live: Sequence[Replica]) -> Sequence[Replica]:
    """The live servers that have read the longest of these, or now and then those that haven't."""
    for prefix in reversed(openings):
        if held := [each for each in live if each in prefix.holders]:
            others = [each for each in live if each not in held]
            return others if others and prefix.tasks % _TASKS_BEFORE_SPREADING == 0 else held
    return live
