import socket
from contextlib import ExitStack

import pytest

from rubricjudge import InputError, Judge, RunStopped, dry_run, show
from rubricjudge.backends import replicas
from rubricjudge.backends.calls import Failure
from rubricjudge.backends.client import Client
from rubricjudge.testing import FakeJudge, FakeReply

RUBRIC = ["Says red", "Says blue", "Says green"]


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(Client, "_pause", lambda *_: 0.001)


@pytest.fixture
def fakes():
    with ExitStack() as stack:
        yield [stack.enter_context(FakeJudge(latency=0.005)) for _ in range(3)]


@pytest.fixture
def dead():
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{ours.getsockname()[1]}/v1"


def judge(servers, **settings):
    return Judge("m", base_url=[getattr(each, "url", each) for each in servers], **settings)


def tasks(count, prompt=lambda n: "Hi"):
    return [{"prompt": prompt(n), "response": f"r{n}.", "rubric": RUBRIC} for n in range(count)]


def servers_with(fakes, text):
    return sum(any(text in request.text for request in fake.requests) for fake in fakes)


def test_a_tasks_calls_stay_together_and_every_server_works(fakes):
    judge(fakes).grade_many(tasks(30))
    assert {servers_with(fakes, f"r{n}.") for n in range(30)} == {1}
    # A server that is slow for a moment rightly gets less, so the shares needn't be equal.
    assert all(fake.requests for fake in fakes)


@pytest.mark.parametrize("words", [300, 3000])
def test_tasks_that_share_a_context_go_to_one_server(fakes, words):
    judge(fakes).grade_many(tasks(36, lambda n: f"doc{n % 6}. " * words + f"Question {n}"))
    assert {servers_with(fakes, f"doc{n}.") for n in range(6)} == {1}
    assert all(fake.requests for fake in fakes)


def test_a_context_that_every_task_shares_does_not_idle_the_others(fakes):
    judge(fakes).grade_many(tasks(120, lambda n: "policy " * 500))
    assert min(len(fake.requests) for fake in fakes) >= 30


def test_a_dead_server_is_passed_over_with_no_retry_and_is_named_once(fakes, dead, caplog):
    grades = judge([dead, *fakes[:2]], options={"retries": 0}).grade_many(tasks(20))
    assert all(grade.passed for grade in grades)
    [warning] = caplog.messages
    assert dead in warning


@pytest.mark.parametrize(
    "fault", [{"status": 500}, {"status": 404}, {"drop": True}, {"hang": True}]
)
def test_a_failing_server_is_passed_over(fakes, fault):
    fakes[0].script = lambda _: FakeReply(**fault)
    options = {"retries": 1, "timeout": 1 if "hang" in fault else 60}
    grades = judge(fakes[:2], concurrency=4, options=options).grade_many(tasks(40))
    assert all(grade.passed for grade in grades)
    assert len(fakes[0].requests) < 15


def test_a_server_that_comes_back_is_used_again(fakes, monkeypatch):
    monkeypatch.setattr(replicas, "_FIRST_REST", 1e-9)
    fakes[0].script = [FakeReply(status=503)] * 6
    assert all(grade.passed for grade in judge(fakes[:2], concurrency=4).grade_many(tasks(60)))
    assert len(fakes[0].requests) > 30


def test_one_tasks_failure_beside_a_dead_server_does_not_stop_the_run(fakes, dead):
    fakes[0].script = lambda sent: FakeReply(status=500) if "r7." in sent.text else None
    grades = judge([fakes[0], dead]).grade_many(tasks(10))
    assert [grade.verdicts[0].error.kind for grade in grades if not grade.passed] == ["server"]


def test_a_burst_of_failures_rests_a_server_once(fakes):
    group = replicas.Replicas(judge(fakes[:2]).config.endpoint(), lambda _: None)
    sent = [group.choose([], "task", []) for _ in range(20)]
    for replica in sent:
        group.report(replica, Failure("http", status=503), [])
    assert sent[0].rest == replicas._FIRST_REST


def test_with_all_dead_the_run_stops(dead):
    with pytest.raises(RunStopped, match="can't connect to m on 2 servers"):
        judge([dead, dead.replace("/v1", "/v2")]).grade_many(tasks(5))


def test_a_fault_names_its_server_and_no_servers_key(fakes):
    for fake in fakes:
        fake.script = lambda sent: FakeReply(status=400, error=f"bad {sent.path}")
    urls = [f"{fake.url}?key=secret-key-{n}" for n, fake in enumerate(fakes)]
    messages = [grade.verdicts[0].error.message for grade in judge(urls).grade_many(tasks(9))]
    assert all(any(fake.url in message for message in messages) for fake in fakes)
    assert "secret-key" not in "".join(messages)


def test_it_is_one_judge_in_the_cache_whichever_servers_are_listed(fakes):
    a, b, c = fakes
    first = judge([a, b]).grade_many(tasks(6))
    assert judge([b, a]).grade_many(tasks(6)) == first
    for listed in ([c, a], [b, c]):
        judge(listed).grade_many(tasks(6))
    for listed in ([a], [b]):
        grades = judge(listed).grade_many(tasks(6))
        assert show(grades[0], "c1").verdicts[0].calls[0].reply.model == "m"
    assert sum(len(fake.requests) for fake in fakes) == 6 * len(RUBRIC)


@pytest.mark.parametrize("alone", [0, 1])
def test_a_server_that_worked_alone_brings_its_verdicts_along(fakes, alone):
    Judge("m", base_url=fakes[alone].url).grade_many(tasks(4))
    judge(fakes[:2]).grade_many(tasks(4))
    assert sum(len(fake.requests) for fake in fakes) == 4 * len(RUBRIC)
    Judge("m", base_url=fakes[2].url).grade_many(tasks(4))
    assert len(fakes[2].requests) == 4 * len(RUBRIC)


def test_a_dry_run_joins_no_servers(fakes):
    a, b, _ = fakes
    judge([a]).grade_many(tasks(2))
    assert dry_run(judge([a, b]), tasks(2)).calls == (0, 0)
    judge([b]).grade_many(tasks(2))
    assert len(b.requests) == 2 * len(RUBRIC)


def test_a_judge_file_and_the_command_line_take_several(fakes, cli, write_jsonl):
    urls, file = [fake.url for fake in fakes], write_jsonl(tasks(9))
    judge(urls).save("judge.json")
    assert sorted(Judge.load("judge.json").config.base_url) == sorted(urls)
    assert cli("grade", file, "--model=m", "--base-url", ", ".join(urls)).code == 0
    assert all(fake.requests for fake in fakes)
    assert cli("grade", file, "--judge", "judge.json", "--json").json["run"]["from_cache"] == 27


@pytest.mark.parametrize("given", [[], ["http://a/v1", "b:8000"], ["http://a/v1", 3], 3])
def test_a_bad_list_is_refused(given):
    with pytest.raises(InputError, match=r"base.(url|URL)"):
        Judge("m", base_url=given)
