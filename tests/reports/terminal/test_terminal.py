import io
import sys
import threading

import pytest

from rubricjudge.display.text import number, plain
from rubricjudge.model.run import RunState
from rubricjudge.model.task import Task
from rubricjudge.model.usage import Usage
from rubricjudge.model.verdict import Fault, Verdict
from rubricjudge.reports.terminal import progress
from rubricjudge.reports.terminal.grades import print_grades, print_summary
from rubricjudge.scoring.rules import make_grade
from rubricjudge.scoring.summary import group_rows
from rubricjudge.scoring.tally import summarize

AWKWARD = "[/red]:smile:\x1b[2J\u202e\ud800"
SHOWN = r"[/red]:smile:\x1b[2J\u202e\ud800"


@pytest.fixture(autouse=True)
def ordinary_terminal(monkeypatch):
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("COLUMNS", "120")
    monkeypatch.setenv("TERM", "xterm")


def grade(text="Plain"):
    rubric = [text, {"text": "Swears", "weight": -5}, "Brief"]
    verdicts = [
        Verdict.of_value("c1", 1, reason=text, post_hoc=True),
        Verdict.of_value("c2", 1, probability=0.9),
        Verdict.of_fault("c3", Fault(kind="timeout", message=text, retryable=True)),
    ]
    task = Task(id=text, response="r", rubric=rubric, metadata={"k": text})
    return make_grade(task, verdicts, usage=Usage(calls=3, cost=None))


def test_plain_shows_what_a_terminal_would_obey_and_keeps_the_rest():
    assert plain(AWKWARD + "\r\x9b é 漢\r\n") == SHOWN + "\\r\\x9b é 漢\n"


def test_users_text_stays_text(capsys):
    print_grades([grade(AWKWARD)])
    print_summary(summary := summarize([grade(AWKWARD)], by="k"))
    assert capsys.readouterr().out.count(SHOWN) == 6
    assert str(summary).count(SHOWN) == 2


def test_a_grade_marks_penalties_late_reasons_and_errors(capsys):
    print_grades([grade()])
    out = " ".join(capsys.readouterr().out.split())
    assert out.startswith("Task Plain FAIL score -2.000 to -1.500")
    assert "✓ met c1 Plain Reason (written afterwards): Plain" in out
    assert "✗ incurred c2 Penalty: Swears (weight -5) Probability incurred: 0.900" in out
    assert "? error c3 Brief timeout: Plain" in out


@pytest.mark.parametrize("columns", ["20", "80", "120"])
def test_no_figure_is_cut_in_an_ascii_pipe(monkeypatch, columns):
    pipe = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    monkeypatch.setattr(sys, "stdout", pipe)
    monkeypatch.setenv("COLUMNS", columns)
    print_grades([grade("é")])
    print_summary(summary := summarize([grade("é" + "long" * 40)], by="k"))
    pipe.seek(0)
    out = pipe.read()
    assert all(cell in out for cell in group_rows(summary, ["pass_rate", "score"])[1][1:])
    assert r"Task \xe9" in out and "cost unknown" in " ".join(out.split())
    assert r"\u2026" not in out


def test_rounding_never_claims_all_or_none():
    rates = [number(value, "pass_rate") for value in (0, 0.0001, 0.9999, 1)]
    assert rates == ["0.0%", "0.1%", "99.9%", "100.0%"]


class Watched(io.StringIO):
    def __init__(self, awaited, terminal):
        super().__init__()
        self.awaited, self.terminal, self.seen = awaited, terminal, threading.Event()

    def isatty(self):
        return self.terminal

    def write(self, text):
        written = super().write(text)
        if self.awaited in text:
            self.seen.set()
        return written


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_reports_while_nothing_finishes(monkeypatch, terminal):
    monkeypatch.setattr(sys, "stderr", stderr := Watched("2 errors", terminal))
    for wait in ("_LINE_PERIOD", "_BAR_DELAY", "_BAR_PERIOD"):
        monkeypatch.setattr(progress, wait, 0.01)
    run_state = RunState()
    run_state.record(Usage(calls=1, cost=1.5))
    run_state.retries.update(server=3)
    with progress.Progress(10, run_state) as running:
        running.advance(errors=2)
        assert stderr.seen.wait(30)
    out = stderr.getvalue()
    assert "1/10 tasks" in out and "left, $1.50" in out and "3 retries (server)" in out
    assert ("\x1b" in out) == terminal
    assert sys.stderr is stderr


def test_a_quick_run_is_silent(capsys):
    with progress.Progress(None, RunState()) as running:
        running.advance()
    assert capsys.readouterr() == ("", "")
