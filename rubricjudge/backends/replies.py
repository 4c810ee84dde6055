"""The one policy for replies, live or from a batch: which to accept, and how to ask again."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, TypeVar

from rubricjudge.backends import faults
from rubricjudge.backends.calls import Endpoint, Failure, Reply, Unreadable
from rubricjudge.backends.cut_prompts import proof_of_cut
from rubricjudge.backends.providers import wording
from rubricjudge.backends.providers.prices import OUTPUT_LIMITS, output_limit
from rubricjudge.backends.providers.table import table_entry
from rubricjudge.model.chat.parts import Message

T = TypeVar("T")

_LEAST_EXTRA_ROOM = 4096  # tokens
_JSON_OPENING = re.compile(r'(\[\s*)?\{\s*"')
_MOST_OPENINGS = 50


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
    endpoint: Endpoint,
    *,
    had_room: bool,
    as_given: bool = False,
) -> Reply | Rejection:
    """Accept only a reply that the model finished, to a prompt that it read in full.

    `messages` are what was sent. `had_room` says that we had already raised the
    output limit, which is done once. For `as_given`, see `Request`.
    """
    outcome = unless_aborted(outcome)
    if isinstance(outcome, Failure):
        kind = faults.kind_of(outcome)
        if had_room and kind in ("bad_request", "context_overflow", "setup"):
            kind = "truncated"  # The server rejected our raised limit, not the user's settings.
        return Rejection(kind, faults.detail_of(outcome))
    if proof := proof_of_cut(messages, outcome):
        return Rejection("prompt_cut", proof)
    is_whole = outcome.finish == "stop" or (as_given and _is_models_own_end(outcome, endpoint))
    if not is_whole and outcome.finish == "length":
        room = {} if had_room else _more_room(endpoint, outcome)
        return Rejection("truncated", f"last reply: {outcome.text or 'empty'}", room)
    if not is_whole:
        return Rejection(outcome.finish, outcome.text or "")
    return outcome if as_given else _with_misplaced_answer(outcome)


def start_params(
    endpoint: Endpoint, max_tokens: int | None, top_logprobs: int
) -> Mapping[str, Any]:
    """The parameters that ask for the start of a reply, and for its first token's candidates."""
    if not max_tokens:
        return {}
    limit = output_limit_named(endpoint, max_tokens)
    if not top_logprobs:
        return limit
    # Some servers, such as SGLang, report probabilities after sampling's changes. These make none.
    unchanged = {"temperature": 1, "top_p": 1}
    return {**limit, **unchanged, "logprobs": True, "top_logprobs": top_logprobs}


def check_start(outcome: Reply | Failure, messages: Sequence[Message]) -> Reply | Rejection:
    """As `check`, where only a reply's start was asked for. It may be cut, or empty."""
    outcome = unless_aborted(outcome)
    if isinstance(outcome, Failure):
        kind, detail = faults.kind_of(outcome), faults.detail_of(outcome)
        is_refused = kind in ("bad_request", "setup", "auth")  # OpenAI may answer 403.
        return Rejection(
            "no_logprobs" if is_refused and wording.LOGPROBS.search(detail) else kind, detail
        )
    if proof := proof_of_cut(messages, outcome):
        return Rejection("prompt_cut", proof)
    is_answer = outcome.finish in ("stop", "length")
    return outcome if is_answer else Rejection(outcome.finish, outcome.text or "")


def _with_misplaced_answer(reply: Reply) -> Reply | Rejection:
    """A server's reasoning parser can take a whole reply for thinking, and leave no content.

    Thinking that doesn't end in JSON is no answer, whatever drafts of one it holds.
    """
    if (reply.text or "").strip() or not (thinking := (reply.reasoning or "").strip()):
        return reply
    if _ends_in_json(thinking.removesuffix("```").rstrip()):
        return replace(reply, text=thinking, reasoning=None)
    detail = "the reply was all reasoning, with no content; check the server's reasoning parser"
    return Rejection("invalid_reply", detail)


def _ends_in_json(text: str) -> bool:
    for opening in islice(_JSON_OPENING.finditer(text), _MOST_OPENINGS):
        with suppress(ValueError, RecursionError):
            json.loads(text[opening.start() :], strict=False)
            return True
    return False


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


def output_limit_named(endpoint: Endpoint, tokens: int) -> dict[str, int]:
    """Under the user's name for it, else the model's: OpenAI's newer ones reject `max_tokens`."""
    listed = table_entry(endpoint.model)
    is_newer = listed.get("litellm_provider") == "openai" and listed.get("supports_reasoning")
    usual = "max_completion_tokens" if is_newer else "max_tokens"
    return {next((name for name in OUTPUT_LIMITS if name in endpoint.params), usual): tokens}


def _is_models_own_end(reply: Reply, endpoint: Endpoint) -> bool:
    """Whether it refused in words, or ran into an output limit that the user set."""
    at_users_limit = reply.finish == "length" and any(n in endpoint.params for n in OUTPUT_LIMITS)
    return bool(reply.text) and (reply.finish == "refusal" or at_users_limit)


def _more_room(endpoint: Endpoint, cut: Reply) -> dict[str, int]:
    """Empty if the reply already had all the room that the model allows."""
    limit = output_limit(endpoint.params)
    had = limit or cut.usage.output_tokens
    wanted = 4 * limit if limit else max(2 * (had or len(cut.text or "")), _LEAST_EXTRA_ROOM)
    allowed = min(wanted, table_entry(endpoint.model).get("max_output_tokens") or wanted)
    return output_limit_named(endpoint, allowed) if allowed > had else {}
