"""Which run each label is about."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from rubricjudge.audit.labels.join import place_of, work_hash
from rubricjudge.audit.labels.models import Member, own_id
from rubricjudge.audit.labels.sampling import Draw
from rubricjudge.audit.labels.values import squeezed, word_of
from rubricjudge.display.text import counted
from rubricjudge.model.base import brief
from rubricjudge.model.errors import InputError
from rubricjudge.model.label import Label
from rubricjudge.model.task import Task
from rubricjudge.scoring.comparison.confounders import some


class Run(NamedTuple):
    """`aliases` are what else a label may call it, and `population` is its tasks' fingerprint."""

    name: str
    aliases: Collection[str]
    population: str | None


class Response(NamedTuple):
    """A response to a task that has labels. `run` is its run's position."""

    run: int
    id: str
    sample: int | None
    hashes: frozenset[str]


def hashes_of(task: Task) -> frozenset[str]:
    return frozenset(filter(None, (work_hash(task), task.messages_hash)))


def with_own_ids(
    tasks: Iterable[Task], fingerprints: Mapping[str, str], labels: Sequence[Label]
) -> tuple[list[Label], list[str]]:
    """The labels under the ids that `with_own_id` gives their responses, and any warnings."""
    members = {Member.of(task): hashes_of(task) for task in tasks}
    models = sorted({*fingerprints, *(member.model for member in members)})
    router = Router(
        [Run(model, (), fingerprints.get(model)) for model in models],
        [Response(models.index(x.model), x.id, x.sample, hashes) for x, hashes in members.items()],
    )
    found = [
        replace(label, task_id=own_id(label.task_id, model))
        for model, own in zip(models, router.route(labels), strict=True)
        for label in own
    ]
    warnings = list(router.warnings())
    if warnings and not found:
        why = "; ".join(warnings)
        raise InputError(f"no label is about these responses ({why}); check task_id and model")
    return found, warnings


class Router:
    """Tells by a label's task id, `sample`, `model`, `response_hash` and `draw`, in that order.

    `cure` is another way for the user to say which run a label is about, if there is one.
    """

    def __init__(self, runs: Sequence[Run], responses: Iterable[Response], cure: str = "") -> None:
        self._runs, self._cure = runs, cure
        self._responses: defaultdict[str, list[Response]] = defaultdict(list)
        for response in responses:
            self._responses[response.id].append(response)
        self._strays: defaultdict[str, list[Label]] = defaultdict(list)

    def route(self, labels: Sequence[Label]) -> list[list[Label]]:
        """Each run's labels."""
        found = [(label, self._fitting(label)) for label in labels]
        owners = {fits[0].run for _, fits in found if len({each.run for each in fits}) == 1}
        routed: list[list[Label]] = [[] for _ in self._runs]
        for label, fits in found:
            # A label fits several runs if they gave the same response. Those responses are no
            # random sample of a run, so they don't go to one that nobody set out to label.
            runs = {each.run for each in fits}
            for run in runs & owners or runs:
                first, *others = (each for each in fits if each.run == run)
                sample = label.sample if others else first.sample
                routed[run].append(replace(label, task_id=first.id, sample=sample))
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
                known_as = some([run.name for run in self._runs])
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
            fits = [x for x in fits if self._runs[x.run].population == draw.population] or fits
        runs = sorted({each.run for each in fits})
        if len(runs) > 1 and not label.response_hash:
            raise InputError(
                f"{place_of(label)}: this label could be about any of "
                f"{some([self._runs[run].name for run in runs])}; add a model column or "
                f"name yours with --map model=COLUMN, {self._cure}"
                "or make them with  rubricjudge label"
            )
        return fits

    def _named(self, name: str) -> set[int]:
        exact = {at for at, run in enumerate(self._runs) if run.name == name}
        return exact or {at for at, run in enumerate(self._runs) if name in run.aliases}

    def _stray(self, label: Label, why: str) -> list[Response]:
        self._strays[why].append(label)
        return []
