"""The parts of report pages, which `templates/parts.html` draws. Positions are in percent."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from rubricjudge.audit.figures import Figures
from rubricjudge.display.text import Rows, span
from rubricjudge.scoring.figures import Figure
from rubricjudge.scoring.rules import Bounds

KEY = "A dot is the figure and a line its 95% interval; amber spans what unknown verdicts allow."


@dataclass(frozen=True)
class Tile:
    label: str
    value: str
    note: str = ""


@dataclass(frozen=True)
class Dot:
    """A figure to plot: its `bounds`, on a line for its `interval`. `rule` is a reference line."""

    bounds: Bounds
    interval: Bounds
    rule: float | None = None


@dataclass(frozen=True)
class Row:
    """A table row, with any plot after its first cell. `bars` are overlaid (tone, length) pairs."""

    cells: Sequence[str]
    dot: Dot | None = None
    bars: Sequence[tuple[str, float]] = ()
    link: str = ""


@dataclass(frozen=True)
class Table:
    """Without a `header`, the cells are prose. `axis` labels the two ends of the plots."""

    title: str
    header: Sequence[str] = ()
    rows: Sequence[Row] = field(default_factory=list)
    axis: tuple[str, str] | None = None
    note: str = ""


@dataclass(frozen=True)
class Scale:
    low: float = 0.0
    high: float = 1.0

    @classmethod
    def holding(cls, figures: Iterable[Figure | None]) -> "Scale":
        """From 0 to 1, or wider if an interval is."""
        ends = [end for figure in figures if figure for end in figure.ci95]
        return cls(min([0.0, *ends]), max([1.0, *ends]))

    def place(self, value: float) -> float:
        return round(100 * (value - self.low) / (self.high - self.low), 2)

    def dot(self, figure: Figure | None, rule: float | None = None) -> Dot | None:
        if figure is None:
            return None
        (low, high), (lower, upper) = map(self.place, figure.bounds), map(self.place, figure.ci95)
        return Dot((low, high), (lower, upper), None if rule is None else self.place(rule))


def figure_of(figures: Figures, name: str) -> Figure | None:
    value = getattr(figures, name)
    if value is None:
        return None
    return Figure(value=value, bounds=(value, value), ci95=figures.ci95[name] or (value, value))


def figure_tile(label: str, figure: Figure, metric: str) -> Tile:
    return Tile(label, span(figure.bounds, metric), f"95% interval {span(figure.ci95, metric)}")


def listing(title: str, rows: Iterable[Sequence[str]], note: str = "") -> Table:
    return Table(title, rows=[Row(cells) for cells in rows], note=note)


def columns(title: str, rows: Rows, note: str = "") -> Table:
    """The first row is the header."""
    return Table(title, rows[0], [Row(cells) for cells in rows[1:]], note=note)


def percent(part: float, whole: float) -> float:
    return round(100 * part / whole, 2) if whole else 0.0
