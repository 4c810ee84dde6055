"""Whether a change to one criterion's lesson helped."""

from collections.abc import Sequence
from typing import NamedTuple

from rubricjudge.audit.alignment.folds import Labelled
from rubricjudge.audit.alignment.methods import macro_f1
from rubricjudge.model.verdict import Verdict

LEAST_NET = 2
_MOST_UNKNOWN = 0.1


class Change(NamedTuple):
    """The verdicts on a pair without the change, and with it."""

    pair: Labelled
    before: Verdict
    after: Verdict


def why_not_kept(changes: Sequence[Change]) -> str | None:
    """None if it helped. A verdict that the judge failed to give is neither right nor wrong.

    It must mend at least two more verdicts than it breaks, and that difference must reach its
    standard error in a sign test, sqrt(mended + broken). It must also raise macro-F1, which it
    doesn't by always giving the commonest label, and lose no fault that a penalty had found.
    """
    known = [each for each in changes if each.after.value is not None]
    if (unknown := len(changes) - len(known)) > max(1, _MOST_UNKNOWN * len(changes)):
        error = next((f": {e.after.error.message}" for e in changes if e.after.error), "")
        return f"left {unknown} of {len(changes)} pairs with no verdict{error}"
    pairs = [each.pair for each in known]
    before, after = [e.before.value == 1 for e in known], [e.after.value == 1 for e in known]
    labels = [pair.is_met for pair in pairs]
    mended = sum(b != a == label for b, a, label in zip(before, after, labels, strict=True))
    broken = sum(a != b == label for b, a, label in zip(before, after, labels, strict=True))
    tally = f"mended {mended} and broke {broken} of {len(known)} verdicts"
    if mended - broken < max(LEAST_NET, (mended + broken) ** 0.5):
        return tally
    if macro_f1(pairs, after) <= macro_f1(pairs, before):
        return f"{tally}, but only by leaning to the commoner label"
    if _faults_found(pairs, after) < _faults_found(pairs, before):
        return f"{tally}, but found fewer of this penalty's faults"
    return None


def cross_validated(changes: Sequence[Change]) -> list[Change]:
    """Those in the groups for which the other groups alone would have had it kept.

    A change that is kept because it helped looks better on the same pairs than it is.
    """
    groups = {each.pair.group for each in changes}
    kept = {g for g in groups if not why_not_kept([e for e in changes if e.pair.group != g])}
    return [each for each in changes if each.pair.group in kept]


def _faults_found(pairs: Sequence[Labelled], is_met: Sequence[bool]) -> int:
    said = zip(pairs, is_met, strict=True)
    return sum(met for pair, met in said if pair.criterion.weight < 0 and pair.is_met)
