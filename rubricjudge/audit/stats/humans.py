"""People's labels as arrays, a row for each labelled pair, and how well they agree."""

from collections import Counter

import numpy as np

from rubricjudge.audit.labels.join import Catalog, Entry, Joined, Key, Vote
from rubricjudge.audit.labels.values import condition_id
from rubricjudge.audit.results import Humans, Rater
from rubricjudge.audit.stats import metrics
from rubricjudge.audit.stats.estimates import Estimate, as_fields, from_confusion
from rubricjudge.audit.stats.metrics import Array
from rubricjudge.model.label import Label


class HumanLabels:
    """People's labels as arrays, with a row for each labelled pair.

    `majority` is 1 for met, 0 for not met and NaN for a tie. `level` is the most common value.
    """

    def __init__(self, joined: Joined, catalog: Catalog, table_rows: list[Label]) -> None:
        self.keys = list(joined.votes)
        self.row_of = {key: row for row, key in enumerate(self.keys)}
        self.votes = list(joined.votes.values())
        self.labels = [joined.matched[key] for key in self.keys]
        self.entries = [catalog.entry(id, sample) for id, sample, _ in self.keys]
        self.criteria = [
            entry.criteria[key[2]] for entry, key in zip(self.entries, self.keys, strict=True)
        ]
        self.is_penalty = np.array([criterion.weight < 0 for criterion in self.criteria])

        everyone = [*table_rows, *(label for labels in self.labels for label in labels)]
        self.stated_groups = {x.task_id: x.group for x in everyone if x.group is not None}
        names = [self.group_of(entry) for entry in self.entries]
        numbers = {name: number for number, name in enumerate(sorted(set(names)))}
        self.groups = np.array([numbers[name] for name in names], dtype=np.intp)

        self.met, self.unmet = self._counts(1.0)
        self.majority = _majority(self.met, self.unmet)
        # Whether the majority says that the criterion is met or, for a penalty, wholly avoided.
        self.satisfied = np.where(self.is_penalty, _majority(*self._counts(0.0)), self.majority)
        self.level = np.array([_commonest(votes) for votes in self.votes])
        self.raters = self._raters()
        self.shared = self.met + self.unmet > 1
        # A task known only from tables has no full rubric. A label that matches none of its
        # criteria shows that some are missing.
        strays = (catalog.find_task(label) for label in joined.unmatched)
        self.partial_tasks = {(e.id, e.sample) for e in strays if e and e.task is None}

    def group_of(self, entry: Entry) -> str:
        """The cluster of any judged task, labelled or not."""
        return entry.group(self.stated_groups.get(entry.id))

    def has_label(self, key: Key) -> bool:
        """Whether anyone labelled this criterion, if only as not applicable."""
        return key in self.row_of or (*key[:2], condition_id(key[2])) in self.row_of

    def _counts(self, value: float) -> tuple[Array, Array]:
        """How many of each pair's labels have this value, and how many don't."""
        have = np.array([sum(vote == value for _, vote in votes) for votes in self.votes], float)
        return have, np.array([len(votes) for votes in self.votes]) - have

    def _raters(self) -> dict[str, tuple[list[int], list[bool]]]:
        """For each named rater: the pairs shared with anyone else, and whether they said met."""
        raters: dict[str, tuple[list[int], list[bool]]] = {}
        for row, votes in enumerate(self.votes):
            for rater, value in votes:
                if rater is not None and len(votes) > 1:
                    rows, said = raters.setdefault(rater, ([], []))
                    rows.append(row)
                    said.append(value == 1)
        return raters

    def against_each_label(self, said: Array) -> Array:
        """Confusion rows that compare `said` (1 or 0 for each pair) with each label on it."""
        return metrics.rows_against_each(said, self.met, self.unmet)

    def humans(self) -> Humans:
        shared = self.shared
        met, unmet, groups = self.met[shared], self.unmet[shared], self.groups[shared]
        if shared.any():
            peers = metrics.peer_rows(met, unmet)
            coincidences = metrics.coincidence_rows(met, unmet)
            figures = {
                **from_confusion(coincidences, groups, alpha=metrics.alpha),
                **from_confusion(
                    peers, groups, pairwise_f1=metrics.macro_f1, pairwise_kappa=metrics.kappa
                ),
            }
        else:
            lone = Estimate(why_not="no pair has labels from two raters")
            figures = dict.fromkeys(("alpha", "pairwise_f1", "pairwise_kappa"), lone)
        return Humans(
            labels=int((self.met + self.unmet).sum()),
            pairs=len(self.keys),
            shared_pairs=int(shared.sum()),
            ties=int(np.isnan(self.majority).sum()),
            raters=[self._rater(name) for name in sorted(self.raters)],
            **as_fields(figures),
        )

    def _rater(self, name: str) -> Rater:
        rows, said = self.raters[name][0], np.array(self.raters[name][1], dtype=np.float64)
        figures = from_confusion(
            metrics.rows_against_each(said, self.met[rows] - said, self.unmet[rows] - (1 - said)),
            self.groups[rows],
            accuracy=metrics.accuracy,
            pairwise_f1=metrics.macro_f1,
            kappa=metrics.kappa,
        )
        return Rater(name=name, pairs=len(rows), **as_fields(figures))


def _majority(yes: Array, no: Array) -> Array:
    return np.where(yes == no, np.nan, yes > no)


def _commonest(votes: list[Vote]) -> float:
    (value, count), *rest = Counter(value for _, value in votes).most_common(2)
    return np.nan if rest and rest[0][1] == count else value
