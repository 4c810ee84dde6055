"""The judged text, as a reader of replies consults it. Each index is built when first needed."""

import re
from functools import cached_property

_WORD = re.compile(r"[^\W_]+")
_AFTER_BACKSLASH = re.compile(r"\\([nrt][^\W\d_]+)")
_AFTER_CONTROL = re.compile(r"[\n\r\t][^\W\d_]+")


def words_of(text: str) -> str:
    """The words alone, in lower case, with one space between them."""
    return " ".join(_WORD.findall(text.casefold()))


class Judged:
    def __init__(self, *texts: str) -> None:
        self._texts = texts

    def holds(self, source: str) -> bool:
        return any(source in text for text in self._texts)

    def holds_words(self, source: str) -> bool:
        """Whether it has the same words in a row, whatever their case and punctuation."""
        words = words_of(source)
        # Most sources have a word that the text lacks, which is much cheaper to find out.
        longest = sorted(words.split()[:200], key=len)[-5:]
        return all(word in self._folded for word in longest) and f" {words} " in self._words

    @cached_property
    def commands(self) -> set[str]:
        """Its words that follow a backslash and start like a JSON escape: `times`, `nu`."""
        texts = [text for text in self._texts if "\\" in text]
        return set(_AFTER_BACKSLASH.findall("\n".join(texts)))

    @cached_property
    def line_starts(self) -> set[str]:
        """Its words that follow a newline or a tab, each with that character."""
        return {word for text in self._texts for word in _AFTER_CONTROL.findall(text)}

    @cached_property
    def _folded(self) -> str:
        return "\n".join(self._texts).casefold()

    @cached_property
    def _words(self) -> str:
        return f" {words_of(self._folded)} "
