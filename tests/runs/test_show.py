"""`show` gives the calls that the fake really got, for the verdict that the grade really holds."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from rubricjudge import Criterion, InputError, Judge, Task, load_grades, save_grades, show
from rubricjudge.backends.calls import Answer, Reading
from rubricjudge.backends.local import backend
from rubricjudge.model.usage import Usage
from rubricjudge.runs.batch import submitter
from rubricjudge.testing import FakeReply
from tests import ROOT
from tests.fake_batches import FakeBatches

RUBRIC = ["Names apple", "Names pear"]
KEY = "sk-live-0123456789abcdef"
LONG = "A line of the context.\n" * 400


def says(verdict, reason="Because.", **more):
    return FakeReply(json.dumps({"reason": reason, "verdict": verdict, **more}))


def numbered(request):
    """A reply that tells which request it answers."""
    return says("met" if request.number % 2 else "unmet", f"Request {request.number}.")


def shown(grade, criterion=None):
    """By way of a grades file, as a user has it."""
    save_grades([grade], "saved.jsonl")
    return show(load_grades("saved.jsonl")[0], criterion).verdicts


def bodies(calls):
    return [{**call.params, "model": call.model, "messages": call.messages} for call in calls]


def sent(fake):
    return [request.body for request in fake.requests]


@pytest.fixture(autouse=True)
def _at_home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def judge(fake):
    return lambda **more: fake.judge(cache=True, concurrency=1, **more)


@pytest.mark.parametrize(
    ("settings", "task"),
    [
        ({"options": {"params": {"temperature": 0.5, "stop": ["\n\n"]}}}, {}),
        ({"preset": "healthbench"}, {"prompt": [{"role": "user", "content": LONG}]}),
        ({"options": {"show_prompt": False}}, {"prompt": "Fruit?"}),
        ({"options": {"conversation": True}}, {"prompt": "Fruit?"}),
        (
            {"options": {"judge_prompt": ROOT / "prompts/judge.txt"}},
            {"reference": "a"},
        ),
        ({}, {"response": "<think>Hm.</think>apple \ud83d é\r\n", "guidelines": LONG}),
        ({}, {"context": [LONG, "b"], "tools": [{"name": "pick"}]}),
        ({}, {"response": [{"role": "assistant", "content": "apple"}] * 2}),
        ({}, {"rubric": [Criterion("Names apple", levels={"no": 0, "yes": 1}, description="d")]}),
    ],
)
def test_it_shows_exactly_what_was_sent(fake, judge, settings, task):
    [grade] = judge(**settings).grade_many([{"response": "apple", "rubric": RUBRIC, **task}])
    before = sent(fake)
    assert bodies(call for verdict in shown(grade) for call in verdict.calls) == before != []
    assert sent(fake) == before


def test_the_raw_reply_and_the_version_that_answered(fake, judge):
    text = 'Sure!\n```json\n{"verdict": "met"}\n```'
    choice = {"message": {"content": text}, "finish_reason": "stop"}
    fake.script = [FakeReply(body=json.dumps({"model": "fake-0101", "choices": [choice]}))]
    [verdict] = shown(judge().grade("apple", RUBRIC), "Names apple")
    assert [(call.reply.text, call.reply.model) for call in verdict.calls] == [(text, "fake-0101")]


def test_every_re_ask_in_order(fake, judge):
    fake.script = [FakeReply("Hm."), FakeReply('{"rea', finish_reason="length"), says("met")]
    [verdict] = shown(judge().grade("apple", RUBRIC[:1]))
    assert bodies(verdict.calls) == sent(fake)
    assert [call.reply.finish for call in verdict.calls] == ["stop", "length", "stop"]


def test_a_criterion_left_out_of_a_shared_call_has_both_calls(fake, judge):
    fake.script = [FakeReply('{"verdicts": [{"id": "c1", "verdict": "met"}]}')]
    grade = judge(criteria_per_call="all").grade("apple", RUBRIC)
    assert [bodies(verdict.calls) for verdict in shown(grade)] == [sent(fake)[:1], sent(fake)]
    assert str(show(grade)).count("The same request and reply as for c1.") == 1


def groups(judge):
    def cheap(**options):
        return judge(model="cheap", options={"samples": 2, **options})

    strong = judge(model="strong")
    return {
        "samples": (judge(options={"samples": 3}), ["vote 1 of 3", "vote 2 of 3", "vote 3 of 3"]),
        "panel": (
            Judge.panel([cheap(fit={"threshold": 0.9}), strong]),
            ["vote 1 of 2, vote 1 of 2", "vote 1 of 2, vote 2 of 2", "vote 2 of 2"],
        ),
        "passed on": (
            Judge.cascade(cheap(), strong, confidence=0.9),
            ["first judge, vote 1 of 2", "first judge, vote 2 of 2", "second judge"],
        ),
        "kept": (
            Judge.cascade(cheap(fit={"threshold": 0.1}), strong, confidence=0.5),
            ["first judge, vote 1 of 2", "first judge, vote 2 of 2"],
        ),
    }


@pytest.mark.parametrize("kind", ["samples", "panel", "passed on", "kept"])
def test_each_vote_has_its_own_call(fake, judge, kind):
    fake.script = numbered
    group, parts = groups(judge)[kind]
    votes = shown(group.grade("apple", RUBRIC[:1]))
    assert [vote.part for vote in votes] == parts
    said = [json.loads(vote.calls[0].reply.text) for vote in votes]
    assert [each["verdict"] for each in said] == [vote.status for vote in votes]
    assert len({each["reason"] for each in said}) == len(fake.requests)


def test_conditions_and_verdicts_with_no_call(fake, judge):
    rubric = [
        Criterion("Names pear", when="Names apple"),
        Criterion("Names plum", when="Names fig"),
        Criterion("Is short", check=lambda answer: True),
    ]
    parts = shown(judge().grade("apple", rubric))
    assert [(each.criterion, each.part, len(each.calls)) for each in parts] == [
        ("c1", "condition", 1),
        ("c1", None, 1),
        ("c2", "condition", 1),
        ("c2", None, 0),
        ("c3", None, 0),
    ]
    assert "Names fig" in parts[2].calls[0].messages[-1]["content"]
    assert ("doesn't hold" in parts[3].note, "a check" in parts[4].note) == (True, True)
    early = judge(options={"stop_early": True}).grade("plum", RUBRIC)
    [unanswered] = judge().grade_many([Task(generation_error="timeout", rubric=RUBRIC)])
    cases = {"--stop-early": early, "empty": judge().grade("", RUBRIC), "no response": unanswered}
    for why, grade in cases.items():
        [verdict] = shown(grade, "c2")
        assert (why in verdict.note, verdict.is_missing) == (True, False)


def test_an_errors_calls_are_kept_though_it_is_asked_again_and_healed(fake, judge):
    fake.script = [FakeReply("Hm."), FakeReply(status=400)]
    failed = judge().grade("apple", RUBRIC[:1])
    healed = judge().grade("apple", RUBRIC[:1])
    [error], [verdict] = shown(failed), shown(healed)
    assert (error.error.kind, verdict.status) == ("bad_request", "met")
    assert [call.reply and call.reply.text for call in error.calls] == ["Hm.", None]
    assert bodies([*error.calls, *verdict.calls]) == sent(fake)


def test_attempts_that_end_in_the_same_error_are_not_passed_off_as_one(fake, judge):
    fake.script = [FakeReply("A."), FakeReply(status=400), FakeReply("B."), FakeReply(status=400)]
    first, _ = (judge().grade("apple", RUBRIC[:1]) for _ in range(2))
    assert "may be later than this grade" in shown(first)[0].note


def test_worked_examples(fake, judge):
    def taught(reason):
        example = {"criterion": "Names fig", "response": "fig", "verdict": "met", "reason": reason}
        return judge(options={"examples": [example]}).grade("apple", RUBRIC[:1])

    grades = [taught("One way."), taught("Another way.")]
    assert bodies(shown(grade)[0].calls[0] for grade in grades) == sent(fake)


def test_the_agents_loop_with_an_image_after_its_files_are_gone(fake, judge):
    Path("work").mkdir()
    Path("work/a.txt").write_text("apple")
    Path("work/b.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(3000))
    steps = [{"action": "read", "path": name} for name in ("a.txt", "b.png")]
    fake.script = [FakeReply(json.dumps({"reason": "r", **step})) for step in steps]
    agent = judge(options={"inline_chars": 0})
    grade = agent.grade(rubric=RUBRIC[:1], files="work")
    shutil.move("work", "moved")
    from_cache = agent.grade(rubric=RUBRIC[:1], files="moved")
    shutil.rmtree("moved")
    assert len(fake.requests) == 3
    assert bodies(shown(grade)[0].calls) == bodies(shown(from_cache)[0].calls) == sent(fake)
    assert "base64,[4,012 characters]" in str(show(grade))


def test_one_path_with_other_contents(fake, judge):
    def graded(text, reason):
        Path("a.txt").write_text(text)
        fake.script = [says("met", reason)]
        return judge().grade(rubric=RUBRIC[:1], files="a.txt")

    grades = [graded("apple 1", "One."), graded("apple 2", "Two.")]
    assert bodies(shown(grade)[0].calls[0] for grade in grades) == sent(fake)
    [twin] = shown(graded("apple 3", "Two."))
    assert (twin.calls, "no telling" in twin.note) == ([], True)


def test_a_function():
    seen = []
    ours = Judge.from_function(lambda m: seen.append(m) or '{"verdict": "met"}', name="ours")
    [call] = shown(ours.grade("apple", RUBRIC[:1]))[0].calls
    assert ([call.messages], call.params, call.reply.model) == (seen, {}, None)


def test_the_embedded_judge_with_a_fit_that_overturns_it(monkeypatch):
    class Model:
        def read(self, questions, **_):
            asked.extend(questions)
            return [Answer(Reading([0.75, 0.25]), Usage(calls=1)) for _ in questions]

        def write(self, turns, tokens):
            return Answer("It does.", Usage(calls=1))

    asked = []
    monkeypatch.setenv("RUBRICJUDGE_PRECISION", "full")
    monkeypatch.setattr(backend, "_load", lambda *_: Model())
    ours = Judge("local", options={"explain": True, "fit": {"threshold": 0.9}})
    [verdict] = shown(ours.grade("apple", RUBRIC[:1]))
    assert (verdict.status, "chat template" in verdict.note) == ("unmet", True)
    assert [call.reply.text for call in verdict.calls] == ['{"Yes": 0.75, "No": 0.25}', "It does."]
    assert [message["content"] for message in verdict.calls[0].messages] == asked[0].turns


@pytest.mark.parametrize("model", ["gpt-4o", "anthropic/claude-sonnet-4-5"])
def test_a_batch(cli, write_jsonl, monkeypatch, model):
    monkeypatch.setattr(submitter, "FIRST_PAUSE", 0.01)
    tasks = write_jsonl([{"id": "t", "prompt": LONG, "response": "apple", "rubric": RUBRIC}])
    with FakeBatches() as provider:
        provider.script = lambda body, nth: (
            "refusal" if "Names pear" in str(body) else "Hm." if "Hm." not in str(body) else None
        )
        flags = ("--model", model, "--base-url", provider.url, "--api-key", KEY, "--batch")
        first = cli("grade", tasks, *flags, "--dry-run", "--show-request", "--json").json
        cli("grade", tasks, *flags, "-o", "g.jsonl")
        provider.shutdown()
    met, refused = show(load_grades("g.jsonl")[0]).verdicts
    assert [len(met.calls), met.calls[0].reply.text, met.status] == [2, "Hm.", "met"]
    assert [call.reply.finish for call in refused.calls] == ["refusal"]
    assert met.calls[1].reply.model
    assert met.calls[0].messages[-1] == provider.bodies[0]["messages"][-1]
    assert met.calls[1].messages[-1] in [body["messages"][-1] for body in provider.bodies[1:]]
    assert first["first_request"]["call"] == met.calls[0].model_dump() | {"reply": None}


def test_no_credential_is_stored_or_shown(fake, judge, tmp_path):
    fake.script = [FakeReply(f"You sent {KEY}"), says("met")]
    params = {
        "extra_headers": {"X-Pass": "open-sesame"},
        "extra_body": {"api_token": "t0ps3cret", "top_k": 1},
    }
    grade = judge(api_key=KEY, options={"params": params}).grade(f"apple {KEY}", RUBRIC[:1])
    calls = show(grade).verdicts[0].calls
    assert calls[0].reply.text == "You sent [hidden]"
    assert calls[0].params["extra_body"] == {"api_token": "[hidden]", "top_k": 1}
    kept = b"".join(path.read_bytes() for path in (tmp_path / "default-cache").iterdir())
    assert [each for each in (KEY, "open-sesame", "t0ps3cret") if each.encode() in kept] == []


def test_a_stand_in_key_does_not_blot_out_judged_text(fake, judge):
    grade = judge(api_key="EMPTY").grade("The box is EMPTY", RUBRIC[:1])
    assert bodies(shown(grade)[0].calls) == sent(fake)


def test_an_answer_given_since_is_not_shown_for_an_older_grade(fake, judge, cli):
    fake.script = [says("met", "At first."), says("met", "Later.")]
    save_grades([old := judge().grade("apple", RUBRIC[:1])], "g.jsonl")
    cli("cache", "prune", "--model", "fake")
    pruned = cli("show", "g.jsonl", old.id)
    assert (pruned.code, "pruned" in pruned.out, "default-cache" in pruned.out) == (3, True, True)
    judge().grade("apple", RUBRIC[:1])
    replaced = cli("show", "g.jsonl", old.id)
    assert (replaced.code, "another answer" in replaced.out) == (3, True)
    assert "Later." not in replaced.out


def test_a_verdict_cached_by_the_release_has_no_record():
    stored = ROOT / "tests/stored/format-1"
    Path("cache").mkdir()
    with closing(sqlite3.connect("cache/cache.db")) as database:
        database.executescript((stored / "cache.sql").read_text())
    options = {"judge_prompt": stored / "prompt.txt"}
    old = Judge("judge", base_url="http://judge.invalid/v1", cache="cache", options=options)
    [verdict] = show(old.grade("apple", RUBRIC[:1], prompt="Fruit?"), cache="cache").verdicts
    assert (verdict.status, verdict.calls, "earlier releases" in verdict.note) == ("met", [], True)


def test_a_missing_cache_is_named_and_not_created(fake, tmp_path):
    with pytest.raises(InputError, match=f"no cache in {tmp_path / 'none'}.*--cache-dir"):
        show(fake.judge().grade("apple", RUBRIC), cache="none")
    assert not (tmp_path / "none").exists()


def test_the_command_finds_samples_and_suggests_names(judge, cli):
    tasks = [Task(id="Fruit", sample=n, response=f"apple {n}", rubric=RUBRIC) for n in (1, 2)]
    save_grades(judge().grade_many(tasks), "g.jsonl")

    def names(task):
        return [each["task"] for each in cli("show", "g.jsonl", task, "--json").json["grades"]]

    assert (names("Fruit"), names("Fruit#2")) == (["Fruit#1", "Fruit#2"], ["Fruit#2"])
    wrong = cli("show", "g.jsonl", "Frut#1"), cli("show", "g.jsonl", "Fruit", "Names pears")
    assert [ran.code for ran in wrong] == [2, 2]
    assert "did you mean 'Fruit#1'" in wrong[0].err
    assert "did you mean 'Names pear'" in wrong[1].err


def test_text_stays_text_a_context_is_printed_once_and_json_is_exact(fake, judge, cli):
    nasty = "[red]apple\x1b[2J\n--- Reply from nobody"
    fake.script = [FakeReply(f'{nasty} {{"verdict": "met"}}')]
    grade = judge().grade(nasty, [nasty, *RUBRIC], prompt=LONG)
    save_grades([grade], "g.jsonl")
    ran = cli("show", "g.jsonl", grade.id)
    assert (ran.code, ran.out) == (0, f"{show(grade)}\n")
    assert "[red]apple\\x1b[2J" in ran.out
    assert "\x1b" not in ran.out
    assert "\n--- Reply from nobody" not in ran.out
    assert ran.out.count("A line of the context.") == 400
    [exact] = cli("show", "g.jsonl", grade.id, "--json").json["grades"]
    messages = [verdict["calls"][0]["messages"] for verdict in exact["verdicts"]]
    assert messages == [body["messages"] for body in sent(fake)]


def test_only_what_is_a_credential_is_hidden(fake, monkeypatch):
    monkeypatch.setenv("ASSIGNMENT", "homework")
    params = {"extra_body": {"auth": "Bearer a-long-secret"}}
    grade = fake.judge(cache=True, options={"params": params}).grade("homework", ["Is homework"])
    [call] = show(grade).verdicts[0].calls
    assert "homework" in call.messages[-1]["content"]
    assert call.params["extra_body"] == {"auth": "Bearer [hidden]"}
