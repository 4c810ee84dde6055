"""Our own HTTP client, against a server that answers with the very bytes that it is given."""

import asyncio
from contextlib import asynccontextmanager, suppress

import pytest

from rubricjudge.backends.calls import Failure
from rubricjudge.backends.loop import submit
from rubricjudge.backends.transports import plain_http
from rubricjudge.backends.transports.http import request

OK = b"HTTP/1.1 200 OK\r\n"
FIRST, NEXT = (OK + b"Content-Length: 5\r\n\r\n" + word for word in (b"first", b"later"))
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
CLOSE = None


@asynccontextmanager
async def serving(*answers):
    """Each answer is a list of bytes to write, seconds to wait and `CLOSE`.

    It gives the URL, and a list of each connection's requests.
    """
    answers, connections, handlers = list(answers), [], []

    async def handle(reader, writer):
        handlers.append(asyncio.current_task())
        connections.append(requests := [])
        with suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            while not writer.is_closing():
                requests.append(await reader.readuntil(b"{}"))
                for step in answers.pop(0):
                    if isinstance(step, float):
                        await asyncio.sleep(step)
                    else:
                        writer.close() if step is CLOSE else writer.write(step)
        writer.close()

    server = await asyncio.start_server(handle, "127.0.0.1", 0)
    try:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1?a=b c", connections
    finally:
        server.close()
        for handler in handlers:
            handler.cancel()


def twice(answer, headers=None):
    """What a request gets, what the next one gets, and the requests on each connection."""

    async def run():
        async with serving(answer, [NEXT]) as (url, connections):
            first = "timed out"
            with suppress(asyncio.TimeoutError):
                patience = 0.2 if 60.0 in answer else 30
                first = await asyncio.wait_for(request(url, headers or {}, {}), patience)
            await asyncio.sleep(0.05)
            return first, await request(url, {}, {}), connections

    return submit(run()).result(60)


def byte_by_byte(data):
    return [step for byte in data for step in (bytes([byte]), 0.001)]


@pytest.mark.parametrize(
    ("answer", "connections"),
    [
        ([FIRST], 1),
        (byte_by_byte(FIRST), 1),
        (byte_by_byte(CHUNKED + b"2;x=y\r\nfi\r\n3\r\nrst\r\n0\r\nTrailer: 1\r\n\r\n"), 1),
        ([b"HTTP/1.1 100 Continue\r\n\r\n", FIRST], 1),
        ([OK + b"\r\nfir", 0.01, b"st", CLOSE], 2),
        ([FIRST.replace(b"1.1", b"1.0")], 2),
        ([FIRST.replace(OK, OK + b"connection: Close\r\n")], 2),
        ([FIRST, CLOSE], 2),
        ([FIRST + FIRST], 2),
        ([FIRST, 0.001, FIRST], 2),
    ],
)
def test_a_connection_is_used_again_only_if_it_is_clean(answer, connections):
    first, second, seen = twice(answer)
    assert (first, second, len(seen)) == (b"first", b"later", connections)


def test_a_late_answer_reaches_no_other_request():
    first, second, seen = twice([FIRST[:-3], 60.0])
    assert (first, second, len(seen)) == ("timed out", b"later", 2)


@pytest.mark.parametrize(
    "answer",
    [
        [CLOSE],
        [FIRST[:-1], CLOSE],
        [CHUNKED + b"5\r\nfirst\r\n", CLOSE],
        [CHUNKED + b"2\r\nfirst\r\n0\r\n\r\n"],
        [CHUNKED + b"-5\r\n"],
        [OK + b"Content-Length: -5\r\n\r\n"],
        [b"220 mail.example ready\r\n\r\n"],
        [OK + b"a" * 70_000],
    ],
)
def test_a_broken_answer_is_a_failure(answer):
    first, second, _ = twice(answer)
    assert (first.cause, second) == ("connection", b"later")


@pytest.mark.parametrize("head", [OK + b"\r\n", OK + b"Content-Length: 2000\r\n\r\n"])
def test_an_answer_has_a_size_limit(monkeypatch, head):
    monkeypatch.setattr(plain_http, "LARGEST_ANSWER", 1000)
    assert twice([head + b"a" * 2000, CLOSE])[0] == plain_http.TOO_LARGE


def test_an_error_keeps_its_status_text_and_headers():
    first, *_ = twice([b"HTTP/1.1 429 No\r\nRetry-After: 7\r\nContent-Length: 4\r\n\r\nwait"])
    assert first == Failure("http", "wait", 429, {"retry-after": "7", "content-length": "4"})


def test_the_request_as_it_is_sent():
    [[sent, _]] = twice([FIRST], {"user-agent": "mine", "X-Key": "k"})[2]
    line, host, *rest = sent.decode().split("\r\n")
    assert line == "POST /v1?a=b+c HTTP/1.1" and host.startswith("Host: 127.0.0.1:")
    assert rest == [
        *("user-agent: mine", "Accept: */*", "Content-Type: application/json", "X-Key: k"),
        *("Accept-Encoding: identity", "Content-Length: 2", "", "{}"),
    ]


@pytest.mark.parametrize("headers", [{"X-Key": "secret\r\nA: b"}, {"X Key": "secret"}, {"X": 1}])
def test_a_header_that_cant_be_sent_is_refused_without_its_value(headers):
    first, _, seen = twice([NEXT], headers)
    assert first.cause == "setup" and "secret" not in first.body and len(seen) == 1
