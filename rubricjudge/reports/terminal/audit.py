"""Audits and labelled sets for a terminal. Users' text is only ever passed as `Text`."""

from collections.abc import Iterable, Mapping

from rich.table import Table
from rich.text import Text

from rubricjudge.audit.report import Audit, Block, blocks
from rubricjudge.audit.sets.kinds import Kind
from rubricjudge.audit.sets.labelled import LabelledSet
from rubricjudge.audit.sets.manifest import Manifest
from rubricjudge.display.text import counted, one_line
from rubricjudge.reports.terminal.layout import console, grid, page, show, show_figures


def print_audit(audit: Audit) -> None:
    """Print the audit's tables and conclusion, but not its warnings."""
    print_blocks(blocks(audit, detail=True), audit.conclusion)


def print_blocks(found: Iterable[Block], conclusion: str) -> None:
    for block in found:
        out = page()
        if block.title:
            show(out, Text(block.title, "bold underline"))
        if block.header:
            show_figures(out, block.rows)
        elif block.rows:
            show(out, _listing(block))
        if block.note:
            show(out, Text(block.note, "dim"))
        out.line()
    show(page(), Text(one_line(conclusion), "bold"))


def _listing(block: Block) -> Table:
    table = grid(len(block.rows[0]) - 1)
    for row in block.rows:
        styles = ["", "bold", "dim"] if len(row) == 3 else ["dim", *[""] * (len(row) - 1)]
        table.add_row(*map(Text, row, styles))
    return table


def print_sets(manifests: Iterable[Manifest]) -> None:
    out = console()
    for manifest in manifests:
        heading = Text.assemble((manifest.name, "bold"), "  ", ", ".join(_facts(manifest)))
        out.print(heading, soft_wrap=True)
        for line in (manifest.about, _credit(manifest), *manifest.notes):
            out.print(Text(f"  {line}"), soft_wrap=True)
        out.line()


def print_heading(chosen: LabelledSet, split: str) -> None:
    out, manifest = console(), chosen.manifest
    size = f"{counted(chosen.pairs, 'pair')} in {counted(len(chosen.tasks), 'task')}"
    heading = Text.assemble((one_line(manifest.name), "bold"), f", split {split}: {size}")
    out.print(heading, soft_wrap=True)
    for line in filter(None, (_credit(manifest), *manifest.notes)):
        out.print(Text(line, "dim"), soft_wrap=True)
    out.line()


def print_kinds(by_judge: Mapping[str, Mapping[str, Kind]]) -> None:
    out = page()
    for judge, kinds in by_judge.items():
        out.print(Text(f"{one_line(judge)}, by kind of probe, worst first", "bold"))
        rows = [["Kind", "Pairs", "Unknown", "Accuracy", "Both halves right"]]
        for name, kind in sorted(kinds.items(), key=lambda item: _rank(item[1])):
            both = f"{_share(kind.both_right)} of {kind.minimal_pairs}"
            rows.append([name, str(kind.pairs), str(kind.unknown), _share(kind.accuracy), both])
        show_figures(out, rows)
        out.line()


def _facts(manifest: Manifest) -> Iterable[str]:
    if sizes := manifest.sizes:
        dev = sizes.dev_pairs
        splits = f" ({dev:,} dev, {sizes.pairs - dev:,} test)" if dev else ""
        yield counted(sizes.pairs, "pair") + splits
        megabytes = sizes.download_bytes / 1e6
        yield f"{megabytes:.{0 if megabytes >= 1 else 1}f} MB" if megabytes else "bundled"
    if manifest.stored_judges:
        yield counted(len(manifest.stored_judges), "stored judge")


def _credit(manifest: Manifest) -> str:
    return f"Credit: {manifest.credit}. Licence: {manifest.licence}." if manifest.credit else ""


def _rank(kind: Kind) -> float:
    return 2.0 if kind.accuracy is None else kind.accuracy


def _share(value: float | None) -> str:
    return "-" if value is None else f"{value:.0%}"
