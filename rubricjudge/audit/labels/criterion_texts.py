"""Tells a criterion that was reworded from one that wasn't, and from another with its id."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from rubricjudge.audit.labels.values import condition_id, squeezed
from rubricjudge.model.base import brief
from rubricjudge.model.criterion import Criterion, in_full

# For each pair that two judges word differently, the two wordings.
Reworded = dict[tuple[str, int | None, str], tuple[str, str]]

_AUTOMATIC_ID = re.compile(r"c\d+")
_CLEARLY_NEARER = 0.2


class Wording(NamedTuple):
    """A criterion's text, and all that the judge was given of it, which a table doesn't record."""

    text: str
    full: str | None = None

    def beside(self, other: "Wording") -> tuple[str, str] | None:
        """This wording and the other, if they differ."""
        two = (self.full, other.full) if self.full and other.full else (self.text, other.text)
        return None if two[0] == two[1] or squeezed(two[0]) == squeezed(two[1]) else two


def wordings_in(criterion: Criterion) -> dict[str, Wording]:
    """By the id of the criterion, and of its condition."""
    found = {criterion.id: Wording(criterion.text, in_full(criterion))}
    if criterion.when:
        found[condition_id(criterion.id)] = Wording(f"Condition: {criterion.when}")
    return found


def why_not_reworded(old: Criterion, new: Criterion, rubric: Iterable[Criterion]) -> str | None:
    """Why `new` can't be `old` in other words, with the cure. None if it can."""
    if (old.weight < 0) != (new.weight < 0):
        return "only one is a penalty, so met doesn't mean the same; give it a new id"
    if old.levels != new.levels:
        return "their levels differ, so one label can't serve both; give it a new id"
    if (old.when is None) != (new.when is None):
        return "only one has a condition; give it a new id"
    for other in rubric:
        if other.id != old.id and _has_moved(old, new, other):
            return (
                f"that looks like a mix-up with {brief(other.id)}; use the same rubric for both, "
                "or give each criterion an id that stays with it"
            )
    return None


def _has_moved(old: Criterion, new: Criterion, other: Criterion) -> bool:
    if squeezed(other.text) in (squeezed(old.text), squeezed(new.text)):
        return True
    # An id that comes from a position says nothing once criteria are reordered and edited too.
    nearer = _overlap(new.text, other.text) - _overlap(new.text, old.text)
    return bool(_AUTOMATIC_ID.fullmatch(old.id)) and nearer > _CLEARLY_NEARER


def _overlap(first: str, second: str) -> float:
    """The Jaccard index of two texts' words."""
    ours, theirs = (set(re.findall(r"\w+", text.casefold())) for text in (first, second))
    return len(ours & theirs) / max(1, len(ours | theirs))
