"""The baseline that a judge has to beat: a guess that reads nothing."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rubricjudge.audit.labels.values import squeezed
from rubricjudge.audit.results import Guess
from rubricjudge.audit.stats import metrics
from rubricjudge.audit.stats.estimates import Estimate, Groups, as_fields, from_confusion
from rubricjudge.audit.stats.judges import Comparison
from rubricjudge.audit.stats.metrics import Array
from rubricjudge.scoring.comparison.paired import Gap, paired_figure

# Groups are left out a fifth at a time. One at a time, the guess would always be wrong on an evenly
# split criterion, as leaving a label out puts the other label in the lead.
_FOLDS = 5


def commonest_label(criteria: Sequence[str], labels: Array, folds: Groups) -> NDArray[np.bool_]:
    """For each pair, whether met is its criterion's commonest label outside the pair's own fold.

    Where the other folds lack the criterion or are evenly split on it, it is their commonest label
    on all criteria, and failing that met. `labels` are 1, 0, or NaN for one that mustn't be learnt
    from, such as a tie or a held-out label.
    """
    votes = np.nan_to_num(2 * labels - 1)

    def total(keys: Groups) -> Array:
        _, index = np.unique(keys, return_inverse=True)
        return np.bincount(index, votes)[index].astype(np.float64)

    numbers = {name: number for number, name in enumerate(dict.fromkeys(criteria))}
    criterion = np.array([numbers[name] for name in criteria], dtype=np.intp)
    lead = total(criterion) - total(folds * len(numbers) + criterion)
    return np.where(lead == 0, votes.sum() - total(folds), lead) >= 0


def against_guess(ours: Comparison) -> Guess | None:
    people, used = ours.people, ours.used
    if not used.any():
        return None
    texts = [squeezed(criterion.text) for criterion in people.criteria]
    said = commonest_label(texts, people.majority, people.groups % _FOLDS)
    met = people.majority == 1
    rows = metrics.confusion_rows(met, said) * used[:, None]
    pairwise = people.against_each_label(said.astype(float)) * ours.settled[:, None]
    gains = ((ours.values == 1) == met) * 1.0 - (said == met)
    paired = zip(people.groups[used].tolist(), gains[used].tolist(), strict=True)
    gap = paired_figure([Gap(str(group), (gain, gain)) for group, gain in paired])
    figures = {
        **from_confusion(
            rows,
            people.groups,
            accuracy=metrics.accuracy,
            macro_f1=metrics.macro_f1,
            kappa=metrics.kappa,
        ),
        **from_confusion(pairwise, people.groups, pairwise_kappa=metrics.kappa),
        "gap": Estimate(gap.value, gap.ci95),
    }
    return Guess(beaten=gap.ci95[0] > 0, **as_fields(figures))
