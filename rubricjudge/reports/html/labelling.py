"""The labelling page. It is given tasks and never grades, so no verdict can leak into it."""

from typing import Any

from rubricjudge.audit.labels.join import work_hash
from rubricjudge.audit.labels.sampling import Sample, for_people
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.task import Task
from rubricjudge.reports.html.context import CONTEXT_FILES, shown_to_people, small_print
from rubricjudge.reports.html.page import render_page
from rubricjudge.reports.html.texts import Texts


def labelling_page(sample: Sample) -> bytes:
    draw, texts = sample.draw, Texts()
    tasks = filter(for_people, sample.tasks)
    data = {
        "draw": str(draw),
        # The key for saved answers. It leaves out the draw's size, so that a larger draw starts
        # with the answers given on a smaller one.
        "series": f"{draw.population}:{draw.seed}",
        "tasks": [_task(texts, task, sample.model_of(task)) for task in tasks],
    }
    extra = *CONTEXT_FILES, "label_raters.js", "label_welcome.js"
    return render_page("label", data=data, texts=texts, extra=extra)


def _task(texts: Texts, task: Task, model: str | None) -> dict[str, Any]:
    return {
        "id": task.id,
        "sample": task.sample,
        **({"model": model} if model else {}),  # saved with the labels, and never shown
        "name": task.name,
        "hash": work_hash(task) or "",
        **shown_to_people(texts, task),
        "criteria": [_criterion(criterion) for criterion in for_people(task)],
    }


def _criterion(criterion: Criterion) -> dict[str, Any]:
    return {
        "id": criterion.id,
        "text": criterion.text,
        "more": small_print(criterion),
        "when": criterion.when,
        "path": criterion.path,
        "penalty": criterion.weight < 0,
        "levels": list(criterion.levels.items()) if criterion.levels else None,
    }
