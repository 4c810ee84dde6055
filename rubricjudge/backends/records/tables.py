"""Two tables beside diskcache's own, which releases that don't know of them leave alone.

They are in the same database, so that an entry and its pieces are stored in one transaction, and
clearing the cache leaves no judged text behind.
"""

import sqlite3
import time
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import diskcache

from rubricjudge.backends.records.pieces import LIST, PIECE_ID, Pieces

_TABLES = (
    "CREATE TABLE IF NOT EXISTS Pieces (id TEXT PRIMARY KEY, body BLOB)",
    "CREATE TABLE IF NOT EXISTS Notes"
    " (key TEXT, name TEXT, store_time REAL, tag TEXT, value TEXT, PRIMARY KEY (key, name))",
)
# The row that diskcache's `set` writes, in one statement where that takes four.
_SET_ENTRY = (
    "INSERT INTO Cache (key, raw, store_time, access_time, tag, mode, value)"
    f" VALUES (:key, 1, :now, :now, :tag, {diskcache.core.MODE_RAW}, :value)"
    " ON CONFLICT (key, raw) DO UPDATE SET store_time = :now, access_time = :now,"
    " expire_time = NULL, tag = :tag, mode = excluded.mode, filename = NULL, value = :value"
)


class Note(NamedTuple):
    """Something kept that is no answer, such as a failed call for `show`.

    One key may have several notes, with different names.
    """

    key: str
    name: str
    value: Mapping[str, Any]


class Tables(diskcache.Cache):  # type: ignore[misc]
    """A subclass, to share diskcache's connections, which follow threads and forks."""

    def create(self) -> None:
        for statement in _TABLES:
            self._sql_retry(statement)

    def set_entry(self, key: str, value: str, tag: str, pieces: Pieces) -> None:
        row = {"key": key, "now": time.time(), "tag": tag, "value": value}
        if not pieces:  # As for most of a task's verdicts. One statement needs no transaction.
            self._sql(_SET_ENTRY, row)
            return
        with self.transact():
            self._add_pieces(pieces)
            self._sql(_SET_ENTRY, row)

    def set_note(self, key: str, name: str, value: str, tag: str, pieces: Pieces) -> None:
        row = (key, name, time.time(), tag, value)
        with self.transact():
            self._add_pieces(pieces)
            self._sql("REPLACE INTO Notes VALUES (?, ?, ?, ?, ?)", row)

    def notes(self, key: str) -> list[tuple[str, str]]:
        query = "SELECT name, value FROM Notes WHERE key = ? ORDER BY store_time"
        return list(self._sql(query, (key,)))

    def entries(self) -> Iterator[tuple[Any, Any, Any]]:
        """Each key, tag and value, of whatever type a damaged row has."""
        yield from self._sql("SELECT key, tag, value FROM Cache")

    def every_note(self) -> Iterator[tuple[Any, Any, Any, Any]]:
        yield from self._sql("SELECT key, name, tag, value FROM Notes ORDER BY store_time")

    def piece(self, id: str) -> bytes | None:
        row = self._sql("SELECT body FROM Pieces WHERE id = ?", (id,)).fetchone()
        return row[0] if row and isinstance(row[0], bytes) else None

    def _add_pieces(self, pieces: Pieces) -> None:
        self._con.executemany("INSERT OR IGNORE INTO Pieces VALUES (?, ?)", pieces.items())


def remove_unused_pieces(database: sqlite3.Connection) -> None:
    """Mark and sweep. Call it in a transaction, so that no run starts to use a piece meanwhile."""
    database.execute("CREATE TEMP TABLE Used (id TEXT PRIMARY KEY) WITHOUT ROWID")
    lists = f"SELECT body FROM Pieces WHERE id GLOB '{LIST}*' AND id IN Used"
    for holders in ("SELECT value FROM Cache", "SELECT value FROM Notes", lists):
        database.executemany("INSERT OR IGNORE INTO Used VALUES (?)", _ids_in(database, holders))
    database.execute("DELETE FROM Pieces WHERE id NOT IN Used")


def _ids_in(database: sqlite3.Connection, query: str) -> Iterator[tuple[str]]:
    for (value,) in database.execute(query):
        yield from ((id,) for id in PIECE_ID.findall(str(value)))
