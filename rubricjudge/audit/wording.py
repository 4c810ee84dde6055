"""Names and lists, as an audit's sentences give them."""

from collections.abc import Sequence

from rubricjudge.audit.labels.values import squeezed

LONGEST_NAME = 80
_MOST_LISTED = 3


def shortened(text: str, longest: int = LONGEST_NAME) -> str:
    text = squeezed(text)
    return text if len(text) <= longest else text[: longest - 3] + "..."


def quoted(name: str) -> str:
    return f'"{shortened(name)}"'


def listed(items: Sequence[str]) -> str:
    """As in "a, b and c", or "a, b, c and 7 more"."""
    if len(items) > _MOST_LISTED + 1:
        items = [*items[:_MOST_LISTED], f"{len(items) - _MOST_LISTED:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
