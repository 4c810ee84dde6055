"""The figures of a grades page by group, for each field that a reader might choose."""

from collections import defaultdict
from collections.abc import Sequence
from math import inf

from rubricjudge.display.text import counted, number
from rubricjudge.model.grade import Grade
from rubricjudge.reports.html.parts import KEY, Row, Scale, Table
from rubricjudge.reports.html.tasks import TaskView
from rubricjudge.scoring.figures import Figure
from rubricjudge.scoring.grouping import CRITERION, NO_GROUP, criteria_by, group_names, telling_keys
from rubricjudge.scoring.summary import Summary, group_rows
from rubricjudge.scoring.tally import summarize

_MOST_FIELDS = 12  # each takes a pass over the grades
_MOST_ROWS = 200


def summaries(grades: Sequence[Grade], by: str | None) -> list[Summary]:
    """A summary for each field. The first is by `by`, the grades' own key, or the fewest groups."""
    fields = telling_keys([grade.task for grade in grades])[:_MOST_FIELDS]
    has_own_key = any(grade.scoring.by for grade in grades)
    first = summarize(grades, by=by or (fields[0] if fields and not has_own_key else None))
    if any(criterion.tags for grade in grades for criterion in grade.task.rubric):
        fields.append("tag")
    return [first, *(summarize(grades, by=field) for field in fields if field != first.by)]


def group_table(summary: Summary, grades: Sequence[Grade], view: TaskView) -> Table | None:
    """Worst first."""
    if (by := summary.by) is None:
        return None
    metric, members = _metric(summary), _members(grades, by)
    figures = {name: getattr(group, metric) for name, group in summary.groups.items()}
    for name in figures:
        view.reserve(by, name, members[name])
    scale = Scale.holding(figures.values())
    header, *cells = group_rows(summary, [metric])
    worst = sorted(zip(figures, cells, strict=True), key=lambda row: _standing(figures[row[0]]))
    rows = [
        Row(row, scale.dot(figures[name]), link=view.select(by, name, members[name]))
        for name, row in worst[:_MOST_ROWS]
    ]
    more = f" The table leaves out the best {counted(len(worst) - len(rows), 'group')}."
    axis = number(scale.low, metric), number(scale.high, metric)
    return Table("", header, rows, axis, KEY + more * (len(worst) > len(rows)))


def _metric(summary: Summary) -> str:
    """How often a criterion holds says more than its score, which for a penalty is below 0."""
    has_rates = any(group.pass_rate for group in summary.groups.values())
    return "pass_rate" if summary.by == CRITERION and has_rates else summary.headline


def _members(grades: Sequence[Grade], by: str) -> dict[str, list[int]]:
    members = defaultdict(list)
    for position, grade in enumerate(grades):
        names = criteria_by(grade, by) or (by != "tag" and group_names(grade.task, by))
        for name in names or [NO_GROUP]:
            members[name].append(position)
    return members


def _standing(figure: Figure | None) -> tuple[float, ...]:
    """The upper bound leads, so that sure failures come before what errors leave open."""
    return figure.bounds[::-1] if figure else (inf,)
