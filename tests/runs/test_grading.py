"""A dry run and a batch run from Python, and graders built with resources from outside."""

import asyncio

import pytest

from rubricjudge import Criterion, InputError, Judge, RunStopped, Task, dry_run, grade_batch
from rubricjudge.backends.budget import Budget
from rubricjudge.backends.calls import Reply
from rubricjudge.backends.loop import blocking
from rubricjudge.judging.build import Resources, build_grader
from rubricjudge.model.run import RunState
from rubricjudge.model.usage import Usage
from rubricjudge.runs.batch import submitter
from tests.fake_batches import FakeBatches

TASKS = [{"id": n, "response": f"red {n}", "rubric": ["Says red", "Says blue"]} for n in range(3)]


@pytest.fixture
def provider(monkeypatch):
    monkeypatch.setattr(submitter, "FIRST_PAUSE", 0.01)
    with FakeBatches() as server:
        yield server
        server.shutdown()
    assert not server.problems


def test_a_dry_run_is_the_commands_and_makes_no_call(fake, cli, write_jsonl):
    judge = fake.judge(model="gpt-4o", cache=True)
    judge.grade_many(TASKS[:1])
    found = dry_run(judge, TASKS)
    assert (found.tasks, found.from_cache, found.calls, len(fake.requests)) == (3, 2, (4, 4), 2)
    command = ("grade", write_jsonl(TASKS), "--model", "gpt-4o", "--base-url", fake.url)
    assert cli(*command, "--dry-run", "--json").json == found.model_dump(mode="json")
    assert str(found).split() == cli(*command, "--dry-run").out.split()
    assert dry_run(judge, TASKS, batch=True).cost == (found.cost[0] / 2, found.cost[1] / 2)


def test_a_dry_run_works_inside_a_running_loop(fake):
    async def in_a_notebook():
        return dry_run(fake.judge(), iter(TASKS))

    assert asyncio.run(in_a_notebook()).calls == (6, 6)


@pytest.mark.parametrize("model", ["gpt-4o", "claude-sonnet-4-5"])
def test_a_batch_grades_in_order_with_checks_and_leaves_the_judge_as_it_was(provider, model):
    judge = Judge(model, base_url=provider.url, api_key="key")
    short = Criterion("Is short", check=lambda answer: len(answer) < 9)
    tasks = [*TASKS, Task(response="red and blue", rubric=["Says blue", short])]
    grades = grade_batch(judge, iter(tasks))
    statuses = [[verdict.status for verdict in grade.verdicts] for grade in grades]
    assert [grade.id for grade in grades] == ["0", "1", "2", "4"]
    assert statuses == [["met", "unmet"]] * 4
    assert judge.grade_many(tasks) == grades
    assert dry_run(judge, [{"response": "new", "rubric": ["Says new"]}]).calls == (1, 1)


def test_a_batch_over_budget_raises_with_nothing_sent(provider):
    judge = Judge("gpt-4o", base_url=provider.url, api_key="key", options={"max_cost": 1e-6})
    with pytest.raises(RunStopped, match="budget") as stop:
        grade_batch(judge, TASKS)
    assert (stop.value.grades, provider.bodies) == ([], [])


@pytest.mark.parametrize("run", [dry_run, grade_batch])
def test_bad_arguments_are_refused(fake, run):
    with pytest.raises(InputError, match="should be a Judge"):
        run("gpt-4o", TASKS)
    with pytest.raises(InputError, match="task 2: it has no response"):
        run(fake.judge(cache=True), [TASKS[0], {"rubric": ["Says red"]}])
    assert not fake.requests


class Given:
    """A cache, a limiter and a transport in one, which keeps count."""

    def __init__(self):
        self.entries, self.turns, self.sent = {}, 0, 0

    def get(self, key, run_state):
        return self.entries.get(key)

    def put(self, key, entry, model, run_state, pieces):
        self.entries[key] = entry

    def notes(self, key):
        return {}

    async def acquire(self, tokens):
        self.turns += 1

    def release(self, tokens, used): ...

    def load(self): ...

    async def send(self, messages, params):
        self.sent += 1
        return Reply('{"verdict": "met"}', "stop", Usage(calls=1, cost=0.25))


def test_every_model_of_a_panel_uses_what_the_grader_is_given(fake):
    config = Judge.panel([fake.judge(model="gpt-4o"), fake.judge(model="gpt-4.1")]).config
    given, budget = {"gpt-4o": Given(), "gpt-4.1": Given()}, Budget(100)
    own = dict.fromkeys(("cache", "limits", "transport"), lambda part: given[part.model])
    grader = build_grader(config, Resources(**own, budget=lambda part: budget))
    for _ in range(2):
        [(_, grade)] = blocking(grader.grade_all([Task(**TASKS[0])], RunState()))
    assert (grade.passed, budget.spent, fake.requests) == (True, 1.0, [])
    assert [(len(each.entries), each.turns, each.sent) for each in given.values()] == [
        (2, 2, 2)
    ] * 2
