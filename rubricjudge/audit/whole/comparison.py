"""One judge's passes and scores compared with labels for whole tasks, label by label."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rubricjudge.audit.labels.join import Catalog, Entry
from rubricjudge.audit.labels.outcomes import Outcome, graded_outcome
from rubricjudge.audit.labels.values import condition_id
from rubricjudge.audit.labels.verdicts import Verdicts
from rubricjudge.audit.labels.whole import TaskLabels
from rubricjudge.audit.stats import estimates, metrics, ranks
from rubricjudge.audit.stats.estimates import Estimate, from_confusion
from rubricjudge.audit.stats.judges import counts
from rubricjudge.audit.stats.metrics import Array
from rubricjudge.audit.whole_tasks import TaskDisagreement
from rubricjudge.model.task import Task
from rubricjudge.model.verdict import Verdict
from rubricjudge.scoring.figures import mean_figure
from rubricjudge.scoring.rules import make_grade

SCORES_ALIKE = "the judge gives every task the same score"

_OF_PASSES = ("kappa", "macro_f1", "recall", "false_alarms")
_FAR_APART = 1 / 3  # of all the tasks, between a task's rank by score and by label


class Opinions:
    """The labels as arrays, with a row for each label. `task` is its task's place in `keys`."""

    def __init__(self, given: TaskLabels, catalog: Catalog) -> None:
        self.is_thumbs = given.kind == "thumbs"
        self.keys, self.said = list(given.tasks), list(given.tasks.values())
        self.entries = [catalog.find_task(said[0].label) for said in self.said]
        self.values = np.array([each.value for said in self.said for each in said])
        self.task = np.repeat(np.arange(len(self.keys)), [len(said) for said in self.said])
        self.is_judged = np.array([entry is not None for entry in self.entries])[self.task]
        names = [self._group(place) for place in range(len(self.keys))]
        self.groups = np.unique(names, return_inverse=True)[1][self.task]

    def _group(self, place: int) -> str:
        entry = self.entries[place]
        stated = next((x.label.group for x in self.said[place] if x.label.group is not None), None)
        return (entry or Entry(*self.keys[place])).group(stated)

    def tasks_in(self, rows: NDArray[np.bool_]) -> int:
        return len(np.unique(self.task[rows]))


class TaskComparison:
    """A judge's outcome beside each label. An unknown pass or score is NaN.

    `may_pass` and `may_score` mark the labels whose task has one, whether or not it is known.
    """

    def __init__(self, judge: Verdicts, people: Opinions) -> None:
        self.judge, self.people = judge, people
        found = [_outcome(judge, entry) for entry in people.entries]
        self.outcomes = [each or _absent(judge) for each in found]
        fields = np.array([each[:4] for each in self.outcomes], dtype=np.float64)[people.task]
        self.passed, self.scores = fields[:, 0], fields[:, 1]
        self.is_matched = np.array([each is not None for each in found])[people.task]
        self.may_pass, self.may_score = (fields[:, 2] == 1) & people.is_thumbs, fields[:, 3] == 1
        if not self.may_pass[self.is_matched].any():
            self.may_pass[:] = False
        self.has_pass = self.may_pass & ~np.isnan(self.passed)
        self.has_score = ~np.isnan(self.scores)
        self.rows = metrics.confusion_rows(people.values == 1, self.passed == 1)
        self.rows *= self.has_pass[:, None]

    def counts(self) -> dict[str, Any]:
        unknown = (self.may_pass & ~self.has_pass) | (self.may_score & ~self.has_score)
        return {
            "tasks": self.people.tasks_in(self.has_pass | self.has_score),
            "unknown": self.people.tasks_in(unknown),
            "unmatched": self.people.tasks_in(~self.may_pass & ~self.may_score),
            "confusion": counts(self.rows),
        }

    def figures(self) -> dict[str, Estimate]:
        if not self.people.is_thumbs:
            none = Estimate(why_not="the labels are ratings, not thumbs")
            return dict.fromkeys((*_OF_PASSES, "auroc"), none) | {"spearman": self.order()}
        none = Estimate(why_not="the labels are thumbs, not ratings")
        return self._of_passes() | {"auroc": self.order(), "spearman": none}

    def _of_passes(self) -> dict[str, Estimate]:
        if not self.may_pass.any():
            return dict.fromkeys(_OF_PASSES, Estimate(why_not="the judge gives no pass or fail"))
        groups = self.people.groups
        return {
            **from_confusion(self.rows, groups, kappa=metrics.kappa, macro_f1=metrics.macro_f1),
            "recall": self._share_failed(0.0, "no thumb is down"),
            "false_alarms": self._share_failed(1.0, "no thumb is up"),
        }

    def _share_failed(self, thumb: float, why_not: str) -> Estimate:
        rows = self.has_pass & (self.people.values == thumb)
        if not rows.any():
            return Estimate(why_not=why_not)
        each = np.column_stack([np.ones(rows.sum()), self.passed[rows] == 0])
        sums = estimates.summed(each, self.people.groups[rows]).tolist()
        figure = mean_figure([(int(size), failed, failed) for size, failed in sums], 0, 1)
        return Estimate(figure.value, figure.ci95)

    def order(self, among: NDArray[np.bool_] | None = None) -> Estimate:
        """How well the scores order the labels: AUROC for thumbs, and Spearman's for ratings."""
        rows = self.has_score if among is None else among
        labels, groups = self.people.values[rows], self.people.groups[rows]
        if not rows.any():
            return Estimate(why_not="no labelled task has a known score")
        if self.people.is_thumbs:
            return estimates.auroc(labels == 1, self.scores[rows], groups)
        if not np.ptp(labels):
            return Estimate(why_not="every rating is the same")
        values = self.pseudo_values(rows)
        return Estimate(why_not=SCORES_ALIKE) if values is None else ranks.mean_of(values, groups)

    def pseudo_values(self, rows: NDArray[np.bool_]) -> Array | None:
        labels, scores = self.people.values[rows], self.scores[rows]
        if self.people.is_thumbs:
            return ranks.auroc_values(labels, scores)
        return ranks.spearman_values(labels, scores) if np.ptp(scores) else None

    def gate(self) -> dict[str, Any]:
        """The figure to gate on, and its bounds. Labels that are all alike can't test a judge."""
        is_thumbs, has_passes = self.people.is_thumbs, self.may_pass.any()
        name = "macro_f1" if has_passes else "auroc" if is_thumbs else "spearman"
        rows = self.may_pass if has_passes else self.may_score
        labels, bounds = self.people.values[rows], None
        if len(set(labels.tolist())) < 2:
            return {"gated": name, "bounds": None}
        if has_passes:
            ends = (
                np.where(self.has_pass[rows], self.passed[rows], x) for x in (1 - labels, labels)
            )
            totals = (metrics.confusion_rows(labels == 1, end == 1).sum(axis=0) for end in ends)
            bounds = tuple(float(metrics.macro_f1(total)) for total in totals)
        else:
            bounds = (ranks.auroc_bounds if is_thumbs else ranks.spearman_bounds)(
                labels, self.scores[rows]
            )
        return {"gated": name, "bounds": bounds}

    def disagreements(self) -> list[TaskDisagreement]:
        """Passes and fails against most thumbs or, without those, scores far out of order."""
        people = self.people
        first = np.unique(people.task, return_index=True)[1]
        means = np.bincount(people.task, people.values) / np.bincount(people.task)
        scores = self.scores[first]
        known = ~np.isnan(scores)
        apart = np.zeros(len(first))
        if known.any():
            apart[known] = ranks.centred_ranks(scores[known]) - ranks.centred_ranks(means[known])
        if self.may_pass.any():
            kinder = np.where(self.has_pass[first], self.passed[first] - means, 0)
            # Among equally clear ones, the worst has its score furthest from the thumbs.
            order = np.lexsort((-np.nan_to_num(abs(scores - means)), -abs(kinder)))
            found = order[abs(kinder[order]) > 0.5]
        else:
            kinder, order = apart, np.argsort(-abs(apart), kind="stable")
            found = order[abs(kinder[order]) > _FAR_APART]
        return [self._disagreement(place, kinder[place] > 0) for place in found.tolist()]

    def _disagreement(self, place: int, is_lenient: bool) -> TaskDisagreement:
        (id, sample), said = self.people.keys[place], self.people.said[place]
        outcome = self.outcomes[place]
        return TaskDisagreement(
            task_id=id,
            sample=sample,
            passed=outcome.passed,
            score=outcome.score,
            labels=[each.value for each in said],
            lenient=bool(is_lenient),
            reason=outcome.why,
            rater_reasons=[each.label.reason for each in said if each.label.reason],
            raters=[each.label.rater for each in said],
            comments=[each.label.reason for each in said],
        )


def _absent(judge: Verdicts) -> Outcome:
    """Grades record the judge's failures, but a table may just lack the row, so that is unknown."""
    return Outcome(can_pass=not judge.tasks, has_score=not judge.tasks)


def _outcome(judge: Verdicts, entry: Entry | None) -> Outcome | None:
    """What the judge's source states, or else what follows from its verdicts on the criteria."""
    if entry is None or (task := (entry.id, entry.sample)) in judge.outcomes:
        return judge.outcomes[task] if entry else None
    conditions = {condition_id(id) for id, criterion in entry.criteria.items() if criterion.when}
    rubric = [criterion for id, criterion in entry.criteria.items() if id not in conditions]
    if not any((*task, id) in judge.answers for id in entry.criteria):
        return None
    verdicts = [_verdict(judge, entry, criterion.id) for criterion in rubric]
    whole = (entry.task or Task(id=entry.id, rubric=rubric)).model_copy(
        update={"rubric": tuple(rubric)}
    )
    return graded_outcome(make_grade(whole, verdicts))


def _verdict(judge: Verdicts, entry: Entry, id: str) -> Verdict:
    key = entry.id, entry.sample, id
    if key in judge.not_applicable:
        return Verdict(id=id, status="not_applicable")
    value = judge.answers[key].value if key in judge.answers else None
    return Verdict(id=id, status="skipped") if value is None else Verdict.of_value(id, value)
