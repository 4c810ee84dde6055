"""The regression gate: did B fall, didn't it, or can't these runs tell?"""

from collections.abc import Sequence
from math import fsum, inf, isfinite

from rubricjudge.display.text import LABELS, counted
from rubricjudge.scoring.comparison.paired import (
    LEVEL,
    Gap,
    could_differ,
    detectable_fall,
    grouped,
    p_value,
    paired_figure,
)
from rubricjudge.scoring.comparison.results import Gate, GateOutcome, Metric, amount, signed
from rubricjudge.scoring.intervals import NOISE, effective_groups

# With fewer groups, even a large fall is often not clear, so it mustn't pass for that reason.
_FEW_GROUPS = 10


def gate(
    gaps: Sequence[Gap],
    metric: Metric,
    margin: float,
    *,
    unknown: int = 0,
    doubt: str = "",
    room: float = inf,
) -> Gate:
    """`unknown` counts the unknown verdicts, and `doubt` is any other reason not to pass B.

    `room` is the most that the figure could have fallen.
    """
    smallest = _smallest_fall(gaps, metric, margin)
    outcome, reason = _decide(gaps, metric, margin, unknown, doubt)
    if smallest is None:
        reason += f". With only {_units(gaps)}, the test could have caught no fall of any size"
    elif outcome != "regression":
        reason += (
            ". The smallest fall that the test could have caught, 4 times in 5, is "
            + amount(smallest, metric)
            + ", if it were spread over the groups" * is_grouped(gaps)
            + ", which is more than A had to lose" * (smallest > room)
        )
    return Gate(
        metric=metric,
        margin=margin,
        outcome=outcome,
        p_value=float(f"{p_value(grouped(gaps)):.6g}"),
        detectable_fall=smallest,
        reason=f"{reason}.",
    )


def _smallest_fall(gaps: Sequence[Gap], metric: Metric, margin: float) -> float | None:
    fall = margin + detectable_fall(gaps, by_flips=metric == "pass_rate")
    if not isfinite(fall):
        return None
    return round(min(1.0, fall) if metric == "pass_rate" else fall, 6)


def _decide(
    gaps: Sequence[Gap], metric: Metric, margin: float, unknown: int, doubt: str
) -> tuple[GateOutcome, str]:
    figure, name = paired_figure(gaps, -margin), LABELS[metric].lower()
    beyond = f" by more than the margin of {amount(margin, metric)}" if margin else ""
    interval = f"95% interval {signed(figure.ci95, metric)}"
    if is_fall(gaps, margin):
        return "regression", f"a regression: the {name} fell{beyond} ({interval})"
    worst = at_worst(gaps)
    if is_fall(worst, margin):
        hiding = counted(unknown, "unknown verdict")
        return "cant_tell", f"{hiding} could hide a regression; grade those, and compare again"
    if doubt:
        return "cant_tell", doubt
    if few := too_few(worst, margin):
        fell = "fell" if figure.value is not None else "may have fallen"
        size = -figure.bounds[0]
        how = f"by {amount(size, metric)}" if size > margin else "on some tasks"
        return "cant_tell", f"the {name} {fell} {how}, but {few}; {_cure(gaps)}"
    return "passed", f"the {name} isn't shown to have fallen{beyond} ({interval})"


def is_fall(gaps: Sequence[Gap], margin: float = 0.0, level: float = LEVEL) -> bool:
    """Whether the paired test shows that B fell by more than the margin."""
    groups = grouped(gaps)
    is_lower = fsum(high + margin * size for size, _, high in groups) < 0
    return is_lower and p_value(groups, -margin) <= level


def at_worst(gaps: Sequence[Gap]) -> list[Gap]:
    """The gaps if every unknown verdict went against B."""
    return [gap._replace(bounds=(gap.bounds[0],) * 2) for gap in gaps]


def too_few(gaps: Sequence[Gap], margin: float = 0.0) -> str:
    """If B may have fallen, and only the want of groups leaves that open: words that say so."""
    groups = grouped(gaps)
    if not could_differ(groups):
        is_open = any(gap.bounds[1] < -margin - NOISE for gap in gaps)
    else:
        apart = [gap._replace(unit=str(place)) for place, gap in enumerate(gaps)]
        is_few = effective_groups(size for size, _, _ in groups) < _FEW_GROUPS
        is_open = is_few and is_grouped(gaps) and is_fall(apart, margin)
    noun = "groups" if is_grouped(gaps) else "tasks"
    return f"so few {noun} can't tell ({_units(gaps)})" if is_open else ""


def is_grouped(gaps: Sequence[Gap]) -> bool:
    return len({gap.unit for gap in gaps}) < len(gaps)


def _units(gaps: Sequence[Gap]) -> str:
    groups = grouped(gaps)
    if not is_grouped(gaps):
        return counted(len(gaps), "task")
    effective = round(effective_groups(size for size, _, _ in groups))
    uneven = f", so uneven that they count as {effective:,}" if effective < len(groups) / 2 else ""
    return counted(len(groups), "group") + uneven


def _cure(gaps: Sequence[Gap]) -> str:
    if not is_grouped(gaps):
        return "compare more tasks"
    return "add groups or, if the tasks in one are independent, take their `group` away"
