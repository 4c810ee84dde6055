"""Submitting batches and collecting their answers, without ever submitting a row twice."""

import hashlib
import secrets
import tempfile
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from time import monotonic, sleep
from typing import IO

from rubricjudge.backends import faults
from rubricjudge.backends.batch.api import BatchApi, BatchFailed, Row
from rubricjudge.backends.calls import Failure, Reply, SentRequest
from rubricjudge.backends.providers.prices import BATCH_SHARE_OF_PRICE
from rubricjudge.display.text import counted
from rubricjudge.model.run import RunStopped
from rubricjudge.model.verdict import Fault
from rubricjudge.runs.batch.journal import Batch, Call, Journal
from rubricjudge.runs.row_requests import request_in

FIRST_PAUSE, LONGEST_PAUSE = 2.0, 60.0
# If a create got no answer, how long to look for the batch before concluding that there is none.
GRACE_SECONDS = 300.0
_NEVER_CREATED = Failure("server", "it didn't accept the batch")


class BatchSubmitter:
    """Gathers rows in a temporary file, submits them as a batch, and waits for its answers.

    Call `load` and `dispatch` inside `Journal.held`. Call `wait` outside it: it takes the lock for
    each poll, so that other processes can use the journal in between.
    """

    def __init__(self, api: BatchApi, journal: Journal, say: Callable[[str], None]) -> None:
        self._api, self._journal, self._say = api, journal, say
        self._most_rows = api.most_rows
        self._one_at_a_time = False
        self.withdrawn: set[str] = set()  # Batches that never ran, whose rows will be sent again.
        self._missed_at: dict[str, float] = {}
        self._lines: IO[bytes] | None = None
        self.discard()

    def discard(self) -> None:
        """Drop the rows loaded so far, and start a new batch."""
        if self._lines:
            self._lines.close()
        self._lines, self._rows = None, 0
        self.name = f"rj{secrets.token_hex(12)}"

    def next_id(self) -> str:
        """The next row's id. Its length is fixed, so a row has the same size in any batch."""
        return f"{self.name}-{self._rows:06}"

    def has_room(self, line: bytes) -> bool:
        size = self._lines.tell() if self._lines else 0
        return self._rows < self._most_rows and size + len(line) <= self._api.most_bytes

    def takes_more(self, awaited: Collection[str]) -> bool:
        """False while another batch is running, once the provider's queue has been full."""
        return not (self._one_at_a_time and any(name != self.name for name in awaited))

    def load(self, call: Call, keys: Sequence[str], line: bytes) -> None:
        self._lines = self._lines or tempfile.TemporaryFile()  # noqa: SIM115
        self._lines.write(line)
        self._rows += 1
        self._journal.add(call, keys)

    def dispatch(self, cure: Callable[[SentRequest, Failure], bool]) -> bool:
        """Submit the loaded rows. The batch is recorded first, so that a crash can't lose it.

        False if the provider refused them all over something that `cure` will leave out of them.
        """
        lines, name, rows = self._lines, self.name, self._rows
        if lines is None:
            return True
        try:
            batch = Batch(name, rows, self._api.prepare(lines), self._account(name))
            self._journal.note(batch)
            self._create(batch, lines)
        except BatchFailed as error:
            self._journal.withdraw(name)
            self._journal.save()
            lines.seek(0)
            if not any(cure(request_in(line), error.failure) for line in lines):
                raise
            self.withdrawn.add(name)
            return False
        finally:
            self.discard()
        return True

    def _create(self, batch: Batch, lines: IO[bytes]) -> None:
        try:
            id = self._api.create(lines, batch.marker)
        except BatchFailed as error:
            if error.did_nothing:
                raise
            self._say("The provider didn't say whether it accepted a batch.")
        else:
            self._journal.note(replace(batch, id=id))
            self._say(f"Submitted batch {id} with {counted(batch.rows, 'request')}.")

    def wait(self, names: Collection[str]) -> None:
        """Poll until these batches have ended and their answers are in the journal."""
        pause, running = FIRST_PAUSE, list(names)
        while True:
            states = {name: self._poll(name) for name in running}
            if not (running := [name for name in running if states[name]]):
                return
            self._say(f"Waiting: {'; '.join(filter(None, states.values()))}.")
            sleep(pause)
            pause = min(pause * 1.5, LONGEST_PAUSE)

    def _poll(self, name: str) -> str | None:
        """The batch's progress in words, or None once there is nothing to wait for."""
        with self._journal.held():
            if not (batch := self._journal.running(name)):
                return None
            try:
                return self._collect(batch, batch.id) if batch.id else self._search(batch)
            except BatchFailed as error:
                if error.failure.status == 404:
                    raise self._lost(batch, "the provider doesn't have it or its results") from None
                raise

    def _collect(self, batch: Batch, id: str) -> str | None:
        status = self._api.status(id)
        if not status.has_ended:
            return f"{id} has done {status.done:,} of {batch.rows:,}"
        if status.overfilled_queue and batch.rows > 1:
            self._most_rows, self._one_at_a_time = min(self._most_rows, batch.rows // 2), True
            self._journal.withdraw(batch.name)
            self.withdrawn.add(batch.name)
            self._say(f"{id} was over the account's queue limit; sending smaller ones in turn.")
            return None
        for results in status.results:
            for row in self._api.rows(results):
                self._journal.answer(batch.name, row.custom_id, self._storable(row))
        self._journal.end(batch.name, self._api.scrubbed(status.rest))
        self._say(f"Batch {id} has ended.")
        return None

    def _search(self, batch: Batch) -> str | None:
        """Find out whether the provider accepted a batch that we have no id for."""
        found = self._api.search(batch.marker, batch.name, batch.rows)
        if found.id:
            self._journal.note(replace(batch, id=found.id))
            return self._collect(batch, found.id)
        if found.has_candidates:
            return "a running batch may be the unconfirmed one, which its results will show"
        if batch.account != self._account(batch.name):
            raise self._lost(batch, "it was sent with another API key, and this one can't see it")
        if monotonic() - self._missed_at.setdefault(batch.name, monotonic()) < GRACE_SECONDS:
            return (
                f"an unconfirmed batch has {GRACE_SECONDS:g} s to show up before it is sent again"
            )
        self._journal.end(batch.name, _NEVER_CREATED)
        return None

    def _lost(self, batch: Batch, why: str) -> RunStopped:
        message = (
            f"can't follow {batch.id or 'an unconfirmed batch'}: {why}. Run with the key that "
            f"submitted it; or, to pay again for every batch, delete {self._journal.path}"
        )
        return RunStopped(Fault(kind="batch", message=message, retryable=False))

    def _account(self, name: str) -> str:
        """A short hash of the API key, salted with the batch's name."""
        return hashlib.sha256(f"{name}{self._api.key}".encode(errors="replace")).hexdigest()[:8]

    def _storable(self, row: Row) -> Reply | Failure:
        """The row's outcome for the journal: a failure without keys, or a reply with its cost."""
        if isinstance(row.outcome, Failure):
            return self._api.scrubbed(row.outcome)
        if row.outcome.usage.unmetered_calls:
            return row.outcome
        live = row.outcome.usage
        dollars = {"cost": live.cost, "prefix_savings": live.prefix_savings}
        halved = {
            name: amount and amount * BATCH_SHARE_OF_PRICE for name, amount in dollars.items()
        }
        return replace(row.outcome, usage=live.model_copy(update=halved))

    def fault(self, error: BatchFailed) -> Fault:
        failure, endpoint = self._api.scrubbed(error.failure), self._api.endpoint
        kind = faults.kind_of(error.failure)
        if failure.status == 404:
            return faults.fault("setup", endpoint, "--batch: its server has no batch API")
        return faults.fault(kind, endpoint, f"batch API: {faults.detail_of(failure)}")
