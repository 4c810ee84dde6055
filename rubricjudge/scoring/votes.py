"""From several judges' verdicts on one criterion to one verdict."""

from statistics import fmean
from typing import Literal

from rubricjudge.model.criterion import Criterion
from rubricjudge.model.verdict import Verdict

Vote = Literal["majority", "unanimous"]


def count_votes(criterion: Criterion, votes: list[Verdict], rule: Vote) -> Verdict:
    """Combine votes into one verdict, which is known only if unknown votes couldn't change it.

    `majority` takes the median vote, and `unanimous` the lowest: met only if every vote is. The
    probability is the mean of the votes' probabilities, where a vote without one counts as 0 or 1.
    """
    known = sorted(vote.value for vote in votes if vote.value is not None)
    unknown, scale = len(votes) - len(known), criterion.scale.values()
    lowest, highest = [min(scale)] * unknown + known, known + [max(scale)] * unknown
    if rule == "unanimous":
        low, high = lowest[0], highest[0]
    else:
        low, high = lowest[(len(votes) - 1) // 2], highest[len(votes) // 2]
    probability = None if unknown else round(fmean(map(chance_met, votes)), 8)
    if low == high and (speaker := next((vote for vote in votes if vote.value == low), None)):
        pooled = {"votes": votes, "probability": probability, "level_probabilities": None}
        return speaker.model_copy(update=pooled)
    fault = next((vote.error for vote in votes if vote.error), None)
    # If the known votes disagree, the verdict is `undecided`. It is an `error` only when failed
    # votes alone leave it open.
    if fault and len(set(known)) < 2:
        return Verdict(id=criterion.id, status="error", error=fault, votes=votes)
    return Verdict(id=criterion.id, status="undecided", votes=votes, probability=probability)


def chance_met(vote: Verdict) -> float:
    return float(vote.value == 1) if vote.probability is None else vote.probability
