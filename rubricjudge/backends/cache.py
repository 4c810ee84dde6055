"""Paid answers on disk, under a hash of all that could change them."""

import json
import os
import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import diskcache
import platformdirs

from rubricjudge.backends.records.pieces import LIST, PIECE_ID, Pieces
from rubricjudge.backends.records.tables import Note, Tables, remove_unused_pieces
from rubricjudge.model.errors import InputError
from rubricjudge.model.run import RunState
from rubricjudge.model.verdict import Fault

FORMAT = 1
CacheChoice = bool | str | os.PathLike[str]
_STORAGE_FAULTS = (sqlite3.Error, OSError, diskcache.Timeout)


def default_folder() -> Path:
    chosen = os.environ.get("RUBRICJUDGE_CACHE_DIR")
    return Path(chosen) if chosen else platformdirs.user_cache_path("rubricjudge") / "verdicts"


def open_cache(choice: CacheChoice) -> "Cache | None":
    folder = folder_of(choice)
    return Cache(folder) if folder else None


def folder_of(choice: CacheChoice) -> Path | None:
    """True is the default folder and False is no cache."""
    if isinstance(choice, bool):
        return default_folder() if choice else None
    if not isinstance(choice, str | os.PathLike) or not choice:
        raise InputError(f"cache should be a folder, True or False, not {choice!r}")
    return Path(choice)


class _InlineText(diskcache.Disk):  # type: ignore[misc]
    """Reads text from the row, and nothing else.

    The stock classes let a row choose its own decoder, pickle included, and name a file to read
    or delete.
    """

    def fetch(self, mode: int, filename: str | None, value: object, read: bool) -> object:
        return value if mode == diskcache.core.MODE_RAW and filename is None else None

    def get(self, key: object, raw: bool) -> object:
        return key

    def remove(self, file_path: str) -> None:
        """Do nothing, as no row has a file."""


@dataclass(frozen=True)
class ModelEntries:
    """What the cache holds from one model. Times are seconds since the epoch."""

    model: str
    entries: int
    oldest: float
    newest: float


class CacheStore(Protocol):
    """What a judge needs of a cache. A store that fails stops the run, and doesn't raise."""

    def get(self, key: str, run_state: RunState) -> dict[str, Any] | None: ...

    def put(
        self, key: str, entry: dict[str, Any], model: str, run_state: RunState, pieces: Pieces
    ) -> None: ...

    def put_note(self, note: Note, model: str, run_state: RunState, pieces: Pieces) -> None: ...

    def notes(self, key: str) -> dict[str, dict[str, Any]]: ...


class Cache:
    """A store of JSON objects that never unpickles and never evicts by itself."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.expanduser().absolute()
        with self._explained():
            # Entries quote the judged text, so only the owner may read them.
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._rows = Tables(
                str(self.folder),
                disk=_InlineText,
                eviction_policy="none",
                cull_limit=0,
                # Checkpoint rarely (this is in pages): each one waits for the disk and stalls the
                # calls.
                sqlite_wal_autocheckpoint=8000,
                # diskcache's default buffers take up to 96 MB, for pages that the OS caches anyway.
                sqlite_mmap_size=0,
                sqlite_cache_size=1000,
            )
            self._rows.create()

    def get(
        self, key: str, run_state: RunState, *, with_record: bool = False
    ) -> dict[str, Any] | None:
        """The entry, or None if it is absent or damaged. A failing disk stops the run.

        Its record of calls is left out unless it is asked for, as parsing it slows a cached run.
        """
        try:
            value = self._rows.get(key) or "null"
            entry = (not with_record and _without_record(value)) or json.loads(value)
        except _STORAGE_FAULTS as error:
            run_state.stop(self._fault(error))
            return None
        except (ValueError, TypeError):
            return None
        if fault := self._from_a_newer_release(entry):
            run_state.stop(fault)
        return entry if _is_sound(entry, key) else None

    def put(
        self,
        key: str,
        entry: dict[str, Any],
        model: str,
        run_state: RunState,
        pieces: Pieces | None = None,
    ) -> None:
        """A failing disk stops the run, because the verdicts paid for after that would be lost.

        `pieces` are those that the entry names, and that may not be stored yet.
        """
        value = json.dumps({"format": FORMAT, "key": key, **entry})
        try:
            self._rows.set_entry(key, value, model, pieces or {})
        except _STORAGE_FAULTS as error:
            run_state.stop(self._fault(error))

    def put_note(self, note: Note, model: str, run_state: RunState, pieces: Pieces) -> None:
        value = json.dumps({"format": FORMAT, "key": note.key, **note.value})
        try:
            self._rows.set_note(note.key, note.name, value, model, pieces)
        except _STORAGE_FAULTS as error:
            run_state.stop(self._fault(error))

    def notes(self, key: str) -> dict[str, dict[str, Any]]:
        """The key's notes by name, oldest first, less any that are damaged."""
        with self._explained():
            rows = self._rows.notes(key)
        notes = {name: _parsed(value) for name, value in rows}
        return {name: note for name, note in notes.items() if _is_sound(note, key)}

    def piece(self, id: str) -> bytes | None:
        with self._explained():
            return self._rows.piece(id)

    def pieces_of(self, entry: Mapping[str, Any]) -> Pieces:
        """The pieces that an entry's or a note's record names, less any that are gone."""
        found, waiting = {}, PIECE_ID.findall(json.dumps(entry.get("record")))
        for id in waiting:
            if id not in found and (body := self.piece(id)) is not None:
                found[id] = body
                waiting += PIECE_ID.findall(str(body)) if id.startswith(LIST) else ()
        return found

    def entries(self) -> Iterator[tuple[str, dict[str, Any] | None]]:
        """Each entry with its model. One that is damaged is None."""
        with self._explained():
            for key, model, value in self._rows.entries():
                if fault := self._from_a_newer_release(entry := _parsed(value)):
                    raise InputError(fault.message)
                yield str(model), entry if _is_sound(entry, key) else None

    def every_note(self) -> Iterator[tuple[str, Note]]:
        """Each sound note with its model, oldest first."""
        with self._explained():
            for key, name, model, value in self._rows.every_note():
                if _is_sound(note := _parsed(value), key):
                    yield str(model), Note(key, str(name), note)

    @contextmanager
    def transaction(self) -> Iterator[RunState]:
        """Holds off other writers. A fault in the state that it yields undoes all, and raises."""
        state = RunState()
        with self._explained(), self._rows.transact():
            yield state
            if state.stopped:
                raise InputError(state.stopped.message)

    def by_model(self) -> list[ModelEntries]:
        query = "SELECT tag, COUNT(*), MIN(store_time), MAX(store_time) FROM Cache GROUP BY tag"
        with self._database() as database:
            return [ModelEntries(str(model), *rest) for model, *rest in database.execute(query)]

    def precisions(self, model: str) -> list[str]:
        """Those that a local model's entries say they were computed in."""
        query = (
            "SELECT DISTINCT json_extract(value, '$.precision') FROM Cache"
            " WHERE tag = ? AND typeof(value) = 'text' AND json_valid(value)"
        )
        with self._database() as database:
            found = [each for (each,) in database.execute(query, (model,))]
        return sorted(each for each in found if isinstance(each, str))

    def prune(self, *, older_than: float | None = None, model: str | None = None) -> int:
        """Remove the entries that match every filter (`older_than` is in seconds); count them.

        The notes that match go too, and then the pieces that nothing uses any more.
        """
        stored_before = None if older_than is None else time.time() - older_than
        matches = "(:time IS NULL OR store_time < :time) AND (:model IS NULL OR tag = :model)"
        filters = {"time": stored_before, "model": model}
        with self._database() as database:
            database.execute("BEGIN IMMEDIATE")
            removed = database.execute(f"DELETE FROM Cache WHERE {matches}", filters).rowcount
            database.execute(f"DELETE FROM Notes WHERE {matches}", filters)
            remove_unused_pieces(database)
            database.execute("COMMIT")
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return removed

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        path = self.folder / diskcache.core.DBNAME
        with self._explained(), closing(sqlite3.connect(path, 60, isolation_level=None)) as opened:
            yield opened

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except _STORAGE_FAULTS as error:
            raise InputError(self._fault(error).message) from None

    def _from_a_newer_release(self, entry: object) -> Fault | None:
        if isinstance(entry, dict) and isinstance(n := entry.get("format"), int) and n > FORMAT:
            cure = "upgrade this one, or name another folder with --cache-dir"
            message = f"the cache in {self.folder} is from a newer rubricjudge; {cure}"
            return Fault(kind="cache", message=message, retryable=False)
        return None

    def _fault(self, error: Exception) -> Fault:
        if type(error) is sqlite3.DatabaseError or "Could not decode" in str(error):
            cure = f"It is damaged: run  rubricjudge cache clear --cache-dir {self.folder}"
        else:
            cure = "Make room or fix its permissions, or name another folder with --cache-dir"
        cause = str(error) or "another process holds its lock"
        message = f"can't use the cache in {self.folder} ({cause}). {cure}"
        return Fault(kind="cache", message=message, retryable=False)


def _parsed(value: Any) -> Any:
    try:
        return json.loads(value)
    except (ValueError, TypeError):
        return None


def _without_record(value: object) -> Any:
    """The entry up to its record, which is its last field. None if it has no such field."""
    end = value.find(', "record": {') if isinstance(value, str) else -1
    return _parsed(str(value)[:end] + "}") if end > 0 else None


def _is_sound(entry: object, key: str) -> bool:
    """Each entry holds its own key, so a damaged index can't return another question's answer."""
    return isinstance(entry, dict) and (entry.get("format"), entry.get("key")) == (FORMAT, key)


def exists(folder: Path) -> bool:
    return bool(_database_files(folder))


def size(folder: Path) -> int:
    return sum(file.stat().st_size for file in _database_files(folder))


def clear(folder: Path) -> None:
    """Delete the database, even one too damaged to open, and nothing else in the folder."""
    try:
        for file in _database_files(folder):
            file.unlink()
    except OSError as error:
        raise InputError(f"can't clear the cache in {folder}: {error}") from None


def _database_files(folder: Path) -> list[Path]:
    names = (diskcache.core.DBNAME + suffix for suffix in ("", "-wal", "-shm"))
    return [folder / name for name in names if (folder / name).is_file()]
