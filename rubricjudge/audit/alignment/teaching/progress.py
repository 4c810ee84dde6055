"""What one criterion has been taught so far."""

from collections.abc import Sequence
from dataclasses import replace

from rubricjudge.audit.alignment.folds import Labelled
from rubricjudge.audit.alignment.teaching.cases import Draft, disagrees, halves
from rubricjudge.audit.alignment.teaching.keeping import LEAST_NET, Change, cross_validated
from rubricjudge.audit.alignment.teaching.trying import Reserve
from rubricjudge.model.verdict import Verdict

FEWEST_LABELS = 8
_FEWEST_GROUPS = 4
_FEWEST_DISAGREEMENTS = 3


class Progress:
    """`kept` is the best draft so far, and `verdicts` are the judge's with it.

    `trial` has a new verdict only where other groups showed that a change helps. `first_notes`
    are where GEPA starts. `reserve` is the money for judging `held_out`, whose labels aren't read.
    """

    def __init__(self, pairs: Sequence[Labelled], held_out: Sequence[Labelled]) -> None:
        self.name, self.pairs, self.held_out = pairs[0].name, pairs, held_out
        self.kept = Draft()
        self.verdicts = {pair.key: pair.verdict for pair in pairs}
        self.trial = dict(self.verdicts)
        self.first_notes: tuple[str, ...] = ()
        self.reserve = Reserve()

    def halves(self) -> tuple[list[Labelled], list[Labelled]]:
        """The pairs to write notes from and to check them on, with the verdicts they now get."""
        first, second = (
            [replace(pair, verdict=self.verdicts[pair.key]) for pair in half]
            for half in halves(self.pairs)
        )
        return first, second

    @property
    def has_room(self) -> bool:
        """Whether enough disagreements are left for notes to show that they help."""
        return sum(map(disagrees, self.halves()[1])) >= LEAST_NET

    def changes(self, pairs: Sequence[Labelled], verdicts: Sequence[Verdict]) -> list[Change]:
        return [Change(p, self.verdicts[p.key], v) for p, v in zip(pairs, verdicts, strict=True)]

    def keep(self, draft: Draft, changes: Sequence[Change], reserve: Reserve) -> None:
        self.kept, self.reserve = draft, reserve
        self.verdicts |= {e.pair.key: e.after for e in changes if e.after.value is not None}

    def record_trial(self, changes: Sequence[Change]) -> None:
        counted = cross_validated(changes)
        self.trial |= {e.pair.key: e.after for e in counted if e.after.value is not None}


def why_unteachable(pairs: Sequence[Labelled], every: Sequence[Labelled]) -> str | None:
    """What one criterion's pairs lack, as the end of "nothing is learnt for 3 criteria ...".

    `every` has those held out too: the saved judge refuses a task that lacks an example's level.
    """
    if len(pairs) < FEWEST_LABELS or len({pair.group for pair in pairs}) < _FEWEST_GROUPS:
        return (
            f"with fewer than {FEWEST_LABELS} labels on {_FEWEST_GROUPS} tasks or groups to learn "
            "from, as a lesson only serves a criterion that repeats"
        )
    if any(pair.criterion.scale != pairs[0].criterion.scale for pair in every):
        return "whose levels differ between tasks"
    if sum(map(disagrees, pairs)) < _FEWEST_DISAGREEMENTS:
        return f"on which the judge and the raters differ fewer than {_FEWEST_DISAGREEMENTS} times"
    if len({pair.is_met for pair in pairs}) < 2:
        return "whose labels are all alike, which could only teach the judge to give that answer"
    return None
