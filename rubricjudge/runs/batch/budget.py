"""`--max-cost` for batches: each row's pessimistic price is set aside until its answer is read."""

from collections.abc import Mapping
from dataclasses import replace

from rubricjudge.backends.budget import Budget, Meter, Reservation
from rubricjudge.backends.calls import Endpoint, Failure, Reply, Request
from rubricjudge.backends.providers.prices import BATCH_SHARE_OF_PRICE
from rubricjudge.model.run import RunState
from rubricjudge.runs.batch.journal import Call


class BatchBudget:
    """Counts only what this run submits. An earlier run's batches came under its own limit."""

    def __init__(self, endpoint: Endpoint, limit: float, run_state: RunState) -> None:
        self._budget, self._run_state = Budget(limit), run_state
        self._meter, self._params = Meter(endpoint, self._budget), endpoint.params
        self._reserved: dict[str, dict[str, Reservation]] = {}  # by batch, then by call
        self._held = 0.0
        self.is_full = False

    def admit(
        self, call: Call, request: Request, room: Mapping[str, int], *, for_an_hour: bool
    ) -> bool:
        """False if it has to wait for a later round, or if the run has stopped for good."""
        shape = request.schema and request.schema.model_json_schema()
        params = {**self._params, **room, "response_format": shape}
        live = self._meter.quote(request.messages, params, hour=for_an_hour)
        wanted = replace(live, cost=live.cost * BATCH_SHARE_OF_PRICE)
        if self._budget.spent + self._held + wanted.cost > self._budget.limit:
            self.is_full = bool(self._budget.in_flight)
            if not self.is_full:
                self._run_state.stop(self._budget.fault(wanted))
            return False
        self._budget.in_flight.add(wanted)
        self._reserved.setdefault(call.batch, {})[call.id] = wanted
        self._held += wanted.cost
        return True

    def settle(self, call: Call, outcome: Reply | Failure) -> None:
        if reservation := self._reserved.get(call.batch, {}).pop(call.id, None):
            self._held -= reservation.cost
            if isinstance(outcome, Reply):
                self._meter.settle(reservation, outcome)
            else:  # Rows that fail or expire aren't billed.
                self._budget.settle(reservation, 0.0)

    def close(self, batch: str, *, ran: bool) -> None:
        """Settle rows that this run never read, as another process did or the batch was refused."""
        for reservation in self._reserved.pop(batch, {}).values():
            self._held -= reservation.cost
            self._budget.settle(reservation, reservation.cost if ran else 0.0)
