"""How far two judges agree, and the pairs on which they don't."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from rubricjudge.audit.labels.verdicts import Answer
from rubricjudge.audit.stats import estimates, metrics
from rubricjudge.audit.stats.estimates import Estimate, Groups, as_fields, from_confusion
from rubricjudge.audit.swap.pairs import Matched, Settled
from rubricjudge.audit.swap.results import Agreement, Cells, Dispute, LevelAgreement
from rubricjudge.model.criterion import Criterion
from rubricjudge.scoring.grouping import resampling_group


def numbered(units: Sequence[str]) -> Groups:
    numbers = {unit: number for number, unit in enumerate(sorted(set(units)))}
    return np.array([numbers[unit] for unit in units], dtype=np.intp)


def on_pairs(pairs: Sequence[Settled]) -> Agreement:
    return _agreement([(pair.unit, pair.before == 1, pair.after == 1) for pair in pairs])


def on_tasks(matched: Matched) -> Agreement:
    """An empty answer fails without a judge, so it is left out."""
    outcomes = [
        (resampling_group(before.task), before.passed, after.passed)
        for before, after in matched.grades.values()
        if before.passed is not None and after.passed is not None and not before.task.is_empty
    ]
    return _agreement(outcomes, "no task has a pass or a fail from both judges")


def _agreement(answers: Sequence[tuple[str, bool, bool]], if_none: str = "") -> Agreement:
    before, after = np.array([answer[1:] for answer in answers], dtype=np.bool_).reshape(-1, 2).T
    rows = metrics.confusion_rows(before, after)
    groups = numbered([unit for unit, *_ in answers])
    wanted = {"share": metrics.accuracy, "kappa": metrics.kappa, "macro_f1": metrics.macro_f1}
    figures = dict.fromkeys(wanted, Estimate(why_not=if_none))
    if answers:
        figures = from_confusion(rows, groups, **wanted)
    both, only_after, only_before, neither = map(int, rows.sum(axis=0))
    cells = Cells(both=both, only_before=only_before, only_after=only_after, neither=neither)
    return Agreement(compared=len(answers), confusion=cells, **as_fields(figures))


def macro_f1_bounds(cells: Cells, unknown: int) -> tuple[float, float] | None:
    """Macro-F1 if the judges differed on all `unknown` pairs, and if they agreed on them all."""
    known = np.array([cells.both, cells.only_after, cells.only_before, cells.neither], dtype=float)
    some, (both, only_after, _, neither) = np.arange(unknown + 1)[:, None], np.eye(4)
    # Macro-F1 counts a disagreement the same whichever judge says met.
    low = metrics.macro_f1(known + unknown * only_after)
    high = np.nan_to_num(metrics.macro_f1(known + some * both + some[::-1] * neither), nan=1).max()
    return None if np.isnan(low) else (float(low), float(high))


def on_levels(pairs: Sequence[Settled]) -> LevelAgreement | None:
    # A table doesn't say which criteria have levels, but its values show that some do.
    partly = {pair.criterion.text for pair in pairs if pair.before % 1 or pair.after % 1}
    graded = [pair for pair in pairs if pair.criterion.levels or pair.criterion.text in partly]
    if not graded:
        return None
    before, after = np.array([(pair.before, pair.after) for pair in graded]).T
    groups = numbered([pair.unit for pair in graded])
    rows = np.column_stack([before == after, np.ones(len(graded))])
    figures = {
        "share": estimates.from_sums(rows, groups, _share, (0, 1)),
        "weighted_kappa": estimates.weighted_kappa(before, after, groups),
    }
    return LevelAgreement(compared=len(graded), confusion=_levels(graded), **as_fields(figures))


def _share(sums: metrics.Array) -> metrics.Array:
    return metrics.ratio(sums[..., 0], sums[..., 1])


def _levels(pairs: Sequence[Settled]) -> dict[str, dict[str, int]]:
    values: dict[str, float] = {}
    counts: Counter[tuple[str, str]] = Counter()
    for pair in pairs:
        before, after = (level_name(pair.criterion, value) for value in (pair.before, pair.after))
        values |= {before: pair.before, after: pair.after}
        counts[before, after] += 1
    names = sorted(values, key=lambda name: (-values[name], name))
    return {row: {name: counts[row, name] for name in names if counts[row, name]} for row in names}


def level_name(criterion: Criterion, value: float) -> str:
    named = (name for name, worth in criterion.scale.items() if worth == value)
    return next(named, f"{value:.2g}")


def disputes(matched: Matched) -> list[Dispute]:
    """The widest gaps first; then where the less sure judge is surest; then the heaviest."""
    found = [
        (pair, matched.before.answers[pair.key], matched.after.answers[pair.key])
        for pair in matched.settled
        if pair.before != pair.after
    ]

    def clearness(each: tuple[Settled, Answer, Answer]) -> tuple[float, ...]:
        pair, *answers = each
        reasons = sum(bool(answer.reason) for answer in answers)
        sureness = min(map(_sureness, answers))
        return abs(pair.kindness), sureness, abs(pair.criterion.weight), reasons

    return [_dispute(*each) for each in sorted(found, key=clearness, reverse=True)]


def _sureness(answer: Answer) -> float:
    if answer.probability is None:
        return 1.0
    return answer.probability if answer.value == 1 else 1 - answer.probability


def _dispute(pair: Settled, before: Answer, after: Answer) -> Dispute:
    return Dispute(
        task_id=pair.key[0],
        sample=pair.key[1],
        criterion=pair.key[2],
        text=pair.criterion.text,
        penalty=pair.criterion.weight < 0,
        before=level_name(pair.criterion, pair.before),
        after=level_name(pair.criterion, pair.after),
        kinder=None if pair.is_condition else pair.kindness > 0,
        reason_before=before.reason,
        reason_after=after.reason,
    )
