"""Criteria that say the same: in the same words, or by their verdicts."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations

from rubricjudge.judging.fit import criterion_name
from rubricjudge.rubrics.checking.evidence import Outcome, finding, standing
from rubricjudge.rubrics.checking.results import Finding
from rubricjudge.rubrics.checking.verdicts import Record, Response, Verdicts
from rubricjudge.rubrics.credit import Overlap

_FEWEST_EACH_WAY = 5
# With this many criteria, a response that fails every one is plain broken.
_ENOUGH_TO_BE_BROKEN = 4

Pair = tuple[Record, Record]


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
    cure = "have the same words, so one thing is counted twice. Keep one, with the weight it needs."
    return [finding("duplicate", same, cure) for same in found]


def same_verdicts(verdicts: Verdicts) -> Outcome:
    broken = set(filter(_is_broken, verdicts.responses))
    varying = {record for record in verdicts.records if _varies(record)}
    pairs = dict.fromkeys(
        pair
        for rubric in _rubrics(verdicts.responses)
        for pair in combinations([record for record in rubric if record in varying], 2)
    )
    overlaps = {pair: _overlap(pair, broken) for pair in pairs}
    stands = standing([_p_value(overlap) for overlap in overlaps.values()])
    alike = {pair: overlaps[pair] for pair, is_so in zip(pairs, stands, strict=True) if is_so}
    has_several = any(len(response.said) > 1 for response in verdicts.responses)
    note = (
        "No two criteria could be compared for saying the same: each must be passed by "
        f"{_FEWEST_EACH_WAY} responses, and failed by as many."
    )
    return Outcome(list(_findings(alike)), [note] if has_several and not pairs else [])


def _rubrics(responses: Iterable[Response]) -> list[list[Record]]:
    """Each set of criteria that were used together."""
    distinct = dict.fromkeys(tuple(response.said) for response in responses)
    # Two runs may have graded one response under two wordings of a criterion.
    return [list({each.criterion.id: each for each in rubric}.values()) for rubric in distinct]


def _is_broken(response: Response) -> bool:
    """On such a response every two criteria agree, whatever they mean."""
    credits = [said.credit for record, said in response.said.items() if record.criterion.weight > 0]
    return len(credits) >= _ENOUGH_TO_BE_BROKEN and 1 not in credits


def _varies(record: Record) -> bool:
    passed = sum(value == 1 for value in record.credits.values())
    return min(passed, len(record.credits) - passed) >= _FEWEST_EACH_WAY


def _overlap(pair: Pair, broken: set[Response]) -> Overlap:
    first, second = (record.credits for record in pair)
    both = (first.keys() & second.keys()) - broken
    return Overlap.of([(first[response] == 1, second[response] == 1) for response in both])


def _p_value(overlap: Overlap) -> float:
    """Fisher's exact test, for a pair that is alike enough to matter."""
    from scipy.stats import hypergeom

    if not overlap.is_alike(_FEWEST_EACH_WAY):
        return 1.0
    both, first, second, _ = overlap
    return float(hypergeom.sf(both - 1, sum(overlap), both + first, both + second))


def _findings(alike: dict[Pair, Overlap]) -> Iterator[Finding]:
    """One for each cluster of criteria that are joined by such pairs."""
    cluster_of: dict[Record, list[Record]] = {}
    for first, second in alike:
        joined = [*dict.fromkeys(cluster_of.get(first, [first]) + cluster_of.get(second, [second]))]
        cluster_of |= dict.fromkeys(joined, joined)
    for cluster in dict.fromkeys(map(tuple, cluster_of.values())):
        own = [overlap for pair, overlap in alike.items() if pair[0] in cluster]
        yield finding("duplicate", cluster, _message(cluster, own))


def _message(cluster: Sequence[Record], overlaps: Sequence[Overlap]) -> str:
    least = min(overlaps, key=lambda each: each.same / sum(each))
    count = f"{least.same:,} of {sum(least):,} responses"
    how_often = f"on {count}" if len(cluster) == 2 else f"on {count} or more, two by two"
    return (
        f"pass and fail together {how_often}. If they mean the same, keep one. If they only come "
        "together, they count as one criterion with all their weights."
    )
