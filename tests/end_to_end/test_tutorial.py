"""The tutorial and the README's loop, followed in order, on the embedded judge's real verdicts.

`tutorial/` holds what a real run made. If the judge or its prompt changes, follow the tutorial
again, copy its `judge.json` there, and write `verdicts.jsonl` with `cache export --grades`, from
the grades of steps 3 and 7.
"""

import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

from tests import ROOT

RECORDED = Path(__file__).with_name("tutorial")


class Reader:
    """Does what a page says, and checks that the output it shows is what was printed."""

    def __init__(self, cli, fake):
        self.cli, self.fake = cli, fake
        self.printed, self.codes, self.checked = "", [], 0

    def follow(self, page):
        for language, block in re.findall(
            r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M
        ):
            if step := getattr(self, language, None):
                step(block)

    def sh(self, block):
        self.printed = ""
        for program, *words in filter(
            None, (shlex.split(each, True) for each in block.splitlines())
        ):
            if program == "cd":
                os.chdir(*words)
            elif program == "rubricjudge":
                self._run(words)

    def toml(self, block):
        with Path("rubricjudge.toml").open("a") as settings:
            settings.write(block)

    def yaml(self, block):
        assert block == Path("rubric.yaml").read_text()

    def text(self, block):
        for part in block.split("...\n") if self.printed else ():
            assert " ".join(part.split()) in " ".join(self.printed.split())
            self.checked += 1

    def _run(self, words):
        if words[:2] == ["cache", "merge"]:
            self.cli("cache", "clear")  # From here on it is CI's machine.
        if words[0] == "align":
            # It needs the model's hidden states, which are too large to keep. So the command runs
            # on the fake, and its output isn't compared.
            ran = self.cli(*words, "--model", "m", "--base-url", self.fake.url, "--rounds", "0")
            shutil.copy(RECORDED / "judge.json", words[words.index("-o") + 1])
        else:
            ran = self.cli(*words, *["--offline"] * (words[0] == "grade"))
            self.printed += ran.out + ran.err
            assert "warning" not in ran.err
        self.codes.append((words[0], ran.code))


@pytest.fixture
def reader(cli, fake, monkeypatch):
    monkeypatch.setenv("COLUMNS", "96")
    monkeypatch.delenv("RUBRICJUDGE_PRECISION", raising=False)
    assert cli("cache", "merge", RECORDED / "verdicts.jsonl").code == 0
    return Reader(cli, fake)


def test_the_tutorial_runs_and_shows_real_output(reader):
    reader.follow(ROOT / "docs/tutorial.md")
    assert [each for each in reader.codes if each[1]] == [("grade", 1), ("grade", 1)]  # The gate.
    assert reader.checked >= 7
    assert "promises" in Path("report.md").read_text("utf-8")


def test_the_readmes_loop_runs(reader):
    reader.follow(ROOT / "README.md")
    assert reader.codes == [
        (name, 0) for name in ("init", "grade", "label", "audit", "align", "grade")
    ]


@pytest.fixture
def hosted(cli, fake):
    """The tutorial's project with a judge on a server, after step 3."""
    cli("init", "--starter", "tutorial", "--model", "m", "--base-url", fake.url)
    assert cli("grade", "logs.jsonl", "-o", "grades.jsonl").code == 0


def test_a_hosted_judge_is_told_how_to_go_on_from_align(hosted, cli):
    labelled = ("logs.jsonl", "--labels", "sample-labels.csv")
    ran = cli("align", *labelled, "-o", "my judge.json", "--rounds", "0")
    assert cli(*shlex.split(ran.err.partition("Next: rubricjudge ")[2])).code == 0
    settings = Path("rubricjudge.toml")
    settings.write_text(settings.read_text() + 'judge = "my judge.json"\n')
    assert "remove model and base_url from the settings" in cli("grade", "logs.jsonl").err
    settings.write_text(re.sub(r"(?m)^(model|base_url) .*", "", settings.read_text()))
    assert cli("grade", "logs.jsonl", "--offline").code == 0


def test_an_audit_of_the_logs_says_to_grade_them(hosted, cli):
    ran = cli("audit", "logs.jsonl", "--labels", "sample-labels.csv")
    assert ran.code == 2
    assert "if it holds tasks, give the file that  rubricjudge grade" in ran.err


def test_grades_from_before_an_unfinished_run_are_read_with_a_warning(hosted, cli):
    logs = Path("logs.jsonl")
    logs.write_text(logs.read_text("utf-8").replace("The fee is $15.", "It is free."), "utf-8")
    assert cli("grade", logs, "--offline", "-o", "grades.jsonl").code == 3
    for command in ("score", "report", "label"):
        assert "warning: grades.jsonl is from an earlier run" in cli(command, "grades.jsonl").err
    assert "earlier run" not in cli("score", "grades.partial.jsonl").err
    assert cli("grade", logs, "-o", "grades.jsonl").code == 0
    assert "earlier run" not in cli("score", "grades.jsonl").err
