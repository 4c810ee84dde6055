"""Where a run's lines go: in input order, and never over an earlier result until they are whole."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import BinaryIO

from rubricjudge.formats.grades import partial_path
from rubricjudge.formats.writing import replacing
from rubricjudge.model.errors import InputError
from rubricjudge.model.run import RunState, RunStopped
from rubricjudge.model.verdict import Fault

Write = Callable[[int, bytes], None]

_HELD_IN_MEMORY = 8 * 1024 * 1024


class OrderedLines:
    """A line that is early waits in a temporary file, so one slow task holds up no other."""

    def __init__(self, sink: BinaryIO) -> None:
        self._sink = sink
        self._due = 0
        self._early: dict[int, tuple[int, int]] = {}
        self._spool = tempfile.SpooledTemporaryFile(_HELD_IN_MEMORY)  # noqa: SIM115

    def put(self, position: int, line: bytes) -> None:
        if position != self._due:
            self._early[position] = (self._spool.seek(0, os.SEEK_END), len(line))
            self._spool.write(line)
            return
        self._sink.write(line)
        self._due += 1
        while place := self._early.pop(self._due, None):
            self._spool.seek(place[0])
            self._sink.write(self._spool.read(place[1]))
            self._due += 1
        if not self._early:
            self._spool.truncate(0)

    def close(self) -> None:
        self._spool.close()


@contextmanager
def to_stdout(*, in_order: bool) -> Iterator[Write]:
    """Each line is flushed, because its reader may be waiting for it."""
    sink = sys.stdout.buffer
    with closing(OrderedLines(sink)) as lines:

        def write(position: int, line: bytes) -> None:
            if in_order:
                lines.put(position, line)
            else:
                sink.write(line)
            sink.flush()

        yield write


class Destination:
    """Lines go to `*.partial.jsonl`, which becomes `wanted` unless the run is held back.

    `path` is where they went, and `had_earlier` whether there was a file at `wanted` before.
    """

    def __init__(self, wanted: Path, inputs: Iterable[Path | None]) -> None:
        if wanted.is_dir():
            raise InputError(f"the output {wanted} is a folder; name a file in it")
        self.wanted = self.path = wanted
        self.had_earlier = wanted.is_file()
        self._final = wanted.resolve() if wanted.is_symlink() and self.had_earlier else wanted
        is_device = wanted.exists() and not self.had_earlier
        self._first = wanted if is_device else partial_path(self._final)
        for source in inputs:
            for path in (wanted, self._first):
                validate_not_an_input(path, source)

    def spares_earlier(self, run_state: RunState) -> bool:
        """A run that was stopped, got no answer or missed the cache offline replaces no result."""
        in_vain = run_state.failed and not (run_state.answered or run_state.cache_hits)
        return self.had_earlier and bool(run_state.stopped or run_state.cache_miss or in_vain)

    @contextmanager
    def writing(self, held_back: Callable[[], bool]) -> Iterator[Write]:
        """Yield a function that writes a line at its position. `held_back` is called at the end."""
        has_begun = False
        try:
            with replacing(self._first) as sink, closing(OrderedLines(sink)) as lines:
                has_begun = True
                yield lines.put
        except InputError as error:
            if not (has_begun and isinstance(error.__context__, OSError)):
                raise
            # Money may have been spent by now, so this is an unfinished run, and not bad input.
            message = f"{error}, then run the same command again"
            raise RunStopped(Fault(kind="output", message=message, retryable=False)) from None
        if held_back():
            self.path = self._first
        elif self._first != self._final:
            self._first.replace(self._final)


def validate_not_an_input(output: Path, source: Path | None) -> None:
    if source and source.exists() and output.is_file() and output.samefile(source):
        raise InputError(f"the output {output} is also an input; choose another output path")
