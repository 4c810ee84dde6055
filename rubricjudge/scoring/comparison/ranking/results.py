"""A leaderboard, and its text and notebook forms. `--json` prints these models."""

from collections.abc import Container, Iterator, Mapping, Sequence

from rubricjudge.display.notebook import fragment, paragraph, table
from rubricjudge.display.text import LABELS, Rows, aligned, counted, one_line, span
from rubricjudge.model.base import Frozen
from rubricjudge.scoring.comparison.results import Metric
from rubricjudge.scoring.figures import Figure
from rubricjudge.scoring.grouping import CRITERION

_NAMES_SHOWN = 3


class RankedRun(Frozen):
    """One run's place on a leaderboard.

    Attributes:
        name: The model that answered, or else its file's name, less the suffix.
        rank: 1 plus the number of runs with a higher figure. Where unknown verdicts leave a figure
            open, the middle of its bounds is used.
        rank_range: The best and the worst rank that the data allow. With 95% confidence, all the
            runs' ranges hold at once.
        figure: What it is ranked on, over the shared tasks. With labels, this is the estimate of
            people's figure.
        categories: Its figure in each category. Labels don't correct these.
        left_out: The ids of its tasks that count in no figure, as when another run lacks them.
        uncorrected: With labels, the judge's own figure.
        labelled_tasks: With labels, how many of its responses to the shared tasks have them.
        corrected: Whether it had enough labels to be corrected. If it had too few, `figure` spans
            all that people might have said, and `rank` goes by the judge.
    """

    name: str
    rank: int
    rank_range: tuple[int, int]
    figure: Figure
    categories: dict[str, Figure]
    left_out: list[str]
    uncorrected: Figure | None = None
    labelled_tasks: int | None = None
    corrected: bool = False


class RunPair(Frozen):
    """The paired test of two runs.

    Attributes:
        ahead: The name of the run that is listed first.
        behind: The other's name.
        difference: The least and the most that `ahead` leads by, given the unknown verdicts.
        p_value: Two-sided, with unknown verdicts going against `ahead`.
        adjusted_p_value: The same, corrected for the number of pairs by Holm's method.
        clear: Whether that is at most 0.05, so that `ahead` is clearly better.
    """

    ahead: str
    behind: str
    difference: tuple[float, float]
    p_value: float
    adjusted_p_value: float
    clear: bool


class Leaderboard(Frozen):
    """The result of `rank`. It shows as tables in `print` and in a notebook.

    Attributes:
        runs: The runs, best first.
        pairs: The test of every two runs.
        metric: The figure that they are ranked on.
        passing: `pass@K` or `pass^K`, if that is what the pass rate holds.
        tasks: The number of shared tasks behind the figures.
        matched_by: What tasks were matched by across runs: `id`, `group`, or their text.
        category: The key that `categories` are the values of, if any.
        categories: The number of tasks in each category.
        unknown_verdicts: The number of unknown verdicts on the shared tasks, in all runs.
        errors: How many of those are errors.
        notes: How the figures were made, where that isn't the usual way.
        warnings: What was left out, and what besides the responses may explain the order.
        conclusion: One sentence on which run is best, if the data can tell.
    """

    runs: list[RankedRun]
    pairs: list[RunPair]
    metric: Metric
    passing: str | None
    tasks: int
    matched_by: str
    category: str | None
    categories: dict[str, int]
    unknown_verdicts: int
    errors: int
    notes: list[str]
    warnings: list[str]
    conclusion: str

    def __str__(self) -> str:
        tables = (aligned(rows) for rows in (run_rows(self), category_rows(self)) if rows)
        remarks = [*notes(self), *(f"Warning: {each}" for each in self.warnings)]
        return "\n\n".join([*tables, "\n".join(map(one_line, remarks)), one_line(self.conclusion)])

    def _repr_html_(self) -> str:
        return fragment(
            table(run_rows(self), header=True),
            table(category_rows(self), header=True),
            *map(paragraph, notes(self)),
            *(paragraph(f"Warning: {each}") for each in self.warnings),
            paragraph(self.conclusion, bold=True),
        )


def conclusion(
    runs: Sequence[RankedRun], lack_samples: Container[str], absent: Mapping[str, int]
) -> str:
    """`absent` has, by name, the number of tasks that a run lacks and another has."""
    leaders = [run for run in runs if run.rank_range[0] == 1]
    *others, last = names = [run.name for run in leaders]
    if doubtful := next((name for name in names if name in lack_samples), None):
        return f"Can't tell which is best, as {doubtful} lacks samples that other runs have."
    if not others and absent[last]:
        return (
            f"{last} leads on the shared tasks, but lacks {counted(absent[last], 'task')} that "
            "another run has; grade those, in case they are the ones that it fails."
        )
    if leaders[0].rank_range == (1, 1):
        return f"{last} is clearly the best of the {len(runs):,} runs."
    if not others:
        return f"Only {last} is not clearly behind another run."
    if len(names) > _NAMES_SHOWN:
        return f"No run is clearly the best: any of {len(names):,} could be."
    return f"No run is clearly the best: it could be {', '.join(others)} or {last}."


def label(board: Leaderboard) -> str:
    return board.passing.capitalize() if board.passing else LABELS[board.metric]


def has_labels(board: Leaderboard) -> bool:
    return board.runs[0].uncorrected is not None


def rank_range(run: RankedRun) -> str:
    return " to ".join(map(str, dict.fromkeys(run.rank_range)))


def run_rows(board: Leaderboard) -> Rows:
    more = ["Judge's", "Labelled"] if has_labels(board) else []
    title = f"Corrected {label(board).lower()}" if more else label(board)
    rows = [["Run", "Rank", "Could be", title, "95% interval", *more]]
    for run in board.runs:
        figures = [span(ends, board.metric) for ends in (run.figure.bounds, run.figure.ci95)]
        if run.uncorrected:
            figures = figures if run.corrected else ["too few labels", "-"]
            figures += [span(run.uncorrected.bounds, board.metric), f"{run.labelled_tasks:,}"]
        rows.append([one_line(run.name), str(run.rank), rank_range(run), *figures])
    return rows


def category_rows(board: Leaderboard) -> Rows:
    """A row for each run and a column for each category. Criteria are long, so they are rows."""
    if not board.categories:
        return []
    whose = f"Judge's {label(board).lower()}" if has_labels(board) else label(board)
    rows = [[f"{whose} by {one_line(board.category or '')}", *map(one_line, board.categories)]] + [
        [one_line(run.name), *(span(each.bounds, board.metric) for each in run.categories.values())]
        for run in board.runs
    ]
    return transposed(rows) if board.category == CRITERION else rows


def transposed(rows: Rows) -> Rows:
    return [list(column) for column in zip(*rows, strict=True)]


def notes(board: Leaderboard) -> Iterator[str]:
    clear = sum(pair.clear for pair in board.pairs)
    yield (
        f"On {counted(board.tasks, 'shared task')}, the difference is clear for {clear:,} of "
        f"{counted(len(board.pairs), 'pair')} of runs (paired tests, Holm's correction). "
        "With 95% confidence, every rank is within its range"
        + (", if the warnings don't bear on it." if board.warnings else ".")
    )
    if has_labels(board):
        yield (
            f"A corrected {LABELS[board.metric].lower()} is what people would have given, "
            "estimated from that run's own labels."
        )
    elif any(run.figure.value is None for run in board.runs):
        yield (
            f"Figures span every outcome of the {counted(board.unknown_verdicts, 'verdict')} not "
            "known, and are ranked by their middles."
        )
    yield from board.notes
