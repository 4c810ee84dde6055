"""What `rubric draft` and `rubric check` share: labels in, and a report and a file out."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from rubricjudge.audit.tables.cells import Block
from rubricjudge.cli.exits import print_json, say
from rubricjudge.cli.flags.common import parse_map
from rubricjudge.cli.flags.tasks import TaskFlags
from rubricjudge.cli.results import run_fields
from rubricjudge.cli.rounds import (
    keeping_earlier,
)
from rubricjudge.formats.labels import load_labels
from rubricjudge.formats.layouts.columns import Columns, field_of, only
from rubricjudge.formats.writing import encode_line
from rubricjudge.model.errors import InputError
from rubricjudge.model.label import Label
from rubricjudge.model.task import Task
from rubricjudge.reports.terminal.audit import print_blocks
from rubricjudge.rubrics.checking import results as checked
from rubricjudge.rubrics.drafting import results as drafted
from rubricjudge.rubrics.ratings import FEEDBACK_TITLES, ratings_in
from rubricjudge.runs.budgeted import Grading
from rubricjudge.runs.output import validate_not_an_input

Result = drafted.Draft | drafted.TaskDrafts | checked.RubricCheck
Writer = Annotated[
    str | None,
    Option(
        metavar="M|FILE.json",
        rich_help_panel="Judge",
        help="The chat model that writes. Default: the judge's.",
    ),
]
# `--map` serves the tasks and the labels at once. These fields are the labels'.
OF_LABELS = ("label", "reason", "rater", "task_id", "model")


def split_map(source: TaskFlags) -> tuple[Columns, TaskFlags]:
    """The labels' part of `--map`, and flags for the tasks, under which feedback is expected."""
    columns = parse_map(source.columns)
    of_labels = only(columns, OF_LABELS)
    rest = [f"{key}={value}" for key, value in columns.items() if field_of(key) not in OF_LABELS]
    feedback = [*FEEDBACK_TITLES, *(str(each).partition(".")[0] for each in of_labels.values())]
    of_tasks = replace(source, columns=[*rest, f"ignore={','.join(feedback)}"])
    return of_labels | only(columns, ["ignore"]), of_tasks


def read_labels(
    path: Path | None, tasks: Sequence[Task], columns: Columns, source: TaskFlags
) -> list[Label]:
    if path is None:
        return ratings_in(tasks, columns)
    return load_labels(path, columns=columns, encoding=source.encoding)


def validate_output_path(output: Path | None, inputs: Iterable[Path | None]) -> None:
    if output and output.is_dir():
        raise InputError(f"the output {output} is a folder; name a file in it")
    for source in inputs if output else ():
        validate_not_an_input(output or Path(), source)


def report(
    found: Result,
    blocks: Iterable[Block],
    conclusion: str,
    output: Path | None,
    grading: Grading | None,
    as_json: bool,
) -> None:
    if as_json:
        run = run_fields(grading.state if grading else None)
        print_json({**json.loads(encode_line(found.model_dump(warnings=False))), **run})
    else:
        print_blocks(blocks, conclusion)
    for warning in found.warnings:
        say(warning, "warning")
    if output:
        with keeping_earlier(output):
            found.save(output)
