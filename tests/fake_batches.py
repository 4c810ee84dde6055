"""Both providers' batch APIs on loopback. All that passes is checked with their SDKs' types."""

import json
import re
import threading
from dataclasses import dataclass
from email.parser import BytesParser
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

from anthropic.types.messages import MessageBatch, MessageBatchIndividualResponse
from anthropic.types.messages import batch_create_params as anthropic_params
from openai.types import Batch, BatchCreateParams, FileObject
from openai.types.chat import ChatCompletion
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from pydantic import TypeAdapter

from rubricjudge.testing.verdicts import healthy_text, read_question

_adapter = cache(TypeAdapter)
_TIME = "2026-01-01T00:00:00Z"


def _check(kind, sent):
    """Pydantic drops unknown keys and checks iterables lazily, so compare what it kept."""

    def kept(value):
        if isinstance(value, dict):
            return {key: kept(item) for key, item in value.items()}
        is_list = hasattr(value, "__iter__") and not isinstance(value, str)
        return [kept(item) for item in value] if is_list else value

    assert kept(_adapter(kind).validate_python(sent)) == sent


def _valid(model, /, **fields):
    return model.model_validate(fields).model_dump(mode="json")


@dataclass
class Job:
    id: str
    rows: dict
    file: str | None = None
    results: list | None = None
    overfull: bool = False


class FakeBatches(ThreadingHTTPServer):
    """`script(body, nth)` may give a row's fate: expired, error, invalid, length, refusal or text.

    It may also give a dict, which is the error of a 400.
    `on_create` holds the fates of the next creations: `unanswered`, `lost` or an HTTP status.
    `intercept(request)` may answer in the API's place, with a status, a body and perhaps headers.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.results_at = self.url
        self.jobs, self.files, self.problems, self.on_create = [], {}, [], []
        self.script = lambda body, nth: None
        self.running = False
        self.queue_limit = None
        self.keys = set()
        self.requests = []
        self.intercept = lambda request: None
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    @property
    def bodies(self):
        return [body for job in self.jobs if not job.overfull for body in job.rows.values()]

    def route(self, method, path, query, headers, raw):
        claude = path.startswith("/v1/messages")
        self.keys.add(headers["x-api-key" if claude else "Authorization"])
        assert not claude or headers["anthropic-version"] == "2023-06-01"
        show = self._anthropic if claude else self._openai
        match method, path.removeprefix("/v1").removeprefix("/messages").split("/")[1:]:
            case "POST", ["files"]:
                return 200, self._upload(headers, raw)
            case "POST", ["batches"]:
                return self._create(json.loads(raw), claude, show)
            case "GET", ["batches"]:
                return 200, self._page(query, show)
            case "GET", ["batches", id, *rest]:
                if not (job := next((job for job in self.jobs if job.id == id), None)):
                    return 404, {"error": {"message": "No such batch"}}
                return 200, _jsonl(job.results) if rest == ["results"] else show(job)
            case "GET", ["files", id, "content"]:
                return 200, self.files[id]
        raise AssertionError(f"not a batch request: {method} {path}")

    def _page(self, query, show):
        jobs = self.jobs[::-1]
        for after in query.get("after", []) + query.get("after_id", []):
            jobs = jobs[[job.id for job in jobs].index(after) + 1 :]
        data = [show(job) for job in jobs[:1]]
        return {"data": data, "has_more": len(jobs) > 1, "last_id": jobs[0].id if jobs else None}

    def _upload(self, headers, raw):
        head = f"Content-Type: {headers['Content-Type']}\r\n\r\n".encode()
        purpose, file = BytesParser().parsebytes(head + raw).get_payload()
        assert (purpose.get_payload(), file.get_filename()[-6:]) == ("batch", ".jsonl")
        id = f"file-{len(self.files)}"
        self.files[id] = file.get_payload(decode=True)
        facts = {"bytes": len(raw), "created_at": 1, "filename": "a", "status": "processed"}
        return _valid(FileObject, id=id, object="file", purpose="batch", **facts)

    def _create(self, sent, claude, show):
        if claude:
            _check(anthropic_params.BatchCreateParams, sent)
            assert "maxItems" not in json.dumps(sent)
            rows = [(row["custom_id"], row["params"]) for row in sent["requests"]]
        else:
            _check(BatchCreateParams, sent)
            lines = list(map(json.loads, self.files[sent["input_file_id"]].splitlines()))
            for line in lines:
                assert (line["method"], line["url"]) == ("POST", sent["endpoint"])
                _check(CompletionCreateParamsNonStreaming, line["body"])
            rows = [(line["custom_id"], line["body"]) for line in lines]
        assert len(dict(rows)) == len(rows) > 0
        assert all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", id) for id, _ in rows)
        fate = self.on_create.pop(0) if self.on_create else None
        if isinstance(fate, int):
            return fate, {"error": {"message": f"No: {self.keys}"}}
        if fate != "lost":
            job = Job(f"batch_{len(self.jobs)}", dict(rows), sent.get("input_file_id"))
            job.overfull = len(rows) > (self.queue_limit or len(rows))
            self.jobs.append(job)
        return (None, None) if fate else (200, show(job))

    def _finish(self, job, write):
        if job.results is None and not self.running:
            fates = (
                (id, body, self.script(body, self.jobs.index(job))) for id, body in job.rows.items()
            )
            job.results = [{"custom_id": id, **write(body, fate)} for id, body, fate in fates][::-1]
        return job.results is not None

    def _openai(self, job):
        more = {"status": "in_progress"}
        if job.overfull:
            error = {"code": "token_limit_exceeded", "message": "Enqueued token limit reached"}
            more = {"status": "failed", "errors": {"data": [error]}}
        elif self._finish(job, _openai_row):
            good = [row for row in job.results if (row["response"] or {}).get("status_code") == 200]
            bad = [row for row in job.results if row not in good]
            more = {"status": "expired" if any(row["error"] for row in bad) else "completed"}
            for name, rows in (("output", good), ("error", bad)):
                if rows:
                    more[f"{name}_file_id"] = f"{name}-{job.id}"
                    self.files[f"{name}-{job.id}"] = _jsonl(rows)
        facts = {"completion_window": "24h", "created_at": 1, "endpoint": "/v1/chat/completions"}
        return _valid(Batch, id=job.id, object="batch", input_file_id=job.file, **facts, **more)

    def _anthropic(self, job):
        ended = self._finish(job, _anthropic_row)
        counts = dict.fromkeys(("canceled", "errored", "expired", "succeeded"), 0)
        for row in job.results or []:
            counts[MessageBatchIndividualResponse.model_validate(row).result.type] += 1
        return _valid(
            MessageBatch,
            id=job.id,
            type="message_batch",
            created_at=_TIME,
            expires_at=_TIME,
            processing_status="ended" if ended else "in_progress",
            request_counts={**counts, "processing": 0 if ended else len(job.rows)},
            results_url=f"{self.results_at}/messages/batches/{job.id}/results" if ended else None,
        )


def question(body):
    content = [turn for turn in body["messages"] if turn["role"] == "user"][0]["content"]  # noqa: RUF015
    return read_question(
        content if isinstance(content, str) else "".join(b["text"] for b in content)
    )


def _text(body, fate):
    request = SimpleNamespace(**vars(question(body)))
    return fate or healthy_text(request, lambda response, text: text.split()[-1] in response)


def _openai_row(body, fate):
    if isinstance(fate, dict):
        return {"response": {"status_code": 400, "body": {"error": fate}}, "error": None}
    if fate == "expired":
        return {"response": None, "error": {"code": "batch_expired", "message": "It expired."}}
    if fate in ("error", "invalid"):
        status, said = (500, "Oops") if fate == "error" else (400, "The prompt is too long")
        return {
            "response": {"status_code": status, "body": {"error": {"message": said}}},
            "error": None,
        }
    message = {
        "role": "assistant",
        "refusal" if fate == "refusal" else "content": _text(body, fate),
    }
    choice = {
        "index": 0,
        "message": message,
        "finish_reason": "length" if fate == "length" else "stop",
    }
    usage = {"prompt_tokens": 4000, "completion_tokens": 100, "total_tokens": 4100}
    facts = {"id": "c", "object": "chat.completion", "created": 1, "model": body["model"]}
    completion = _valid(ChatCompletion, choices=[choice], usage=usage, **facts)
    return {"response": {"status_code": 200, "body": completion}, "error": None}


def _anthropic_row(body, fate):
    if isinstance(fate, dict):
        error = {"type": "invalid_request_error", **fate}
        return {"result": {"type": "errored", "error": {"type": "error", "error": error}}}
    if fate == "expired":
        return {"result": {"type": "expired"}}
    if fate in ("error", "invalid"):
        error = {"type": "api_error", "message": "Oops"}
        if fate == "invalid":
            error = {"type": "invalid_request_error", "message": "The prompt is too long"}
        return {"result": {"type": "errored", "error": {"type": "error", "error": error}}}
    usage = {"input_tokens": 1000, "cache_creation_input_tokens": 1000, "output_tokens": 100}
    message = {
        "id": "m",
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "content": [{"type": "text", "text": _text(body, fate)}],
        "stop_reason": {"length": "max_tokens", "refusal": "refusal"}.get(fate, "end_turn"),
        "usage": {**usage, "cache_read_input_tokens": 2000},
    }
    return {"result": {"type": "succeeded", "message": message}}


def _jsonl(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        raw, url = self.rfile.read(int(self.headers["Content-Length"] or 0)), urlsplit(self.path)
        request = SimpleNamespace(
            method=self.command, path=url.path, query=url.query, headers=self.headers
        )
        self.server.requests.append(request)
        try:
            status, body, *more = self.server.intercept(request) or self.server.route(
                self.command, url.path, parse_qs(url.query), self.headers, raw
            )
        except Exception as error:
            self.server.problems.append(error)
            status, body, more = 400, {"error": {"message": repr(error)}}, []
        if status:
            data = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            kind = "application/binary" if isinstance(body, bytes) else "application/json"
            for header in {
                "Content-Type": kind,
                "Content-Length": len(data),
                **dict(*more),
            }.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(data)

    do_POST = do_GET

    def log_message(self, *_):
        pass
