"""The labelling page. It is given tasks and never grades, so no verdict can leak into it."""

from typing import Any

from rubricjudge.audit.labels.join import work_hash
from rubricjudge.audit.labels.sampling import Sample, for_people
from rubricjudge.model.criterion import Criterion, in_full
from rubricjudge.model.task import Task
from rubricjudge.reports.html.page import render_page
from rubricjudge.reports.html.shown import shown_texts


def labelling_page(sample: Sample) -> bytes:
    draw = sample.draw
    data = {
        "draw": str(draw),
        # The key for saved answers. It leaves out the draw's size, so that a larger draw starts
        # with the answers given on a smaller one.
        "series": f"{draw.population}:{draw.seed}",
        "tasks": [_task(task, sample.model_of(task)) for task in sample.tasks if for_people(task)],
    }
    return render_page("label", data=data)


def _task(task: Task, model: str | None) -> dict[str, Any]:
    passages = [*shown_texts(task), ("Files (open them yourself)", "\n".join(task.files))]
    return {
        "id": task.id,
        "sample": task.sample,
        **({"model": model} if model else {}),  # saved with the labels, and never shown
        "name": task.name,
        "hash": work_hash(task) or "",
        "context": [(title, text) for title, text in passages if text],
        "response": task.final_answer,
        "criteria": [_criterion(criterion) for criterion in for_people(task)],
    }


def _criterion(criterion: Criterion) -> dict[str, Any]:
    return {
        "id": criterion.id,
        "text": criterion.text,
        "more": in_full(criterion).removeprefix(criterion.text).strip(),
        "when": criterion.when,
        "path": criterion.path,
        "penalty": criterion.weight < 0,
        "levels": list(criterion.levels.items()) if criterion.levels else None,
    }
