"""The client, through real litellm and instructor, against the fake judge."""

import json
import os
import socket
import subprocess
import sys
import threading
import traceback
from base64 import b64encode
from functools import partial

import pytest
from pydantic import BaseModel

from rubricjudge import Criterion
from rubricjudge.backends.calls import CallFailed, Endpoint, Request, Unreadable
from rubricjudge.backends.client import Client
from rubricjudge.backends.loop import submit
from rubricjudge.backends.throttle.slots import Slots
from rubricjudge.judging.prompting.reply import read_one, reply_schema
from rubricjudge.model.run import RunState
from rubricjudge.model.verdict import Fault
from rubricjudge.testing import FakeJudge, FakeReply

KEY = "sk-test-0123456789abcdef"
MODELS = {
    "compatible": "gpt-4o",
    "openai": "openai/gpt-4o",
    "anthropic": "anthropic/claude-sonnet-4-5",
    "gemini": "gemini/gemini-2.5-flash",
}
GOOD = FakeReply('{"met": true}')
BUDGET = Fault(kind="budget", message="spent", retryable=False)
# litellm hides this warning of its own, with a filter that pytest resets.
pytestmark = pytest.mark.filterwarnings("ignore:.*`ReadOnly` qualifier")
every_route = pytest.mark.parametrize("route", MODELS)


class Shape(BaseModel):
    met: bool


def read_json(text):
    try:
        return json.loads(text)["met"]
    except ValueError:
        raise Unreadable("no JSON {{ found }}") from None


@pytest.fixture
def fake():
    with FakeJudge(script=lambda _: GOOD) as server:
        yield server


def client(fake, route="compatible", **settings):
    defaults = {"model": MODELS[route], "base_url": fake.url, "api_key": KEY, "retry_delay": 0.001}
    backend = None if route == "compatible" else "litellm"
    return Client(Endpoint(**{**defaults, "retries": 2, "backend": backend, **settings}))


def start(client, run_state=None, text="Judge this.", schema=Shape, read=read_json):
    request = Request([{"role": "user", "content": text}], schema)
    return submit(client.ask(request, read, run_state or RunState()))


def ask(*args, **options):
    return start(*args, **options).result(120)


def failure(*args, **options):
    with pytest.raises(CallFailed) as caught:
        ask(*args, **options)
    return caught.value


@every_route
def test_an_answer_is_read_and_costed(fake, route):
    fake.script = [FakeReply(GOOD.text, input_tokens=100, cached_tokens=40, output_tokens=7)]
    run_state = RunState()
    answer = ask(client(fake, route), run_state, text="{{ 7*7 }} \ud800 \U0001f600")
    usage = answer.usage
    assert answer.value is True
    assert (usage.input_tokens, usage.cached_input_tokens, usage.output_tokens) == (100, 40, 7)
    assert usage.cost > 0
    assert run_state.spent == usage
    [request] = fake.requests
    assert request.text == "{{ 7*7 }} \ufffd \U0001f600"
    assert b'"met"' in request.raw
    assert b"temperature" not in request.raw
    assert b"seed" not in request.raw


@pytest.mark.parametrize("model", ["Qwen/Qwen3-8B", "openai/gpt-oss-20b", "gpt-5-pro", "gpt-5.5"])
def test_a_compatible_server_gets_the_name_and_params_as_typed(fake, model, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    params = {"temperature": 0, "reasoning_effort": "low", "max_tokens": 9, "top_k": 3}
    ask(client(fake, model=model, params=params, api_key=None), schema=None)
    [request] = fake.requests
    assert request.path == "/v1/chat/completions"
    assert request.body == {"model": model, "messages": request.body["messages"], **params}


@every_route
def test_bad_json_then_429_then_success_costs_both_completions(fake, route):
    fake.script = [FakeReply("Sorry."), FakeReply(status=429), GOOD]
    assert ask(client(fake, route)).usage.calls == 2
    assert len(fake.requests) == 3
    assert "Sorry." in fake.requests[-1].text
    assert "no JSON {{ found }}" in fake.requests[-1].text


@every_route
def test_a_dressed_verdict_is_read_at_once_and_an_ambiguous_one_never(fake, route):
    def ask_verdict():
        read = partial(read_one, criterion=Criterion("Says x", id="c"), response="x")
        return ask(client(fake, route), schema=reply_schema(("met", "unmet"), False), read=read)

    twice = FakeReply('{"reason": "", "evidence": [], "verdict": "unmet", "verdict": "met"}')
    fake.script = [twice, FakeReply('Sure:\n```json\n{"verdict": "UNMET"}\n```')]
    assert (ask_verdict().value.status, len(fake.requests)) == ("unmet", 2)
    fake.script = lambda _: twice
    with pytest.raises(CallFailed, match="one key twice"):
        ask_verdict()


@every_route
def test_empty_and_unreadable_replies_share_three_asks_and_no_empty_turn_is_sent(fake, route):
    fake.script = [FakeReply(" "), FakeReply("Sorry."), FakeReply("No."), GOOD]
    assert "last reply: No." in failure(client(fake, route)).fault.message
    first, second, _ = fake.requests
    assert first.body == second.body


def test_concurrent_calls_through_instructor_keep_their_own_readers(fake):
    fake.latency, shared = 0.05, client(fake, "openai")
    calls = [start(shared, read=lambda text, n=n: n) for n in range(8)]
    assert [call.result(120).value for call in calls] == list(range(8))


def test_what_is_unknown_is_not_free(fake):
    assert ask(client(fake, model="my/own")).usage.cost is None
    assert ask(client(fake, "openai", model="openai/my-own")).usage.cost is None
    fake.script = [FakeReply(GOOD.text, usage=False)]
    usage = ask(client(fake)).usage
    assert (usage.cost, usage.unmetered_calls) == (None, 1)


@every_route
@pytest.mark.parametrize(
    ("reply", "kinds", "requests"),
    [
        (FakeReply("Sorry."), "invalid_reply", 3),
        (FakeReply(None), "invalid_reply", 3),
        (FakeReply(no_choices=True), "invalid_reply", 3),
        (FakeReply(GOOD.text, finish_reason="length"), "truncated", 2),
        (FakeReply(refusal="No."), "refusal content_filter", 1),
        (FakeReply(GOOD.text, finish_reason="content_filter"), "refusal content_filter", 1),
        (FakeReply(status=400, error="prompt is too long"), "context_overflow", 1),
        (FakeReply(status=400, code="context_length_exceeded"), "context_overflow", 1),
        (FakeReply(status=400, code="content_filter"), "content_filter", 1),
        (FakeReply(status=400), "bad_request", 1),
        (FakeReply(status=429, error="You exceeded your current quota"), "rate_limit", 3),
        (FakeReply(status=500), "server", 3),
        (FakeReply(status=529), "server", 3),
        (FakeReply(status=502, body="<html>Bad gateway</html>"), "server", 3),
        (FakeReply(body='{"choices": [{"mess'), "server", 3),
        (FakeReply(drop=True), "connection", 3),
    ],
)
def test_a_fault_of_one_call_leaves_the_run_going(fake, route, reply, kinds, requests):
    fake.script = lambda _: reply
    run_state = RunState()
    failed = failure(client(fake, route), run_state)
    assert failed.fault.kind in kinds.split(), failed.fault
    assert len(fake.requests) == requests
    assert failed.usage == run_state.spent
    assert run_state.stopped is None


@every_route
@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        (FakeReply(status=401, error=f"Bad key {KEY}\x1b[31m"), "auth"),
        (FakeReply(status=400, error="API key not valid."), "auth"),
        (FakeReply(status=429, code="insufficient_quota"), "quota"),
        (FakeReply(status=400, error="Your credit balance is too low"), "quota"),
        (FakeReply(status=404), "unknown_model"),
        (FakeReply(status=400, error="Unsupported parameter: 'top_k'"), "setup"),
    ],
)
def test_an_incurable_fault_stops_the_run(fake, route, reply, kind):
    fake.script = lambda _: reply
    run_state, shared = RunState(), client(fake, route, concurrency=1)
    errors = [call.exception(120) for call in [start(shared, run_state) for _ in range(50)]]
    assert run_state.stopped.kind == kind
    assert {error.fault for error in errors} == {run_state.stopped}
    assert len(fake.requests) == 1
    assert run_state.stopped.message.isprintable()
    assert errors[0].__context__ is None
    assert KEY not in "".join(traceback.format_exception(errors[0]))


@every_route
def test_nothing_listening_stops_the_run(fake, route):
    run_state = RunState()
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{ours.getsockname()[1]}/v1"
        failure(client(fake, route, base_url=url, retries=1000), run_state)
    assert run_state.stopped.kind == "unreachable"


@pytest.mark.parametrize(
    ("route", "settings", "kind"),
    [
        ("openai", {"model": "nobody/nothing"}, "setup"),
        ("anthropic", {"params": {"seed": 1}}, "setup"),
        ("openai", {"api_key": None}, "auth"),
        ("anthropic", {"api_key": None}, "auth"),
    ],
)
def test_bad_settings_stop_the_run_unsent(fake, route, settings, kind, monkeypatch):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    if kind == "auth":  # litellm may send a keyless request to a custom address.
        fake.script = lambda _: FakeReply(status=401)
    run_state = RunState()
    failure(client(fake, route, **settings), run_state)
    assert run_state.stopped.kind == kind
    assert len(fake.requests) <= (kind == "auth")


@pytest.mark.parametrize("reply", [FakeReply(hang=True), FakeReply(drip=True)])
def test_the_deadline_is_total(fake, reply):
    fake.script = lambda _: reply
    assert failure(client(fake, timeout=0.1, retries=0)).fault.kind == "timeout"


@pytest.mark.parametrize("route", ["compatible", "openai"])
def test_an_aborted_reply_is_paid_for_but_never_read(fake, route):
    fake.script = [FakeReply('{"met": false}', finish_reason="abort"), GOOD]
    answer = ask(client(fake, route))
    assert (answer.value, answer.usage.calls) == (True, 2)


def test_a_cut_reply_gets_more_room(fake):
    cut = FakeReply('{"met": false}', finish_reason="length")
    fake.script = [cut, GOOD, cut, FakeReply(status=400, code="unsupported_parameter")]
    assert ask(client(fake, params={"max_tokens": 50})).value is True
    assert [request.body["max_tokens"] for request in fake.requests] == [50, 200]
    run_state = RunState()
    assert failure(client(fake), run_state).fault.kind == "truncated"
    assert run_state.stopped is None


def test_free_text_may_be_empty_but_not_null(fake):
    fake.script = [FakeReply(None), FakeReply("")]
    assert ask(client(fake), schema=None, read=str).value == ""
    first, second = fake.requests
    assert first.body == second.body


def test_a_rejected_format_is_weakened_and_remembered(fake):
    rejection = FakeReply(status=400, error="Unsupported parameter: response_format")
    fake.script = lambda request: rejection if "response_format" in request.body else GOOD
    shared = client(fake, retries=0)
    assert ask(shared).value and ask(shared).value
    modes = [request.body.get("response_format", {}).get("type") for request in fake.requests]
    assert modes == ["json_schema", "json_object", None, None]


@pytest.mark.parametrize("text", ["word " * 30_000, "\u6587\u5b57" * 20_000], ids=["en", "zh"])
def test_a_cut_prompt_is_an_error(fake, text):
    fake.script = lambda _: FakeReply(GOOD.text, input_tokens=2050)
    assert failure(client(fake), text=text).fault.kind == "prompt_cut"
    assert ask(client(fake), text=("-" * 80 + " " * 80) * 1000).value is True


def test_slots_are_limited_and_fifo(fake):
    shared = client(fake, concurrency=1)
    for call in [start(shared, text=str(number)) for number in range(8)]:
        call.result(120)
    assert [request.text for request in fake.requests] == list("01234567")
    assert fake.peak_in_flight == 1


def test_a_stop_wakes_sleepers_and_the_queue_and_no_slot_is_lost(fake):
    hanging = threading.Event()

    def script(request):
        if request.text == "hang":
            hanging.set()
            return FakeReply(hang=True)
        return FakeReply(status=429, headers={"Retry-After": "500"})

    fake.script = script
    run_state, shared = RunState(), client(fake, concurrency=1)
    asleep, in_flight, queued = (start(shared, run_state, text) for text in ("a", "hang", "b"))
    assert hanging.wait(120)
    run_state.stop(BUDGET)
    assert asleep.exception(30).fault == queued.exception(30).fault == BUDGET
    assert len(fake.requests) == 2
    in_flight.cancel()
    fake.script = [GOOD]
    assert ask(shared).value is True


@every_route
def test_retry_after_is_honoured(fake, route, monkeypatch):
    pauses = []

    async def note(self, seconds, run_state):
        pauses.append(seconds)

    monkeypatch.setattr(Slots, "sleep", note)
    fake.script = [FakeReply(status=429, headers={"Retry-After": "7"}), FakeReply(status=500), GOOD]
    ask(client(fake, route, retry_delay=1))
    assert 7.5 <= pauses[0] <= 8
    assert 1 <= pauses[1] <= 2


def test_credentials_in_the_url_or_environment_are_sent_but_never_shown(fake, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    fake.script = lambda sent: FakeReply(
        status=401, error=f"{sent.path} {sent.headers['Authorization']} p@ss-word"
    )
    assert KEY not in failure(client(fake, api_key=None)).fault.message
    assert fake.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    url = fake.url.replace("//", "//me:p%40ss-word@") + "?key=in-the-query"
    message = failure(client(fake, api_key=None, base_url=url)).fault.message
    token = b64encode(b"me:p@ss-word").decode()
    assert fake.requests[1].path == "/v1/chat/completions?key=in-the-query"
    assert fake.requests[1].headers.getall("Authorization") == [f"Basic {token}"]
    assert not any(secret in message for secret in ("ss-word", "in-the-query", token))


PROGRAM = """
import os, sys
from pydantic import BaseModel
from rubricjudge.backends import calls, client, loop

class Shape(BaseModel):
    met: bool

from rubricjudge.model.run import RunState

url = sys.argv[1]
targets = [
    ("a", url, None),
    ("a", url.replace("//", "//me:password@"), None),
    ("openai/a", url, "key", "litellm"),
    ("anthropic/a", url, "key", "litellm"),
]
clients = [client.Client(calls.Endpoint(*target, retry_delay=0)) for target in targets]
assert not {"litellm", "instructor", "aiohttp"} & set(sys.modules)
request = calls.Request([{"role": "user", "content": "Hi"}], Shape)
for one in clients:
    loop.submit(one.ask(request, str, RunState())).result()
assert loop.submit(clients[2].ask(request, str, RunState())).exception()
assert "FROM_DOTENV" not in os.environ
"""


def test_a_fresh_process_is_silent_and_loads_no_dotenv(fake, tmp_path):
    (tmp_path / ".env").write_text("FROM_DOTENV=1")
    fake.script = [FakeReply(status=500), GOOD] * 4 + [FakeReply(status=400)]
    env = {name: value for name, value in os.environ.items() if not name.startswith("LITELLM")}
    command = [sys.executable, "-c", PROGRAM, fake.url]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert len(fake.requests) == 9
