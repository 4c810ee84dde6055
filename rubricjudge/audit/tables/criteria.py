"""The tables on graded criteria's levels, and on reworded criteria."""

from collections.abc import Iterator

from rubricjudge.audit.results import JudgeAudit
from rubricjudge.audit.rewordings import RewordedCriterion, Rewording
from rubricjudge.audit.tables.cells import (
    MOST_ROWS,
    Block,
    cut,
    interval_text,
    more_in_json,
    value_text,
)
from rubricjudge.display.text import number, one_line


def level_blocks(judge: JudgeAudit, whose: str) -> Iterator[Block]:
    """A criterion that few tasks have is only in the judge's overall figure."""
    found = [each for each in judge.by_criterion if each.standing and each.same_level is not None]
    found.sort(key=lambda each: each.same_level or 0)
    rows = [["Criterion", "Same level", "95% interval"]]
    rows += [
        [cut(each.name), value_text(each, "same_level"), interval_text(each, "same_level")]
        for each in found[:MOST_ROWS]
    ]
    if found:
        more = more_in_json(len(found) - MOST_ROWS)
        note = f"Other tables ask only whether the top level was reached. {more}"
        yield Block(f"Graded criteria, by exact level{whose}", rows, True, note.strip())


def rewording_block(found: Rewording) -> Block:
    rows = [["Criterion", "Pairs", "Before", "After", "Gap", "95% interval"]]
    rows += [[cut(each.criterion), *_cells(each)] for each in found.criteria[:MOST_ROWS]]
    if found.criteria[1:]:
        rows.append(["(all reworded)", *_cells(found)])
    before, after = map(one_line, found.judges)
    note = (
        "Agreement with each label. A gap includes any other difference between the two judges. "
        f"{more_in_json(len(found.criteria) - MOST_ROWS)}"
    )
    return Block(f"Reworded criteria, from {before} to {after}", rows, True, note.strip())


def _cells(each: Rewording | RewordedCriterion) -> list[str]:
    shares = ("-" if x is None else number(x, "pass_rate") for x in (each.before, each.after))
    ends = " to ".join(f"{end:+.1%}" for end in each.ci95["gap"] or ())
    return [f"{each.pairs:,}", *shares, "-" if each.gap is None else f"{each.gap:+.1%}", ends]
