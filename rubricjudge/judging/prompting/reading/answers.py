"""Finds the judge's own answers in its reply, among thinking, chatter and quotations."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from rubricjudge.backends.calls import Unreadable
from rubricjudge.judging.prompting.reading import loose_json
from rubricjudge.judging.prompting.reading.escapes import with_valid_escapes
from rubricjudge.judging.prompting.reading.judged import Judged, words_of
from rubricjudge.judging.prompting.reading.lines import blocks_in, lines_of
from rubricjudge.judging.prompting.reading.names import Fields, Ids, key_name, plain_keys
from rubricjudge.model.chat.thinking import without_thinking

REPEATS = "the reply repeats itself; give exactly one JSON object"
# Each value is searched for in the judged text, so a judge in a loop must not give thousands.
_MAX_VALUES = 1000
_MAX_WRAPPERS = 5
# What a wrapper may hold beside the answer, if it imitates a tool call or a schema.
_WRAPPER_KEYS = frozenset(("name", "type", "title", "required", "additionalProperties"))
_QUOTED_KEY = re.compile(r"""["'\u201c\u2018]([\w ]{1,60})["'\u201d\u2019]\s*:""")
_ANY_KEY = re.compile(r"""(?<!\w)(\w+)["'\u201d\u2019]?\s*:""")
_DECISION = re.compile(r"(?:verdict|criteria_met)\W+\w+", re.IGNORECASE)
_SENTENCE_BEFORE, _SENTENCE_AFTER = re.compile(r"\w[ `]+\Z"), re.compile(r"`?,? +[a-z]")
_FENCE = re.compile(r"```\w*")


class Found(NamedTuple):
    """What a reply holds.

    Attributes:
        answers: The judge's own objects; at least one.
        echoes: Objects that have the judged text's words in another dress. They may be quotations
            or answers, so they can contradict an answer but can't be one.
        prose: All else that the judge wrote.
        afterword: The part of that which follows the last answer.
    """

    answers: Sequence[Fields]
    echoes: Sequence[Fields] = ()
    prose: str = ""
    afterword: str = ""

    def with_plain_keys(self) -> list[Fields]:
        """The answers and then the echoes, all of which must agree."""
        return list(map(plain_keys, (*self.answers, *self.echoes)))


def find_answers(
    reply: str, keys: tuple[str, ...], judged: Judged, ids: Ids | None = None
) -> Found:
    """The objects that have one of `keys`, or that are keyed by `ids`."""
    if reply.startswith('{\\"'):  # The inside of a JSON string.
        reply = f'"{reply.rstrip()}"'
    whole = loose_json.strict_value(with_valid_escapes(reply, judged))
    if isinstance(whole, dict) and keys[0] in whole and not _is_wrapped(whole[keys[0]]):
        return Found([whole])
    if isinstance(whole, str):
        return _Search(keys, judged, ids).through(without_thinking(whole))
    # If the whole reply is one value, a </think> in it is quoted text, so nothing is cut.
    return _Search(keys, judged, ids).through(reply if whole else without_thinking(reply))


class _Search:
    def __init__(self, keys: tuple[str, ...], judged: Judged, ids: Ids | None) -> None:
        self._wanted, self._keys = keys[0], tuple(map(key_name, keys))
        self._judged, self._ids = judged, ids
        self._answers: list[Fields] = []
        self._echoes: list[Fields] = []
        self._prose: list[str] = []
        self._afterword = 0  # an index into `_prose`
        # The lines of an object that is broken, or is no answer, can look like YAML.
        self._may_be_lines = True

    def through(self, text: str) -> Found:
        self._read_json(with_valid_escapes(text, self._judged))
        if self._answers:
            # A key outside every answer belongs to a broken object, which may be the real one.
            self._validate_keyless("\n".join(self._prose), _QUOTED_KEY)
        elif self._may_be_lines and not self._judged.holds(text.strip()):
            self._read_lines(lines_of(text))
        if not self._answers:
            raise self._unreadable()
        prose, afterword = "\n".join(self._prose), "\n".join(self._prose[self._afterword :])
        return Found(self._answers, self._echoes, _FENCE.sub("", prose).strip(), afterword)

    def _read_json(self, text: str) -> None:
        used = position = 0
        for _ in range(_MAX_VALUES):
            if not (opening := loose_json.START.search(text, position)):
                self._prose.append(text[used:])
                return
            start = opening.start()
            try:
                value, position, asides = loose_json.value_at(text, start)
            except loose_json.Malformed as error:
                # Skip to the error: an object nested in a broken one isn't an answer.
                position = self._past_broken(text, start, error.position)
                continue
            source = text[start:position]
            self._may_be_lines &= not ("{" in source and "\n" in source)
            if isinstance(value, list) and _is_bare_list(value, source, text):
                value = {self._wanted: value}
            if objects := list(self._unwrapped(value, _MAX_WRAPPERS)):
                self._prose.append(text[used:start])
                used = position
                if not self._judged.holds(source):
                    spellings = [source, _written(objects[0])]
                    if _is_in_a_sentence(text, start, position):  # It may be quoted in short.
                        spellings += _DECISION.findall(source)
                    self._keep(objects, spellings, len(self._prose))
                    self._prose += asides
        raise Unreadable(REPEATS)

    def _past_broken(self, text: str, start: int, error: int) -> int:
        if error == len(text):
            raise Unreadable("the reply's JSON is cut off, or has an unescaped quotation mark")
        self._validate_keyless(text[start:error], _ANY_KEY)
        self._may_be_lines = False
        return max(start + 1, error)

    def _read_lines(self, lines: list[str]) -> None:
        blocks = blocks_in(lines, self._keys, self._ids)
        if len(blocks) > _MAX_VALUES:
            raise Unreadable(REPEATS)
        self._prose = lines
        whole_reason = "\n".join(lines) if len(blocks) == 1 else ""
        for block in blocks:
            fields = block.fields(whole_reason)
            self._keep([fields], block.sources, block.last + 1)

    def _keep(self, objects: list[Fields], spellings: list[str], afterword: int) -> None:
        if any(map(self._judged.holds_words, spellings)):
            self._echoes += objects
        else:
            self._answers += objects
            self._afterword = afterword

    def _unwrapped(self, value: Any, depth: int) -> Iterator[Fields]:
        """The answers in a value: itself, a list's items, or all that a wrapper or string holds."""
        if depth == 0:
            return
        if isinstance(value, str) and loose_json.START.match(value):
            value = loose_json.strict_value(with_valid_escapes(value, self._judged))
        if isinstance(value, list):
            for item in value:
                yield from self._unwrapped(item, depth - 1)
        elif isinstance(value, dict):
            held = value.keys() - _WRAPPER_KEYS
            is_wrapper = len(held) == 1 and not self._is_keyed_by_id(value)
            inner = list(self._unwrapped(value[held.pop()], depth - 1)) if is_wrapper else []
            if inner:
                yield from inner
            elif any(key_name(key) in self._keys for key in value) or self._is_keyed_by_id(value):
                yield value

    def _is_keyed_by_id(self, value: Fields) -> bool:
        return bool(self._ids and any(self._ids.is_entry(*pair) for pair in value.items()))

    def _validate_keyless(self, text: str, key: re.Pattern[str]) -> None:
        if any(key_name(name) in self._keys for name in set(key.findall(text))):
            raise self._unreadable()

    def _unreadable(self) -> Unreadable:
        return Unreadable(
            f'the reply should be one valid JSON object with the key "{self._wanted}"'
        )


def _is_in_a_sentence(text: str, start: int, end: int) -> bool:
    before = _SENTENCE_BEFORE.search(text, max(start - 8, 0), start)
    return bool(before or _SENTENCE_AFTER.match(text, end))


def _is_wrapped(value: object) -> bool:
    return isinstance(value, dict) or (isinstance(value, str) and value.startswith(("{", "[")))


def _is_bare_list(value: list[Any], source: str, text: str) -> bool:
    """Whether the reply is this list of words and no more, and so is the wanted key's value."""
    is_flat = not any(isinstance(item, dict | list) for item in value)
    return (
        is_flat
        and len(text) - len(source) < 40
        and not words_of(_FENCE.sub("", text.replace(source, "")))
    )


def _written(fields: Fields) -> str:
    try:
        return json.dumps(fields, ensure_ascii=False)
    except RecursionError:
        raise Unreadable("the reply is nested too deeply") from None
