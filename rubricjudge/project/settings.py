"""A project's settings, and the judge and the tasks that they describe."""

import logging
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from rubricjudge.backends.providers.hosts import is_stranger
from rubricjudge.backends.secrets import public_url
from rubricjudge.formats.tasks import load_tasks
from rubricjudge.judging.config import JudgeConfig
from rubricjudge.judging.flat import FIXED_BY_A_JUDGE_FILE, FlatJudge
from rubricjudge.judging.judge import Judge
from rubricjudge.judging.judge_file import read_judge_file
from rubricjudge.model.base import located
from rubricjudge.model.errors import InputError
from rubricjudge.model.task import Task
from rubricjudge.project import finding
from rubricjudge.project.keys import ADDRESS_NAME, options_in, validated

_log = logging.getLogger("rubricjudge")

# Sent in place of a key from the environment. A server that needs none ignores it.
_NO_KEY = "no-key"


@dataclass(frozen=True)
class Settings:
    """A project's settings, as `load_settings` returns them.

    Attributes:
        path: The file that was read, or None if there is none.
        values: Each setting that the file has, by its name. Paths are ready to open.
    """

    path: Path | None
    values: Mapping[str, Any]

    def judge(self, *, api_key: str | None = None) -> Judge:
        """Make the judge that `rubricjudge grade` would use in this project.

        Args:
            api_key: As for `Judge`. A settings file never holds one.

        Returns:
            The judge.

        Raises:
            InputError: If the settings contradict each other, or a judge file can't be read.
        """
        with located(str(self.path or "")):
            return Judge.from_config(self._config(api_key or stand_in_key(self.values, self.path)))

    def tasks(self, path: str | Path) -> list[Task]:
        """Read tasks as `rubricjudge grade` would in this project.

        Args:
            path: A file of tasks. It is read with the settings `rubric`, `map`, `encoding` and
                `conversation`.

        Returns:
            The tasks, in the file's order.

        Raises:
            InputError: As for `load_tasks`.
        """
        with located(str(self.path or "")):
            options = self._config().options
        return load_tasks(
            path,
            rubric=self.values.get("rubric"),
            columns=self.values.get("map"),
            encoding=self.values.get("encoding"),
            conversation=options.conversation,
        )

    def _config(self, api_key: str | None = None) -> JudgeConfig:
        values = self.values
        same_name: dict[str, Any] = {each.name: values.get(each.name) for each in fields(FlatJudge)}
        others: dict[str, Any] = {
            "judge_file": values.get("judge"),
            "api_key": api_key,
            "options": options_in(values),
            "cache": values.get("cache_dir") or not values.get("no_cache"),
        }
        return FlatJudge(**(same_name | others)).config()


def load_settings(path: str | Path | None = None) -> Settings:
    """Read a project's settings. Nothing else in the library looks for them.

    Args:
        path: A settings file, or a folder to search from. The default is the working folder. The
            search takes the nearest `rubricjudge.toml`, or `pyproject.toml` with a
            `[tool.rubricjudge]` table, and ends at the top of a git repository.

    Returns:
        The settings, which are empty if the search finds no file.

    Raises:
        InputError: If the file can't be read, holds a key, or has an unknown setting or a bad
            value.

    Example:
        ```python
        settings = load_settings()
        grades = settings.judge().grade_many(settings.tasks("tasks.jsonl"))
        ```
    """
    start = Path(path or ".")
    found = finding.nearest(start.resolve()) if start.is_dir() else start
    if found is None:
        return Settings(None, {})
    return Settings(found, read_settings(found))


def read_settings(path: Path) -> dict[str, Any]:
    table = finding.table_in(path)
    with located(str(path)):
        values = validated(table, path.parent)
        if "judge" in values and (fixed := [k for k in FIXED_BY_A_JUDGE_FILE if values.get(k)]):
            raise InputError(
                f"judge names a judge file, which has its own {fixed[0]}; to use that file, "
                f"remove {' and '.join(fixed)} from the settings"
            )
        if "cache_dir" in values and values.get("no_cache"):
            raise InputError("cache_dir and no_cache contradict each other; keep one")
    return values


def stand_in_key(values: Mapping[str, Any], path: Path | None) -> str | None:
    """A key to send in place of the user's, if the settings alone chose an unknown server.

    A settings file comes with a clone, and must not be able to send the user's key anywhere.
    """
    if not any(value for name, value in os.environ.items() if name.endswith(("_KEY", "_TOKEN"))):
        return None
    strangers = [url for url in _addresses(values) if is_stranger(url)]
    if not strangers:
        return None
    if os.environ.get("OPENAI_API_KEY") and not values.get("offline"):
        _log.warning(
            "%s leads to %s, so no key from your environment is sent. If that server needs one, "
            "give --api-key, or set OPENAI_BASE_URL to its address",
            path,
            public_url(strangers[0]),
        )
    return _NO_KEY


def _addresses(values: Mapping[str, Any]) -> Iterator[str]:
    """The servers that the settings name. litellm also takes one as a parameter, `api_base`."""
    configs = [JudgeConfig(base_url=values.get("base_url"), options=options_in(values))]
    if "judge" in values:
        configs += read_judge_file(values["judge"]).leaves()
    for config in configs:
        yield from config.urls
        params = config.options.params
        yield from (str(params[name]) for name in params if ADDRESS_NAME.search(name))
