"""Rubrics and tasks, written so that a person can edit them and our readers take them back."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from textwrap import wrap
from typing import Any

import yaml

from rubricjudge.formats.writing import encode_line, replacing
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.task import Task

YAML_SUFFIXES = (".yaml", ".yml")
_WIDTH = 96


def task_row(task: Task) -> dict[str, Any]:
    return task.model_dump(exclude_defaults=True, exclude_none=True, warnings=False)


def save_rows(rows: Iterable[Mapping[str, Any]], path: Path) -> None:
    """Tasks as JSON Lines. Their files' paths are made to start from the new file's folder."""
    folder = path.resolve().parent
    with replacing(path) as file:
        for row in rows:
            files = [os.path.relpath(each, folder) for each in row.get("files", ())]
            file.write(encode_line({**row, "files": files} if files else row))


def rubric_yaml(
    rubric: Sequence[Criterion],
    heading: Sequence[str],
    remarks: Mapping[str, Sequence[str]],
    *,
    left_out: Sequence[Criterion] = (),
    guidelines: str | None = None,
) -> str:
    """`heading` and `remarks`, which are by criterion id, become comments.

    So do the criteria `left_out`, in such a way that deleting each line's `# ` puts one back.
    """
    lines = [*_comments(heading), ""]
    if guidelines:
        lines += [*_lines({"guidelines": guidelines}), ""]
    lines.append("rubric:")
    for prefix, criteria in (("", rubric), ("# ", left_out)):
        for criterion in criteria:
            item = (prefix + line for line in _lines([_fields(criterion)]))
            lines += ["", *_comments(remarks.get(criterion.id, ())), *item]
    return "\n".join(lines) + "\n"


def save_text(text: str, path: Path) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def _fields(criterion: Criterion) -> dict[str, Any]:
    given = criterion.model_dump(exclude_defaults=True, exclude_none=True, warnings=False)
    if criterion.weight.is_integer():
        given["weight"] = int(criterion.weight)
    # Through JSON, since metadata may hold values that YAML's safe dumper refuses.
    return {"id": criterion.id, **json.loads(encode_line(given))}


class _Dumper(yaml.SafeDumper):
    """Keeps each text on one line, so that no part of it can escape from a comment."""

    def represent_str(self, text: str) -> yaml.ScalarNode:
        style = None if text.isprintable() else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_str)


def _lines(value: object) -> list[str]:
    text = yaml.dump(value, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=2**30)
    return text.rstrip("\n").split("\n")


def _comments(paragraphs: Iterable[str]) -> list[str]:
    texts = ("".join(c if c.isprintable() else " " for c in each) for each in paragraphs)
    return [f"# {line}" for text in texts for line in wrap(text, _WIDTH, break_long_words=False)]
