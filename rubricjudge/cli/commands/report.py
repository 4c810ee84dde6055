"""`rubricjudge report`"""

from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rubricjudge.cli.exits import say
from rubricjudge.formats.export import export_grades, is_table
from rubricjudge.formats.grades import iter_grades_file
from rubricjudge.model.errors import InputError
from rubricjudge.reports.saving import format_of, save_report
from rubricjudge.reports.stored import summary_fields
from rubricjudge.runs.output import validate_not_an_input
from rubricjudge.scoring.rules import rescore


class Per(str, Enum):
    task = "task"
    verdict = "verdict"


def report(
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
    by: Annotated[
        str | None,
        Option(metavar="FIELD", help="Group by a metadata key, group, id, tag or criterion."),
    ] = None,
    per: Annotated[Per | None, Option(help="What a table's row is. Default: task.")] = None,
) -> None:
    """Write what is behind the figures as a page, Markdown or JUnit XML, or export a table."""
    validate_not_an_input(output, source)
    if is_table(output):
        if by is not None:
            raise InputError("--by groups a page's plot; a table has every field, so remove it")
        _export(source, output, per or Per.task)
    elif not format_of(output):
        raise InputError(
            f"can't tell what to write to {output}; end it in .html, .md, .xml, .csv or .parquet"
        )
    elif per:
        raise InputError("--per is for tables; end -o in .csv or .parquet, or remove it")
    else:
        save_report(source, output, by=by)
    say(f"Wrote {output}.")


def _export(source: Path, output: Path, per: Per) -> None:
    if source.is_dir():
        source /= "grades.jsonl"
    elif summary_fields(source):
        raise InputError(f"{source} is a summary, and a table is of grades; give a grades file")
    export_grades(map(rescore, iter_grades_file(source)), output, per=per.value)
