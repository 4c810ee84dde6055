"""The parts of an audit's page, when its labels are all for whole tasks."""

from typing import Any

from rubricjudge.audit.tables.whole import in_focus
from rubricjudge.audit.whole_tasks import WholeTaskJudge, WholeTasks
from rubricjudge.display.text import span
from rubricjudge.reports.html.parts import Row, Scale, Table, Tile, figure_of, figure_tile


def whole_parts(whole: WholeTasks, focus: list[str]) -> dict[str, Any]:
    name, title = ("auroc", "AUROC") if whole.kind == "thumbs" else ("spearman", "Spearman")
    plots = [_plot(whole, name, title, "How well the score orders the labels")]
    if any(judge.kappa is not None for judge in whole.judges):
        plots.append(_plot(whole, "kappa", "Kappa", "How well pass or fail agrees with thumbs"))
    return {
        "kind": "whole",
        "tiles": _tiles(in_focus(whole, focus)[0], name, title),
        "leading": plots,
    }


def _tiles(judge: WholeTaskJudge, name: str, title: str) -> list[Tile]:
    shown = [(f"{title} of {judge.name}", name, "score")]
    if judge.gated == "macro_f1":
        shown += [
            ("Cohen's kappa", "kappa", "score"),
            ("Thumbs down that it fails", "recall", "pass_rate"),
        ]
    tiles = [
        figure_tile(label, figure, metric)
        if (figure := figure_of(judge, name))
        else Tile(label, "undefined", judge.undefined[name])
        for label, name, metric in shown
    ]
    return [
        *tiles,
        Tile("Tasks compared", f"{judge.tasks:,}", f"{judge.unknown:,} with unknown verdicts"),
    ]


def _plot(whole: WholeTasks, name: str, label: str, title: str) -> Table:
    figures = [(judge.name, figure_of(judge, name)) for judge in whole.judges]
    figures.sort(key=lambda each: -each[1].bounds[0] if each[1] else 2)
    scale = Scale(-1.0 if any(x and x.ci95[0] < 0 for _, x in figures) else 0.0)
    chance = 0.5 if name == "auroc" else 0.0
    rows = [
        Row(
            [who, *([span(x.bounds), span(x.ci95)] if x else ["undefined", ""])],
            scale.dot(x, chance),
        )
        for who, x in figures
    ]
    header = ["Judge", label, "95% interval"]
    return Table(title, header, rows, (f"{scale.low:g}", "1"), "The dashed line is chance.")
