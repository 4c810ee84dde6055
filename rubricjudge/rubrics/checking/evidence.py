"""What the checks on verdicts share: when a finding stands, and how it names its criteria."""

from collections.abc import Sequence
from typing import NamedTuple

from rubricjudge.audit.wording import listed, quoted
from rubricjudge.model.base import brief
from rubricjudge.rubrics.checking.results import Finding, Kind
from rubricjudge.rubrics.checking.verdicts import Record

# A criterion of one task needs this many different responses to it.
FEWEST_RUNS = 5
# One that tasks share needs this many before "never" means much: under 10%, by the rule of three.
FEWEST_RESPONSES = 30
_FALSE_DISCOVERY_RATE = 0.05


class Outcome(NamedTuple):
    """What one check found, and what it had too little data to say."""

    findings: list[Finding]
    notes: list[str]


def standing(p_values: Sequence[float]) -> list[bool]:
    """Benjamini and Hochberg's procedure: of those that stand, about 5% at most are chance."""
    from scipy.stats import false_discovery_control

    if not p_values:
        return []
    return [bool(p <= _FALSE_DISCOVERY_RATE) for p in false_discovery_control(p_values)]


def chance_of_at_least(count: float, trials: int, rate: float) -> float:
    from scipy.special import bdtrc

    return float(bdtrc(round(count) - 1, trials, rate))


def named(records: Sequence[Record]) -> str:
    names = listed([f"{each.criterion.id} {quoted(each.criterion.text)}" for each in records])
    own = next((each for each in records if each.is_own), None)
    return f"{names}, in task {brief(own.task_ids[0])}," if own else names


def finding(kind: Kind, records: Sequence[Record], message: str) -> Finding:
    """`message` goes on from the criteria's names."""
    own = next((each for each in records if each.is_own), None)
    return Finding(
        kind=kind,
        criteria=[each.criterion.id for each in records],
        texts=[each.criterion.text for each in records],
        tasks=own.task_ids if own else [],
        message=f"{named(records)} {message}",
    )
