"""The page of an audit whose labels are all for whole tasks."""

from functools import partial

from rubricjudge.audit.figures import Figures
from rubricjudge.audit.report import Audit, blocks
from rubricjudge.audit.tables.whole import in_focus, labels_text, outcome_text
from rubricjudge.audit.whole.results import WholeTaskJudge, WholeTasks
from rubricjudge.display.text import counted, span
from rubricjudge.reports.html.page import render_page
from rubricjudge.reports.html.parts import Row, Scale, Table, Tile, columns, figure_tile, listing
from rubricjudge.scoring.figures import Figure

_MOST_DISAGREEMENTS = 200


def whole_tasks_page(audit: Audit, whole: WholeTasks, about: str) -> bytes:
    name, title = ("auroc", "AUROC") if whole.kind == "thumbs" else ("spearman", "Spearman")
    plots = [_plot(whole, name, title, "How well the score orders the labels")]
    if any(judge.kappa is not None for judge in whole.judges):
        plots.append(_plot(whole, "kappa", "Kappa", "How well pass or fail agrees with thumbs"))
    return render_page(
        "report",
        kind="whole",
        title="Audit",
        about=about,
        tiles=_tiles(in_focus(whole, audit.focus)[0], name, title),
        notes=[],
        warnings=audit.warnings,
        conclusion=audit.conclusion,
        plots=plots,
        details=[
            (columns if block.header else listing)(block.title, block.rows, block.note)
            for block in blocks(audit, detail=False)
        ],
        judges=whole.judges,
        most=_MOST_DISAGREEMENTS,
        outcome=outcome_text,
        labels=partial(labels_text, whole=whole),
        counted=counted,
        has_tasks=False,
    )


def _figure(figures: Figures, name: str) -> Figure | None:
    value, ends = getattr(figures, name), figures.ci95[name]
    return (
        None
        if value is None or ends is None
        else Figure(value=value, bounds=(value, value), ci95=ends)
    )


def _tiles(judge: WholeTaskJudge, name: str, title: str) -> list[Tile]:
    shown = [(f"{title} of {judge.name}", name, "score")]
    if judge.gated == "macro_f1":
        shown += [
            ("Cohen's kappa", "kappa", "score"),
            ("Thumbs down that it fails", "recall", "pass_rate"),
        ]
    tiles = [
        figure_tile(label, figure, metric)
        if (figure := _figure(judge, name))
        else Tile(label, "undefined", judge.undefined[name])
        for label, name, metric in shown
    ]
    return [
        *tiles,
        Tile("Tasks compared", f"{judge.tasks:,}", f"{judge.unknown:,} with unknown verdicts"),
    ]


def _plot(whole: WholeTasks, name: str, label: str, title: str) -> Table:
    figures = [(judge.name, _figure(judge, name)) for judge in whole.judges]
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
