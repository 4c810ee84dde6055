"""A task as a writer is shown it: all that a judge would see, except the response."""

import json
import sys

from rubricjudge.audit.wording import abridged
from rubricjudge.model.chat.transcript import entries
from rubricjudge.model.fence import fence
from rubricjudge.model.task import Task


def without_response(task: Task, *, longest: int = sys.maxsize, show_prompt: bool = True) -> str:
    """Each part is cut to `longest` characters. It is empty if the task has nothing else."""
    parts = {"notes": task.guidelines, "reference": task.reference}
    if show_prompt:
        parts = {
            "context": "\n\n".join(task.context),
            "tools": "\n".join(json.dumps(t, ensure_ascii=False, default=str) for t in task.tools),
            "prompt": _conversation(task),
            **parts,
        }
    return "\n".join(fence(name, abridged(text, longest)) for name, text in parts.items() if text)


def _conversation(task: Task) -> str:
    turns = entries(task.prompt)
    if [(turn.kind, turn.name) for turn in turns] == [("message", "user")]:
        return turns[0].text.strip()
    return "\n".join(turn.fenced for turn in turns)
