"""How well each wording of a criterion agrees with the same labels."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from rubricjudge.audit.labels.criterion_texts import Reworded
from rubricjudge.audit.labels.join import Key
from rubricjudge.audit.labels.values import squeezed
from rubricjudge.audit.labels.verdicts import Verdicts
from rubricjudge.audit.results import JudgeAudit
from rubricjudge.audit.rewordings import RewordedCriterion, Rewording
from rubricjudge.audit.stats.humans import HumanLabels
from rubricjudge.audit.stats.judges import Comparison
from rubricjudge.audit.wording import listed, quoted
from rubricjudge.display.text import counted
from rubricjudge.scoring.comparison.paired import LEVEL, Gap, grouped, p_value, paired_figure
from rubricjudge.scoring.holm import holm

_NO_PAIR = "no labelled pair was settled under both wordings"


class _Agreement(NamedTuple):
    """The share of one pair's labels that each of the two verdicts equals."""

    group: int
    before: float
    after: float


def rewordings(judges: Sequence[Verdicts], people: HumanLabels) -> list[Rewording]:
    by_name = {judge.name: judge for judge in judges}
    return [
        _compared(by_name[first], judge, reworded, people)
        for judge in judges
        for first, reworded in judge.reworded.items()
    ]


def _compared(old: Verdicts, new: Verdicts, reworded: Reworded, people: HumanLabels) -> Rewording:
    keys: defaultdict[str, list[Key]] = defaultdict(list)
    for key in reworded:
        keys[key[2]].append(key)
    parts = {id: list(_agreements(old, new, keys[id], people)) for id in keys}
    corrected = holm([_p_value(part) for part in parts.values()])
    criteria = [
        RewordedCriterion(criterion=id, texts=reworded[keys[id][0]], p_value=p, **_figures(part))
        for (id, part), p in zip(parts.items(), corrected, strict=True)
    ]
    figures = _figures([each for part in parts.values() for each in part])
    low, high = figures["ci95"]["gap"] or (0, 0)
    found = Rewording(
        judges=(old.name, new.name),
        better=new.name if low > 0 else old.name if high < 0 else None,
        criteria=sorted(criteria, key=lambda each: -abs(each.gap or 0)),
        conclusion="",
        **figures,
    )
    return found.model_copy(update={"conclusion": " ".join(_sentences(found))})


def _agreements(
    old: Verdicts, new: Verdicts, keys: Sequence[Key], people: HumanLabels
) -> Iterator[_Agreement]:
    for key in keys:
        said = [judge.answers[key].value for judge in (old, new) if key in judge.answers]
        if (row := people.row_of.get(key)) is not None and len(said) == 2 and None not in said:
            shares = (fmean(vote == value for _, vote in people.votes[row]) for value in said)
            yield _Agreement(int(people.groups[row]), *shares)


def _gaps(found: Sequence[_Agreement]) -> list[Gap]:
    return [Gap(str(group), (after - before, after - before)) for group, before, after in found]


def _p_value(found: Sequence[_Agreement]) -> float:
    return p_value(grouped(_gaps(found))) if found else 1.0


def _figures(found: Sequence[_Agreement]) -> dict[str, Any]:
    if not found:
        undefined = dict.fromkeys(("before", "after", "gap"), _NO_PAIR)
        return dict.fromkeys(undefined) | {
            "pairs": 0,
            "ci95": {"gap": None},
            "undefined": undefined,
        }
    figure = paired_figure(_gaps(found))
    return {
        "pairs": len(found),
        "before": fmean(each.before for each in found),
        "after": fmean(each.after for each in found),
        "gap": figure.value,
        "ci95": {"gap": figure.ci95},
        "undefined": {},
    }


def which_wording(old: str, new: str, better: str | None) -> str:
    if better is None:
        return f"Can't tell whether the wording of {old} or of {new} agrees better with the labels"
    other = old if better == new else new
    return f"The wording of {better} agrees better with the labels than that of {other}"


def _sentences(found: Rewording) -> Iterator[str]:
    old, new = found.judges
    which = which_wording(old, new, found.better)
    if (ends := found.ci95["gap"]) is None:
        yield f"{which}: {_NO_PAIR}."
        return
    yield (
        f"{which}: on {counted(found.pairs, 'reworded pair')}, {new} has {found.after:.1%} and "
        f"{old} {found.before:.1%} ({found.gap:+.1%}, 95% interval {ends[0]:+.1%} to "
        f"{ends[1]:+.1%})."
    )
    # One edit can help while another hurts, which the total would hide.
    clear = [each for each in found.criteria if each.p_value <= LEVEL and found.criteria[1:]]
    for name, sign in ((new, 1), (old, -1)):
        if ids := [quoted(each.criterion) for each in clear if sign * (each.gap or 0) > 0]:
            yield f"On {listed(ids)}, the wording of {name} is the better."


def in_own_words(found: JudgeAudit, ours: Comparison) -> JudgeAudit:
    """Name each criterion as this judge was given it, and not as the first judge was."""
    judge, people = ours.judge, ours.people
    own = {key: judge.texts[key].text for each in judge.reworded.values() for key in each}
    names = {
        squeezed(people.criteria[people.row_of[key]].text): squeezed(text)
        for key, text in own.items()
        if key in people.row_of
    }
    if not names:
        return found
    renamed = {
        field: [
            each.model_copy(update={"name": names.get(each.name, each.name)})
            for each in getattr(found, field)
        ]
        for field in ("by_criterion", "concerns")
    }
    disagreements = [
        x.model_copy(update={"text": own.get((x.task_id, x.sample, x.criterion), x.text)})
        for x in found.disagreements
    ]
    return found.model_copy(update={"disagreements": disagreements, **renamed})
