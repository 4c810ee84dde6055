"""One judge's verdicts compared with people's labels, pair by pair."""

import numpy as np

from rubricjudge.audit.labels.join import Entry
from rubricjudge.audit.labels.values import condition_id
from rubricjudge.audit.labels.verdicts import Answer, Verdicts
from rubricjudge.audit.results import Confusion, Disagreement, TaskAgreement
from rubricjudge.audit.stats import estimates, metrics
from rubricjudge.audit.stats.estimates import Estimate, as_fields, from_confusion
from rubricjudge.audit.stats.humans import HumanLabels
from rubricjudge.audit.stats.metrics import Array
from rubricjudge.model.criterion import Criterion

_NO_ANSWER = Answer(None)

_NOT_APPLICABLE = 2.0  # above both 0 and 1, so that it decides no task


class Comparison:
    """One judge's verdicts as arrays, in the order of the labelled pairs.

    A pair is `matched` if the judge has a verdict on it, `settled` if that verdict is known, and
    `used` if the raters also have a majority. `rows` holds each pair's confusion row, which is all
    0 unless the pair is used. `pairwise` compares a settled pair with each of its labels instead.
    A pair is `unknown` if its verdict is, or if the judge is a table that lacks it.
    """

    def __init__(self, judge: Verdicts, people: HumanLabels) -> None:
        self.judge, self.people = judge, people
        self.answers = [judge.answers.get(key, _NO_ANSWER) for key in people.keys]
        self.values = np.array([answer.value for answer in self.answers], dtype=np.float64)
        self.matched = np.array([key in judge.answers for key in people.keys])
        self.settled = ~np.isnan(self.values)
        asked = np.array([key not in judge.not_applicable for key in people.keys])
        self.unknown = ~self.settled & (asked if judge.rows else self.matched)
        self.used = self.settled & ~np.isnan(people.majority)
        self.rows = metrics.confusion_rows(people.majority == 1, self.values == 1)
        self.rows *= self.used[:, None]
        # The same rows, with positive meaning good for the response, which reverses a penalty's.
        self.favours = np.where(people.is_penalty[:, None], self.rows[:, ::-1], self.rows)
        self.pairwise = people.against_each_label((self.values == 1) * 1.0) * self.settled[:, None]

    def figures(self) -> dict[str, Estimate]:
        groups = self.people.groups
        return {
            **from_confusion(
                self.rows,
                groups,
                accuracy=metrics.accuracy,
                balanced_accuracy=metrics.balanced_accuracy,
                macro_f1=metrics.macro_f1,
                kappa=metrics.kappa,
                mcc=metrics.mcc,
            ),
            **from_confusion(
                self.pairwise, groups, pairwise_f1=metrics.macro_f1, pairwise_kappa=metrics.kappa
            ),
            "gap_to_raters": self._gap_to_raters(),
            "weighted_kappa": self._weighted_kappa(),
            **self._of_probabilities(),
            **from_confusion(self.favours, groups, leniency=metrics.leniency),
        }

    def _gap_to_raters(self) -> Estimate:
        people, both = self.people, self.people.shared & self.settled
        if not both.any():
            return Estimate(why_not="no settled pair has labels from two raters")
        peers = metrics.peer_rows(people.met[both], people.unmet[both])
        return estimates.paired_gap(self.pairwise[both], peers, people.groups[both], metrics.kappa)

    def _weighted_kappa(self) -> Estimate:
        people = self.people
        graded = np.array([criterion.levels is not None for criterion in people.criteria])
        # A table doesn't say which criteria have levels, but its values show that some do.
        unstated = np.array([entry.task is None for entry in people.entries])
        if (unstated & ((self.values % 1 > 0) | (people.level % 1 > 0))).any():
            graded |= unstated
        if not graded.any():
            return Estimate(why_not="no criterion is graded")
        used = graded & self.settled & ~np.isnan(people.level)
        return estimates.weighted_kappa(people.level[used], self.values[used], people.groups[used])

    def _of_probabilities(self) -> dict[str, Estimate]:
        given = np.array([answer.probability for answer in self.answers], dtype=np.float64)
        used = self.used & ~np.isnan(given)
        if not used.any():
            none = Estimate(why_not="the judge gave no probabilities")
            return {"auroc": none, "calibration_error": none}
        data = self.people.majority[used] == 1, given[used], self.people.groups[used]
        return {
            "auroc": estimates.auroc(*data),
            "calibration_error": estimates.calibration_error(*data),
        }

    def macro_f1_bounds(self, missing: int) -> tuple[float, float] | None:
        """Macro-F1 if every unknown verdict were wrong, and if every one were right.

        `missing` counts further pairs with no verdict, whose labels may be met or unmet.
        """
        unknown = self.people.majority[self.matched & ~self.settled]
        as_met = np.arange(missing + 1)[:, None]
        met, unmet = (unknown == 1).sum() + as_met, (unknown == 0).sum() + missing - as_met
        total, (tp, fp, fn, tn) = self.rows.sum(axis=0), np.eye(4)
        low = metrics.macro_f1(total + met * fn + unmet * fp).min()
        high = np.nan_to_num(metrics.macro_f1(total + met * tp + unmet * tn), nan=1).max()
        return None if np.isnan(low) else (float(low), float(high))

    def task_level(self) -> TaskAgreement:
        """Agreement on pass or fail, over the tasks whose required criteria are all labelled.

        A partly labelled task could show a fail but never a pass, which would bias the figure.
        """
        people = self.people
        entries = {key[:2]: row for row, key in reversed(list(enumerate(people.keys)))}
        outcomes = {
            row: found
            for task, row in entries.items()
            if task not in people.partial_tasks and (found := self._outcomes(people.entries[row]))
        }
        theirs, judge = np.array(list(outcomes.values()), dtype=np.float64).reshape(-1, 2).T
        both = ~np.isnan(theirs + judge)
        confusion = metrics.confusion_rows(theirs[both] == 1, judge[both] == 1)
        groups = people.groups[list(outcomes)][both]
        figures = from_confusion(confusion, groups, accuracy=metrics.accuracy, kappa=metrics.kappa)
        if not both.any():
            none = Estimate(why_not="no task has all its required criteria labelled and settled")
            figures = dict.fromkeys(figures, none)
        chance = float(metrics.chance(confusion.sum(axis=0))) if both.any() else None
        return TaskAgreement(
            tasks=len(groups), confusion=counts(confusion), chance=chance, **as_fields(figures)
        )

    def _outcomes(self, entry: Entry) -> tuple[float, float] | None:
        """Whether a task passes by people and by the judge. None if it isn't wholly labelled.

        An empty answer fails without a judge, so it is left out too.
        """
        if entry.task is not None and entry.task.is_empty:
            return None
        pairs = [self._satisfied(entry, c) for c in entry.criteria.values() if c.required]
        if not pairs or None in pairs:
            return None
        theirs, ours = np.array(pairs, dtype=np.float64).T
        return _passes(theirs), _passes(ours)

    def _satisfied(self, entry: Entry, criterion: Criterion) -> tuple[float, float] | None:
        """By people and by the judge: 1, 0, NaN if unknown, or `_NOT_APPLICABLE`."""
        people, key = self.people, (entry.id, entry.sample, criterion.id)
        first = (*key[:2], condition_id(criterion.id)) if criterion.when else key
        if (row := people.row_of.get(first)) is None or not self.matched[row]:
            return None
        applies = people.majority[row] if criterion.when else 1
        theirs = _NOT_APPLICABLE if applies == 0 else applies * people.satisfied[people.row_of[key]]
        if key in self.judge.not_applicable:
            return theirs, _NOT_APPLICABLE
        value = self.judge.answers.get(key, _NO_ANSWER).value
        return theirs, np.nan if value is None else value == (criterion.weight >= 0)

    def disagreements(self) -> list[Disagreement]:
        """The pairs where the judge differs from the raters, the clearest majorities first."""
        people = self.people
        rows = np.flatnonzero(self.rows[:, 1:3].any(axis=1))
        order = np.argsort(-np.abs(people.met - people.unmet)[rows], kind="stable")
        return [
            Disagreement(
                task_id=people.keys[row][0],
                sample=people.keys[row][1],
                criterion=people.keys[row][2],
                text=people.criteria[row].text,
                judge=float(self.values[row]),
                labels=[value for _, value in people.votes[row]],
                lenient=bool(self.favours[row, 1]),
                reason=self.answers[row].reason,
                rater_reasons=[label.reason for label in people.labels[row] if label.reason],
                raters=[rater for rater, _ in people.votes[row]],
                comments=[label.reason for label in people.labels[row]],
            )
            for row in rows[order].tolist()
        ]


def counts(rows: Array) -> Confusion:
    tp, fp, fn, tn = map(int, rows.sum(axis=0))
    return Confusion(tp=tp, fp=fp, fn=fn, tn=tn)


def _passes(satisfied: Array) -> float:
    """1 or 0; NaN if ties or unknown verdicts could change it, or nothing required applies."""
    worst = 0.0 if (satisfied == 0).any() else float(satisfied.min())
    return np.nan if worst == _NOT_APPLICABLE else worst
