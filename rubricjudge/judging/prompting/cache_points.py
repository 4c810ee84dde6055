"""Where the prefixes end that a prompt shares with other calls, for providers' prefix caches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from rubricjudge.backends.calls import Request
from rubricjudge.judging.inputs import JudgeInput
from rubricjudge.judging.prompting.conversation import conversation, conversation_blocks
from rubricjudge.model.fence import fence
from rubricjudge.model.hashing import short_hash

# OpenAI serves about 15 requests a minute for one key from one machine. A task with this many
# calls would leave no room there for a second.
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

    def on(self, request: Request, inputs: JudgeInput, criteria: int) -> Request:
        """The request, which asks about this many criteria, with the points worth writing."""
        asked = len(inputs.rubric) if inputs.reuse.criteria is None else inputs.reuse.criteria
        # Writing to a provider's cache costs extra, which only a second call earns back.
        has_siblings = criteria < asked or bool(inputs.conditions)
        last = self.own if has_siblings else max(self.common, default=0)
        # A point inside a prefix that is written anyway costs nothing.
        points = sorted({at for at in (*self.common, self.likely, last) if 0 < at <= last})
        key = self.common_key
        if has_siblings and (not key or asked >= _CALLS_FOR_OWN_KEY * criteria):
            key = self.own_key
        return replace(request, cache_points=tuple(points), prefix_key=key)


def find_prefixes(opening: str, inputs: JudgeInput, fixed: int = 0) -> Prefixes:
    """`opening` is the text before the criteria. Every task has its first `fixed` characters."""
    shared = list(_shared_points(opening, inputs, inputs.reuse.shared))
    turn = max(conversation_blocks(inputs), key=len, default="")
    likely = at + len(turn) if (at := opening.find(turn)) >= 0 else 0
    # Calls are routed by the prefix that the most tasks share, unless it is a small part.
    long_enough = (at for at in (fixed, *shared, likely) if 4 * at >= len(opening))
    routed = min(long_enough, default=max(shared, default=0))
    common_key = short_hash(opening[:routed]) if routed else None
    own = len(opening.rstrip())
    return Prefixes((fixed, *shared), likely, own, common_key, short_hash(opening))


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
