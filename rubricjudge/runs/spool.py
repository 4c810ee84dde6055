"""A run's input, read once and kept, so that what is graded is what was checked."""

import pickle
import stat
import tempfile
import weakref
from array import array
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import accumulate
from pathlib import Path
from typing import Generic, TypeVar

from rubricjudge.model.errors import InputError

Item = TypeVar("Item")

_HELD_IN_MEMORY = 4 * 1024 * 1024


class Spool(Generic[Item]):
    """Like a list, but in a temporary file, as the input may not fit in memory.

    `sources` are the files that the items come from. One that changes while they are being read
    is refused, since the items could be a part of it, or a mix of two versions.
    """

    def __init__(self, items: Iterable[Item], sources: Iterable[Path | None] = ()) -> None:
        self._file = tempfile.SpooledTemporaryFile(_HELD_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        with unchanged(sources):
            sizes = (self._file.write(pickle.dumps(item)) for item in items)
            self._starts = array("q", accumulate(sizes, initial=0))

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __getitem__(self, position: int) -> Item:
        start, end = self._starts[position], self._starts[position + 1]
        self._file.seek(start)
        # Only this process writes these pickles: the temporary file has no name.
        item: Item = pickle.loads(self._file.read(end - start))
        return item

    def __iter__(self) -> Iterator[Item]:
        return map(self.__getitem__, range(len(self)))


@contextmanager
def unchanged(sources: Iterable[Path | None]) -> Iterator[None]:
    """Raise `InputError` if any of these files changes during the block."""
    versions = {path: _version(path) for path in sources if path}
    yield
    for path, version in versions.items():
        if _version(path) != version:
            raise InputError(f"{path} changed while it was being read; run again once it is whole")


def _version(path: Path) -> tuple[int, ...] | None:
    """Changes when a file is saved. None for a pipe, or a path that its reader will refuse."""
    with suppress(OSError):
        if stat.S_ISREG((status := path.stat()).st_mode):
            return status.st_ino, status.st_size, status.st_mtime_ns
    return None
