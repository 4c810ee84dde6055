"""Grade a Ray Dataset on its cluster."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rubricjudge.formats.grades import encode_grade
from rubricjudge.formats.layouts.columns import Columns
from rubricjudge.formats.readers.records import Record
from rubricjudge.formats.rows import grade_table
from rubricjudge.formats.tasks import tasks_from_records
from rubricjudge.integrations.shared.cells import RubricChoice, plain
from rubricjudge.judging.judge import Judge
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade
from rubricjudge.model.run import RunState, RunStopped
from rubricjudge.runs.ray.cluster import validate_ray_installed

if TYPE_CHECKING:
    import pyarrow
    from ray.data import Dataset

__all__ = ["grade_dataset"]

_ARROW_TYPES = {str: "large_string", int: "int64", float: "float64", bool: "bool"}


def grade_dataset(
    dataset: Dataset, judge: Judge, *, rubric: RubricChoice = None, columns: Columns | None = None
) -> Dataset:
    """Check all the rows as `load_tasks` does a table's, then grade them on the cluster.

    Args:
        dataset: A row for each task.
        judge: Any judge. Its concurrency, rate limits and `max_cost` hold for all the workers
            together, and its cache is this machine's.
        rubric: One rubric for every row, or the path of a file that holds one.
        columns: Where a field is, for columns with other names: `{"response": "answer"}`.

    Returns:
        A row for each task, in input order, and always the same columns. `grade` holds the task's
        line of a grades file. It is materialized, so reading it twice never pays twice.

    Raises:
        InputError: If a row can't be graded, or Ray isn't installed. No call is made.
        RunStopped: On a fault that ends the run. The verdicts so far are in the cache.
    """
    validate_ray_installed()
    import ray.data

    from rubricjudge.runs.ray.stage import stage

    if not isinstance(dataset, ray.data.Dataset):
        raise InputError(f"expected a Ray Dataset, not a {type(dataset).__name__}")
    source = ray.data.Dataset.copy(dataset, _deep_copy=True)
    source.context.execution_options.preserve_order = True
    records = (
        Record({key: plain(cell) for key, cell in row.items()}, f"the dataset, row {number}", True)
        for number, row in enumerate(source.iter_rows())
    )
    tasks = tasks_from_records(
        records,
        rubric=rubric,
        columns=columns,
        name="the dataset",
        conversation=judge.config.options.conversation,
    )
    run_state = RunState()
    with stage(
        judge.config, enumerate(judge.grader().gradable(tasks)), _tabulated, run_state
    ) as graded:
        graded.context.execution_options.preserve_order = True
        result: Dataset = graded.materialize()
    if run_state.stopped:
        raise RunStopped(run_state.stopped)
    return result


def _tabulated(graded: list[tuple[int, Grade]]) -> pyarrow.Table:
    import pyarrow

    grades = [grade for _, grade in graded]
    table = grade_table(grades)
    # Not the metadata's columns, which would differ from batch to batch.
    types = grade_table([]).types
    cells = {name: pyarrow.array(table.column(name), _ARROW_TYPES[types[name]]) for name in types}
    lines = [encode_grade(grade).decode().rstrip("\n") for grade in grades]
    return pyarrow.table({**cells, "grade": pyarrow.array(lines, _ARROW_TYPES[str])})
