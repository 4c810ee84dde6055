from xml.etree import ElementTree

import pytest

from rubricjudge import Criterion, Task, Verdict, save_grades
from rubricjudge.reports.saving import save_report
from rubricjudge.scoring.rules import make_grade
from tests.scoring.comparison.runs import grade

OPTIONAL = Criterion("Is kind", required=False)


def with_status(status, criterion, response="r"):
    task = Task(id="t", response=response, rubric=[criterion])
    return make_grade(task, [Verdict(id="c1", status=status)])


def suite_of(grades, tmp_path):
    save_report(grades, tmp_path / "r.xml")
    [suite] = ElementTree.parse(tmp_path / "r.xml").getroot()
    return suite


@pytest.mark.parametrize(
    ("graded", "outcome"),
    [
        (grade("t", 1, 1), []),
        (grade("t", 1, 0, rubric=["x", OPTIONAL]), []),
        (grade("t", 1, 0), [("failure", "unmet")]),
        (grade("t", 1, rubric=[Criterion("Insults", weight=-1)]), [("failure", "unmet")]),
        (grade("t", None, 0), [("failure", "unmet")]),
        (with_status("skipped", "x", response=""), [("failure", "empty_answer")]),
        (grade("t", 1, None), [("error", "timeout")]),
        (grade("t", 1, None, rubric=["x", OPTIONAL]), [("error", "timeout")]),
        (grade("t", None, rubric=[OPTIONAL]), [("error", "timeout")]),
        (with_status("undecided", "x"), [("error", "unsettled")]),
        (grade("t", 0, rubric=[OPTIONAL]), [("skipped", "scored")]),
        (with_status("not_applicable", Criterion("x", when="y")), [("skipped", "not_applicable")]),
    ],
)
def test_each_kind_of_task_has_its_outcome(graded, outcome, tmp_path):
    [case] = suite_of([graded], tmp_path)
    assert [(each.tag, each.get("type")) for each in case if each.tag != "system-out"] == outcome


def test_the_command_counts_cases_and_keeps_their_names_apart(cli):
    save_grades([grade("a", 0), grade("a", 1), grade("b", None, sample=1)], "run.jsonl")
    assert cli("report", "run.jsonl", "-o", "r.xml").code == 0
    [suite] = ElementTree.parse("r.xml").getroot()
    counts = [suite.get(each) for each in ("tests", "failures", "errors", "skipped")]
    assert counts == ["3", "1", "1", "0"]
    assert [case.get("name") for case in suite] == ["a", "a (2)", "b#1"]


def test_a_failure_has_its_reasons_whatever_characters_they_hold(tmp_path):
    text, shown = "<a>&]]>\x00\x1b\ud800\uffff語", r"<a>&]]>\x00\x1b\ud800\uffff語"
    task = Task(id=text, response="r", rubric=["Is fine", text])
    reason = f"{text} [[ATTACHMENT|secret]]"
    verdicts = [Verdict.of_value("c1", 1), Verdict.of_value("c2", 0, reason=reason)]
    [case] = suite_of([make_grade(task, verdicts)], tmp_path)
    failure, output = case
    assert (case.get("name"), failure.get("message")) == (shown, f"unmet: {shown}")
    assert failure.text == f"c2 (unmet): {shown}\n{shown} [[ATTACHMENT|secret]]"
    assert output.text == "score 0.500"
