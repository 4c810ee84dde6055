"""A run's value on each shared task, weighted so that their mean follows the scoring rule."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from math import fsum
from typing import NamedTuple

from rubricjudge.model.base import brief
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Scoring
from rubricjudge.scoring.attempts import samples_needed
from rubricjudge.scoring.comparison.aggregation import Value, value_of
from rubricjudge.scoring.comparison.ranking.entrant import Entrant
from rubricjudge.scoring.comparison.ranking.matching import Shared
from rubricjudge.scoring.figures import Mean
from rubricjudge.scoring.rules import Bounds


class Member(NamedTuple):
    """A task in a category. With a `part`, only its criteria of that name are."""

    task: Shared
    part: str | None = None


# One run's values.
Column = dict[Shared, Value]


def columns_of(
    runs: Sequence[Entrant], members: Sequence[Member], metric: str, rule: Scoring
) -> list[Column]:
    """A column for each run, of the members that have this figure in every run."""
    columns: list[Column] = [{} for _ in runs]
    for task, part in members:
        found = [
            _value(run, id, part, metric, rule) for run, id in zip(runs, task.ids, strict=True)
        ]
        if all(found):
            for column, value in zip(columns, filter(None, found), strict=True):
                column[task] = value
    # As in a summary, a tag that only ever marks penalties is scored on those.
    if metric == "score" and not columns[0]:
        return columns_of(runs, members, "penalty_score", rule)
    return columns


def mean_of_groups(groups: Sequence[Column]) -> Column:
    """One column, in which each group has the same total weight."""
    terms: defaultdict[Shared, list[Value]] = defaultdict(list)
    for group in groups:
        for task, value in group.items():
            terms[task].append(value._replace(weight=1 / len(group)))
    return {task: _merged(values) for task, values in terms.items()}


def mean_of(column: Column) -> Mean:
    mean = Mean()
    for task, value in column.items():
        mean.add(task.unit, value.bounds, weight=value.weight)
    return mean


def unit_sums(values: Sequence[tuple[str, Value]], sizes: Mapping[str, int]) -> list[Bounds]:
    """Each unit's sum, scaled so that the total over the number of tasks is the weighted mean."""
    scale = sum(sizes.values()) / fsum(value.weight for _, value in values)
    lows, highs = dict.fromkeys(sizes, 0.0), dict.fromkeys(sizes, 0.0)
    for unit, ((low, high), weight) in values:
        lows[unit] += low * weight * scale
        highs[unit] += high * weight * scale
    return list(zip(lows.values(), highs.values(), strict=True))


def unit_sizes(column: Column) -> Counter[str]:
    return Counter(task.unit for task in column)


def _value(run: Entrant, id: str, part: str | None, metric: str, rule: Scoring) -> Value | None:
    entry = run.entries[id]
    average = (entry.whole if part is None else entry.parts.get(part, {})).get(metric)
    if average is None:
        return None
    if metric == "pass_rate" and (k := samples_needed(rule.passing)) > len(entry.samples):
        raise InputError(
            f"{rule.passing} needs {k} samples of each id, and {brief(id)} has "
            f"{len(entry.samples)} in {brief(run.name)}; generate more with --samples {k}, or "
            "rank with --metric score"
        )
    return value_of(average, metric, rule)


def _merged(values: Sequence[Value]) -> Value:
    weight = fsum(value.weight for value in values)
    low, high = (fsum(v.bounds[end] * v.weight for v in values) / weight for end in (0, 1))
    return Value((low, high), weight)
