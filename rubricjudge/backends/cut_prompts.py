"""Telling whether a server that answered 200 had read the whole prompt.

Ollama cuts a long prompt to its window, or to half of it, and drops a chat's early turns. It also
discards the prompt's start when the reply outgrows the window. Only its token counts show this.

Some counts prove a cut (`proof_of_cut`). Others only raise a doubt (`is_in_doubt`), which one more
request settles: a whole prompt's count grows when words are added to it, and a cut one's doesn't.
"""

import re
from collections.abc import Sequence

from rubricjudge.backends.calls import Reply
from rubricjudge.backends.messages import texts
from rubricjudge.model.chat.parts import Message

# Each match takes about one token at the least. Punctuation and spaces aren't counted, because
# one token can hold a long run of them.
_CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_WORD = re.compile(rf"[{_CJK}]{{1,3}}|[^\W_{_CJK}]{{1,16}}")
_RUN = re.compile(r"(\W)\1+")
_PIECE = re.compile(r"[^\W\d]+|\S")
# Characters a token: more than usual text has, and more than almost any has.
_DENSE, _DENSEST = 5, 8
# No window is smaller, so a lower count is made up, or leaves out a cached prefix.
_SMALLEST_WINDOW = 256
_SLACK = 4  # Tokens that a server keeps from the start, or leaves free.
_ADDED_WORDS = 24
_PADDING = " and so on" * (_ADDED_WORDS // 3)


def proof_of_cut(messages: Sequence[Message], reply: Reply) -> str | None:
    """In words, or None if the reply's counts don't prove that the prompt was cut."""
    read, window = reply.usage.input_tokens, reply.window
    if window and read >= window:
        return f"the prompt filled its window of {window:,} tokens"
    # The reply's last token is never read back, so it needs no room.
    if window and (used := read + reply.usage.output_tokens) > window + 1:
        return f"the prompt and the reply took {used:,} tokens, and its window is {window:,}"
    if _fits_a_cut(messages, reply) and (fewest := _shortfall(messages, read, _DENSE)):
        return f"it reports {read:,} tokens of at least {fewest:,}, and its window is {window:,}"
    # Some servers wrongly leave their cached tokens out of the total.
    counted = read + reply.usage.cached_input_tokens
    if counted >= _SMALLEST_WINDOW and (fewest := _shortfall(messages, counted, _DENSEST)):
        is_plain = 2 * counted < fewest
        return f"it reports {read:,} tokens of at least {fewest:,}" if is_plain else None
    return None


def is_in_doubt(messages: Sequence[Message], reply: Reply, *, is_hosted: bool = False) -> bool:
    """Whether the counts are those of a cut prompt, though a whole one could have them too.

    A hosted provider refuses a prompt that is over its window, so a round count there is chance.
    """
    read = reply.usage.input_tokens + reply.usage.cached_input_tokens
    if _fits_a_cut(messages, reply):
        return True
    if read < _SMALLEST_WINDOW:
        return False
    may_be_window = not (is_hosted or reply.window) and is_round(read)
    if may_be_window and _likely_tokens(messages) > 1.1 * read:
        return True
    return bool(_shortfall(messages, read, _DENSE))


def is_round(tokens: int) -> bool:
    """Whether this is a usual size for a window, or for half of one."""
    return tokens >= _SMALLEST_WINDOW and (tokens + _SLACK) % 512 <= 2 * _SLACK


def lengthened(messages: Sequence[Message]) -> list[Message]:
    """With a few words after the first user's turn, which is the first that a server drops."""
    at = next((at for at, message in enumerate(messages) if message["role"] == "user"), 0)
    content = messages[at]["content"]
    padding = [{"type": "text", "text": _PADDING}] if isinstance(content, list) else _PADDING
    return [*messages[:at], {**messages[at], "content": content + padding}, *messages[at + 1 :]]


def was_whole(messages: Sequence[Message], first: Reply, longer: Reply) -> bool:
    """`longer` answers the `lengthened` prompt.

    A count that falls far has left out what the server had cached, or the added words were the
    first that didn't fit. One that grows a little has just reached the window, unless it was too
    low all along: a server that cuts out a prompt's middle lands a few tokens apart each time.
    """
    read = first.usage.input_tokens
    growth = longer.usage.input_tokens - read
    least = _ADDED_WORDS // 2 if _shortfall(messages, read, _DENSE) else 1
    return least <= growth <= 4 * _ADDED_WORDS or growth < -_ADDED_WORDS


def _fits_a_cut(messages: Sequence[Message], reply: Reply) -> bool:
    """Whether a cut to half of the window, or a dropped turn, could have left this count."""
    read, window = reply.usage.input_tokens, reply.window
    if not (window and read):
        return False
    # No token is shorter than a byte.
    sizes = [len(str(message.get("content")).encode(errors="replace")) for message in messages]
    if sum(sizes) < window:
        return False
    turns = [size for size, each in zip(sizes, messages, strict=True) if each["role"] != "system"]
    # Turns are dropped only until the rest fits, so the last to go was too large for what is free.
    could_drop = any(read + size + _ADDED_WORDS > window for size in turns[:-1])
    return could_drop or abs(read - window // 2) <= _SLACK


def _likely_tokens(messages: Sequence[Message]) -> float:
    """Four bytes a token, except in code and numbers, where each digit or mark may be one."""
    text = _RUN.sub(" ", " ".join(texts(messages)))
    return max(len(text.encode(errors="replace")) / 4, sum(1 for _ in _PIECE.finditer(text)))


def _shortfall(messages: Sequence[Message], read: int, characters_a_token: int) -> int | None:
    """Our lower bound on the messages' tokens, if `read` is below it."""
    parts = texts(messages)
    if read * characters_a_token >= sum(map(len, parts)):  # This spares the slow count.
        return None
    fewest = sum(1 for text in parts for _ in _WORD.finditer(text))
    return fewest if read < fewest else None
