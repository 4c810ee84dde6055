"""The page of a ladder run: the funnel, and each climb."""

from collections.abc import Sequence

from rubricjudge.display.text import counted, number
from rubricjudge.model.grade import Grade
from rubricjudge.reports.html.page import render_page
from rubricjudge.reports.html.parts import Row, Table, columns, figure_tile, listing, percent
from rubricjudge.reports.html.tasks import TASK_FILES, TaskView
from rubricjudge.reports.terminal.ladder import (
    FIGURE_LABELS,
    detail_rows,
    group_rows,
    level_rows,
    story_of,
)
from rubricjudge.sequences.ladders.summary import LadderSummary


def ladder_page(summary: LadderSummary, source: str, grades: Sequence[Grade] = ()) -> bytes:
    view = TaskView()
    for grade in grades:
        view.add(grade)
    details = [row for row in detail_rows(summary) if row[0] != "Ladder"]
    is_open = sum(climb.fault is not None for climb in summary.climbs)
    warning = f"Still open: {counted(is_open, 'ladder')}. Ranges span every outcome."
    return render_page(
        "report",
        kind="ladder",
        title="Ladders",
        about=f"{source}, {counted(summary.ladders, 'ladder')}, {counted(summary.levels, 'level')}",
        tiles=[
            figure_tile(label, getattr(summary, n), "pass_rate")
            for n, label in FIGURE_LABELS.items()
        ],
        notes=[],
        warnings=[warning] if is_open else [],
        funnel=_funnel(summary),
        tables=[*(columns("By group", r) for r in group_rows(summary)), listing("Usage", details)],
        climbs=[(climb, story_of(climb)) for climb in summary.climbs],
        number=number,
        data=view.data() if grades else None,
        texts=view.texts,
        extra=TASK_FILES if grades else (),
        has_tasks=bool(grades),
    )


def _funnel(summary: LadderSummary) -> Table:
    header, *cells = level_rows(summary)
    rows = [
        Row(
            [f"Level {rate.level}", *row[1:]],
            bars=[
                (tone, percent(count, summary.ladders))
                for tone, count in (("faint", rate.reached), ("plain", rate.passed))
            ],
        )
        for rate, row in zip(summary.by_level, cells, strict=True)
    ]
    note = "Pale is the ladders that reached a level, and solid those that passed it."
    return Table("The funnel", header, rows, ("0", counted(summary.ladders, "ladder")), note)
