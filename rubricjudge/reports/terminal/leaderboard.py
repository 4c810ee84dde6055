"""A leaderboard for a terminal or a pipe. Users' text is only ever passed as `Text`."""

from rich.text import Text

from rubricjudge.display.text import Rows, one_line
from rubricjudge.reports.terminal.layout import page, show, show_figures, width_needed
from rubricjudge.scoring.comparison.ranking.results import (
    Leaderboard,
    category_rows,
    notes,
    run_rows,
    transposed,
)
from rubricjudge.scoring.grouping import CRITERION

_MOST_LINES = 60  # of the tables by category, after the first
_MOST_CRITERIA = 20


def print_leaderboard(board: Leaderboard) -> None:
    """Print the tables and notes, but not the warnings or conclusion."""
    remarks = list(notes(board))
    whole, by_criterion = category_rows(board), board.category == CRITERION
    kept = whole[: 1 + _MOST_CRITERIA] if by_criterion else whole
    tables = _fitted(kept, page().width, may_turn=not by_criterion)
    shown = tables[: 1 + _MOST_LINES // len(tables[0])] if tables else []
    if len(shown) < len(tables) or len(kept) < len(whole):
        remarks.append(
            "The table by category is cut short; -o page.html and --json have all of it."
        )
    for rows in (run_rows(board), *shown):
        show_figures(page(), rows)
        page().line()
    show(page(), Text("\n".join(map(one_line, remarks)), "dim"))
    page().line()


def print_conclusion(board: Leaderboard) -> None:
    page().print(Text(one_line(board.conclusion), "bold"), soft_wrap=True)


def _fitted(rows: Rows, width: int, *, may_turn: bool) -> list[Rows]:
    """The table as it is if it fits. Otherwise in pieces, and turned over if that is shorter."""
    if not rows:
        return []
    upright = _pieces(rows, width)
    if not (may_turn and upright[1:]):
        return upright
    return min(upright, _pieces(transposed(rows), width), key=lambda pieces: sum(map(len, pieces)))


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
