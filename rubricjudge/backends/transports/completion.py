"""Reading a chat completion in OpenAI's format, whole or streamed."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any

from pydantic_core import from_json

from rubricjudge.backends.calls import FINISHES, Endpoint, Failure, Reply
from rubricjudge.backends.providers.usage import openai_usage

_STREAM = re.compile(r"\s*(data|event|id|retry)?:")
_TOKEN, _LOGPROB = itemgetter("token"), itemgetter("logprob")
_TEXTS = ("content", "refusal", "reasoning_content", "reasoning")


def read_answer(body: bytes, endpoint: Endpoint) -> Reply | Failure:
    """The body of an answer with status 200. Some servers stream, whatever they are asked."""
    try:
        return read_completion(from_json(body), endpoint)
    except ValueError:  # The slower parser also takes broken Unicode.
        text = body.decode("utf-8-sig", "replace")
    try:
        return read_completion(_joined(text) if _STREAM.match(text) else json.loads(text), endpoint)
    except (ValueError, RecursionError, AttributeError, LookupError, TypeError):
        return not_json(text)


def not_json(text: str) -> Failure:
    if text.lstrip().startswith("<"):
        return Failure("web_page", text)
    return Failure("server", "its answer wasn't JSON")


def read_completion(completion: Any, endpoint: Endpoint) -> Reply | Failure:
    try:
        if error := completion.get("error"):  # Gateways send their upstream's error as a 200.
            code = error.get("code") if isinstance(error, dict) else None
            status = code if isinstance(code, int) and 400 <= code < 600 else 502
            return Failure("http", json.dumps(completion), status)
        usage = openai_usage(completion.get("usage") or {}, endpoint)
        model = _text(completion.get("model"))
        if not completion["choices"]:
            return Reply(None, "stop", usage, model=model)
        choice = completion["choices"][0]
        message = choice.get("message") or {}
        if refusal := message.get("refusal"):
            return Reply(str(refusal), "refusal", usage, model=model)
        return Reply(
            _text(message.get("content")),
            FINISHES.get(str(choice.get("finish_reason")).lower(), "stop"),
            usage,
            tool_calls=message.get("tool_calls") or (),
            model=model,
            reasoning=_text(message.get("reasoning_content") or message.get("reasoning")),
            logprobs=first_logprobs(choice.get("logprobs")),
        )
    except (AttributeError, LookupError, TypeError, ValueError):
        return Failure("server", "its answer wasn't a chat completion")


def first_logprobs(given: Any) -> Sequence[tuple[str, float]]:
    """The candidates for the first token, from a choice's `logprobs`. Empty for any other shape."""
    if not given:
        return ()
    try:
        listed = given["content"][0]["top_logprobs"]
        logs = [*map(_LOGPROB, listed)]
        if None in logs:  # JSON has no minus infinity, so some servers write null.
            logs = [-math.inf if log is None else log for log in logs]
        return tuple(zip(map(str, map(_TOKEN, listed)), map(float, logs), strict=True))
    except (LookupError, TypeError, ValueError, OverflowError):
        return ()


def _text(content: Any) -> str | None:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return content if isinstance(content, str) else None


def _joined(events: str) -> dict[str, Any]:
    """The completion that a stream of server-sent events adds up to."""
    payloads = [line[5:].strip() for line in events.split("\n") if line.startswith("data:")]
    chunks = [json.loads(payload) for payload in payloads if payload not in ("", "[DONE]")]
    choices = [choice for chunk in chunks for choice in (chunk.get("choices") or ())[:1]]
    deltas = [choice.get("delta") or choice.get("message") or {} for choice in choices]
    message: dict[str, Any] = {
        name: "".join(_text(delta.get(name)) or "" for delta in deltas) for name in _TEXTS
    }
    message["tool_calls"] = _joined_calls([c for d in deltas for c in d.get("tool_calls") or ()])
    # A stream that just stops was abandoned.
    reasons = ["stop" if "[DONE]" in payloads else "abort"]
    reasons += filter(None, (choice.get("finish_reason") for choice in choices))
    latest = {key: value for chunk in chunks for key, value in chunk.items() if value}
    logprobs = next(filter(first_logprobs, (choice.get("logprobs") for choice in choices)), None)
    joined = {"message": message, "finish_reason": reasons[-1], "logprobs": logprobs}
    return {**latest, "choices": [joined]}


def _joined_calls(pieces: list[Mapping[str, Any]]) -> list[dict[str, Any]]:
    calls: defaultdict[int, dict[str, Any]] = defaultdict(
        lambda: {"id": "", "type": "function", "function": {"name": "", "arguments": ""}}
    )
    for piece in pieces:
        call = calls[piece.get("index", 0)]
        call["id"] = piece.get("id") or call["id"]
        for name in ("name", "arguments"):
            call["function"][name] += (piece.get("function") or {}).get(name) or ""
    return list(calls.values())
