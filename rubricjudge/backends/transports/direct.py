"""One request to an OpenAI-compatible server, on aiohttp alone.

litellm takes seconds to import and about 10 ms of CPU a call, which would cap a local server.
"""

import logging
import re
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

from rubricjudge.backends.calls import Endpoint, Failure, Reply
from rubricjudge.backends.cut_prompts import is_in_doubt, is_round
from rubricjudge.backends.providers.hosts import is_known_provider, key_from_environment
from rubricjudge.backends.providers.prices import price_for
from rubricjudge.backends.providers.table import bare_name
from rubricjudge.backends.secrets import basic_token, public_url, url_query
from rubricjudge.backends.transports.completion import read_answer
from rubricjudge.backends.transports.http import request
from rubricjudge.backends.transports.ollama import OllamaWindow
from rubricjudge.model.chat.parts import Message

_OLLAMAS_FINGERPRINT = b'"fp_ollama"'

_log = logging.getLogger("rubricjudge")


class DirectTransport:
    def __init__(self, endpoint: Endpoint) -> None:
        url = endpoint.base_url or ""
        query = url_query(url)
        address = public_url(url).rstrip("/").removesuffix("/chat/completions")
        self._url = f"{address}/chat/completions" + (f"?{query}" if query else "")
        self._endpoint, self._basic = endpoint, basic_token(url)
        self._ollama = None if is_known_provider(url) else OllamaWindow(url, endpoint.model)
        self._answered_by: str | None = None

    def load(self) -> None:
        import_module("aiohttp")
        price_for(self._endpoint)

    async def send(self, messages: Sequence[Message], params: Mapping[str, Any]) -> Reply | Failure:
        body = {**params, "model": self._endpoint.model, "messages": messages}
        body.update(body.pop("extra_body", {}))  # As OpenAI's SDK and litellm take it.
        headers = self._headers(body.pop("extra_headers", {}))
        answer = await request(self._url, headers, body)
        if isinstance(answer, Failure):
            return answer
        reply = read_answer(answer, self._endpoint)
        if isinstance(reply, Failure):
            return reply
        if reply.model != self._answered_by:
            self._answered_by = reply.model
            _warn_if_another_model(self._endpoint.model, reply.model or "")
        if self._ollama and _may_be_ollama(answer, messages, reply):
            return await self._ollama.added_to(reply, headers)
        return reply

    def _headers(self, given: Mapping[str, str]) -> Mapping[str, str]:
        key = self._endpoint.api_key
        if any(name.lower() == "authorization" for name in given):
            return given
        if self._basic and not key:
            return {"Authorization": f"Basic {self._basic}", **given}
        key = (key or key_from_environment(self._url)).strip()
        return {"Authorization": f"Bearer {key}", **given} if key else given


def _warn_if_another_model(asked: str, answered: str) -> None:
    """llama.cpp answers to any name, and gives that of the file it has loaded."""
    letters = [re.sub(r"[\W_]", "", name.lower()) for name in (bare_name(asked), answered)]
    if answered.endswith(".gguf") and letters[0] not in letters[1]:
        message = "the server answers with %s, but grades and the cache will call it %s"
        _log.warning(message, bare_name(answered), asked)


def _may_be_ollama(answer: bytes, messages: Sequence[Message], reply: Reply) -> bool:
    """A proxy may drop the fingerprint, so a count that looks cut is also a reason to ask."""
    is_ollama = _OLLAMAS_FINGERPRINT in answer
    return is_ollama or is_round(reply.usage.input_tokens) or is_in_doubt(messages, reply)
