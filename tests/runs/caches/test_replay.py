"""Each kind of judge grades, its answers move to an empty cache, and it replays them offline."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from rubricjudge import Criterion, Judge, Task, load_grades, save_grades, show
from rubricjudge.judging.judge_file import from_settings
from rubricjudge.runs.caches import restore
from rubricjudge.runs.caches.export import export_cache
from rubricjudge.runs.caches.merge import merge_cache
from rubricjudge.testing import FakeJudge, FakeReply
from tests import ROOT

STORED = ROOT / "tests" / "stored"
RUBRIC = [
    "Names apple",
    Criterion("Names gin", weight=-2, description="Any brand"),
    Criterion("Is clear", levels={"no": 0, "partly": 0.5, "yes": 1}, required=False),
    Criterion("Names pear", when="Mentions apple"),
    Criterion("Names plum", when="Mentions fig"),
    Criterion("Is short", check={"max_words": 50}),
]
TASKS = [
    Task(id="trace", prompt="Fruit?", response="<think>Hm.</think>An apple \ud83d", rubric=RUBRIC),
    Task(id="context", response="apple gin", context=["A pear."], reference="r", rubric=RUBRIC),
    Task(id="turns", response=[{"role": "assistant", "content": "pear"}] * 2, rubric=RUBRIC),
    Task(id="plain", prompt=[{"role": "user", "content": "Hi"}], response="a", rubric=RUBRIC[:1]),
    Task(id="empty", response="", rubric=RUBRIC[:1]),
]
EXAMPLE = {"criterion": "Names fig", "response": "fig", "verdict": "met"}


def decide(response, criterion):
    return "partly" if criterion == "Is clear" else criterion.split()[-1] in response


def judges(fake):
    def one(model="fake", per_call=None, **options):
        return fake.judge(model=model, cache="live", criteria_per_call=per_call, options=options)

    def chat(messages):
        return json.dumps({"verdict": "partly" if "Is clear" in str(messages) else "met"})

    return {
        "chat": one,
        "several a call": lambda: one(per_call="all"),
        "preset": lambda: fake.judge(cache="live", preset="healthbench"),
        "conversation": lambda: one(conversation=True, show_prompt=False),
        "stop early": lambda: one(stop_early=True),
        "lessons": lambda: one(lessons={"Names apple": {"notes": ["Any kind."]}}),
        "samples": lambda: one(samples=3),
        "calibrated samples": lambda: one(samples=2, fit={"slope": 2, "threshold": 0.9}),
        "panel": lambda: Judge.panel([one("a", samples=2), one("b")]),
        "cascade that keeps": lambda: Judge.cascade(one(verdict_only=True), one(), confidence=0),
        "cascade that passes": lambda: Judge.cascade(one(verdict_only=True), one(), confidence=1),
        "verdict only": lambda: one(verdict_only=True, explain=True),
        "embedded": lambda: Judge("local", cache="live", options={"explain": True}),
        "function": lambda: Judge.from_function(chat, name="ours", cache="live"),
        "calibrated": lambda: one(verdict_only=True, fit={"slope": 2}),
        "examples": lambda: one(examples=[EXAMPLE]),
    }


NOT_IN_GRADES = {"calibrated": restore.CALIBRATED, "examples": restore.EXAMPLES}


def offline(config, cache):
    moved = config.changed(lambda part: replace(part, cache=cache))
    return Judge.from_config(moved.with_options(offline=True))


def errors_in(grades):
    return {verdict.error.kind for grade in grades for verdict in grade.verdicts if verdict.error}


@pytest.mark.parametrize("kind", judges(None))
def test_a_replay_gives_the_same_grades(kind, loads):
    with FakeJudge(decide) as fake:
        judge = judges(fake)[kind]()
        grades = judge.grade_many(TASKS)
    assert errors_in(grades) == set()
    save_grades(grades, "grades.jsonl")
    loads.clear()
    assert errors_in(offline(judge.config, "empty").grade_many(TASKS)) == {"not_cached"}

    assert export_cache("answers.jsonl", grades="grades.jsonl", cache="live").missing == 0
    for source in ("answers.jsonl", "live", "grades.jsonl"):
        merged = merge_cache(source, cache=f"from-{source}")
        replayed = offline(judge.config, f"from-{source}").grade_many(TASKS)
        if source == "grades.jsonl" and kind in NOT_IN_GRADES:
            assert NOT_IN_GRADES[kind] in [each.why for each in merged.left_out]
            assert errors_in(replayed) == {"not_cached"}
        else:
            assert replayed == grades
    back = merge_cache("grades.jsonl", cache="live")
    assert (back.added, back.in_conflict, loads) == (0, 0, [])


@pytest.mark.parametrize("inline_chars", [0, 1000])
def test_files_replay_from_an_export_in_another_folder(fake, inline_chars):
    Path("work").mkdir()
    Path("work/a.txt").write_text("apple")
    fake.script = [FakeReply('{"reason": "r", "action": "read", "path": "a.txt"}')][inline_chars:]
    judge = fake.judge(cache="live", options={"inline_chars": inline_chars})
    grade = judge.grade(rubric=["Names apple"], files=Path("work").absolute())
    save_grades([grade], "grades.jsonl")
    assert [each.why for each in merge_cache("grades.jsonl", cache="ci").left_out] == [
        restore.FILES
    ]
    export_cache("answers.jsonl", grades="grades.jsonl", cache="live")
    merge_cache("answers.jsonl", cache="ci")
    shutil.move("work", "checkout")
    fake.requests.clear()
    replay = offline(judge.config, "ci")
    assert replay.grade(rubric=["Names apple"], files="checkout").verdicts == grade.verdicts
    Path("checkout/a.txt").write_text("apple 2")
    assert errors_in([replay.grade(rubric=["Names apple"], files="checkout")]) == {"not_cached"}
    assert (grade.verdicts[0].error, fake.requests) == (None, [])


def test_show_has_the_calls_from_a_folder_and_says_why_not_from_an_export(fake):
    judge = fake.judge(cache="live", options={"examples": [EXAMPLE]})
    grade = judge.grade("apple", ["Names apple"], prompt="A line of it.\n" * 900)
    merge_cache("live", cache="copy")
    assert show(grade, cache="copy") == show(grade, cache="live")
    export_cache("answers.jsonl", cache="live")
    merge_cache("answers.jsonl", cache="ci")
    offline(judge.config, "ci").grade_many([grade.task])
    assert "exports" in show(grade, cache="ci").verdicts[0].note


@pytest.mark.parametrize(("number", "added"), [(1, 5), (2, 4)])
def test_the_stored_grades(number, added):
    path = STORED / f"format-{number}" / "grades.jsonl"
    assert merge_cache(path, cache="ci").added == added
    for grade in load_grades(path):
        judged = zip(grade.task.rubric, grade.verdicts, strict=True)
        kept = {c.id: (c, v) for c, v in judged if not (c.check or v.error)}
        if kept:
            task = grade.task.model_copy(update={"rubric": tuple(c for c, _ in kept.values())})
            [again] = offline(from_settings(grade.judge), "ci").grade_many([task])
            assert again.verdicts == [verdict for _, verdict in kept.values()]


def test_a_grade_that_does_not_record_its_judge_is_left_out():
    merged = merge_cache(STORED / "format-3" / "grades.jsonl", cache="ci")
    assert (merged.added, [each.why for each in merged.left_out]) == (0, [restore.NO_JUDGE])


def rewritten(grade, edit):
    save_grades([grade], "grades.jsonl")
    row = json.loads(Path("grades.jsonl").read_text())
    edit(row)
    Path("grades.jsonl").write_text(json.dumps(row))
    return merge_cache("grades.jsonl", cache="ci")


UNMET = {"status": "unmet", "value": 0}
EDITS = {
    "the response": lambda row: row["task"].update(response="No apple"),
    "a verdict": lambda row: row["verdicts"][0].update(UNMET),
    "a vote": lambda row: [vote.update(UNMET) for vote in row["verdicts"][0]["votes"]],
    "a weight's sign": lambda row: row["task"]["rubric"][0].update(weight=-1),
    "the levels": lambda row: row["task"]["rubric"][0].update(levels={"no": 0, "yes": 1}),
}


@pytest.mark.parametrize("what", EDITS)
def test_an_edited_grade_is_left_out(fake, what):
    fake.script = lambda _: FakeReply('{"evidence": ["apple"], "verdict": "met"}')
    grade = fake.judge(options={"samples": 2}).grade("apple", ["Names apple", "Names fruit"])
    merged = rewritten(grade, EDITS[what])
    assert (merged.added, [(e.why, e.count) for e in merged.left_out]) == (0, [(restore.EDITED, 4)])
    assert "at their word" in str(rewritten(grade, lambda row: None))


def test_verdicts_by_another_prompt_are_not_used_for_this_one(fake):
    judge = fake.judge(cache="live")
    grade = judge.grade("apple", ["Names apple"])
    assert rewritten(grade, lambda row: row["judge"].update(prompt_sha256="0" * 64)).added == 1
    assert errors_in(offline(judge.config, "ci").grade_many([grade.task])) == {"not_cached"}


CALL = {"id": "1", "type": "function", "function": {"name": "pick", "arguments": "{}"}}


@pytest.mark.parametrize(
    "task",
    [
        {"response": "<thought>The first release judged this too.</thought>apple"},
        {"response": "Use *</think>* to end it, which the first release cut at."},
        {"prompt": [{"role": "assistant", "content": None, "tool_calls": [CALL]}]},
        {"prompt": [{"role": "assistant", "content": "<think>Hm.</think>Hi"}]},
    ],
)
def test_a_first_releases_grade_of_what_is_shown_otherwise_today_is_left_out(task):
    grade = load_grades(STORED / "format-1" / "grades.jsonl")[3]
    merged = rewritten(grade, lambda row: row["task"].update(task))
    assert (merged.added, [each.why for each in merged.left_out]) == (0, [restore.OTHER_VIEW])


def test_errors_and_verdicts_with_no_call_are_counted():
    merged = merge_cache(STORED / "format-1" / "grades.jsonl", cache="ci")
    assert [(each.why, each.count, each.first[-6:]) for each in merged.left_out] == [
        (restore.NO_CALL, 2, "line 1"),
        (restore.UNKNOWN, 1, "line 2"),
    ]
