"""What the checks on verdicts share: when a finding stands, and how it names its criteria."""

from collections.abc import Sequence
from typing import NamedTuple

from rubricjudge.rubrics.checking import naming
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
    adjusted = false_discovery_control([float(p) for p in p_values])
    return [bool(p <= _FALSE_DISCOVERY_RATE) for p in adjusted]


def chance_of_at_least(count: float, trials: int, rate: float) -> float:
    from scipy.special import bdtrc

    return float(bdtrc(round(count) - 1, trials, rate))


def named(records: Sequence[Record]) -> str:
    return naming.names((x.criterion for x in records), records[0].responses[0].task.rubric)


def finding(kind: Kind, records: Sequence[Record], seen: str, cure: str) -> Finding:
    """`seen` goes on from the criteria's names."""
    tasks = next(([r.task for r in x.responses] for x in records if x.is_own), [])
    criteria = [each.criterion for each in records]
    return naming.finding(kind, criteria, tasks, f"{named(records)} {seen}", cure)
