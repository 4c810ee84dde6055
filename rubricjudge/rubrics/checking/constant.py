"""How often criteria are satisfied, and those that never fail or never pass."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from rubricjudge.display.text import counted
from rubricjudge.rubrics.checking.evidence import (
    FEWEST_RESPONSES,
    FEWEST_RUNS,
    Outcome,
    finding,
    named,
    standing,
)
from rubricjudge.rubrics.checking.results import Finding, Rate
from rubricjudge.rubrics.checking.verdicts import Record, Verdicts


def rates(verdicts: Verdicts) -> list[Rate]:
    faults = Counter(r for x in verdicts.records for r, credit in x.credits.items() if credit < 1)
    found = [
        Rate(
            criterion=record.criterion.id,
            text=record.criterion.text,
            responses=len(record.credits),
            satisfied=fmean(credit == 1 for credit in record.credits.values()),
            alone=sum(credit < 1 and faults[r] == 1 for r, credit in record.credits.items()),
        )
        for record in verdicts.records
        if record.credits and not record.is_own
    ]
    return sorted(found, key=lambda each: each.satisfied)


def constant(verdicts: Verdicts) -> Outcome:
    enough = [record for record in verdicts.records if _has_enough(record)]
    easy, hard = (_beyond_chance(enough, is_passed=is_passed) for is_passed in (True, False))
    found = [_never_fails(each) for each in easy if easy[each]]
    found += [_never_passes(each) for each in hard if hard[each]]
    silent = [each for each in enough if each.criterion.weight < 0 and _is_always(each, True)]
    notes = []
    if silent:
        notes.append(
            f"No response incurred {named(silent)}. That is no fault in a penalty, but "
            "try it on a response that should."
        )
    if unproven := [each for each, stands in (easy | hard).items() if not stands]:
        notes.append(
            f"{counted(len(unproven), 'criterion', 'criteria')} went one way on every run, but "
            "with so few runs that may be luck. Give more runs."
        )
    if few := len(verdicts.records) - len(enough):
        notes.append(
            f"{few:,} of {counted(len(verdicts.records), 'criterion', 'criteria')} had too few "
            f"verdicts to tell whether they always go one way. That takes {FEWEST_RESPONSES} "
            f"responses or, for a task's own criterion, {FEWEST_RUNS} or more runs on that task."
        )
    return Outcome(found, notes)


def _has_enough(record: Record) -> bool:
    return len(record.credits) >= (FEWEST_RUNS if record.is_own else FEWEST_RESPONSES)


def _is_always(record: Record, is_passed: bool) -> bool:
    """By every judge and by the raters. If only one of them is blind, the criterion isn't dead."""
    every = (response.said[record] for response in record.responses)
    credits = [
        x for said in every for x in (*said.judges.values(), said.by_raters) if x is not None
    ]
    return all((x == 1) == is_passed for x in credits)


def _beyond_chance(records: Sequence[Record], *, is_passed: bool) -> dict[Record, bool]:
    """The criteria that always go this way, and whether that is more than luck.

    One with few responses is tested against the rate at which criteria go that way in general.
    """
    if is_passed:
        records = [each for each in records if each.criterion.weight >= 0]
    few = [each for each in records if len(each.credits) < FEWEST_RESPONSES]
    rate = fmean([(x == 1) == is_passed for each in few for x in each.credits.values()] or [0])
    p_values = [rate ** len(each.credits) if _is_always(each, is_passed) else 1 for each in few]
    unproven = {each for each, stands in zip(few, standing(p_values), strict=True) if not stands}
    always = (each for each in records if _is_always(each, is_passed) and not _still_ranks(each))
    return {each: each not in unproven for each in always}


def _still_ranks(record: Record) -> bool:
    """An optional criterion whose top level nobody reaches still tells its lower ones apart."""
    return not record.criterion.required and len(set(record.credits.values())) > 1


def _never_fails(record: Record) -> Finding:
    return finding(
        "never_fails",
        [record],
        f"is met by all {len(record.credits):,} responses.",
        "Such a criterion tells none apart, and raises every score. Make it stricter or drop it; "
        "to keep it as a guard, give it a weight of 0.",
    )


def _never_passes(record: Record) -> Finding:
    criterion, count = record.criterion, len(record.credits)
    blocks = ", so none of them can pass" if criterion.required else ""
    if criterion.weight < 0:
        seen = f"is a penalty that all {count:,} responses incur"
        cure = "Check that the penalty states the fault, and not its absence."
    else:
        seen = f"is met{' in full' * bool(criterion.levels)} by none of {count:,} responses"
        cure = (
            "Check that the task asks for it, and that the judge is shown what it needs. If it is "
            "only hard, leave it."
        )
    return finding("never_passes", [record], f"{seen}{blocks}.", cure)
