import csv
import json
import re
import shlex
import sys
from pathlib import Path

import pytest

from rubricjudge.audit.report import Audit
from rubricjudge.audit.withheld import without_examples
from rubricjudge.formats.grades import save_grades
from tests import ROOT
from tests.reports.html.pages import ODD, PHONE, graded, mixed, rows

EXAMPLES = ROOT / "examples"


@pytest.fixture
def audited(cli, write_jsonl):
    rubric = [f"Secret{ODD}"]
    for name, wrong, cost in (("good", 2, 0.01), ("cheap", 6, 0.0)):
        values = [n % 2 if n >= wrong else 1 - n % 2 for n in range(20)]
        grades = [graded(f"t{n}", [value], rubric, cost) for n, value in enumerate(values)]
        save_grades(grades, f"{name}.jsonl")
    labels = [
        {"task_id": f"t{n}", "criterion": "c1", "label": n % 2, "rater": rater}
        for n in range(20)
        for rater in ("ann", ODD)
    ]
    write_jsonl(labels, "labels.jsonl")
    flags = "--labels", "labels.jsonl", "--json", "--html", "audit.html"
    ran = cli("audit", "good.jsonl", "cheap.jsonl", *flags)
    assert ran.code == 0, ran.err
    Path("audit.json").write_text(ran.out)
    return ran.json


def test_an_audit_has_matrices_a_ceiling_costs_and_disagreements(show, audited):
    page = show("audit.json")
    assert page.locator(".matrix b").all_inner_texts() == list("91197337")
    assert [row.split()[-4] for row in rows(page, "human ceiling")] == ["1.000", "0.900", "0.700"]
    assert [row.split()[-1] for row in rows(page, "against cost")] == ["$10.00", "$0.00"]
    assert set(page.locator("#disagreements .statement").all_text_contents()) == {f"Secret{ODD}"}
    assert "Judges against the human ceiling" in Path("audit.html").read_text()


def test_withheld_examples_stay_withheld(show, audited):
    Path("audit.json").write_text(without_examples(Audit(**audited)).model_dump_json())
    assert "withheld" in show("audit.json").inner_text("#disagreements")
    assert "Secret" not in Path("report.html").read_text()


def test_a_model_labelled_set_says_so(cli, fake):
    judge = "--model", "m", "--base-url", fake.url
    ran = cli("calibrate", "--set", "probes", "--limit", 8, *judge, "--html", "probes.html")
    assert ran.code == 0, ran.err
    page = Path("probes.html").read_text()
    assert "This set is model-labelled" in page
    assert "People" not in page


def run_example(cli, fake, kind, file, *flags):
    agent = shlex.join([sys.executable, str(EXAMPLES / kind / "agent.py")])
    judge = "--model", "m", "--base-url", fake.url
    ran = cli(kind, EXAMPLES / kind / file, "--agent-command", agent, *judge, "-o", "run", *flags)
    assert ran.code == 0, ran.err
    return ran


def test_a_ladder_has_a_funnel_and_its_attempts(show, cli, fake):
    fake.decide = lambda response, criterion: True
    summary = run_example(cli, fake, "ladder", "boathouse.yaml", "--json").json
    page = show("run")
    funnel = [row.split()[:5] for row in rows(page, "The funnel")]
    counts = ("level", "ladders", "reached", "passed")
    assert funnel == [["Level", *(str(rate[n]) for n in counts)] for rate in summary["by_level"]]
    page.click("#to-tasks")
    page.wait_for_selector("#verdicts")
    summary["climbs"][0]["id"] = summary["climbs"][0]["levels"][0]["attempts"][0]["feedback"] = ODD
    Path("ladder.json").write_text(json.dumps(summary))
    assert show("ladder.json").text_content("#climbs").count(ODD) == 2


def test_a_world_has_a_timeline_that_opens_its_judgements(show, cli, fake):
    summary = run_example(cli, fake, "world", "pump.yaml", "--json").json
    run = summary["runs"][0]
    run["world"] = run["steps"][0]["reply"] = ODD
    Path("world.json").write_text(json.dumps(summary))
    page = show("world.json")
    assert page.text_content("#timelines").count(ODD) == 2
    times = [int(text.split()[1]) for text in page.locator(".time").all_inner_texts()]
    assert times == sorted(
        {each["at"] for each in run["events"] + run["steps"] + run["judgements"]}
    )
    page.set_viewport_size(PHONE)
    is_cut = "(all) => all.some((each) => each.scrollWidth > each.clientWidth)"
    assert not page.locator(".scrolls").evaluate_all(is_cut)
    assert page.locator(".timeline a").count() == len(run["judgements"])
    page.locator(".timeline a").first.click()
    assert "decision" in page.wait_for_selector("#task h2").inner_text()
    assert cli("report", "run").code == 0


def test_an_obligation_that_did_not_arise_is_no_failed_task(cli, fake):
    fake.decide = lambda response, criterion: False
    run_example(cli, fake, "world", "pump.yaml")
    assert cli("report", "run").code == 0
    data = re.search(r'id="data"[^>]*>(.*?)</script>', Path("report.html").read_text("utf-8"))
    triggers = [
        task for task in json.loads(data[1])["data"]["tasks"] if ": obligation, " in task["name"]
    ]
    assert {(task["outcome"], task["oneShort"]) for task in triggers} == {("did not arise", False)}


def test_grades_export_by_the_outputs_suffix(cli):
    save_grades(mixed(), "grades.jsonl")
    for flags, count in (((), 4), (("--per", "verdict"), 12)):
        assert cli("report", "grades.jsonl", "-o", "out.csv", *flags).code == 0
        with Path("out.csv").open(encoding="utf-8-sig", newline="") as file:
            assert len(list(csv.DictReader(file))) == count


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("report grades.html -o grades.html", "also an input"),
        ("report grades.html -o out.pdf", "end it in .html"),
        ("report grades.html --per task", "--per is for tables"),
        ("report grades.html -o out.csv --by area", "--by is for a .html"),
        ("report grades.html --by aera", "no task has 'aera'"),
        ("report .", "no summary.json"),
        ("report missing.jsonl", "missing.jsonl"),
        ("report newer.json", "upgrade rubricjudge"),
        ("report torn.json", "is missing"),
        ("audit grades.html --labels x.csv --html grades.html", "also an input"),
        ("calibrate --set probes --model m --base-url FAKE --html .", "ends in .html"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(cli, fake, arguments, message):
    save_grades(mixed(), "grades.jsonl")
    Path("grades.jsonl").rename("grades.html")
    Path("newer.json").write_text('{"format": 2, "climbs": []}')
    Path("torn.json").write_text('{"arms": {}}')
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    ran = cli(*arguments.replace("FAKE", fake.url).split())
    assert (ran.code, message in ran.err) == (2, True), ran.err
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == before
