"""A labelled set as grades, with the raters' majority in place of a judge."""

import os
from pathlib import Path
from statistics import fmean

from rubricjudge.audit.corrected import majority
from rubricjudge.audit.labels.join import Catalog, place_of, whole_left_out
from rubricjudge.audit.labels.picked import without_picked
from rubricjudge.audit.labels.sampling import task_key
from rubricjudge.audit.sets.calibrate import load_set
from rubricjudge.display.text import counted
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Scoring
from rubricjudge.model.verdict import Verdict
from rubricjudge.runs.entrants import Source
from rubricjudge.scoring.rules import make_grade

# A set's criteria are all required unless it says otherwise, so few tasks pass.
_RULE = Scoring(headline="score")


def graded_by_people(
    name: str | Path, labels: object, encoding: str | None
) -> tuple[Source, list[str], list[str]]:
    """The set's grades, notes and warnings. A criterion with no label is an unknown verdict."""
    if not (labels is None or isinstance(labels, str | os.PathLike)):
        raise InputError("a set's labels are one file; give its path")
    found = load_set(name, labels=None if labels is None else Path(labels), encoding=encoding)
    catalog = Catalog()
    for task in found.tasks:
        catalog.add_task(task)
    usable, warnings = without_picked(found.labels, "a ranking")
    joined = catalog.join(usable)
    warnings += joined.warnings
    if joined.whole:
        warnings.append(whole_left_out(joined))
    if joined.unmatched:
        warnings.append(
            f"{counted(len(joined.unmatched), 'label')} matched no task and criterion "
            f"(first: {place_of(joined.unmatched[0])})"
        )
    grades, ties = [], 0
    for task in found.tasks:
        verdicts = []
        for criterion in task.rubric:
            unasked = Verdict(id=criterion.id, status="skipped")
            tied = majority(criterion, unasked, task_key(task), joined.votes)
            values = [each.value for each in tied if each.value is not None]
            verdicts.append(Verdict.of_value(criterion.id, fmean(values)) if tied[1:] else tied[0])
            ties += len(tied) > 1
        grades.append(make_grade(task, verdicts, scoring=_RULE))
    manifest = found.manifest
    whose = "people's" if manifest.labelled_by == "people" else "a model's"
    credit = f" ({manifest.credit})" if manifest.credit else ""
    notes = [f"Ranked by the majority of {whose} labels{credit}, with no judge.", *manifest.notes]
    if ties:
        notes.append(f"Raters tie on {counted(ties, 'verdict')}: each counts as partly met.")
    return Source(grades, str(name), str(name)), notes, warnings
