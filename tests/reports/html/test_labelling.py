import json
from pathlib import Path

import pytest

from rubricjudge import Criterion, Task
from rubricjudge.audit.labels.sampling import draw_sample
from rubricjudge.formats.grades import save_grades
from rubricjudge.model.verdict import Verdict
from rubricjudge.scoring.rules import make_grade
from tests.browser import chromium, watched_page

ODD = "</script><!--<img src=x onerror=document.title=1> {{7*7}} &amp; \u2028 \ud800 é"


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    with watched_page(browser) as tab:
        yield tab


def tasks(count, rubric=("Is right", "Is kind"), **fields):
    fields = {"prompt": "Why?", "response": "Because.", **fields}
    return [Task(id=f"t{number}", rubric=rubric, **fields) for number in range(count)]


@pytest.fixture
def write(cli):
    def page_for(tasks, *flags, value=1):
        verdicts = (
            [Verdict.of_value(each.id, value, reason=f"said {value}") for each in task.rubric]
            for task in tasks
        )
        save_grades(map(make_grade, tasks, verdicts), "grades.jsonl")
        ran = cli("label", "grades.jsonl", *flags)
        assert ran.code == 0, ran.err
        return Path("label.html").resolve()

    return page_for


def saved(page):
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as("labels.jsonl")
    return [json.loads(line) for line in Path("labels.jsonl").read_text("utf-8").splitlines()]


def test_labels_go_from_the_keyboard_to_audit_and_score(page, write, cli):
    page.goto(write(tasks(40), "-n", 12).as_uri())
    page.focus("#rater")
    page.keyboard.type("Yun Su\n" + "yn" * 3 + "mm" * 9)  # the name's letters label nothing
    assert page.inner_text("#place") == "Finished"
    rows = saved(page)
    assert len(rows) == 24
    assert {row["rater"] for row in rows} == {"Yun Su"}
    assert list(rows[0]) == [
        *("task_id", "sample", "criterion", "criterion_text"),
        *("label", "rater", "response_hash", "draw"),
    ]
    corrected = cli("score", "grades.jsonl", "--labels", "labels.jsonl", "--json").json["corrected"]
    assert (corrected["random_sample"], corrected["warnings"]) == (True, [])
    assert (corrected["pass_rate"]["value"], corrected["score"]["value"]) == (0.75, 0.875)
    [judge] = cli("audit", "grades.jsonl", "--labels", "labels.jsonl", "--json").json["judges"]
    assert (judge["pairs"], judge["accuracy"]) == (24, 0.875)

    write(tasks(40, response="Another model's."))
    refused = cli("score", "grades.jsonl", "--labels", "labels.jsonl")
    assert (refused.code, refused.out) == (2, "")
    assert "another response" in refused.err


def test_skip_back_and_reload(page, write):
    page.goto(write(tasks(2)).as_uri())
    page.fill("#rater", "Ana")
    page.keyboard.type("\nysyb")
    assert page.inner_text("[aria-pressed=true]").endswith("Yes, met")
    page.keyboard.press("n")
    page.reload()
    assert page.inner_text("#count") == "2 of 4 labelled, 1 skipped"
    assert page.input_value("#rater") == "Ana"
    assert [row["label"] for row in saved(page)] == ["met", "unmet"]
    page.keyboard.type("yrn")
    assert [row["label"] for row in saved(page)] == ["met", "unmet", "unmet", "met"]
    page.on("dialog", lambda dialog: dialog.accept())
    page.click("#reset")
    page.reload()
    assert page.inner_text("#count") == "0 of 4 labelled"


def test_progress_carries_to_a_larger_draw_and_to_no_other(page, write):
    page.goto(write(tasks(9), "-n", 2).as_uri())
    page.keyboard.down("y")
    page.keyboard.down("y")  # a held key answers once
    page.goto(write(tasks(9), "-n", 9).as_uri())
    assert page.inner_text("#count") == "1 of 18 labelled"
    page.goto(write(tasks(9), "--seed", 1).as_uri())
    assert page.inner_text("#count") == "0 of 18 labelled"
    page.goto(write(tasks(9, response="Other.")).as_uri())
    assert page.inner_text("#count") == "0 of 18 labelled"


def test_penalties_levels_and_checks(page, write, cli):
    rubric = [
        Criterion("Is rude", weight=-1),
        Criterion("Is short", check="short"),
        Criterion("Is clear", levels={"5": 1, "3": 0.5, "1": 0}),
    ]
    page.goto(write(tasks(1, rubric)).as_uri())
    assert "Yes, the fault is there" in page.inner_text("#choices")
    page.keyboard.type("ny2")  # y means nothing on a scale
    assert [row["label"] for row in saved(page)] == ["unmet", "3"]
    ran = cli("score", "grades.jsonl", "--labels", "labels.jsonl", "--json")
    assert ran.json["corrected"]["score"]["value"] == 0.75


def test_text_stays_text(page, write, cli):
    prompt = [{"role": "system", "content": ODD}, {"role": "user", "content": "Hi"}]
    response = f"<think>musing</think>{ODD}"
    task = Task(id=f"a{ODD}", prompt=prompt, response=response, reference=ODD, rubric=[ODD])
    path = write([task])
    page.goto(path.as_uri())
    shown = "JSON.stringify([...document.querySelectorAll('.text')].map(p => p.textContent))"
    assert json.loads(page.evaluate(shown)) == [ODD, "Hi", ODD, ODD, ODD]
    assert page.locator("img").count() == 0
    assert "musing" not in path.read_text("utf-8")
    assert "default-src &#39;none&#39;" in path.read_text("utf-8")
    page.keyboard.press("y")
    assert saved(page)[0]["criterion_text"] == ODD
    assert cli("score", "grades.jsonl", "--labels", "labels.jsonl").code == 0


def test_a_browser_without_storage_says_so(page, write):
    page.add_init_script("Storage.prototype.setItem = () => { throw new Error('full') }")
    page.goto(write(tasks(1)).as_uri())
    page.keyboard.type("yn")
    assert "Save before you leave" in page.inner_text("#notice")
    assert len(saved(page)) == 2


def test_the_page_is_the_same_whatever_the_judge_said(write):
    assert write(tasks(5), value=1).read_bytes() == write(tasks(5), value=0).read_bytes()


def test_a_draw_ignores_order_and_extends_a_smaller_one():
    small, large = draw_sample(tasks(50), 5, 3), draw_sample(reversed(tasks(50)), 20, 3)
    assert large.tasks[:5] == small.tasks != tasks(5)
    assert large.draw.population == small.draw.population
    assert draw_sample(tasks(50), 5, 4).tasks != small.tasks


def test_label_refuses_bad_input(write, cli):
    write(tasks(1))
    assert "also an input" in cli("label", "grades.jsonl", "-o", "grades.jsonl").err
    assert cli("label", "grades.jsonl", "-n", 0).code == 2
    Path("twice.jsonl").write_bytes(Path("grades.jsonl").read_bytes() * 2)
    assert "graded twice" in cli("label", "twice.jsonl").err
    [empty] = tasks(1, ["Is right"], response="")
    save_grades([make_grade(empty, [Verdict(id="c1", status="skipped")])], "empty.jsonl")
    assert "nothing to ask" in cli("label", "empty.jsonl").err


def test_models_that_share_ids_are_labelled_apart_and_never_shown(page, write, cli):
    models = ("alpha", "beta")
    given = [task for model in models for task in tasks(3, ["Is right"], metadata={"model": model})]
    page.goto(write(given).as_uri())
    assert not any(model in page.inner_text("body") for model in models)
    page.keyboard.type("yyyyyn")
    labelled = sorted((row["model"], row["task_id"]) for row in saved(page))
    assert labelled == [(model, f"t{number}") for model in models for number in range(3)]
    [judge] = cli("audit", "grades.jsonl", "--labels", "labels.jsonl", "--json").json["judges"]
    assert (judge["pairs"], len(judge["disagreements"])) == (6, 1)
