"""Finds the record of the calls behind one vote, and makes sure that it is that vote's."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from rubricjudge.backends import cache
from rubricjudge.backends.records.packing import Sent, unpack
from rubricjudge.backends.records.pieces import MissingPiece
from rubricjudge.judging.evaluators.keys import input_key, origin_key, verdict_key
from rubricjudge.judging.evaluators.replicas import at_other_replicas
from rubricjudge.judging.inputs import Origin
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.errors import InputError
from rubricjudge.model.run import RunState
from rubricjudge.model.verdict import Verdict
from rubricjudge.runs.show.votes import Vote

Entry = Mapping[str, Any]

_NAME_THE_FOLDER = "name the run's cache with --cache-dir (in Python, cache=)"
_ASK_AGAIN = "To record new calls, grade again with another --cache-dir, which pays again."
_DAMAGE = (MissingPiece, LookupError, TypeError, ValueError)


@dataclass(frozen=True)
class Found:
    """A vote's calls, or a `note` on why there are none. `time` is in seconds since the epoch."""

    calls: Sequence[Sent] = ()
    time: float | None = None
    note: str | None = None
    is_missing: bool = False


def missing(note: str) -> Found:
    return Found(note=note, is_missing=True)


class Finder:
    """For one grade. The cache is opened when it is first needed, and never created."""

    def __init__(self, folder: Path, origin: Origin) -> None:
        self._folder, self._origin = folder.expanduser().absolute(), origin

    def find(self, vote: Vote, criterion: Criterion) -> Found:
        keys = keys_of(vote, criterion, self._origin, self._cache)
        held = [entry for key in keys for entry in self._entries(key)]
        own = [entry for entry in held if is_behind(vote, criterion, entry)]
        if not own:
            return missing(self._why_not(vote, has_others=bool(held)))
        if len({entry["key"] for entry in own}) > 1:
            return missing(
                "These paths were judged more than once, with other contents or limits and the "
                f"same verdict, so there is no telling which calls are this grade's. {_ASK_AGAIN}"
            )
        if "record" not in own[-1]:
            return missing(
                "This verdict was cached with no record of its calls: exports, grades files and "
                f"earlier releases keep none. {_ASK_AGAIN}"
            )
        note = (
            f"{len(own)} attempts at this question ended in this same error. "
            "These calls are the latest one's, which may be later than this grade."
        )
        return self._unpacked(own[-1]["record"], note if len(own) > 1 else None)

    @cached_property
    def _cache(self) -> cache.Cache:
        if not cache.exists(self._folder):
            raise InputError(
                f"there is no cache in {self._folder}; {_NAME_THE_FOLDER}. "
                "A run with --no-cache keeps no requests or replies"
            )
        return cache.Cache(self._folder)

    def _entries(self, key: str) -> Iterator[Entry]:
        """The question's failures, oldest first, and its verdict."""
        yield from self._cache.notes(key).values()
        reading = RunState()
        if entry := self._cache.get(key, reading, with_record=True):
            yield entry
        if reading.stopped:
            raise InputError(reading.stopped.message)

    def _unpacked(self, record: Entry, note: str | None) -> Found:
        try:
            return Found(unpack(record, self._cache.piece), float(record["time"]), note)
        except _DAMAGE:
            return missing(
                f"Part of its record in {self._folder} was removed or damaged. {_ASK_AGAIN}"
            )

    def _why_not(self, vote: Vote, *, has_others: bool) -> str:
        if vote.verdict.error:
            return (
                f"The cache in {self._folder} has no request that ended in this error. None may "
                f"have been sent; if one was, {_NAME_THE_FOLDER}, unless it was pruned."
            )
        if has_others:
            return (
                f"The cache in {self._folder} holds another answer to this question than the one "
                f"in this grade, so its calls aren't shown. If it was asked again, show the newer "
                f"grades; otherwise {_NAME_THE_FOLDER}."
            )
        is_traced = self._origin.files or self._origin.examples
        older = ", or cached by an earlier release" if is_traced else ""
        return (
            f"The cache in {self._folder} has no record of this verdict: it was pruned, or given "
            f"with --no-cache{older}. If it is in another cache, {_NAME_THE_FOLDER}."
        )


def keys_of(vote: Vote, criterion: Criterion, origin: Origin, store: cache.Cache) -> list[str]:
    """Where the vote may be: at any replica, and with any contents that its files have had."""
    judges = [vote.settings, *at_other_replicas(store, vote.settings)]
    if origin.files or origin.examples:
        origins = (origin_key(each, vote.sample, origin) for each in judges)
        inputs = [of_input for key in origins for of_input in store.notes(key)]
    else:
        inputs = [input_key(each, vote.sample, origin.inputs) for each in judges]
    return [verdict_key(vote.settings, each, criterion) for each in inputs]


def is_behind(vote: Vote, criterion: Criterion, entry: Entry) -> bool:
    """Whether the stored verdict is the grade's. The question may have been asked again since."""
    try:
        stored = Verdict(**entry["verdict"], id=criterion.id)
    except _DAMAGE:
        return False
    for fit in vote.fits:
        stored = fit.applied(stored, criterion)
    # On the way to a grade, quotes get other offsets, and some from around files are dropped.
    has_quotes = _quotes(vote.verdict) <= _quotes(stored)
    return has_quotes and _as_given(vote.verdict) == _as_given(stored)


def _quotes(verdict: Verdict) -> set[str]:
    return {each.quote for each in verdict.evidence}


def _as_given(verdict: Verdict) -> tuple[object, ...]:
    steps = [(step.tool, step.result) for step in verdict.steps or () if step.tool != "cite"]
    return verdict.value, verdict.level, verdict.reason, verdict.probability, verdict.error, steps
