"""Takes a grade's verdict apart into the verdicts of single models, as the cache holds them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from rubricjudge.judging.evaluators.keys import Settings
from rubricjudge.judging.fit import Fit
from rubricjudge.judging.grader import ADDED_SETTINGS
from rubricjudge.model.verdict import Verdict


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
