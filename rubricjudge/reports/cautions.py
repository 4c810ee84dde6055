"""What a reader should know about a set of grades before trusting its figures."""

import json
from collections.abc import Iterator, Sequence

from rubricjudge.display.text import counted
from rubricjudge.model.grade import Grade


def mixing_warnings(grades: Sequence[Grade]) -> Iterator[str]:
    if repeats := len(grades) - len({grade.task.name for grade in grades}):
        lines = counted(repeats, "line")
        yield f"Some tasks were graded more than once ({lines} extra); all are counted."
    if len(judges := {json.dumps(each.judge, sort_keys=True, default=str) for each in grades}) > 1:
        yield f"The figures mix the grades of {len(judges):,} judges or settings."
