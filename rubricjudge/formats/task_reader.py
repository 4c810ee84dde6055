"""One file's records to tasks: its layout, the user's map, and what was read as what."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from rubricjudge.formats import grades
from rubricjudge.formats.layouts import clbench, healthbench, paperbench
from rubricjudge.formats.layouts.benchmarks import layout_of
from rubricjudge.formats.layouts.cells import RUBRIC_KEYS
from rubricjudge.formats.layouts.columns import (
    ColumnMap,
    Columns,
    described,
    field_of,
    ignored_titles,
    only,
)
from rubricjudge.formats.layouts.criteria import GuidedRubric
from rubricjudge.formats.layouts.criterion_map import CRITERION_FIELDS, CriterionMap, as_sections
from rubricjudge.formats.layouts.file_paths import FilePaths
from rubricjudge.formats.layouts.names import FIELD_OF_NAME, TaskNames, field_of_title
from rubricjudge.formats.layouts.native import TASK_KEYS, build_task
from rubricjudge.formats.layouts.outline import rubric_in_a_cell
from rubricjudge.formats.layouts.shown import ShownColumns
from rubricjudge.formats.layouts.tables import TASK_COLUMNS, opened_cells, task_rows
from rubricjudge.formats.readers.records import Record, as_object
from rubricjudge.formats.readers.scalars import is_blank, plain_key
from rubricjudge.formats.responses import JOIN_FIELDS, OWN_FIELDS, Responses
from rubricjudge.formats.unused_columns import UnusedColumns
from rubricjudge.model.base import brief, located
from rubricjudge.model.errors import InputError
from rubricjudge.model.task import Task

_IN_ORDER = (
    *("id", "sample", "group", "system", "prompt", "context", "tools", "calls", "response"),
    *("reference", "guidelines", "files", "rubric", "section_weights", *CRITERION_FIELDS),
)


@dataclass(frozen=True)
class FileMap:
    """The user's `--map`, over that of the benchmark whose layout the file has, if any."""

    given: Columns
    columns: Columns
    benchmark: str | None = None

    @classmethod
    def of(cls, first_row: Mapping[str, Any], given: Columns) -> "FileMap":
        if (layout := layout_of(first_row)) is None:
            return cls(given, given)
        taken = {plain_key(str(column)) for key, column in given.items() if ":" not in key}
        replaced = {*given, *(CRITERION_FIELDS if "rubric" in given else ())}
        usual = {
            key: column
            for key, column in layout.columns.items()
            if given.get(field_of(key)) == layout.columns.get(field_of(key))
            or (field_of(key) not in replaced and plain_key(str(column)) not in taken)
        }
        ignored = ",".join(filter(None, (layout.columns.get("ignore"), given.get("ignore"))))
        return cls(given, {**usual, **given, "ignore": ignored}, layout.name)

    @property
    def optional(self) -> set[str]:
        """The fields that only the layout names. A file may lack their columns."""
        return {field_of(key) for key in self.columns} - self.given.keys()


class TaskReader:
    """`shared` takes the place of every row's rubric, and `answers` of every row's response."""

    def __init__(
        self,
        name: str,
        mapped: FileMap,
        *,
        shared: GuidedRubric | None,
        answers: Responses | None,
        need_responses: bool,
        paths: FilePaths,
    ) -> None:
        self._name, self._mapped, self._paths = name, mapped, paths
        self._shared, self._answers, self._need_responses = shared, answers, need_responses
        columns = mapped.columns
        own = {key: each for key, each in columns.items() if not (answers and key in OWN_FIELDS)}
        optional = {*mapped.optional, *(answers.mapped & JOIN_FIELDS if answers else ())}
        if not need_responses:  # One map serves prompts to answer and answers to grade.
            optional.add("response")
        self._names = TaskNames(own, optional, need_responses and not answers, shared is not None)
        self._criteria = CriterionMap(columns)
        self._sections = ColumnMap(only(columns, ["section_weights"]), optional)
        self._shown = ShownColumns(columns)
        self._own_columns: dict[str, str] = {}
        self._said = ""
        self._has_replaced = False
        self._unused = UnusedColumns(name, ignored_titles(columns))

    def tasks(self, records: Iterable[Record]) -> Iterator[tuple[Task, Record]]:
        """Each task once it is complete. In a table, the next row may add a criterion to it."""
        for position, record in enumerate(task_rows(map(self._renamed, records)), start=1):
            with located(record.place):
                row = self._with_our_rubric(self._our_row(record.data))
                task = build_task(row, position, self._shared, self._paths, self._shown)
                answered = list(self._answered(task))
            self._has_replaced |= bool(self._shared) and any(map(row.get, RUBRIC_KEYS))
            for each, more in answered:
                self._look_over(each, row | more)
                yield each, record

    def validate_all_found(self, in_shared_rubric: Iterable[str]) -> None:
        """After the last row: refuse a part of the user's map that matched nothing."""
        given = self._mapped.given.keys()
        self._shown.map.validate_found(given)
        self._criteria.validate_found(given - self._names.sources.keys() - {*in_shared_rubric})

    def report(self, say: Callable[[str], None] | None) -> None:
        """Say which columns were read as what, and warn of unused ones, unless that is old news."""
        if say and (summary := self._summary()) != self._said:
            say(summary)
            self._said = summary
        self._unused.warn()

    def _summary(self) -> str:
        layout = f" in {self._mapped.benchmark}'s layout" if self._mapped.benchmark else ""
        read = f"Read {self._name}{layout}: {described(self._sources())}"
        if self._answers:
            read += f"; and {self._answers.name}: {described(self._answers.sources)}"
        if self._has_replaced:
            read += ". Its own rubrics are NOT used: --rubric, or that setting, replaces them"
        return f"{read}."

    def _sources(self) -> dict[str, str]:
        own = self._own_columns | self._names.sources | self._criteria.sources
        if own.get("prompt") == "messages" and self._need_responses:
            own.setdefault("response", "messages")
        replaced = {*(OWN_FIELDS if self._answers or not self._need_responses else ())}
        replaced |= {"rubric", *CRITERION_FIELDS} if self._shared else set()
        own |= self._sections.found | self._shown.sources
        return {field: own[field] for field in _IN_ORDER if field in own.keys() - replaced}

    def _renamed(self, record: Record) -> Record:
        with located(record.place):
            row = record.data
            if grades.is_row(row):
                row = as_object(grades.current_fields(row)["task"], "task")
            row, is_criterion = self._names.ours(opened_cells(row) if record.tabular else row)
            row |= rubric_in_a_cell(row)
        self._own_columns |= _own_columns(tuple(row))
        return Record(row, record.place, record.tabular or is_criterion)

    def _our_row(self, row: dict[str, Any]) -> dict[str, Any]:
        columns = self._mapped.columns
        if "id" in columns and "id" in row and is_blank(row["id"]):
            raise InputError(f"the id, from {brief(columns['id'])}, is blank; fill it in")
        if clbench.is_row(row):
            return clbench.to_row(row) | ({"id": row["id"]} if "id" in row.keys() & columns else {})
        if healthbench.is_row(row):
            return healthbench.to_row(row)
        if "response" not in row and (paperbench.is_node(row) or "requirement" in row):
            raise InputError("this is a rubric; pass it with --rubric, beside a file of responses")
        return row

    def _with_our_rubric(self, row: dict[str, Any]) -> dict[str, Any]:
        weights, row = self._sections.split(row)
        key = next((key for key in RUBRIC_KEYS if row.get(key) is not None), None)
        if key is None or self._shared or self._names.has_criterion_rows:
            return row
        rubric = row[key]
        if weights:
            sections = as_sections(rubric, weights["section_weights"])
            rubric = [s | {"children": self._criteria.applied(s["children"])} for s in sections]
            return row | {key: rubric}
        return row | {key: self._criteria.applied(rubric)}

    def _answered(self, task: Task) -> Iterator[tuple[Task, dict[str, Any]]]:
        """A copy of the task for each of its responses, with that response's other columns."""
        if self._answers is None:
            yield task, {}
            return
        for answered, extras in self._answers.answer(task):
            shown = self._shown.fields(extras, answered.prompt)
            yield Task(**{**dict(answered), **shown}) if shown else answered, extras

    def _look_over(self, task: Task, row: Mapping[str, Any]) -> None:
        of_criteria = {key for criterion in task.rubric for key in criterion.metadata}
        unused = {
            key: cell
            for key, cell in row.items()
            if key == "metadata" or key not in TASK_KEYS
            if key not in self._shown.used and key not in of_criteria
            # When responses are being generated, those in the file aren't wanted.
            if self._need_responses or FIELD_OF_NAME.get(plain_key(key)) != "response"
        }
        self._unused.check_task(task, unused, self._sources)
        if not self._shared and (of_criteria or any(each.path for each in task.rubric)):
            self._unused.check_rubric(task.rubric)


@lru_cache(maxsize=64)
def _own_columns(titles: tuple[str, ...]) -> dict[str, str]:
    """The column of each field that a row has under one of our own titles."""
    ours = sorted((title for title in titles if plain_key(title) in TASK_COLUMNS), key=len)
    columns = {field_of_title(title): title for title in reversed(ours)}
    unread = () if "criterion" in columns else CRITERION_FIELDS
    return {field: title for field, title in columns.items() if field not in unread}
