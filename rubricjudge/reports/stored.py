"""Reads what a command stored: grades, a `--json` summary, or a ladder's or world's folder."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from rubricjudge.formats.grades import iter_grades_file, load_grades
from rubricjudge.formats.readers.records import read_records
from rubricjudge.model.base import located, validate_format
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade
from rubricjudge.scoring.rules import rescore

# A field that only one kind of summary has.
_MARKS = ("humans", "swaps", "matched_by", "flips", "climbs", "arms")


class Subject(NamedTuple):
    """What a report is about. Without a `summary`, it is the grades."""

    summary: BaseModel | None = None
    grades: Sequence[Grade] = ()
    name: str = ""
    labelled_set: Mapping[str, Any] | None = None  # what `calibrate --json` adds to an audit


def read_subject(source: Path) -> Subject:
    path = source / "summary.json" if source.is_dir() else source
    if path != source and not path.is_file():
        raise InputError(f"{source} has no summary.json; give a grades file, or a run's folder")
    fields = summary_fields(path)
    if not fields:
        return Subject(grades=[*map(rescore, iter_grades_file(path))], name=source.name)
    model, attempts = _model_of(fields), source / "grades.jsonl"
    with located(str(path)):
        validate_format("summary", fields.get("format", 1), 1)
        # `--json` adds fields about the run, which the model doesn't have.
        summary = model.model_validate({k: fields[k] for k in model.model_fields if k in fields})
    has_attempts = "climbs" in fields and attempts.is_file() and attempts.stat().st_size
    grades = load_grades(attempts) if has_attempts else []
    return Subject(summary, grades, source.resolve().name, fields.get("set"))


def summary_fields(path: Path) -> dict[str, Any]:
    """The fields of a summary that a report can be made of; none for anything else."""
    # A pipe can be read only once, so it is taken for grades.
    first = next(read_records(path), None) if path.is_file() else None
    fields = first.data if first and not first.tabular and isinstance(first.data, dict) else {}
    return fields if any(mark in fields for mark in _MARKS) else {}


def _model_of(fields: Mapping[str, Any]) -> type[BaseModel]:
    # Imported late, as a report on grades needs none of them.
    from rubricjudge.audit.report import Audit
    from rubricjudge.audit.swap.report import SwapAudit
    from rubricjudge.scoring.comparison.ranking.results import Leaderboard
    from rubricjudge.scoring.comparison.results import Comparison
    from rubricjudge.sequences.ladders.summary import LadderSummary
    from rubricjudge.sequences.worlds.results import WorldSummary

    models: list[type[BaseModel]]
    models = [Audit, SwapAudit, Leaderboard, Comparison, LadderSummary, WorldSummary]
    return next(model for mark, model in zip(_MARKS, models, strict=True) if mark in fields)
