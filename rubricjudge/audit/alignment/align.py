"""`align`: teach a judge from people's labels. numpy and scipy are imported on first use."""

import os
from collections.abc import Iterable
from pathlib import Path

from rubricjudge.audit.agreement import LabelsSource, given_labels
from rubricjudge.audit.alignment.results import Alignment
from rubricjudge.formats.tasks import load_tasks
from rubricjudge.judging.grader import TaskLike, numbered
from rubricjudge.judging.judge import Judge
from rubricjudge.runs.budgeted import Grading, config_of


def align(
    tasks: str | os.PathLike[str] | Iterable[TaskLike],
    labels: LabelsSource,
    judge: Judge | str | None = None,
    *,
    lessons: bool = True,
    notes_model: Judge | str | None = None,
    rounds: int | None = None,
) -> Alignment:
    """Teach a judge from people's labels, and measure its gain on labels that it hasn't seen.

    It tries what applies to the judge, cheapest first, and chooses by cross-validation over groups
    of tasks: a calibration for each criterion, if the judge gives probabilities; a probe, for the
    embedded judge; and worked examples and notes, for a chat model.

    Args:
        tasks: The tasks, each a `Task` or a dict of its fields, or the path of their file. Those
            with no label aren't judged.
        labels: People's labels on criteria, or the path of their table.
        judge: The judge, or a model's name. The default is `Judge()`. Its `max_cost` holds for
            all the calls together.
        lessons: If False, no examples or notes are tried, so each pair is judged only once.
        notes_model: Who writes the notes: a chat judge, or the name of a model on the judge's
            server. The default is the judge's own model.
        rounds: How many times GEPA may rewrite each criterion's notes. The default is 4, or none
            for a model with a price and no `max_cost`.

    Returns:
        The aligned `judge`, with its figures before and after. It prints as tables.

    Raises:
        InputError: If a source can't be read, the judge is a cascade, or there are fewer than 30
            labelled pairs or 5 groups, or the labels are all alike; or, before any call, if no
            method can apply to this judge and these labels.
        RunStopped: On a fault that would fail every call, such as a refused key.

    Example:
        ```python
        from rubricjudge.audit import align

        alignment = align("labelled.jsonl", "labels.csv")
        print(alignment)
        alignment.judge.save("judge.json")
        ```
    """
    from rubricjudge.audit.alignment.aligning import aligned
    from rubricjudge.audit.alignment.teaching.teacher import Teaching

    config = config_of(judge)
    given = load_tasks(Path(tasks)) if isinstance(tasks, str | os.PathLike) else numbered(tasks)
    teaching = Teaching(lessons, notes_model, rounds)
    return aligned(list(given), given_labels(labels), Grading(config), teaching)
