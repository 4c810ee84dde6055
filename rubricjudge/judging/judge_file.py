"""A judge's settings as plain data, and as a judge file. Neither ever holds a key."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from rubricjudge.backends.secrets import public_params, storable_url
from rubricjudge.formats.readers.json import json_document
from rubricjudge.formats.readers.records import as_object
from rubricjudge.formats.readers.text import read_lines
from rubricjudge.formats.writing import replacing
from rubricjudge.judging.config import FUNCTION, JudgeConfig
from rubricjudge.judging.options import Options, Scope, in_scope
from rubricjudge.judging.presets import PRESETS
from rubricjudge.model.base import brief, located, validate_format, validate_keys
from rubricjudge.model.errors import InputError

FORMAT = 1

_BETWEEN_NUMBERS = re.compile(r"(?<=\d,)\n +(?=-?\d)")
_TEXTS = ("model", "reasoning_effort", "preset")
_OF_ONE = ("model", "base_url", "reasoning_effort", "preset", "concurrency", "criteria_per_call")
_KEYS = (*_OF_ONE, "options", "panel", "cascade", "confidence")
_SET_BY_PRESETS = {name for each in PRESETS.values() for name in each.options.model_fields_set}


def to_definition(config: JudgeConfig) -> dict[str, Any]:
    given = config.options
    options = given.model_copy(update={"params": public_params(given.params)})
    chosen = {"options": options.model_dump(mode="json", exclude_defaults=True, warnings=False)}
    # Defaults are left out, except where loading would then bring back the preset's value...
    if config.preset:
        chosen["options"] |= options.model_dump(include=_SET_BY_PRESETS - {"params"})
    # ...or the members' value.
    for name in given.model_fields_set.intersection(in_scope(Scope.TASK)):
        if any(getattr(each.options, name) != getattr(given, name) for each in config.members):
            chosen["options"] |= options.model_dump(mode="json", include={name})
    members = [to_definition(member) for member in config.members]
    if config.confidence is not None:
        settings: dict[str, Any] = {"cascade": members, "confidence": config.confidence}
    elif members:
        settings = {"panel": members}
    else:
        settings = {name: getattr(config, name) for name in _OF_ONE}
        urls = [storable_url(url) for url in config.urls]
        settings["base_url"] = urls if len(urls) > 1 else next(iter(urls), None)
        if config.kind == "function":  # For a host's log, which says what judged.
            settings[FUNCTION] = settings.pop("model")
    return {name: value for name, value in (settings | chosen).items() if value not in (None, {})}


def from_definition(definition: object) -> JudgeConfig:
    """The config, not yet resolved."""
    fields = dict(as_object(definition, "a judge"))
    if "api_key" in fields:
        raise InputError("a judge's settings hold no key; use --api-key or the environment")
    if FUNCTION in fields:
        raise _no_function_in_a_file(fields[FUNCTION])
    validate_keys(fields, _KEYS)
    for name in _TEXTS:
        if not isinstance(fields.get(name), str | None):
            raise InputError(f"{name} should be text, not {brief(fields[name])}")
    options = Options(**as_object(fields.pop("options", {}), "options"))
    kinds = [kind for kind in ("panel", "cascade") if kind in fields]
    if ("confidence" in fields) != ("cascade" in kinds) or fields.get("confidence", 0) is None:
        raise InputError("a cascade needs a confidence, and nothing else takes one")
    if not kinds:
        return JudgeConfig(**fields, options=options)
    members, confidence = fields.pop(kinds[0]), fields.pop("confidence", None)
    if fields:
        raise InputError(f"{min(fields)} belongs to one of the judges in the {kinds[0]}; move it")
    return JudgeConfig(members=_members(members, kinds[0]), confidence=confidence, options=options)


def _members(listed: object, kind: str) -> tuple[JudgeConfig, ...]:
    if not isinstance(listed, list) or not listed:
        raise InputError(f"{kind} should be a list of judges, not {brief(listed)}")
    members = []
    for position, member in enumerate(listed, start=1):
        with located(f"{kind}, judge {position}"):
            members.append(
                from_definition({"model": member} if isinstance(member, str) else member)
            )
    return tuple(members)


def read_judge_file(path: Path) -> JudgeConfig:
    documents = [value for _, value in json_document(read_lines(path), str(path))]
    with located(str(path)):
        if len(documents) != 1:
            raise InputError("a judge file holds one JSON object")
        fields = dict(as_object(documents[0], "a judge"))
        validate_format("judge file", fields.pop("format", FORMAT), FORMAT)
        return from_definition(fields).with_prompts(lambda prompt: path.parent / prompt)


def write_judge_file(config: JudgeConfig, path: Path) -> None:
    """A prompt's path is stored relative to the file, so that the two can move together."""
    for leaf in config.leaves():
        if leaf.kind == "function":
            raise _no_function_in_a_file(leaf.model)
    moved = config.with_prompts(lambda prompt: Path(os.path.relpath(prompt, path.parent)))
    # Being offline is a choice for one run, and no part of the judge.
    saved = moved.changed(lambda part: part.with_options(offline=False))
    text = json.dumps({"format": FORMAT, **to_definition(saved)}, indent=2, ensure_ascii=False)
    text = _BETWEEN_NUMBERS.sub(" ", text)  # A probe's thousands of weights go on one line.
    with replacing(path) as file:
        file.write(text.encode(errors="backslashreplace") + b"\n")


def from_settings(settings: Mapping[str, Any]) -> JudgeConfig:
    """Rebuild a config from a grade's `judge`, which doesn't record the prompt or examples."""
    if settings.get("backend") == FUNCTION:
        raise _no_function_in_a_file(settings["model"])
    recorded = {name: settings.get(name) for name in Options.model_fields}
    options = Options(**{name: value for name, value in recorded.items() if value is not None})
    if members := settings.get("members"):
        view = {name: settings[name] for name in ("show_prompt", "preset") if name in settings}
        configs = tuple(from_settings({**member, **view}) for member in members)
        if "vote" in settings and all(member == members[0] for member in members):
            return configs[0].with_options(samples=len(members), **_given(options))
        return JudgeConfig(members=configs, confidence=settings.get("confidence"), options=options)
    config = JudgeConfig(options=options, **{n: settings[n] for n in _OF_ONE if n in settings})
    # The effort that was sent is among the params.
    return replace(config, reasoning_effort="default") if config.preset else config


def _given(options: Options) -> dict[str, Any]:
    return {name: getattr(options, name) for name in options.model_fields_set}


def _no_function_in_a_file(name: object) -> InputError:
    return InputError(
        f"the judge {brief(name)} is a Python function, which a file can't hold; make it in Python "
        "with Judge.from_function, and pass any fit or cascade for it there"
    )
