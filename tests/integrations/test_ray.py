"""One cluster on 127.0.0.1 serves all these tests, but for the one of `--ray local`."""

import asyncio
import json
import os
import signal
import sys
import time
from collections import Counter
from pathlib import Path

import pytest

from rubricjudge import InputError, Judge, RunStopped, load_grades, show
from rubricjudge.backends.budget import Reservation
from rubricjudge.integrations.ray import grade_dataset
from rubricjudge.model.run import RunState
from rubricjudge.runs.ray import hub
from rubricjudge.runs.ray.cluster import connected
from rubricjudge.testing import FakeReply

COMMAND = Path(sys.executable).with_name("rubricjudge")
# Enough batches for each worker to get some.
ROWS = [
    {"id": f"t{n}", "response": f"Reply {n}: {'red' * (n % 3)}", "rubric": ["Says red", "Says 1"]}
    for n in range(64)
]
CALLS = 2 * len(ROWS)


@pytest.fixture(scope="module")
def ray():
    with connected("local"):
        import ray

        yield ray


@pytest.fixture
def grade(run_host, fake, write_jsonl):
    def run(*flags, rows=ROWS):
        judge = ("--model", "fake", "--base-url", fake.url, "--concurrency", 4)
        return run_host(COMMAND, "grade", write_jsonl(rows), *judge, "--json", *flags)

    return run


def on(ray):
    return "--ray", ray.get_runtime_context().gcs_address


def callers_of(fake):
    """The processes of this test's cluster that are connected to the fake."""
    import psutil  # Ray brings it.

    port, callers = int(fake.url.split(":")[-1].split("/")[0]), []
    for process in psutil.Process().children(recursive=True):
        try:
            if any(each.raddr and each.raddr.port == port for each in process.net_connections()):
                callers.append(process.pid)
        except psutil.Error:
            continue
    return callers


def test_a_killed_worker_changes_no_grade(ray, grade, fake, secret, tmp_path):
    alone = grade("-o", "alone.jsonl", "--no-cache")
    fake.requests.clear()
    killed = []

    def kill_a_worker(request):
        if request.number == CALLS // 3:
            killed.append(callers_of(fake)[0])
            os.kill(killed[0], signal.SIGKILL)

    fake.script, fake.latency, fake.peak_in_flight = kill_a_worker, 0.1, 0
    ran = grade("-o", "ray.jsonl", *on(ray))

    assert ran.returncode == 0, ran.stderr
    assert killed
    assert (tmp_path / "ray.jsonl").read_bytes() == (tmp_path / "alone.jsonl").read_bytes()
    summary, expected = json.loads(ran.stdout), json.loads(alone.stdout)
    assert {**summary, "run": None} == {**expected, "run": None}
    assert summary["run"]["calls"] >= CALLS
    assert CALLS <= len(fake.requests) <= CALLS + 2 * 4
    assert fake.peak_in_flight <= 4
    assert {each.headers["Authorization"] for each in fake.requests} == {f"Bearer {secret}"}
    logs = Path(ray._private.worker._global_node.get_logs_dir_path())
    written = [file.read_bytes() for file in logs.rglob("*") if file.is_file()]
    assert written
    assert not any(secret.encode() in text for text in written)
    assert secret not in ran.stdout + ran.stderr

    fake.requests.clear()
    assert json.loads(grade().stdout)["run"]["from_cache"] == CALLS
    assert not fake.requests


def test_a_refused_key_stops_every_worker(ray, grade, fake, tmp_path):
    fake.script = lambda request: FakeReply(status=401) if request.number > 10 else None
    ran = grade("-o", "grades.jsonl", *on(ray))

    assert ran.returncode == 3, ran.stderr
    assert ran.stderr.count("the run stopped") == 1
    assert json.loads(ran.stdout)["run"]["calls"] == 10
    assert len(fake.requests) < CALLS // 2
    assert [each.id for each in load_grades(tmp_path / "grades.jsonl")] == [r["id"] for r in ROWS]


def test_a_dataset_of_grades_under_one_rate_limit(ray, fake, tmp_path):
    arrivals = []
    fake.script = lambda _: arrivals.append(time.monotonic())
    judge = fake.judge(concurrency=4, cache=tmp_path, options={"requests_per_minute": 900})
    rows = [{"answer": row["response"], "topic": n} for n, row in enumerate(ROWS)]
    graded = grade_dataset(
        ray.data.from_items(rows), judge, rubric=ROWS[0]["rubric"], columns={"response": "answer"}
    )

    # A lower bound, which a slow machine can't break.
    assert arrivals[-1] - arrivals[0] > 0.7 * CALLS * 60 / 900
    expected = judge.grade_many(ROWS)
    assert len(fake.requests) == CALLS
    found = graded.take_all()
    assert [row["id"] for row in found] == [str(n + 1) for n in range(len(ROWS))]
    assert [row["score"] for row in found] == [each.score for each in expected]
    assert json.loads(found[5]["grade"])["task"]["metadata"] == {"topic": 5}
    assert str(graded.schema().base_schema.field("cost").type) == "double"


def test_a_dataset_is_checked_first_and_a_stop_is_raised(ray, fake):
    with pytest.raises(InputError, match=r"row 64.*used twice"):
        grade_dataset(ray.data.from_items([*ROWS, ROWS[0]]), fake.judge())
    assert not fake.requests
    fake.script = lambda _: FakeReply(status=401)
    with pytest.raises(RunStopped):
        grade_dataset(ray.data.from_items(ROWS[:2]), fake.judge())


def test_a_local_cluster_reads_the_cache_and_the_prompt(grade, fake, tmp_path):
    prompt = tmp_path / "prompt.txt"
    prompt.write_bytes((Path(__file__).parents[2] / "prompts" / "judge.txt").read_bytes())
    flags = ("--judge-prompt", "prompt.txt", "--cache-dir", "cache")
    assert grade(*flags, rows=ROWS[:3]).returncode == 0
    ran = grade(*flags, "--ray", "local", rows=ROWS[:4])

    assert ran.returncode == 0, ran.stderr
    assert "This run: 2 calls" in ran.stderr
    assert len(fake.requests) == 8


def test_ray_client_is_refused():
    with pytest.raises(InputError, match="Ray Client"), connected("ray://127.0.0.1:1"):
        pass


def test_a_missing_extra_gives_the_install_command(cli, fake, write_jsonl, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    ran = cli("grade", write_jsonl(ROWS), "--model", "m", "--base-url", fake.url, "--ray", "local")
    assert (ran.code, 'pip install ".[ray]"' in ran.err) == (2, True)


@pytest.mark.parametrize(
    "flags",
    ["--panel b --panel c", "--samples 3 --escalate-to b --confidence 0.9"],
    ids=["panel", "cascade"],
)
def test_a_panel_or_cascade_grades_as_it_does_alone(ray, grade, fake, tmp_path, flags):
    # Whichever sample is asked first about "Says 1" disagrees, so a cascade passes that on.
    seen = set()

    def waver(request):
        if request.model == "fake" and "Says 1" in request.text and request.text not in seen:
            seen.add(request.text)
            return FakeReply(json.dumps({"verdict": "unmet" if "1" in request.response else "met"}))
        return None

    fake.script = waver
    ran = grade(*flags.split(), "-o", "ray.jsonl", *on(ray))
    assert ran.returncode == 0, ran.stderr
    models = Counter(request.model for request in fake.requests)
    is_panel = "--panel" in flags
    assert models == (
        dict.fromkeys(["fake", "b", "c"], CALLS)
        if is_panel
        else {"fake": 3 * CALLS, "b": len(ROWS)}
    )
    assert fake.peak_in_flight <= 4 * len(models)
    again = grade(*flags.split(), "-o", "alone.jsonl")
    assert json.loads(again.stdout)["run"]["calls"] == 0
    assert (tmp_path / "ray.jsonl").read_bytes() == (tmp_path / "alone.jsonl").read_bytes()


def test_one_budget_holds_for_all_workers_and_models(ray, grade, fake):
    fake.script, fake.latency = lambda _: FakeReply(input_tokens=1000, output_tokens=100), 0.02
    flags = ("--model", "gpt-4o", "--panel", "gpt-4.1", "--param", "max_tokens=100")
    ran = grade(*flags, "--max-cost", 0.2, *on(ray))
    spent = sum({"gpt-4o": 0.0035, "gpt-4.1": 0.0028}[each.model] for each in fake.requests)
    assert (ran.returncode, "raise --max-cost" in ran.stderr) == (3, True), ran.stderr
    assert 0.18 < spent <= 0.2
    assert json.loads(ran.stdout)["run"]["cost"] == pytest.approx(spent)
    assert grade(*flags, "--max-cost", 1, *on(ray)).returncode == 0
    assert len(fake.requests) == 2 * CALLS


def test_a_dead_workers_reservations_are_charged_and_do_not_block_the_rest(fake, monkeypatch):
    async def reserve_twice():
        shared = hub.Hub(hub.WorkerConfig.of(fake.judge(model="gpt-4o", options=limit).config))
        await shared.report("dead", hub.Account.of(RunState()))
        assert await shared.reserve(0, "dead", Reservation(cost=0.3, held=0.9)) == (1, None)
        assert await shared.reserve(0, "live", Reservation(cost=0.5, held=0.5)) == (None, None)
        monkeypatch.setattr(hub, "monotonic", lambda: time.monotonic() + 60)
        await shared.report("live", hub.Account.of(RunState()))
        assert await shared.reserve(0, "live", Reservation(cost=0.5, held=0.5)) == (2, None)
        await shared.settle("live", 2, 0.5)
        return await shared.reserve(0, "live", Reservation(cost=0.3, held=0.3))

    limit = {"max_cost": 1}
    ticket, stopped = asyncio.run(reserve_twice())
    assert (ticket, stopped.kind) == (None, "budget")


def test_the_calls_behind_verdicts_and_errors_reach_the_drivers_cache(ray, grade, fake, tmp_path):
    fake.script = [FakeReply(refusal="No.")]
    grade("-o", tmp_path / "g.jsonl", "--cache-dir", tmp_path / "c", "--limit", 3, *on(ray))
    shown = [show(each, cache=tmp_path / "c") for each in load_grades(tmp_path / "g.jsonl")]
    calls = [call for each in shown for verdict in each.verdicts for call in verdict.calls]
    assert sorted(call.reply.finish for call in calls) == ["refusal", *["stop"] * 5]


def test_a_function_travels_to_the_workers(ray):
    judge = Judge.from_function(lambda messages: '{"verdict": "met"}', name="ours")
    graded = grade_dataset(ray.data.from_items(ROWS[:3]), judge)
    assert [row["score"] for row in graded.take_all()] == [1, 1, 1]
