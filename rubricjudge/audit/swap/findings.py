"""From judges' verdicts, with no labels, to a `SwapAudit`."""

from collections.abc import Iterator, Sequence

from rubricjudge.audit.choices import models_field, validate_field, validate_focus
from rubricjudge.audit.disputed import disputed_tasks
from rubricjudge.audit.findings import examples, pairs_of
from rubricjudge.audit.labels.matching import read_judges
from rubricjudge.audit.labels.verdicts import Judged, Verdicts
from rubricjudge.audit.stats.estimates import as_fields
from rubricjudge.audit.swap import agreement, leniency
from rubricjudge.audit.swap.conclusion import conclude, conclude_alone
from rubricjudge.audit.swap.consistency import consistency
from rubricjudge.audit.swap.headline import shifts
from rubricjudge.audit.swap.pairs import Matched, Side
from rubricjudge.audit.swap.ranking import MOST_VALUES, reranking
from rubricjudge.audit.swap.report import SwapAudit, in_focus
from rubricjudge.audit.swap.results import JudgeFacts, Swap
from rubricjudge.display.text import counted
from rubricjudge.model.base import brief
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade


def swap_audit(
    judged: Judged, encoding: str | None, by: str | None, focus: Sequence[str]
) -> SwapAudit:
    """`audit` without labels. The first judge is the baseline."""
    judges, catalog = read_judges(judged, [], encoding)
    lender = next((judge for judge in judges if judge.grades), None)
    baseline, *others = sides = [Side(judge, catalog, lender) for judge in judges]
    facts = list(map(_facts, sides))
    if not others:
        _validate_alone(facts[0], by)
    validate_focus(focus, [side.judge.name for side in others or sides])
    matches = [Matched(baseline, other, catalog) for other in others]
    for matched in matches:
        _validate_overlap(matched)
    tasks = [grade.task for each in matches for grade, _ in each.grades.values()]
    validate_field(by, tasks)
    by = by or models_field(tasks)
    swaps = [_swap(matched, by) for matched in matches]
    warnings = [text for judge in judges for text in judge.warnings]
    for matched, swap in zip(matches, swaps, strict=True):
        warnings += _warnings(matched, swap)
    shown = in_focus(swaps, focus)
    return SwapAudit(
        baseline=judges[0].name,
        judges=facts,
        swaps=swaps,
        by=by,
        focus=list(dict.fromkeys(focus)),
        notes=list(_notes(judges, facts, swaps, by)),
        warnings=list(dict.fromkeys(warnings)),
        conclusion=(
            conclude(shown, judges, by, among=0 if focus else len(swaps))
            if swaps
            else conclude_alone(facts[0], judges[0])
        ),
        tasks=disputed_tasks((each for swap in swaps for each in swap.disagreements), catalog),
    )


def _facts(side: Side) -> JudgeFacts:
    judge = side.judge
    unknown = {key for key, answer in judge.answers.items() if answer.value is None}
    known, rate = len(judge.answers) - len(unknown), judge.cost_per_1000
    return JudgeFacts(
        name=judge.name,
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


def _validate_overlap(matched: Matched) -> None:
    if matched.settled:
        return
    judges = matched.before, matched.after
    both = " and ".join(brief(judge.name) for judge in judges)
    if matched.unknown or matched.unjudged:
        raise InputError(
            f"{both} have no pair that both settled: each shared one is unknown, of an empty "
            "answer, or checked by code; grade again to mend unknown verdicts"
        )
    has = (f"{brief(j.name)} has {examples([*pairs_of(j.answers), *j.strays])}" for j in judges)
    raise InputError(
        f"{both} judged no pair in common: {'; '.join(has)}. Use the same task ids, and each "
        "criterion's id or text"
    )


def _swap(matched: Matched, by: str | None) -> Swap:
    pairs, gaps, moves = matched.settled, leniency.gaps_of(matched.directed), shifts(matched)
    figures = agreement.on_met(pairs) | agreement.on_levels(pairs)
    return Swap(
        name=matched.after.name,
        pairs=len(pairs),
        tasks=len(matched.grades),
        groups=len({pair.unit for pair in pairs}),
        can_tell=leniency.can_tell(leniency.gaps_of(pairs)),
        kinder=sum(pair.kindness > 0 for pair in matched.directed),
        harsher=sum(pair.kindness < 0 for pair in matched.directed),
        places=leniency.places(matched, by),
        shifts=moves,
        ranking=reranking(matched, by, [each.metric for each in moves]) if by else None,
        disagreements=agreement.disputes(matched),
        unknown=matched.unknown,
        unjudged=matched.unjudged,
        only_before=[*pairs_of(matched.only_before), *matched.before.strays],
        only_after=[*pairs_of(matched.only_after), *matched.after.strays],
        **as_fields(figures | {"leniency": leniency.mean_gap(gaps)}),
    )


def _warnings(matched: Matched, swap: Swap) -> Iterator[str]:
    before, after = matched.before.name, matched.after.name
    both, grades = f"{before} and {after}", list(matched.grades.values())
    for has, lacks, pairs in ((before, after, swap.only_before), (after, before, swap.only_after)):
        if pairs:
            yield (
                f"{has} judged {counted(len(pairs), 'pair')} that {lacks} didn't, such as "
                f"{examples(pairs[:1])}; the comparison is on the {counted(swap.tasks, 'task')} "
                "that both judged"
            )
    if differing := sum(_scoring(old) != _scoring(new) for old, new in grades):
        yield (
            f"{both} have other criteria, weights or scoring rules on "
            f"{counted(differing, 'task')}, which moves the figures too"
        )
    is_clipped = any(grade.scoring.clip == "mean" for grade in grades[0])
    scores = (side for x in swap.shifts if x.metric == "score" for side in (x.before, x.after))
    if is_clipped and any(figure.bounds[0] <= 0 for figure in scores):
        yield "a mean score below 0 is shown as 0, but its change is from before that clip"
    if all(a.judge and (a.judge, a.verdicts) == (b.judge, b.verdicts) for a, b in grades):
        yield (
            f"{both} have the same settings and verdicts, so one may be a copy, or from the cache; "
            "to see how far a judge agrees with itself, grade with --samples 3"
        )


def _scoring(grade: Grade) -> object:
    """All that a summary's figures depend on, apart from the verdicts."""
    rule = grade.scoring
    weights = {each.id: (each.weight, each.required) for each in grade.task.rubric}
    return weights, rule.clip, rule.mean_of, rule.passing, rule.mean_of == "groups" and rule.by


def _notes(
    judges: Sequence[Verdicts], facts: Sequence[JudgeFacts], swaps: Sequence[Swap], by: str | None
) -> Iterator[str]:
    """What the report can't give, and why."""
    if not any(judge.tasks for judge in judges):
        yield "Tables hold no rubric, so each criterion is taken as required, with a weight of 1."
    if not all(judge.consistency for judge in facts):
        yield "Self-consistency is given only for a judge run with --samples 2 or more."
    if any(grade.usage.cost is None for judge in judges for grade in judge.grades):
        yield "For the cost of a model with no list price, grade again with --price."
    if swaps and by is None:
        yield "A ranking needs answers by several models, or --by FIELD."
    elif not all(swap.ranking for swap in swaps):
        yield f"A ranking by {by} needs 2 to {MOST_VALUES} values that have tasks in common."
