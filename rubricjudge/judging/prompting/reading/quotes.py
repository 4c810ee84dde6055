"""Places the judge's quotes in the judged text. Its typography may differ; its words may not."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import islice

from rubricjudge.model.verdict import Evidence

_Place = tuple[int, int, int]  # which text, and a start and an end in it

_MAX_QUOTES = 8
_UNSPACED = r"\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Scripts with no spaces between words.
_DASHES = r"\-\u2010-\u2015\u2212"
# White space and Markdown's marks are in no token, so they are never compared.
_TOKEN = re.compile(
    rf"""[^\W_{_UNSPACED}]+(?:[.,]\d+)*
    | [{_DASHES}]+ | \.{{3}}
    | (?<=\d)\*+(?=\d) | (?<=\d\ )\*+(?=\ \d)  # arithmetic
    | (?<=\w)\# | [^\s*_`\#\\\u200b]""",
    re.VERBOSE,
)
_TYPOGRAPHY = (
    (re.compile(rf"[{_DASHES}]+"), "-"),
    (re.compile('["\u2018\u2019\u201c\u201d\u201e\u00ab\u00bb\u02bc]'), "'"),
    (re.compile("\u2026"), "..."),
)
_WRAPPING = {"'", "...", ".", ","}
_BRACKETED_ELLIPSIS = re.compile(r"[\[(](?:\.{3}|\u2026)[\])]")


def find_quotes(quotes: Iterable[object], text: str, context: Sequence[str] = ()) -> list[Evidence]:
    """Place each quote in the text, or else in a passage. Drop those that are in neither."""
    distinct = {quote.strip(): None for quote in quotes if isinstance(quote, str)}
    texts, searchable = (text, *context), None
    found: dict[_Place, Evidence] = {}
    for quote in islice(filter(None, distinct), _MAX_QUOTES):
        if not (place := _exactly(quote, texts)):
            searchable = searchable or list(map(_Searchable, texts))
            place = _loosely(quote, searchable)
        if place:
            number, start, end = place
            quoted, passage = texts[number][start:end], number - 1 if number else None
            found[place] = Evidence(quote=quoted, start=start, end=end, passage=passage)
    return list(found.values())


def _exactly(quote: str, texts: Sequence[str]) -> _Place | None:
    for number, text in enumerate(texts):
        if (start := text.find(quote)) >= 0:
            return number, start, start + len(quote)
    return None


def _loosely(quote: str, texts: Sequence["_Searchable"]) -> _Place | None:
    """Match all of the quote's tokens, or else those inside its quotation marks and ellipses."""
    tokens = _folded(_BRACKETED_ELLIPSIS.sub("...", quote)).split()
    inner = [place for place, token in enumerate(tokens) if token not in _WRAPPING]
    if not inner:
        return None
    for wanted in (tokens, tokens[inner[0] : inner[-1] + 1]):
        for number, text in enumerate(texts):
            if span := text.span_of(wanted):
                return number, *span
    return None


class _Searchable:
    def __init__(self, text: str) -> None:
        self._text = text

    def span_of(self, tokens: list[str]) -> tuple[int, int] | None:
        # A text that lacks one of the longest words needn't be split into tokens.
        longest = sorted(filter(str.isalnum, tokens), key=len)[-5:]
        if not all(word in self._lower for word in longest):
            return None
        if (at := self._tokens.find(f" {' '.join(tokens)} ")) < 0:
            return None
        first = self._tokens.count(" ", 0, at)
        found = list(islice(_TOKEN.finditer(self._text), first, first + len(tokens)))
        return found[0].start(), found[-1].end()

    @cached_property
    def _lower(self) -> str:
        return self._text.casefold()

    @cached_property
    def _tokens(self) -> str:
        return f" {_folded(self._text)} "


def _folded(text: str) -> str:
    """The tokens in lower case and plain typography, with one space between them."""
    folded = " ".join(_TOKEN.findall(text)).casefold()
    for marks, plain in _TYPOGRAPHY:
        folded = marks.sub(plain, folded)
    return folded
