"""Which of two judges is kinder to the responses, overall and where."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal

from rubricjudge.audit.labels.values import squeezed
from rubricjudge.audit.swap.chance import FEWEST_GROUPS, holm, is_clear
from rubricjudge.audit.swap.pairs import Matched, Settled
from rubricjudge.audit.swap.results import Leniency
from rubricjudge.model.grade import Grade
from rubricjudge.scoring.comparison.paired import Gap, grouped, p_value, paired_figure
from rubricjudge.scoring.grouping import NO_GROUP, criteria_by, group_names

Place = tuple[Literal["all", "criterion", "tag", "by"], str]

_FEWEST_PAIRS = 5  # with fewer, a place adds nothing to the list of disagreements


def overall(matched: Matched) -> Leniency | None:
    pairs = _with_a_direction(matched)
    return _leniency(("all", ""), pairs, _tested(pairs)) if pairs else None


def places(matched: Matched, by: str | None) -> tuple[list[Leniency], int]:
    """The places with enough pairs to list, and the number that have too few groups to test.

    Criteria, tags and values of `by` are one family of tests. Leaving out those that could never
    be significant keeps a rubric for each task from drowning the rest.
    """
    found: defaultdict[Place, list[Settled]] = defaultdict(list)
    values = {key: _values(grade, by) for key, (grade, _) in matched.grades.items()}
    for pair in _with_a_direction(matched):
        for place in _places_of(pair, values[pair.key[:2]]):
            found[place].append(pair)
    tests = {place: p for place, pairs in found.items() if (p := _tested(pairs)) is not None}
    adjusted = dict(zip(tests, holm(list(tests.values())), strict=True))
    listed = [
        _leniency(place, pairs, adjusted.get(place))
        for place, pairs in found.items()
        if len(pairs) >= _FEWEST_PAIRS
    ]
    listed.sort(key=lambda each: (not each.clear, -abs(each.gap.bounds[0]), each.kind, each.name))
    return listed, len(found) - len(tests)


def _with_a_direction(matched: Matched) -> list[Settled]:
    """That a condition holds is neither kind nor harsh."""
    return [pair for pair in matched.settled if not pair.is_condition]


def _values(grade: Grade, by: str | None) -> dict[str, set[str]]:
    """Each criterion's values of `by`, by its id: its own, or else its task's."""
    if by is None or by == "tag":
        return {}
    values: dict[str, set[str]] = {criterion.id: set() for criterion in grade.task.rubric}
    if parts := criteria_by(grade, by):
        for name, part in parts.items():
            for criterion, _ in part:
                values[criterion.id].add(name)
        return values
    return dict.fromkeys(values, group_names(grade.task, by) or {NO_GROUP})


def _places_of(pair: Settled, values: dict[str, set[str]]) -> Iterator[Place]:
    yield "criterion", squeezed(pair.criterion.text)
    yield from (("tag", tag) for tag in set(pair.criterion.tags))
    yield from (("by", name) for name in values.get(pair.key[2], ()))


def _gaps(pairs: Sequence[Settled]) -> list[Gap]:
    return [Gap(pair.unit, (pair.kindness, pair.kindness)) for pair in pairs]


def _tested(pairs: Sequence[Settled]) -> float | None:
    groups = grouped(_gaps(pairs))
    return p_value(groups) if len(groups) >= FEWEST_GROUPS else None


def _leniency(place: Place, pairs: Sequence[Settled], p: float | None) -> Leniency:
    gap = paired_figure(_gaps(pairs))
    kinder = sum(pair.kindness > 0 for pair in pairs)
    harsher = sum(pair.kindness < 0 for pair in pairs)
    return Leniency(
        kind=place[0],
        name=place[1],
        pairs=len(pairs),
        agreement=(len(pairs) - kinder - harsher) / len(pairs),
        kinder=kinder,
        harsher=harsher,
        gap=gap,
        p_value=p,
        clear=is_clear(gap, p),
    )
