"""Figures over many grades, and their text and HTML forms. `tally.py` computes them."""

from collections.abc import Iterator, Sequence
from typing import Literal

from rubricjudge.display.notebook import fragment, paragraph, table
from rubricjudge.display.text import LABELS, Rows, aligned, counted, dollars, one_line, span
from rubricjudge.model.base import Frozen, unwritten
from rubricjudge.model.grade import MeanOf
from rubricjudge.model.usage import Usage
from rubricjudge.scoring.figures import Figure

Metric = Literal["pass_rate", "score"]
Outcome = Literal["passed", "failed", "unsettled"]

_LONGEST_ID = 24  # a longer one, such as a UUID, would crowd out its criterion's text


class ErrorCount(Frozen):
    """The error verdicts of one kind.

    Attributes:
        count: How many there are.
        message: The message of one of them.
        retryable: Whether running again, with nothing changed, may cure every one.
    """

    count: int
    message: str
    retryable: bool


class GroupSummary(Frozen):
    """The figures of one group in a summary's breakdown.

    Attributes:
        tasks: The number of tasks in the group.
        pass_rate: The share that passed. None if none has a required criterion.
        score: Their mean score. None only for a tag whose criteria all weigh 0.
        pass_rate_tasks: How many tasks have a required criterion, and so count in `pass_rate`.
        score_tasks: How many count in `score`. For a tag, that leaves out tasks where it has no
            points to earn, unless it only ever marks penalties.
        criterion_ids: By `criterion`, the ids that this criterion has in the tasks' rubrics. Its
            `pass_rate` is then how often it is met, or as a penalty avoided, even if optional.
    """

    tasks: int
    pass_rate: Figure | None
    score: Figure | None
    pass_rate_tasks: int
    score_tasks: int
    criterion_ids: list[str] = unwritten([])


class GateResult(Frozen):
    """Whether a figure reached the least that `fail_under` allows it to be.

    Attributes:
        aim: `tag:NAME` or `criterion:ID`. None for a gate on all the tasks.
        metric: The figure that is tested.
        threshold: The least that it may be.
        figure: That figure. None if nothing that the gate aims at applied to any task.
        outcome: `passed` if the figure's lower bound reaches the threshold, `failed` if its upper
            bound misses it, and otherwise `unsettled`.
        reason: The figure and the threshold, in words.
    """

    aim: str | None
    metric: Metric
    threshold: float
    figure: Figure | None
    outcome: Outcome
    reason: str


class Summary(Frozen):
    """The result of `summarize`. It shows as tables in `print` and in a notebook.

    Attributes:
        tasks: The number of grades.
        pass_rate: The share that passed, of the tasks with a required criterion. None if no task
            has one.
        score: The mean score, of the tasks that have one. If none has, its `value` is None.
        verdicts: The number of verdicts with each status.
        groups: The figures for each value of `by`. Tasks without one are under `(none)`.
        usage: The calls, tokens and cost of all the grades.
        errors: The error verdicts by kind, the most common first.
        headline: The figure to show first.
        by: The key that `groups` is broken down by, if any.
        clip: Which scores were kept in 0..1: none (`never`), each `task`'s, or the `mean`.
        pass_rate_tasks: How many tasks have a required criterion, and so count in `pass_rate`.
        empty_answers: How many answers were empty. Each fails and scores 0.
        not_applicable: How many tasks have no score, because nothing with a weight applied.
        with_notes: How many grades have `notes` on what the judge wasn't shown.
        mean_of: What counts equally in the figures: `tasks`, `groups` or `criteria`.
        passing: `pass@K` or `pass^K`, if that is what `pass_rate` holds.
        uneven_samples: The fewest and the most samples that an id has, if those differ.
        gates: The outcome of each gate in `fail_under`.
    """

    tasks: int
    pass_rate: Figure | None
    score: Figure
    verdicts: dict[str, int]
    groups: dict[str, GroupSummary]
    usage: Usage
    errors: dict[str, ErrorCount]
    headline: Metric
    by: str | None
    clip: Literal["never", "task", "mean"]
    pass_rate_tasks: int
    empty_answers: int
    not_applicable: int = unwritten(0)
    with_notes: int = unwritten(0)
    mean_of: MeanOf = unwritten("tasks")
    passing: str | None = unwritten(None)
    uneven_samples: tuple[int, int] | None = unwritten(None)
    gates: list[GateResult] = unwritten([])

    def __str__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return fragment(
            table(figure_rows(self)),
            table(gate_rows(self)),
            table(group_rows(self, group_metrics(self)), header=True),
            table(detail_rows(self)),
            *map(paragraph, notes(self)),
        )


def metrics(summary: Summary) -> list[str]:
    """The figures that this summary has, its headline first."""
    present = [metric for metric in LABELS if getattr(summary, metric)]
    return sorted(present, key=lambda metric: metric != summary.headline)


def group_metrics(summary: Summary) -> list[str]:
    """The figures to show for the groups. Only levels make a criterion's two figures differ."""
    if not has_criterion_rows(summary):
        return metrics(summary)
    groups = summary.groups.values()
    return ["pass_rate"] if all(each.score == each.pass_rate for each in groups) else [*LABELS]


def label(summary: Summary, metric: str) -> str:
    return summary.passing.capitalize() if summary.passing and metric != "score" else LABELS[metric]


def has_figures(summary: Summary) -> bool:
    return summary.not_applicable < summary.tasks or summary.pass_rate is not None


def figure_rows(summary: Summary) -> Rows:
    if not has_figures(summary):
        return [[LABELS["score"], "none", "no criterion applied to any task"]]
    rows = []
    for metric in metrics(summary):
        figure: Figure = getattr(summary, metric)
        interval = f"95% interval {span(figure.ci95, metric)}"
        rows.append([label(summary, metric), span(figure.bounds, metric), interval])
    return rows


def group_rows(summary: Summary, shown: Sequence[str]) -> Rows:
    """The breakdown by the metrics in `shown`, with a header."""
    header = [one_line(summary.by or ""), "Tasks"]
    header += [title for metric in shown for title in (label(summary, metric), "95% interval")]
    return [header] + [
        [one_line(_titled(name, group)), f"{group.tasks:,}"]
        + [cell for metric in shown for cell in _cells(group, metric)]
        for name, group in summary.groups.items()
    ]


def gate_rows(summary: Summary) -> Rows:
    return [[f"Gate {gate.outcome}", one_line(gate.reason)] for gate in summary.gates]


def detail_rows(summary: Summary) -> Rows:
    tasks = f"{summary.tasks:,}"
    if summary.empty_answers:
        tasks += f", with {counted(summary.empty_answers, 'empty answer')} (failed, scored 0)"
    if summary.not_applicable:
        tasks += f", {summary.not_applicable:,} with nothing applicable (no score, left out)"
    counts = [f"{n:,} {status.replace('_', ' ')}" for status, n in summary.verdicts.items() if n]
    rows = [["Tasks", tasks], ["Verdicts", ", ".join(counts)]]
    for kind, errors in summary.errors.items():
        cure = "a re-run may cure this" if errors.retryable else "a re-run alone won't cure this"
        cause = f"{errors.count:,} {one_line(kind)} ({cure}): {one_line(errors.message)}"
        rows.append(["Errors", cause])
    return [*rows, ["Usage", usage_text(summary.usage)]]


def notes(summary: Summary) -> Iterator[str]:
    """The caveats that a reader needs to interpret the figures."""
    unknown = sum(summary.verdicts[status] for status in ("undecided", "skipped", "error"))
    if unknown and any(getattr(summary, metric).value is None for metric in metrics(summary)):
        yield f"Ranges span every outcome of the {counted(unknown, 'verdict')} not known."
    applying = " that applies" if "not_applicable" in summary.verdicts else ""
    if summary.pass_rate is None:
        yield f"No criterion{applying} is required, so there is no pass rate."
    elif summary.pass_rate_tasks < summary.tasks:
        yield (
            f"The pass rate is over the {summary.pass_rate_tasks:,} of {summary.tasks:,} tasks "
            f"with a required criterion{applying}."
        )
    yield from _aggregate_notes(summary)
    if summary.with_notes:
        yield (
            f"In {counted(summary.with_notes, 'task')} the judge wasn't shown something, such as "
            "a thinking trace. Each grade's notes say what."
        )
    if summary.clip != "never":
        whose = "Each task's" if summary.clip == "task" else "The mean"
        yield f"{whose} score is clipped to 0..1."
    if has_criterion_rows(summary):
        yield "A criterion passes where it is met, and a penalty where it is avoided."
    groups, shown = summary.groups.values(), group_metrics(summary)
    if any(_is_partial(group, metric) for group in groups for metric in shown):
        yield "(n=...) counts the tasks behind a figure; the rest have nothing to pass or earn."


def _aggregate_notes(summary: Summary) -> Iterator[str]:
    if summary.passing and summary.pass_rate:
        k, some = summary.passing[len("pass@") :], "@" in summary.passing
        samples = "an id's samples" if k == "all" else f"{k} samples of an id"
        event = f"at least one of {samples} passes" if some else f"all of {samples} pass"
        yield f"{label(summary, 'pass_rate')} is the chance that {event}."
    if summary.uneven_samples:
        fewest, most = summary.uneven_samples
        where = "in the score" if summary.passing else "here"
        yield (
            f"Ids have from {fewest:,} to {most:,} samples. Each sample counts once {where}; in "
            "compare and rank, which pair ids, each id does."
        )
    if summary.mean_of == "groups":
        groups = counted(len(summary.groups), "group")
        yield f"The overall figures are unweighted means of {groups}."
    if summary.mean_of == "criteria":
        yield "Criteria are pooled: each task's score counts by its total weight."


def as_text(summary: Summary) -> str:
    blocks = [aligned(figure_rows(summary)), aligned(gate_rows(summary))]
    if summary.groups:
        blocks.append(aligned(group_rows(summary, group_metrics(summary))))
    blocks += [aligned(detail_rows(summary)), "\n".join(notes(summary))]
    return "\n\n".join(block for block in blocks if block)


def has_criterion_rows(summary: Summary) -> bool:
    return any(group.criterion_ids for group in summary.groups.values())


def _titled(name: str, group: GroupSummary) -> str:
    """A criterion's id is shown too, since a gate is aimed by it."""
    ids = group.criterion_ids
    return f"{ids[0]}: {name}" if len(ids) == 1 and len(ids[0]) <= _LONGEST_ID else name


def _is_partial(group: GroupSummary, metric: str) -> bool:
    return bool(0 < getattr(group, f"{metric}_tasks") < group.tasks)


def _cells(group: GroupSummary, metric: str) -> list[str]:
    figure: Figure | None = getattr(group, metric)
    if figure is None:
        return ["-", "-"]
    part = f" (n={getattr(group, f'{metric}_tasks'):,})" if _is_partial(group, metric) else ""
    return [span(figure.bounds, metric) + part, span(figure.ci95, metric)]


def usage_text(usage: Usage) -> str:
    if not usage.calls:
        return "no model calls"
    parts = [counted(usage.calls, "call")]
    if usage.unmetered_calls < usage.calls:
        cached = f" ({usage.cached_input_tokens:,} cached)" if usage.cached_input_tokens else ""
        parts += [f"{usage.input_tokens:,} tokens in{cached}", f"{usage.output_tokens:,} out"]
    if usage.unmetered_calls:
        parts.append(f"tokens unknown for {counted(usage.unmetered_calls, 'call')}")
    return ", ".join([*parts, dollars(usage.cost)])
