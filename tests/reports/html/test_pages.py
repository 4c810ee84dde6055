import csv
import json
import re
import shlex
import sys
from pathlib import Path

import pytest

from rubricjudge import Criterion, Task
from rubricjudge.audit.report import Audit
from rubricjudge.audit.withheld import without_examples
from rubricjudge.formats.grades import save_grades
from rubricjudge.model.usage import Usage
from rubricjudge.model.verdict import Evidence, Fault, Step, Verdict
from rubricjudge.reports.html.grades import grades_page
from rubricjudge.scoring.rules import make_grade
from tests import ROOT
from tests.browser import chromium, watched_page

EXAMPLES = ROOT / "examples"
ODD = "</script><script>document.title=1</script><img src=x> \"' {{7*7}} &amp;"
DOWN = Fault(kind="timeout", message="no reply", retryable=True)


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def show(browser, cli):
    with watched_page(browser) as page:

        def open_report(source, *flags, at=""):
            if isinstance(source, list):
                save_grades(source, source := "grades.jsonl")
            ran = cli("report", source, *flags)
            assert ran.code == 0, ran.err
            page.goto(Path("report.html").resolve().as_uri() + at)
            assert (page.locator("script").count(), page.locator("img").count()) == (2, 0)
            return page

        yield open_report


def graded(id, values, rubric=("Is right", "Is kind"), cost=0.0, **fields):
    task = Task(id=id, rubric=rubric, **{"response": "Because.", **fields})
    verdicts = [
        Verdict.of_fault(each.id, DOWN) if value is None else Verdict.of_value(each.id, value)
        for each, value in zip(task.rubric, values, strict=True)
    ]
    return make_grade(task, verdicts, usage=Usage(calls=len(values), cost=cost))


def mixed():
    rubric = ["Is right", "Is kind", Criterion("Swears", weight=-1, tags=["tone"])]
    values = {"fine": (1, 1, 0), "rude": (1, 1, 1), "awful": (0, 0, 1), "lost": (0, None, 0)}
    return [
        graded(id, each, rubric, response=f"A {id} reply", metadata={"area": "ab"[place // 2]})
        for place, (id, each) in enumerate(values.items())
    ]


def rows(page, title):
    found = page.locator("section", has=page.locator("h2", has_text=title)).locator("tbody tr")
    return [" ".join(text.split()) for text in found.all_inner_texts()]


def listed(page):
    return page.locator("#list bdi").all_inner_texts()


def test_the_overview_counts_penalties_as_failures_and_errors_as_unknown(show):
    page = show(mixed())
    assert page.locator(".figure").all_inner_texts()[:2] == ["25.0%", "0.250 to 0.375"]
    assert rows(page, "Criteria that") == [
        "Penalty: Swears 2 of 4 50.0%",
        "Is right 2 of 4 50.0%",
        "Is kind 1 of 3 33.3%",
    ]
    assert rows(page, "Tags that") == ["tone 2 of 4 50.0%"]
    assert rows(page, "one criterion short") == ["rude Penalty: Swears"]
    assert [row.split()[:3] for row in rows(page, "by group")] == [
        ["a", "2", "50.0%"],
        ["b", "2", "0.0%"],
    ]
    columns = [each.get_attribute("aria-label") for each in page.locator(".histogram [href]").all()]
    assert columns == [
        "Score < 0: 1",
        "Score 0.5 to under 0.6: 1",
        "Score 1: 1",
        "Score unknown: 1",
    ]
    assert "no reply" in " ".join(rows(page, "Errors and cost"))


def test_tasks_are_found_by_link_filter_and_search(show):
    page = show(mixed())
    page.get_by_role("link", name="tone").click()
    page.wait_for_selector("#verdicts")
    assert listed(page) == ["rude", "awful"]
    page.select_option("#only", "")
    for choice, names in (("oneShort", ["rude"]), ("errors", ["lost"]), ("pass", ["fine"])):
        page.select_option("#show", choice)
        assert listed(page) == names
    page.select_option("#show", "")
    page.select_option("#order", "1")
    assert listed(page) == ["awful", "lost", "rude", "fine"]
    page.fill("#search", "AWFUL rep")
    assert page.locator("#verdicts .chip").all_inner_texts() == ["unmet", "unmet", "incurred"]
    page.fill("#search", "nowhere")
    assert page.inner_text("#task") == "No task matches."


def test_a_task_shows_its_expected_score_if_it_has_one(show):
    task = Task(id="soft", response="Because.", rubric=["Is right"])
    soft = make_grade(task, [Verdict.of_value("c1", 1, probability=0.75)])
    page = show([soft, graded("hard", (1, 1))], at="#task-1")
    assert page.inner_text("#task h2 .note") == "score 1.000 · expected 0.750"
    page.fill("#search", "hard")
    assert page.inner_text("#task h2 .note") == "score 1.000"


def test_the_keyboard_reaches_tasks_that_are_not_yet_drawn(show):
    page = show([graded(f"t{number}", (1, 0)) for number in range(150)])
    page.keyboard.press("/")
    page.keyboard.type("t14")
    page.keyboard.press("Enter")
    page.keyboard.press("ArrowDown")
    page.wait_for_selector("#task h2 bdi:text-is('t140')")
    page.keyboard.press("Tab")
    assert page.evaluate("document.activeElement.id") == "response"
    page.fill("#search", "")
    assert len(listed(page)) == 100
    page.locator("#list a").last.press("ArrowDown")
    page.wait_for_selector("#task h2 bdi:text-is('t100')")
    assert len(listed(page)) == 150


def test_evidence_is_marked_by_code_point_even_where_it_overlaps(show):
    response = "<think>😀</think>😀😀 take two tablets daily"

    def quoting(id, words, *more):
        start = response.index(words)
        quote = Evidence(quote=words, start=start, end=start + len(words))
        return Verdict.of_value(id, 1, evidence=[quote, *more])

    elsewhere = Evidence(quote="in a file", file="notes.txt", start=0, end=9)
    verdicts = [quoting("c1", "take two"), quoting("c2", "two tablets", elsewhere)]
    task = Task(id="t", response=response, rubric=["One", "Two"])
    page = show([make_grade(task, verdicts)], at="#task-1")
    assert page.inner_text("#response > p") == "😀😀 take two tablets daily"
    assert page.text_content(".thinking p") == "<think>😀</think>"
    assert page.locator("mark").all_text_contents() == ["take ", "two", " tablets"]
    page.get_by_role("button", name="two tablets").press("Enter")
    assert page.locator("mark.chosen").all_text_contents() == ["two", " tablets"]
    assert page.text_content("blockquote") == "In notes.txtin a file"


def test_every_text_of_a_grade_stays_text(show):
    def odd(field):
        return f"{field}{ODD}"

    first = Criterion(odd("text"), id=odd("id"), tags=[odd("tag")], path=[odd("path")])
    task = Task(
        **{field: odd(field) for field in ("id", "response", "reference", "guidelines")},
        prompt=[{"role": odd("role"), "content": odd("content") + "\ud800"}],
        rubric=[first, Criterion("Other", id="c2")],
        files=[odd("file")],
        metadata={odd("key"): odd("value")},
    )
    verdict = Verdict.of_value(
        first.id,
        0,
        level=odd("level"),
        reason=odd("reason"),
        post_hoc=True,
        evidence=[Evidence(quote=odd("quote"), file=odd("source"), start=0, end=1)],
        votes=[Verdict.of_value(first.id, 1, reason=odd("vote"), judge=odd("voter"))],
        steps=[Step(tool=odd("tool"), arguments={"a": "<img src=x>"}, result=odd("result"))],
    )
    fault = Fault(kind=odd("kind"), message=odd("message"), retryable=False)
    grade = make_grade(task, [verdict, Verdict.of_fault("c2", fault)], judge={"model": odd("m")})
    page = show([grade], "--by", odd("key"), at="#task-1")
    fields = "id text tag path response reference guidelines role content file key value level"
    fields += " reason quote source vote voter tool result kind message"
    shown = page.text_content("#task")
    assert [field for field in fields.split() if odd(field) not in shown] == []
    assert "Written after the verdict" in shown
    assert odd("m") in page.title()


def test_a_shared_context_is_stored_once(show):
    context = "Opening words. " + "filler " * 10_000
    page = show(
        [graded(f"t{n}", (1, 1), prompt=f"{context}Ask {n}?") for n in range(3)], at="#tasks"
    )
    assert Path("report.html").read_text().count("Opening words.") == 1
    assert f"{context}Ask 0?" in page.text_content("#task")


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
    assert page.locator("#disagreements .statement").all_text_contents() == [f"Secret{ODD}"] * 8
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


def test_the_banners_tell_of_errors_and_mixed_judges():
    first, *rest = mixed()
    assert b"figures mix" not in grades_page([first, *rest], "grades")
    page = grades_page([first.model_copy(update={"judge": {"model": "other"}}), *rest], "grades")
    assert b"mix the grades of 2 judges" in page
    assert b"1 verdict failed" in page


def test_tags_that_tie_come_in_one_order():
    tags = [f"tag-{letter}" for letter in "abcdefghijkl"]
    page = grades_page([graded(1, [0], [Criterion("Is right", tags=tags)])], "grades").decode()
    assert re.findall(r">(tag-.)</a>", page) == tags[:10]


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
        ("report grades.html -o out.csv --by area", "--by groups"),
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
