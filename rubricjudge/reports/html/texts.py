"""Users' texts on a page: each stored once, and drawn readably by `templates/texts.js`.

In Python, add each text to a `Texts`, and put the number that comes back in the page's `data`:

    texts = Texts()
    data = {
        "response": shown_response(texts, task),  # in shown.py; Markdown or a transcript
        "context": shown_context(texts, task),  # [(title, number), ...]
        "comment": texts.markdown(comment),
    }
    render_page("label", data=data, texts=texts)

In the page's script:

    textOf(number)      the text itself
    lengthOf(number)    its length, without joining its parts
    readable(number, { title, marks, ...properties })
                        an element that shows it, with a "Raw text" button if that differs. `title`
                        is a node to put beside the button, `marks` are [{start, end, className}]
                        in UTF-16 units, and `properties` (`id`, `tabIndex`) go to the text's box.
                        That box's `pointAt(mark)` scrolls to a mark.
    searcher(query)     a function of a number: whether that text holds the lower-case query

A stored text is a string, or an object with a `text` or its `parts` (strings, and numbers of other
texts), and maybe a `tree` to draw. A tree is a list of nodes:

    [start, end]                that span of the text
    "words"                     the page's own words, such as a turn's role
    3                           parts[3], drawn by its own tree
    ["tag.class", ...nodes]     an element that `texts.js` allows. {"value": 3} numbers an `li`.
    ["json", start, end]        a span of JSON, to be indented
    ["instead", number]         another text, which stands for this one

Since a tree only points into its text, no text is stored twice, and evidence can be marked in it.
"""

import json
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from rubricjudge.reports.html.markdown import markdown_tree
from rubricjudge.reports.html.spans import Spans, Tree

_PART = 2000  # characters in a part of a long text, on average
_LONG = 4 * _PART
# It starts with a line break and not `^`, which makes it many times faster to search for.
_FENCE_OR_BLANK_LINE = re.compile(
    r"\n(?:[ \t]*(?P<fence>`{3,}|~{3,})[^`\n]*(?=\n).*?(?:\n[ \t]*(?P=fence)[`~]*[ \t\r]*(?=\n)|\Z)"
    r"|\r?(?=\n\S))",
    re.DOTALL,
)
_SENTENCE_END = re.compile(r"\n|\. |。")


class Texts:
    """Each method stores a text, unless it is there already, and returns its number."""

    def __init__(self) -> None:
        self.stored: list[Any] = []
        self._numbers: dict[tuple[str, str], int] = {}

    def plain(self, text: str) -> int:
        """Shown just as it is."""
        return self.drawn("plain", text, lambda: None)

    def markdown(self, text: str) -> int:
        """A long text is kept in parts, so that texts which share a document share its parts."""
        if _is_json(text):
            return self.output(text)
        if len(text) <= _LONG:
            return self._blocks(text)
        parts: list[int | str] = [self._blocks(part) for part in _parts(text, _block_starts(text))]
        return self.joined(parts, list(range(len(parts))))

    def output(self, text: str) -> int:
        """What a program wrote: in fixed width, and indented if it is JSON."""

        def tree() -> Tree:
            return [["pre.wrapped", as_output(text, Spans(text).between(0, len(text)))]]

        return self.drawn("output", text, tree)

    def joined(self, parts: Sequence[int | str], tree: Tree) -> int:
        """A text that is its `parts` end to end."""
        return self._once("joined", repr((parts, tree)), lambda: {"parts": parts, "tree": tree})

    def drawn(self, kind: str, text: str, tree: Callable[[], Tree | None]) -> int:
        """A text with a tree of the caller's making, which is made once for each `kind`."""

        def entry() -> object:
            nodes = tree()
            if len(text) <= _LONG:
                return {"text": text, "tree": nodes} if nodes else text
            parts = [self.plain(piece) for piece in _pieces(text)]
            return {"parts": parts, "tree": nodes} if nodes else {"parts": parts}

        return self._once(kind, text, entry)

    def _blocks(self, text: str) -> int:
        return self.drawn("markdown", text, lambda: markdown_tree(text))

    def _once(self, kind: str, text: str, entry: Callable[[], object]) -> int:
        if (kind, text) not in self._numbers:
            self.stored.append(entry())
            self._numbers[kind, text] = len(self.stored) - 1
        return self._numbers[kind, text]


def _is_json(text: str) -> bool:
    try:
        return text.lstrip().startswith(("{", "[")) and bool(json.loads(text))
    except (ValueError, RecursionError):
        return False


def as_output(text: str, span: list[int]) -> Tree:
    """The node for a program's output. JSON that is short, or indented already, stays as it is."""
    return ["json", *span] if len(text) > 60 and "\n" not in text and _is_json(text) else span


def _block_starts(text: str) -> Iterator[int]:
    """An unindented line after a blank one starts a Markdown block, unless it is in fenced code."""
    # The added line break lets a fence open the text, and moves each end on to the block's start.
    found = _FENCE_OR_BLANK_LINE.finditer("\n" + text)
    return (each.end() for each in found if not each["fence"])


def _pieces(text: str) -> Iterator[str]:
    for part in _parts(text, (found.end() for found in _SENTENCE_END.finditer(text))):
        step = _PART if len(part) > _LONG else _LONG
        yield from (part[start : start + step] for start in range(0, len(part), step))


def _parts(text: str, boundaries: Iterable[int]) -> Iterator[str]:
    """Content-defined chunking: a cut depends only on the stretch of text just before it.

    So a document is cut at the same places whatever comes before or after it. No part runs on much
    past twice the average, which bounds what is stored again where two texts begin to differ.
    """
    start = previous = 0
    for cut in boundaries:
        is_chosen = zlib.crc32(text[previous:cut].encode(errors="replace")) % _PART < cut - previous
        if is_chosen or cut - start > 2 * _PART:
            yield text[start:cut]
            start = cut
        previous = cut
    if start < len(text):
        yield text[start:]
