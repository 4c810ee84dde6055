"""A run's log: append-only JSON Lines, with each line synced to disk before the run goes on."""

import json
import os
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rubricjudge.formats.writing import encode_line
from rubricjudge.model.errors import InputError

# Each line has the oldest format that can hold it. 2 adds answers whose history `continues`.
# A grade's line has the grade's own format.
FORMAT = 3
LOG_NAME = "log.jsonl"

Entry = dict[str, Any]


def read_log(path: Path) -> Iterator[Entry]:
    """Every complete line. A last line with no line break was cut by a crash, and is ignored."""
    with path.open("rb") as file:
        for number, line in enumerate(file, start=1):
            if line.endswith(b"\n"):
                yield _entry(line, f"{path}, line {number}")


def _entry(line: bytes, place: str) -> Entry:
    try:
        entry = json.loads(line)
    except ValueError:
        entry = None
    number = entry.get("format") if isinstance(entry, dict) else None
    if isinstance(number, int) and number > FORMAT:
        raise InputError(
            f"{place}: this log has format {number}, and this version reads format {FORMAT}; "
            "upgrade rubricjudge"
        )
    if number not in range(1, FORMAT + 1) or not {"type", "key"} <= entry.keys():
        raise InputError(f"{place}: this isn't a line of a run's log; choose another output folder")
    return dict(entry)


class Log:
    """A log that one process at a time may open. For each type and key, the last entry counts."""

    def __init__(self, path: Path) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = path.open("ab")
        except OSError as error:
            raise InputError(
                f"can't write {path}: {error.strerror}; choose another output folder"
            ) from None
        try:
            self._claim(path)
            self.entries = list(read_log(path))
        except InputError:
            self._file.close()
            raise
        self._file.truncate(path.read_bytes().rfind(b"\n") + 1)
        self._latest = {(entry["type"], entry["key"]): entry for entry in self.entries}
        self._lock = threading.Lock()

    def find(self, type: str, key: str) -> Entry | None:
        return self._latest.get((type, key))

    def add(self, type: str, key: str, format: int = 1, **fields: Any) -> Entry:
        """Returns the entry as a later run will read it."""
        line = encode_line({"format": format, "type": type, "key": key, **fields})
        entry: Entry = json.loads(line)
        with self._lock:
            self._file.write(line)
            self._file.flush()
            os.fsync(self._file.fileno())
            self.entries.append(entry)
            self._latest[type, key] = entry
        return entry

    def close(self) -> None:
        with self._lock:
            self._file.close()

    def _claim(self, path: Path) -> None:
        if sys.platform == "win32":
            return
        import fcntl

        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"another run is using {path.parent}; wait, or choose another output folder"
            ) from None
        except OSError:  # Some network file systems have no locks.
            return
