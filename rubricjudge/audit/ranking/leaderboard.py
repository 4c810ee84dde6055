"""Rank runs, given as files or as grades."""

import os
from collections.abc import Iterable, Mapping
from itertools import chain, islice
from pathlib import Path

from rubricjudge.model.base import brief
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade
from rubricjudge.model.label import Label
from rubricjudge.scoring.comparison.ranking.results import Leaderboard
from rubricjudge.scoring.comparison.results import Metric
from rubricjudge.scoring.grouping import CRITERION, group_names

Source = str | os.PathLike[str] | Iterable[Grade]
Labels = str | os.PathLike[str] | Iterable[Label]

_JUDGES_RANKS = (
    "These are the judge's ranks, and a judge may favour a run. To correct for that, run  "
    "rubricjudge label  on each run's file, and add --labels."
)


def rank(
    *runs: Source | Iterable[Source] | Mapping[str, Source],
    by: str | None = None,
    category: str | None = None,
    metric: Metric | None = None,
    labels: Labels | Mapping[str, Labels] | None = None,
    set: str | Path | None = None,
    encoding: str | None = None,
) -> Leaderboard:
    """Rank runs on the tasks that they share, each with the range of ranks that the data allow.

    Every two runs get a paired test, corrected for the number of pairs by Holm's method. Tasks are
    matched by id, or failing that by group or by their text. Samples of one id are averaged.

    Args:
        *runs: Paths of grades files, or lists of grades; a list of those; or a mapping from names
            to them. A run is named by its tasks' `model`, or else by its file's name.
        by: Given one file or set, the metadata key that tells its runs apart; the default is
            `model` or `system`. Given several, any other key means the same as `category`, as
            `criterion` does for one.
        category: A key to break the figures down by, as in `summarize`. The default is the
            preset's, or else the one with the fewest values.
        metric: `pass_rate` or `score`. The default is the headline figure, and a set's score.
        labels: People's labels on a random sample of each run, to correct that run's figure by: a
            file or labels, or a mapping from runs' names to those.
        set: In place of `runs`, a labelled set to rank by its labels alone, with no judge: a name
            such as `realsumm`, or your own tasks file, whose `labels` are then a file.
        encoding: Of labels and tasks files that aren't UTF-8. The default is a guess.

    Returns:
        The runs, best first, and the test of each pair. Read its `warnings`, which say what was
        left out and what besides the responses may explain the order.

    Raises:
        InputError: If a run can't be read, there are fewer than two, their tasks can't be matched,
            or a label could be about more than one run.

    Example:
        ```python
        from rubricjudge import rank

        board = rank("a.jsonl", "b.jsonl", "c.jsonl")
        print([(run.name, run.rank, run.rank_range) for run in board.runs], board.warnings)
        ```
    """
    # Imported late, for fast start-up.
    from rubricjudge.audit.ranking.labelled import LabelledRuns, read_labels
    from rubricjudge.audit.ranking.people import graded_by_people
    from rubricjudge.runs.entrants import as_sources, read_runs
    from rubricjudge.scoring.comparison.ranking.board import Board

    if metric not in (None, "pass_rate", "score"):
        raise InputError(f"metric should be 'pass_rate' or 'score', not {brief(metric)}")
    if set is not None:
        if runs:
            raise InputError("a set is ranked by its labels alone; give either runs or --set")
        source, notes, unused = graded_by_people(set, labels, encoding)
        sources, labels = [source], None
    else:
        sources, unused = as_sources(runs), []
        notes = [_JUDGES_RANKS] if labels is None else []
    labelled = None if labels is None else LabelledRuns(read_labels(labels, encoding))
    if by == CRITERION and len(sources) == 1 and category in (None, by):
        # Only a metadata key of that name could tell runs apart, and then every task would have it.
        rest = iter(sources[0].grades)
        first = list(islice(rest, 1))
        sources = [sources[0]._replace(grades=chain(first, rest))]
        if not any(isinstance(each, Grade) and group_names(each.task, by) for each in first):
            by, category = None, by
    read = read_runs(sources, by, category, labelled.add if labelled else None)
    board = Board(read.runs, read.category, metric)
    points, doubts = labelled.points(read, board.metric) if labelled else ([], [])
    found = board.leaderboard(points)
    warnings = [*read.warnings, *found.warnings, *doubts, *unused]
    return found.model_copy(update={"notes": [*found.notes, *notes], "warnings": warnings})
