"""The two promises: programs keep working, and what users stored keeps opening."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from rubricjudge import InputError, Judge, RunStopped, load_grades, save_grades, show
from rubricjudge.audit import audit, load_labels
from rubricjudge.backends.calls import Failure
from rubricjudge.backends.transports import direct
from rubricjudge.sequences import replay_worlds, run_ladders
from tests import ROOT
from tests.public_api import public_api

STORED = ROOT / "tests" / "stored"
SERVER = "http://judge.invalid/v1"
REAL_REQUEST = direct.request
PROMISED = (STORED / "public_api.txt").read_text().splitlines()


def test_nothing_that_was_promised_is_gone():
    assert set(PROMISED) - set(public_api()) == set()


def test_new_promises_are_made_on_purpose():
    """If they are wanted:  python tests/public_api.py > tests/stored/public_api.txt"""
    assert set(public_api()) - set(PROMISED) == set()


def test_the_manual_names_every_flag():
    """The Python reference has every name, as it is made from them."""
    manual = "".join(page.read_text("utf-8") for page in (ROOT / "docs").glob("*.md"))
    flags = {line.split()[-1] for line in PROMISED if line.startswith("$")}
    assert {flag for flag in flags if flag not in manual} == set()


@pytest.fixture
def stored(request, tmp_path, monkeypatch):
    """A copy of format 1's files, or another folder's. A call shows that something wasn't found."""

    async def no_call(*_):
        return Failure("setup", "the stored answer wasn't used")

    shutil.copytree(STORED / getattr(request, "param", "format-1"), tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(direct, "request", no_call)


def holds(whole, part):
    """Whether `whole` has all that `part` has. Later versions may add fields."""
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def lines_of(name):
    return [json.loads(line) for line in Path(name).read_text("utf-8").splitlines()]


def test_grades(stored, cli):
    save_grades(load_grades("grades.jsonl"), "again.jsonl")
    assert holds(lines_of("again.jsonl"), lines_of("grades.jsonl"))
    summary = cli("score", "grades.jsonl", "--json").json
    assert summary["pass_rate"]["bounds"] == [0.5, 0.75]
    assert summary["score"]["bounds"] == [(0.875 + 1) / 4, (0.875 + 2) / 4]


def test_grades_and_a_log_of_format_2(tmp_path, monkeypatch, fake):
    shutil.copytree(STORED / "format-2", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    grades = load_grades("grades.jsonl")
    save_grades(grades, "again.jsonl")
    assert holds(lines_of("again.jsonl"), lines_of("grades.jsonl"))
    assert [grade.score for grade in grades] == [2 / 3, None]
    [run] = replay_worlds("world", fake.judge()).runs
    assert [step.reply for step in run.steps] == ["yes"] * 9


def test_grades_of_format_3(tmp_path):
    stored = STORED / "format-3" / "grades.jsonl"
    [grade] = load_grades(stored)
    save_grades([grade], tmp_path / "again.jsonl")
    assert holds(lines_of(tmp_path / "again.jsonl"), lines_of(stored))
    assert (grade.score, grade.expected_score) == (0.5, pytest.approx(0.55))


def test_labels(stored):
    assert [label.reason for label in load_labels("labels.jsonl")] == [None, None, "Too short."]
    grades = [grade for grade in load_grades("grades.jsonl") if grade.id == "a"]
    [judge] = audit(grades, "labels.jsonl").judges
    assert (judge.pairs, judge.accuracy) == (2, 1)


@pytest.mark.parametrize(
    ("stored", "file"),
    [("format-1", "judge.json"), ("project", "judge.json"), ("project", "probe.json")],
    indirect=["stored"],
)
def test_a_judge_file(stored, file):
    Judge.load(file).save("again.json")
    assert holds(*(json.loads(Path(name).read_text()) for name in ("again.json", file)))


@pytest.mark.parametrize("stored", ["project"], indirect=True)
def test_a_project_replays_from_its_exported_cache(stored, cli):
    assert cli("cache", "merge", "cache.jsonl").code == 0
    ran = cli("grade", "tasks.jsonl", "-o", "again.jsonl", "--json")
    assert (ran.code, [gate["outcome"] for gate in ran.json["gates"]]) == (0, ["passed"] * 2)
    assert [grade.passed for grade in load_grades("again.jsonl")] == [True, False]
    assert holds(lines_of("again.jsonl"), lines_of("grades.jsonl"))


def test_the_cache(stored):
    Path("cache").mkdir()
    with closing(sqlite3.connect("cache/cache.db")) as database:
        database.executescript(Path("cache.sql").read_text())
    judge = Judge("judge", base_url=SERVER, cache="cache", options={"judge_prompt": "prompt.txt"})
    grade = judge.grade("apple", ["Names apple"], prompt="Fruit?")
    assert (grade.passed, grade.verdicts[0].reason, grade.usage.calls) == (True, "It does.", 1)


def test_the_calls_in_a_cache(stored):
    Path("cache").mkdir()
    with closing(sqlite3.connect("cache/cache.db")) as database:
        database.executescript(Path("calls.sql").read_text())
    [grade] = load_grades("calls.jsonl")
    met, unmet, error = show(grade, cache="cache").verdicts
    assert [len(verdict.calls) for verdict in (met, unmet, error)] == [2, 1, 3]
    assert met.calls[0].reply.text == "Hm."
    assert grade.task.prompt in unmet.calls[0].messages[0]["content"]


def test_logs_are_judged_again_with_no_agent(stored, fake, monkeypatch):
    monkeypatch.setattr(direct, "request", REAL_REQUEST)
    fake.decide = lambda response, criterion: "apple" in criterion
    ladder = run_ladders("ladder.json", None, fake.judge(), output="ladder")
    assert (ladder.level_completion.value, len(ladder.climbs[0].levels[1].attempts)) == (0.5, 2)
    assert replay_worlds("world", fake.judge()).arms["context"].decision_quality.value == 0.5


@pytest.mark.parametrize("kind", ["ladder", "world"])
def test_summaries_can_be_reported(stored, cli, kind):
    assert cli("report", kind, "-o", "page.html").code == 0


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("grades.jsonl", load_grades),
        ("judge.json", Judge.load),
        ("world/log.jsonl", lambda _: replay_worlds("world", Judge("m", base_url=SERVER))),
        ("labels.jsonl", load_labels),
    ],
)
def test_a_newer_format_is_refused_clearly(stored, name, read):
    text = Path(name).read_text("utf-8")
    newer = text.replace('"format": 1', '"format": 99')
    if newer == text:  # Labels state no format, until one needs to.
        newer = text.replace('{"task_id"', '{"format": 99, "task_id"')
    Path(name).write_text(newer, "utf-8")
    with pytest.raises(InputError, match="upgrade"):
        read(name)


def test_a_cache_entry_of_a_newer_format_is_neither_used_nor_replaced(stored):
    Path("cache").mkdir()
    with closing(sqlite3.connect("cache/cache.db")) as database:
        database.executescript(Path("cache.sql").read_text().replace('"format": 1', '"format": 99'))
    judge = Judge("judge", base_url=SERVER, cache="cache", options={"judge_prompt": "prompt.txt"})
    with pytest.raises(RunStopped, match="upgrade"):
        judge.grade("apple", ["Names apple"], prompt="Fruit?")
