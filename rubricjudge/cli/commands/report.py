"""`rubricjudge report`"""

from enum import Enum
from pathlib import Path
from typing import Annotated, Any, TypeVar

from typer import Argument, Option

from rubricjudge.cli.exits import say
from rubricjudge.formats.grades import iter_grades_file, load_grades
from rubricjudge.formats.readers.records import read_records
from rubricjudge.formats.writing import replacing
from rubricjudge.model.base import Frozen, located, validate_format
from rubricjudge.model.errors import InputError
from rubricjudge.runs.output import validate_not_an_input
from rubricjudge.scoring.rules import rescore

Model = TypeVar("Model", bound=Frozen)

_PAGES, _TABLES = (".html", ".htm"), (".csv", ".parquet")
# A field that only one kind of summary has.
_MARKS = ("humans", "swaps", "climbs", "arms", "matched_by")


class Per(str, Enum):
    task = "task"
    verdict = "verdict"


def report(
    source: Annotated[
        Path,
        Argument(
            metavar="GRADES",
            help="A grades file, audit's or rank's --json, or a ladder's or world's folder.",
        ),
    ],
    output: Annotated[
        Path,
        Option("-o", "--output", metavar="FILE", help="A .html page, or a .csv or .parquet table."),
    ] = Path("report.html"),
    by: Annotated[
        str | None, Option(metavar="FIELD", help="Plot by a metadata key, group, id or tag.")
    ] = None,
    per: Annotated[Per | None, Option(help="What a table's row is. Default: task.")] = None,
) -> None:
    """Write a page that shows what is behind the figures, or export grades as a table."""
    suffix = output.suffix.lower()
    validate_not_an_input(output, source)
    if suffix not in _PAGES + _TABLES:
        raise InputError(f"can't tell what to write to {output}; end it in .html, .csv or .parquet")
    if suffix in _TABLES:
        if by is not None:
            raise InputError("--by groups a page's plot; a table has every field, so remove it")
        _export(source, output, per or Per.task)
    else:
        if per:
            raise InputError("--per is for tables; end -o in .csv or .parquet, or remove it")
        page = _page(source, by)
        with replacing(output) as file:
            file.write(page)
    say(f"Wrote {output}.")


def _export(source: Path, output: Path, per: Per) -> None:
    from rubricjudge.formats.export import export_grades

    if source.is_dir():
        source /= "grades.jsonl"
    elif _summary(source):
        raise InputError(f"{source} is a summary, and a table is of grades; give a grades file")
    export_grades(map(rescore, iter_grades_file(source)), output, per=per.value)


def _page(source: Path, by: str | None) -> bytes:
    path = source / "summary.json" if source.is_dir() else source
    if path != source and not path.is_file():
        raise InputError(f"{source} has no summary.json; give a grades file, or a run's folder")
    fields = _summary(path)
    if not fields:
        from rubricjudge.reports.html.grades import grades_page

        return grades_page([*map(rescore, iter_grades_file(path))], source.name, by)
    if by is not None:
        raise InputError(f"--by groups grades, and {path} is a summary; remove it")
    with located(str(path)):
        return _summary_page(fields, source)


def _summary_page(fields: dict[str, Any], source: Path) -> bytes:
    name = source.resolve().name
    if "humans" in fields:
        from rubricjudge.audit.report import Audit
        from rubricjudge.reports.html.audit import audit_page

        return audit_page(_read(Audit, fields), name, fields.get("set"))
    if "swaps" in fields:
        from rubricjudge.audit.swap.report import SwapAudit
        from rubricjudge.reports.html.swap import swap_page

        return swap_page(_read(SwapAudit, fields))
    if "matched_by" in fields:
        from rubricjudge.reports.html.leaderboard import leaderboard_page
        from rubricjudge.scoring.comparison.ranking.results import Leaderboard

        return leaderboard_page(_read(Leaderboard, fields), name)
    if "climbs" in fields:
        from rubricjudge.reports.html.ladder import ladder_page
        from rubricjudge.sequences.ladders.summary import LadderSummary

        attempts = source / "grades.jsonl"
        grades = load_grades(attempts) if attempts.is_file() and attempts.stat().st_size else []
        return ladder_page(_read(LadderSummary, fields), name, grades)
    from rubricjudge.reports.html.world import world_page
    from rubricjudge.sequences.worlds.results import WorldSummary

    return world_page(_read(WorldSummary, fields), name)


def _summary(path: Path) -> dict[str, Any]:
    """The fields of an audit, a leaderboard, a ladder or a world; none for anything else."""
    # A pipe can be read only once, so it is taken for grades.
    first = next(read_records(path), None) if path.is_file() else None
    fields = first.data if first and not first.tabular and isinstance(first.data, dict) else {}
    return fields if any(mark in fields for mark in _MARKS) else {}


def _read(model: type[Model], fields: dict[str, Any]) -> Model:
    """`--json` adds fields about the run, which the model doesn't have."""
    validate_format("summary", fields.get("format", 1), 1)
    return model.model_validate({key: fields[key] for key in model.model_fields if key in fields})
