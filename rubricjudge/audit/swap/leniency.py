"""Which of two judges is kinder to the responses, overall and where."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

from rubricjudge.audit.labels.values import squeezed
from rubricjudge.audit.stats.estimates import Estimate, as_fields
from rubricjudge.audit.swap.pairs import Matched, Settled
from rubricjudge.audit.swap.results import Place, PlaceKind
from rubricjudge.model.task import Task
from rubricjudge.scoring.comparison.paired import (
    LEVEL,
    Gap,
    could_differ,
    grouped,
    p_value,
    paired_figure,
)
from rubricjudge.scoring.grouping import NO_GROUP, criterion_names, group_names
from rubricjudge.scoring.holm import holm


def gaps_of(pairs: Sequence[Settled]) -> list[Gap]:
    return [Gap(pair.unit, (pair.kindness, pair.kindness)) for pair in pairs]


def mean_gap(gaps: Sequence[Gap]) -> Estimate:
    if not gaps:
        return Estimate(why_not="only conditions were compared")
    figure = paired_figure(gaps)
    return Estimate(figure.value, figure.ci95)


def can_tell(gaps: Sequence[Gap]) -> bool:
    groups = grouped(gaps)
    return len(groups) > 1 and could_differ(groups)


def places(matched: Matched, by: str | None) -> list[Place]:
    """Criteria, tags and values of `by` are one family of tests.

    Those that could never be significant stay out of it, or a rubric for each task would drown
    the rest.
    """
    found: defaultdict[tuple[PlaceKind, str], list[Gap]] = defaultdict(list)
    for pair, gap in zip(matched.directed, gaps_of(matched.directed), strict=True):
        task = matched.grades[pair.key[:2]][0].task
        for kind, name in _places_of(pair, task, by):
            # Where each value is one whole group, its tasks are what varies.
            is_one_group = kind == "by" and by == "group"
            found[kind, name].append(gap._replace(unit=task.id) if is_one_group else gap)
    tests = {place: p_value(grouped(gaps)) for place, gaps in found.items() if can_tell(gaps)}
    adjusted = dict(zip(tests, holm(list(tests.values())), strict=True))
    listed = [
        _place(*place, gaps, adjusted.get(place))
        for place, gaps in found.items()
        if place in tests or place[0] == "by"
    ]
    return sorted(listed, key=lambda each: (not each.clear, -abs(each.leniency), each.name))


def _places_of(pair: Settled, task: Task, by: str | None) -> Iterator[tuple[PlaceKind, str]]:
    yield "criterion", squeezed(pair.criterion.text)
    if by != "tag":
        yield from (("tag", tag) for tag in set(pair.criterion.tags))
    if by is not None:
        names = criterion_names(pair.criterion, by) or group_names(task, by) or {NO_GROUP}
        yield from (("by", name) for name in names)


def _place(kind: PlaceKind, name: str, gaps: Sequence[Gap], p: float | None) -> Place:
    return Place(
        kind=kind,
        name=name,
        pairs=len(gaps),
        agreement=fmean(gap.bounds[0] == 0 for gap in gaps),
        p_value=p,
        clear=p is not None and p <= LEVEL,
        **as_fields({"leniency": mean_gap(gaps)}),
    )
