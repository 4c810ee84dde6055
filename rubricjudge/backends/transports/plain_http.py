"""HTTP/1.1 with keep-alive, for a server that is reached with no TLS and no proxy.

That is one's own server, where the client's CPU is the limit. aiohttp takes three times as much
for each request, and a fifth of a second to import.
"""

import asyncio
import atexit
import os
import re
from collections import defaultdict, deque
from collections.abc import Mapping
from contextlib import suppress
from errno import ECONNREFUSED
from functools import lru_cache
from time import monotonic
from typing import NamedTuple, cast

from yarl import URL

from rubricjudge.backends.calls import Failure
from rubricjudge.backends.loop import submit

LARGEST_ANSWER = 64 * 1024 * 1024
TOO_LARGE = Failure("server", f"its answer is over {LARGEST_ANSWER >> 20} MiB")

_LONGEST_HEAD = 64 * 1024
_IDLE_SECONDS = 15.0  # After longer, a router on the way may have forgotten the connection.
_STATUS = re.compile(r"HTTP/1\.([01]) (\d{3})\b")
_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_CHUNK_SIZE = re.compile(rb"([0-9a-fA-F]{1,16})\s*(;.*)?")


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]  # by their names in lower case
    content: bytes


class _Broken(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class _Connection(asyncio.Protocol):
    """Carries one request at a time."""

    def __init__(self) -> None:
        self._unread = bytearray()
        self._arrival: asyncio.Future[None] | None = None
        self._received, self._is_closed, self._was_reset = 0, False, False
        self._good_until = 0.0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._unread += data
        self._received += len(data)
        if self._received > LARGEST_ANSWER:
            self.transport.abort()
        self._wake()

    def connection_lost(self, error: Exception | None) -> None:
        self._is_closed, self._was_reset = True, error is not None
        self._wake()

    @property
    def is_reusable(self) -> bool:
        """Bytes that nobody asked for would be taken for the next request's answer."""
        is_clean = not (self._unread or self.transport.is_closing())
        return is_clean and monotonic() < self._good_until

    async def exchange(self, request: bytes) -> Response:
        self._received, self._good_until = 0, 0.0
        self.transport.write(request)
        status = 100
        while status < 200:  # Informational answers come before the real one.
            status, stays_open, headers = _parsed_head(await self._until(b"\r\n\r\n"))
        content = b"" if status in (204, 304) else await self._content(headers)
        if stays_open and not self.transport.get_write_buffer_size():
            self._good_until = monotonic() + _IDLE_SECONDS
        return Response(status, headers, content)

    async def _content(self, headers: Mapping[str, str]) -> bytes:
        if "chunked" in headers.get("transfer-encoding", "").lower():
            return await self._chunks()
        if (length := headers.get("content-length")) is not None:
            if not (length.isdecimal() and len(length) < 20):
                raise _not_http()
            return await self._exactly(int(length))
        while not self._is_closed or self._was_reset or self._received > LARGEST_ANSWER:
            await self._more()
        return bytes(self._unread)

    async def _chunks(self) -> bytes:
        content = bytearray()
        while line := _CHUNK_SIZE.fullmatch(await self._until(b"\r\n")):
            if not (size := int(line[1], 16)):
                while await self._until(b"\r\n"):  # trailers, up to an empty line
                    pass
                return bytes(content)
            content += await self._exactly(size)
            if await self._until(b"\r\n"):
                break
        raise _not_http()

    async def _until(self, ending: bytes) -> bytes:
        while (at := self._unread.find(ending)) < 0:
            if len(self._unread) > _LONGEST_HEAD:
                raise _not_http()
            await self._more()
        return (await self._exactly(at + len(ending)))[:at]

    async def _exactly(self, size: int) -> bytes:
        while len(self._unread) < size or self._received > LARGEST_ANSWER:
            await self._more()
        taken = bytes(self._unread[:size])
        del self._unread[:size]
        return taken

    async def _more(self) -> None:
        if self._received > LARGEST_ANSWER:
            raise _Broken(TOO_LARGE)
        if self._is_closed:
            raise _Broken(Failure("connection", "the server disconnected"))
        self._arrival = asyncio.get_running_loop().create_future()
        await self._arrival

    def _wake(self) -> None:
        if self._arrival and not self._arrival.done():
            self._arrival.set_result(None)


# By process id and address: a forked child must leave its parent's sockets alone.
_idle: defaultdict[tuple[int, str, int], deque[_Connection]] = defaultdict(deque)


async def send(url: str, headers: Mapping[str, str], body: bytes | None) -> Response | Failure:
    """POST `body`, or GET. Raises `ValueError` or `TypeError` for an invalid URL or header."""
    host, port, head = _target_and_head(url, "GET" if body is None else "POST", *headers.items())
    idle = _idle[os.getpid(), host, port]
    while idle and not idle[-1].is_reusable:
        idle.pop().transport.abort()
    try:
        connection = idle.pop() if idle else await _connected(host, port)
    except OSError as error:
        return Failure("unreachable", reason(error))
    try:
        length = b"" if body is None else b"Content-Length: %d\r\n" % len(body)
        return await connection.exchange(b"".join((head, length, b"\r\n", body or b"")))
    except _Broken as broken:
        return broken.failure
    finally:
        # Also after a time-out: its late answer must reach no other request.
        if connection.is_reusable:
            idle.append(connection)
        else:
            connection.transport.abort()


def reason(error: OSError) -> str:
    """Where a name has several addresses, asyncio gives their errors only as text."""
    is_refused = isinstance(error, ConnectionRefusedError) or f"Errno {ECONNREFUSED}]" in str(error)
    return "connection refused" if is_refused else str(error)


async def _connected(host: str, port: int) -> _Connection:
    loop = asyncio.get_running_loop()
    return (await loop.create_connection(_Connection, host, port, happy_eyeballs_delay=0.25))[1]


@lru_cache(maxsize=64)
def _target_and_head(url: str, method: str, *headers: tuple[str, str]) -> tuple[str, int, bytes]:
    address = URL(url)
    ours = {"Host": address.raw_authority, "User-Agent": "rubricjudge", "Accept": "*/*"}
    fields = (*ours.items(), *headers, ("Accept-Encoding", "identity"))
    lines = {name.lower(): f"{name}: {value}\r\n" for name, value in fields}
    for name, value in fields:
        if _CONTROL.search(value) or not _NAME.fullmatch(name):
            raise ValueError(f"the header {name!r} has a line break or another forbidden character")
    head = f"{method} {address.raw_path_qs} HTTP/1.1\r\n{''.join(lines.values())}"
    return address.raw_host or "", address.port or 80, head.encode()


def _parsed_head(head: bytes) -> tuple[int, bool, Mapping[str, str]]:
    """The status, whether the connection stays open, and the headers."""
    first, *lines = head.decode("latin-1").split("\r\n")
    if not (status := _STATUS.match(first)):
        raise _not_http()
    headers = {}
    for line in lines:
        name, _, value = line.partition(":")
        headers[name.lower()] = value.strip()
    stays_open = status[1] == "1" and "close" not in headers.get("connection", "").lower()
    return int(status[2]), stays_open, headers


def _not_http() -> _Broken:
    return _Broken(Failure("connection", "its answer wasn't valid HTTP"))


@atexit.register
def _close() -> None:
    async def close() -> None:
        for connection in ours:
            connection.transport.abort()

    if ours := [each for key, idle in _idle.items() if key[0] == os.getpid() for each in [*idle]]:
        with suppress(Exception):
            submit(close()).result(timeout=2)
