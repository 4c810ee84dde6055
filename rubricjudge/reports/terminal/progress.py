"""How a long run is going, on stderr. A quick run prints nothing."""

import threading
from collections import deque
from time import monotonic

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from rubricjudge.display.text import counted, dollars
from rubricjudge.model.run import RunState
from rubricjudge.reports.terminal.layout import console

# In seconds.
_BAR_DELAY = 1.0
_BAR_PERIOD = 0.25
_LINE_PERIOD = 30.0
_RATE_WINDOW = 120.0

_BAR_WIDTHS = range(8, 31)


class Progress:
    """A live bar on a terminal, else a line now and then.

    A thread does the drawing, so `advance` only counts, and a stalled run still reports.
    """

    def __init__(self, total: int | None, run_state: RunState, unit: str = "tasks") -> None:
        self._total = total
        self._run_state = run_state
        self._unit = unit
        self._done = 0
        self._errors = 0
        self._history: deque[tuple[float, int]] = deque()
        self._counting = threading.Lock()
        self._finished = threading.Event()

    def __enter__(self) -> "Progress":
        out = console(stderr=True)
        self._started = monotonic()
        self._history.append((self._started, 0))
        report = self._draw_bar if out.is_interactive else self._print_lines
        self._thread = threading.Thread(target=report, args=(out,), name="progress", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._finished.set()
        self._thread.join()

    def advance(self, errors: int = 0) -> None:
        """Count one more unit as done, with the errors that it had."""
        with self._counting:
            self._done += 1
            self._errors += errors

    def _print_lines(self, out: Console) -> None:
        while not self._finished.wait(_LINE_PERIOD):
            out.print(self._status(), soft_wrap=True)

    def _draw_bar(self, out: Console) -> None:
        if self._finished.wait(_BAR_DELAY):
            return
        # Results on stdout must stay there, so only stderr is routed above the bar.
        with Live(console=out, auto_refresh=False, transient=True, redirect_stdout=False) as live:
            while not self._finished.is_set():
                live.update(self._bar(out.width), refresh=True)
                self._finished.wait(_BAR_PERIOD)

    def _bar(self, width: int) -> Table | Text:
        status = self._status()
        room = min(width - len(status) - 1, _BAR_WIDTHS[-1])
        if room not in _BAR_WIDTHS:
            status.truncate(width, overflow="ellipsis")
            return status
        row = Table.grid(padding=(0, 1))
        row.add_row(ProgressBar(total=self._total, completed=self._done, width=room), status)
        return row

    def _status(self) -> Text:
        now, done, spent = monotonic(), self._done, self._run_state.spent
        total = "" if self._total is None else f"/{self._total:,}"
        parts = [f"{done:,}{total} {self._unit}"]
        if rate := self._rate(now, done):
            parts.append(f"{rate:,.1f}/s" if rate >= 1 else f"{rate * 60:.2g}/min")
        if rate and self._total is not None and done < self._total:
            parts.append(f"{_duration((self._total - done) / rate)} left")
        else:
            parts.append(f"{_duration(now - self._started)} so far")
        parts += [dollars(spent.cost), ""]
        errors = counted(self._errors, "error"), "yellow" if self._errors else ""
        retries = self._run_state.retries_in_words()
        return Text.assemble(", ".join(parts), errors, (retries and f", {retries}", "yellow"))

    def _rate(self, now: float, done: int) -> float:
        """The rate over a sliding window, so that a resumed run's burst of cache hits fades out."""
        history = self._history
        if done > history[-1][1]:
            history.append((now, done))
        while len(history) > 2 and now - history[0][0] > _RATE_WINDOW:
            history.popleft()
        since, before = history[0]
        return (done - before) / (now - since) if now > since else 0.0


def _duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h {minutes:02}m"
    return f"{minutes}m {seconds:02}s" if minutes else f"{seconds}s"
