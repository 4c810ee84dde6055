"""Names and lists, as an audit's sentences give them."""

from collections.abc import Sequence

from rubricjudge.display.text import truncated

LONGEST_NAME = 80
MOST_LISTED = 3
CUT = "[...]"


def shortened(text: str, longest: int = LONGEST_NAME) -> str:
    return truncated(" ".join(text.split()), longest)


def abridged(text: str, longest: int) -> str:
    """Without its middle, if it is too long."""
    half = longest // 2
    return text if len(text) <= longest else f"{text[:half]} {CUT} {text[-half:]}"


def quoted(name: str) -> str:
    return f'"{shortened(name)}"'


def listed(items: Sequence[str], most: int = MOST_LISTED) -> str:
    """As in "a, b and c", or "a, b, c and 7 more"."""
    if len(items) > most + 1:
        items = [*items[:most], f"{len(items) - most:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
