"""Before a full run: `--dry-run --show-request`, and `--limit`."""

import io
import json
from pathlib import Path

import pytest

from rubricjudge import InputError, Judge, dry_run, load_grades, sample_tasks, show
from tests import ROOT

RUBRIC = ["Names apple", "Names pear"]
TASKS = [{"id": f"t{n}", "response": f"apple {n}", "rubric": RUBRIC[:1]} for n in range(30)]


@pytest.fixture
def grade(cli, fake, write_jsonl):
    def run(*flags, tasks=TASKS):
        source = write_jsonl(tasks) if isinstance(tasks, list) else tasks
        return cli("grade", source, "--model", "m", "--base-url", fake.url, *flags)

    return run


def ids(path="g.jsonl"):
    return [each.task.name for each in load_grades(path)]


@pytest.mark.parametrize("kind", ["direct", "claude", "files", "samples", "all at once"])
def test_the_first_request_is_the_one_that_is_then_sent(fake, tmp_path, kind):
    (tmp_path / "a.txt").write_text("apple")
    settings = {
        "claude": {"model": "anthropic/claude-sonnet-4-6", "options": {"backend": "litellm"}},
        "files": {"options": {"inline_chars": 0}},
        "samples": {"options": {"samples": 2, "params": {"temperature": 1}}},
        "all at once": {"criteria_per_call": "all"},
    }.get(kind, {})
    files = [tmp_path / "a.txt"] if kind == "files" else []
    shared = {"prompt": "A long context.\n" * 900, "rubric": RUBRIC, "files": files}
    tasks = [{"response": response, **shared} for response in ("apple", "pear")]
    judge = fake.judge(cache=True, concurrency=1, api_key="sk-0123456789", **settings)
    first = dry_run(judge, tasks, show_request=True).first_request
    assert fake.requests == []
    sent = show(judge.grade_many(tasks)[0]).verdicts[0].calls[0]
    assert (first.task, first.call) == ("1", sent.model_copy(update={"reply": None}))
    assert ("cache_control" in str(first)) == (kind == "claude")


def test_it_passes_over_what_is_cached_unless_everything_is(grade, fake):
    def first():
        return grade("--dry-run", "--show-request", "--json", tasks=TASKS[:2]).json["first_request"]

    grade(tasks=TASKS[:1])
    assert (first()["task"], first()["is_cached"]) == ("t1", False)
    grade(tasks=TASKS[:2])
    assert (first()["task"], first()["is_cached"]) == ("t0", True)
    assert first()["call"]["messages"] == fake.requests[0].body["messages"]
    assert "wouldn't send it" in grade("--dry-run", "--show-request", tasks=TASKS[:2]).out
    assert "first_request" not in grade("--dry-run", "--json").json


def test_no_request_a_key_and_no_dry_run(grade, fake):
    empty = [{"response": "", "rubric": RUBRIC}]
    assert "no first request" in grade("--dry-run", "--show-request", tasks=empty).out
    ran = grade("--dry-run", "--show-request", "--param", "api_token=t0ps3cret")
    assert ('api_token: "[hidden]"' in ran.out, "t0ps3cret" in ran.out) == (True, False)
    assert (grade("--show-request").code, fake.requests) == (2, [])


def test_the_embedded_judges_first_request_loads_no_model(monkeypatch):
    monkeypatch.setenv("RUBRICJUDGE_PRECISION", "full")
    assert "apple 0" in str(dry_run(Judge("local"), TASKS, show_request=True))


def test_clbench_has_the_flag(cli):
    flags = ("--input", ROOT / "examples/demo.jsonl", "--base-url", "http://judge.invalid/v1")
    ran = cli("clbench", "eval", *flags, "--dry-run", "--show-request")
    assert 'reasoning_effort: "low"' in ran.out


def test_a_larger_sample_includes_the_smaller_and_pays_only_for_the_rest(grade, fake):
    ran = grade("--limit", 4, "-o", "g.jsonl")
    small = ids()
    assert small == [task.id for task in sample_tasks(TASKS, 4)] == ["t7", "t8", "t16", "t25"]
    assert "A sample: 4 of 30 tasks" in ran.out
    about = grade("--limit", 10, "-o", "g.jsonl", "--json").json["sample"]
    assert about == {"tasks": 10, "of": 30, "limit": 10, "seed": 0}
    assert (set(small) < set(ids()), len(fake.requests)) == (True, 10)
    assert ids() == [task["id"] for task in TASKS if task["id"] in ids()]
    grade("--limit", 4, "--seed", 1, "-o", "other.jsonl")
    assert ids("other.jsonl") == [task.id for task in sample_tasks(TASKS, 4, seed=1)] != small


def test_an_ids_samples_stay_together_wherever_they_are():
    tasks = [task | {"sample": n} for n in (1, 2, 3) for task in TASKS]
    chosen = [task.id for task in sample_tasks(TASKS, 5)]
    assert [task.id for task in sample_tasks(tasks, 5)] == chosen * 3
    assert [task.id for task in sample_tasks(reversed(TASKS), 5)] == chosen[::-1]


def test_tasks_with_no_id_keep_their_numbers_in_the_whole(grade):
    unnamed = [{"response": f"apple {n}", "rubric": RUBRIC} for n in range(1, 31)]
    grade("--limit", 3, "-o", "g.jsonl", tasks=unnamed)
    drawn = [each.task for each in load_grades("g.jsonl")]
    assert [task.response for task in drawn] == [f"apple {task.id}" for task in drawn]
    assert [task.id for task in drawn] == [task.id for task in sample_tasks(unnamed, 3)]


def test_a_full_runs_file_is_not_replaced(grade):
    grade("-o", "g.jsonl")
    Path("notes.jsonl").write_text("{}\n")
    for name in ("g.jsonl", "notes.jsonl"):
        before, ran = Path(name).read_bytes(), grade("--limit", 4, "-o", name)
        assert (ran.code, Path(name).read_bytes()) == (2, before)
        assert "another --output" in ran.err
    whole = grade("--limit", 99, "-o", "g.jsonl")
    assert (whole.code, "A sample" in whole.out, len(ids())) == (0, False, 30)


def test_a_dry_run_and_stdin_obey_it(grade, monkeypatch):
    estimate = grade("--limit", 4, "--dry-run", "--json").json
    assert (estimate["tasks"], estimate["calls"], estimate["sample"]["of"]) == (4, [4, 4], 30)
    lines = "".join(json.dumps(task) + "\n" for task in TASKS).encode()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(lines))))
    piped = grade("--limit", 4, tasks="-").out.splitlines()
    assert [json.loads(line)["id"] for line in piped] == [t.id for t in sample_tasks(TASKS, 4)]


@pytest.mark.parametrize("flags", ["--limit 4 --fail-under 0.5", "--seed 1", "--limit 0"])
def test_flags_that_make_no_trial_are_refused(grade, fake, flags):
    ran = grade(*flags.split())
    assert (ran.code, "--limit" in ran.err, fake.requests) == (2, True, [])


def test_a_bad_row_outside_the_sample_is_still_found(grade, fake):
    assert grade("--limit", 1, tasks=[*TASKS, {"id": "x", "rubric": RUBRIC}]).code == 2
    assert fake.requests == []
    with pytest.raises(InputError, match="from 1 up"):
        sample_tasks(TASKS, 0)
