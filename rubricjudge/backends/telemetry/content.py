"""Judged text in telemetry: whether the user asked for it, and its form when they did."""

import json
import os
from collections.abc import Iterator, Sequence
from typing import Any, Literal
from weakref import WeakValueDictionary

from rubricjudge.backends.calls import Endpoint, Reply
from rubricjudge.backends.secrets import scrub
from rubricjudge.model.chat.parts import Message, classified, listed, tool_call

_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"

# Every endpoint in use, by id. A verdict doesn't say whose key its reason could repeat.
_endpoints: WeakValueDictionary[int, Endpoint] = WeakValueDictionary()


def is_wanted(place: Literal["span", "event"]) -> bool:
    return os.environ.get(_VARIABLE, "").lower() in ("true", "span_and_event", f"{place}_only")


def hide_keys_of(endpoint: Endpoint) -> None:
    _endpoints[id(endpoint)] = endpoint


def exportable(text: str) -> str:
    """The text without any key."""
    # `valuerefs` is a copy, so another thread may add to them meanwhile.
    for reference in _endpoints.valuerefs():
        if endpoint := reference():
            text = scrub(text, endpoint)
    # Half of a surrogate pair would make an exporter drop its whole batch.
    return text.encode(errors="replace").decode()


def input_messages(messages: Sequence[Message]) -> str:
    """In the conventions' shape, as JSON."""
    return json.dumps([_message(message) for message in messages], ensure_ascii=False)


def output_messages(reply: Reply) -> str:
    said = {"role": "assistant", "content": reply.text, "tool_calls": list(reply.tool_calls)}
    return json.dumps([{**_message(said), "finish_reason": reply.finish}], ensure_ascii=False)


def _message(message: Message) -> dict[str, Any]:
    return {"role": message.get("role"), "parts": list(_parts(message))}


def _parts(message: Message) -> Iterator[dict[str, Any]]:
    for kind, held in map(classified, listed(message.get("content"))):
        if kind != "text":
            yield {"type": kind}  # An image's bytes would swamp a collector.
        elif message.get("role") == "tool":
            id = message.get("tool_call_id")
            yield {"type": "tool_call_response", "id": id, "response": exportable(held)}
        else:
            yield {"type": "text", "content": exportable(held)}
    for call in map(tool_call, listed(message.get("tool_calls"))):
        named = {field: exportable(value) for field, value in call["function"].items()}
        yield {"type": "tool_call", "id": call["id"], **named}
