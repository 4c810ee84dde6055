"""An audit without labels, as rows of text that every form of the report shares."""

from collections.abc import Iterator, Sequence

from rubricjudge.audit.swap.conclusion import reversals_text
from rubricjudge.audit.swap.results import Dispute, JudgeFacts, Reranking, Shift, Swap
from rubricjudge.audit.tables.cells import (
    Block,
    cut,
    figure_row,
    interval_text,
    more_in_json,
    value_text,
)
from rubricjudge.display.text import LABELS, counted, dollars, number, one_line, span
from rubricjudge.scoring.comparison.results import signed

_MOST_PLACES, _MOST_DISAGREEMENTS, _LONGEST_REASON = 30, 3, 200
_OPEN = "A range spans every outcome of the unknown verdicts."
_SAME = "Same level"
_TOP_ONLY = "Agreement and {} count only a criterion's top level as met."


def overview_block(swaps: Sequence[Swap], baseline: str) -> Block:
    metrics = list(dict.fromkeys(shift.metric for swap in swaps for shift in swap.shifts))
    is_ranked = any(swap.ranking for swap in swaps)
    is_uneven = len({swap.pairs for swap in swaps}) > 1
    rows = [["Judge", *["Pairs"] * is_uneven, "Same", "Kappa", "Leniency"]]
    rows[0] += [*(LABELS[x] for x in metrics), *["Tau"] * is_ranked]
    for swap in swaps:
        same = number(1 - len(swap.disagreements) / swap.pairs, "pass_rate")
        figures = [f"{swap.pairs:,}"] * is_uneven + [same]
        figures += [value_text(swap, name) for name in ("kappa", "leniency")]
        changes = {each.metric: signed(each.change.bounds, each.metric) for each in swap.shifts}
        tau = swap.ranking.tau if swap.ranking else None
        order = ["-" if tau is None else number(tau)] * is_ranked
        rows.append([cut(swap.name), *figures, *(changes.get(x, "-") for x in metrics), *order])
    note = "The pass rate (in points) and score are changes. --focus NAME details any judge."
    return Block(f"Beside {one_line(baseline)}", rows, True, note, "leniency", swaps)


def swap_blocks(swap: Swap, baseline: str, by: str | None) -> Iterator[Block]:
    yield _agreement(swap, baseline)
    if swap.shifts:
        yield _shifts(swap.shifts)
    yield _places(swap, by)
    if swap.ranking:
        yield _ranking(swap.ranking, by or "")


def _agreement(swap: Swap, baseline: str) -> Block:
    rows = [figure_row("Agreement", swap, "agreement"), figure_row("Cohen's kappa", swap, "kappa")]
    note = ""
    if swap.same_level is not None:
        rows.append(figure_row(_SAME, swap, "same_level"))
        rows.append(figure_row("Weighted kappa", swap, "weighted_kappa"))
        note = _TOP_ONLY.format("Cohen's kappa")
    counts = f"; {swap.kinder:,} kinder, {swap.harsher:,} harsher"
    rows.append(figure_row("Leniency", swap, "leniency", counts))
    groups = f", in {counted(swap.groups, 'group')}" if swap.groups < swap.tasks else ""
    rows.append(["Pairs compared", f"{swap.pairs:,}", f"of {counted(swap.tasks, 'task')}{groups}"])
    left_out = [
        (swap.unknown, "with an unknown verdict"),
        (swap.unjudged, "of empty answers, or checked by code"),
        (len(swap.only_before), "judged only before"),
        (len(swap.only_after), "judged only after"),
    ]
    rows += [["Left out", f"{count:,}", why] for count, why in left_out if count]
    return Block(one_line(f"Before: {baseline}. After: {swap.name}"), rows, note=note)


def _shifts(shifts: Sequence[Shift]) -> Block:
    """A column for each figure, since ranges would make a row too wide for a terminal."""
    columns = [["Figure", "Before", "After", "Change", "95% interval"]]
    for each in shifts:
        sides = [span(side.bounds, each.metric) for side in (each.before, each.after)]
        change = [signed(ends, each.metric) for ends in (each.change.bounds, each.change.ci95)]
        change[0] += " points" * (each.metric == "pass_rate")
        columns.append([LABELS[each.metric], *sides, *change])
    note = _OPEN if any(each.change.value is None for each in shifts) else ""
    return Block("How the figures would move", [*map(list, zip(*columns, strict=True))], True, note)


def _places(swap: Swap, by: str | None) -> Block:
    """Chance names no place: only the clear ones are shown, and the values of `by`."""
    wanted = [place for place in swap.places if place.clear or place.kind == "by"]
    shown, rows = wanted[:_MOST_PLACES], [["Place", "Pairs", "Same", "Leniency", "95% interval"]]
    for place in shown:
        kind = {"criterion": "", "tag": "tag: "}.get(place.kind, f"{by}: ")
        gap = value_text(place, "leniency") + ("*" if place.clear else " ")
        counts = f"{place.pairs:,}", f"{place.agreement:.0%}"
        rows.append([cut(kind + place.name), *counts, gap, interval_text(place, "leniency")])
    note = "Can't tell: no criterion or tag is in enough independent tasks for a test."
    if tested := sum(place.p_value is not None for place in swap.places):
        clear = sum(place.clear for place in swap.places)
        note = (
            f"Beyond chance{' (*)' if clear else ''}: {clear or 'none'} of the {tested:,} tested."
        )
    note = f"{note} {more_in_json(len(wanted) - len(shown))}".strip()
    title = "Where it is more lenient (+) or stricter (-)"
    return Block(title, rows if shown else [], bool(shown), note, "leniency", shown)


def _ranking(ranking: Reranking, by: str) -> Block:
    metric, rows = ranking.metric, [[cut(by), "Before", "Rank", "After", "Rank"]]
    for each in ranking.standings:
        before = span(each.before.bounds, metric), str(each.rank_before)
        after = span(each.after.bounds, metric), str(each.rank_after)
        rows.append([cut(each.name), *before, *after])
    note = "A judge ties them all."
    if ranking.tau is not None:
        note = one_line(f"Kendall's tau is {number(ranking.tau)}, with {reversals_text(ranking)}.")
    if any(None in (each.before.value, each.after.value) for each in ranking.standings):
        note += " A range is ranked by its middle."
    title = f"Ranking by {LABELS[metric].lower()}, on {counted(ranking.tasks, 'shared task')}"
    return Block(title, rows, True, note)


def disagreement_blocks(found: Sequence[Dispute]) -> Iterator[Block]:
    rows = []
    for each in found[:_MOST_DISAGREEMENTS]:
        sample = "" if each.sample is None else f"#{each.sample}"
        rows += [
            ["Task", each.task_id + sample],
            ["  Criterion", each.text],
            ["  Before", ": ".join(filter(None, [each.before, each.reason_before]))],
            ["  After", ": ".join(filter(None, [each.after, each.reason_after]))],
        ]
    if found:
        yield Block(
            f"{counted(len(found), 'disagreement')}, the clearest first",
            [[title, cut(text, _LONGEST_REASON)] for title, text in rows],
            note=more_in_json(len(found) - _MOST_DISAGREEMENTS),
        )


def judge_blocks(judges: Sequence[JudgeFacts], notes: Sequence[str]) -> Iterator[Block]:
    costs = [["Judge", "Verdicts", "Unknown", "Cost", "Per 1,000"]]
    for judge in judges:
        for each in judge.consistency:
            within = "" if each.model == judge.name else f", in {judge.name}"
            rows = [
                figure_row("Two samples agree", each, "agreement"),
                figure_row("Krippendorff's alpha", each, "alpha"),
                *([] if each.same_level is None else [figure_row(_SAME, each, "same_level")]),
                ["Split votes", f"{each.split:,}", f"of {counted(each.pairs, 'pair')}"],
            ]
            note = "" if each.same_level is None else _TOP_ONLY.format("alpha")
            yield Block(one_line(f"Self-consistency of {each.model}{within}"), rows, note=note)
        sums = ("unknown" if x is None else dollars(x) for x in (judge.cost, judge.cost_per_1000))
        costs.append([cut(judge.name), f"{judge.verdicts:,}", f"{judge.unknown:,}", *sums])
    yield Block("Cost", costs, True, one_line(" ".join(notes)))
