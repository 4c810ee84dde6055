"""Finding the openings that a task shares with the tasks around it.

Some providers cache only the prefixes that a request marks, and charge extra for writing them. So
the first task to have a shared context must know that others will read it, and where it ends.
"""

import re
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import replace
from typing import TypeVar

from rubricjudge.judging.inputs import JudgeInput
from rubricjudge.judging.prompting.cache_points import shareable_parts
from rubricjudge.model.task import Task

Pause = TypeVar("Pause", bound=Future[None])
# The length of each of a text's openings, by its hash, shortest first.
Openings = dict[int, int]

# In characters. Providers cache from 1,024 tokens up, and our instructions are half of that.
WORTH_SHARING = 2048
_SHORTEST_STEP = 128
_LONGEST_LINE = 640
_TASKS_AHEAD = 32
_TASKS_BEHIND = 64
# With the prefix that a task reads and the one that its own calls share, this makes four markers.
_MOST_WRITES = 2
_SPACE = re.compile(r"\s")


class SharedPrefixes:
    """Remembers the latest tasks, so that tasks graded one at a time can share a prefix too."""

    def __init__(self, inputs_of: Callable[[Task], JudgeInput]) -> None:
        self._inputs_of = inputs_of
        self._behind: deque[tuple[Openings, set[int]]] = deque(maxlen=_TASKS_BEHIND)
        self._lock = threading.Lock()  # One judge may be used from many threads.

    def look_ahead(
        self, tasks: Iterable[Task | Pause], *, may_hold: bool = True
    ) -> Iterator[tuple[Task, tuple[int, ...]] | Pause]:
        """Each task with the lengths of its shared openings, for `Reuse.shared`.

        With `may_hold`, a task with a long text is held back while the following ones start like
        it. A future among the tasks means that the next hasn't arrived, and none waits for that.
        """
        held: deque[tuple[Task, Openings]] = deque()
        ahead: Counter[int] = Counter()

        def release(count: int) -> Iterator[tuple[Task, tuple[int, ...]]]:
            for _ in range(count):
                task, openings = held.popleft()
                ahead.subtract(openings.keys())
                yield task, self._shared(openings, ahead)
                for key in [key for key in openings if not ahead[key]]:
                    del ahead[key]

        try:
            for item in tasks:
                openings = self._openings_of(item) if isinstance(item, Task) else {}
                if next(iter(openings), None) not in ahead:
                    yield from release(len(held))
                if not isinstance(item, Task):
                    yield item
                elif not openings:
                    yield item, ()
                else:
                    held.append((item, openings))
                    ahead.update(openings.keys())
                    yield from release(len(held) - (_TASKS_AHEAD if may_hold else 0))
        except Exception:
            yield from release(len(held))  # A bad task mustn't cost the good ones before it.
            raise
        yield from release(len(held))

    def _openings_of(self, task: Task) -> Openings:
        inputs = self._inputs_of(task)
        # With files, the response as it is shown isn't known until they have been opened.
        return _openings(replace(inputs, response="") if task.files else inputs)

    def _shared(self, openings: Openings, ahead: Counter[int]) -> tuple[int, ...]:
        """The openings that earlier tasks marked, then longer ones that are worth writing."""
        first = next(iter(openings))
        with self._lock:
            alike = [earlier for earlier in self._behind if first in earlier[0]]
            marked = openings.keys() & set().union(*(keys for _, keys in alike))
            read = max((openings[key] for key in marked), default=0)
            longer = [key for key, length in openings.items() if length > read]
            ends = _ends_of_sharing(longer, ahead) or _repeated(longer, [each for each, _ in alike])
            marked |= set(_worth_writing(ends, openings, read))
            self._behind.append((openings, marked))
        return tuple(sorted(openings[key] for key in marked))


def _ends_of_sharing(keys: list[int], ahead: Counter[int]) -> list[int]:
    """The openings after which fewer of the coming tasks go on alike."""
    readers = [ahead[key] for key in keys] + [0]
    return [key for at, key in enumerate(keys) if readers[at] > readers[at + 1]]


def _repeated(keys: list[int], earlier: list[Openings]) -> list[int]:
    """The longest opening that an earlier task had but didn't mark. It is likely to come again."""
    seen = None
    for key in keys:
        if not any(key in openings for openings in earlier):
            break
        seen = key
    return [] if seen is None else [seen]


def _worth_writing(ends: list[int], openings: Openings, read: int) -> list[int]:
    """The ends that add the most to the one before. One that adds little would waste a marker."""
    gains = {}
    for key in ends:
        if (gain := openings[key] - read) > max(read // 50, 2 * _SHORTEST_STEP):
            gains[key], read = gain, openings[key]
    return sorted(gains, key=gains.__getitem__)[-_MOST_WRITES:]


def _openings(inputs: JudgeInput) -> Openings:
    parts = shareable_parts(inputs)
    openings: Openings = {}
    if sum(map(len, parts)) < WORTH_SHARING:
        return openings
    key = before = 0
    for part in parts:
        start = 0
        while start < len(part):
            end = _next_cut(part, start + max(_SHORTEST_STEP, start >> 8))
            key, start = hash((key, part[start:end])), end
            if before + end >= WORTH_SHARING:
                openings[key] = before + end
        before += len(part)
    return openings


def _next_cut(text: str, earliest: int) -> int:
    """The end of a line, else of a word, so that splitting a prompt there changes little."""
    latest = earliest + _LONGEST_LINE
    if (end := text.find("\n", earliest, latest)) >= 0:
        return end
    space = _SPACE.search(text, latest, latest + _SHORTEST_STEP)
    return space.start() if space else min(latest, len(text))
