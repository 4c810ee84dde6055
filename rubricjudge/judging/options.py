"""A judge's less common settings. Each is declared here, once.

The field's name is its key in a judge file and in `Judge(options=...)`. Its description is its
help. A `Flag` gives it a command-line flag, and a `Scope` says what it means on a panel or cascade.
"""

from dataclasses import dataclass
from enum import Enum, auto
from inspect import cleandoc
from pathlib import Path
from textwrap import fill
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from rubricjudge.judging.fit import Fit
from rubricjudge.judging.probe import Probe
from rubricjudge.judging.prompting.examples import Example
from rubricjudge.judging.prompting.lessons import Lesson
from rubricjudge.model.base import Frozen, located, validate_keys
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Scoring
from rubricjudge.model.usage import Price
from rubricjudge.scoring.votes import Vote


@dataclass(frozen=True)
class Flag:
    """`panel` is its heading in `--help`. `name` defaults to the option's, with hyphens."""

    panel: Literal["Judge", "Calls", "Tasks with files"]
    metavar: str | None = None
    name: str | None = None


class Scope(Enum):
    """An option with no scope belongs to one model, and is refused on a panel or cascade."""

    TASK = auto()  # How a task is shown or scored, so all the members must agree on it.
    GROUP = auto()  # The group has its own value, and each member may have another.


class Options(Frozen):
    """What `Judge(options=...)` takes, as this class or as a dict. What is set overrides a preset.

    Raises:
        InputError: If a name is unknown, or a value isn't allowed.
    """

    judge_prompt: Annotated[Path | None, Flag("Judge", "FILE")] = Field(
        default=None, description="Your template, or a benchmark's official prompt."
    )
    show_prompt: Annotated[bool, Scope.TASK] = Field(
        default=True, description="Show the judge the task's prompt."
    )
    conversation: Annotated[bool, Flag("Judge"), Scope.TASK] = Field(
        default=False, description="Judge the whole conversation, in place of its last answer."
    )
    show_weights: bool = Field(default=False, description="Show the judge each criterion's weight.")
    params: Annotated[dict[str, Any], Flag("Judge", "NAME=VALUE", "--param")] = Field(
        default_factory=dict,
        repr=False,
        description="Send with every request, e.g. temperature=0. A null drops a preset's value.",
    )
    verdict_only: Annotated[bool, Flag("Judge")] = Field(
        default=False, description="Ask a server for one token, and read its probability."
    )
    explain: Annotated[bool, Flag("Judge")] = Field(
        default=False, description="Have an embedded or verdict-only judge add a reason."
    )
    backend: Annotated[Literal["litellm"] | None, Flag("Judge")] = Field(
        default=None, description="With a base URL, read the model's name as a litellm route."
    )
    timeout: Annotated[float, Flag("Calls", "S")] = Field(
        default=300.0, gt=0, description="Seconds that a request may take."
    )
    retries: Annotated[int, Flag("Calls", "N")] = Field(
        default=6, ge=0, description="Retries after a temporary fault."
    )
    stop_early: Annotated[bool, Flag("Calls"), Scope.TASK] = Field(
        default=False, description="Skip a task's other criteria once it has failed."
    )
    offline: Annotated[bool, Flag("Calls"), Scope.GROUP] = Field(
        default=False, description="Use the cache alone. An answer that it lacks is an error."
    )
    samples: Annotated[int, Flag("Judge", "N")] = Field(
        default=1, ge=1, description="Ask this many times, and let the answers vote."
    )
    vote: Annotated[Vote, Flag("Judge"), Scope.GROUP] = Field(
        default="majority", description="How votes are counted: unanimous needs every vote met."
    )
    requests_per_minute: Annotated[float | None, Flag("Calls", "N", "--rpm")] = Field(
        default=None, gt=0, description="At most this many requests a minute."
    )
    tokens_per_minute: Annotated[float | None, Flag("Calls", "N", "--tpm")] = Field(
        default=None, gt=0, description="At most this many tokens a minute."
    )
    max_cost: Annotated[float | None, Flag("Calls", "USD"), Scope.GROUP] = Field(
        default=None, gt=0, description="Stop the run before spending more US dollars than this."
    )
    price: Annotated[Price | None, Flag("Calls", "IN,OUT[,CACHED]")] = Field(
        default=None, description="Dollars a million tokens, in place of the list price."
    )
    examples: Annotated[tuple[Example, ...], Scope.TASK] = Field(
        default=(), description="Worked examples: each a criterion, response, verdict and reason."
    )
    lessons: Annotated[dict[str, Lesson], Scope.TASK] = Field(
        default_factory=dict, description="Notes and examples for single criteria, by their text."
    )
    fit: Annotated[Fit | None, Scope.GROUP] = Field(
        default=None, description="A threshold and calibration for probabilities, from `fit_judge`."
    )
    probe: Probe | None = Field(
        default=None, description="Weights that read the embedded judge's verdicts, from `align`."
    )
    inline_chars: Annotated[int, Flag("Tasks with files", "N"), Scope.TASK] = Field(
        default=24_000, ge=0, description="Past this many characters, tools read a task's files."
    )
    max_steps: Annotated[int, Flag("Tasks with files", "N"), Scope.TASK] = Field(
        default=20, ge=1, description="Uses of tools that one criterion may take."
    )
    max_agent_tokens: Annotated[int, Flag("Tasks with files", "N"), Scope.TASK] = Field(
        default=500_000, ge=1, description="Tokens that one criterion may take, with tools."
    )
    scoring: Annotated[Scoring, Scope.TASK] = Field(
        default_factory=Scoring, description="How verdicts become figures."
    )

    def __init__(self, **fields: Any) -> None:
        with located("options"):
            validate_keys(fields, type(self).model_fields)
            super().__init__(**fields)

    @field_validator("params")
    @classmethod
    def _objects_where_needed(cls, params: dict[str, Any]) -> dict[str, Any]:
        for name in ("extra_headers", "extra_body"):
            if not isinstance(params.get(name) or {}, dict):
                raise InputError(f'{name} should be an object, as in {{"name": "value"}}')
        return params

    def over(self, defaults: "Options") -> "Options":
        """These options where they were set, else the defaults."""
        chosen = {name: getattr(self, name) for name in self.model_fields_set}
        if "params" in chosen:
            chosen["params"] = {**defaults.params, **self.params}
        if "scoring" in chosen:
            rule = self.scoring.model_dump(exclude_unset=True)
            chosen["scoring"] = defaults.scoring.model_copy(update=rule)
        return defaults.model_copy(update=chosen)


def in_scope(*scopes: Scope) -> set[str]:
    """The names of the options that have one of these scopes."""
    fields = Options.model_fields.items()
    return {name for name, field in fields if any(scope in field.metadata for scope in scopes)}


# Python 3.13 and later take the indentation off a docstring, so it is taken off on all.
Options.__doc__ = f"{cleandoc(Options.__doc__ or '')}\n\nAttributes:\n" + "\n".join(
    fill(f"{name}: {field.description}", 96, initial_indent=" " * 4, subsequent_indent=" " * 8)
    for name, field in Options.model_fields.items()
)
