"""Asking for JSON of a given shape.

On litellm's routes, instructor's client writes the schema, validates the reply and asks again.
Other transports go without it: importing it takes more CPU than a thousand direct calls, and a
third of the process's memory.
"""

import logging
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from functools import cache, lru_cache
from typing import Any, TypeVar

from pydantic import BaseModel

from rubricjudge.backends import faults
from rubricjudge.backends.calls import Failure, Reply, Unreadable
from rubricjudge.model.chat.parts import Message

T = TypeVar("T")
# Sends messages with a `response_format`, and returns litellm's completion.
Complete = Callable[[Sequence[Message], Any], Awaitable[Any]]

# Strongest first. The prompt describes the JSON in words too, so each of them works.
MODES = ("json_schema", "json_object", "none")

_log = logging.getLogger("rubricjudge")
# The reader for the call in progress. instructor's own way to reach a validator, `context=`,
# would also render the judged text as a Jinja template.
_reader: ContextVar[Callable[[str], object]] = ContextVar("reader")


class FormatFallback:
    """Remembers the strongest of `MODES` that a server hasn't rejected. `mode` is its index."""

    def __init__(self, model: str) -> None:
        self.mode = 0
        self._model = model

    def weaken(self, sent_mode: int, outcome: Reply | Failure) -> bool:
        """If `outcome` rejects the format that was sent, move to the next one and return True."""
        is_last = sent_mode + 1 == len(MODES)
        if is_last or not (isinstance(outcome, Failure) and faults.rejects_format(outcome)):
            return False
        if self.mode <= sent_mode:
            self.mode = sent_mode + 1
            message = "%s rejected the reply format %s; falling back to %s"
            _log.warning(message, self._model, MODES[sent_mode], MODES[self.mode])
        return True


def format_params(schema: type[BaseModel], mode: str, strict: Any = None) -> dict[str, Any]:
    """The `response_format` for a mode. `strict` is instructor's for `json_schema`, if any."""
    if mode == "json_schema":
        return {"response_format": strict or _strict_format(schema)}
    return {} if mode == "none" else {"response_format": {"type": mode}}


@lru_cache(maxsize=256)
def _strict_format(schema: type[BaseModel]) -> dict[str, Any]:
    named = {"name": schema.__name__, "strict": True, "schema": schema.model_json_schema()}
    return {"type": "json_schema", "json_schema": named}


@cache
def load_instructor() -> None:
    from instructor import Mode, from_litellm

    # Making a client imports the rest, which would otherwise hold up the event loop.
    from_litellm(print, mode=Mode.JSON_SCHEMA)
    # It logs every failed call as an error, which Python would print. We report those ourselves.
    logging.getLogger("instructor").addHandler(logging.NullHandler())


async def ask_through_instructor(
    complete: Complete,
    messages: Sequence[Message],
    schema: type[BaseModel],
    read: Callable[[str], T],
    reasks: int,
) -> T:
    """What `read` makes of a reply. instructor asks again when it raises `Unreadable`.

    Raises the last `Unreadable` when the re-asks are used up, or whatever `complete` raises.
    """
    from instructor import Mode, from_litellm
    from instructor.core import InstructorRetryException, ResponseParsingError

    async def create(*, messages: Sequence[Message], response_format: Any, **_: Any) -> Any:
        return await complete(messages, response_format)

    values: list[T] = []
    token = _reader.set(lambda text: values.append(read(text)))
    try:
        await from_litellm(create, mode=Mode.JSON_SCHEMA, async_client=True).create(
            messages=list(messages),  # type: ignore[arg-type]
            response_model=_validated_by_reader(schema),
            max_retries=reasks,
        )
        return values[-1]
    except InstructorRetryException as error:
        cause = error.__cause__ or error
    finally:
        _reader.reset(token)
    raise Unreadable(str(cause)) if isinstance(cause, ResponseParsingError) else cause


@lru_cache(maxsize=256)
def _validated_by_reader(schema: type[BaseModel]) -> type[BaseModel]:
    """The same schema, with the caller's reader in place of pydantic's JSON parser.

    pydantic would pay again for a sound verdict in a code fence, and would take the last of two
    contradictory ones.
    """
    from instructor.core import ResponseParsingError

    def model_validate_json(cls: type[BaseModel], /, text: str, **_: Any) -> BaseModel:
        try:
            _reader.get()(text)
        except Unreadable as error:
            raise ResponseParsingError(str(error)) from None
        return cls.model_construct()

    members = {
        "__module__": __name__,
        "__doc__": schema.__doc__,
        "model_validate_json": classmethod(model_validate_json),
    }
    return type(schema.__name__, (schema,), members)
