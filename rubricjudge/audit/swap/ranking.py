"""How the leaderboard of a field's values, such as the models that answered, would move."""

from collections.abc import Sequence
from itertools import combinations

from rubricjudge.audit.swap.pairs import Matched
from rubricjudge.audit.swap.results import Reranking, Reversal, Standing
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade
from rubricjudge.scoring.comparison.results import Metric
from rubricjudge.scoring.grouping import group_names
from rubricjudge.scoring.ranking.board import Board
from rubricjudge.scoring.ranking.entrant import Entrant
from rubricjudge.scoring.ranking.results import Leaderboard

MOST_VALUES = 50  # every two are tested, under each judge


def reranking(matched: Matched, by: str, metrics: Sequence[Metric]) -> Reranking | None:
    """On the first of `metrics` that orders the values: where all fail, only the score does.

    None unless there are several values, with tasks in common.
    """
    runs = [_runs(grades, by) for grades in zip(*matched.grades.values(), strict=True)]
    if not 1 < len(runs[0]) <= MOST_VALUES:
        return None
    found = None
    for metric in metrics:
        try:
            found = _compared(*(Board(each, metric=metric).leaderboard() for each in runs))
        except InputError:  # The values share no task that has this figure.
            continue
        if found.tau is not None:
            break
    return found


def _runs(grades: Sequence[Grade], by: str) -> list[Entrant]:
    runs: dict[str, Entrant] = {}
    for grade in grades:
        names = group_names(grade.task, by)
        if len(names) > 1:  # Such a field is a list of topics, and names no run.
            return []
        for name in names:
            if name in runs:
                runs[name].add(grade)
            else:
                runs[name] = Entrant(grade, name, None)
    return list(runs.values())


def _compared(before: Leaderboard, after: Leaderboard) -> Reranking:
    from scipy.stats import kendalltau

    later = {run.name: run for run in after.runs}
    standings = [
        Standing(
            name=run.name,
            before=run.figure,
            after=later[run.name].figure,
            rank_before=run.rank,
            rank_after=later[run.name].rank,
        )
        for run in before.runs
    ]
    was, now = ({(x.ahead, x.behind) for x in board.pairs if x.clear} for board in (before, after))
    reversals = [
        Reversal(
            ahead_before=a.name,
            ahead_after=b.name,
            clear=(a.name, b.name) in was and (b.name, a.name) in now,
        )
        for a, b in combinations(standings, 2)
        if a.rank_before < b.rank_before and a.rank_after > b.rank_after
    ]
    ranks = [each.rank_before for each in standings], [each.rank_after for each in standings]
    is_ordered = all(max(each) > 1 for each in ranks)
    return Reranking(
        metric=before.metric,
        tasks=before.tasks,
        standings=standings,
        tau=round(float(kendalltau(*ranks).statistic), 12) if is_ordered else None,
        reversals=reversals,
    )
