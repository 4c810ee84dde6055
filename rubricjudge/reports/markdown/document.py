"""Builds Markdown that fits in a GitHub comment, and in which all text stays text."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

from rubricjudge.display.text import Rows, counted, plain, truncated

# GitHub takes 65,536 characters. The rest is for what is said of the parts that are left out, and
# for whatever the user adds.
_MOST_BYTES = 60_000
_LONGEST_CELL, _LONGEST_LINE = 300, 1_000

# A word that Markdown, GitHub or GitLab could make something of.
_ACTIVE = re.compile(
    r"""
      [\\`*_\[\]<>&|~{}^$]        # markup, HTML, entities and mathematics
    | [@#] | [!%][\w"] | [a-z]-\d # mentions and references, such as @me, #1, !1 and GH-1
    | [0-9a-f]{7}                 # commits
    | :. | // | www\. | \w\.[^\W\d]{2}  # addresses, and :emoji:
    """,
    re.VERBOSE | re.IGNORECASE,
)
# What would start a list, a rule or a heading's underline.
_BLOCK_START = re.compile(r"^(?=[-+=])|^\d+(?=[.)]( |$))")


def inline(text: str, longest: int = _LONGEST_LINE) -> str:
    """Text on one line, with each word that could be markup, a link or a mention set as code.

    Backslashes wouldn't do: GitHub looks for mentions and references after it has removed them.
    """
    words = truncated(" ".join(plain(text).split()), longest).split()
    runs = groupby(words, key=lambda word: bool(_ACTIVE.search(word)))
    return " ".join(_code(" ".join(run)) if is_active else " ".join(run) for is_active, run in runs)


def line(text: str, longest: int = _LONGEST_LINE) -> str:
    """`inline`, for the start of a paragraph or of a list's item."""
    return _BLOCK_START.sub(r"\g<0>\\", inline(text, longest))


def _code(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"{fence}{text}{fence}"


class Document:
    """A table or a list takes at most half of the room that is left, so what follows has some."""

    def __init__(self) -> None:
        self._blocks: list[str] = []
        self._room = _MOST_BYTES

    def heading(self, text: str, level: int = 3) -> None:
        self._add(f"{'#' * level} {inline(text, _LONGEST_CELL)}")

    def paragraph(self, text: str, *, bold: bool = False) -> None:
        self._add(f"**{inline(text)}**" if bold else line(text))

    def bullets(self, texts: Iterable[str], noun: str) -> None:
        self.items([f"- {line(text)}" for text in texts], noun)

    def items(self, items: Sequence[str], noun: str, total: int = 0) -> None:
        """A list, whose items are Markdown already. With `total`, they are only the first ones."""
        self._add_what_fits([], items, noun, total)

    def table(self, rows: Rows, noun: str = "row", total: int = 0, *, prose: bool = False) -> None:
        """A header, and rows of a name and its figures. With `prose`, the last column is text."""
        if not rows[1:]:
            return
        header, *body = map(_table_row, rows)
        sides = [":--", *["--:"] * (len(rows[0]) - 2), ":--" if prose else "--:"]
        self._add_what_fits([header, f"|{'|'.join(sides)}|"], body, noun, total)

    def encode(self) -> bytes:
        return ("\n\n".join(self._blocks) + "\n").encode()

    def _add_what_fits(self, head: list[str], lines: Sequence[str], noun: str, total: int) -> None:
        room, shown = self._room // 2 - sum(map(_size, head)), []
        for each in lines:
            if (room := room - _size(each)) < 0:
                break
            shown.append(each)
        if shown:
            self._add("\n".join([*head, *shown]))
        if left_out := max(total, len(lines)) - len(shown):
            self._add(f"*Left out for length: {counted(left_out, noun)}.*")

    def _add(self, block: str) -> None:
        self._blocks.append(block)
        self._room -= _size(block) + 1


def _table_row(cells: Sequence[str]) -> str:
    # A bar ends a cell even inside code.
    texts = (inline(cell, _LONGEST_CELL).replace("|", r"\|") for cell in cells)
    return f"| {' | '.join(texts)} |"


def _size(text: str) -> int:
    return len(text.encode()) + 1
