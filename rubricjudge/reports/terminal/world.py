"""A run of worlds for a terminal."""

from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from rubricjudge.display.text import Rows, counted, number, one_line, span
from rubricjudge.reports.terminal.layout import grid, page, show, show_figures
from rubricjudge.scoring.figures import Figure
from rubricjudge.scoring.summary import usage_text
from rubricjudge.sequences.worlds.results import Arm, Figures, WorldSummary

FIGURE_LABELS = {
    "decision_quality": ("Decision quality", "score"),
    "missed_follow_ups": ("Missed follow-ups", "pass_rate"),
    "broken_by_revisions": ("Broken by revisions", "pass_rate"),
    "outcomes": ("Outcomes", "score"),
    "memory_written": ("Memory written", "pass_rate"),
    "memory_reused": ("Memory reused", "pass_rate"),
}


def print_worlds(summary: WorldSummary) -> None:
    out = page()
    for name, arm in summary.arms.items():
        show_figures(out, figure_rows(name, arm, is_difference=False))
        _show_details(out, arm)
    for each in (*summary.comparisons, *summary.forward_transfer):
        show_figures(out, figure_rows(f"{each.arm} - {each.baseline}", each, is_difference=True))
        out.line()
    show(out, Text("\n".join(notes_on(summary)), "dim"))


def figure_rows(title: str, figures: Figures, *, is_difference: bool) -> Rows:
    rows = [[title, "Difference" if is_difference else "Value", "95% interval", "Worlds"]]
    for name, (label, metric) in FIGURE_LABELS.items():
        figure: Figure | None = getattr(figures, name)
        if figure:
            write = _signed if is_difference else span
            cells = [write(figure.bounds, metric), write(figure.ci95, metric)]
            rows.append([label, *cells, f"{figures.worlds[name]:,}"])
    return rows


def _signed(bounds: tuple[float, float], metric: str) -> str:
    signs = ("+" if end > 0 else "-" if end < 0 else "" for end in bounds)
    ends = [sign + number(abs(end), metric) for sign, end in zip(signs, bounds, strict=True)]
    return " to ".join(ends[:1] if bounds[0] == bounds[1] else ends)


def _show_details(out: Console, arm: Arm) -> None:
    by_reason: dict[str, list[str]] = {}
    for name, reason in arm.undefined.items():
        by_reason.setdefault(reason, []).append(FIGURE_LABELS[name][0].lower())
    rows = [["Undefined", f"{', '.join(names)}: {why}"] for why, names in by_reason.items()]
    expired, failed = counted(arm.expired, "decision"), counted(arm.agent_failures, "failure")
    agent = f"{usage_text(arm.cost.agent)}; " if arm.cost.agent.calls else ""
    rows += [
        ["Steps", f"{arm.steps:,}, with {expired} expired and {failed} of the agent"],
        ["Agent", f"{agent}shown {counted(arm.cost.characters_shown, 'character')}"],
        ["Judge", usage_text(arm.cost.judge)],
    ]
    if arm.not_applicable:
        spared = counted(arm.not_applicable, "judgement")
        rows.insert(0, ["Not applicable", f"{spared} with no criterion that applied, left out"])
    table = grid(1)
    for label, text in rows:
        table.add_row(Text(label, "dim"), Text(text))
    show(out, table)
    out.line()


def notes_on(summary: WorldSummary) -> Iterator[str]:
    figures = [getattr(arm, name) for arm in summary.arms.values() for name in FIGURE_LABELS]
    if any(figure and figure.value is None for figure in figures):
        yield "Ranges span every outcome of what is not known."
    if summary.forward_transfer:
        yield "Forward transfer is the difference that +records makes."
    if summary.worlds == 1:
        yield "Intervals count each world once, so with one they say almost nothing."
    yield f"The log, the grades and the summary are in {one_line(summary.output)}."
