"""Labels for a whole task, thumbs or ratings, read into values for each task."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from rubricjudge.audit.labels.join import Catalog, place_of
from rubricjudge.audit.labels.values import (
    is_yes_or_no,
    number_of,
    says_not_applicable,
    squeezed,
    word_of,
)
from rubricjudge.display.text import counted
from rubricjudge.formats.layouts.task_labels import (
    WHOLE_TASK_COLUMNS,
    bare_title,
    may_be_on_a_criterion,
)
from rubricjudge.formats.layouts.thumbs import thumb_of, undecorated
from rubricjudge.formats.readers.scalars import is_blank
from rubricjudge.model.base import brief
from rubricjudge.model.errors import InputError
from rubricjudge.model.label import Label

Kind = Literal["thumbs", "rating"]
TaskKey = tuple[str, int | None]  # a task's id and its sample

_NO_OPINION = ("neutral", "none", "null", "nan", "skip", "skipped", "unsure", "unrated")
_NUMBER_FIRST = re.compile(
    r"(\S+?) ?(?:(?:/|out of|of) ?(?P<top>\d+)(?: stars)?|stars?|%|[-:=(] ?[^\d\s].*)"
)
_STARS = re.compile("([★⭐]+)☆*")


class Opinion(NamedTuple):
    """`value` is 1 for a thumb up and 0 for a thumb down, or else the rating as it was given."""

    value: float
    label: Label


@dataclass(frozen=True)
class TaskLabels:
    """What raters said of each whole task. An opinion's `label` has its rater and its comment."""

    kind: Kind
    tasks: dict[TaskKey, list[Opinion]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def read_task_labels(labels: Iterable[Label], catalog: Catalog | None = None) -> TaskLabels:
    """Read those of `labels` that are about whole tasks, and pass over the rest.

    They are thumbs if each is a word for up or down, 1, or one of 0 and -1; otherwise ratings, of
    which a higher one is better. With a `catalog`, a task has its key there, and a label about
    another response is refused. Tasks that it lacks are kept, for the caller to count.
    """
    catalog = catalog or Catalog()
    whole = [
        each for each in labels if catalog.is_for_whole_task(each) and not is_blank(each.label)
    ]
    chosen, warnings = _of_one_column(whole)
    given = [label for label in chosen if not _has_no_opinion(label)]
    kind, values = _values(given, catalog)
    found = TaskLabels(kind, {}, [*warnings, *_doubts(chosen, kind, values)])
    raters: dict[tuple[TaskKey, str], Opinion] = {}
    for opinion in map(Opinion, values, given):
        try:
            key = _key(opinion.label, catalog)
            if _is_new(opinion, key, raters):
                found.tasks.setdefault(key, []).append(opinion)
        except InputError as error:
            raise InputError(f"{place_of(opinion.label)}: {error}") from None
    return found


def maybe_on_criteria(given: TaskLabels, catalog: Catalog) -> Iterator[str]:
    """Warns unless a file's title or words show that its labels are about whole tasks.

    A table that has lost its criterion column reads just as well, and would get wrong figures.
    """
    tasks = [[each.label for each in said] for said in given.tasks.values()]
    labels = [label for task in tasks for label in task]
    if all(thumb_of(each.label) is not None and not is_yes_or_no(each.label) for each in labels):
        return
    first = labels[0]
    is_in_python = not first.place and first.criterion is None  # where None is said on purpose
    if is_in_python or not (
        may_be_on_a_criterion(first.criterion) or _has_one_for_each_criterion(tasks, catalog)
    ):
        return
    yield (
        f"read as on whole tasks, for naming no judged criterion: {counted(len(labels), 'label')} "
        f"(first: {place_of(first)}). If they are on criteria, give each its criterion's id in a "
        "criterion column, or name that column with --map criterion=COLUMN"
    )


def _has_one_for_each_criterion(tasks: Sequence[Sequence[Label]], catalog: Catalog) -> bool:
    """Whether every judged task has as many labels as criteria, and no raters to explain it."""
    judged = [(task, entry) for task in tasks if (entry := catalog.find_task(task[0]))]
    return bool(judged) and all(
        len(task) == len(entry.criteria) > 1 and is_blank(task[0].rater) for task, entry in judged
    )


def _rating_of(label: object) -> float | None:
    """A number, also as in `4/5`, `4 stars`, `4 - good` or `★★★★☆`."""
    text = undecorated(label)
    if stars := _STARS.fullmatch(text.replace(" ", "")):
        return float(len(stars[1]))
    worded = _NUMBER_FIRST.fullmatch(text)
    return number_of(worded[1] if worded else text)


def _has_no_opinion(label: Label) -> bool:
    return word_of(label.label) in _NO_OPINION or says_not_applicable(label.label)


def _of_one_column(labels: Sequence[Label]) -> tuple[list[Label], list[str]]:
    """Thumbs and stars on one task are two measures, and not two raters."""
    columns: dict[str, list[Label]] = {}
    for label in labels:
        columns.setdefault(bare_title(label.criterion or "") or "label", []).append(label)
    if not columns:
        return [], []
    first, *others = sorted(columns, key=("label", *WHOLE_TASK_COLUMNS).index)
    left_out = (
        f"whole tasks are compared on {brief(first)}, and {brief(name)} is left out; "
        "choose a column with --map label=COLUMN"
        for name in others
    )
    return columns[first], list(left_out)


def _values(labels: Sequence[Label], catalog: Catalog) -> tuple[Kind, list[float]]:
    words, numbers, values = [], [], []
    for label in labels:
        if (value := _rating_of(label.label)) is not None:
            numbers.append(Opinion(value, label))
        elif (value := thumb_of(label.label)) is not None:
            words.append(label)
        else:
            raise InputError(
                f"{place_of(label)}: can't read the label {brief(label.label)} for a whole task; "
                "write up or down, good or bad, or a number, or leave it blank. To give a word "
                f"a value, use {_mapping(label, 'WORD=1')}. If it is on a criterion, name that "
                "in a criterion column"
            )
        values.append(value)
    # A sheet's row of totals is about no judged task, and mustn't turn 1s and 0s into ratings.
    if any(catalog.has_task(label) for label in labels):
        numbers = [each for each in numbers if catalog.has_task(each.label)]
    distinct = {each.value for each in numbers}
    if distinct <= {0, 1} or distinct <= {-1, 1}:
        return "thumbs", [float(value > 0) for value in values]
    if words:
        odd = max(numbers, key=lambda each: abs(each.value - 0.5))
        raise InputError(
            f"{place_of(odd.label)}: {brief(odd.label.label)} is a rating, and "
            f"{brief(words[0].label)} at {place_of(words[0])} is a thumb; use one kind for all"
        )
    _validate_one_scale(labels)
    return "rating", values


def _validate_one_scale(labels: Sequence[Label]) -> None:
    """4/5 is above 6/10, but only the number before the stroke is read."""
    worded = ((_NUMBER_FIRST.fullmatch(undecorated(each.label)), each) for each in labels)
    tops = {found["top"]: label for found, label in worded if found and found["top"]}
    if len(tops) > 1:
        first, other, *_ = tops.values()
        raise InputError(
            f"{place_of(other)}: {brief(other.label)} is on another scale than "
            f"{brief(first.label)} at {place_of(first)}; use one scale for all"
        )


def _doubts(labels: Sequence[Label], kind: Kind, values: Sequence[float]) -> Iterator[str]:
    if silent := [label for label in labels if _has_no_opinion(label)]:
        yield (
            f"left out for giving no opinion of the task: {counted(len(silent), 'label')}, "
            f"such as {brief(silent[0].label)} at {place_of(silent[0])}"
        )
    if kind == "rating" and set(values) <= {-1, 0, 1}:
        cure = _mapping(labels[0], "0=none")
        yield f"0 is read as a rating between -1 and 1; if it means no vote, use {cure}"


def _mapping(label: Label, values: str) -> str:
    """The flags that translate a label. Only the `label` column's values can be translated."""
    column = "" if label.criterion is None else "--map label=COLUMN "
    return f"{column}--map label:{values}"


def _key(label: Label, catalog: Catalog) -> TaskKey:
    if (entry := catalog.find_task(label)) is None:
        return squeezed(label.task_id), label.sample
    entry.validate_same_response(label.response_hash)
    return entry.id, entry.sample


def _is_new(opinion: Opinion, key: TaskKey, raters: dict[tuple[TaskKey, str], Opinion]) -> bool:
    """False if it only repeats that rater's earlier label."""
    if is_blank(opinion.label.rater):
        return True
    rater = squeezed(opinion.label.rater)
    earlier = raters.setdefault((key, rater), opinion)
    if earlier.value != opinion.value:
        raise InputError(
            f"rater {brief(rater)} says {brief(opinion.label.label)} here and "
            f"{brief(earlier.label.label)} at {place_of(earlier.label)}, of one whole task; "
            "keep one, or tell them apart with a criterion column"
        )
    return earlier is opinion
