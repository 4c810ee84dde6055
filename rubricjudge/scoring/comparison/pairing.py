"""A paired comparison: each task in B is set against itself in A, so its difficulty cancels."""

from collections import defaultdict
from collections.abc import Iterable
from math import inf

from rubricjudge.display.text import counted
from rubricjudge.model.base import brief
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade, Scoring
from rubricjudge.scoring.attempts import samples_needed
from rubricjudge.scoring.comparison.aggregation import shared_rule
from rubricjudge.scoring.comparison.change import Pair, Pairs
from rubricjudge.scoring.comparison.confounders import missing_samples, some, warnings
from rubricjudge.scoring.comparison.gate import at_worst, gate, is_fall, is_grouped, too_few
from rubricjudge.scoring.comparison.results import (
    Change,
    Comparison,
    CriterionFlips,
    Flips,
    Metric,
    conclusion,
    direction,
)
from rubricjudge.scoring.comparison.side import Average, CriterionKey, Run, split_by_criterion
from rubricjudge.scoring.figures import Figure
from rubricjudge.scoring.grouping import NO_GROUP, cluster

_DIGITS = 12  # a difference beyond this many decimal places is rounding error
# The level at which an unasked score fails the gate, so that two tests stay under 5% false alarms.
_SECOND_LOOK = 0.01
_NO_FIGURE = {
    "pass_rate": "no criterion is required, so there is no pass rate; gate on the metric score",
    "score": "no criterion has a weight, so there is no score; gate on the metric pass_rate",
}


class Pairing:
    """Two runs matched by task id. Each is read only once, so it may be a stream."""

    def __init__(self, a: Iterable[Grade], b: Iterable[Grade], by: str | None = None) -> None:
        self._a, self._b = Run(a, "A", by), Run(b, "B", by)
        self._ids = [id for id in self._a.entries if id in self._b.entries]
        if not self._ids:
            raise InputError(
                f"no task is in both runs (A has {some(list(self._a.entries))} and B has "
                f"{some(list(self._b.entries))}); tasks are paired by id, so give them the same ids"
            )
        self._by, self._by_criterion = by, split_by_criterion([self._a, self._b])
        self._rules = self._a.rules | self._b.rules
        self._pairs = {id: self._pair(id) for id in self._ids}
        self._missing = sum(missing_samples(self._b, self._a, self._ids).values())

    def comparison(self, metric: Metric | None = None, margin: float = 0.0) -> Comparison:
        """`metric` and `margin` are for the gate."""
        a, b = self._a.entries, self._b.entries
        by, rows = self._breakdown()
        rule = self._rule(by)
        groups = [*rows.values()] if rule.mean_of == "groups" else []
        pairs = Pairs([*self._pairs.values()], rule, groups)
        whole = pairs.change()
        if not (whole.pass_rate or whole.score):
            raise InputError("no task has a criterion that applies in both runs; grade more tasks")
        by_score = not whole.pass_rate or all(rule.headline == "score" for rule in self._rules)
        headline: Metric = "score" if by_score and whole.score else "pass_rate"
        gated = metric or _gated(whole, pairs, headline, margin)
        if getattr(whole, gated) is None:
            raise InputError(_NO_FIGURE[gated])
        paired = [run[id] for run in (a, b) for id in self._ids]
        unknown = sum(entry.unknown for entry in paired)
        before: Figure = getattr(whole.a, gated)
        room = before.bounds[1] if gated == "pass_rate" else inf
        changes = {name: Pairs(row, rule).change() for name, row in rows.items()}
        return Comparison(
            **dict(whole),
            groups=_most_worsened_first(changes) if self._by_criterion else changes,
            flips=self._flips(),
            only_a=[id for id in a if id not in b],
            only_b=[id for id in b if id not in a],
            unknown_verdicts=unknown,
            errors=sum(entry.errors for entry in paired),
            headline=headline,
            by=by,
            warnings=[*warnings(self._a, self._b, self._ids, rule), *self._unclipped(whole)],
            conclusion=conclusion(whole, gated, self._doubt(whole, pairs, gated)),
            gate=gate(
                pairs.gaps(gated), gated, margin, unknown=unknown, doubt=self._lacks(), room=room
            ),
            missing_samples=self._missing,
            mean_of=rule.mean_of,
            passing=rule.passing,
        )

    def _rule(self, by: str | None) -> Scoring:
        """Without K samples of each id there is no pass@K, so the pass rate is the plain one."""
        rule = shared_rule(self._rules, by)
        fewest = min(len(run.entries[id].samples) for run in (self._a, self._b) for id in self._ids)
        is_short = fewest < samples_needed(rule.passing)
        return rule.model_copy(update={"passing": None}) if is_short else rule

    def _lacks(self) -> str:
        """What A has and B doesn't, in words."""
        tasks = len(self._a.entries) - len(self._ids)
        parts = [counted(n, noun) for n, noun in ((tasks, "task"), (self._missing, "sample")) if n]
        lacking = " and ".join(parts)
        return lacking and f"B lacks {lacking} of A's, which could hide a regression; grade those"

    def _doubt(self, whole: Change, pairs: Pairs, metric: Metric) -> str:
        """What the conclusion starts with if "better" or "no clear difference" would mislead."""
        figure, gaps = getattr(whole, metric), pairs.gaps(metric)
        if direction(figure) > 0 and self._missing:
            return "Can't tell, as B lacks some of A's samples. On the rest"
        if direction(figure):
            return ""
        mirrored = [gap._replace(bounds=(-gap.bounds[1], -gap.bounds[0])) for gap in gaps]
        if any(is_fall(at_worst(each)) for each in (gaps, mirrored)):
            return "Unknown verdicts leave it open"
        if few := too_few(gaps) or too_few(mirrored):
            return (
                few[0].upper() + few[1:] if is_grouped(gaps) else f"No clear difference, as {few}"
            )
        return ""

    def _pair(self, id: str) -> Pair:
        a, b = self._a.entries[id], self._b.entries[id]
        group = b.group if a.group is None else a.group
        return Pair(cluster(id, group), a.whole, b.whole)

    def _breakdown(self) -> tuple[str | None, dict[str, list[Pair]]]:
        stored = {rule.by for rule in self._rules}
        by = self._by if self._by is not None or len(stored) > 1 else stored.pop()
        if by is None:
            return None, {}
        rows: defaultdict[str, list[Pair]] = defaultdict(list)
        for id, pair in self._pairs.items():
            a, b = self._a.entries[id].parts, self._b.entries[id].parts
            if self._a.entries[id].is_split or self._b.entries[id].is_split:
                found = {tag: Pair(pair.unit, a[tag], b[tag]) for tag in a if tag in b}
            else:  # If the runs put a task in different groups, A's is used.
                found = dict.fromkeys(a or b, pair)
            for name, part in (found or {NO_GROUP: pair}).items():
                rows[name].append(part)
        if names := sorted(rows.keys() - {NO_GROUP}):
            return by, {name: rows[name] for name in [*names, NO_GROUP] if name in rows}
        if self._by is None:
            return None, {}
        known = ", ".join(map(brief, sorted(self._a.keys | self._b.keys)))
        raise InputError(f"no paired task has {brief(by)} to group by; choose from {known}")

    def _flips(self) -> Flips:
        tasks: dict[int, list[str]] = {1: [], -1: []}
        criteria: dict[CriterionKey, dict[int, list[str]]] = defaultdict(lambda: {1: [], -1: []})
        for id in self._ids:
            a, b = self._a.entries[id], self._b.entries[id]
            if way := _way(a.whole.get("pass_rate"), b.whole.get("pass_rate")):
                tasks[way].append(id)
            for key, before in a.criteria.items():
                if way := _way(before, b.criteria.get(key)):
                    criteria[key][way].append(id)
        flipped = [
            CriterionFlips(
                text=" > ".join([*key.path, key.text]),
                penalty=key.penalty,
                better=ids[1],
                worse=ids[-1],
            )
            for key, ids in criteria.items()
        ]
        flipped.sort(key=lambda each: (len(each.better) - len(each.worse), each.text))
        return Flips(better=tasks[1], worse=tasks[-1], criteria=flipped)

    def _unclipped(self, whole: Change) -> list[str]:
        is_negative = any(side.score and side.score.bounds[0] < 0 for side in (whole.a, whole.b))
        if is_negative and any(rule.clip == "mean" for rule in self._rules):
            return ["a mean score below 0 is compared as it is, though a summary clips it to 0"]
        return []


def _gated(whole: Change, pairs: Pairs, headline: Metric, margin: float) -> Metric:
    """The headline figure, unless that is a pass rate which shows nothing while the score fell.

    A pass rate can't show a loss on optional criteria, or on tasks that were failing already.
    """
    if headline == "score" or not (whole.pass_rate and whole.score) or direction(whole.pass_rate):
        return headline
    return "score" if is_fall(pairs.gaps("score"), margin, _SECOND_LOOK) else headline


def _most_worsened_first(changes: dict[str, Change]) -> dict[str, Change]:
    """Of those that changed alike, the one that B does worst by comes first."""

    def standing(name: str) -> tuple[float, ...]:
        change = changes[name]
        figures = (change.pass_rate, change.score, change.b.pass_rate)
        if name == NO_GROUP:
            return (inf,)
        return tuple(sum(figure.bounds) if figure else inf for figure in figures)

    return {name: changes[name] for name in sorted(changes, key=standing)}


def _way(a: Average | None, b: Average | None) -> int:
    """1 if B is surely better, -1 if it is surely worse, else 0."""
    if a is None or b is None:
        return 0
    (a_low, a_high), (b_low, b_high) = a.bounds, b.bounds
    return (round(b_low - a_high, _DIGITS) > 0) - (round(b_high - a_low, _DIGITS) < 0)
