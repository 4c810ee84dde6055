"""How a summary's figures would move, under whatever rule the grades were scored by."""

from collections.abc import Iterator
from math import fsum

from rubricjudge.audit.swap.pairs import Matched
from rubricjudge.audit.swap.results import Shift
from rubricjudge.model.base import located
from rubricjudge.scoring.comparison.paired import Gap, paired_figure
from rubricjudge.scoring.comparison.results import Metric
from rubricjudge.scoring.figures import Mean
from rubricjudge.scoring.tally import Tally

_ABSENT = (0.0, 0.0, 0.0)


def shifts(matched: Matched) -> list[Shift]:
    """The figures that both judges give, with the baseline's headline first."""
    tallies, summaries = (Tally(), Tally()), []
    for side, judge in enumerate((matched.before, matched.after)):
        for grades in matched.grades.values():
            tallies[side].add(grades[side])
        with located(judge.path or judge.name):
            summaries.append(tallies[side].summary())
    metrics: list[Metric] = ["pass_rate", "score"]
    found = []
    for metric in sorted(metrics, key=lambda each: each != summaries[0].headline):
        means = [tally.mean(metric) for tally in tallies]
        if all(mean.count for mean in means):
            before, after = (getattr(summary, metric) for summary in summaries)
            change = paired_figure(list(_gaps(*means)))
            found.append(Shift(metric=metric, before=before, after=after, change=change))
    return found


def _gaps(a: Mean, b: Mean) -> Iterator[Gap]:
    """Paired gaps whose plain mean is B's mean minus A's.

    Where every task counts equally on both sides, a group's gaps add up to its tasks' own.
    Otherwise, as when criteria are pooled or only one judge finds that a task applies, they add up
    to its influence on the two weighted means (Taylor linearisation), which has the right variance.
    """
    ours, theirs, tasks = a.shares(), b.shares(), max(a.count, b.count)
    units = sorted(ours.keys() | theirs.keys())
    sides = [(ours.get(unit, _ABSENT), theirs.get(unit, _ABSENT)) for unit in units]
    counts = [max(1, round(tasks * (old[0] + new[0]) / 2)) for old, new in sides]
    whole = sum(counts)

    def gaps(end_of_a: int, end_of_b: int) -> Iterator[float]:
        was, now = fsum(old[end_of_a] for old, _ in sides), fsum(new[end_of_b] for _, new in sides)
        for (old, new), count in zip(sides, counts, strict=True):
            pull = (new[end_of_b] - new[0] * now) - (old[end_of_a] - old[0] * was)
            # Rounded, so that a group with no gap has exactly none.
            yield round(whole * pull / count + now - was, 12)

    for unit, count, low, high in zip(units, counts, gaps(2, 1), gaps(1, 2), strict=True):
        yield from [Gap(unit, (low, high))] * count
