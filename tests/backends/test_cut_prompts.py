"""Against a stand-in for Ollama, which cuts prompts in the ways that the real one does."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from rubricjudge import Judge
from rubricjudge.testing import FakeReply

WINDOW = 2048
MET = '{"reason": "It does.", "evidence": [], "verdict": "met"}'
UNITS = {"prose": "gardens grow slowly here. ", "digits": "3.14,15;9 ", "chinese": "花园里的花。"}


def count(messages):
    """A token for each word, digit, Chinese character, tag and mark, and three for each turn."""
    return sum(
        3 + len(re.findall(r"</?\w+-\w{8}>|[A-Za-z]+|\S", each["content"])) for each in messages
    )


class Ollama(ThreadingHTTPServer):
    cuts_to, tells, fingerprint, written = WINDOW, True, "fp_ollama", 1

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.sizes, self.replies = [], []

    def read(self, messages):
        self.sizes.append(count(messages))
        system, *turns = messages
        while len(turns) > 1 and count([system, *turns]) > WINDOW:
            turns.pop(0)
        return self.cuts_to if (size := count([system, *turns])) > WINDOW else size

    def grade(self, response, **settings):
        self.sizes.clear()
        settings = {"model": "Tiny", "base_url": f"{self.url}/v1", **settings}
        return Judge(cache=False, **settings).grade(response, ["Is fine"]).verdicts[0]

    def response_for(self, tokens, unit=UNITS["prose"]):
        """One that makes the whole prompt exactly this long."""
        self.grade("a")
        room = tokens - self.sizes[0]
        repeats, rest = divmod(room, count([{"content": unit}]) - 3)
        return unit * repeats + " a" * (rest + 1)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        loaded = [{"name": "other:7b", "context_length": 256}]
        loaded += [{"name": "tiny:latest", "context_length": WINDOW}]
        self.answer(
            {"models": loaded}, 200 if self.server.tells and self.path == "/api/ps" else 404
        )

    def do_POST(self):
        server, asked = (
            self.server,
            json.loads(self.rfile.read(int(self.headers["Content-Length"]))),
        )
        if self.path == "/api/show":
            return self.answer({}, 404)
        read = server.read(asked["messages"])
        message = {"role": "assistant", "content": (server.replies or [MET]).pop(0)}
        if self.path == "/api/chat":
            counts = {"prompt_eval_count": read, "eval_count": server.written}
            return self.answer({"model": "tiny", "message": message, "done": True, **counts})
        return self.answer(
            {
                "system_fingerprint": server.fingerprint,
                "choices": [{"message": message, "finish_reason": "stop"}],
                "usage": {"prompt_tokens": read, "completion_tokens": server.written},
            }
        )

    def answer(self, body, status=200):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def ollama():
    with Ollama() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("unit", UNITS.values(), ids=UNITS)
@pytest.mark.parametrize("cuts_to", [WINDOW, WINDOW // 2 + 2], ids=["window", "half"])
@pytest.mark.parametrize("size", [WINDOW + 1, WINDOW * 6 // 5, WINDOW * 10])
def test_a_prompt_over_the_window_is_no_verdict(ollama, unit, cuts_to, size):
    ollama.cuts_to = cuts_to
    verdict = ollama.grade(ollama.response_for(size, unit))
    assert (ollama.sizes[0], verdict.error.kind) == (size, "prompt_cut")
    assert "OLLAMA_CONTEXT_LENGTH" in verdict.error.message


@pytest.mark.parametrize("unit", UNITS.values(), ids=UNITS)
@pytest.mark.parametrize("tells", [True, False])
@pytest.mark.parametrize("size", [1020, 1024, 1026, 1536, WINDOW - 30, WINDOW - 1])
def test_a_whole_prompt_is_a_verdict_even_with_a_count_that_a_cut_would_give(
    ollama, unit, tells, size
):
    ollama.tells = tells
    assert ollama.grade(ollama.response_for(size, unit)).status == "met"
    assert ollama.sizes[0] == size


def test_neither_a_plain_cut_nor_a_plainly_whole_prompt_costs_a_second_request(ollama):
    for size in (700, 1900, 2400):
        ollama.grade(ollama.response_for(size))
        assert len(ollama.sizes) == 1


@pytest.mark.parametrize("tells", [True, False])
def test_a_cut_shows_behind_a_proxy_that_hides_ollama(ollama, tells):
    ollama.fingerprint, ollama.tells = None, tells
    assert ollama.grade(ollama.response_for(WINDOW + 100)).error.kind == "prompt_cut"


@pytest.mark.parametrize("unit", UNITS.values(), ids=UNITS)
def test_dense_text_is_caught_without_the_window_too(ollama, unit):
    ollama.tells = False
    assert ollama.grade(ollama.response_for(2 * WINDOW, unit)).error.kind == "prompt_cut"


def test_a_reply_that_outgrew_the_window_lost_the_instructions(ollama):
    response = ollama.response_for(WINDOW - 50)
    ollama.written = 51
    assert ollama.grade(response).status == "met"
    ollama.written = 52
    assert "2,050 tokens, and its window is 2,048" in ollama.grade(response).error.message


@pytest.mark.parametrize("unit", UNITS.values(), ids=UNITS)
@pytest.mark.parametrize(("size", "kind"), [(WINDOW - 10, "prompt_cut"), (WINDOW - 300, None)])
def test_asking_again_must_not_push_the_judged_text_out(ollama, unit, size, kind):
    response = ollama.response_for(size, unit)
    ollama.replies = ["I would rather not say."]
    verdict = ollama.grade(response)
    assert (verdict.error and verdict.error.kind) == kind


@pytest.mark.filterwarnings("ignore:.*`ReadOnly` qualifier")
def test_litellms_own_route_to_ollama_is_checked_too(ollama):
    route = {"model": "ollama_chat/tiny", "base_url": ollama.url, "options": {"backend": "litellm"}}
    assert ollama.grade(ollama.response_for(1500), **route).status == "met"
    assert ollama.grade(ollama.response_for(WINDOW + 1), **route).error.kind == "prompt_cut"


def test_a_count_below_our_lower_bound_is_a_cut_on_any_server(fake):
    fake.script = lambda _: FakeReply(input_tokens=3000)
    grade = fake.judge().grade("gardens grow slowly " * 1200, ["Says slowly"])
    assert grade.verdicts[0].error.kind == "prompt_cut"
    assert grade.usage.calls == len(fake.requests) == 2


def test_the_longer_prompt_goes_again_if_its_short_limit_is_rejected(fake):
    short = FakeReply(status=400, error="max_tokens must be greater than thinking.budget_tokens")
    fake.script = [FakeReply(input_tokens=3000), short, FakeReply(input_tokens=3024)]
    assert fake.judge().grade("gardens grow slowly " * 1200, ["Says slowly"]).passed
    assert [request.body.get("max_tokens") for request in fake.requests] == [None, 16, None]


def test_a_server_that_leaves_its_cached_tokens_out_has_cut_nothing(fake):
    fake.script = [FakeReply(input_tokens=3000), FakeReply(input_tokens=40)]
    assert fake.judge().grade("gardens grow slowly " * 1200, ["Says slowly"]).passed
