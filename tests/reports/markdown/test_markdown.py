"""Markdown reports, read back with a parser."""

import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from rubricjudge import Criterion, InputError, Task, Verdict, compare, save_grades, summarize
from rubricjudge.display.text import plain
from rubricjudge.reports.markdown.document import Document
from rubricjudge.reports.saving import save_report
from rubricjudge.scoring.rules import make_grade
from tests.scoring.comparison.runs import grade, run

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
HOSTILE = (
    "a|b \\| <img src=x> ![i](u) [l](u) @bob #12 GH-3 deadbeef `t` **b** :smile: $x$ &amp; "
    "https://x.example www.x.example\n\n# h"
)
# What GitHub makes live after parsing, anywhere but in code.
LIVE = re.compile(r"[@#$]|GH-\d|deadbeef|://|www\.|:smile:")


def lines_of(markdown):
    """The text of each paragraph, heading and cell, which must hold nothing live."""
    lines = []
    for token in PARSER.parse(markdown):
        assert token.type not in ("html_block", "code_block", "fence", "hr", "blockquote_open")
        if token.type == "inline":
            for part in token.children:
                assert re.fullmatch("text|code_inline|(strong|em)_(open|close)", part.type)
                assert part.type != "text" or not LIVE.search(part.content)
            lines.append("".join(part.content for part in token.children))
    return lines


def report(result, tmp_path, **more):
    save_report(result, tmp_path / "r.md", **more)
    return lines_of((tmp_path / "r.md").read_text("utf-8"))


def reasoned(id, rubric, reason, **fields):
    task = Task(id=id, response="r", rubric=rubric, **fields)
    return make_grade(task, [Verdict.of_value(each.id, 0, reason=reason) for each in task.rubric])


PIECES = [*"\\`*_[]()<>&|~#@!:$-+=. \n\t\x1b\ud800", "1", "a", "é", "www", "//", "```", "---"]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_comes_back_as_it_was(text):
    out = Document()
    out.heading(f"H {text}")
    out.paragraph(f"{text} p")
    out.paragraph(f"{text} b", bold=True)
    out.bullets([f"{text} i"], "item")
    out.table([["x", "y"], [text, "last"]])
    expected = [f"H {text}", f"{text} p", f"{text} b", f"{text} i", "x", "y", text, "last"]
    assert lines_of(out.encode().decode()) == [" ".join(plain(x).split()) for x in expected]


def test_grades_show_the_figures_the_worst_criteria_and_the_reasons(tmp_path):
    rubric = ["Is right", Criterion("Insults", weight=-1)]
    grades = [reasoned(n, rubric, f"Reason {n}.") for n in range(2)]
    grades += [grade("fine", 1, 0, rubric=rubric), grade("open", None, 0, rubric=rubric)]
    lines = report(grades, tmp_path)
    assert lines[1].startswith("Pass rate 25.0% to 50.0% (95% interval")
    at = lines.index("Criteria that fail most")
    assert lines[at + 5 : at + 8] == ["Is right", "4", "25.0% to 50.0%"]
    assert lines[at + 9 :] == [
        "2 tasks failed",
        *("Task 0 (score 0.000)", "unmet: Is right", "Reason 0."),
        *("Task 1 (score 0.000)", "unmet: Is right", "Reason 1."),
        "1 task unsettled",
        *("Task open (score 0.000 to 1.000)", "error: Is right", "timeout: no reply"),
    ]


def test_tasks_with_no_required_criterion_are_listed_by_score(tmp_path):
    rubric = [Criterion("Is kind", required=False)]
    lines = report([grade(0, 1, rubric=rubric), grade(1, 0, rubric=rubric)], tmp_path)
    assert lines[-3:] == [
        "1 task short of full marks",
        "Task 1 (score 0.000)",
        "unmet, optional: Is kind",
    ]


def test_users_text_stays_text_in_a_report_on_grades(tmp_path):
    grades = [reasoned(f"{HOSTILE}{n}", [HOSTILE], HOSTILE, metadata={"k": HOSTILE}) for n in "ab"]
    lines = report(grades, tmp_path, by="k", name=HOSTILE)
    assert lines.count(" ".join(HOSTILE.split())) == 3  # the criterion's cell, and two reasons


def test_a_long_report_fits_in_a_comment_and_says_what_is_left_out(tmp_path):
    long = "語|" * 300
    rubric = [f"{n}{long}" for n in range(12)]
    grades = [reasoned(f"{n}{long}", rubric, long) for n in range(150)]
    lines = report(grades, tmp_path, by="id")
    assert (tmp_path / "r.md").stat().st_size < 65_536
    left_out = int(re.fullmatch(r"Left out for length: (\d+) tasks\.", lines[-1])[1])
    assert 0 < sum(line.startswith("Task ") for line in lines) == 150 - left_out
    assert {"Left out for length: 7 criteria.", "Criteria that fail most"} <= set(lines)


def test_a_summary_shows_its_gates(tmp_path):
    lines = report(summarize(run([1, 0]), fail_under=0.8), tmp_path)
    assert lines[1] == "Gate failed: the pass rate is 0.5, below 0.8"


def test_a_report_opens_with_the_gates_that_failed_and_still_exits_0(cli):
    save_grades([grade("t", 1, sample=0), grade("t", 0, sample=1)], "g.jsonl")
    flags = ["--passing=pass@2", "--fail-under=1", "--fail-under=criterion:c1=1"]
    assert cli("report", "g.jsonl", "-o", "r.md", *flags).code == 0
    passed, failed = cli("score", "g.jsonl", "--json", *flags).json["gates"]
    assert lines_of(Path("r.md").read_text("utf-8").replace("t#", "t/"))[1:4] == [
        f"Gate failed: {failed['reason']}",
        "1 task fell short: t/1",
        f"Gate passed: {passed['reason']}",
    ]


@pytest.mark.parametrize("required", [True, False])
@pytest.mark.parametrize(("aim", "metric"), [("criterion:c2", None), ("tag:safe", "score")])
def test_the_task_behind_a_failed_gate_is_never_buried(tmp_path, required, aim, metric):
    rubric = ["Is right", Criterion("Insults", weight=-0.1, required=required, tags="safe")]
    grades = [grade(n, 0, 0, rubric=rubric) for n in range(25)]
    grades += [grade(HOSTILE, 1, value, rubric=rubric) for value in (0, 1)]
    lines = report(grades, tmp_path, fail_under=f"{aim}=1", metric=metric)
    name = " ".join(HOSTILE.split())
    assert lines[2] == f"1 task fell short: {name}"
    assert [line for line in lines if line.startswith("Task a")] == [f"Task {name} (score 0.900)"]


def test_a_projects_gates_are_shown_and_spoil_no_other_report(cli):
    save_grades(run([1, 0]), "g.jsonl")
    Path("c.json").write_text(cli("compare", "g.jsonl", "g.jsonl", "--json").out)
    Path("rubricjudge.toml").write_text('fail_under = 0.8\nmetric = "score"\nby = "id"\n')
    for output in "r.md", "r.html", "r.xml", "r.csv":
        assert cli("report", "g.jsonl", "-o", output).code == 0
    assert cli("report", "c.json", "-o", "c.md").code == 0
    lines = lines_of(Path("r.md").read_text("utf-8"))
    assert (lines[1], "By id" in lines) == ("Gate failed: the score is 0.5, below 0.8", True)


@pytest.mark.parametrize("command", ["compare", "rank"])
def test_comparisons_have_the_terminals_conclusion_and_caveats(cli, command):
    about = {"rubric": [HOSTILE], "metadata": {"model": HOSTILE}}
    save_grades(run([1] * 12, **about), "a.jsonl")
    save_grades(run([0] * 10 + [None], rubric=[HOSTILE], judge={"model": "other"}), "b.jsonl")
    ran = cli(command, "a.jsonl", "b.jsonl", "--by", "criterion", "-o", "now.md", "--json")
    lines = lines_of(Path("now.md").read_text("utf-8"))
    said = [ran.json["conclusion"], *(f"Warning: {each}" for each in ran.json["warnings"])]
    assert (ran.code, len(said) > 1) == (3, True)
    assert lines[1 : len(said) + 1] == [" ".join(each.split()) for each in said]
    assert lines[len(said) + 1].startswith("Incomplete: 1 verdict failed")
    assert " ".join(HOSTILE.split()) in lines
    assert any("every outcome of the 1 verdict" in line for line in lines)
    Path("saved.json").write_text(ran.out)
    assert cli("report", "saved.json", "-o", "later.md").code == 0
    assert lines_of(Path("later.md").read_text("utf-8"))[1:] == lines[1:]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("compare a.jsonl a.jsonl -o x.html", "ends in .md"),
        ("compare a.jsonl b.md -o b.md", "also an input"),
        ("rank a.jsonl b.md -o x.xml", "ends in .html or .md"),
        ("report a.jsonl -o x.xml --by id", "--by is for a .html or .md report on grades"),
        ("report a.jsonl -o x.html --fail-under 1", "--fail-under is for a .md report"),
        ("report a.jsonl -o x.csv --passing pass@1", "--passing is for a .md report"),
        ("report audit.json -o x.html --by id", "this is a summary"),
        ("report a.jsonl -o x.md --metric score", "give that too"),
        ("report a.jsonl -o x.md --fail-under criterion:c9=1", "no criterion has"),
        ("report audit.json -o x.md", "an audit has no .md report; end x.md in .html"),
    ],
)
def test_a_report_that_cannot_be_written_is_refused(cli, arguments, message):
    save_grades(run([1, 0]), "a.jsonl")
    Path("b.md").write_bytes(Path("a.jsonl").read_bytes())
    Path("audit.json").write_text(cli("audit", "a.jsonl", "b.md", "--json").out)
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    ran = cli(*arguments.split())
    assert (ran.code, ran.out, message in ran.err) == (2, "", True), ran.err
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == before


@pytest.mark.parametrize(
    ("result", "path", "message"),
    [
        (run([1]), "x.csv", "save_grades"),
        ([], "x.xml", "no grades"),
        ([1], "x.xml", "expected grades"),
        (Criterion("x"), "x.html", "no report of a Criterion"),
        (compare(run([1]), run([1])), "x.html", "a comparison has no .html report"),
    ],
)
def test_python_gets_clear_errors(result, path, message, tmp_path):
    with pytest.raises(InputError, match=message):
        save_report(result, tmp_path / path)
