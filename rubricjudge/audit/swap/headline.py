"""How a summary's figures would move, under whatever rule the grades were scored by."""

from collections.abc import Iterable
from math import fsum

from rubricjudge.audit.swap.chance import FEWEST_GROUPS, is_clear
from rubricjudge.audit.swap.results import Metric, Shift
from rubricjudge.model.grade import Grade
from rubricjudge.scoring.comparison.paired import Group, p_value
from rubricjudge.scoring.figures import Figure, Mean, mean_figure
from rubricjudge.scoring.tally import Tally

_ABSENT = (0.0, 0.0, 0.0)


class Scored:
    """One judge's summary, as `score` prints it, and the means behind its figures."""

    def __init__(self, grades: Iterable[Grade], by: str | None = None) -> None:
        tally = Tally(by)
        for grade in grades:
            tally.add(grade)
        self.summary, self.mean = tally.summary(), tally.mean

    def figure(self, metric: Metric, group: str | None = None) -> Figure | None:
        row = self.summary if group is None else self.summary.groups.get(group)
        return getattr(row, metric) if row and self.mean(metric, group).count else None


def shift(before: Scored, after: Scored, metric: Metric) -> Shift | None:
    old, new = before.figure(metric), after.figure(metric)
    if old is None or new is None:
        return None
    means = before.mean(metric), after.mean(metric)
    groups, widest = difference(*means), 1 - min(mean.floor for mean in means)
    change = mean_figure(groups, -widest, widest)
    return Shift(before=old, after=new, change=change, clear=is_clear(change, tested(groups)))


def tested(groups: list[Group]) -> float:
    return p_value(groups) if len(groups) >= FEWEST_GROUPS else 1.0


def difference(a: Mean, b: Mean) -> list[Group]:
    """B's mean minus A's, as groups of paired gaps whose plain mean is that difference.

    Where every task counts equally on both sides, these are the tasks' own gaps. Otherwise, as when
    criteria are pooled or only one judge finds that a task applies, each group's part is its
    influence on the two weighted means (Taylor linearisation), which has the right variance.
    """
    ours, theirs, tasks = a.shares(), b.shares(), max(a.count, b.count)
    units = sorted(ours.keys() | theirs.keys())
    sides = [(ours.get(unit, _ABSENT), theirs.get(unit, _ABSENT)) for unit in units]
    counts = [max(1, round(tasks * (old[0] + new[0]) / 2)) for old, new in sides]

    def gaps(end_of_a: int, end_of_b: int) -> list[float]:
        was, now = fsum(old[end_of_a] for old, _ in sides), fsum(new[end_of_b] for _, new in sides)
        pulls = [new[end_of_b] - new[0] * now - old[end_of_a] + old[0] * was for old, new in sides]
        whole = sum(counts)
        # Rounded, so that a group with no gap has exactly none.
        return [
            round(whole * pull + count * (now - was), 10)
            for pull, count in zip(pulls, counts, strict=True)
        ]

    return list(zip(counts, gaps(2, 1), gaps(1, 2), strict=True))
