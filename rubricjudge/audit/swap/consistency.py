"""How far a judge agrees with itself, where it was sampled several times on each pair."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rubricjudge.audit.stats import metrics
from rubricjudge.audit.stats.estimates import Estimate, as_fields, from_confusion
from rubricjudge.audit.swap.agreement import NO_LEVELS, numbered
from rubricjudge.audit.swap.results import Consistency
from rubricjudge.model.grade import Grade
from rubricjudge.model.verdict import Verdict
from rubricjudge.runs.show.votes import votes_in
from rubricjudge.scoring.grouping import cluster_of


class _Voter(NamedTuple):
    """A model with its settings. Its samples share both; a panel's members differ in one."""

    model: str
    settings: str


class _Ballot(NamedTuple):
    unit: str
    values: list[float]
    has_levels: bool


def consistency(grades: Sequence[Grade]) -> list[Consistency]:
    """One for each model that voted more than once on a pair."""
    ballots: defaultdict[_Voter, list[_Ballot]] = defaultdict(list)
    for grade in grades:
        unit = cluster_of(grade.task)
        for verdict, has_levels in _voted(grade):
            for voter, values in _known_votes(verdict, grade.judge).items():
                if len(values) > 1:
                    ballots[voter].append(_Ballot(unit, values, has_levels))
    uses = Counter(voter.model for voter in ballots)
    return [
        _figures(f"{voter.model} ({place})" if uses[voter.model] > 1 else voter.model, found)
        for place, (voter, found) in enumerate(ballots.items(), start=1)
    ]


def _voted(grade: Grade) -> Iterator[tuple[Verdict, bool]]:
    """The verdicts on criteria and conditions that were made from votes, and which have levels."""
    for criterion, verdict in zip(grade.task.rubric, grade.verdicts, strict=True):
        if verdict.condition and verdict.condition.votes:
            yield verdict.condition, False
        if verdict.votes:
            yield verdict, bool(criterion.levels)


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
    met, votes = np.array([(x.values.count(1), len(x.values)) for x in ballots], dtype=float).T
    rows, groups = metrics.coincidence_rows(met, votes - met), numbered([x.unit for x in ballots])
    figures = from_confusion(rows, groups, agreement=metrics.accuracy, alpha=metrics.alpha)
    return Consistency(
        model=model,
        pairs=len(ballots),
        split=sum(len(set(each.values)) > 1 for each in ballots),
        **as_fields(figures | _on_levels([each for each in ballots if each.has_levels])),
    )


def _on_levels(ballots: Sequence[_Ballot]) -> dict[str, Estimate]:
    """Each vote counts for the share of the pair's other votes that chose its level."""
    if not ballots:
        return {"same_level": NO_LEVELS}
    rows = []
    for _, values, _ in ballots:
        same = sum(values.count(value) - 1 for value in values) / (len(values) - 1)
        rows.append((same, 0, len(values) - same, 0))
    groups = numbered([each.unit for each in ballots])
    return from_confusion(np.array(rows), groups, same_level=metrics.accuracy)
