"""Users' texts as a browser draws them."""

import json
import re

import pytest

from rubricjudge import Task
from tests.reports.html.pages import ODD, graded

CALL = {"id": "1", "function": {"name": "run", "arguments": '{"sql": "a\\nb: c", "top": [1, 2]}'}}
RESULT = '{"id": 12345678901234567890, "note": "a, {b}", "rows": [{"x": 1.10}], "none": []}'
TURNS = [
    {"role": "assistant", "content": "**Looking**", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "1", "content": RESULT},
    {"role": "assistant", "content": "Done."},
]


@pytest.fixture
def draw(show):
    def open_task(response, **more):
        return show([graded("t", (1, 1), response=response, **more)], at="#tasks")

    return open_task


def test_markdown_is_drawn_and_the_raw_text_is_a_click_away(draw):
    code = "if a:\n    b  = 1"
    text = f"# Plan\none\ntwo\n\n| a | b |\n|-|-|\n| 1 | *2* |\n\n```py\n{code}\n```\n\n3. x\n3. y"
    page = draw(text)
    assert page.locator("#response :is(th, td)").all_inner_texts() == ["a", "b", "1", "2"]
    assert page.inner_text("#response pre") == code
    assert page.inner_text("#response .h1 + p") == "one\ntwo"
    assert page.locator("#response li").evaluate_all("all => all.map((li) => li.value)") == [3, 3]
    page.get_by_role("button", name="Raw text").click()
    assert page.inner_text("#response") == text
    page.get_by_role("button", name="Raw text").click()
    assert page.locator("#response table").count() == 1
    assert draw("Nothing to lay out.").locator(".show-raw").count() == 0


def test_signs_that_markdown_would_swallow_are_shown(draw):
    typed = [">5 mg is toxic", "> 40 °C", ">= 3", ">>> 1 + 1\n2", "- <5: mild\n- >50: severe"]
    for text in (*typed, "$$\nx\n=\ny\n$$", "$$\nx\n>\ny\n$$", "2*π*r and α*β*γ"):
        shown = draw(f"{text}\n\n**End**").inner_text("#response")
        assert shown.split() == [*text.split(), "End"]
    page = draw("# of items\n\n$$\n12\n- 5\n$$")
    style = "(each, part) => getComputedStyle(each, part)"
    assert page.locator("#response li").evaluate(style, None)["listStyleType"] == '"- "'
    assert page.locator("#response .h1").evaluate(style, "::before")["content"] == '"# "'


def test_markup_links_and_images_stay_text(draw):
    inert = f"{ODD} [a](javascript:alert(1)) ![b](x.png) <iframe src=x> [c]: file.txt"
    page = draw(f"**{inert}.**\n\n```{ODD}\n{inert}\n```")
    assert page.inner_text("#response strong") == f"{inert}."
    tags = page.locator("#response *").evaluate_all("all => all.map((each) => each.localName)")
    assert tags == ["p", "strong", "p", "pre"]


@pytest.mark.parametrize("box", ["#response", "#prompt"])
def test_a_transcript_has_a_block_for_each_turn_call_and_result(draw, box):
    page = draw(TURNS) if box == "#response" else draw("Yes.", prompt=TURNS)
    roles = ["assistant", "call of run", "result of run", "assistant"]
    assert page.locator(f"{box} .role").all_inner_texts() == roles
    assert page.inner_text(f"{box} strong") == "Looking"
    arguments = page.locator(f"{box} :is(dt, dd)").all_inner_texts()
    assert arguments == ["sql:", "a\nb: c", "top:", "[1, 2]"]
    result = page.inner_text(f"{box} .tool_result pre")
    assert (re.sub(r"\n *", "", result), result.count("\n")) == (RESULT, 9)
    page.get_by_role("button", name="Raw text").click()
    assert page.inner_text(box) == Task(response=TURNS, rubric=["Is right"]).response


@pytest.mark.parametrize("text", [json.dumps(TURNS), "\n".join(map(json.dumps, TURNS))])
def test_messages_that_are_stored_as_json_are_a_transcript_too(draw, text):
    page = draw(text)
    assert page.locator("#response .turn").count() == 4
    page.get_by_role("button", name="Raw text").click()
    assert page.inner_text("#response") == text


@pytest.mark.parametrize("field", ["confidence", "reasoning"])
def test_json_stays_json_if_a_transcript_would_hide_a_field(draw, field):
    page = draw(json.dumps({"role": "assistant", "content": "Yes", field: "a guess"}))
    assert "a guess" in page.inner_text("#response")


def test_a_long_text_is_never_cut_inside_its_code(draw):
    code = "\n\n".join(f"# step {n}\nrun(*{n}*)" for n in range(1000))
    page = draw(f"```\n{code}\n```\n\n" + "Then **more**.\n\n" * 500 + f"~~~~\n{code}")
    assert page.locator("#response pre").all_text_contents() == [code, code]
    assert page.locator("#response strong").count() == 500
