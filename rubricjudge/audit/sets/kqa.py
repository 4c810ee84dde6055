"""K-QA: does an answer to a patient's question entail each statement that physicians wrote?"""

import csv
from pathlib import Path

from rubricjudge.audit.sets.labelled import LabelledSet
from rubricjudge.audit.sets.manifest import Manifest
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.hashing import short_hash
from rubricjudge.model.label import Label
from rubricjudge.model.task import Task

_ANSWERS = {"Entailment": "met", "Neutral": "unmet", "Contradiction": "unmet"}
_RATERS = {f"label_{number}": f"physician{number}" for number in range(3)}


def read(manifest: Manifest, files: list[Path]) -> LabelledSet:
    answers: dict[tuple[str, str], list[dict[str, str]]] = {}
    with files[0].open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            answers.setdefault((row["Question"], row["llm_x"]), []).append(row)
    tasks, labels = [], []
    for (question, model), rows in answers.items():
        group = short_hash(question)[:8]  # the set gives its questions no ids
        task = Task(
            id=f"{group}/{model}",
            group=group,
            prompt=question,
            response=rows[0]["answer"],
            rubric=[_criterion(row) for row in rows],
            metadata={"model": model},
        )
        tasks.append(task)
        labels += [
            Label(task.id, criterion.id, _ANSWERS[row[column]], rater, group=group)
            for criterion, row in zip(task.rubric, rows, strict=True)
            for column, rater in _RATERS.items()
        ]
    return LabelledSet(manifest, tasks, labels)


def _criterion(row: dict[str, str]) -> Criterion:
    category = row["category_x"].lower()
    return Criterion(
        f"The response states or implies this: {row['claim']}",
        tags=category,
        required=category == "must_have",
    )
