"""The judge that users hold."""

import os
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing
from itertools import takewhile
from pathlib import Path
from typing import Any

from rubricjudge.backends.cache import CacheChoice
from rubricjudge.backends.calls import ChatFunction
from rubricjudge.backends.loop import Flow, awaiting, blocking
from rubricjudge.judging.build import build_grader
from rubricjudge.judging.config import BaseUrl, JudgeConfig, overridden
from rubricjudge.judging.grader import Grader, TaskLike
from rubricjudge.judging.judge_file import read_judge_file, write_judge_file
from rubricjudge.judging.options import Options
from rubricjudge.judging.presets import CriteriaPerCall
from rubricjudge.judging.scheduler import shared_contexts_together
from rubricjudge.model.base import brief, located
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade, Grades
from rubricjudge.model.hashing import cache_key
from rubricjudge.model.rubric import RubricLike
from rubricjudge.model.run import RunState, RunStopped
from rubricjudge.model.task import ContextLike, PromptLike, Task
from rubricjudge.scoring.votes import Vote

OptionsLike = Options | Mapping[str, Any] | None

# How many finished grades may wait in memory behind a slow one before new tasks are held back.
_BACKLOG = 10_000


class Judge:
    """Grades responses against rubrics.

    A call that fails gives an `error` verdict, never a grade. One judge may be shared by threads,
    forked and pickled.

    Args:
        model: Any litellm model; with `base_url`, the name that the server knows; or
            `local:NAME_OR_FOLDER`. The default is the preset's, then `RUBRICJUDGE_MODEL`, then
            the embedded judge.
        base_url: An OpenAI-compatible server, such as `http://localhost:8000/v1`; or a list of
            servers that all have this model.
        api_key: The default is the provider's environment variable.
        reasoning_effort: Such as `low` or `high`. `default` sends none, whatever the preset says.
        concurrency: The most requests in flight at once.
        criteria_per_call: A number, or `"all"`. More is cheaper and less accurate. The default is
            the preset's, or 1.
        cache: A folder for paid verdicts, True for the default folder, or False for none.
        preset: A benchmark's protocol, such as `clbench` or `healthbench`.
        options: The less common settings, as `Options` or a dict.

    Raises:
        InputError: If a setting is wrong, or the cache can't be opened. No call is made.

    Example:
        ```python
        grade = Judge("gpt-5.4").grade("Take 200 mg twice a day.", ["States the dose"])
        print(grade.passed, grade.verdicts[0].reason)
        ```
    """

    def __init__(
        self,
        model: str | None = None,
        *,
        base_url: BaseUrl = None,
        api_key: str | None = None,
        reasoning_effort: str | None = None,
        concurrency: int = 16,
        criteria_per_call: CriteriaPerCall | None = None,
        cache: CacheChoice = True,
        preset: str | None = None,
        options: OptionsLike = None,
    ) -> None:
        config = JudgeConfig(
            model=model,
            base_url=base_url,
            api_key=api_key,
            reasoning_effort=reasoning_effort,
            concurrency=concurrency,
            criteria_per_call=criteria_per_call,
            cache=cache,
            preset=preset,
            options=_as_options(options),
        )
        self._build(config)

    @classmethod
    def from_function(
        cls,
        chat: ChatFunction,
        *,
        name: str,
        concurrency: int = 16,
        criteria_per_call: CriteriaPerCall | None = None,
        cache: CacheChoice = True,
        preset: str | None = None,
        options: OptionsLike = None,
    ) -> "Judge":
        """A judge that calls your function, such as a company's own gateway or SDK.

        It gets the same prompts, reply checks, retries and cache as any other judge. If the
        function still raises after its retries, the verdict is an `error`.

        Args:
            chat: Takes a list of chat messages (dicts with `role` and `content`) and returns the
                reply's text. It may be async. A sync function is called from several threads.
            name: Names the judge in grades, and keys its cache. Change it whenever the model or
                the settings behind the function change.
            concurrency: The most calls at once. Give 1 if the function isn't thread-safe.
            criteria_per_call: As for `Judge`.
            cache: As for `Judge`.
            preset: As for `Judge`, less its model, reasoning effort and request parameters.
            options: As for `Judge`, except `params` and `backend`.

        Returns:
            The judge. It can join a panel or cascade, but can't be saved to a judge file.

        Raises:
            InputError: If `chat` isn't callable, `name` is empty, or a setting is wrong.

        Example:
            ```python
            judge = Judge.from_function(lambda messages: gateway.ask(messages), name="gateway-v2")
            ```
        """
        if not callable(chat):
            raise InputError(f"chat should be a function from messages to text, not {brief(chat)}")
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"name keys the cache, so it should be some text, not {brief(name)}")
        config = JudgeConfig(
            model=name,
            function=chat,
            concurrency=concurrency,
            criteria_per_call=criteria_per_call,
            cache=cache,
            preset=preset,
            options=_as_options(options),
        )
        return cls.from_config(config)

    @classmethod
    def panel(
        cls,
        judges: Iterable["Judge | str"],
        *,
        vote: Vote = "majority",
        options: OptionsLike = None,
    ) -> "Judge":
        """Several judges that vote on each criterion.

        Args:
            judges: Two or more different judges, or models' names.
            vote: `majority`, or `unanimous` for met only if every vote is.
            options: Those that hold for the whole panel, such as `max_cost` or `scoring`.

        Returns:
            The panel. Each of its verdicts keeps the members' own in `votes`.

        Raises:
            InputError: If a judge is repeated, or they differ in how a task is shown or scored.
        """
        whole = _as_options(options).over(Options(vote=vote))
        return cls.from_config(JudgeConfig(members=_configs(judges), options=whole))

    @classmethod
    def cascade(
        cls,
        first: "Judge | str",
        second: "Judge | str",
        *,
        confidence: float,
        options: OptionsLike = None,
    ) -> "Judge":
        """A cheap judge that keeps the verdicts it is sure of, and passes on the rest.

        Args:
            first: A judge that gives probabilities: embedded, verdict-only, or with several
                samples.
            second: The stronger judge.
            confidence: From 0 to 1: how sure `first` must be. `audit.choose_cascade` finds it.
            options: Those that hold for the whole cascade, such as `max_cost` or `scoring`.

        Returns:
            The cascade. Each of its verdicts names in `judge` the model that gave it.

        Raises:
            InputError: If `first` gives no probability, or `confidence` is out of range.
        """
        members, whole = _configs([first, second]), _as_options(options)
        return cls.from_config(JudgeConfig(members=members, confidence=confidence, options=whole))

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        api_key: str | None = None,
        concurrency: int | None = None,
        cache: CacheChoice = True,
        options: OptionsLike = None,
    ) -> "Judge":
        """Read a judge file. The other arguments override it, in all its members.

        Args:
            path: A file that `save` or `rubricjudge audit` wrote, or one written by hand.
            api_key: As for `Judge`. A judge file never holds one.
            concurrency: The default is the file's.
            cache: As for `Judge`.
            options: Those that are set replace the file's.

        Returns:
            The judge.

        Raises:
            InputError: If the file can't be read, or is from a newer release.
        """
        config = read_judge_file(Path(path))
        with located(str(path)):
            changed = overridden(config, api_key, concurrency, cache, _as_options(options))
            return cls.from_config(changed)

    @classmethod
    def from_config(cls, config: JudgeConfig) -> "Judge":
        """A new judge with another's settings, and with rate limits and a budget of its own.

        Args:
            config: The `config` of a judge.

        Returns:
            The judge.

        Raises:
            InputError: If `config` is anything else.
        """
        if not isinstance(config, JudgeConfig):
            kind = type(config).__name__
            raise InputError(f"expected a judge's config, not a {kind}; Judge.load reads a file")
        judge = cls.__new__(cls)
        judge._build(config)
        return judge

    @property
    def config(self) -> JudgeConfig:
        """All the judge's settings, frozen, with defaults filled in. `from_config` takes it."""
        return self._config

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a judge file: every setting but the key, the cache's folder and `offline`.

        Args:
            path: The JSON file to write, or to replace.

        Raises:
            InputError: If the file can't be written, or the judge calls a Python function.
        """
        write_judge_file(self._config, Path(path))

    def grade(
        self,
        response: str | Sequence[Mapping[str, Any]] | None = None,
        rubric: RubricLike = (),
        *,
        prompt: PromptLike = None,
        reference: str | None = None,
        files: str | Path | Sequence[str | Path] = (),
        context: ContextLike = None,
        tools: Sequence[Any] = (),
    ) -> Grade:
        """Grade one response.

        Args:
            response: The text to judge, or chat messages, which are judged as a transcript.
            rubric: The criteria, each a string, a `Criterion` or a dict of its fields.
            prompt: What the response answers: a string, or chat messages.
            reference: A good answer, which the judge may compare with.
            files: Files or folders that are part of the work to judge.
            context: Text, or passages, that the response was to draw on. Evidence may quote them.
            tools: The definitions of the tools that were on offer.

        Returns:
            The grade, with a verdict for each criterion.

        Raises:
            InputError: If the response or the rubric can't be graded. No call is made.
            RunStopped: On a fault that would fail every call, such as a refused key.
        """
        task = _lone_task(
            response=response,
            rubric=rubric,
            prompt=prompt,
            reference=reference,
            files=files,
            context=context,
            tools=tools,
        )
        return self.grade_many([task])[0]

    async def agrade(
        self,
        response: str | Sequence[Mapping[str, Any]] | None = None,
        rubric: RubricLike = (),
        *,
        prompt: PromptLike = None,
        reference: str | None = None,
        files: str | Path | Sequence[str | Path] = (),
        context: ContextLike = None,
        tools: Sequence[Any] = (),
    ) -> Grade:
        """The async form of `grade`.

        Args:
            response: The text to judge, or chat messages, which are judged as a transcript.
            rubric: The criteria, each a string, a `Criterion` or a dict of its fields.
            prompt: What the response answers: a string, or chat messages.
            reference: A good answer, which the judge may compare with.
            files: Files or folders that are part of the work to judge.
            context: Text, or passages, that the response was to draw on. Evidence may quote them.
            tools: The definitions of the tools that were on offer.

        Returns:
            The grade, with a verdict for each criterion.

        Raises:
            InputError: If the response or the rubric can't be graded. No call is made.
            RunStopped: On a fault that would fail every call, such as a refused key.
        """
        task = _lone_task(
            response=response,
            rubric=rubric,
            prompt=prompt,
            reference=reference,
            files=files,
            context=context,
            tools=tools,
        )
        return (await self.agrade_many([task]))[0]

    def grade_many(self, tasks: Iterable[TaskLike]) -> list[Grade]:
        """Check all the tasks, then grade them concurrently.

        Args:
            tasks: Each a `Task` or a dict of its fields. One with no id is numbered from 1.

        Returns:
            The grades, in input order.

        Raises:
            InputError: If any task can't be graded. No call is made.
            RunStopped: On a fault that would fail every call. It carries the finished grades.
        """
        return Grades(blocking(self._all_at_once(tasks)))

    async def agrade_many(self, tasks: Iterable[TaskLike]) -> list[Grade]:
        """The async form of `grade_many`.

        Args:
            tasks: Each a `Task` or a dict of its fields. One with no id is numbered from 1.

        Returns:
            The grades, in input order.

        Raises:
            InputError: If any task can't be graded. No call is made.
            RunStopped: On a fault that would fail every call. It carries the finished grades.
        """
        return Grades([grade async for grade in awaiting(self._all_at_once(tasks))])

    def iter_grades(self, tasks: Iterable[TaskLike]) -> Iterator[Grade]:
        """Grade any number of tasks in flat memory, reading them only as there is room.

        Args:
            tasks: Each a `Task` or a dict of its fields. One with no id is numbered from 1.

        Yields:
            The grades, in input order.

        Raises:
            InputError: On reaching a task that can't be graded.
            RunStopped: On a fault that would fail every call. It carries the grades that were
                finished but not yet yielded.
        """
        return blocking(self._as_they_come(tasks))

    def aiter_grades(self, tasks: Iterable[TaskLike]) -> AsyncIterator[Grade]:
        """The async form of `iter_grades`.

        Args:
            tasks: Each a `Task` or a dict of its fields. One with no id is numbered from 1.

        Yields:
            The grades, in input order.

        Raises:
            InputError: On reaching a task that can't be graded.
            RunStopped: On a fault that would fail every call. It carries the grades that were
                finished but not yet yielded.
        """
        return awaiting(self._as_they_come(tasks))

    def grader(self) -> Grader:
        """Not a public name. Ladders and worlds use it to keep within this judge's limits."""
        graders, process = self._graders, os.getpid()
        return graders.get(process) or graders.setdefault(process, build_grader(self._config))

    def __repr__(self) -> str:
        return f"Judge({self.grader().settings['model']!r})"

    def __getstate__(self) -> dict[str, Any]:
        return {"_config": self._config, "_graders": {}}

    def _build(self, config: JudgeConfig) -> None:
        self._config = config.resolved()
        # By process id: connections, locks and waiters don't survive a fork.
        self._graders = {os.getpid(): build_grader(self._config)}

    def _all_at_once(self, tasks: Iterable[TaskLike]) -> Flow[Grade]:
        checked = list(self.grader().gradable(tasks))
        order = shared_contexts_together(checked) or range(len(checked))
        return self._in_order((checked[position] for position in order), order)

    def _as_they_come(self, tasks: Iterable[TaskLike]) -> Flow[Grade]:
        checked = self.grader().gradable(tasks)
        return self._in_order(checked, is_lazy=not isinstance(tasks, list | tuple))

    def _in_order(
        self, tasks: Iterable[Task], positions: Sequence[int] = (), *, is_lazy: bool = False
    ) -> Flow[Grade]:
        """Grades in input order, each as soon as those before it are there.

        With the tasks' `positions` in the input, all the grades are held until the end, so that
        `RunStopped` carries every one.
        """
        run_state, due = RunState(), 0
        held: dict[int, Grade] = {}
        finishing = self.grader().grade_all(
            takewhile(lambda _: run_state.stopped is None, tasks),
            run_state,
            may_start=lambda: bool(positions) or len(held) < _BACKLOG,
            is_lazy=is_lazy,
        )
        with closing(finishing):
            for step in finishing:
                if isinstance(step, Future):
                    yield step
                elif not run_state.cut_short(step[1]):
                    held[positions[step[0]] if positions else step[0]] = step[1]
                while not positions and due in held:
                    yield held.pop(due)
                    due += 1
        rest = [held[position] for position in sorted(held)]
        if run_state.stopped:
            raise RunStopped(run_state.stopped, rest)
        yield from rest


def _configs(judges: Iterable[Judge | str]) -> tuple[JudgeConfig, ...]:
    if isinstance(judges, str | Judge):
        raise InputError("a panel is a list of judges; put them in [ ]")
    return tuple(each.config if isinstance(each, Judge) else JudgeConfig(each) for each in judges)


def _as_options(options: OptionsLike) -> Options:
    return options if isinstance(options, Options) else Options(**options or {})


def _lone_task(**fields: Any) -> Task:
    """The id is a hash of the content, so that grades made one by one have different ids."""
    task = Task(**fields)
    texts = [criterion.text for criterion in task.rubric]
    return task.model_copy(
        update={"id": cache_key(task.prompt, task.response, texts, *task.files, *task.context)[:12]}
    )
