"""Summarize grades in one pass, without keeping them in memory."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import get_args

from rubricjudge.model.base import brief, located
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade, MeanOf, Scoring, has_score
from rubricjudge.model.usage import Usage
from rubricjudge.model.verdict import Fault, Status
from rubricjudge.scoring.figures import Figure, Mean
from rubricjudge.scoring.gates import FailUnder, Gates
from rubricjudge.scoring.grouping import (
    CRITERION,
    NO_GROUP,
    criteria_by,
    group_names,
    is_by_criterion,
    known_keys,
)
from rubricjudge.scoring.rows import CriterionRows, Row
from rubricjudge.scoring.rules import NO_SCORE, Judged
from rubricjudge.scoring.summary import ErrorCount, GroupSummary, Metric, Summary

_KEYS_SHOWN = 40


def summarize(
    grades: Iterable[Grade],
    *,
    by: str | None = None,
    mean_of: MeanOf | None = None,
    passing: str | None = None,
    fail_under: FailUnder | None = None,
    metric: Metric | None = None,
) -> Summary:
    """Compute the pass rate and mean score of some grades, with 95% intervals, and check gates.

    Tasks with errors aren't dropped: their unknown verdicts widen each figure's `bounds`.

    Args:
        grades: The grades, which are read once.
        by: What to break the figures down by: a key in the tasks' or the criteria's metadata (`a.b`
            for a nested one), `group`, `id`, `tag` for the criteria's tags, or `criterion` for each
            criterion, worst first.
        mean_of: What counts equally: `tasks`; the `groups` of `by`, whose means are averaged; or
            `criteria`, pooled so that a task's score counts by its total weight.
        passing: `pass@K` or `pass^K`, for the chance that one, or all, of K samples of an id pass.
            K is a number, or `all`. These three default to the grades' scoring rule.
        fail_under: A gate, or a list of them. Each is the least that a figure may be: `0.8` for all
            the tasks, `"tag:safety=0.99"` for a tag, or `"criterion:ID=1"` for one criterion.
        metric: The figure that the gates test, `pass_rate` or `score`. By default it is the
            headline one, and for a criterion its pass rate.

    Returns:
        The figures, with counts of the verdicts, the errors and the usage. Its `gates` have the
        outcome of each gate; one that fails raises nothing.

    Raises:
        InputError: If there are no grades, an item isn't a `Grade`, the grades were clipped by
            different rules, no task has the key `by` or what a gate aims at, or an id has under K
            samples.

    Example:
        ```python
        from rubricjudge import load_grades, summarize

        summary = summarize(load_grades("grades.jsonl"), by="tag")
        print(summary.score.value, summary.score.ci95)

        gated = summarize(load_grades("grades.jsonl"), fail_under=[0.8, "criterion:c1=1"])
        for gate in gated.gates:
            print(gate.outcome, gate.reason)
        ```
    """
    tally = Tally(by, mean_of, passing, Gates(fail_under, metric))
    for grade in [grades] if isinstance(grades, Grade) else grades:
        if not isinstance(grade, Grade):
            raise InputError(f"expected grades, not {brief(grade)}; load_grades reads a file")
        tally.add(grade)
    return tally.summary()


class Tally:
    """Builds a `Summary` one grade at a time. The order of the grades doesn't matter.

    What is given here overrides the grades' own scoring rule.
    """

    def __init__(
        self,
        by: str | None = None,
        mean_of: MeanOf | None = None,
        passing: str | None = None,
        gates: Gates | None = None,
    ) -> None:
        with located():
            Scoring(mean_of=mean_of or "tasks", passing=passing)
        self._by, self._mean_of, self._passing = by, mean_of, passing
        self._rules: set[Scoring] = set()
        self._gates = gates or Gates()
        self._whole = Row()
        self._rows: defaultdict[str, Row] = defaultdict(Row)
        self._criteria = CriterionRows()
        self._key_found = False
        self._other_keys = {CRITERION}
        self._verdicts: dict[str, int] = dict.fromkeys(get_args(Status), 0)
        self._errors: dict[str, ErrorCount] = {}
        self._usage = Usage()
        self._counts: Counter[str] = Counter()
        self._samples: Counter[str] = Counter()  # of the ids that have numbered samples

    def add(self, grade: Grade) -> None:
        rule = self._rule_for(grade.scoring)
        self._rules.add(rule)
        judged = list(zip(grade.task.rubric, grade.verdicts, strict=True))
        self._whole.add(grade, judged, rule)
        self._break_down(grade, judged, rule)
        self._gates.add(grade, rule)
        self._usage += grade.usage
        if grade.task.sample is not None:
            self._samples[grade.id] += 1
        self._counts["empty_answers"] += grade.task.is_empty
        self._counts["not_applicable"] += not has_score(grade)
        self._counts["with_notes"] += bool(grade.notes)
        for verdict in grade.verdicts:
            self._verdicts[verdict.status] += 1
            if verdict.status == "error" and verdict.error:
                self._count_error(verdict.error)

    def summary(self, *, is_whole: bool = True) -> Summary:
        """Unless the grades are the whole input, no gate is settled."""
        if not self._rules:
            raise InputError("there are no grades to summarize; grade at least one task")
        rule = self._one_rule()
        by = self._key(rule)
        parts = self._group_rows() if rule.mean_of == "groups" else []
        whole = self._whole.summary(rule, parts)
        summary = Summary(
            tasks=whole.tasks,
            pass_rate=whole.pass_rate,
            score=whole.score or Figure(value=None, bounds=NO_SCORE, ci95=NO_SCORE),
            verdicts={k: n for k, n in self._verdicts.items() if n or k != "not_applicable"},
            groups=self._groups(rule) if by else {},
            usage=self._usage,
            errors=dict(sorted(self._errors.items(), key=lambda kind: (-kind[1].count, kind[0]))),
            headline=rule.headline if whole.pass_rate else "score",
            by=by,
            clip=rule.clip,
            pass_rate_tasks=whole.pass_rate_tasks,
            mean_of=rule.mean_of,
            passing=rule.passing,
            uneven_samples=self._uneven_samples(whole.tasks),
            empty_answers=self._counts["empty_answers"],
            not_applicable=self._counts["not_applicable"],
            with_notes=self._counts["with_notes"],
        )
        return summary.model_copy(update={"gates": self._gates.results(summary, rule, is_whole)})

    def mean(self, metric: str) -> Mean:
        """The `Mean` behind the summary's `pass_rate` or `score`."""
        which = ("pass_rate", "score").index(metric)
        if self._one_rule().mean_of == "groups":
            return Mean.of_means(row.means()[which] for row in self._group_rows())
        return self._whole.means()[which]

    @property
    def _is_by_criterion(self) -> bool:
        """A metadata key called `criterion` comes first, if any task has one."""
        return bool(self._criteria.rows) and not self._key_found

    def _group_rows(self) -> list[Row]:
        return [*(self._criteria.rows if self._is_by_criterion else self._rows).values()]

    def _groups(self, rule: Scoring) -> dict[str, GroupSummary]:
        if self._is_by_criterion:
            return self._criteria.summaries(rule)
        names = sorted(self._rows, key=lambda name: (name == NO_GROUP, name))
        return {name: self._rows[name].summary(rule) for name in names}

    def _uneven_samples(self, tasks: int) -> tuple[int, int] | None:
        counts = {*self._samples.values(), *([1] if self._samples.total() < tasks else [])}
        return (min(counts), max(counts)) if len(counts) > 1 else None

    def _rule_for(self, stored: Scoring) -> Scoring:
        """A stored mean of groups is of its own groups, so with another key it is over tasks."""
        given = {"mean_of": self._mean_of, "passing": self._passing}
        given = {name: value for name, value in given.items() if value}
        if stored.mean_of == "groups" and self._by not in (None, stored.by):
            given.setdefault("mean_of", "tasks")
        return stored.model_copy(update=given) if given else stored

    def _break_down(self, grade: Grade, judged: list[Judged], rule: Scoring) -> None:
        by = rule.by if self._by is None else self._by
        if by is None:
            return
        if is_by_criterion(grade.task, by):
            self._criteria.add(grade, rule)
            self._rows[NO_GROUP].add(grade, judged, rule)
            return
        parts = criteria_by(grade, by)
        names = set() if parts or by == "tag" else group_names(grade.task, by)
        for name, part in parts.items():
            self._rows[name].add(grade, part, rule, is_part=True)
        for name in names:
            self._rows[name].add(grade, judged, rule)
        if parts or names:
            self._key_found = True
            return
        self._rows[NO_GROUP].add(grade, judged, rule)
        if not self._key_found and len(self._other_keys) < _KEYS_SHOWN:
            self._other_keys.update(known_keys(grade.task))

    def _count_error(self, fault: Fault) -> None:
        seen = self._errors.get(fault.kind)
        self._errors[fault.kind] = ErrorCount(
            count=seen.count + 1 if seen else 1,
            message=min(seen.message, fault.message) if seen else fault.message,
            retryable=fault.retryable and (seen is None or seen.retryable),
        )

    def _one_rule(self) -> Scoring:
        shared = {}
        for name in ("clip", "mean_of", "passing"):
            values = {getattr(rule, name) for rule in self._rules}
            if len(values) > 1:
                raise InputError(
                    f"these grades were scored by different rules ({name}: "
                    f"{' and '.join(sorted(map(str, values)))}), so they have no one mean; "
                    "summarize them apart, or grade them all with one preset"
                )
            shared[name] = values.pop()
        return next(iter(self._rules)) if len(self._rules) == 1 else Scoring(**shared)

    def _key(self, rule: Scoring) -> str | None:
        by = rule.by if self._by is None else self._by
        if by is None and rule.mean_of == "groups":
            raise InputError("a mean of groups needs a key to group by; give one with --by")
        is_found = self._key_found or self._is_by_criterion
        if by is not None and not is_found and (self._by or rule.mean_of == "groups"):
            known = ", ".join(brief(key) for key in sorted(self._other_keys)[:_KEYS_SHOWN])
            raise InputError(f"no task has {brief(by)} to group by; choose from {known}")
        return by if is_found else None
