"""`rubricjudge rank`"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rubricjudge.audit.ranking import leaderboard
from rubricjudge.cli.exits import Exit, leave, print_json, say
from rubricjudge.cli.flags.common import Encoding, Json, LabelsMap, Metric, parse_map
from rubricjudge.display.text import counted
from rubricjudge.formats.labels import load_labels
from rubricjudge.model.errors import InputError
from rubricjudge.model.label import Label
from rubricjudge.reports.saving import save_report, validate_destination
from rubricjudge.reports.terminal.leaderboard import print_conclusion, print_leaderboard


def rank(
    runs: Annotated[
        list[Path] | None,
        Argument(metavar="RUN...", help="A grades file for each run, or one that holds them all."),
    ] = None,
    *,
    by: Annotated[
        str | None,
        Option(
            metavar="FIELD",
            help="With one file, the key that tells its runs apart (default: model). "
            "With several, any other key is taken as --category.",
        ),
    ] = None,
    category: Annotated[
        str | None,
        Option(
            metavar="FIELD", help="Add a table by a metadata key, `group`, `tag` or `criterion`."
        ),
    ] = None,
    metric: Annotated[
        Metric | None, Option(help="The figure to rank on. Default: the headline one.")
    ] = None,
    labels: Annotated[
        list[str] | None,
        Option(
            metavar="FILE",
            help="Correct each run by its own labels. RUN=FILE says whose they are. Repeatable.",
        ),
    ] = None,
    labelled_set: Annotated[
        str | None,
        Option(
            "--set",
            metavar="NAME",
            help="Rank by labels alone: a public set such as realsumm, or a tasks file of yours.",
        ),
    ] = None,
    columns: LabelsMap = None,
    encoding: Encoding = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", "--html", metavar="FILE", help="Also write a .html page, or .md."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Rank runs on their shared tasks, with the range of ranks that the data allow."""
    paths, files = runs or [], [_whose(each) for each in labels or []]
    if columns and (labelled_set or not files):
        raise InputError("--map names the columns of --labels on grades files; remove it")
    if labelled_set and (files[1:] or any(run for run, _ in files)):
        raise InputError("a set's labels are one file; give --labels FILE once")
    validate_destination(output, [".html", ".md"], [*paths, *(path for _, path in files)])
    given: leaderboard.Labels | None = None
    if files:
        given = files[0][1] if labelled_set else _labels(files, parse_map(columns), encoding)
    board = leaderboard.rank(
        *paths,
        by=by,
        category=category,
        metric=metric.value if metric else None,
        labels=given,
        set=labelled_set,
        encoding=encoding,
    )
    if as_json:
        print_json(board.model_dump(mode="json"))
    else:
        print_leaderboard(board)
    for warning in board.warnings:
        say(warning, "warning")
    if not as_json:
        print_conclusion(board)
    if output:
        save_report(board, output, name=labelled_set or _named(paths))
        say(f"Wrote {output}.")
    if board.errors:
        why = "rubricjudge score on a run's file says why"
        say(f"{counted(board.errors, 'verdict')} failed; {why}", "incomplete")
    leave(Exit.INCOMPLETE if board.errors else Exit.DONE)


def _whose(argument: str) -> tuple[str | None, Path]:
    """A run's name and its labels, from `RUN=FILE` or `FILE`. Either part may hold a `=`."""
    if not Path(argument).exists():
        splits = [(argument[:at], argument[at + 1 :]) for at, c in enumerate(argument) if c == "="]
        for run, path in splits:
            if Path(path).is_file() or (run, path) == splits[-1]:
                return run or None, Path(path)
    return None, Path(argument)


def _labels(
    files: list[tuple[str | None, Path]], columns: dict[str, str], encoding: str | None
) -> list[Label]:
    return [
        replace(label, model=run) if run else label
        for run, path in files
        for label in load_labels(path, columns=columns, encoding=encoding)
    ]


def _named(paths: list[Path]) -> str:
    return paths[0].name if len(paths) == 1 else counted(len(paths), "file")
