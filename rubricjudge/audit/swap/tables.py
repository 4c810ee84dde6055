"""One judge beside the baseline, as rows of text that every form of the report shares."""

from collections.abc import Iterator, Sequence

from rubricjudge.audit.labels.values import squeezed
from rubricjudge.audit.report import Block
from rubricjudge.audit.results import Figures
from rubricjudge.audit.swap.results import (
    Dispute,
    Leniency,
    LevelAgreement,
    Metric,
    Reranking,
    Shift,
    Swap,
)
from rubricjudge.display.text import LABELS, Rows, aligned, counted, number, one_line, span
from rubricjudge.scoring.comparison.results import signed

_MOST_ROWS, _MOST_DISAGREEMENTS, _MOST_LEVELS = 12, 3, 6
_LONGEST_NAME, _LONGEST_REASON = 60, 200
SHARE = "pass_rate"  # how shares are formatted
SHIFT_TITLE = "How the figures would move"
SHIFT_TITLES = ["Figure", "Before", "After", "Change", "95% interval"]
PLACE_TITLE = "Where it is more lenient (+) or stricter (-), in points"
PLACE_TITLES = ["Place", "Pairs", "Same", "Leniency", "95% interval"]


def swap_blocks(swap: Swap, baseline: str, by: str | None) -> Iterator[Block]:
    yield Block(title_of(swap, baseline), [*agreement_rows(swap), *coverage_rows(swap)])
    yield _confusion(swap)
    yield _shifts(swap)
    yield from _places(swap, by)
    if swap.ranking:
        yield _ranking(swap.ranking, by)
    yield from _disagreements(swap.disagreements)


def title_of(swap: Swap, baseline: str) -> str:
    return one_line(f"Before: {baseline}. After: {swap.name}")


def value_of(figures: Figures, name: str) -> str:
    value = getattr(figures, name)
    return "undefined" if value is None else number(value, SHARE if name == "share" else "score")


def interval_of(figures: Figures, name: str) -> str:
    """Or the reason that there is none."""
    if (ends := figures.ci95[name]) is None:
        return figures.undefined.get(name, "too few groups of tasks for an interval")
    return f"95% interval {span(ends, SHARE if name == 'share' else 'score')}"


def figure_row(title: str, figures: Figures, name: str, more: str = "") -> list[str]:
    return [title, value_of(figures, name), interval_of(figures, name) + more]


def cut(text: str, longest: int = _LONGEST_NAME) -> str:
    text = squeezed(text)
    return one_line(text if len(text) <= longest else text[: longest - 3] + "...")


def _more(count: int) -> str:
    return f"{count:,} more in --json." if count > 0 else ""


def _note(*sentences: str) -> str:
    return " ".join(filter(None, sentences))


def marked(bounds: tuple[float, float], metric: str, is_clear: bool) -> str:
    return signed(bounds, metric) + ("*" if is_clear else " ")


def agreement_rows(swap: Swap) -> Iterator[list[str]]:
    yield figure_row("Agreement", swap.agreement, "share")
    yield figure_row("Cohen's kappa", swap.agreement, "kappa")
    yield figure_row("Macro-F1", swap.agreement, "macro_f1")
    if swap.levels:
        yield figure_row("Same level", swap.levels, "share")
        yield figure_row("Weighted kappa", swap.levels, "weighted_kappa")
    tasks = swap.task_level
    if tasks.compared:
        yield figure_row("Pass or fail", tasks, "share", f", on {counted(tasks.compared, 'task')}")
        yield figure_row("  its kappa", tasks, "kappa")
    else:
        yield figure_row("Pass or fail", tasks, "share")
    if lean := swap.leniency:
        counts = f"; {lean.kinder:,} kinder, {lean.harsher:,} harsher"
        interval = f"95% interval {signed(lean.gap.ci95, SHARE)}"
        yield ["Leniency, points", signed(lean.gap.bounds, SHARE), interval + counts]


def coverage_rows(swap: Swap) -> Iterator[list[str]]:
    size = f"in {counted(swap.tasks, 'task')} and {counted(swap.groups, 'resampled group')}"
    yield ["Pairs compared", f"{swap.agreement.compared:,}", size]
    left_out = [
        (swap.unknown, "with an unknown verdict"),
        (swap.unjudged, "of empty answers, or checked by code"),
        (len(swap.only_before), "judged only before"),
        (len(swap.only_after), "judged only after"),
    ]
    yield from (["Left out", f"{count:,}", why] for count, why in left_out if count)


def _matrix(swap: Swap) -> Rows:
    """On levels, if they are few and every pair has them; else on met or not."""
    if swap.levels and swap.levels.compared == swap.agreement.compared:
        if rows := level_matrix(swap.levels):
            return rows
    return met_matrix(swap)


def met_matrix(swap: Swap) -> Rows:
    cells = swap.agreement.confusion
    return [
        ["", "After: met", "After: unmet"],
        ["Before: met", f"{cells.both:,}", f"{cells.only_before:,}"],
        ["Before: unmet", f"{cells.only_after:,}", f"{cells.neither:,}"],
    ]


def level_matrix(levels: LevelAgreement) -> Rows:
    """Empty if there are too many levels to show."""
    names = list(levels.confusion)
    rows = [["", *(f"After: {cut(name, 12)}" for name in names)]]
    for name, counts in levels.confusion.items():
        rows.append([f"Before: {cut(name, 12)}", *(f"{counts.get(each, 0):,}" for each in names)])
    return rows if len(names) <= _MOST_LEVELS else []


def _confusion(swap: Swap) -> Block:
    graded = "Agreement, kappa and macro-F1 count only a criterion's top level as met."
    return Block(rows=_matrix(swap), header=True, note=graded if swap.levels else "")


def shifts(swap: Swap) -> list[tuple[Metric, Shift]]:
    """The figures that both judges give, the headline first."""
    both: list[tuple[Metric, Shift | None]] = [("pass_rate", swap.pass_rate), ("score", swap.score)]
    found = [(metric, shift) for metric, shift in both if shift]
    return sorted(found, key=lambda each: each[0] != swap.headline)


def shift_cells(metric: Metric, shift: Shift) -> list[str]:
    sides = [span(each.bounds, metric) for each in (shift.before, shift.after)]
    change = marked(shift.change.bounds, metric, shift.clear)
    return [LABELS[metric], *sides, change, signed(shift.change.ci95, metric)]


def shift_note(swap: Swap) -> str:
    found = [shift for _, shift in shifts(swap)]
    is_open = any(shift.change.value is None for shift in found)
    return _note(
        "" if found else "No criterion with a weight applies under both judges.",
        "* is beyond chance." if any(shift.clear for shift in found) else "",
        "Ranges span every outcome of the unknown verdicts." if is_open else "",
    )


def _shifts(swap: Swap) -> Block:
    rows = [SHIFT_TITLES, *(shift_cells(*each) for each in shifts(swap))]
    if len(aligned(rows).partition("\n")[0]) > 80:  # Ranges are wide, so each figure gets a column.
        rows = [list(column) for column in zip(*rows, strict=True)]
    return Block(SHIFT_TITLE, rows, True, shift_note(swap))


def place_cells(place: Leniency, by: str | None, longest: int = _LONGEST_NAME) -> list[str]:
    kind = {"criterion": "", "tag": "tag: "}.get(place.kind, f"{by}: ")
    gap = marked(place.gap.bounds, SHARE, place.clear)
    counts = [f"{place.pairs:,}", f"{place.agreement:.0%}"]
    return [cut(kind + place.name, longest), *counts, gap, signed(place.gap.ci95, SHARE)]


def places_to_show(swap: Swap) -> list[Leniency]:
    """Chance names no place: only the clear ones are shown, and the values of `by`."""
    return [place for place in swap.places if place.clear or place.kind == "by"]


def places_note(swap: Swap, unshown: int) -> str:
    tested = [place for place in swap.places if place.p_value is not None]
    clear = sum(place.clear for place in tested)
    untested = f"{counted(swap.untested_places, 'place')} had too few tasks or groups for a test."
    if not tested:
        return _note(f"Can't tell where: {untested}", _more(unshown))
    found = f"{clear or 'None'} of {counted(len(tested), 'place')} tested"
    return _note(
        f"{found} {'are' if clear > 1 else 'is'} beyond chance ({'*, ' * bool(clear)}Holm).",
        untested if swap.untested_places else "",
        _more(unshown),
    )


def _places(swap: Swap, by: str | None) -> Iterator[Block]:
    wanted = places_to_show(swap)
    rows = [place_cells(place, by) for place in wanted[:_MOST_ROWS]]
    note = places_note(swap, len(wanted) - len(rows))
    if swap.leniency:
        yield Block(PLACE_TITLE, [PLACE_TITLES, *rows] if rows else [], bool(rows), note)


def ranking_title(ranking: Reranking, by: str | None) -> str:
    return one_line(f"Ranking by {by}, on the {LABELS[ranking.metric].lower()}")


def _ranking_rows(ranking: Reranking, by: str | None) -> Rows:
    rows = [[one_line(by or ""), "Tasks", "Before", "Rank", "After", "Rank"]]
    for each in ranking.standings:
        before = span(each.before.bounds, ranking.metric), str(each.rank_before)
        after = span(each.after.bounds, ranking.metric), str(each.rank_after)
        rows.append([cut(each.name), f"{each.tasks:,}", *before, *after])
    return rows


def ranking_note(ranking: Reranking) -> str:
    clear = [each for each in ranking.reversals if each.clear]
    named = [f"{cut(each.ahead_after)} passes {cut(each.ahead_before)}" for each in clear[:5]]
    reversals = f"{counted(len(ranking.reversals), 'reversal')}, {len(clear) or 'none'}"
    which = f": {', '.join(named)}{', ...' if clear[5:] else ''}" if clear else ""
    is_open = any(None in (each.before.value, each.after.value) for each in ranking.standings)
    return _note(
        f"Kendall's tau is {value_of(ranking, 'tau')} ({interval_of(ranking, 'tau')}).",
        f"{reversals} beyond chance (Holm){which}." if ranking.reversals else "No reversal.",
        "A range is ranked by its middle." if is_open else "",
    )


def _ranking(ranking: Reranking, by: str | None) -> Block:
    note = _note(ranking_note(ranking), _more(len(ranking.standings) - 2 * _MOST_ROWS))
    rows = _ranking_rows(ranking, by)[: 1 + 2 * _MOST_ROWS]
    return Block(ranking_title(ranking, by), rows, True, note)


def task_name(pair: Dispute) -> str:
    return pair.task_id if pair.sample is None else f"{pair.task_id}#{pair.sample}"


def _disagreements(found: Sequence[Dispute]) -> Iterator[Block]:
    rows = []
    for each in found[:_MOST_DISAGREEMENTS]:
        rows.append(["Task", one_line(task_name(each))])
        rows.append(
            ["  Penalty" if each.penalty else "  Criterion", cut(each.text, _LONGEST_REASON)]
        )
        sides = (
            ("Before", each.before, each.reason_before),
            ("After", each.after, each.reason_after),
        )
        for side, said, reason in sides:
            rows.append(
                [f"  {side}", cut(f"{said}: {reason}" if reason else said, _LONGEST_REASON)]
            )
    if found:
        title = f"{counted(len(found), 'disagreement')}, the clearest first"
        yield Block(title, rows, note=_more(len(found) - _MOST_DISAGREEMENTS))
