"""The result of an audit, and its layout for `print`, the terminal and notebooks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from rubricjudge.audit.labels.values import squeezed
from rubricjudge.audit.results import (
    Disagreement,
    Figures,
    Humans,
    JudgeAudit,
    Labeller,
    Rank,
    Slice,
)
from rubricjudge.display.notebook import fragment, paragraph, table
from rubricjudge.display.text import Rows, counted, dollars, number, one_line
from rubricjudge.model.base import Frozen

_TITLES = {
    "macro_f1": "Macro-F1",
    "kappa": "Cohen's kappa",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "mcc": "MCC",
    "pairwise_f1": "Pairwise F1",
    "weighted_kappa": "Weighted kappa",
    "auroc": "AUROC",
    "calibration_error": "Calibration error",
    "leniency": "Leniency",
}
_ONLY_WHERE_THEY_APPLY = ("weighted_kappa", "auroc", "calibration_error")
_TRUST = {"yes": "yes", "with_care": "with care", "no": "no", "too_little_evidence": "unsure"}
_MOST_ROWS, _MOST_DISAGREEMENTS = 12, 5
_FEWEST_PAIRS = 5  # with fewer, a criterion's row adds nothing to the list of disagreements
_LONGEST_NAME, _LONGEST_REASON = 80, 220


class Audit(Frozen):
    """How well judges agree with labels. It shows as tables in `print` and in a notebook.

    Attributes:
        judges: Each judge's figures, in the order given.
        humans: How well the raters agree with each other.
        ranking: The judges by macro-F1, best first. Empty if there is one judge, or if no labelled
            pair has a known verdict from all of them.
        warnings: What may make the figures misleading, such as labels that matched no verdict.
        conclusion: One sentence on whether to trust the judge or, of several, the best one.
        labelled_by: Whether the labels are by `people` or by a `model`.
        focus: The names of the judges that the report details and concludes on. If it is empty, the
            conclusion considers them all, and the report details the top-ranked one.
        hard_pairs: Whether the labels are on pairs picked for being hard, and so no random sample.
    """

    judges: list[JudgeAudit]
    humans: Humans
    ranking: list[Rank]
    warnings: list[str]
    conclusion: str
    labelled_by: Labeller
    focus: list[str]
    hard_pairs: bool = False

    def __str__(self) -> str:

        return as_text(self)

    def _repr_html_(self) -> str:

        parts = []
        for block in blocks(self, detail=False):
            rows = table(block.rows, header=block.header)
            parts += [paragraph(block.title, bold=True), rows, paragraph(block.note)]
        parts += [paragraph(f"Warning: {warning}") for warning in self.warnings]
        return fragment(*parts, paragraph(self.conclusion, bold=True))


@dataclass(frozen=True)
class Block:
    """With `header`, the first row names columns of figures; without, the last column is prose."""

    title: str = ""
    rows: Rows = field(default_factory=list)
    header: bool = False
    note: str = ""


def blocks(audit: Audit, *, detail: bool) -> Iterator[Block]:
    """The report's tables.

    With several judges, there is a ranking and a row for each, and then those in focus in full.
    """
    by_name = {judge.name: judge for judge in audit.judges}
    judges = [by_name[rank.name] for rank in audit.ranking] or audit.judges
    if audit.ranking:
        yield _ranking(audit)
    if len(judges) > 1:
        yield _overview(judges)
    shown = [by_name[name] for name in audit.focus] or judges[:1]
    by_people = audit.labelled_by == "people"
    side = "People" if by_people else "Labels"
    if detail or audit.focus or len(judges) == 1:
        for judge in shown:
            yield Block(one_line(judge.name), list(_figure_rows(judge)))
            yield _confusion(judge, side)
            standing_in = [["Alt-test", _alt_test(judge)]] if by_people else []
            yield Block(rows=[*_coverage_rows(judge), *standing_in])
    if by_people:
        yield from _people(audit.humans, detail)
    for judge in shown if detail else ():
        whose = f" ({one_line(judge.name)})" if len(judges) > 1 else ""
        yield from _slices("tag", judge.by_tag, 1, whose)
        yield from _slices("criterion", judge.by_criterion, _FEWEST_PAIRS, whose)
        yield from _disagreements(judge.disagreements, whose, side)


def as_text(audit: Audit) -> str:
    parts = []
    for block in blocks(audit, detail=False):
        widths = [max(map(len, column)) for column in zip(*block.rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in block.rows]
        parts.append("\n".join(filter(None, [block.title, *lines, block.note])))
    parts += [f"Warning: {one_line(warning)}" for warning in audit.warnings]
    return "\n\n".join([*parts, one_line(audit.conclusion)])


def _number(value: float, name: str) -> str:
    if name == "leniency":
        return f"{value:+.1%}"
    if name == "gap":
        return f"{value:+.3f}"
    return number(value, "pass_rate" if name.endswith("accuracy") else "score")


def _value(figures: Figures, name: str) -> str:
    value = getattr(figures, name)
    return "undefined" if value is None else _number(value, name)


def _interval(figures: Figures, name: str) -> str:
    return " to ".join(_number(end, name) for end in figures.ci95[name] or ())


def _row(title: str, figures: Figures, name: str, more: str = "") -> list[str]:
    beside = figures.undefined.get(name) or f"95% interval {_interval(figures, name)}{more}"
    return [title, _value(figures, name), beside]


def _cut(text: str, longest: int) -> str:
    text = squeezed(text)
    return one_line(text if len(text) <= longest else text[: longest - 3] + "...")


def _ranking(audit: Audit) -> Block:
    priced = any(rank.cost_per_1000 is not None for rank in audit.ranking)
    rows = [["Judge", "Macro-F1", "Gap", "95% interval", *["Per 1,000"] * priced]]
    for rank in audit.ranking:
        gap = [_value(rank, "gap"), _interval(rank, "gap")] if len(rows) > 1 else ["", ""]
        cost = "unknown" if rank.cost_per_1000 is None else dollars(rank.cost_per_1000)
        rows.append([one_line(rank.name), _value(rank, "macro_f1"), *gap, *[cost] * priced])
    title = f"Ranking, on the {counted(audit.ranking[0].pairs, 'pair')} that every judge settled"
    return Block(title, rows, True, "A gap whose interval spans 0 may be chance.")


def _overview(judges: Sequence[JudgeAudit]) -> Block:
    rows = [["Judge", "Pairs", "Unknown", "Kappa", "Leniency", "Tasks", "Trust"]]
    rows += [
        [
            one_line(judge.name),
            f"{judge.pairs:,}",
            number(judge.unknown_share, "pass_rate"),
            _value(judge, "kappa"),
            _value(judge, "leniency"),
            _value(judge.task_level, "accuracy"),
            _TRUST[judge.trust],
        ]
        for judge in judges
    ]
    note = "Tasks is agreement on pass or fail. --json has every figure for every judge."
    return Block("Each judge, on all its pairs", rows, True, note)


def _figure_rows(judge: JudgeAudit) -> Iterator[list[str]]:
    for name, title in _TITLES.items():
        if name not in _ONLY_WHERE_THEY_APPLY or getattr(judge, name) is not None:
            yield _row(title, judge, name)
    tasks = judge.task_level
    yield _row("Task pass or fail", tasks, "accuracy", f", on {counted(tasks.tasks, 'task')}")


def _confusion(judge: JudgeAudit, side: str) -> Block:
    cells = judge.confusion
    rows = [
        ["", "Judge: met", "Judge: unmet"],
        [f"{side}: met", f"{cells.tp:,}", f"{cells.fn:,}"],
        [f"{side}: unmet", f"{cells.fp:,}", f"{cells.tn:,}"],
    ]
    graded = "Met is the top level of a graded criterion. Only weighted kappa uses the others."
    return Block(rows=rows, header=True, note="" if judge.weighted_kappa is None else graded)


def _coverage_rows(judge: JudgeAudit) -> Iterator[list[str]]:
    compared = f"{judge.pairs:,} of {judge.matched:,} matched"
    yield ["Pairs", f"{compared}, in {counted(judge.groups, 'resampled group')}"]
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


def _people(humans: Humans, detail: bool) -> Iterator[Block]:
    title = f"People: {counted(humans.labels, 'label')} on {counted(humans.pairs, 'pair')}"
    rows = [_row("Krippendorff's alpha", humans, "alpha")]
    if humans.shared_pairs:
        rows.append(_row("Pairwise F1", humans, "pairwise_f1"))
    yield Block(title, rows)
    if detail and humans.raters:
        raters = sorted(humans.raters, key=lambda rater: rater.accuracy or 0)
        names = "accuracy", "pairwise_f1", "kappa"
        rows = [["Rater against the rest", "Pairs", "Accuracy", "Pairwise F1", "Kappa"]]
        rows += [
            [one_line(rater.name), f"{rater.pairs:,}", *(_value(rater, name) for name in names)]
            for rater in raters[:_MOST_ROWS]
        ]
        yield Block("", rows, True, _more(len(raters) - _MOST_ROWS))


def _slices(kind: str, slices: Sequence[Slice], fewest: int, whose: str) -> Iterator[Block]:
    shown = [each for each in slices if each.pairs >= fewest][:_MOST_ROWS]
    rows = [[kind.capitalize(), "Pairs", "Accuracy", "Lenient", "Strict"]]
    for each in shown:
        figures = [f"{each.pairs:,}", _number(each.accuracy, "accuracy")]
        errors = [f"{each.too_lenient:,}", f"{each.too_strict:,}"]
        rows.append([_cut(each.name, _LONGEST_NAME), *figures, *errors])
    if shown:
        yield Block(f"By {kind}, worst first{whose}", rows, True, _more(len(slices) - len(shown)))


def _disagreements(found: Sequence[Disagreement], whose: str, side: str) -> Iterator[Block]:
    rows = []
    for each in found[:_MOST_DISAGREEMENTS]:
        task = each.task_id if each.sample is None else f"{each.task_id}#{each.sample}"
        rows.append(["Task", one_line(task)])
        rows.append(["  Criterion", _cut(each.text, _LONGEST_REASON)])
        reason = f": {_cut(each.reason, _LONGEST_REASON)}" if each.reason else ""
        rows.append(["  Judge", answer_text(each.judge) + reason])
        reason = f": {_cut(each.rater_reasons[0], _LONGEST_REASON)}" if each.rater_reasons else ""
        rows.append([f"  {side}", ", ".join(map(answer_text, each.labels)) + reason])
    if found:
        title = counted(len(found), "disagreement") + whose
        yield Block(title, rows, note=_more(len(found) - _MOST_DISAGREEMENTS))


def answer_text(value: float) -> str:
    return {1.0: "met", 0.0: "unmet"}.get(value, f"partly ({value:.3g})")


def _more(count: int) -> str:
    return f"{count:,} more in --json." if count > 0 else ""
