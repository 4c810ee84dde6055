"""The bill under each provider's caching rule, against the benchmark's simulated provider."""

import logging
from dataclasses import replace

import pytest

from benchmarks.bill import CASES, PROVIDERS, Case, measure, serving, tasks_of
from benchmarks.cache_rules import Automatic, Breakpoints, Markers, least, prompt_of
from benchmarks.workload import prose
from rubricjudge import Judge, grade_batch

pytestmark = pytest.mark.filterwarnings("ignore:.*`ReadOnly` qualifier")
RUBRIC = [f"Says clause {n}" for n in range(4)]
marked = pytest.mark.parametrize(
    ("rule", "model"), [(Breakpoints, "gpt-5.6"), (Markers, "claude-sonnet-5")]
)


def smaller(case):
    return replace(case, tasks=case.tasks_a_context, criteria=min(case.criteria, 6))


def judge_at(server, model, **more):
    return Judge(model, base_url=server.url, api_key="k", **more)


def excess(server):
    return server.billed / least(server.rule, [prompt.text for prompt in server.prompts]) - 1


@pytest.mark.parametrize("case", [smaller(case) for case in CASES], ids=str)
@pytest.mark.parametrize("name", ["automatic", "breakpoints", "markers"])
def test_the_bill_is_near_the_least_and_inside_the_dry_run(name, case, caplog):
    bill = measure(PROVIDERS[name], case)
    assert 0.99 < bill.billed / bill.least < 1.15
    assert bill.estimate[0] <= bill.dollars <= bill.estimate[1]
    assert bill.reported == pytest.approx(bill.dollars)
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


@pytest.mark.parametrize(
    "case",
    [Case(tasks=2), Case("live", 4, tasks=4), Case("live", 4, "all"), Case("batch", 4, tasks=4)],
    ids=str,
)
def test_keys_keep_a_prefix_on_one_machine_and_others_off_it(case):
    bill = measure(PROVIDERS["routed"], case)
    assert bill.billed / bill.least < 1.15


@pytest.mark.parametrize("name", ["breakpoints", "markers"])
def test_a_batch_with_poor_hits_still_costs_less_than_live_calls(name):
    batch, live = (measure(PROVIDERS[name], Case(way, tasks=1)) for way in ("batch", "live"))
    assert batch.billed < 0.75 * live.billed and batch.batches == 2


def test_the_least_is_what_hand_arithmetic_gives():
    context = "c" * 8000
    texts = [context + letter * 400 for letter in "xyz"]
    assert least(Automatic(1024), texts) == pytest.approx(2000 * 1.2 + 300)
    assert least(Markers(1024), texts) == pytest.approx(2000 * 1.45 + 300)
    assert least(Markers(4096), texts) == pytest.approx(6300)
    assert least(Markers(1024), texts[:2], batch_hits=0.3) == pytest.approx(4200 / 2)


def test_without_breakpoints_every_call_pays_the_premium_and_reads_nothing():
    rule = Breakpoints(1024)
    for letter in "xy":
        prompt = prompt_of({"messages": [{"role": "user", "content": "c" * 8000 + letter}]})
        prefixes, read = rule.arrive(prompt)
        rule.answer(prefixes)
        count = rule.count(prompt, prefixes, read)
        assert rule.price(count) == 1.25 * count.total


@marked
@pytest.mark.parametrize("way", [Judge.grade_many, grade_batch])
def test_one_edited_criterion_writes_nothing(rule, model, way, tmp_path):
    [task] = tasks_of(Case(tasks=1, criteria=3), tmp_path)
    with serving(rule(1024)) as server:
        judge = judge_at(server, model)
        way(judge, [task])
        server.rule, server.prompts, server.billed = rule(1024), [], 0
        way(judge_at(server, model), [{**task, "rubric": [*task["rubric"][1:], "Is new"]}])
    [prompt] = server.prompts
    assert not any(marker for _, marker in prompt.blocks)
    assert server.billed == len(prompt.text) // 4 * (0.5 if way is grade_batch else 1)


@marked
def test_contexts_inside_contexts_and_rows_of_one_criterion(rule, model):
    """Eight tasks share a manual, four of them a case too, and each pair a response."""
    tasks = [
        {
            "prompt": prose("Manual", 9000) + "\n" + prose(f"Case {n // 4}", 9000),
            "response": prose(f"Answer {n // 2}", 6000),
            "rubric": [RUBRIC[n % 2]],
        }
        for n in range(8)
    ]
    with serving(rule(1024)) as server:
        judge_at(server, model).grade_many(tasks)
    assert excess(server) < 0.15


@marked
@pytest.mark.parametrize("per_call", [1, "all"])
def test_tasks_graded_one_at_a_time_come_to_share_their_context(rule, model, per_call):
    lease = prose("Lease", 20_000)
    with serving(rule(1024)) as server:
        judge = judge_at(server, model, criteria_per_call=per_call)
        for n in range(3):
            server.prompts, server.billed = [], 0
            judge.grade(f"Answer {n}", RUBRIC, prompt=f"{lease}\nQuestion {n}")
    assert server.billed < 0.2 * sum(len(prompt.text) // 4 for prompt in server.prompts)


@marked
@pytest.mark.parametrize(
    "template",
    [
        prose("House rules", 9000) + "\n=== user ===\n{{ response }}\n{{ criteria }}",
        "{{ prompt }}\n=== user ===\n{{ response }}\n{{ criteria }}",
    ],
    ids=["long instructions", "context in the system message"],
)
def test_a_users_template_is_cached_too(rule, model, template, tmp_path):
    (path := tmp_path / "prompt.txt").write_text(template)
    lease = prose("Lease", 9000)
    tasks = [{"prompt": lease, "response": f"Answer {n}", "rubric": RUBRIC[:1]} for n in range(6)]
    with serving(rule(1024)) as server:
        judge_at(server, model, options={"judge_prompt": path}).grade_many(tasks)
    assert excess(server) < 0.15


def test_one_system_prompt_gets_one_key_however_long_the_tasks_are():
    system = {"role": "system", "content": prose("Policy", 20_000)}
    turns = [{"role": "user", "content": prose(f"Case {n}", 1000 * 10**n)} for n in (0, 1, 2)]
    tasks = [{"prompt": [system, turn], "response": "Yes", "rubric": RUBRIC[:2]} for turn in turns]
    with serving(Breakpoints(1024)) as server:
        judge_at(server, "gpt-5.6").grade_many(tasks)
    assert len({prompt.body["prompt_cache_key"] for prompt in server.prompts}) == 1
    assert excess(server) < 0.05


@marked
@pytest.mark.parametrize("shared", ["turn", "passage", "instructions"])
def test_healthbenchs_official_prompt_is_shared_between_tasks(rule, model, shared, tmp_path):
    lease = prose("Lease", 20_000)
    rules = lease if shared == "instructions" else "Read."
    (path := tmp_path / "grader.txt").write_text(
        f"{rules} Give criteria_met.\n<<conversation>>\nItem: <<rubric_item>>"
    )
    tasks = [
        {
            "context": [lease] if shared == "passage" else [],
            "prompt": (lease if shared == "turn" else "") + prose(f"Question {n}", 2500),
            "response": f"Answer {n}",
            "rubric": RUBRIC[:2],
        }
        for n in range(6)
    ]
    with serving(rule(1024)) as server:
        judge_at(server, model, concurrency=1, options={"judge_prompt": path}).grade_many(tasks)
    assert excess(server) < 0.15


@marked
def test_of_samples_that_are_added_later_one_goes_first(rule, model, tmp_path):
    tasks = list(tasks_of(Case(tasks=1, criteria=1), tmp_path))
    with serving(rule(1024)) as server:
        judge_at(server, model).grade_many(tasks)
        server.prompts, server.billed = [], 0
        judge_at(server, model, options={"samples": 5}).grade_many(tasks)
    assert len(server.prompts) == 4 and excess(server) < 0.05


def test_under_a_tight_limit_a_prefix_that_lay_unused_is_written_again(tmp_path):
    tasks = list(tasks_of(Case(tasks=2), tmp_path))
    with serving(Markers(1024)) as server:
        grade_batch(judge_at(server, "claude-sonnet-5", options={"max_cost": 0.5}), tasks)
    texts = [prompt.text for prompt in server.prompts]
    assert len(server.jobs) > 8 and server.billed < 1.3 * least(server.rule, texts, 0.3)
