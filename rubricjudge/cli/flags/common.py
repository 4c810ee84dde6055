"""Flags that several commands share."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

from rubricjudge.backends.cache import CacheChoice
from rubricjudge.cli.exits import show_log
from rubricjudge.model.errors import InputError
from rubricjudge.scoring.gates import threshold_of


def _option(panel: str) -> Callable[..., Any]:
    return lambda *names, **more: Option(*names, rich_help_panel=panel, show_default=False, **more)


judge_option, calls_option, _cache, _result = map(_option, ("Judge", "Calls", "Cache", "Result"))


def _one_number(given: str) -> float:
    if ":" in str(given):
        raise BadParameter("give one number; only grade and score aim a gate at a tag or criterion")
    try:
        return threshold_of(given)
    except InputError as error:
        raise BadParameter(str(error)) from None


class Metric(str, Enum):
    pass_rate = "pass_rate"
    score = "score"


class Unit(str, Enum):
    tasks = "tasks"
    groups = "groups"
    criteria = "criteria"


Map = Annotated[
    list[str] | None,
    Option(
        "--map",
        metavar="FIELD=COLUMN",
        show_default=False,
        help="Where a field is, e.g. response=result.text, or a word's value, e.g. "
        "weight:High=3. Repeatable.",
    ),
]
LabelsMap = Annotated[
    list[str] | None,
    Option(
        "--map",
        metavar="FIELD=COLUMN",
        show_default=False,
        help="Where a field of --labels is, e.g. label=decision. Repeatable.",
    ),
]
Encoding = Annotated[
    str | None,
    Option(
        "--encoding",
        metavar="NAME",
        show_default=False,
        help="Of input files that aren't UTF-8, e.g. cp1250. Default: guessed, with a warning.",
    ),
]
Verbose = Annotated[
    bool,
    Option(
        "--verbose",
        "-v",
        callback=show_log,
        is_eager=True,
        help="Show retries, fallbacks, cache hits and pacing.",
    ),
]
Json = Annotated[bool, _result("--json", help="Print the result as JSON.")]
By = Annotated[
    str | None, _result(metavar="FIELD", help="Group by a metadata key, `group`, `id` or `tag`.")
]
GradesBy = Annotated[
    str | None,
    _result(metavar="FIELD", help="Group by a metadata key, `group`, `id`, `tag` or `criterion`."),
]
MeanOf = Annotated[
    Unit | None, _result(help="What counts equally: tasks, --by's groups, or pooled criteria.")
]
Passing = Annotated[
    str | None,
    _result(metavar="pass@K", help="Over each id's samples: pass@3, pass^3 or pass@all."),
]
FailUnder = Annotated[
    float | None, _result(metavar="X", parser=_one_number, help="Exit 1 if the figure is below X.")
]
Gates = Annotated[
    list[str] | None,
    _result(
        metavar="GATE",
        help="Exit 1 if a figure is below this: 0.8, tag:NAME=0.99 or criterion:ID=1. Repeatable.",
    ),
]
ShownGates = Annotated[
    list[str] | None,
    _result(
        metavar="GATE",
        help="Show this gate first in a .md report, as `score` would test it. Still exits 0.",
    ),
]
GateMetric = Annotated[
    Metric | None, _result(help="The figure for --fail-under. Default: the headline one.")
]
Model = Annotated[
    str | None,
    judge_option(
        "--model",
        metavar="M",
        help="A litellm model, a name that --base-url knows, or local:NAME_OR_FOLDER. "
        "Default: the preset's, RUBRICJUDGE_MODEL, or the embedded judge.",
    ),
]
BaseUrl = Annotated[
    str | None,
    judge_option(metavar="URL", help="An OpenAI-compatible server; or its replicas, with commas."),
]
ApiKey = Annotated[
    str | None, judge_option(metavar="KEY", help="Default: the provider's environment variable.")
]
ReasoningEffort = Annotated[
    str | None, judge_option(metavar="E", help="Such as low or high; `default` sends none.")
]
Concurrency = Annotated[
    int | None, calls_option(min=1, metavar="N", help="Requests in flight to a model. Default: 16.")
]
Batch = Annotated[
    bool,
    calls_option("--batch", help="Use OpenAI's or Anthropic's batch API: half price, up to a day."),
]
DryRun = Annotated[
    bool, calls_option("--dry-run", help="Check the input and estimate the cost, with no call.")
]
ShowRequest = Annotated[
    bool, calls_option("--show-request", help="With --dry-run, print the first request too.")
]
CacheDir = Annotated[
    Path | None, _cache(metavar="DIR", help="Default: RUBRICJUDGE_CACHE_DIR, or your user cache.")
]


@dataclass(frozen=True)
class CacheFlags:
    cache_dir: CacheDir = None
    no_cache: Annotated[bool, _cache("--no-cache", help="Neither read nor store answers.")] = False

    @property
    def choice(self) -> CacheChoice:
        if self.cache_dir and self.no_cache:
            raise InputError("--cache-dir and --no-cache contradict each other; keep one")
        return self.cache_dir or not self.no_cache


@dataclass(frozen=True)
class DryRunFlags:
    dry_run: DryRun = False
    show_request: ShowRequest = False

    def __post_init__(self) -> None:
        if self.show_request and not self.dry_run:
            raise InputError(
                "--show-request goes with --dry-run; after a run, rubricjudge show prints requests"
            )


def validate_metric_has_a_gate(metric: str | None, fail_under: list[str] | None) -> None:
    if metric and not fail_under:
        raise InputError("--metric chooses the figure for --fail-under; give that too")


def parse_map(assignments: list[str] | None) -> dict[str, str]:
    columns: dict[str, str] = {}
    for assignment in assignments or []:
        field, equals, column = assignment.partition("=")
        if not equals:
            raise InputError("--map takes FIELD=COLUMN, such as response=output")
        if field.strip() == "ignore":
            columns["ignore"] = ",".join(filter(None, (columns.get("ignore"), column)))
        elif columns.setdefault(field.strip(), column) != column:
            raise InputError(f"--map gives {field!r} two columns; keep one")
    return columns
