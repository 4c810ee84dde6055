"""Takes credentials out of a request and its reply, before they are stored or shown."""

import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from rubricjudge.backends.calls import Endpoint
from rubricjudge.backends.secrets import HIDDEN, public_params, scrub, spellings_of_secrets

# These hold no credential, though names in them, or their own, may look like one's.
_NEVER_SECRET = ("response_format", "output_config", "prompt_cache_key")
_LONGEST_STAND_IN = 7


class Redactor:
    """For calls to one endpoint. The embedded judge has none, and no credential."""

    def __init__(self, endpoint: Endpoint | None) -> None:
        self._endpoint = endpoint
        self._last_params: tuple[Mapping[str, Any], str] = ({}, "{}")

    def text(self, text: str) -> str:
        """A server may echo a key, and a judged transcript or file may hold one."""
        for secret in self._secrets:
            if secret in text and self._endpoint:
                return scrub(text, self._endpoint)
        return text

    def params(self, params: Mapping[str, Any]) -> str:
        """As JSON. Most calls have the same ones as the call before."""
        if params != self._last_params[0]:
            public = public_params(params) | {n: params[n] for n in _NEVER_SECRET if n in params}
            self._last_params = (
                params,
                json.dumps(self._hidden(_marked(params, public)), default=str),
            )
        return self._last_params[1]

    def _hidden(self, value: Any) -> Any:
        """A credential under an unusual name is known by its value."""
        if isinstance(value, Mapping):
            return {name: self._hidden(each) for name, each in value.items()}
        if isinstance(value, list):
            return list(map(self._hidden, value))
        return self.text(value) if isinstance(value, str) else value

    @cached_property
    def _secrets(self) -> list[str]:
        found = spellings_of_secrets(self._endpoint) if self._endpoint else ()
        return [secret for secret in found if not _is_stand_in(secret)]


def _is_stand_in(key: str) -> bool:
    """Local servers are given keys such as `EMPTY` or `x`, which also occur in judged text."""
    return len(key) <= _LONGEST_STAND_IN and (key.isalpha() or key.isdigit())


def _marked(sent: Any, public: Any) -> Any:
    """`public`, with a mark in the place of each value that was left out of it."""
    if isinstance(sent, list):
        return [_marked(*pair) for pair in zip(sent, public, strict=True)]
    if not isinstance(sent, Mapping):
        return public
    return {
        name: _marked(value, public[name]) if name in public else HIDDEN if value else value
        for name, value in sent.items()
    }
