"""Where the prefixes end that a prompt shares with other calls, for providers' prefix caches."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from rubricjudge.backends.calls import Request
from rubricjudge.backends.messages import (
    joined_text,
)
from rubricjudge.judging.inputs import JudgeInput
from rubricjudge.judging.prompting.conversation import conversation, conversation_blocks, tools_text
from rubricjudge.model.chat.transcript import entries
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.fence import fence
from rubricjudge.model.hashing import short_hash

# OpenAI serves about this many requests a minute for one key from one machine.
_CALLS_A_KEY = 15
# A task with this many calls would leave no room there for a second.
_CALLS_FOR_OWN_KEY = 8


def shareable_parts(inputs: JudgeInput) -> list[str]:
    """What other tasks may have in common with this one, as it is shown and in that order."""
    blocks = {
        "guidelines": inputs.guidelines,
        "reference": inputs.reference,
        "response": inputs.response,
    }
    return [conversation(inputs), *(fence(name, text) for name, text in blocks.items() if text)]


@dataclass(frozen=True)
class Prefixes:
    """One task's cache points. `common` are shared with other tasks, and `own` by its calls.

    `likely` is the end of its longest turn, which a task that we can't see yet may share.
    """

    common: tuple[int, ...]
    likely: int
    own: int
    common_key: str | None
    own_key: str
    positions: Mapping[str, int]  # of the criteria that the model is asked, by id

    def on(
        self, request: Request, inputs: JudgeInput, criteria: Sequence[Criterion], samples: int
    ) -> Request:
        """The request, which is sent once for each sample, with the points worth writing."""
        points, key = self.points_and_key(inputs, criteria, samples)
        request = replace(request, cache_points=points, prefix_key=key)
        return request if _has_siblings(inputs, criteria) else for_samples(request, samples)

    def points_and_key(
        self, inputs: JudgeInput, criteria: Sequence[Criterion], samples: int
    ) -> tuple[tuple[int, ...], str | None]:
        # Writing to a provider's cache costs extra, which only a second call earns back.
        is_reread = _has_siblings(inputs, criteria) or samples > 1
        last = self.own if is_reread else max(self.common, default=0)
        # A point inside a prefix that is written anyway costs nothing.
        points = sorted({at for at in (*self.common, self.likely, last) if 0 < at <= last})
        key = self.common_key
        if is_reread and (
            not key or _asked(inputs) * samples >= _CALLS_FOR_OWN_KEY * len(criteria)
        ):
            key = self._key_of_many(criteria, samples)
        return tuple(points), key

    def _key_of_many(self, criteria: Sequence[Criterion], samples: int) -> str:
        """A key for each machine's worth of the task's calls. A few left over join other tasks'."""
        a_key = max(_CALLS_A_KEY // samples, 1) * len(criteria)
        before = self.positions.get(criteria[0].id, 0) // a_key * a_key
        are_few = (len(self.positions) - before) * samples < _CALLS_FOR_OWN_KEY * len(criteria)
        if before and are_few and self.common_key:
            return self.common_key
        return f"{self.own_key}-{before}"


def _asked(inputs: JudgeInput) -> int:
    return len(inputs.rubric) if inputs.reuse.criteria is None else inputs.reuse.criteria


def _has_siblings(inputs: JudgeInput, criteria: Sequence[Criterion]) -> bool:
    return len(criteria) < _asked(inputs) or bool(inputs.conditions)


def for_samples(request: Request, samples: int) -> Request:
    """A task's only request. Any other samples will read all of it, the criteria included."""
    if samples == 1:
        return request
    text = joined_text(request.messages)
    key = request.prefix_key or short_hash(text)
    return replace(request, cache_points=(*request.cache_points, len(text)), prefix_key=key)


def find_prefixes(
    opening: str, inputs: JudgeInput, fixed: int, *, is_fenced: bool = True
) -> Prefixes:
    """`opening` is the text before the criteria. Every task has its first `fixed` characters.

    A benchmark's own prompt isn't fenced: it shows the task's texts without our tags.
    """
    locate = _shared_points if is_fenced else _unfenced_points
    shared = list(locate(opening, inputs, inputs.reuse.shared))
    turns = conversation_blocks(inputs) if is_fenced else _unfenced_turns(inputs)
    turn = max(turns, key=len, default="")
    likely = at + len(turn) if (at := opening.find(turn)) >= 0 else 0
    # Calls are routed by the prefix that the most tasks share, unless it is a small part.
    long_enough = (at for at in (fixed, *shared, likely) if 4 * at >= len(opening))
    routed = min(long_enough, default=max(shared, default=0))
    common_key = short_hash(opening[:routed]) if routed else None
    own = len(opening.rstrip())
    ids = (criterion.id for criterion in inputs.rubric if not criterion.check)
    positions = {id: position for position, id in enumerate(ids)}
    return Prefixes((fixed, *shared), likely, own, common_key, short_hash(opening), positions)


def _shared_points(opening: str, inputs: JudgeInput, lengths: Sequence[int]) -> Iterator[int]:
    """Turn lengths of the shareable parts, joined, into offsets in the prompt."""
    parts = shareable_parts(inputs) if lengths else []
    places = [opening.find(part) for part in parts]
    before = 0
    for index, (part, place) in enumerate(zip(parts, places, strict=True)):
        # A user's template may leave a part out, or put one that differs in front of it.
        if place >= 0 and not any(0 <= later < place for later in places[index + 1 :]):
            yield from (place + n - before for n in lengths if before < n <= before + len(part))
        before += len(part)


def _unfenced_turns(inputs: JudgeInput) -> list[str]:
    tools = [tools_text(inputs)] if inputs.tools else []
    return [*inputs.context, *tools, *(entry.text for entry in entries(inputs.prompt))]


def _unfenced_points(opening: str, inputs: JudgeInput, lengths: Sequence[int]) -> Iterable[int]:
    """As `_shared_points`. A length that ends among our tags counts up to the text before them."""
    if not lengths:
        return ()
    fenced = "".join(shareable_parts(inputs))
    points: dict[int, int] = {}
    start = place = 0
    for text in (*_unfenced_turns(inputs), inputs.response):
        start, place = fenced.find(f">\n{text}\n</", start), opening.find(text, place)
        if min(start, place) < 0:
            break
        start += len(">\n")
        points |= {n: place + min(n - start, len(text)) for n in lengths if n > start}
        start, place = start + len(text), place + len(text)
    return points.values()
