"""An audit's tables, warnings and conclusion, for `print` and for a notebook."""

from collections.abc import Iterable

from rubricjudge.audit.tables.cells import Block
from rubricjudge.display.notebook import fragment, paragraph, table
from rubricjudge.display.text import aligned, one_line


def as_text(blocks: Iterable[Block], warnings: Iterable[str], conclusion: str) -> str:
    parts = ["\n".join(filter(None, [x.title, aligned(x.rows), x.note])) for x in blocks]
    parts += [f"Warning: {one_line(warning)}" for warning in warnings]
    return "\n\n".join([*parts, one_line(conclusion)])


def as_html(blocks: Iterable[Block], warnings: Iterable[str], conclusion: str) -> str:
    parts = []
    for block in blocks:
        rows = table(block.rows, header=block.header)
        parts += [paragraph(block.title, bold=True), rows, paragraph(block.note)]
    parts += [paragraph(f"Warning: {warning}") for warning in warnings]
    return fragment(*parts, paragraph(conclusion, bold=True))
