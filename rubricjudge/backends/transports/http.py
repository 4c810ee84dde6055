"""One HTTP request on aiohttp, with every failure returned and not raised."""

import atexit
import os
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json

from rubricjudge.backends.calls import Failure
from rubricjudge.backends.loop import submit
from rubricjudge.backends.secrets import public_url
from rubricjudge.backends.transports.network import network_failure, proxy_for, tls_context

if TYPE_CHECKING:
    from aiohttp import ClientResponse, ClientSession
    from yarl import URL

_LARGEST_ANSWER = 64 * 1024 * 1024

# By process id: a forked child must leave its parent's sockets alone.
_sessions: dict[int, "ClientSession"] = {}


async def request(url: str, headers: Mapping[str, str], body: Any = None) -> bytes | Failure:
    """POST `body` as JSON, or GET, and return the answer's bytes. The deadline is the caller's."""
    import aiohttp

    try:
        async with _session().request(
            "GET" if body is None else "POST",
            address := _parsed(url),
            data=None if body is None else to_json(body),
            headers={"Content-Type": "application/json", **headers},
            proxy=proxy_for(url),
            ssl=tls_context() if address.scheme == "https" else True,
            allow_redirects=False,  # The key is for this address alone.
        ) as response:
            return await _answer(response)
    except aiohttp.ClientConnectorError as error:
        return network_failure(error) or Failure("unreachable", _reason(error.os_error))
    except (ValueError, TypeError) as error:  # an invalid URL, header or parameter
        return Failure("setup", str(error))
    except (aiohttp.ClientError, OSError) as error:
        return network_failure(error) or Failure("connection", str(error) or type(error).__name__)


def _reason(error: OSError) -> str:
    """aiohttp's own words speak of "ssl" even for plain HTTP."""
    return "connection refused" if isinstance(error, ConnectionRefusedError) else str(error)


async def _answer(response: "ClientResponse") -> bytes | Failure:
    content = bytearray()
    while chunk := await response.content.readany():
        content += chunk
        if len(content) > _LARGEST_ANSWER:
            return Failure("server", f"its answer is over {_LARGEST_ANSWER >> 20} MiB")
    if response.status < 300:
        return bytes(content)
    text = content.decode(errors="replace")
    if response.status < 400 and (target := response.headers.get("Location")):
        text = f"it redirects to {public_url(target)}; sign in there, or correct --base-url"
    return Failure("http", text, response.status, dict(response.headers))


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


@atexit.register
def _close() -> None:
    if session := _sessions.get(os.getpid()):
        with suppress(Exception):
            submit(session.close()).result(timeout=2)
