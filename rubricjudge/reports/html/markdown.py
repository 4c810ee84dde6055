"""Markdown as a tree of elements whose leaves point into the text. `texts.py` describes a tree.

Only layout is read. HTML, links, images, entities and backslashes stay as they were typed, and a
block that would lose anything but Markdown's own punctuation is shown as it is.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from rubricjudge.reports.html.spans import Spans, Tree

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_inline import StateInline
    from markdown_it.token import Token

_DEEPEST = 24
_INLINE_MARK = re.compile(r"[*`]|~~|_(?<!\w_)")
_BLOCK_MARK = re.compile(r"^[ \t]*(?:[#>+|:-]|\d+[.)])", re.MULTILINE)
_PUNCTUATION = re.compile(r"[\s#*_`~|>+:\\-]*")
# "Greater than", or Python's prompt, which Markdown would take for the start of a quote.
_NO_QUOTE = re.compile(r"[-+*\d.) \t]*>(?:>>|=|\r?\n| ?(?!\d+[.)] )[-$€£.]?\d)")
_LINE_END = re.compile(r"\r\n?|\n")
# A table drops the backslash before a bar, so the text on each side is found by itself.
_RUN = re.compile(r"[^\n|]+|[\n|]")
# Marks that Markdown would take for emphasis, where the writer meant the characters.
_LITERAL = re.compile(
    r"""
      \$\$[^$`]+\$\$ | \$(?![\s*])[^$`\n]+(?<![\s*])\$(?!\d)      # $a*b*c$, but not two prices
    | \\\([^`\n]{1,400}?\\\) | \\\[[^`]{1,400}?\\\] | \\.         # LaTeX, and an escaped mark
    | __+                                                         # __init__
    | (?<=[A-Za-z0-9²³\u03b1-\u03c9])\*+(?=[A-Za-z0-9\u03b1-\u03c9(])  # 2*3*4, x**2, 2*π*r
    | (?<=[^\w\s*])\*(?=[^\w\s*]) | (?<=/)\*+ | \*+(?=/)          # count(*), src/**/*.py
    """,
    re.VERBOSE,
)
# A list keeps its plus or minus, since it may be a sum, a diff, or pros beside cons.
_LISTS = {"*": "ul", "+": "ul.plus", "-": "ul.minus"}
_ALIGNED = {"text-align:right": ".right", "text-align:center": ".center"}


class _LossError(Exception):
    """The tree wouldn't show all of the block's text."""


def markdown_tree(text: str) -> Tree | None:
    """None if the text has no Markdown to draw."""
    if not (_INLINE_MARK.search(text) or _BLOCK_MARK.search(text)):
        return None
    blocks = list(_top_level(_parser().parse(text)))
    lines = [0, *(found.end() for found in _LINE_END.finditer(text))]
    starts = [lines[block[0].map[0]] for block in blocks[1:] if block[0].map]
    spans, tree = Spans(text), []
    for tokens, (start, end) in zip(blocks, pairwise([0, *starts, len(text)]), strict=True):
        try:
            tree += _Block(spans, lines, start, end).tree(tokens)
        except _LossError:
            tree.append(["pre.wrapped", spans.between(start, len(text[:end].rstrip()))])
    return tree


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # Underlined headings are left out: they would swallow a formula's "=" on a line of its own.
    parser = MarkdownIt("zero")
    parser.enable(["table", "code", "fence", "blockquote", "hr", "list", "heading"])
    parser.enable(["backticks", "emphasis", "strikethrough"])
    parser.inline.ruler.before("backticks", "literal", _literal)
    # Most lines have no inline marks, so `_Block` parses only those that do.
    parser.core.ruler.disable(["inline", "text_join"])
    return parser


def _literal(state: "StateInline", silent: bool) -> bool:
    if not (found := _LITERAL.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.push("text", "", 0).content = found[0]
    state.pos = found.end()
    return True


def _top_level(tokens: Iterable["Token"]) -> Iterator[list["Token"]]:
    block = []
    for token in tokens:
        block.append(token)
        if token.level == 0 and token.nesting <= 0:
            yield block
            block = []


class _Block:
    """Builds one block's tree, finding each token's text in the source as it goes."""

    def __init__(self, spans: Spans, lines: Sequence[int], start: int, end: int) -> None:
        self._spans, self._lines, self._at, self._end = spans, lines, start, end
        self._open: list[Tree] = [[]]

    def tree(self, tokens: Sequence["Token"]) -> Tree:
        # Short rows are filled with empty cells, so a small table could make a huge tree.
        if sum(token.type == "td_open" for token in tokens) > self._end - self._at:
            raise _LossError
        for token in tokens:
            self._add(token)
        self._skip_to(self._end)
        return self._open[0]

    def _add(self, token: "Token") -> None:
        if token.type in ("inline", "tr_open") and token.map:
            self._skip_to(max(self._at, self._lines[token.map[0]]))
        if token.nesting > 0:
            self._enter(token)
        elif token.nesting < 0:
            self._open.pop()
        elif token.type == "inline" and _INLINE_MARK.search(token.content):
            for child in _parser().inline.parse(token.content, _parser(), {}, []):
                self._add(child)
        elif token.type in ("inline", "text"):
            self._write(self._open[-1], token.content)
        else:
            self._open[-1] += self._leaves(token)

    def _enter(self, token: "Token") -> None:
        if len(self._open) > _DEEPEST:
            raise _LossError
        is_quote = token.tag == "blockquote"
        if is_quote and token.map and _NO_QUOTE.match(self._spans.text, self._lines[token.map[0]]):
            raise _LossError
        node: list[Any] = [_name(token)]
        if token.type == "list_item_open" and token.info:
            # Its own number, since a list that was numbered wrongly must look so.
            self._write([], token.info + token.markup)
            node.append({"value": int(token.info)})
        self._open[-1].append(["div.scrolling", node] if token.tag == "table" else node)
        self._open.append(node)

    def _leaves(self, token: "Token") -> Iterator[Tree]:
        if token.info.strip():
            yield self._write(["p.language"], token.info.strip())
        name = {"fence": "pre", "code_block": "pre.indented"}.get(token.type, token.tag)
        yield self._write([name], token.content.removesuffix("\n"))

    def _write(self, node: Tree, content: str) -> Tree:
        text = self._spans.text
        is_whole = text.find(content, self._at, self._end) >= 0
        for run in [content] if is_whole and content else _RUN.findall(content):
            start = text.find(run, self._at, self._end)
            self._skip_to(start)
            self._at = start + len(run)
            self._spans.extend(node, start, self._at)
        return node

    def _skip_to(self, position: int) -> None:
        if position < 0 or not _PUNCTUATION.fullmatch(self._spans.text, self._at, position):
            raise _LossError
        self._at = position


def _name(token: "Token") -> str:
    if token.type == "heading_open":
        return f"p.{token.tag}"  # so that the page's own headings stay its outline
    if token.type == "bullet_list_open":
        return _LISTS[token.markup]
    return token.tag + _ALIGNED.get(str(token.attrs.get("style")), "")
