"""`rubricjudge init`"""

import shlex
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from rubricjudge.cli.exits import say
from rubricjudge.judging.config import EMBEDDED, default_model
from rubricjudge.project.settings import load_settings
from rubricjudge.project.starting import Starter, start

# What a starter's rubric asks that is beyond the embedded judge.
_TOO_HARD = {
    "grounded": "tell whether a refusal to answer was right",
    "support": "follow what tools did",
}


def init(
    folder: Annotated[
        Path, Argument(metavar="FOLDER", help="Where to write. Default: here.", show_default=False)
    ] = Path(),
    starter: Annotated[
        Starter,
        Option(
            help="What to judge: answers that must keep to their sources, following "
            "instructions, a support agent with tools, or the tutorial's logs."
        ),
    ] = "grounded",
    model: Annotated[
        str | None, Option(metavar="M", help="The judge. Default: a small one on this machine.")
    ] = None,
    base_url: Annotated[
        str | None, Option(metavar="URL", help="The OpenAI-compatible server that it is on.")
    ] = None,
) -> None:
    """Start a project: a settings file, a rubric and a few tasks to grade."""
    written, kept = start(folder, starter, {"model": model, "base_url": base_url})
    for path in written:
        say(f"Wrote {path}")
    for path in kept:
        say(f"Kept {path}, which was there already")
    settings = load_settings(folder).values
    if _is_the_default_judge(settings):
        say(_about_the_default_judge())
        if what := _TOO_HARD.get(starter):
            say(f"the default judge can't {what}, so name a stronger one", "note")
    tasks = "logs.jsonl" if starter == "tutorial" else "tasks.jsonl"
    go = "" if folder.resolve() == Path.cwd() else f"cd {shlex.quote(str(folder))} && "
    # Settings that were there already needn't say what the starter's do.
    if settings.get("rubric") != (folder.resolve() / "rubric.yaml"):
        tasks += " --rubric rubric.yaml"
    if starter == "support" and not settings.get("conversation"):
        tasks += " --conversation"
    say(f"Next: {go}rubricjudge grade {tasks} -o grades.jsonl")


def _is_the_default_judge(settings: Mapping[str, Any]) -> bool:
    is_another = {"judge", "preset", "base_url"} & settings.keys()
    return not is_another and (settings.get("model") or default_model()) == EMBEDDED


def _about_the_default_judge() -> str:
    how = "downloads 6 GB at its first run"
    if not find_spec("torch"):
        how = f'needs the `local` extra (pip install ".[local]" in a clone) and {how}'
    return f"The default judge {how}. For another, set `model` in the settings."
