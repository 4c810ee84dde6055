"""Work that grades in several rounds, under one budget."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from itertools import chain

from rubricjudge.backends.budget import budget_of
from rubricjudge.backends.loop import blocking
from rubricjudge.backends.providers.prices import PlannedCall
from rubricjudge.display.text import counted
from rubricjudge.judging.build import build_grader, sharing
from rubricjudge.judging.config import JudgeConfig
from rubricjudge.judging.grader import Grader
from rubricjudge.judging.judge import Judge
from rubricjudge.model.base import brief
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade
from rubricjudge.model.run import RunState, RunStopped
from rubricjudge.model.task import Task
from rubricjudge.runs.estimate import calls_by_task

# Given a count, its unit and the run's state, it yields what to call as each one is done.
Watch = Callable[[int, str, RunState], AbstractContextManager[Callable[[], None]]]


@contextmanager
def unwatched(total: int, unit: str, run_state: RunState) -> Iterator[Callable[[], None]]:
    yield lambda: None


def config_of(judge: Judge | str | None) -> JudgeConfig:
    """From a judge, a model's name, or None for the default judge."""
    if not isinstance(judge, Judge | str | None):
        raise InputError(f"judge should be a Judge or a model's name, not {brief(judge)}")
    return (judge if isinstance(judge, Judge) else Judge(judge)).config


class Grading:
    """`config` is the judge. `state` counts what all the calls have spent."""

    def __init__(self, config: JudgeConfig, watch: Watch = unwatched) -> None:
        self.config, self.watch = config, watch
        self.budget = budget_of(config.options.max_cost)
        self.state = RunState()
        self._built: tuple[JudgeConfig, Grader] | None = None

    def grader(self, config: JudgeConfig) -> Grader:
        """The same one while the config is, so that its rate limits hold from call to call."""
        if self._built is None or self._built[0] is not config:
            self._built = config, build_grader(config, sharing(self.budget))
        return self._built[1]

    def grade(self, config: JudgeConfig, tasks: Sequence[Task], unit: str = "tasks") -> list[Grade]:
        """Grades in the tasks' order, by this judge or a variant. Raises `RunStopped`."""
        grader, grades = self.grader(config), {}
        with (
            self.watch(len(tasks), unit, self.state) as advance,
            closing(blocking(grader.grade_all(tasks, self.state))) as finishing,
        ):
            for position, grade in finishing:
                grades[position] = grade
                advance()
        self.validate_running()
        return [grades[position] for position in range(len(tasks))]

    def plan_calls(self, tasks: Iterable[Task]) -> Iterator[PlannedCall]:
        """For a dry run: the calls that this judge would make on these tasks."""
        return chain.from_iterable(calls_by_task(self.grader(self.config), tasks, self.state))

    def validate_running(self) -> None:
        """Offline, a miss ends the work too, as each round builds on the answers of the last."""
        if fault := self.state.stopped or self.state.cache_miss:
            raise RunStopped(fault)


def failures_in(grades: Sequence[Grade]) -> tuple[int, list[str]]:
    """How many verdicts the judge failed to give, and a warning if any."""
    faults = [verdict.error for grade in grades for verdict in grade.verdicts if verdict.error]
    if not faults:
        return 0, []
    lost = counted(len(faults), "verdict")
    return len(faults), [f"left out as the judge failed: {lost} (first: {faults[0].message})"]
