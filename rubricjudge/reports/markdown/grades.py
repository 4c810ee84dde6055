"""Grades as Markdown: the gates, the figures, the criteria that fail most, and the worst tasks."""

from collections.abc import Sequence

from rubricjudge.display.text import counted, span
from rubricjudge.model.grade import Grade, Scoring, can_pass
from rubricjudge.model.verdict import NOT_CACHED
from rubricjudge.reports.cautions import mixing_warnings
from rubricjudge.reports.markdown.document import Document, inline, line
from rubricjudge.reports.shortfalls import EMPTY_ANSWER, score_words, shortfalls
from rubricjudge.scoring.gates import MISSES_OUTWEIGH_GATES, falls_short
from rubricjudge.scoring.rows import CriterionRows
from rubricjudge.scoring.summary import (
    GateResult,
    Summary,
    detail_rows,
    figure_rows,
    group_metrics,
    group_rows,
    has_criterion_rows,
    notes,
)

_MOST_CRITERIA, _MOST_TASKS, _MOST_SHORTFALLS, _MOST_NAMED = 10, 20, 5, 5
_LONGEST_TITLE, _LONGEST_REASON = 200, 400
_WORST_FIRST = ("failed", "unsettled", "passed")


def grades_markdown(summary: Summary, name: str, grades: Sequence[Grade] = ()) -> bytes:
    """Without the `grades` behind the summary, it names no criteria or tasks."""
    out = Document()
    out.heading(f"Grades: {name}" if name else "Grades", 2)
    gates = sorted(summary.gates, key=lambda gate: _WORST_FIRST.index(gate.outcome))
    behind = [_tasks_behind(gate, grades) for gate in gates]
    if gates and NOT_CACHED in summary.errors:
        out.paragraph(f"Incomplete: {MISSES_OUTWEIGH_GATES}.", bold=True)
    out.items([*map(_gate_item, gates, behind)], "gate")
    _add_summary(out, summary, [f"Warning: {each}" for each in mixing_warnings(grades)])
    if not has_criterion_rows(summary):
        _add_worst_criteria(out, grades)
    _add_tasks(out, grades, {id(grade) for each in behind for grade in each[:_MOST_NAMED]})
    return out.encode()


def _tasks_behind(gate: GateResult, grades: Sequence[Grade]) -> list[Grade]:
    if gate.outcome != "failed" or not gate.aim:
        return []
    return [grade for grade in grades if falls_short(grade, gate.aim, gate.metric)]


def _gate_item(gate: GateResult, tasks: list[Grade]) -> str:
    item = f"- **Gate {gate.outcome}:** {inline(gate.reason)}"
    if not tasks:
        return item
    named = ", ".join(inline(each.task.name, _LONGEST_TITLE) for each in tasks[:_MOST_NAMED])
    more = f" and {len(tasks) - _MOST_NAMED:,} more" if tasks[_MOST_NAMED:] else ""
    return f"{item}\n  - {counted(len(tasks), 'task')} fell short: {named}{more}"


def _add_summary(out: Document, summary: Summary, warnings: list[str]) -> None:
    for position, (label, value, interval) in enumerate(figure_rows(summary)):
        out.paragraph(f"{label} {value} ({interval})", bold=not position)
    facts = [f"{label}: {text}" for label, text in detail_rows(summary)]
    out.bullets([*warnings, *facts, *notes(summary)], "note")
    if summary.groups:
        out.heading(f"By {summary.by}")
        out.table(group_rows(summary, group_metrics(summary)))


def _add_worst_criteria(out: Document, grades: Sequence[Grade]) -> None:
    """A criterion of one task has no rate worth showing, and is listed under that task."""
    criteria, rule = CriterionRows(), Scoring()
    for grade in grades:
        criteria.add(grade, rule)
    failing = [
        (title, group.pass_rate_tasks, group.pass_rate)
        for title, group in criteria.summaries(rule).items()
        if group.pass_rate and group.pass_rate.bounds[1] < 1
    ]
    rows = [
        [title, f"{tasks:,}", span(figure.bounds, "pass_rate"), span(figure.ci95, "pass_rate")]
        for title, tasks, figure in failing
        if tasks > 1
    ]
    if rows:
        out.heading("Criteria that fail most")
        header = ["Criterion", "Tasks", "Met or avoided", "95% interval"]
        out.table([header, *rows[:_MOST_CRITERIA]], "row", len(rows))
        if alone := len(failing) - len(rows):
            out.paragraph(f"Failing criteria that only one task has aren't ranked: {alone:,}.")


def _add_tasks(out: Document, grades: Sequence[Grade], named: set[int]) -> None:
    """The grades that a gate `named` come first. They go by identity, as two may share a name."""
    for words, members in _by_outcome(grades, named).items():
        if members:
            out.heading(f"{counted(len(members), 'task')} {words}")
            members.sort(key=lambda grade: (id(grade) not in named, grade.bounds[::-1]))
            out.items([*map(_task_item, members[:_MOST_TASKS])], "task", len(members))


def _by_outcome(grades: Sequence[Grade], named: set[int]) -> dict[str, list[Grade]]:
    """The tasks to list. One with no required criterion can't fail, but it can fall short."""
    undecided = [grade for grade in grades if grade.passed is None]
    return {
        "failed": [grade for grade in grades if grade.passed is False],
        "unsettled": [grade for grade in undecided if can_pass(grade)],
        "short of full marks": [g for g in undecided if not can_pass(g) and shortfalls(g)],
        "named above passed, but fell short of a gate": [
            grade for grade in grades if grade.passed and id(grade) in named
        ],
    }


def _task_item(grade: Grade) -> str:
    lines = [f"- **Task {inline(grade.task.name, _LONGEST_TITLE)}** ({score_words(grade)})"]
    lines += [f"  - {EMPTY_ANSWER}"] if grade.task.is_empty else []
    found = shortfalls(grade)
    for each in found[:_MOST_SHORTFALLS]:
        lines.append(f"  - **{each.status}:** {inline(each.title, _LONGEST_TITLE)}")
        lines += [f"    - {line(each.reason, _LONGEST_REASON)}"] if each.reason else []
    if rest := found[_MOST_SHORTFALLS:]:
        lines.append(f"  - *Left out for length: {counted(len(rest), 'criterion', 'criteria')}.*")
    return "\n".join(lines)
