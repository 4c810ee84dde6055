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
from rubricjudge.backends.providers import wording
from rubricjudge.backends.providers.hosts import key_from_environment
from rubricjudge.backends.providers.prices import price_for
from rubricjudge.backends.providers.usage import litellm_usage
from rubricjudge.backends.transports.completion import first_logprobs, not_json
from rubricjudge.backends.transports.network import chain_of, network_failure, trusting_bundle
from rubricjudge.backends.transports.ollama import OllamaWindow
from rubricjudge.model.chat.parts import Message
from rubricjudge.model.usage import Usage

# Without these litellm loads a .env file and fetches price lists, headers and tokenizers.
_SWITCHES = {
    "LITELLM_MODE": "PRODUCTION",
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
}
_OLLAMAS_ADDRESS = "http://localhost:11434"


class LitellmTransport:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        route, _, name = endpoint.model.partition("/")
        url = endpoint.base_url or os.environ.get("OLLAMA_API_BASE") or _OLLAMAS_ADDRESS
        self._ollama = OllamaWindow(url, name) if route in ("ollama", "ollama_chat") else None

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
            reply = _reply(completion, litellm_usage(completion, self._endpoint))
        except Exception as error:
            return _failure(error)
        reply = replace(reply, completion=completion)
        return await self._ollama.added_to(reply, {}) if self._ollama else reply

    def _route(self, params: Mapping[str, Any]) -> dict[str, Any]:
        endpoint = self._endpoint
        key, url = endpoint.api_key, endpoint.base_url
        if url and not key and endpoint.model.startswith("openai/"):
            key = key_from_environment(url)
        given = {"api_base": url, "api_key": (key or "").strip()}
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
    # litellm's clients share this context, which knows only SSL_CERT_FILE.
    context = import_module("litellm.llms.custom_httpx.http_handler").get_ssl_configuration()
    if isinstance(context, ssl.SSLContext):
        trusting_bundle(context)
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
    return Reply(
        text,
        finish,
        usage,
        tool_calls=calls,
        model=completion.model,
        reasoning=getattr(message, "reasoning_content", None),
        logprobs=first_logprobs(choice.model_dump(include={"logprobs"}).get("logprobs")),
    )


def _extra(part: Any, name: str) -> Any:
    return (getattr(part, "provider_specific_fields", None) or {}).get(name)


def _failure(error: Exception) -> Failure:
    """Look at what caused litellm's exception, as it reports a refused connection as 500."""
    import aiohttp
    import httpx

    if failure := network_failure(error):
        return failure
    chain = chain_of(error)
    for link in chain:
        if isinstance(link, httpx.HTTPStatusError):
            response = link.response
            return Failure("http", response.text, response.status_code, dict(response.headers))
    no_connection = (aiohttp.ClientConnectorError, ConnectionRefusedError, socket.gaierror)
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
    for link in chain:
        if isinstance(link, json.JSONDecodeError):
            return not_json(link.doc)
    if "LLM Provider NOT provided" in str(error):
        return Failure("setup", "unknown provider: write PROVIDER/MODEL, or give --base-url")
    if wording.NO_KEY.search(str(error)):  # litellm calls this a 500.
        named = re.findall(r"\b[A-Z_]+_API_KEY\b", str(error))
        return Failure("auth", f"{named[0]} isn't set" if named else "no key is set")
    status = getattr(error, "status_code", None)
    if not isinstance(status, int):
        return Failure("setup", _words(error))
    return Failure("http", _words(error), status)


def _words(error: BaseException) -> str:
    return str(error).partition("\nTraceback")[0] or type(error).__name__
