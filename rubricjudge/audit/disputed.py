"""The tasks behind an audit's disagreements, which it keeps so that a reader can decide them."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, Protocol

from pydantic import BeforeValidator, PlainSerializer

from rubricjudge.audit.labels.join import Catalog
from rubricjudge.formats.writing import encode_line
from rubricjudge.model.errors import InputError
from rubricjudge.model.task import Task

_TEXTS = {
    *("prompt", "response", "response_turns", "context"),
    *("tools", "reference", "guidelines", "rubric"),
}


class OnTask(Protocol):
    @property
    def task_id(self) -> str: ...
    @property
    def sample(self) -> int | None: ...


def disputed_tasks(disagreements: Iterable[OnTask], catalog: Catalog) -> list[Task]:
    """Each task once. A table of verdicts has none to give. Metadata isn't shown, so is dropped."""
    keys = dict.fromkeys((each.task_id, each.sample) for each in disagreements)
    tasks = (catalog.entry(*key).task for key in keys)
    return [task.model_copy(update={"metadata": {}}) for task in tasks if task]


def _packed(tasks: list[Task]) -> dict[str, Any]:
    """Tasks often share a long context, so a dump holds each text once, and its place elsewhere."""
    places: dict[str, int] = {}
    texts: list[object] = []

    def place_of(text: object) -> int:
        place = places.setdefault(json.dumps(text), len(texts))
        if place == len(texts):
            texts.append(text)
        return place

    rows = [_swapped(_dumped(task), place_of) for task in tasks]
    return {"texts": texts, "rows": rows}


def _dumped(task: Task) -> Any:
    """As a grades file has it. pydantic can't write a lone surrogate in a key, so it is escaped."""
    return json.loads(
        encode_line(task.model_dump(warnings=False)),
        object_hook=lambda row: {k.encode(errors="backslashreplace").decode(): row[k] for k in row},
    )


def _unpacked(stored: Any) -> object:
    if not isinstance(stored, Mapping):
        return stored
    try:
        return [_swapped(row, stored["texts"].__getitem__) for row in stored["rows"]]
    except (LookupError, TypeError, AttributeError):
        raise InputError("the tasks' texts are damaged; run the audit again") from None


def _swapped(row: Mapping[str, Any], swap: Callable[[Any], object]) -> dict[str, Any]:
    """The row with each text, passage, message, tool and criterion put through `swap`."""
    return {**row} | {
        name: [*map(swap, value)] if isinstance(value, list) else swap(value)
        for name, value in row.items()
        if name in _TEXTS and value is not None
    }


DisputedTasks = Annotated[list[Task], BeforeValidator(_unpacked), PlainSerializer(_packed)]
