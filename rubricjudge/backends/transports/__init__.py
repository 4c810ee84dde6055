"""Ways to send one request to a model. `Client` adds retries, pacing and budgets to any of them."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from rubricjudge.backends.calls import Endpoint, Failure, Reply
from rubricjudge.backends.transports.direct import DirectTransport
from rubricjudge.backends.transports.function import FunctionTransport
from rubricjudge.backends.transports.litellm import LitellmTransport
from rubricjudge.backends.transports.traced import TracedTransport
from rubricjudge.model.chat.parts import Message


class Transport(Protocol):
    def load(self) -> None:
        """Do any slow imports. It is called once, in a thread, before the first request."""

    async def send(self, messages: Sequence[Message], params: Mapping[str, Any]) -> Reply | Failure:
        """Make one request, with no retry.

        A failure is returned and never raised, because a traceback could show the API key.
        """


def transport_for(endpoint: Endpoint) -> Transport:
    return TracedTransport(_untraced(endpoint), endpoint)


def _untraced(endpoint: Endpoint) -> Transport:
    if endpoint.function is not None:
        return FunctionTransport(endpoint.function, endpoint.concurrency)
    return DirectTransport(endpoint) if endpoint.is_direct else LitellmTransport(endpoint)
