"""OpenAI's Batch API: a file of chat requests goes in, and files of answers and errors come out."""

import json
from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from typing import IO, TYPE_CHECKING, Any, Final

from rubricjudge.backends import structured
from rubricjudge.backends.batch.api import BatchApi, Row, Search, Status, encoded, fields
from rubricjudge.backends.calls import Failure, Request
from rubricjudge.backends.messages import sendable
from rubricjudge.backends.providers.hosts import key_from_environment
from rubricjudge.backends.providers.markers import cache_params, marked_messages
from rubricjudge.backends.transports.completion import read_completion

if TYPE_CHECKING:
    from openai import OpenAI

_CHAT: Final = "/v1/chat/completions"
_ENDED = ("completed", "failed", "expired", "cancelled")


class OpenAIBatches(BatchApi):
    most_rows = 50_000
    most_bytes = 200_000_000
    _sdk_name = "openai"

    @cached_property
    def _client(self) -> "OpenAI":
        from openai import OpenAI

        return OpenAI(**self._client_options())

    def line(
        self,
        custom_id: str,
        request: Request,
        mode: int,
        room: Mapping[str, int],
        primes: bool = False,
    ) -> bytes:
        schema, kind = request.schema, structured.MODES[mode]
        shape = structured.format_params(schema, kind) if schema else {}
        caching = cache_params(request, self.cache_rule, self._params)
        body = {**caching, **shape, **self._params, **room, "model": self.model}
        if not self.endpoint.is_direct:  # Make the changes that litellm makes to a live call.
            body.update(body.pop("extra_body", {}))
            if "max_tokens" in body:
                body["max_completion_tokens"] = body.pop("max_tokens")
        marked = sendable(marked_messages(request, self.cache_rule))
        messages, params = self.fallbacks.apply(marked, body)
        body = {**params, "messages": messages}
        return encoded({"custom_id": custom_id, "method": "POST", "url": _CHAT, "body": body})

    def prepare(self, lines: IO[bytes]) -> str:
        """Upload the rows. The marker is the file's id, which the batch lists as its input."""
        lines.flush()  # The upload takes its length from the file on disk.
        file = ("rubricjudge.jsonl", lines, "application/jsonl")
        with self._as_batch_failed():
            upload = self._client.files.create
            return str(self._call(lambda: fields(upload(file=file, purpose="batch")))["id"])

    def create(self, lines: IO[bytes], marker: str) -> str:
        with self._as_batch_failed():
            create = partial(self._client.batches.create, endpoint=_CHAT, completion_window="24h")
            return str(fields(self._call(lambda: create(input_file_id=marker), once=True))["id"])

    def search(self, marker: str, name: str, rows: int) -> Search:
        with self._as_batch_failed():
            for batch in self._listed(lambda: self._client.batches.list(limit=100)):
                if batch["input_file_id"] == marker:
                    return Search(batch["id"])
        return Search()

    def status(self, id: str) -> Status:
        with self._as_batch_failed():
            batch = self._call(lambda: fields(self._client.batches.retrieve(id)))
            counts = batch.get("request_counts") or {}
            files = filter(None, (batch.get("output_file_id"), batch.get("error_file_id")))
            error = ((batch.get("errors") or {}).get("data") or [{}])[0]
            is_full = error.get("code") == "token_limit_exceeded"
            rest = Failure("server", f"the batch was {batch['status']} without an answer to it")
            if error:
                rest = Failure("http", json.dumps({"error": error}), 429 if is_full else 400)
            return Status(
                has_ended=batch["status"] in _ENDED,
                done=counts.get("completed", 0) + counts.get("failed", 0),
                results=tuple(files),
                rest=rest,
                overfilled_queue=is_full and batch["status"] == "failed",
            )

    def _key_from_environment(self) -> str:
        return key_from_environment(self._url)

    def _own_headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.key}"} if self.key else {}

    def _download(self, id: str) -> Iterator[bytes]:
        with self._client.files.with_streaming_response.content(id) as response:
            yield from response.iter_bytes()

    def _row(self, row: Mapping[str, Any]) -> Row:
        id, response = row["custom_id"], row.get("response")
        if not response:  # The row expired, or was cancelled.
            return Row(id, Failure("server", json.dumps({"error": row.get("error")})))
        if response["status_code"] >= 300:
            return Row(
                id, Failure("http", json.dumps(response.get("body")), response["status_code"])
            )
        return Row(id, read_completion(response.get("body"), self.endpoint))
