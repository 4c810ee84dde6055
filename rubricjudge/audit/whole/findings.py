"""From judges and labels for whole tasks to a `WholeTasks`."""

from collections.abc import Iterator, Sequence

import numpy as np

from rubricjudge.audit.labels.join import Catalog
from rubricjudge.audit.labels.verdicts import Verdicts
from rubricjudge.audit.labels.whole import TaskKey, TaskLabels
from rubricjudge.audit.stats import ranks
from rubricjudge.audit.stats.estimates import Estimate, as_fields
from rubricjudge.audit.whole.comparison import Opinions, TaskComparison
from rubricjudge.audit.whole.conclusion import conclude, conclude_all
from rubricjudge.audit.whole.strata import strata
from rubricjudge.audit.whole_tasks import WholeTaskJudge, WholeTaskRank, WholeTasks
from rubricjudge.display.text import counted
from rubricjudge.model.base import brief


def whole_findings(
    judges: Sequence[Verdicts],
    catalog: Catalog,
    given: TaskLabels,
    focus: Sequence[str],
    by: str | None = None,
) -> tuple[WholeTasks, list[str]]:
    """The result, and warnings. `given` must hold a label."""
    people = Opinions(given, catalog)
    shared = people.is_judged & (np.bincount(people.task) > 1)[people.task]
    alpha = Estimate(why_not="no task has labels from two raters")
    if shared.any():
        alpha = ranks.ordinal_alpha(
            *(x[shared] for x in (people.values, people.task, people.groups))
        )
    comparisons = [TaskComparison(judge, people) for judge in judges]
    audits = [_judge(each, alpha.value, by) for each in comparisons]
    ranking = _ranking(comparisons, people) if len(judges) > 1 else []
    considered = [each for each in audits if each.name in focus] or audits
    found = WholeTasks(
        kind=given.kind,
        labels=int(people.is_judged.sum()),
        tasks=people.tasks_in(people.is_judged),
        shared_tasks=people.tasks_in(shared),
        judges=audits,
        ranking=ranking,
        conclusion=conclude_all(considered, [rank.name for rank in ranking]),
        **as_fields({"alpha": alpha}),
    )
    warnings = [*_lost(comparisons, people)]
    if len(judges) > 1 and not ranking:
        warnings.append(
            "too few labelled tasks have a score from every judge to rank them on those"
        )
    return found, warnings


def _judge(ours: TaskComparison, alpha: float | None, by: str | None) -> WholeTaskJudge:
    found = WholeTaskJudge(
        name=ours.judge.name,
        trust="too_little_evidence",  # until it is concluded from the rest, below
        conclusion="",
        disagreements=ours.disagreements(),
        **ours.counts(),
        **ours.gate(),
        **strata(ours, by),
        **as_fields(ours.figures()),
    )
    people, compared = ours.people, ours.has_pass | ours.has_score
    values, uses = np.unique(people.values[compared], return_counts=True)
    atypical = (
        people.tasks_in(compared & (people.values != values[uses.argmax()])) if uses.size else 0
    )
    trust, conclusion = conclude(found, atypical, alpha)
    return found.model_copy(update={"trust": trust, "conclusion": conclusion})


def _ranking(comparisons: Sequence[TaskComparison], people: Opinions) -> list[WholeTaskRank]:
    """By the order of the scores, which doesn't depend on how hard a rubric makes it to pass."""
    common = np.logical_and.reduce([each.has_score for each in comparisons])
    if len(np.unique(people.values[common])) < 2:
        return []
    rows = [(each, each.order(common), each.pseudo_values(common)) for each in comparisons]
    rows.sort(key=lambda row: 2 if row[1].value is None else -row[1].value)
    leader, found = rows[0][2], list[WholeTaskRank]()
    for each, value, pseudo in rows:
        if pseudo is None or leader is None:
            gap = Estimate(why_not=value.why_not)
        elif found:
            reach = 1 if people.is_thumbs else 2
            gap = ranks.mean_of(pseudo - leader, people.groups[common], (-reach, reach))
        else:
            gap = Estimate(0.0, (0.0, 0.0))
        figures = as_fields({"value": value, "gap": gap})
        found.append(WholeTaskRank(name=each.judge.name, tasks=people.tasks_in(common), **figures))
    return found


def _lost(comparisons: Sequence[TaskComparison], people: Opinions) -> Iterator[str]:
    """One warning for all the judges that lack the same tasks."""
    judges: dict[str, list[str]] = {}
    for each in comparisons:
        if lost := [people.keys[place] for place in np.unique(people.task[~each.is_matched])]:
            text = f"{counted(len(lost), 'task')} with a label for the whole, such as {some(lost)}"
            judges.setdefault(text, []).append(each.judge.name)
    for text, names in judges.items():
        yield f"no verdict from {', '.join(names)} matches {text}"


def some(tasks: Sequence[TaskKey]) -> str:
    return ", ".join(brief(id if n is None else f"{id}#{n}") for id, n in tasks[:3]) or "none"
