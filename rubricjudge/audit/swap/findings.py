"""From judges' verdicts, with no labels, to a `SwapAudit`."""

from collections.abc import Iterable, Sequence
from itertools import islice

from rubricjudge.audit.labels.join import Catalog, Key
from rubricjudge.audit.labels.verdicts import Judged, Verdicts, read_judges
from rubricjudge.audit.results import Pair
from rubricjudge.audit.swap import agreement, caveats, leniency
from rubricjudge.audit.swap.conclusion import conclude, conclude_alone
from rubricjudge.audit.swap.consistency import consistency
from rubricjudge.audit.swap.headline import Scored, shift
from rubricjudge.audit.swap.pairs import Matched, Side
from rubricjudge.audit.swap.ranking import MOST_VALUES, reranking
from rubricjudge.audit.swap.report import SwapAudit, closest
from rubricjudge.audit.swap.results import JudgeFacts, Metric, Reranking, Source, Swap
from rubricjudge.model.base import brief, located, suggestion
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade
from rubricjudge.scoring.grouping import NO_GROUP, criteria_by, group_names, known_keys

_ANSWERED_BY = "model"
_KEYS_SHOWN = 40


def swap_audit(
    judged: Judged,
    *,
    encoding: str | None = None,
    by: str | None = None,
    focus: str | Iterable[str] | None = (),
) -> SwapAudit:
    """`audit` without labels. The first judge is the baseline."""
    judges, catalog = read_judges(judged, [], encoding)
    lender = next((judge for judge in judges if judge.grades), None)
    baseline, *others = sides = [Side(judge, catalog, lender) for judge in judges]
    facts = list(map(_facts, sides))
    if not others:
        _validate_alone(facts[0], by)
    named = [focus] if isinstance(focus, str) else list(dict.fromkeys(focus or ()))
    for name in named:
        _validate_focus(name, [judge.name for judge in judges])
    matches = [_matched(baseline, other, catalog) for other in others]
    by = _field(by, [grade for each in matches for grade, _ in each.grades.values()])
    swaps = [_swap(matched, by) for matched in matches]
    warnings = [text for judge in judges for text in judge.warnings]
    for matched, swap in zip(matches, swaps, strict=True):
        warnings += caveats.warnings(matched, swap, by)
    wanted = [swap for swap in swaps if swap.name in named] or swaps
    return SwapAudit(
        baseline=judges[0].name,
        judges=facts,
        swaps=swaps,
        by=by,
        focus=named,
        notes=list(caveats.notes(judges, facts, swaps, by)),
        warnings=list(dict.fromkeys(warnings)),
        conclusion=(
            conclude(closest(wanted), judges, by, among=len(wanted))
            if swaps
            else conclude_alone(facts[0], judges[0])
        ),
    )


def _facts(side: Side) -> JudgeFacts:
    judge = side.judge
    source: Source = "grades" if judge.grades else "table" if judge.rows else "clbench"
    unknown = {key for key, answer in judge.answers.items() if answer.value is None}
    known, rate = len(judge.answers) - len(unknown), judge.cost_per_1000
    return JudgeFacts(
        name=judge.name,
        source=source,
        verdicts=known,
        unknown=len(unknown - side.unjudged),
        cost=None if rate is None else round(rate * known / 1000, 10),
        cost_per_1000=rate,
        consistency=consistency(judge.grades),
    )


def _validate_alone(judge: JudgeFacts, by: str | None) -> None:
    if not judge.consistency:
        raise InputError(
            f"there is nothing to compare {brief(judge.name)} with; add another judge's verdicts "
            "on the same responses, or --labels FILE, or grade with --samples 3 to see how far it "
            "agrees with itself"
        )
    if by is not None:
        raise InputError("--by breaks down a comparison; add another judge, or --labels FILE")


def _validate_focus(focus: str, names: Sequence[str]) -> None:
    if focus in (names[1:] or names):
        return
    if focus == names[0]:
        raise InputError(
            f"{brief(focus)} is the baseline, which every judge is set against; focus on one of "
            f"{', '.join(names[1:])}, or put another judge first"
        )
    raise InputError(f"no judge is named {brief(focus)}; {suggestion(focus, names[1:] or names)}")


def _matched(baseline: Side, other: Side, catalog: Catalog) -> Matched:
    matched = Matched(baseline, other, catalog)
    if matched.settled:
        return matched
    judges = matched.before, matched.after
    both = " and ".join(brief(judge.name) for judge in judges)
    if matched.unknown or matched.unjudged:
        raise InputError(
            f"{both} have no pair that both settled: each shared one is unknown, of an empty "
            "answer, or checked by code; grade again to mend unknown verdicts"
        )
    has = (f"{brief(judge.name)} has {_examples(judge)}" for judge in judges)
    raise InputError(
        f"{both} judged no pair in common: {'; '.join(has)}. Use the same task ids, and each "
        "criterion's id or text"
    )


def _examples(judge: Verdicts) -> str:
    pairs = islice([*_pairs(judge.answers), *judge.strays], 2)
    return ", ".join(map(caveats.pair_name, pairs)) or "nothing"


def _pairs(keys: Iterable[Key]) -> list[Pair]:
    return [Pair(task_id=id, sample=sample, criterion=name) for id, sample, name in keys]


def _values(grades: Iterable[Grade], by: str) -> set[str]:
    names = (criteria_by(grade, by) or group_names(grade.task, by) for grade in grades)
    return {name for each in names for name in each} - {NO_GROUP}


def _field(by: str | None, grades: Sequence[Grade]) -> str | None:
    """The field that was asked for, or else the model that answered, if there are several."""
    if by is None:
        return _ANSWERED_BY if len(_values(grades, _ANSWERED_BY)) > 1 else None
    if not _values(grades, by):
        keys = sorted({key for grade in grades for key in known_keys(grade.task)})
        known = ", ".join(map(brief, keys[:_KEYS_SHOWN]))
        raise InputError(
            f"no task that both judged has {brief(by)} to group by; choose from {known}"
        )
    return by


def _swap(matched: Matched, by: str | None) -> Swap:
    before, after = _scored(matched, None)
    pass_rate, score = shift(before, after, "pass_rate"), shift(before, after, "score")
    by_passes = pass_rate and (before.summary.headline == "pass_rate" or not score)
    headline: Metric = "pass_rate" if by_passes else "score"
    on_pairs = agreement.on_pairs(matched.settled)
    places, untested = leniency.places(matched, by)
    # A whole task that one lacks may never have been sent, but a gap within one may be a failure.
    gaps = sum(key[:2] in matched.grades for key in (*matched.only_before, *matched.only_after))
    return Swap(
        name=matched.after.name,
        tasks=len(matched.grades),
        groups=len({pair.unit for pair in matched.settled}),
        agreement=on_pairs,
        levels=agreement.on_levels(matched.settled),
        task_level=agreement.on_tasks(matched),
        macro_f1_bounds=agreement.macro_f1_bounds(on_pairs.confusion, matched.unknown + gaps),
        leniency=leniency.overall(matched),
        places=places,
        untested_places=untested,
        headline=headline,
        pass_rate=pass_rate,
        score=score,
        ranking=_ranking(matched, by, headline),
        disagreements=agreement.disputes(matched),
        unknown=matched.unknown,
        unjudged=matched.unjudged,
        only_before=[*_pairs(matched.only_before), *matched.before.strays],
        only_after=[*_pairs(matched.only_after), *matched.after.strays],
    )


def _scored(matched: Matched, by: str | None) -> list[Scored]:
    scored = []
    for side, judge in enumerate((matched.before, matched.after)):
        with located(judge.path or judge.name):
            scored.append(Scored((grades[side] for grades in matched.grades.values()), by))
    return scored


def _ranking(matched: Matched, by: str | None, headline: Metric) -> Reranking | None:
    grades = (grade for grade, _ in matched.grades.values())
    if by is None or not 1 < len(_values(grades, by)) <= MOST_VALUES:
        return None
    before, after = _scored(matched, by)
    found = reranking(before, after, headline)
    if found and found.tau is not None:
        return found
    # Where every task fails, the pass rate ranks nothing, but the score may.
    return reranking(before, after, "score") or found
