"""The state of one run, and the exception that says it was stopped."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from rubricjudge.display.text import counted
from rubricjudge.model.grade import Grade
from rubricjudge.model.usage import Usage, add_dollars
from rubricjudge.model.verdict import NOT_CACHED, Fault


class RunState:
    """What one run has spent, and the fault that stopped it. A stopped run sends no request."""

    def __init__(self) -> None:
        self.spent = Usage()
        self.answered = self.failed = 0  # requests, after their retries
        self.cache_hits = 0
        self.cache_savings: float | None = 0.0  # what the hits had cost; None if any is unknown
        self.cache_miss: Fault | None = None  # the first answer that an offline run lacked
        self.stopped: Fault | None = None
        self.retries: Counter[str] = Counter()  # by the kind of fault

    def record(self, usage: Usage) -> None:
        self.spent += usage

    def record_cache_hit(self, usage: Usage) -> None:
        self.cache_hits += 1
        self.cache_savings = add_dollars(self.cache_savings, usage.cost)

    def record_cache_miss(self, who: str, hint: str = "") -> Fault:
        """The fault for an answer that an offline run lacks. The run goes on."""
        message = (
            f"the cache has no answer from {who} for this text and these settings; run once "
            f"without --offline, or add it with rubricjudge cache merge{hint}"
        )
        fault = Fault(kind=NOT_CACHED, message=message, retryable=False)
        self.cache_miss = self.cache_miss or fault
        return fault

    def retries_in_words(self) -> str:
        """With their commonest causes. Empty if there were none."""
        counts = self.retries.copy()
        total, kinds = counts.total(), ", ".join(kind for kind, _ in counts.most_common(2))
        return f"{counted(total, 'retry', 'retries')} ({kinds})" if total else ""

    def stop(self, fault: Fault) -> None:
        """Only the first fault is kept."""
        self.stopped = self.stopped or fault

    def cut_short(self, grade: Grade) -> bool:
        """Whether this grade lacks a verdict because the run was stopped."""
        stop = self.stopped
        return bool(stop and any(v.error and v.error.kind == stop.kind for v in grade.verdicts))


class RunStopped(RuntimeError):
    """A fault that no retry can cure, such as a refused key, ended a whole run.

    Every verdict already given is in the cache, so running again pays only for the rest.

    Args:
        fault: Why the run stopped. It is kept as the attribute `fault`.
        grades: The tasks that were finished, kept as the list `grades`.
    """

    def __init__(self, fault: Fault, grades: Sequence[Grade] = ()) -> None:
        super().__init__(fault.message)
        self.fault = fault
        self.grades = list(grades)

    def __reduce__(self) -> tuple[Any, ...]:
        # Trainers raise this in a worker process and pickle it to the parent.
        return type(self), (self.fault, self.grades)
