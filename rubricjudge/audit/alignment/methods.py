"""What every way of teaching a judge has in common, and the figure that they are held to."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from rubricjudge.audit.alignment.folds import Labelled
from rubricjudge.audit.labels.join import Key
from rubricjudge.audit.stats import metrics
from rubricjudge.audit.stats.metrics import Array
from rubricjudge.model.verdict import Verdict


@dataclass(frozen=True)
class Learnt:
    """What a method made of some labelled pairs.

    Attributes:
        options: What it sets among the judge's options.
        verdicts: Gives the verdicts that a judge with those options has on any pairs, in order.
        trial: Verdicts on some or all of the pairs that it was given, each by a version of it that
            hadn't learnt from that pair's group. Methods are compared on these.
        notes: Sentences for the report, such as what was left as it was, and why.
    """

    options: Mapping[str, Any]
    verdicts: Callable[[Sequence[Labelled]], list[Verdict]]
    trial: Mapping[Key, Verdict]
    notes: Sequence[str] = field(default=())


class Method(Protocol):
    @property
    def name(self) -> str:
        """For the report, in lower case, such as `worked examples`."""

    @property
    def makes_calls(self) -> bool:
        """If so, it learns once, from part of the labels; else once a fold, and then from all."""

    def learn(self, pairs: Sequence[Labelled]) -> Learnt | str:
        """Or, where it has nothing to try, the reason. It sees no label but those of `pairs`."""


def confusion(pairs: Sequence[Labelled], said_met: Sequence[bool]) -> Array:
    """For each pair, a confusion row of what was said against each rater's label."""
    met = np.array([pair.values.count(1) for pair in pairs], dtype=np.float64)
    unmet = np.array([len(pair.values) for pair in pairs]) - met
    return metrics.rows_against_each(np.array(said_met, dtype=np.float64), met, unmet)


def macro_f1(pairs: Sequence[Labelled], said_met: Sequence[bool]) -> float:
    """Against each rater. It is undefined only where all say the same, which is full agreement."""
    return float(np.nan_to_num(metrics.macro_f1(confusion(pairs, said_met).sum(axis=0)), nan=1))
