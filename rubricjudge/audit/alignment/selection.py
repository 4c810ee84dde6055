"""Chooses among methods, and measures the whole procedure on labels that it never saw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rubricjudge.audit.alignment.folds import Labelled, folds
from rubricjudge.audit.alignment.methods import Learnt, Method, macro_f1
from rubricjudge.audit.labels.join import Key
from rubricjudge.model.verdict import Verdict

# A method must beat the judge as it is, and each cheaper method, by this much macro-F1.
LEAST_GAIN = 0.01
_PARTS_WITH_CALLS = 3


@dataclass(frozen=True)
class Choice:
    """What each method learnt or why it couldn't, its gain on trial, and the best that helps."""

    learnt: Mapping[str, Learnt | str]
    gains: Mapping[str, float]
    best: str | None

    @property
    def kept(self) -> Learnt | None:
        found = self.learnt[self.best] if self.best else None
        return found if isinstance(found, Learnt) else None

    def verdicts(self, pairs: Sequence[Labelled]) -> dict[Key, Verdict]:
        given = self.kept.verdicts(pairs) if self.kept else [pair.verdict for pair in pairs]
        return {pair.key: verdict for pair, verdict in zip(pairs, given, strict=True)}


def choose(methods: Sequence[Method], pairs: Sequence[Labelled]) -> Choice:
    """`methods` are in order of cost, cheapest first."""
    learnt = {method.name: method.learn(pairs) for method in methods}
    gains = {
        name: gain(pairs, each.trial) for name, each in learnt.items() if isinstance(each, Learnt)
    }
    best, to_beat = None, 0.0
    for name, gained in gains.items():
        if gained >= to_beat + LEAST_GAIN:
            best, to_beat = name, gained
    return Choice(learnt, gains, best)


def gain(pairs: Sequence[Labelled], after: Mapping[Key, Verdict]) -> float:
    """The rise in macro-F1, on the pairs that have a known verdict both before and after."""
    both = known_in_both(pairs, after)
    if not both:
        return 0.0
    before = macro_f1(both, [pair.verdict.value == 1 for pair in both])
    return macro_f1(both, [after[pair.key].value == 1 for pair in both]) - before


def known_in_both(pairs: Sequence[Labelled], after: Mapping[Key, Verdict]) -> list[Labelled]:
    return [
        pair
        for pair in pairs
        if pair.key in after and None not in (pair.verdict.value, after[pair.key].value)
    ]


def cross_validated(
    methods: Sequence[Method], pairs: Sequence[Labelled]
) -> tuple[Choice, dict[Key, Verdict], dict[Key, int]]:
    """The final choice; and held-out verdicts, with the number of the fold that each was in.

    This is nested cross-validation: each fold is judged by a choice made from the other folds. As
    methods that make calls would be paid for once a fold, they get one split instead.
    """
    if not any(method.makes_calls for method in methods):
        held_out: dict[Key, Verdict] = {}
        fold_of: dict[Key, int] = {}
        for number, (learnt_from, checked_on) in enumerate(folds(pairs)):
            held_out |= choose(methods, learnt_from).verdicts(checked_on)
            fold_of |= dict.fromkeys((pair.key for pair in checked_on), number)
        return choose(methods, pairs), held_out, fold_of
    learnt_from, checked_on = one_split(pairs)
    choice = choose(methods, learnt_from)
    fold_of = {pair.key: 1 for pair in pairs} | {pair.key: 0 for pair in checked_on}
    return _refitted(choice, methods, pairs), choice.verdicts(checked_on), fold_of


def one_split(pairs: Sequence[Labelled]) -> tuple[list[Labelled], list[Labelled]]:
    """The pairs that a method which makes calls learns from, and those held out."""
    return folds(pairs, _PARTS_WITH_CALLS)[0]


def _refitted(choice: Choice, methods: Sequence[Method], pairs: Sequence[Labelled]) -> Choice:
    """A method that costs nothing learns again from all the labels."""
    again = {m.name: m.learn(pairs) for m in methods if m.name == choice.best and not m.makes_calls}
    return Choice({**choice.learnt, **again}, choice.gains, choice.best)


def gain_with_half(method: Method, pairs: Sequence[Labelled]) -> float | None:
    """A point on the learning curve: the gain on trial when each half of the groups is alone."""
    trial: dict[Key, Verdict] = {}
    for _, half in folds(pairs, 2):
        if not isinstance(learnt := method.learn(half), Learnt):
            return None
        trial |= learnt.trial
    return gain(pairs, trial)
