"""One request through litellm to a provider."""

import json
import logging
import os
import re
import socket
import ssl
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cache
from importlib import import_module
from typing import Any

from rubricjudge.backends import structured
from rubricjudge.backends.calls import FINISHES, Endpoint, Failure, Reply
from rubricjudge.backends.providers.prices import price_for
from rubricjudge.backends.providers.usage import litellm_usage
from rubricjudge.model.chat.parts import Message
from rubricjudge.model.usage import Usage

# Without these litellm loads a .env file and fetches price lists, headers and tokenizers.
_SWITCHES = {
    "LITELLM_MODE": "PRODUCTION",
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
}


class LitellmTransport:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint

    def load(self) -> None:
        _litellm()
        price_for(self._endpoint)
        structured.load_instructor()

    async def send(self, messages: Sequence[Message], params: Mapping[str, Any]) -> Reply | Failure:
        # litellm edits the messages and the schema that it is given.
        target = self._route(deepcopy(dict(params)))
        # `Client` owns retries and the deadline, so litellm's time-out is set a little later.
        ours = {"num_retries": 0, "max_retries": 0, "timeout": self._endpoint.timeout + 5}
        try:
            completion = await _litellm().acompletion(
                **{**target, **ours, "messages": deepcopy(list(messages))}
            )
            return replace(
                _reply(completion, litellm_usage(completion, self._endpoint)), completion=completion
            )
        except Exception as error:
            return _failure(error)

    def _route(self, params: Mapping[str, Any]) -> dict[str, Any]:
        endpoint = self._endpoint
        given = {"api_base": endpoint.base_url, "api_key": (endpoint.api_key or "").strip()}
        return {**params, "model": endpoint.model, **{k: v for k, v in given.items() if v}}


@cache
def _litellm() -> Any:
    for name, value in _SWITCHES.items():
        os.environ.setdefault(name, value)
    if "LITELLM_LOG" not in os.environ:
        logging.getLogger("LiteLLM").disabled = True
    litellm: Any = import_module("litellm")
    litellm.suppress_debug_info = True
    # Otherwise the first call would import this, and that would count against its time-out.
    import_module("openai.resources")
    return litellm


def _reply(completion: Any, usage: Usage) -> Reply:
    if not completion.choices:
        return Reply(None, "stop", usage)
    choice = completion.choices[0]
    message = choice.message
    if refusal := getattr(message, "refusal", None) or _extra(message, "refusal"):
        return Reply(str(refusal), "refusal", usage)
    # litellm reports as "stop" whatever it doesn't know, so the provider's own word is read first.
    native = str(_extra(choice, "native_finish_reason")).lower()
    finish = FINISHES.get(native) or FINISHES.get(choice.finish_reason, "stop")
    text = message.content if isinstance(message.content, str) else None
    calls = [call.model_dump(exclude_none=True) for call in message.tool_calls or ()]
    return Reply(text, finish, usage, tool_calls=calls, model=completion.model)


def _extra(part: Any, name: str) -> Any:
    return (getattr(part, "provider_specific_fields", None) or {}).get(name)


def _failure(error: Exception) -> Failure:
    """Look at what caused litellm's exception, as it reports a refused connection as 500."""
    import aiohttp
    import httpx

    chain = _chain(error)
    for link in chain:
        if isinstance(link, httpx.HTTPStatusError):
            response = link.response
            return Failure("http", response.text, response.status_code, dict(response.headers))
    no_connection = (
        aiohttp.ClientConnectorError,
        ConnectionRefusedError,
        socket.gaierror,
        ssl.SSLCertVerificationError,
    )
    causes: list[tuple[Any, Any]] = [
        (no_connection, "unreachable"),
        ((httpx.InvalidURL, aiohttp.InvalidURL, ImportError), "setup"),
        ((httpx.TimeoutException, TimeoutError), "timeout"),
        ((httpx.TransportError, aiohttp.ClientError, ConnectionError), "connection"),
        (_litellm().UnsupportedParamsError, "setup"),
    ]
    for classes, cause in causes:
        for link in chain:
            if isinstance(link, classes):
                return Failure(cause, _words(link))
    return _unexplained(error, chain)


def _unexplained(error: Exception, chain: Sequence[BaseException]) -> Failure:
    """A failure with no HTTP error beneath it: litellm's own checks, or junk sent as a 200."""
    if any(isinstance(link, json.JSONDecodeError) for link in chain):
        return Failure("server", "its answer wasn't JSON")
    if "LLM Provider NOT provided" in str(error):
        return Failure("setup", "unknown provider: write PROVIDER/MODEL, or give --base-url")
    if re.search("Missing credentials|api_key client option must be set", str(error)):
        return Failure("auth", "no key is set")  # litellm calls this a 500.
    status = getattr(error, "status_code", None)
    if not isinstance(status, int):
        return Failure("setup", _words(error))
    return Failure("http", _words(error), status)


def _words(error: BaseException) -> str:
    return str(error).partition("\nTraceback")[0] or type(error).__name__


def _chain(error: BaseException | None) -> list[BaseException]:
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or error.__context__
    return chain
