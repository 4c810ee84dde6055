"""The result of an audit, and its layout for `print`, the terminal and notebooks."""

from collections.abc import Iterator

from pydantic import Field

from rubricjudge.audit.disputed import DisputedTasks
from rubricjudge.audit.results import Humans, JudgeAudit, Labeller, Rank
from rubricjudge.audit.rewordings import Rewording
from rubricjudge.audit.tables.breakdowns import criterion_blocks, field_blocks, length_blocks
from rubricjudge.audit.tables.cells import Block as Block
from rubricjudge.audit.tables.criteria import level_blocks, rewording_block
from rubricjudge.audit.tables.forms import as_html, as_text
from rubricjudge.audit.tables.judge import disagreement_blocks, judge_blocks
from rubricjudge.audit.tables.overview import overview_block, people_blocks, ranking_block
from rubricjudge.audit.tables.whole import whole_blocks
from rubricjudge.audit.whole_tasks import WholeTasks
from rubricjudge.display.text import one_line
from rubricjudge.model.base import Frozen


class Audit(Frozen):
    """How well judges agree with labels. It shows as tables in `print` and in a notebook.

    Attributes:
        judges: Each judge's figures, in the order given.
        humans: How well the raters agree with each other.
        ranking: The judges by macro-F1, best first. Empty if there is one judge, or if no labelled
            pair has a known verdict from all of them.
        warnings: What may make the figures misleading, such as labels that matched no verdict.
        conclusion: Whether to trust the judge or, of several, the best one, and on what not to.
        labelled_by: Whether the labels are by `people` or by a `model`.
        focus: The names of the judges that the report details and concludes on. If it is empty, the
            conclusion considers them all, and the report details the top-ranked one.
        rewordings: For each two judges that word a criterion differently, which agrees better.
        whole_tasks: Agreement with labels on whole tasks, if there are any. If there are no others,
            each judge's `trust` is that on whole tasks, and its figures on criteria are None.
        hard_pairs: Whether the labels are on pairs picked for being hard, and so no random sample.
        tasks: The tasks that the disagreements are about, without their metadata. A table of
            verdicts has none.
    """

    judges: list[JudgeAudit]
    humans: Humans
    ranking: list[Rank]
    warnings: list[str]
    conclusion: str
    labelled_by: Labeller
    focus: list[str]
    rewordings: list[Rewording] = Field(default_factory=list)
    whole_tasks: WholeTasks | None = None
    hard_pairs: bool = False
    tasks: DisputedTasks = Field(default_factory=list, repr=False)

    def __str__(self) -> str:
        return as_text(blocks(self, detail=False), self.warnings, self.conclusion)

    def _repr_html_(self) -> str:
        return as_html(blocks(self, detail=False), self.warnings, self.conclusion)


def blocks(audit: Audit, *, detail: bool) -> Iterator[Block]:
    """The report's tables.

    With several judges, there is a ranking and a row for each, and then those in focus in full.
    """
    if audit.humans.pairs:
        yield from _on_criteria(audit, detail)
    if audit.whole_tasks:
        alone = not audit.humans.pairs
        yield from whole_blocks(audit.whole_tasks, audit.focus, alone=alone, detail=detail)


def _on_criteria(audit: Audit, detail: bool) -> Iterator[Block]:
    by_name = {judge.name: judge for judge in audit.judges}
    judges = [by_name[rank.name] for rank in audit.ranking] or audit.judges
    if audit.ranking:
        yield ranking_block(audit.ranking, audit.humans)
    if len(judges) > 1:
        yield overview_block(judges, audit.humans)
    yield from map(rewording_block, audit.rewordings)
    shown = [by_name[name] for name in audit.focus] or judges[:1]
    by_people = audit.labelled_by == "people"
    in_full = detail or bool(audit.focus) or len(judges) == 1
    if in_full:
        for judge in shown:
            yield from judge_blocks(judge, audit.humans, by_people, audit.conclusion)
    if by_people:
        yield from people_blocks(audit.humans, detail)
    for judge in shown:
        whose = f" ({one_line(judge.name)})" if len(judges) > 1 else ""
        if in_full:
            yield from criterion_blocks(judge, whose)
            yield from level_blocks(judge, whose)
            yield from length_blocks(judge, whose)
        yield from field_blocks(judge, whose)
        if detail:
            yield from disagreement_blocks(judge.disagreements, whose, by_people)
