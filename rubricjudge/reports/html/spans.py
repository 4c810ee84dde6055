"""Places in a text as a page's script counts them: in UTF-16 units, not Python's code points."""

import re
from bisect import bisect_left
from typing import Any

Tree = list[Any]

_TWO_UNITS = re.compile("[\U00010000-\U0010ffff]")


class Spans:
    def __init__(self, text: str) -> None:
        self.text = text
        self._wide = [] if text.isascii() else [each.start() for each in _TWO_UNITS.finditer(text)]

    def between(self, start: int, end: int) -> list[int]:
        return [place + bisect_left(self._wide, place) for place in (start, end)]

    def extend(self, node: Tree, start: int, end: int) -> None:
        """Add a span to a node, as a part of its last span if the two touch."""
        span = self.between(start, end)
        if node and isinstance(node[-1], list) and node[-1][1:] == span[:1]:
            node[-1][1] = span[1]
        else:
            node.append(span)
