import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from rubricjudge import Criterion, Task, load_grades, summarize
from rubricjudge.testing import FakeReply

RUBRIC = ["Names apple", "Names pear", "Names plum", "Names fig"]
pytestmark = pytest.mark.filterwarnings("ignore:.*`ReadOnly` qualifier")


def context(name):
    return f"Manual {name}. " + "Some rule. " * 1000


def hold_first(fake, is_slow, until):
    """Keep a reply back for a while, and note which requests came meanwhile."""
    held = threading.Event()

    def script(request):
        if is_slow(request) and not held.is_set():
            held.set()
            threading.Timer(0.25, lambda: until.extend(fake.requests)).start()
            return FakeReply(delay=0.6)
        return None

    fake.script = script


def test_one_call_warms_a_context_while_other_contexts_go_on(fake):
    judge, meanwhile = fake.judge(), []
    judge.grade("x", ["Names x"])
    fake.requests.clear()
    hold_first(fake, lambda request: "Manual A" in request.text, meanwhile)
    tasks = [
        Task(prompt=f"{context(name)} Question {n}?", response=f"apple {n}", rubric=RUBRIC)
        for name in "AB"
        for n in range(2)
    ]
    assert [grade.score for grade in judge.grade_many(tasks)] == [0.25] * 4
    assert sum("Manual A" in request.text for request in meanwhile) == 1
    assert sum("Manual B" in request.text for request in meanwhile) > 1
    shared = {r.text[: r.text.index("Question")] for r in fake.requests if "Manual A" in r.text}
    assert len(shared) == 1


def test_tasks_that_share_a_context_are_asked_together_and_saved_in_order(cli, fake, write_jsonl):
    rows = [
        {"id": f"{name}{n}", "prompt": context(name), "response": f"{n}", "rubric": RUBRIC[:1]}
        for n in range(6)
        for name in "AB"
    ]
    flags = ["--model", "m", "--base-url", fake.url, "--concurrency", 1, "-o", "g.jsonl"]
    assert cli("grade", write_jsonl(rows), *flags).code == 0
    in_python = fake.judge(concurrency=1).grade_many(rows)
    for grades, requests in (
        (load_grades("g.jsonl"), fake.requests),
        (in_python, fake.requests[12:]),
    ):
        assert [grade.id for grade in grades] == [row["id"] for row in rows]
        assert all("Manual A" in request.text for request in requests[:5])


@pytest.mark.parametrize(
    ("model", "markers"), [("anthropic/claude-sonnet-4-5", 2), ("openai/gpt-4o", 0)]
)
def test_only_claude_gets_cache_markers(fake, model, markers):
    judge = fake.judge(model=model, api_key="sk-test-key", options={"backend": "litellm"})
    assert judge.grade("apple", RUBRIC[:2], prompt=context("A")).score == 0.5
    for request in fake.requests:
        assert request.raw.count(b"cache_control") == markers
    if markers:
        first, second = (request.body["messages"][0]["content"] for request in fake.requests)
        assert first[:-1] == second[:-1]
        assert "cache_control" not in first[-1]
    judge.grade("apple", RUBRIC[:1], prompt=context("B"))
    assert b"cache_control" not in fake.requests[-1].raw


@pytest.mark.parametrize("per_call", [1, "all"])
def test_identical_questions_in_flight_are_one_call(fake, per_call):
    fake.latency = 0.3
    judge = fake.judge(criteria_per_call=per_call)
    judge.grade("x", ["Names x"])
    tasks = [
        Task(response="apple", rubric=RUBRIC[:2]),
        Task(response="apple", rubric=RUBRIC[1::-1]),
    ]
    with ThreadPoolExecutor(2) as pool:
        runs = list(pool.map(judge.grade_many, [tasks * 2, tasks]))
    assert [[v.value for v in grade.verdicts] for grade in runs[0]] == [[1, 0], [0, 1]] * 2
    assert sum(len(request.criteria) for request in fake.requests[1:]) == 2


def test_a_run_that_is_abandoned_leaves_its_questions_to_others(fake):
    fake.script = lambda request: FakeReply(hang=request.response == "apple")
    judge = fake.judge()
    abandoned = judge.iter_grades([Task(response=r, rubric=RUBRIC[:1]) for r in ("x", "apple")])
    next(abandoned)
    fake.script = None
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(judge.grade, "apple", RUBRIC[:1])
        abandoned.close()
        assert waiting.result(timeout=30).passed


def test_stopping_early_keeps_the_pass_rate_exact_and_bounds_the_score(fake, tmp_path):
    rubric = [Criterion("Names lime", required=False), *RUBRIC]
    tasks = [Task(response=r, rubric=rubric) for r in ("apple plum", "apple pear plum fig")]
    judge = fake.judge(cache=tmp_path, options={"stop_early": True})
    failed, passed = grades = judge.grade_many(tasks)
    assert [v.status for v in failed.verdicts] == ["skipped", "met", "unmet", "skipped", "skipped"]
    assert (failed.passed, failed.score, failed.bounds) == (False, None, (0.2, 0.8))
    assert (passed.passed, passed.score, summarize(grades).pass_rate.value) == (True, 0.8, 0.5)
    assert (judge.grade_many(tasks), len(fake.requests)) == (grades, 7)
    fake.judge(cache=tmp_path).grade_many(tasks)
    assert len(fake.requests) == 10


def test_an_error_is_not_decisive_but_a_check_is(fake):
    judge = fake.judge(options={"stop_early": True})
    fake.script = [FakeReply(status=400)]
    statuses = [verdict.status for verdict in judge.grade("apple", RUBRIC).verdicts]
    assert statuses == ["error", "unmet", "skipped", "skipped"]
    assert (
        judge.grade("fig", [*RUBRIC, Criterion("Long", check=lambda a: len(a) > 9)]).passed is False
    )
    assert len(fake.requests) == 2


def test_stop_early_on_the_command_line_exits_0(cli, fake, write_jsonl):
    tasks = write_jsonl([{"response": "fig", "rubric": RUBRIC}])
    ran = cli("grade", tasks, "--model", "m", "--base-url", fake.url, "--stop-early", "--json")
    assert (ran.code, json.loads(ran.out)["verdicts"]["skipped"]) == (0, 3)


def test_tasks_do_not_take_turns_at_a_server_with_one_slot(fake):
    """It holds one prefix, so each change of task has it read a whole prompt again."""
    tasks = [{"response": str(n), "rubric": [f"Names {k}" for k in range(8)]} for n in range(6)]
    fake.judge(concurrency=1).grade_many(tasks)
    assert "".join(request.response for request in fake.requests).endswith("4" * 8 + "5" * 8)
