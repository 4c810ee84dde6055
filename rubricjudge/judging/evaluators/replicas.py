"""Makes a model's replicas one judge in the cache, whichever of them are listed.

A verdict's key names one server. The cache has a note on which servers have been listed together,
and a verdict that is missing under one's key is looked for under the others'.
"""

from collections.abc import Collection

from rubricjudge.backends.cache import CacheStore
from rubricjudge.backends.records.tables import Note
from rubricjudge.judging.evaluators.keys import Settings
from rubricjudge.model.hashing import cache_key
from rubricjudge.model.run import RunState


def note_replicas(cache: CacheStore, model: str, addresses: Collection[str]) -> None:
    """Each of these also joins the servers that any of them was listed with before."""
    group = {*addresses, *(each for at in addresses for each in cache.notes(_key(model, at)))}
    for address in group:
        for other in group.difference([address], cache.notes(key := _key(model, address))):
            cache.put_note(Note(key, other, {}), model, RunState(), {})


def at_other_replicas(cache: CacheStore, settings: Settings) -> list[Settings]:
    """The same settings, with each other server that has this model."""
    if not (address := settings.get("base_url")):
        return []
    others = cache.notes(_key(settings["model"], address))
    return [{**settings, "base_url": other} for other in others]


def _key(model: str, address: str) -> str:
    return cache_key("replicas", model, address)
