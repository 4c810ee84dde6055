"""The figures of some climbs: pure functions of their attempts."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from rubricjudge.model.base import Frozen, brief, unwritten
from rubricjudge.model.errors import InputError
from rubricjudge.model.usage import Usage
from rubricjudge.model.verdict import Fault
from rubricjudge.scoring.figures import Figure, Mean
from rubricjudge.scoring.grouping import NO_GROUP, group_names, known_keys
from rubricjudge.scoring.rules import Bounds
from rubricjudge.sequences.ladders.file import Ladder

# `open` is a level whose outcome isn't known, or any level above it.
Status = Literal["passed", "failed", "open", "locked", "not_applicable"]

_YES, _NO, _UNKNOWN = (1.0, 1.0), (0.0, 0.0), (0.0, 1.0)
_DONE: dict[Status, Bounds] = {"passed": _YES, "failed": _NO, "open": _UNKNOWN, "locked": _NO}
_NOTHING_TO_COUNT = Figure(value=None, bounds=_UNKNOWN, ci95=_UNKNOWN)


class Attempt(Frozen):
    """One attempt at a level.

    Attributes:
        passed: Whether it passed, or None if that is unknown or nothing required applied.
        score: Its score, or None if that is unknown or nothing applied.
        feedback: What the agent was told before this attempt. None on the first.
        agent_error: The agent's own failure, such as a crash, if it had one.
    """

    passed: bool | None
    score: float | None
    feedback: str | None
    agent_error: str | None


class LevelResult(Frozen):
    """How one level of one ladder went.

    Attributes:
        level: Its number, from 1.
        status: `passed`; `failed`; `locked`, if a level below failed; `open`, if its outcome, or
            that of a level below, is unknown; or `not_applicable`, if no required criterion
            applied to the first attempt. Then the climb goes on, and the level leaves the figures.
        attempts: The attempts at it, in order.
    """

    level: int
    status: Status
    attempts: list[Attempt]


class Climb(Frozen):
    """One ladder's run.

    Attributes:
        id: The ladder's id.
        metadata: The ladder's metadata.
        levels: The result of each level, lowest first.
        fault: Why a level is still open, if one is.
    """

    id: str
    metadata: dict[str, Any]
    levels: list[LevelResult]
    fault: Fault | None = None


class Completion(Frozen):
    """How far an agent got on some ladders. Shares of levels count the locked ones too.

    Attributes:
        ladders: The number of ladders.
        levels: The number of levels in them all.
        level_completion: The share of levels passed.
        ladder_completion: The share of ladders with every level passed.
        first_try_completion: The share of levels passed before the ladder's first failed attempt.
        feedback_gain: `level_completion` minus `first_try_completion`.
        not_applicable: The levels in which nothing required applied. No share counts them.
    """

    ladders: int
    levels: int
    level_completion: Figure
    ladder_completion: Figure
    first_try_completion: Figure
    feedback_gain: Figure
    not_applicable: int = unwritten(0)


class LevelRate(Frozen):
    """How the levels with one number went, across ladders.

    Attributes:
        level: The number, from 1.
        ladders: How many ladders have such a level.
        reached: In how many of them it was attempted.
        passed: In how many it was passed.
        pass_rate: `passed` as a share of `ladders`, whether or not they reached it, less those in
            which nothing required applied.
    """

    level: int
    ladders: int
    reached: int
    passed: int
    pass_rate: Figure


class LadderSummary(Completion):
    """The result of `run_ladders`. Shares of levels count the locked ones too.

    Attributes:
        ladders: The number of ladders.
        levels: The number of levels in them all.
        level_completion: The share of levels passed.
        ladder_completion: The share of ladders with every level passed.
        first_try_completion: The share of levels passed before the ladder's first failed attempt.
        feedback_gain: `level_completion` minus `first_try_completion`.
        not_applicable: The levels in which nothing required applied. No share counts them.
        format: The version of the format of `summary.json`.
        by_level: The results for each level number.
        by: The key that `groups` is broken down by, if any.
        groups: The same figures for each value of `by`.
        climbs: Each ladder's levels and attempts.
        settings: The run's `revisions`, `feedback` and `fresh`.
        agent: The agent's name, and the settings or hashes that identify it.
        judge: The judge's settings.
        usage: The judge's usage, including its diagnoses, since the run first started.
        agent_usage: The agent's usage since the run first started, if it is a model.
        output: The run's folder.
    """

    format: int = 1
    by_level: list[LevelRate]
    by: str | None
    groups: dict[str, Completion]
    climbs: list[Climb]
    settings: dict[str, Any]
    agent: dict[str, Any]
    judge: dict[str, Any]
    usage: Usage
    agent_usage: Usage
    output: str


def completion(climbs: Sequence[Climb], revisions: int) -> dict[str, Any]:
    """The fields of `Completion`. Intervals count each ladder once."""
    done, whole, first, gain = Mean(), Mean(), Mean(), Mean()
    for climb in climbs:
        counted = [level for level in climb.levels if level.status != "not_applicable"]
        if counted:
            whole.add(climb.id, _DONE[counted[-1].status])
        unaided = _YES
        for level in counted:
            unaided = _first_try(unaided, level)
            done.add(climb.id, _DONE[level.status])
            first.add(climb.id, unaided)
            gain.add(climb.id, _NO if unaided == _YES else _DONE[level.status])
    no_gain = Figure(value=0, bounds=_NO, ci95=_NO)
    levels = sum(len(climb.levels) for climb in climbs)
    return {
        "ladders": len(climbs),
        "levels": levels,
        "level_completion": done.figure() or _NOTHING_TO_COUNT,
        "ladder_completion": whole.figure() or _NOTHING_TO_COUNT,
        "first_try_completion": first.figure() or _NOTHING_TO_COUNT,
        "feedback_gain": (gain.figure() or _NOTHING_TO_COUNT) if revisions else no_gain,
        "not_applicable": levels - done.count,
    }


def _first_try(below: Bounds, level: LevelResult) -> Bounds:
    """Whether a level was passed with no revision so far. `below` is that for the level below."""
    passed = level.attempts[0].passed if level.attempts else None
    if below == _NO or passed is False:
        return _NO
    return _YES if passed else _UNKNOWN


def by_level(climbs: Sequence[Climb]) -> list[LevelRate]:
    rates = []
    for index in range(max(len(climb.levels) for climb in climbs)):
        levels = {climb.id: climb.levels[index] for climb in climbs if index < len(climb.levels)}
        mean = Mean()
        for id, level in levels.items():
            if level.status != "not_applicable":
                mean.add(id, _DONE[level.status])
        rates.append(
            LevelRate(
                level=index + 1,
                ladders=len(levels),
                reached=sum(bool(level.attempts) for level in levels.values()),
                passed=sum(level.status == "passed" for level in levels.values()),
                pass_rate=mean.figure() or _NOTHING_TO_COUNT,
            )
        )
    return rates


def members(ladders: Iterable[Ladder], by: str | None) -> Mapping[str, set[str]]:
    """The ids of the ladders in each group."""
    if by is None:
        return {}
    groups, known = defaultdict(set), set()
    for ladder in ladders:
        task = ladder.levels[0].task.model_copy(update={"id": ladder.id, "group": None})
        known |= set(known_keys(task)) - {"tag"}
        for name in group_names(task, "metadata.group" if by == "group" else by) or [NO_GROUP]:
            groups[name].add(ladder.id)
    if set(groups) == {NO_GROUP}:
        choices = ", ".join(map(brief, sorted(known)))
        raise InputError(f"no ladder has {brief(by)} to group by; choose from {choices}")
    return dict(sorted(groups.items(), key=lambda group: (group[0] == NO_GROUP, group[0])))
