"""What an alignment's figures mean, in sentences."""

from collections.abc import Iterator, Mapping, Sequence

from rubricjudge.audit.alignment.folds import Labelled, by_criterion
from rubricjudge.audit.alignment.held_out import faults
from rubricjudge.audit.alignment.results import HeldOut
from rubricjudge.audit.alignment.selection import LEAST_GAIN
from rubricjudge.audit.labels.join import Key
from rubricjudge.audit.tables.cells import interval_text
from rubricjudge.audit.wording import listed, quoted
from rubricjudge.model.verdict import Verdict

AUDIT_AFRESH = (
    "The judge has now learnt from these labels, so an audit on them would flatter it. "
    "Quote these figures, or label other tasks."
)

# A criterion's fault is rare if no more than this share of its pairs have it.
_RARE = 0.25
# A gain this much larger than with half the labels is taken to be still growing.
_GROWTH = 2 * LEAST_GAIN
# More labels are advised only for a gain that up to this many times as many could show.
_MOST_TIMES = 20
# Labels that just clear zero on average do so half the time. Twice as many have 80% power.
_FOR_POWER = 2
_WORTH_HAVING = 0.05


def conclusion(kept: str | None, best: str | None, overall: HeldOut) -> str:
    """`best` is the method that won while choosing, which is `kept` if it held up."""
    if best is None:
        return "Nothing helped, so the judge is left as it was."
    if kept is None or overall.gap is None:
        return (
            f"Nothing helped: the {best} looked best while choosing, but aligning gained nothing "
            "on the labels held out. The judge is left as it was."
        )
    rise = f"macro-F1 goes from {overall.before:.3f} to {overall.after:.3f}"
    gain = f"a gain of {overall.gap:.3f} (95% interval {interval_text(overall, 'gap')})"
    said = f"Kept the {kept}. On labels held out, {rise}, {gain}."
    if not _is_clear(overall):
        said += " That could be chance."
    if overall.guess is not None and overall.guess >= (overall.after or 0):
        said += " It is no better than a guess that reads nothing, so try a stronger model."
    return said


def more_labels(
    overall: HeldOut, pairs: int, curve: tuple[str, float, float] | None
) -> Iterator[str]:
    """`curve` is a method, and its gain on trial with half of the labels and with all."""
    if curve and curve[2] - curve[1] >= _GROWTH:
        method, half, whole = curve
        yield (
            f"More labels would probably help: while choosing, the {method} gave {half:+.3f} with "
            f"half of them, and {whole:+.3f} with all."
        )
    gap, interval = overall.gap, overall.ci95["gap"]
    if gap is None or not interval or _is_clear(overall):
        return
    # An interval narrows with the square root of the number of labels.
    if gap > 0 and (times := _FOR_POWER * ((gap - interval[0]) / gap) ** 2) <= _MOST_TIMES:
        needed = int(float(f"{pairs * times:.2g}"))
        yield f"About {needed:,} labelled pairs should tell a gain of this size from chance."
    elif interval[1] >= _WORTH_HAVING:
        yield f"These labels are too few to rule out a gain of up to {interval[1]:.2f}; label more."


def lost_faults(pairs: Sequence[Labelled], after: Mapping[Key, Verdict]) -> Iterator[str]:
    """Each criterion is counted apart, so that a rise on one can't hide a fall on another."""
    for is_penalty, says in (
        (True, "the recall of penalties fell on"),
        (False, "the aligned judge finds fewer of the rare faults on"),
    ):
        alike = [pair for pair in pairs if (pair.criterion.weight < 0) == is_penalty]
        blinder = [
            f"{quoted(name) if name else 'criteria with few labels'} "
            f"({found.before:,} before and {found.after:,} after, of {found.labelled:,})"
            for name, own in by_criterion(alike).items()
            if (found := faults(own, after)).after < found.before
            and (is_penalty or found.labelled <= _RARE * len(own))
        ]
        if blinder:
            yield f"{says} {listed(blinder)}"


def _is_clear(overall: HeldOut) -> bool:
    return (overall.ci95["gap"] or (0, 0))[0] > 0
