"""A user's own labelled files, as a set."""

from dataclasses import replace
from pathlib import Path

from rubricjudge.audit.labels.join import Catalog
from rubricjudge.audit.labels.whole import read_task_labels
from rubricjudge.audit.sets.labelled import LabelledSet
from rubricjudge.audit.sets.manifest import Manifest
from rubricjudge.display.text import counted
from rubricjudge.formats.labels import load_labels
from rubricjudge.formats.tasks import load_tasks
from rubricjudge.model.base import brief
from rubricjudge.model.errors import InputError
from rubricjudge.model.label import Label
from rubricjudge.model.task import Task


def read(path: Path, labels_file: str | Path | None, *, encoding: str | None = None) -> LabelledSet:
    """Tasks and a labels table, a folder that holds both, or an autorubric dataset."""
    manifest = Manifest(name=str(path), about="Your own labels.")
    if path.is_dir():
        path, labels_file = _inside(path, "tasks"), labels_file or _inside(path, "labels")
    tasks = load_tasks(path, encoding=encoding)
    if labels_file is not None:
        return _joined(manifest, tasks, load_labels(labels_file, encoding=encoding))
    labels = [label for task in tasks for label in _ground_truth(task, path)]
    if not labels:
        raise InputError(
            f"{path} has no ground_truth; pass a table of task_id, criterion and label "
            "with --labels FILE"
        )
    return _joined(manifest, tasks, labels)


def _joined(manifest: Manifest, tasks: list[Task], labels: list[Label]) -> LabelledSet:
    """Refuse bad labels before any money is spent, and leave out the tasks that have none."""
    catalog = Catalog()
    for task in tasks:
        catalog.add_task(task)
    joined = catalog.join(labels)
    if not joined.votes:
        read_task_labels(joined.whole, catalog)
    with_labels = {key[:2] for key in joined.votes}
    with_labels |= {(e.id, e.sample) for e in map(catalog.find_task, joined.whole) if e}
    if not with_labels:
        first = labels[0]
        criterion = "" if first.criterion is None else f", criterion {brief(first.criterion)}"
        raise InputError(
            f"no label fits a task of {manifest.name}: the first is for task "
            f"{brief(first.task_id)}{criterion}; use the tasks' ids"
        )
    exact = [
        replace(label, task_id=entry.id, sample=entry.sample)
        if (entry := catalog.find_task(label))
        else label
        for label in labels
    ]
    kept = [task for task in tasks if (task.id, task.sample) in with_labels]
    labelled = LabelledSet(manifest, kept, exact)
    if left := len(tasks) - len(kept):
        return labelled.noting(f"Left out for having no label: {counted(left, 'task')}.")
    return labelled


def _inside(folder: Path, stem: str) -> Path:
    found = sorted(folder.glob(f"{stem}.*"))
    if len(found) != 1:
        raise InputError(
            f"{folder} should hold one file named {stem}, such as {stem}.jsonl or {stem}.csv, "
            f"and holds {len(found)}; or name the files with --set TASKS --labels FILE"
        )
    return found[0]


def _ground_truth(task: Task, path: Path) -> list[Label]:
    answers = task.metadata.get("ground_truth")
    if answers is None:
        return []
    place = f"{path}, task {brief(task.name)}"
    if (
        not isinstance(answers, list)
        or len(answers) != len(task.rubric)
        or any(isinstance(answer, list | dict) for answer in answers)
    ):
        raise InputError(
            f"{place}: ground_truth should list {len(task.rubric)} labels, one a criterion, "
            f"not {brief(answers)}"
        )
    return [
        Label(task.id, criterion.id, answer, sample=task.sample, place=place)
        for criterion, answer in zip(task.rubric, answers, strict=True)
        if answer not in (None, "CANNOT_ASSESS")
    ]
