"""Which of each run's tasks are the same task."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from rubricjudge.display.text import counted
from rubricjudge.model.base import brief
from rubricjudge.model.errors import InputError
from rubricjudge.scoring.comparison.ranking.entrant import Entrant
from rubricjudge.scoring.comparison.side import Entry
from rubricjudge.scoring.grouping import cluster

# What tasks can be matched by, given an id and its entry. None means that a task has no such key.
_KEYS: dict[str, Callable[[str, Entry], Hashable]] = {
    "id": lambda id, _: id,
    "group": lambda _, entry: entry.group,
    "prompt and rubric": lambda _, entry: (*sorted(entry.prompts), *sorted(entry.rubrics)),
    "prompt": lambda _, entry: tuple(sorted(entry.prompts)),
}


class Shared(NamedTuple):
    """One task that every run has: its id in each. Tasks of one `unit` aren't independent."""

    unit: str
    ids: tuple[str, ...]


class Match(NamedTuple):
    """The shared tasks, and what they were matched by.

    Attributes:
        ambiguous: The number of keys that every run has, but that fit several tasks of one.
        lacking: For each run, the number of tasks that all the others have and it doesn't.
        absent: The same, for tasks that any other has.
    """

    by: str
    tasks: list[Shared]
    ambiguous: int
    lacking: list[int]
    absent: list[int]


def match_tasks(runs: Sequence[Entrant]) -> Match:
    """By id. Failing that, by whichever other key matches the most tasks one to one."""
    if (by_id := _by_key(runs, "id")).tasks:
        return by_id
    matches = [_by_key(runs, name) for name in _KEYS]
    sound = [match for match in matches if len(match.tasks) > match.ambiguous]
    if not sound:
        raise InputError(_why_unmatched(runs, any(match.ambiguous for match in matches)))
    return max(sound, key=lambda match: len(match.tasks))


def entries_of(runs: Sequence[Entrant], task: Shared) -> Iterator[Entry]:
    return (run.entries[id] for run, id in zip(runs, task.ids, strict=True))


def _by_key(runs: Sequence[Entrant], name: str) -> Match:
    keyed = [[(_KEYS[name](id, entry), id) for id, entry in run.entries.items()] for run in runs]
    repeated = {
        key for pairs in keyed for key, n in Counter(key for key, _ in pairs).items() if n > 1
    }
    ids = [dict(pairs) for pairs in keyed]
    having = Counter(key for each in ids for key in each if key is not None)
    common = [key for key in ids[0] if having[key] == len(runs)]
    nearly = {key for key, count in having.items() if count == len(runs) - 1}
    tasks = [
        _shared(runs, tuple(each[key] for each in ids)) for key in common if key not in repeated
    ]
    lacking, absent = ([len(keys - each.keys()) for each in ids] for keys in (nearly, set(having)))
    return Match(name, tasks, len(common) - len(tasks), lacking, absent)


def _shared(runs: Sequence[Entrant], ids: tuple[str, ...]) -> Shared:
    groups = (run.entries[id].group for run, id in zip(runs, ids, strict=True))
    group = next((group for group in groups if group is not None), None)
    return Shared(cluster(ids[0], group), ids)


def _why_unmatched(runs: Sequence[Entrant], is_ambiguous: bool) -> str:
    first = runs[0]
    other = min(runs[1:], key=lambda run: len(run.entries.keys() & first.entries.keys()))
    examples = " and ".join(
        f"{brief(run.name)} has {brief(next(iter(run.entries)))}" for run in (first, other)
    )
    rest = "a run repeats its groups and prompts" if is_ambiguous else "no group or prompt is"
    return (
        f"no id is in all {counted(len(runs), 'run')} ({examples}), and {rest}, so tasks can't be "
        "matched; give a task the same id in every run, and each response to it its own sample"
    )
