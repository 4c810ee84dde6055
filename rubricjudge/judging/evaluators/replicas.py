"""Makes a model's replicas one judge in the cache, whichever of them are listed.

A verdict's key names one server. The cache has a note on which servers have judged together,
and a verdict that is missing under one's key is looked for under the others'.
"""

from collections.abc import Collection, Sequence
from itertools import permutations

from rubricjudge.backends.cache import CacheStore
from rubricjudge.backends.records.tables import Note
from rubricjudge.judging.evaluators.keys import Settings
from rubricjudge.model.hashing import cache_key
from rubricjudge.model.run import RunState


def note_replicas(cache: CacheStore, judges: Sequence[Settings], run_state: RunState) -> None:
    """`judges` differ only in their server."""
    for one, other in permutations(judges, 2):
        note = Note(_key(one["model"], one["base_url"]), other["base_url"], {})
        cache.put_note(note, one["model"], run_state, {})


def at_other_replicas(
    cache: CacheStore, settings: Settings, listed: Collection[str] = ()
) -> list[Settings]:
    """The same settings with each other server: those `listed`, and those in the cache's notes."""
    if not (own := settings.get("base_url")):
        return []
    noted = (each for at in {own, *listed} for each in cache.notes(_key(settings["model"], at)))
    return [{**settings, "base_url": other} for other in sorted({*listed, *noted} - {own})]


def _key(model: str, address: str) -> str:
    return cache_key("replicas", model, address)
