"""The grades file: JSON Lines, with one self-contained Grade on each line."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from rubricjudge.formats.export import export_grades, is_table, validate_grades_name
from rubricjudge.formats.readers.records import as_object, read_records
from rubricjudge.formats.readers.text import file_name
from rubricjudge.formats.rows import Per
from rubricjudge.formats.writing import as_line, encode_line, replacing
from rubricjudge.model.base import brief, has_later_fields, located, validate_format
from rubricjudge.model.checks import DeclaredCheck
from rubricjudge.model.errors import InputError, warn
from rubricjudge.model.grade import Grade, Grades
from rubricjudge.model.verdict import Verdict

FORMAT = 3


def load_grades(path: str | Path) -> list[Grade]:
    """Read a JSON Lines file that `save_grades` or `rubricjudge grade` wrote.

    Args:
        path: The grades file, which may be gzipped, or `"-"` for standard input.

    Returns:
        The grades, in the file's order.

    Raises:
        InputError: The file can't be read, holds no grades, is a table, or was written in a
            newer format. The message names the file, the line and the cause.

    Example:
        ```python
        failed = [grade.id for grade in load_grades("grades.jsonl") if grade.passed is False]
        ```
    """
    return Grades(iter_grades_file(path))


def save_grades(grades: Iterable[Grade], path: str | Path, *, per: Per = "task") -> None:
    """Write a grades file or a table. A file at `path` is replaced only once all is written.

    Args:
        grades: The grades to write.
        path: Where to write them, as JSON Lines. A path that ends in `.csv` or `.parquet` gets a
            table instead, which `load_grades` can't read back.
        per: Whether a table has a row for each `"task"` or for each `"verdict"`.

    Returns:
        None.

    Raises:
        InputError: `path` can't be written or has another format's suffix, such as `.xlsx`;
            `per="verdict"` is given for JSON Lines; or Parquet lacks the `files` extra.

    Example:
        ```python
        save_grades(grades, "grades.jsonl")
        save_grades(grades, "verdicts.csv", per="verdict")
        ```
    """
    if is_table(path):
        export_grades(grades, path, per=per)
        return
    if per != "task":
        raise InputError(f"per={brief(per)} is for a table; end the path in .csv or .parquet")
    validate_grades_name(path)
    with replacing(path) as file:
        file.writelines(map(encode_grade, grades))


def partial_path(path: Path) -> Path:
    """Where a run's lines stay if it is too incomplete to replace the file at `path`."""
    return path.with_name(f"{path.stem}.partial.jsonl")


def _warn_if_stale(path: Path) -> None:
    """Or else a gate or a report would pass off an earlier run's grades as the latest."""
    if not path.is_file():
        return
    later = partial_path(path.resolve() if path.is_symlink() else path)
    if later.is_file() and later.stat().st_mtime >= path.stat().st_mtime:
        warn(
            f"{path} is from an earlier run; the latest didn't finish, and its grades are in "
            f"{later}. Finish that run, or delete that file"
        )


def iter_grades_file(path: str | Path) -> Iterator[Grade]:
    _warn_if_stale(Path(path))
    grade = None
    for record in read_records(path):
        with located(record.place):
            row = as_object(record.data, "a grade")
            if record.tabular and "format" not in row:
                raise InputError(
                    "a table can't be loaded as grades; only JSON Lines can, "
                    "as rubricjudge grade TASKS -o grades.jsonl writes"
                )
            if "format" not in row:
                raise InputError("this isn't a grade; rubricjudge grade TASKS -o FILE writes them")
            grade = Grade.model_validate(current_fields(row))
        yield grade
    if grade is None:
        raise InputError(f"{file_name(path)} holds no grades; rubricjudge grade writes them")


def encode_grade(grade: Grade) -> bytes:
    try:
        text = grade.model_dump_json()
    except (ValueError, TypeError):  # a lone surrogate, or metadata that pydantic can't write
        text = None
    # pydantic silently turns a lone surrogate in a key into U+FFFD, so use our own encoder.
    if text is None or "\ufffd" in text:
        line = encode_line(grade.model_dump(warnings=False))
    else:
        line = as_line(text)
    return b'{"format": %d, ' % format_of(grade) + line[1:]


def format_of(grade: Grade) -> int:
    """The oldest format that can hold this grade, so that older releases read what they can."""
    if any(map(_has_level_probabilities, grade.verdicts)):
        return 3
    task = grade.task
    has_more = any(map(has_later_fields, (grade, grade.scoring, task, *task.rubric)))
    return 2 if has_more or any(isinstance(c.check, DeclaredCheck) for c in task.rubric) else 1


def _has_level_probabilities(verdict: Verdict) -> bool:
    inside = verdict.votes or ()
    return bool(verdict.level_probabilities) or any(map(_has_level_probabilities, inside))


def is_row(row: Mapping[str, Any]) -> bool:
    return "format" in row and "task" in row and "verdicts" in row


def current_fields(row: Mapping[str, Any]) -> dict[str, Any]:
    """A stored grade's fields, if this version can read its format."""
    fields = dict(row)
    if (number := fields.pop("format")) not in (1, 2):
        validate_format("grade", number, FORMAT)
    return fields
