"""What passes between the client, its callers and its transports."""

from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from pydantic import BaseModel

from rubricjudge.model.chat.parts import Message
from rubricjudge.model.usage import Price, Usage
from rubricjudge.model.verdict import Fault

T = TypeVar("T")

ChatFunction = Callable[[list[Message]], str | Awaitable[str | None] | None]
Finish = Literal["stop", "length", "refusal", "content_filter", "aborted"]
Cause = Literal[
    "http",
    "timeout",
    "connection",
    "unreachable",
    "tls",
    "proxy",
    "web_page",
    "server",
    "setup",
    "auth",
    "exception",
    "bad_function",
]

# Providers' finish reasons in our words. Any other one means that the reply is whole.
FINISHES: dict[str, Finish] = {
    "length": "length",
    "model_length": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refusal",
    "content_filter": "content_filter",
    "error": "aborted",
    "abort": "aborted",
    "insufficient_system_resource": "aborted",
    "malformed_function_call": "aborted",
}
UNMETERED = Usage(calls=1, unmetered_calls=1, cost=None, prefix_savings=None)


@dataclass(frozen=True)
class Endpoint:
    """A model and how to call it. A field with the name of a judge's option gets its value.

    `params` go into every request. With `function`, `model` is the name that the user gave it.
    `replicas` are the addresses of all its servers, if there are several. `base_url` is the first.
    An `offline` endpoint is never called.
    """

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
    function: ChatFunction | None = field(default=None, repr=False)
    replicas: tuple[str, ...] = field(default=(), repr=False)
    offline: bool = False

    @property
    def is_direct(self) -> bool:
        """Whether this is an OpenAI-compatible server, which we call without litellm."""
        return bool(self.base_url) and self.backend != "litellm"

    @property
    def uses_litellm(self) -> bool:
        return self.function is None and not self.is_direct


@dataclass(frozen=True)
class Request:
    """Messages to send, and what to expect back.

    `schema` is the JSON shape that the reply should have; None asks for free text.
    `as_given` is for a model under test: its refusal, or a reply cut at the user's own token
    limit, is then an answer and no fault. `tools` are on offer, in OpenAI's format.

    `cache_points` are offsets in all the messages' text, joined, where a prefix that other
    requests share ends. Requests with one `prefix_key` should go to one machine.

    With `max_tokens`, only the reply's start is wanted, so one that is cut there is no fault.
    `top_logprobs` asks for so many of the likeliest first tokens.
    """

    messages: Sequence[Message]
    schema: type[BaseModel] | None = None
    as_given: bool = False
    cache_points: tuple[int, ...] = ()
    tools: Sequence[Mapping[str, Any]] = ()
    prefix_key: str | None = None
    max_tokens: int | None = None
    top_logprobs: int = 0


class Question(NamedTuple):
    """A chat that ends with the user, and words that a reply may start with.

    With `layer`, a local model's hidden state after that layer is wanted, in place of an answer.
    The rest is for a server: `task` is as for `Client.ask`, and the others as in a `Request`.
    """

    turns: Sequence[str]
    words: Sequence[str]
    layer: int | None = None
    task: Hashable = None
    cache_points: tuple[int, ...] = ()
    prefix_key: str | None = None


class Reading(NamedTuple):
    """The probability of each of a question's words, and a local model's hidden states by layer.

    A model that was stopped at a middle layer gives no `chances`.
    """

    chances: Sequence[float]
    states: Mapping[int, Sequence[float]] = {}


@dataclass(frozen=True)
class Reply:
    """A completion that was paid for. `text` is None for null content or no choices.

    `completion` is litellm's own object, on its routes, where instructor needs it. `model` is the
    version that the server says answered, and `reasoning` is thinking that it sent apart.
    `window` is the size of its context in tokens, for a server that cuts prompts to fit.
    `logprobs` are the likeliest first tokens, each with its log probability, if they were given.
    """

    text: str | None
    finish: Finish
    usage: Usage
    completion: Any = field(default=None, repr=False, compare=False)
    tool_calls: Sequence[Any] = ()
    model: str | None = None
    reasoning: str | None = None
    window: int | None = None
    logprobs: Sequence[tuple[str, float]] = ()


@dataclass(frozen=True)
class Exchange:
    """A request as it was sent, and the completion that it got. `params` may hold a key."""

    messages: Sequence[Message]
    params: Mapping[str, Any] = field(repr=False)
    reply: Reply


@dataclass(frozen=True)
class SentRequest:
    """A request as it was sent, with no completion. `params` may hold a key."""

    messages: Sequence[Message]
    params: Mapping[str, Any] = field(repr=False)


@dataclass(frozen=True)
class Failure:
    """A request that gave no completion. `body` is the error's text, and may hold a key.

    `cause` is `http` for an answer with an error `status`, and `web_page` for HTML with none. It
    is `unreachable`, `tls` or `proxy` if no connection was made, `connection` if one broke,
    `server` if it abandoned its reply, and `setup` or `auth` if the request couldn't be put
    together. A user's function fails with `exception`, or with `bad_function` if calling it again
    can't help. `server` names the replica that failed, if there are several.
    """

    cause: Cause
    body: str = field(default="", repr=False)
    status: int = 0
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    server: str = ""


@dataclass(frozen=True)
class Answer(Generic[T]):
    """What was read from a reply, and every completion that it took to get it, with their usage."""

    value: T
    usage: Usage
    tool_calls: Sequence[Any] = ()
    exchanges: Sequence[Exchange] = ()


class Unreadable(ValueError):
    """Raised by a reader to have the model asked again. The model is shown the message."""


class CallFailed(Exception):
    """A request that gave no answer, with the completions that were paid for and their usage."""

    def __init__(
        self, fault: Fault, usage: Usage | None = None, exchanges: Sequence[Exchange] = ()
    ) -> None:
        super().__init__(fault.message)
        self.fault = fault
        self.usage = usage or Usage()
        self.exchanges = exchanges
        self.unanswered: SentRequest | None = None  # the last request, if it got no completion

    @property
    def all_sent(self) -> list[Exchange | SentRequest]:
        return [*self.exchanges, *([self.unanswered] if self.unanswered else [])]
