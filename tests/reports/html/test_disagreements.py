import json
from pathlib import Path

import pytest

from rubricjudge import Criterion, InputError, Task
from rubricjudge.audit import Audit, Label, audit
from rubricjudge.audit.withheld import without_examples
from rubricjudge.formats.grades import save_grades
from rubricjudge.formats.labels import save_labels
from rubricjudge.model.verdict import Verdict
from rubricjudge.scoring.rules import make_grade
from tests.browser import is_uncovered, watched_page

ODD = "</script><img src=x onerror=document.title=1> {{7*7}} '\"> \u2028 \ud800"
POLICY = "Refunds take five days. " * 40
RUBRIC = [Criterion("Gives the price"), Criterion("Is rude", weight=-1)]
TASKS = [
    Task(
        id=f"t{n}",
        prompt=[{"role": "user", "content": f"What does plan {n} cost?"}],
        context=[POLICY],
        response=f"<think>musing</think>| Plan | Price |\n|---|---|\n| Plan{n}x | $9 |",
        rubric=RUBRIC,
        metadata={"customer": "private"},
    )
    for n in range(6)
]


@pytest.fixture
def page(browser):
    with watched_page(browser) as tab:
        yield tab


def graded(tasks, *wrong):
    """Each response gives the price and isn't rude. The judge is wrong on the pairs in `wrong`."""

    def verdict(task, criterion):
        value = (criterion.weight > 0) != ((task.id, criterion.id) in wrong)
        return Verdict.of_value(criterion.id, int(value), reason=f"Seen in {task.id}.")

    return [make_grade(task, [verdict(task, each) for each in task.rubric]) for task in tasks]


@pytest.fixture
def files(cli):
    """People find that t2 lacks the price."""
    save_grades(graded(TASKS, ("t0", "c1"), ("t1", "c2")), "big.jsonl")
    save_grades(graded(TASKS, *((f"t{n}", "c1") for n in range(6))), "small.jsonl")
    comments = {("t2", "c1", "bo"): "That is last year's."}
    labels = [
        Label(t.id, c, c == "c1" and t.id != "t2", who, reason=comments.get((t.id, c, who)))
        for t in TASKS
        for c in ("c1", "c2")
        for who in ("ann", "bo")
    ]
    save_labels(labels, "labels.jsonl")
    return "big.jsonl", "small.jsonl", "--labels", "labels.jsonl"


@pytest.fixture
def show(cli, page):
    def opened(*arguments, change=lambda saved: saved):
        ran = cli("audit", *arguments, "--json")
        assert ran.code == 0, ran.err
        Path("audit.json").write_text(json.dumps(change(ran.json)))
        reported = cli("report", "audit.json", "-o", "audit.html")
        assert reported.code == 0, reported.err
        page.goto(Path("audit.html").resolve().as_uri())
        return page

    return opened


def listed(page):
    return [text.split()[1] for text in page.locator(".dispute > .note bdi").all_inner_texts()]


def opinions(page):
    return [" ".join(text.split()) for text in page.locator(".opinion").all_inner_texts()]


def test_a_disagreement_shows_all_that_is_needed_to_decide_it(show, files):
    page = show(*files)
    page.select_option("#dispute-kind", "lenient")
    assert page.inner_text(".dispute .statement") == "Gives the price"
    assert page.locator(".dispute td").all_inner_texts() == ["Plan2x", "$9"]
    assert "What does plan 2 cost?" in page.inner_text(".dispute")
    assert opinions(page) == [
        "Judge big: met Seen in t2.",
        "ann: unmet",
        "bo: unmet That is last year's.",
    ]
    page.click("text=Passage 1")
    page.wait_for_selector("text=Refunds take five days.")
    page.click(".response .show-raw")
    assert page.text_content(".response .readable") == TASKS[2].final_answer


def test_a_long_conversation_opens_at_its_last_turn(show, files):
    turns = [{"role": "system", "content": POLICY * 3}, {"role": "user", "content": "How much?"}]
    save_grades(graded([task.model_copy(update={"prompt": turns}) for task in TASKS]), "big.jsonl")
    page = show("big.jsonl", "--labels", "labels.jsonl")
    page.locator(".dispute").evaluate("(each) => each.scrollIntoView()")
    assert is_uncovered(page.get_by_text("How much?"))


def test_filters(show, files):
    page = show(*files)
    assert listed(page) == ["t0", "t1", "t2"]
    page.select_option("#dispute-kind", "strict")
    assert listed(page) == ["t0", "t1"]
    page.select_option("#dispute-criterion", label="Is rude (1)")
    assert opinions(page) == ["Judge big: incurred Seen in t1.", "ann: avoided", "bo: avoided"]
    page.select_option("#dispute-judge", "small")
    assert listed(page) == ["t0", "t1", "t3", "t4", "t5"]
    page.select_option("#dispute-judge", "big")
    page.select_option("#dispute-kind", "")
    for query, found in {"PLAN1X": "t1", "plan 0": "t0", "last year": "t2", "in t1": "t1"}.items():
        page.fill("#dispute-search", query)
        assert listed(page) == [found]
    page.fill("#dispute-search", "nowhere")
    assert (listed(page), page.inner_text("#dispute-count")) == ([], "None found")


def test_each_text_is_stored_once_and_comes_back_whole(show, files):
    show(*files)
    for name in ("audit.json", "audit.html"):
        text = Path(name).read_text()
        assert (text.count(POLICY), text.count("Plan0x"), text.count("private")) == (1, 1, 0)
    saved = json.loads(Path("audit.json").read_text())
    assert Audit(**saved).tasks == [task.model_copy(update={"metadata": {}}) for task in TASKS]
    saved["tasks"]["texts"].clear()
    with pytest.raises((InputError, ValueError), match="damaged"):
        Audit(**saved)


def test_no_disagreement_is_left_out(show):
    tasks = [Task(id=f"t{n}", response=f"Answer {n}.", rubric=["Is right"]) for n in range(230)]
    save_grades(graded(tasks), "judge.jsonl")
    save_labels([Label(task.id, "c1", False) for task in tasks], "labels.jsonl")
    page = show("judge.jsonl", "--labels", "labels.jsonl")
    page.click("#dispute-more")
    assert page.inner_text("#dispute-count") == "Showing 20 of 230"
    page.fill("#dispute-search", "answer 229")
    assert listed(page) == ["t229"]


def test_an_older_audit_opens_and_says_why_it_has_no_responses(show, files):
    def older(saved):
        del saved["tasks"]
        for each in (x for judge in saved["judges"] for x in judge["disagreements"]):
            del each["raters"], each["comments"]
        return saved

    page = show(*files, change=older)
    assert "earlier version" in page.inner_text("#disagreements .banner")
    assert opinions(page)[-1] == "People: unmet, unmet That is last year's."


def test_a_table_of_verdicts_says_why_it_has_no_responses(show, files):
    save_labels([Label("t0", "c1", False)], "table.jsonl")
    page = show("table.jsonl", "--labels", "labels.jsonl")
    assert "A table of verdicts" in page.inner_text("#disagreements .banner")
    assert listed(page) == ["t0"]


def test_two_judges_disagreements_show_the_response(show, files):
    page = show("big.jsonl", "small.jsonl")
    page.select_option("#dispute-kind", label="More lenient than big (1)")
    assert opinions(page) == ["Judge small: avoided Seen in t1.", "big: incurred Seen in t1."]
    assert page.locator(".dispute td").all_inner_texts() == ["Plan1x", "$9"]


def test_labels_on_whole_tasks_show_the_response(show, files):
    thumbs = [Label(t.id, None, "down" if t.id < "t3" else "up", reason="Hm") for t in TASKS]
    save_labels(thumbs, "thumbs.jsonl")
    page = show("big.jsonl", "--labels", "thumbs.jsonl")
    assert opinions(page) == ["Judge big: pass, score 1", "A rater: thumb down Hm"]
    assert page.locator(".dispute td").all_inner_texts() == ["Plan2x", "$9"]


def test_text_stays_text_and_fits_a_phone(show, page):
    rubric = [Criterion(ODD * 9, metadata={"odd": float("nan")})]
    turns = [{"role": "assistant", "content": ODD}, {"role": "assistant", "content": "More"}]
    task = Task(id="a", prompt=ODD, response=turns, rubric=rubric, tools=[{ODD: ODD}])
    save_grades(graded([task]), "judge.jsonl")
    save_labels([Label("a", "c1", False, ODD, reason=ODD)], "labels.jsonl")
    page.set_viewport_size({"width": 390, "height": 700})
    show("judge.jsonl", "--labels", "labels.jsonl")
    assert page.locator(".dispute .role").all_inner_texts() == ["assistant"] * 2
    assert "'\">" in opinions(page)[1]
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_withheld_examples_leave_no_task(files):
    withheld = without_examples(audit("big.jsonl", "labels.jsonl"))
    assert "Plan" not in withheld.model_dump_json()


def test_the_last_line_names_the_next_step(cli, files):
    assert "--html audit.html" in cli("audit", *files).out.splitlines()[-2]
    ran = cli("audit", *files, "--html", "audit.html")
    assert "rubricjudge label" in ran.out.splitlines()[-1]
    assert "Plan2x" in Path("audit.html").read_text()
    tasks = [Task(id=f"t{n}", response="Yes.", rubric=["Is right"]) for n in range(120)]
    save_labels([Label(t.id, "c1", n % 2) for n, t in enumerate(tasks)], "labels.jsonl")
    for every, step in ((2, "--fail-under"), (3, "align TASKS --labels labels.jsonl")):
        save_grades(graded(tasks, *((task.id, "c1") for task in tasks[::every])), "judge.jsonl")
        assert step in cli("audit", "judge.jsonl", "--labels", "labels.jsonl").out.splitlines()[-1]
