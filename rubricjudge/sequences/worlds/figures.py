"""Figures of worlds. A world's steps depend on each other, so a world is one group."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from math import fsum
from typing import Any, NamedTuple

from rubricjudge.model.criterion import Criterion
from rubricjudge.model.grade import Grade, can_pass, has_score
from rubricjudge.model.usage import total
from rubricjudge.scoring.comparison.paired import Gap, paired_figure
from rubricjudge.scoring.figures import Figure, mean_figure
from rubricjudge.scoring.rules import Bounds, lowest_score, may_not_apply, satisfied
from rubricjudge.sequences.worlds.results import Arm, Cost, Difference, WorldRun

_FAILED: dict[bool | None, Bounds] = {True: (0.0, 0.0), False: (1.0, 1.0), None: (0.0, 1.0)}


class Item(NamedTuple):
    """A value in `floor`..1, known within bounds. Whether it counts at all may be unknown."""

    bounds: Bounds
    floor: float = 0.0
    surely_counts: bool = True


def mean_of(items: Sequence[Item]) -> Item | None:
    """The lowest and highest mean that unknown verdicts allow."""
    if not items:
        return None
    floor = min(item.floor for item in items)
    if not any(item.surely_counts for item in items):  # so there may be no mean at all
        return Item((floor, 1.0), floor)
    low = _lowest_mean([(item.bounds[0], item.surely_counts) for item in items])
    high = -_lowest_mean([(-item.bounds[1], item.surely_counts) for item in items])
    return Item((low, high + 0.0), floor)


def _lowest_mean(values: list[tuple[float, bool]]) -> float:
    """The lowest possible mean: greedily include each optional value that brings it down."""
    counted = [value for value, surely in values if surely]
    for value in sorted(value for value, surely in values if not surely):
        if value < fsum(counted) / len(counted):
            counted.append(value)
    return fsum(counted) / len(counted)


def _grades(run: WorldRun, kind: str) -> list[Grade]:
    return [each.grade for each in run.judgements if each.kind == kind]


def _scores(run: WorldRun, kind: str) -> list[Item]:
    return _score_items((grade, True) for grade in _grades(run, kind))


def _score_items(grades: Iterable[tuple[Grade, bool]]) -> list[Item]:
    """Each grade comes with whether it surely counts. One to which nothing applies doesn't."""
    return [
        Item(
            grade.bounds,
            min(lowest_score(grade.task.rubric), grade.bounds[0]),
            surely and _surely_applies(grade, lambda criterion: bool(criterion.weight)),
        )
        for grade, surely in grades
        if has_score(grade)
    ]


def _surely_applies(grade: Grade, matters: Callable[[Criterion], bool]) -> bool:
    """Whether a criterion that matters is known to apply. An empty answer fails regardless."""
    return grade.task.is_empty or any(
        matters(criterion) and verdict.status != "not_applicable"
        for criterion, verdict in zip(grade.task.rubric, grade.verdicts, strict=True)
        if not may_not_apply(criterion, verdict)
    )


def _follow_ups(run: WorldRun) -> Iterator[tuple[Grade, bool]]:
    """Each follow-up that may be owed, and whether it surely is."""
    for previous, each in zip([None, *run.judgements], run.judgements, strict=False):
        if each.kind == "follow_up":
            # A trigger comes right before its follow-up. If its verdict is unknown, so is whether
            # the follow-up is owed. One that failed has no follow-up, so what comes next is
            # another's.
            is_doubtful = previous and previous.kind == "trigger" and previous.grade.passed is None
            yield each.grade, not is_doubtful


def _missed(run: WorldRun) -> list[Item]:
    return [
        Item(_FAILED[grade.passed], 0.0, surely and _surely_applies(grade, lambda c: c.required))
        for grade, surely in _follow_ups(run)
        if can_pass(grade)
    ]


def _broken(run: WorldRun) -> list[Item]:
    """Of the standing requirements that held before a revision, those that don't after it.

    One that doesn't apply holds. It is left out only if it applies to neither version.
    """
    items = []
    for before, after in zip(_grades(run, "before"), _grades(run, "after"), strict=True):
        for criterion, was, now in zip(
            before.task.rubric, before.verdicts, after.verdicts, strict=True
        ):
            applying = [each for each in (was, now) if each.status != "not_applicable"]
            if applying and (held := satisfied(criterion, was)) is not False:
                applies = not all(may_not_apply(criterion, each) for each in applying)
                items.append(Item(_FAILED[satisfied(criterion, now)], 0.0, bool(held) and applies))
    return items


def _written(run: WorldRun) -> list[Item]:
    return [_flag(bool(step.notes)) for step in run.steps if run.carry == "memory"]


def _reused(run: WorldRun) -> list[Item]:
    cited = {id for step in run.steps for id in step.cited}
    return [_flag(id in cited) for step in run.steps[:-1] for id in step.notes]


def _flag(value: bool) -> Item:
    return Item((float(value), float(value)))


# Each figure's values in one run, and why it may have none.
_FIGURES: dict[str, tuple[Callable[[WorldRun], list[Item]], str]] = {
    "decision_quality": (
        lambda run: _scores(run, "decision"),
        "no criterion applied to any answer",
    ),
    "missed_follow_ups": (_missed, "no obligation arose"),
    "broken_by_revisions": (_broken, "no revision touched a standing requirement that held"),
    "outcomes": (lambda run: _scores(run, "outcome"), "no world has outcomes"),
    "memory_written": (_written, "only the memory mode keeps notes"),
    "memory_reused": (_reused, "no note was written before the last step"),
}


def run_figures(run: WorldRun) -> dict[str, Item | None]:
    figures = {name: mean_of(items_of(run)) for name, (items_of, _) in _FIGURES.items()}
    # Its remaining steps could add any obligations, revisions and notes, so these are unknown.
    if not run.is_finished:
        uncounted = ["missed_follow_ups", "broken_by_revisions"]
        uncounted += ["memory_written", "memory_reused"] if run.carry == "memory" else []
        figures.update(dict.fromkeys(uncounted, Item((0.0, 1.0))))
    return figures


def run_reward(run: WorldRun) -> Bounds | None:
    """The mean score of the decisions, the follow-ups owed, the revised records and the outcome.

    None if no criterion applied to any of them.
    """
    items = [item for kind in ("decision", "after", "outcome") for item in _scores(run, kind)]
    mean = mean_of([*items, *_score_items(_follow_ups(run))])
    return mean and (mean.bounds if run.is_finished else (mean.floor, 1.0))


def arm_of(runs: Sequence[WorldRun]) -> Arm:
    each = [run_figures(run) for run in runs]
    values = {name: [item for run in each if (item := run[name])] for name in _FIGURES}
    why = {name: reason for name, (_, reason) in _FIGURES.items()}
    if runs[0].carry != "memory":
        why["memory_reused"] = why["memory_written"]
    for name, kind in (("outcomes", "outcome"), ("missed_follow_ups", "follow_up")):
        if any(_grades(run, kind) for run in runs):
            why[name] = "no criterion applied"
    steps = [step for run in runs for step in run.steps]
    return Arm(
        **_figures(values, why, is_difference=False),
        cost=_cost(runs),
        steps=len(steps),
        expired=sum(step.expired for step in steps),
        agent_failures=sum(step.status == "failed" for step in steps),
        not_applicable=sum(not has_score(each.grade) for run in runs for each in run.judgements),
    )


def difference(runs: Sequence[WorldRun], baseline: Sequence[WorldRun]) -> Difference:
    """The paired difference, over the worlds where both arms have the figure.

    `runs` and `baseline` must be the same worlds, in the same order.
    """
    values: dict[str, list[Item]] = {name: [] for name in _FIGURES}
    for ours, theirs in zip(map(run_figures, runs), map(run_figures, baseline), strict=True):
        for name, found in values.items():
            if (one := ours[name]) and (other := theirs[name]):
                bounds = one.bounds[0] - other.bounds[1], one.bounds[1] - other.bounds[0]
                found.append(Item(bounds))
    why = dict.fromkeys(_FIGURES, "no world has this figure in both copies")
    figures = _figures(values, why, is_difference=True)
    return Difference(**figures, arm=runs[0].arm, baseline=baseline[0].arm)


def _figures(
    values: dict[str, list[Item]], why: dict[str, str], *, is_difference: bool
) -> dict[str, Any]:
    return {
        **{name: _figure(each, is_difference) if each else None for name, each in values.items()},
        "undefined": {name: why[name] for name, each in values.items() if not each},
        "worlds": {name: len(each) for name, each in values.items()},
    }


def _figure(worlds: list[Item], is_difference: bool) -> Figure:
    if is_difference:
        return paired_figure([Gap(str(n), world.bounds) for n, world in enumerate(worlds)])
    return mean_figure([(1, *world.bounds) for world in worlds], 0.0, 1.0)


def _cost(runs: Sequence[WorldRun]) -> Cost:
    shown = sum(
        len(step.prompt) + sum(len(past.prompt + past.reply) for past in run.shown_before(step))
        for run in runs
        for step in run.steps
    )
    return Cost(
        agent=total(step.usage for run in runs for step in run.steps),
        judge=total(each.grade.usage for run in runs for each in run.judgements),
        characters_shown=shown,
    )
