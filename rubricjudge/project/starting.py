"""A new project: a settings file, and a starter's rubric and tasks from `starters/`."""

import json
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from rubricjudge.formats.writing import replacing
from rubricjudge.judging.config import JudgeConfig
from rubricjudge.model.base import brief, suggestion
from rubricjudge.model.errors import InputError
from rubricjudge.project import finding
from rubricjudge.project.keys import validated

Starter = Literal["grounded", "instructions", "support", "tutorial"]

_STARTERS = Path(__file__).with_name("starters")
_HEADING = """\
# Settings for rubricjudge. Each has the name of a flag, and a flag overrides it.
# Keys don't go here. Put them in the environment, as in OPENAI_API_KEY.

# The judge. With no model, it is a small one that runs on this machine.
"""
_EXAMPLES = {"model": "gpt-5.4", "base_url": "http://localhost:11434/v1"}


class Started(NamedTuple):
    written: list[Path]
    kept: list[Path]


def init_project(
    folder: str | Path = ".",
    *,
    starter: Starter = "grounded",
    model: str | None = None,
    base_url: str | None = None,
) -> list[Path]:
    """Write a settings file, a rubric and a few tasks. A file that is already there is kept.

    Args:
        folder: Where to write them. It is made if need be.
        starter: `"grounded"` for answers that must keep to their sources, `"instructions"` for
            following instructions, `"support"` for a support agent with tools, or `"tutorial"`
            for the tutorial's files.
        model: The judge to name in the settings. The default is the embedded judge.
        base_url: The server that `model` is on.

    Returns:
        The files that were written.

    Raises:
        InputError: If the starter is unknown, a model is given and there are settings already,
            or a file can't be written.

    Example:
        ```python
        init_project("evals", starter="support", model="gpt-5.4")
        ```
    """
    return start(Path(folder), starter, {"model": model, "base_url": base_url}).written


def start(folder: Path, starter: str, judge: dict[str, str | None]) -> Started:
    if starter not in get_args(Starter):
        hint = suggestion(str(starter), get_args(Starter))
        raise InputError(f"there is no starter {brief(starter)}; {hint}")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; name a folder for the project")
    given = {key: value for key, value in judge.items() if value is not None}
    settings = finding.in_folder(folder) or folder / finding.NAME
    if given and settings.exists():
        raise InputError(f"{settings} holds settings already; put {min(given)} in that file")
    files = {
        folder / each.name: each.read_bytes() for each in sorted(_STARTERS.glob(f"{starter}/*"))
    }
    files = {settings: _judge_lines(given) + files.pop(folder / finding.NAME), **files}
    started = Started([], [])
    for path, content in files.items():
        if path.exists():
            started.kept.append(path)
            continue
        with replacing(path) as file:
            file.write(content)
        started.written.append(path)
    return started


def _judge_lines(given: dict[str, str]) -> bytes:
    validated(given, Path())
    JudgeConfig(given.get("model"), given.get("base_url")).resolved()
    lines = [
        f"{'' if key in given else '# '}{key} = {_quoted(value)}\n"
        for key, value in (_EXAMPLES | given).items()
    ]
    return "".join([_HEADING, *lines, "\n"]).encode(errors="backslashreplace")


def _quoted(text: str) -> str:
    """TOML writes a string as JSON does, except that it also escapes the delete character."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
