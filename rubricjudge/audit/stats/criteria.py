"""A judge's recall and false alarms on each criterion and tag, and where it falls short."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from rubricjudge.audit.breakdowns import Concern, Slice, SliceKind, Standing
from rubricjudge.audit.labels.join import Catalog
from rubricjudge.audit.labels.values import read_value, squeezed
from rubricjudge.audit.stats import metrics
from rubricjudge.audit.stats.estimates import Estimate, Groups, as_fields
from rubricjudge.audit.stats.humans import HumanLabels
from rubricjudge.audit.stats.judges import Comparison, counts
from rubricjudge.audit.stats.standing import FEWEST, Side
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.errors import InputError
from rubricjudge.model.label import Label
from rubricjudge.scoring.figures import mean_figure
from rubricjudge.scoring.holm import holm

_Name = tuple[SliceKind, str]
_PENALTIES: _Name = "pool", "task-specific penalties"
_OTHERS: _Name = "pool", "task-specific criteria"
_WORST_FIRST: tuple[Standing, ...] = get_args(Standing)
_LEAST_SHARE = 0.05  # of the judged groups, for a criterion or a tag to be widespread
_FEWEST_SHARED = 10  # pairs with two labels, to say how well raters find each other's


def criterion_fields(ours: Comparison, catalog: Catalog, unmatched: list[Label]) -> dict[str, Any]:
    """`by_criterion`, `by_tag`, `by_kind` and `concerns`, for a `JudgeAudit`."""
    absent = _absent(ours, unmatched)
    scope, fault_is_met = _Scope(ours, catalog), _fault_is_met(ours.people)
    rows: defaultdict[_Name, list[int]] = defaultdict(list)
    for row, criterion in enumerate(ours.people.criteria):
        for name in scope.names(criterion):
            rows[name].append(row)
    parts = {
        name: _Part(ours, np.array(at), fault_is_met, absent[name])
        for name, at in rows.items()
        if ours.used[at].any()
    }
    standings = _standings(parts, scope)
    slices: dict[SliceKind, list[Slice]] = {kind: [] for kind in get_args(SliceKind)}
    for (kind, text), part in parts.items():
        standing, _ = standings.get((kind, text), (None, ""))
        slices[kind].append(part.slice(text, standing))
    standings |= dict.fromkeys(scope.required - parts.keys(), ("untested", "no pair compared"))
    concerns = [
        Concern(name=text, kind=kind, standing=standing, evidence=evidence)
        for (kind, text), (standing, evidence) in standings.items()
        if standing != "ok"
    ]

    def worst_first(each: Concern) -> tuple[int, float, str]:
        part = parts.get((each.kind, each.name))
        return _WORST_FIRST.index(each.standing), part.least_found if part else -1, each.name

    return {
        "by_criterion": sorted(slices["criterion"], key=_order),
        "by_tag": sorted(slices["tag"], key=_order),
        "by_kind": sorted(slices["pool"], key=_order),
        "concerns": sorted(concerns, key=worst_first),
    }


def _absent(ours: Comparison, unmatched: list[Label]) -> defaultdict[_Name, Counter[bool]]:
    """For each criterion, the pairs labelled met and unmet that a judge's table has no row for."""
    found: defaultdict[_Name, Counter[bool]] = defaultdict(Counter)
    criteria = {squeezed(name): c for c in ours.people.criteria for name in (c.id, c.text)}
    pairs = {(x.task_id, x.sample, squeezed(x.criterion)): x for x in unmatched if ours.judge.rows}
    for (*_, name), label in pairs.items():
        if criterion := criteria.get(name):
            with suppress(InputError):  # An unmatched label needn't be readable.
                is_met = read_value(label.label, criterion) == 1
                found["criterion", squeezed(criterion.text)][is_met] += 1
    return found


def _order(each: Slice) -> tuple[int, float, int, str]:
    # A rare fault that is always missed hardly lowers accuracy, so the standing comes first.
    return (
        {"fails": 0, "weak": 1}.get(each.standing or "", 2),
        each.accuracy,
        -each.pairs,
        each.name,
    )


class _Scope:
    """What a judge answers for, going by all that it judged, labelled or not.

    A criterion that many tasks share answers for itself. The rest could never each have enough
    labels, so they answer through their tags and two pools.

    Attributes:
        checked: The names that may have a standing.
        required: Those of them on which the judge must be tested before it is trusted.
    """

    def __init__(self, ours: Comparison, catalog: Catalog) -> None:
        judged: dict[int, tuple[Criterion, set[str]]] = {}
        for task, sample, name in ours.judge.answers:
            entry = catalog.entry(task, sample)
            criterion = entry.criteria[name]
            judged.setdefault(id(criterion), (criterion, set()))[1].add(ours.people.group_of(entry))
        everywhere = len(set().union(*(groups for _, groups in judged.values())))
        fewest = max(min(FEWEST, everywhere), _LEAST_SHARE * everywhere)
        spread: defaultdict[_Name, set[str]] = defaultdict(set)
        for criterion, groups in judged.values():
            spread["criterion", squeezed(criterion.text)] |= groups
        self._common = {text for (_, text), groups in spread.items() if len(groups) >= fewest}
        by_model: set[_Name] = set()
        for criterion, groups in judged.values():
            own, *others = self.names(criterion)
            through = [] if own[1] in self._common else others
            for each in through:
                spread[each] |= groups
            if not criterion.check:  # a check is code, which people needn't label
                by_model.update([own, *through])
        self.checked = set(spread)
        self.required = {
            name for name in by_model if len(spread[name]) >= fewest or name == _PENALTIES
        }

    def names(self, criterion: Criterion) -> Iterator[_Name]:
        yield "criterion", (text := squeezed(criterion.text))
        for tag in set(map(squeezed, criterion.tags)):
            yield "tag", tag
        if text not in self._common:
            yield _PENALTIES if criterion.weight < 0 else _OTHERS


def _fault_is_met(people: HumanLabels) -> NDArray[np.bool_]:
    """For each pair. A table doesn't say which criteria are penalties, so its rarer label is taken.

    A criterion with too few labels to have a rarer one goes by all of the table's.
    """
    texts = [squeezed(criterion.text) for criterion in people.criteria]
    sizes, votes = Counter(texts), np.nan_to_num(2 * people.majority - 1)
    lead: defaultdict[str, float] = defaultdict(float)
    for text, vote in zip(texts, votes.tolist(), strict=True):
        lead[text] += vote
    overall = votes.sum()
    rarer = [(lead[text] if sizes[text] >= FEWEST else overall) < 0 for text in texts]
    return np.where([entry.task is None for entry in people.entries], rarer, people.is_penalty)


class _Part:
    """One slice, whose labelled pairs are `at`. `is_met` says, of every pair, if its fault is."""

    def __init__(
        self, ours: Comparison, at: Groups, is_met: NDArray[np.bool_], absent: Counter[bool]
    ) -> None:
        rows = at[ours.used[at]]
        self._favours = counts(ours.favours[rows])
        self._faults = np.where(is_met[rows, None], ours.rows[rows], ours.rows[rows, ::-1])
        self._fault: Literal["met", "unmet"] | None = (
            "met" if is_met[rows].all() else None if is_met[rows].any() else "unmet"
        )
        labels = {
            "met": ("labelled met", "labelled unmet"),
            "unmet": ("labelled unmet", "labelled met"),
            None: ("with a fault", "without a fault"),
        }[self._fault]
        groups = ours.people.groups[rows].tolist()
        tp, fp, fn, tn = self._faults.T.astype(int).tolist()
        self.sides = (
            _side(labels[0], _tally(groups, tp, fn), ours, at, is_met[at], absent),
            _side(labels[1], _tally(groups, tn, fp), ours, at, ~is_met[at], absent),
        )
        self.least_found = min(side.found / max(side.size, 1) for side in self.sides)

    def slice(self, name: str, standing: Standing | None) -> Slice:
        faulty, sound = self.sides
        alarms = tuple((size, size - found) for size, found in sound.groups)
        figures = {
            "recall": _share(faulty.groups, "no pair is labelled with a fault"),
            "false_alarms": _share(alarms, "every pair is labelled with a fault"),
        }
        return Slice(
            name=name,
            pairs=len(self._faults),
            accuracy=(faulty.found + sound.found) / len(self._faults),
            too_lenient=self._favours.fp,
            too_strict=self._favours.fn,
            fault=self._fault,
            faults=counts(self._faults),
            standing=standing,
            **as_fields(figures),
        )


def _tally(groups: list[int], found: list[int], missed: list[int]) -> tuple[tuple[int, int], ...]:
    sizes: Counter[int] = Counter()
    hits: Counter[int] = Counter()
    for group, hit, miss in zip(groups, found, missed, strict=True):
        sizes[group] += hit + miss
        hits[group] += hit
    return tuple(sorted((size, hits[group]) for group, size in sizes.items() if size))


def _side(
    label: str,
    groups: tuple[tuple[int, int], ...],
    ours: Comparison,
    at: Groups,
    is_met: NDArray[np.bool_],
    absent: Counter[bool],
) -> Side:
    """The side whose label is met where `is_met`, and elsewhere unmet."""
    unknown = np.count_nonzero(ours.unknown[at] & (ours.people.majority[at] == is_met))
    unknown += absent[bool(is_met[0])]
    shared = ours.settled[at] & ours.people.shared[at]
    return Side(label, groups, _matches_raters(ours, at[shared], is_met[shared]), int(unknown))


def _matches_raters(ours: Comparison, shared: Groups, is_met: NDArray[np.bool_]) -> bool:
    """Whether the judge's F1 on one label, against each rater, reaches the raters' own.

    Recall alone won't do. Most of a rare label may be raters' slips, which another rater repeats
    by chance and a faultless judge never does.
    """
    if len(shared) < _FEWEST_SHARED:
        return False
    met, unmet = ours.people.met[shared], ours.people.unmet[shared]
    given, said = np.where(is_met, met, unmet), (ours.values[shared] == 1) == is_met
    if np.count_nonzero(given) < _FEWEST_SHARED:
        return False
    by_judge = 2 * (given @ said) / (given.sum() + (met + unmet) @ said)
    by_raters = given @ metrics.ratio(given - 1, met + unmet - 1) / given.sum()
    return bool(by_judge >= by_raters - 1e-9 > 0)


@lru_cache(maxsize=4096)  # Where each task has its own rubric, thousands have the same counts.
def _share(groups: tuple[tuple[int, int], ...], why_not: str) -> Estimate:
    if not groups:
        return Estimate(why_not=why_not)
    figure = mean_figure([(size, count, count) for size, count in groups], 0, 1)
    return Estimate(figure.value, figure.ci95)


def _standings(parts: dict[_Name, _Part], scope: _Scope) -> dict[_Name, tuple[Standing, str]]:
    """The standing of each name that has one, by its worse side, with the evidence."""
    tests = [
        (name, side)
        for name, part in parts.items()
        for side in part.sides
        if name in scope.required or (name in scope.checked and side.is_tested)
    ]
    corrected = holm([side.p_value() for _, side in tests])
    found: defaultdict[_Name, list[tuple[Standing, str]]] = defaultdict(list)
    for (name, side), p_value in zip(tests, corrected, strict=True):
        standing = side.standing(p_value)
        # Of a thousand rare criteria, most are untested. Only a proven failure is named.
        if name in scope.required or standing == "fails":
            found[name].append((standing, side.evidence()))
    worst = {name: min((x for x, _ in found[name]), key=_WORST_FIRST.index) for name in found}
    return {
        name: (standing, "; ".join(why for each, why in found[name] if each == standing))
        for name, standing in worst.items()
    }
