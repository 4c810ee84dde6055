"""A dry run's first request: what would be sent, made by the code that would send it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from rubricjudge.backends.calls import CallFailed, Endpoint, Failure, Request, SentRequest
from rubricjudge.backends.client import Client
from rubricjudge.backends.loop import submit
from rubricjudge.backends.providers.prices import PlannedCall
from rubricjudge.backends.records.packing import Packer, unpack
from rubricjudge.backends.records.redaction import Redactor
from rubricjudge.backends.transports import transport_for
from rubricjudge.judging.build import Resources, build_grader
from rubricjudge.judging.config import JudgeConfig
from rubricjudge.judging.grader import Grader
from rubricjudge.model.chat.parts import Message
from rubricjudge.model.run import RunState
from rubricjudge.model.task import Task
from rubricjudge.runs.row_requests import request_in
from rubricjudge.runs.show.results import FirstRequest, as_call


class FirstRequestFinder:
    """Watches a dry run's tasks go by, as they may come from a pipe and be read only once.

    `as_row` writes a request as a row of a batch, if the run would use one.
    """

    def __init__(
        self,
        config: JudgeConfig,
        grader: Grader,
        as_row: Callable[[Request], bytes] | None = None,
    ) -> None:
        self._grader, self._as_row = grader, as_row
        self._without_cache = build_grader(config, Resources(cache=lambda part: None))
        self._due: tuple[str, PlannedCall] | None = None
        self._cached: tuple[str, PlannedCall] | None = None

    def watching(self, tasks: Iterable[Task]) -> Iterator[Task]:
        for planned in self._grader.shared_prefixes().look_ahead(tasks):
            assert isinstance(planned, tuple)  # A dry run's tasks are never waited for.
            task, shared = planned
            self._due = self._due or _first_call(self._grader, task, shared)
            if not (self._due or self._cached):
                self._cached = _first_call(self._without_cache, task, shared)
            yield task

    def result(self) -> FirstRequest:
        if not (first := self._due or self._cached):
            return FirstRequest()
        task, call = first
        # Through the form that the cache keeps, so that it is redacted just as `show`'s calls are.
        record, pieces = Packer(Redactor(call.endpoint)).pack([self._as_sent(call)])
        [sent] = unpack(record, pieces.get)
        return FirstRequest(task=task, call=as_call(call.model, sent), is_cached=not self._due)

    def _as_sent(self, call: PlannedCall) -> SentRequest:
        if call.endpoint is None or call.request is None:  # the embedded judge
            return SentRequest(call.messages, {})
        if self._as_row:
            return request_in(self._as_row(call.request))
        return submit(_intercepted(call.endpoint, call.request)).result()


def _first_call(
    grader: Grader, task: Task, shared: tuple[int, ...]
) -> tuple[str, PlannedCall] | None:
    inputs, known = submit(grader.without_calls(task, RunState())).result()
    inputs.reuse.shared = shared
    return next(((task.name, call) for call in grader.plan_calls(inputs, known, set())), None)


class _Interceptor:
    """A transport that keeps its request and sends nothing."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self.requests: list[SentRequest] = []

    def load(self) -> None:
        transport_for(self._endpoint).load()

    async def send(self, messages: Sequence[Message], params: Mapping[str, Any]) -> Failure:
        self.requests.append(SentRequest(messages, params))
        return Failure("setup", "a dry run sends nothing")


async def _intercepted(endpoint: Endpoint, request: Request) -> SentRequest:
    """Ask a real client, since it and instructor add cache markers and the reply's format."""
    unpaced = replace(endpoint, requests_per_minute=None, tokens_per_minute=None, offline=False)
    transport = _Interceptor(endpoint)
    with suppress(CallFailed):
        await Client(unpaced, transport=transport).ask(request, str, RunState())
    return transport.requests[0]
