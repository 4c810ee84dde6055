"""The page of a run of worlds: each arm's figures, and each copy's timeline."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from rubricjudge.display.text import counted, span
from rubricjudge.model.grade import has_score, outcome_word
from rubricjudge.reports.html.page import render_page
from rubricjudge.reports.html.parts import KEY, Row, Scale, Table, figure_tile, listing
from rubricjudge.reports.html.tasks import TASK_FILES, TaskView
from rubricjudge.reports.terminal.world import FIGURE_LABELS, figure_rows, notes_on
from rubricjudge.scoring.summary import usage_text
from rubricjudge.sequences.worlds.results import Figures, Judgement, WorldRun, WorldSummary

_KINDS = {
    "decision": "Decision",
    "trigger": "Obligation",
    "follow_up": "Follow-up",
    "before": "Before the revision",
    "after": "After the revision",
    "outcome": "Outcome",
}


@dataclass(frozen=True)
class Moment:
    """An entry of a timeline. A judgement has an `outcome` and a `link` to its verdicts."""

    kind: str
    name: str = ""
    text: str = ""
    outcome: str = ""
    link: str = ""


def world_page(summary: WorldSummary, source: str) -> bytes:
    view = TaskView()
    timelines = [(f"{run.world}, {run.arm}", _timeline(run, view)) for run in summary.runs]
    differences = (*summary.comparisons, *summary.forward_transfer)
    faults = [f"{each.count:,} {kind}: {each.message}" for kind, each in summary.errors.items()]
    stopped = [f"The run stopped: {summary.stopped.message}"] if summary.stopped else []
    return render_page(
        "report",
        kind="world",
        title="Worlds",
        about=f"{source}, {counted(summary.worlds, 'world')}",
        tiles=[
            figure_tile(f"Decision quality, {name}", arm.decision_quality, "score")
            for name, arm in summary.arms.items()
            if arm.decision_quality
        ],
        notes=[*list(notes_on(summary))[:-1], KEY],  # the one left out names the run's folder
        warnings=[*stopped, *(f"Verdicts with an error, {fault}" for fault in faults)],
        tables=[
            *(_figures(name, arm, is_difference=False) for name, arm in summary.arms.items()),
            *(_figures(f"{d.arm} - {d.baseline}", d, is_difference=True) for d in differences),
            listing("Steps and cost", _costs(summary)),
        ],
        timelines=timelines,
        data=view.data(),
        texts=view.texts,
        extra=TASK_FILES,
        has_tasks=True,
    )


def _figures(title: str, figures: Figures, *, is_difference: bool) -> Table:
    header, *cells = figure_rows("Figure", figures, is_difference=is_difference)
    present = [figure for name in FIGURE_LABELS if (figure := getattr(figures, name))]
    scale = Scale.holding(present)
    if is_difference:
        scale = replace(scale, low=min(scale.low, -1.0))
    rule = 0.0 if is_difference else None
    rows = [Row(row, scale.dot(figure, rule)) for row, figure in zip(cells, present, strict=True)]
    undefined = (f"{FIGURE_LABELS[name][0]}: {why}." for name, why in figures.undefined.items())
    note = "" if is_difference else " ".join(undefined)
    return Table(title, header, rows, (f"{scale.low:.2g}", f"{scale.high:.2g}"), note)


def _costs(summary: WorldSummary) -> Iterator[tuple[str, str]]:
    for name, arm in summary.arms.items():
        steps = f"{counted(arm.steps, 'step')}, {arm.expired} expired, {arm.agent_failures} failed"
        usages = f"Agent: {usage_text(arm.cost.agent)}\nJudge: {usage_text(arm.cost.judge)}"
        yield name, f"{steps}\n{usages}"


def _timeline(run: WorldRun, view: TaskView) -> list[tuple[int, list[Moment]]]:
    """The moments at each time: the world's events, each step with its judgements, and the rest."""
    moments: defaultdict[int, list[Moment]] = defaultdict(list)
    for event in run.events:
        moments[event["at"]].append(_event(event))
    unplaced = list(run.judgements)
    for step in run.steps:
        status = f"{step.status}, expired" if step.expired else step.status
        said = step.error or step.reply
        moments[step.at].append(Moment("Agent", f"{step.request}: {status}", said))
        for each in [j for j in unplaced if j.step == step.number and j.kind != "follow_up"]:
            moments[step.at].append(_judged(run, each, view))
            unplaced.remove(each)
        for effect in step.effects:
            moments[effect.get("at", step.at)].append(_event(effect))
    for each in unplaced:
        moments[each.at].append(_judged(run, each, view))
    return sorted(moments.items())


def _event(event: Mapping[str, Any]) -> Moment:
    if "document" in event:
        return Moment("Document", event["document"], event["text"])
    if "request" in event:
        return Moment("Request", event["id"], event["request"])
    if "handover" in event:
        return Moment("Handover", "a fresh agent takes over", event["handover"])
    if "obligation" in event:
        return Moment("Obligation", f"{event['obligation']}, due at {event['due']}")
    lines = [
        f"{name} = {json.dumps(value, ensure_ascii=False)}{remark}"
        for key, remark in (("change", ""), ("hidden", " (hidden from the agent)"))
        for name, value in event.get(key, {}).items()
    ]
    return Moment("Change", text="\n".join(lines))


def _judged(run: WorldRun, judgement: Judgement, view: TaskView) -> Moment:
    grade, kind = judgement.grade, _KINDS[judgement.kind]
    name = f"{run.world}, {run.arm}, time {judgement.at}: {kind.lower()}, {judgement.name}"
    if judgement.kind == "trigger":  # an obligation that doesn't arise isn't a failure
        answer = {True: "arose", False: "did not arise", None: "unsettled"}[grade.passed]
        return Moment(kind, judgement.name, outcome=answer, link=view.add(grade, name, answer))
    link, outcome = view.add(grade, name), outcome_word(grade)
    score = f", score {span(grade.bounds)}" if has_score(grade) else ""
    return Moment(kind, judgement.name + score, "", outcome, link)
