"""Offline, nothing is sent or loaded, and what the cache lacks is an error."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from rubricjudge import InputError, Judge, export_cache, load_grades, merge_cache, save_grades
from rubricjudge.backends.cache import open_cache
from rubricjudge.backends.local import precision
from rubricjudge.backends.loop import submit
from rubricjudge.judging.build import build_embedded
from rubricjudge.judging.evaluators import cached
from rubricjudge.judging.inputs import JudgeInput
from rubricjudge.model.rubric import as_rubric
from rubricjudge.model.run import RunState
from tests import ROOT

RUBRIC = ["Names apple"]


def tasks(count):
    return [
        {"id": n, "prompt": f"Fruit {n}?", "response": f"apple {n}", "rubric": RUBRIC}
        for n in range(count)
    ]


@pytest.fixture
def run(cli, fake):
    return lambda *words: cli(*words, "--model", "m", "--base-url", fake.url)


def test_misses_stop_nothing_spare_the_earlier_grades_and_are_not_stored(run, fake, write_jsonl):
    run("grade", write_jsonl(tasks(42)[40:]), "-o", "g.jsonl")
    earlier = Path("g.jsonl").read_bytes()
    assert run("grade", "tasks.jsonl", "-o", "g.jsonl", "--offline").code == 0
    assert Path("g.jsonl").read_bytes() == earlier

    ran = run("grade", write_jsonl(tasks(42)), "-o", "g.jsonl", "--offline")
    assert (ran.code, "cache merge" in ran.err, "stopped" in ran.err) == (3, True, False)
    assert [grade.passed for grade in load_grades("g.partial.jsonl")] == [None] * 40 + [True] * 2
    assert (Path("g.jsonl").read_bytes(), len(fake.requests)) == (earlier, 2)
    assert (run("grade", "tasks.jsonl").code, len(fake.requests)) == (0, 42)


@pytest.mark.parametrize(("response", "threshold"), [("apple", 0.5), ("pear", 0.9)])
def test_a_miss_ends_with_3_whatever_the_gate_finds(run, write_jsonl, response, threshold):
    known = {"id": "known", "response": response, "rubric": RUBRIC}
    run("grade", write_jsonl([known]))
    ran = run("grade", write_jsonl([known, *tasks(1)]), "--offline", "--fail-under", threshold)
    assert ran.code == 3
    assert ran.err.splitlines()[-1].endswith("fails whatever its gates find")


def test_the_markdown_report_puts_a_miss_above_a_gate_that_passed(run, cli, write_jsonl):
    known = {"id": "known", "response": "apple", "rubric": RUBRIC}
    run("grade", write_jsonl([known]))
    run("grade", write_jsonl([known, *tasks(1)]), "--offline", "-o", "grades.jsonl")
    cli("report", "grades.jsonl", "-o", "report.md", "--fail-under", 0.5)
    _, first, second, *rest = Path("report.md").read_text().split("\n\n")
    assert first.startswith("**Incomplete: the cache lacked answers")
    assert second.startswith("- **Gate passed:**")
    assert "add it with rubricjudge cache merge" in "".join(rest)


def test_the_tasks_that_miss_are_named(run, write_jsonl):
    rows = [{"id": name, "response": name, "rubric": RUBRIC} for name in "abcdefgh"]
    run("grade", write_jsonl(rows[:1]))
    assert "no answer for 1 task: 'b'\n" in run("grade", write_jsonl(rows[:2]), "--offline").err
    named = "no answer for 7 tasks: 'b', 'c', 'd', 'e', 'f', ...\n"
    assert named in run("grade", write_jsonl(rows), "--offline").err


def test_long_names_that_miss_can_be_told_apart(run, write_jsonl):
    rows = [{"id": f"{'suite/' * 50}case_{n}", "response": "r", "rubric": RUBRIC} for n in range(2)]
    errors = run("grade", write_jsonl(rows), "--offline").err.splitlines()
    [note] = [line for line in errors if "no answer for" in line]
    assert "case_0', 'suite/" in note
    assert note.endswith("case_1'")
    assert len(note) < 300


@pytest.mark.parametrize("flags", ["--panel other", "--samples 2 --escalate-to b --confidence 1"])
def test_the_flag_reaches_every_model(run, fake, write_jsonl, flags):
    ran = run("grade", write_jsonl(tasks(1)), "--offline", *flags.split())
    assert (ran.code, fake.requests) == (3, [])


def test_it_is_no_part_of_a_judge_file_and_overrides_one(cli, fake, write_jsonl):
    members = [fake.judge(model=name, cache=True) for name in "ab"]
    Judge.panel(members, options={"offline": True}).save("offline.json")
    Judge.panel(members).save("judge.json")
    assert Path("offline.json").read_text() == Path("judge.json").read_text()
    ran = cli("grade", write_jsonl(tasks(1)), "--judge", "judge.json", "--offline")
    assert (ran.code, fake.requests) == (3, [])


def test_a_missing_vote_is_an_error_though_the_others_would_decide(fake):
    fake.judge(cache=True, options={"samples": 2}).grade("apple", RUBRIC)
    options = {"samples": 3, "fit": {"threshold": 0.1}, "offline": True}
    [verdict] = fake.judge(cache=True, options=options).grade("apple", RUBRIC).verdicts
    assert verdict.error.kind == "not_cached"


def test_a_cascade_does_not_pass_a_miss_on(fake):
    strong = fake.judge(model="strong", cache=True)
    strong.grade("apple", RUBRIC)
    cheap = fake.judge(cache=True, options={"samples": 2})
    both = Judge.cascade(cheap, strong, confidence=0.9, options={"offline": True})
    assert both.grade("apple", RUBRIC).verdicts[0].error.kind == "not_cached"


@pytest.fixture
def elsewhere(loads, monkeypatch):
    """Grades in int8 on a machine with this version of torch. This one then computes in full."""

    def grade(torch, response="apple", **more):
        with monkeypatch.context() as there:
            there.setenv("RUBRICJUDGE_PRECISION", "int8")
            there.setattr(precision.metadata, "version", lambda _: torch)
            return Judge("local", **more).grade(response, RUBRIC)

    monkeypatch.delenv("RUBRICJUDGE_PRECISION")
    monkeypatch.setattr(precision, "_int8_is_fastest", lambda: False)
    return grade


def replayed(response="apple", **more):
    return Judge("local", options={"offline": True}, **more).grade(response, RUBRIC)


@pytest.mark.parametrize("source", ["all.jsonl", "some.jsonl", "grades.jsonl", "there"])
def test_the_embedded_judge_replays_in_another_machines_precision(elsewhere, loads, source):
    save_grades([grade := elsewhere("1.2.3", cache="there")], "grades.jsonl")
    export_cache("all.jsonl", cache="there")
    export_cache("some.jsonl", grades="grades.jsonl", cache="there")
    merge_cache(source)
    assert (replayed(), len(loads)) == (grade, 1)
    assert "PRECISION" not in replayed("pear").verdicts[0].error.message
    assert Judge("local").grade("apple", RUBRIC).judge["precision"] == "full"


def test_grades_give_an_export_the_precision_that_an_older_cache_lacks(elsewhere, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(cached, "beside_an_answer", lambda _: {})
        save_grades([grade := elsewhere("1.2.3")], "grades.jsonl")
    assert "to the one in the grades" in replayed().verdicts[0].error.message
    export_cache("cache.jsonl", grades="grades.jsonl")
    merge_cache("cache.jsonl", cache="ci")
    assert replayed(cache="ci") == grade


def test_of_several_precisions_it_takes_the_chosen_one_or_its_own(elsewhere, monkeypatch):
    first, _ = elsewhere("1"), elsewhere("2")
    with pytest.raises(InputError, match=r"PRECISION .* 'int8 \(torch 1\)' or 'int8 \(torch 2"):
        replayed()
    own = Judge("local").grade("pear", RUBRIC)
    assert replayed("pear") == own
    assert "PRECISION to 'int8 (torch 1)' or" in replayed().verdicts[0].error.message
    monkeypatch.setenv("RUBRICJUDGE_PRECISION", first.judge["precision"])
    assert replayed() == first
    with pytest.raises(InputError, match="int8 or full"):
        Judge("local")


def test_a_local_folders_answers_replay_by_its_revision_once_it_is_gone(loads):
    Path("weights").mkdir()
    grade = Judge("local:weights").grade("apple", RUBRIC)
    Path("weights").rmdir()
    replay = Judge(f"local:weights@{grade.judge['revision']}", options={"offline": True})
    assert replay.grade("apple", RUBRIC) == grade


def test_a_verdict_is_not_stored_without_the_reason_that_could_not_be_written(loads):
    judge = Judge("local", options={"explain": True})
    evaluator, backend = build_embedded(judge.config, open_cache(True))
    question = evaluator.question(JudgeInput("apple"), as_rubric(RUBRIC)[0])
    submit(backend.read_states([question], RunState())).result()
    replay = Judge("local", options={"explain": True, "offline": True})
    assert replay.grade("apple", RUBRIC).verdicts[0].error.kind == "not_cached"
    assert judge.grade("apple", RUBRIC).verdicts[0].reason == "It does."


def test_a_miss_needs_no_key_and_imports_nothing_heavy():
    code = """
import sys
from rubricjudge import Judge
for model in ("gpt-5.4", "local"):
    judge = Judge(model, options={"offline": True})
    print(judge.grade("apple", ["Names apple"]).verdicts[0].error.kind)
print(*{"litellm", "torch", "transformers", "huggingface_hub"} & set(sys.modules))
"""
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=ROOT)
    assert ran.stdout.split() == ["not_cached"] * 2, ran.stderr


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("grade tasks.jsonl --no-cache", "--no-cache"),
        ("generate tasks.jsonl --no-cache", "--no-cache"),
        ("grade tasks.jsonl --batch", "--batch"),
        ("grade tasks.jsonl --ray local", "--ray"),
        (f"ladder {ROOT}/examples/ladder/boathouse.yaml --agent-model a", "agent"),
    ],
)
def test_what_it_can_not_go_with(run, fake, write_jsonl, words, named):
    write_jsonl(tasks(1))
    ran = run(*words.split(), "--offline")
    assert (ran.code, named in ran.err, "--offline" in ran.err) == (2, True, True)
    assert fake.requests == []


def test_a_dry_run_counts_what_would_miss(run, fake, write_jsonl):
    run("grade", write_jsonl(tasks(1)))
    flags = ("--offline", "--dry-run", "--show-request", "--json")
    found = run("grade", write_jsonl(tasks(3)), *flags).json
    assert (found["from_cache"], found["calls"], len(fake.requests)) == (1, [2, 2], 1)
    assert found["first_request"]["task"] == "1"


def test_generate(run, cli, fake, write_jsonl):
    run("generate", write_jsonl(tasks(1)), "-o", "r.jsonl")
    earlier = Path("r.jsonl").read_bytes()
    cli("cache", "export", "answers.jsonl")
    cli("cache", "merge", "answers.jsonl", "--cache-dir", "ci")
    flags = ("-o", "r.jsonl", "--offline", "--cache-dir", "ci")
    assert run("generate", "tasks.jsonl", *flags).code == 0
    assert run("generate", write_jsonl(tasks(2)), *flags).code == 3
    assert (Path("r.jsonl").read_bytes(), len(fake.requests)) == (earlier, 1)


@pytest.mark.parametrize(
    "words",
    [
        "align tasks.jsonl --labels labels.jsonl -o out.json",
        "rubric check tasks.jsonl --writer writer.json",
        "rubric draft questions.jsonl -o out.jsonl --writer writer.json",
        "calibrate --set tasks.jsonl --labels labels.jsonl",
        "clbench eval --input demo.jsonl --output out.jsonl",
        "clbench infer --input demo.jsonl",
    ],
)
def test_the_other_commands_end_with_3_and_send_nothing(run, fake, write_jsonl, words):
    write_jsonl(tasks(40))
    write_jsonl([{"prompt": "Fruit?"}], "questions.jsonl")
    labels = [{"task_id": n, "criterion": "c1", "label": bool(n % 2)} for n in range(40)]
    write_jsonl(labels, "labels.jsonl")
    Path("demo.jsonl").write_bytes((ROOT / "examples/demo.jsonl").read_bytes())
    Path("writer.json").write_text(json.dumps({"model": "w", "base_url": fake.url}))
    ran = run(*words.split(), "--offline")
    assert (ran.code, "cache merge" in ran.err, fake.requests) == (3, True, []), ran.err
    assert not Path("out.json").exists() and not Path("out.jsonl").exists()
