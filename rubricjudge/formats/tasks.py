"""Tasks from a file in any supported format, told apart by what its rows hold."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from itertools import chain
from pathlib import Path

from rubricjudge.formats.layouts.columns import Columns, checked_columns, titles_of
from rubricjudge.formats.layouts.criterion_map import CRITERION_FIELDS, CriterionMap
from rubricjudge.formats.layouts.documents import task_records
from rubricjudge.formats.layouts.file_paths import WORKING_FOLDER, FilePaths, Roots
from rubricjudge.formats.layouts.names import FIELD_OF_NAME
from rubricjudge.formats.layouts.tables import TASK_COLUMNS
from rubricjudge.formats.readers.records import Record, read_records
from rubricjudge.formats.readers.text import file_name
from rubricjudge.formats.responses import read_responses
from rubricjudge.formats.rubrics import shared_rubric
from rubricjudge.formats.task_reader import FileMap, TaskReader
from rubricjudge.model.base import brief, located
from rubricjudge.model.errors import InputError
from rubricjudge.model.rubric import RubricLike
from rubricjudge.model.task import NO_TURNS, Task, as_conversation

_FIELDS = (
    *(field for field in Task.model_fields if field not in NO_TURNS),
    *("system", *CRITERION_FIELDS, "section_weights", "ignore"),
)


def load_tasks(
    path: str | Path,
    *,
    rubric: str | Path | RubricLike | None = None,
    responses: str | Path | None = None,
    columns: Columns | None = None,
    allow_root: Roots = None,
    encoding: str | None = None,
    conversation: bool = False,
) -> list[Task]:
    """Read and check every task in a file.

    Args:
        path: A JSONL, JSON, YAML, CSV, xlsx or Parquet file, or `"-"` for standard input.
        rubric: A rubric file, or the criteria themselves. It replaces every row's own rubric.
        responses: A file of responses, or a folder of text files named by id, joined by id. Several
            responses to one id become samples.
        columns: What `--map` gives: the column that holds each field, as in
            `{"response": "result.text"}`, and what words stand for, as in `{"weight:High": 3}`.
        allow_root: More folders that a task's `files` may be in. Relative paths start from the
            folder of `path`, and by default must stay inside it.
        encoding: The encoding of whichever of `path`, `rubric` and `responses` isn't UTF-8, such
            as `"cp1250"`. By default it is guessed, and a warning is logged. UTF-8, UTF-16 and
            UTF-32 are still recognised.
        conversation: Make each task's whole conversation its response, in place of the last
            answer. It may then end on a user's or a tool's turn.

    Returns:
        The tasks, in the file's order. A `UserWarning` names any column that looks meant for the
        judge or the score, and was only kept as metadata.

    Raises:
        InputError: A file can't be read, has a bad row or holds no tasks, or the encoding is
            unknown. The message names the file, the line and the cause.

    Example:
        ```python
        tasks = load_tasks("answers.csv", rubric="rubric.yaml", columns={"response": "Reply"})
        grades = judge.grade_many(tasks)
        ```
    """
    return list(
        iter_tasks(
            path,
            rubric=rubric,
            responses=responses,
            columns=columns,
            allow_root=allow_root,
            encoding=encoding,
            conversation=conversation,
        )
    )


def iter_tasks(
    path: str | Path,
    *,
    rubric: str | Path | RubricLike | None = None,
    responses: str | Path | None = None,
    columns: Columns | None = None,
    need_responses: bool = True,
    may_be_unanswered: bool = False,
    live: bool = False,
    allow_root: Roots = None,
    encoding: str | None = None,
    conversation: bool = False,
    say: Callable[[str], None] | None = None,
) -> Iterator[Task]:
    """Stream what `load_tasks` returns. A bad row raises only when it is reached."""
    return tasks_from_records(
        read_records(path, columns=_titles(columns), live=live, encoding=encoding),
        rubric=rubric,
        responses=responses,
        columns=columns,
        need_responses=need_responses,
        may_be_unanswered=may_be_unanswered,
        name=file_name(path),
        paths=FilePaths.beside(path, allow_root),
        encoding=encoding,
        conversation=conversation,
        live=live,
        say=say,
    )


def tasks_from_records(
    records: Iterable[Record],
    *,
    rubric: str | Path | RubricLike | None = None,
    responses: str | Path | None = None,
    columns: Columns | None = None,
    need_responses: bool = True,
    may_be_unanswered: bool = False,
    name: str = "the input",
    paths: FilePaths = WORKING_FOLDER,
    encoding: str | None = None,
    conversation: bool = False,
    live: bool = False,
    say: Callable[[str], None] | None = None,
) -> Iterator[Task]:
    """Yield each task. `say` is told what was read as what: at the end, or if `live` at once.

    Without `need_responses`, no column is taken for the response. With `may_be_unanswered` they
    are read as usual, but a task needn't have one.
    """
    given = checked_columns(columns, _FIELDS)
    in_shared = CriterionMap(given)
    shared = None if rubric is None else shared_rubric(rubric, in_shared, encoding, say)
    rows = task_records(records, _titles(given))
    if (first := next(rows, None)) is None:
        raise InputError(f"{name} holds no tasks; add rows with a response and a rubric")
    mapped = FileMap.of(first.data, given)
    joined = responses and read_responses(responses, mapped.columns, mapped.optional, encoding)
    with joined or nullcontext() as answers:
        reader = TaskReader(
            name, mapped, shared=shared, answers=answers, need_responses=need_responses, paths=paths
        )
        seen: set[tuple[str, int | None]] = set()
        for task, record in reader.tasks(chain([first], rows)):
            with located(record.place):
                task = as_conversation(task) if conversation else task
                _validate_not_repeated(task, seen, record)
                if need_responses and not may_be_unanswered:
                    _validate_answered(task)
            if live:
                reader.report(say)
            yield task
        with located(name):
            reader.validate_all_found(in_shared.sources)
        if answers:
            answers.validate_all_used()
        reader.report(say)


def _titles(columns: Columns | None) -> set[str]:
    return TASK_COLUMNS | FIELD_OF_NAME.keys() | titles_of(columns)


def _validate_not_repeated(task: Task, seen: set[tuple[str, int | None]], record: Record) -> None:
    if (task.id, task.sample) in seen:
        cure = "give each task its own id, or each response to it its own sample"
        together = ", and keep a task's rows together" if record.tabular else ""
        raise InputError(f"the id {brief(task.name)} is used twice; {cure}{together}")
    seen.add((task.id, task.sample))


def _validate_answered(task: Task) -> None:
    if task.response is not None or task.generation_error is not None:
        return
    if as_conversation(task).response is not None:
        raise InputError(
            f"task {brief(task.name)} has no response, as its messages don't end with the "
            "assistant's; judge them whole with --conversation (conversation=True in Python), "
            "join a file with --responses, or run rubricjudge generate"
        )
    others = f" (its other fields are {brief(list(task.metadata))})" if task.metadata else ""
    raise InputError(
        f'task {brief(task.name)} has no response{others}; add "response", '
        "name its column with --map response=COLUMN, join a file with --responses, "
        "or run rubricjudge generate"
    )
