"""Labels on pairs that were picked for being hard. They are no random sample, and are marked so."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from rubricjudge.display.text import counted
from rubricjudge.model.errors import InputError
from rubricjudge.model.label import Label

Pick = Literal["random", "disagree", "unsure"]

HARD_PAIRS = "pairs picked because judges disagreed or were unsure"
RANDOM_DRAW = "draw a random sample with  rubricjudge label GRADES"


@dataclass(frozen=True)
class Picked:
    """The record of `size` hard pairs. `population` is the fingerprint of the judged tasks."""

    pick: Pick
    seed: int
    size: int
    population: str

    def __str__(self) -> str:
        return f"{self.pick}:seed={self.seed}:n={self.size}:of={self.population}"


def pick_of(label: Label) -> str:
    """The first word of a label's `draw`. The bare word will do, in one's own table."""
    return str(label.draw).partition(":")[0].strip().lower()


def is_picked(label: Label) -> bool:
    return pick_of(label) in ("disagree", "unsure")


def set_aside(labels: Iterable[Label]) -> tuple[list[Label], list[str]]:
    """The labels without the picked ones, and a warning. If all are picked, they all stay."""
    given = list(labels)
    rest = [label for label in given if not is_picked(label)]
    if len(rest) in (0, len(given)):
        return given, []
    return rest, [
        f"left out {counted(len(given) - len(rest), 'label')} on {HARD_PAIRS}, which would bias "
        "the figures; audit those alone to see which judge is right there"
    ]


def without_picked(labels: Iterable[Label], purpose: str) -> tuple[list[Label], list[str]]:
    """`set_aside`, for a `purpose` that picked labels alone can't serve."""
    rest, warnings = set_aside(labels)
    if any(map(is_picked, rest)):
        raise InputError(
            f"these labels are all on {HARD_PAIRS}, so they are no random sample and would bias "
            f"{purpose}; {RANDOM_DRAW}"
        )
    return rest, warnings
