"""One judge's figures in full, and its disagreements."""

from collections.abc import Iterator, Sequence

from rubricjudge.audit.results import Disagreement, Humans, JudgeAudit, TaskAgreement
from rubricjudge.audit.tables.cells import (
    LONGEST_REASON,
    MOST_DISAGREEMENTS,
    Block,
    cut,
    figure_row,
    more_in_json,
    value_text,
)
from rubricjudge.audit.trust import usual_outcome
from rubricjudge.display.text import counted, dollars, number, one_line

_TITLES = {
    "macro_f1": "Macro-F1",
    "kappa": "Cohen's kappa",
    "accuracy": "Accuracy",
    "same_level": "Same level, where graded",
    "balanced_accuracy": "Balanced accuracy",
    "mcc": "MCC",
    "pairwise_f1": "Pairwise F1",
    "pairwise_kappa": "Pairwise kappa",
    "gap_to_raters": "Lead over the raters",
    "weighted_kappa": "Weighted kappa",
    "auroc": "AUROC",
    "calibration_error": "Calibration error",
    "leniency": "Leniency",
}
_ONLY_WHERE_THEY_APPLY = (
    "same_level",
    "pairwise_kappa",
    "gap_to_raters",
    "weighted_kappa",
    "auroc",
    "calibration_error",
)


def judge_blocks(judge: JudgeAudit, humans: Humans, by_people: bool, last: str) -> Iterator[Block]:
    """`last` is the report's conclusion, which needn't be given twice."""
    rows = [*_figure_rows(judge, humans), *_guess_rows(judge), *_task_rows(judge.task_level)]
    yield Block(one_line(judge.name), rows)
    yield _confusion(judge, _side(by_people))
    rows = list(_coverage_rows(judge))
    if by_people:
        rows.append(["Alt-test", _alt_test(judge)])
    if judge.conclusion.partition(":")[2] not in last or judge.name not in last:
        rows.append(["Conclusion", one_line(judge.conclusion)])
    yield Block(rows=rows)


def _side(by_people: bool) -> str:
    return "People" if by_people else "Labels"


def _figure_rows(judge: JudgeAudit, humans: Humans) -> Iterator[list[str]]:
    for name, title in _TITLES.items():
        if name == "pairwise_kappa" and not humans.shared_pairs:
            continue  # with one label a pair, it is the plain kappa
        if name not in _ONLY_WHERE_THEY_APPLY or getattr(judge, name) is not None:
            yield figure_row(title, judge, name)


def _guess_rows(judge: JudgeAudit) -> Iterator[list[str]]:
    if (guess := judge.guess) and guess.gap is not None:
        about = f"each criterion's commonest label; kappa {value_text(guess, 'kappa')}"
        yield ["Accuracy of a guess", value_text(guess, "accuracy"), about]
        ends = " to ".join(f"{end:+.1%}" for end in guess.ci95["gap"] or ())
        yield ["Lead over the guess", f"{guess.gap:+.1%}", f"95% interval {ends}"]


def _task_rows(tasks: TaskAgreement) -> Iterator[list[str]]:
    more = f", on {counted(tasks.tasks, 'task')}"
    if tasks.chance is not None:
        more += f"; chance alone gives {number(tasks.chance, 'pass_rate')}"
    if usual := usual_outcome(tasks):
        more += f", as nearly every task {usual}"
    yield figure_row("Task pass or fail", tasks, "accuracy", more)
    if tasks.tasks:
        yield figure_row("Task kappa", tasks, "kappa")


def _confusion(judge: JudgeAudit, side: str) -> Block:
    cells = judge.confusion
    rows = [
        ["", "Judge: met", "Judge: unmet"],
        [f"{side}: met", f"{cells.tp:,}", f"{cells.fn:,}"],
        [f"{side}: unmet", f"{cells.fp:,}", f"{cells.tn:,}"],
    ]
    graded = "Met is the top level of a graded criterion. Same level and weighted kappa use all."
    return Block(rows=rows, header=True, note="" if judge.weighted_kappa is None else graded)


def _coverage_rows(judge: JudgeAudit) -> Iterator[list[str]]:
    compared = f"{judge.pairs:,} of {judge.matched:,} matched"
    yield ["Pairs", f"{compared}, in {counted(judge.groups, 'independent group')}"]
    unknown = f"{counted(judge.unknown, 'unknown verdict')} ({judge.unknown_share:.1%})"
    if judge.unknown or judge.ties:
        yield ["Left out", f"{unknown}, {counted(judge.ties, 'tie')} among raters"]
    if judge.unmatched_labels or judge.unmatched_verdicts:
        labels = counted(len(judge.unmatched_labels), "labelled pair")
        yield ["No partner", f"{labels}, {counted(len(judge.unmatched_verdicts), 'verdict')}"]
    if judge.macro_f1_bounds and len(set(judge.macro_f1_bounds)) > 1:
        low, high = map(number, judge.macro_f1_bounds)
        yield ["Bounds", f"macro-F1 is {low} to {high} over every outcome of what is unknown"]
    if judge.cost_per_1000 is not None:
        yield ["Cost", f"{dollars(judge.cost_per_1000)} per 1,000 verdicts"]


def _alt_test(judge: JudgeAudit) -> str:
    test = judge.alt_test
    if test is None:
        return f"undefined: {judge.undefined['alt_test']}"
    kinds = ", ".join([*test.may_replace[:-2], " or ".join(test.may_replace[-2:])])
    outcome = f"may stand in for {kinds} raters" if kinds else "may not stand in for a rater"
    chance = f"advantage probability {test.advantage_probability:.2f}"
    return f"{outcome} ({chance}, against {counted(test.raters, 'rater')})"


def disagreement_blocks(
    found: Sequence[Disagreement], whose: str, by_people: bool
) -> Iterator[Block]:
    rows, side = [], _side(by_people)
    for each in found[:MOST_DISAGREEMENTS]:
        task = each.task_id if each.sample is None else f"{each.task_id}#{each.sample}"
        rows.append(["Task", one_line(task)])
        rows.append(["  Criterion", cut(each.text, LONGEST_REASON)])
        reason = f": {cut(each.reason, LONGEST_REASON)}" if each.reason else ""
        rows.append(["  Judge", answer_text(each.judge) + reason])
        reason = f": {cut(each.rater_reasons[0], LONGEST_REASON)}" if each.rater_reasons else ""
        rows.append([f"  {side}", ", ".join(map(answer_text, each.labels)) + reason])
    if found:
        title = counted(len(found), "disagreement") + whose
        yield Block(title, rows, note=more_in_json(len(found) - MOST_DISAGREEMENTS))


def answer_text(value: float) -> str:
    return {1.0: "met", 0.0: "unmet"}.get(value, f"partly ({value:.3g})")
