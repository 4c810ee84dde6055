"""Logistic regression, and the threshold to put on its probabilities."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from threadpoolctl import ThreadpoolController

from rubricjudge.audit.stats import metrics
from rubricjudge.audit.stats.metrics import Array

Bounds = Sequence[tuple[float | None, float | None]]
_Function = TypeVar("_Function")

# Fits take thousands of small steps. On a busy machine, threads that wait for each other at every
# step make that ten times slower.
in_one_thread: Callable[[_Function], _Function] = ThreadpoolController().wrap(
    limits=1, user_api="blas"
)


def logistic_regression(
    features: Array, targets: Array, ridge: Array | float, bounds: Bounds | None = None
) -> Array:
    """The weights w that minimise the log loss of sigmoid(features @ w), plus ridge * w^2 / 2."""

    def loss(weights: Array) -> tuple[float, Array]:
        scores = features @ weights
        value = log_loss(scores, targets) + np.sum(ridge * weights**2) / 2
        return float(value), features.T @ (expit(scores) - targets) + ridge * weights

    start = np.zeros(features.shape[1])
    return np.asarray(minimize(loss, start, jac=True, bounds=bounds, method="L-BFGS-B").x)


def log_loss(log_odds: Array, targets: Array) -> float:
    return float(np.sum(np.logaddexp(0, log_odds) - targets * log_odds))


def best_threshold(probabilities: Array) -> float:
    """The threshold with the best macro-F1 that calibrated probabilities lead one to expect.

    Each pair counts as met by its probability, and not by its label. With a few hundred labels,
    the threshold that happens to suit the labels best is mostly noise.
    """
    levels, counts = np.unique(probabilities, return_counts=True)
    if len(levels) < 2:
        return 0.5
    fn, tn = np.cumsum(levels * counts), np.cumsum((1 - levels) * counts)
    confusions = np.stack([fn[-1] - fn, tn[-1] - tn, fn, tn], axis=-1)[:-1]
    best = int(np.argmax(metrics.macro_f1(confusions)))
    return round(float(levels[best] + levels[best + 1]) / 2, 6)
