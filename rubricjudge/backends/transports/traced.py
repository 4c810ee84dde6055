"""A `chat` span around each request of another transport, when OpenTelemetry is set up."""

import asyncio
from collections.abc import Mapping, Sequence
from time import monotonic
from typing import Any, Protocol
from urllib.parse import urlsplit

from rubricjudge.backends import faults
from rubricjudge.backends.calls import Endpoint, Failure, Reply
from rubricjudge.backends.providers.table import table_entry
from rubricjudge.backends.secrets import public_url, scrub
from rubricjudge.backends.telemetry import content, signals
from rubricjudge.backends.telemetry.signals import Attributes
from rubricjudge.model.chat.parts import Message

# Only these are recorded, and only as numbers: any other parameter might hold a key.
_SETTINGS = {
    "temperature": ("temperature", float),
    "top_p": ("top_p", float),
    "frequency_penalty": ("frequency_penalty", float),
    "presence_penalty": ("presence_penalty", float),
    "seed": ("seed", int),
    "max_tokens": ("max_tokens", int),
    "max_completion_tokens": ("max_tokens", int),
}
# The start of litellm's name for a provider, and the conventions' name where that differs.
_PROVIDERS = {
    "azure_ai": "azure.ai.inference",
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "cohere": "cohere",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "vertex_ai": "gcp.vertex_ai",
    "watsonx": "ibm.watsonx.ai",
    "xai": "x_ai",
}


class _Inner(Protocol):
    """`Transport`, which can't be imported from the package that imports this module."""

    def load(self) -> None: ...

    async def send(
        self, messages: Sequence[Message], params: Mapping[str, Any]
    ) -> Reply | Failure: ...


class TracedTransport:
    def __init__(self, inner: _Inner, endpoint: Endpoint) -> None:
        self._inner, self._endpoint = inner, endpoint
        content.hide_keys_of(endpoint)

    def load(self) -> None:
        self._inner.load()

    async def send(self, messages: Sequence[Message], params: Mapping[str, Any]) -> Reply | Failure:
        if not signals.is_set_up():
            return await self._inner.send(messages, params)
        endpoint, started = self._endpoint, monotonic()
        name = f"chat {endpoint.model}"
        with signals.span(name, lambda: _of_request(endpoint, params), "CLIENT") as span:
            if content.is_wanted("span"):
                span.describe(lambda: {"gen_ai.input.messages": content.input_messages(messages)})
            try:
                outcome = await self._inner.send(messages, params)
            except asyncio.CancelledError:
                # The client's deadline arrives as a cancellation. Its clock starts before ours.
                is_late = monotonic() - started > 0.9 * endpoint.timeout
                span.describe(lambda: {"error.type": "timeout" if is_late else "cancelled"})
                raise
            span.describe(lambda: _of_outcome(endpoint, outcome))
            return outcome


def _of_request(endpoint: Endpoint, params: Mapping[str, Any]) -> Attributes:
    settings = {
        f"gen_ai.request.{name}": number(params[param])
        for param, (name, number) in _SETTINGS.items()
        if isinstance(params.get(param), int | float)
    }
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": _provider(endpoint),
        "gen_ai.request.model": endpoint.model,
        "gen_ai.output.type": "json" if "json" in _reply_format(params) else None,
        **settings,
        **_of_server(endpoint.base_url),
    }


def _reply_format(params: Mapping[str, Any]) -> str:
    asked = params.get("response_format")
    return str(asked.get("type")) if isinstance(asked, Mapping) else ""


def _provider(endpoint: Endpoint) -> str:
    if not endpoint.uses_litellm:
        # The conventions name a compatible server by the API that it speaks.
        return "function" if endpoint.function else "openai"
    route, slash, _ = endpoint.model.partition("/")
    name = route if slash else str(table_entry(route).get("litellm_provider", "litellm"))
    return next((known for start, known in _PROVIDERS.items() if name.startswith(start)), name)


def _of_server(url: str | None) -> Attributes:
    if not url:
        return {}
    address = urlsplit(public_url(url))
    port = address.port or (443 if address.scheme == "https" else 80)
    return {"server.address": address.hostname, "server.port": port}


def _of_outcome(endpoint: Endpoint, outcome: Reply | Failure) -> Attributes:
    with_text = content.is_wanted("span")
    if isinstance(outcome, Failure):
        # A server's error may quote the prompt.
        said = faults.shown(faults.detail_of(outcome), endpoint) if with_text else None
        return {
            "error.type": faults.kind_of(outcome),
            "error.message": said,
            "http.response.status_code": outcome.status or None,
        }
    usage = outcome.usage
    tokens = {
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cached_input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
    }
    return {
        "error.type": "server" if outcome.finish == "aborted" else None,
        "gen_ai.response.model": outcome.model and scrub(outcome.model, endpoint),
        "gen_ai.response.finish_reasons": [outcome.finish],
        "gen_ai.output.messages": content.output_messages(outcome) if with_text else None,
        **({} if usage.unmetered_calls else tokens),
    }
