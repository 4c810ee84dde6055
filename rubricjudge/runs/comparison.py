"""Compare two runs, given as files or as grades."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from rubricjudge.formats.grades import iter_grades_file
from rubricjudge.model.base import brief
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade

if TYPE_CHECKING:
    from rubricjudge.scoring.comparison.results import Comparison

Source = str | os.PathLike[str] | Iterable[Grade]


def compare(
    a: Source,
    b: Source,
    *,
    by: str | None = None,
    metric: Literal["pass_rate", "score"] | None = None,
    margin: float = 0.0,
) -> Comparison:
    """Test whether run B is really better than run A, on the tasks that both have.

    Tasks are paired by id, and several samples of one id are averaged.

    Args:
        a: The baseline: the path of a grades file, or grades.
        b: The run to compare with it, in either form.
        by: A key to break the differences down by, as in `summarize`.
        metric: The figure that `gate` tests, `pass_rate` or `score`. By default it is the
            headline one, or the score if that fell while the pass rate shows nothing.
        margin: The fall that `gate` tolerates. Write 2 points as 0.02.

    Returns:
        The differences in `pass_rate` and `score`, as B minus A, with 95% intervals. Read its
        `warnings`, which say what besides the responses may explain a difference.

    Raises:
        InputError: If a run can't be read or is empty, no id is in both runs, no paired task has
            the key `by`, or the runs have no such `metric`.

    Example:
        ```python
        from rubricjudge import compare

        result = compare("before.jsonl", "after.jsonl")
        print(result.conclusion, result.score.ci95, result.warnings)
        print(result.gate.outcome, result.gate.detectable_fall)
        ```
    """
    from rubricjudge.scoring.comparison.pairing import Pairing  # imported late, for fast start-up

    if metric not in (None, "pass_rate", "score"):
        raise InputError(f"the metric is pass_rate or score, not {brief(metric)}")
    if not isinstance(margin, int | float) or not 0 <= margin < 1:
        raise InputError("the margin is a drop from 0 to below 1; write 2 points as 0.02")
    return Pairing(_grades(a), _grades(b), by).comparison(metric, margin)


def _grades(source: Source) -> Iterable[Grade]:
    return iter_grades_file(Path(source)) if isinstance(source, str | os.PathLike) else source
