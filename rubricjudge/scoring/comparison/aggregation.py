"""One id's value under the runs' scoring rule, so that paired figures are a summary's figures."""

from collections.abc import Collection
from typing import Any, NamedTuple

from rubricjudge.model.grade import Scoring
from rubricjudge.scoring.attempts import chance_bounds
from rubricjudge.scoring.comparison.side import Average
from rubricjudge.scoring.rules import Bounds


class Value(NamedTuple):
    bounds: Bounds
    weight: float = 1.0


def shared_rule(rules: Collection[Scoring], by: str | None) -> Scoring:
    """What all the rules agree on. As in a summary, a mean of groups is of its own groups."""
    agreed: dict[str, Any] = {}
    for name in ("clip", "mean_of", "passing"):
        if len(values := {getattr(rule, name) for rule in rules}) == 1:
            agreed[name] = values.pop()
    if agreed.get("mean_of") == "groups" and not (by and {rule.by for rule in rules} == {by}):
        del agreed["mean_of"]
    return Scoring(**agreed)


def value_of(samples: Average, metric: str, rule: Scoring) -> Value:
    if metric == "pass_rate" and rule.passing:
        n, (low, high) = samples.count, samples.bounds
        return Value(chance_bounds(rule.passing, n, round(low * n), round(high * n)))
    return Value(samples.bounds, samples.weight if rule.mean_of == "criteria" else 1.0)
