"""Real providers' replies and errors, from pydantic-ai's cassettes, through each transport."""

import json
import os
from pathlib import Path

import pytest

from rubricjudge.backends import faults
from rubricjudge.backends.batch.routes import batch_api
from rubricjudge.backends.calls import Endpoint, Failure
from rubricjudge.backends.loop import submit
from rubricjudge.backends.transports import transport_for
from rubricjudge.model.chat.thinking import without_thinking
from rubricjudge.testing import FakeReply

FILE = Path(os.environ.get("RUBRICJUDGE_DATA", "absent")) / "recorded" / "replies.jsonl"
pytestmark = [
    pytest.mark.skipif(not FILE.exists(), reason="set RUBRICJUDGE_DATA"),
    pytest.mark.filterwarnings("ignore:.*`ReadOnly` qualifier", "ignore:Pydantic serializer"),
]

# What a person makes of each error, by words that are in it.
KINDS = {
    "not_found_error": "unknown_model",
    "is not found for API version": "unknown_model",
    "does not exist": "unknown_model",
    "does not support effort level": "setup",
    "tool_use_failed": "invalid_reply",
    "Content blocks are expected": "bad_request",
    "'messages[0].role' does not support": "setup",
    "Web search options not supported": "setup",
    "rate-limited upstream": "rate_limit",
}
FINISHES = {"length": "length", "MAX_TOKENS": "length", "SAFETY": "content_filter"}
OWN_ROUTES = {
    "openrouter.ai": "openrouter",
    "api.groq.com": "groq",
    "api.mistral.ai": "mistral",
    "api.cerebras.ai": "cerebras",
    "api.deepseek.com": "deepseek",
}


def of_openai(body):
    [choice], usage = body["choices"], body["usage"]
    text = choice["message"]["content"]
    if isinstance(text, list):
        text = "".join(part["text"] for part in text if part["type"] == "text")
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
    read = usage["prompt_tokens"]
    return text, choice["finish_reason"], (read, cached, usage["total_tokens"] - read)


def of_anthropic(body):
    usage = body["usage"]
    text = "".join(block["text"] for block in body["content"] if block["type"] == "text")
    cached = usage.get("cache_read_input_tokens", 0)
    read = usage["input_tokens"] + cached + usage.get("cache_creation_input_tokens", 0)
    return text, body["stop_reason"], (read, cached, usage["output_tokens"])


def of_gemini(body):
    [candidate], usage = body["candidates"], body["usageMetadata"]
    parts = candidate.get("content", {}).get("parts", [])
    text = "".join(part["text"] for part in parts if not part.get("thought"))
    written = usage.get("candidatesTokenCount", 0) + usage.get("thoughtsTokenCount", 0)
    tokens = (usage["totalTokenCount"] - written, usage.get("cachedContentTokenCount", 0), written)
    return text, candidate["finishReason"], tokens


def expected(row):
    if row["status"] != 200:
        [kind] = {kind for words, kind in KINDS.items() if words in json.dumps(row["body"])}
        return kind
    read = {"openai": of_openai, "anthropic": of_anthropic, "gemini": of_gemini}[row["api"]]
    text, finish, tokens = read(row["body"])
    return without_thinking(text).strip(), FINISHES.get(finish, "stop"), tokens


def found(outcome):
    if isinstance(outcome, Failure):
        return faults.kind_of(outcome)
    usage = outcome.usage
    tokens = usage.input_tokens, usage.cached_input_tokens, usage.output_tokens
    # litellm takes a leading trace out of the text, and our readers do for the other transports.
    return without_thinking(outcome.text or "").strip(), outcome.finish, tokens


def live(fake, row, route):
    fake.script = [FakeReply(status=row["status"], body=json.dumps(row["body"]))]
    model, backend = (f"{route}/m", "litellm") if route else ("m", None)
    transport = transport_for(Endpoint(model, fake.url, "key", backend))
    return submit(transport.send([{"role": "user", "content": "Hi"}], {})).result()


def in_a_batch(fake, row):
    if row["api"] == "openai":
        line = {"response": {"status_code": row["status"], "body": row["body"]}}
    elif row["status"] == 200:
        line = {"result": {"type": "succeeded", "message": row["body"]}}
    else:
        line = {"result": {"type": "errored", "error": row["body"]}}
    api = batch_api(Endpoint(f"{row['api']}/m"), fake.url)
    return api._row({"custom_id": "1", **line}).outcome


WAYS = {
    "direct": lambda fake, row: row["api"] == "openai" and live(fake, row, None),
    # On its route for OpenAI, litellm can't read Mistral's content, which may be a list.
    "litellm": lambda fake, row: row["host"] != "api.mistral.ai" and live(fake, row, row["api"]),
    "litellm, the host's own route": lambda fake, row: (
        row["host"] in OWN_ROUTES and live(fake, row, OWN_ROUTES[row["host"]])
    ),
    "batch": lambda fake, row: row["api"] != "gemini" and in_a_batch(fake, row),
}


@pytest.mark.parametrize("way", WAYS)
def test_the_text_the_tokens_and_the_kind_of_fault(fake, way):
    rows = [json.loads(line) for line in FILE.read_text(encoding="utf-8").split("\n") if line]
    outcomes = {n: outcome for n, row in enumerate(rows) if (outcome := WAYS[way](fake, row))}
    assert len(outcomes) > 70
    assert {n: found(outcome) for n, outcome in outcomes.items()} == {
        n: expected(rows[n]) for n in outcomes
    }
