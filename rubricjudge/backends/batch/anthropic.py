"""Anthropic's Message Batches API: one request holds all the rows."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import closing
from functools import cached_property, lru_cache
from itertools import islice, takewhile
from typing import IO, TYPE_CHECKING, Any
from urllib.parse import quote

from pydantic import BaseModel

from rubricjudge.backends.batch.api import (
    BatchApi,
    BatchFailed,
    Row,
    Search,
    Status,
    encoded,
    fields,
)
from rubricjudge.backends.calls import FINISHES, Failure, Finish, Reply, Request
from rubricjudge.backends.messages import sendable
from rubricjudge.backends.providers.markers import marked_messages
from rubricjudge.backends.providers.table import Entry, table_entry
from rubricjudge.backends.providers.usage import anthropic_usage
from rubricjudge.model.errors import InputError

if TYPE_CHECKING:
    from anthropic import Anthropic

_OUTPUT_IF_UNLISTED = 16_384
# The thinking budget that litellm gives each effort, on models without adaptive thinking.
_THINKING = {
    "minimal": 1024,
    "low": 1024,
    "medium": 2048,
    "high": 4096,
    "xhigh": 8192,
    "max": 16384,
}
_FINISHES: dict[str, Finish] = {
    **FINISHES,
    "max_tokens": "length",
    "pause_turn": "aborted",
    "schema_enforcement_failed": "aborted",
}
_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
}


class AnthropicBatches(BatchApi):
    most_rows = 100_000
    # The API takes 256 MB, but the SDK builds the request in memory, at several times its size.
    most_bytes = 32_000_000
    _sdk_name = "anthropic"

    @cached_property
    def _client(self) -> "Anthropic":
        from anthropic import Anthropic

        return Anthropic(**self._client_options(), open_telemetry=False)

    def line(
        self,
        custom_id: str,
        request: Request,
        mode: int,
        room: Mapping[str, int],
        primes: bool = False,
    ) -> bytes:
        marked = sendable(marked_messages(request, self.cache_rule, hour=primes))
        limit = {"max_tokens": max(room.values())} if room else {}
        turns, settings = self.fallbacks.apply(marked, {**self._settings, **limit})
        messages, params = list(turns), dict(settings)
        if messages[0]["role"] == "system":
            params["system"] = messages.pop(0)["content"]
        if request.schema and mode == 0:
            shape = {"type": "json_schema", "schema": _schema(request.schema)}
            params["output_config"] = {"format": shape, **params.get("output_config", {})}
        return encoded({"custom_id": custom_id, "params": {**params, "messages": messages}})

    @cached_property
    def _settings(self) -> dict[str, Any]:
        """The user's parameters, translated from OpenAI's names to Anthropic's."""
        params, listed = dict(self._params), table_entry(self.model)
        if stop := params.pop("stop", None):
            params["stop_sequences"] = [stop] if isinstance(stop, str) else stop
        most = listed.get("max_output_tokens", _OUTPUT_IF_UNLISTED)
        params.setdefault("max_tokens", params.pop("max_completion_tokens", most))
        effort = params.pop("reasoning_effort", None)
        if effort in (None, "none"):
            return {
                **(_no_thinking(self.model, listed) if effort else {}),
                **params,
                "model": self.model,
            }
        if effort not in _THINKING:
            raise InputError(f"Claude's reasoning effort is one of none, {', '.join(_THINKING)}")
        if listed and not listed.get("supports_adaptive_thinking"):
            params.setdefault("thinking", {"type": "enabled", "budget_tokens": _THINKING[effort]})
        else:
            params.setdefault("thinking", {"type": "adaptive"})
            level = "low" if effort == "minimal" else effort
            params["output_config"] = {"effort": level, **params.get("output_config", {})}
        return {**params, "model": self.model}

    def prepare(self, lines: IO[bytes]) -> str:
        """The marker is the id of the account's newest batch. Ours will be newer."""
        with self._as_batch_failed():
            batches = self._listed(lambda: self._client.messages.batches.list(limit=1))
            return next((str(batch["id"]) for batch in batches), "")

    def create(self, lines: IO[bytes], marker: str) -> str:
        lines.seek(0)
        requests = [json.loads(line, parse_constant=_reject_constant) for line in lines]
        with self._as_batch_failed():
            create = self._client.messages.batches.create
            return str(fields(self._call(lambda: create(requests=requests), once=True))["id"])

    def search(self, marker: str, name: str, rows: int) -> Search:
        """A batch can't be labelled, so only the ids in its results can show that it is ours."""
        has_candidates = False
        with self._as_batch_failed():
            newest_first = self._listed(lambda: self._client.messages.batches.list(limit=100))
            for batch in takewhile(lambda batch: batch["id"] != marker, newest_first):
                if sum(batch["request_counts"].values()) != rows or batch.get("archived_at"):
                    continue
                if batch["processing_status"] != "ended":
                    has_candidates = True
                    continue
                if any(row.custom_id.startswith(name) for row in islice(self.rows(batch["id"]), 1)):
                    return Search(batch["id"])
        return Search(has_candidates=has_candidates)

    def status(self, id: str) -> Status:
        with self._as_batch_failed():
            batch = self._call(lambda: fields(self._client.messages.batches.retrieve(id)))
            done = sum(batch["request_counts"].values()) - batch["request_counts"]["processing"]
            results = () if batch.get("archived_at") else (id,)
            return Status(batch["processing_status"] == "ended", done, results)

    def _key_from_environment(self) -> str:
        return os.environ.get("ANTHROPIC_API_KEY", "")

    def _own_headers(self) -> dict[str, str]:
        """The version is that of litellm's live calls. The SDK's own changes with its releases."""
        return {"anthropic-version": "2023-06-01", **({"x-api-key": self.key} if self.key else {})}

    def _download(self, id: str) -> Iterator[bytes]:
        """Not `batches.results`: it follows `results_url`, which can lead past a user's gateway."""
        from httpx2 import Response

        path = f"/v1/messages/batches/{quote(id, safe='')}/results"
        response: Any = self._client.get(path, cast_to=Response, stream=True)
        with closing(response):
            yield from response.iter_bytes()

    def _row(self, row: Mapping[str, Any]) -> Row:
        id, result = row["custom_id"], row["result"]
        if result["type"] == "errored":
            status = _STATUSES.get(result["error"]["error"]["type"], 500)
            return Row(id, Failure("http", json.dumps(result["error"]), status))
        if result["type"] != "succeeded":
            return Row(id, Failure("server", f"its place in the batch was {result['type']}"))
        message = result["message"]
        usage = anthropic_usage(message["usage"], self.endpoint)
        text = "".join(block["text"] for block in message["content"] if block["type"] == "text")
        finish = _FINISHES.get(message.get("stop_reason"), "stop")
        return Row(id, Reply(text or None, finish, usage, model=message.get("model")))


def _no_thinking(model: str, listed: Entry) -> dict[str, Any]:
    """What litellm sends for the effort `none`. A batch and a live call share one cache key."""
    if not listed.get("thinking_always_on"):
        return {"thinking": {"type": "disabled"}} if listed.get("thinking_on_by_default") else {}
    if listed.get("supports_between_tools_thinking"):
        return {"thinking": {"type": "between_tools"}}
    raise InputError(f"{model} can't turn its thinking off; use --reasoning-effort low")


def _reject_constant(name: str) -> None:
    """The SDK's error for NaN can't be told from a bad answer to a create that was sent."""
    raise BatchFailed(Failure("setup", f"a parameter is {name}, which JSON doesn't allow"))


@lru_cache(maxsize=256)
def _schema(model: type[BaseModel]) -> Any:
    """The model's JSON schema without `maxItems`, which Claude rejects."""

    def without_limit(node: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in node.items() if key != "maxItems"}

    return json.loads(json.dumps(model.model_json_schema()), object_hook=without_limit)
