"""The rule behind the conclusion on whole tasks. docs/labels.md states it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rubricjudge.audit.results import Trust
from rubricjudge.audit.whole.comparison import SCORES_ALIKE
from rubricjudge.audit.whole_tasks import WholeTaskJudge
from rubricjudge.display.text import counted

_FEWEST_TASKS, _ENOUGH_TASKS, _FEWEST_OF_EACH = 30, 100, 10
_MOST_UNKNOWN = 0.05
_LEAST_ALPHA = 0.4
_MOST_TRUSTED_FIRST = ("yes", "with_care", "too_little_evidence", "no")


class _Measure(NamedTuple):
    title: str
    does: str
    poor: float
    good: float


# AUROC has kappa's thresholds on Somers' D, which is 2 AUROC - 1.
_MEASURES = {
    "kappa": _Measure("kappa", "its pass or fail {} with the thumbs", 0.4, 0.6),
    "auroc": _Measure("AUROC", "its score {} with the thumbs", 0.7, 0.8),
    "spearman": _Measure("Spearman", "its score {} with the ratings", 0.4, 0.6),
}
_WELL, _MODERATELY, _POORLY = "agrees well", "agrees moderately", "agrees poorly"
_UNCLEAR = "may agree well or poorly"


def conclude(judge: WholeTaskJudge, atypical: int, alpha: float | None) -> tuple[Trust, str]:
    """`atypical` counts the compared tasks that have a label other than the commonest."""
    whom = f"{judge.name} on whole tasks"
    unsure = f"Too little evidence to trust {whom}"
    if lack := _lack(judge, atypical):
        return "too_little_evidence", f"{unsure}: {lack}."
    if judge.undefined.get("spearman") == SCORES_ALIKE:
        return (
            "no",
            f"Do not trust {whom}: it gives them all one score, though their ratings differ.",
        )
    findings = dict(_findings(judge))
    found, levels = ", and ".join(findings), set(findings.values())
    if levels.isdisjoint((_WELL, _MODERATELY)):
        if _POORLY not in levels:
            return "too_little_evidence", f"{unsure}: {found}; label more tasks."
        cause = "The rubric may be at fault, which labels on criteria would show"
        if alpha is not None and alpha < _LEAST_ALPHA:
            cause = f"The raters agree poorly with each other too (alpha {alpha:.2f})"
        if _is_reversed(judge):
            cause = "That is worse than chance, so check that a higher label means a better answer"
        return "no", f"Do not trust {whom}: {found}. {cause}."
    doubts = " and ".join(_doubts(judge))
    if levels == {_WELL} and not doubts:
        return "yes", f"You can trust {whom} like these: {found}. That tests no single criterion."
    return (
        "with_care",
        f"Use {judge.name} with care on whole tasks: {found}{doubts and '; '}{doubts}.",
    )


def _lack(judge: WholeTaskJudge, atypical: int) -> str | None:
    if judge.tasks < _FEWEST_TASKS:
        cure = "mend its unknown verdicts" if judge.unknown > judge.tasks else "label more"
        return f"only {counted(judge.tasks, 'task')} compared; {cure}"
    if atypical < _FEWEST_OF_EACH:
        return (
            f"only {counted(atypical, 'task')} had a label other than the commonest, and "
            f"{_FEWEST_OF_EACH} are needed; label more of both good and bad answers"
        )
    return None


def _findings(judge: WholeTaskJudge) -> Iterator[tuple[str, str]]:
    """Each figure in words, with its level."""
    for name, measure in _MEASURES.items():
        value, ends = getattr(judge, name), judge.ci95[name]
        if value is None or ends is None:
            if name == judge.gated or (name, judge.gated) == ("kappa", "macro_f1"):
                yield f"its {measure.title} is undefined, as {judge.undefined[name]}", _UNCLEAR
            continue
        level = _level(value, *ends, measure)
        shown = (round(each, 2) + 0.0 for each in (value, *ends))  # never "-0.00"
        evidence = "{} {:.2f}, 95% interval {:.2f} to {:.2f}".format(measure.title, *shown)
        if name == "kappa" and level != _WELL:
            cells = judge.confusion
            evidence += (
                f"; it fails {cells.tn:,} of {cells.tn + cells.fp:,} thumbs down "
                f"and {cells.fn:,} of {cells.fn + cells.tp:,} up"
            )
        yield f"{measure.does.format(level)} ({evidence})", level


def _level(value: float, low: float, high: float, measure: _Measure) -> str:
    if low >= measure.good:
        return _WELL
    if value < measure.poor and high < measure.good:
        return _POORLY
    return _UNCLEAR if low < measure.poor and high >= measure.good else _MODERATELY


def _is_reversed(judge: WholeTaskJudge) -> bool:
    chance = {"auroc": 0.5, "spearman": 0.0}
    return any((ends := judge.ci95[name]) and ends[1] < chance[name] for name in chance)


def _doubts(judge: WholeTaskJudge) -> Iterator[str]:
    if judge.unknown > _MOST_UNKNOWN * judge.tasks:
        yield f"its verdicts are unknown or missing on {counted(judge.unknown, 'task')}"
    if judge.tasks < _ENOUGH_TASKS:
        yield f"only {judge.tasks} tasks were compared"
    if judge.by_field and judge.by_field.differs:
        yield f"its leniency differs by {judge.by_field.field}"


def most_trusted(judges: Sequence[WholeTaskJudge], ranked: Sequence[str]) -> WholeTaskJudge:
    """Ties are broken by rank."""
    places = {name: place for place, name in enumerate(ranked)}
    return min(judges, key=lambda x: (_MOST_TRUSTED_FIRST.index(x.trust), places.get(x.name, 0)))


def conclude_all(judges: Sequence[WholeTaskJudge], ranked: Sequence[str]) -> str:
    best = most_trusted(judges, ranked)
    poor = sum(judge.trust == "no" for judge in judges if judge is not best)
    if not poor:
        return best.conclusion
    if best.trust == "no":
        return f"{best.conclusion} No other judge here can be trusted either."
    return f"{best.conclusion} Do not trust {poor} of the others."
