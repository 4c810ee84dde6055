"""What the cache keeps of requests and replies: exactly that, once, and only while it is used."""

import json
import random
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rubricjudge import Task, show
from rubricjudge.backends.calls import Exchange, Reply
from rubricjudge.backends.records.packing import Packer, unpack
from rubricjudge.backends.records.redaction import Redactor
from rubricjudge.model.usage import Usage
from rubricjudge.testing import FakeReply

CRITERIA = [f"Names number {n}" for n in range(17)]


def prose(characters, seed=0):
    chance = random.Random(seed)
    lines = (chance.randbytes(chance.randint(0, 100)).hex() for _ in range(characters // 90))
    return "\n".join(lines)[:characters]


def sql(folder, statement):
    with closing(sqlite3.connect(folder / "cache.db")) as database, database:
        return database.execute(statement).fetchall()


def stored(folder):
    """The bytes in all the rows."""
    columns = {"Cache": "value", "Notes": "value", "Pieces": "body"}
    return sum(sql(folder, f"SELECT total(length({c})) FROM {t}")[0][0] for t, c in columns.items())


PARTS = ["", "a", "\n", "\r\n", "é\ud83d", "ab" * 200, "x" * 3000, prose(6000), '{"$piece": 1}']


@given(st.lists(st.lists(st.sampled_from(PARTS), max_size=6).map("".join), min_size=1, max_size=6))
def test_any_series_of_texts_comes_back_exactly(texts):
    packer, pieces = Packer(Redactor(None)), {}
    for text in texts:
        messages = [{"role": "user", "content": text}]
        sent = Exchange(messages, {"stop": [text]}, Reply(text, "stop", Usage(calls=1)))
        record, new = packer.pack([sent])
        pieces |= new
        assert unpack(json.loads(json.dumps(record)), pieces.get) == [sent]


@pytest.mark.parametrize("own", [None, "{{ criteria }}\n{{ response }}\n{{ prompt }}"])
def test_a_context_is_stored_once_for_all_criteria_tasks_and_samples(fake, tmp_path, own):
    (tmp_path / "own.txt").write_text(own or "")
    options = {"samples": 2, "judge_prompt": tmp_path / "own.txt" if own else None}
    context, fake.script = prose(200_000), lambda _: FakeReply('{"verdict": "met"}')
    tasks = [Task(prompt=f"{context}\n{n}?", response="7" * n, rubric=CRITERIA) for n in (1, 2, 3)]
    grades = fake.judge(cache=tmp_path, options=options).grade_many(tasks)
    assert len(context) < stored(tmp_path) < 1.7 * len(context)
    [call] = show(grades[2], "c17", cache=tmp_path).verdicts[1].calls
    assert call.messages in [request.body["messages"] for request in fake.requests]


def test_a_reply_on_many_criteria_is_stored_once(fake, tmp_path):
    fake.judge(cache=tmp_path, criteria_per_call="all").grade("7", CRITERIA)
    rows = sql(tmp_path, "SELECT value FROM Cache UNION ALL SELECT body FROM Pieces")
    assert sum(str(text).count("The fake judge says") for (text,) in rows) == 2 * len(CRITERIA)


def test_the_agents_steps_do_not_store_the_context_again(fake, tmp_path):
    (tmp_path / "a.txt").write_text("apple")
    fake.script = [FakeReply('{"reason": "r", "action": "list"}')] * 8
    judge = fake.judge(cache=tmp_path / "cache", options={"inline_chars": 0})
    judge.grade(rubric=["Names apple"], files=tmp_path / "a.txt", prompt=prose(40_000))
    assert (len(fake.requests), 40_000 < stored(tmp_path / "cache") < 60_000) == (9, True)


def test_pruning_frees_what_only_the_pruned_used_and_counts_verdicts(fake, tmp_path, cli):
    folder, shared = tmp_path / "cache", prose(40_000)
    kept = fake.judge(model="kept", cache=folder).grade("7", CRITERIA[:2], prompt=shared)
    fake.script = [FakeReply(refusal="No.")]
    failed = fake.judge(model="kept", cache=folder).grade(prose(9000, 1), CRITERIA[:1])
    before = stored(folder)
    fake.script = [FakeReply(refusal="No.")]
    fake.judge(model="old", cache=folder).grade(prose(30_000, 2), CRITERIA[:3], prompt=shared)
    assert cli("cache", "--cache-dir", folder, "--json").json["entries"] == 4
    assert "Removed 2 " in cli("cache", "prune", "--model", "old", "--cache-dir", folder).err
    assert stored(folder) == before
    assert all(v.calls for g in (kept, failed) for v in show(g, cache=folder).verdicts)
    cli("cache", "prune", "--older-than", "0", "--cache-dir", folder)
    assert stored(folder) == 0


@pytest.mark.parametrize("harm", ["DELETE FROM Pieces", "UPDATE Pieces SET body = x'6162'"])
def test_a_harmed_piece_is_not_shown_and_costs_no_verdict(fake, tmp_path, harm):
    judge = fake.judge(cache=tmp_path)
    grade = judge.grade("7", CRITERIA[:1])
    sql(tmp_path, harm)
    [verdict] = show(grade, cache=tmp_path).verdicts
    assert (verdict.calls, "removed or damaged" in verdict.note) == ([], True)
    assert (judge.grade("7", CRITERIA[:1]), len(fake.requests)) == (grade, 1)
