"""Which run each label is about."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from rubricjudge.audit.labels.join import place_of
from rubricjudge.audit.labels.sampling import Draw
from rubricjudge.audit.labels.values import squeezed, word_of
from rubricjudge.display.text import counted
from rubricjudge.model.base import brief
from rubricjudge.model.errors import InputError
from rubricjudge.model.label import Label
from rubricjudge.runs.entrants import ReadRuns
from rubricjudge.scoring.comparison.confounders import some


class Response(NamedTuple):
    """A response to a task that has labels. `run` is its run's position."""

    run: int
    sample: int | None
    hashes: frozenset[str]


class Router:
    """Tells by a label's task id, `sample`, `model`, `response_hash` and `draw`, in that order.

    `responses` are by task id, and `populations` has each run's fingerprint.
    """

    def __init__(
        self,
        read: ReadRuns,
        responses: Mapping[str, Sequence[Response]],
        populations: Sequence[str],
    ) -> None:
        self._read, self._responses, self._populations = read, responses, populations
        self._strays: defaultdict[str, list[Label]] = defaultdict(list)

    def route(self, labels: Sequence[Label]) -> list[list[Label]]:
        """Each run's labels."""
        found = [(label, self._fitting(label)) for label in labels]
        owners = {fits[0].run for _, fits in found if len({each.run for each in fits}) == 1}
        routed: list[list[Label]] = [[] for _ in self._read.runs]
        for label, fits in found:
            # A label fits several runs if they gave the same response. Those responses are no
            # random sample of a run, so they don't go to one that nobody set out to label.
            runs = {each.run for each in fits}
            for run in runs & owners or runs:
                samples = [each.sample for each in fits if each.run == run]
                routed[run].append(label if samples[1:] else replace(label, sample=samples[0]))
        return routed

    def warnings(self) -> Iterator[str]:
        for why, labels in self._strays.items():
            first = place_of(labels[0])
            yield f"left out for {why}: {counted(len(labels), 'label')} (first: {first})"

    def _fitting(self, label: Label) -> list[Response]:
        known = self._responses.get(label.task_id) or self._responses.get(squeezed(label.task_id))
        fits = [each for each in known or () if label.sample in (None, each.sample)]
        if label.model is not None:
            if not (named := self._named(label.model)):
                known_as = some([run.name for run in self._read.runs])
                return self._stray(label, f"naming {brief(label.model)}, not one of {known_as}")
            fits = [each for each in fits if each.run in named]
        if not fits:
            return self._stray(label, "matching no graded task")
        if label.response_hash:
            same = [each for each in fits if word_of(label.response_hash) in each.hashes]
            if not same and label.model is None:
                return self._stray(label, "being about a response that no run gave")
            fits = same or fits  # A named run's correction refuses another response's label.
        if draw := Draw.parse(label.draw):
            fits = [each for each in fits if self._populations[each.run] == draw.population] or fits
        runs = sorted({each.run for each in fits})
        if len(runs) > 1 and not label.response_hash:
            raise InputError(
                f"{place_of(label)}: this label could be about any of "
                f"{some([self._read.runs[run].name for run in runs])}; add a model column or "
                "name yours with --map model=COLUMN, give each run's labels as --labels RUN=FILE, "
                "or make them with  rubricjudge label"
            )
        return fits

    def _named(self, name: str) -> set[int]:
        exact = {at for at, run in enumerate(self._read.runs) if run.name == name}
        return exact or {at for at, aliases in enumerate(self._read.aliases) if name in aliases}

    def _stray(self, label: Label, why: str) -> list[Response]:
        self._strays[why].append(label)
        return []
