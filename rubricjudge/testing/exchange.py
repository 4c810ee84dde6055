"""What the fake judge was asked, and what a script can have it answer."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from types import EllipsisType
from typing import Any, Literal

Wire = Literal["openai", "anthropic", "gemini"]


@dataclass(frozen=True, kw_only=True)
class FakeRequest:
    """One request to a `FakeJudge`, as it arrived.

    Attributes:
        number: Its position among the requests, from 1.
        wire: The provider's format that it is in: `openai`, `anthropic` or `gemini`.
        path: The URL's path and query.
        headers: The HTTP headers, whose names ignore case.
        raw: The body's bytes.
        body: The body, parsed as JSON.
        model: The model that was asked for.
        text: The text of all its messages.
        response: The text to be judged, if any.
        criteria: The criteria's texts, by id. In a call about one criterion, the id is "".
        levels: Each graded criterion's levels, worst first, by its id. A verdict-only prompt
            doesn't rank them, so there they are in the rubric's order.
    """

    number: int
    wire: Wire
    path: str
    headers: Mapping[str, str] = field(repr=False)
    raw: bytes = field(repr=False)
    body: dict[str, Any] = field(repr=False)
    model: str
    text: str = field(repr=False)
    response: str | None
    criteria: dict[str, str]
    levels: dict[str, list[str]]


@dataclass(frozen=True)
class FakeReply:
    """How a `FakeJudge`'s reply differs from the healthy one, which is `FakeReply()`.

    Attributes:
        text: What the model says, in place of the healthy answer. None is null content.
        finish_reason: `stop`, `length` or `content_filter`, translated for each provider.
        refusal: The model declines with these words.
        no_choices: Whether to leave out the message altogether.
        status: The HTTP status. Anything but 200 gives an error in the provider's format.
        error: That error's message.
        code: The provider's name for that error.
        headers: Headers to add, such as `{"Retry-After": "1"}`.
        body: A body to send as it is, in place of the provider's JSON.
        input_tokens: The input tokens to report. By default, one for every four characters.
        cached_tokens: How many of them to report as cached.
        output_tokens: The output tokens to report. By default, one for every four characters.
        usage: If False, no token counts are reported.
        delay: The seconds to wait first.
        drop: Whether to close the connection without answering.
        hang: Whether to keep the connection open and never answer.
        drip: Whether to send spaces for ever.
        top_tokens: For a request for log probabilities, the likeliest first tokens and their
            probabilities, such as `{"Yes": 0.6, "No": 0.4}`. With `{}` the reply has none. By
            default the healthy answer has 0.95, or any `text` has 1.

    Example:
        ```python
        from rubricjudge.testing import FakeJudge, FakeReply

        with FakeJudge(script=[FakeReply(refusal="I can't help with that.")]) as fake:
            grade = fake.judge().grade("Take 200 mg.", ["States the dose"])
        assert grade.passed is None and grade.verdicts[0].status == "error"
        ```
    """

    text: str | EllipsisType | None = ...
    _: KW_ONLY
    finish_reason: str = "stop"
    refusal: str | None = None
    no_choices: bool = False
    status: int = 200
    error: str | None = None
    code: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    body: str | bytes | None = None
    input_tokens: int | None = None
    cached_tokens: int = 0
    output_tokens: int | None = None
    usage: bool = True
    delay: float = 0.0
    drop: bool = False
    hang: bool = False
    drip: bool = False
    top_tokens: Mapping[str, float] | None = None
