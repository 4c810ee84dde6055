"""The page of a grades file: its figures, what fails most, and every task."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from math import floor
from typing import Any

from rubricjudge.display.text import counted, dollars, number
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.grade import Grade, has_score, outcome_word
from rubricjudge.reports.html.page import render_page
from rubricjudge.reports.html.parts import (
    KEY,
    Row,
    Scale,
    Table,
    Tile,
    figure_tile,
    listing,
    percent,
)
from rubricjudge.reports.html.tasks import TaskView, only_failure
from rubricjudge.scoring.grouping import NO_GROUP, criteria_by, group_names, telling_keys
from rubricjudge.scoring.rules import satisfied
from rubricjudge.scoring.summary import (
    Summary,
    detail_rows,
    group_rows,
    has_figures,
    label,
    metrics,
    notes,
)
from rubricjudge.scoring.tally import summarize

_MOST_ROWS = 10
_TENTHS = [f"{tenth / 10:g}" for tenth in range(11)]
_NEGATIVE, _UNKNOWN, _NONE = "< 0", "unknown", "n/a"


def grades_page(grades: Sequence[Grade], source: str, by: str | None = None) -> bytes:
    summary = summarize(grades, by=by or _telling_key(grades))
    view = TaskView()
    links = [view.add(grade) for grade in grades]
    judges = dict.fromkeys(str(grade.judge["model"]) for grade in grades if "model" in grade.judge)
    return render_page(
        "report",
        kind="grades",
        title="Grades",
        about=f"{source}, judged by {', '.join(judges)}" if judges else source,
        tiles=_tiles(summary, grades),
        notes=list(notes(summary)),
        warnings=_warnings(summary, grades),
        groups=_groups(summary, grades, view),
        histogram=_histogram(grades, view),
        tables=[
            listing("Errors and cost", detail_rows(summary)),
            _failures("Criteria", "Criterion", grades, view, lambda each: [_worded(each)]),
            _one_short(grades, links),
            _failures("Tags", "Tag", grades, view, lambda each: sorted(set(each.tags))),
        ],
        data=view.data(),
        texts=view.texts,
        has_tasks=True,
    )


def _telling_key(grades: Sequence[Grade]) -> str | None:
    """The key that splits the grades into the fewest groups. None if they name their own key."""
    if any(grade.scoring.by for grade in grades):
        return None
    return next(iter(telling_keys([grade.task for grade in grades])), None)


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
    warnings = []
    if errors := summary.verdicts["error"]:
        warnings.append(f"{counted(errors, 'verdict')} failed; Errors and cost says why.")
    if repeats := len(grades) - len({grade.task.name for grade in grades}):
        lines = counted(repeats, "line")
        warnings.append(f"Some tasks were graded more than once ({lines} extra); all are counted.")
    if len(judges := {json.dumps(each.judge, sort_keys=True, default=str) for each in grades}) > 1:
        warnings.append(f"The figures mix the grades of {len(judges):,} judges or settings.")
    return warnings


def _groups(summary: Summary, grades: Sequence[Grade], view: TaskView) -> Table | None:
    by, metric = summary.by, summary.headline
    if by is None:
        return None
    members = defaultdict(list)
    for position, grade in enumerate(grades):
        names = criteria_by(grade, by) or (by != "tag" and group_names(grade.task, by))
        for name in names or [NO_GROUP]:
            members[name].append(position)
    scale = Scale.holding(getattr(group, metric) for group in summary.groups.values())
    header, *cells = group_rows(summary, [metric])
    rows = [
        Row(row, scale.dot(getattr(group, metric)), link=view.select(by, name, members[name]))
        for row, (name, group) in zip(cells, summary.groups.items(), strict=True)
    ]
    axis = number(scale.low, metric), number(scale.high, metric)
    return Table(f"{label(summary, metric)} by group", header, rows, axis, KEY)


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
    failed: defaultdict[str, list[int]] = defaultdict(list)
    known: Counter[str] = Counter()
    for position, grade in enumerate(grades):
        for criterion, verdict in zip(grade.task.rubric, grade.verdicts, strict=True):
            held = None if verdict.status == "not_applicable" else satisfied(criterion, verdict)
            for name in () if held is None else names_of(criterion):
                known[name] += 1
                if not held:
                    failed[name].append(position)
    worst = sorted(failed, key=lambda name: (-len(failed[name]), known[name]))[:_MOST_ROWS]
    rows = []
    for name in worst:
        count = len(failed[name])
        share = number(count / known[name], "pass_rate")
        bars = [("bad", percent(count, len(failed[worst[0]])))]
        link = view.select(f"Fails the {noun.lower()}", name, failed[name])
        rows.append(Row([name, f"{count:,} of {known[name]:,}", share], bars=bars, link=link))
    note = "Of the known verdicts. An incurred penalty is a failure."
    note += f" {len(failed) - len(worst):,} more fail." if len(failed) > len(worst) else ""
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
