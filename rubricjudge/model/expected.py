"""The mean of a task's score when each criterion's value is drawn by the judge's probabilities."""

from collections.abc import Iterable, Mapping, Sequence
from math import fsum, gcd, log2
from typing import Any

from rubricjudge.model.criterion import Criterion
from rubricjudge.model.verdict import Verdict

# Values with their probabilities. A value may be there more than once.
Distribution = list[tuple[float, float]]

# Unequal weights make 2**n different sums, so they are sorted into about this many bins.
_BINS = 2048


def expected_score(
    judged: Iterable[tuple[Criterion, Verdict]], judge: Mapping[str, Any], *, clip: bool
) -> float | None:
    """None if a probability that it needs is missing, or if no criterion with a weight applies."""
    weights, terms = [], []
    for criterion, verdict in judged:
        if criterion.weight and verdict.status != "not_applicable":
            if verdict.probability is None and not (verdict.votes or criterion.check):
                return None
            if (values := distribution(criterion, deciding(verdict, judge))) is None:
                return None
            weights.append(criterion.weight)
            terms.append([(criterion.weight * value, chance) for value, chance in values])
    if not weights:
        return None
    mean = fsum(points * chance for term in terms for points, chance in term)
    if earnable := fsum(weight for weight in weights if weight > 0):
        return max(0.0, mean + _shortfall(terms)) / earnable if clip else mean / earnable
    return 1 - mean / fsum(weights)


def distribution(criterion: Criterion, verdict: Verdict) -> Distribution | None:
    """The values that a verdict could have taken. None if it, or one of its votes, is missing.

    `probability` goes to met in full, as it alone is calibrated. Lower levels share the rest. A
    verdict with no probability is taken as given.
    """
    if verdict.probability is None:
        return None if verdict.votes or verdict.value is None else [(verdict.value, 1.0)]
    lower = _lower_levels(criterion, verdict)
    rest = (1 - verdict.probability) / fsum(chance for _, chance in lower)
    return [(1.0, verdict.probability), *((value, chance * rest) for value, chance in lower)]


def deciding(verdict: Verdict, judge: Mapping[str, Any]) -> Verdict:
    """The second judge's verdict if a cascade passed this one on, and otherwise itself.

    A cascade copies that verdict, and lists both judges' as its votes. A panel of two looks the
    same when its first vote fails, so the `judge`'s settings, where known, tell them apart.
    """
    if verdict.votes and len(verdict.votes) == 2 and "vote" not in judge:
        second = verdict.votes[1]
        same = ("status", "value", "judge", "probability", "level_probabilities")
        if all(getattr(verdict, name) == getattr(second, name) for name in same):
            return deciding(second, judge.get("members", [{}])[-1])
    return verdict


def _lower_levels(criterion: Criterion, verdict: Verdict) -> Distribution:
    """How likely the values below 1 are, relative to one another.

    Where nothing says, it is the level chosen or, if that is met, the next one down.
    """
    scale = criterion.scale
    if shares := verdict.level_probabilities:
        pairs = [(value, shares.get(name, 0.0)) for name, value in scale.items()]
    else:
        votes = (distribution(criterion, deciding(vote, {})) for vote in verdict.votes or ())
        pairs = [pair for vote in votes for pair in vote or ()]
    if lower := [(value, chance) for value, chance in pairs if value < 1 and chance]:
        return lower
    if verdict.status == "unmet" and verdict.value is not None:
        return [(verdict.value, 1.0)]
    return [(max((value for value in scale.values() if value < 1), default=1.0), 1.0)]


def _shortfall(terms: Sequence[Distribution]) -> float:
    """E[max(0, -sum of the terms)], which is what clipping at 0 adds to the mean.

    The terms are convolved on a grid that starts at the lowest sum. From there a sum only rises,
    so the grid can end at 0. Each bin keeps its probability and its sums' exact mean, so rounding
    matters only where sums on both sides of 0 share a bin.
    """
    least = [min(term)[0] for term in terms]
    if (lowest := fsum(least)) >= 0:
        return 0.0
    import numpy as np

    width = 2.0 ** round(log2(-lowest) - log2(_BINS))  # A power of 2 divides whole weights.
    rises = [
        [(round((points - low) / width), points - low, chance) for points, chance in term]
        for term, low in zip(terms, least, strict=True)
    ]
    stride = gcd(*(steps for term in rises for steps, _, _ in term)) or 1
    # Rounding moves a sum by up to half a step for each term.
    size = int(-lowest / width + len(terms) / 2) // stride + 1
    bins = np.zeros((2, size))  # the probability, and the probability times the mean sum
    bins[:, 0] = 1, lowest
    for term in rises:
        before, bins = bins, np.zeros((2, size))
        for steps, rise, chance in term:
            if (by := steps // stride) < size:
                moved = chance * before[:, : size - by]
                moved[1] += rise * moved[0]
                bins[:, by:] += moved
    return -float(np.minimum(bins[1], 0).sum())
