"""What a judge said about one criterion."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from rubricjudge.model.base import Frozen, Name, unwritten
from rubricjudge.model.errors import InputError

Status = Literal["met", "unmet", "undecided", "skipped", "error", "not_applicable"]

NOT_CACHED = "not_cached"  # The kind of fault for an answer that an offline run lacks.


class Fault(Frozen):
    """Why there is no verdict, or why a run stopped.

    Attributes:
        kind: A short name for the cause, such as `timeout` or `auth`. See docs/failures.md.
        message: What went wrong, and what to do about it.
        retryable: Whether running again, with nothing changed, may succeed.
    """

    kind: str
    message: str
    retryable: bool


class Evidence(Frozen):
    """A quote that the judge gave for a verdict, and where it was found.

    Attributes:
        quote: The quoted text.
        file: The name of the file that it is in, if it is in one.
        start: The offset of its first character in that text.
        end: The offset just past its last character, so that it is `text[start:end]`.
        passage: The index of the passage in the task's `context` that it is in. With neither this
            nor `file`, it is in the task's response.
    """

    quote: str
    file: str | None = None
    start: int
    end: int
    passage: int | None = unwritten(None)


class Step(Frozen):
    """One use of a tool by the judge, on the way to a verdict.

    Attributes:
        tool: The tool's name.
        arguments: What the tool was given.
        result: The start of what it returned.
    """

    tool: str
    arguments: dict[str, Any]
    result: str


class Verdict(Frozen):
    """What a judge decided about one criterion.

    Attributes:
        id: The criterion's id.
        status: `met` or `unmet`; `not_applicable` if the criterion's `when` doesn't hold; or, if
            the verdict is unknown, `undecided` (the votes didn't settle it),
            `skipped` (it wasn't asked) or `error` (the judge failed).
        value: 1 if it is met, below 1 if it is unmet, and otherwise None.
        level: With levels, the name of the level chosen.
        reason: The judge's own words.
        post_hoc: Whether the judge wrote `reason` after deciding, so that it may not be why.
        evidence: The judge's quotes from the response, its files or the context.
        probability: The judge's probability that the criterion is met, if it gives one.
        judge: Where there are several judges, the model that gave this verdict.
        votes: The verdicts that this one was made from, such as a panel's.
        steps: The judge's uses of tools, if it judged files.
        error: The fault behind an `error` status.
        condition: For a criterion with `when`, the verdict on whether that holds.
        level_probabilities: With levels, the model's probability of each level, before
            any calibration, if it gives them.
    """

    id: Name
    status: Status
    value: float | None = Field(default=None, ge=0, le=1)
    level: str | None = None
    reason: str | None = None
    post_hoc: bool = False
    evidence: list[Evidence] = Field(default_factory=list)
    probability: float | None = Field(default=None, ge=0, le=1)
    judge: str | None = None
    votes: "list[Verdict] | None" = None
    steps: list[Step] | None = None
    error: Fault | None = None
    condition: "Verdict | None" = unwritten(None)
    level_probabilities: dict[str, Annotated[float, Field(ge=0, le=1)]] | None = unwritten(None)

    @classmethod
    def of_value(cls, id: str, value: float, **details: Any) -> "Verdict":
        return cls(id=id, status="met" if value == 1 else "unmet", value=value, **details)

    @classmethod
    def of_fault(cls, id: str, fault: Fault) -> "Verdict":
        return cls(id=id, status="error", error=fault)

    @model_validator(mode="after")
    def _value_fits_status(self) -> "Verdict":
        implied = None if self.value is None else "met" if self.value == 1 else "unmet"
        if implied != (self.status if self.status in ("met", "unmet") else None):
            raise InputError(f"verdict {self.id!r} is {self.status} but has value {self.value}")
        return self


def is_cache_miss(verdict: Verdict) -> bool:
    return verdict.error is not None and verdict.error.kind == NOT_CACHED
