"""Agreement on the exact level of graded criteria, where met or not sees only the top level."""

from collections import defaultdict
from typing import TypeVar

import numpy as np

from rubricjudge.audit.breakdowns import Slice
from rubricjudge.audit.labels.values import squeezed
from rubricjudge.audit.results import JudgeAudit
from rubricjudge.audit.stats.estimates import Estimate, summed
from rubricjudge.audit.stats.judges import Comparison
from rubricjudge.scoring.figures import mean_figure

_Found = TypeVar("_Found", JudgeAudit, Slice)


def with_levels(found: JudgeAudit, ours: Comparison) -> JudgeAudit:
    """Fill in `same_level`, overall and on each graded criterion."""
    graded = _graded_rows(ours)
    slices = [
        _with(each, _same_level(ours, graded[each.name])) if each.name in graded else each
        for each in found.by_criterion
    ]
    overall = _same_level(ours, [row for rows in graded.values() for row in rows])
    return _with(found, overall).model_copy(update={"by_criterion": slices})


def _graded_rows(ours: Comparison) -> dict[str, list[int]]:
    """The settled pairs of each graded criterion, by its text."""
    people, rows, graded = ours.people, defaultdict(list), set()
    for row in np.flatnonzero(ours.settled).tolist():
        criterion = people.criteria[row]
        rows[text := squeezed(criterion.text)].append(row)
        # A table doesn't say which criteria have levels, but a value between 0 and 1 shows one.
        values = ours.values[row], *(value for _, value in people.votes[row])
        if criterion.levels or (people.entries[row].task is None and any(x % 1 for x in values)):
            graded.add(text)
    return {text: rows[text] for text in rows if text in graded}


def _same_level(ours: Comparison, rows: list[int]) -> Estimate:
    """The mean share of a pair's labels that the verdict equals, so raters' ties still count."""
    if not rows:
        return Estimate(why_not="no graded criterion was compared")
    votes = ours.people.votes
    shares = [
        (1, sum(value == ours.values[row] for _, value in votes[row]) / len(votes[row]))
        for row in rows
    ]
    sums = summed(np.array(shares), ours.people.groups[rows]).tolist()
    figure = mean_figure([(int(size), same, same) for size, same in sums], 0, 1)
    return Estimate(figure.value, figure.ci95)


def _with(found: _Found, figure: Estimate) -> _Found:
    why_not = {"same_level": figure.why_not} if figure.value is None else {}
    return found.model_copy(
        update={
            "same_level": figure.value,
            "ci95": found.ci95 | {"same_level": figure.ci95},
            "undefined": found.undefined | why_not,
        }
    )
