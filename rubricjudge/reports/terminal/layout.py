"""What the terminal reports share: a safe console, and tables that never cut a figure."""

import sys
from typing import Any, TextIO, cast

from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from rubricjudge.display.text import Rows

_GAP = 2
_NARROWEST = 60
_NAME_WIDTH = 24  # a row's name is wrapped to no less than this


class _Escaping:
    """Wraps a stream to escape the characters that its encoding lacks, where it would raise."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        encoding = getattr(self._stream, "encoding", None) or "utf-8"
        return self._stream.write(text.encode(encoding, "backslashreplace").decode(encoding))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def console(stderr: bool = False) -> Console:
    """A console that reads no markup, and prints in any locale."""
    stream = cast(TextIO, _Escaping(sys.stderr if stderr else sys.stdout))
    return Console(file=stream, markup=False, emoji=False, highlight=False)


def print_as_is(text: str) -> None:
    """Print text that is already safe, in any locale, with its tabs and long lines as they are."""
    _Escaping(sys.stdout).write(f"{text}\n")


def page() -> Console:
    out = console()
    out.width = max(out.width, _NARROWEST)
    return out


def show(out: Console, renderable: RenderableType) -> None:
    """Print without the spaces that rich pads lines with, which spoil a copied report."""
    for segments in out.render_lines(renderable, pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        out.print(line, soft_wrap=True)


def grid(fixed_columns: int) -> Table:
    """Columns that are never cut, and a last one that wraps."""
    table = Table.grid(padding=(0, _GAP))
    for _ in range(fixed_columns):
        table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    return table


def width_needed(rows: Rows) -> int:
    names, *figures = (max(map(cell_len, column)) for column in zip(*rows, strict=True))
    return min(names, _NAME_WIDTH) + sum(_GAP + width for width in figures)


def _figure_table(rows: Rows) -> Table:
    table = Table.grid(padding=(0, _GAP))
    table.add_column(overflow="fold")
    for title in rows[0][1:]:
        table.add_column(justify="right", no_wrap=True, style="dim" if "95%" in title else "")
    for position, row in enumerate(rows):
        table.add_row(*map(Text, row), style="" if position else "bold")
    return table


def show_figures(out: Console, rows: Rows) -> None:
    """Print a table: a header row, and then rows of a name and its figures."""
    out.width = max(out.width, width_needed(rows))  # a long line beats a cut figure
    show(out, _figure_table(rows))
