"""How far a judge agrees with itself, where it was sampled several times on each pair."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rubricjudge.audit.stats import metrics
from rubricjudge.audit.stats.estimates import as_fields, from_confusion
from rubricjudge.audit.swap.agreement import numbered
from rubricjudge.audit.swap.results import Consistency
from rubricjudge.model.grade import Grade
from rubricjudge.model.verdict import Verdict
from rubricjudge.runs.show.votes import votes_in
from rubricjudge.scoring.grouping import resampling_group


class _Voter(NamedTuple):
    """A model with its settings. Its samples share both; a panel's members differ in one."""

    model: str
    settings: str


class _Ballot(NamedTuple):
    unit: str
    met: int
    unmet: int


def consistency(grades: Sequence[Grade]) -> list[Consistency]:
    """One for each model that voted more than once on a pair."""
    ballots: defaultdict[_Voter, list[_Ballot]] = defaultdict(list)
    for grade in grades:
        for verdict in _voted(grade):
            for voter, values in _known_votes(verdict, grade.judge).items():
                if len(values) > 1:
                    met = values.count(1)
                    unit = resampling_group(grade.task)
                    ballots[voter].append(_Ballot(unit, met, len(values) - met))
    uses = Counter(voter.model for voter in ballots)
    return [
        _figures(f"{voter.model} ({place})" if uses[voter.model] > 1 else voter.model, found)
        for place, (voter, found) in enumerate(ballots.items(), start=1)
    ]


def _voted(grade: Grade) -> Iterator[Verdict]:
    """The verdicts, on criteria and on their conditions, that were made from votes."""
    for verdict in grade.verdicts:
        yield from (each for each in (verdict.condition, verdict) if each and each.votes)


def _known_votes(verdict: Verdict, judge: Mapping[str, Any]) -> dict[_Voter, list[float]]:
    if judge.get("members"):
        parts = [(vote.verdict, vote.settings) for vote in votes_in(verdict, judge)]
    else:  # Grades that record no members have only each vote's `judge` to tell voters apart.
        parts = [(verdict, {"model": judge.get("model")})]
    found: defaultdict[_Voter, list[float]] = defaultdict(list)
    for part, settings in parts:
        written = json.dumps(settings, sort_keys=True, default=str)
        for vote in _leaves(part):
            model = str(vote.judge or settings.get("model") or "judge")
            if vote.value is not None:
                found[_Voter(model, written)].append(vote.value)
    return found


def _leaves(verdict: Verdict) -> list[Verdict]:
    return [leaf for vote in verdict.votes or () for leaf in _leaves(vote)] or [verdict]


def _figures(model: str, ballots: Sequence[_Ballot]) -> Consistency:
    met, unmet = np.array([ballot[1:] for ballot in ballots], dtype=np.float64).T
    rows, groups = metrics.coincidence_rows(met, unmet), numbered([each.unit for each in ballots])
    return Consistency(
        model=model,
        pairs=len(ballots),
        split=int((met * unmet > 0).sum()),
        **as_fields(from_confusion(rows, groups, agreement=metrics.accuracy, alpha=metrics.alpha)),
    )
