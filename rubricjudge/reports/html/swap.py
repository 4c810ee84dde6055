"""The page of an audit without labels. It is built from the `SwapAudit` alone."""

from collections.abc import Iterable
from typing import Any

from rubricjudge.audit.report import Block
from rubricjudge.audit.swap import tables
from rubricjudge.audit.swap.report import SwapAudit, in_focus, judge_blocks, overview
from rubricjudge.audit.swap.results import Cells, Reranking, Swap
from rubricjudge.display.text import LABELS, Rows, counted, number, span
from rubricjudge.reports.html.page import render_page
from rubricjudge.reports.html.parts import Row, Scale, Table, Tile, columns, listing
from rubricjudge.scoring.comparison.results import signed
from rubricjudge.scoring.figures import Figure

_MOST_DISAGREEMENTS, _MOST_PLACES, _LONGEST_PLACE = 200, 50, 200


def swap_page(audit: SwapAudit) -> bytes:
    detailed = in_focus(audit)
    others = [swap for swap in audit.swaps if swap not in detailed]
    alone = not audit.swaps
    return render_page(
        "report",
        kind="swap",
        title="Self-consistency" if alone else "Swapping judges",
        about=audit.baseline if alone else tables.title_of(detailed[0], audit.baseline),
        tiles=_own_tiles(audit) if alone else _tiles(detailed[0]),
        notes=[],
        warnings=audit.warnings,
        conclusion=audit.conclusion,
        overview=_overview(audit) if audit.swaps[1:] else None,
        detailed=[_section(swap, audit) for swap in detailed],
        others=[_section(swap, audit) for swap in others],
        judges=list(map(_table, judge_blocks(audit))),
        most=_MOST_DISAGREEMENTS,
        task_name=tables.task_name,
        counted=counted,
        has_tasks=False,
    )


def _table(block: Block) -> Table:
    return (columns if block.header else listing)(block.title, block.rows, block.note)


def _overview(audit: SwapAudit) -> Table:
    block = overview(audit)
    return columns(block.title, block.rows, "Changes from the baseline; * is beyond chance.")


def _own_tiles(audit: SwapAudit) -> list[Tile]:
    return [
        Tile(*tables.figure_row(f"Two samples of {each.model} agree", each, "share"))
        for each in audit.judges[0].consistency
    ]


def _tiles(swap: Swap) -> list[Tile]:
    tiles = [
        Tile(*tables.figure_row("Agreement", swap.agreement, "share")),
        Tile(*tables.figure_row("Cohen's kappa", swap.agreement, "kappa")),
    ]
    if swap.leniency:
        tiles.append(_change_tile("Leniency, in points", swap.leniency.gap, tables.SHARE))
    for metric, shift in tables.shifts(swap)[:1]:
        unit = ", in points" if metric == "pass_rate" else ""
        tiles.append(
            _change_tile(f"Change in {LABELS[metric].lower()}{unit}", shift.change, metric)
        )
    if swap.ranking:
        tiles.append(Tile(*tables.figure_row("Ranking: Kendall's tau", swap.ranking, "tau")))
    return tiles


def _change_tile(label: str, gap: Figure, metric: str) -> Tile:
    return Tile(label, signed(gap.bounds, metric), f"95% interval {signed(gap.ci95, metric)}")


def _section(swap: Swap, audit: SwapAudit) -> dict[str, Any]:
    rows = [*tables.agreement_rows(swap), *tables.coverage_rows(swap)]
    matrices = [("Pairs", tables.met_matrix(swap))]
    if swap.levels and (levels := tables.level_matrix(swap.levels)):
        matrices.append(("Levels of graded criteria", levels))
    if swap.task_level.compared:
        matrices.append(("Tasks", _pass_matrix(swap.task_level.confusion)))
    return {
        "title": tables.title_of(swap, audit.baseline),
        "baseline": audit.baseline,
        "name": swap.name,
        "agreement": listing("Agreement", rows),
        "matrices": matrices,
        "shifts": _shifts(swap),
        "places": _places(swap, audit.by),
        "ranking": swap.ranking and _ranking(swap.ranking, audit.by),
        "disagreements": swap.disagreements,
    }


def _pass_matrix(cells: Cells) -> Rows:
    return [
        ["", "After: pass", "After: fail"],
        ["Before: pass", f"{cells.both:,}", f"{cells.only_before:,}"],
        ["Before: fail", f"{cells.only_after:,}", f"{cells.neither:,}"],
    ]


def _around_zero(gaps: Iterable[Figure]) -> tuple[Scale, tuple[str, str]]:
    widest = max([0.01, *(abs(end) for gap in gaps for end in gap.ci95)])
    return Scale(-widest, widest), ("stricter", "kinder")


def _shifts(swap: Swap) -> Table:
    found = tables.shifts(swap)
    scale, axis = _around_zero(shift.change for _, shift in found)
    rows = [Row(tables.shift_cells(*each), scale.dot(each[1].change, 0)) for each in found]
    return Table(tables.SHIFT_TITLE, tables.SHIFT_TITLES, rows, axis, tables.shift_note(swap))


def _places(swap: Swap, by: str | None) -> Table:
    wanted = tables.places_to_show(swap)
    shown = wanted[:_MOST_PLACES]
    scale, axis = _around_zero(place.gap for place in shown)
    rows = [
        Row(tables.place_cells(place, by, _LONGEST_PLACE), scale.dot(place.gap, 0))
        for place in shown
    ]
    note = tables.places_note(swap, len(wanted) - len(shown))
    return Table(tables.PLACE_TITLE, tables.PLACE_TITLES, rows, axis, note)


def _ranking(ranking: Reranking, by: str | None) -> Table:
    """Two rows for each value, one for each judge, so that a change of order can be seen."""
    metric = ranking.metric
    scale = Scale.holding(f for each in ranking.standings for f in (each.before, each.after))
    rows = [
        Row(
            [name, str(rank), span(figure.bounds, metric), span(figure.ci95, metric)],
            scale.dot(figure),
        )
        for each in ranking.standings
        for name, figure, rank in (
            (f"{each.name}, before", each.before, each.rank_before),
            (f"{each.name}, after", each.after, each.rank_after),
        )
    ]
    header = [by or "", "Rank", LABELS[metric], "95% interval"]
    axis = number(scale.low, metric), number(scale.high, metric)
    return Table(
        tables.ranking_title(ranking, by), header, rows, axis, tables.ranking_note(ranking)
    )
