"""One judge's tables by criterion, tag, field and length. `whose` names it among several."""

from collections.abc import Iterator, Sequence

from rubricjudge.audit.breakdowns import Slice, Stratum
from rubricjudge.audit.results import JudgeAudit
from rubricjudge.audit.tables.cells import (
    Block,
    cut,
    more_in_json,
    number_text,
    value_text,
)
from rubricjudge.audit.whole_tasks import WholeTaskJudge
from rubricjudge.display.text import counted, one_line

_MOST_SLICES, _MOST_VALUES = 50, 30
_KEY = (
    "Recall is how many of the labelled faults the judge found; false alarms are among the other "
    "pairs. A fault is an unmet criterion, or a met one where it says [met]."
)


def criterion_blocks(judge: JudgeAudit, whose: str) -> Iterator[Block]:
    # A tag that only one criterion has would repeat that criterion's row.
    alone = {(each.pairs, each.faults) for each in judge.by_criterion if each.standing}
    tags = [x for x in judge.by_tag if x.standing or (x.pairs, x.faults) not in alone]
    if tags:
        yield _slices(f"By tag, worst first{whose}", "Tag", tags, [], "")
    own = [each for each in judge.by_criterion if each.standing]
    compared = {each.name for each in judge.by_criterion}
    untested = (x for x in judge.concerns if x.kind == "criterion" and x.standing == "untested")
    lacking = [each.name for each in untested if each.name not in compared]
    pooled = len(judge.by_criterion) - len(own) if judge.by_kind else 0
    note = f" --json has a row for each of {counted(pooled, 'criterion', 'criteria')} pooled here."
    if own or lacking or judge.by_kind:
        title, slices = f"By criterion, worst first{whose}", [*own, *judge.by_kind]
        yield _slices(title, "Criterion", slices, lacking, _KEY + (note if pooled else ""))
    elif judge.by_criterion:
        yield _slices(f"By criterion, worst first{whose}", "Criterion", judge.by_criterion, [], "")


def _slices(title: str, kind: str, slices: Sequence[Slice], lacking: list[str], key: str) -> Block:
    """`lacking` names those with no pair to compare."""
    shown = sorted(slices, key=lambda each: each.standing in ("ok", None))[:_MOST_SLICES]
    note = f"{key} {more_in_json(len(slices) - len(shown) + len(lacking[_MOST_SLICES:]))}".strip()
    if any(each.faults is None for each in shown):
        return Block(title, _accuracies(kind, shown), True, note)
    rows = [[kind, "Recall", "95%", "False alarms", "95%", "Judge"], *map(_slice_row, shown)]
    rows += [[cut(name), "-", "", "-", "", "untested"] for name in lacking[:_MOST_SLICES]]
    return Block(title, rows, True, note, "recall", shown)


def _slice_row(each: Slice) -> list[str]:
    row = [cut(each.name) + (" [met]" if each.fault == "met" else "")]
    if cells := each.faults:
        shares = ("recall", cells.tp, cells.fn), ("false_alarms", cells.fp, cells.tn)
        for name, count, rest in shares:
            ends = each.ci95[name]
            row += [f"{count}/{count + rest}", f"{100 * ends[0]:.0f}-{ends[1]:.0%}" if ends else ""]
    return [*row, "FAILS" if each.standing == "fails" else each.standing or ""]


def _accuracies(kind: str, slices: Sequence[Slice]) -> list[list[str]]:
    """For an audit that was saved before slices had recall."""
    rows = [[kind, "Pairs", "Accuracy", "Lenient", "Strict"]]
    for each in slices:
        figures = [f"{each.pairs:,}", number_text(each.accuracy, "accuracy")]
        rows.append([cut(each.name), *figures, f"{each.too_lenient:,}", f"{each.too_strict:,}"])
    return rows


def field_blocks(judge: JudgeAudit | WholeTaskJudge, whose: str) -> Iterator[Block]:
    if (found := judge.by_field) and found.values:
        shown, half, field = found.values, _MOST_VALUES // 2, one_line(found.field)
        if shown[_MOST_VALUES:]:
            shown = [*shown[:half], *shown[-half:]]
        left = len(found.values) - len(shown)
        between = f" The {left:,} in the middle are in --json." if left else ""
        title = f"By {field}, most lenient first{whose}"
        yield _strata(title, "Value", shown, one_line(found.conclusion) + between)


def length_blocks(judge: JudgeAudit | WholeTaskJudge, whose: str) -> Iterator[Block]:
    if found := judge.by_length:
        yield _strata(f"By the answer's length{whose}", "Characters", found.bins, found.conclusion)


def _strata(title: str, kind: str, strata: Sequence[Stratum], note: str) -> Block:
    rows = [[kind, "Pairs", "Accuracy", "95%", "Leniency", "95%"]]
    for each in strata:
        low, high = each.ci95["accuracy"] or (0, 1)
        agreement = [value_text(each, "accuracy"), f"{100 * low:.0f}-{high:.0%}"]
        low, high = each.ci95["leniency"] or (-1, 1)
        leniency = [value_text(each, "leniency"), f"{100 * low:+.1f} to {high:+.1%}"]
        rows.append([cut(each.name), f"{each.pairs:,}", *agreement, *leniency])
    return Block(title, rows, True, note, "leniency", strata)
