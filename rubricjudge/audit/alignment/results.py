"""What `align` returns, and its layout for `print`, the terminal and notebooks."""

from collections.abc import Iterator

from pydantic import ConfigDict, Field

from rubricjudge.audit.figures import Figures
from rubricjudge.audit.tables.cells import (
    MOST_ROWS,
    Block,
    cut,
    figure_row,
    interval_text,
    more_in_json,
    value_text,
)
from rubricjudge.audit.tables.forms import as_html, as_text
from rubricjudge.display.text import counted, one_line
from rubricjudge.judging.judge import Judge
from rubricjudge.model.base import Frozen


class Faults(Frozen):
    """Pairs on which most raters found a penalty met, or any other criterion unmet.

    Attributes:
        labelled: How many there are.
        before: How many of them the judge found.
        after: How many the aligned judge found.
    """

    labelled: int
    before: int
    after: int


class HeldOut(Figures):
    """Macro-F1 against each rater, on labels that played no part in fitting or choosing.

    Attributes:
        criterion: The criterion's text, or None for all of them together.
        pairs: The number of labelled pairs.
        groups: The number of tasks, or groups of tasks, that they are on.
        before: Macro-F1 of the judge as it was.
        after: Macro-F1 of the aligned judge.
        gap: After less before. Its interval is paired.
        guess: Macro-F1 of each criterion's commonest label, given without reading anything.
        raters: Macro-F1 of one rater against another, where a pair has two.
        faults: How many faults were found.
        ci95: Each figure's 95% interval, by name.
        undefined: For each figure that is None, why.
    """

    criterion: str | None
    pairs: int
    groups: int
    before: float | None
    after: float | None
    gap: float | None
    guess: float | None
    raters: float | None
    faults: Faults


class Trial(Frozen):
    """How one method did while `align` was choosing.

    Attributes:
        method: Its name.
        gain: Its cross-validated gain in macro-F1, or None if it couldn't be tried. The winner's is
            flattered by having won, so quote `Alignment.overall` instead.
        why_not: Why it couldn't be tried.
    """

    method: str
    gain: float | None = None
    why_not: str | None = None


class Alignment(Frozen):
    """A judge that has learnt from labels, and what it gained. It shows as tables in `print`.

    Attributes:
        judge: The aligned judge, or the plain one if nothing helped. `judge.save` keeps it.
        kept: The name of the method that was kept, or None.
        tried: Each method that applies to the judge, cheapest first.
        pairs: The number of labelled pairs that were used.
        failures: The number of verdicts that the judge failed to give. Their pairs are left out.
        overall: Before and after, on labels held out.
        by_criterion: The same for each criterion with 8 held-out pairs or more, worst gain first.
        penalties: The faults that penalties found, on labels held out.
        notes: What was left as it was, and whether more labels would help.
        warnings: What was left out, and any rare fault that is now found less often.
        conclusion: What was kept, and how sure its gain is.
    """

    model_config = ConfigDict(arbitrary_types_allowed=True)

    judge: Judge = Field(exclude=True)
    kept: str | None
    tried: list[Trial]
    pairs: int
    failures: int
    overall: HeldOut
    by_criterion: list[HeldOut]
    penalties: Faults
    notes: list[str]
    warnings: list[str]
    conclusion: str

    def __str__(self) -> str:
        return as_text(blocks(self), self.warnings, self.conclusion)

    def _repr_html_(self) -> str:
        return as_html(blocks(self), self.warnings, self.conclusion)


def blocks(found: Alignment) -> Iterator[Block]:
    rows = [[trial.method, _outcome(trial, found.kept)] for trial in found.tried]
    yield Block("Tried, cheapest first", rows)
    yield _overall(found.overall, found.penalties)
    if found.by_criterion:
        yield _by_criterion(found.by_criterion)
    yield from (Block(note=one_line(note)) for note in found.notes)


def _outcome(trial: Trial, kept: str | None) -> str:
    if trial.gain is None:
        return one_line(trial.why_not or "")
    return f"{trial.gain:+.3f} while choosing" + (", kept" if trial.method == kept else "")


def _overall(held_out: HeldOut, penalties: Faults) -> Block:
    titles = {"gap": "gain", "guess": "a guess that reads nothing", "raters": "rater against rater"}
    rows = [
        figure_row(titles.get(name, name), held_out, name) for name in ("before", "after", *titles)
    ]
    size = f"{counted(held_out.pairs, 'pair')} in {counted(held_out.groups, 'group')}"
    note = f"Faults found by penalties: {_found(penalties)}." if penalties.labelled else ""
    return Block(f"Macro-F1 against each rater, on {size} held out", rows, note=note)


def _by_criterion(criteria: list[HeldOut]) -> Block:
    beside = ["guess", *(["raters"] if any(each.raters is not None for each in criteria) else [])]
    rows = [["criterion", "pairs", "before", "after", "gain (95%)", *beside, "faults found"]]
    for each in criteria[:MOST_ROWS]:
        figures = [value_text(each, name) for name in ("before", "after", "gap", *beside)]
        if each.gap is not None:
            figures[2] += f" ({interval_text(each, 'gap')})"
        faults = each.faults
        found = f"{faults.before} → {faults.after} of {faults.labelled}"
        rows.append([cut(each.criterion or "", 48), f"{each.pairs:,}", *figures, found])
    note = (
        "A fault is a penalty that is met, or another criterion that isn't. "
        + more_in_json(len(criteria) - MOST_ROWS)
    ).strip()
    return Block("By criterion, worst gain first", rows, header=True, note=note)


def _found(faults: Faults) -> str:
    return f"{faults.before:,} of {faults.labelled:,} before, and {faults.after:,} after"
