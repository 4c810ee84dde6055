"""Each criterion's scale, inferred from its ratings when there are only tables and so no rubric."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from rubricjudge.audit.labels.join import place_of
from rubricjudge.audit.labels.values import is_yes_or_no, number_of, squeezed, word_of
from rubricjudge.audit.wording import listed
from rubricjudge.display.text import counted
from rubricjudge.model.base import brief
from rubricjudge.model.errors import InputError
from rubricjudge.model.label import Label

Levels = tuple[tuple[str, float], ...]
_Ends = tuple[float, float]

_FEWEST_TASKS = 3  # the ratings of fewer say too little of where a criterion's own scale ends
_STRAY_SHARE = 0.05


@dataclass
class _Ratings:
    """The numbers given on one criterion, by the side that gave them: the labels, or a judge."""

    sides: defaultdict[str, list[tuple[float, Label]]] = field(
        default_factory=lambda: defaultdict(list)
    )
    has_yes_or_no: bool = False

    def given(self) -> Iterator[tuple[float, Label]]:
        return (each for side in self.sides.values() for each in side)

    def numbers(self) -> set[float]:
        return {number for number, _ in self.given()}

    def is_rated(self) -> bool:
        return any(not 0 <= number <= 1 for number in self.numbers())

    def is_rare(self) -> bool:
        tasks = {(squeezed(row.task_id), row.sample) for _, row in self.given()}
        return len(tasks) < _FEWEST_TASKS


class Scales:
    """The levels of each rated criterion, and `warnings` that say how they were read.

    A criterion is rated if it has a number outside 0..1. One that is too rare or too uniform to
    show its own scale takes that of all the ratings together.
    """

    def __init__(self, sides: Mapping[str, Sequence[Label]]) -> None:
        rows = [row for side in sides.values() for row in side]
        # One id, such as c1, may stand for another criterion in each task.
        self._texts = {
            _pair(row): squeezed(row.criterion_text) for row in rows if row.criterion_text
        }
        by_name = self._ratings(sides)
        rated = {name: each for name, each in by_name.items() if each.is_rated()}
        self._levels: dict[str, Levels] = {}
        self.warnings: list[str] = []
        if rated:
            _validate_alike(rated)
            ends = _ends_of_each(by_name, rated)
            self._levels = {name: _levels(by_name[name], *ends[name]) for name in ends}
            as_they_are = dict.fromkeys((name for name in by_name if name not in ends), (0, 1))
            self.warnings = [_described({**ends, **as_they_are}), *_unused_halves(rated)]

    def of(self, row: Label) -> Levels:
        return self._levels.get(self._name(row), ())

    def _name(self, row: Label) -> str:
        return self._texts.get(_pair(row)) or squeezed(row.criterion)

    def _ratings(self, sides: Mapping[str, Sequence[Label]]) -> dict[str, _Ratings]:
        """A criterion with a yes or a no has no scale, so a rating on it is refused later."""
        found: defaultdict[str, _Ratings] = defaultdict(_Ratings)
        for side, rows in sides.items():
            for row in rows:
                if (number := number_of(row.label)) is not None:
                    found[self._name(row)].sides[side].append((number, row))
                elif is_yes_or_no(row.label):
                    found[self._name(row)].has_yes_or_no = True
        return {name: each for name, each in found.items() if not each.has_yes_or_no}


def _pair(row: Label) -> tuple[str, str]:
    return squeezed(row.task_id), squeezed(row.criterion)


def _ends(numbers: Iterable[float]) -> _Ends:
    """A scale starts at 1, or at 0 if anything is below 1, whether or not anyone went so low."""
    low, high = min(given := list(numbers)), max(given)
    return (1 if low >= 1 else min(low, 0)), (high if high > 0 else 0)


def _ends_of_each(every: Mapping[str, _Ratings], rated: Mapping[str, _Ratings]) -> dict[str, _Ends]:
    shared = _ends(number for each in rated.values() for number in each.numbers())
    # Among ratings of 1 to 5, a 1 is the worst and not a yes, unless it may be the opposite of a 0.
    goes_below_one = any(min(each.numbers()) < 1 for each in every.values())
    ends = {}
    for name, each in every.items():
        if name in rated:
            shows_scale = len(each.numbers()) > 1 and not each.is_rare()
            ends[name] = _ends(each.numbers()) if shows_scale else shared
        elif not goes_below_one or (each.is_rare() and min(each.numbers()) >= shared[0]):
            ends[name] = shared
    return ends


def _levels(ratings: _Ratings, low: float, high: float) -> Levels:
    named = {f"{low:g}": low, f"{high:g}": high}
    named |= {word_of(row.label): number for number, row in ratings.given()}
    in_order = sorted(named.items(), key=lambda level: level[1])
    return tuple((word, (number - low) / (high - low)) for word, number in in_order)


def _validate_alike(rated: Mapping[str, _Ratings]) -> None:
    """Refuse what is likelier a slip, or two different scales, than a level that one side shuns."""
    from_zero = sum(min(each.numbers()) < 1 for each in rated.values())
    tops: dict[str, float] = {}
    for name, each in rated.items():
        for side, given in each.sides.items():
            tops[side] = max(tops.get(side, 0), *(number for number, _ in given))
        above = [row for number, row in each.given() if not 0 <= number <= 1]
        is_few = len(above) <= max(1, _STRAY_SHARE * sum(map(len, each.sides.values())))
        if is_few and from_zero == 1 and 0 in each.numbers() and not each.is_rare():
            raise _unlike(above[0], f"nearly every other label on {brief(name)} is from 0 to 1")
        _validate_no_binary_side(name, each)
    side, top = min(tops.items(), key=lambda item: item[1])
    everything = (given for each in rated.values() for given in each.given())
    highest, row = max(everything, key=lambda given: given[0])
    if _is_half(top, highest) or (top <= 1 and highest > 2 and from_zero):
        raise _unlike(row, f"the ratings of {side} end at {top:g}")


def _validate_no_binary_side(name: str, ratings: _Ratings) -> None:
    """One side's 0s and 1s aren't the bottom of the other's 1 to 5."""
    spans = {side: _ends(n for n, _ in given) for side, given in ratings.sides.items()}
    binary = [side for side, (low, high) in spans.items() if low == 0 and high <= 1]
    from_one = [side for side, (low, high) in spans.items() if low == 1 and high > 1]
    if binary and from_one and not ratings.is_rare():
        _, row = max(ratings.sides[from_one[0]], key=lambda given: given[0])
        raise _unlike(row, f"the ratings of {binary[0]} on {brief(name)} are from 0 to 1")


def _is_half(top: float, highest: float) -> bool:
    """As marks out of 5 are beside marks out of 10."""
    return highest > 5 and top <= 0.55 * highest


def _unlike(row: Label, why: str) -> InputError:
    return InputError(
        f"{place_of(row)}: can't read the label {brief(row.label)}, as {why}; "
        "correct it, or put every table on one scale for each criterion"
    )


def _described(ends: Mapping[str, _Ends]) -> str:
    names: defaultdict[_Ends, list[str]] = defaultdict(list)
    for name, each in ends.items():
        names[each].append(name)
    scales = [f"from {low:g} to {high:g} on {_some(names[low, high])}" for low, high in names]
    more = f"; and on {counted(len(scales) - 5, 'more scale')}" if len(scales) > 5 else ""
    return (
        f"ratings are read {'; '.join(scales[:5])}{more}. Only a scale's top counts as met, and "
        "that is the highest rating seen. To state a scale, write its ratings as values from 0 to 1"
    )


def _unused_halves(rated: Mapping[str, _Ratings]) -> Iterator[str]:
    names: defaultdict[str, list[str]] = defaultdict(list)
    for name, each in rated.items():
        highest = max(each.numbers())
        for side, given in each.sides.items():
            top = max(number for number, _ in given)
            if not each.is_rare() and (_is_half(top, highest) or top <= 1 < highest):
                names[side].append(name)
    for side, found in names.items():
        yield (
            f"the ratings of {side} stay in the lower half of the scale on {_some(found)}; "
            "check that every table uses the same scale"
        )


def _some(names: Sequence[str]) -> str:
    return listed([brief(name) for name in names])
