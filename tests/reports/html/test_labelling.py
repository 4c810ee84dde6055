import json
from pathlib import Path

import pytest

from rubricjudge import Criterion, Task
from rubricjudge.audit import align, load_labels
from rubricjudge.audit.labels.sampling import draw_sample
from rubricjudge.formats.grades import save_grades
from rubricjudge.model.verdict import Verdict
from rubricjudge.scoring.rules import make_grade
from rubricjudge.testing import FakeJudge
from tests.audit.alignment.test_teaching import FRUIT, IS_FRUIT, Model, labelled
from tests.browser import is_uncovered, watched_page

ODD = "</script><!--<img src=x onerror=document.title=1> {{7*7}} &amp; \u2028 \ud800 é"


@pytest.fixture
def page(browser):
    with watched_page(browser) as tab:
        yield with_time_stopped(tab)


@pytest.fixture
def phone(browser):
    with watched_page(browser, viewport={"width": 390, "height": 700}, has_touch=True) as tab:
        yield with_time_stopped(tab)


def with_time_stopped(page):
    page.clock.install(time=0)
    page.clock.pause_at(3600)
    return page


def click(page, selector):
    """As someone who has read the page first."""
    page.clock.run_for(1000)
    page.click(selector)


def start(page, path, name=""):
    page.goto(path.as_uri())
    page.keyboard.type(f"{name}\n")


def change_name(page, name):
    click(page, "#change")
    page.keyboard.type(f"{name}\n")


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
        click(page, "#save")
    download.value.save_as("labels.jsonl")
    return [json.loads(line) for line in Path("labels.jsonl").read_text("utf-8").splitlines()]


def answers(page):
    return [(row["rater"], row["label"]) for row in saved(page)]


def test_labels_go_from_the_keyboard_to_audit_and_score(page, write, cli):
    page.goto(write(tasks(40), "-n", 12).as_uri())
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
    start(page, write(tasks(2)), "Ana")
    page.keyboard.type("ysyb")
    assert page.inner_text("[aria-pressed=true]").endswith("Yes, met")
    page.keyboard.press("n")
    page.reload()
    assert page.input_value("#rater") == "Ana"
    page.keyboard.press("Enter")
    assert page.inner_text("#count") == "2 of 4 labelled, 1 skipped"
    assert [row["label"] for row in saved(page)] == ["met", "unmet"]
    page.keyboard.type("yrn")
    assert [row["label"] for row in saved(page)] == ["met", "unmet", "unmet", "met"]
    page.on("dialog", lambda dialog: dialog.accept())
    click(page, "#change")
    click(page, "text=Erase")
    page.reload()
    page.keyboard.type("Ana\n")
    assert page.inner_text("#count") == "0 of 4 labelled"


def test_progress_carries_to_a_larger_draw_and_to_no_other(page, write):
    start(page, write(tasks(9), "-n", 2))
    page.keyboard.down("y")
    page.keyboard.down("y")  # a held key answers once
    start(page, write(tasks(9), "-n", 9))
    assert page.inner_text("#count") == "1 of 18 labelled"
    start(page, write(tasks(9), "--seed", 1))
    assert page.inner_text("#count") == "0 of 18 labelled"
    start(page, write(tasks(9, response="Other.")))
    assert page.inner_text("#count") == "0 of 18 labelled"


def test_penalties_levels_and_checks(page, write, cli):
    rubric = [
        Criterion("Is rude", weight=-1),
        Criterion("Is short", check="short"),
        Criterion("Is clear", levels={"5": 1, "3": 0.5, "1": 0}),
    ]
    start(page, write(tasks(1, rubric)))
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
    start(page, path, "<img src=x>")
    for button in page.locator(".show-raw").all():
        button.click()
    shown = "JSON.stringify([...document.querySelectorAll('.readable, #criterion')].map(textIn))"
    texts = json.loads(page.evaluate(shown.replace("textIn", "each => each.textContent")))
    assert (ODD in texts[0], texts[1:]) == (True, [ODD] * 3)
    assert page.locator("img").count() == 0
    assert "musing" not in path.read_text("utf-8")
    assert "default-src &#39;none&#39;" in path.read_text("utf-8")
    page.keyboard.press("y")
    assert saved(page)[0]["criterion_text"] == ODD
    assert cli("score", "grades.jsonl", "--labels", "labels.jsonl").code == 0


def test_a_browser_without_storage_says_so(page, write):
    page.add_init_script("Storage.prototype.setItem = () => { throw new Error('full') }")
    start(page, write(tasks(1)))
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
    start(page, write(given))
    assert not any(model in page.inner_text("body") for model in models)
    page.keyboard.type("yyyyyn")
    labelled = sorted((row["model"], row["task_id"]) for row in saved(page))
    assert labelled == [(model, f"t{number}") for model in models for number in range(3)]
    [judge] = cli("audit", "grades.jsonl", "--labels", "labels.jsonl", "--json").json["judges"]
    assert (judge["pairs"], len(judge["disagreements"])) == (6, 1)


def test_a_double_click_answers_once(page, write):
    start(page, write(tasks(3)))
    page.dblclick("text=Yes, met")
    assert page.inner_text("#count") == "1 of 6 labelled"
    page.clock.run_for(1000)
    page.mouse.down(click_count=2)  # the second half of a slow double click
    page.mouse.up(click_count=2)
    assert page.inner_text("#count") == "1 of 6 labelled"
    page.keyboard.type("nnn")  # keys are never too fast
    click(page, "text=Yes, met")
    assert [label for _, label in answers(page)] == ["met", "unmet", "unmet", "unmet", "met"]


def test_a_double_tap_answers_once_though_the_phone_counts_no_taps(phone, write):
    start(phone, write(tasks(3)))
    for _ in range(2):
        phone.dispatch_event("text=Yes, met", "click", {"detail": 1})
    assert phone.inner_text("#count") == "1 of 6 labelled"
    phone.clock.run_for(1000)
    phone.tap("text=Yes, met")
    assert phone.inner_text("#count") == "2 of 6 labelled"


def test_a_held_enter_presses_one_button(page, write):
    start(page, write(tasks(3)), "Ana")
    page.keyboard.press("y")
    click(page, "#change")
    page.keyboard.type("Bo")
    for _ in range(3):
        page.keyboard.down("Enter")
    assert page.is_visible("#whose")


def test_a_second_rater_starts_with_no_answers(page, write, cli):
    path = write(tasks(2))
    start(page, path, "Ana")
    page.keyboard.type("yynn")
    first = saved(page)
    start(page, path, "Yusuf")
    assert "4 answers by Ana" in page.inner_text("#whose")
    page.keyboard.press("Enter")
    assert page.inner_text("#count") == "0 of 4 labelled"
    page.keyboard.type("ynyn")
    both = [*first, *saved(page)]
    Path("both.jsonl").write_text("\n".join(map(json.dumps, both)))
    humans = cli("audit", "grades.jsonl", "--labels", "both.jsonl", "--json").json["humans"]
    assert (humans["shared_pairs"], humans["alpha"]) == (4, pytest.approx(0.125))
    change_name(page, " Ana ")
    assert saved(page) == first
    page.on("dialog", lambda dialog: dialog.accept())
    click(page, "#change")
    click(page, "#raters .buttons:has-text('Ana') >> text=Erase")
    click(page, "text=Continue")
    assert saved(page) == both[4:]


def test_a_name_may_come_late_or_be_mended(page, write):
    start(page, write(tasks(2)))
    page.keyboard.type("yn")
    for name in ("Aan", "Ana"):
        change_name(page, name)
        click(page, "#mine")
        assert answers(page) == [(name, "met"), (name, "unmet")]
    page.reload()
    assert page.locator("#raters bdi").all_inner_texts() == ["Ana"]


def test_answering_that_the_work_is_not_yours_can_be_undone(page, write):
    start(page, write(tasks(2)), "Aan")
    page.keyboard.type("y")
    change_name(page, "Ana")
    click(page, "#not-mine")
    change_name(page, "Aan")
    change_name(page, "Ana")
    click(page, "#mine")
    page.reload()
    page.keyboard.press("Enter")
    assert answers(page) == [("Ana", "met")]


def test_two_tabs_keep_their_own_raters(page, write):
    path = write(tasks(2))
    start(page, path, "Ana")
    page.keyboard.type("y")
    other = page.context.new_page()
    start(other, path, "Bo")
    other.keyboard.type("\nnn")
    page.keyboard.type("y")
    assert answers(page) == [("Ana", "met")] * 2
    assert answers(other) == [("Bo", "unmet")] * 2
    change_name(other, "Ana")
    change_name(other, "Anna")
    click(other, "#mine")
    page.wait_for_selector("#welcome")  # It doesn't go on under a name that is gone.


@pytest.mark.parametrize("name", ["Ana", None])
def test_answers_that_earlier_pages_kept_still_open(page, write, name):
    """These are the entries that release 639cb1a wrote for the same tasks."""
    kept = {
        '["t2",null,"c1","Is right",null]': "met",
        '["t2",null,"c2","Is kind",null]': "unmet",
        '["t0",null,"c1","Is right",null]': None,
        **({"rater": name} if name else {}),
    }
    path = write(tasks(3))
    page.goto(path.as_uri())
    for key, value in kept.items():
        entry = [f"rubricjudge:647710e4fe75:0:{key}", json.dumps(value)]
        page.evaluate("([key, value]) => localStorage.setItem(key, value)", entry)
    start(page, path)
    assert page.inner_text("#count") == "2 of 6 labelled, 1 skipped"
    assert answers(page) == [(name, "met"), (name, "unmet")]


def test_typing_a_name_gives_no_labels_wherever_the_focus_is(page, write):
    page.goto(write(tasks(3)).as_uri())
    page.click("h1")
    page.keyboard.type("Yasmin\n")
    assert page.inner_text("#count") == "0 of 6 labelled"
    assert "Yasmin" in page.inner_text("#change")


def test_skip_erases_nothing(page, write):
    start(page, write(tasks(3)))
    page.keyboard.type("synsyy" + "rn")
    assert page.inner_text("#place").startswith("Task 2 of 3")  # the next one skipped
    page.keyboard.type("s" + "bbbbbb" + "ssssss")
    assert page.inner_text("#count") == "5 of 6 labelled, 1 skipped"
    page.keyboard.type("b")
    click(page, "text=Remove the label")
    assert [label for _, label in answers(page)] == ["unmet", "met", "unmet", "met"]


def test_a_comment_gives_no_labels_and_stays_with_its_criterion(page, write):
    start(page, write(tasks(2)))
    page.keyboard.type("cYes, but many sums")
    page.keyboard.press("Shift+Enter")
    page.keyboard.type("are not\nn" + "y" + "The box was not clicked\ns")
    page.reload()
    page.keyboard.type("\nbbb")
    assert page.input_value("#comment") == "Yes, but many sums\nare not"
    assert [(row["label"], row.get("reason")) for row in saved(page)] == [
        ("unmet", "Yes, but many sums\nare not"),
        ("met", None),
        (None, "The box was not clicked"),
    ]
    assert [x.reason for x in load_labels("labels.jsonl")] == ["Yes, but many sums\nare not", None]


@pytest.mark.parametrize("words", ["No price is given", "Misses the point", "Says no", "Curt"])
def test_a_sentence_typed_before_clicking_the_box_is_a_comment(page, write, words):
    start(page, write(tasks(2)))
    page.keyboard.press(f"Shift+{words[0]}")
    page.keyboard.type(f"{words[1:]}\nn")
    assert [(row["label"], row["reason"]) for row in saved(page)] == [("unmet", words)]


def test_labels_find_a_task_whose_id_has_stray_spaces(page, write, cli):
    ids = " a", "b ", "c  d"
    start(page, write([Task(id=id, response=f"To {id}.", rubric=["Is right"]) for id in ids]))
    page.keyboard.type("yyn")
    saved(page)
    [judge] = cli("audit", "grades.jsonl", "--labels", "labels.jsonl", "--json").json["judges"]
    assert (judge["pairs"], len(judge["disagreements"])) == (3, 1)


@pytest.mark.parametrize("device", ["page", "phone"])
def test_a_long_prompt_opens_at_its_question(request, device, write):
    page = request.getfixturevalue(device)
    start(page, write(tasks(2, ["Is right"], prompt="Some **context**.\n\n" * 300 + "Who won?")))
    assert is_uncovered(page.get_by_text("Who won?"))


def test_a_comment_reaches_the_judge_that_align_teaches(page, write):
    given, _ = labelled(40)
    start(page, write(given))
    for task in draw_sample(given, 40, 0).tasks:
        word = task.response.split()[-1]
        if word == "tomato":
            page.fill("#comment", "It has seeds")
            page.keyboard.press("Enter")
        page.keyboard.press("y" if IS_FRUIT[word] else "n")
    saved(page)
    with FakeJudge(script=Model()) as fake:
        found = align(given, load_labels("labels.jsonl"), fake.judge())
        assert any("It has seeds" in request.text for request in fake.requests)
    assert found.judge.config.options.lessons[FRUIT].examples[0].reason == "It has seeds"


def test_a_response_and_a_conversation_are_readable_with_the_raw_text_a_click_away(page, write):
    response = "| Dose | Age |\n|---|---|\n| 200 mg | 12 |"
    prompt = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "How much?"}]
    book = "Chapter and verse. " * 200
    path = write(tasks(3, prompt=prompt, response=response, context=[book]))
    assert path.read_text().count(book) == 1
    start(page, path)
    assert page.locator("#response td").all_inner_texts() == ["200 mg", "12"]
    assert page.locator("#context .role").all_inner_texts() == ["system", "user"]
    page.click("#answer .show-raw")
    assert page.text_content("#response") == response
    page.click("text=Passage 1")
    page.wait_for_selector("text=Chapter and verse.")


def test_on_a_phone_the_response_comes_before_the_buttons(phone, write):
    start(phone, write(tasks(2, ["Is right"], prompt="Why?\n" * 500, response="Because.\n" * 60)))
    response, buttons = (phone.locator(x).bounding_box() for x in ("#response", "#choices"))
    assert response["y"] < 700 < response["y"] + response["height"] <= buttons["y"]
    assert phone.evaluate("document.documentElement.scrollWidth") == 390
    assert phone.locator("#choices button").first.bounding_box()["height"] >= 44
    phone.tap("text=Yes, met")
    assert phone.evaluate("scrollY") == 0  # The next response is read from its start.
