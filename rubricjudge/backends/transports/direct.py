"""One request to an OpenAI-compatible server, on aiohttp alone.

litellm takes seconds to import and about 10 ms of CPU a call, which would cap a local server.
"""

import atexit
import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from importlib import import_module
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from rubricjudge.backends.calls import Endpoint, Failure, Reply
from rubricjudge.backends.loop import submit
from rubricjudge.backends.providers.prices import price_for
from rubricjudge.backends.secrets import basic_token, public_url, url_query
from rubricjudge.backends.transports.completion import read_completion
from rubricjudge.model.chat.parts import Message

if TYPE_CHECKING:
    from aiohttp import ClientResponse, ClientSession
    from yarl import URL

_LARGEST_ANSWER = 64 * 1024 * 1024

# By process id: a forked child must leave its parent's sockets alone.
_sessions: dict[int, "ClientSession"] = {}


class DirectTransport:
    def __init__(self, endpoint: Endpoint) -> None:
        url = endpoint.base_url or ""
        query = url_query(url)
        address = public_url(url).rstrip("/").removesuffix("/chat/completions")
        self._url = f"{address}/chat/completions" + (f"?{query}" if query else "")
        self._endpoint, self._basic = endpoint, basic_token(url)

    def load(self) -> None:
        import_module("aiohttp")
        price_for(self._endpoint)

    async def send(self, messages: Sequence[Message], params: Mapping[str, Any]) -> Reply | Failure:
        body = {**params, "model": self._endpoint.model, "messages": messages}
        body.update(body.pop("extra_body", {}))  # As OpenAI's SDK and litellm take it.
        headers = {**self._authorization(), **body.pop("extra_headers", {})}
        answer = await request("POST", self._url, headers, body)
        return answer if isinstance(answer, Failure) else self._read(answer)

    def _authorization(self) -> dict[str, str]:
        endpoint = self._endpoint
        if self._basic and not endpoint.api_key:
            return {"Authorization": f"Basic {self._basic}"}
        key = (endpoint.api_key or os.environ.get("OPENAI_API_KEY", "")).strip()
        return {"Authorization": f"Bearer {key}"} if key else {}

    def _read(self, raw: bytes) -> Reply | Failure:
        try:
            completion = json.loads(raw.decode(errors="replace"))
        except (ValueError, RecursionError):
            return Failure("server", "its answer wasn't JSON")
        return read_completion(completion, self._endpoint)


async def request(method: str, url: str, headers: Mapping[str, str], body: Any) -> bytes | Failure:
    """Send `body` as JSON, and return the answer's bytes. The deadline is the caller's."""
    import aiohttp

    try:
        async with _session().request(
            method,
            _parsed(url),
            data=json.dumps(body).encode(),
            headers={"Content-Type": "application/json", **headers},
            proxy=proxy_for(url),
            allow_redirects=False,  # The key is for this address alone.
        ) as response:
            return await _answer(response)
    except aiohttp.ClientConnectorError as error:
        return Failure("unreachable", str(error))
    except (ValueError, TypeError) as error:  # an invalid URL, header or parameter
        return Failure("setup", str(error))
    except (aiohttp.ClientError, OSError) as error:
        return Failure("connection", str(error) or type(error).__name__)


async def _answer(response: "ClientResponse") -> bytes | Failure:
    content = bytearray()
    while chunk := await response.content.readany():
        content += chunk
        if len(content) > _LARGEST_ANSWER:
            return Failure("server", f"its answer is over {_LARGEST_ANSWER >> 20} MiB")
    if response.status >= 300:
        text = content.decode(errors="replace")
        return Failure("http", text, response.status, dict(response.headers))
    return bytes(content)


@lru_cache(maxsize=64)
def _parsed(url: str) -> "URL":
    from yarl import URL

    return URL(url)


def _session() -> "ClientSession":
    import aiohttp

    process = os.getpid()
    if process not in _sessions:
        _sessions[process] = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),  # The client counts its own slots.
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
    return _sessions[process]


@cache
def proxy_for(url: str) -> str | None:
    """Cached, because aiohttp's `trust_env` would look it up in a thread for every request."""
    from urllib.request import getproxies, proxy_bypass

    address = urlsplit(url)
    is_local = address.hostname in ("localhost", "127.0.0.1", "::1")
    return None if is_local or proxy_bypass(address.netloc) else getproxies().get(address.scheme)


@atexit.register
def _close() -> None:
    if session := _sessions.get(os.getpid()):
        with suppress(Exception):
            submit(session.close()).result(timeout=2)
