"""What particular servers do, in their own words, and what we do about it."""

import json
import logging
from dataclasses import replace

import pytest

from rubricjudge import RunStopped
from rubricjudge.backends.calls import Endpoint, Request
from rubricjudge.backends.client import Client
from rubricjudge.backends.loop import submit
from rubricjudge.model.run import RunState
from rubricjudge.testing import FakeReply

MET = '{"reason": "It does.", "evidence": [], "verdict": "met"}'
RUBRIC = ["Says red", "Says blue", "Says green"]
LITELLM = {"model": "openai/m", "api_key": "key", "options": {"backend": "litellm"}}
both_routes = pytest.mark.parametrize("route", [{}, LITELLM], ids=["direct", "litellm"])
pytestmark = pytest.mark.filterwarnings("ignore:.*`ReadOnly` qualifier")


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(Client, "_pause", lambda *_: 0.001)


def warnings(caplog):
    ours = (record for record in caplog.records if record.name == "rubricjudge")
    return [record.getMessage() for record in ours if record.levelno == logging.WARNING]


def statuses(judge):
    return [verdict.status for verdict in judge.grade("red and green", RUBRIC).verdicts]


def from_openrouter(message):
    raw = json.dumps({"error": {"code": 400, "message": message}})
    error = {"message": "Provider returned error", "code": 400, "metadata": {"raw": raw}}
    return FakeReply(status=400, body=json.dumps({"error": error}))


def completion(**message):
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": "stop"}
    return FakeReply(body=json.dumps({"id": "1", "model": "m", "choices": [choice]}))


def stream(*chunks, done=True):
    events = [f"data: {json.dumps(chunk)}" for chunk in chunks] + ["data: [DONE]"] * done
    return FakeReply(body=": waiting\r\n\r\n" + "\r\n\r\n".join(events))


def delta(finish_reason=None, **fields):
    return {"model": "m-2", "choices": [{"delta": fields, "finish_reason": finish_reason}]}


@both_routes
@pytest.mark.parametrize(
    "rejection",
    [
        FakeReply(status=400, error="System role not supported"),
        FakeReply(status=500, error="Conversation roles must alternate user/assistant/user/..."),
        FakeReply(
            status=400, error="Only user, assistant and tool roles are supported, got system"
        ),
        FakeReply(
            status=400,
            code="unsupported_value",
            error="Unsupported value: 'messages[0].role' does not support 'system' with this model",
        ),
        from_openrouter("Developer instruction is not enabled for models/gemma-3-27b-it"),
    ],
)
def test_a_rejected_system_message_is_folded_in_and_that_is_remembered(
    fake, route, rejection, caplog
):
    statuses(fake.judge(**route, concurrency=1))
    system, user = (message["content"] for message in fake.requests[0].body["messages"])
    fake.requests.clear()
    fake.script = lambda sent: rejection if sent.body["messages"][0]["role"] == "system" else None
    assert statuses(fake.judge(**route, concurrency=1)) == ["met", "unmet", "met"]
    assert len(fake.requests) == 1 + len(RUBRIC)
    assert fake.requests[1].body["messages"] == [{"role": "user", "content": f"{system}\n\n{user}"}]
    assert len(warnings(caplog)) == 1


def test_a_complaint_that_folding_does_not_cure_is_an_error(fake):
    fake.script = lambda _: FakeReply(status=400, error="roles must alternate")
    assert fake.judge().grade("red", ["Says red"]).verdicts[0].error.kind == "bad_request"
    assert len(fake.requests) == 2


@both_routes
def test_a_schema_that_openrouters_provider_rejects_is_weakened_aloud(fake, route, caplog):
    def script(sent):
        is_strict = sent.body["response_format"]["type"] == "json_schema"
        return from_openrouter("json_schema is not supported") if is_strict else None

    fake.script = script
    assert statuses(fake.judge(**route)) == ["met", "unmet", "met"]
    [warning] = warnings(caplog)
    assert "falling back to json_object" in warning


def test_a_provider_behind_openrouter_that_is_out_of_credit_is_retried(fake):
    fake.script = [replace(from_openrouter("Insufficient balance"), status=502)]
    assert fake.judge().grade("red", ["Says red"]).passed


def test_openrouters_cause_is_in_the_message(fake):
    fake.script = lambda _: from_openrouter("Input contains an image that is too wide")
    assert "too wide" in fake.judge().grade("red", ["Says red"]).verdicts[0].error.message


@both_routes
@pytest.mark.parametrize("code", ["json_validate_failed", "tool_use_failed"])
def test_groqs_bad_generation_is_asked_again_with_the_same_schema(fake, route, code):
    bad = FakeReply(status=400, code=code, error="Generated JSON does not match the json schema")
    fake.script = [bad]
    assert fake.judge(**route).grade("red", ["Says red"]).passed
    first, second = fake.requests
    assert first.body == second.body
    fake.script = lambda _: bad
    assert fake.judge(**route).grade("red", ["Says red"]).verdicts[0].error.kind == "invalid_reply"
    assert len(fake.requests) == 2 + 3


@both_routes
@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
@pytest.mark.parametrize("content", [None, "", "\n"])
def test_a_whole_reply_in_the_reasoning_is_read_at_once(fake, route, field, content):
    fake.script = lambda _: completion(content=content, **{field: MET})
    assert fake.judge(**route).grade("red", ["Says red"]).passed
    assert len(fake.requests) == 1


def test_a_draft_in_the_reasoning_is_no_verdict(fake):
    fake.script = lambda _: completion(content=None, reasoning=f"Maybe {MET}, but see [line 1]")
    assert "reasoning parser" in fake.judge().grade("red", ["Says red"]).verdicts[0].error.message
    fake.script = lambda _: completion(content=MET.replace('"met"', '"unmet"'), reasoning=MET)
    assert fake.judge().grade("red", ["Says red"]).passed is False


def test_a_model_under_test_is_never_answered_for_by_its_thinking(fake):
    fake.script = [completion(content="", reasoning=MET)]
    request = Request([{"role": "user", "content": "Hi"}], as_given=True)
    assert (
        submit(Client(Endpoint("m", fake.url)).ask(request, str, RunState())).result().value == ""
    )


@pytest.mark.parametrize(
    ("model", "written", "room"),
    [
        ("gpt-5", 3000, {"max_completion_tokens": 6000}),
        ("gpt-4o", 10_000, {"max_tokens": 16_384}),
        ("gemini-2.5-flash", 60_000, {"max_tokens": 65_536}),
        ("gpt-4o", 16_384, None),
    ],
)
def test_more_room_has_the_models_own_name_and_limit(fake, model, written, room):
    fake.script = [FakeReply("{", finish_reason="length", output_tokens=written)]
    verdict = fake.judge(model=model).grade("red", ["Says red"]).verdicts[0]
    limits = [{k: v for k, v in each.body.items() if "max_" in k} for each in fake.requests]
    assert limits == ([{}, room] if room else [{}])
    assert verdict.status == ("met" if room else "error")


def test_max_tokens_is_renamed_for_a_model_that_asks_for_that(fake):
    error = "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens'."
    fake.script = lambda sent: (
        FakeReply(status=400, error=error) if "max_tokens" in sent.body else None
    )
    assert fake.judge(options={"params": {"max_tokens": 90}}).grade("red", ["Says red"]).passed
    assert fake.requests[-1].body["max_completion_tokens"] == 90


@pytest.mark.parametrize("status", [500, 400], ids=["llama.cpp", "LM Studio"])
def test_a_full_server_is_retried_with_fewer_in_flight(fake, status):
    full = FakeReply(status=status, error="Context size has been exceeded.")
    fake.latency = 0.02
    fake.script = lambda _: full if fake._in_flight > 2 else None
    tasks = [{"response": f"red {n}", "rubric": ["Says red"]} for n in range(60)]
    grades = fake.judge(options={"retries": 1}).grade_many(tasks)
    assert all(grade.passed for grade in grades)
    assert len(fake.requests) < 2 * len(tasks)


def test_a_server_that_is_full_with_one_request_says_what_to_raise(fake):
    fake.script = lambda _: FakeReply(status=500, error="Context size has been exceeded.")
    error = fake.judge(options={"retries": 2}).grade("red", ["Says red"]).verdicts[0].error
    assert (error.kind, len(fake.requests)) == ("server_full", 3)
    assert "raise the server's context size" in error.message


def test_a_server_that_streams_unasked_is_read(fake):
    usage = {"choices": [], "usage": {"prompt_tokens": 200, "completion_tokens": 9}}
    chunks = delta(reasoning="Hm"), delta(content=MET[:9]), delta("stop", content=MET[9:]), usage
    fake.script = [stream(*chunks)]
    grade = fake.judge().grade("red", ["Says red"])
    assert (grade.passed, grade.usage.output_tokens, len(fake.requests)) == (True, 9, 1)


@pytest.mark.parametrize(
    "broken",
    [
        stream(delta(content=MET), done=False),
        stream(delta("length", content=MET)),
        stream(delta(content=MET), {"error": {"message": "overloaded"}}),
    ],
)
def test_a_stream_that_did_not_end_well_is_no_verdict(fake, broken):
    fake.script = [broken]
    assert fake.judge().grade("blue", ["Says red"]).passed is False


def test_a_streams_tool_calls_are_put_together(fake):
    pieces = [
        {"id": "a", "function": {"name": "f", "arguments": "{"}},
        {"function": {"arguments": "}"}},
    ]
    fake.script = [stream(*(delta(tool_calls=[{"index": 0, **piece}]) for piece in pieces))]
    request = Request([{"role": "user", "content": "Hi"}], as_given=True, tools=[{}])
    answer = submit(Client(Endpoint("m", fake.url)).ask(request, str, RunState())).result()
    assert answer.tool_calls == [
        {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    ]


def test_a_server_that_only_streams_is_asked_to(fake, caplog):
    refusal = FakeReply(status=400, error="This model only support stream mode")
    fake.script = lambda sent: stream(delta(content=MET)) if sent.body.get("stream") else refusal
    assert statuses(fake.judge()) == ["met"] * 3
    assert warnings(caplog) == ["fake only streams; falling back to that"]


@both_routes
def test_a_sign_in_page_stops_the_run_and_is_named(fake, route):
    fake.script = lambda _: FakeReply(body="<!DOCTYPE html><title>Guest Wi-Fi</title><p>Sign in")
    with pytest.raises(RunStopped, match=r"web page.*\(Guest Wi-Fi\)") as stop:
        fake.judge(**route).grade("red", ["Says red"])
    assert "run again" not in str(stop.value)


def test_a_page_for_one_task_is_that_tasks_error(fake):
    fake.script = lambda sent: FakeReply(body="<html>Blocked") if "DROP" in sent.text else None
    tasks = [{"response": text, "rubric": ["Says red"]} for text in ("red", "DROP TABLE", "red!")]
    assert [grade.passed for grade in fake.judge().grade_many(tasks)] == [True, None, True]


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (FakeReply(status=302, headers={"Location": "/login?t=secret"}), "redirects to /login;"),
        (FakeReply(body='{"error": "Unexpected endpoint or method."}'), "was not found"),
        (FakeReply(status=404, error="This model is only supported in v1/responses"), "Responses"),
    ],
)
def test_a_wrong_address_stops_the_run_at_once(fake, reply, said):
    fake.script = lambda _: reply
    with pytest.raises(RunStopped, match=said):
        fake.judge().grade("red", ["Says red"])
    assert len(fake.requests) == 1


@pytest.mark.parametrize(
    ("model", "variable"),
    [("gemini/gemini-2.5-flash", "GEMINI_API_KEY"), ("fireworks_ai/m", "FIREWORKS_API_KEY")],
)
def test_a_missing_key_is_no_fault_of_the_servers(fake, model, variable):
    with pytest.raises(RunStopped, match=f"{variable} isn't set") as stop:
        fake.judge(model=model, options={"backend": "litellm"}).grade("red", ["Says red"])
    assert (stop.value.fault.kind, fake.requests) == ("auth", [])


@pytest.mark.parametrize(("model", "count"), [("qwen3-70b", 1), ("org/SmolLM2", 0)])
def test_llama_cpp_answering_to_any_name_is_said_once(fake, caplog, model, count):
    body = completion(content=MET).body.replace('"m"', '"/models/smol-lm2-q8.gguf"')
    fake.script = lambda _: FakeReply(body=body)
    statuses(fake.judge(model=model))
    assert len(warnings(caplog)) == count


def test_a_command_says_each_cause_of_retries_and_each_fallback_once(fake, cli, write_jsonl):
    busy, limited = FakeReply(status=503, error="busy [red]"), FakeReply(status=429)
    fake.script = [FakeReply(status=400, error="no response_format"), busy, busy, limited, busy]
    tasks = write_jsonl([{"response": "red", "rubric": RUBRIC}])
    ran = cli("grade", tasks, "--model=m", "--base-url", fake.url, "--concurrency=1")
    assert ran.code == 0
    said = ("falling back", "server (HTTP 503: busy [red])", "rate_limit (HTTP 429", "4 retries")
    assert [ran.err.count(words) for words in said] == [1, 1, 1, 1]
