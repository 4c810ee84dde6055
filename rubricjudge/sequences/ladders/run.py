"""The ladder protocol: a level opens once the one below has passed, with revisions on feedback."""

import json
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

from rubricjudge.backends.calls import CallFailed
from rubricjudge.formats.writing import encode_line
from rubricjudge.judging.judge import Judge
from rubricjudge.model.base import brief, suggestion
from rubricjudge.model.chat.parts import Message
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade, can_pass
from rubricjudge.model.task import Task
from rubricjudge.model.usage import NOTHING, total
from rubricjudge.model.verdict import Fault
from rubricjudge.sequences.agents.base import AgentLike
from rubricjudge.sequences.engine import Episode, Run, Step
from rubricjudge.sequences.folders import remove
from rubricjudge.sequences.ladders.feedback import Coach, Feedback
from rubricjudge.sequences.ladders.file import Given, Ladder, LadderLike, Level, load_ladders
from rubricjudge.sequences.ladders.summary import (
    Attempt,
    Climb,
    Completion,
    LadderSummary,
    LevelResult,
    Status,
    by_level,
    completion,
    members,
)
from rubricjudge.sequences.log import LOG_NAME, read_log

_TIED = Fault(
    kind="undecided",
    message="the judge's votes were tied; judge again with an odd number of them",
    retryable=False,
)


@dataclass(frozen=True)
class Rules:
    revisions: int = 1
    feedback: Feedback = "diagnosis"
    fresh: bool = False

    def __post_init__(self) -> None:
        if type(self.revisions) is not int or self.revisions < 0:
            raise InputError(f"revisions should be 0 or more, not {brief(self.revisions)}")
        if self.feedback not in get_args(Feedback):
            cure = suggestion(str(self.feedback), get_args(Feedback))
            raise InputError(f"unknown feedback {brief(self.feedback)}; {cure}")


def run_ladders(
    ladders: LadderLike | Iterable[LadderLike],
    agent: AgentLike | None,
    judge: Judge,
    *,
    revisions: int = 1,
    feedback: Feedback = "diagnosis",
    fresh: bool = False,
    by: str | None = None,
    output: str | Path | None = None,
    parallel: int = 1,
) -> LadderSummary:
    """Have an agent work through ladders: levels that each open once the one below has passed.

    A failure of the judge or of a provider isn't raised. It leaves that climb open, and the figures
    as bounds.

    Args:
        ladders: One or more ladders: paths of YAML or JSON files, or dicts of the same shape.
        agent: A function from a `Turn` to the answer, a `ProgramAgent` or a `ModelAgent`. With
            None, the answers logged in `output` are judged again, under that run's rules.
        judge: The judge.
        revisions: How many more attempts the agent gets at a level that it failed.
        feedback: What it is told after failing: only that it did (`pass-fail`), what was wrong
            (`diagnosis`), or the failed `criteria` in full, which gives away the answer.
        fresh: Whether to empty the history and the folder at each level, as a control.
        by: A metadata key, or `id`, to break the figures down by.
        output: The folder for the log and the results; by default, `outputs/ladder-HASH`. Calling
            again with the same folder resumes the run.
        parallel: How many ladders to run at once.

    Returns:
        The completion rates, and every attempt at every level.

    Raises:
        InputError: If a ladder or an argument is invalid, the agent can't be started, or `output`
            can't be written, is in use or holds a different run.

    Example:
        ```python
        from rubricjudge import Judge
        from rubricjudge.sequences import run_ladders

        ladder = {"levels": [{"prompt": "Capital of Australia?", "rubric": ["Names Canberra"]}]}
        summary = run_ladders(ladder, lambda turn: "Canberra.", Judge("gpt-5.4"))
        print(summary.level_completion.value)
        ```
    """
    rules = Rules(revisions, feedback, fresh)
    return climb_all(ladders, agent, judge, rules, by, output, parallel)[0]


def climb_all(
    given: LadderLike | Iterable[LadderLike],
    agent: AgentLike | None,
    judge: Judge,
    rules: Rules,
    by: str | None,
    output: str | Path | None,
    parallel: int,
    tell: Callable[[Step], None] = lambda step: None,
) -> tuple[LadderSummary, Run]:
    """`run_ladders`, which also calls `tell` as each attempt ends, and returns the `Run`."""
    ladders = load_ladders(given)
    groups = members(ladders, by)
    if agent is None and output:
        rules = _logged_rules(Path(output) / LOG_NAME) or rules
    setup = {"ladders": {ladder.id: ladder.sha256 for ladder in ladders}, **vars(rules)}
    with Run("ladder", setup, agent, judge, output) as run:
        coach = Coach(run, rules.feedback)

        def climb(ladder: Ladder) -> tuple[Climb, _Climber]:
            with run.episode(ladder.id) as episode:
                climber = _Climber(episode, rules, coach, tell)
                return climber.climb(ladder), climber

        climbs, climbers = zip(*run.each(climb, ladders, parallel), strict=True)
        steps = [step for climber in climbers for step in climber.steps]
        grades = [step.grade for step in steps if step.grade]
        summary = LadderSummary(
            **completion(climbs, rules.revisions),
            by_level=by_level(climbs),
            by=by,
            groups={
                name: Completion(**completion([c for c in climbs if c.id in ids], rules.revisions))
                for name, ids in groups.items()
            },
            climbs=list(climbs),
            settings=vars(rules),
            agent=run.header["agent"],
            judge=run.grader.settings,
            usage=total([*(g.usage for g in grades), *(c.coaching for c in climbers)]),
            agent_usage=total(step.usage for step in steps),
            output=str(run.output),
        )
        run.save(grades, summary.model_dump(mode="json"))
    return summary, run


def _logged_rules(log: Path) -> Rules | None:
    """The rules that a logged run was played under, which also apply when it is judged again."""
    headers = [entry for entry in read_log(log) if entry["type"] == "run"] if log.is_file() else []
    if not headers or headers[-1]["kind"] != "ladder":
        return None
    return Rules(**{name: headers[-1]["setup"][name] for name in vars(Rules())})


class _Climber:
    """One ladder's climb. The judge is shown the levels passed so far, but no failed attempt."""

    def __init__(
        self, episode: Episode, rules: Rules, coach: Coach, tell: Callable[[Step], None]
    ) -> None:
        self._episode, self._rules, self._coach, self._tell = episode, rules, coach, tell
        self._history: list[Message] = []
        self._accepted: list[Message] = []
        self._fault: Fault | None = None
        self.steps: list[Step] = []
        self.coaching = NOTHING

    def climb(self, ladder: Ladder) -> Climb:
        results: list[LevelResult] = []
        status: Status = "passed"
        for number, level in enumerate(ladder.levels, start=1):
            attempts: list[Attempt] = []
            if status in ("passed", "not_applicable"):
                self._prepare(level)
                status = self._attempts(level, number, attempts)
            elif status == "failed":
                status = "locked"
            results.append(LevelResult(level=number, status=status, attempts=attempts))
        # Make it JSON: metadata given in Python may hold any object.
        metadata = json.loads(encode_line(ladder.metadata))
        return Climb(id=ladder.id, metadata=metadata, levels=results, fault=self._fault)

    def _prepare(self, level: Level) -> None:
        if self._rules.fresh:
            self._history, self._accepted = [], []
            remove(self._episode.folder)
            self._episode.folder.mkdir()
        files = {name: self._as_first_made(name, given) for name, given in level.files.items()}
        replace(level, files=files).furnish(self._episode.folder)

    def _as_first_made(self, name: str, given: Given) -> Given:
        """Reuse the database as first built, since SQL that reads the clock differs on a resume."""
        if not given.sql:
            return given
        made = self._episode.once([name, given.sql], lambda: b64encode(given.content).decode())
        return replace(given, content=b64decode(made))

    def _attempts(self, level: Level, number: int, attempts: list[Attempt]) -> Status:
        feedback = None
        while True:
            step, grade = self._attempt(level, number, len(attempts) + 1, feedback)
            attempts.append(
                Attempt(
                    passed=grade.passed,
                    score=grade.score,
                    feedback=step.feedback,
                    agent_error=step.error,
                )
            )
            if grade.passed is None and can_pass(grade):
                faults = (verdict.error for verdict in grade.verdicts if verdict.error)
                self._fault = step.fault or next(faults, _TIED)
                return "open"
            if grade.passed is not False:
                self._accepted += [{"role": "user", "content": level.prompt}, step.messages[1]]
                # A revision to which nothing required applies has taken away what failed.
                return "passed" if grade.passed or len(attempts) > 1 else "not_applicable"
            if len(attempts) > self._rules.revisions:
                return "failed"
            try:
                feedback = self._feedback(step, grade)
            except CallFailed as failure:
                self._fault = failure.fault
                return "open"

    def _attempt(
        self, level: Level, number: int, attempt: int, feedback: str | None
    ) -> tuple[Step, Grade]:
        name, task = f"level {number}, attempt {attempt}", self._task(level, number, attempt)
        step = self._episode.step(
            name, level.prompt, task, feedback=feedback, history=self._history
        )
        assert step.grade is not None
        self._history += step.messages
        self.steps.append(step)
        self._tell(step)
        return step, step.grade

    def _task(self, level: Level, number: int, attempt: int) -> Task:
        asked = [*self._accepted, {"role": "user", "content": level.prompt}]
        update = {
            "prompt": asked if self._accepted else level.prompt,
            "sample": attempt,
            "metadata": {**level.task.metadata, "level": number, "attempt": attempt},
        }
        return level.task.model_copy(update=update)

    def _feedback(self, step: Step, grade: Grade) -> str | None:
        if self._episode.run.agent is None:  # With no agent, there is nobody to read it.
            return None
        text, usage = self._coach.feedback(self._episode, step, grade)
        self.coaching += usage
        return text
