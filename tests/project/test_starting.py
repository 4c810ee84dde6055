"""`init`, and the starters that it writes."""

import re
from typing import get_args

import pytest

from rubricjudge import InputError, load_grades
from rubricjudge.project import init_project, load_settings
from rubricjudge.project.starting import Starter


@pytest.mark.parametrize("starter", get_args(Starter))
def test_the_next_command_grades_a_starter(starter, cli, fake, tmp_path, monkeypatch):
    ran = cli("init", "my evals", "--starter", starter, "--model", "m", "--base-url", fake.url)
    go, _, command = ran.err.splitlines()[-1].partition(" && rubricjudge ")
    assert (ran.code, go) == (0, "Next: cd 'my evals'")
    assert "--rubric" not in command
    monkeypatch.chdir(tmp_path / "my evals")
    graded = cli(*command.split())
    assert graded.code == 0, graded.err
    assert "warning" not in graded.err
    assert len(load_grades("grades.jsonl")) >= 4


@pytest.mark.parametrize("starter", ["grounded", "instructions", "support"])
def test_the_commented_lines_work_once_uncommented(starter, cli, fake, tmp_path):
    cli("init", "--starter", starter)
    settings = tmp_path / "rubricjudge.toml"
    settings.write_text(re.sub(r"(?m)^# (?=\w+ = )", "", settings.read_text()))
    assert {"model", "base_url", "fail_under"} <= load_settings().values.keys()
    ran = cli("grade", "tasks.jsonl", "--base-url", fake.url)
    assert ran.code == 1, ran.err


def test_files_that_are_there_are_kept(cli, tmp_path):
    (tmp_path / "rubric.yaml").write_text("- Mine")
    (tmp_path / "pyproject.toml").write_text('[tool.rubricjudge]\nmodel = "m"')
    ran = cli("init")
    assert ran.err.splitlines()[:3] == [
        "Wrote tasks.jsonl",
        "Kept pyproject.toml, which was there already",
        "Kept rubric.yaml, which was there already",
    ]
    assert (tmp_path / "rubric.yaml").read_text() == "- Mine"
    assert not (tmp_path / "rubricjudge.toml").exists()


def test_the_next_command_adds_what_earlier_settings_lack(cli, fake, tmp_path):
    settings = f'[tool.rubricjudge]\nmodel = "m"\nbase_url = "{fake.url}"'
    (tmp_path / "pyproject.toml").write_text(settings)
    command = cli("init", "--starter", "support").err.partition("Next: rubricjudge ")[2]
    assert cli(*command.split()).code == 0
    assert load_grades("grades.jsonl")[0].judge["conversation"]


@pytest.mark.parametrize(("starter", "what"), [("grounded", "refusal"), ("support", "tools")])
def test_a_starter_says_what_is_too_hard_for_the_default_judge(cli, starter, what):
    assert re.search(f"{what} .*name a stronger one", cli("init", "a", "--starter", starter).err)
    assert "stronger" not in cli("init", "b", "--starter", starter, "--model", "m").err


def test_what_is_said_of_the_judge_follows_the_one_that_would_grade(cli, monkeypatch):
    monkeypatch.setenv("RUBRICJUDGE_MODEL", "m")
    assert "default judge" not in cli("init", "a", "--starter", "support").err
    assert "name a stronger one" in cli("init", "b", "--starter", "support", "--model=local").err


def test_a_model_that_cannot_be_written_is_refused(cli):
    assert "default judge" in cli("init").err
    ran = cli("init", "--model", "m")
    assert ran.code == 2
    assert "holds settings already; put model in that file" in ran.err


def test_a_models_name_stays_text(tmp_path):
    name = 'a"\nbase_url = "http://x" # \\ 😀 \x7f'
    written = init_project(tmp_path / "new", model=name)
    assert [path.name for path in written] == ["rubricjudge.toml", "rubric.yaml", "tasks.jsonl"]
    assert load_settings(tmp_path / "new").values.keys() == {"model", "rubric"}
    assert load_settings(tmp_path / "new").values["model"] == name


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"starter": "suport"}, "did you mean 'support'"),
        ({"base_url": "http://localhost:1/v1"}, "needs a model"),
        ({"model": "m", "base_url": "http://me:secret@localhost/v1"}, "holds no key"),
    ],
)
def test_bad_input_writes_nothing(tmp_path, given, message):
    with pytest.raises(InputError, match=message):
        init_project(tmp_path / "new", **given)
    assert not (tmp_path / "new").exists()
