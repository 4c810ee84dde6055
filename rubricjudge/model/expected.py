"""The mean of a task's score when each criterion's value is drawn by the judge's probabilities."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import fsum

from rubricjudge.model.criterion import Criterion
from rubricjudge.model.verdict import Verdict

# Values with their probabilities. A value may be there more than once.
Distribution = list[tuple[float, float]]

# Unequal weights make 2**n different sums, so those within 1/_BINS of the penalties are merged.
_BINS = 2048


def expected_score(judged: Iterable[tuple[Criterion, Verdict]], *, clip: bool) -> float | None:
    """None if a probability that it needs is missing, or if no criterion with a weight applies."""
    weights, terms = [], []
    for criterion, verdict in judged:
        if criterion.weight and verdict.status != "not_applicable":
            gives_probabilities = verdict.probability is not None or verdict.votes
            values = distribution(criterion, verdict)
            if values is None or not (gives_probabilities or criterion.check):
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
    verdict with no probability, or one that doesn't say how they share it, is taken as given.
    """
    verdict = deciding(verdict)
    given = None if verdict.value is None else [(verdict.value, 1.0)]
    if verdict.probability is None:
        return None if verdict.votes else given
    lower = [(value, chance) for value, chance in _levels(criterion, verdict) if value < 1]
    if not (mass := fsum(chance for _, chance in lower)):
        return given
    rest = (1 - verdict.probability) / mass
    return [(1.0, verdict.probability), *((value, chance * rest) for value, chance in lower)]


def deciding(verdict: Verdict) -> Verdict:
    """The second judge's verdict if a cascade passed this one on, and otherwise itself.

    A cascade copies that verdict, and lists both judges' as its votes. A panel pools its votes.
    """
    if verdict.votes and len(verdict.votes) == 2:
        second = verdict.votes[1]
        same = ("status", "value", "judge", "probability", "level_probabilities")
        if all(getattr(verdict, name) == getattr(second, name) for name in same):
            return deciding(second)
    return verdict


def _levels(criterion: Criterion, verdict: Verdict) -> Distribution:
    """How likely the values below 1 are, relative to one another. Empty if nothing says."""
    scale = criterion.scale
    if len(lower := {value for value in scale.values() if value < 1}) == 1:
        return [(lower.pop(), 1.0)]
    if shares := verdict.level_probabilities:
        return [(value, shares.get(name, 0.0)) for name, value in scale.items()]
    return [pair for vote in verdict.votes or () for pair in distribution(criterion, vote) or ()]


def _shortfall(terms: Sequence[Distribution]) -> float:
    """E[max(0, -sum of the terms)], which is what clipping at 0 adds to the mean.

    The terms are convolved, penalties first. After those a sum only rises, so any that reaches 0 is
    dropped. Sums that share a bin become their mean, which changes only those that end near 0.
    """
    width = -fsum(min(0.0, min(term)[0]) for term in terms) / _BINS
    if not width:
        return 0.0
    sums = [(0.0, 1.0)]
    for term in sorted(terms, key=min):
        bins: defaultdict[int, list[float]] = defaultdict(lambda: [0.0, 0.0])
        is_penalty = min(term)[0] < 0
        for points, chance in term:
            for before, reached in sums:
                if (after := before + points) < 0 or is_penalty:
                    merged = bins[round(after / width)]
                    merged[0] += after * reached * chance
                    merged[1] += reached * chance
        sums = [(moment / mass, mass) for moment, mass in bins.values() if mass]
    return -fsum(total * chance for total, chance in sums)
