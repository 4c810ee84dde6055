import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rubricjudge.judging.prompting.reply import find_quotes


@pytest.mark.parametrize(
    ("text", "quote", "found"),
    [
        ("Take **two** pills.", "Take two pills", "Take **two** pills"),
        (
            "Call `run_all()` _now_ please",
            "Call run_all() now please",
            "Call `run_all()` _now_ please",
        ),
        ("Take two pills", "Take **two** pills", "Take two pills"),
        ("So it’s “fine” — yes", 'it\'s "fine" -- yes', "it’s “fine” — yes"),
        ("So it's 1-2 days...", "it’s 1–2 days…", "it's 1-2 days..."),
        ("## Dose\n\n* one\u00a0 pill", "Dose one pill", "Dose\n\n* one\u00a0 pill"),
        ("Take two pills daily", "“two pills.”", "two pills"),
        ("Take two pills daily", "...two pills […]", "two pills"),
        ("İİ ß. Take *two* pills", "take two pills", "Take *two* pills"),
        ("这是**重要**的事", "是重要的", "是**重要**的"),
        ("Take **two** pills", "Take three pills", None),
        ("Do **not** take it", "Do take it", None),
        ("Do not take it", "Do ... take it", None),
        ("Take **2.5** mg", "5 mg", None),
        ("Take **25** mg", "...5 mg", None),
        ("Take **1,000** mg", "Take 1.000 mg", None),
        ("It is 2*3", "It is 23", None),
        ("It is 2 * 3", "It is 2 3", None),
        ("It is **-5**", "It is 5", None),
        ("It is 10²", "It is 102", None),
        ("It is now here", "It is nowhere", None),
        ("Use C# here", "Use C here", None),
        ("Anything.", '"..."', None),
    ],
)
def test_a_quote_is_found_if_only_its_typography_differs(text, quote, found):
    placed = [(e.quote, text[e.start : e.end]) for e in find_quotes([quote], text)]
    assert placed == ([(found, found)] if found else [])


def test_an_exact_match_comes_first_and_a_place_is_given_once():
    [evidence] = find_quotes(["red fox", "red fox "], "red *fox*", ["", "a red fox"])
    assert (evidence.passage, evidence.start) == (1, 2)
    assert len(find_quotes(["red fox", "red  fox"], "red *fox*")) == 1


@settings(derandomize=True, database=None, deadline=None)
@given(st.text(), st.lists(st.sampled_from(["**", "`", "_", "\n", "  "]), min_size=2), st.text())
def test_a_loose_match_has_the_right_offsets_in_any_text(before, marks, after):
    dressed = f"zebra {''.join(marks)}yak"
    [evidence] = find_quotes(["zebra yak"], f"{before} {dressed} {after}")
    assert (evidence.quote, evidence.start) == (dressed, len(before) + 1)
