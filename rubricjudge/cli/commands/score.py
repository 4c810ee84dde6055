"""`rubricjudge score`"""

from collections import Counter
from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rubricjudge.audit.corrected import Correction
from rubricjudge.audit.labels.models import Member
from rubricjudge.cli.exits import say
from rubricjudge.cli.flags.common import Encoding, LabelsMap, parse_map
from rubricjudge.cli.flags.groups import with_flag_groups
from rubricjudge.cli.results import ResultFlags, Results
from rubricjudge.display.text import counted
from rubricjudge.formats.grades import iter_grades_file
from rubricjudge.formats.labels import load_labels
from rubricjudge.model.base import brief
from rubricjudge.model.errors import InputError
from rubricjudge.scoring.rules import rescore


class Clip(str, Enum):
    never = "never"
    task = "task"
    mean = "mean"


@with_flag_groups
def score(
    grades: Annotated[Path, Argument(metavar="GRADES", help="A file that `grade` wrote.")],
    *,
    clip: Annotated[
        Clip | None,
        Option(help="Keep each task's score, or the mean, in 0..1. Default: as stored."),
    ] = None,
    labels: Annotated[
        Path | None,
        Option(metavar="FILE", help="Add what people would have given, from a labelled sample."),
    ] = None,
    columns: LabelsMap = None,
    encoding: Encoding = None,
    wanted: ResultFlags,
) -> None:
    """Score stored verdicts again, with no model."""
    if columns and not labels:
        raise InputError("--map names the columns of --labels; add that, or remove it")
    given = load_labels(labels, columns=parse_map(columns), encoding=encoding) if labels else None
    results = Results(wanted, Correction(given) if given else None)
    seen: Counter[tuple[str, str]] = Counter()
    for position, grade in enumerate(iter_grades_file(grades)):
        rule = grade.scoring.model_copy(update={"clip": clip.value}) if clip else None
        results.add(position, rescore(grade, rule))
        seen[grade.task.name, Member.of(grade.task).model] += 1
    if repeated := [name for (name, _), count in seen.items() if count > 1]:
        say(
            f"{counted(len(repeated), 'task')} graded more than once (first {brief(repeated[0])}); "
            "every line is counted, so keep one for each id and sample",
            "warning",
        )
    elif len({name for name, _ in seen}) < len(seen):
        say("several models' answers are pooled here; rubricjudge rank compares them", "warning")
    results.finish()
