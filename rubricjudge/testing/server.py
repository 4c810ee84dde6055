"""The fake judge's HTTP server."""

from __future__ import annotations

import asyncio
import json
import socket
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from aiohttp import web

from rubricjudge.testing import wires
from rubricjudge.testing.exchange import FakeReply, FakeRequest, Wire
from rubricjudge.testing.verdicts import (
    Decide,
    healthy_text,
    healthy_tokens,
    read_last_turn,
    read_question,
)

if TYPE_CHECKING:
    from rubricjudge.judging.judge import Judge

Script = Callable[[FakeRequest], FakeReply | None]

_DRIP_SECONDS = 0.02
_LARGEST_REQUEST = 2**30
_BACKLOG = 2048


class FakeJudge:
    """A server on 127.0.0.1 that answers as a provider's model would, inside a `with` block.

    `decide`, `script` and `latency` can be changed between calls. An exception from `decide` or
    `script` is raised again when the block ends.

    Args:
        decide: A function of the response and a criterion's text, which returns a bool or a level's
            name. By default, every criterion is met.
        script: Faults to inject: a function from a `FakeRequest` to a `FakeReply`, or a list of
            replies to use in order. None, and the end of the list, give the healthy reply.
        latency: The seconds to wait before each reply.

    Attributes:
        url: The base URL, for OpenAI's, Anthropic's and Gemini's formats. With `backend="litellm"`
            and any `api_key`, a model named `anthropic/...` or `gemini/...` is answered in that
            provider's format.
        requests: The requests so far, in order.
        peak_in_flight: The most requests that were open at once.

    Example:
        ```python
        from rubricjudge.testing import FakeJudge

        with FakeJudge(lambda response, criterion: "mg" in response) as fake:
            assert fake.judge().grade("Take 200 mg.", rubric=["States the dose"]).passed
        ```
    """

    url: str

    def __init__(
        self,
        decide: Decide | None = None,
        *,
        script: Script | Iterable[FakeReply | None] | None = None,
        latency: float = 0.0,
    ) -> None:
        self.decide = decide
        self.script = script
        self.latency = latency
        self.requests: list[FakeRequest] = []
        self.peak_in_flight = 0
        self._in_flight = 0
        self._raised: Exception | None = None

    @property
    def script(self) -> Script | Iterable[FakeReply | None] | None:
        """The script, always as a function. Set it to a function, a list of replies or None."""
        return self._script

    @script.setter
    def script(self, script: Script | Iterable[FakeReply | None] | None) -> None:
        replies = iter(() if script is None or callable(script) else script)
        self._script: Script = script if callable(script) else lambda _: next(replies, None)

    def judge(self, **options: Any) -> Judge:
        """Make a real `Judge` that asks this server. Call it inside the `with` block.

        Args:
            **options: Arguments for `Judge`. By default `model` is `fake` and `cache` is False.

        Returns:
            The judge.

        Raises:
            InputError: If `Judge` refuses an argument's value.
        """
        from rubricjudge.judging.judge import Judge

        settings: dict[str, Any] = {"base_url": self.url, "cache": False, **options}
        return Judge(settings.pop("model", "fake"), **settings)

    def __enter__(self) -> FakeJudge:
        listener = socket.create_server(("127.0.0.1", 0), backlog=_BACKLOG)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        self._closing: Future[None] = Future()
        self._thread = threading.Thread(
            target=asyncio.run, args=[self._serve(listener)], name="fake-judge", daemon=True
        )
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._closing.set_result(None)
        self._thread.join()
        if self._raised:
            raise self._raised

    async def _serve(self, listener: socket.socket) -> None:
        server = web.Server(self._handle, access_log=None, handler_cancellation=True)
        runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await runner.setup()
        await web.SockSite(runner, listener, backlog=_BACKLOG).start()
        await asyncio.wrap_future(self._closing)
        await runner.cleanup()

    async def _handle(self, http: web.BaseRequest) -> web.StreamResponse:
        wire = wires.wire_of(http.path)
        if wire is None or http.method != "POST":
            return web.json_response(wires.error_body("openai", FakeReply(status=404)), status=404)
        raw = await http.clone(client_max_size=_LARGEST_REQUEST).read()
        self._in_flight += 1
        self.peak_in_flight = max(self.peak_in_flight, self._in_flight)
        try:
            request = self._record(http, wire, raw)
            return await self._answer(http, request, self._script(request) or FakeReply())
        except Exception as error:
            # Keep it for `__exit__`: a bug in a script must fail the test, not look like an outage.
            self._raised = self._raised or error
            reply = FakeReply(status=400, error=f"the fake judge raised {error!r}")
            return web.json_response(wires.error_body(wire, reply), status=reply.status)
        finally:
            self._in_flight -= 1

    def _record(self, http: web.BaseRequest, wire: Wire, raw: bytes) -> FakeRequest:
        body = json.loads(raw)
        turns = wires.turns_of(body)
        ours = "\n".join(text for role, text in turns if role not in ("assistant", "model"))
        request = FakeRequest(
            number=len(self.requests) + 1,
            wire=wire,
            path=http.path_qs,
            headers=http.headers,
            raw=raw,
            body=body,
            model=wires.model_of(http.path, body),
            text="\n".join(text for _, text in turns),
            **vars(read_last_turn(turns[-1][1]) if body.get("logprobs") else read_question(ours)),
        )
        self.requests.append(request)
        return request

    async def _answer(
        self, http: web.BaseRequest, request: FakeRequest, reply: FakeReply
    ) -> web.StreamResponse:
        if seconds := self.latency + reply.delay:
            await asyncio.sleep(seconds)
        if reply.hang:
            await asyncio.Event().wait()
        if reply.drip:
            return await _drip(http)
        if reply.drop and http.transport:
            http.transport.abort()
        headers = {"Content-Type": "application/json", **reply.headers}
        return web.Response(body=self._body(request, reply), status=reply.status, headers=headers)

    def _body(self, request: FakeRequest, reply: FakeReply) -> bytes:
        if reply.body is not None:
            return reply.body.encode() if isinstance(reply.body, str) else reply.body
        if reply.status != 200:
            return json.dumps(wires.error_body(request.wire, reply)).encode()
        text, decide = reply.text, self.decide or (lambda response, criterion: True)
        if request.body.get("logprobs"):
            tokens = reply.top_tokens
            if text is ...:
                likeliest = tokens or healthy_tokens(request, decide)
                text = max(likeliest, key=likeliest.__getitem__)
                tokens = likeliest if tokens is None else tokens
            elif tokens is None and text:
                tokens = {text: 1.0}
            reply = replace(reply, top_tokens=tokens)
        elif text is ...:
            text = healthy_text(request, decide)
        return json.dumps(wires.completion_body(request, reply, text)).encode()


async def _drip(http: web.BaseRequest) -> web.StreamResponse:
    stream = web.StreamResponse(headers={"Content-Type": "application/json"})
    try:
        await stream.prepare(http)
        while True:
            await stream.write(b" ")
            await asyncio.sleep(_DRIP_SECONDS)
    except ConnectionError:
        return stream
