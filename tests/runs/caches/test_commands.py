"""`cache export` and `cache merge`, with good files and bad."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from rubricjudge import InputError, save_grades
from rubricjudge.runs.caches.merge import merge_cache
from rubricjudge.testing import FakeReply

KEY = "sk-live-0123456789abcdef"
RUBRIC = ["Names apple", "Names pear"]


def lines(name="answers.jsonl"):
    return Path(name).read_text("utf-8").splitlines()


def change(folder, statement):
    with closing(sqlite3.connect(f"{folder}/cache.db")) as database, database:
        database.execute(statement)


@pytest.fixture
def exported(cli, fake):
    """Two models' answers in the default cache and in answers.jsonl, and one's grades."""
    for model in "ba":
        grade = fake.judge(model=model, cache=True, api_key=KEY).grade("apple", RUBRIC)
    save_grades([grade], "grades.jsonl")
    assert cli("cache", "export", "answers.jsonl").code == 0


def test_an_export_is_sorted_stable_and_holds_no_key_or_address(cli, fake, exported):
    rows = list(map(json.loads, lines()))
    places = [(row["model"], row["key"]) for row in rows]
    assert (places, len(rows)) == (sorted(places), 4)
    assert {tuple(row) for row in rows} == {("format", "key", "model", "verdict", "usage")}
    assert KEY not in str(rows) and fake.url not in str(rows)
    Path("reversed.jsonl").write_text("\r\n".join(reversed(lines())))
    cli("cache", "merge", "reversed.jsonl", "--cache-dir", "ci")
    cli("cache", "--cache-dir", "ci", "export", "again.jsonl")
    assert Path("again.jsonl").read_bytes() == Path("answers.jsonl").read_bytes()


@pytest.mark.parametrize("flags", ["--model a", "--grades grades.jsonl"])
def test_an_export_of_a_part(cli, exported, flags):
    whole = lines()
    assert cli("cache", "export", "answers.jsonl", *flags.split(), "--json").json["entries"] == 2
    assert lines() == whole[:2]


def test_an_export_that_a_replay_would_miss_ends_with_3(cli, fake, exported):
    save_grades([fake.judge(model="a").grade("apple", [*RUBRIC, "Names fig"])], "more.jsonl")
    ran = cli("cache", "export", "answers.jsonl", "--grades", "more.jsonl")
    assert (ran.code, "miss 1 verdict" in ran.err, len(lines())) == (3, True, 2)


def test_an_error_in_the_grades_is_a_verdict_that_a_replay_would_miss(cli, fake, exported):
    fake.script = [FakeReply(refusal="No.")]
    grade = fake.judge(model="a", cache=True).grade("apple", [*RUBRIC, "Names fig"])
    assert grade.verdicts[-1].error
    save_grades([grade], "more.jsonl")
    ran = cli("cache", "export", "answers.jsonl", "--grades", "more.jsonl")
    assert (ran.code, len(lines())) == (3, 2)
    assert "miss 1 verdict; if those are errors, grade again" in ran.err


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("grades.jsonl", "--grades"),
        ("answers.jsonl --model c", "choose from a, b"),
        ("answers.jsonl --model b --grades grades.jsonl", "none of the verdicts"),
        ("answers.jsonl --cache-dir nowhere", "no cache"),
        (".", "isn't one"),
    ],
)
def test_a_refused_export_changes_no_file(cli, exported, words, said):
    before = lines(), lines("grades.jsonl")
    ran = cli("cache", "export", *words.split())
    assert (ran.code, said in ran.err) == (2, True), ran.err
    assert (lines(), lines("grades.jsonl")) == before


def test_a_sound_entry_is_kept_and_a_damaged_one_replaced(cli, fake, exported):
    fake.script = [FakeReply('{"verdict": "unmet"}')]
    ours = fake.judge(model="a", cache="ci", concurrency=1)
    ours.grade("apple", RUBRIC)
    fake.judge(model="b", cache="ci").grade("apple", RUBRIC[:1])
    change("ci", """UPDATE Cache SET value = replace(value, '"met"', '"?"') WHERE tag = 'b'""")
    assert cli("cache", "export", "x.jsonl", "--cache-dir", "ci", "--json").json["damaged"] == 1
    assert [each.count for each in merge_cache("ci", cache="other").left_out] == [1]
    ran = cli("cache", "merge", "answers.jsonl", "--cache-dir", "ci")
    assert "2 answers" in ran.out and "1 already there, 1 in conflict, 0 left out" in ran.out
    assert "answers.jsonl, line" in ran.out
    assert ours.grade("apple", RUBRIC).verdicts[0].status == "unmet"


DAMAGE = {
    "git merge conflict marker": lambda line: f"<<<<<<< HEAD\n{line}\n=======\n>>>>>>> theirs",
    "not valid JSON": lambda line: line[:-20],
    "upgrade": lambda line: line.replace('"format": 1', '"format": 2'),
    "64 hexadecimal": lambda line: line.replace('"key": "', '"key": "x'),
    "but has value": lambda line: line.replace('"value": ', '"value": null, "probability": '),
    "holds no answer": lambda line: line.replace('"verdict"', '"verdit"'),
    "usage.calls": lambda line: line.replace('"calls": 1', '"calls": "many"'),
    "only verdicts that are known": lambda line: json.dumps(
        {**json.loads(line), "verdict": {"status": "skipped"}}
    ),
    "neither a cached answer nor a grade": lambda line: '{"response": "apple"}',
}


@pytest.mark.parametrize("said", DAMAGE)
def test_a_damaged_file_names_its_line_and_nothing_is_stored(cli, exported, said):
    first, second, *rest = lines()
    Path("bad.jsonl").write_text("\n".join([first, DAMAGE[said](second), *rest]))
    ran = cli("cache", "merge", "grades.jsonl", "bad.jsonl", "--cache-dir", "ci")
    assert (ran.code, "bad.jsonl, line 2: " in ran.err, said in ran.err) == (2, True, True), ran.err
    assert not Path("ci").exists()


@pytest.mark.parametrize(
    ("source", "said"),
    [
        (".", "no cache in the folder"),
        ("default-cache/cache.db", "name its folder"),
        ("absent.jsonl", "check the path"),
        ("empty.jsonl", "is empty"),
        ("odd.jsonl", "line 1: its judge's settings"),
    ],
)
def test_what_is_no_source(exported, source, said):
    Path("empty.jsonl").touch()
    row = json.loads(lines("grades.jsonl")[0])
    Path("odd.jsonl").write_text(json.dumps({**row, "judge": {"confidence": 1}}))
    with pytest.raises(InputError, match=said):
        merge_cache(source, cache="ci")


@pytest.mark.parametrize(
    "words", ["merge answers.jsonl", "merge default-cache --cache-dir ci", "export answers.jsonl"]
)
def test_a_newer_releases_cache_is_neither_read_nor_replaced(cli, exported, words):
    newer = """UPDATE Cache SET value = replace(value, '"format": 1', '"format": 9')"""
    change("default-cache", newer)
    for _ in range(2):
        ran = cli("cache", *words.split())
        assert (ran.code, "upgrade" in ran.err) == (2, True)
