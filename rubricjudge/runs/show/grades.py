"""Which calls lie behind a grade's verdicts, and why some verdicts have none."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime, timezone
from difflib import get_close_matches

from rubricjudge.backends.cache import CacheChoice, folder_of
from rubricjudge.judging.grader import origin_of
from rubricjudge.model.base import brief, number_as_text
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade
from rubricjudge.model.verdict import Verdict
from rubricjudge.runs.show.finder import Finder, Found, missing
from rubricjudge.runs.show.results import GradeCalls, VerdictCalls, as_call
from rubricjudge.runs.show.votes import Asked, Vote, questions_behind

_MOST_LISTED = 10
_EMBEDDED = (
    "The embedded judge's turns are shown before its model's chat template. It writes no answer: "
    "in the first reply's place is the model's probability of each word that it could start with."
)


def show(grade: Grade, criterion: str | None = None, *, cache: CacheChoice = True) -> GradeCalls:
    """The exact requests and raw replies behind a grade, from the cache and with no call.

    Args:
        grade: One that a judge gave, or that `load_grades` read.
        criterion: A criterion's id or text. The default is all of them.
        cache: The folder of the judge's cache, or True for the default folder.

    Returns:
        The calls of each verdict, vote and condition, or a note on why there are none to show.
        It prints as text.

    Raises:
        InputError: If the criterion is unknown, or the folder has no cache that can be read.

    Example:
        ```python
        grade = Judge("gpt-5.4").grade("Take 200 mg twice a day.", ["States the dose"])
        print(show(grade, "c1"))
        ```
    """
    if not isinstance(grade, Grade):
        kind = type(grade).__name__
        raise InputError(f"expected one Grade, not a {kind}; load_grades reads a file of them")
    if (folder := folder_of(cache)) is None:
        raise InputError("requests and replies are read from a cache; give its folder, or True")
    finder = Finder(folder, origin_of(grade.task, grade.judge))
    parts = [
        part for chosen in _chosen(grade, criterion) for part in _parts(grade, *chosen, finder)
    ]
    return GradeCalls(task=grade.task.name, verdicts=parts)


def grades_of(task: str, grades: Iterable[Grade]) -> list[Grade]:
    """The grades with this id, which is all of its samples, or with this `id#sample`."""
    found, names = [], []
    for grade in grades:
        names.append(grade.task.name)
        if task in (grade.id, grade.task.name):
            found.append(grade)
    if not found:
        raise InputError(
            f"there is no task {brief(task)}; {_suggestion(task, list(dict.fromkeys(names)))}"
        )
    return found


def _chosen(grade: Grade, wanted: str | None) -> list[tuple[Criterion, Verdict]]:
    judged = list(zip(grade.task.rubric, grade.verdicts, strict=True))
    if wanted is None:
        return judged
    wanted = str(number_as_text(wanted))
    by_id = [pair for pair in judged if pair[0].id == wanted]
    if found := by_id or [pair for pair in judged if pair[0].text == wanted]:
        return found
    rubric = grade.task.rubric
    cure = _suggestion(wanted, [each.id for each in rubric], [each.text for each in rubric])
    raise InputError(f"task {brief(grade.task.name)} has no criterion {brief(wanted)}; {cure}")


def _suggestion(wrong: str, names: list[str], also: Iterable[str] = ()) -> str:
    """Unlike the suggestion for a key, it keeps case, and there may be too many names to list."""
    if nearest := get_close_matches(wrong[:1000], [*names, *also], n=1):
        return f"did you mean {brief(nearest[0])}?"
    more = f" and {len(names) - _MOST_LISTED:,} more" if len(names) > _MOST_LISTED else ""
    return f"choose from {', '.join(map(brief, names[:_MOST_LISTED]))}{more}"


def _parts(
    grade: Grade, criterion: Criterion, verdict: Verdict, finder: Finder
) -> Iterator[VerdictCalls]:
    for asked in questions_behind(grade, criterion, verdict):
        if asked.why_no_call:
            yield _part(criterion.id, asked, Vote(asked.answer, {}), Found(note=asked.why_no_call))
            continue
        for vote in asked.votes(grade.judge):
            yield _part(criterion.id, asked, vote, _find(vote, asked.criterion, finder))


def _find(vote: Vote, criterion: Criterion, finder: Finder) -> Found:
    if "model" not in vote.settings:
        return missing("This grade doesn't name its judge, so its calls can't be looked up.")
    if "members" in vote.settings:
        return missing("This verdict holds no votes, so no calls can be looked up for it.")
    found = finder.find(vote, criterion)
    is_embedded = str(vote.settings["model"]).startswith("local:") and "precision" in vote.settings
    if is_embedded and found.calls:
        return replace(found, note=" ".join(filter(None, (found.note, _EMBEDDED))))
    return found


def _part(id: str, asked: Asked, vote: Vote, found: Found) -> VerdictCalls:
    time = found.time and datetime.fromtimestamp(found.time, timezone.utc)
    return VerdictCalls(
        criterion=id,
        part=", ".join((*asked.place, *vote.place)) or None,
        text=asked.criterion.text,
        status=vote.verdict.status,
        error=vote.verdict.error,
        calls=[as_call(vote.settings["model"], sent) for sent in found.calls],
        time=time.strftime("%Y-%m-%dT%H:%M:%SZ") if time else None,
        note=found.note,
        is_missing=found.is_missing,
    )
