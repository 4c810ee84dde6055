"""Keeps the hidden states of labelled verdicts, so that a new probe needs no new pass."""

import struct
from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence
from typing import Any

from rubricjudge.backends.cache import CacheStore
from rubricjudge.backends.calls import Answer, Question, Reading
from rubricjudge.backends.local.precision import beside_an_answer
from rubricjudge.model.hashing import cache_key
from rubricjudge.model.run import RunState
from rubricjudge.model.usage import Usage


class StateCache:
    """Entries go in the verdicts' cache, under the model's settings and the words that it read."""

    def __init__(self, cache: CacheStore | None, settings: Mapping[str, Any]) -> None:
        self._cache, self._settings = cache, settings

    def get(self, question: Question, run_state: RunState) -> Answer[Reading] | None:
        """The whole reading, unless it is absent, damaged, or lacks the layer that is wanted."""
        entry = self._cache and self._cache.get(self._key(question), run_state)
        if not entry:
            return None
        try:
            states = {int(at): _decoded(text) for at, text in entry["states"].items()}
            found = Answer(Reading(entry["chances"], states), Usage(**entry["usage"]))
        except (KeyError, TypeError, ValueError, AttributeError, struct.error):
            return None
        return found if question.layer in (None, *states) else None

    def put(self, question: Question, read: Answer[Reading], run_state: RunState) -> None:
        if self._cache:
            entry = {
                "chances": read.value.chances,
                "states": {at: _encoded(state) for at, state in read.value.states.items()},
                "usage": read.usage.model_dump(exclude_defaults=True),
                **beside_an_answer(self._settings),
            }
            self._cache.put(self._key(question), entry, self._settings["model"], run_state, {})

    def _key(self, question: Question) -> str:
        return cache_key("hidden states", self._settings, [*question.turns], [*question.words])


def _encoded(state: Sequence[float]) -> str:
    """As 16-bit floats, which the model has already rounded it to."""
    return b64encode(struct.pack(f"<{len(state)}e", *state)).decode()


def _decoded(text: str) -> Sequence[float]:
    packed = b64decode(text)
    return struct.unpack(f"<{len(packed) // 2}e", packed)
