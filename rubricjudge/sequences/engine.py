"""The engine under ladders and worlds: ask, judge and log each step, and none of them twice.

A protocol is plain code that plays an `Episode` from its start. To resume is to play it again:
what the log holds comes back from there, with the folder as it was.
"""

import json
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from rubricjudge.backends.budget import budget_of
from rubricjudge.backends.calls import CallFailed
from rubricjudge.backends.loop import blocking
from rubricjudge.formats.grades import format_of, save_grades
from rubricjudge.formats.writing import replacing
from rubricjudge.judging.build import build_grader, sharing
from rubricjudge.judging.judge import Judge
from rubricjudge.model.chat.parts import Message
from rubricjudge.model.checks import DeclaredCheck
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade
from rubricjudge.model.hashing import cache_key
from rubricjudge.model.run import RunState
from rubricjudge.model.task import Task
from rubricjudge.model.usage import NOTHING, Usage
from rubricjudge.model.verdict import Fault
from rubricjudge.sequences.agents.base import (
    AgentLike,
    Turn,
    as_agent,
    exchange,
    fingerprint,
    request_text,
)
from rubricjudge.sequences.folders import Snapshots, remove
from rubricjudge.sequences.log import LOG_NAME, Entry, Log

Item = TypeVar("Item")
Result = TypeVar("Result")

_RESULTS = ("grades.jsonl", "summary.json")
_LONGEST_REPEATED_HISTORY = 12  # messages
_INTERRUPTED = Fault(kind="interrupted", message="the run was interrupted", retryable=True)
_NOT_PLAYED = Fault(
    kind="no_agent",
    message="the logged run has no answer at this step; give the agent to go on",
    retryable=False,
)


@dataclass(frozen=True)
class Step:
    """What the agent was shown and answered, and the `snapshot` of its folder afterwards.

    `error` is the agent's own failure. `fault` is why there is no answer yet: the step is open,
    and the episode can't go on. `usage` is the agent's.
    """

    name: str
    prompt: str
    feedback: str | None
    history: Sequence[Message]
    snapshot: str
    answer: str = ""
    error: str | None = None
    fault: Fault | None = None
    usage: Usage = NOTHING
    grade: Grade | None = None

    @property
    def messages(self) -> list[Message]:
        """This exchange, to add to a history."""
        return exchange(request_text(self.prompt, self.feedback), self.answer)


def validate_no_tool_checks(rubric: Iterable[Criterion]) -> None:
    """An agent answers in words and files, so a check that a tool was called could only fail."""
    for criterion in rubric:
        if isinstance(criterion.check, DeclaredCheck) and criterion.check.tool is not None:
            raise InputError(
                f"criterion {criterion.id!r} checks for a tool's call, but an agent's calls aren't "
                "seen here; check its answer instead"
            )


class Run:
    """One output folder, which belongs to one `setup` (JSON: the inputs and settings) and agent.

    Without an `output`, that is `outputs/KIND-HASH`, named after both. Without an `agent`, the
    logged answers are judged. `judge_state` and `agent_state` count the calls of each.
    """

    def __init__(
        self,
        kind: str,
        setup: Mapping[str, Any],
        agent: AgentLike | None,
        judge: Judge,
        output: str | Path | None = None,
    ) -> None:
        self.agent = None if agent is None else as_agent(agent)
        identity = self.agent and dict(self.agent.identity)
        if self.agent is None and not (output and (Path(output) / LOG_NAME).is_file()):
            raise InputError(
                "there is no agent; give --agent-model or --agent-command, "
                "or -o with the folder of an earlier run to judge that again"
            )
        self.output = Path(output or f"outputs/{kind}-{cache_key(setup, identity)[:8]}")
        self.config = judge.config
        self.budget = budget_of(self.config.options.max_cost)
        self.grader = (
            build_grader(self.config, sharing(self.budget)) if self.budget else judge.grader()
        )
        self.judge_key = cache_key(self.grader.settings, self.config.options.scoring.model_dump())
        self.judge_state, self.agent_state = RunState(), RunState()
        self.snapshots = Snapshots(self.output / "snapshots")
        self.log = Log(self.output / LOG_NAME)
        with ExitStack() as on_error:
            on_error.callback(self.log.close)
            self.header = self._header(kind, setup, identity)
            on_error.pop_all()

    def __enter__(self) -> "Run":
        return self

    def __exit__(self, *exception: object) -> None:
        self.log.close()

    @property
    def stopped(self) -> Fault | None:
        """A fault that would fail every further call, such as a refused key."""
        return self.judge_state.stopped or self.agent_state.stopped

    @contextmanager
    def episode(self, name: str) -> Iterator["Episode"]:
        """A named series of steps, in an empty temporary folder that is away from the log."""
        folder = Path(tempfile.mkdtemp(prefix="rubricjudge-work-")).resolve()
        try:
            yield Episode(self, name, folder)
        finally:
            remove(folder)

    def each(
        self, play: Callable[[Item], Result], items: Iterable[Item], parallel: int = 1
    ) -> list[Result]:
        """Play independent episodes, `parallel` at a time. The results are in order."""
        if parallel <= 1:
            return list(map(play, items))
        with ThreadPoolExecutor(parallel) as pool:
            try:
                return list(pool.map(play, items))
            except BaseException:
                self.judge_state.stop(_INTERRUPTED)
                self.agent_state.stop(_INTERRUPTED)
                raise

    def save(self, grades: Iterable[Grade], summary: Mapping[str, Any]) -> None:
        """Write `grades.jsonl` and `summary.json`, moving another judge's into `earlier-N/`."""
        last = self.log.find("results", "")
        if last is None or last["judge"] != self.judge_key:
            self._set_results_aside()
            self.log.add("results", "", judge=self.judge_key)
        save_grades(grades, self.output / _RESULTS[0])
        with replacing(self.output / _RESULTS[1]) as file:
            file.write(json.dumps(summary, indent=2, allow_nan=False).encode() + b"\n")

    def _set_results_aside(self) -> None:
        folders = (self.output / f"earlier-{number}" for number in count(1))
        aside = next(folder for folder in folders if not folder.exists())
        for name in (name for name in _RESULTS if (self.output / name).exists()):
            aside.mkdir(exist_ok=True)
            (self.output / name).rename(aside / name)

    def _header(self, kind: str, setup: Mapping[str, Any], agent: object) -> Entry:
        header = self.log.find("run", "")
        is_unused = not any(entry["type"] in ("answer", "grade") for entry in self.log.entries)
        if header is None or (is_unused and agent):
            return self.log.add("run", "", kind=kind, setup=setup, agent=agent)
        earlier = {"kind": header["kind"], **header["setup"], "agent": header["agent"]}
        now = {"kind": kind, **setup, "agent": agent or header["agent"]}
        for name in {**now, **earlier}:
            if cache_key(now.get(name)) != cache_key(earlier.get(name)):
                raise InputError(
                    f"{self.output} holds a run that differs in its {name}; "
                    "choose another output folder, or undo the change to resume it"
                )
        return header


class Episode:
    """Steps that follow each other in `folder`, which a protocol may change between them."""

    def __init__(self, run: Run, name: str, folder: Path) -> None:
        self.run, self.name, self.folder = run, name, folder
        self._previous: str | None = None
        self._chat: list[Message] = []  # the last step's history, and its exchange
        self._played = {} if run.agent else self._last_played()

    def step(
        self,
        name: str,
        prompt: str,
        task: Task,
        *,
        feedback: str | None = None,
        history: Sequence[Message] = (),
    ) -> Step:
        """`ask`, then `judge`."""
        step = self.ask(name, prompt, feedback=feedback, history=history)
        return replace(step, grade=self.judge(task, step))

    def ask(
        self,
        name: str,
        prompt: str,
        *,
        feedback: str | None = None,
        history: Sequence[Message] = (),
    ) -> Step:
        """The agent's answer, from the log if it was shown all of this before."""
        snapshots, log = self.run.snapshots, self.run.log
        step = Step(name, prompt, feedback, list(history), snapshots.take(self.folder))
        key = cache_key(self.name, self._previous, name, prompt, feedback, history, step.snapshot)
        entry = log.find("answer", key) if self.run.agent else self._played.get(name)
        if entry:
            self.run.agent_state.record_cache_hit(Usage(**entry["usage"]))
        else:
            try:
                entry = self._answer(key, step)
            except CallFailed as failure:
                return replace(step, fault=failure.fault)
        # Also after a live answer, so that a resumed run goes on from exactly the same folder.
        snapshots.restore(entry["snapshot"], self.folder)
        self._previous = entry["key"]
        fields = {key: entry[key] for key in ("prompt", "feedback", "snapshot", "answer", "error")}
        shown = self._chat if entry.get("continues") else entry["history"]
        step = Step(name, history=shown, usage=Usage(**entry["usage"]), **fields)
        self._chat = [*step.history, *step.messages]
        return step

    def judge(self, task: Task, step: Step | None = None) -> Grade:
        """Grade a step's answer and folder by `task`'s rubric; with no step, `task` as it is.

        The agent's own failure fails with no call. An open step gets error verdicts.
        """
        run = self.run
        task = self._answered(task, step) if step else task
        checks = [fingerprint(each.check) for each in task.rubric if callable(each.check)]
        files = [Path(path).name for path in task.files] if step else task.files
        about = task.model_dump(exclude={"files"}, warnings=False)
        key = cache_key(self.name, run.judge_key, repr(about), files, checks)
        entry = run.log.find("grade", key)
        if entry and self._is_settled(logged := Grade.model_validate(entry["grade"])):
            run.judge_state.record_cache_hit(logged.usage)
            return logged.model_copy(update={"task": task})
        [(_, grade)] = blocking(run.grader.grade_all([task], run.judge_state))
        if task.response is not None:
            stored = grade.model_dump(warnings=False)
            where = {"episode": self.name, "step": step and step.name}
            run.log.add("grade", key, format_of(grade), **where, grade=stored)
        return grade

    def once(self, about: object, make: Callable[[], Any]) -> Any:
        """A JSON value that a resumed run must see again, such as feedback that a model wrote."""
        log, key = self.run.log, cache_key(self.name, about)
        entry = log.find("note", key) or log.add("note", key, episode=self.name, value=make())
        return entry["value"]

    def _answer(self, key: str, step: Step) -> Entry:
        run = self.run
        if run.agent is None or run.stopped:
            raise CallFailed(run.stopped or _NOT_PLAYED)
        turn = Turn(step.prompt, step.feedback, deepcopy(step.history), self.folder)
        reply = run.agent.reply(turn, run.agent_state)
        # Writing a long chat out at every step would make the log grow as the square of the steps.
        continues = len(step.history) > _LONGEST_REPEATED_HISTORY and step.history == self._chat
        history: Entry = (
            {"format": 2, "continues": True} if continues else {"history": step.history}
        )
        return run.log.add(
            "answer",
            key,
            episode=self.name,
            step=step.name,
            previous=self._previous,
            prompt=step.prompt,
            feedback=step.feedback,
            **history,
            shown_snapshot=step.snapshot,
            answer=reply.answer,
            error=reply.error,
            usage=reply.usage.model_dump(),
            snapshot=run.snapshots.take(self.folder),
        )

    def _answered(self, task: Task, step: Step) -> Task:
        update: dict[str, Any]
        if step.fault:
            update = {"response": None, "files": (), "generation_error": step.fault.message}
        elif step.error:
            metadata = {**task.metadata, "agent_error": step.error}
            update = {"response": "", "files": (), "metadata": metadata}
        else:
            view = self.run.snapshots.view(step.snapshot)
            update = {"response": step.answer, "files": (str(view),) if view else ()}
        return task.model_copy(update=update)

    def _last_played(self) -> dict[str, Entry]:
        """The logged answers, by step, that lead up to this episode's newest one."""
        log, played = self.run.log, {}
        ours = (e for e in log.entries[::-1] if e["type"] == "answer" and e["episode"] == self.name)
        entry = next(ours, None)
        while entry and entry["step"] not in played:
            played[entry["step"]] = entry
            entry = log.find("answer", entry["previous"])
        return played

    def _is_settled(self, grade: Grade) -> bool:
        """Whether a logged grade can be reused. Skipped verdicts can only under `stop_early`."""
        may_skip = self.run.config.options.stop_early or grade.task.is_empty
        statuses = {verdict.status for verdict in grade.verdicts}
        return "error" not in statuses and (may_skip or "skipped" not in statuses)
