"""Thumbs up and down, in the words that products export them in."""

import re

# Each word for up, and its opposite.
_OPPOSITES = (
    "up/down thumbsup/thumbsdown thumbup/thumbdown upvote/downvote upvoted/downvoted like/dislike "
    "liked/disliked good/bad positive/negative pos/neg helpful/unhelpful helpful/nothelpful "
    "yes/no y/n true/false t/f pass/fail passed/failed met/unmet met/notmet correct/incorrect "
    "accept/reject accepted/rejected approve/reject approved/rejected satisfied/dissatisfied "
    "satisfied/unsatisfied acceptable/unacceptable +/- :+1:/:-1: 👍/👎 ✅/❌ ✔/✖ ✓/✗ 🙂/🙁 😀/😞"
)
_THUMBS = {
    word: value
    for pair in _OPPOSITES.split()
    for word, value in zip(pair.split("/"), (1.0, 0.0), strict=True)
}
_SKIN_TONES_AND_STYLES = re.compile("[\U0001f3fb-\U0001f3ff\ufe0e\ufe0f]")


def thumb_of(label: object) -> float | None:
    """1 or 0 for a word such as `THUMBS_UP`, `not helpful`, `👎🏽` or `👍 Good`."""
    text = undecorated(label)
    words = [text, re.sub(r"[\s_:-]", "", text), *([] if text[:1].isascii() else [text[0]])]
    return next((_THUMBS[word] for word in words if word in _THUMBS), None)


def undecorated(label: object) -> str:
    text = _SKIN_TONES_AND_STYLES.sub("", " ".join(str(label).casefold().split()))
    # A spreadsheet's export puts an apostrophe before +1, so that it isn't taken for a formula.
    return text.removeprefix("'")
