"""Figures and users' text as plain words, safe to print on a terminal."""

from __future__ import annotations

import re


def off_the_ends(share: float) -> float:
    """Keep a share that is strictly between 0 and 1 from rounding to 0.000 or 1.000."""
    return min(0.999, max(0.001, share)) if 0 < share < 1 else share


Rows = list[list[str]]

LABELS = {"pass_rate": "Pass rate", "score": "Score"}

# Control characters other than tab and newline, bidirectional text marks, and lone surrogates.
_UNSAFE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


def plain(text: str) -> str:
    """Users' text with the characters that a terminal would act on escaped, as in `\\x1b`."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return plain(text).replace("\n", "\\n").replace("\t", "\\t")


def truncated(text: str, longest: int) -> str:
    """At most `longest` characters, of which the last are `...` if any were cut."""
    return text if len(text) <= longest else text[: longest - 3] + "..."


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {plural or noun + 's'}"


def number(value: float, metric: str = "score") -> str:
    """Format a pass rate as a percentage, or a score to three decimal places."""
    value = off_the_ends(value)
    return f"{value:.1%}" if metric == "pass_rate" else f"{value:.3f}"


def span(bounds: tuple[float, float], metric: str = "score") -> str:
    low, high = bounds
    return " to ".join(number(end, metric) for end in ([low] if low == high else bounds))


def dollars(cost: float | None) -> str:
    if cost is None:
        return "cost unknown"
    if 0 < cost < 0.0001:
        return "under $0.0001"
    return f"${cost:.4f}" if 0 < cost < 1 else f"${cost:,.2f}"


def aligned(rows: Rows) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
