"""A comparison for a terminal or a pipe. Users' text is only ever passed as `Text`."""

from rich.table import Table
from rich.text import Text

from rubricjudge.display.text import Rows, one_line
from rubricjudge.reports.terminal.layout import grid, page, show, show_figures
from rubricjudge.scoring.comparison.results import Comparison, blocks, direction, notes

_COLOURS = {1: "green", -1: "red", 0: ""}
_ROW_COLOURS = {"Only": "bold yellow", "Fail": "green", "Pass": "red"}  # by a label's first word


def print_comparison(found: Comparison, a: str, b: str) -> None:
    """Print the comparison's tables and notes, but not its warnings or conclusion."""
    for name, source in (("A", a), ("B", b)):
        page().print(Text.assemble((name, "bold"), "  ", one_line(source)), soft_wrap=True)
    for block in blocks(found):
        out = page()
        out.line()
        if block.header:
            show_figures(out, block.rows)
        else:
            show(out, _listing(block.rows))
    out.line()
    if remarks := list(notes(found)):
        show(page(), Text("\n".join(remarks), "dim"))
        out.line()


def print_conclusion(found: Comparison) -> None:
    colour = _COLOURS[
        direction(getattr(found, found.gate.metric if found.gate else found.headline))
    ]
    page().print(Text(found.conclusion, f"bold {colour}"), soft_wrap=True)


def _listing(rows: Rows) -> Table:
    table = grid(2)
    table.columns[1].justify = "right"
    for label, count, ids in rows:
        style = _ROW_COLOURS.get(label.split()[0], "") if ids else ""
        table.add_row(Text(label, style), Text(count, style), Text(ids, "dim"))
    return table
