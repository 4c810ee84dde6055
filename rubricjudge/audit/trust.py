"""The rule behind an audit's closing sentence. docs/auditing.md states it."""

from collections.abc import Iterator, Sequence

from rubricjudge.audit.results import Humans, JudgeAudit, Labeller, Rank, TaskAgreement, Trust
from rubricjudge.audit.stats.estimates import Estimate
from rubricjudge.display.text import counted

_POOR, _GOOD = 0.4, 0.6
_FEWEST_PAIRS, _ENOUGH_PAIRS = 30, 100
_MOST_UNKNOWN = 0.05
_LEAST_TASK_ACCURACY = 0.8


def conclude(
    name: str,
    figures: dict[str, Estimate],
    pairs: int,
    unknown_share: float,
    humans: Humans,
    tasks: TaskAgreement,
    labelled_by: Labeller,
) -> tuple[Trust, str]:
    kappa, unsure = figures["kappa"], f"Too little evidence to trust {name}"
    if pairs < _FEWEST_PAIRS:
        cure = "mend its unknown verdicts" if unknown_share >= 0.5 else "label more"
        return "too_little_evidence", f"{unsure}: only {counted(pairs, 'pair')} compared; {cure}."
    if kappa.value is None or kappa.ci95 is None or figures["balanced_accuracy"].value is None:
        return "too_little_evidence", f"{unsure}: the labels need both met and unmet pairs."
    low, high = kappa.ci95
    whom = "people" if labelled_by == "people" else "the model-labelled answers"
    shown = (round(each, 2) + 0.0 for each in (kappa.value, low, high))  # never "-0.00"
    evidence = "kappa {:.2f}, 95% interval {:.2f} to {:.2f}".format(*shown)
    if kappa.value < _POOR and high < _GOOD:
        found = f"it agrees poorly with {whom} ({evidence})"
        if humans.alpha is not None and humans.alpha < _POOR:
            found += f", though so do the raters with each other (alpha {humans.alpha:.2f})"
        return "no", f"Do not trust {name}: {found}."
    if low < _POOR and high >= _GOOD:
        found = f"its agreement could be poor or good ({evidence}); label more tasks"
        return "too_little_evidence", f"{unsure}: {found}."
    doubts = " and ".join(_doubts(pairs, unknown_share, tasks))
    if low >= _GOOD:
        found = f"it agrees well with {whom} ({evidence})"
    elif low >= _POOR and _reaches_ceiling(figures["pairwise_f1"].value, humans):
        found = f"it agrees with the raters as well as they do with each other ({evidence})"
    else:
        found = f"it is shown to agree only moderately with {whom} ({evidence})"
        return "with_care", f"Use {name} with care: {found}{doubts and ', and '}{doubts}."
    if doubts:
        return "with_care", f"Use {name} with care: {found}, but {doubts}."
    return "yes", f"You can trust {name} on criteria like these: {found}."


def _reaches_ceiling(pairwise_f1: float | None, humans: Humans) -> bool:
    if pairwise_f1 is None or humans.pairwise_f1 is None:
        return False
    return humans.shared_pairs >= _ENOUGH_PAIRS and pairwise_f1 >= humans.pairwise_f1


def _doubts(pairs: int, unknown_share: float, tasks: TaskAgreement) -> Iterator[str]:
    if round(unknown_share, 12) > _MOST_UNKNOWN:
        yield f"{unknown_share:.1%} of its verdicts are unknown or missing"
    if pairs < _ENOUGH_PAIRS:
        yield f"only {pairs} pairs were compared"
    if (interval := tasks.ci95["accuracy"]) and interval[1] < _LEAST_TASK_ACCURACY:
        yield f"it gets pass or fail right on only {tasks.accuracy:.0%} of tasks"


def conclude_all(judges: Sequence[JudgeAudit], ranking: Sequence[Rank]) -> str:
    """The conclusion on the most trusted judge, with ties broken by rank."""
    if len(judges) == 1:
        return judges[0].conclusion
    order = ["yes", "with_care", "too_little_evidence", "no"]
    places = {rank.name: place for place, rank in enumerate(ranking)}
    best = min(judges, key=lambda judge: (order.index(judge.trust), places.get(judge.name, 0)))
    if best.trust == "no":
        whom = f"any of these {len(judges)} judges, even the best, {best.name}"
        return best.conclusion.replace(f"trust {best.name}:", f"trust {whom}:", 1)
    poor = sum(judge.trust == "no" for judge in judges)
    others = f"; do not trust {poor} of the others." if poor else "."
    return best.conclusion.removesuffix(".") + others
