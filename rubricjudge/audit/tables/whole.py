"""The tables on labels for whole tasks."""

from collections.abc import Iterator, Sequence

from rubricjudge.audit.tables.breakdowns import field_blocks, length_blocks
from rubricjudge.audit.tables.cells import (
    LONGEST_REASON,
    MOST_DISAGREEMENTS,
    Block,
    cut,
    figure_row,
    interval_text,
    more_in_json,
    value_text,
)
from rubricjudge.audit.whole_tasks import TaskDisagreement, WholeTaskJudge, WholeTasks
from rubricjudge.display.text import counted, number, one_line, span

TITLES = {"macro_f1": "macro-F1", "auroc": "AUROC", "spearman": "Spearman correlation"}


def whole_blocks(
    whole: WholeTasks, focus: Sequence[str], *, alone: bool, detail: bool
) -> Iterator[Block]:
    """`alone` is whether the audit has nothing else, and so closes with this conclusion."""
    if len(whole.judges) > 1:
        yield _side_by_side(whole)
    shown = in_focus(whole, focus)
    for judge in shown:
        rows = [*_figure_rows(judge, whole), *_rater_rows(whole)]
        yield Block(f"{one_line(judge.name)}, against {_labels(whole)} on whole tasks", rows)
        rows = list(_coverage_rows(judge, whole))
        if not (alone and judge.conclusion in whole.conclusion):
            rows.append(["Conclusion", one_line(judge.conclusion)])
        yield Block(rows=rows)
    for judge in shown:
        whose = f" ({one_line(judge.name)})" if len(whole.judges) > 1 else ""
        if detail and alone:
            yield from length_blocks(judge, whose)
        yield from field_blocks(judge, whose)
        if detail:
            yield from _disagreements(judge, whole, whose)


def in_focus(whole: WholeTasks, focus: Sequence[str]) -> list[WholeTaskJudge]:
    """The judges that were asked for, or else the one that the conclusion is about."""
    asked = [judge for judge in whole.judges if judge.name in focus]
    return asked or [next(x for x in whole.judges if whole.conclusion.startswith(x.conclusion))]


def _labels(whole: WholeTasks) -> str:
    return "thumbs" if whole.kind == "thumbs" else "ratings"


def _side_by_side(whole: WholeTasks) -> Block:
    by_name, is_thumbs = {judge.name: judge for judge in whole.judges}, whole.kind == "thumbs"
    own, title = ("auroc", "AUROC") if is_thumbs else ("spearman", "Spearman")
    rows = [["Judge", title, "Gap", "95% interval", *["Kappa"] * is_thumbs, "Trust"]]
    cells = {
        judge.name: [value_text(judge, own), "", ""] for judge in whole.judges if not whole.ranking
    }
    for rank in whole.ranking:
        gap = [value_text(rank, "gap"), interval_text(rank, "gap")] if cells else ["", ""]
        cells[rank.name] = [value_text(rank, "value"), *gap]
    for name, figures in cells.items():
        judge = by_name[name]
        trust = "unsure" if judge.trust == "too_little_evidence" else judge.trust.replace("_", " ")
        rows.append([one_line(name), *figures, *[value_text(judge, "kappa")] * is_thumbs, trust])
    if not whole.ranking:
        return Block(f"Each judge against {_labels(whole)}", rows, True)
    tasks = counted(whole.ranking[0].tasks, "task")
    title = f"Ranking by {_labels(whole)}, on the {tasks} that every judge scored"
    return Block(title, rows, True, "A gap whose interval spans 0 may be chance.")


def _figure_rows(judge: WholeTaskJudge, whole: WholeTasks) -> Iterator[list[str]]:
    if whole.kind == "rating":
        yield figure_row("Spearman, of the score", judge, "spearman")
        return
    yield figure_row("AUROC, of the score", judge, "auroc")
    yield figure_row("Kappa, of pass or fail", judge, "kappa")
    if judge.gated != "macro_f1":
        return
    yield figure_row("Macro-F1", judge, "macro_f1")
    cells = judge.confusion
    shares = ("down", "recall", cells.tn, cells.fp), ("up", "false_alarms", cells.fn, cells.tp)
    for thumb, name, failed, passed in shares:
        if ends := judge.ci95[name]:
            beside = f"95% interval {span(ends, 'pass_rate')}, {failed:,} of {failed + passed:,}"
            yield [
                f"Thumbs {thumb} that it fails",
                number(getattr(judge, name), "pass_rate"),
                beside,
            ]


def _rater_rows(whole: WholeTasks) -> Iterator[list[str]]:
    yield figure_row(
        "Raters' own alpha", whole, "alpha", f", on {counted(whole.shared_tasks, 'task')}"
    )


def _coverage_rows(judge: WholeTaskJudge, whole: WholeTasks) -> Iterator[list[str]]:
    labelled = f"{whole.tasks:,} with {counted(whole.labels, 'label')}"
    yield ["Tasks", f"{judge.tasks:,} compared, of {labelled}"]
    if judge.unknown:
        yield [
            "Unknown",
            f"{counted(judge.unknown, 'task')}, left out of any figure that they could change",
        ]
    if judge.unmatched:
        yield ["No partner", f"{counted(judge.unmatched, 'labelled task')} with no score"]
    if judge.unknown and judge.bounds:
        bounds = f"{TITLES[judge.gated]} is {span(judge.bounds)}"
        yield ["Bounds", f"{bounds} over every outcome of what is unknown"]


def _disagreements(judge: WholeTaskJudge, whole: WholeTasks, whose: str) -> Iterator[Block]:
    rows = []
    for each in judge.disagreements[:MOST_DISAGREEMENTS]:
        task = each.task_id if each.sample is None else f"{each.task_id}#{each.sample}"
        rows.append(["Task", one_line(task)])
        reason = f": {cut(each.reason, LONGEST_REASON)}" if each.reason else ""
        rows.append(["  Judge", outcome_text(each) + reason])
        reason = f": {cut(each.rater_reasons[0], LONGEST_REASON)}" if each.rater_reasons else ""
        rows.append(["  Labels", labels_text(each, whole) + reason])
    if rows:
        count = len(judge.disagreements)
        title = f"{counted(count, 'disagreement')} on whole tasks, worst first{whose}"
        yield Block(title, rows, note=more_in_json(count - MOST_DISAGREEMENTS))


def outcome_text(each: TaskDisagreement) -> str:
    passed = "" if each.passed is None else "pass" if each.passed else "fail"
    score = "" if each.score is None else f"score {each.score:.3g}"
    return ", ".join(filter(None, (passed, score)))


def labels_text(each: TaskDisagreement, whole: WholeTasks) -> str:
    if whole.kind == "rating":
        return cut(", ".join(f"{value:g}" for value in each.labels))
    counts = (("up", each.labels.count(1)), ("down", each.labels.count(0)))
    return ", ".join(f"{counted(count, 'thumb')} {way}" for way, count in counts if count)
