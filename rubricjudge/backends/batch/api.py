"""What the providers' batch APIs share: one interface, and the retries and errors of SDK calls."""

import json
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from typing import IO, Any, TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_attempt

from rubricjudge.backends import faults
from rubricjudge.backends.calls import Endpoint, Failure, Reply, Request
from rubricjudge.backends.fallbacks import Fallbacks
from rubricjudge.backends.providers.models import cache_rule
from rubricjudge.backends.secrets import basic_token, public_url, scrub

T = TypeVar("T")

_LONGEST_PAUSE = 60.0
_log = logging.getLogger("rubricjudge")


class BatchFailed(Exception):
    """A request to the batch API itself failed. The message is empty, as it might hold a key."""

    def __init__(self, failure: Failure) -> None:
        super().__init__()
        self.failure = failure

    @property
    def did_nothing(self) -> bool:
        """Whether it is certain that the provider didn't act on the request."""
        cause, status = self.failure.cause, self.failure.status
        return cause in (*faults.NEVER_SENT, "setup") or (
            300 <= status < 500 and status not in (408, 409)
        )


@dataclass(frozen=True)
class Status:
    """How far a batch has got.

    `results` are the ids to pass to `BatchApi.rows`. `rest` is the failure to record for any row
    that the results leave out.
    """

    has_ended: bool
    done: int = 0
    results: tuple[str, ...] = ()
    rest: Failure = Failure("server", "the batch ended without an answer to it")  # noqa: RUF009
    overfilled_queue: bool = False


@dataclass(frozen=True)
class Search:
    """The result of looking for a batch whose create request got no answer.

    `id` is set if it was found. `has_candidates` means that a batch still running might be it.
    """

    id: str | None = None
    has_candidates: bool = False


@dataclass(frozen=True)
class Row:
    """One request's result. A reply's usage is at the price of a live call."""

    custom_id: str
    outcome: Reply | Failure


class BatchApi(ABC):
    """One provider's API. Methods that use the network import its SDK, and raise `BatchFailed`."""

    most_rows: int
    most_bytes: int
    _sdk_name: str

    def __init__(self, endpoint: Endpoint, model: str, url: str) -> None:
        self.endpoint, self.model, self._url = endpoint, model, url
        self.key = (endpoint.api_key or self._key_from_environment()).strip()
        self._params, self.cache_rule = dict(endpoint.params), cache_rule(endpoint)
        self.fallbacks = Fallbacks(endpoint, can_stream=False)
        self._headers = self._own_headers()
        if not endpoint.api_key and (basic := basic_token(url)):
            self._headers["Authorization"] = f"Basic {basic}"
        self._headers.update(self._params.pop("extra_headers", {}))

    @abstractmethod
    def line(
        self,
        custom_id: str,
        request: Request,
        mode: int,
        room: Mapping[str, int],
        primes: bool = False,
    ) -> bytes:
        """A request as a line of JSON, less what `fallbacks` knows that the provider rejects.

        `mode` is an index into `structured.MODES`. `room` is a higher output limit, or empty.
        `primes` says that a later batch will read the prefixes that this request writes.
        """

    @abstractmethod
    def prepare(self, lines: IO[bytes]) -> str:
        """Do the steps that cost nothing. Returns a marker for `search` to find the batch by."""

    @abstractmethod
    def create(self, lines: IO[bytes], marker: str) -> str:
        """Start the batch and return its id. A request that may have arrived is never repeated."""

    @abstractmethod
    def search(self, marker: str, name: str, rows: int) -> Search:
        """Look for the batch with this many rows, whose `custom_id`s start with `name`."""

    @abstractmethod
    def status(self, id: str) -> Status: ...

    @abstractmethod
    def _key_from_environment(self) -> str: ...

    @abstractmethod
    def _own_headers(self) -> dict[str, str]: ...

    @abstractmethod
    def _download(self, id: str) -> Iterator[bytes]: ...

    @abstractmethod
    def _row(self, row: Mapping[str, Any]) -> Row: ...

    def rows(self, id: str) -> Iterator[Row]:
        """Stream a file of results. A broken line raises: a skipped row would be paid for again."""
        with self._as_batch_failed():
            rest = b""
            # Not `iter_lines`, which also splits at U+2028 and the like inside a JSON string.
            for chunk in self._download(id):
                *lines, rest = (rest + chunk).split(b"\n")
                yield from (self._row(json.loads(line)) for line in lines if line.strip())
            if rest.strip():
                yield self._row(json.loads(rest))

    def scrubbed(self, failure: Failure) -> Failure:
        """The failure without our credentials, including those that came from the environment."""
        endpoint = replace(self.endpoint, base_url=self._url, api_key=self.key)
        return replace(failure, body=scrub(failure.body, endpoint))

    def _client_options(self) -> dict[str, Any]:
        from rubricjudge.backends.batch.connection import http_client

        return {
            # Given any key, an SDK looks for no other. `http_client` sends the real one, if any.
            "api_key": "placeholder",
            "base_url": public_url(self._url),
            "http_client": http_client(self._url, self._headers),
            "timeout": self.endpoint.timeout,
            "max_retries": 0,  # The SDKs would repeat a create that may have arrived.
        }

    def _listed(self, first_page: Callable[[], Any]) -> Iterator[dict[str, Any]]:
        """Every batch in a list. The SDKs' own iterators take a malformed page for an empty one."""
        page = self._call(first_page)
        while True:
            yield from map(fields, page.data)
            if not page.has_more:
                return
            page = self._call(page.get_next_page)

    def _call(self, request: Callable[[], T], *, once: bool = False) -> T:
        """Make an SDK call with retries. With `once`, retry only if it certainly had no effect."""

        def may_repeat(error: BaseException) -> bool:
            if not isinstance(error, BatchFailed) or (once and not error.did_nothing):
                return False
            return faults.kind_of(error.failure) in faults.RETRIED

        return Retrying(
            retry=retry_if_exception(may_repeat),
            stop=stop_after_attempt(1 + self.endpoint.retries),
            wait=self._pause,
            before_sleep=self._log_retry,
            sleep=time.sleep,
            reraise=True,
        )(self._as_batch_failed()(request))

    def _pause(self, state: RetryCallState) -> float:
        backoff = self.endpoint.retry_delay * 2.0 ** min(state.attempt_number - 1, 30)
        return min(faults.retry_after(_last_failure(state)) + backoff, _LONGEST_PAUSE)

    def _log_retry(self, state: RetryCallState) -> None:
        failure = self.scrubbed(_last_failure(state))
        fault = faults.fault(faults.kind_of(failure), self.endpoint, faults.detail_of(failure))
        counts = state.attempt_number, self.endpoint.retries, state.upcoming_sleep
        _log.info("Batch API retry %d of %d in %.1f s: %s", *counts, fault.message)

    @contextmanager
    def _as_batch_failed(self) -> Iterator[None]:
        """Turn the errors of an SDK call, and of reading its answer, into `BatchFailed`."""
        from httpx2 import HTTPError, InvalidURL

        from rubricjudge.backends.batch.connection import failure_of

        sdk = import_module(self._sdk_name)
        try:
            yield
            return
        except sdk.APIStatusError as error:
            answer = error.response
            failure = Failure("http", answer.text, answer.status_code, dict(answer.headers))
        except sdk.APIConnectionError as error:
            failure = failure_of(error.__cause__ or error)
        except (HTTPError, InvalidURL, UnicodeEncodeError) as error:
            failure = failure_of(error)
        except (sdk.APIError, AttributeError, LookupError, RuntimeError, TypeError, ValueError):
            failure = Failure("server", "its answer isn't in the batch API's format")
        raise BatchFailed(failure) from None


def _last_failure(state: RetryCallState) -> Failure:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, BatchFailed)  # Nothing else is retried.
    return error.failure


def fields(answer: Any) -> dict[str, Any]:
    """An SDK's answer as a dict, where a missing field raises. As an attribute it would be None."""
    return dict(answer.to_dict(warnings=False))


def encoded(row: Mapping[str, Any]) -> bytes:
    return json.dumps(row, separators=(",", ":")).encode() + b"\n"
