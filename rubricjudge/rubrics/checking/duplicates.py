"""Criteria that say the same: in the same words, or by their verdicts."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import combinations
from math import sqrt
from statistics import NormalDist, fmean
from typing import NamedTuple

from rubricjudge.judging.fit import criterion_name
from rubricjudge.rubrics.checking.evidence import Outcome, finding, some_of, standing
from rubricjudge.rubrics.checking.results import Finding
from rubricjudge.rubrics.checking.verdicts import Record, Response, Verdicts
from rubricjudge.rubrics.credit import Overlap

_FEWEST_EACH_WAY = 5
# With this many criteria, a response that fails every one is plain broken.
_ENOUGH_TO_BE_BROKEN = 4
_STRATA = 4

Pair = tuple[Record, Record]


class _Split(NamedTuple):
    """The responses that pass one criterion, and those that fail it."""

    passed: set[Response]
    failed: set[Response]

    @classmethod
    def of(cls, record: Record, left_out: set[Response]) -> "_Split":
        passed = {response for response, value in record.credits.items() if value == 1}
        return cls(passed - left_out, record.credits.keys() - passed - left_out)

    def overlap(self, other: "_Split") -> Overlap:
        return Overlap(*(len(ours & theirs) for ours in self for theirs in other))


def same_words(verdicts: Verdicts) -> list[Finding]:
    """It needs no verdict. The same words may mean different things under two headings."""
    found: dict[tuple[Record, ...], None] = {}
    for rubric in _rubrics(verdicts.responses):
        alike = defaultdict(list)
        for record in rubric:
            each = record.criterion
            words = criterion_name(each).casefold().rstrip(".")
            alike[words, each.when, each.path, each.description, str(each.check)].append(record)
        found |= {tuple(same): None for same in alike.values() if len(same) > 1}
    cure = "One thing is counted twice. Keep one, with the weight that it needs."
    return [finding("duplicate", same, "have the same words.", cure) for same in found]


def same_verdicts(verdicts: Verdicts) -> Outcome:
    broken = set(filter(_is_broken, verdicts.responses))
    split = {record: _Split.of(record, broken) for record in verdicts.records if _varies(record)}
    pairs = dict.fromkeys(
        pair
        for rubric in _rubrics(verdicts.responses)
        for pair in combinations([record for record in rubric if record in split], 2)
    )
    overlaps = ((pair, split[pair[0]].overlap(split[pair[1]])) for pair in pairs)
    close = {pair: overlap for pair, overlap in overlaps if overlap.is_alike(_FEWEST_EACH_WAY)}
    clusters = _clusters(close)
    p_values = dict.fromkeys(pairs, 1.0) | {
        pair: max(_by_chance(overlap), _by_quality(pair, clusters[pair[0]], broken))
        for pair, overlap in close.items()
    }
    stands = standing(list(p_values.values()))
    alike = {pair: close[pair] for pair, is_so in zip(pairs, stands, strict=True) if is_so}
    return Outcome(list(_findings(alike)), list(_notes(verdicts, split)))


def _notes(verdicts: Verdicts, compared: Collection[Record]) -> Iterator[str]:
    has_several = any(len(response.said) > 1 for response in verdicts.responses)
    if has_several and (others := [each for each in verdicts.records if each not in compared]):
        yield (
            f"{some_of(others, verdicts)} couldn't be compared with others for saying the same. "
            f"That takes {_FEWEST_EACH_WAY} responses that pass, and as many that fail."
        )


def _rubrics(responses: Iterable[Response]) -> list[tuple[Record, ...]]:
    """Each set of criteria that were used together."""
    return list(dict.fromkeys(rubric for response in responses for rubric in response.rubrics))


def _is_broken(response: Response) -> bool:
    """On such a response every two criteria agree, whatever they mean."""
    credits = response.credits(each for each in response.said if each.criterion.weight > 0)
    return len(credits) >= _ENOUGH_TO_BE_BROKEN and not any(credits.values())


def _varies(record: Record) -> bool:
    passed = sum(value == 1 for value in record.credits.values())
    return min(passed, len(record.credits) - passed) >= _FEWEST_EACH_WAY


def _by_chance(overlap: Overlap) -> float:
    """Fisher's exact test."""
    from scipy.stats import hypergeom

    both, first, second, _ = overlap
    return float(hypergeom.sf(both - 1, sum(overlap), both + first, both + second))


def _by_quality(pair: Pair, cluster: Collection[Record], broken: set[Response]) -> float:
    """The chance of agreeing so well if good responses simply pass both, and bad ones neither.

    It is the Mantel-Haenszel test, among responses that do equally well on the other criteria.
    """
    first, second = (record.credits for record in pair)
    strata = defaultdict(list)
    for response in (first.keys() & second.keys()) - broken:
        others = response.credits(x for x in response.rubric_with(pair[0]) if x not in cluster)
        stratum = round(fmean([*others.values()] or [0]) * _STRATA)
        strata[stratum].append((first[response] == 1, second[response] == 1))
    excess = variance = 0.0
    for both, one, other, neither in (Overlap.of(x) for x in strata.values() if len(x) > 1):
        count = both + one + other + neither
        margins = (both + one) * (both + other)
        excess += both - margins / count
        variance += margins * (other + neither) * (one + neither) / (count**2 * (count - 1))
    return NormalDist().cdf(-excess / sqrt(variance)) if variance else 1.0


def _clusters(pairs: Iterable[Pair]) -> dict[Record, tuple[Record, ...]]:
    """For each criterion, all that such pairs join it to."""
    cluster_of: dict[Record, tuple[Record, ...]] = {}
    for pair in pairs:
        joined = tuple(dict.fromkeys(x for each in pair for x in cluster_of.get(each, (each,))))
        cluster_of |= dict.fromkeys(joined, joined)
    return cluster_of


def _findings(alike: dict[Pair, Overlap]) -> Iterator[Finding]:
    clusters, overlaps = _clusters(alike), defaultdict(list)
    for (first, _), overlap in alike.items():
        overlaps[clusters[first]].append(overlap)
    for cluster, own in overlaps.items():
        least = min(own, key=lambda each: each.same / sum(each))
        more = " or more, two by two" * (len(cluster) > 2)
        yield finding(
            "duplicate",
            cluster,
            f"pass and fail together on {least.same:,} of {sum(least):,} responses{more}.",
            "If they mean the same, keep one. If they only come together, know that they count as "
            "one criterion with all their weights.",
        )
