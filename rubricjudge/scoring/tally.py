"""Summarize grades in one pass, without keeping them in memory."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import get_args

from rubricjudge.model.base import brief, located
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade, MeanOf, Scoring, has_score
from rubricjudge.model.usage import Usage
from rubricjudge.model.verdict import Fault, Status
from rubricjudge.scoring.attempts import Attempts
from rubricjudge.scoring.figures import Figure, Mean
from rubricjudge.scoring.grouping import (
    NO_GROUP,
    cluster_of,
    criteria_by,
    group_names,
    known_keys,
)
from rubricjudge.scoring.rules import (
    NO_SCORE,
    Bounds,
    Judged,
    lowest_possible,
    may_not_apply,
    outcome,
    total_weight,
)
from rubricjudge.scoring.summary import ErrorCount, GroupSummary, Summary

_KEYS_SHOWN = 40
_PASS_BOUNDS = {True: (1.0, 1.0), False: (0.0, 0.0), None: (0.0, 1.0)}


def summarize(
    grades: Iterable[Grade],
    *,
    by: str | None = None,
    mean_of: MeanOf | None = None,
    passing: str | None = None,
) -> Summary:
    """Compute the pass rate and mean score of some grades, with 95% intervals.

    Tasks with errors aren't dropped: their unknown verdicts widen each figure's `bounds`.

    Args:
        grades: The grades, which are read once.
        by: What to break the figures down by: a key in the tasks' or the criteria's metadata (`a.b`
            for a nested one), `group`, `id`, or `tag` for the criteria's tags.
        mean_of: What counts equally: `tasks`; the `groups` of `by`, whose means are averaged; or
            `criteria`, pooled so that a task's score counts by its total weight.
        passing: `pass@K` or `pass^K`, for the chance that one, or all, of K samples of an id pass.
            K is a number, or `all`. These three default to the grades' scoring rule.

    Returns:
        The figures, with counts of the verdicts, the errors and the usage.

    Raises:
        InputError: If there are no grades, an item isn't a `Grade`, the grades were clipped by
            different rules, no task has the key `by`, or an id has under K samples.

    Example:
        ```python
        from rubricjudge import load_grades, summarize

        summary = summarize(load_grades("grades.jsonl"), by="tag")
        print(summary.score.value, summary.score.ci95)
        ```
    """
    tally = Tally(by, mean_of, passing)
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
        self, by: str | None = None, mean_of: MeanOf | None = None, passing: str | None = None
    ) -> None:
        with located():
            Scoring(mean_of=mean_of or "tasks", passing=passing)
        self._by, self._mean_of, self._passing = by, mean_of, passing
        self._rules: set[Scoring] = set()
        self._whole = _Row()
        self._rows: defaultdict[str, _Row] = defaultdict(_Row)
        self._key_found = False
        self._other_keys: set[str] = set()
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

    def summary(self) -> Summary:
        if not self._rules:
            raise InputError("there are no grades to summarize; grade at least one task")
        rule = self._one_rule()
        by = self._key(rule)
        names = sorted(self._rows, key=lambda name: (name == NO_GROUP, name)) if by else []
        parts = [self._rows[name] for name in names] if rule.mean_of == "groups" and by else []
        whole = self._whole.summary(rule, parts)
        return Summary(
            tasks=whole.tasks,
            pass_rate=whole.pass_rate,
            score=whole.score or Figure(value=None, bounds=NO_SCORE, ci95=NO_SCORE),
            verdicts={k: n for k, n in self._verdicts.items() if n or k != "not_applicable"},
            groups={name: self._rows[name].summary(rule) for name in names},
            usage=self._usage,
            errors=dict(sorted(self._errors.items(), key=lambda kind: (-kind[1].count, kind[0]))),
            headline=rule.headline if whole.pass_rate else "score",
            by=by,
            clip=rule.clip,
            pass_rate_tasks=whole.pass_rate_tasks,
            mean_of=rule.mean_of,
            passing=rule.passing,
            uneven_samples=self._uneven_samples(whole.tasks),
            **self._counts,
        )

    def mean(self, metric: str) -> Mean:
        """The `Mean` behind the summary's `pass_rate` or `score`."""
        which = ("pass_rate", "score").index(metric)
        if self._one_rule().mean_of == "groups":
            return Mean.of_means(row._means()[which] for row in self._rows.values())
        return self._whole._means()[which]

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
        if by is not None and not self._key_found and (self._by or rule.mean_of == "groups"):
            known = ", ".join(brief(key) for key in sorted(self._other_keys)[:_KEYS_SHOWN])
            raise InputError(f"no task has {brief(by)} to group by; choose from {known}")
        return by if self._key_found else None


class _Row:
    """The running figures of all the tasks, or of one group of them."""

    def __init__(self) -> None:
        self._tasks = self._can_pass = 0
        self._passes = Mean()
        self._attempts: Attempts | None = None
        self._scores = Mean()
        self._penalty_scores = Mean()

    def add(
        self, grade: Grade, judged: Sequence[Judged], rule: Scoring, *, is_part: bool = False
    ) -> None:
        """With `is_part`, add a task as if its rubric held only the criteria in `judged`."""
        unit, (passed, bounds) = cluster_of(grade.task), (grade.passed, grade.bounds)
        if is_part:
            passed, bounds = outcome(grade.task, judged, rule)
        applying = [c for c, verdict in judged if verdict.status != "not_applicable"]
        can_pass = any(criterion.required for criterion in applying)
        self._tasks += 1
        self._can_pass += can_pass
        if rule.passing:
            self._attempts = self._attempts or Attempts(rule.passing)
            self._attempts.add(grade.id, unit, can_pass=can_pass, passed=passed)
        elif can_pass:
            self._passes.add(unit, _PASS_BOUNDS[passed])
        if any(criterion.weight for criterion in applying):
            earns = not is_part or any(criterion.weight > 0 for criterion in applying)
            scores = self._scores if earns else self._penalty_scores
            bounds, weight = weighed(grade, judged, bounds, rule)
            scores.add(unit, bounds, weight=weight)

    def summary(self, rule: Scoring, groups: Sequence["_Row"] = ()) -> GroupSummary:
        """With `groups`, each figure is the mean of theirs."""
        passes, scores = self._means()
        score_tasks = scores.count
        if groups:
            passes, scores = map(Mean.of_means, zip(*(g._means() for g in groups), strict=True))
        return GroupSummary(
            tasks=self._tasks,
            pass_rate=passes.figure(),
            score=scores.figure(clip=rule.clip == "mean"),
            pass_rate_tasks=self._can_pass,
            score_tasks=score_tasks,
        )

    def _means(self) -> tuple[Mean, Mean]:
        # As in HealthBench, a tag's score skips tasks where the tag has no points to earn.
        # A tag that only ever marks penalties would vanish that way, so it is scored on those.
        scores = self._scores if self._scores.count else self._penalty_scores
        return self._attempts.mean() if self._attempts else self._passes, scores


def weighed(
    grade: Grade, judged: Sequence[Judged], bounds: Bounds, rule: Scoring
) -> tuple[Bounds, float]:
    """A score's bounds, and its weight in the mean."""
    if rule.mean_of != "criteria":
        return bounds, 1.0
    # While a condition is unknown, so is the task's weight. Its whole range covers that.
    if not grade.task.is_empty and any(may_not_apply(*pair) for pair in judged):
        bounds = 0.0 if rule.clip == "task" else lowest_possible(judged), 1.0
    return bounds, total_weight(judged)
