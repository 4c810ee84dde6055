"""A comparison's results, and their text and HTML forms. `--json` prints these models."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from rubricjudge.display.notebook import fragment, paragraph, table
from rubricjudge.display.text import LABELS, Rows, aligned, counted, one_line, span, truncated
from rubricjudge.model.base import Frozen
from rubricjudge.model.grade import MeanOf
from rubricjudge.scoring.figures import Figure
from rubricjudge.scoring.grouping import CRITERION
from rubricjudge.scoring.rules import Bounds
from rubricjudge.scoring.summary import Metric as Metric

GateOutcome = Literal["passed", "regression", "cant_tell"]

_IDS_SHOWN = 6
_CRITERIA_EACH_WAY = 5
_LONGEST_ID, _LONGEST_TEXT = 40, 160


class Side(Frozen):
    """One run's own figures, on the tasks that both runs have.

    Attributes:
        pass_rate: The share of tasks passed. None if no task has a required criterion in both.
        score: The mean score. None if no task has a score in both.
    """

    pass_rate: Figure | None
    score: Figure | None


class Change(Frozen):
    """The difference between two runs on one group of tasks.

    Attributes:
        tasks: The number of ids that both runs have in this group.
        pass_rate: B's pass rate minus A's. None if no task has a required criterion in both.
        score: B's mean score minus A's. None if no task has a score in both.
        a: A's own figures on the same tasks.
        b: B's own figures on the same tasks.
        pass_rate_tasks: How many tasks have a pass rate in both runs, and so count in `pass_rate`.
        score_tasks: How many have a score in both runs, and so count in `score`.
    """

    tasks: int
    pass_rate: Figure | None
    score: Figure | None
    a: Side
    b: Side
    pass_rate_tasks: int
    score_tasks: int


class CriterionFlips(Frozen):
    """The tasks on which one criterion's verdict changed, whatever the unknown verdicts are.

    Attributes:
        text: The criterion's text, after its sections if another criterion has the same text.
        penalty: Whether it is a penalty.
        better: The ids of the tasks on which B did better by it.
        worse: The ids of those on which B did worse.
    """

    text: str
    penalty: bool
    better: list[str]
    worse: list[str]


class Flips(Frozen):
    """The tasks and criteria whose results changed, whatever the unknown verdicts are.

    Attributes:
        better: The ids of the tasks that pass more often in B.
        worse: The ids of the tasks that pass less often in B.
        criteria: The criteria whose verdicts changed, the most worsened first.
    """

    better: list[str]
    worse: list[str]
    criteria: list[CriterionFlips]


class Gate(Frozen):
    """Whether B fell: what `compare --fail-on-regression` exits by.

    Attributes:
        metric: The figure that is tested.
        margin: The fall that is tolerated.
        outcome: `regression` if the whole 95% interval is below minus the margin. `cant_tell` if
            unknown verdicts, missing tasks or samples, or too few groups could hide that. Else
            `passed`.
        p_value: The paired test's two-sided p-value for no difference at all.
        detectable_fall: The smallest fall that the gate would catch 4 times in 5, on tasks like
            these. None if there are too few groups to catch any.
        reason: The outcome and that fall, in words.
    """

    metric: Metric
    margin: float
    outcome: GateOutcome
    p_value: float
    detectable_fall: float | None
    reason: str


class Comparison(Change):
    """The result of `compare`. It shows as tables in `print` and in a notebook.

    Attributes:
        tasks: The number of ids that both runs have.
        pass_rate: B's pass rate minus A's. None if no task has a required criterion in both.
        score: B's mean score minus A's.
        a: A's own figures on the same tasks.
        b: B's own figures on the same tasks.
        pass_rate_tasks: How many tasks have a pass rate in both runs, and so count in `pass_rate`.
        score_tasks: How many have a score in both runs, and so count in `score`.
        groups: The same differences for each value of `by`.
        flips: The tasks and criteria whose results changed.
        only_a: The ids that only A has. They count in no figure.
        only_b: The ids that only B has. They count in no figure.
        unknown_verdicts: The number of unknown verdicts on the paired tasks, in both runs.
        errors: How many of those are errors.
        headline: The figure that leads, by the scoring rule.
        by: The key that `groups` is broken down by, if any.
        warnings: What besides the responses may explain a difference, such as another judge.
        conclusion: One sentence: whether B is better, worse or not clearly different, on the
            figure that `gate` tests.
        gate: Whether B passes as no regression, and how small a fall that test could catch.
        missing_samples: How many samples of the paired ids A has and B lacks.
        mean_of: What counts equally in the figures, by the rule that both runs were graded under.
        passing: `pass@K` or `pass^K`, if that is what `pass_rate` holds.
    """

    groups: dict[str, Change]
    flips: Flips
    only_a: list[str]
    only_b: list[str]
    unknown_verdicts: int
    errors: int
    headline: Metric
    by: str | None
    warnings: list[str]
    conclusion: str
    gate: Gate | None = None
    missing_samples: int = 0
    mean_of: MeanOf = "tasks"
    passing: str | None = None

    def __str__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return as_html(self)


class Block(NamedTuple):
    """With `header`, the first row names columns of figures; without, the last column is prose."""

    rows: Rows
    header: bool = True


def direction(figure: Figure) -> int:
    """1 if B is clearly better, -1 if it is clearly worse, else 0."""
    return (figure.ci95[0] > 0) - (figure.ci95[1] < 0)


def signed(bounds: Bounds, metric: str) -> str:
    """Format a difference with its sign: percentage points for a pass rate, else as it is."""
    return " to ".join(_size(end, metric, "+") for end in dict.fromkeys(bounds))


def amount(size: float, metric: str) -> str:
    return _size(size, metric) + _unit(metric)


def conclusion(whole: Change, metric: Metric, doubt: str = "") -> str:
    """`doubt` is why the runs can't be told apart as they stand, if there is such a reason."""
    figure: Figure = getattr(whole, metric)
    name, (low, high) = LABELS[metric].lower(), figure.ci95
    if way := direction(figure):
        word, side = ("better", "higher") if way > 0 else ("worse", "lower")
        size = "at least " * (figure.value is None) + amount(min(map(abs, figure.bounds)), metric)
        interval = f"95% interval {signed(figure.ci95, metric)}"
        lead = f"{doubt}: B's" if doubt else f"B is {word}: its"
        text = f"{lead} {name} is {size} {side} ({interval})"
    else:
        ends = f"{amount(-low, metric)} lower to {amount(high, metric)} higher"
        text = f"{doubt or 'No clear difference'}: B's {name} could be anywhere from {ends}"
    other = "score" if metric == "pass_rate" else "pass_rate"
    second: Figure | None = getattr(whole, other)
    if second and direction(second) not in (0, way):
        text += (
            f", though its {LABELS[other].lower()} is {'higher' if second.ci95[0] > 0 else 'lower'}"
        )
    return f"{text}."


def blocks(found: Comparison) -> Iterator[Block]:
    metrics = [metric for metric in LABELS if getattr(found, metric)]
    # B would look better for leaving out the samples that failed.
    words = {1: "" if found.missing_samples else "better", -1: "worse", 0: ""}
    metrics.sort(key=lambda metric: metric != found.headline)
    yield Block([_header(""), *([LABELS[each], *_cells(found, each, words)] for each in metrics)])
    for metric in _group_metrics(found, metrics):
        rows = [_header(f"{LABELS[metric]} by {one_line(found.by or '')}", "Tasks")]
        rows += [
            [
                one_line(name),
                f"{getattr(group, f'{metric}_tasks'):,}",
                *_cells(group, metric, words),
            ]
            for name, group in found.groups.items()
        ]
        yield Block(rows)
    yield Block(list(_task_rows(found)), header=False)
    if found.flips.criteria:
        yield Block(_criterion_rows(found))


def notes(found: Comparison) -> Iterator[str]:
    if found.passing and found.pass_rate:
        yield f"The pass rate is {found.passing}, as in these runs' summaries."
    if found.mean_of != "tasks":
        yield f"As in these runs' summaries, the overall figures are means of {found.mean_of}."
    if any(figure and figure.value is None for figure in (found.pass_rate, found.score)):
        unknown = counted(found.unknown_verdicts, "verdict")
        yield f"Ranges span every outcome of the {unknown} not known."
    if found.pass_rate_tasks < found.tasks:
        yield (
            f"{found.pass_rate_tasks:,} of {counted(found.tasks, 'task')} require something in "
            "both runs; the rest have no pass rate."
        )
    if len(found.groups) > 1:
        yield "Each group has its own interval, so 1 in 20 may stand out by chance."
    if (more := len(found.flips.criteria) - 2 * _CRITERIA_EACH_WAY) > 0:
        yield f"Criteria that flipped and aren't shown: {more:,}. --json lists them all."


def as_text(found: Comparison) -> str:
    parts = [aligned(block.rows) for block in blocks(found)]
    remarks = [*notes(found), *(f"Warning: {one_line(each)}" for each in found.warnings)]
    return "\n\n".join(filter(None, [*parts, "\n".join(remarks), found.conclusion]))


def as_html(found: Comparison) -> str:

    return fragment(
        *(table(block.rows, header=block.header) for block in blocks(found)),
        *map(paragraph, notes(found)),
        *(paragraph(f"Warning: {each}") for each in found.warnings),
        paragraph(found.conclusion, bold=True),
    )


def _group_metrics(found: Comparison, metrics: list[str]) -> list[str]:
    """As in a summary, only levels make a criterion's two figures differ."""
    if found.by != CRITERION:
        return metrics if found.groups else []
    groups = found.groups.values()
    shown = [metric for metric in LABELS if any(getattr(each, metric) for each in groups)]
    return ["pass_rate"] if all(each.score == each.pass_rate for each in groups) else shown


def _size(value: float, metric: str, sign: str = "") -> str:
    """Format a difference, never rounding one that isn't 0 to 0."""
    sign = sign if value else ""
    value = max(value, 0.001) if value > 0 else min(value, -0.001) if value else 0.0
    return f"{100 * value:{sign}.1f}" if metric == "pass_rate" else f"{value:{sign}.3f}"


def _unit(metric: str) -> str:
    return " points" if metric == "pass_rate" else ""


def _header(*first: str) -> list[str]:
    return [*first, "A", "B", "B - A", "95% interval", ""]


def _cells(change: Change, metric: str, words: dict[int, str]) -> list[str]:
    figure: Figure | None = getattr(change, metric)
    if figure is None:
        return ["-", "-", "-", "-", ""]
    return [
        *(span(getattr(side, metric).bounds, metric) for side in (change.a, change.b)),
        signed(figure.bounds, metric),
        signed(figure.ci95, metric),
        words[direction(figure)],
    ]


def _task_rows(found: Comparison) -> Iterator[list[str]]:
    yield ["Tasks in both", f"{found.tasks:,}", ""]
    for name, ids in (("A", found.only_a), ("B", found.only_b)):
        if ids:
            yield [f"Only in {name}", f"{len(ids):,}", f"left out: {_listed(ids)}"]
    if found.pass_rate:
        for label, ids in (
            ("Fail to pass", found.flips.better),
            ("Pass to fail", found.flips.worse),
        ):
            yield [label, f"{len(ids):,}", _listed(ids)]


def _criterion_rows(found: Comparison) -> Rows:
    shown = found.flips.criteria
    if len(shown) > 2 * _CRITERIA_EACH_WAY:
        shown = shown[:_CRITERIA_EACH_WAY] + shown[-_CRITERIA_EACH_WAY:]
    return [["Criteria that flipped, in tasks", "Worse", "Better"]] + [
        [
            "Penalty: " * each.penalty + _cut(each.text, _LONGEST_TEXT),
            f"{len(each.worse):,}",
            f"{len(each.better):,}",
        ]
        for each in shown
    ]


def _listed(ids: Sequence[str]) -> str:
    more = f" and {len(ids) - _IDS_SHOWN:,} more" if len(ids) > _IDS_SHOWN else ""
    return ", ".join(_cut(id, _LONGEST_ID) for id in ids[:_IDS_SHOWN]) + more


def _cut(text: str, longest: int) -> str:
    return one_line(truncated(text, longest))
