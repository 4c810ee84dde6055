"""The result of an audit without labels, and its layout for `print`, the terminal and notebooks."""

from collections.abc import Iterator, Sequence

from pydantic import Field

from rubricjudge.audit.disputed import DisputedTasks
from rubricjudge.audit.swap import tables
from rubricjudge.audit.swap.results import JudgeFacts, Swap
from rubricjudge.audit.tables.cells import Block
from rubricjudge.audit.tables.forms import as_html, as_text
from rubricjudge.model.base import Frozen


class SwapAudit(Frozen):
    """What would change if a judge took the baseline's place: the result of `audit` with no labels.

    It shows as tables in `print` and in a notebook. It says nothing of which judge is right.

    Attributes:
        baseline: The name of the first judge, which the others are set against.
        judges: Each judge's cost and self-consistency, in the order given.
        swaps: Each of the other judges beside the baseline. Empty if there is one judge.
        by: The field whose values are broken down and ranked, if any.
        focus: The names of the judges that the report details and concludes on. If it is empty,
            that is the one that would change the fewest of the baseline's verdicts.
        notes: What the sources don't allow the report to give.
        warnings: What may make the figures misleading, such as pairs that only one judged.
        conclusion: What a swap would change, and the command to run next.
        tasks: The tasks that the disagreements are about, without their metadata. A table of
            verdicts has none.

    Example:
        ```python
        from rubricjudge.audit import audit

        [swap] = audit(["strong.jsonl", "cheap.jsonl"]).swaps
        print(swap.kappa, swap.ci95["leniency"], swap.shifts[0].change.value)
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
    tasks: DisputedTasks = Field(default_factory=list, repr=False)

    def __str__(self) -> str:
        return as_text(blocks(self), self.warnings, self.conclusion)

    def _repr_html_(self) -> str:
        return as_html(blocks(self), self.warnings, self.conclusion)


def in_focus(swaps: Sequence[Swap], focus: Sequence[str]) -> list[Swap]:
    """The judges to detail: those asked for, or else the one that is closest to the baseline."""
    return [swap for swap in swaps if swap.name in focus] or sorted(swaps, key=_changed)[:1]


def _changed(swap: Swap) -> int:
    """Unknown and missing verdicts count, or a judge could come closest by dropping hard pairs."""
    return len(swap.disagreements) + swap.unknown + len(swap.only_before)


def blocks(audit: SwapAudit) -> Iterator[Block]:
    """With several judges beside the baseline, a row for each, and then those in focus."""
    if audit.swaps[1:]:
        yield tables.overview_block(audit.swaps, audit.baseline)
    for swap in in_focus(audit.swaps, audit.focus):
        yield from tables.swap_blocks(swap, audit.baseline, audit.by)
        yield from tables.disagreement_blocks(swap.disagreements)
    yield from tables.judge_blocks(audit.judges, audit.notes)
