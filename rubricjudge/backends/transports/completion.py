"""Reading a chat completion in OpenAI's format."""

import json
from typing import Any

from rubricjudge.backends.calls import FINISHES, Endpoint, Failure, Reply
from rubricjudge.backends.providers.usage import openai_usage


def read_completion(completion: Any, endpoint: Endpoint) -> Reply | Failure:
    try:
        if error := completion.get("error"):  # Gateways send their upstream's error as a 200.
            code = error.get("code") if isinstance(error, dict) else None
            status = code if isinstance(code, int) and 400 <= code < 600 else 502
            return Failure("http", json.dumps(completion), status)
        usage = openai_usage(completion.get("usage") or {}, endpoint)
        if not completion["choices"]:
            return Reply(None, "stop", usage)
        choice = completion["choices"][0]
        message = choice.get("message") or {}
        if refusal := message.get("refusal"):
            return Reply(str(refusal), "refusal", usage)
        finish = FINISHES.get(str(choice.get("finish_reason")).lower(), "stop")
        calls = message.get("tool_calls") or ()
        text, model = _text(message.get("content")), _text(completion.get("model"))
        return Reply(text, finish, usage, tool_calls=calls, model=model)
    except (AttributeError, LookupError, TypeError, ValueError):
        return Failure("server", "its answer wasn't a chat completion")


def _text(content: Any) -> str | None:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return content if isinstance(content, str) else None
