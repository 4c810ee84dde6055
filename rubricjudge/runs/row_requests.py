"""Keeps a batch's requests from when they are submitted until their replies are read."""

import json
from collections.abc import Hashable, Iterable
from weakref import WeakKeyDictionary

from rubricjudge.backends.cache import Cache
from rubricjudge.backends.calls import Endpoint, Exchange, Failure, Reply, SentRequest
from rubricjudge.backends.records.packing import Packer, Sent, unpack
from rubricjudge.backends.records.pieces import MissingPiece
from rubricjudge.backends.records.redaction import Redactor
from rubricjudge.backends.records.tables import Note
from rubricjudge.model.run import RunState

_REQUEST = "request"


class BatchRequests:
    """The requests are notes in the cache, since another process may collect the replies.

    Making a request again at that time wouldn't do: it might not be the one that was sent.
    """

    def __init__(self, cache: Cache, endpoint: Endpoint, run_state: RunState) -> None:
        self._cache, self._model, self._run_state = cache, endpoint.model, run_state
        self._redactor = Redactor(endpoint)
        self._packers: WeakKeyDictionary[Hashable, Packer] = WeakKeyDictionary()
        # By cache key: the rows of this run that left a question open, with their outcomes.
        self._earlier: dict[str, list[tuple[str, Reply | Failure]]] = {}

    def submitted(self, row: str, line: bytes, task: Hashable) -> None:
        """`row` is the row's id, and `task` is the same for all rows about one task."""
        packer = self._packers.setdefault(task, Packer(self._redactor))
        record, pieces = packer.pack([request_in(line)])
        note = Note(row, _REQUEST, {"record": record})
        self._cache.put_note(note, self._model, self._run_state, pieces)

    def exchanges(self, key: str, row: str, outcome: Reply | Failure) -> list[Sent]:
        """A question's calls so far, ending with this row. Empty if the row's request is lost."""
        rows = self._earlier[key] = [*self._earlier.get(key, ()), (row, outcome)]
        found = [self._exchange(*each) for each in rows]
        return [sent for sent in found if sent] if found[-1] else []

    def forget(self, keys: Iterable[str]) -> None:
        """These questions have their verdicts."""
        for key in keys:
            self._earlier.pop(key, None)

    def _exchange(self, row: str, outcome: Reply | Failure) -> Sent | None:
        try:
            [sent] = unpack(self._cache.notes(row)[_REQUEST]["record"], self._cache.piece)
        except (KeyError, MissingPiece):  # An earlier release submitted it, or it was pruned.
            return None
        return Exchange(sent.messages, sent.params, outcome) if isinstance(outcome, Reply) else sent


def request_in(line: bytes) -> SentRequest:
    """OpenAI's row has it in `body`. Anthropic's has it in `params`, with `system` apart."""
    row = json.loads(line)
    params = row.get("body") or row["params"]
    system = [{"role": "system", "content": params.pop("system")}] if "system" in params else []
    params.pop("model", None)
    return SentRequest([*system, *params.pop("messages")], params)
