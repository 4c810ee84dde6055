"""`rubricjudge report`"""

from enum import Enum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from rubricjudge.cli.exits import say
from rubricjudge.cli.flags.common import (
    GateMetric,
    GradesBy,
    MeanOf,
    Passing,
    ShownGates,
    validate_metric_has_a_gate,
)
from rubricjudge.cli.flags.settings import from_settings
from rubricjudge.formats.export import export_grades, is_table
from rubricjudge.formats.grades import iter_grades_file
from rubricjudge.model.errors import InputError
from rubricjudge.reports.saving import format_of, save_report, taken_by, validate_taken
from rubricjudge.reports.stored import summary_fields
from rubricjudge.runs.output import validate_not_an_input
from rubricjudge.scoring.rules import rescore


class Per(str, Enum):
    task = "task"
    verdict = "verdict"


def report(
    context: Context,
    source: Annotated[
        Path,
        Argument(
            metavar="GRADES",
            help="A grades file; audit's, compare's or rank's --json; or a ladder's or world's "
            "folder.",
        ),
    ],
    output: Annotated[
        Path,
        Option(
            "-o",
            "--output",
            metavar="FILE",
            help="A .html page, .md for a pull request, .xml for JUnit, or a .csv or .parquet "
            "table.",
        ),
    ] = Path("report.html"),
    *,
    by: GradesBy = None,
    mean_of: MeanOf = None,
    passing: Passing = None,
    fail_under: ShownGates = None,
    metric: GateMetric = None,
    per: Annotated[Per | None, Option(help="What a table's row is. Default: task.")] = None,
) -> None:
    """Write what is behind the figures as a page, Markdown or JUnit XML, or export a table."""
    validate_not_an_input(output, source)
    if not (is_table(output) or format_of(output)):
        raise InputError(
            f"can't tell what to write to {output}; end it in .html, .md, .xml, .csv or .parquet"
        )
    given: dict[str, Any] = {
        "by": by,
        "mean_of": mean_of and mean_of.value,
        "passing": passing,
        "fail_under": fail_under or None,
        "metric": metric and metric.value,
    }
    # A project's settings come with every report, so those that this one can't use are no error.
    taken = taken_by(output, of_grades=not (source.is_dir() or summary_fields(source)))
    unused = from_settings(context).difference(taken)
    asked = {key: value for key, value in given.items() if key not in unused}
    validate_metric_has_a_gate(asked.get("metric"), fail_under)
    if is_table(output):
        validate_taken(asked, output, of_grades=True)
        _export(source, output, per or Per.task)
    elif per:
        raise InputError("--per is for tables; end -o in .csv or .parquet, or remove it")
    else:
        save_report(source, output, **asked)
    say(f"Wrote {output}.")


def _export(source: Path, output: Path, per: Per) -> None:
    if source.is_dir():
        source /= "grades.jsonl"
    elif summary_fields(source):
        raise InputError(f"{source} is a summary, and a table is of grades; give a grades file")
    export_grades(map(rescore, iter_grades_file(source)), output, per=per.value)
