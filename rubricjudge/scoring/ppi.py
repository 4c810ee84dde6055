"""Prediction-powered inference: the mean that people would give, from a sample and a judge.

The estimate is PPI++ (Angelopoulos, Duchi and Zrnic, arXiv 2311.01453):

    weight * mean(judge, unlabelled) + mean(people - weight * judge, labelled)
    weight = cov(people, judge) / ((1 + labelled / unlabelled) * var(judge)), kept in 0..1

The interval is for people's mean over these same tasks, of which the labelled ones are a simple
random sample. So groups play no part, and a finite population correction shrinks the interval to a
point as the sample nears the whole. It is `mean_interval`'s, since the usual normal interval has
no width if the judge and people never differ.
"""

from collections.abc import Sequence
from statistics import covariance, fmean, variance
from typing import NamedTuple

from rubricjudge.scoring.figures import Figure
from rubricjudge.scoring.intervals import NOISE, Interval, mean_interval, unvaried_interval
from rubricjudge.scoring.rules import Bounds

# With fewer labelled tasks than this, a fitted weight is mostly noise, so 0 is used.
FEWEST_TO_FIT = 10
_FEW_ERRORS = 5


class Point(NamedTuple):
    """One task. `people` is None where it is unlabelled; `floor` is the least it could be."""

    judge: float
    people: Bounds | None
    floor: float = 0.0


def judge_weight(points: Sequence[Point]) -> float:
    """PPI++'s weight on the judge, as above. It is 0 if the judge doesn't predict people."""
    pairs = [(point.judge, fmean(point.people)) for point in points if point.people]
    if len(pairs) < FEWEST_TO_FIT:
        return 0.0
    judge, people = zip(*pairs, strict=True)
    spread = variance(judge)
    slope = covariance(judge, people) / spread if spread > 1e-18 else 0.0
    return min(1.0, max(0.0, float(slope) * (1 - len(pairs) / len(points))))


def powered_mean(points: Sequence[Point], weight: float) -> Figure:
    """The PPI++ estimate, which needs a labelled point. At weight 0 it is the labels' mean."""
    floor = min(point.floor for point in points)
    unlabelled = 1 - sum(point.people is not None for point in points) / len(points)
    # The same estimate, as slope * mean(judge, all tasks) + mean(people - slope * judge, labelled).
    slope = weight / unlabelled if unlabelled else 0.0
    base = slope * fmean(point.judge for point in points)
    gaps = [
        (1.0, round(people[0] - slope * judge, 12), round(people[1] - slope * judge, 12))
        for judge, people, _ in points
        if people
    ]
    means = [fmean(gap[end] for gap in gaps) for end in (1, 2)]
    ends = _gap_interval(gaps, slope, _undrawn_error(points))
    lower, upper = (
        base + mean + (end - mean) * unlabelled**0.5 for mean, end in zip(means, ends, strict=True)
    )
    low, high = (min(1.0, max(floor, round(base + mean, 10))) for mean in means)
    ci95 = min(low, max(floor, round(lower, 6))), max(high, min(1.0, round(upper, 6)))
    if not unlabelled:
        ci95 = low, high
    elif weight and ci95[0] == ci95[1]:  # the whole interval fell outside the range
        return powered_mean(points, 0.0)
    return Figure(value=low if low == high else None, bounds=(low, high), ci95=ci95)


def _undrawn_error(points: Sequence[Point]) -> float:
    """How large an error to allow for, where the judge is exactly right on most labelled tasks.

    The sample may then hold none of its errors in one direction. They are taken to be as large as
    the largest one seen or, until a few have been seen, as large as can be.
    """
    errors = [max(abs(end - p.judge) for end in p.people) for p in points if p.people]
    seen = sum(error > NOISE for error in errors)
    if 2 * seen >= len(errors):
        return 0.0
    return min(1.0, max(errors)) if seen >= _FEW_ERRORS else 1.0


def _gap_interval(
    gaps: Sequence[tuple[float, float, float]], slope: float, undrawn: float
) -> Interval:
    """The interval for the mean of people - slope * judge."""
    low, high = mean_interval(gaps, floor=-slope)
    if not (slope and undrawn):
        return low, high
    mean = fmean(gap[1] for gap in gaps)
    lower, upper = unvaried_interval(mean, len(gaps), (-slope, 1.0))
    return min(low, mean - undrawn * (mean - lower)), max(high, mean + undrawn * (upper - mean))
