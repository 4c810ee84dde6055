"""A trainer's completion, and the row of data that it answers, as a task."""

from collections.abc import Mapping
from typing import Any

from rubricjudge.formats.layouts.cells import structure
from rubricjudge.formats.layouts.columns import ColumnMap, Columns, checked_columns
from rubricjudge.formats.layouts.native import build_task
from rubricjudge.formats.layouts.shown import SHOWN_FIELDS, SHOWN_NAMES, ShownColumns
from rubricjudge.formats.readers.scalars import is_blank, plain_key
from rubricjudge.formats.rubrics import shared_rubric
from rubricjudge.integrations.shared.cells import RubricChoice, plain
from rubricjudge.model.base import brief
from rubricjudge.model.chat.shapes import read_messages
from rubricjudge.model.errors import InputError
from rubricjudge.model.rubric import Rubric
from rubricjudge.model.task import Task

# Training data has many other columns, such as the right answer. The judge sees only these, and
# the context, system prompt and tools.
_USUAL_COLUMNS = {
    "prompt": ("prompt", "question"),
    "rubric": ("rubric", "rubrics", "criteria", "ground_truth"),
    "reference": ("reference",),
    "guidelines": ("guidelines",),
}


class RolloutReader:
    """With `whole`, the turns after the model's last are kept, for a judge of conversations."""

    def __init__(self, rubric: RubricChoice, columns: Columns | None, *, whole: bool) -> None:
        self._columns = checked_columns(columns, (*_USUAL_COLUMNS, *SHOWN_FIELDS))
        self._shared = None if rubric is None else shared_rubric(rubric)
        self._whole = whole

    @property
    def shared_criteria(self) -> Rubric:
        """The criteria for every row, or none if each has its own."""
        return self._shared.rubric if self._shared else ()

    def task(self, row: Mapping[str, Any], completion: Any, position: int) -> Task:
        fields = {field: _first_given(row, names) for field, names in _USUAL_COLUMNS.items()}
        mapped = {key: plain(cell) for key, cell in ColumnMap(self._columns).split(row)[0].items()}
        fields |= {
            key: plain(cell)
            for key, cell in row.items()
            if SHOWN_NAMES.get(plain_key(key)) not in (None, *mapped)
        }
        fields |= mapped
        if self._shared is None:
            fields["rubric"] = _own_rubric(fields["rubric"], row)
        exchange = _exchange(fields["prompt"], plain(completion), self._whole)
        fields["prompt"], fields["response"] = exchange
        shown = ShownColumns({field: field for field in SHOWN_FIELDS if field in mapped})
        return build_task(fields, position, self._shared, shown=shown)


def _first_given(row: Mapping[str, Any], names: tuple[str, ...]) -> Any:
    cells = (plain(row.get(name)) for name in names)
    return next((cell for cell in cells if not is_blank(cell)), None)


def _own_rubric(cell: Any, row: Mapping[str, Any]) -> Any:
    if is_blank(cell) or (isinstance(cell, str) and cell.lstrip()[0] not in "[{"):
        found = f"its columns are {brief(list(row))}" if is_blank(cell) else f"found {brief(cell)}"
        raise InputError(
            f'there is no rubric ({found}); add a column "rubric" with a list of criteria or its '
            'JSON, name another with columns={"rubric": NAME}, or give every row one with rubric='
        )
    return plain(structure(cell, "rubric"))


def _exchange(prompt: Any, completion: Any, whole: bool) -> tuple[Any, Any]:
    """Split a rollout into the context, and the model's last turn, which is what is judged."""
    if isinstance(completion, str):
        # If the prompt ends with the opening tag, put it back. Otherwise a completion that was cut
        # off while thinking has no tag at all, and would be judged as an answer.
        is_thinking = isinstance(prompt, str) and prompt.rstrip().endswith("<think>")
        return prompt, f"<think>{completion}" if is_thinking else completion
    if not isinstance(completion, list) or not all(isinstance(turn, dict) for turn in completion):
        raise InputError(f"a completion should be text or chat messages, not {brief(completion)}")
    turns = completion
    own = [
        place
        for place, turn in enumerate(turns)
        if any(each["role"] == "assistant" for each in read_messages([turn]))
    ]
    if not own:
        return prompt, ""
    earlier = turns[: own[-1]]
    if earlier:
        opening = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        prompt = [*(opening or ()), *earlier]
    return prompt, turns[own[-1] : None if whole else own[-1] + 1]
