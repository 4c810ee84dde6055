"""Criteria that good responses fail and bad ones meet."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from math import sqrt
from statistics import NormalDist, fmean
from typing import NamedTuple

from rubricjudge.rubrics.checking.evidence import FEWEST_RUNS, Outcome, finding, some_of, standing
from rubricjudge.rubrics.checking.results import Finding
from rubricjudge.rubrics.checking.verdicts import Record, Response, Verdicts

_FEWEST_RESPONSES = 20
# With one other criterion, there is no telling which of the two is the wrong way round.
_FEWEST_OTHERS = 2
# With fewer groups than this, each response is taken as independent.
_FEWEST_GROUPS = 10
_WEAKEST = -0.2


class _Trend(NamedTuple):
    """How a criterion's credit goes with the quality of the response."""

    correlation: float
    p_value: float
    better: float  # the mean credit of the responses above the middle
    worse: float
    is_by_people: bool


def inverted(verdicts: Verdicts) -> Outcome:
    """Quality is people's rating if enough responses have one, and else the rest of the rubric."""
    rest = _rest_of_the_rubric(verdicts)
    found = ((record, _trend(record, rest[record])) for record in verdicts.records)
    trends = {record: trend for record, trend in found if trend}
    stands = standing([trend.p_value for trend in trends.values()])
    findings = [
        _finding(record, trend)
        for (record, trend), is_so in zip(trends.items(), stands, strict=True)
        if is_so and trend.correlation <= _WEAKEST
    ]
    return Outcome(findings, list(_notes(verdicts, trends)))


def _notes(verdicts: Verdicts, trends: Mapping[Record, _Trend]) -> Iterator[str]:
    if not trends:
        yield "There are too few verdicts to tell if a criterion favours bad responses."
    elif few := [each for each in verdicts.records if 0 < len(each.credits) < _FEWEST_RESPONSES]:
        yield (
            f"{some_of(few, verdicts)} had under {_FEWEST_RESPONSES} verdicts, so one that favours "
            "bad responses may have been missed."
        )
    if not all(trend.is_by_people for trend in trends.values()):
        yield (
            "Good and bad responses were told apart by the rubric's other criteria. People's "
            "thumbs or ratings, given with --labels, are a better guide."
        )


def _rest_of_the_rubric(verdicts: Verdicts) -> Mapping[Record, Mapping[Response, float]]:
    """For each criterion, each response's mean credit on the others beside it."""
    rest: defaultdict[Record, dict[Response, float]] = defaultdict(dict)
    for response in verdicts.responses:
        for credits in map(response.credits, response.rubrics):
            total, others = sum(credits.values()), len(credits) - 1
            if others >= _FEWEST_OTHERS:
                for record, own in credits.items():
                    # Rounded, since equal means must tie.
                    rest[record].setdefault(response, round((total - own) / others, 9))
    return rest


def _trend(record: Record, rest: Mapping[Response, float]) -> _Trend | None:
    credits = record.credits
    rated = {response: response.rating for response in credits if response.rating is not None}
    is_by_people = len(rated) >= _FEWEST_RESPONSES or len(rated) == len(credits)
    quality = rated if is_by_people else rest
    fewest = FEWEST_RUNS if record.is_own else _FEWEST_RESPONSES
    own = [credits[response] for response in quality]
    if len(quality) < fewest or len(set(own)) < 2 or len(set(quality.values())) < 2:
        return None
    return _measured(quality, own, is_by_people)


def _measured(quality: Mapping[Response, float], own: list[float], is_by_people: bool) -> _Trend:
    """Correlation with the rank of quality, and a score test that counts a group as one unit."""
    from scipy.stats import rankdata

    ranks = [float(rank) - (len(own) + 1) / 2 for rank in rankdata(list(quality.values()))]
    mean = fmean(own)
    products = [(value - mean) * rank for value, rank in zip(own, ranks, strict=True)]
    by_group: defaultdict[str, float] = defaultdict(float)
    for response, product in zip(quality, products, strict=True):
        by_group[response.group] += product
    spread = sqrt(sum((value - mean) ** 2 for value in own) * sum(rank**2 for rank in ranks))
    error = spread / sqrt(len(own) - 1)
    if len(by_group) >= _FEWEST_GROUPS:
        error = max(error, sqrt(sum(total**2 for total in by_group.values())))
    better, worse = (
        fmean(value for value, rank in zip(own, ranks, strict=True) if rank * side > 0)
        for side in (1, -1)
    )
    p_value = NormalDist().cdf(sum(products) / error)
    return _Trend(sum(products) / spread, p_value, better, worse, is_by_people)


def _finding(record: Record, trend: _Trend) -> Finding:
    by = "people's ratings" if trend.is_by_people else "the rest of the rubric"
    verb, cure = ("met", "whether it describes a fault, and needs a negative weight")
    if record.criterion.weight < 0:
        verb, cure = "avoided", "whether it is worded backwards: a penalty states the fault"
    worse, better = f"{trend.worse:.0%}", f"{trend.better:.0%}"
    seen = f"is {verb} by {worse} of the worse responses and {better} of"
    if record.criterion.levels:
        seen = f"gives {worse} of its credit to the worse responses and {better} to"
    return finding(
        "inverted",
        [record],
        f"{seen} the better ones, going by {by}.",
        f"Check {cure}. If it is meant to pull the other way, as a limit on length is, leave it.",
    )
