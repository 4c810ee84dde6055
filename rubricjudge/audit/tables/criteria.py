"""The tables on graded criteria's levels, and on reworded criteria."""

from collections.abc import Iterator, Sequence

from rubricjudge.audit.levels import shared_graded
from rubricjudge.audit.results import JudgeAudit
from rubricjudge.audit.rewordings import Rewording
from rubricjudge.audit.tables.cells import MOST_ROWS, Block, cut, more_in_json
from rubricjudge.display.text import number, one_line, span


def level_blocks(judge: JudgeAudit, whose: str) -> Iterator[Block]:
    if judge.same_level is None or (ends := judge.ci95.get("same_level")) is None:
        return
    found = shared_graded(judge)
    rows = [["Criterion", "Pairs", "Same level"]]
    rows += [[cut(x.name), f"{x.pairs:,}", _share(x.same_level)] for x in found[:MOST_ROWS]]
    rows.append(["(all graded criteria)", "", _share(judge.same_level)])
    note = (
        f"On all, the 95% interval is {span(ends, 'pass_rate')}. Other tables ask only whether "
        f"the top level was reached. {more_in_json(len(found) - MOST_ROWS)}"
    )
    yield Block(f"Graded criteria, by exact level{whose}", rows, True, note.strip())


def rewording_blocks(found: Sequence[Rewording]) -> Iterator[Block]:
    """A table for each two judges that differ, with the largest changes first."""
    for judges in dict.fromkeys(each.judges for each in found):
        theirs = sorted((x for x in found if x.judges == judges), key=lambda x: -abs(x.gap or 0))
        rows = [["Criterion", "Pairs", "Before", "After", "Gap", "95% interval"]]
        for each in theirs[:MOST_ROWS]:
            gap = "-" if each.gap is None else f"{each.gap:+.1%}"
            ends = " to ".join(f"{end:+.1%}" for end in each.ci95["gap"] or ())
            shares = map(_share, (each.before, each.after))
            rows.append([cut(each.criterion), f"{each.pairs:,}", *shares, gap, ends])
        before, after = map(one_line, judges)
        note = (
            "Agreement with each label. A gap whose interval spans 0 may be chance, and it includes "
            f"any other difference between the judges. {more_in_json(len(theirs) - MOST_ROWS)}"
        )
        yield Block(f"Reworded criteria, from {before} to {after}", rows, True, note.strip())


def _share(value: float | None) -> str:
    return "-" if value is None else number(value, "pass_rate")
