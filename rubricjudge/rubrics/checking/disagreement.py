"""Criteria on which samples, judges or raters disagree."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from statistics import fmean

from rubricjudge.rubrics.checking.evidence import (
    FEWEST_RUNS,
    Outcome,
    chance_of_at_least,
    finding,
    some_of,
    standing,
)
from rubricjudge.rubrics.checking.results import Finding
from rubricjudge.rubrics.checking.verdicts import Record, Response, Said, Verdicts
from rubricjudge.scoring.intervals import NOISE, mean_spread

# Two careful raters differ about this often on a sound criterion. Two coins differ half the time.
_USUAL = 0.15
_TOO_OFTEN = 0.25
# Opinions differ if they are this far apart, so that 4 and 5 out of 5 don't, and 1 and 4 do.
_APART = 0.5 - NOISE
# With fewer responses than this, even a coin often escapes.
_ENOUGH_TO_CLEAR = 20

_SIDES: dict[str, Callable[[Said], Sequence[float]]] = {
    "two raters": lambda said: said.raters,
    "two judges": lambda said: [*said.judges.values()] if len(said.judges) > 1 else said.panel,
    "two samples of one judge": lambda said: said.samples,
    "the judge and the raters": lambda said: [
        x for x in (*list(said.judges.values())[:1], said.by_raters) if x is not None
    ],
}


def disagreement(verdicts: Verdicts) -> Outcome:
    measured = {
        (record, side): splits
        for record in verdicts.records
        for side, credits_of in _SIDES.items()
        if len(splits := _splits(record, credits_of)) >= FEWEST_RUNS
    }
    if not measured:
        note = (
            "Disagreement couldn't be measured. That takes --samples, a second judge's grades of "
            "the same responses, or raters' labels."
        )
        return Outcome([], [note])
    stands = standing([_p_value(splits) for splits in measured.values()])
    found: dict[Record, list[str]] = {}
    for ((record, side), splits), is_so in zip(measured.items(), stands, strict=True):
        if is_so and (share := fmean(splits.values())) >= _TOO_OFTEN:
            how_often = f"{side} differ {share:.0%} of the time, on {len(splits):,} responses"
            found.setdefault(record, []).append(how_often)
    told = {record for (record, _), x in measured.items() if len(x) >= _ENOUGH_TO_CLEAR} | {*found}
    findings = [_finding(record, sides) for record, sides in found.items()]
    if few := [record for record in verdicts.records if record not in told]:
        note = (
            f"{some_of(few, verdicts)} had two opinions on under {_ENOUGH_TO_CLEAR} responses, "
            "which is too few to rule out disagreement."
        )
        return Outcome(findings, [note])
    return Outcome(findings, [])


def _splits(record: Record, credits_of: Callable[[Said], Sequence[float]]) -> dict[Response, float]:
    """For each response, the share of pairs of opinions that differ."""
    splits = {}
    for response in record.responses:
        credits = credits_of(response.said[record])
        if len(credits) > 1:
            splits[response] = fmean([abs(a - b) >= _APART for a, b in combinations(credits, 2)])
    return splits


def _p_value(splits: Mapping[Response, float]) -> float:
    """A binomial test, on the number of independent responses that would be as precise."""
    groups = defaultdict(list)
    for response, split in splits.items():
        groups[response.group].append(split)
    share, error, _ = mean_spread(*zip(*((len(x), sum(x)) for x in groups.values()), strict=True))
    trials = len(splits)
    if len(groups) >= FEWEST_RUNS and error > NOISE:
        trials = min(trials, max(len(groups), int(share * (1 - share) / error**2)))
    return chance_of_at_least(share * trials, trials, _USUAL)


def _finding(record: Record, sides: Sequence[str]) -> Finding:
    return finding(
        "disagreement",
        [record],
        f"is hard to agree on: {'; '.join(sides)}.",
        "Say what would be seen in a response that meets it, split it, or add a description with "
        "a case on each side.",
    )
