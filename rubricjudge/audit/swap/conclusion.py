"""The closing words of an audit without labels. They never say which judge is right."""

import shlex
from collections.abc import Iterator, Sequence
from math import fsum

from rubricjudge.audit.labels.sampling import TaskKey, task_key
from rubricjudge.audit.labels.verdicts import Verdicts
from rubricjudge.audit.swap.results import Consistency, JudgeFacts, Reranking, Shift, Swap
from rubricjudge.audit.wording import listed, quoted
from rubricjudge.display.text import LABELS, counted, dollars, number, span
from rubricjudge.scoring.comparison.results import direction, signed


def conclude(
    swaps: Sequence[Swap], judges: Sequence[Verdicts], by: str | None, *, among: int
) -> str:
    """`among` is the number of judges that the one swap was chosen from, if it was."""
    baseline, named = judges[0], {judge.name: judge for judge in judges}
    sentences: list[str] = []
    for swap in swaps:
        who = f"{swap.name}, the closest of {among}," if among > 1 else swap.name
        sentences += _sentences(swap, f"{who} agrees with {baseline.name}", by)
        sentences += _cost(baseline, named[swap.name])
    if any(swap.disagreements for swap in swaps):
        step = _next(
            "which is right where they differ", [baseline, *(named[x.name] for x in swaps)]
        )
    else:
        step = _next("whether both are wrong", [next((j for j in judges if j.tasks), baseline)])
    return " ".join([*sentences, step])


def conclude_alone(facts: JudgeFacts, judge: Verdicts) -> str:
    found = [
        f"Two samples of {each.model} agree on {number(each.agreement, 'pass_rate')} of "
        f"{counted(each.pairs, 'pair')}{_on_levels(each)}."
        for each in facts.consistency
    ]
    return " ".join([*found, _next("whether it is right", [judge])])


def _sentences(swap: Swap, opening: str, by: str | None) -> Iterator[str]:
    kappa = "" if swap.kappa is None else f" (kappa {round(swap.kappa, 2) + 0.0:.2f})"
    share = f"{number(swap.agreement, 'pass_rate')} of {counted(swap.pairs, 'pair')}"
    yield f"{opening} on {share}{kappa}{_on_levels(swap)}{_leaning(swap)}."
    if swap.unknown:
        yield f"That leaves out {counted(swap.unknown, 'pair')} with an unknown verdict."
    if not swap.can_tell:
        few = counted(swap.groups, "independent task or group", "independent tasks or groups")
        yield f"Can't tell what a swap would change from only {few}."
        return
    # A headline that stands still, as when every task fails, mustn't hide that the other moves.
    moving = [shift for shift in swap.shifts if direction(shift.change)]
    yield from (_movement(shift) for shift in swap.shifts if shift in [swap.shifts[0], *moving[:1]])
    if swap.ranking and swap.ranking.tau is not None:
        yield f"The ranking by {by} has {reversals_text(swap.ranking)}."


def _on_levels(found: Swap | Consistency) -> str:
    """Two levels that are both short of the top count as agreement, however far apart they are."""
    if found.same_level is None:
        return ""
    share = number(found.same_level, "pass_rate")
    return f" about met or not, with the same level on {share} of those that have levels"


def _cost(before: Verdicts, after: Verdicts) -> Iterator[str]:
    """On the same tasks. A rate for each verdict would hide what --stop-early saves."""
    old, new = _task_costs(before), _task_costs(after)
    if shared := old.keys() & new.keys():
        was, now = (dollars(fsum(costs[key] for key in shared)) for costs in (old, new))
        yield f"The cost of the same {counted(len(shared), 'task')} is {now}, against {was}."


def _task_costs(judge: Verdicts) -> dict[TaskKey, float]:
    """A task with an error is left out, since a call that failed may have cost nothing."""
    return {
        task_key(grade.task): grade.usage.cost or 0.0
        for grade in judge.grades
        if judge.cost_per_1000 is not None and not any(each.error for each in grade.verdicts)
    }


def _leaning(swap: Swap) -> str:
    low, high = swap.ci95["leniency"] or (0, 0)
    overall = (low > 0) - (high < 0)
    words = {1: "more lenient", -1: "stricter"}
    parts = [f"{words[overall]} overall"] if overall else []
    # Places that lean the same way as the whole only repeat it.
    for way in words:
        names = [quoted(x.name) for x in swap.places if x.clear and x.leniency * way > 0]
        if names and way != overall:
            parts.append(f"{words[way]} on {listed(names)}")
    return f", and is {', but '.join(parts)}" if parts else ""


def _movement(shift: Shift) -> str:
    metric, name = shift.metric, LABELS[shift.metric].lower()
    if way := direction(shift.change):
        old, new = (
            span(x.bounds, metric).replace(" to ", "-") for x in (shift.before, shift.after)
        )
        return f"The {name} would {'rise' if way > 0 else 'fall'} from {old} to {new}."
    points = " points" if metric == "pass_rate" else ""
    why = "" if shift.change.value is not None else ", allowing for unknown verdicts"
    interval = signed(shift.change.ci95, metric)
    return f"The {name} isn't shown to move, but could by {interval}{points}{why}."


def reversals_text(ranking: Reranking) -> str:
    if not ranking.reversals:
        return "no reversal"
    clear = [f"{x.ahead_after} passes {x.ahead_before}" for x in ranking.reversals if x.clear]
    found = f"{counted(len(ranking.reversals), 'reversal')}, {len(clear) or 'none'} beyond chance"
    return f"{found}: {listed(clear)}" if clear else found


def _next(question: str, judges: Sequence[Verdicts]) -> str:
    """The command that comes next. `label` needs the responses, which a table doesn't hold."""
    files = " ".join(dict.fromkeys(shlex.quote(j.path) if j.path else "GRADES..." for j in judges))
    step = f"run  rubricjudge label {files}"
    if not any(judge.tasks for judge in judges):
        step = f"label some pairs and run  rubricjudge audit {files} --labels FILE"
    return f"Agreement isn't correctness: to learn {question}, {step}"
