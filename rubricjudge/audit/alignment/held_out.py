"""Before and after on labels held out, beside a guess and the raters' own agreement."""

from collections.abc import Mapping, Sequence

import numpy as np

from rubricjudge.audit.alignment.folds import Labelled, by_criterion
from rubricjudge.audit.alignment.methods import confusion
from rubricjudge.audit.alignment.results import Faults, HeldOut
from rubricjudge.audit.labels.join import Key
from rubricjudge.audit.stats import metrics
from rubricjudge.audit.stats.estimates import Estimate, as_fields, from_confusion, paired_gap
from rubricjudge.audit.stats.guess import commonest_label
from rubricjudge.audit.stats.metrics import Array
from rubricjudge.model.verdict import Verdict


def guesses(pairs: Sequence[Labelled], fold_of: Mapping[Key, int]) -> dict[Key, bool]:
    """Each pair's guess is learnt from the other folds, as its aligned verdict is."""
    labels = np.array([pair.is_met for pair in pairs], dtype=np.float64)
    folds = np.array([fold_of[pair.key] for pair in pairs])
    said = commonest_label([pair.name for pair in pairs], labels, folds)
    return dict(zip((pair.key for pair in pairs), said.tolist(), strict=True))


def held_out(
    pairs: Sequence[Labelled],
    after: Mapping[Key, Verdict],
    guess: Mapping[Key, bool],
    criterion: str | None = None,
) -> HeldOut:
    """Every pair must have a known verdict, both before and after."""
    numbers = {name: n for n, name in enumerate(sorted({pair.group for pair in pairs}))}
    groups = np.array([numbers[pair.group] for pair in pairs])
    rows = {
        "before": confusion(pairs, [pair.verdict.value == 1 for pair in pairs]),
        "after": confusion(pairs, [after[pair.key].value == 1 for pair in pairs]),
        "guess": confusion(pairs, [guess[pair.key] for pair in pairs]),
    }
    rows["raters"] = _among_raters(rows["before"])
    figures = {
        name: from_confusion(each, groups, it=metrics.macro_f1)["it"] for name, each in rows.items()
    }
    if not rows["raters"].any():
        figures["raters"] = Estimate(why_not="no pair has labels from two raters")
    figures["gap"] = paired_gap(rows["after"], rows["before"], groups, metrics.macro_f1)
    return HeldOut(
        criterion=criterion,
        pairs=len(pairs),
        groups=len(numbers),
        faults=faults(pairs, after),
        **as_fields(figures),
    )


def _among_raters(rows: Array) -> Array:
    tp, fp, fn, tn = rows.T
    return metrics.peer_rows(tp + fn, fp + tn)


def for_each_criterion(
    pairs: Sequence[Labelled], after: Mapping[Key, Verdict], guess: Mapping[Key, bool]
) -> list[HeldOut]:
    found = [
        held_out(own, after, guess, name)
        for name, own in by_criterion(pairs).items()
        if name and len(own) < len(pairs)
    ]
    return sorted(found, key=lambda each: each.gap or 0)


def faults(pairs: Sequence[Labelled], after: Mapping[Key, Verdict]) -> Faults:
    faulty = [pair for pair in pairs if pair.is_met is (pair.criterion.weight < 0)]
    return Faults(
        labelled=len(faulty),
        before=sum((pair.verdict.value == 1) == pair.is_met for pair in faulty),
        after=sum((after[pair.key].value == 1) == pair.is_met for pair in faulty),
    )
