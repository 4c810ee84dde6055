import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from benchmarks.workload import prose
from rubricjudge.backends.batch.anthropic import AnthropicBatches
from rubricjudge.backends.batch.api import BatchApi
from rubricjudge.backends.batch.openai import OpenAIBatches
from rubricjudge.runs.batch import submitter
from tests import ROOT
from tests.fake_batches import FakeBatches, Job, question

GPT, CLAUDE, KEY = "gpt-4o", "claude-sonnet-4-5", "sk-very-secret-key"
both = pytest.mark.parametrize("model", [GPT, CLAUDE])
RUBRIC = ["Says red", "Says blue", "Says green"]
# The server that the stored journals were made with. It is part of their cache keys.
STORED_URL = "http://127.0.0.1:35741/v1"


def task(id, response="red and blue", rubric=RUBRIC, **more):
    return {"id": id, "response": response, "rubric": rubric, **more}


@pytest.fixture
def provider(monkeypatch):
    monkeypatch.setattr(submitter, "FIRST_PAUSE", 0.01)
    monkeypatch.setattr(submitter, "GRACE_SECONDS", 0.02)
    with FakeBatches() as server:
        yield server
        server.shutdown()
    assert not server.problems


@pytest.fixture
def command(provider, write_jsonl):
    def words(model, tasks=None):
        source = write_jsonl(tasks or [task("a")])
        target = ["--model", model, "--base-url", provider.url, "--api-key", KEY]
        return ["grade", str(source), *target, "--json", "-o", "grades.jsonl"]

    return words


@pytest.fixture
def run(cli, command):
    return lambda model, *flags, tasks=None: cli(*command(model, tasks), "--batch", *flags)


@pytest.fixture
def interrupted(run, provider, monkeypatch):
    """Run until the first wait, and press Ctrl-C there."""

    def press(_):
        raise KeyboardInterrupt

    def until_waiting(*arguments, **more):
        provider.running = True
        with monkeypatch.context() as patch:
            patch.setattr(submitter, "sleep", press)
            ran = run(*arguments, **more)
        provider.running = False
        return ran

    return until_waiting


def verdicts(field="status"):
    lines = Path("grades.jsonl").read_text(encoding="utf-8").split("\n")[:-1]
    return [verdict.get(field) for line in lines for verdict in json.loads(line)["verdicts"]]


def cache_folder():
    return Path(os.environ["RUBRICJUDGE_CACHE_DIR"])


@pytest.mark.parametrize(("model", "live_price"), [(GPT, 0.011), (CLAUDE, 0.00885)])
def test_it_fills_the_live_cache_at_half_price(run, cli, command, provider, model, live_price):
    tasks = [task("a"), task("same"), task("empty", "")]
    ran = run(model, tasks=tasks)
    assert (ran.code, len(provider.bodies)) == (0, 3), ran.err
    assert verdicts()[:6] == ["met", "met", "unmet"] * 2
    assert ran.json["run"]["cost"] == pytest.approx(3 * live_price / 2)
    assert ran.json["run"]["from_cache"] == 0
    live = cli(*command(model, tasks))
    assert (live.code, live.json["run"]["calls"]) == (0, 0)


@pytest.mark.parametrize(
    ("model", "variable"), [("openai/gpt-4o", "OPENAI"), (CLAUDE, "ANTHROPIC")]
)
def test_a_route_finds_its_key_and_server(cli, provider, write_jsonl, monkeypatch, model, variable):
    monkeypatch.setenv(f"{variable}_BASE_URL", provider.url)
    monkeypatch.setenv(f"{variable}_API_KEY", KEY)
    ran = cli("grade", write_jsonl([task("a")]), "--model", model, "--batch")
    assert ran.code == 0
    assert provider.bodies[0]["model"] == model.removeprefix("openai/")
    assert {key.removeprefix("Bearer ") for key in provider.keys} == {KEY}


@pytest.mark.parametrize(
    ("model", "thinking"), [(CLAUDE, "enabled"), ("claude-opus-4-7", "adaptive")]
)
def test_claude_gets_effort_schema_and_markers(run, provider, model, thinking):
    tasks = [task("a", prompt="context " * 1500)]
    assert run(model, "--reasoning-effort", "low", tasks=tasks).code == 0
    body = provider.bodies[0]
    assert body["thinking"]["type"] == thinking
    assert body["output_config"]["format"]["type"] == "json_schema"
    assert "cache_control" in body["messages"][0]["content"][0]


def test_samples_and_shared_calls(run, provider):
    assert run(GPT, "--samples", 3, "--criteria-per-call", 2).code == 0
    assert [len(question(body).criteria) for body in provider.bodies] == [2, 1] * 3
    assert [len(votes) for votes in verdicts("votes")] == [3, 3, 3]


@pytest.mark.parametrize(("model", "api"), [(GPT, OpenAIBatches), (CLAUDE, AnthropicBatches)])
def test_it_splits_by_rows_and_bytes(run, provider, monkeypatch, model, api):
    monkeypatch.setattr(api, "most_rows", 2)
    assert run(model).code == 0
    monkeypatch.setattr(api, "most_bytes", len(json.dumps(provider.bodies[0])) + 200)
    assert run(model, tasks=[task("b", "red"), task("c", "red" * 999)]).code == 3
    assert [len(job.rows) for job in provider.jobs] == [2, 1, 1, 1, 1]
    assert verdicts("error")[-1]["kind"] == "context_overflow"


def test_a_full_queue_gets_smaller_batches(run, provider):
    provider.queue_limit = 1
    assert (run(GPT).code, len(provider.bodies)) == (0, 3)


@both
@pytest.mark.parametrize("fate", ["expired", "error", "length", "no\u2028JSON"])
def test_only_the_failed_row_is_retried(run, provider, model, fate):
    provider.script = lambda body, nth: (
        fate if nth == 0 and "Says red" in question(body).criteria.values() else None
    )
    ran = run(model)
    assert (ran.code, verdicts()) == (0, ["met", "met", "unmet"])
    assert [len(job.rows) for job in provider.jobs] == [3, 1]
    assert ran.json["usage"]["cost"] == pytest.approx(ran.json["run"]["cost"])


@both
@pytest.mark.parametrize(
    ("fate", "kind", "rounds"),
    [
        ("expired", "server", 3),
        ("junk", "invalid_reply", 3),
        ("length", "truncated", 2),
        ("refusal", "refusal", 1),
        ("invalid", "context_overflow", 1),
    ],
)
def test_a_lasting_failure_is_an_error_not_a_live_call(run, provider, model, fate, kind, rounds):
    provider.script = lambda body, nth: fate
    assert (run(model).code, len(provider.jobs)) == (3, rounds)
    assert [error["kind"] for error in verdicts("error")] == [kind] * 3


@both
def test_an_edited_input_and_a_cleared_cache_resume(run, cli, interrupted, provider, model):
    ran = interrupted(model, "--criteria-per-call", "all")
    assert ran.code == 130
    assert "go on running" in ran.err
    assert cli("cache", "clear").code == 0
    edited = [task("renamed", rubric=["Says pink", "Says green", "Says red"])]
    assert run(model, "--criteria-per-call", "all", tasks=edited).code == 0
    assert verdicts() == ["unmet", "unmet", "met"]
    assert run(model, "--criteria-per-call", "all").code == 0
    assert [len(question(body).criteria) for body in provider.bodies] == [3, 1]


@both
@pytest.mark.parametrize("fate", ["unanswered", "lost", 500, 429])
def test_a_doubtful_creation_is_paid_for_once(run, provider, model, fate):
    provider.on_create = [fate]
    assert (run(model).code, len(provider.jobs)) == (0, 1)


@both
def test_a_strangers_batch_is_not_taken_for_ours(run, interrupted, provider, model):
    provider.on_create = ["unanswered"]
    interrupted(model)
    rows = {f"other-{id}": body for id, body in provider.jobs[0].rows.items()}
    provider.jobs.append(Job("batch_other", rows, "file-other"))
    assert (run(model).code, len(provider.jobs)) == (0, 2)


@both
@pytest.mark.parametrize("fate", [None, "lost"])
def test_a_batch_that_another_key_cannot_see_stops_the_run(run, interrupted, provider, model, fate):
    provider.on_create = [fate]
    interrupted(model)
    provider.jobs.clear()
    ran = run(model, "--api-key", "sk-another-account")
    assert (ran.code, provider.jobs) == (3, [])
    assert "batches.db" in ran.err


@both
def test_a_refused_key_stops_and_shows_nowhere(run, interrupted, provider, model):
    provider.on_create = [401]
    ran = run(model)
    assert (ran.code, verdicts("error")[0]["kind"]) == (3, "auth")
    interrupted(model)
    stored = b"".join(file.read_bytes() for file in cache_folder().iterdir())
    assert KEY not in ran.out + ran.err + stored.decode("latin-1")


def test_two_processes_and_a_kill_submit_once(run, command, provider):
    provider.running = True
    program = "from rubricjudge.cli.main import main; main()"
    words = [sys.executable, "-c", program, *command(GPT), "--batch"]
    with (
        subprocess.Popen(words, stderr=subprocess.PIPE) as one,
        subprocess.Popen(words, stderr=subprocess.PIPE) as other,
    ):
        waited = [any(b"has done" in line for line in each.stderr) for each in (one, other)]
        one.kill()
        other.kill()
    provider.running = False
    assert (waited, run(GPT).code, len(provider.jobs)) == ([True, True], 0, 1)


@pytest.mark.parametrize("is_confirmed", [True, False])
@pytest.mark.parametrize(("model", "name"), [(GPT, "openai"), (CLAUDE, "anthropic")])
def test_a_batch_in_a_format_1_journal_is_collected(
    run, interrupted, provider, monkeypatch, model, name, is_confirmed
):
    init = BatchApi.__init__

    def at_the_fake(api, endpoint, model, url):
        root = provider.url if url.endswith("/v1") else provider.url.removesuffix("/v1")
        init(api, endpoint, model, root)

    monkeypatch.setattr(BatchApi, "__init__", at_the_fake)
    interrupted(model, "--base-url", STORED_URL)  # Gives the provider the same questions.
    (cache_folder() / "batches.db").unlink()
    with closing(sqlite3.connect(cache_folder() / "batches.db")) as journal:
        journal.executescript((ROOT / f"tests/stored/format-1/batches-{name}.sql").read_text())
        if not is_confirmed:
            journal.executescript("UPDATE batches SET id = NULL")
        ids = [id for [id] in journal.execute("SELECT id FROM calls ORDER BY id")]
    provider.jobs[0].rows = dict(zip(ids, provider.bodies, strict=True))
    provider.requests.clear()
    assert (run(model, "--base-url", STORED_URL).code, verdicts()) == (0, ["met", "met", "unmet"])
    assert {request.method for request in provider.requests} == {"GET"}


@pytest.mark.parametrize(("model", "sdk"), [(GPT, "openai"), (CLAUDE, "anthropic")])
def test_an_sdk_is_imported_only_to_make_a_request(command, model, sdk, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    program = (
        "import atexit, sys; from rubricjudge.cli.main import main; "
        "atexit.register(lambda: print(*{'openai', 'anthropic'} & set(sys.modules))); main()"
    )

    def imported(*words):
        ran = subprocess.run([sys.executable, "-c", program, *words], capture_output=True)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout.decode().splitlines()[-1]

    grade = [*command(model), "--batch"]
    assert [imported("grade", "--help"), imported(*grade, "--dry-run")] == ["", ""]
    assert imported(*grade) == sdk
    assert [imported(*grade), imported("score", "grades.jsonl")] == ["", ""]


def test_a_newer_journal_is_refused(run, provider):
    cache_folder().mkdir()
    with closing(sqlite3.connect(cache_folder() / "batches.db")) as journal:
        journal.execute("PRAGMA user_version = 2")
    assert (run(GPT).code, provider.jobs) == (2, [])


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--model", "gemini/gemini-2.5-flash"], "is neither"),
        ([], "embedded"),
        (["--model", GPT, "--no-cache"], "--no-cache"),
        (["--model", GPT, "--stop-early"], "--stop-early"),
    ],
)
def test_refusals(cli, provider, write_jsonl, monkeypatch, flags, said):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("GEMINI_API_BASE", provider.url)
    ran = cli("grade", write_jsonl([task("a")]), "--batch", *flags)
    assert (ran.code, provider.keys) == (2, set())
    assert said in ran.err


def test_clbench_eval(cli, provider, write_jsonl):
    row = {"messages": [{"role": "user", "content": "?"}], "model_output": "red", "rubrics": RUBRIC}
    flags = ["--input", write_jsonl([row]), "--output", "out.jsonl", "--base-url", provider.url]
    assert cli("clbench", "eval", *flags, "--batch").code == 0
    assert json.loads(Path("out.jsonl").read_text())["requirement_status"] == ["yes", "no", "no"]
    assert provider.bodies[0]["reasoning_effort"] == "low"


def test_a_dry_run_is_half_price_and_sends_nothing(run, cli, command, provider):
    live = cli(*command(GPT), "--dry-run").json["cost"]
    assert run(GPT, "--dry-run").json["cost"] == [end / 2 for end in live]
    assert not provider.keys


@pytest.mark.parametrize(("limit", "code", "sent"), [(0.0001, 3, 0), (0.015, 3, 2), (0.03, 0, 3)])
def test_max_cost_is_checked_before_submitting(run, provider, limit, code, sent):
    ran = run(GPT, "--max-cost", limit, "--param", "max_tokens=500")
    assert (ran.code, len(provider.bodies)) == (code, sent)
    assert ran.json["run"]["cost"] <= limit
    assert code == 0 or verdicts("error")[-1]["kind"] == "budget"


def test_stdin_is_read_whole(provider, command):
    words = command(GPT)[2:-2]
    program = "from rubricjudge.cli.main import main; main()"
    ran = subprocess.run(
        [sys.executable, "-c", program, "grade", "-", *words, "--batch"],
        input=json.dumps(task("a")).encode(),
        capture_output=True,
    )
    assert (ran.returncode, json.loads(ran.stdout)["passed"]) == (0, False)


@both
def test_a_condition_takes_a_round_of_its_own(run, model):
    rubric = [{"text": "Says blue", "when": "Says red"}, {"text": "Says red", "when": "Says green"}]
    ran = run(model, tasks=[task("a", rubric=rubric)])
    assert (ran.code, ran.json["usage"]["calls"]) == (0, 3)
    assert (ran.json["verdicts"]["met"], ran.json["verdicts"]["not_applicable"]) == (1, 1)


LONG = task("long", prompt="Some rule. " * 2000, rubric=[f"Says {n}" for n in range(17)])


@pytest.mark.parametrize("model", [CLAUDE, "claude-sonnet-5", "claude-sonnet-5-5"])
def test_no_effort_is_the_same_in_a_batch_as_live(run, provider, fake, model):
    options = {"backend": "litellm"}
    live = fake.judge(model=model, api_key=KEY, reasoning_effort="none", options=options)
    live.grade("red", RUBRIC[:1])
    assert run(model, "--reasoning-effort", "none").code == 0
    assert provider.bodies[0].get("thinking") == fake.requests[0].body.get("thinking")
    assert ("thinking" in provider.bodies[0]) == (model != CLAUDE)


def test_a_model_that_always_thinks_refuses_no_effort(run, provider):
    ran = run("claude-opus-5-5", "--reasoning-effort", "none")
    assert (ran.code, provider.jobs) == (2, []) and "--reasoning-effort low" in ran.err


def test_a_model_without_chat_completions_is_refused(cli, write_jsonl):
    ran = cli("grade", write_jsonl([task("a")]), "--model", "gpt-5.5-pro", "--batch", "--dry-run")
    assert ran.code == 2 and "Responses API; leave out --batch" in ran.err


def test_one_row_writes_a_prefix_for_an_hour_and_the_rest_follow(run, provider):
    ran = run(CLAUDE, tasks=[LONG])
    assert ran.code == 0 and "More requests will follow" in ran.err
    assert [len(job.rows) for job in provider.jobs] == [1, 16]
    assert ['"ttl": "1h"' in json.dumps(body) for body in provider.bodies] == [True] + [False] * 16


def test_an_interrupted_first_round_asks_nothing_twice(run, interrupted, provider):
    interrupted(CLAUDE, tasks=[LONG])
    assert (run(CLAUDE, tasks=[LONG]).code, len(provider.bodies)) == (0, 17)


def test_a_batch_whose_rows_miss_the_cache_says_so(run):
    assert "try without --batch" in run("gpt-5.4", tasks=[LONG]).err


def test_a_batch_without_a_prefix_cache_warns_before_it_is_sent(run, provider):
    said = run("gpt-4.1", tasks=[LONG]).err
    assert said.index("no prefix cache in batches") < said.index("Submitted")
    assert len(provider.jobs) == 1
    assert "no prefix cache" not in run("gpt-4.1").err


def long_task(id="a"):
    return task(id, prompt=prose(id, 20_000), rubric=[f"Says {n}" for n in range(6)])


def sizes(provider):
    return [len(job.rows) for job in provider.jobs]


def test_a_restart_remembers_the_row_that_writes_a_prefix(run, interrupted, provider):
    for _ in range(2):
        interrupted(CLAUDE, tasks=[long_task()])
    assert sizes(provider) == [1]
    assert run(CLAUDE, tasks=[long_task()]).code == 0
    assert sizes(provider) == [1, 5]


def test_a_row_that_expired_has_written_no_prefix(run, provider):
    provider.script = lambda body, nth: "expired" if nth == 0 else None
    assert run(CLAUDE, tasks=[long_task()]).code == 0
    assert sizes(provider) == [1, 1, 5]


@pytest.mark.parametrize("restarts", [0, 5])
def test_rows_wait_for_prefixes_twice_at_most(run, provider, monkeypatch, restarts):
    roles = ("user", "assistant")
    turns = [{"role": roles[n % 2], "content": prose(f"Turn {n}", 600)} for n in range(80)]
    tasks = [task(f"{n}", turns[n]["content"], prompt=turns[:n]) for n in range(1, 80, 2)]
    wait, presses = submitter.BatchSubmitter.wait, list(range(restarts))

    def wait_then_press(self, names):
        wait(self, names)
        if presses:
            presses.pop()
            raise KeyboardInterrupt

    monkeypatch.setattr(submitter.BatchSubmitter, "wait", wait_then_press)
    assert any(run(CLAUDE, tasks=tasks).code == 0 for _ in range(1 + restarts))
    assert len(provider.jobs) == 3 and len(provider.bodies) == 120


@pytest.mark.parametrize(
    ("model", "part", "complaint", "rows"),
    [
        ("gpt-5.6", "prompt_cache_", "Unrecognized request argument: prompt_cache_key", [1, 6]),
        (CLAUDE, "cache_control", "cache_control: Extra inputs are not permitted", [1, 6]),
        (GPT, '"system"', "System role not supported", [6, 6]),
        (GPT, '"max_tokens"', "max_tokens is unsupported; use max_completion_tokens", [6, 6]),
    ],
)
def test_a_rejected_part_of_a_row_has_a_fallback(run, provider, model, part, complaint, rows):
    provider.script = lambda body, nth: {"message": complaint} if part in json.dumps(body) else None
    ran = run(model, "--param", "max_tokens=500", tasks=[long_task()])
    assert ran.code == 0 and ran.err.count("falling back") == 1
    assert sizes(provider) == rows


def test_a_batch_that_is_refused_for_its_markers_goes_again_without(run, provider, monkeypatch):
    create = provider._create

    def refusing(sent, *more):
        refusal = 400, {"error": {"message": "cache_control: Extra inputs are not permitted"}}
        return refusal if "cache_control" in json.dumps(sent) else create(sent, *more)

    monkeypatch.setattr(provider, "_create", refusing)
    assert run(CLAUDE, "--max-cost", "5", tasks=[long_task()]).code == 0
    assert sizes(provider) == [6]


def test_a_row_is_never_asked_to_stream(run, provider):
    provider.script = lambda body, nth: {"message": "This model only supports streaming"}
    assert run(GPT).code == 3 and len(provider.jobs) == 1
