"""Puts a leaderboard together: the shared tasks, each run's figure, the tests and the ranks."""

from collections.abc import Iterator, Mapping, Sequence
from math import fsum
from typing import Any

from rubricjudge.display.text import LABELS, counted
from rubricjudge.model.base import brief
from rubricjudge.model.errors import InputError
from rubricjudge.scoring.comparison.aggregation import shared_rule
from rubricjudge.scoring.comparison.confounders import some
from rubricjudge.scoring.comparison.ranking import ranks
from rubricjudge.scoring.comparison.ranking.categories import categories
from rubricjudge.scoring.comparison.ranking.confounders import missing_samples, warnings
from rubricjudge.scoring.comparison.ranking.entrant import Entrant
from rubricjudge.scoring.comparison.ranking.matching import entries_of, match_tasks
from rubricjudge.scoring.comparison.ranking.powered import Powered, powered
from rubricjudge.scoring.comparison.ranking.results import (
    Leaderboard,
    RankedRun,
    RunPair,
    conclusion,
)
from rubricjudge.scoring.comparison.ranking.values import (
    Column,
    Member,
    columns_of,
    mean_of,
    mean_of_groups,
    unit_sizes,
    unit_sums,
)
from rubricjudge.scoring.comparison.results import Metric
from rubricjudge.scoring.comparison.side import split_by_criterion
from rubricjudge.scoring.figures import Mean
from rubricjudge.scoring.grouping import NO_GROUP
from rubricjudge.scoring.ppi import FEWEST_TO_FIT, Point

# One run's responses, each with its task's id, as the judge and any raters saw them.
Labelled = Sequence[tuple[str, Point]]


class Board:
    """Runs matched on their shared tasks. `metric` is the figure that they are ranked on."""

    def __init__(
        self, runs: Sequence[Entrant], category: str | None = None, metric: Metric | None = None
    ) -> None:
        by_criterion = split_by_criterion(runs)
        self._runs, self._match = runs, match_tasks(runs)
        self._key, members = categories(runs, self._match.tasks, category)
        self._stored = {rule for run in runs for rule in run.rules}
        self._rule = shared_rule(self._stored, self._key)
        self.metric: Metric = metric or self._headline()
        self._whole = self._columns([Member(task) for task in self._match.tasks])
        if not self._whole[0]:
            raise InputError(
                "no shared task has a required criterion, so there is no pass rate; use --metric "
                "score"
                if self.metric == "pass_rate"
                else "no task has a criterion that applies in every run; grade more tasks"
            )
        groups = {name: self._columns(each) for name, each in members.items()}
        self._groups = {name: columns for name, columns in groups.items() if columns[0]}
        if by_criterion:
            self._groups = _worst_first(self._groups)
        if self._rule.mean_of == "groups":
            self._whole = [*map(mean_of_groups, zip(*self._groups.values(), strict=True))]
        self._sizes = unit_sizes(self._whole[0])
        self._clip = self.metric == "score" and self._rule.clip == "mean"

    def leaderboard(self, labelled: Sequence[Labelled] = ()) -> Leaderboard:
        """With `labelled`, which has an item for each run, it ranks the corrected figures."""
        people = [self._powered(at, points) for at, points in enumerate(labelled)]
        evidence = [each.evidence for each in people] or [*map(self._evidence, self._whole)]
        tests = ranks.paired_tests(evidence, [*self._sizes.values()])
        places, ranges = ranks.ranks(evidence), ranks.rank_ranges(len(evidence), tests)
        runs = [
            RankedRun(rank=places[at], rank_range=ranges[at], **self._about(at, people))
            for at in ranks.best_first(evidence)
        ]
        pairs = [*map(self._pair, tests)]
        entries = [entry for task in self._whole[0] for entry in entries_of(self._runs, task)]
        return Leaderboard(
            runs=runs,
            pairs=pairs,
            metric=self.metric,
            passing=self._rule.passing if self.metric == "pass_rate" and not people else None,
            tasks=len(self._whole[0]),
            matched_by=self._match.by,
            category=self._key if self._groups else None,
            categories={name: len(columns[0]) for name, columns in self._groups.items()},
            unknown_verdicts=sum(entry.unknown for entry in entries),
            errors=sum(entry.errors for entry in entries),
            notes=list(self._notes(evidence, is_corrected=bool(people))),
            warnings=[*warnings(self._runs, self._match), *self._warnings(people)],
            conclusion=self._conclusion(runs, pairs),
        )

    def _conclusion(self, runs: Sequence[RankedRun], pairs: Sequence[RunPair]) -> str:
        if not any(pair.clear for pair in pairs):
            if ranks.can_separate([*self._sizes.values()], len(pairs)):
                hint = " Try --metric score, which is finer." * (self.metric == "pass_rate")
                return f"Can't tell the runs apart: any of them could be the best.{hint}"
            units = counted(len(self._sizes), "group" if max(self._sizes.values()) > 1 else "task")
            return f"Can't tell: no difference could be clear on only {units}."
        missing = missing_samples(self._runs, self._match.tasks)
        absent = {run.name: n for run, n in zip(self._runs, self._match.absent, strict=True)}
        return conclusion(runs, missing, absent)

    def _headline(self) -> Metric:
        def all_have(metric: str) -> bool:
            every = (entries_of(self._runs, task) for task in self._match.tasks)
            return any(all(metric in entry.whole for entry in entries) for entries in every)

        by_score = all(rule.headline == "score" for rule in self._stored) and all_have("score")
        return "score" if by_score or not all_have("pass_rate") else "pass_rate"

    def _columns(self, members: Sequence[Member]) -> list[Column]:
        return columns_of(self._runs, members, self.metric, self._rule)

    def _evidence(self, column: Column) -> ranks.Evidence:
        sums = unit_sums([(task.unit, value) for task, value in column.items()], self._sizes)
        return ranks.Evidence(sums, fsum(low + high for low, high in sums) / 2 / len(column))

    def _powered(self, at: int, points: Labelled) -> Powered:
        units = {task.ids[at]: task.unit for task in self._whole[at]}
        shared = [(units[id], point) for id, point in points if id in units]
        if not shared:
            name = brief(self._runs[at].name)
            raise InputError(f"by the labels, nothing applies to {name}; rank without that run")
        return powered(shared, self._sizes, clip=self._clip)

    def _about(self, at: int, people: Sequence[Powered]) -> Mapping[str, Any]:
        run = self._runs[at]
        means = {name: mean_of(columns[at]) for name, columns in self._groups.items()}
        is_of_groups = self._rule.mean_of == "groups"
        whole = Mean.of_means(means.values()) if is_of_groups else mean_of(self._whole[at])
        judged = whole.figure(clip=self._clip)
        kept = {task.ids[at] for task in self._whole[at]}
        about = {
            "name": run.name,
            "figure": judged,
            "left_out": [id for id in run.entries if id not in kept],
            "categories": {name: mean.figure(clip=self._clip) for name, mean in means.items()},
        }
        if not people:
            return about
        figure, _, labelled, is_corrected = people[at]
        own = {"figure": figure, "labelled_tasks": labelled, "corrected": is_corrected}
        return {**about, **own, "uncorrected": judged}

    def _pair(self, test: ranks.Test) -> RunPair:
        return RunPair(
            ahead=self._runs[test.ahead].name,
            behind=self._runs[test.behind].name,
            difference=test.difference,
            p_value=test.p_value,
            adjusted_p_value=test.adjusted,
            clear=test.is_clear,
        )

    def _notes(self, evidence: Sequence[ranks.Evidence], *, is_corrected: bool) -> Iterator[str]:
        rule = self._rule
        if self._match.by != "id":
            yield f"No id is in every run, so tasks are matched by {self._match.by}."
        is_pooled = rule.mean_of == "criteria" and self.metric == "score"
        is_attempts = rule.passing and self.metric == "pass_rate"
        if is_corrected and (is_pooled or is_attempts or rule.mean_of == "groups"):
            yield "The corrected figures are plain means over tasks, unlike the judge's."
        elif rule.mean_of == "groups":
            yield f"Each figure is the unweighted mean of {counted(len(self._groups), 'group')}."
        elif is_pooled:
            yield "Criteria are pooled: each task's score counts by its total weight."
        elif all(stored.mean_of == "groups" for stored in self._stored):
            yield "These are means over tasks: a mean of groups needs the preset's own category."
        if self._clip and any(each.place < 0 for each in evidence):
            yield "A mean below 0 is shown as 0, but is ranked as it is."
        counts = ({len(entry.samples) for entry in run.entries.values()} for run in self._runs)
        if any(len(each) > 1 for each in counts):
            others = "the corrected figures count" if is_corrected else "rubricjudge score counts"
            yield (
                "Some tasks have more samples than others. Each task counts once in the judge's "
                f"figures, so that the runs are weighted alike, while {others} each sample."
            )

    def _warnings(self, people: Sequence[Powered]) -> Iterator[str]:
        if ids := [task.ids[0] for task in self._match.tasks if task not in self._whole[0]]:
            yield (
                f"left out for having no {LABELS[self.metric].lower()} in some run: "
                f"{counted(len(ids), 'shared task')} ({some(ids)})"
            )
        if names := [self._runs[at].name for at, own in enumerate(people) if not own.is_corrected]:
            yield (
                f"too few labelled tasks to correct {some(names)}: a run can't borrow another's "
                "labels, so it is placed by the judge's figure, and its range allows anything "
                f"that people might say; label {FEWEST_TO_FIT} or more with  rubricjudge label"
            )


def _worst_first(groups: Mapping[str, list[Column]]) -> dict[str, list[Column]]:
    """By the mean over all the runs."""

    def standing(name: str) -> tuple[bool, float]:
        values = [value for column in groups[name] for value in column.values()]
        return name == NO_GROUP, fsum(sum(value.bounds) for value in values) / len(values)

    return {name: groups[name] for name in sorted(groups, key=standing)}
