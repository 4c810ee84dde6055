"""The page of an audit without labels. It is built from the `SwapAudit` alone."""

from collections.abc import Iterator

from rubricjudge.audit.swap import tables
from rubricjudge.audit.swap.report import SwapAudit, in_focus
from rubricjudge.audit.swap.results import Swap
from rubricjudge.audit.tables.cells import Block, figure_row
from rubricjudge.display.text import LABELS
from rubricjudge.reports.html.audit import plotted
from rubricjudge.reports.html.disagreements import against_baseline
from rubricjudge.reports.html.page import render_page
from rubricjudge.reports.html.parts import Table, Tile, columns, listing
from rubricjudge.scoring.comparison.results import signed


def swap_page(audit: SwapAudit) -> bytes:
    shown = in_focus(audit.swaps, audit.focus)
    swaps = sorted(audit.swaps, key=lambda swap: swap not in shown)
    sections = [
        (swap, swap in shown, [*map(_table, tables.swap_blocks(swap, audit.baseline, audit.by))])
        for swap in swaps
    ]
    return render_page(
        "report",
        kind="swap",
        title="Swapping judges" if shown else "Self-consistency",
        about=f"{shown[0].name} in place of {audit.baseline}" if shown else audit.baseline,
        tiles=list(_tiles(shown[0])) if shown else [],
        notes=[],
        warnings=audit.warnings,
        conclusion=audit.conclusion,
        overview=audit.swaps[1:] and _table(tables.overview_block(audit.swaps, audit.baseline)),
        sections=sections,
        judges=[*map(_table, tables.judge_blocks(audit.judges, audit.notes))],
        has_tasks=False,
        **against_baseline(audit, swaps),
    )


def _table(block: Block) -> Table:
    if block.sources:
        return plotted(block)
    return (columns if block.header else listing)(block.title, block.rows, block.note)


def _tiles(swap: Swap) -> Iterator[Tile]:
    titles = {"agreement": "Agreement", "kappa": "Cohen's kappa", "leniency": "Leniency"}
    if swap.same_level is not None:
        titles = {"same_level": "Same level", **titles}
    yield from (Tile(*figure_row(title, swap, name)) for name, title in titles.items())
    for shift in swap.shifts[:1]:
        metric, change = shift.metric, shift.change
        title = f"Change in {LABELS[metric].lower()}{', in points' * (metric == 'pass_rate')}"
        interval = f"95% interval {signed(change.ci95, metric)}"
        yield Tile(title, signed(change.bounds, metric), interval)
