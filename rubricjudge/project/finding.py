"""Finding a project's settings file, and the table of settings in it."""

from pathlib import Path
from typing import Any

from rubricjudge.formats.readers.text import read_lines
from rubricjudge.formats.readers.toml import toml_document
from rubricjudge.model.errors import InputError

NAME = "rubricjudge.toml"
_SHARED = "pyproject.toml"


def nearest(start: Path) -> Path | None:
    """The settings file in this folder, or the nearest one above it in the same repository."""
    for folder in (start, *start.parents):
        if (found := in_folder(folder)) or (folder / ".git").exists():
            return found
    return None


def in_folder(folder: Path) -> Path | None:
    own, shared = folder / NAME, folder / _SHARED
    # A pyproject.toml that never names us isn't parsed, so a fault in it can't stop a run.
    is_ours = shared.is_file() and b"rubricjudge" in shared.read_bytes()
    if not (is_ours and _section(_document(shared)) is not None):
        return own if own.is_file() else None
    if own.is_file():
        raise InputError(f"{own} and {shared} both hold settings; keep them in one")
    return shared


def table_in(path: Path) -> dict[str, Any]:
    """What is under `[tool.rubricjudge]`, or else the whole file."""
    document = _document(path)
    section = _section(document)
    if section is None and path.name == _SHARED:
        raise InputError(f"{path} has no [tool.rubricjudge] table; add one")
    if section is None:
        return document
    if path.name != _SHARED and document != {"tool": {"rubricjudge": section}}:
        raise InputError(f"{path} has settings outside [tool.rubricjudge]; remove that heading")
    if not isinstance(section, dict):
        raise InputError(f"{path}: tool.rubricjudge should be a table, headed [tool.rubricjudge]")
    return section


def _document(path: Path) -> dict[str, Any]:
    [(_, document)] = toml_document(read_lines(path), str(path))
    return dict(document)


def _section(document: dict[str, Any]) -> Any:
    tools = document.get("tool")
    return tools.get("rubricjudge") if isinstance(tools, dict) else None
