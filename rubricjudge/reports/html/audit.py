"""The page of an audit. It is built from the `Audit` alone, so withheld examples can't appear."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from math import ceil, floor, log10
from typing import Any

from rubricjudge.audit.report import Audit, Block, blocks
from rubricjudge.audit.results import Humans, JudgeAudit
from rubricjudge.display.text import counted, dollars, number, span
from rubricjudge.reports.html.disagreements import against_labels
from rubricjudge.reports.html.page import render_page
from rubricjudge.reports.html.parts import (
    Row,
    Scale,
    Table,
    Tile,
    columns,
    figure_of,
    figure_tile,
    listing,
)
from rubricjudge.reports.html.whole import whole_parts

_MODEL_LABELLED = "This set is model-labelled: the figures are agreement with a model, not people."


def audit_page(audit: Audit, source: str, labelled_set: Mapping[str, Any] | None = None) -> bytes:
    """`labelled_set` is the `set` that `calibrate --json` prints."""
    whole = None if audit.humans.pairs else audit.whole_tasks
    by_people, facts = audit.labelled_by == "people", labelled_set or {}
    tables, side = _blocks(audit), "People" if by_people else "Labels"
    credit = f"Credit: {facts.get('credit')}. Licence: {facts.get('licence')}."
    return render_page(
        "report",
        title="Audit",
        about=f"{facts.get('name')}, split {facts.get('split')}" if facts else source,
        notes=[*([credit] if facts.get("credit") else []), *facts.get("notes", ())],
        warnings=[*([] if by_people else [_MODEL_LABELLED]), *audit.warnings],
        conclusion=audit.conclusion,
        side=side,
        plots=[plotted(block) for block in tables if block.plot],
        details=[
            (columns if block.header else listing)(block.title, block.rows, block.note)
            for block in tables
            if not block.plot
        ],
        has_tasks=False,
        **against_labels(audit, [judge.name for judge in _lead_first(audit)], side),
        **(whole_parts(whole, audit.focus) if whole else _criteria_parts(audit)),
    )


def _ranked(audit: Audit) -> list[JudgeAudit]:
    by_name = {judge.name: judge for judge in audit.judges}
    ranking = audit.ranking or (audit.whole_tasks.ranking if audit.whole_tasks else [])
    return [by_name[rank.name] for rank in ranking] or audit.judges


def _lead_first(audit: Audit) -> list[JudgeAudit]:
    return sorted(_ranked(audit), key=lambda judge: judge.name not in audit.focus)


def _criteria_parts(audit: Audit) -> dict[str, Any]:
    judges, lead = _ranked(audit), _lead_first(audit)[0]
    return {
        "kind": "audit",
        "tiles": _tiles(lead, audit.humans),
        "judges": judges,
        "ceiling": _ceiling(audit, judges),
        "cost": _cost(audit, judges),
    }


def _tiles(judge: JudgeAudit, humans: Humans) -> list[Tile]:
    kappa = "Cohen's kappa", "kappa"
    if humans.pairwise_kappa is not None:
        kappa = f"Kappa with each rater (theirs: {number(humans.pairwise_kappa)})", "pairwise_kappa"
    guess = f" (a guess: {judge.guess.accuracy:.1%})" if judge.guess else ""
    shown = [
        (f"Macro-F1 of {judge.name}", "macro_f1", "score"),
        (*kappa, "score"),
        (f"Accuracy{guess}", "accuracy", "pass_rate"),
    ]
    tiles = [
        figure_tile(label, figure, metric)
        if (figure := figure_of(judge, name))
        else Tile(label, "undefined", judge.undefined.get(name, ""))
        for label, name, metric in shown
    ]
    left_out = f"{judge.unknown:,} unknown and {counted(judge.ties, 'tie')} left out"
    return [*tiles, Tile("Pairs compared", f"{judge.pairs:,}", left_out)]


def _ceiling(audit: Audit, judges: Sequence[JudgeAudit]) -> Table:
    people = figure_of(audit.humans, "pairwise_f1") if audit.labelled_by == "people" else None
    name, label = ("pairwise_f1", "Pairwise F1") if people else ("macro_f1", "Macro-F1")
    figures = [("People, with each other", people)] if people else []
    rows = [
        Row(
            [who, *([span(figure.bounds), span(figure.ci95)] if figure else ["undefined", ""])],
            Scale().dot(figure, people.value if people else None),
        )
        for who, figure in [*figures, *((judge.name, figure_of(judge, name)) for judge in judges)]
    ]
    title = "Judges against the human ceiling" if people else "Agreement with the labels"
    note = (
        "Agreement with one rater at a time. The dashed line is how well raters agree."
        if people
        else "A human ceiling needs pairs that two or more people labelled."
    )
    return Table(title, ["Judge", label, "95% interval"], rows, ("0", "1"), note)


def _cost(audit: Audit, judges: Sequence[JudgeAudit]) -> dict[str, Any]:
    """A scatter plot of macro-F1 against cost. Cost is on a log scale, with a slot for "free"."""
    priced = [
        (each.name, each.cost_per_1000, figure)
        for each in audit.ranking or judges
        if each.cost_per_1000 is not None and (figure := figure_of(each, "macro_f1"))
    ]
    powers = [log10(cost) for _, cost, _ in priced if cost] or [0.0]
    first, last = floor(min(powers)), max(ceil(max(powers)), floor(min(powers)) + 1)
    across = Scale(first - (last - first) / 4, last + (last - first) / 16)
    lowest = min(9, floor(10 * min((figure.ci95[0] for *_, figure in priced), default=0)))
    up = Scale(1.0, lowest / 10)  # SVG counts downwards
    free = 5.0
    decades = [(across.place(power), f"${10.0**power:g}") for power in range(first, last + 1)]
    rows = [
        [f"{place}. {name}", number(figure.bounds[0]), dollars(cost)]
        for place, (name, cost, figure) in enumerate(priced, start=1)
    ]
    unpriced = len(judges) - len(priced)
    note = f"Left out for want of a cost or a figure: {counted(unpriced, 'judge')}."
    return {
        "points": [
            (across.place(log10(cost)) if cost else free, up.dot(figure))
            for _, cost, figure in priced
        ],
        "across": [(free, "free"), *decades],
        "up": [(up.place(tenth / 10), f"{tenth / 10:g}") for tenth in range(lowest, 11)],
        "key": columns("", [["Judge", "Macro-F1", "Per 1,000"], *rows], note if unpriced else ""),
    }


def _blocks(audit: Audit) -> list[Block]:
    """The terminal report's tables, without the disagreements and matrices, shown apart."""
    judges = [judge.model_copy(update={"disagreements": []}) for judge in audit.judges]
    if whole := audit.whole_tasks:
        on_tasks = [judge.model_copy(update={"disagreements": []}) for judge in whole.judges]
        whole = whole.model_copy(update={"judges": on_tasks})
    found = blocks(audit.model_copy(update={"judges": judges, "whole_tasks": whole}), detail=True)
    return [block for block in found if block.rows[0][0]]  # a confusion matrix has an empty corner


def plotted(block: Block) -> Table:
    figures = [figure_of(source, block.plot) for source in block.sources]
    scale, axis, rule = Scale(), ("0%", "100%"), None
    if block.plot == "leniency":
        widest = max([0.05, *(abs(end) for each in figures if each for end in each.ci95)])
        reach = ceil(20 * widest) / 20
        scale, axis, rule = Scale(-reach, reach), (f"{-reach:.0%}", f"{reach:+.0%}"), 0.0
    header, *cells = block.rows
    rows = [Row(row, scale.dot(figure, rule)) for row, figure in zip_longest(cells, figures)]
    return Table(block.title, header, rows, axis, f"The dots are {block.plot}. {block.note}")
