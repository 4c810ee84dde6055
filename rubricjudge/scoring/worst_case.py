"""A grade as it would be if every missing verdict had gone against the response."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

from rubricjudge.model.criterion import Criterion
from rubricjudge.model.expected import deciding, distribution
from rubricjudge.model.grade import Grade, has_score
from rubricjudge.model.verdict import Verdict
from rubricjudge.scoring.rules import make_grade, may_not_apply
from rubricjudge.scoring.votes import chance_met


def is_complete(grade: Grade) -> bool:
    """Whether no verdict is missing, nor any vote behind one. An empty answer needs none."""
    decided = (deciding(verdict, grade.judge) for verdict in grade.verdicts)
    return grade.task.is_empty or all(map(_is_whole, grade.task.rubric, decided))


def worst_cases(grade: Grade) -> list[Grade]:
    """Complete grades, with each missing verdict unmet, or incurred if it is a penalty.

    A criterion whose condition is unknown may not apply. Leaving it out makes a negative score
    lower still, so there is a second grade without those, penalties aside.
    """
    judged = list(zip(grade.task.rubric, grade.verdicts, strict=True))
    applying = [_against(*pair, grade.judge) for pair in judged]
    left_out = [
        Verdict(id=filled.id, status="not_applicable")
        if criterion.weight > 0 and may_not_apply(criterion, verdict)
        else filled
        for (criterion, verdict), filled in zip(judged, applying, strict=True)
    ]
    kept = {name: getattr(grade, name) for name in ("judge", "scoring", "usage", "notes")}
    cases = [applying] if left_out == applying else [applying, left_out]
    return list(filter(has_score, (make_grade(grade.task, each, **kept) for each in cases)))


def _is_whole(criterion: Criterion, verdict: Verdict) -> bool:
    if verdict.value is None:
        return verdict.status == "not_applicable"
    return distribution(criterion, verdict) is not None


def _against(criterion: Criterion, given: Verdict, judge: Mapping[str, Any]) -> Verdict:
    """The votes that were cast keep their part in the probability, unless a fit would move it."""
    verdict, scale = deciding(given, judge), criterion.scale
    if _is_whole(criterion, verdict):
        return given
    if verdict.value is None:
        level = (max if criterion.weight < 0 else min)(scale, key=scale.__getitem__)
        kept = {"probability": verdict.probability, "votes": verdict.votes}
        named = level if criterion.levels else None
        verdict = Verdict.of_value(verdict.id, scale[level], level=named, **kept)
    if verdict.probability is not None:
        return verdict
    votes = verdict.votes and [_against(criterion, vote, {}) for vote in verdict.votes]
    probability = fmean(map(chance_met, votes or [verdict]))
    if any("fit" in each for each in (judge, *judge.get("members", ()))):
        probability = float(criterion.weight < 0)
    return verdict.model_copy(update={"votes": votes, "probability": probability})
