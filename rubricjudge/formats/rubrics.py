"""A rubric in a file of its own."""

import re
from collections.abc import Callable
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from rubricjudge.formats.layouts import autorubric, harbor
from rubricjudge.formats.layouts.columns import (
    Columns,
    checked_columns,
    described,
    ignored_titles,
    titles_of,
)
from rubricjudge.formats.layouts.criteria import (
    GuidedRubric,
    is_wrapper,
    our_criteria,
    parse_rubric,
)
from rubricjudge.formats.layouts.criterion_map import CRITERION_FIELDS, CriterionMap
from rubricjudge.formats.layouts.outline import read_outline
from rubricjudge.formats.layouts.tables import CRITERION_COLUMNS, criterion_cells
from rubricjudge.formats.readers.encoding import checked_encoding
from rubricjudge.formats.readers.records import Record, read_records, suffix_of
from rubricjudge.formats.readers.scalars import plain_key
from rubricjudge.formats.readers.text import TEXT_SUFFIXES, file_name, read_lines, whole_text
from rubricjudge.formats.unused_columns import UnusedColumns
from rubricjudge.model.base import brief, located
from rubricjudge.model.criterion import KEY_ALIASES
from rubricjudge.model.errors import InputError, warn
from rubricjudge.model.rubric import Rubric, RubricLike, as_rubric, leaves_of

_TEXT_KEY = "text|criteri(on|a)|requirements?|rubric_criteria"
# The first line of JSON, YAML, TOML or a table, which may be in a file of any name.
_STRUCTURED = re.compile(
    rf"\s*(\{{|\[\s*([\[{{\"]|$)|\[\[?\w+\]\]?\s*$|---|%YAML"
    rf"|(- +)?({_TEXT_KEY}|rubrics?|sections|guidelines|weight|points|id|name|title):"
    rf"|(?i:([^,;\t|]*[,;\t])* ?\"?({_TEXT_KEY})\"?([,;\t|]|\s*$)))"
)


def load_rubric(
    path: str | Path, *, encoding: str | None = None, columns: Columns | None = None
) -> Rubric:
    """Read a rubric: ours, a PaperBench tree, or a file of Harbor, rubric or autorubric.

    Args:
        path: A JSONL, JSON, YAML, TOML, CSV, xlsx or Parquet file, or plain text or Markdown with
            a criterion on each line.
        encoding: The encoding of the file if it isn't UTF-8, such as `"cp1250"`. By default it
            is guessed, and a warning is logged. UTF-8, UTF-16 and UTF-32 are still recognised.
        columns: The key that holds each of a criterion's fields, as in `{"criterion": "title"}`.

    Returns:
        The criteria. Guidelines in the file are dropped with a warning, because they belong to a
        task; `load_tasks(..., rubric=path)` keeps them.

    Raises:
        InputError: The file can't be read, has a bad criterion or has none, or the encoding is
            unknown. The message names the file and the cause.

    Example:
        ```python
        rubric = load_rubric("rubric.yaml")
        task = Task(response="Take 200 mg twice a day.", rubric=rubric)
        ```
    """
    given = checked_columns(columns, (*CRITERION_FIELDS, "ignore"))
    mapped = CriterionMap(given)
    rubric, guidelines = shared_rubric(path, mapped, encoding)
    with located(file_name(path)):
        mapped.validate_found(given)
    if guidelines:
        warn(
            f"{path} has guidelines, which belong to a task and not to its criteria; "
            "load_tasks(..., rubric=path) keeps them"
        )
    return rubric


def shared_rubric(
    given: str | Path | RubricLike,
    mapped: CriterionMap | None = None,
    encoding: str | None = None,
    say: Callable[[str], None] | None = None,
) -> GuidedRubric:
    """One rubric for many tasks, from a file or from the criteria themselves."""
    mapped = mapped or CriterionMap({})
    if isinstance(given, str | Path):
        name, found = file_name(given), _read(given, mapped, encoding)
        if say:
            say(_summary(name, found, mapped))
    else:
        with located("rubric"):
            name, found = "the rubric", parse_rubric(mapped.applied(given))
    unused = UnusedColumns(name, ignored_titles(mapped.columns))
    unused.check_rubric(found.rubric)
    unused.warn()
    return found


def _summary(name: str, found: GuidedRubric, mapped: CriterionMap) -> str:
    count = len(found.rubric)
    parts = [f"Read {name}: {count:,} {'criterion' if count == 1 else 'criteria'}"]
    parts += [described(mapped.sources), "guidelines" if found.guidelines else ""]
    keys = dict.fromkeys(key for criterion in found.rubric for key in criterion.metadata)
    kept = f"; kept as metadata: {', '.join(map(brief, keys))}" if keys else ""
    return f"{', '.join(filter(None, parts))}{kept}."


def _read(path: str | Path, mapped: CriterionMap, encoding: str | None) -> GuidedRubric:
    name, guidelines = file_name(path), None
    if is_outline(path, encoding):
        text = whole_text(read_lines(path, encoding=checked_encoding(encoding)), name)
        placed, guidelines = read_outline(re.split(r"\r\n?|\n", text), name)
        records = [Record(item, place) for place, item in placed]
    else:
        titles = CRITERION_COLUMNS | {"criteria"} | titles_of(mapped.columns)
        records = list(read_records(path, columns=titles, encoding=encoding))
    if len(records) == 1 and not records[0].tabular and is_wrapper(whole := records[0].data):
        with located(name):
            whole = whole.get("rubric") if autorubric.is_dataset(whole) else whole
            return parse_rubric(whole if harbor.is_judge(whole) else mapped.applied(whole))
    criteria = [criterion for record in records for criterion in _criteria(record, mapped)]
    with located(name):
        if not criteria:
            raise InputError('no criteria; write a list, or a table with the column "criterion"')
        return GuidedRubric(as_rubric(criteria), guidelines)


def is_outline(path: str | Path, encoding: str | None) -> bool:
    if suffix_of(path) not in TEXT_SUFFIXES:
        return False
    with closing(read_lines(path, encoding=checked_encoding(encoding))) as lines:
        content = (line for line in lines if line.strip() and not line.startswith("#"))
        return not any(_STRUCTURED.match(line[:1000]) for line in islice(content, 1))


def _titled(cells: dict[str, Any]) -> dict[str, Any]:
    """Accept "criteria" as the title of the criterion column."""
    if any(KEY_ALIASES.get(key, key) == "text" for key in map(plain_key, cells)):
        return cells
    return {"text" if plain_key(key) == "criteria" else key: cell for key, cell in cells.items()}


def _criteria(record: Record, mapped: CriterionMap) -> list[Any]:
    with located(record.place):
        item = mapped.applied(record.data)
        if record.tabular:
            item = criterion_cells(_titled(item))
        return [leaf for criterion in our_criteria(item) for leaf in leaves_of(criterion)]
