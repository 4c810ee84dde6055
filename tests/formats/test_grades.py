import datetime
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from rubricjudge.formats.grades import encode_grade, load_grades, save_grades
from rubricjudge.formats.tasks import load_tasks
from rubricjudge.formats.writing import encode_line, replacing
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade
from rubricjudge.model.task import Task
from rubricjudge.model.verdict import Verdict

WRITER = """
import os, sys
from rubricjudge.formats.writing import replacing
with replacing(sys.argv[1]) as file:
    file.write(b"new")
    if sys.argv[2:]:
        os._exit(9)
"""


def grade(**fields):
    task = Task(id="1", rubric=["a"], **fields)
    verdicts = [Verdict(id="c1", status="skipped")]
    return Grade(id="1", passed=None, score=None, bounds=(0, 1), verdicts=verdicts, task=task)


@pytest.mark.parametrize("text", ["日本", "日本\u2028\x85", "日本\\\ud83d"])
def test_grades_come_back_the_same(tmp_path, text):
    path, saved = tmp_path / "new" / "grades.jsonl", grade(response=text)
    save_grades([saved], path)
    [line] = path.read_text("utf-8").splitlines()
    assert line.startswith('{"format": 1, ')
    assert "日本" in line
    assert list(json.loads(line)) == ["format", *(f for f in Grade.model_fields if f != "notes")]
    assert load_grades(path) == [saved]
    assert load_tasks(path) == [saved.task]


@pytest.mark.parametrize(
    ("value", "written"),
    [
        (float("nan"), None),
        (datetime.date(2024, 1, 2), "2024-01-02"),
        ([np.int64(3), np.bool_(True), np.float32("inf")], [3, True, None]),
        (np.array([1, 2]), [1, 2]),
        ({datetime.date(2024, 1, 2): 1}, {"2024-01-02": 1}),
        (int, "<class 'int'>"),
    ],
)
def test_any_metadata_makes_valid_json(value, written):
    assert json.loads(encode_line({"a": value})) == {"a": written}
    line = encode_grade(grade(response="", metadata={"a": value}))
    assert json.loads(line)["task"]["metadata"] == {"a": written}


@pytest.mark.parametrize("load", [load_grades, load_tasks])
def test_a_newer_format_is_refused(tmp_path, load):
    path = tmp_path / "grades.jsonl"
    path.write_bytes(encode_grade(grade(response="")).replace(b"1", b"4", 1))
    with pytest.raises(InputError, match=r"line 1: .*format 4.*upgrade"):
        load(path)


def test_a_failed_or_killed_run_spares_the_earlier_file(tmp_path):
    path = tmp_path / "out"
    path.write_bytes(b"old")
    subprocess.run([sys.executable, "-c", WRITER, path, "die"], check=False)
    assert len(list(tmp_path.iterdir())) == 2
    with pytest.raises(KeyboardInterrupt), replacing(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"old")


def test_two_writers_leave_one_whole_file(tmp_path):
    with replacing(tmp_path / "out") as slow:
        slow.write(b"slow")
        with replacing(tmp_path / "out") as quick:
            quick.write(b"quick")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"slow"]


@pytest.mark.skipif(os.name != "posix", reason="needs /dev/stdout")
def test_standard_output_is_written_directly(tmp_path):
    with (tmp_path / "log").open("wb", buffering=0) as log:
        log.write(b"old ")
        subprocess.run([sys.executable, "-c", WRITER, "/dev/stdout"], stdout=log, check=True)
    assert (tmp_path / "log").read_bytes() == b"old new"


@pytest.mark.parametrize("name", [".", "file/out"])
def test_an_unwritable_path_is_refused_on_entry(tmp_path, name):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="can't write"):
        replacing(tmp_path / name).__enter__()


def test_writers_of_one_path_do_not_remove_each_others_drafts(tmp_path):
    def write(number):
        with replacing(tmp_path / "out") as file:
            file.write(b"%d" % number)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(200)))
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
