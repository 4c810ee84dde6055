"""The regression gate: did B fall, didn't it, or can't these runs tell?"""

from collections.abc import Sequence
from math import isfinite

from rubricjudge.display.text import LABELS, counted
from rubricjudge.scoring.comparison.paired import (
    Gap,
    could_differ,
    detectable_fall,
    grouped,
    p_value,
    paired_figure,
)
from rubricjudge.scoring.comparison.results import Gate, GateOutcome, Metric, amount, signed
from rubricjudge.scoring.intervals import effective_groups

# With fewer groups, even a large fall is often not clear, so it mustn't pass for that reason.
_FEW_GROUPS = 10


def gate(gaps: Sequence[Gap], metric: Metric, margin: float, *, unknown: int, lacks: str) -> Gate:
    """`unknown` counts the unknown verdicts, and `lacks` says what A has and B doesn't."""
    groups = grouped(gaps)
    fall = detectable_fall(groups, by_flips=metric == "pass_rate")
    smallest = round(min(1.0, margin + fall), 6) if isfinite(fall) else None
    outcome, reason = _decide(gaps, metric, margin, unknown, lacks)
    if smallest is None:
        reach = f"With only {_units(gaps)}, the test could have caught no fall of any size."
    else:
        reach = (
            "The smallest fall that the test could have caught, 4 times in 5, is "
            f"{amount(smallest, metric)}."
        )
    return Gate(
        metric=metric,
        margin=margin,
        outcome=outcome,
        p_value=float(f"{p_value(groups):.6g}"),
        detectable_fall=smallest,
        reason=f"{reason}. {reach}",
    )


def _decide(
    gaps: Sequence[Gap], metric: Metric, margin: float, unknown: int, lacks: str
) -> tuple[GateOutcome, str]:
    figure, name = paired_figure(gaps), LABELS[metric].lower()
    beyond = f" by more than the margin of {amount(margin, metric)}" if margin else ""
    interval = f"95% interval {signed(figure.ci95, metric)}"
    if figure.ci95[1] < -margin:
        return "regression", f"a regression: the {name} fell{beyond} ({interval})"
    worst = settled(gaps, best=False)
    if figure.value is None and paired_figure(worst).ci95[1] < -margin:
        hiding = counted(unknown, "unknown verdict")
        return "cant_tell", f"{hiding} could hide a regression; grade those, and compare again"
    if lacks:
        return "cant_tell", f"B lacks {lacks}, which could hide a regression; grade those"
    if few := too_few(worst, margin):
        fell = "fell by" if figure.value is not None else "may have fallen by"
        size = amount(-figure.bounds[0], metric)
        return "cant_tell", f"the {name} {fell} {size}, but {few}; {_cure(gaps)}"
    return "passed", f"the {name} isn't shown to have fallen{beyond} ({interval})"


def settled(gaps: Sequence[Gap], *, best: bool) -> list[Gap]:
    """The gaps if every unknown verdict went B's way, or if every one went against it."""
    return [Gap(gap.unit, (gap.bounds[best],) * 2) for gap in gaps]


def too_few(gaps: Sequence[Gap], margin: float = 0.0) -> str:
    """If B fell, and only the want of groups keeps that from being clear: words that say so."""
    groups = grouped(gaps)
    if paired_figure(gaps).bounds[1] >= -margin:
        return ""
    if could_differ(groups):
        if len(groups) == len(gaps) or effective_groups(n for n, _, _ in groups) >= _FEW_GROUPS:
            return ""
        apart = [Gap(str(place), gap.bounds) for place, gap in enumerate(gaps)]
        if paired_figure(apart).ci95[1] >= -margin:
            return ""
    return f"so few {'tasks' if len(groups) == len(gaps) else 'groups'} can't tell ({_units(gaps)})"


def _units(gaps: Sequence[Gap]) -> str:
    groups = grouped(gaps)
    if len(groups) == len(gaps):
        return counted(len(gaps), "task")
    effective = round(effective_groups(size for size, _, _ in groups))
    uneven = f", so uneven that they count as {effective:,}" if effective < len(groups) / 2 else ""
    return counted(len(groups), "group") + uneven


def _cure(gaps: Sequence[Gap]) -> str:
    if len(grouped(gaps)) == len(gaps):
        return "compare more tasks"
    return "add groups or, if the tasks in one are independent, take their `group` away"
