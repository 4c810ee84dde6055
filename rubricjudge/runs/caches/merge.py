"""Adds answers to a cache, and never replaces one that is sound."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from rubricjudge.backends.cache import Cache, CacheChoice
from rubricjudge.display.text import counted
from rubricjudge.model.base import Frozen
from rubricjudge.model.errors import InputError
from rubricjudge.model.run import RunState
from rubricjudge.runs.caches.entries import Entry, Paths, as_paths, cache_folder
from rubricjudge.runs.caches.sources import Offer, offers_in_cache, offers_in_file, open_folder

_Outcome = Literal["added", "already_there", "in_conflict"]

# Enough to be fast, and few enough that a run which shares the cache never waits long.
_ENTRIES_A_TRANSACTION = 1000


class LeftOut(Frozen):
    """Answers that weren't added, for one reason.

    Attributes:
        why: The reason, with its cure if there is one.
        count: How many there are.
        first: The file and line of the first, or its cache's folder.
    """

    why: str
    count: int
    first: str


class CacheMerge(Frozen):
    """What `merge_cache` did with each answer. It prints as text.

    Attributes:
        folder: The cache that they were added to.
        added: How many are new.
        already_there: How many it already held, or was given twice.
        in_conflict: How many differ from its answer to the same question, which it keeps.
        first_conflict: The file and line of the first of those, or its cache's folder.
        left_out: The rest, by reason.
        from_grades: How many of those added came from grades files.
    """

    folder: str
    added: int = 0
    already_there: int = 0
    in_conflict: int = 0
    first_conflict: str | None = None
    left_out: list[LeftOut] = Field(default_factory=list)
    from_grades: int = 0

    def __str__(self) -> str:
        lines = [
            f"Added {counted(self.added, 'answer')} to {self.folder}; {self.already_there:,} "
            f"already there, {self.in_conflict:,} in conflict, "
            f"{sum(each.count for each in self.left_out):,} left out."
        ]
        if self.in_conflict:
            lines.append(
                f"  {self.in_conflict:,} in conflict: the cache keeps its own, different answer; "
                f"to use these, merge into an empty --cache-dir (first: {self.first_conflict})"
            )
        lines += [f"  {e.count:,} left out: {e.why} (first: {e.first})" for e in self.left_out]
        if self.from_grades:
            lines.append(
                "Grades are taken at their word: if a task's text in one was edited, its verdicts "
                "may now stand for the new text."
            )
        return "\n".join(lines)


def merge_cache(sources: Paths, *, cache: CacheChoice = True) -> CacheMerge:
    """Add the answers in exports, grades files and other caches to a cache.

    All the sources are checked before anything is stored. Of two answers to one question, the
    cache's own stays, or else the one from the earlier source.

    Args:
        sources: One path or several: each a file that `export_cache` wrote, a grades file that
            nobody has edited, or a cache's folder.
        cache: The folder of the cache to add to, or True for the default folder.

    Returns:
        How many answers were added, already there, in conflict or left out, and why.

    Raises:
        InputError: If a source is damaged, is of another kind or has a newer format. The message
            names the line, and nothing is stored.

    Example:
        ```python
        print(merge_cache(["cache.jsonl", "grades.jsonl"], cache="ci-cache"))
        ```
    """
    folder, paths = cache_folder(cache), as_paths(sources, "sources")
    if not paths:
        raise InputError("name an export, a grades file or a cache's folder to merge")
    others = {path: open_folder(path) for path in paths if path.is_dir()}
    offers = [
        offer
        for path in paths
        for offer in (offers_in_cache(others[path]) if path in others else offers_in_file(path))
    ]
    store = Cache(folder)
    outcomes = _add_all(offers, store)
    for other in others.values():
        _add_notes(other, store)
    return CacheMerge(
        folder=str(store.folder),
        added=len(outcomes["added"]),
        already_there=len(outcomes["already_there"]),
        in_conflict=len(outcomes["in_conflict"]),
        first_conflict=next((offer.place for offer in outcomes["in_conflict"]), None),
        left_out=_left_out(offers),
        from_grades=sum(offer.is_from_a_grade for offer in outcomes["added"]),
    )


def _add_all(offers: Sequence[Offer], store: Cache) -> dict[_Outcome, list[Offer]]:
    outcomes: dict[_Outcome, list[Offer]] = {"added": [], "already_there": [], "in_conflict": []}
    for start in range(0, len(offers), _ENTRIES_A_TRANSACTION):
        with store.transaction() as state:
            for offer in offers[start : start + _ENTRIES_A_TRANSACTION]:
                if isinstance(offer.entry, Entry):
                    outcomes[_add(offer.entry, offer.origin, store, state)].append(offer)
    return outcomes


def _add(entry: Entry, origin: Cache | None, store: Cache, state: RunState) -> _Outcome:
    if own := Entry.if_sound(entry.model, store.get(entry.key, state)):
        return "already_there" if own.agrees_with(entry) else "in_conflict"
    # The record goes last, where a run that doesn't need it can skip it.
    fields = {**entry.fields, "record": entry.record} if entry.record else entry.fields
    store.put(entry.key, fields, entry.model, state, origin.pieces_of(fields) if origin else {})
    return "added"


def _add_notes(origin: Cache, store: Cache) -> None:
    """They let `show` find calls, and say which servers are replicas."""
    for model, note in list(origin.every_note()):
        with store.transaction() as state:
            if note.name not in store.notes(note.key):
                store.put_note(note, model, state, origin.pieces_of(note.value))


def _left_out(offers: Sequence[Offer]) -> list[LeftOut]:
    reasons = [(offer.entry, offer.place) for offer in offers if isinstance(offer.entry, str)]
    first, counts = dict(reversed(reasons)), Counter(why for why, _ in reasons)
    return [LeftOut(why=why, count=count, first=first[why]) for why, count in counts.most_common()]
