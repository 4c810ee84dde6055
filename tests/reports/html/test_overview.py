import re

from rubricjudge import Criterion
from rubricjudge.reports.html.grades import grades_page
from tests.reports.html.pages import graded, listed, mixed, rows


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
        ["b", "2", "0.0%"],
        ["a", "2", "50.0%"],
    ]
    columns = [each.get_attribute("aria-label") for each in page.locator(".histogram [href]").all()]
    assert columns == [
        "Score < 0: 1",
        "Score 0.5 to under 0.6: 1",
        "Score 1: 1",
        "Score unknown: 1",
    ]
    assert "no reply" in " ".join(rows(page, "Errors and cost"))


def test_the_banners_tell_of_errors_and_mixed_judges():
    first, *rest = mixed()
    assert b"figures mix" not in grades_page([first, *rest], "grades")
    page = grades_page([first.model_copy(update={"judge": {"model": "other"}}), *rest], "grades")
    assert b"mix the grades of 2 judges" in page
    assert b"1 verdict failed" in page


def test_tags_that_tie_come_in_one_order():
    tags = [f"tag-{letter}" for letter in "abcdefghijkl"]
    grades = [graded(id, [0], [Criterion("Is right", tags=tags)]) for id in "ab"]
    page = grades_page(grades, "grades").decode().partition("Tags that fail most")[2]
    assert re.findall(r">(tag-.)</a>", page) == tags[:10]


def test_criteria_that_one_task_alone_has_are_not_ranked(show):
    def own(id, sample):
        return graded(id, [0, int(id > "b")], [f"Mentions {id}", "Is kind"], sample=sample)

    grades = [own(id, sample) for id in "abcdefghijkl" for sample in range(5)]
    page = show(grades)
    assert rows(page, "Criteria that") == ["Is kind 10 of 60 16.7%"]
    assert "Left out: 12 that only one task has" in page.inner_text("main")
    assert "Criteria that fail most" not in show(grades[10:]).inner_text("main")


def test_the_reader_chooses_the_field_and_its_groups_come_worst_first(show):
    rubric = [Criterion("Is right", tags=["facts"]), Criterion("Is kind", tags=["tone"])]
    grades = [
        graded(n, (1, int(n < 5)), rubric, metadata={"area": "ab"[n // 4], "size": "smlx"[n // 2]})
        for n in range(8)
    ]
    page = show(grades)
    assert page.locator("#field option").all_inner_texts() == ["area", "size", "tag"]
    for field, names in (("tag", "tone facts"), ("area", "b a"), ("size", "x l m s")):
        page.select_option("#field", field)
        assert [row.split()[0] for row in rows(page, "by group")] == names.split()
    page.get_by_role("link", name="x", exact=True).click()
    page.wait_for_selector("#verdicts")
    assert listed(page) == ["6", "7"]
    assert rows(show(grades, "--by", "size"), "by group")[0].startswith("x 2 0.0%")


def test_a_table_of_very_many_groups_keeps_the_worst(show):
    page = show([graded(n, (1, int(n < 202))) for n in range(203)], "--by", "id")
    assert rows(page, "by group")[0].startswith("202 ")
    assert "leaves out the best 3 groups" in page.inner_text("#groups")


def test_by_criterion_each_has_a_row_of_how_often_it_holds(show):
    found = rows(show(mixed(), "--by", "criterion"), "by group")
    assert [re.search(r"Is right|Is kind|Swears", row)[0] for row in found][-1] == "Is kind"
    assert [re.search(r" 4 (\S+)", row)[1] for row in found] == ["50.0%"] * 3
    assert "4 50.0% to 75.0%" in found[-1]
