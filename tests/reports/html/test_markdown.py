import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rubricjudge.reports.html.markdown import markdown_tree


def outline(text):
    """The tree as tags around its text."""
    units = text.encode("utf-16-le", "surrogatepass")

    def drawn(node):
        if isinstance(node, dict):
            return f"({node['value']})"
        if isinstance(node[0], int):
            return units[2 * node[0] : 2 * node[1]].decode("utf-16-le", "surrogatepass")
        return f"«{node[0]}|{''.join(map(drawn, node[1:]))}»"

    return "".join(map(drawn, markdown_tree(text) or [["p", [0, len(units) // 2]]]))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# 😀 **Big**\none\n  two", "«p.h1|😀 «strong|Big»»«p|one\n  two»"),
        ("*a* _b_ ~~c~~ `d*e*`", "«p|«em|a» «em|b» «s|c» «code|d*e*»»"),
        ("**$5** or **$10**, **(x)**:", "«p|«strong|$5» or «strong|$10», «strong|(x)»:»"),
        ("```py\nif a:\n\tb  = 1\n\n```", "«p.language|py»«pre|if a:\n\tb  = 1\n»"),
        ("> a\r\n> b", "«blockquote|«p|a\nb»»"),
        ("> 1. a", "«blockquote|«ol|«li|(1)«p|a»»»»"),
        ("1. a\n1. b\n7. c", "«ol|«li|(1)«p|a»»«li|(1)«p|b»»«li|(7)«p|c»»»"),
        ("+ new\n- old", "«ul.plus|«li|«p|new»»»«ul.minus|«li|«p|old»»»"),
        ("* a\n  ```\n  b\n   c\n  ```", "«ul|«li|«p|a»«pre|b\n c»»»"),
        (
            "a|b\n-|-:\n-|c\\|d",
            "«div.scrolling|«table|«thead|«tr|«th|a»«th.right|b»»»«tbody|«tr|«td|-»«td.right|c|d»»»»»",
        ),
    ],
)
def test_markdown_is_laid_out(text, expected):
    assert outline(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "<b onclick='x'>bold</b> <!-- hidden --> &amp; &#65;",
        '[safe](https://example.org/a "title") ![alt](x.png) <https://example.org>',
        "[1]: https://example.org/source",
        "$a*b*c$ and $ x $ and $$\na *b* c\n$$",
        r"\(a *b* c\), \[x_1\], C:\_dir\*.txt, \*stars\*",
        "\\[\nx\n=\ny\n-\n2*π*r²*h\n\\]",
        "__init__ and __name__ and snake_case_name",
        "2*3*4, x**2 + y**2, (a)*(b)*(c), count(*) + sum(*), src/**/*.py and lib/**/*.js",
    ],
)
def test_what_is_not_layout_stays_as_typed(text):
    assert outline(f"{text}\n\n**b**") == f"«p|{text}»«p|«strong|b»»"


@pytest.mark.parametrize(
    "block",
    [
        "a|b\n-|-\n1|2|3",
        "a|b\n-|-\n1|2|3\n3|4",
        ">" * 500 + " deep",
        "- " * 500 + "deep",
        "*a **a " * 300 + "deep" + " a** a*" * 300,
        "|".join("a" * 200) + "\n" + "|".join("-" * 200) + "\nb" * 200,
    ],
    ids=["surplus cell", "repeated cell", "quotes", "lists", "emphasis", "empty cells"],
)
def test_a_block_that_cannot_be_drawn_whole_is_shown_as_it_is(block):
    assert outline(f"# Title\n\n{block}") == f"«p.h1|Title»«pre.wrapped|{block}»"


def test_plain_text_needs_no_tree():
    assert markdown_tree("Take 2 tablets - no more.\n\nAsk for user_id (#4).") is None


BITS = [*"ab😀\ud800\0\t\n\r |*_`~>#-+=:\\$[]<", "\n\n", "```", "    ", "- ", "\n-|-\n", "1. "]


@given(st.lists(st.sampled_from(BITS), max_size=40).map("".join))
def test_only_punctuation_is_ever_left_out(text):
    def kept(words):
        return re.findall("[ab😀\ud800\0$\\[\\]<1]", words)

    assert kept(re.sub(r"«[\w.]+\|", "", outline(text))) == kept(text)
