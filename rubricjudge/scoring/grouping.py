"""Which rows of a summary a grade belongs to."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rubricjudge.model.criterion import Criterion
from rubricjudge.model.grade import Grade
from rubricjudge.model.task import Task
from rubricjudge.scoring.rules import Judged

NO_GROUP = "(none)"
CRITERION = "criterion"
# The metadata keys that usually say who gave an answer.
ANSWERED_BY = ("model", "system")
_MOST_GROUPS = 20


def cluster_of(task: Task) -> str:
    """The task's group, or else its id. Tasks in one cluster aren't independent."""
    return cluster(task.id, task.group)


def cluster(id: str, group: str | None) -> str:
    return f"id {id}" if group is None else f"group {group}"


def group_names(task: Task, by: str) -> set[str]:
    """A task's values for `id`, `group` or a metadata key: none, one, or each of a list."""
    if by in ("id", "group"):
        value = getattr(task, by)
    else:
        value = _lookup(task.metadata, by)
        if value is None:
            value = _lookup(task.metadata, by.removeprefix("metadata."))
    return _names(value)


def criterion_names(criterion: Criterion, by: str) -> set[str]:
    """A criterion's tags, or its values for a metadata key. `id` and `group` are a task's."""
    if by in ("id", "group"):
        return set()
    return set(criterion.tags) if by == "tag" else _names(_lookup(criterion.metadata, by))


def criteria_by(grade: Grade, by: str) -> dict[str, list[Judged]]:
    """The criteria under each of their tags, or each of their values for a metadata key.

    It is empty if no criterion has one. Where only some have the key, the rest are in `NO_GROUP`.
    """
    if is_by_criterion(grade.task, by):
        return each_criterion(grade)
    rubric = grade.task.rubric
    found = [criterion_names(criterion, by) for criterion in rubric]
    parts: dict[str, list[Judged]] = {}
    if any(found):
        for names, criterion, verdict in zip(found, rubric, grade.verdicts, strict=True):
            for name in names or ([] if by == "tag" else [NO_GROUP]):
                parts.setdefault(name, []).append((criterion, verdict))
    return parts


def is_by_criterion(task: Task, by: str | None) -> bool:
    """Whether `by` asks for a row for each criterion, and isn't one of the task's metadata keys."""
    return by == CRITERION and not (
        group_names(task, by) or any(criterion_names(each, by) for each in task.rubric)
    )


def each_criterion(grade: Grade) -> dict[str, list[Judged]]:
    """Each criterion under its title, as a rubric of its own."""
    rubric = grade.task.rubric
    parts: dict[str, list[Judged]] = {}
    for title, criterion, verdict in zip(titles(rubric), rubric, grade.verdicts, strict=True):
        parts.setdefault(title, []).append((alone(criterion), verdict))
    return parts


def alone(criterion: Criterion) -> Criterion:
    """The criterion made required, with a weight of 1, or -1 for a penalty.

    So its pass rate is how often it is met or avoided, and its score is its mean value, whatever it
    counts for in the task.
    """
    weight = -1.0 if criterion.weight < 0 else 1.0
    return criterion.model_copy(update={"required": True, "weight": weight})


def titles(rubric: Sequence[Criterion]) -> list[str]:
    """Each criterion's text on one line, after its sections if another has the same text."""
    texts = [" ".join(criterion.text.split()) for criterion in rubric]
    uses = Counter(texts)
    return [
        "Penalty: " * (each.weight < 0) + " > ".join([*(each.path if uses[text] > 1 else ()), text])
        for each, text in zip(rubric, texts, strict=True)
    ]


def _names(value: object) -> set[str]:
    values = value if isinstance(value, list | tuple | set | frozenset) else [value]
    return {_name(item) for item in values if item is not None and item != ""}


def known_keys(task: Task) -> Iterator[str]:
    """What this task can be grouped by."""
    yield "id"
    if task.group is not None:
        yield "group"
    if any(criterion.tags for criterion in task.rubric):
        yield "tag"
    yield from (path for criterion in task.rubric for path in _paths(criterion.metadata))
    for path in _paths(task.metadata):
        yield f"metadata.{path}" if path in ("id", "group", "tag") else path


def telling_keys(tasks: Sequence[Task]) -> list[str]:
    """The keys that split the tasks into a few groups, from the fewest groups to the most."""
    values: defaultdict[str, set[str]] = defaultdict(set)
    for task in tasks:
        for key in set(known_keys(task)) - {"id", "tag"}:
            values[key] |= group_names(task, key)
    most = min(_MOST_GROUPS, len(tasks) // 2)
    fitting = [(len(names), key) for key, names in values.items() if 2 <= len(names) <= most]
    return [key for _, key in sorted(fitting)]


def _paths(metadata: Mapping[Any, Any]) -> Iterator[str]:
    for key, value in metadata.items():
        if isinstance(value, Mapping):
            yield from (f"{key}.{path}" for path in _paths(value))
        elif value not in (None, "", []):
            yield str(key)


def _lookup(metadata: object, path: str) -> object:
    if not isinstance(metadata, Mapping):
        return None
    if path in metadata:
        return metadata[path]
    first, dot, rest = path.partition(".")
    return _lookup(metadata.get(first), rest) if dot else None


def _name(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool | Mapping | list):
        return json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)
    return str(value)
