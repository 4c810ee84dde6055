"""The page of a leaderboard: the figures, the ranks that the data allow, and the categories."""

from math import ceil, floor

from rubricjudge.display.text import counted, number, span
from rubricjudge.reports.html.page import render_page
from rubricjudge.reports.html.parts import KEY, Dot, Row, Scale, Table, Tile, columns
from rubricjudge.scoring.comparison.ranking.results import (
    Leaderboard,
    category_rows,
    has_labels,
    label,
    notes,
    rank_range,
    run_rows,
)


def leaderboard_page(board: Leaderboard, source: str) -> bytes:
    by_category = category_rows(board)
    return render_page(
        "report",
        kind="leaderboard",
        title="Leaderboard",
        about=f"{source}, {counted(len(board.runs), 'run')}",
        tiles=_tiles(board),
        notes=list(notes(board)),
        warnings=[each[0].upper() + each[1:] for each in board.warnings],
        conclusion=board.conclusion,
        plots=[_figures(board), _ranks(board)],
        categories=columns("By category", by_category, _sizes(board)) if by_category else None,
        has_tasks=False,
    )


def _tiles(board: Leaderboard) -> list[Tile]:
    first = board.runs[0]
    clear = sum(pair.clear for pair in board.pairs)
    leaders = sum(run.rank_range[0] == 1 for run in board.runs)
    return [
        Tile(f"{label(board)} of the first", span(first.figure.bounds, board.metric), first.name),
        Tile("Could be first", f"{leaders:,}", f"of {counted(len(board.runs), 'run')}"),
        Tile("Clear differences", f"{clear:,}", f"of {counted(len(board.pairs), 'pair')}"),
        Tile("Shared tasks", f"{board.tasks:,}", f"matched by {board.matched_by}"),
    ]


def _ranks(board: Leaderboard) -> Table:
    scale = Scale(1, len(board.runs))
    rows = []
    for run in board.runs:
        at, best, worst = map(scale.place, (run.rank, *run.rank_range))
        rows.append(Row([run.name, str(run.rank), rank_range(run)], Dot((at, at), (best, worst))))
    note = "A dot is the rank, and a line spans the ranks that the data allow."
    return Table("Ranks", ["Run", "Rank", "Could be"], rows, ("1", str(len(board.runs))), note)


def _figures(board: Leaderboard) -> Table:
    """The axis spans the intervals, to the nearest tenth, since runs are often close together."""
    figures = [each for run in board.runs for each in (run.figure, run.uncorrected) if each]
    low = floor(10 * min(figure.ci95[0] for figure in figures))
    high = max(low + 1, ceil(10 * max(figure.ci95[1] for figure in figures)))
    scale = Scale(low / 10, high / 10)
    header, *cells = ([row[0], *row[3:]] for row in run_rows(board))
    rows = [
        Row(row, scale.dot(run.figure, run.uncorrected.value if run.uncorrected else None))
        for run, row in zip(board.runs, cells, strict=True)
    ]
    note = f"{KEY} The tests are paired, so runs whose intervals overlap may still differ clearly."
    note += " A dashed mark is the judge's own figure." if has_labels(board) else ""
    axis = number(scale.low, board.metric), number(scale.high, board.metric)
    return Table(label(board), header, rows, axis, note)


def _sizes(board: Leaderboard) -> str:
    sizes = ", ".join(f"{name} {tasks:,}" for name, tasks in board.categories.items())
    return f"Tasks: {sizes}. Differences within a category aren't tested."
