"""Takes a grade's verdict apart into the verdicts of single models, as the cache holds them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from rubricjudge.judging.conditions import conditions_of
from rubricjudge.judging.evaluators.keys import Settings
from rubricjudge.judging.fit import Fit
from rubricjudge.judging.grader import ADDED_SETTINGS
from rubricjudge.judging.prompting.lessons import keyed
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.grade import Grade
from rubricjudge.model.verdict import Verdict

_CONDITION = ("condition",)


@dataclass(frozen=True)
class Vote:
    """A verdict in a grade, and the judge that gave it, whose `settings` are in its cache key.

    `place` says where it is in a panel or cascade. `fits` were applied, in order, between the
    cache and the grade.
    """

    verdict: Verdict
    settings: Settings
    sample: int = 1
    place: tuple[str, ...] = ()
    fits: tuple[Fit, ...] = ()


@dataclass(frozen=True)
class Asked:
    """A criterion or its condition, as its cache key has it, and the grade's answer."""

    criterion: Criterion
    answer: Verdict
    place: tuple[str, ...]
    why_no_call: str | None

    def votes(self, judge: Settings) -> Iterator[Vote]:
        """`judge` is the grade's. A fit is never applied to a condition."""
        votes = votes_in(self.answer, judge)
        return (replace(vote, fits=()) for vote in votes) if self.place == _CONDITION else votes


def questions_behind(grade: Grade, criterion: Criterion, verdict: Verdict) -> Iterator[Asked]:
    """The criterion's condition, if it has one, and then the criterion."""
    questions: list[tuple[tuple[str, ...], Criterion, Verdict]] = [((), criterion, verdict)]
    if criterion.when and verdict.condition:
        condition = conditions_of(grade.task.rubric)[criterion.when]
        questions.insert(0, (_CONDITION, condition, verdict.condition))
    for place, asked, answer in questions:
        taught = keyed(asked, grade.judge.get("lessons_sha256", {}))
        yield Asked(taught, answer, place, _why_no_call(grade, asked, answer))


def questions_in(grade: Grade) -> list[Asked]:
    """Every criterion, and each condition once."""
    judged = zip(grade.task.rubric, grade.verdicts, strict=True)
    found = {each.criterion.id: each for pair in judged for each in questions_behind(grade, *pair)}
    return list(found.values())


def votes_on(questions: Iterable[Asked], judge: Settings) -> Iterator[tuple[Asked, Vote]]:
    """Each vote on those of the questions that a model was asked."""
    called = (asked for asked in questions if not asked.why_no_call)
    return ((asked, vote) for asked in called for vote in asked.votes(judge))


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


def votes_in(verdict: Verdict, judge: Settings) -> Iterator[Vote]:
    """`judge` is a grade's. A panel's verdict that has no votes comes back whole."""
    settings = {name: value for name, value in judge.items() if name not in ADDED_SETTINGS}
    return _taken_apart(Vote(verdict, settings))


def _taken_apart(vote: Vote) -> Iterator[Vote]:
    if "fit" in vote.settings:
        settings = dict(vote.settings)
        fit = Fit(**settings.pop("fit"))
        vote = replace(vote, settings=settings, fits=(fit, *vote.fits))
    members, verdicts = vote.settings.get("members", []), vote.verdict.votes or []
    is_cascade = "confidence" in vote.settings
    if members and _has_all_votes(vote.verdict, vote.settings):
        for at, (member, verdict) in enumerate(zip(members, verdicts, strict=True)):
            name = f"vote {at + 1} of {len(members)}"
            place = (*vote.place, ("first judge", "second judge")[at] if is_cascade else name)
            # Only one model's samples have equal settings.
            sample = members[: at + 1].count(member)
            yield from _taken_apart(Vote(verdict, member, sample, place))
    elif is_cascade:  # It kept its first judge's verdict.
        place = (*vote.place, "first judge")
        yield from _taken_apart(replace(vote, settings=members[0], place=place))
    else:
        yield vote


def _has_all_votes(verdict: Verdict, settings: Settings) -> bool:
    """Whether the verdict has a vote from each member, at every depth.

    The count isn't enough: a cascade that kept its first judge's two samples has two votes too.
    """
    members, votes = settings.get("members", []), verdict.votes or []
    return len(votes) == len(members) and all(map(_could_be_from, votes, members))


def _could_be_from(verdict: Verdict, settings: Settings) -> bool:
    if "confidence" in settings and _could_be_from(verdict, settings["members"][0]):
        return True
    # A verdict that a fit made an error of has lost its votes.
    has_lost_them = "fit" in settings and verdict.error is not None and not verdict.votes
    return has_lost_them or _has_all_votes(verdict, settings)
