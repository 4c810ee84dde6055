"""Which calls lie behind a grade's verdicts, and why some verdicts have none."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime, timezone
from difflib import get_close_matches

from rubricjudge.backends.cache import CacheChoice, folder_of
from rubricjudge.judging.conditions import conditions_of
from rubricjudge.judging.grader import origin_of
from rubricjudge.judging.prompting.lessons import keyed
from rubricjudge.model.base import brief, number_as_text
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade
from rubricjudge.model.verdict import Verdict
from rubricjudge.runs.show.finder import Finder, Found, missing
from rubricjudge.runs.show.results import GradeCalls, VerdictCalls, as_call
from rubricjudge.runs.show.votes import Vote, votes_in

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
    """The criterion's condition, if it has one, and then the criterion."""
    questions: list[tuple[tuple[str, ...], Criterion, Verdict]] = [((), criterion, verdict)]
    if criterion.when and verdict.condition:
        condition = conditions_of(grade.task.rubric)[criterion.when]
        questions.insert(0, (("condition",), condition, verdict.condition))
    for place, asked, answer in questions:
        if why := _why_no_call(grade, asked, answer):
            yield _part(criterion.id, place, asked, Vote(answer, {}), Found(note=why))
            continue
        taught = keyed(asked, grade.judge.get("lessons_sha256", {}))
        for vote in votes_in(answer, grade.judge):
            yield _part(criterion.id, place, asked, vote, _find(vote, taught, finder))


def _why_no_call(grade: Grade, criterion: Criterion, verdict: Verdict) -> str | None:
    if grade.task.response is None:
        return "No call was made: there is no response to judge."
    if grade.task.is_empty:
        return "No call was made: an empty answer fails without a judge."
    if verdict.condition and verdict.condition.status != "met":
        how = "doesn't hold" if verdict.condition.status == "unmet" else "wasn't settled"
        return f"No call was made: its condition {how}."
    if criterion.check:
        said = f" It said: {verdict.reason}" if verdict.reason else ""
        return f"No call was made: a check decides this criterion.{said}"
    if verdict.status == "skipped":
        return "It was skipped: with --stop-early, another criterion had already failed the task."
    return None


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


def _part(
    id: str, place: tuple[str, ...], asked: Criterion, vote: Vote, found: Found
) -> VerdictCalls:
    time = found.time and datetime.fromtimestamp(found.time, timezone.utc)
    return VerdictCalls(
        criterion=id,
        part=", ".join((*place, *vote.place)) or None,
        text=asked.text,
        status=vote.verdict.status,
        error=vote.verdict.error,
        calls=[as_call(vote.settings["model"], sent) for sent in found.calls],
        time=time.strftime("%Y-%m-%dT%H:%M:%SZ") if time else None,
        note=found.note,
        is_missing=found.is_missing,
    )
