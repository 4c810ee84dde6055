import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

from rubricjudge import load_tasks
from rubricjudge.cli.main import main
from rubricjudge.testing import FakeJudge, FakeReply


@pytest.fixture
def fake(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RUBRICJUDGE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    write(*({"id": f"t{n}", "prompt": f"Question {n}", "rubric": ["Right"]} for n in range(3)))
    with FakeJudge(script=lambda request: FakeReply(f"{request.text}/{request.number}")) as fake:
        yield fake


def write(*rows):
    Path("tasks.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def command(fake, *flags):
    return ["generate", "tasks.jsonl", "--model", "m", "--base-url", fake.url, *flags]


def run(fake, *flags, output=("-o", "out.jsonl")):
    with pytest.raises(SystemExit) as ended:
        main(command(fake, "--retries", "0", *output, *flags))
    return ended.value.code


def test_responses_are_in_input_order_and_paid_for_once(fake):
    fake.script = lambda request: FakeReply(request.text, delay=0.1 * ("0" in request.text))
    assert run(fake) == 0
    first = Path("out.jsonl").read_bytes()
    assert [task.response for task in load_tasks("out.jsonl")] == [
        f"Question {n}" for n in range(3)
    ]
    assert run(fake) == 0
    assert (len(fake.requests), Path("out.jsonl").read_bytes()) == (3, first)
    assert run(fake, "--param", "temperature=1") == 0
    assert [request.body["temperature"] for request in fake.requests[3:]] == [1, 1, 1]


def test_all_of_a_task_survives_and_the_model_sees_only_the_prompt(fake, capsysbinary):
    chat = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "Hi"}]
    rubric = [{"text": "Tone", "weight": -2, "levels": {"calm": 0, "rude": 1}}, "Greets"]
    write({"prompt": chat, "rubric": rubric, "reference": "Hello", "response": "old", "topic": 7})
    fake.script = [FakeReply("new\u2028中")]
    assert run(fake, output=()) == 0
    Path("piped.jsonl").write_bytes(capsysbinary.readouterr().out)
    expected = load_tasks("tasks.jsonl")[0].model_copy(
        update={"response": "new\u2028中", "metadata": {"topic": 7, "model": "m"}}
    )
    assert load_tasks("piped.jsonl") == [expected]
    assert fake.requests[0].body["messages"] == chat


def test_samples_and_repeated_prompts_are_separate_draws(fake):
    write(*({"id": id, "prompt": "Same", "rubric": ["Right"]} for id in "ab"))
    assert run(fake) == run(fake, "--samples", "2") == 0
    tasks = load_tasks("out.jsonl")
    assert [task.name for task in tasks] == ["a#1", "a#2", "b#1", "b#2"]
    assert len({task.response for task in tasks}) == len(fake.requests) == 4


@pytest.mark.parametrize(
    "bad", [FakeReply(status=500), FakeReply(None), FakeReply("Half", finish_reason="length")]
)
def test_a_failure_is_no_answer_and_alone_is_asked_again(fake, bad):
    fake.script = lambda request: bad if "1" in request.text else None
    assert run(fake) == 3
    failed = load_tasks("out.jsonl")[1]
    assert failed.response is None and failed.generation_error
    fake.script, asked = None, len(fake.requests)
    assert run(fake) == 0
    assert [request.text for request in fake.requests[asked:]] == ["Question 1"]


def test_a_refused_key_spares_the_earlier_file_and_is_never_shown(fake, capsys):
    key = "sk-not-a-real-key-123"
    Path("out.jsonl").write_text("earlier")
    fake.script = lambda request: FakeReply(status=401, error=f"Incorrect API key: {key}")
    assert run(fake, "--api-key", key, "--concurrency", "1", "--json") == 3
    printed = capsys.readouterr()
    assert json.loads(printed.out)["failed"] == 3
    assert (len(fake.requests), Path("out.jsonl").read_text()) == (1, "earlier")
    assert key not in printed.out + printed.err + Path("out.partial.jsonl").read_text()


def test_bad_input_is_found_before_any_call(fake):
    before = Path("tasks.jsonl").read_bytes()
    assert run(fake, output=("-o", "tasks.jsonl")) == 2
    assert run(fake, output=("-o", ".")) == 2
    assert run(fake, "--json", output=()) == 2
    assert Path("tasks.jsonl").read_bytes() == before
    write({"prompt": "Fine", "rubric": ["Right"]}, {"rubric": ["Right"]})
    assert run(fake) == 2
    assert not fake.requests


def test_a_killed_run_loses_only_what_was_in_flight(fake):
    fake.script = [None, None, FakeReply(hang=True)]
    arguments = command(fake, "-o", "out.jsonl", "--concurrency", "1")
    with subprocess.Popen([sys.executable, "-m", "rubricjudge", *arguments]) as process:
        while len(fake.requests) < 3 and process.poll() is None:
            time.sleep(0.02)
        process.kill()
    assert run(fake) == 0
    assert len(fake.requests) == 4
    assert sorted(path.name for path in Path().iterdir()) == ["cache", "out.jsonl", "tasks.jsonl"]


def test_a_refusal_or_a_reply_cut_at_the_users_limit_is_the_models_answer(fake):
    replies = [FakeReply(refusal="I won't."), FakeReply("Half an", finish_reason="length")]
    fake.script = lambda request: replies[int(request.text[-1])]
    write(*({"prompt": f"Question {n}", "rubric": ["Right"]} for n in range(2)))
    assert run(fake, "--param", "max_tokens=2") == 0
    assert [task.response for task in load_tasks("out.jsonl")] == ["I won't.", "Half an"]


def test_an_outage_does_not_replace_earlier_responses(fake):
    run(fake)
    earlier = Path("out.jsonl").read_text()
    fake.script = lambda request: FakeReply(status=500)
    assert run(fake, "--no-cache") == 3
    assert Path("out.jsonl").read_text() == earlier


def test_the_model_gets_the_context_and_tools_and_its_call_is_the_response(fake):
    tool = {"name": "stock", "input_schema": {"type": "object"}}
    rubric = [{"text": "Looks it up", "check": {"tool": "stock"}}]
    write(
        {"prompt": "Q", "system_prompt": "S", "contexts": ["P"], "tools": [tool], "rubric": rubric}
    )
    call = {"id": "1", "type": "function", "function": {"name": "stock", "arguments": "{}"}}
    message = {"role": "assistant", "content": None, "tool_calls": [call]}
    body = json.dumps({"choices": [{"message": message, "finish_reason": "tool_calls"}]})
    fake.script = lambda _: FakeReply(body=body)
    assert [run(fake), run(fake)] == [0, 0]
    [request] = fake.requests
    system, user = request.body["messages"]
    assert (system["content"], user["content"].splitlines()[1::3]) == ("S", ["P", "Q"])
    assert request.body["tools"][0]["function"]["name"] == "stock"
    [grade] = fake.judge().grade_many(load_tasks("out.jsonl"))
    assert (grade.passed, grade.task.context, len(grade.task.prompt)) == (True, ("P",), 2)
