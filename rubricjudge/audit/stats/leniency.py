"""Whether a judge is kinder to some answers: by a field's values, and by length."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import erfc, sqrt

import numpy as np
from numpy.typing import NDArray

from rubricjudge.audit.breakdowns import Breakdown, ByLength, Contrast, Stratum
from rubricjudge.audit.stats import metrics
from rubricjudge.audit.stats.estimates import (
    Estimate,
    Groups,
    as_fields,
    from_confusion,
    from_sums,
    summed,
)
from rubricjudge.audit.stats.judges import Comparison
from rubricjudge.audit.stats.metrics import Array
from rubricjudge.audit.stats.standing import FEWEST
from rubricjudge.audit.wording import listed, quoted
from rubricjudge.display.text import counted
from rubricjudge.scoring.comparison.paired import LEVEL, p_value
from rubricjudge.scoring.holm import holm

_QUARTILES = 0.25, 0.5, 0.75
_STEEPEST = 3.0  # the slope on ranks where leniency goes from -1 to 1 at the middle
_MAY_BE_QUALITY = (
    "That isn't shown on pairs labelled alike, so it may only be that these answers differ in "
    "quality."
)


class _Pairs:
    """Some of a judge's compared pairs, and the group of each."""

    def __init__(self, ours: Comparison, chosen: NDArray[np.bool_], groups: Groups) -> None:
        self._rows, self._favours = ours.rows[chosen], ours.favours[chosen]
        self._groups = groups[chosen]
        self._kindness = self._favours[:, 1] - self._favours[:, 2]
        self._deserved = self._favours[:, [0, 2]].sum(axis=1).astype(np.intp)

    def stratum(self, name: str, at: Groups) -> Stratum:
        rows, groups = self._rows[at], self._groups[at]
        figures = from_confusion(rows, groups, accuracy=metrics.accuracy, kappa=metrics.kappa)
        figures |= from_confusion(self._favours[at], groups, leniency=metrics.leniency)
        return Stratum(name=name, pairs=len(at), **as_fields(figures))

    def can_tell(self, at: Groups) -> bool:
        """Whether these pairs, and the rest, each come from enough groups to be compared."""
        if len(np.unique(self._groups[at])) < FEWEST:
            return False
        return len(np.unique(np.delete(self._groups, at))) >= FEWEST

    def contrast(self, name: str, x: Array) -> Contrast:
        """Leniency's slope on `x`. For an `x` of 0s and 1s, that is the gap between the two."""
        gap, p = self._slope(x, np.zeros_like(self._deserved))
        adjusted, adjusted_p = self._slope(x, self._deserved)
        figures = as_fields({"gap": gap, "adjusted_gap": adjusted})
        return Contrast(name=name, p_value=p, adjusted_p_value=adjusted_p, **figures)

    def _slope(self, x: Array, strata: Groups) -> tuple[Estimate, float]:
        """The least-squares slope within strata, and the p-value of a score test that it is 0."""
        x, y = _centred(x, strata), _centred(self._kindness, strata)
        if x @ x < 1e-9:
            return Estimate(why_not="no pair on the other side was labelled alike"), 1.0
        rows = np.column_stack([x * y, x * x])
        slope = from_sums(
            rows,
            self._groups,
            lambda sums: metrics.ratio(sums[..., 0], sums[..., 1]),
            (-_STEEPEST, _STEEPEST),
        )
        scores = summed(rows, self._groups)[:, 0].tolist()
        clustered = p_value([(1, score, score) for score in scores])
        # Errors are rare, so a small value may have none, and then no spread between its groups.
        # The Cochran-Mantel-Haenszel test pools the spread, but ignores groups. Both must agree.
        variance = x**2 @ (y**2 - _centred(y**2, strata))
        pooled = erfc(abs(x @ y) / sqrt(2 * variance)) if variance > 1e-12 else 1.0
        low, high = slope.ci95 or (0, 0)  # No claim may stand beside an interval that spans 0.
        return slope, max(clustered, pooled, LEVEL if low <= 0 <= high else 0)


def _centred(values: Array, strata: Groups) -> Array:
    means = np.bincount(strata, values) / np.maximum(np.bincount(strata), 1)
    return (values - means[strata]).astype(np.float64)


def by_field(ours: Comparison, field: str, values: Sequence[Iterable[str]]) -> Breakdown:
    """`values` holds each labelled pair's values for the field."""
    groups = ours.people.groups
    if field == "group":  # Each value is one whole group, so its tasks are what varies.
        groups = np.unique([entry.id for entry in ours.people.entries], return_inverse=True)[1]
    pairs, rows = _Pairs(ours, ours.used, groups), np.flatnonzero(ours.used).tolist()
    places: defaultdict[str, list[int]] = defaultdict(list)
    for place, row in enumerate(rows):
        for name in values[row]:
            places[name].append(place)
    members = {name: np.array(at) for name, at in places.items()}
    strata = [pairs.stratum(name, at) for name, at in members.items()]
    strata.sort(key=lambda each: (-(each.leniency or 0), each.name))
    found = [
        pairs.contrast(
            each.name, np.bincount(members[each.name], minlength=len(rows)).astype(float)
        )
        for each in strata
        if pairs.can_tell(members[each.name])
    ]
    # Two values that split the pairs between them make one test, seen from either side.
    is_one_test = len(strata) == 2 and sum(each.pairs for each in strata) == len(rows)
    contrasts = found if is_one_test else _corrected(found)
    return Breakdown(
        field=field,
        values=strata,
        contrasts=contrasts,
        differs=any(each.is_favour for each in contrasts) if contrasts else None,
        conclusion=_of_field(field, contrasts, len(strata)),
    )


def _corrected(found: Sequence[Contrast]) -> list[Contrast]:
    plain, adjusted = holm([x.p_value for x in found]), holm([x.adjusted_p_value for x in found])
    return [
        each.model_copy(update={"p_value": p, "adjusted_p_value": adjusted_p})
        for each, p, adjusted_p in zip(found, plain, adjusted, strict=True)
    ]


def _of_field(field: str, contrasts: Sequence[Contrast], values: int) -> str:
    if not contrasts:
        why = (
            "it has one value" if values == 1 else f"no value has {FEWEST} groups, and the rest too"
        )
        return f"Can't tell whether leniency differs by {field}: {why}."
    rest = values - len(contrasts)
    left = f" {counted(rest, 'value')} had too few groups to test." if rest else ""
    if shown := [(each.name, each.gap or 0) for each in contrasts if each.is_favour]:
        return f"Leniency differs by {field}: the judge is {_sides(shown)}.{left}"
    if shown := [(each.name, each.gap or 0) for each in contrasts if each.p_value < LEVEL]:
        return f"The judge is {_sides(shown)}. {_MAY_BE_QUALITY}{left}"
    widest = max(abs(end) for each in contrasts for end in each.ci95["gap"] or ())
    return (
        f"Leniency isn't shown to differ by {field}; the intervals allow a gap of up to "
        f"{100 * widest:.0f} points.{left}"
    )


def _sides(gaps: list[tuple[str, float]]) -> str:
    """One favourite makes the rest look ill-treated, so only the widest gap's side is named."""
    gaps = sorted(gaps, key=lambda each: (-round(abs(each[1]), 9), -each[1]))
    is_kinder = gaps[0][1] > 0
    names = [
        f"{quoted(name)} ({100 * gap:+.0f} points)" for name, gap in gaps if (gap > 0) == is_kinder
    ]
    return f"{'kinder' if is_kinder else 'harsher'} to {listed(names)} than to the rest"


def by_length(ours: Comparison) -> ByLength | None:
    entries = ours.people.entries
    # An empty answer isn't judged, and one that is only files has no length.
    known = {each.name: len(each.task.final_answer) for each in entries if each.task}
    every = np.array([known.get(entry.name, 0) for entry in entries])
    chosen = ours.used & (every > 0)
    lengths = every[chosen]
    answers = np.sort([known[name] for name in {entries[x].name for x in np.flatnonzero(chosen)}])
    if not len(answers) or answers[0] == answers[-1]:
        return None
    pairs = _Pairs(ours, chosen, ours.people.groups)
    # Each bin ends at a quartile. Where most answers are of the longest length, that is a bin.
    tops = np.quantile(answers, _QUARTILES, method="lower")
    bins = np.searchsorted(np.minimum(tops, answers[-1] - 1), lengths)
    members = [np.flatnonzero(bins == each) for each in np.unique(bins)]
    ranks = np.searchsorted(answers, lengths) + np.searchsorted(answers, lengths, side="right")
    trend = None
    if pairs.can_tell(np.flatnonzero(ranks > len(answers))):
        trend = pairs.contrast("length", ranks / (2 * len(answers)))
    return ByLength(
        bins=[pairs.stratum(_range(lengths[at]), at) for at in members],
        trend=trend,
        conclusion=_of_length(trend),
    )


def _range(lengths: Array) -> str:
    return " to ".join(f"{end:,}" for end in sorted({lengths.min(), lengths.max()}))


def _of_length(trend: Contrast | None) -> str:
    if trend is None:
        return "Can't tell whether leniency follows length: there are too few groups."
    gap, ends = trend.gap or 0, " to ".join(f"{100 * x:+.1f}" for x in trend.ci95["gap"] or ())
    moves = (
        f"From the shortest answer to the longest, leniency moves {100 * gap:+.1f} points "
        f"(95% interval {ends})"
    )
    if trend.is_favour:
        return f"The judge is kinder to {'longer' if gap > 0 else 'shorter'} answers. {moves}."
    return f"{moves}. {_MAY_BE_QUALITY}" if trend.p_value < LEVEL else f"{moves}: it may be chance."
