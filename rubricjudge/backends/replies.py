"""The one policy for replies, live or from a batch: which to accept, and how to ask again."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from rubricjudge.backends import faults
from rubricjudge.backends.calls import Failure, Reply, Unreadable
from rubricjudge.backends.messages import tokens_if_cut
from rubricjudge.backends.providers.prices import OUTPUT_LIMITS
from rubricjudge.model.chat.parts import Message

T = TypeVar("T")

_LEAST_EXTRA_ROOM = 4096  # tokens


@dataclass(frozen=True)
class Rejection:
    """Why a request gave no answer. `kind` is a kind of fault, and `detail` may hold a key.

    `room`, if there is any, is a higher output limit with which to ask again.
    `unread` is a reply that couldn't be read and what was wrong with it, for `reask`.
    """

    kind: str
    detail: str
    room: Mapping[str, int] = field(default_factory=dict)
    unread: tuple[str, str] | None = None


NO_CONTENT = Rejection("invalid_reply", "the reply had no content")


def unless_aborted(outcome: Reply | Failure) -> Reply | Failure:
    """A reply that the server abandoned is billed, but is retried like any server error."""
    if isinstance(outcome, Reply) and outcome.finish == "aborted":
        return Failure("server", "it gave up partway through its reply")
    return outcome


def check(
    outcome: Reply | Failure,
    messages: Sequence[Message],
    params: Mapping[str, Any],
    *,
    had_room: bool,
    as_given: bool = False,
) -> Reply | Rejection:
    """Accept only a reply that the model finished, to a prompt that it read in full.

    `messages` and `params` are what was sent. `had_room` says that we had already raised the
    output limit, which is done once. For `as_given`, see `Request`.
    """
    outcome = unless_aborted(outcome)
    if isinstance(outcome, Failure):
        kind = faults.kind_of(outcome)
        if had_room and kind in ("bad_request", "context_overflow", "setup"):
            kind = "truncated"  # The server rejected our raised limit, not the user's settings.
        return Rejection(kind, faults.detail_of(outcome))
    is_whole = outcome.finish == "stop" or (as_given and _is_models_own_end(outcome, params))
    if not is_whole and outcome.finish == "length":
        room = {} if had_room else _more_room(params, outcome)
        return Rejection("truncated", f"last reply: {outcome.text or 'empty'}", room)
    if not is_whole:
        return Rejection(outcome.finish, outcome.text or "")
    if sent := tokens_if_cut(messages, outcome.usage):
        counts = f"it reports {outcome.usage.input_tokens:,} tokens of at least {sent:,}"
        return Rejection("prompt_cut", counts)
    return outcome


def read(text: str | None, reader: Callable[[str], T]) -> T | Rejection:
    """What `reader` makes of an accepted reply."""
    if text is None:
        return NO_CONTENT
    try:
        return reader(text)
    except Unreadable as error:
        if not text.strip():  # Providers reject an empty turn, so this one can't be quoted back.
            return NO_CONTENT
        return Rejection("invalid_reply", f"{error}; last reply: {text}", unread=(text, str(error)))


def reask(messages: Sequence[Message], reply: str, complaint: str) -> list[Message]:
    """The conversation, then the reply that couldn't be read and what was wrong with it."""
    again = f"That reply could not be read: {complaint}\nAnswer again in the format asked for."
    return [*messages, {"role": "assistant", "content": reply}, {"role": "user", "content": again}]


def _is_models_own_end(reply: Reply, params: Mapping[str, Any]) -> bool:
    """Whether it refused in words, or ran into an output limit that the user set."""
    at_users_limit = reply.finish == "length" and any(name in params for name in OUTPUT_LIMITS)
    return bool(reply.text) and (reply.finish == "refusal" or at_users_limit)


def _more_room(params: Mapping[str, Any], cut: Reply) -> dict[str, int]:
    for name in OUTPUT_LIMITS:
        if isinstance(limit := params.get(name), int) and limit > 0:
            return {name: 4 * limit}
    used = cut.usage.output_tokens or len(cut.text or "")
    return {"max_tokens": max(2 * used, _LEAST_EXTRA_ROOM)}
