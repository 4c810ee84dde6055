"""The command line against the real servers.

The model is too small to judge well, so no test asks whether a verdict is right.
"""

import json
import math
import subprocess
import sys

import pytest

from rubricjudge import load_grades, show
from rubricjudge.backends.calls import Endpoint, Request
from rubricjudge.backends.client import Client
from rubricjudge.backends.loop import submit
from rubricjudge.judging.prompting.reply import reply_schema
from rubricjudge.model.run import RunState
from tests.servers.processes import MODEL, PATIENCE, WINDOW, LlamaCpp, wait_until

# The penalty ends the loops that a tiny model falls into, whatever the processor's rounding.
PARAMS = {"temperature": 0, "frequency_penalty": 0.5, "max_tokens": 150}
# Where our schema isn't under test, this one keeps replies short, whatever the model writes.
SHORT_REPLY = {
    "type": "object",
    "properties": {
        "reason": {"type": "string", "minLength": 30, "maxLength": 30},
        "verdict": {"enum": ["met", "unmet"]},
    },
    "required": ["reason", "verdict"],
    "additionalProperties": False,
}
CAPITALS = {"France": "Paris", "Italy": "Rome", "Spain": "Madrid", "Japan": "Tokyo"}
# The length of our prompt for `task()`, to within a few tokens. A test below checks it.
BARE_PROMPT = 490


def task(country="France", tokens=BARE_PROMPT):
    """A task whose prompt is about `tokens` long. The padding is one token a word."""
    padding = " note" * (tokens - BARE_PROMPT)
    return {
        "id": country,
        "prompt": f"Notes:{padding}\n\nWhat is the capital of {country}?",
        "response": f"It is {CAPITALS[country]}.",
        "rubric": [f"Names {CAPITALS[country]}"],
    }


@pytest.fixture
def command(server, write_jsonl, tmp_path):
    def arguments(tasks, concurrency=1, own_schema=False):
        short = {"type": "json_schema", "json_schema": {"name": "Short", "schema": SHORT_REPLY}}
        params = PARAMS if own_schema else {**PARAMS, "response_format": short}
        return [
            *("grade", write_jsonl(tasks), "--output", tmp_path / "grades.jsonl"),
            *("--model", MODEL, "--base-url", server.url, "--concurrency", str(concurrency)),
            *(f"--param={name}={json.dumps(value)}" for name, value in params.items()),
        ]

    return arguments


def is_judged(grade):
    return all(verdict.status in ("met", "unmet") for verdict in grade.verdicts)


def assert_is_error(grade, *kinds):
    (verdict,) = grade.verdicts
    assert verdict.status == "error"
    assert verdict.error.kind in kinds
    assert (grade.score, grade.passed, grade.bounds) == (None, None, (0, 1))


def test_a_task_is_graded_and_then_served_from_the_cache(server, command, cli):
    arguments = command([{**task(), "rubric": ["Names Paris", "Is in English"]}], own_schema=True)
    ran = cli(*arguments)
    assert ran.code == 0, ran.err
    (grade,) = load_grades("grades.jsonl")
    assert is_judged(grade)
    assert grade.score == sum(verdict.value for verdict in grade.verdicts) / 2
    assert grade.usage.input_tokens > BARE_PROMPT and grade.usage.output_tokens > 0

    server.kill()
    assert cli(*arguments).code == 0
    assert load_grades("grades.jsonl") == [grade]


def say_hello(server, many, **params):
    """The prompt names neither JSON nor these labels, so only the schema can produce them."""
    schema = reply_schema(("quartz", "zebra"), many)
    client = Client(Endpoint(MODEL, server.url, params=PARAMS | params))
    request = Request([{"role": "user", "content": "Say hello."}], schema, as_given=True)
    return submit(client.ask(request, str, RunState())).result(PATIENCE).value


def test_the_server_enforces_our_schema(server):
    answer = json.loads(say_hello(server, many=False))
    assert list(answer) == ["reason", "evidence", "verdict"]  # It reasons, then decides.
    assert answer["verdict"] in ("quartz", "zebra")
    assert len(answer["evidence"]) <= 3


def test_the_server_enforces_our_nested_schema_for_several_criteria(server):
    """Only the reply's start is read, because this model would add verdicts for ever."""
    reply = "".join(say_hello(server, many=True, max_tokens=30).split())
    assert reply.startswith(('{"verdicts":[{"id":"', '{"verdicts":[]'))


def test_a_whole_prompt_that_nearly_fills_the_window_is_a_verdict(command, cli):
    tokens = WINDOW - 80
    ran = cli(*command([task(tokens=tokens)]))
    assert ran.code == 0, ran.err
    (grade,) = load_grades("grades.jsonl")
    assert is_judged(grade)
    measured = grade.usage.input_tokens / grade.usage.calls
    assert measured == pytest.approx(tokens, abs=10), "if our prompt changed, update BARE_PROMPT"


def test_a_prompt_that_leaves_no_room_for_the_reply_is_an_error(command, cli):
    """To go on writing, Ollama drops the prompt's start, and still reports a normal finish."""
    ran = cli(*command([task(tokens=WINDOW - 8)]))
    assert ran.code == 3, ran.out
    (grade,) = load_grades("grades.jsonl")
    assert_is_error(grade, "prompt_cut", "context_overflow", "truncated")


@pytest.mark.parametrize("tokens", [WINDOW + 100, WINDOW * 5], ids=["just over", "far over"])
def test_a_prompt_over_the_window_is_an_error(server, command, cli, tokens):
    ran = cli(*command([task(tokens=tokens), task("Italy")]))
    assert ran.code == 3, ran.out
    too_long, short = load_grades("grades.jsonl")
    assert_is_error(too_long, server.overflow_kind)
    assert is_judged(short)


@pytest.mark.parametrize("digits", [WINDOW - 400, WINDOW - 150], ids=["fits", "over"])
def test_a_chat_over_the_window_is_an_error_though_its_last_turn_fits(server, digits):
    """Ollama drops early turns whole. Digits are a token each, so counting words can't tell."""
    turns = [("user", "7" * digits), ("assistant", "Noted."), ("user", "Repeat:" + " note" * 200)]
    request = Request([{"role": role, "content": text} for role, text in turns], as_given=True)
    client = Client(Endpoint(MODEL, server.url, params={**PARAMS, "max_tokens": 5}))
    error = submit(client.ask(request, str, RunState())).exception(PATIENCE)
    assert (error and error.fault.kind) == (server.overflow_kind if digits > WINDOW - 200 else None)


def test_prompts_that_fit_alone_but_not_together_are_all_graded(server, command, cli):
    if not isinstance(server, LlamaCpp):
        pytest.skip("only llama.cpp shares one window among parallel requests")
    ran = cli(*command([task(country) for country in CAPITALS], concurrency=4))
    assert server.logged("Context size has been exceeded"), "the shared window never filled"
    assert ran.code == 0, ran.err
    assert all(map(is_judged, load_grades("grades.jsonl")))


def test_a_run_whose_server_is_killed_stops_and_then_resumes(server, command, cli, tmp_path):
    # The default retries would wait half a minute for the server to come back.
    arguments = [*command([task(country) for country in CAPITALS]), "--retries", "2"]
    code, said = run_and_kill(server, arguments, after_answers=2)
    assert code == 3
    assert f"can't connect to {MODEL} at {server.url}; start the server" in " ".join(said.split())
    assert "Traceback" not in said
    (written,) = tmp_path.glob("grades*.jsonl")
    stopped = load_grades(written)
    kept = [grade for grade in stopped if is_judged(grade)]
    missing = [grade for grade in stopped if not is_judged(grade)]
    assert kept and missing
    for grade in missing:
        assert_is_error(grade, "unreachable", "connection")

    server.start()
    before = server.answers()
    assert cli(*arguments).code == 0
    resumed = {grade.id: grade for grade in load_grades("grades.jsonl")}
    assert list(resumed) == list(CAPITALS) and all(map(is_judged, resumed.values()))
    assert [resumed[grade.id] for grade in kept] == kept
    needed = sum(resumed[grade.id].usage.calls for grade in missing)
    wait_until(lambda: server.answers() >= before + needed, "the server to write its log")
    assert server.answers() == before + needed


def run_and_kill(server, arguments, after_answers):
    """Run the command in a process of its own. Returns its exit code and its errors' text."""
    program = [sys.executable, "-c", "from rubricjudge.cli.main import main; main()"]
    enough = server.answers() + after_answers
    with subprocess.Popen([*program, *arguments], stderr=subprocess.PIPE, text=True) as run:
        try:
            wait_until(lambda: server.answers() >= enough or run.poll() is not None, "answers")
            server.kill()
            _, said = run.communicate(timeout=PATIENCE)
        finally:
            run.kill()
    return run.returncode, said


@pytest.fixture
def verdict_only(server, write_jsonl):
    flags = ["--model", MODEL, "--base-url", server.url, "--concurrency=1", "--verdict-only"]
    return lambda tasks: ["grade", write_jsonl(tasks), "--output=grades.jsonl", *flags]


def test_a_verdict_only_probability_is_that_of_the_servers_tokens(verdict_only, cli):
    ran = cli(*verdict_only([task()]))
    assert ran.code == 0, ran.err
    (grade,) = load_grades("grades.jsonl")
    reply = show(grade).verdicts[0].calls[0].reply
    assert (len(reply.logprobs), reply.output_tokens) == (20, 1)
    yes, no = (
        sum(math.exp(log) for token, log in reply.logprobs if token.strip().lower() == word)
        for word in ("yes", "no")
    )
    assert 0 < grade.verdicts[0].probability < 1
    assert grade.verdicts[0].probability == pytest.approx(yes / (yes + no), abs=1e-3)


@pytest.mark.parametrize("tokens", [WINDOW + 100, WINDOW * 5], ids=["just over", "far over"])
def test_a_verdict_only_prompt_over_the_window_is_an_error(server, verdict_only, cli, tokens):
    """Just over it, Ollama drops the first turns, which hold our instructions."""
    ran = cli(*verdict_only([task(tokens=tokens), task("Italy")]))
    assert ran.code == 3, ran.out
    too_long, short = load_grades("grades.jsonl")
    assert_is_error(too_long, server.overflow_kind)
    assert is_judged(short)
