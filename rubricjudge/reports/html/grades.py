"""The page of a grades file: its figures, what fails most, and every task."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from math import floor
from typing import Any

from rubricjudge.display.text import counted, dollars, number
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.grade import Grade, has_score, outcome_word
from rubricjudge.reports.cautions import mixing_warnings
from rubricjudge.reports.html.groups import group_table, summaries
from rubricjudge.reports.html.page import render_page
from rubricjudge.reports.html.parts import Row, Table, Tile, figure_tile, listing, percent
from rubricjudge.reports.html.tasks import TASK_FILES, TaskView, only_failure
from rubricjudge.scoring.rules import satisfied
from rubricjudge.scoring.summary import Summary, detail_rows, has_figures, label, metrics, notes

_MOST_ROWS = 10
_TENTHS = [f"{tenth / 10:g}" for tenth in range(11)]
_NEGATIVE, _UNKNOWN, _NONE = "< 0", "unknown", "n/a"


def grades_page(grades: Sequence[Grade], source: str, by: str | None = None) -> bytes:
    summary, *by_other_fields = summaries(grades, by)
    view = TaskView()
    links = [view.add(grade) for grade in grades]
    judges = dict.fromkeys(str(grade.judge["model"]) for grade in grades if "model" in grade.judge)
    # In this order, which numbers the links: see `TaskView.reserve`.
    first_groups = group_table(summary, grades, view)
    histogram = _histogram(grades, view)
    criteria = _failures("Criteria", "Criterion", grades, view, lambda each: [_worded(each)])
    tags = _failures("Tags", "Tag", grades, view, lambda each: sorted(set(each.tags)))
    groups = [first_groups, *(group_table(each, grades, view) for each in by_other_fields)]
    return render_page(
        "report",
        kind="grades",
        title="Grades",
        about=f"{source}, judged by {', '.join(judges)}" if judges else source,
        tiles=_tiles(summary, grades),
        notes=list(notes(summary)),
        warnings=_warnings(summary, grades),
        groups=[table for table in groups if table],
        histogram=histogram,
        tables=[
            listing("Errors and cost", detail_rows(summary)),
            criteria,
            _one_short(grades, links),
            tags,
        ],
        data=view.data(),
        texts=view.texts,
        extra=TASK_FILES,
        has_tasks=True,
    )


def _tiles(summary: Summary, grades: Sequence[Grade]) -> list[Tile]:
    outcomes = Counter(map(outcome_word, grades))
    split = ", ".join(f"{count:,} {word}" for word, count in outcomes.most_common())
    usage, shown = summary.usage, metrics(summary) if has_figures(summary) else []
    cost = "unknown" if usage.cost is None else dollars(usage.cost)
    return [
        *(figure_tile(label(summary, m), getattr(summary, m), m) for m in shown),
        Tile("Tasks", f"{summary.tasks:,}", split),
        Tile("Cost", cost, counted(usage.calls, "model call")),
    ]


def _warnings(summary: Summary, grades: Sequence[Grade]) -> list[str]:
    errors = summary.verdicts["error"]
    failed = [f"{counted(errors, 'verdict')} failed; Errors and cost says why."] if errors else []
    return [*failed, *mixing_warnings(grades)]


def _histogram(grades: Sequence[Grade], view: TaskView) -> list[dict[str, Any]]:
    bins: dict[str, list[int]] = {name: [] for name in (_NEGATIVE, *_TENTHS, _UNKNOWN, _NONE)}
    for position, grade in enumerate(grades):
        bins[_bin(grade.score) if has_score(grade) else _NONE].append(position)
    tallest = max(map(len, bins.values()))
    meanings = {f"{n / 10:g}": f"{n / 10:g} to under {(n + 1) / 10:g}" for n in range(10)}
    return [
        {
            "label": name,
            "meaning": f"Score {meanings.get(name, name)}",
            "count": len(members),
            "height": percent(len(members), tallest),
            "tone": {_NEGATIVE: "bad", _UNKNOWN: "unknown", _NONE: "faint"}.get(name, "plain"),
            "link": members and view.select("Score", meanings.get(name, name), members),
        }
        for name, members in bins.items()
        if members or name in _TENTHS
    ]


def _bin(score: float | None) -> str:
    if score is None:
        return _UNKNOWN
    return _NEGATIVE if score < 0 else _TENTHS[min(10, floor(round(score * 10, 9)))]


def _worded(criterion: Criterion) -> str:
    return f"Penalty: {criterion.text}" if criterion.weight < 0 else criterion.text


def _failures(
    title: str,
    noun: str,
    grades: Sequence[Grade],
    view: TaskView,
    names_of: Callable[[Criterion], Iterable[str]],
) -> Table:
    """It leaves out what only one task has, which could say no more than "1 of 1"."""
    failed: defaultdict[str, list[int]] = defaultdict(list)
    known: defaultdict[str, list[str]] = defaultdict(list)
    for position, grade in enumerate(grades):
        for criterion, verdict in zip(grade.task.rubric, grade.verdicts, strict=True):
            held = None if verdict.status == "not_applicable" else satisfied(criterion, verdict)
            for name in () if held is None else names_of(criterion):
                known[name].append(grade.id)
                if not held:
                    failed[name].append(position)
    kind = f"Fails the {noun.lower()}"
    worst = sorted(failed, key=lambda name: (-len(failed[name]), len(known[name])))
    for name in worst[:_MOST_ROWS]:
        view.reserve(kind, name, failed[name])
    worst = [name for name in worst if len(set(known[name])) > 1]
    rows = []
    for name in worst[:_MOST_ROWS]:
        count, of = len(failed[name]), len(known[name])
        cells = [name, f"{count:,} of {of:,}", number(count / of, "pass_rate")]
        bars = [("bad", percent(count, len(failed[worst[0]])))]
        rows.append(Row(cells, bars=bars, link=view.select(kind, name, failed[name])))
    note = "Of the known verdicts. An incurred penalty is a failure."
    note += f" {len(worst) - len(rows):,} more fail." if len(worst) > len(rows) else ""
    if alone := len(failed) - len(worst):
        note += f" Left out: {alone:,} that only one task has."
    return Table(f"{title} that fail most", [noun, "Failed", "Share"], rows, ("", ""), note)


def _one_short(grades: Sequence[Grade], links: Sequence[str]) -> Table:
    rows = [
        Row([grade.task.name, _worded(criterion)], link=link)
        for grade, link in zip(grades, links, strict=True)
        if (criterion := only_failure(grade))
    ]
    title = f"{counted(len(rows), 'task')} one criterion short of passing"
    note = "The Tasks view can list them all." if len(rows) > _MOST_ROWS else ""
    return Table(title, rows=rows[:_MOST_ROWS], note=note)
