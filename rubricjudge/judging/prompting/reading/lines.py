"""Answers written as `key: value` lines, in YAML, Markdown or tags, where a reply has no JSON."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from rubricjudge.backends.calls import Unreadable
from rubricjudge.judging.prompting.reading.loose_json import Malformed, merged, value_at
from rubricjudge.judging.prompting.reading.names import REASON_KEYS, Fields, Ids, key_name

_LONG_KEYS = (*REASON_KEYS, "evidence")  # Their values may go on for several lines.
_SHORT_KEYS = ("id", "path", "text", "start", "needs_unreadable")
_TAG = re.compile(r"<(id|reason|reasoning|evidence|verdict)>\s*|</\w+>", re.IGNORECASE)
_VERDICT_MID_LINE = re.compile(r"(?<=[.!]) (?=\**(?:final )?verdict\**:)", re.IGNORECASE)
_OTHER_SIGN = re.compile(r"(?<=verdict)\** [=\u2013\u2014-] ", re.IGNORECASE)
_LINE = re.compile(r"[\s#*_+-]*(?:\d+[.)] +)?(?P<name>[^:]*)(?::(?:[*_]+(?=\s|$))?(?P<value>.*))?")
_ONLY_A_LABEL = re.compile(
    r"(?:(?:the |my )?(?:final )?(?:verdict|criterion|answer|result)(?: is:?|:) )?"
    r"(?P<label>\W*(?:un|not[ _])?met[\s*.!`\"']*)",
    re.IGNORECASE,
)
_EXPLANATION = re.compile(
    r"(?:\.[*_]* | [-\u2013\u2014] |,? because |, (?:as|since) | \()(?=\S+ \S+ \S)"
)
_HEDGE = re.compile(
    r"\b(?:but|(?:al)?though|if|unless|or|part(?:ly|ial|ially)|mostly|maybe|perhaps|probably"
    r"|arguably|unsure|wait|actually|not (?:sure|certain))\b",
    re.IGNORECASE,
)


@dataclass
class Block:
    """The lines of one answer. `sources` spell those that decide, and `last` is the last one."""

    pairs: list[tuple[str, Any]] = field(default_factory=list)
    long: dict[str, list[str]] = field(default_factory=dict)
    sources: list[str] = field(default_factory=list)
    last: int = 0

    def fields(self, text: str) -> Fields:
        quotes = [_value(line.strip().removeprefix("- ")) for line in self.long.get("evidence", ())]
        lines = (line.strip() for key in REASON_KEYS for line in self.long.get(key, ()))
        reason = "\n".join(lines).lstrip("|>-").strip()
        evidence = quotes[0] if quotes and isinstance(quotes[0], list) else quotes
        return {"reason": reason or text, "evidence": evidence, **merged(self.pairs)}


def lines_of(text: str) -> list[str]:
    if alone := _ONLY_A_LABEL.fullmatch(text.strip()):
        return [f"verdict: {alone['label'].strip()}"]
    text = _TAG.sub(lambda tag: f"\n{tag[1]}: " if tag[1] else "\n", text)
    lines = _VERDICT_MID_LINE.sub("\n", _OTHER_SIGN.sub(": ", text)).splitlines()
    return [line for line in lines if line.strip() and not line.lstrip().startswith("```")]


def blocks_in(lines: list[str], keys: tuple[str, ...], ids: Ids | None) -> list[Block]:
    """The answers that have one of `keys`. With `ids`, each id starts another."""
    blocks, long_key = [Block()], None
    for number, line in enumerate(lines):
        pairs = _pairs(line, "".join(lines[number + 1 : number + 2]), keys, ids)
        if not pairs and long_key:
            blocks[-1].long[long_key].append(line)
        for key, value in pairs:
            if key == "id" and ids:
                blocks.append(Block())
            block, long_key = blocks[-1], key if key in _LONG_KEYS else None
            if long_key:
                block.long.setdefault(key, []).append(value)
            elif key in keys:
                said = _without_explanation(value)
                block.pairs.append((key, _value(said)))
                block.sources = [f"{key} {said}", line if value in line else f"{line} {value}"]
                block.last = number
            else:
                block.pairs.append((key, _value(value)))
    if len(blocks) > 1:
        _validate_one_verdict_an_id(blocks)
    return [block for block in blocks if block.sources]


def _pairs(
    line: str, following: str, keys: tuple[str, ...], ids: Ids | None
) -> list[tuple[str, str]]:
    """The fields that a line gives. `c1: met` gives two."""
    parts = _LINE.match(line)
    assert parts
    name, value = parts["name"].strip(), (parts["value"] or "").strip()
    # A line that opens with ">" or a quotation mark is someone else's.
    key = key_name(name) if name[:1].isalnum() or re.fullmatch('".*"', name) else ""
    if key == "verdicts":
        return []
    if key in keys:
        return [(key, value or following)]
    if key in _LONG_KEYS or (key in _SHORT_KEYS and value):
        return [(key, value)]
    if ids and key == "criterion" and ids.find(value):
        return [("id", value)]
    if ids and key and ids.is_entry(name, _without_explanation(value)):
        return [("id", name), ("verdict", value)] if value else [("id", name)]
    return []


def _validate_one_verdict_an_id(blocks: list[Block]) -> None:
    """A verdict with no id of its own shows that the others may be under the wrong ones."""
    if blocks[0].sources or any(sum(key == "verdict" for key, _ in b.pairs) > 1 for b in blocks):
        raise Unreadable("the reply should be one valid JSON object, with an id for each verdict")


def _without_explanation(value: str) -> str:
    """`met` of "met. It names the dose.", unless what follows is a hedge."""
    label, *rest = _EXPLANATION.split(value, maxsplit=1)
    return label if rest and not _HEDGE.search(rest[0]) else value


def _value(text: str) -> Any:
    text = text.strip().removesuffix(",")
    if text.startswith("["):
        with suppress(Malformed):
            value, end, asides = value_at(text, 0)
            return value if end == len(text) and not asides else text
    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "\"'`"
    return text[1:-1] if is_quoted else text
