"""Gates: the least that a figure may be, for all the tasks, a tag or one criterion."""

import math
import re
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from typing import NamedTuple, get_args

from rubricjudge.display.text import LABELS, counted
from rubricjudge.model.base import brief, located
from rubricjudge.model.errors import InputError, warn
from rubricjudge.model.grade import Grade, Scoring
from rubricjudge.scoring.figures import Figure
from rubricjudge.scoring.grouping import CRITERION, alone, titles
from rubricjudge.scoring.rows import Row
from rubricjudge.scoring.rules import Bounds, Judged, outcome
from rubricjudge.scoring.summary import GateResult, Metric, Outcome, Summary

FailUnder = float | str | Iterable[float | str]

# A name may hold `:` or `=`, so it runs from the first colon to the last equals sign.
_AIMED = re.compile(r"(tag|criterion):(.+)=([^=]*)", re.DOTALL)
# An id such as c1, 7 or 2.1 is only a place in a rubric.
_PLACE = re.compile(r"[A-Za-z]?[\d.]+")
_NAMES_SHOWN = 10

# A miss means that the cache is stale, which a gate that passes mustn't hide.
MISSES_OUTWEIGH_GATES = "the cache lacked answers, so an offline run fails whatever its gates find"


def threshold_of(given: object) -> float:
    try:
        threshold = float(str(given))
    except ValueError:
        raise InputError(f"{brief(given)} isn't a number; write 80% as 0.8") from None
    if not (math.isfinite(threshold) and threshold <= 1):
        raise InputError(f"figures go up to 1, not {threshold:g}; write 80% as 0.8")
    return threshold


def against(name: str, bounds: Bounds, threshold: float) -> tuple[Outcome, str]:
    """Pass if the lower bound clears the threshold; fail if the upper bound misses it."""
    # A mean that is exactly the threshold may be a rounding error below it.
    low, high = (round(bound, 12) for bound in bounds)
    least, most = _shown(low, threshold), _shown(high, threshold)
    if low >= threshold:
        value = "at least " * (low < high) + least
        return "passed", f"the {name} is {value}, which reaches {threshold:.12g}"
    if high < threshold:
        return "failed", f"the {name} is {'at most ' * (low < high)}{most}, below {threshold:.12g}"
    return "unsettled", f"the {name} is from {least} to {most}, on either side of {threshold:.12g}"


def _shown(value: float, threshold: float) -> str:
    """Four digits, or all of them if four would put it on the other side of the threshold."""
    short = f"{value:.4g}"
    return short if (float(short) < threshold) == (value < threshold) else f"{value:.12g}"


class Gates:
    """Checks gates on grades that come one at a time. Of two with one aim, the last is used."""

    def __init__(self, fail_under: FailUnder | None = None, metric: Metric | None = None) -> None:
        if metric not in (None, *get_args(Metric)):
            raise InputError(f"the metric is pass_rate or score, not {brief(metric)}")
        self._metric = metric
        self._thresholds: dict[str | None, float] = {}
        for aim, threshold in map(_parsed, _listed(fail_under)):
            if self._thresholds.get(aim, threshold) != threshold:
                what = f"--fail-under for {brief(aim)}" if aim else "--fail-under"
                warn(f"{what} is given more than once; only its last value is used")
            self._thresholds[aim] = threshold
        self._aims = {aim: _aim_at(aim) for aim in self._thresholds if aim}
        self._caveat = ""

    @property
    def may_be_refused(self) -> bool:
        """Whether some tasks could lack what the gates test. All have a headline figure."""
        return bool(self._aims or self._metric)

    def add(self, grade: Grade, rule: Scoring) -> None:
        if grade.scoring.mean_of == "groups" != rule.mean_of:
            self._caveat = f"; that isn't the preset's mean of {brief(grade.scoring.by)} groups"
        for aim in self._aims.values():
            aim.add(grade, rule)

    def results(self, summary: Summary, rule: Scoring, is_whole: bool = True) -> list[GateResult]:
        results = []
        for aim, threshold in self._thresholds.items():
            if not is_whole:
                doubt = f"the input wasn't read to its end, so {aim or 'the figure'} isn't known"
                found = _Measured(self._metric or summary.headline, None, doubt)
            elif aim:
                found = self._aims[aim].measure(self._metric, rule)
            else:
                found = _overall(summary, self._metric, self._caveat)
            results.append(_result(aim, threshold, found))
        return results


def falls_short(grade: Grade, aim: str, metric: Metric) -> bool:
    """Whether this task surely misses full marks on what a gate aims at."""
    if not (part := _aim_at(aim).part_of(grade)):
        return False
    passed, (_, most) = outcome(grade.task, part, Scoring())
    if metric == "pass_rate":
        return passed is False and any(criterion.required for criterion, _ in part)
    return most < 1 and any(criterion.weight for criterion, _ in part)


class _Measured(NamedTuple):
    """`words` name the figure, or say why there is none."""

    metric: Metric
    figure: Figure | None
    words: str
    caveat: str = ""


def _result(aim: str | None, threshold: float, found: _Measured) -> GateResult:
    """A figure that no task counts towards passes no gate, and fails none."""
    ending, reason = (
        against(found.words, found.figure.bounds, threshold)
        if found.figure
        else ("unsettled", found.words)
    )
    return GateResult(
        aim=aim,
        metric=found.metric,
        threshold=threshold,
        figure=found.figure,
        outcome=ending,
        reason=reason + found.caveat,
    )


def _listed(fail_under: FailUnder | None) -> list[float | str]:
    if fail_under is None:
        return []
    if isinstance(fail_under, str) or not isinstance(fail_under, Iterable):
        return [fail_under]
    return list(fail_under)


def _parsed(gate: float | str) -> tuple[str | None, float]:
    if aimed := _AIMED.fullmatch(str(gate)):
        with located(f"the gate {brief(gate)}"):
            return f"{aimed[1]}:{aimed[2]}", threshold_of(aimed[3])
    if re.search("[:=]", str(gate)):
        raise InputError(
            f"can't read the gate {brief(gate)}; write it like 0.8, tag:safety=0.99 or "
            "criterion:ID=1"
        )
    with located("--fail-under"):
        return None, threshold_of(gate)


def _overall(summary: Summary, asked: Metric | None, caveat: str) -> _Measured:
    metric = asked or summary.headline
    if metric == "score":
        figure = summary.score if summary.not_applicable < summary.tasks else None
    elif (figure := summary.pass_rate) is None and "not_applicable" not in summary.verdicts:
        raise InputError("no criterion is required, so there is no pass rate; use --metric score")
    if figure is None:
        why = "nothing applied to any task, so there is no figure for --fail-under"
        return _Measured(metric, None, why)
    return _Measured(metric, figure, _figure_name(metric, summary.passing), caveat)


def _figure_name(metric: Metric, passing: str | None) -> str:
    return passing if passing and metric == "pass_rate" else LABELS[metric].lower()


class _Aim:
    """The running figures of what a gate aims at: the row that `--by` would print for it."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._row = Row()
        self._others: set[str] = set()  # names to suggest, if no task has this one

    def _measured(self, what: str, metric: Metric, rule: Scoring, caveat: str) -> _Measured:
        group = self._row.summary(rule)
        if (figure := getattr(group, metric)) is None:
            why = f"{what} applied to no task, so it has no {LABELS[metric].lower()}"
            return _Measured(metric, None, why)
        tasks = counted(getattr(group, f"{metric}_tasks"), "task")
        name = f"{_figure_name(metric, rule.passing)} of {what} on {tasks}"
        return _Measured(metric, figure, name, caveat)


class _Tag(_Aim):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._has: set[str] = set()  # the figures that its criteria can give
        self._has_optional = False
        self._earns: set[bool] = set()  # whether it has points to earn, in each task with a score

    def part_of(self, grade: Grade) -> list[Judged]:
        judged = zip(grade.task.rubric, grade.verdicts, strict=True)
        return [pair for pair in judged if self._name in pair[0].tags]

    def add(self, grade: Grade, rule: Scoring) -> None:
        if part := self.part_of(grade):
            self._row.add(grade, part, rule, is_part=True)
        for criterion, _ in part:
            self._has.update(["pass_rate"] * criterion.required, ["score"] * bool(criterion.weight))
            self._has_optional |= not criterion.required
        if weights := [c.weight for c, v in part if c.weight and v.status != "not_applicable"]:
            self._earns.add(max(weights) > 0)
        self._others.update(tag for criterion in grade.task.rubric for tag in criterion.tags)

    def measure(self, asked: Metric | None, rule: Scoring) -> _Measured:
        what = f"tag {brief(self._name)}"
        if self._name not in self._others:
            cure = _nearest(self._name, self._others) if self._others else "none has any `tags`"
            raise InputError(f"no criterion has the {what} to gate on; {cure}")
        other: Metric = "score" if rule.headline == "pass_rate" else "pass_rate"
        metric = asked or (rule.headline if rule.headline in self._has else other)
        if metric not in self._has:
            lack = "is required" if metric == "pass_rate" else "has a weight"
            raise InputError(
                f"no criterion with the {what} {lack}, so it has no {LABELS[metric].lower()}; "
                "leave out --metric, or aim at each criterion"
            )
        return self._measured(what, metric, rule, self._left_out(metric))

    def _left_out(self, metric: Metric) -> str:
        if metric == "pass_rate":
            return "; its optional criteria don't count" * self._has_optional
        return "; tasks where it has only penalties don't count" * (len(self._earns) > 1)


class _Criterion(_Aim):
    """It counts every sample, also under pass@K, so that 1 always means "in every answer"."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._titles: set[str] = set()

    def part_of(self, grade: Grade) -> list[Judged]:
        """Also notes the titles that the name stands for."""
        rubric, part = grade.task.rubric, []
        for title, criterion, verdict in zip(titles(rubric), rubric, grade.verdicts, strict=True):
            if self._name in (criterion.id, criterion.text, title):
                part.append((alone(criterion), verdict))
                self._titles.add(title)
        return part

    def add(self, grade: Grade, rule: Scoring) -> None:
        if part := self.part_of(grade):
            self._row.add(grade, part, Scoring(), is_part=True)
        elif not self._titles:
            self._others.update(criterion.id for criterion in grade.task.rubric)

    def measure(self, asked: Metric | None, rule: Scoring) -> _Measured:
        name, texts = brief(self._name), sorted(self._titles)
        if not texts:
            cure = _nearest(self._name, self._others)
            raise InputError(f"no criterion has the id or text {name} to gate on; {cure}")
        if texts[1:] and _PLACE.fullmatch(self._name):
            raise InputError(
                f"the id {name} stands for {len(texts):,} different criteria, such as "
                f"{brief(texts[0])} and {brief(texts[1])}; aim at one by its text, as in "
                "criterion:TEXT=1, or give those that belong together a tag"
            )
        caveat = f"; that pools {len(texts):,} different texts" if texts[1:] else ""
        shown = f" ({brief(texts[0])})" if _PLACE.fullmatch(self._name) else ""
        return self._measured(f"criterion {name}{shown}", asked or "pass_rate", Scoring(), caveat)


def _aim_at(aim: str) -> _Tag | _Criterion:
    kind, _, name = aim.partition(":")
    return _Criterion(name) if kind == CRITERION else _Tag(name)


def _nearest(wrong: str, known: Collection[str]) -> str:
    folded = {name.casefold(): name for name in sorted(known)}
    if near := get_close_matches(wrong.casefold(), folded, n=3):
        return f"did you mean {' or '.join(brief(folded[name]) for name in near)}?"
    more = f" and {len(known) - _NAMES_SHOWN:,} more" if len(known) > _NAMES_SHOWN else ""
    return f"choose from {', '.join(map(brief, sorted(known)[:_NAMES_SHOWN]))}{more}"
