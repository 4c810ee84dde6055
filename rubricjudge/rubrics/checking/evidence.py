"""What the checks on verdicts share: when a finding stands, and how it names its criteria."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from rubricjudge.display.text import counted
from rubricjudge.model.task import Task
from rubricjudge.rubrics.checking import naming
from rubricjudge.rubrics.checking.results import Finding, Kind
from rubricjudge.rubrics.checking.verdicts import Record, Verdicts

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
    tasks = [] if all(each.is_everywhere for each in records) else _tasks_with(records)
    criteria = [each.criterion for each in records]
    return naming.finding(kind, criteria, tasks, f"{named(records)} {seen}", cure)


def _tasks_with(records: Sequence[Record]) -> list[Task]:
    """Those that have the criterion, or two of the criteria."""
    uses = Counter(response for record in records for response in record.responses)
    return [response.task for response, count in uses.items() if count >= min(2, len(records))]


def some_of(records: Sequence[Record], verdicts: Verdicts) -> str:
    """As in "2 of 7 criteria", with their names if tasks share them and others remain."""
    count = f"{len(records):,} of {counted(len(verdicts.records), 'criterion', 'criteria')}"
    is_named = len(records) < len(verdicts.records) and all(x.is_everywhere for x in records)
    return f"{count} ({named(records)})" if is_named else count
