"""What a command says on stderr, and the exit code that it ends with."""

import json
import logging
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from typing import Any, NoReturn

from rich.text import Text

from rubricjudge.display.text import counted, plain
from rubricjudge.model.errors import InputWarning
from rubricjudge.model.verdict import Fault
from rubricjudge.reports.terminal.layout import console
from rubricjudge.scoring.gates import against
from rubricjudge.scoring.summary import GateResult, Summary

_log = logging.getLogger("rubricjudge")


class Exit(IntEnum):
    DONE = 0
    BELOW_THRESHOLD = 1
    BAD_INPUT = 2
    INCOMPLETE = 3
    INTERRUPTED = 130


_GATE_EXITS = {"passed": Exit.DONE, "failed": Exit.BELOW_THRESHOLD, "unsettled": Exit.INCOMPLETE}
_LABEL_STYLES = {"error": "bold red", "passed": "green"}


def say(message: str, label: str = "") -> None:
    """A line on stderr. The message may hold users' text."""
    lead = (f"{label}: ", _LABEL_STYLES.get(label, "yellow")) if label else ""
    console(stderr=True).print(Text.assemble(lead, plain(message)), soft_wrap=True)


class _LogLines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        is_warning = record.levelno >= logging.WARNING
        say(record.getMessage(), "warning" if is_warning else record.levelname.lower())


@contextmanager
def logging_to_stderr() -> Iterator[None]:
    """Print warnings, and the first retry of each kind. `show_log` adds the other messages."""
    handler, retries = _LogLines(), _log.getChild("retries")
    level, retries_level = _log.level, retries.level
    _log.addHandler(handler)
    _log.setLevel(logging.WARNING)
    retries.setLevel(logging.INFO)
    try:
        with _showing_input_warnings():
            yield
    finally:
        _log.removeHandler(handler)
        _log.setLevel(level)
        retries.setLevel(retries_level)


@contextmanager
def _showing_input_warnings() -> Iterator[None]:
    usual, said = warnings.showwarning, set()

    def show(message: Warning | str, category: type[Warning], *rest: Any, **more: Any) -> None:
        if not issubclass(category, InputWarning):
            usual(message, category, *rest, **more)
        elif str(message) not in said:
            said.add(str(message))
            say(str(message), "warning")

    with warnings.catch_warnings():
        warnings.simplefilter("always", InputWarning)
        warnings.showwarning = show
        yield


def show_log(verbose: bool) -> bool:
    if verbose:
        _log.setLevel(logging.DEBUG)
    return verbose


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def leave(code: Exit) -> NoReturn:
    sys.exit(int(code))


def explain_incomplete(summary: Summary, stopped: Fault | None = None) -> Exit:
    """Say what is missing, and whether a re-run can finish it."""
    if stopped:
        say(f"the run stopped: {stopped.message}", "error")
        say("Once that is mended, the same command asks only for what is missing.")
        return Exit.INCOMPLETE
    errors = summary.errors.values()
    if passing := sum(kind.count for kind in errors if kind.retryable):
        say(
            f"{counted(passing, 'verdict')} failed; grading again asks only for those", "incomplete"
        )
    for kind in (kind for kind in errors if not kind.retryable):
        lost = counted(kind.count, "verdict")
        say(f"{lost} will fail again until this is mended: {kind.message}", "incomplete")
    return Exit.INCOMPLETE if errors else Exit.DONE


def explain_gates(gates: Sequence[GateResult]) -> Exit:
    """Say how each gate went. One sure failure settles it, whatever is unknown of the others."""
    for each in gates:
        say(each.reason, each.outcome)
    codes = {_GATE_EXITS[each.outcome] for each in gates}
    return Exit.BELOW_THRESHOLD if Exit.BELOW_THRESHOLD in codes else max(codes)


def gate(name: str, bounds: tuple[float, float], threshold: float) -> Exit:
    """A gate on one figure, which says nothing if it passes."""
    outcome, reason = against(name, bounds, threshold)
    if outcome != "passed":
        say(reason, outcome)
    return _GATE_EXITS[outcome]
