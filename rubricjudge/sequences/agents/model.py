"""An agent that is a chat model. With no tools, it reads and writes the folder through text."""

import re
import sqlite3
from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

from rubricjudge.backends.calls import Request
from rubricjudge.backends.client import Client
from rubricjudge.backends.loop import submit
from rubricjudge.judging.config import JudgeConfig, is_embedded
from rubricjudge.judging.endpoint import endpoint_settings
from rubricjudge.judging.files.workspace import Workspace
from rubricjudge.judging.prompting.template import bundled_prompt
from rubricjudge.model.chat.thinking import without_thinking
from rubricjudge.model.errors import InputError
from rubricjudge.model.hashing import digest
from rubricjudge.model.run import RunState
from rubricjudge.sequences.agents.base import Reply, Turn, request_text
from rubricjudge.sequences.folders import inside, run_sql

_SHOWN_CHARACTERS = 24_000
_OPENING = re.compile(r"=== *(file|sql): *(\S.*?) *===\s*")
_CLOSING = re.compile(r"=== *end *===\s*")


class ModelAgent:
    """An agent that is a chat model.

    Args:
        model: A litellm model, or with `base_url` the name that the server knows.
        base_url: An OpenAI-compatible server.
        api_key: The default is the provider's environment variable.
        params: Sent with every request, such as `{"max_tokens": 500}`.
        timeout: The seconds that one request may take.

    Raises:
        InputError: If `model` is the embedded one, which only judges, or the URL is malformed.
    """

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        params: Mapping[str, Any] | None = None,
        timeout: float = 600.0,
    ) -> None:
        if not model or (is_embedded(model) and not base_url):
            raise InputError(
                "the embedded model only judges; name a provider's model as the agent, "
                "or serve yours and add --agent-base-url"
            )
        at = JudgeConfig(model, base_url=base_url).resolved().endpoint()
        endpoint = replace(at, api_key=api_key, params=dict(params or {}), timeout=timeout)
        self._client = Client(endpoint)
        self._system = bundled_prompt("ladder_agent.txt").strip()
        settings = endpoint_settings(endpoint)
        self.identity = {"name": model, **settings, "prompt_sha256": digest(self._system)}

    def without_files(self) -> "ModelAgent":
        """The same model as a plain chat, for a protocol that keeps no files."""
        plain = copy(self)
        plain._system, plain.identity = "", {**self.identity, "prompt_sha256": None}
        return plain

    def reply(self, turn: Turn, run_state: RunState) -> Reply:
        asked = "\n\n".join([*_shown_files(turn.folder), request_text(turn.prompt, turn.feedback)])
        messages = [
            *([{"role": "system", "content": self._system}] if self._system else []),
            *turn.history,
            {"role": "user", "content": asked},
        ]
        request = Request(messages, as_given=True)
        answer = submit(self._client.ask(request, str, run_state, turn.folder)).result()
        error = _apply(answer.value, turn.folder) if self._system else None
        return Reply(answer.value, error, answer.usage)


def _shown_files(folder: Path) -> Iterator[str]:
    """Smallest first, so that one large file doesn't crowd out the rest."""
    workspace, room = Workspace([str(folder)]), _SHOWN_CHARACTERS
    for entry in sorted(workspace.entries.values(), key=lambda entry: (entry.size, entry.name)):
        is_large_text = entry.kind == "text" and entry.size > 4 * room
        text = "" if is_large_text else workspace.document(entry).text
        if len(text) > room or (entry.size and not text):
            yield f"({entry.name}, of {entry.size:,} bytes, is not shown.)"
        else:
            room -= len(text)
            kind = "database" if entry.kind == "sqlite" else "file"
            yield f"=== {kind}: {entry.name} ===\n{text.rstrip()}\n=== end ==="


def _apply(answer: str, folder: Path) -> str | None:
    """Make the changes that the answer asks for, or say why one can't be made."""
    for kind, name, body in _blocks(without_thinking(answer)):
        try:
            path = inside(folder, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            if kind == "sql":
                run_sql(path, body)
            else:
                path.write_bytes(body.encode(errors="replace"))
        except (ValueError, OSError, sqlite3.Error) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            return f"its change to {name} failed: {cause}"
    return None


def _blocks(answer: str) -> list[tuple[str, str, str]]:
    """A block that isn't closed runs to the next one, or to the end."""
    blocks: list[tuple[str, str, list[str]]] = []
    lines: list[str] = []
    for line in answer.split("\n"):
        if opening := _OPENING.fullmatch(line):
            lines = []
            blocks.append((opening[1], opening[2], lines))
        elif _CLOSING.fullmatch(line):
            lines = []
        else:
            lines.append(f"{line}\n")
    return [(kind, name, "".join(body)) for kind, name, body in blocks]
