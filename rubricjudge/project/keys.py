"""What a settings file may hold. Each key is a flag's name, with underscores for hyphens."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationError

from rubricjudge.backends.secrets import named_secrets, public_params, storable_url
from rubricjudge.judging.config import JudgeConfig
from rubricjudge.judging.options import Flag, Options
from rubricjudge.model.base import brief, located, near_miss
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import MeanOf
from rubricjudge.model.usage import price_of
from rubricjudge.scoring.summary import Metric

# The option behind each flag that `Options` declares.
OPTIONS = {
    (flag.name or name).lstrip("-"): name
    for name, field in Options.model_fields.items()
    for flag in field.metadata
    if isinstance(flag, Flag)
}

_Text = Annotated[str, Field(min_length=1)]
_Count = Annotated[int, Field(ge=1)]
_Share = Annotated[float, Field(le=1, allow_inf_nan=False)]
_Rates = Annotated[list[float], Field(min_length=2, max_length=3)]

# Each key's type, and a value to show in an error. `Options` checks the other keys.
_KINDS: dict[str, tuple[Any, str]] = {
    "model": (_Text, '"gpt-5.4"'),
    "judge": (_Text, '"judge.json"'),
    "preset": (_Text, '"healthbench"'),
    "base_url": (_Text | list[_Text], '"http://localhost:8000/v1"'),
    "reasoning_effort": (_Text, '"low"'),
    "panel": (list[_Text], '["gpt-5.4-mini", "claude-sonnet-4-5"]'),
    "escalate_to": (_Text, '"gpt-5.4"'),
    "confidence": (Annotated[_Share, Field(ge=0)], "0.9"),
    "criteria_per_call": (_Count | Literal["all"], '4, or "all"'),
    "concurrency": (_Count, "16"),
    "judge_prompt": (_Text, '"prompt.txt"'),
    "param": (dict[str, Any], "{temperature = 0}"),
    "price": (_Rates, "[1.25, 10]"),
    "cache_dir": (_Text, '".rubricjudge-cache"'),
    "no_cache": (bool, "true"),
    "rubric": (_Text, '"rubric.yaml"'),
    "map": (dict[str, str | int | float], '{response = "answer", ignore = "notes,date"}'),
    "encoding": (_Text, '"cp1250"'),
    "by": (_Text, '"tag"'),
    "mean_of": (MeanOf, '"tasks", "groups" or "criteria"'),
    "passing": (_Text, '"pass@3"'),
    "fail_under": (_Share | _Text | list[_Share | _Text], '[0.8, "tag:safety=0.99"]'),
    "metric": (Metric, '"pass_rate" or "score"'),
}
KEYS = tuple({**_KINDS, **OPTIONS})
_PATHS = ("judge", "judge_prompt", "cache_dir", "rubric")
ADDRESS_NAME = re.compile(r"(^|_)(base|url|endpoint)$")  # of a parameter, such as `api_base`
_NO_SECRETS = "a settings file gets shared, so it holds no key"


def as_key(name: str) -> str:
    """`--cache-dir` and `cache-dir` are both `cache_dir`."""
    return name.lstrip("-").replace("-", "_")


def validated(table: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """The settings under their proper names, with paths that start from `folder`."""
    values: dict[str, Any] = {}
    for written, value in table.items():
        key = _key(written, value)
        if key in values:
            raise InputError(f"{key} is given twice, in two spellings; keep one")
        if key in _KINDS:
            _validate_kind(key, value)
        values[key] = _path(value, folder) if key in _PATHS else value
    _validate_no_secret(values)
    options = options_in(values)
    # Options reads "true" and "4" as it would from a flag, and callers want the real values.
    return values | {key: getattr(options, OPTIONS[key]) for key in values.keys() - _KINDS.keys()}


def options_in(values: Mapping[str, Any]) -> Options:
    chosen = {key: value for key, value in values.items() if key in OPTIONS}
    if "price" in chosen:
        with located("price"):
            chosen["price"] = price_of(chosen["price"])
    return Options(**{OPTIONS[key]: value for key, value in chosen.items()})


def _key(written: str, value: object) -> str:
    key = as_key(written)
    if key in KEYS:
        return key
    if key.lower().endswith(("key", "token", "secret", "password")):
        raise InputError(
            f"{_NO_SECRETS}; remove {brief(written)}, and set the provider's environment "
            "variable, such as OPENAI_API_KEY, or give --api-key"
        )
    flags = {option: flag for flag, option in OPTIONS.items()}
    if meant := flags.get(key) or near_miss(key, KEYS):
        raise InputError(f"unknown setting {brief(written)}; did you mean {meant!r}?")
    if isinstance(value, dict):
        raise InputError(f"the settings are one list for all commands; remove [{written}]")
    raise InputError(
        f"{brief(written)} isn't a setting. If it is a flag, give it on the command line. "
        f"The settings are {', '.join(KEYS)}"
    )


def _validate_kind(key: str, value: object) -> None:
    kind, example = _KINDS[key]
    try:
        TypeAdapter(kind).validate_python(value, strict=True)
    except ValidationError:
        # The value isn't repeated: it may hold a key.
        raise InputError(f"{key} should be written like this: {key} = {example}") from None
    # TOML reads the \n of "evals\new" as a line break.
    if key in _PATHS and min(str(value)) < " ":
        raise InputError(f"{key} holds a control character; in a path, write / for a backslash")


def _path(written: str, folder: Path) -> Path:
    return Path(os.path.normpath(folder / os.path.expanduser(written)))  # noqa: PTH111


def _validate_no_secret(values: Mapping[str, Any]) -> None:
    """What a judge file would leave out, or a message would hide, is refused here."""
    if any(storable_url(url) != url for url in JudgeConfig(base_url=values.get("base_url")).urls):
        raise InputError(
            f"{_NO_SECRETS}, and base_url has a password or a query, which may be one; "
            "give that address with --base-url"
        )
    for name, value in values.get("param", {}).items():
        is_withheld = value != {} and public_params({name: value}) != {name: value}
        is_in_address = ADDRESS_NAME.search(name) and storable_url(str(value)) != str(value)
        if is_withheld or is_in_address or any(named_secrets({name: value})):
            raise InputError(f"{_NO_SECRETS}, and {brief(name)} may hold one; give it with --param")
