"""Files and lists of grades, read into named runs. No response is kept."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from rubricjudge.display.text import counted
from rubricjudge.formats.grades import iter_grades_file
from rubricjudge.model.base import brief
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade
from rubricjudge.scoring.comparison.confounders import some
from rubricjudge.scoring.comparison.ranking.entrant import Entrant
from rubricjudge.scoring.grouping import ANSWERED_BY, group_names, known_keys

# Called with each grade, and the run that it went to. That is None if it names no run.
Watcher = Callable[[Entrant | None, Grade], None]


class Source(NamedTuple):
    """`place` is what errors call it, and `name` is a name that the caller chose."""

    grades: Iterable[Any]
    place: str
    stem: str
    name: str | None = None


class ReadRuns(NamedTuple):
    """`aliases` has, for each run, what else a label may call it."""

    runs: list[Entrant]
    aliases: list[set[str]]
    warnings: list[str]
    category: str | None


def as_sources(given: Sequence[Any]) -> list[Source]:
    """`rank`'s arguments, each of which is a run, unless the only one is a collection of runs."""
    if len(given) == 1 and isinstance(given[0], Mapping):
        named = [(str(name), run) for name, run in given[0].items()]
        sources = [_source(run, name)._replace(name=name) for name, run in named]
    else:
        runs = _unpacked(given[0]) if len(given) == 1 else given
        sources = [_source(run, f"run {number}") for number, run in enumerate(runs, start=1)]
    if not sources:
        raise InputError(
            "there is nothing to rank; give grades files, or a labelled set with --set"
        )
    return sources


def read_runs(
    sources: Sequence[Source], by: str | None, category: str | None, watch: Watcher | None
) -> ReadRuns:
    """Each source is a run, unless there is only one or `by` is `model`: then `by` splits them."""
    if len(sources) == 1:
        return _split(sources[0], by, category, watch, "give more files")
    if by in ANSWERED_BY:
        place = counted(len(sources), "file")
        together = Source(chain.from_iterable(map(_grades, sources)), place, place)
        return _split(together, by, category, watch, "leave out --by, so that each file is a run")
    if None not in (by, category) and by != category:
        raise InputError("with several runs, --by and --category both name the table; keep one")
    category = category or by
    runs = [_whole(source, category, watch) for source in sources]
    for run, name in zip(runs, _names(sources, runs), strict=True):
        run.name = name
    aliases = [{s.stem, s.place, *run.models} for s, run in zip(sources, runs, strict=True)]
    return ReadRuns(runs, aliases, [], category)


def _unpacked(only: Any) -> Sequence[Any]:
    if isinstance(only, str | os.PathLike | Grade) or not isinstance(only, Iterable):
        return [only]
    rest = iter(only)
    first = list(islice(rest, 1))
    return [chain(first, rest)] if first and isinstance(first[0], Grade) else [*first, *rest]


def _source(run: Any, place: str) -> Source:
    if isinstance(run, str | os.PathLike):
        path = Path(run)
        return Source(iter_grades_file(path), str(path), Path(path.name.removesuffix(".gz")).stem)
    if not isinstance(run, Iterable):
        raise InputError(f"{place} should be grades or a path, not {brief(run)}")
    return Source([run] if isinstance(run, Grade) else run, place, place)


def _grades(source: Source) -> Iterator[Grade]:
    grade = None
    for grade in source.grades:
        if not isinstance(grade, Grade):
            raise InputError(f"{source.place} should be grades or a path, but holds {brief(grade)}")
        yield grade
    if grade is None:
        raise InputError(f"{source.place} holds no grades; grade at least one task")


def _whole(source: Source, category: str | None, watch: Watcher | None) -> Entrant:
    runs: dict[str, Entrant] = {}
    for grade in _grades(source):
        run = _entered(runs, source.place, grade, category)
        if watch:
            watch(run, grade)
    return runs[source.place]


def _entered(runs: dict[str, Entrant], name: str, grade: Grade, category: str | None) -> Entrant:
    if name in runs:
        runs[name].add(grade)
    else:
        runs[name] = Entrant(grade, name, category)
    return runs[name]


def _split(
    source: Source, by: str | None, category: str | None, watch: Watcher | None, cure: str
) -> ReadRuns:
    """`cure` is what to do if there turns out to be only one run."""
    runs: dict[str, Entrant] = {}
    unnamed: list[str] = []
    keys: set[str] = set()
    for grade in _grades(source):
        task = grade.task
        by = by or next((key for key in ANSWERED_BY if group_names(task, key)), None)
        names = sorted(group_names(task, by)) if by else []
        if len(names) > 1:
            raise InputError(
                f"{source.place}: task {brief(task.name)} has {len(names)} values of {brief(by)}, "
                "so it isn't one run's; for a table by that key, use --category"
            )
        if len(runs) < 2:
            keys.update(known_keys(task))
        if not names:
            unnamed.append(task.name)
        run = _entered(runs, names[0], grade, category) if names else None
        if watch:
            watch(run, grade)
    if len(runs) < 2:
        raise InputError(_why_one_run(source, by, list(runs), keys - {"id", "tag", by}, cure))
    left = f"left out for having no {brief(by)}: {counted(len(unnamed), 'task')} ({some(unnamed)})"
    aliases = [run.models for run in runs.values()]
    return ReadRuns([*runs.values()], aliases, [left] if unnamed else [], category)


def _why_one_run(
    source: Source, by: str | None, names: list[str], keys: set[str], cure: str
) -> str:
    found = f"every {brief(by)} is {brief(names[0])}" if names else f"none has {by or 'model'!r}"
    known = ", ".join(map(brief, sorted(keys)))
    choice = f", or name the key that tells runs apart with --by: {known}"
    return (
        f"a leaderboard needs two runs or more, and of the tasks in {source.place} {found}; "
        f"{cure}{choice if keys else ''}"
    )


def _names(sources: Sequence[Source], runs: Sequence[Entrant]) -> list[str]:
    """Runs that would share a name get their stems added, then their paths, then numbers."""
    options = []
    for source, run in zip(sources, runs, strict=True):
        files = [source.stem, source.place]
        if source.name is not None:
            options.append([source.name] * 3)
        elif len(run.models) == 1:
            [model] = run.models
            options.append([model, *(f"{model} ({file})" for file in files)])
        else:
            options.append([*files, source.place])
    names = [each[0] for each in options]
    for step in (1, 2):
        counts = Counter(names)
        names = [o[step] if counts[n] > 1 else n for n, o in zip(names, options, strict=True)]
    unique: list[str] = []
    for name in names:
        numbered = (f"{name} ({number})" for number in range(2, len(names) + 2))
        unique.append(next(each for each in chain([name], numbered) if each not in unique))
    return unique
