"""The Tasks view's list, and the address."""

from rubricjudge import Task
from rubricjudge.model.verdict import Verdict
from rubricjudge.scoring.rules import make_grade
from tests.reports.html.pages import ODD, PHONE, graded, listed, mixed


def test_tasks_are_found_by_link_filter_and_search(show):
    page = show(mixed())
    page.get_by_role("link", name="tone").last.click()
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


def address(page):
    return page.evaluate("location.hash")


def opened(page):
    """The open task's name, which the address must have too."""
    name = page.inner_text("#task h2 bdi")
    assert address(page) == f"#id={name}"
    return name


def follow(page, link):
    page.evaluate("link => { location.hash = link }", link)
    return page.inner_text("#task")


def test_the_address_follows_a_search_a_filter_the_keys_and_the_history(show):
    page = show(mixed(), at="#tasks")
    assert address(page) == "#id=fine"
    page.fill("#search", "awful")
    assert opened(page) == "awful"
    page.fill("#search", "nowhere")
    assert address(page) == "#tasks"
    page.fill("#search", "")
    page.select_option("#show", "fail")
    assert opened(page) == "rude"
    page.locator("#list a").first.press("ArrowDown")
    assert opened(page) == "awful"
    page.locator("#list a").last.click()
    page.select_option("#show", "pass")
    assert opened(page) == "fine"
    page.go_back()
    assert (opened(page), listed(page)) == ("awful", ["rude", "awful", "lost"])
    page.go_forward()
    assert (opened(page), listed(page)) == ("fine", ["fine"])


def test_every_task_has_a_link_of_its_own(show):
    ids = ["task-2", "tasks", "only-1", "a b", "a+b", "a%20b", "a&sample=1", "a#1", "é/😀?", ODD]
    keys = [*((id, None) for id in [*ids, "\ud800", "\ud801", "a#1"]), ("a", 0), ("a", 1), ("a", 1)]
    grades = [graded(id, (1, 1), sample=k, response=f"r{n}") for n, (id, k) in enumerate(keys)]
    page = show(grades, at="#tasks")
    links = page.locator("#list a").evaluate_all("rows => rows.map((row) => row.hash)")
    for position, link in enumerate(links):
        follow(page, link)
        assert page.inner_text("#response") == f"r{position}"
    assert address(page) == "#id=a&sample=1&repeat=2"
    for typed, position in (("#id=a+b", 4), ("#id=a", 13), ("#id=é/😀?", 8), ("#id=a#0", 13)):
        follow(page, typed)
        assert page.inner_text("#response") == f"r{position}"


def test_a_link_survives_a_new_order_and_reveals_its_row(show):
    grades = [graded(f"t{n}", (1, 0), response=f"r{n}") for n in range(150)]
    page = show(grades, at="#task-3")
    page = show(grades[::-1], at=address(page))
    assert page.inner_text("#response") == "r2"
    row = page.locator("#list [aria-current=true]").bounding_box()
    box = page.locator("#scroller").bounding_box()
    assert box["y"] <= row["y"] < box["y"] + box["height"]


def test_a_link_that_leads_nowhere_says_so(show):
    page = show(mixed(), at="#id=gone")
    assert "no task “gone”" in page.get_by_role("alert").inner_text()
    assert address(page) == "#id=gone"
    assert "no task “fine”, sample 3" in follow(page, "#id=fine&sample=3")
    assert "no task “<img src=x>" in follow(page, "#id=<img src=x>%E0%")
    assert "no task number 9" in follow(page, "#task-9")
    assert "no selection number 99" in follow(page, "#only-99")
    page.locator("#list a").first.click()
    assert opened(page) == "fine"


def test_numbered_links_open_what_they_did_in_the_release(show):
    lone = graded("lone", [0], ["Rhymes"], metadata={"area": "b"})
    page = show([*mixed(), lone], at="#task-2")
    assert page.inner_text("#response") == "A rude reply"
    expected = {1: "fine rude", 2: "awful lost lone", 8: "rude awful", 10: "lone", 12: "rude awful"}
    for number, names in expected.items():
        follow(page, f"#only-{number}")
        assert listed(page) == names.split()


def test_on_a_phone_a_linked_or_chosen_task_starts_on_screen(show):
    grades = [graded(f"t{n}", (1, None)) for n in range(40)]
    page = show(grades, at="#id=t30", size=PHONE)
    assert 0 <= page.locator("#task h2").bounding_box()["y"] < 100
    page.click("#to-list")
    assert page.locator("#search").bounding_box()["y"] > 0
    page.locator("#list a").nth(31).click()
    assert 0 <= page.locator("#task h2", has_text="t31").bounding_box()["y"] < 100
    follow(page, "#id=gone")
    assert 0 <= page.get_by_role("alert").bounding_box()["y"] < 100
