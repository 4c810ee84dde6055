"""What to ask a rater: a random sample of tasks, or the pairs that judges found hard."""

import os
from collections.abc import Iterator, Sequence
from typing import get_args

from rubricjudge.audit.labels.join import Catalog, Key, work_hash
from rubricjudge.audit.labels.matching import read_judges
from rubricjudge.audit.labels.picked import Pick, Picked
from rubricjudge.audit.labels.sampling import (
    Population,
    Sample,
    TaskKey,
    draw_sample,
    for_people,
    lot,
    task_key,
)
from rubricjudge.audit.labels.values import condition_id
from rubricjudge.audit.labels.verdicts import Judged, Verdicts
from rubricjudge.formats.grades import iter_grades_file
from rubricjudge.model.base import brief, suggestion
from rubricjudge.model.errors import InputError
from rubricjudge.model.label import Label
from rubricjudge.model.task import Task
from rubricjudge.model.verdict import Verdict

# Doubt is 1 at a probability of a half, and 0 at 0 or 1. This takes probabilities of 0.2 to 0.8.
_LEAST_DOUBT = 0.4
_NONE_FOUND = {
    "disagree": "the judges differ on no pair that can be labelled; try --pick unsure or random",
    "unsure": "no verdict is undecided, has split votes or has a probability from 0.2 to 0.8; "
    "grade with --samples 3, give another judge to draw disagreements, or use --pick random",
}


def draw_for_labelling(
    judged: Judged,
    size: int = 100,
    *,
    pick: Pick | None = None,
    seed: int = 0,
    encoding: str | None = None,
) -> list[Label]:
    """Draw what `rubricjudge label` would ask, as blank labels to fill in with a tool of your own.

    Args:
        judged: One or more judges' verdicts, as for `audit`. One must have the responses.
        size: The most to draw: tasks for `random`, and else pairs (one criterion of one task).
        pick: `random` for a simple random sample; `disagree` for a random sample of the pairs on
            which the judges differ; or `unsure` for the pairs that a judge is least sure of. The
            default is `disagree` for several judges, and else `random`.
        seed: Another seed draws others. With the same seed, a larger draw holds the smaller one.
        encoding: Of the tables that aren't UTF-8. The default is a guess, with a warning.

    Returns:
        A `Label` for each pair, whose `label` is None. Keep its `draw`, which tells `audit` and
        `corrected_scores` whether it is of a random sample.

    Raises:
        InputError: If a source can't be read, none has the responses, or there is nothing to ask.

    Example:
        ```python
        from dataclasses import replace

        from rubricjudge.audit import draw_for_labelling

        blanks = draw_for_labelling(["strong.jsonl", "candidate.jsonl"], 50)
        labels = [replace(blank, label=input(blank.criterion_text)) for blank in blanks]
        ```
    """
    sample = draw(judged, size, pick, seed, encoding)
    return [
        Label(
            task.id,
            criterion.id,
            None,
            sample=task.sample,
            response_hash=digest,
            criterion_text=criterion.text,
            draw=str(sample.draw),
            model=sample.model_of(task),
        )
        for task, digest in zip(sample.tasks, map(work_hash, sample.tasks), strict=True)
        for criterion in for_people(task)
    ]


def draw(judged: Judged, size: int, pick: Pick | None, seed: int, encoding: str | None) -> Sample:
    if pick not in (None, *get_args(Pick)):
        raise InputError(f"there is no pick {brief(pick)}; {suggestion(str(pick), get_args(Pick))}")
    if not isinstance(size, int) or size < 1:
        raise InputError(f"size is a whole number from 1 up, not {brief(size)}")
    if isinstance(judged, str | os.PathLike) and pick in (None, "random"):
        # One file is read as a stream, so that it may be huge, or a pipe.
        return _at_random((grade.task for grade in iter_grades_file(os.fspath(judged))), size, seed)
    judges, catalog = read_judges(judged, [], encoding)
    tasks = next((judge.tasks for judge in judges if judge.tasks), None)
    if tasks is None:
        raise InputError("a table holds no responses to show; add a grades file of the same tasks")
    pick = pick or ("disagree" if len(judges) > 1 else "random")
    if pick == "random":
        return _at_random(map(catalog.as_given, tasks), size, seed)
    if pick == "disagree" and len(judges) < 2:
        raise InputError("it takes two judges to disagree; add one, or use --pick unsure")
    return _hard_pairs(judges, catalog, size, pick, seed)


def _at_random(tasks: Iterator[Task], size: int, seed: int) -> Sample:
    sample = draw_sample(tasks, size, seed)
    if not any(map(for_people, sample.tasks)):
        raise InputError(
            "the tasks drawn have nothing to ask a person, only empty or missing answers and "
            "criteria that code checks; raise -n, or grade other responses"
        )
    return sample


def _hard_pairs(
    judges: Sequence[Verdicts], catalog: Catalog, size: int, pick: Pick, seed: int
) -> Sample:
    """Each task keeps only the criteria that were drawn, so a page asks no others."""
    keys = dict.fromkeys(task_key(task) for judge in judges for task in judge.tasks)
    tasks = {key: catalog.as_given(task) for key in keys if (task := catalog.entry(*key).task)}
    hardness = disputed(judges) if pick == "disagree" else _doubted(judges)
    # A rater answers a criterion and its condition as one question.
    found = {
        (*key, each.id): most
        for key, task in tasks.items()
        for each in for_people(task)
        if (most := max(hardness.get((*key, id), 0) for id in (each.id, condition_id(each.id))))
    }
    if not found:
        raise InputError(_NONE_FOUND[pick])
    drawn = sorted(found, key=lambda key: (-found[key], lot(seed, *key)))[:size]
    asked: dict[TaskKey, set[str]] = {}
    for key in drawn:
        asked.setdefault(key[:2], set()).add(key[2])
    population = Population(tasks.values())
    record = Picked(pick, seed, len(drawn), population.fingerprint)
    shown = [_only(tasks[key], ids) for key, ids in asked.items()]
    return Sample(record, shown, len(found), population.by_model)


def _only(task: Task, ids: set[str]) -> Task:
    return task.model_copy(update={"rubric": tuple(c for c in task.rubric if c.id in ids)})


def disputed(judges: Sequence[Verdicts]) -> dict[Key, float]:
    """All count the same, so that those drawn are a fair sample of where the judges differ."""
    values: dict[Key, set[float]] = {}
    for judge in judges:
        for key, answer in judge.answers.items():
            if answer.value is not None:
                values.setdefault(key, set()).add(answer.value)
    return {key: 1.0 for key, given in values.items() if len(given) > 1}


def _doubted(judges: Sequence[Verdicts]) -> dict[Key, float]:
    doubts: dict[Key, float] = {}
    for key, doubt in (each for judge in judges for each in _doubts(judge)):
        if doubt >= _LEAST_DOUBT:
            doubts[key] = max(doubt, doubts.get(key, 0))
    return doubts


def _doubts(judge: Verdicts) -> Iterator[tuple[Key, float]]:
    for key, answer in judge.answers.items():
        if answer.probability is not None:
            yield key, round(1 - abs(2 * answer.probability - 1), 8)
    for grade in judge.grades:
        for verdict in grade.verdicts:
            parts = [verdict, *([verdict.condition] if verdict.condition else [])]
            yield (*task_key(grade.task), verdict.id), max(map(_doubt_in_votes, parts))


def _doubt_in_votes(verdict: Verdict) -> float:
    """Any split counts, also between two levels that are both unmet. A failure is no doubt."""
    if verdict.status == "undecided":
        return 1.0
    values = {vote.value for vote in verdict.votes or ()} - {None}
    return _LEAST_DOUBT if len(values) > 1 else 0.0
