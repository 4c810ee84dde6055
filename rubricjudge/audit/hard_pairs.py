"""What an audit may conclude from labels on hard pairs: not how good a judge is, but which wins."""

from collections.abc import Sequence
from statistics import multimode

from rubricjudge.audit.labels.drawing import disputed
from rubricjudge.audit.labels.join import Catalog, Joined
from rubricjudge.audit.labels.picked import HARD_PAIRS, RANDOM_DRAW, is_picked, pick_of
from rubricjudge.audit.labels.values import condition_id
from rubricjudge.audit.labels.verdicts import Verdicts
from rubricjudge.audit.report import Audit
from rubricjudge.audit.results import JudgeAudit
from rubricjudge.display.text import counted
from rubricjudge.scoring.comparison.paired import LEVEL, Gap, grouped, p_value

_WHY = "the labels are on hard pairs, and no random sample"


def heed_picked(
    audit: Audit, judges: Sequence[Verdicts], catalog: Catalog, joined: Joined
) -> Audit:
    """The audit as it is, unless the labels were picked. Then no judge is cleared or condemned."""
    if not any(is_picked(label) for each in joined.matched.values() for label in each):
        return audit
    warning = (
        f"these labels are on {HARD_PAIRS}. They are no random sample, so the figures hold for "
        "these pairs only"
    )
    unsure = f"Can't tell how far {'any judge' if judges[1:] else judges[0].name} agrees in general"
    sentences = [_head_to_head(judges, catalog, joined), f"{unsure}: {_WHY}; {RANDOM_DRAW}"]
    return audit.model_copy(
        update={
            "hard_pairs": True,
            "rewordings": [],
            "judges": list(map(_unconcluded, audit.judges)),
            "warnings": [warning, *audit.warnings],
            "conclusion": " ".join(filter(None, sentences)),
        }
    )


def _unconcluded(judge: JudgeAudit) -> JudgeAudit:
    """The counts stay. Whatever speaks of the judge in general goes."""
    slices = {
        name: [each.model_copy(update={"standing": None}) for each in getattr(judge, name)]
        for name in ("by_criterion", "by_tag", "by_kind")
    }
    changes = {
        "trust": "too_little_evidence",
        "conclusion": f"Can't tell how far {judge.name} agrees in general: {_WHY}.",
        "undefined": judge.undefined | {"alt_test": _WHY},
        "concerns": [],
    }
    gone = dict.fromkeys(["alt_test", "guess", "by_length"])
    if judge.by_field:
        said = f"Can't tell whether leniency differs in general: {_WHY}."
        unsure: dict[str, object] = {"contrasts": [], "differs": None, "conclusion": said}
        gone["by_field"] = judge.by_field.model_copy(update=unsure)
    return judge.model_copy(update={**slices, **changes, **gone})


def _head_to_head(judges: Sequence[Verdicts], catalog: Catalog, joined: Joined) -> str:
    """Which of the two best judges the labels side with, where those two differ."""
    if len(judges) < 2:
        return ""
    modes = {key: multimode(value for _, value in votes) for key, votes in joined.votes.items()}
    truth = {key: found[0] for key, found in modes.items() if len(found) == 1}
    said = {j.name: {k: j.answers[k].value for k in truth if k in j.answers} for j in judges}
    best = sorted(said, key=lambda name: -sum(v == truth[k] for k, v in said[name].items()))[:2]
    both = {key: [said[name].get(key) for name in best] for key in truth}
    differing = {key: two for key, two in both.items() if None not in two and two[0] != two[1]}
    if not differing:
        return ""
    leads = {key: (two[0] == truth[key]) - (two[1] == truth[key]) for key, two in differing.items()}
    wins = [sum(lead == way for lead in leads.values()) for way in (1, -1)]
    groups = grouped(
        [Gap(catalog.entry(*key[:2]).group(None), (lead, lead)) for key, lead in leads.items()]
    )
    # Any two of the judges could have come out best, so the test is corrected for that choice.
    choices = len(judges) * (len(judges) - 1) / 2
    is_clear = choices * p_value(groups) <= LEVEL
    found = (
        f"On the {counted(len(leads), 'labelled pair')} where they differ, the labels side with "
        f"{best[0]} on {wins[0]:,} and with {best[1]} on {wins[1]:,}"
    )
    if not _is_even_handed(judges, joined):
        return (
            f"{found}. That names no winner: the pairs weren't drawn from these judges' "
            "disagreements, and a draw of one judge's hard pairs tells against it."
        )
    if not is_clear:
        return f"{found}, which may be chance."
    return f"{found}, so {best[wins[1] > wins[0]]} is right more often there."


def _is_even_handed(judges: Sequence[Verdicts], joined: Joined) -> bool:
    """Whether the labels are a draw of these judges' disagreements, which favours none of them.

    A draw doesn't record its judges, but a pair on which these all agree was drawn for others.
    """
    # A criterion and its condition are drawn and labelled together.
    suffix = condition_id("")
    asked, differing = (
        {(*key[:2], key[2].removesuffix(suffix)) for key in keys}
        for keys in (joined.votes, disputed(judges))
    )
    picks = {pick_of(label) for each in joined.matched.values() for label in each}
    return picks == {"disagree"} and asked <= differing
