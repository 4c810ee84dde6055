"""The batch journal: questions waiting in a provider's batch, and answers not yet in the cache.

It is a SQLite file beside the cache, so clearing or pruning the cache loses no running batch.
"""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rubricjudge.backends.calls import Failure, Reply
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.errors import InputError
from rubricjudge.model.usage import Usage

FORMAT = 1
_TABLES = f"""
BEGIN;
CREATE TABLE batches (name TEXT PRIMARY KEY, rows INTEGER, clue TEXT, account TEXT, id TEXT);
CREATE TABLE calls (id TEXT PRIMARY KEY, batch TEXT, asked TEXT, outcome TEXT);
CREATE INDEX calls_by_batch ON calls (batch);
CREATE TABLE questions (key TEXT PRIMARY KEY, call TEXT REFERENCES calls ON DELETE CASCADE);
CREATE INDEX questions_by_call ON questions (call);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


@dataclass(frozen=True)
class Batch:
    """A batch that was submitted, or is about to be.

    `name` is our name for it. `id` is the provider's, or None until the provider has confirmed it.
    `marker`, stored in the column `clue`, is what `BatchApi.search` needs to find it without an id.
    `account` is a hash of the API key, which shows whether a later run uses the same one.
    """

    name: str
    rows: int
    marker: str
    account: str
    id: str | None = None


@dataclass(frozen=True)
class Call:
    """A row of a batch. `mode` is the reply format that it asked for.

    If other rows wait for its prefix, `primed_in` is the `Primer`'s round when it was submitted.
    """

    id: str
    batch: str
    criteria: list[Criterion]
    mode: int
    outcome: Reply | Failure | None = None
    primed_in: int | None = None


class Journal:
    """Call its methods inside `held`. A question is identified by its cache key."""

    def __init__(self, folder: Path, on_waiting: Callable[[], None]) -> None:
        self.path = folder / "batches.db"
        self._on_waiting = on_waiting

    @contextmanager
    def held(self) -> Iterator[None]:
        """Lock the journal against other processes. An exception undoes all since the last save."""
        try:
            with self._lock(), closing(sqlite3.connect(self.path)) as self._db:
                self._db.execute("PRAGMA foreign_keys = ON")
                [found] = self._db.execute("PRAGMA user_version").fetchone()
                if not found:
                    self._db.executescript(_TABLES)
                elif found != FORMAT:
                    raise InputError(f"{self.path} is from a newer rubricjudge; upgrade this one")
                yield
                self.save()
        except sqlite3.Error as error:
            raise OSError(f"can't use {self.path}, which lists running batches ({error})") from None

    @contextmanager
    def _lock(self) -> Iterator[None]:
        """Uses SQLite's lock, which works on every platform and is released if the process dies."""
        with closing(sqlite3.connect(self.path.with_suffix(".lock"), timeout=1)) as lock:
            while True:
                try:
                    lock.execute("BEGIN EXCLUSIVE")
                    break
                except sqlite3.OperationalError as error:
                    if "locked" not in str(error):
                        raise
                    self._on_waiting()
            yield

    def save(self) -> None:
        self._db.commit()

    def add(self, call: Call, keys: Iterable[str]) -> None:
        criteria = [criterion.model_dump(exclude_defaults=True) for criterion in call.criteria]
        asked = json.dumps({"criteria": criteria, "mode": call.mode, "primed_in": call.primed_in})
        self._db.execute("INSERT INTO calls VALUES (?, ?, ?, NULL)", (call.id, call.batch, asked))
        self._db.executemany("INSERT INTO questions VALUES (?, ?)", ((k, call.id) for k in keys))

    def call_about(self, key: str) -> Call | None:
        query = "SELECT calls.* FROM questions JOIN calls ON call = id WHERE key = ?"
        if not (found := self._db.execute(query, (key,)).fetchone()):
            return None
        id, batch, asked, outcome = found
        asked = json.loads(asked)
        criteria = [Criterion(**fields) for fields in asked["criteria"]]
        outcome = outcome and _decoded(json.loads(outcome))
        return Call(id, batch, criteria, asked["mode"], outcome, asked.get("primed_in"))

    def forget_call(self, call: Call) -> None:
        self._db.execute("DELETE FROM calls WHERE id = ?", (call.id,))

    def note(self, batch: Batch) -> None:
        """Record the batch, and save it together with the calls added so far."""
        fields = (batch.name, batch.rows, batch.marker, batch.account, batch.id)
        self._db.execute("REPLACE INTO batches VALUES (?, ?, ?, ?, ?)", fields)
        self.save()

    def running(self, name: str) -> Batch | None:
        found = self._db.execute("SELECT * FROM batches WHERE name = ?", (name,)).fetchone()
        return Batch(*found) if found else None

    def answer(self, name: str, call_id: str, outcome: Reply | Failure) -> None:
        """Store a row's outcome. The first is kept, so a later error can't replace a paid reply."""
        self._db.execute(
            "UPDATE calls SET outcome = ? WHERE id = ? AND batch = ? AND outcome IS NULL",
            (_encoded(outcome), call_id, name),
        )

    def end(self, name: str, rest: Failure) -> None:
        """Mark a batch as ended. Its rows that have no outcome get `rest`."""
        query = "UPDATE calls SET outcome = ? WHERE batch = ? AND outcome IS NULL"
        self._db.execute(query, (_encoded(rest), name))
        self._db.execute("DELETE FROM batches WHERE name = ?", (name,))

    def withdraw(self, name: str) -> None:
        """Forget a batch that never ran."""
        self._db.execute("DELETE FROM calls WHERE batch = ?", (name,))
        self._db.execute("DELETE FROM batches WHERE name = ?", (name,))


def _encoded(outcome: Reply | Failure) -> str:
    if isinstance(outcome, Failure):
        return json.dumps({"cause": outcome.cause, "body": outcome.body, "status": outcome.status})
    said = {name: getattr(outcome, name) for name in ("text", "finish", "model", "reasoning")}
    return json.dumps({**said, "usage": outcome.usage.model_dump()})


def _decoded(fields: Mapping[str, Any]) -> Reply | Failure:
    if "cause" in fields:
        return Failure(**fields)
    usage, model, reasoning = Usage(**fields["usage"]), fields.get("model"), fields.get("reasoning")
    return Reply(fields["text"], fields["finish"], usage, model=model, reasoning=reasoning)
