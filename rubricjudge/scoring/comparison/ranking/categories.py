"""The rows of the table of runs by category."""

from collections import defaultdict
from collections.abc import Sequence

from rubricjudge.model.base import brief
from rubricjudge.model.errors import InputError
from rubricjudge.scoring.comparison.ranking.entrant import Entrant
from rubricjudge.scoring.comparison.ranking.matching import Shared, entries_of
from rubricjudge.scoring.comparison.ranking.values import Member
from rubricjudge.scoring.grouping import NO_GROUP, group_names, telling_keys


def categories(
    runs: Sequence[Entrant], tasks: Sequence[Shared], asked: str | None
) -> tuple[str | None, dict[str, list[Member]]]:
    """The key, and each of its values' tasks. Unasked, it is the preset's, or else a report's."""
    stored = {rule.by for run in runs for rule in run.rules}
    if asked is None and len(stored) > 1:
        return None, {}
    given = stored.pop() if asked is None else asked
    if (key := _telling_key(runs, tasks) if given is None else given) is None:
        return None, {}
    rows: defaultdict[str, list[Member]] = defaultdict(list)
    for task in tasks:
        if given is None:
            found = dict.fromkeys(group_names(runs[0].facets[task.ids[0]], key), Member(task))
        else:
            found = _memberships(runs, task)
        for name, member in (found or {NO_GROUP: Member(task)}).items():
            rows[name].append(member)
    if names := sorted(rows.keys() - {NO_GROUP}):
        return key, {name: rows[name] for name in [*names, NO_GROUP] if name in rows}
    if asked is None:
        return None, {}
    known = ", ".join(map(brief, sorted({each for run in runs for each in run.keys})))
    raise InputError(f"no shared task has {brief(key)} to group by; choose from {known}")


def _memberships(runs: Sequence[Entrant], task: Shared) -> dict[str, Member]:
    """If the runs put a task in different categories, the first run's are used."""
    entry = next((entry for entry in entries_of(runs, task) if entry.parts), None)
    if entry is None:
        return {}
    return {name: Member(task, name if entry.is_split else None) for name in entry.parts}


def _telling_key(runs: Sequence[Entrant], tasks: Sequence[Shared]) -> str | None:
    """A key whose value differs between runs describes the response, and so is no category."""

    def is_the_tasks(key: str, task: Shared) -> bool:
        found = (group_names(run.facets[id], key) for run, id in zip(runs, task.ids, strict=True))
        return len(set(map(frozenset, filter(None, found)))) <= 1

    keys = telling_keys([runs[0].facets[task.ids[0]] for task in tasks])
    return next((key for key in keys if all(is_the_tasks(key, task) for task in tasks)), None)
