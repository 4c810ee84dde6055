"""A leaderboard for a terminal or a pipe. Users' text is only ever passed as `Text`."""

from rich.text import Text

from rubricjudge.display.text import Rows, one_line
from rubricjudge.reports.terminal.layout import page, show, show_figures, width_needed
from rubricjudge.scoring.comparison.ranking.results import (
    Leaderboard,
    category_rows,
    notes,
    run_rows,
)

_MOST_LINES = 60  # of the tables by category, after the first


def print_leaderboard(board: Leaderboard) -> None:
    """Print the tables and notes, but not the warnings or conclusion."""
    remarks = list(notes(board))
    tables = _fitted(category_rows(board), page().width)
    shown = tables[: 1 + _MOST_LINES // len(tables[0])] if tables else []
    if len(shown) < len(tables):
        remarks.append("The table by category is cut short; --html and --json have all of it.")
    for rows in (run_rows(board), *shown):
        show_figures(page(), rows)
        page().line()
    show(page(), Text("\n".join(map(one_line, remarks)), "dim"))
    page().line()


def print_conclusion(board: Leaderboard) -> None:
    page().print(Text(one_line(board.conclusion), "bold"), soft_wrap=True)


def _fitted(rows: Rows, width: int) -> list[Rows]:
    """The table as it is if it fits. Otherwise in pieces, and turned over if that is shorter."""
    if not rows:
        return []
    upright = _pieces(rows, width)
    turned = _pieces([list(column) for column in zip(*rows, strict=True)], width)
    return (
        min(upright, turned, key=lambda pieces: sum(map(len, pieces))) if upright[1:] else upright
    )


def _pieces(rows: Rows, width: int) -> list[Rows]:
    """Tables that each have the first column, and as many of the others as fit."""
    pieces: list[Rows] = []
    for at in range(1, len(rows[0])):
        if pieces:
            wider = [[*kept, row[at]] for kept, row in zip(pieces[-1], rows, strict=True)]
            if width_needed(wider) <= width:
                pieces[-1] = wider
                continue
        pieces.append([[row[0], row[at]] for row in rows])
    return pieces
