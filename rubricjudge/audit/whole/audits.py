"""An `Audit` with labels on whole tasks: beside labels on criteria, or alone."""

from collections.abc import Iterator, Sequence
from typing import Any

from rubricjudge.audit.figures import Confusion
from rubricjudge.audit.labels.join import Catalog, Joined, place_of
from rubricjudge.audit.labels.verdicts import Verdicts
from rubricjudge.audit.labels.whole import maybe_on_criteria, read_task_labels
from rubricjudge.audit.report import Audit
from rubricjudge.audit.results import Humans, JudgeAudit, Labeller, TaskAgreement
from rubricjudge.audit.stats.estimates import Estimate, as_fields
from rubricjudge.audit.stats.rewordings import which_wording
from rubricjudge.audit.tables.cells import interval_text, value_text
from rubricjudge.audit.tables.whole import TITLES
from rubricjudge.audit.whole.findings import some, whole_findings
from rubricjudge.audit.whole_tasks import WholeTaskJudge, WholeTasks
from rubricjudge.audit.wording import listed
from rubricjudge.model.base import Frozen, brief
from rubricjudge.model.errors import InputError

_NO_CELLS = Confusion(tp=0, fp=0, fn=0, tn=0)


def with_whole_tasks(
    audit: Audit, judges: list[Verdicts], catalog: Catalog, joined: Joined
) -> Audit:
    """Add any labels on whole tasks to an audit on criteria, whose conclusion stays as it is."""
    try:
        given = read_task_labels(joined.whole, catalog)
    except InputError as error:
        # A column such as `score` may be there for another purpose, so it doesn't stop the audit.
        warning = f"the labels on whole tasks are left out: {error}"
        return audit.model_copy(update={"warnings": [*audit.warnings, warning]})
    whole, warnings = None, [*audit.warnings, *given.warnings]
    if given.tasks:
        whole, lost = whole_findings(judges, catalog, given, audit.focus)
        warnings += [
            *maybe_on_criteria(given, catalog),
            *lost,
            *_rubric_doubts(audit.judges, whole),
        ]
    return audit.model_copy(update={"whole_tasks": whole, "warnings": warnings})


def _rubric_doubts(audits: Sequence[JudgeAudit], whole: WholeTasks) -> Iterator[str]:
    pairs = zip(audits, whole.judges, strict=True)
    if names := [a.name for a, b in pairs if a.trust in ("yes", "with_care") and b.trust == "no"]:
        yield (
            f"the verdicts of {listed(names)} agree with the labels on criteria, but not with "
            "those on whole tasks; the rubric may miss what the raters care about"
        )


def of_whole_tasks(
    judges: list[Verdicts],
    catalog: Catalog,
    joined: Joined,
    labelled_by: Labeller,
    focus: Sequence[str],
    by: str | None,
) -> Audit:
    """The audit when no label is on a criterion. Each judge's `trust` is that on whole tasks."""
    _validate_no_criterion_column(catalog, joined)
    given = read_task_labels(joined.whole, catalog)
    if not given.tasks:
        raise InputError(f"there is no label to compare; {'; '.join(given.warnings)}")
    for judge in judges:
        judged = list(dict.fromkeys([*judge.outcomes, *(key[:2] for key in judge.answers)]))
        if given.tasks.keys().isdisjoint(judged):
            raise InputError(
                f"no label matches a verdict of {brief(judge.name)}. The labels are on whole tasks "
                f"such as {some(list(given.tasks))}; the verdicts are on {some(judged)}. "
                "Use the same task ids"
            )
    whole, lost = whole_findings(judges, catalog, given, focus, by)
    warnings = [*joined.warnings, *(text for judge in judges for text in judge.warnings)]
    warnings += [*maybe_on_criteria(given, catalog), *given.warnings, *lost]
    if strays := list(dict.fromkeys(brief(label.criterion) for label in joined.unmatched)):
        warnings.append(
            f"left out for matching no judged criterion: the labels on {listed(strays)}"
        )
    return Audit(
        judges=[_without_pairs(*each) for each in zip(whole.judges, judges, strict=True)],
        humans=Humans(labels=0, pairs=0, shared_pairs=0, ties=0, raters=[], **_undefined(Humans)),
        ranking=[],
        warnings=warnings,
        conclusion=" ".join([whole.conclusion, *_better_wordings(judges, whole)]),
        labelled_by=labelled_by,
        focus=list(dict.fromkeys(focus)),
        whole_tasks=whole,
    )


def _validate_no_criterion_column(catalog: Catalog, joined: Joined) -> None:
    """A column of an unknown title whose cells name criteria shows what the labels are on."""
    for stray in joined.unmatched:
        entry, cell = catalog.find_task(stray), str(stray.label)
        if entry and not cell.isdigit() and entry.find(cell):
            raise InputError(
                f"{place_of(stray)}: {brief(stray.label)} is a criterion, so these labels aren't "
                "on whole tasks; use --map criterion=COLUMN and --map label=COLUMN"
            )


def _better_wordings(judges: Sequence[Verdicts], whole: WholeTasks) -> Iterator[str]:
    """Gaps are from the top-ranked judge, so each other wording is set against that one's."""
    reworded = {frozenset((name, judge.name)) for judge in judges for name in judge.reworded}
    title = TITLES["auroc" if whole.kind == "thumbs" else "spearman"]
    for rank in whole.ranking[1:]:
        leader = whole.ranking[0].name
        if {leader, rank.name} in reworded and (ends := rank.ci95["gap"]):
            which = which_wording(rank.name, leader, leader if ends[1] < 0 else None)
            gap = f"{value_text(rank, 'gap')}, 95% interval {interval_text(rank, 'gap')}"
            yield f"{which}: in {title}, {rank.name} minus {leader} is {gap}."


def _without_pairs(found: WholeTaskJudge, judge: Verdicts) -> JudgeAudit:
    counts = ("pairs", "matched", "ties", "unknown", "unknown_share", "groups")
    lists = ("by_tag", "by_criterion", "disagreements", "unmatched_labels", "unmatched_verdicts")
    fields: dict[str, Any] = _undefined(JudgeAudit, "cost_per_1000") | dict.fromkeys(counts, 0)
    fields |= {name: [] for name in lists}
    return JudgeAudit(
        name=found.name,
        trust=found.trust,
        conclusion=found.conclusion,
        cost_per_1000=judge.cost_per_1000,
        confusion=_NO_CELLS,
        macro_f1_bounds=None,
        task_level=TaskAgreement(tasks=0, confusion=_NO_CELLS, **_undefined(TaskAgreement)),
        alt_test=None,
        **fields,
    )


def _undefined(model: type[Frozen], *but: str) -> dict[str, Any]:
    """Every figure of a model as None, with the reason."""
    fields = model.model_fields.items()
    names = [name for name, field in fields if field.annotation == float | None and name not in but]
    return as_fields(dict.fromkeys(names, Estimate(why_not="no label is on a criterion")))
