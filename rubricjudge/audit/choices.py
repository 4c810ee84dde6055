"""What an audit's `focus` and `by` name."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from rubricjudge.model.base import brief
from rubricjudge.model.errors import InputError
from rubricjudge.model.task import Task
from rubricjudge.scoring.grouping import (
    ANSWERED_BY,
    NO_GROUP,
    criterion_names,
    group_names,
    known_keys,
)

if TYPE_CHECKING:
    from rubricjudge.audit.stats.humans import HumanLabels

# A key with more values, such as a system prompt for each task, names no models.
_MOST_MODELS = 50

_MOST_LISTED = 30


def focus_names(focus: str | Iterable[str] | None) -> list[str]:
    return [focus] if isinstance(focus, str) else list(focus or ())


def validate_focus(focus: Iterable[str], judges: Sequence[str]) -> None:
    for name in focus:
        if name not in judges:
            raise InputError(f"there is no judge {brief(name)} to focus on; {_choose(judges)}")


def validate_field(by: str | None, tasks: Sequence[Task]) -> None:
    """Refuse a field that no task has, before a judge is paid to grade them."""
    if by is not None and not any(
        group_names(task, by) or any(criterion_names(each, by) for each in task.rubric)
        for task in tasks
    ):
        raise _unknown_field(by, {key for task in tasks for key in known_keys(task)})


def models_field(tasks: Sequence[Task]) -> str | None:
    """The field to break down by, unasked: the one that names the models, if there are several."""
    values = {key: {name for t in tasks for name in group_names(t, key)} for key in ANSWERED_BY}
    return next((key for key, names in values.items() if 1 < len(names) <= _MOST_MODELS), None)


def field_values(people: HumanLabels, by: str) -> list[set[str]]:
    """Each labelled pair's values for a field: its criterion's, or else its task's."""
    found = []
    for entry, criterion in zip(people.entries, people.criteria, strict=True):
        names = criterion_names(criterion, by) or (entry.task and group_names(entry.task, by))
        # A table has no task, but it has an id and may have a group.
        stated = {"id": entry.id, "group": people.stated_groups.get(entry.id)}.get(by)
        found.append(names or ({stated} if stated else set()))
    if any(found):
        return [names or {NO_GROUP} for names in found]
    tasks = {entry.name: entry.task for entry in people.entries if entry.task}
    known = {"id", *(key for task in tasks.values() for key in known_keys(task))}
    if people.stated_groups:
        known.add("group")
    cure = "" if tasks else ". Metadata and tags come from a grades file, not from a table"
    raise _unknown_field(by, known - {by}, cure)


def _unknown_field(by: str, known: set[str], more: str = "") -> InputError:
    return InputError(
        f"no audited task has {brief(by)} to group by; {_choose(sorted(known))}{more}"
    )


def _choose(names: Sequence[str]) -> str:
    rest = f" and {len(names) - _MOST_LISTED:,} more" if names[_MOST_LISTED:] else ""
    return f"choose from {', '.join(map(repr, names[:_MOST_LISTED]))}{rest}"
