"""Judges side by side, and the raters."""

from collections.abc import Iterator, Sequence

from rubricjudge.audit.results import Humans, JudgeAudit, Rank
from rubricjudge.audit.tables.cells import (
    MOST_ROWS,
    Block,
    figure_row,
    interval_text,
    more_in_json,
    value_text,
)
from rubricjudge.audit.trust import usual_outcome
from rubricjudge.audit.wording import listed
from rubricjudge.display.text import counted, dollars, number, one_line

_TRUST = {"yes": "yes", "with_care": "with care", "no": "no", "too_little_evidence": "unsure"}


def ranking_block(ranking: Sequence[Rank], humans: Humans) -> Block:
    priced = any(rank.cost_per_1000 is not None for rank in ranking)
    tied = bool(humans.ties) and ranking[0].pairwise_f1 is not None
    rows = [["Judge", "Macro-F1", "Gap", "95% interval", *["Pairwise"] * tied]]
    rows[0] += ["Per 1,000"] * priced
    for rank in ranking:
        gap = [value_text(rank, "gap"), interval_text(rank, "gap")] if len(rows) > 1 else ["", ""]
        cost = "unknown" if rank.cost_per_1000 is None else dollars(rank.cost_per_1000)
        more = [*[value_text(rank, "pairwise_f1")] * tied, *[cost] * priced]
        rows.append([one_line(rank.name), value_text(rank, "macro_f1"), *gap, *more])
    title = f"Ranking, on the {counted(ranking[0].pairs, 'pair')} that every judge settled"
    note = " Pairwise is F1 against each label, with the raters' ties put back." if tied else ""
    return Block(title, rows, True, f"A gap whose interval spans 0 may be chance.{note}")


def overview_block(judges: Sequence[JudgeAudit], humans: Humans) -> Block:
    kappa = "kappa" if humans.pairwise_kappa is None else "pairwise_kappa"
    rows = [["Judge", "Pairs", "Unknown", "Kappa", "Leniency", "Tasks", "Trust"]]
    rows += [
        [
            one_line(judge.name),
            f"{judge.pairs:,}",
            number(judge.unknown_share, "pass_rate"),
            value_text(judge, kappa),
            value_text(judge, "leniency"),
            "-" if judge.task_level.kappa is None else value_text(judge.task_level, "kappa"),
            _TRUST[judge.trust],
        ]
        for judge in judges
    ]
    fullest = max(judges, key=lambda judge: judge.pairs)
    if guess := fullest.guess:
        figures = [f"{fullest.pairs:,}", "", value_text(guess, kappa)]
        rows.append(["(a guess, unread)", *figures, "", "", ""])
    if humans.pairwise_kappa is not None:
        figures = [f"{humans.shared_pairs:,}", "", value_text(humans, kappa)]
        rows.append(["(raters, each other)", *figures, "", "", ""])
    notes = ["Kappa is against each single label."] * (kappa != "kappa")
    notes.append("Tasks is kappa on pass or fail, where 0 is chance.")
    if usual := usual_outcome(fullest.task_level):
        notes.append(f"Nearly every task {usual}, so it says little.")
    notes += [*_shortfalls(judges), "--focus NAME gives any judge's detail."]
    return Block("Each judge, on all its pairs", rows, True, " ".join(notes))


def _shortfalls(judges: Sequence[JudgeAudit]) -> Iterator[str]:
    """What would otherwise show only in a judge's own detail."""
    found = {
        "Failing on a criterion": [
            x for x in judges if any(each.standing == "fails" for each in x.concerns)
        ],
        "Not shown to beat the guess": [x for x in judges if x.guess and not x.guess.beaten],
        "Leniency differs between values": [x for x in judges if x.by_field and x.by_field.differs],
    }
    for what, some in found.items():
        if some:
            names = [one_line(judge.name) for judge in some]
            yield f"{what}: {'all' if len(some) == len(judges) else listed(names)}."


def people_blocks(humans: Humans, detail: bool) -> Iterator[Block]:
    title = f"People: {counted(humans.labels, 'label')} on {counted(humans.pairs, 'pair')}"
    rows = [figure_row("Krippendorff's alpha", humans, "alpha")]
    if humans.shared_pairs:
        rows.append(figure_row("Pairwise F1", humans, "pairwise_f1"))
    if humans.pairwise_kappa is not None:
        rows.append(figure_row("Pairwise kappa", humans, "pairwise_kappa"))
    yield Block(title, rows)
    if detail and humans.raters:
        raters = sorted(humans.raters, key=lambda rater: rater.accuracy or 0)
        names = "accuracy", "pairwise_f1", "kappa"
        rows = [["Rater against the rest", "Pairs", "Accuracy", "Pairwise F1", "Kappa"]]
        rows += [
            [one_line(rater.name), f"{rater.pairs:,}", *(value_text(rater, name) for name in names)]
            for rater in raters[:MOST_ROWS]
        ]
        yield Block("", rows, True, more_in_json(len(raters) - MOST_ROWS))
