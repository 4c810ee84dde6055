"""Fits a linear probe to the embedded model's hidden states."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit

from rubricjudge.audit.alignment.calibration import penalty_bar
from rubricjudge.audit.alignment.folds import FEWEST_PAIRS, Labelled, by_criterion, folds
from rubricjudge.audit.alignment.logistic import (
    best_threshold,
    in_one_thread,
    log_loss,
    logistic_regression,
)
from rubricjudge.audit.alignment.methods import Learnt, macro_f1
from rubricjudge.audit.alignment.states import States
from rubricjudge.audit.labels.join import Key
from rubricjudge.audit.stats.metrics import Array
from rubricjudge.judging.probe import Line, Probe
from rubricjudge.model.verdict import Verdict

# Ridge penalties to choose from, for states that are scaled to a mean square length of 1.
_RIDGES = (0.1, 0.3, 1.0)
_LEVEL_RIDGE = 1.0
# With fewer labelled examples than this, the whole model goes on deciding that kind of verdict.
_FEWEST_FAULTS, _FEWEST_LEVELS = 5, 10
_DIGITS = 5


@dataclass(frozen=True)
class Probing:
    """`fitted_to` is the hash of the judge whose `states` these are."""

    states: Mapping[Key, States]
    fitted_to: str
    name = "probe"
    makes_calls = False

    @in_one_thread
    def learn(self, pairs: Sequence[Labelled]) -> Learnt | str:
        pairs = [pair for pair in pairs if pair.key in self.states]
        if len(pairs) < FEWEST_PAIRS / 2 or len({pair.group for pair in pairs}) < 2:
            return "too few labelled verdicts have a hidden state"
        targets = np.array([pair.share_met for pair in pairs])
        tried = {
            (layer, ridge): log_odds
            for layer in self.states[pairs[0].key]
            for ridge, log_odds in self._cross_validated(pairs, layer).items()
        }
        layer, ridge = min(tried, key=lambda each: log_loss(tried[each], targets))
        chances = expit(tried[layer, ridge])
        threshold = best_threshold(chances)
        chance_of = dict(zip((pair.key for pair in pairs), chances.tolist(), strict=True))
        penalties = [*by_criterion([p for p in pairs if p.criterion.weight < 0]).values()]
        for_penalties = _penalty_threshold(penalties, chance_of, threshold)
        probe = Probe(
            layer=layer,
            fitted_to=self.fitted_to,
            threshold=threshold,
            penalty_threshold=for_penalties or min(map(penalty_bar, penalties or [[]])),
            reads_penalties=bool(for_penalties),
            met=_Space(self._matrix(pairs, layer)).logistic(targets, ridge),
            partly=self._partly(pairs, layer),
        )
        trial = {pair.key: _on_trial(probe, pair, chance_of[pair.key]) for pair in pairs}
        verdicts = partial(self._verdicts, probe)
        return Learnt({"probe": probe}, verdicts, trial, _left_to_the_model(probe, pairs))

    def _matrix(self, pairs: Sequence[Labelled], layer: int) -> Array:
        return np.array([self.states[pair.key][layer] for pair in pairs])

    def _cross_validated(self, pairs: Sequence[Labelled], layer: int) -> dict[float, Array]:
        """For each ridge penalty, each pair's log odds by a probe that didn't see its group."""
        row_of = {pair.key: row for row, pair in enumerate(pairs)}
        states, targets = self._matrix(pairs, layer), np.array([p.share_met for p in pairs])
        found = {ridge: np.zeros(len(pairs)) for ridge in _RIDGES}
        for fold in folds(pairs):
            learnt_from, checked_on = ([row_of[pair.key] for pair in part] for part in fold)
            space = _Space(states[learnt_from])
            for ridge, log_odds in found.items():
                line = space.logistic(targets[learnt_from], ridge)
                log_odds[checked_on] = states[checked_on] @ line.weights + line.intercept
        return found

    def _partly(self, pairs: Sequence[Labelled], layer: int) -> Line | None:
        """Ridge regression of the raters' value, on graded criteria that they didn't find met."""
        below = [p for p in pairs if len(set(p.criterion.scale.values())) > 2 and p.share_met < 1]
        values = np.array([np.mean([value for value in p.values if value < 1]) for p in below])
        # Labels that say only met or unmet would teach it that the lowest level is always right.
        if len(below) < _FEWEST_LEVELS or not values.std():
            return None
        return _Space(self._matrix(below, layer)).least_squares(values, _LEVEL_RIDGE)

    def _verdicts(self, probe: Probe, pairs: Sequence[Labelled]) -> list[Verdict]:
        def verdict(pair: Labelled) -> Verdict:
            criterion = pair.criterion
            if pair.key not in self.states or not probe.covers(criterion):
                return probe.uncovered(pair.verdict, criterion)
            level, chance = probe.decide(self.states[pair.key][probe.layer], criterion)
            return Verdict.of_value(criterion.id, criterion.scale[level], probability=chance)

        return [*map(verdict, pairs)]


class _Space:
    """Standardised states, rotated onto their principal axes.

    There are no more of those than labels, so a fit is quick, and ridge is the same on any axes.
    """

    def __init__(self, states: Array) -> None:
        self._mean, spread = states.mean(axis=0), states.std(axis=0)
        self._scale = np.where(spread > 1e-6, spread, np.inf) * np.sqrt(states.shape[1])
        rows, self._lengths, self._axes = np.linalg.svd(
            (states - self._mean) / self._scale, full_matrices=False
        )
        self._rows = rows * self._lengths

    def logistic(self, targets: Array, ridge: float) -> Line:
        features = np.column_stack([np.ones(len(targets)), self._rows])
        # The intercept is only kept from running off to infinity where the labels are all alike.
        ridges = np.array([0.01, *[ridge] * len(self._lengths)])
        found = logistic_regression(features, targets, ridges)
        return self._line(found[0], found[1:])

    def least_squares(self, values: Array, ridge: float) -> Line:
        weights = self._rows.T @ (values - values.mean()) / (self._lengths**2 + ridge)
        return self._line(values.mean(), weights)

    def _line(self, intercept: float, on_axes: Array) -> Line:
        """The same function of the state as the model gives it, short enough to write down."""
        weights = (on_axes @ self._axes / self._scale).round(_DIGITS)
        shifted = round(float(intercept - self._mean @ weights), _DIGITS)
        return Line(intercept=shifted, weights=weights.tolist())


def _penalty_threshold(
    penalties: Sequence[Sequence[Labelled]], chance_of: Mapping[Key, float], usual: float
) -> float | None:
    """The highest threshold, up to the usual one, that finds as many faults as the model does.

    Each penalty must show that by itself, as a probe learns that one with no labelled fault is
    never met. None if one has too few faults to tell, or if it would then agree less on penalties.
    """
    threshold = usual
    for own in penalties:
        faults = sorted((chance_of[pair.key] for pair in own if pair.is_met), reverse=True)
        if len(faults) < _FEWEST_FAULTS:
            return None
        if found := sum(bool(pair.is_met) and pair.verdict.value == 1 for pair in own):
            threshold = min(threshold, float(np.floor(faults[found - 1] * 1e4)) / 1e4)
    if not (every := [pair for own in penalties for pair in own]):
        return None
    before = macro_f1(every, [pair.verdict.value == 1 for pair in every])
    after = macro_f1(every, [chance_of[pair.key] >= threshold for pair in every])
    return threshold if after >= before else None


def _on_trial(probe: Probe, pair: Labelled, chance: float) -> Verdict:
    if not probe.covers(pair.criterion):
        return probe.uncovered(pair.verdict, pair.criterion)
    return Verdict.of_value(pair.criterion.id, float(probe.is_met(chance, pair.criterion)))


def _left_to_the_model(probe: Probe, pairs: Sequence[Labelled]) -> list[str]:
    left = [pair.criterion for pair in pairs if not probe.covers(pair.criterion)]
    penalties = [each for each in left if each.weight < 0 and not probe.reads_penalties]
    notes = []
    if penalties:
        notes.append(
            "Penalties are left to the whole model, as the labels don't show that the probe finds "
            "faults as well. So a run with a penalty is no faster, until more faults are labelled."
        )
    if len(left) > len(penalties):
        notes.append(
            "Graded criteria are left to the whole model, as too few labels name a lower level."
        )
    if any(pair.criterion.when for pair in pairs):
        notes.append("Conditions are left to the whole model, so a run with a `when` is no faster.")
    return notes or [f"The model stops after layer {probe.layer}, so it is faster too."]
