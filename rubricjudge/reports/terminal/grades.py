"""Summaries and grades for a terminal or a pipe. Users' text is only ever passed as `Text`."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from rich.table import Table
from rich.text import Text

from rubricjudge.display.text import LABELS, Rows, counted, one_line, plain, span
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.grade import (
    Grade,
    expectation,
    has_score,
    outcome_word,
    probability_words,
    source_of,
    status_word,
)
from rubricjudge.model.verdict import Verdict
from rubricjudge.reports.terminal.layout import grid, page, show, show_figures, width_needed
from rubricjudge.scoring.rules import satisfied
from rubricjudge.scoring.summary import (
    Summary,
    detail_rows,
    figure_rows,
    group_metrics,
    group_rows,
    notes,
)

if TYPE_CHECKING:
    from rubricjudge.audit.corrected import Corrected, CorrectedFigure

_LONGEST_ID = 12  # longer ids, such as UUIDs, would squeeze the criteria beside them
# By whether a verdict is good news: a mark, its ASCII stand-in, and a colour.
_MARKS = {True: ("✓", "+", "green"), False: ("✗", "x", "red"), None: ("?", "?", "yellow")}


def print_summary(summary: Summary) -> None:
    out = page()
    show(out, _figures(summary))
    for rows in _breakdowns(summary, out.width):
        out.line()
        show_figures(out, rows)
    out.line()
    show(out, _details(summary))
    if remarks := list(notes(summary)):
        out.line()
        show(out, Text("\n".join(remarks), "dim"))


def print_grades(grades: Iterable[Grade]) -> None:
    """Each task with each of its criteria: the verdict, and the judge's reason or probability."""
    out = page()
    for grade in grades:
        show(out, _heading(grade))
        show(out, _criteria(grade, ascii_only=out.options.ascii_only))
        for note in grade.notes:
            show(out, Text(f"  {note}", "dim"))
        out.line()


def _figures(summary: Summary) -> Table:
    table = grid(2)
    for position, (label, value, interval) in enumerate(figure_rows(summary)):
        style = "" if position else "bold"
        table.add_row(Text(label, style), Text(value, style), Text(interval, "dim"))
    return table


def _breakdowns(summary: Summary, width: int) -> list[Rows]:
    """One table of the groups if it fits, else one for each figure."""
    if not summary.groups:
        return []
    shown = group_metrics(summary)
    together = group_rows(summary, shown)
    if width_needed(together) <= width:
        return [together]
    return [group_rows(summary, [metric]) for metric in shown]


def _details(summary: Summary) -> Table:
    table = grid(1)
    for label, text in detail_rows(summary):
        style = "yellow" if label == "Errors" else ""
        table.add_row(Text(label, style or "dim"), Text(text, style))
    return table


def _heading(grade: Grade) -> Text:
    heading = Text.assemble((f"Task {one_line(grade.task.name)}", "bold"), "  ")
    if (word := outcome_word(grade)) != "scored":
        heading.append(f"{word.upper()}  ", f"bold {_MARKS[grade.passed][2]}")
    heading.append(f"score {span(grade.bounds)}" if has_score(grade) else "no score")
    if expected := expectation(grade):
        heading.append(f"  {expected}", "dim")
    if grade.task.is_empty:
        heading.append("  (empty answer, so nothing was judged)", "dim")
    return heading


def _criteria(grade: Grade, *, ascii_only: bool) -> Table:
    with_ids = all(len(criterion.id) <= _LONGEST_ID for criterion in grade.task.rubric)
    table = grid(2 if with_ids else 1)
    section: tuple[str, ...] = ()
    for criterion, verdict in zip(grade.task.rubric, grade.verdicts, strict=True):
        mark, ascii_mark, colour = _MARKS[satisfied(criterion, verdict)]
        status = f"  {ascii_mark if ascii_only else mark} {status_word(criterion, verdict)}"
        if verdict.status == "not_applicable":
            status, colour = "  - n/a", "dim"
        cells = [Text(f"{status:<13}", colour)]
        if with_ids:
            cells.append(Text(one_line(criterion.id), "dim"))
        if criterion.path != section:
            section = criterion.path
            table.add_row(*(Text() for _ in cells), Text(plain(" > ".join(section)), "bold"))
        lines = [_statement(criterion), *_explanation(criterion, verdict)]
        table.add_row(*cells, Text("\n").join(lines))
    return table


def _statement(criterion: Criterion) -> Text:
    statement = Text.assemble(
        ("Penalty: " if criterion.weight < 0 else "", "magenta"), plain(criterion.text)
    )
    traits = [f"weight {criterion.weight:.4g}"] if criterion.weight != 1 else []
    traits += [] if criterion.required else ["optional"]
    traits += [f"when: {one_line(criterion.when)}"] if criterion.when else []
    return statement.append(f" ({', '.join(traits)})", "dim") if traits else statement


def _explanation(criterion: Criterion, verdict: Verdict) -> Iterator[Text]:
    if verdict.error:
        yield Text(plain(f"{verdict.error.kind}: {verdict.error.message}"), "yellow")
    if verdict.value is not None and (verdict.level or 0 < verdict.value < 1):
        level = f"Level {one_line(verdict.level)}, value" if verdict.level else "Value"
        yield Text(f"{level} {verdict.value:.3g}", "dim")
    if verdict.probability is not None:
        yield Text(probability_words(criterion, verdict.probability), "dim")
    if verdict.reason:
        label = "Reason (written afterwards)" if verdict.post_hoc else "Reason"
        yield Text(f"{label}: {plain(verdict.reason.strip())}", "dim")
    for evidence in verdict.evidence:
        source = f" from {one_line(place)}" if (place := source_of(evidence)) else ""
        yield Text(f'Quote{source}: "{plain(evidence.quote)}"', "dim")


def print_corrected(corrected: "Corrected", metrics: Sequence[str]) -> None:
    rows = [["", "Corrected", "95% interval", "Labels alone", "95% interval"]]
    for metric in metrics:
        figure: CorrectedFigure | None = getattr(corrected, metric)
        if figure:
            alone = figure.labels_alone
            ranges = figure.bounds, figure.ci95, alone.bounds, alone.ci95
            rows.append([LABELS[metric], *(span(each, metric) for each in ranges)])
    share = f"{corrected.labelled_tasks:,} of {counted(corrected.tasks, 'task')}"
    caveat = "" if corrected.random_sample else " (not known to be random)"
    out = page()
    out.line()
    heading = f"What people would have given, from labels on {share}{caveat}"
    out.print(heading, style="bold", soft_wrap=True)
    show_figures(out, rows)
