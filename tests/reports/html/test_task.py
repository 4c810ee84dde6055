"""An open task."""

from pathlib import Path

import pytest

from rubricjudge import Criterion, Task
from rubricjudge.model.verdict import Evidence, Fault, Step, Verdict
from rubricjudge.scoring.rules import make_grade
from tests.reports.html.pages import ODD, PHONE, graded, listed, quoting


def test_evidence_is_marked_by_code_point_even_where_it_overlaps(show):
    response = "<think>😀</think>😀😀 take two tablets daily"

    def citing(id, words, *more):
        start = response.index(words)
        quote = Evidence(quote=words, start=start, end=start + len(words))
        return Verdict.of_value(id, 1, evidence=[quote, *more])

    elsewhere = Evidence(quote="in a file", file="notes.txt", start=0, end=9)
    verdicts = [citing("c1", "take two"), citing("c2", "two tablets", elsewhere)]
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
    for fold in page.locator(".context").all():
        fold.locator("summary").click()
        fold.locator(".readable").wait_for()
    shown = page.text_content("#task")
    assert [field for field in fields.split() if odd(field) not in shown] == []
    assert "Written after the verdict" in shown
    assert odd("m") in page.title()


def test_evidence_is_marked_in_both_views(show):
    page = show([quoting("😀 Take **two** now\n\n---", ["Take **two", "---"])], at="#tasks")
    assert page.locator("mark").all_text_contents() == ["Take ", "two"]
    page.get_by_role("button", name="---").click()  # a rule has no text, so this shows the raw one
    assert page.locator("mark").all_text_contents() == ["Take **two", "---"]
    assert page.locator("mark.chosen").all_text_contents() == ["---"]


def test_evidence_is_marked_in_a_transcript_and_far_into_a_long_response(show):
    call = {"id": "1", "function": {"name": "pay", "arguments": '{"to": "😀", "amount": 25}'}}
    long = "".join(f"Step **{n}** is done.\n\n" for n in range(900))
    turns = [{"role": "assistant", "tool_calls": [call]}, {"role": "assistant", "content": long}]
    page = show([quoting(turns, ["amount: 25", "**850** is"])], at="#tasks")
    assert page.locator("mark").all_text_contents() == ["amount:", "25", "850", " is"]


def test_a_penaltys_evidence_does_not_look_like_a_success(show):
    rubric = ["Greets", Criterion("Swears", weight=-1), "Is brief"]
    page = show([quoting("Hello, damn you", ["Hello", "damn you", "you"], rubric)], at="#tasks")
    look = "marks => marks.map((mark) => getComputedStyle(mark).backgroundColor)"
    success, penalty, both = page.locator("mark").evaluate_all(look)
    assert success != penalty == both
    assert page.locator(".quote").all_text_contents() == [
        "Evidence of a penaltydamn you",
        "Hello",
        "you",
    ]


def test_failures_and_errors_come_first(show):
    rubric = ["Met", Criterion("Optional", required=False), "Lost", "Unmet"]
    rubric += [Criterion("Avoided", weight=-1), Criterion("Incurred", weight=-1)]
    page = show([graded("t", (1, 0, None, 0, 0, 1), rubric)], at="#tasks")
    assert page.locator("#verdicts :is(h3, .statement)").all_text_contents() == [
        *("Failed (3)", "Unmet", "Incurred", "Optional"),
        *("Errors (1)", "Lost"),
        *("Passed (2)", "Met", "Avoided"),
    ]


@pytest.mark.parametrize("joint", ["\n\n", "\n", ". ", " "])
def test_a_long_context_is_whole_folded_searched_and_stored_once(show, joint):
    document = joint.join(f"Clause {n} binds both of the parties" for n in range(2000))

    def asking(n):
        text = f"{document}{joint}Ask {n}?"
        return graded(n, (1, 1), prompt=[{"role": "user", "content": text}] if n % 2 else text)

    page = show([graded("other", (1, 1)), *map(asking, range(20))], at="#id=0")
    assert Path("report.html").read_text().count("Clause 1000 ") == 1
    assert Path("report.html").stat().st_size < 3 * len(document)
    assert page.inner_text("#prompt").endswith("Ask 0?")
    assert page.locator("#response").bounding_box()["y"] < 600
    page.click("#prompt summary")
    assert page.text_content("#prompt .readable") == f"{document}{joint}Ask 0?"
    page.fill("#search", "clause 1000 binds")
    assert len(listed(page)) == 20


def test_a_search_finds_words_wherever_a_long_text_was_cut(show):
    page = show([graded("t", (1, 1), prompt=" ".join(f"Fact {n}." for n in range(1500)))])
    everywhere = """[...Array(1499).keys()].every(
        (n) => searcher(`${n}. fact ${n + 1}.`)(DATA.tasks[0].context[0][1]))"""
    assert page.evaluate(everywhere)


def test_on_a_phone_only_tables_and_code_scroll_sideways(show):
    word = "w" * 200
    response = f"{word} `{word}`\n\n```{word}\n{word}\n```\n\n|{word}|b|\n|-|-|\n\n- > {word}"
    rubric = [Criterion(word, tags=[word]), "Is kind"]
    fields = {"response": response, "prompt": [{"role": word, "content": response[:300]}]}
    grades = [
        graded(f"{word}{n}", (0, 1), rubric, metadata={word: word + "ab"[n % 2]}, **fields)
        for n in range(4)
    ]
    overflowing = """[...document.querySelectorAll("html, body :not(svg, svg *, select)")]
        .filter((each) => each.scrollWidth > each.clientWidth + 1 && each.clientWidth)
        .map((each) => each.className || each.tagName)"""
    page = show(grades, size=PHONE)
    assert page.evaluate(overflowing) == []
    page.click("#to-tasks")
    assert page.evaluate(overflowing) == ["PRE", "scrolling"]
    page.locator(".show-raw").last.click()
    assert page.evaluate(overflowing) == []
