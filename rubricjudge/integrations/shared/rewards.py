"""What the trainers' reward functions share: from rollouts to numbers, and what a failure means."""

import logging
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple, SupportsFloat, get_args

from rubricjudge.backends.throttle.circuit_breaker import TASKS_IN_A_ROW, CircuitBreaker
from rubricjudge.formats.layouts.columns import Columns
from rubricjudge.integrations.shared.cells import RubricChoice
from rubricjudge.integrations.shared.rollouts import RolloutReader
from rubricjudge.judging.config import JudgeConfig
from rubricjudge.judging.judge import Judge
from rubricjudge.model.base import brief, located
from rubricjudge.model.errors import InputError
from rubricjudge.model.expected import deciding
from rubricjudge.model.grade import Grade, can_pass, has_score
from rubricjudge.model.run import RunStopped
from rubricjudge.model.task import Task
from rubricjudge.model.verdict import Fault, Verdict
from rubricjudge.scoring.worst_case import is_complete, worst_cases

OnError = Literal["raise", "lower_bound", "group_mean"]
Reward = Literal["score", "expected_score", "pass"] | Callable[[Grade], float]
# A row of the training data, and one completion of it.
Rollout = tuple[Mapping[str, Any], Any]

_FIGURES = {"score": "score", "expected_score": "expected_score", "pass": "passed"}
_CURE = "give the judge the option verdict_only, or several samples"
_TIED = Fault(kind="undecided", message="the judge's votes were tied", retryable=False)
_log = logging.getLogger("rubricjudge")


class Rewarded(NamedTuple):
    """A completion's grade, and its reward unless missing verdicts could change that."""

    grade: Grade
    known: float | None

    @property
    def figures(self) -> dict[str, float]:
        """For the host's log: whether the reward is a stand-in, and how many verdicts failed."""
        faults = _faults(self.grade.verdicts)
        return {"unjudged": float(self.known is None), "error_verdicts": float(len(faults))}


class Rewarder:
    def __init__(
        self,
        judge: Judge,
        on_error: OnError,
        reward: Reward,
        rubric: RubricChoice,
        columns: Columns | None,
    ) -> None:
        if on_error not in (choices := get_args(OnError)):
            raise InputError(
                f"on_error should be one of {', '.join(choices)}, not {brief(on_error)}"
            )
        if not isinstance(judge, Judge):
            raise InputError(f"judge should be a Judge, not a {type(judge).__name__}")
        _validate_reward(reward, judge.config)
        self.on_error = on_error
        self._judge, self._reward = _without_default_cache(judge), reward
        self.reader = RolloutReader(rubric, columns, whole=judge.config.options.conversation)
        self._breaker = CircuitBreaker()

    def rewards(self, rollouts: Iterable[Rollout]) -> list[Rewarded]:
        return self._vetted(self._judge.grade_many(self._tasks(rollouts)))

    async def arewards(self, rollouts: Iterable[Rollout]) -> list[Rewarded]:
        return self._vetted(await self._judge.agrade_many(self._tasks(rollouts)))

    def applies(self, grade: Grade) -> bool:
        """False if conditions left nothing to reward. That is no failure of the judge's."""
        return can_pass(grade) if self._reward == "pass" else has_score(grade)

    def lowest(self, rewarded: Rewarded) -> float:
        """The reward if every missing verdict went against the completion.

        If nothing applies, nothing was earned, unless there were only penalties to avoid.
        """
        grade, known = rewarded
        if known is not None:
            return known
        if not self.applies(grade):
            return float(all(criterion.weight <= 0 for criterion in grade.task.rubric))
        if self._reward in ("score", "pass"):
            return grade.bounds[0] if self._reward == "score" else 0.0
        return min(each for each in map(self._known, worst_cases(grade)) if each is not None)

    def _known(self, grade: Grade) -> float | None:
        """A function sees only complete grades, so it can't take a failure for a low score."""
        if callable(self._reward):
            return _called(self._reward, grade) if has_score(grade) and is_complete(grade) else None
        value = getattr(grade, _FIGURES[self._reward])
        return None if value is None else float(value)

    def _tasks(self, rollouts: Iterable[Rollout]) -> list[Task]:
        tasks = []
        for position, (row, completion) in enumerate(rollouts, start=1):
            with located(f"completion {position} of the batch"):
                task = self.reader.task(row, completion, position)
                if self._reward == "pass" and not any(item.required for item in task.rubric):
                    raise InputError('no criterion is required, so none passes; use reward="score"')
            tasks.append(task)
        return tasks

    def _vetted(self, grades: list[Grade]) -> list[Rewarded]:
        rewards = [Rewarded(grade, self._known(grade)) for grade in grades]
        self._stop_in_an_outage(rewards)
        unjudged = [grade for grade, known in rewards if known is None and self.applies(grade)]
        if not unjudged:
            return rewards
        fault = next(filter(None, map(_first_fault, unjudged)), _TIED)
        news = f"{len(unjudged)} of {len(grades)} completions have no known reward"
        if self.on_error == "raise":
            raise _stop(f'{news}, and on_error is "raise"', fault, grades)
        _log.warning("rubricjudge: %s; using %s. The cause: %s", news, self.on_error, fault.message)
        return rewards

    def _stop_in_an_outage(self, rewards: list[Rewarded]) -> None:
        """A judge's circuit breaker covers one run, and a trainer's run may be a single task."""
        if any(map(_was_answered, rewards)):
            self._breaker.answered()
            return
        grades = [each.grade for each in rewards]
        for fault in filter(None, map(_first_fault, grades)):
            if self._breaker.trips(object(), fault.kind, had_cache_hits=False, patient=False):
                news = f"the judge failed on {TASKS_IN_A_ROW} completions in a row"
                raise _stop(news, fault, grades)


def _validate_reward(reward: object, config: JudgeConfig) -> None:
    if not (callable(reward) or reward in tuple(_FIGURES)):
        raise InputError(
            f"reward should be one of {', '.join(_FIGURES)}, or a function of the grade, "
            f"not {brief(reward)}"
        )
    if reward != "pass" and config.options.stop_early:
        raise InputError('stop_early leaves scores unknown; drop it, or use reward="pass"')
    if reward == "expected_score" and not config.gives_probabilities:
        raise InputError(
            f"{config.model} gives no probability, so there is no expected score; {_CURE}"
        )


def _called(function: Callable[[Grade], float], grade: Grade) -> float:
    """Anything but a finite number is refused: a trainer would take it for 0, or learn NaN."""
    value: object = function(grade)
    if isinstance(value, SupportsFloat) and math.isfinite(value):
        return float(value)
    name = getattr(function, "__name__", type(function).__name__)
    message = f"the reward function {name} returned {brief(value)}; it should give a finite number"
    if value is None and grade.expected_score is None:
        message += f". If it reads expected_score, this judge gives none: {_CURE}"
    raise InputError(message)


def _without_default_cache(judge: Judge) -> Judge:
    """Rollouts hardly repeat, so they would only fill the user's cache. A named folder stays."""
    config = judge.config
    uncached = config.changed(
        lambda part: replace(part, cache=part.cache is not True and part.cache)
    )
    return judge if uncached == config else Judge.from_config(uncached)


def _faults(verdicts: Iterable[Verdict]) -> list[Fault]:
    return [verdict.error for verdict in verdicts if verdict.error]


def _first_fault(grade: Grade) -> Fault | None:
    votes = (vote for each in grade.verdicts for vote in deciding(each, grade.judge).votes or ())
    return next(iter(_faults([*grade.verdicts, *votes])), None)


def _was_answered(rewarded: Rewarded) -> bool:
    """Not if the reward is unknown and one model of a panel or cascade failed on every vote."""
    grade, known = rewarded
    votes = [vote for verdict in grade.verdicts for vote in verdict.votes or ()]
    if known is None and {v.judge for v in votes} != {v.judge for v in votes if not v.error}:
        return False
    pairs = zip(grade.task.rubric, grade.verdicts, strict=True)
    return any(not item.check and each.status not in ("error", "skipped") for item, each in pairs)


def _stop(news: str, fault: Fault, grades: list[Grade]) -> RunStopped:
    return RunStopped(fault.model_copy(update={"message": f"{news}: {fault.message}"}), grades)
