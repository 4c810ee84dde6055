"""A whole run, from tasks to grades: live, through a provider's batch API, or on Ray.

The commands that grade only call `GradingRun`, as do `dry_run` and `grade_batch`.
"""

import logging
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from rubricjudge.backends.loop import blocking
from rubricjudge.judging.build import OWN, Resources, build_grader
from rubricjudge.judging.config import JudgeConfig
from rubricjudge.judging.grader import TaskLike, gradable
from rubricjudge.judging.judge import Judge
from rubricjudge.judging.scheduler import shared_contexts_together
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade, Grades
from rubricjudge.model.run import RunState, RunStopped
from rubricjudge.model.task import Task
from rubricjudge.runs.estimate import Estimate, estimate
from rubricjudge.runs.feed import Feed
from rubricjudge.runs.first_request import FirstRequestFinder
from rubricjudge.runs.spool import Spool

if TYPE_CHECKING:
    from rubricjudge.runs.batch.rounds import BatchRun

Finishing = Iterator[tuple[int, Grade]]

_log = logging.getLogger("rubricjudge")


def dry_run(
    judge: Judge, tasks: Iterable[TaskLike], *, batch: bool = False, show_request: bool = False
) -> Estimate:
    """Check the tasks, and estimate what grading them would take, with no call.

    Args:
        judge: The judge that would grade. Verdicts in its cache are counted as free.
        tasks: Each a `Task` or a dict of its fields. Their Python checks are run.
        batch: Estimate for `grade_batch`, at half price.
        show_request: Also give, as `first_request`, what would be sent first.

    Returns:
        The calls, tokens and dollars, each as a low and a high end. It prints as a table.

    Raises:
        InputError: If a task can't be graded, or with `batch`, if the judge can't be batched.

    Example:
        ```python
        print(dry_run(Judge("gpt-5.4"), load_tasks("tasks.jsonl")))
        ```
    """
    return GradingRun(_config_of(judge), batch=batch).estimate(tasks, show_request)


def grade_batch(judge: Judge, tasks: Iterable[TaskLike]) -> list[Grade]:
    """Grade through OpenAI's or Anthropic's batch API: half price, and up to a day's wait.

    It blocks until the batches end, and logs their progress to the `rubricjudge` logger. If it
    is interrupted they go on running, and the same call collects them.

    Args:
        judge: One OpenAI or Anthropic model, with a cache. Its `max_cost` holds for this call.
        tasks: Each a `Task` or a dict of its fields.

    Returns:
        The grades, in input order.

    Raises:
        InputError: If a task can't be graded, or the judge can't be batched. Nothing is sent.
        RunStopped: On a fault that would fail every call, such as a refused key.

    Example:
        ```python
        grades = grade_batch(Judge("gpt-5.4"), load_tasks("tasks.jsonl"))
        ```
    """
    run = GradingRun(_config_of(judge), batch=True)
    run.prepare(list(gradable(tasks, judge.config.options)))
    with run.grades() as finishing:
        grades = [grade for _, grade in sorted(finishing, key=lambda pair: pair[0])]
    if run.state.stopped:
        raise RunStopped(run.state.stopped, [g for g in grades if not run.state.cut_short(g)])
    return Grades(grades)


def _config_of(judge: Judge) -> JudgeConfig:
    if not isinstance(judge, Judge):
        raise InputError(f"judge should be a Judge, not a {type(judge).__name__}")
    return judge.config


class GradingRun:
    """Either `estimate`; or `prepare`, and then take the `grades`.

    Making one validates the settings and sends nothing. `ray` is a cluster's address, and `say`
    is told how batches are going. `state` follows the run, and `total` counts the prepared tasks.
    """

    def __init__(
        self,
        config: JudgeConfig,
        *,
        batch: bool = False,
        ray: str | None = None,
        resources: Resources = OWN,
        say: Callable[[str], None] = _log.info,
    ) -> None:
        self.state = RunState()
        self.total: int | None = None
        self._config, self._ray = config.resolved(), ray
        self._grader = build_grader(self._config, resources)
        self._tasks: Spool[Task] | list[Task] = []
        self._order: list[int] | None = None
        self._batches: BatchRun | None = None
        if self._config.is_offline and (batch or ray is not None):
            flag = "--batch" if batch else "--ray"
            raise InputError(
                f"--offline sends nothing, so there is no work for {flag}; leave {flag} out, "
                "and the answers that it stored are used all the same"
            )
        if batch and ray is not None:
            raise InputError("with --batch the provider does the work, so there is none for --ray")
        if batch:
            from rubricjudge.runs.batch import rounds

            self._batches = rounds.BatchRun(self._config, self._grader, self.state, say)

    def estimate(self, tasks: Iterable[TaskLike], show_request: bool = False) -> Estimate:
        checked, batches = self._grader.gradable(tasks), self._batches
        if not show_request:
            return estimate(self._grader, checked, batch=batches is not None)
        finder = FirstRequestFinder(self._config, self._grader, batches.row if batches else None)
        found = self.estimate(finder.watching(checked))
        return found.model_copy(update={"first_request": finder.result()})

    def prepare(self, tasks: Spool[Task] | list[Task]) -> None:
        """Validate the whole input before any money is spent, then run any batches."""
        order = shared_contexts_together(self._grader.gradable(tasks))
        self._tasks, self.total = tasks, len(tasks)
        if self._batches:
            self._batches.fill_cache(tasks)
        else:
            self._order = order

    def feed(self, tasks: Iterable[Task]) -> Feed:
        """In place of `prepare`, for tasks that arrive while the run goes on."""
        return Feed(self._grader.gradable(tasks))

    @contextmanager
    def grades(self, tasks: Iterable[Task | Future[None]] | None = None) -> Iterator[Finishing]:
        """Every task's position in the input and its grade, as they finish.

        The prepared input is graded with shared contexts together. `tasks`, given in its place,
        are graded as they come. In a stopped run, tasks get what the cache holds and errors for
        the rest, so that none drops out of the figures.
        """
        if self._ray is None:
            finishing = self._in_planned_order() if tasks is None else self._here(tasks)
            with closing(finishing):
                yield finishing
            return
        from rubricjudge.runs.ray.cluster import connected

        assert tasks is None  # A cluster takes only a prepared input.
        with connected(self._ray), closing(self._on_ray()) as finishing:
            yield finishing

    def _here(
        self, tasks: Iterable[Task | Future[None]]
    ) -> Generator[tuple[int, Grade], None, None]:
        if self._batches:
            return blocking(self._batches.grade_all(tasks))
        return blocking(self._grader.grade_all(tasks, self.state))

    def _in_planned_order(self) -> Generator[tuple[int, Grade], None, None]:
        for at, grade in self._here(task for _, task in self._planned()):
            yield self._order[at] if self._order else at, grade

    def _on_ray(self) -> Generator[tuple[int, Grade], None, None]:
        from rubricjudge.runs.ray.stage import grade_on_ray

        done = bytearray(self.total or 0)
        for position, grade in grade_on_ray(self._config, self._planned(), self.state):
            done[position] = True
            yield position, grade
        # Some are left only if Ray gave up, which stopped the run.
        if missing := [position for position, is_done in enumerate(done) if not is_done]:
            rest = (self._tasks[position] for position in missing)
            yield from ((missing[at], grade) for at, grade in self._here(rest))

    def _planned(self) -> Iterator[tuple[int, Task]]:
        """Each task with its position, in the order to grade them in."""
        return ((at, self._tasks[at]) for at in self._order or range(len(self._tasks)))
