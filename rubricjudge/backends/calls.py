"""What passes between a backend and its callers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

from pydantic import BaseModel

from rubricjudge.model.task import Message
from rubricjudge.model.usage import Price, Usage, add_dollars
from rubricjudge.model.verdict import Fault

T = TypeVar("T")


@dataclass(frozen=True)
class Endpoint:
    """A model and how to call it. `params` go into every request, such as `reasoning_effort`."""

    model: str
    base_url: str | None = field(default=None, repr=False)
    api_key: str | None = field(default=None, repr=False)
    backend: str | None = None
    params: Mapping[str, Any] = field(default_factory=dict)
    concurrency: int = 16
    timeout: float = 300.0
    retries: int = 6
    retry_delay: float = 0.5
    requests_per_minute: float | None = None
    tokens_per_minute: float | None = None
    price: Price | None = None

    @property
    def is_direct(self) -> bool:
        """Whether this is an OpenAI-compatible server, rather than a litellm route."""
        return bool(self.base_url) and self.backend != "litellm"


@dataclass(frozen=True)
class Request:
    """`schema` is the shape that the reply is asked to have; None asks for free text.

    With `as_given`, a refusal or a reply cut at the user's own limit is an answer like any other:
    that is what a model under test said. `cache_points` are places in the last message's text
    up to which other requests are the same.
    """

    messages: Sequence[Message]
    schema: type[BaseModel] | None = None
    as_given: bool = False
    cache_points: tuple[int, ...] = ()


class Question(NamedTuple):
    """For a local model: a chat that ends with the user, and words that a reply may start with."""

    turns: Sequence[str]
    words: Sequence[str]


@dataclass(frozen=True)
class Answer(Generic[T]):
    """A reply that was read, and the usage of every completion on the way to it."""

    value: T
    usage: Usage


class Unreadable(ValueError):
    """Raised by a reader to have the model asked again. The model is shown the message."""


class CallFailed(Exception):
    """A request that gave no answer, with the usage of the completions that were paid for."""

    def __init__(self, fault: Fault, usage: Usage | None = None) -> None:
        super().__init__(fault.message)
        self.fault = fault
        self.usage = usage or Usage()


class Ledger:
    """One run's spending, and the fault that ended it, after which no request is sent."""

    def __init__(self) -> None:
        self.spent = Usage()
        self.answered = self.failed = 0  # requests, after their retries
        self.recalled = 0  # answers that came from the cache
        self.recalled_cost: float | None = 0.0  # what those had cost; None if any is unknown
        self.stopped: Fault | None = None

    def record(self, usage: Usage) -> None:
        self.spent += usage

    def recall(self, usage: Usage) -> None:
        self.recalled += 1
        self.recalled_cost = add_dollars(self.recalled_cost, usage.cost)

    def stop(self, fault: Fault) -> None:
        self.stopped = self.stopped or fault
