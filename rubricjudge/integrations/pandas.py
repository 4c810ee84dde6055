"""Tasks from a pandas DataFrame, and grades as one."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from rubricjudge.formats.layouts.columns import Columns
from rubricjudge.formats.rows import Per, grade_table
from rubricjudge.integrations.shared.cells import RubricChoice, tasks_in
from rubricjudge.model.base import brief
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade
from rubricjudge.model.task import Task

if TYPE_CHECKING:
    from pandas import DataFrame

__all__ = ["grades_to_frame", "tasks_from_frame"]

# pandas' nullable types, so that a column with an unknown value keeps its type.
_DTYPES = {str: "string", int: "Int64", float: "Float64", bool: "boolean"}


def tasks_from_frame(
    frame: DataFrame,
    *,
    rubric: RubricChoice = None,
    columns: Columns | None = None,
    conversation: bool = False,
) -> list[Task]:
    """Read tasks from a pandas DataFrame, as `load_tasks` reads a table.

    Args:
        frame: The table. A named index counts as a column.
        rubric: Criteria, or the path of their file, to use for every row in place of its own.
        columns: Where the fields are, as in `{"response": "answer"}`.
        conversation: Make each whole conversation the response, as in `load_tasks`.

    Returns:
        The tasks, in order.

    Raises:
        InputError: If `frame` isn't a DataFrame, two columns have the same name, or a row isn't a
            valid task.

    Example:
        ```python
        import pandas

        from rubricjudge import Judge
        from rubricjudge.integrations.pandas import grades_to_frame, tasks_from_frame

        frame = pandas.DataFrame({"response": ["Canberra.", "Sydney."]})
        tasks = tasks_from_frame(frame, rubric=["Names Canberra"])
        print(grades_to_frame(Judge("gpt-5.4").grade_many(tasks))[["passed", "score"]])
        ```
    """
    import pandas

    if not isinstance(frame, pandas.DataFrame):
        raise InputError(f"expected a pandas DataFrame, not a {type(frame).__name__}")
    if not frame.columns.is_unique:
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f"the frame has two columns named {brief(repeated)}; rename one")
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    cells = (frame.reset_index(level=levels) if levels else frame).astype(object)
    rows = cells.where(cells.notna(), None).to_dict("records")
    labels = map(brief, frame.index.tolist())
    return tasks_in(zip(labels, rows, strict=False), "the frame", rubric, columns, conversation)


def grades_to_frame(grades: Iterable[Grade], *, per: Per = "task") -> DataFrame:
    """Turn grades into a pandas DataFrame.

    Args:
        grades: The grades.
        per: `task` for a row for each task, or `verdict` for a row for each verdict.

    Returns:
        A frame with `pandas.NA` for unknown values, and a column `metadata.KEY` for each metadata
        key.

    Raises:
        InputError: If `per` is neither of those, or an item isn't a `Grade`.
    """
    import pandas

    table = grade_table(grades, per)
    return pandas.DataFrame(
        {
            name: pandas.array(table.column(name), _DTYPES[kind])
            for name, kind in table.types.items()
        }
    )
