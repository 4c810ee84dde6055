"""What is fuzzed. A target may give a result, InputError or Unreadable; all else is a finding."""

import csv
import gzip
import io
import json
from contextlib import suppress
from pathlib import Path

import yaml

from rubricjudge.backends import faults
from rubricjudge.backends.calls import Endpoint, Failure, Unreadable
from rubricjudge.backends.transports.completion import read_completion
from rubricjudge.formats.grades import encode_grade, load_grades
from rubricjudge.formats.labels import load_labels
from rubricjudge.formats.rubrics import shared_rubric
from rubricjudge.formats.tasks import load_tasks
from rubricjudge.judging.agent.actions import read_action
from rubricjudge.judging.inputs import JudgeInput
from rubricjudge.judging.prompting.official import CLBenchPrompt, HealthBenchPrompt
from rubricjudge.judging.prompting.reply import find_quotes, read_many, read_one
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade
from rubricjudge.model.task import Task
from rubricjudge.model.verdict import Verdict

CRITERIA = [Criterion("Names it", id="a"), Criterion("Tone", id="b", levels={"1": 0, "2": 1})]
CASE = JudgeInput('An apple. {"verdict": "met"}')
OFFICIAL = [kind(" ".join(kind.slots)) for kind in (CLBenchPrompt, HealthBenchPrompt)]
ENDPOINT = Endpoint(model="fuzzed")
STATUSES = (200, 302, 400, 401, 404, 422, 429, 500)
SUFFIXES = ("jsonl", "json", "yaml", "csv")


def reply(data: bytes, folder: Path) -> None:
    text = data.decode(errors="surrogateescape")
    with suppress(Unreadable):
        read_one(text, CRITERIA[0], CASE.response)
    with suppress(Unreadable):
        read_many(text, CRITERIA, CASE.response)
    with suppress(Unreadable):
        read_action(text, CRITERIA[0], CASE.response)
    for prompt in OFFICIAL:
        with suppress(Unreadable):
            prompt.read(text, CASE, CRITERIA[: prompt.criteria_per_call])
    printable = data.decode(errors="replace")
    for found in find_quotes([printable[1:40].swapcase()], printable):
        assert printable[found.start : found.end] == found.quote


def provider(data: bytes, folder: Path) -> None:
    """The first line is a header's value, and the rest a body."""
    header, _, body = data.decode(errors="replace").partition("\n")
    for status in STATUSES:
        failure = Failure("http", body, status, {"Retry-After": header} if header else {})
        faults.fault(faults.kind_of(failure), ENDPOINT, faults.detail_of(failure))
    faults.rejects_format(failure)
    assert faults.retry_after(failure) >= 0
    try:
        completion = json.loads(body)
    except (ValueError, RecursionError):
        return
    read_completion(completion, Endpoint("fuzz"))


def tasks(data: bytes, folder: Path) -> None:
    try:
        accepted = load_tasks(_file(data, folder))
    except InputError:
        return
    # Whatever is accepted must come back from a grades file.
    saved = folder / "saved.jsonl"
    saved.write_bytes(b"".join(encode_grade(skipped(task)) for task in accepted))
    assert [grade.task.rubric for grade in load_grades(saved)] == [t.rubric for t in accepted]


def rubrics(data: bytes, folder: Path) -> None:
    with suppress(InputError):
        shared_rubric(_file(data, folder))


def labels(data: bytes, folder: Path) -> None:
    with suppress(InputError):
        load_labels(_file(data, folder))


def grades(data: bytes, folder: Path) -> None:
    with suppress(InputError):
        load_grades(_file(data, folder))


def skipped(task: Task) -> Grade:
    verdicts = [Verdict(id=criterion.id, status="skipped") for criterion in task.rubric]
    return Grade(id=task.id, passed=None, score=None, bounds=(0, 1), verdicts=verdicts, task=task)


def _file(data: bytes, folder: Path) -> Path:
    """The first byte chooses the suffix."""
    path = folder / f"input.{SUFFIXES[sum(data[:1]) % len(SUFFIXES)]}"
    path.write_bytes(data[1:])
    return path


def spellings(rows: list[dict]) -> dict[str, str]:
    """The same rows in each syntax, by suffix."""
    table = io.StringIO()
    writer = csv.DictWriter(table, list(dict.fromkeys(key for row in rows for key in row)))
    writer.writeheader()
    writer.writerows(
        {key: cell if isinstance(cell, str) else json.dumps(cell) for key, cell in row.items()}
        for row in rows
    )
    return {
        "jsonl": "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows),
        "json": json.dumps(rows, indent=1),
        "yaml": yaml.safe_dump(rows, sort_keys=False),
        "csv": table.getvalue(),
    }


def _files(*tables: list[dict]) -> list[bytes]:
    seeds = []
    for rows in tables:
        for index, text in enumerate(spellings(rows).values()):
            seeds.append(bytes([index]) + text.encode())
    last = seeds[-1][1:]
    return [*seeds, b"\3" + gzip.compress(last, mtime=0), b"\3" + last.decode().encode("utf-16")]


_CHAT = [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}]
_OURS = [
    {"text": "a", "id": "x", "weight": -1.5, "required": False, "tags": ["t"]},
    {"text": "s", "weight": 2, "children": ["b", {"text": "c", "levels": {"no": 0, "ok": 1}}]},
]
_OPTIONS = [{"label": "low", "value": 0}, {"label": "high", "value": 1}]
_AUTORUBRIC = [{"requirement": "a", "weight": 3, "name": "n", "options": _OPTIONS}]
_LEAF = {"id": "l", "requirements": "b", "weight": 1, "sub_tasks": [], "task_category": "Code"}
_PAPERBENCH = [{"id": "r", "requirements": "a", "weight": 1, "sub_tasks": [_LEAF]}]
_SECTIONS = [{"name": "n", "sections": [{"title": "t", "criteria": ["a", _OURS[0]]}]}]
_TASK = {"id": 7, "prompt": _CHAT, "response": "é", "rubric": _OURS, "metadata": {"k": [1]}}
_ANSWER = {"id": "a", "reason": "\\frac", "evidence": ["apple"], "verdict": "unmet"}
_USAGE = {"prompt_tokens": 9, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 1}}
_CHOICE = {"finish_reason": "stop", "message": {"content": _CHAT[0]["content"], "refusal": None}}
_ANSWERS = (
    _ANSWER,
    {"verdicts": [_ANSWER, {"id": "b", "verdict": 2}]},
    {"action": "read", "path": "a.txt", "start": 5},
    {"a": "met", "b": {"verdict": "2"}},
    {"explanation": "x", "criteria_met": True},
    {"Grading Rationale": "x", "List of Requirement Satisfaction Status": ["yes", "no"]},
)
_WRAPPINGS = (
    "@",
    "<think>x</think>```json\n@\n```",
    f"{CASE.response} @ @",
    "[@, /* so */] Wait, a is **met**.",
)
_BODIES = (
    {"choices": [_CHOICE], "usage": _USAGE},
    {"error": {"code": 429, "message": "context length", "retryDelay": "1.5s"}},
    {"detail": [{"loc": ["body"], "msg": "response_format"}]},
)

SEEDS = {
    reply: [
        wrapping.replace("@", write(answer)).encode()
        for answer in _ANSWERS
        for write in (json.dumps, repr, yaml.safe_dump)
        for wrapping in _WRAPPINGS
    ],
    provider: [
        f"{header}\n{json.dumps(body)}".encode()
        for body in _BODIES
        for header in ("", "1.5", "Wed, 21 Oct 2026 07:28:00 GMT")
    ],
    tasks: [
        *_files(
            [_TASK],
            [
                {
                    "messages": _CHAT,
                    "model_output": "r",
                    "rubrics": ["a"],
                    "metadata": {"task_id": 1},
                }
            ],
            [{"prompt_id": "p", "response": "r", "rubrics": [{"criterion": "a", "points": 2}]}],
            [{"prompt": "p", "rubric": _AUTORUBRIC, "items": [{"submission": "r"}]}],
            [{"id": 1, "response": "r", "criterion": text, "weight": "1,5"} for text in "ab"],
        ),
        b"\2rubric: &r [a, b]\ntasks:\n- &t {response: !!str 1, rubric: *r}\n- <<: *t\n  id: x\n",
    ],
    rubrics: _files(_OURS, _AUTORUBRIC, _PAPERBENCH, _SECTIONS),
    labels: _files(
        [{"task_id": 1, "criterion": "a", "label": "Yes", "sample": 2, "probability": 0.5}],
        [{"id": "t", "criterion_id": "c1", "verdict": True, "rater": "r", "reason": "x"}],
    ),
    grades: _files([json.loads(encode_grade(skipped(Task(**_TASK))))]),
}
