"""The closing words of an audit without labels. They never say which judge is right."""

import shlex
from collections.abc import Sequence

from rubricjudge.audit.labels.verdicts import Verdicts
from rubricjudge.audit.swap.chance import FEWEST_GROUPS
from rubricjudge.audit.swap.results import JudgeFacts, Shift, Swap
from rubricjudge.display.text import LABELS, counted, number, span
from rubricjudge.scoring.comparison.results import signed

FEWEST_PAIRS = 30


def is_too_small(swap: Swap) -> bool:
    return swap.agreement.compared < FEWEST_PAIRS or swap.groups < FEWEST_GROUPS


def conclude(swap: Swap, judges: Sequence[Verdicts], by: str | None, *, among: int) -> str:
    baseline, found = judges[0], swap.agreement
    other = next(judge for judge in judges if judge.name == swap.name)
    who = f"{swap.name}, the closest of {among}," if among > 1 else swap.name
    kappa = "" if found.kappa is None else f" (kappa {round(found.kappa, 2) + 0.0:.2f})"
    share = number(found.share or 0, "pass_rate")
    agrees = f"{who} agrees with {baseline.name} on {share} of {counted(found.compared, 'pair')}"
    if is_too_small(swap):
        size = f"so few pairs, in {counted(swap.groups, 'group')} of tasks,"
        sentences = [f"{agrees}{kappa}, but {size} can't tell what a swap would change."]
    else:
        sentences = [f"{agrees}{kappa}{_leaning(swap)}.", _movement(swap), _order(swap, by)]
    if swap.disagreements:
        step = f"to learn which is right where they differ, {_next([baseline, other])}"
    else:
        step = f"to learn whether both are wrong, {_next([baseline, other], drawn_from=1)}"
    return " ".join([*filter(None, sentences), f"Agreement isn't correctness: {step}"])


def conclude_alone(facts: JudgeFacts, judge: Verdicts) -> str:
    found = [
        f"Two samples of {each.model} agree on {number(each.share or 0, 'pass_rate')} of "
        f"{counted(each.pairs, 'pair')}."
        for each in facts.consistency
    ]
    step = f"to learn whether it is right, {_next([judge])}"
    return " ".join([*found, f"Agreement isn't correctness: {step}"])


def _leaning(swap: Swap) -> str:
    if swap.leniency and swap.leniency.clear:
        return f", and is {'more lenient' if swap.leniency.gap.bounds[0] > 0 else 'stricter'}"
    if places := sum(place.clear for place in swap.places):
        return f", and is stricter or more lenient in {counted(places, 'place')}"
    return ""


def _movement(swap: Swap) -> str:
    shift: Shift | None = getattr(swap, swap.headline)
    if shift is None:
        return ""
    metric, name = swap.headline, LABELS[swap.headline].lower()
    points = " points" if metric == "pass_rate" else ""
    interval = f"{signed(shift.change.ci95, metric)}{points}"
    if not shift.clear:
        why = "" if shift.change.value is not None else ", allowing for unknown verdicts"
        return f"The {name} isn't shown to move, but could by {interval}{why}."
    old, new = (_figure(each.bounds, metric) for each in (shift.before, shift.after))
    way = "rise" if shift.change.bounds[0] > 0 else "fall"
    return f"The {name} would {way} from {old} to {new}."


def _figure(bounds: tuple[float, float], metric: str) -> str:
    return span(bounds, metric).replace(" to ", "-")


def _order(swap: Swap, by: str | None) -> str:
    ranking = swap.ranking
    if ranking is None or ranking.tau is None:
        return ""
    if not ranking.reversals:
        return f"The ranking by {by} has no reversal."
    clear = sum(each.clear for each in ranking.reversals)
    reversals = counted(len(ranking.reversals), "reversal")
    return f"The ranking by {by} has {reversals}, {clear or 'none'} beyond chance."


def _next(judges: Sequence[Verdicts], drawn_from: int = 2) -> str:
    """The command that comes next. `label` needs the responses, which a table doesn't hold."""
    files = {
        shlex.quote(judge.path) or stand_in: judge
        for judge, stand_in in zip(judges, ("A.jsonl", "B.jsonl"), strict=False)
    }
    saving = "" if all(judge.path for judge in judges) else "save the grades and "
    with_text = [file for file, judge in files.items() if judge.tasks]
    if not with_text:
        return f"label some pairs and run  rubricjudge audit {' '.join(files)} --labels FILE"
    return f"{saving}run  rubricjudge label {' '.join(files) if drawn_from > 1 else with_text[0]}"
