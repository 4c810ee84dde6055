"""How far two judges agree, and the pairs on which they don't."""

from collections.abc import Sequence

import numpy as np

from rubricjudge.audit.labels.verdicts import Answer
from rubricjudge.audit.stats import estimates, metrics
from rubricjudge.audit.stats.estimates import Estimate, Groups, from_confusion
from rubricjudge.audit.swap.pairs import Matched, Settled
from rubricjudge.audit.swap.results import Dispute
from rubricjudge.model.criterion import Criterion

NO_LEVELS = Estimate(why_not="no criterion has levels")


def numbered(units: Sequence[str]) -> Groups:
    return np.unique(units, return_inverse=True)[1]


def on_met(pairs: Sequence[Settled]) -> dict[str, Estimate]:
    before, after = np.array([(pair.before, pair.after) for pair in pairs]).T
    rows, groups = metrics.confusion_rows(before == 1, after == 1), [pair.unit for pair in pairs]
    return from_confusion(rows, numbered(groups), agreement=metrics.accuracy, kappa=metrics.kappa)


def on_levels(pairs: Sequence[Settled]) -> dict[str, Estimate]:
    # A table doesn't say which criteria have levels, but its values show that some do.
    partly = {pair.criterion.text for pair in pairs if pair.before % 1 or pair.after % 1}
    graded = [pair for pair in pairs if pair.criterion.levels or pair.criterion.text in partly]
    if not graded:
        return {"same_level": NO_LEVELS, "weighted_kappa": NO_LEVELS}
    before, after = np.array([(pair.before, pair.after) for pair in graded]).T
    groups = numbered([pair.unit for pair in graded])
    same = metrics.confusion_rows(np.full(len(graded), True), before == after)
    return {
        **from_confusion(same, groups, same_level=metrics.accuracy),
        "weighted_kappa": estimates.weighted_kappa(before, after, groups),
    }


def disputes(matched: Matched) -> list[Dispute]:
    """The widest gaps first; then where the less sure judge is surest; then the heaviest."""
    before, after = matched.before.answers, matched.after.answers

    def clearness(pair: Settled) -> tuple[float, ...]:
        sureness = min(_sureness(before[pair.key]), _sureness(after[pair.key]))
        return abs(pair.kindness), sureness, abs(pair.criterion.weight)

    differing = (pair for pair in matched.settled if pair.before != pair.after)
    return [
        Dispute(
            task_id=pair.key[0],
            sample=pair.key[1],
            criterion=pair.key[2],
            text=pair.criterion.text,
            before=_level_name(pair.criterion, pair.before),
            after=_level_name(pair.criterion, pair.after),
            reason_before=before[pair.key].reason,
            reason_after=after[pair.key].reason,
            lenient=None if pair.is_condition else pair.kindness > 0,
        )
        for pair in sorted(differing, key=clearness, reverse=True)
    ]


def _sureness(answer: Answer) -> float:
    if answer.probability is None:
        return 1.0
    return answer.probability if answer.value == 1 else 1 - answer.probability


def _level_name(criterion: Criterion, value: float) -> str:
    named = (name for name, worth in criterion.scale.items() if worth == value)
    return next(named, f"{value:.2g}")
