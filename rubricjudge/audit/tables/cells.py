"""A table, and figures as its cells."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from rubricjudge.audit.figures import Figures
from rubricjudge.audit.wording import LONGEST_NAME, shortened
from rubricjudge.display.text import Rows, number, one_line

MOST_ROWS = 12
MOST_DISAGREEMENTS = 5
LONGEST_REASON = 220


@dataclass(frozen=True)
class Block:
    """With `header`, the first row names columns of figures; without, the last column is prose.

    A page plots the figure named `plot` beside each row, from that row's entry in `sources`.
    """

    title: str = ""
    rows: Rows = field(default_factory=list)
    header: bool = False
    note: str = ""
    plot: str = ""
    sources: Sequence[Figures] = ()


def number_text(value: float, name: str) -> str:
    if name == "leniency":
        return f"{value:+.1%}"
    if name.startswith("gap"):
        return f"{value:+.3f}"
    is_share = name.endswith(("accuracy", "agreement", "same_level"))
    return number(value, "pass_rate" if is_share else "score")


def value_text(figures: Figures, name: str) -> str:
    value = getattr(figures, name)
    return "undefined" if value is None else number_text(value, name)


def interval_text(figures: Figures, name: str) -> str:
    return " to ".join(number_text(end, name) for end in figures.ci95[name] or ())


def figure_row(title: str, figures: Figures, name: str, more: str = "") -> list[str]:
    beside = figures.undefined.get(name) or f"95% interval {interval_text(figures, name)}{more}"
    return [title, value_text(figures, name), beside]


def cut(text: str, longest: int = LONGEST_NAME) -> str:
    return one_line(shortened(text, longest))


def more_in_json(count: int) -> str:
    return f"{count:,} more in --html and --json." if count > 0 else ""
