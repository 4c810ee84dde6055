"""Long text as content-addressed pieces, so that what many requests share is stored once.

A piece is named by its hash. One whose id starts with `t:` holds text, and one with `l:` holds a
list of the ids of text pieces.
"""

import re
from collections.abc import Callable, Iterator
from hashlib import sha256
from zlib import crc32

Pieces = dict[str, bytes]
ReadPiece = Callable[[str], bytes | None]

LIST = "l:"
PIECE_ID = re.compile(r"[tl]:[0-9a-f]{32}")

_TEXT = "t:"
_USUAL_SIZE = 2048  # bytes


class MissingPiece(Exception):
    """A piece was removed or damaged."""


def cut(text: str) -> tuple[str, Pieces]:
    """The id of the whole text, and the pieces to store for it."""
    data = text.encode("utf-8", "surrogatepass")
    chunks = [data] if len(data) < 2 * _USUAL_SIZE else list(_chunks(data))
    ids = [_id(_TEXT, chunk) for chunk in chunks]
    pieces = dict(zip(ids, chunks, strict=True))
    if len(ids) == 1:
        return ids[0], pieces
    listed = " ".join(ids).encode()
    whole = _id(LIST, listed)
    return whole, pieces | {whole: listed}


def joined(id: str, read: ReadPiece) -> str:
    """The text that `cut` gave this id. Raises `MissingPiece`."""
    body = read(id)
    if body is None or _id(id[:2], body) != id:
        raise MissingPiece(id)
    if id.startswith(LIST):
        return "".join(joined(part, read) for part in body.decode().split())
    return body.decode("utf-8", "surrogatepass")


def _id(kind: str, body: bytes) -> str:
    return kind + sha256(body).hexdigest()[:32]


def _chunks(data: bytes) -> Iterator[bytes]:
    """Content-defined chunking: each line's own hash decides whether a chunk ends after it.

    So a passage is cut in the same places whatever comes before it, in any prompt. A long line,
    such as an image, is a chunk by itself.
    """
    start = end = 0
    for line in data.split(b"\n"):
        size = len(line) + 1
        if size > _USUAL_SIZE and start < end:
            yield data[start:end]
            start = end
        end += size
        # The line must be long enough to be rare: a blank one would end every paragraph.
        if crc32(line) % _USUAL_SIZE < size and size > 8:
            yield data[start:end]
            start = end
    if start < len(data):
        yield data[start:]
