"""Asking Ollama for its context window, as it cuts a longer prompt without saying so."""

import asyncio
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from rubricjudge.backends.calls import Failure, Reply
from rubricjudge.backends.secrets import public_url
from rubricjudge.backends.transports.http import request

_PATIENCE_SECONDS = 5.0


class OllamaWindow:
    """It is asked after each reply, because the model may be loaded again with another window."""

    def __init__(self, base_url: str, model: str) -> None:
        root = re.sub(
            r"(/v1(/chat/completions)?|/api/(chat|generate))?/*$", "", public_url(base_url)
        )
        self._url, self._name = f"{root}/api/ps", _full_name(model)
        self._window: int | None = None
        self._tells = True

    async def added_to(self, reply: Reply, headers: Mapping[str, str]) -> Reply:
        """If the model has been unloaded meanwhile, the last window that was told stands."""
        if self._tells:
            with suppress(asyncio.TimeoutError):
                self._note(await asyncio.wait_for(request(self._url, headers), _PATIENCE_SECONDS))
        return replace(reply, window=self._window)

    def _note(self, answer: bytes | Failure) -> None:
        if isinstance(answer, Failure):
            self._tells = not 300 <= answer.status < 500
            return
        try:
            loaded = {_full_name(each["name"]): each for each in json.loads(answer)["models"]}
            window = loaded.get(self._name, {}).get("context_length")
        except (ValueError, RecursionError, AttributeError, LookupError, TypeError):
            self._tells = False
            return
        self._window = window if isinstance(window, int) and window > 0 else self._window


def _full_name(model: str) -> str:
    return model.lower() if ":" in model else f"{model.lower()}:latest"
