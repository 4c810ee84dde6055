"""A cache's answers as a text file that can be committed."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path

from rubricjudge.backends.cache import Cache, CacheChoice, exists
from rubricjudge.backends.local.precision import beside_an_answer
from rubricjudge.display.text import counted
from rubricjudge.formats.grades import iter_grades_file
from rubricjudge.formats.readers.json import json_lines
from rubricjudge.formats.readers.text import STDIN, read_lines
from rubricjudge.formats.writing import replacing
from rubricjudge.judging.grader import origin_of
from rubricjudge.model.base import Frozen, brief, suggestion
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade
from rubricjudge.model.run import RunState
from rubricjudge.runs.caches.entries import (
    CONFLICT_MARKER,
    Entry,
    Paths,
    as_paths,
    cache_folder,
    is_export_line,
)
from rubricjudge.runs.show.finder import is_behind, keys_of
from rubricjudge.runs.show.votes import questions_in, votes_on


class CacheExport(Frozen):
    """What `export_cache` wrote. It prints as text.

    Attributes:
        path: The file.
        entries: How many answers it holds.
        missing: How many verdicts of the given grades the cache doesn't hold as the grades do.
            Errors count, since the cache never holds them.
        damaged: How many of the cache's entries were left out because they can't be read.
    """

    path: str
    entries: int
    missing: int = 0
    damaged: int = 0

    def __str__(self) -> str:
        lines = [f"Wrote {counted(self.entries, 'answer')} to {self.path}."]
        if self.missing:
            lines.append(f"The cache lacks {self.missing:,} of the verdicts in those grades.")
        if self.damaged:
            lines.append(f"Left out {counted(self.damaged, 'damaged entry', 'damaged entries')}.")
        return "\n".join(lines)


def export_cache(
    path: str | os.PathLike[str],
    *,
    grades: Paths = (),
    model: str | None = None,
    cache: CacheChoice = True,
) -> CacheExport:
    """Write a cache's answers as sorted JSON Lines, which `merge_cache` reads.

    The same answers always give the same file. It has no requests, addresses or API keys, but a
    verdict may quote the judged text.

    Args:
        path: The file to write. An earlier export there is replaced, and no other file is.
        grades: One grades file or several. Only the verdicts behind their grades are written.
        model: Only this model's answers are written.
        cache: The cache's folder, or True for the default folder.

    Returns:
        How many answers were written, and how many of the grades' verdicts the cache lacks.

    Raises:
        InputError: If there is nothing to write, or a file or the cache can't be used.

    Example:
        ```python
        print(export_cache("cache.jsonl", grades="grades.jsonl"))
        ```
    """
    folder, files = cache_folder(cache), as_paths(grades, "grades")
    _validate_replaceable(Path(path))
    if not exists(folder):
        raise InputError(f"there is no cache in {folder}; name its folder with --cache-dir")
    store = Cache(folder)
    _validate_model(model, store)
    graded = (grade for file in files for grade in iter_grades_file(file))
    found = list(_behind(graded, model, store) if files else _all(model, store))
    if not (entries := {(each.model, each.key): each for each in found if each}):
        what = "none of the verdicts in those grades" if files else "no answer"
        raise InputError(f"the cache in {folder} holds {what}; name another with --cache-dir")
    with replacing(Path(path)) as file:
        file.writelines(entries[place].as_line() for place in sorted(entries))
    lost = {"missing" if files else "damaged": sum(each is None for each in found)}
    return CacheExport(path=str(path), entries=len(entries), **lost)


def _all(model: str | None, store: Cache) -> Iterator[Entry | None]:
    return (Entry.if_sound(own, held) for own, held in store.entries() if model in (None, own))


def _behind(grades: Iterable[Grade], model: str | None, store: Cache) -> Iterator[Entry | None]:
    """Each vote's entries, or None for a vote that has none, such as one that failed."""
    reading = RunState()
    for grade in grades:
        origin = origin_of(grade.task, grade.judge)
        for asked, vote in votes_on(questions_in(grade), grade.judge):
            if model not in (None, own := vote.settings.get("model")):
                continue
            held = (store.get(k, reading) for k in keys_of(vote, asked.criterion, origin, store))
            its = [each for each in held if each and is_behind(vote, asked.criterion, each)]
            # An entry from an earlier release doesn't say its precision, but the grade does.
            more = beside_an_answer(vote.settings)
            yield from (Entry.if_sound(str(own), each | more) for each in its)
            if not its and (vote.verdict.value is not None or vote.verdict.error):
                yield None
        if reading.stopped:
            raise InputError(reading.stopped.message)


def _validate_model(model: str | None, store: Cache) -> None:
    models = [held.model for held in store.by_model()] if model is not None else []
    if model is not None and models and model not in models:
        raise InputError(f"the cache has nothing from {brief(model)}; {suggestion(model, models)}")


def _validate_replaceable(path: Path) -> None:
    """`cache export grades.jsonl` is an easy slip, which mustn't cost anyone their grades."""
    if str(path) == STDIN or path.is_dir():
        raise InputError(f"an export is a file, and {path} isn't one; name one, like cache.jsonl")
    if not path.is_file():
        return
    with suppress(InputError), closing(read_lines(path)) as lines:
        rows = json_lines((line for line in lines if not CONFLICT_MARKER.match(line)), str(path))
        _, first = next(rows, (0, None))
        if first is None or (is_export_line(first) and Entry.if_sound(first.get("model"), first)):
            return
    raise InputError(
        f"{path} exists and is no cache export; name another file to write. "
        "To export the verdicts behind a grades file, give it to --grades"
    )
