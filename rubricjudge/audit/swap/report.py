"""The result of an audit without labels, and its layout for `print`, the terminal and notebooks."""

from collections.abc import Iterator, Sequence

from rubricjudge.audit.report import Block
from rubricjudge.audit.swap.results import JudgeFacts, Swap
from rubricjudge.audit.swap.tables import SHARE, figure_row, marked, swap_blocks, value_of
from rubricjudge.display.notebook import fragment, paragraph, table
from rubricjudge.display.text import LABELS, aligned, counted, dollars, one_line
from rubricjudge.model.base import Frozen


class SwapAudit(Frozen):
    """What would change if a judge took the baseline's place: the result of `audit` with no labels.

    It shows as tables in `print` and in a notebook. It says nothing of which judge is right.

    Attributes:
        baseline: The name of the first judge, which the others are set against.
        judges: Each judge's cost and self-consistency, in the order given.
        swaps: Each of the other judges beside the baseline. Empty if there is one judge.
        by: The field whose values are ranked, if any.
        focus: The names of the judges that the report details and concludes on. If it is empty,
            that is the one whose kappa with the baseline is highest.
        notes: What the sources don't allow the report to give.
        warnings: What may make the figures misleading, such as pairs that only one judged.
        conclusion: What a swap would change, and the command to run next.

    Example:
        ```python
        from rubricjudge.audit import audit

        [swap] = audit(["strong.jsonl", "cheap.jsonl"]).swaps
        print(swap.agreement.kappa, swap.leniency.gap.ci95, swap.score.change.value)
        ```
    """

    baseline: str
    judges: list[JudgeFacts]
    swaps: list[Swap]
    by: str | None
    focus: list[str]
    notes: list[str]
    warnings: list[str]
    conclusion: str

    def __str__(self) -> str:
        parts = [
            "\n".join(filter(None, [block.title, aligned(block.rows), block.note]))
            for block in blocks(self)
        ]
        parts += [f"Warning: {one_line(warning)}" for warning in self.warnings]
        return "\n\n".join([*parts, one_line(self.conclusion)])

    def _repr_html_(self) -> str:
        parts = []
        for block in blocks(self):
            rows = table(block.rows, header=block.header)
            parts += [paragraph(block.title, bold=True), rows, paragraph(block.note)]
        parts += [paragraph(f"Warning: {warning}") for warning in self.warnings]
        return fragment(*parts, paragraph(self.conclusion, bold=True))


def in_focus(audit: SwapAudit) -> list[Swap]:
    """The judges to detail: those asked for, or else the one that is closest to the baseline."""
    asked = [swap for swap in audit.swaps if swap.name in audit.focus]
    return asked or ([closest(audit.swaps)] if audit.swaps else [])


def closest(swaps: Sequence[Swap]) -> Swap:
    # Kappa is undefined only if both judges always give the one same answer.
    return max(swaps, key=lambda swap: 1 if swap.agreement.kappa is None else swap.agreement.kappa)


def blocks(audit: SwapAudit) -> Iterator[Block]:
    """With several judges beside the baseline, a row for each, and then those in focus."""
    if len(audit.swaps) > 1:
        yield overview(audit)
    for swap in in_focus(audit):
        yield from swap_blocks(swap, audit.baseline, audit.by)
    yield from judge_blocks(audit)


def overview(audit: SwapAudit) -> Block:
    metric = audit.swaps[0].headline
    rows = [["Judge", "Agree", "Kappa", "Leniency", LABELS[metric], *["Tau"] * bool(audit.by)]]
    for swap in audit.swaps:
        lean, shift = swap.leniency, getattr(swap, metric)
        tau = value_of(swap.ranking, "tau") if swap.ranking else "-"
        rows.append(
            [
                one_line(swap.name),
                *(value_of(swap.agreement, name) for name in ("share", "kappa")),
                marked(lean.gap.bounds, SHARE, lean.clear) if lean else "-",
                marked(shift.change.bounds, metric, shift.clear) if shift else "-",
                *[tau] * bool(audit.by),
            ]
        )
    note = "Changes from the baseline; * is beyond chance. --focus NAME details any of them."
    return Block(f"Beside {one_line(audit.baseline)}", rows, True, note)


def judge_blocks(audit: SwapAudit) -> Iterator[Block]:
    for judge in audit.judges:
        for each in judge.consistency:
            within = "" if each.model == judge.name else f", in {judge.name}"
            size = f"of {counted(each.pairs, 'pair')}, with up to {each.samples} samples each"
            rows = [
                figure_row("Two samples agree", each, "share"),
                figure_row("Krippendorff's alpha", each, "alpha"),
                ["Split votes", f"{each.split:,}", size],
            ]
            yield Block(one_line(f"Self-consistency of {each.model}{within}"), rows)
    rows = [["Judge", "Verdicts", "Unknown", "Cost", "Per 1,000"]]
    for judge in audit.judges:
        costs = ("unknown" if c is None else dollars(c) for c in (judge.cost, judge.cost_per_1000))
        counts = f"{judge.verdicts:,}", f"{judge.unknown:,}"
        rows.append([one_line(judge.name), *counts, *costs])
    yield Block("Cost", rows, True, one_line(" ".join(audit.notes)))
