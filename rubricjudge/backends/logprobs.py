"""From the likeliest first tokens of a server's reply to the probability of each answer."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import compress
from math import exp

from rubricjudge.backends.calls import Reply
from rubricjudge.backends.replies import Rejection

# With less probability than this on all the offered answers, their ratio is noise.
LEAST_MASS = 0.05
# An answer that isn't listed counts as 0, unless it could have more than this share of them all.
_MOST_UNLISTED = 0.05
_MOST_TOTAL = 1.02  # A server that computes in 16 bits can overshoot a little.
# Some servers give a token as it is in the vocabulary, with a mark for its space.
_SPACES = ("", " ", "\u0120", "\u2581")
_ALSO_WORDS = ("A", "I")  # letters that may just start a sentence
_OPENS_THINKING = re.compile(r"\s*[<\[\u25c1].*(think|thought|reason|channel)", re.IGNORECASE)


def chances_of(words: Sequence[str], reply: Reply) -> list[float] | Rejection:
    """The probability that the reply starts with each word, in any of its spellings."""
    # A thought may well start with "No" or "A".
    if (reply.reasoning or "").strip():
        return Rejection("thinks_first", f"its reasoning starts with {reply.reasoning!r}")
    # Two tokens may have one text, and both count. An entry that is merely repeated counts once.
    if not (listed := dict.fromkeys(reply.logprobs)):
        return Rejection("no_logprobs", "its reply has no top_logprobs")
    tokens, logs = zip(*listed, strict=True)
    highest = max(logs)
    if not (highest < 1 and 0 < (total := sum(map(exp, logs))) <= _MOST_TOTAL):  # also for NaN
        return Rejection("no_logprobs", "its top_logprobs aren't those of a distribution")
    spellings, chances = _spellings(tuple(words)), [0.0] * len(words)
    for token, log in compress(listed, map(spellings.__contains__, tokens)):
        chances[spellings[token]] += exp(log)
    likeliest, mass = tokens[logs.index(highest)], sum(chances)
    if _OPENS_THINKING.match(likeliest):
        return Rejection("thinks_first", f"its reply starts with {likeliest!r}")
    if mass < LEAST_MASS or (likeliest not in spellings and _is_prose(likeliest, words, chances)):
        said = f"it gave {mass:.1%} to {' or '.join(words)}, and most to {likeliest!r}"
        return Rejection("no_answer_word", said)
    # Each is no likelier than the last that is listed, and together they have only what is left.
    unlisted = min(chances.count(0) * exp(min(logs)), 1 - total)
    if unlisted > _MOST_UNLISTED * mass:
        missing = words[chances.index(0)]
        return Rejection("no_logprobs", f"it lists too few tokens to show how likely {missing} is")
    return chances


def _is_prose(likeliest: str, words: Sequence[str], chances: Sequence[float]) -> bool:
    """Whether a sentence is starting, and the only likely answers could be its first word."""
    others = (p for word, p in zip(words, chances, strict=True) if word not in _ALSO_WORDS)
    return likeliest.lstrip("".join(_SPACES)).isalpha() and sum(others) < LEAST_MASS


@lru_cache(maxsize=32)
def _spellings(words: tuple[str, ...]) -> dict[str, int]:
    """Each word's position, by its tokens. A lone letter keeps its case: "a" isn't option A."""
    return {
        space + case: position
        for position, word in enumerate(words)
        for case in ((word,) if len(word) == 1 else (word, word.lower(), word.upper()))
        for space in _SPACES
    }
