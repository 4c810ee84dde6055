"""A task as a person needs it to give a label, which `templates/context.js` draws."""

from typing import Any

from rubricjudge.model.criterion import Criterion, in_full
from rubricjudge.model.task import Task
from rubricjudge.reports.html.shown import shown_context, shown_response
from rubricjudge.reports.html.texts import Texts

CONTEXT_FILES = ("context.js", "context.css")


def shown_to_people(texts: Texts, task: Task) -> dict[str, Any]:
    """Like the judge, they don't see the response's thinking."""
    context = shown_context(texts, task)
    if task.files:
        context.append(("Files (open them yourself)", texts.plain("\n".join(task.files))))
    return {"context": context, "response": shown_response(texts, task, thinking=False)}


def small_print(criterion: Criterion) -> str:
    """Its condition, its description and what its levels mean."""
    when = criterion.when and f"It applies only when: {criterion.when}"
    more = in_full(criterion).removeprefix(criterion.text).strip()
    return "\n".join(filter(None, [when, more]))
