"""How the leaderboard of a field's values, such as the models that answered, would move."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations

from rubricjudge.audit.swap.pairs import Matched
from rubricjudge.audit.swap.results import Reranking, Reversal, Standing
from rubricjudge.model.errors import InputError
from rubricjudge.runs.entrants import as_sources, read_runs
from rubricjudge.scoring.comparison.ranking.board import Board
from rubricjudge.scoring.comparison.ranking.results import Leaderboard
from rubricjudge.scoring.comparison.results import Metric

MOST_VALUES = 50  # every two are tested, under each judge


def reranking(matched: Matched, by: str, metrics: Sequence[Metric]) -> Reranking | None:
    """None unless there are several values, with tasks in common.

    It is on the first of `metrics` by which the baseline tells any two apart, or else on the
    last: where nearly every task fails, only the score can.
    """
    sides, boards = zip(*matched.grades.values(), strict=True), []
    # A field such as a topic splits the tasks into no runs, or into runs that share none.
    with suppress(InputError):
        runs = [read_runs(as_sources([grades]), by, None, None).runs for grades in sides]
        for metric in metrics if len(runs[0]) <= MOST_VALUES else ():
            boards = [Board(each, metric=metric).leaderboard() for each in runs]
            if any(pair.clear for pair in boards[0].pairs):
                break
    return _compared(*boards) if boards else None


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
