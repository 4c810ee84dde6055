"""What an evaluator is given, and what it gives back."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rubricjudge.backends.records.packing import Sent
from rubricjudge.judging.files.context import FileContext
from rubricjudge.model.chat.parts import Message
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.usage import Usage
from rubricjudge.model.verdict import Verdict


@dataclass
class Reuse:
    """What other calls will read of a task's prompt. It changes no word of it, and no cache key.

    `shared` are the lengths of the openings that it has in common with other tasks. `criteria` is
    how many are being asked about now, if that is known. `is_warming` is true during the call that
    reads a long prompt first.
    """

    shared: tuple[int, ...] = ()
    criteria: int | None = None
    is_warming: bool = False


@dataclass(frozen=True, eq=False)
class JudgeInput:
    """A task as the judge may see it.

    `response` is the final answer, without its thinking trace, plus any `files` that fit in the
    prompt. `rubric` has every question that may be asked: the criteria, and the `conditions`, which
    are by their text. `settled` is set once no more verdicts are wanted, as after `stop_early`.
    It has an `origin` if it holds more than its grade will: files' contents, or worked examples.
    """

    response: str
    prompt: str | list[Message] | None = None
    reference: str | None = None
    guidelines: str | None = None
    rubric: Sequence[Criterion] = ()
    files: FileContext | None = None
    context: Sequence[str] = ()
    tools: Sequence[Any] = ()
    conditions: Mapping[str, Criterion] = field(default_factory=dict)
    settled: asyncio.Event = field(default_factory=asyncio.Event)
    reuse: Reuse = field(default_factory=Reuse)
    origin: "Origin | None" = None


@dataclass(frozen=True)
class Origin:
    """What a grade tells of an input: the task's own text, its files' paths, its examples' hash."""

    inputs: JudgeInput
    files: Sequence[str]
    examples: str | None


@dataclass(frozen=True)
class VerdictResult:
    """A verdict and what it cost. Its quotes have their offsets in the input's `response`.

    `exchanges` are the calls behind it, in order. They go no further up than the cache.
    """

    verdict: Verdict
    usage: Usage = field(default_factory=Usage)
    exchanges: Sequence[Sent] = ()
