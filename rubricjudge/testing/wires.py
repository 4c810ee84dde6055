"""OpenAI's, Anthropic's and Gemini's JSON, as far as a judge's calls use it."""

import json
from dataclasses import dataclass
from http.client import responses
from math import log
from typing import Any

from rubricjudge.testing.exchange import FakeReply, FakeRequest, Wire

Json = dict[str, Any]

_CHARACTERS_PER_TOKEN = 4
_ENDINGS: dict[str, Wire] = {
    "/chat/completions": "openai",
    "/v1/messages": "anthropic",
    ":generateContent": "gemini",
}
_ANTHROPIC_STOPS = {"stop": "end_turn", "length": "max_tokens", "content_filter": "refusal"}
_GEMINI_STOPS = {"stop": "STOP", "length": "MAX_TOKENS", "content_filter": "SAFETY"}
# By HTTP status: Anthropic's error type, and Gemini's status.
_ERROR_NAMES = {
    400: ("invalid_request_error", "INVALID_ARGUMENT"),
    401: ("authentication_error", "UNAUTHENTICATED"),
    403: ("permission_error", "PERMISSION_DENIED"),
    404: ("not_found_error", "NOT_FOUND"),
    429: ("rate_limit_error", "RESOURCE_EXHAUSTED"),
    503: ("api_error", "UNAVAILABLE"),
    529: ("overloaded_error", "UNAVAILABLE"),
}


@dataclass(frozen=True)
class _Tokens:
    input: int
    cached: int
    output: int


def wire_of(path: str) -> Wire | None:
    return next((wire for ending, wire in _ENDINGS.items() if path.endswith(ending)), None)


def model_of(path: str, body: Json) -> str:
    return str(body.get("model") or path.rpartition("/models/")[2].rpartition(":")[0])


def turns_of(body: Json) -> list[tuple[str, str]]:
    """The role and text of each message, the system's first."""
    system = body.get("system") or body.get("system_instruction") or body.get("systemInstruction")
    messages = body.get("messages") or body.get("contents") or []
    turns = [(message.get("role", "user"), _text(message)) for message in messages]
    return [("system", _text(system)), *turns] if system else turns


def _text(content: object) -> str:
    if isinstance(content, list):
        return "".join(map(_text, content))
    if isinstance(content, dict):
        return _text(content.get("text") or content.get("content") or content.get("parts"))
    return content if isinstance(content, str) else ""


def error_body(wire: Wire, reply: FakeReply) -> Json:
    message = reply.error or responses.get(reply.status, "Error")
    kind, status = _ERROR_NAMES.get(reply.status, ("api_error", "INTERNAL"))
    if wire == "anthropic":
        return {"type": "error", "error": {"type": reply.code or kind, "message": message}}
    if wire == "gemini":
        return {"error": {"code": reply.status, "message": message, "status": reply.code or status}}
    return {"error": {"message": message, "type": kind, "param": None, "code": reply.code}}


def completion_body(request: FakeRequest, reply: FakeReply, text: str | None) -> Json:
    tokens = _Tokens(
        input=_count(reply.input_tokens, request.text),
        cached=reply.cached_tokens,
        output=_count(reply.output_tokens, text or ""),
    )
    write = {"openai": _openai, "anthropic": _anthropic, "gemini": _gemini}[request.wire]
    body = write(request, reply, text if reply.refusal is None else None, tokens)
    if not reply.usage:
        del body["usageMetadata" if request.wire == "gemini" else "usage"]
    return body


def _count(given: int | None, text: str) -> int:
    return len(text) // _CHARACTERS_PER_TOKEN + 1 if given is None else given


def _openai(request: FakeRequest, reply: FakeReply, text: str | None, tokens: _Tokens) -> Json:
    message: Json = {"role": "assistant", "content": text, "refusal": reply.refusal}
    if text is not None and (tool := _forced_tool(request.body)):
        function = {"name": tool, "arguments": text}
        call = {"id": f"call_{request.number}", "type": "function", "function": function}
        message |= {"content": None, "tool_calls": [call]}
    choice: Json = {"index": 0, "message": message, "finish_reason": reply.finish_reason}
    if top := _top_tokens(reply)[: request.body.get("top_logprobs")]:
        choice["logprobs"] = {"content": [{**top[0], "top_logprobs": top}]}
    return {
        "id": f"chatcmpl-{request.number}",
        "object": "chat.completion",
        "created": 0,
        "model": request.model,
        "choices": [] if reply.no_choices else [choice],
        "usage": {
            "prompt_tokens": tokens.input,
            "completion_tokens": tokens.output,
            "total_tokens": tokens.input + tokens.output,
            "prompt_tokens_details": {"cached_tokens": tokens.cached},
        },
    }


def _anthropic(request: FakeRequest, reply: FakeReply, text: str | None, tokens: _Tokens) -> Json:
    stop = _ANTHROPIC_STOPS.get(reply.finish_reason, reply.finish_reason)
    blocks: list[Json] = [] if text is None else [{"type": "text", "text": text}]
    if reply.refusal is not None:
        blocks, stop = [{"type": "text", "text": reply.refusal}], "refusal"
    elif (tool := _forced_tool(request.body)) and (given := _as_object(text)) is not None:
        blocks = [{"type": "tool_use", "id": f"tool{request.number}", "name": tool, "input": given}]
        stop = "tool_use" if stop == "end_turn" else stop
    return {
        "id": f"msg_{request.number}",
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "content": [] if reply.no_choices else blocks,
        "stop_reason": stop,
        "stop_sequence": None,
        "usage": {
            "input_tokens": tokens.input - tokens.cached,
            "cache_read_input_tokens": tokens.cached,
            "cache_creation_input_tokens": 0,
            "output_tokens": tokens.output,
        },
    }


def _gemini(request: FakeRequest, reply: FakeReply, text: str | None, tokens: _Tokens) -> Json:
    stop = reply.finish_reason if reply.refusal is None else "content_filter"
    candidate: Json = {"index": 0, "finishReason": _GEMINI_STOPS.get(stop, stop)}
    if text is not None:
        candidate["content"] = {"role": "model", "parts": [{"text": text}]}
    return {
        "responseId": f"response-{request.number}",
        "modelVersion": request.model,
        "candidates": [] if reply.no_choices else [candidate],
        "usageMetadata": {
            "promptTokenCount": tokens.input,
            "cachedContentTokenCount": tokens.cached,
            "candidatesTokenCount": tokens.output,
            "totalTokenCount": tokens.input + tokens.output,
        },
    }


def _top_tokens(reply: FakeReply) -> list[Json]:
    ranked = sorted((reply.top_tokens or {}).items(), key=lambda pair: -pair[1])
    return [{"token": token, "logprob": log(p) if p else -9999.0} for token, p in ranked]


def _forced_tool(body: Json) -> str | None:
    """The tool that a client names to get JSON from a model with no schema mode."""
    choice = body.get("tool_choice")
    name = choice.get("function", choice).get("name") if isinstance(choice, dict) else None
    return name if isinstance(name, str) else None


def _as_object(text: str | None) -> Json | None:
    try:
        value = json.loads(text or "")
    except ValueError:
        return None
    return value if isinstance(value, dict) else None
