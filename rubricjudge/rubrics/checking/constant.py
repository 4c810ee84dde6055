"""How often criteria are satisfied, and those that never fail or never pass."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean

from rubricjudge.display.text import counted
from rubricjudge.rubrics.checking.evidence import (
    FEWEST_RESPONSES,
    FEWEST_RUNS,
    Outcome,
    finding,
    named,
    some_of,
    standing,
)
from rubricjudge.rubrics.checking.results import Finding, Rate
from rubricjudge.rubrics.checking.verdicts import Record, Response, Verdicts


def rates(verdicts: Verdicts) -> list[Rate]:
    alone = Counter(record for response in verdicts.responses for record in _only_faults(response))
    found = [
        Rate(
            criterion=record.criterion.id,
            text=record.criterion.text,
            responses=len(record.credits),
            satisfied=fmean(credit == 1 for credit in record.credits.values()),
            alone=alone[record],
        )
        for record in verdicts.records
        if record.credits and not record.is_own
    ]
    return sorted(found, key=lambda each: each.satisfied)


def _only_faults(response: Response) -> set[Record]:
    """For each of its rubrics, the criterion that it fails, if it fails just one."""
    credits = map(response.credits, response.rubrics)
    faults = ([record for record, value in each.items() if value < 1] for each in credits)
    return {each[0] for each in faults if len(each) == 1}


def constant(verdicts: Verdicts) -> Outcome:
    enough = [record for record in verdicts.records if _has_enough(record)]
    # A penalty that never fires is no fault, and nor is a guard with no weight.
    easy = _beyond_chance([each for each in enough if each.criterion.weight > 0], is_passed=True)
    hard = _beyond_chance(enough, is_passed=False)
    found = [_never_fails(each) for each in easy if easy[each]]
    found += [_never_passes(each) for each in hard if hard[each]]
    unproven = sum(not stands for stands in (easy | hard).values())
    return Outcome(found, list(_notes(verdicts, enough, unproven)))


def _notes(verdicts: Verdicts, enough: Sequence[Record], unproven: int) -> Iterator[str]:
    if silent := [each for each in enough if each.criterion.weight < 0 and _is_always(each, True)]:
        yield (
            f"No response incurred {named(silent)}. That is no fault in a penalty, but "
            "try it on a response that should."
        )
    if unproven:
        yield (
            f"{counted(unproven, 'criterion', 'criteria')} went one way on every run, but "
            "with so few runs that may be luck. Give more runs."
        )
    if idle := [each for each in verdicts.records if _never_applies(each)]:
        yield f"The condition of {named(idle)} held for no response. Check that it can."
    if few := [each for each in verdicts.records if not _has_enough(each)]:
        yield (
            f"{some_of(few, verdicts)} had too few verdicts to tell whether they always go one "
            f"way. That takes {FEWEST_RESPONSES} responses or, for a task's own criterion, "
            f"{FEWEST_RUNS} or more runs on that task."
        )


def _never_applies(record: Record) -> bool:
    skipped = sum(response.said[record].not_applicable for response in record.responses)
    return not record.credits and skipped >= FEWEST_RESPONSES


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
