"""The few criteria that decide most of the pass rate."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from rubricjudge.rubrics.checking.evidence import (
    FEWEST_RUNS,
    Outcome,
    chance_of_at_least,
    finding,
    standing,
)
from rubricjudge.rubrics.checking.results import Finding
from rubricjudge.rubrics.checking.verdicts import Record, Response, Verdicts

_FEWEST_REQUIRED = 3
_MOST_OF_A_RUBRIC = 1 / 4
# With fewer failing responses than this, the test would miss most such criteria.
_ENOUGH_TO_CLEAR = 10

Failed = frozenset[Record]  # the required criteria that one response fails


class _Few(NamedTuple):
    """`freed` of the responses that fail would pass without these criteria."""

    records: list[Record]
    required: int
    passing: int
    failing: int
    freed: int


def dominant(verdicts: Verdicts) -> Outcome:
    by_rubric: defaultdict[tuple[Record, ...], list[Failed]] = defaultdict(list)
    for response in verdicts.responses:
        for required in dict.fromkeys(map(_required, response.rubrics)):
            failed = _failed(response, required)
            if len(required) >= _FEWEST_REQUIRED and failed is not None:
                by_rubric[required].append(failed)
    tried = [
        _fewest(required, outcomes)
        for required, outcomes in by_rubric.items()
        if sum(map(bool, outcomes)) >= FEWEST_RUNS
    ]
    # The few were picked as the best of all the required ones, which flatters them.
    p_values = [min(1, x.required * chance_of_at_least(x.freed, x.failing, 0.5)) for x in tried]
    found = [_finding(few) for few, is_so in zip(tried, standing(p_values), strict=True) if is_so]
    note = "Too few responses to one rubric fail to tell which criteria decide the pass rate."
    can_tell = found or any(each.failing >= _ENOUGH_TO_CLEAR for each in tried)
    return Outcome(found, [note] if by_rubric and not can_tell else [])


def _required(rubric: Sequence[Record]) -> tuple[Record, ...]:
    return tuple(record for record in rubric if record.criterion.required)


def _failed(response: Response, required: Sequence[Record]) -> Failed | None:
    """None if a verdict is missing."""
    said = {record: response.said[record] for record in required}
    if any(each.credit is None and not each.not_applicable for each in said.values()):
        return None
    return frozenset(record for record, each in said.items() if each.credit not in (1, None))


def _fewest(required: Sequence[Record], outcomes: Sequence[Failed]) -> _Few:
    """The criteria that fail most, up to a quarter of the rubric, less any that add little."""
    failing = [failed for failed in outcomes if failed]
    counts = Counter(record for failed in failing for record in failed)
    ranked = sorted(required, key=lambda record: -counts[record])
    sizes = range(1, max(1, int(len(required) * _MOST_OF_A_RUBRIC)) + 1)
    freed = {size: sum(map(set(ranked[:size]).issuperset, failing)) for size in sizes}
    size = next(size for size in sizes if freed[size] >= 0.9 * freed[sizes[-1]])
    passing = len(outcomes) - len(failing)
    return _Few(ranked[:size], len(required), passing, len(failing), freed[size])


def _finding(few: _Few) -> Finding:
    total = few.passing + few.failing
    verb, them = ("decides", "it") if len(few.records) == 1 else ("decide", "them")
    return finding(
        "dominant",
        few.records,
        f"{verb} most of the pass rate: {few.freed:,} of the {few.failing:,} responses that fail "
        f"satisfy every other required criterion. Without {them}, "
        f"{(few.passing + few.freed) / total:.0%} would pass, and not {few.passing / total:.0%}.",
        "If that is meant, audit the judge there first. If not, loosen the wording, or set "
        "required: false.",
    )
