"""Grades as flat rows, whose column types don't depend on how the judging went."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

from rubricjudge.model.base import brief
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade, has_score

Per = Literal["task", "verdict"]
Row = dict[str, Any]

_KEYS: dict[str, type] = {"id": str, "sample": int, "group": str}
_OF_A_TASK: dict[str, type] = {
    **_KEYS,
    "passed": bool,
    **dict.fromkeys(("score", "score_low", "score_high"), float),
    **dict.fromkeys(("met", "unmet", "undecided", "skipped", "errors"), int),
    **dict.fromkeys(("prompt", "response", "judge"), str),
    **dict.fromkeys(("cost", "expected_score"), float),
}
_OF_A_VERDICT: dict[str, type] = {
    **_KEYS,
    "criterion_id": str,
    "criterion": str,
    "weight": float,
    "required": bool,
    "tags": str,
    "status": str,
    "value": float,
    "level": str,
    "probability": float,
    **dict.fromkeys(("reason", "evidence", "error_kind", "error", "judge"), str),
}
_SURROGATE = re.compile("[\ud800-\udfff]")
_EXACT_IN_A_FLOAT = 2**53


class Table(NamedTuple):
    """`types` maps each column, in order, to str, int, float or bool. Any cell may be None."""

    types: dict[str, type]
    rows: list[Row]

    def column(self, name: str) -> list[Any]:
        return [row[name] for row in self.rows]


def grade_table(grades: Iterable[Grade], per: Per = "task") -> Table:
    """A row for each task or each verdict. Unknown values are None; lists and objects are JSON.

    Each key of the tasks' metadata adds a column `metadata.KEY`, typed by all of its values.
    A verdict's row also has its criterion's, as `criterion.KEY`, with any `description` and `when`.
    """
    if per not in ("task", "verdict"):
        raise InputError(f'per should be "task" or "verdict", not {brief(per)}')
    grades = _checked(grades)
    own, cells_of = (_OF_A_TASK, _task_cells) if per == "task" else (_OF_A_VERDICT, _verdict_cells)
    types = own | _metadata_types(map(_metadata_cells, grades))
    if per == "verdict":
        types |= _metadata_types(_criterion_cells(c) for g in grades for c in g.task.rubric)
    rows = (_shared_cells(grade) | cells for grade in grades for cells in cells_of(grade))
    return Table(
        types, [{name: _cell(row.get(name), kind) for name, kind in types.items()} for row in rows]
    )


def _checked(grades: Iterable[Grade]) -> list[Grade]:
    listed = [grades] if isinstance(grades, Grade) else list(grades)
    for grade in listed:
        if not isinstance(grade, Grade):
            raise InputError(f"expected grades, not {brief(grade)}; load_grades reads a file")
    return listed


def _shared_cells(grade: Grade) -> Row:
    task = grade.task
    return {"id": grade.id, "sample": task.sample, "group": task.group, **_metadata_cells(grade)}


def _metadata_cells(grade: Grade) -> Row:
    return {f"metadata.{key}": value for key, value in grade.task.metadata.items()}


def _task_cells(grade: Grade) -> Iterator[Row]:
    low, high = grade.bounds if has_score(grade) else (None, None)
    counts = Counter(verdict.status for verdict in grade.verdicts)
    yield {
        "passed": grade.passed,
        "score": grade.score,
        "score_low": low,
        "score_high": high,
        "met": counts["met"],
        "unmet": counts["unmet"],
        "undecided": counts["undecided"],
        "skipped": counts["skipped"],
        "errors": counts["error"],
        "prompt": grade.task.prompt,
        "response": grade.task.response,
        "judge": grade.judge.get("model"),
        "cost": grade.usage.cost,
        "expected_score": grade.expected_score,
    }


def _verdict_cells(grade: Grade) -> Iterator[Row]:
    for criterion, verdict in zip(grade.task.rubric, grade.verdicts, strict=True):
        yield {
            **_criterion_cells(criterion),
            "criterion_id": criterion.id,
            "criterion": criterion.text,
            "weight": criterion.weight,
            "required": criterion.required,
            "tags": criterion.tags,
            "status": verdict.status,
            "value": verdict.value,
            "level": verdict.level,
            "probability": verdict.probability,
            "reason": verdict.reason,
            "evidence": [evidence.quote for evidence in verdict.evidence],
            "error_kind": verdict.error and verdict.error.kind,
            "error": verdict.error and verdict.error.message,
            "judge": verdict.judge or grade.judge.get("model"),
        }


def _criterion_cells(criterion: Criterion) -> Row:
    cells = criterion.model_dump(include={"description", "when"}) | criterion.metadata
    return {f"criterion.{key}": value for key, value in cells.items()}


def _metadata_types(rows: Iterable[Row]) -> dict[str, type]:
    values: dict[str, list[Any]] = {}
    for row in rows:
        for name, value in row.items():
            values.setdefault(name, []).append(value)
    return {name: _common_type(each) for name, each in values.items()}


def _common_type(values: list[Any]) -> type:
    """The narrowest type that holds every value exactly, or else `str`."""
    kinds = {type(value) for value in values if value is not None}
    largest = max((abs(value) for value in values if type(value) is int), default=0)
    if kinds == {bool}:
        return bool
    if kinds == {int} and largest < 2**63:
        return int
    return float if kinds and kinds <= {int, float} and largest <= _EXACT_IN_A_FLOAT else str


def _cell(value: Any, kind: type) -> Any:
    if value is None:
        return None
    if kind is not str:
        return kind(value)
    if isinstance(value, dict | list | tuple):
        value = json.dumps(value, ensure_ascii=False, default=str)
    return _SURROGATE.sub("\ufffd", str(value))  # Arrow holds only UTF-8.
