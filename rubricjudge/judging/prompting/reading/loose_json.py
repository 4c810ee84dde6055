"""JSON as models write it: any quotation marks or none, comments, commas to spare or missing.

Nothing is ever completed or guessed: a value that was cut off is an error.
"""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

_MAX_DEPTH = 20
_OPENING = "\"'\u201c\u201d\u2018"
_DOUBLE_CURLY = re.compile(r'\\.|[\u201c\u201d"]', re.DOTALL)
# By its opening mark, the escapes in a string and the marks that might close it.
_MARKS = {
    '"': re.compile(r'\\.|"', re.DOTALL),
    "'": re.compile(r"\\.|(?<!\w)'|'(?!\w)", re.DOTALL),
    "\u2018": re.compile(r"\\.|\u2018|\u2019(?!\w)", re.DOTALL),
    "\u201c": _DOUBLE_CURLY,
    "\u201d": _DOUBLE_CURLY,
}
_QUOTED_KEY = rf"[{_OPENING}][^\n{_OPENING}\u2019]{{1,80}}[{_OPENING}\u2019] ?:"
_KEY = rf"{_QUOTED_KEY}|\w[\w .-]{{0,80}}:"
_COMMENT = r"//|/\*|#\s"
_LITERAL = r"(?i:true|false|null|none)\b"
# What may come after a string, in each place. A mark with anything else after it is in the string.
_AFTER_KEY = re.compile(r"\s*:")
_AFTER_MEMBER = re.compile(rf"\s*(?:(?:,\s*)?(?:}}|{_COMMENT}|{_QUOTED_KEY})|,\s*(?:{_KEY}))")
_AFTER_ITEM = re.compile(rf"\s*(?:(?:,\s*)?(?:]|{_COMMENT})|,\s*[{_OPENING}{{\[\d]|,\s*{_LITERAL})")

_GAP = re.compile(r"\s*(?:(?://|#)([^\n]*)|/\*(.*?)(?:\*/|\Z))?", re.DOTALL)
_BARE = re.compile(rf"(?:[^\n,:{{}}\[\]{_OPENING}`#/]|(?<=\w)'(?=\w))+")
_WHOLE_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,15})")
_LITERALS = {"true": True, "false": False, "null": None, "none": None}
_ESCAPE_OR_QUOTE = re.compile(r'(\\.)|"', re.DOTALL)

# Where an object, or a list of objects or strings, seems to start.
START = re.compile(rf"\{{\s*(?:[{_OPENING}]|{_COMMENT}|\w[\w .-]{{0,80}}:)|\[\s*[{{{_OPENING}]")


class Malformed(ValueError):
    def __init__(self, position: int) -> None:
        super().__init__(f"not JSON at {position}")
        self.position = position


class Parsed(NamedTuple):
    """`asides` may say more than the value does: comments, and strings with unescaped quotes."""

    value: Any
    end: int
    asides: Sequence[str] = ()


def merged(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An object's fields. A key that is given different values has a tuple of them all."""
    fields = dict(pairs)
    if len(fields) == len(pairs):
        return fields
    given: dict[str, list[Any]] = {}
    for key, value in pairs:
        given.setdefault(key, []).append(value)
    return {
        key: values[0] if values.count(values[0]) == len(values) else tuple(values)
        for key, values in given.items()
    }


_STRICT = json.JSONDecoder(strict=False, object_pairs_hook=merged)


def strict_value(text: str) -> Any:
    """The value, if all of the text is valid JSON; else None."""
    try:
        value, end = _STRICT.raw_decode(text := text.strip())
    except (ValueError, RecursionError):
        return None
    return value if end == len(text) else None


def value_at(text: str, start: int) -> Parsed:
    """The object or list that opens at `start`, in a text whose escapes are valid."""
    try:
        return Parsed(*_STRICT.raw_decode(text, start))
    except (ValueError, RecursionError):
        parser = _Parser(text, start)
        return Parsed(parser.value(_AFTER_ITEM, 0), parser.position, parser.asides)


class _Parser:
    """Recursive descent."""

    def __init__(self, text: str, position: int) -> None:
        self._text, self.position = text, position
        self.asides: list[str] = []

    def value(self, after: re.Pattern[str], depth: int) -> Any:
        if depth > _MAX_DEPTH:
            raise Malformed(self.position)
        if self._takes("{"):
            return merged(
                [(self._key(), self.value(_AFTER_MEMBER, depth + 1)) for _ in self._to("}")]
            )
        if self._takes("["):
            return [self.value(_AFTER_ITEM, depth + 1) for _ in self._to("]")]
        if self._next() in _OPENING:
            return self._string(after)
        word = self._bare()
        return int(word) if _WHOLE_NUMBER.fullmatch(word) else _LITERALS.get(word.lower(), word)

    def _to(self, closing: str) -> Iterator[None]:
        """Stop before each member of a container."""
        while not self._takes(closing):
            yield
            self._takes(",")

    def _key(self) -> str:
        key = self._string(_AFTER_KEY) if self._next() in _OPENING else self._bare()
        if not self._takes(":"):
            raise Malformed(self.position)
        return key

    def _bare(self) -> str:
        word = _BARE.match(self._text, self.position)
        if word is None:
            raise Malformed(self.position)
        self.position = word.end()
        return word[0].strip()

    def _string(self, after: re.Pattern[str]) -> str:
        """It ends at the first mark that closes no inner quotation, and has `after` after it."""
        text, start = self._text, self.position + 1
        in_quotation = has_marks = False
        for mark in _MARKS[text[self.position]].finditer(text, start):
            if mark[0].startswith("\\"):
                continue
            if not in_quotation and after.match(text, mark.end()):
                self.position, string = mark.end(), _unescaped(text[start : mark.start()])
                self.asides += [string] if has_marks else []
                return string
            # Straight after a word, a mark opens nothing: 5" nails, the dogs' bowl.
            in_quotation = not in_quotation and not text[mark.start() - 1].isalnum()
            has_marks = True
        raise Malformed(len(text))

    def _takes(self, character: str) -> bool:
        is_next = self._next() == character
        self.position += is_next
        return is_next

    def _next(self) -> str:
        """The next character that is neither white space nor in a comment."""
        while (gap := _GAP.match(self._text, self.position)) and gap[0]:
            self.asides += filter(None, gap.groups())
            self.position = gap.end()
        if self.position == len(self._text):
            raise Malformed(self.position)
        return self._text[self.position]


def _unescaped(inside: str) -> str:
    escaped = _ESCAPE_OR_QUOTE.sub(lambda found: found[1] or '\\"', inside)
    return strict_value(f'"{escaped}"') or inside
