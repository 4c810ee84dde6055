"""Each run's own labels, set beside its grades. No run's labels correct another."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rubricjudge.audit.corrected import PLAIN_MEANS, Correction
from rubricjudge.audit.labels.models import Member
from rubricjudge.audit.labels.picked import without_picked
from rubricjudge.audit.labels.routing import Response, Router, Run, hashes_of
from rubricjudge.audit.labels.sampling import TaskKey, task_key
from rubricjudge.audit.labels.values import squeezed
from rubricjudge.formats.labels import load_labels
from rubricjudge.formats.readers.scalars import is_blank
from rubricjudge.model.base import brief, located
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade
from rubricjudge.model.label import Label
from rubricjudge.runs.entrants import ReadRuns
from rubricjudge.scoring.comparison.confounders import some
from rubricjudge.scoring.comparison.ranking.board import Labelled
from rubricjudge.scoring.comparison.ranking.entrant import Entrant
from rubricjudge.scoring.ppi import Point


def read_labels(given: Any, encoding: str | None = None) -> list[Label]:
    """From a file, from labels, or from a mapping of runs' names to either."""
    if isinstance(given, Mapping):
        return [
            replace(label, model=str(name))
            for name, own in given.items()
            for label in read_labels(own, encoding)
        ]
    if isinstance(given, str | os.PathLike):
        return load_labels(Path(given), encoding=encoding)
    labels = list(given) if isinstance(given, Iterable) else [given]
    for label in labels:
        if not isinstance(label, Label):
            raise InputError(f"labels should be a path or Label objects, not {brief(label)}")
    return [label for label in labels if not is_blank(label.label)]


class LabelledRuns:
    """Watches the grades go by, and then gives each run's points for PPI++."""

    def __init__(self, labels: Sequence[Label]) -> None:
        labels, self._set_aside = without_picked(labels, "a corrected ranking")
        self._labels = labels
        self._ids = {id for label in labels for id in (label.task_id, squeezed(label.task_id))}
        self._pools: dict[Entrant, Correction] = {}
        # A sample may have been drawn from one run, or from a file that joins them all.
        self._together: Correction | None = Correction(labels)
        self._seen: list[tuple[Entrant, TaskKey, frozenset[str]]] = []

    def add(self, run: Entrant | None, grade: Grade) -> None:
        task = grade.task
        if self._together and self._together.population.has(task):
            self._together = None  # `label` can't have drawn from runs whose tasks look alike
        if self._together:
            self._together.add(grade)
        if run is None:
            return
        if run not in self._pools:
            self._pools[run] = Correction(self._labels)
        with located(run.name):
            self._pools[run].add(grade)
        if task.id in self._ids:
            self._seen.append((run, task_key(task), hashes_of(task)))

    def points(self, read: ReadRuns, metric: str) -> tuple[list[Labelled], list[str]]:
        """Each run's points, and what is doubtful about the labels."""
        pools = [self._pools[run] for run in read.runs]
        router = self._router(read)
        routed = router.route(self._labels)
        warnings = [*self._set_aside, *router.warnings()]
        if not any(routed):
            why = "; ".join(warnings) or "there are none"
            raise InputError(f"no label is about these runs ({why}); check task_id and model")
        figure = "passing" if metric == "pass_rate" else "score"
        found, doubts = self._drawn_together(pools, routed, figure) or _drawn_apart(
            read.runs, pools, routed, figure
        )
        points: list[Labelled] = [[(key.id, p) for key, p in each.items()] for each in found]
        return points, [*warnings, *doubts]

    def _router(self, read: ReadRuns) -> Router:
        runs = [
            Run(run.name, aliases, self._pools[run].population.fingerprint)
            for run, aliases in zip(read.runs, read.aliases, strict=True)
        ]
        seen = (Response(read.runs.index(run), *key, hashes) for run, key, hashes in self._seen)
        return Router(runs, seen, "give each run's labels as --labels RUN=FILE, ")

    def _drawn_together(
        self, pools: Sequence[Correction], labels: Sequence[list[Label]], figure: str
    ) -> tuple[list[dict[Member, Point]], list[str]] | None:
        """A random sample of one file that holds all the runs is a random sample of each."""
        every = [label for own in labels for label in own]
        if not self._together or not any(
            f"of={self._together.population.fingerprint}" in (label.draw or "") for label in every
        ):
            return None
        doubts = _doubts(self._together, every)
        points = self._together.points(figure).items()
        return [{k: p for k, p in points if k in pool.members} for pool in pools], doubts


def _drawn_apart(
    runs: Sequence[Entrant], pools: Sequence[Correction], labels: Sequence[list[Label]], figure: str
) -> tuple[list[dict[Member, Point]], list[str]]:
    names = defaultdict(list)
    for run, pool, own in zip(runs, pools, labels, strict=True):
        with located(run.name):
            for doubt in _doubts(pool, own) if own else ():
                names[doubt].append(run.name)
    doubts = [f"{some(having)}: {doubt}" for doubt, having in names.items()]
    return [pool.points(figure) for pool in pools], doubts


def _doubts(correction: Correction, labels: Sequence[Label]) -> list[str]:
    """Join the labels to the grades. The leaderboard has its own words for few labels and rules."""
    correction.keep_only(labels)
    warnings = correction.result().warnings
    return [each for each in warnings if each != PLAIN_MEANS and not each.startswith("with only")]
