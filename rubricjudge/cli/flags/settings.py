"""Turns a project's settings into flags, which go before those that the user typed."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Context, Option, Typer
from typer.main import get_command

from rubricjudge.backends.secrets import public_url
from rubricjudge.cli.exits import say
from rubricjudge.judging.config import is_embedded
from rubricjudge.judging.flat import FIXED_BY_A_JUDGE_FILE
from rubricjudge.model.base import brief, suggestion
from rubricjudge.model.errors import InputError
from rubricjudge.project.finding import nearest
from rubricjudge.project.keys import KEYS, as_key
from rubricjudge.project.settings import read_settings, stand_in_key

# The values that were typed for each flag, by its name as a setting.
Typed = Mapping[str, list[Any]]

_META_KEY = "rubricjudge.settings"

_CACHE = {"cache_dir", "no_cache"}
_SPENDING = {*_CACHE, "offline", "max_cost"}
_READING = {"map", "encoding"}
_RESULT = {"by", "mean_of", "passing", "fail_under", "metric"}
_JUDGE = {*KEYS} - {"rubric", *_READING, *_RESULT}
# What a judge file has of its own. Left on, these would make it another judge than was saved.
_WHICH_JUDGE = {
    *FIXED_BY_A_JUDGE_FILE,
    *("confidence", "price", "param", "judge_prompt", "backend"),
    *("verdict_only", "explain", "samples", "vote"),
}
# These describe the project's own tasks, and not a benchmark's or an agent's.
_OWN_TASKS = {"rubric", "map", "conversation"}

# A flag's name can mean something else in another command: `generate --model` is the model that
# answers, and `audit --fail-under` is about agreement. So each command lists what it takes.
TAKEN = {
    "grade": {*KEYS},
    "score": _RESULT,
    "report": _RESULT,
    "align": {*_JUDGE, *_READING, "rubric"},
    "rubric draft": {*_JUDGE, *_READING},
    "rubric check": {*_JUDGE, *_READING, "rubric"},
    "calibrate": _JUDGE - {"stop_early"},  # A skipped verdict can't be compared with its label.
    "ladder": _JUDGE - _OWN_TASKS,
    "world": _JUDGE - _OWN_TASKS,
    "generate": {*_SPENDING, *_READING, "rubric"},
    "clbench infer": _SPENDING,
    "clbench eval": _SPENDING,
    "show": _CACHE,
    "cache": _CACHE,
}

# The settings that a typed flag puts aside, as they would contradict it or no longer apply.
_DISPLACED = {
    "judge": _WHICH_JUDGE,
    "preset": {*_OWN_TASKS, "judge", "criteria_per_call", "by", "mean_of", "passing"},
    "model": {"judge", "price"},
    "cache_dir": {"no_cache"},
    "no_cache": {"cache_dir"},
    "limit": {"fail_under", "metric"},
    "stored": _JUDGE,
}


class _Read(NamedTuple):
    """A run's settings file, all that it holds, and what the run took from it."""

    path: Path | None
    held: Mapping[str, Any]
    taken: Mapping[str, Any]


def _option(flag: str, help: str, **more: Any) -> Any:
    return Option(flag, help=help, rich_help_panel="Settings", show_default=False, **more)


def _choosing(
    settings: Annotated[
        Path | None, _option("--settings", "Default: the nearest rubricjudge.toml.", metavar="FILE")
    ] = None,
    unset: Annotated[
        list[str] | None, _option("--unset", "Ignore this setting. Repeatable.", metavar="NAME")
    ] = None,
    no_settings: Annotated[bool, _option("--no-settings", "Read no settings file.")] = False,
) -> None: ...


def settings_options() -> list[Any]:
    """The flags that choose the settings, to add to a command. Its function never sees them."""
    holder = Typer(add_completion=False)
    holder.command()(_choosing)
    options = get_command(holder).params
    for option in options:
        option.expose_value = False
    return options


def flags_from_settings(context: Context, taken: set[str], typed: Typed) -> list[str]:
    """The settings that this run takes, after saying which they are and where they came from."""
    path = _chosen_file(typed)
    if path is None:
        return []
    held = read_settings(path)
    usable = taken - _put_aside(typed, held)
    left = {key: _untyped(key, value, typed) for key, value in held.items() if key in usable}
    values = {key: value for key, value in left.items() if _has_effect(value)}
    context.meta[_META_KEY] = _Read(path, held, values)
    if values:
        say(f"Read {path}: {', '.join(map(_in_words, values, values.values()))}.")
    key = None if "api_key" in typed else stand_in_key(values, path)
    return list(_as_flags(values | {"api_key": key} if key else values))


def from_settings(context: Context) -> set[str]:
    """The names of the flags that the settings gave, and that the user didn't type."""
    return set(_read(context).taken)


def unset_for_output(context: Context) -> list[str]:
    """Flags for the next command, if it reads tasks that this one wrote.

    Those have our columns, and their own rubrics unless they were given the project's.
    """
    names = ["map"] if "rubric" in from_settings(context) else ["rubric", "map"]
    return [word for name in names if _read(context).held.get(name) for word in ("--unset", name)]


def with_its_settings(context: Context, message: str) -> str:
    """An error that names a flag or a column which the user never typed says where it is from."""
    path, _, taken = _read(context)
    words = re.findall(r"--[\w-]+|'[^']*'", message)
    for key, value in taken.items():
        quoted = map(repr, value.values() if isinstance(value, dict) else [value])
        if not {_flag(key), *quoted}.isdisjoint(words):
            return f"{message}. {path} sets {key}; to ignore that, add --unset {key}"
    return message


def _read(context: Context) -> _Read:
    read: _Read = context.meta.get(_META_KEY, _Read(None, {}, {}))
    return read


def _flag(key: str) -> str:
    return f"--{key.replace('_', '-')}"


def _as_flags(values: Mapping[str, Any]) -> Iterator[str]:
    for key, value in values.items():
        if value is True:
            yield _flag(key)
        else:
            yield from (f"{_flag(key)}={each}" for each in _as_typed(key, value))


def _as_typed(key: str, value: Any) -> list[str]:
    if isinstance(value, dict):
        as_text = json.dumps if key == "param" else str
        return [f"{name}={as_text(each)}" for name, each in value.items()]
    listed = [*map(str, value if isinstance(value, list) else [value])]
    return [",".join(listed)] if key in ("base_url", "price") else listed


def _chosen_file(typed: Typed) -> Path | None:
    if "no_settings" in typed and "settings" in typed:
        raise InputError("--settings and --no-settings contradict each other; keep one")
    if "no_settings" in typed:
        return None
    if "settings" in typed:
        return Path(typed["settings"][-1])
    found = nearest(Path.cwd())
    return found and Path(os.path.relpath(found))


def _put_aside(typed: Typed, held: Mapping[str, Any]) -> set[str]:
    aside = {_setting_named(name) for name in typed.get("unset", ())}
    aside.update(*(_DISPLACED.get(flag, ()) for flag in typed))
    # Without the project's server, the other models of a panel would be sought at a provider.
    has_others = not {"panel", "escalate_to"}.isdisjoint({*typed, *(held.keys() - aside)})
    if "model" in typed and all(map(is_embedded, typed["model"])) and not has_others:
        aside.add("base_url")
    if "set" in typed and _is_public(typed["set"][-1]):
        aside |= _OWN_TASKS
    if "fail_under" in aside and "fail_under" not in typed:
        aside.add("metric")
    return aside


def _is_public(labelled_set: str) -> bool:
    from rubricjudge.audit.sets.manifest import NAMES  # The audit package is slow to import.

    return labelled_set in NAMES


def _setting_named(name: str) -> str:
    key = as_key(name)
    if key not in KEYS:
        raise InputError(f"--unset {brief(name)} isn't a setting; {suggestion(key, KEYS)}")
    return key


def _untyped(key: str, value: Any, typed: Typed) -> Any:
    """What is left of a setting beside its flag. `param` and `map` are overridden name by name."""
    if not isinstance(value, dict):
        return None if key in typed else value
    names = {each.partition("=")[0].strip() for each in typed.get(key, ())} - {"ignore"}
    return {name: each for name, each in value.items() if name not in names}


def _has_effect(value: object) -> bool:
    return value is not None and value is not False and value not in ([], {})


def _in_words(key: str, value: Any) -> str:
    if value is True:
        return key
    shown = _as_typed(key, value)
    return f"{key} {' '.join(map(public_url, shown) if key == 'base_url' else shown)}"
