"""Figures on a batch of rewards, for a trainer's log: what the policy is being taught."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import correlation, fmean
from typing import NamedTuple

from rubricjudge.model.grade import Grade
from rubricjudge.scoring.grouping import criteria_by
from rubricjudge.scoring.rules import satisfied

TAG = "tag/"
# Rewards that are closer than this differ only by rounding.
_SAME = 1e-9


class Sample(NamedTuple):
    """One completion. `reward` is None if unknown, as is a figure that it has no value for."""

    reward: float | None
    length: int
    figures: Mapping[str, float | None]


def tag_rates(grade: Grade) -> dict[str, float]:
    """For each tag, the share of its judged criteria that are met or, if penalties, avoided.

    An empty answer fails them all.
    """
    rates = {}
    for tag, judged in criteria_by(grade, "tag").items():
        answers = [satisfied(*pair) for pair in judged if pair[1].value is not None]
        if answers or grade.task.is_empty:
            rates[TAG + tag] = fmean(map(bool, answers or [False]))
    return rates


def batch_figures(groups: Sequence[Sequence[Sample]]) -> dict[str, float]:
    """The mean of each of the samples' figures, the correlations with length, and the spread.

    A figure that is undefined is left out, since any number would be averaged into the log.
    """
    values: defaultdict[str, list[float]] = defaultdict(list)
    for sample in (sample for group in groups for sample in group):
        for name, value in sample.figures.items():
            values[name] += [] if value is None else [value]
    known = [[(s.reward, s.length) for s in group if s.reward is not None] for group in groups]
    compared = [group for group in known if len(group) > 1]
    values["no_spread"] = [_is_flat(reward for reward, _ in group) for group in compared]
    values["length_correlation"] = _correlation([pair for group in known for pair in group])
    centred = [pair for group in compared for pair in _centred(group)]
    values["length_correlation_in_groups"] = _correlation(centred)
    return {name: fmean(each) for name, each in values.items() if each}


def _is_flat(values: Iterable[float]) -> bool:
    listed = list(values)
    return max(listed) - min(listed) < _SAME


def _centred(pairs: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    mean_reward, mean_length = map(fmean, zip(*pairs, strict=True))
    return [(reward - mean_reward, length - mean_length) for reward, length in pairs]


def _correlation(pairs: Sequence[tuple[float, float]]) -> list[float]:
    """Pearson's r in a list, which is empty unless both sides vary."""
    sides = list(zip(*pairs, strict=True))
    return [correlation(*sides)] if sides and not any(map(_is_flat, sides)) else []
