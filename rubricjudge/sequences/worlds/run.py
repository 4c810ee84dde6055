"""Matched copies of worlds, played, judged and compared."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rubricjudge.formats.writing import encode_line
from rubricjudge.judging.judge import Judge
from rubricjudge.model.base import brief, located, suggestion
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade
from rubricjudge.scoring.tally import summarize
from rubricjudge.sequences.agents.base import AgentLike, fingerprint
from rubricjudge.sequences.agents.model import ModelAgent
from rubricjudge.sequences.engine import Run
from rubricjudge.sequences.log import LOG_NAME, read_log
from rubricjudge.sequences.worlds.carry import CARRIES, Carry
from rubricjudge.sequences.worlds.figures import arm_of, difference
from rubricjudge.sequences.worlds.file import load_world
from rubricjudge.sequences.worlds.model import World, validate_no_repeats
from rubricjudge.sequences.worlds.play import Copy, Play, React, validate_checks
from rubricjudge.sequences.worlds.results import WorldRun, WorldStep, WorldSummary
from rubricjudge.sequences.worlds.transfer import earlier_records

WorldLike = World | str | Path


def run_worlds(
    worlds: WorldLike | Iterable[WorldLike],
    agent: AgentLike | None,
    judge: Judge,
    *,
    carry: str | Sequence[str] = (),
    react: React | None = None,
    records_from: str | Path | None = None,
    output: str | Path | None = None,
    parallel: int = 1,
) -> WorldSummary:
    """Have an agent work through worlds, with a matched copy of each for each carry mode.

    A failure of the judge or of a provider isn't raised. It leaves the figures as bounds.

    Args:
        worlds: One or more `World`s, or the paths of their files.
        agent: A function from a `Turn` to the answer, a `ProgramAgent` or a `ModelAgent`. With
            None, the answers logged in `output` are judged again.
        judge: The judge.
        carry: How the agent is shown the past: one or more of `context`, `history`, `state`,
            `memory` and `snapshot`. By default, those logged in `output`, or else `context`.
        react: A function that gets an `Action` after each turn, and returns a list of changes,
            documents and obligations, or None.
        records_from: An earlier run's output folder. It adds copies that are given that run's
            records, to measure forward transfer.
        output: The folder for the log and the results; by default, `outputs/world-HASH`. Calling
            again with the same folder resumes the run.
        parallel: How many copies to play at once.

    Returns:
        Each carry mode's figures, their differences, and every copy's timeline.

    Raises:
        InputError: If a world, an argument or what `react` returns is invalid, the agent can't be
            started, or `output` can't be written, is in use or holds a different run.

    Example:
        ```python
        from rubricjudge import Judge
        from rubricjudge.sequences import World, run_worlds

        world = World(
            events=[
                {"at": 1, "document": "pumps", "text": "Only pump A is in stock."},
                {"at": 2, "request": "Which pump?", "rubric": ["Chooses pump A"]},
            ]
        )
        summary = run_worlds(world, lambda turn: "Pump A.", Judge("gpt-5.4"), carry="memory")
        print(summary.arms["memory"].decision_quality)
        ```
    """
    plan = Plan.of(worlds, carry, react, records_from, output)
    with plan.start(agent, judge, output) as run:
        return plan.play(run, parallel)


def replay_worlds(output: str | Path, judge: Judge) -> WorldSummary:
    """Judge a logged run of worlds again. It needs no agent, world file or reactions.

    Args:
        output: The run's output folder. If another judge's results are there, they move to
            `earlier-N/`.
        judge: The judge to use.

    Returns:
        The same summary as from `run_worlds`, by this judge.

    Raises:
        InputError: If `output` holds no run of worlds, or another run is using it.
    """
    return run_worlds((), None, judge, output=output)


@dataclass(frozen=True)
class Plan:
    """The copies to play. Settings that aren't given come from the log in the output folder."""

    worlds: Sequence[World]
    carries: Sequence[Carry]
    earlier: Mapping[Carry, Mapping[str, Any]]
    react: React | None
    reactions: str | None

    @classmethod
    def of(
        cls,
        worlds: WorldLike | Iterable[WorldLike],
        carry: str | Sequence[str],
        react: React | None,
        records_from: str | Path | None,
        output: str | Path | None,
    ) -> "Plan":
        logged = _logged_setup(output)
        listed = [worlds] if isinstance(worlds, World | str | Path) else list(worlds)
        checked = _worlds(listed or [World(**each) for each in logged.get("worlds", ())])
        carries = _carries(carry or logged.get("carry", "context"))
        earlier = logged.get("earlier records", {})
        if records_from is not None:
            earlier = earlier_records(records_from, checked, carries)
        reactions = fingerprint(react) if react else logged.get("reactions")
        return cls(checked, carries, earlier, react, reactions)

    @property
    def setup(self) -> dict[str, Any]:
        return {
            "worlds": [world.model_dump(mode="json") for world in self.worlds],
            "carry": list(self.carries),
            "earlier records": self.earlier,
            "reactions": self.reactions,
        }

    def start(self, agent: AgentLike | None, judge: Judge, output: str | Path | None) -> Run:
        agent = agent.without_files() if isinstance(agent, ModelAgent) else agent
        return Run("world", self.setup, agent, judge, output)

    def play(
        self,
        run: Run,
        parallel: int,
        on_step: Callable[[Copy, WorldStep], None] = lambda copy, step: None,
    ) -> WorldSummary:
        def play_copy(copy: Copy) -> WorldRun:
            with run.episode(f"{copy.world.id}/{copy.arm}") as episode:
                return Play(copy, episode, self.react).result(on_step)

        copies = [
            Copy(world, carry, earlier)
            for carry in self.carries
            for earlier in ([{}, self.earlier[carry]] if self.earlier else [{}])
            for world in self.worlds
        ]
        summary = self._summary(run.each(play_copy, copies, parallel), run)
        grades = (each.grade for played in summary.runs for each in played.judgements)
        run.save(grades, as_json(summary))
        return summary

    def _summary(self, runs: list[WorldRun], run: Run) -> WorldSummary:
        arms: dict[str, list[WorldRun]] = {}
        for played in runs:
            arms.setdefault(played.arm, []).append(played)
        first, *others = self.carries
        judged = judged_grades(runs)
        return WorldSummary(
            worlds=len(self.worlds),
            arms={name: arm_of(copies) for name, copies in arms.items()},
            comparisons=[difference(arms[carry], arms[first]) for carry in others],
            forward_transfer=[difference(arms[f"{c}+records"], arms[c]) for c in self.earlier],
            errors=summarize(judged).errors if judged else {},
            stopped=run.stopped,
            output=str(run.output),
            runs=runs,
        )


def judged_grades(runs: Iterable[WorldRun]) -> list[Grade]:
    """The grades that were really judged, which leaves out those that depend on an open step."""
    grades = (each.grade for run in runs for each in run.judgements)
    return [grade for grade in grades if grade.task.response is not None]


def as_json(summary: WorldSummary) -> dict[str, Any]:
    # Pydantic's own JSON refuses a lone surrogate, which an agent may well write.
    return dict(json.loads(encode_line(summary.model_dump(warnings=False))))


def _logged_setup(output: str | Path | None) -> Mapping[str, Any]:
    if output is None or not (log := Path(output) / LOG_NAME).is_file():
        return {}
    headers = [entry for entry in read_log(log) if entry["type"] == "run"]
    return headers[-1]["setup"] if headers and headers[-1]["kind"] == "world" else {}


def _worlds(listed: Sequence[WorldLike]) -> list[World]:
    if not listed:
        raise InputError("name a world file, or the output folder of a run to judge again")
    for each in listed:
        if not isinstance(each, World | str | Path):
            raise InputError(f"expected a World or a file's path, not {brief(each)}")
    worlds = [each if isinstance(each, World) else load_world(each) for each in listed]
    validate_no_repeats((world.id for world in worlds), "worlds have the id")
    for world in worlds:
        with located(f"world {brief(world.id)}"):
            owed = [each.rubric for request in world.requests for each in request.obligations]
            asked = [request.whole_rubric for request in world.requests]
            validate_checks([*asked, *owed, world.outcomes])
    return worlds


def _carries(carry: str | Sequence[str]) -> list[Carry]:
    names = list(dict.fromkeys([carry] if isinstance(carry, str) else carry))
    for name in names:
        if name not in CARRIES:
            raise InputError(f"unknown carry mode {brief(name)}; {suggestion(str(name), CARRIES)}")
    return sorted((mode for mode in CARRIES if mode in names), key=names.index)
