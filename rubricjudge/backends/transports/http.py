"""One HTTP request, with every failure returned and not raised."""

import atexit
import os
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from pydantic_core import PydanticSerializationError, to_json
from yarl import URL

from rubricjudge.backends.calls import Failure
from rubricjudge.backends.loop import submit
from rubricjudge.backends.secrets import public_url
from rubricjudge.backends.transports import plain_http
from rubricjudge.backends.transports.network import network_failure, proxy_for, tls_context
from rubricjudge.backends.transports.plain_http import LARGEST_ANSWER, TOO_LARGE, Response, reason

if TYPE_CHECKING:
    from aiohttp import ClientSession

# By process id: a forked child must leave its parent's sockets alone.
_sessions: dict[int, "ClientSession"] = {}


def needs_aiohttp(url: str) -> bool:
    return not url.startswith("http://") or proxy_for(url) is not None


async def request(url: str, headers: Mapping[str, str], body: Any = None) -> bytes | Failure:
    """POST `body` as JSON, or GET, and return the answer's bytes. The deadline is the caller's.

    No redirect is followed, as the key is for this address alone.
    """
    send = _through_aiohttp if needs_aiohttp(url) else plain_http.send
    try:
        data = None if body is None else to_json(body)
        response = await send(url, {"Content-Type": "application/json", **headers}, data)
    except (ValueError, TypeError, PydanticSerializationError) as error:
        return Failure("setup", str(error))  # an invalid URL, header or parameter
    if isinstance(response, Failure):
        return response
    if response.status < 300:
        return response.content
    text = response.content.decode(errors="replace")
    if response.status < 400 and (target := response.headers.get("location")):
        text = f"it redirects to {public_url(target)}; sign in there, or correct --base-url"
    return Failure("http", text, response.status, response.headers)


async def _through_aiohttp(
    url: str, headers: Mapping[str, str], body: bytes | None
) -> Response | Failure:
    import aiohttp

    try:
        async with _session().request(
            "GET" if body is None else "POST",
            address := _parsed(url),
            data=body,
            headers=headers,
            proxy=proxy_for(url),
            ssl=tls_context() if address.scheme == "https" else True,
            allow_redirects=False,
        ) as response:
            content = bytearray()
            while chunk := await response.content.readany():
                content += chunk
                if len(content) > LARGEST_ANSWER:
                    return TOO_LARGE
            lowered = {name.lower(): value for name, value in response.headers.items()}
            return Response(response.status, lowered, bytes(content))
    except aiohttp.ClientConnectorError as error:
        return network_failure(error) or Failure("unreachable", reason(error.os_error))
    except aiohttp.InvalidURL as error:
        return Failure("setup", str(error))
    except (aiohttp.ClientError, OSError) as error:
        return network_failure(error) or Failure("connection", str(error) or type(error).__name__)


@lru_cache(maxsize=64)
def _parsed(url: str) -> URL:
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
