"""Labels matched to the criteria that they are about."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from rubricjudge.audit.labels.criterion_texts import why_not_reworded
from rubricjudge.audit.labels.models import share_ids, with_shared_id
from rubricjudge.audit.labels.values import (
    PASS_OR_FAIL,
    condition_id,
    level_value,
    read_answers,
    squeezed,
    word_of,
)
from rubricjudge.display.text import counted
from rubricjudge.formats.layouts.task_labels import bare_title, names_whole_task
from rubricjudge.formats.readers.scalars import is_blank
from rubricjudge.judging.files.disk import Changed, find_entries
from rubricjudge.model.base import brief
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade
from rubricjudge.model.hashing import cache_key
from rubricjudge.model.label import Label, response_hash
from rubricjudge.model.task import Task
from rubricjudge.scoring.grouping import cluster, cluster_of

Key = tuple[str, int | None, str]  # a task's id, its sample and a criterion's id
Vote = tuple[str | None, float]  # a rater and a value in 0..1
Route = Callable[[Sequence[Label]], tuple[list[Label], list[str]]]  # to labels and warnings

_SAME_RUBRIC = (
    "use the same rubric for both or, to compare two wordings, give  rubricjudge audit  the "
    "grades under each"
)
_DOUBTS = {
    "penalty": "pass or fail on a penalty ({count}, first at {place}) is read as met or unmet: "
    "pass means that the bad thing happened",
    "partial": "a value between 0 and 1 on a criterion without levels ({count}, first at {place}) "
    "is not met where a figure needs met or unmet",
}


@dataclass(frozen=True)
class Joined:
    """Labels matched to criteria.

    Attributes:
        votes: The raters and their values, for each pair (one criterion of one task).
        unmatched: The labels whose task or criterion wasn't found.
        warnings: Notes on labels that may have been misread.
        matched: The labels behind `votes`, in the same order.
        whole: The labels that are about whole tasks, which `whole.py` reads.
    """

    votes: dict[Key, list[Vote]]
    unmatched: list[Label]
    warnings: list[str]
    matched: dict[Key, list[Label]]
    whole: list[Label] = field(default_factory=list)


@dataclass
class Entry:
    """What is known of one judged response. `task` is None if it appears only in tables."""

    id: str
    sample: int | None
    task: Task | None = None
    response_hash: str | None = None
    other_hashes: set[str] = field(default_factory=set)
    criteria: dict[str, Criterion] = field(default_factory=dict)
    _named: dict[str, list[Criterion]] = field(default_factory=dict)
    _rewordings: set[tuple[str, str]] = field(default_factory=set)  # of an id and another text

    @property
    def name(self) -> str:
        return self.id if self.sample is None else f"{self.id}#{self.sample}"

    def group(self, stated: str | None) -> str:
        """Its cluster, for intervals. A group that a table states serves if it has none."""
        if self.task is not None and (self.task.group is not None or stated is None):
            return cluster_of(self.task)
        return cluster(self.id, stated)

    def add(self, criterion: Criterion) -> None:
        self.criteria[criterion.id] = criterion
        if criterion.when:
            id = condition_id(criterion.id)
            self.criteria[id] = Criterion(f"Condition: {criterion.when}", id=id, required=False)
        for name in {squeezed(criterion.id), squeezed(criterion.text)}:
            self._named.setdefault(name, []).append(criterion)

    def reword(self, new: Criterion) -> None:
        """Accept another judge's text for a criterion, unless it looks like another criterion."""
        old = self.criteria[new.id]
        if self._is_worded(old, new.text):
            return
        if why := why_not_reworded(old, new, self.criteria.values()):
            raise self._other_text(old, new.text, why)
        self._rewordings.add((old.id, squeezed(new.text)))
        self._named.setdefault(squeezed(new.text), []).append(old)

    def find(self, name: str | None) -> Criterion | None:
        found = () if name is None else self._named.get(squeezed(name), ())
        if len(found) > 1:
            ids = " or ".join(brief(criterion.id) for criterion in found)
            raise InputError(
                f"{brief(name)} could be criterion {ids} of task {brief(self.name)}; "
                "use an id or a text that only one has"
            )
        return found[0] if found else None

    def validate_same_response(self, digest: str | None, also: str | None = None) -> None:
        """A response that was given as messages has two hashes, and either will do."""
        known = {self.response_hash, *self.other_hashes}
        if digest and self.response_hash and known.isdisjoint((word_of(digest), also or "")):
            raise InputError(
                f"this is about another response to task {brief(self.name)} (response_hash "
                f"{brief(digest)}, not {self.response_hash!r}); use labels and verdicts on the "
                "same responses, or  rubricjudge compare  for two sets of responses"
            )

    def validate_same_text(self, criterion: Criterion, text: str | None) -> None:
        if text and not self._is_worded(criterion, text):
            raise self._other_text(criterion, text, _SAME_RUBRIC)

    def _is_worded(self, criterion: Criterion, text: str) -> bool:
        if self.task is None and criterion.text == criterion.id:  # a table that gave no text
            return True
        text = squeezed(text)
        return text == squeezed(criterion.text) or (criterion.id, text) in self._rewordings

    def _other_text(self, criterion: Criterion, text: str, cure: str) -> InputError:
        return InputError(
            f"criterion {brief(criterion.id)} of task {brief(self.name)} is {brief(text)} "
            f"here, but was judged as {brief(criterion.text)}; {cure}"
        )


class Catalog:
    """The judged tasks, to look labels up in.

    Judges may give one id different texts, and then the first stands for them all. Where models
    share ids, each response is here under an id of its own, and `route` gives labels those ids.
    """

    def __init__(self, route: Route | None = None) -> None:
        self._route = route
        self._by_id: dict[str, dict[int | None, Entry]] = {}
        self._by_squeezed_id: dict[str, dict[int | None, Entry]] = {}
        self._is_criterion: dict[str, bool] = {}

    def as_given(self, task: Task) -> Task:
        """The task under the id that its file has."""
        return with_shared_id(task) if self._route else task

    def entry(self, id: str, sample: int | None) -> Entry:
        """The entry under exactly this id and sample, which is made if there is none."""
        samples = self._by_id.setdefault(id, {})
        if sample not in samples:
            self._by_squeezed_id.setdefault(squeezed(id), samples)
            samples[sample] = Entry(id, sample)
        return samples[sample]

    def add_task(self, task: Task) -> None:
        """Add a task. If another judge already added it, the response must match."""
        entry = self.entry(task.id, task.sample)
        digest = None if task.response is None else work_hash(task)
        entry.validate_same_response(digest, task.messages_hash)
        entry.other_hashes.update(filter(None, (digest, task.messages_hash)))
        entry.task, entry.response_hash = entry.task or task, entry.response_hash or digest
        known = [criterion for criterion in task.rubric if criterion.id in entry.criteria]
        for criterion in task.rubric:
            if criterion.id not in entry.criteria:
                entry.add(criterion)
        for criterion in known:
            entry.reword(criterion)

    def is_for_whole_task(self, label: Label) -> bool:
        """Whether it names no criterion, or has a name such as `rating` that no criterion has.

        Ask only once every task has been added.
        """
        if is_blank(label.criterion):
            return True
        name = squeezed(label.criterion)
        if name not in self._is_criterion:
            self._is_criterion[name] = not names_whole_task(name) or self._has_one_like(name)
        return not self._is_criterion[name]

    def _has_one_like(self, name: str) -> bool:
        """Beside a criterion `helpful`, a label on `Helpful` is a slip and not a thumb."""
        entries = (entry for samples in self._by_id.values() for entry in samples.values())
        names = {each for entry in entries for each in entry._named}
        return bare_title(name) in map(bare_title, names)

    def has_task(self, label: Label) -> bool:
        return bool(self._samples(label.task_id))

    def _samples(self, id: str) -> dict[int | None, Entry]:
        """An id may have stray spaces on either side: a labels file drops them when it is read."""
        return self._by_id.get(id) or self._by_squeezed_id.get(squeezed(id), {})

    def find_task(self, label: Label) -> Entry | None:
        samples = self._samples(label.task_id)
        if label.sample is not None:
            return samples.get(label.sample)
        if len(samples) > 1:
            raise InputError(
                f"task {brief(label.task_id)} has {len(samples)} judged responses; "
                "add a sample column that says which one this is about"
            )
        return next(iter(samples.values()), None)

    def find(self, label: Label) -> tuple[Entry, Criterion] | None:
        """A label's task and criterion. Raises `InputError` if the response or wording differs."""
        entry = self.find_task(label)
        if entry is None:
            return None
        entry.validate_same_response(label.response_hash)
        criterion = entry.find(label.criterion)
        if criterion is None:
            return None
        entry.validate_same_text(criterion, label.criterion_text)
        return entry, criterion

    def join(self, labels: Iterable[Label]) -> Joined:
        labels, left_out = list(labels), list[str]()
        if self._route:
            labels, left_out = self._route([each for each in labels if not is_blank(each.label)])
        joined = Joined({}, [], [*left_out, *self._decimal_ids(labels), *_mixed_models(labels)], {})
        doubts: list[tuple[str, Label]] = []
        for label in labels:
            try:
                doubt = None if is_blank(label.label) else self._join_one(label, joined)
            except InputError as error:
                raise InputError(f"{place_of(label)}: {error}") from None
            if doubt:
                doubts.append((doubt, label))
        for kind, count in Counter(kind for kind, _ in doubts).items():
            place = next(place_of(label) for doubt, label in doubts if doubt == kind)
            joined.warnings.append(_DOUBTS[kind].format(count=counted(count, "label"), place=place))
        return joined

    def _decimal_ids(self, labels: Sequence[Label]) -> Iterator[str]:
        """Ids are text, so `7.0` isn't `7`. Raises `InputError` if no label has a judged task."""
        lost = [label for label in labels if not self.has_task(label)]
        for label in lost:
            id = squeezed(label.task_id)
            twin = id.removesuffix(".0") if id.endswith(".0") else f"{id}.0"
            if twin in self._by_id:
                why = (
                    f"{place_of(label)}: task {brief(id)} isn't the judged task {brief(twin)}. "
                    "A column of ids that is saved as decimals, as pandas does if one is blank, "
                    "gains a .0; save the ids as whole numbers or as text"
                )
                if len(lost) == len(labels):
                    raise InputError(why)
                yield why
                return

    def _join_one(self, label: Label, joined: Joined) -> str | None:
        """Returns what is doubtful about the label, if anything."""
        if self.is_for_whole_task(label):
            joined.whole.append(label)
            return None
        found = self.find(label)
        if found is None:
            joined.unmatched.append(label)
            return None
        entry, criterion = found
        doubt = None
        for id, value in read_answers(label.label, criterion):
            if _add_vote(joined, (entry.id, entry.sample, id), label, value) and entry.task:
                doubt = _doubt(label, value, criterion)
        return doubt


def _mixed_models(labels: Iterable[Label]) -> Iterator[str]:
    """With one response to a task, labels on several models' would pass for several raters'."""
    models: dict[tuple[str, int | None], str] = {}
    for label in labels:
        if label.model is not None:
            first = models.setdefault((squeezed(label.task_id), label.sample), label.model)
            if first != label.model:
                yield (
                    f"{place_of(label)}: task {brief(label.task_id)} has labels for the models "
                    f"{brief(first)} and {brief(label.model)}, and all are taken to be about the "
                    "one judged response; keep only the rows for the model that gave it or, if "
                    "the models are raters, use --map rater=model"
                )
                return


def _add_vote(joined: Joined, key: Key, label: Label, value: float) -> bool:
    """False if it only repeats that rater's earlier vote."""
    rater = None if is_blank(label.rater) else squeezed(label.rater)
    votes, matched = joined.votes.setdefault(key, []), joined.matched.setdefault(key, [])
    for (earlier_rater, earlier_value), earlier in zip(votes, matched, strict=True):
        if rater is not None and rater == earlier_rater:
            if value == earlier_value:
                return False
            raise InputError(
                f"rater {brief(rater)} says {brief(label.label)} here and "
                f"{brief(earlier.label)} at {place_of(earlier)}; keep one"
            )
    votes.append((rater, value))
    matched.append(label)
    return True


def join_labels(grades: Iterable[Grade], labels: Iterable[Label]) -> Joined:
    """Match labels to graded criteria. Labels with no rater count as one rater each.

    This is for work that has no use for labels on whole tasks, so it warns of them, and refuses
    them if there are no others.
    """
    catalog, tasks = Catalog(), [grade.task for grade in grades]
    if share_ids(tasks):
        raise InputError(
            "these grades have several models' responses under the same ids, and this takes only "
            "one model's; give that model's own grades file, and only the labels on it"
        )
    for task in tasks:
        catalog.add_task(task)
    joined = catalog.join(labels)
    if joined.whole:
        joined.warnings.append(whole_left_out(joined))
    return joined


def whole_left_out(joined: Joined) -> str:
    """The warning that labels on whole tasks go unused. Raises `InputError` if no other matched."""
    found = (
        f"{counted(len(joined.whole), 'label')} on whole tasks (first: {place_of(joined.whole[0])})"
    )
    cure = "a plain  rubricjudge audit  compares them with the judge"
    if not joined.votes:
        raise InputError(
            f"this needs labels on criteria, and there are only {found}; {cure}. If they are on "
            "criteria, add a criterion column; or make such labels with  rubricjudge label GRADES"
        )
    return f"this uses labels on criteria, and leaves out {found}; {cure}"


def place_of(label: Label) -> str:
    criterion = "" if label.criterion is None else f", criterion {brief(label.criterion)}"
    return label.place or f"task {brief(label.task_id)}{criterion}"


def _doubt(label: Label, value: float, criterion: Criterion) -> str | None:
    if criterion.weight < 0 and word_of(label.label) in PASS_OR_FAIL:
        return "penalty" if level_value(label.label, criterion) is None else None
    return "partial" if 0 < value < 1 and not (criterion.levels or criterion.check) else None


def work_hash(task: Task) -> str | None:
    """`response_hash`, extended with the task's files as they are now. None if one is gone."""
    if not task.files:
        return response_hash(task)
    try:
        entries = find_entries(task.files).values()
    except Changed:
        return None
    # Even reading a SQLite database can leave a `-shm` file and an empty `-wal` file beside it.
    files = [(e.name, e.sha256) for e in entries if e.size and not e.name.endswith("-shm")]
    return cache_key(response_hash(task), files)[:16]
