import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from rubricjudge import Task
from rubricjudge.model.errors import InputError
from rubricjudge.model.run import RunState
from rubricjudge.sequences import ModelAgent, ProgramAgent, Turn
from rubricjudge.sequences.agents.base import fingerprint
from rubricjudge.sequences.engine import Run
from rubricjudge.sequences.folders import Snapshots
from rubricjudge.sequences.log import Log
from rubricjudge.testing import FakeReply

TASK = Task(id="t", rubric=["Says yes"])


@pytest.fixture
def turn(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "work").mkdir()
    return Turn("Go", None, [], tmp_path / "work")


def program(source, **options):
    Path("agent.py").write_text(f"import json, os, subprocess, sys, time\n{source}")
    return ProgramAgent([sys.executable, "agent.py"], **options)


def one_step(agent, judge):
    with Run("test", {}, agent, judge, "out") as run, run.episode("e") as episode:
        return episode.step("s", "Go", TASK)


def test_a_program_reads_json_in_the_working_folder(turn):
    reply = program("print(json.dumps([json.load(sys.stdin), os.getcwd()]))").reply(
        turn, RunState()
    )
    shown = {"prompt": "Go", "feedback": None, "history": []}
    assert json.loads(reply.answer) == [shown, str(turn.folder.resolve())]


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("print('yes'); sys.exit('broke')", "exited with code 1: broke"),
        ("while True: print('yes' * 9999); time.sleep(0.001)", "printed too much"),
    ],
)
def test_a_crash_fails_with_no_call(turn, fake, source, error):
    step = one_step(program(source), fake.judge())
    assert error in step.error
    assert (step.grade.passed, fake.requests) == (False, [])


@pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")
def test_a_time_out_kills_the_programs_children(turn):
    os.mkfifo(turn.folder / "held")
    reader = os.open(turn.folder / "held", os.O_RDONLY | os.O_NONBLOCK)
    agent = ProgramAgent(["sh", "-c", "sleep 999 > held & wait"], timeout=0.5)
    assert agent.reply(turn, RunState()).error == "it timed out after 0.5 s"
    os.set_blocking(reader, True)
    assert os.read(reader, 1) == b""  # only once no writer is alive
    os.close(reader)


@pytest.mark.parametrize("command", ["", "no-such-program", "'open", f"{sys.executable} gone.py"])
def test_a_command_that_cant_start_is_bad_input(turn, command):
    with pytest.raises(InputError):
        ProgramAgent(command)


def test_an_edited_agent_is_another_agent(turn):
    assert program("print(1)").identity != program("print(2)").identity
    answering = lambda text: lambda turn: text  # noqa: E731
    assert fingerprint(answering("a")) == fingerprint(answering("a")) != fingerprint(answering("b"))


def test_a_model_reads_and_writes_the_folder(turn, fake):
    (turn.folder / "in.txt").write_text("given text")
    blocks = "=== file: a/b.txt ===\nhi\n=== end ===\nAnd\n=== sql: s.db ===\nCREATE TABLE t(x);"
    fake.script = [FakeReply(blocks)]
    assert ModelAgent("m", base_url=fake.url).reply(turn, RunState()).error is None
    assert "given text" in fake.requests[0].text
    assert (turn.folder / "a/b.txt").read_text() == "hi\n"
    with closing(sqlite3.connect(turn.folder / "s.db")) as database:
        assert database.execute("SELECT * FROM t").fetchall() == []


@pytest.mark.parametrize(
    "block",
    [
        "=== file: ../escaped ===\nx",
        "=== file: {0}/escaped ===\nx",
        "=== sql: s.db ===\nATTACH '{0}/escaped' AS e; CREATE TABLE e.t(x);",
        "=== sql: s.db ===\nVACUUM INTO '{0}/escaped';",
    ],
)
def test_a_model_writes_only_in_its_folder(turn, fake, tmp_path, block):
    fake.script = [FakeReply(block.format(tmp_path))]
    assert "failed" in ModelAgent("m", base_url=fake.url).reply(turn, RunState()).error
    assert not (tmp_path / "escaped").exists()


def test_a_providers_fault_leaves_the_step_open_and_no_key_behind(turn, fake):
    agent = ModelAgent("m", base_url=fake.url, api_key="sk-agents-own-key")
    fake.script = [FakeReply(status=401, error="bad key sk-agents-own-key"), FakeReply("yes")]
    step = one_step(agent, fake.judge())
    assert (step.error, step.grade.passed, step.grade.bounds) == (None, None, (0, 1))
    assert one_step(agent, fake.judge()).grade.passed
    assert "agents-own" not in repr(step) + Path("out/log.jsonl").read_text()


def test_a_snapshot_restores_everything_and_stores_content_once(turn, tmp_path):
    (turn.folder / "empty").mkdir()
    (turn.folder / "link").symlink_to("../nowhere")
    for name in ("a", "b"):
        (turn.folder / name).write_text("same")
    (turn.folder / "a").chmod(0o755)
    snapshots = Snapshots(tmp_path / "store")
    taken = snapshots.take(turn.folder)
    assert len(list((tmp_path / "store/objects").iterdir())) == 2  # with the listing
    (turn.folder / "a").write_text("changed")
    (turn.folder / "new").touch()
    snapshots.restore(taken, turn.folder)
    assert snapshots.take(turn.folder) == taken


def test_the_log_drops_a_torn_line_and_refuses_a_newer_format_or_a_second_run(tmp_path):
    path = tmp_path / "log.jsonl"
    path.write_text('{"format": 1, "type": "note", "key": "a"}\n{"format": 1, "ty')
    with closing(Log(path)) as log:
        log.add("note", "b")
        with pytest.raises(InputError, match="another run"):
            Log(path)
    assert [json.loads(line)["key"] for line in path.read_text().splitlines()] == ["a", "b"]
    path.write_text('{"format": 4}\n')
    with pytest.raises(InputError, match="upgrade"):
        Log(path)


KILLED = """
import os, sys
from rubricjudge import Judge
from rubricjudge.sequences.engine import Run

def agent(turn):
    print(turn.prompt, flush=True)
    with (turn.folder / "work").open("a") as file:
        file.write(turn.prompt)
    if turn.prompt == os.environ["DIE_AT"]:
        os.kill(os.getpid(), 9)

with Run("test", {}, agent, Judge("local"), "out") as run, run.episode("e") as episode:
    for name in "abc":
        episode.ask(name, name)
    print((episode.folder / "work").read_text())
"""


def test_a_run_killed_midway_through_a_change_resumes_from_the_snapshot(turn, tmp_path):
    Path("run.py").write_text(KILLED)

    def printed(die_at):
        env = {**os.environ, "DIE_AT": die_at, "TMPDIR": str(tmp_path)}
        ran = subprocess.run([sys.executable, "run.py"], env=env, capture_output=True, check=False)
        return ran.stdout.decode().split()

    assert printed("b") == ["a", "b"]
    assert printed("") == ["b", "c", "abc"]


def test_a_function_is_known_by_the_settings_and_helpers_that_it_names():
    def agent(model="a", helper="MODEL", inner="ask()"):
        module = {}
        source = f"""
MODEL = {model!r}
def ask(): return ask and {helper}
def retrying(function): return lambda turn: function(turn)
agent = retrying(lambda turn: [{inner} for _ in "x"][0] + turn.{inner[:3]})
"""
        exec(source, module)
        return fingerprint(module["agent"])

    assert agent() == agent()
    others = [agent(model="b"), agent(helper="MODEL.upper()"), agent(inner="str()")]
    assert len({agent(), *others}) == 4
