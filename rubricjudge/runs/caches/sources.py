"""Reads what `merge_cache` is given: exports, grades files and other caches' folders."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rubricjudge.backends.cache import Cache, exists
from rubricjudge.formats.grades import current_fields, is_row
from rubricjudge.formats.readers.records import Record, read_records
from rubricjudge.formats.readers.text import at_line, file_name, read_lines
from rubricjudge.model.base import located
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade
from rubricjudge.runs.caches.entries import CONFLICT_MARKER, DAMAGED, Entry, is_export_line
from rubricjudge.runs.caches.restore import entries_in

_WHAT_TO_GIVE = "give what `cache export` or `grade -o` wrote, or a cache's folder"
# What a grade's `judge`, which may hold anything, raises where it isn't as a judge records it.
_ODD_SETTINGS = (AttributeError, LookupError, TypeError)


@dataclass(frozen=True)
class Offer:
    """An entry, or why there is none. `origin` is the cache that has its record's pieces."""

    entry: Entry | str
    place: str
    origin: Cache | None = None
    is_from_a_grade: bool = False


def open_folder(folder: Path) -> Cache:
    if not exists(folder):
        raise InputError(f"there is no cache in the folder {folder}; {_WHAT_TO_GIVE}")
    return Cache(folder)


def offers_in_cache(origin: Cache) -> Iterator[Offer]:
    for model, stored in origin.entries():
        yield Offer(Entry.if_sound(model, stored) or DAMAGED, str(origin.folder), origin)


def offers_in_file(path: Path) -> Iterator[Offer]:
    if exists(path.parent) and path.suffix == ".db":
        raise InputError(f"{path} is a part of a cache; name its folder, {path.parent}")
    _validate_no_conflict(path)
    record = None
    for record in read_records(path):
        with located(record.place):
            offers = _offers_in(record)
        yield from offers
    if record is None:
        raise InputError(f"{file_name(path)} is empty; {_WHAT_TO_GIVE}")


def _offers_in(record: Record) -> list[Offer]:
    row = record.data
    if not record.tabular and is_export_line(row):
        return [Offer(Entry.of_line(row), record.place)]
    if record.tabular or not (isinstance(row, dict) and is_row(row)):
        raise InputError(f"this is neither a cached answer nor a grade; {_WHAT_TO_GIVE}")
    grade = Grade.model_validate(current_fields(row))
    try:
        return [Offer(each, record.place, is_from_a_grade=True) for each in entries_in(grade)]
    except _ODD_SETTINGS:
        raise InputError("its judge's settings are damaged; remove the line") from None


def _validate_no_conflict(path: Path) -> None:
    for number, line in enumerate(read_lines(path), start=1):
        if CONFLICT_MARKER.match(line):
            raise InputError(
                f"{at_line(file_name(path), number)}: this is a git merge conflict marker; "
                "delete the marker lines, and keep the lines of both sides"
            )
