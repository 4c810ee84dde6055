"""Providers' documented rules for prefix caches, and the least that each allows.

Nothing here comes from rubricjudge. A token is four characters. Prices are in uncached input
tokens at the live price, so a read of 0.1 is a tenth.
"""

import json
import math
from collections import Counter
from dataclasses import dataclass
from itertools import groupby
from typing import Any

CHARACTERS_A_TOKEN = 4
READ = 0.1
HOUR_WRITE = 2.0
BATCH_SHARE = 0.5
# Anthropic gives 30% to 98% for a batch's hits. What an earlier batch wrote gets the upper figure.
BEST_BATCH_HITS = 0.98
# Not documented: long enough that a five-minute entry is gone by the next batch.
BATCH_SECONDS = 20 * 60

_BREAKPOINT = "prompt_cache_breakpoint"


class Rejected(ValueError):
    """A request that the provider would answer with a 400."""


@dataclass(frozen=True)
class Prompt:
    """`text` is all that the model reads. `blocks` are its pieces, each with its marker, if any."""

    blocks: list[tuple[str, dict[str, Any] | None]]
    body: dict[str, Any]

    @property
    def text(self) -> str:
        return "".join(text for text, _ in self.blocks)


def prompt_of(body: dict[str, Any]) -> Prompt:
    """The reply's schema comes first, then the system message and the turns."""
    schema = body.get("response_format") or body.get("output_format") or body.get("output_config")
    system = [{"role": "system", "content": body["system"]}] if "system" in body else []
    blocks: list[tuple[str, dict[str, Any] | None]] = [(json.dumps(schema), None)]
    for message in [*system, *body["messages"]]:
        blocks.append((f"<{message['role']}>", None))
        content = message["content"]
        for part in [{"text": content}] if isinstance(content, str) else content:
            if not part["text"].strip():
                raise Rejected("a text block is blank")
            blocks.append((part["text"], part.get("cache_control") or part.get(_BREAKPOINT)))
    return Prompt(blocks, body)


@dataclass(frozen=True)
class Count:
    """One request's input tokens. `read` and both kinds of write are among the `total`."""

    total: int
    read: int = 0
    written: int = 0
    written_for_an_hour: int = 0


@dataclass(frozen=True)
class Prefix:
    """A prefix that a request can read, and will leave in the cache for so many seconds."""

    key: object
    tokens: int
    seconds: float


class Rule:
    """A prefix can be read only once the request that wrote it has been answered."""

    write = 1.0
    lasting_write = 1.0  # for an entry that outlasts a batch
    calls_a_machine = math.inf

    def __init__(self, smallest: int) -> None:
        self.smallest, self.now = smallest, 0.0
        self._entries: dict[object, tuple[float, float]] = {}  # by key: last use, and lifetime

    def prefixes(self, prompt: Prompt) -> list[Prefix]:
        """Where this request may match, shortest first. Called once, when it arrives."""
        raise NotImplementedError

    def arrive(self, prompt: Prompt) -> tuple[list[Prefix], int]:
        """The request's prefixes, and the tokens of the longest that is in the cache."""
        prefixes = [each for each in self.prefixes(prompt) if each.tokens >= self.smallest]
        return prefixes, max((each.tokens for each in prefixes if self._holds(each)), default=0)

    def answer(self, prefixes: list[Prefix]) -> None:
        for prefix in prefixes:
            seconds = self._entries[prefix.key][1] if self._holds(prefix) else prefix.seconds
            self._entries[prefix.key] = self.now, seconds

    def count(self, prompt: Prompt, prefixes: list[Prefix], read: int) -> Count:
        return Count(len(prompt.text) // CHARACTERS_A_TOKEN, read)

    def price(self, count: Count) -> float:
        plain = count.total - count.read - count.written - count.written_for_an_hour
        writes = self.write * count.written + HOUR_WRITE * count.written_for_an_hour
        return plain + READ * count.read + writes

    def run_batch(self, prompts: list[Prompt], hits: float) -> list[Count]:
        """Rows find what others in the batch write for a share `hits` of the time.

        Each row is billed its expected count, so that the bill is the same in every run.
        """
        self.now += BATCH_SECONDS
        arrivals = [self.arrive(prompt) for prompt in prompts]
        counts, seen = [], set()
        for prompt, (prefixes, old) in zip(prompts, arrivals, strict=True):
            new = max((each.tokens for each in prefixes if each.key in seen), default=0)
            read = BEST_BATCH_HITS * old + hits * max(new - old, 0)
            counts.append(self.count(prompt, prefixes, round(read)))
            seen.update(each.key for each in prefixes)
        for prefixes, _ in arrivals:
            self.answer(prefixes)
        return counts

    def _holds(self, prefix: Prefix) -> bool:
        used, seconds = self._entries.get(prefix.key, (-math.inf, 0))
        return self.now - used <= seconds


class Automatic(Rule):
    """Any repeated opening is matched, in steps of 128 tokens, and writing is free."""

    def prefixes(self, prompt: Prompt) -> list[Prefix]:
        text, step, key, found = prompt.text, 128 * CHARACTERS_A_TOKEN, self.machine(prompt), []
        for end in range(step, len(text) + 1, step):
            key = hash((key, text[end - step : end]))
            found.append(Prefix(key, end // CHARACTERS_A_TOKEN, 24 * 3600))
        return found

    def machine(self, prompt: Prompt) -> object:
        return None


class Routed(Automatic):
    """OpenAI before GPT-5.6: each machine has its own automatic cache.

    The first 256 tokens and `prompt_cache_key` choose the machine. Past 15 requests a minute, the
    next machine takes over. A whole simulated run falls within one minute.
    """

    calls_a_machine = 15

    def __init__(self, smallest: int) -> None:
        super().__init__(smallest)
        self._requests: Counter[object] = Counter()

    def machine(self, prompt: Prompt) -> object:
        route = prompt.text[: 256 * CHARACTERS_A_TOKEN], prompt.body.get("prompt_cache_key")
        self._requests[route] += 1
        return route, (self._requests[route] - 1) // self.calls_a_machine


class _Marked(Rule):
    """A prefix is matched only where a block ends, and only if it was split into the same blocks.

    The guides don't say whether the split matters, so this takes the stricter reading.
    """

    write = 1.25

    def marked(self, prompt: Prompt) -> list[tuple[Prefix, dict[str, Any] | None]]:
        found, key, characters = [], None, 0
        for text, marker in prompt.blocks:
            key, characters = hash((key, text)), characters + len(text)
            seconds = {"1h": 3600, "5m": 300}[(marker or {}).get("ttl", "5m")]
            found.append((Prefix(key, characters // CHARACTERS_A_TOKEN, seconds), marker))
        return found

    def count(self, prompt: Prompt, prefixes: list[Prefix], read: int) -> Count:
        hour = max((each.tokens for each in prefixes if each.seconds == 3600), default=0)
        last = max((each.tokens for each in prefixes), default=0)
        total = len(prompt.text) // CHARACTERS_A_TOKEN
        return Count(total, read, last - max(hour, read), max(hour - read, 0))


class Markers(_Marked):
    """Anthropic: only up to four `cache_control` markers are cached, for 5 minutes or an hour."""

    lasting_write = HOUR_WRITE

    def prefixes(self, prompt: Prompt) -> list[Prefix]:
        found = [prefix for prefix, marker in self.marked(prompt) if marker]
        lifetimes = [prefix.seconds for prefix in found]
        if len(found) > 4 or lifetimes != sorted(lifetimes, reverse=True):
            raise Rejected("at most four markers, and those for an hour come first")
        return found


class Breakpoints(_Marked):
    """OpenAI from GPT-5.6: the last four breakpoints are cached for 30 minutes.

    Unless the mode is explicit, one of the four is at the end of the last message.
    """

    lasting_write = 1.25

    def prefixes(self, prompt: Prompt) -> list[Prefix]:
        ends = self.marked(prompt)
        found = [prefix for prefix, marker in ends if marker]
        if prompt.body.get("prompt_cache_options", {}).get("mode") != "explicit":
            found.append(ends[-1][0])
        route = prompt.body.get("prompt_cache_key")
        return [Prefix((route, prefix.key), prefix.tokens, 1800) for prefix in found[-4:]]


def least(rule: Rule, texts: list[str], batch_hits: float | None = None) -> float:
    """The lowest price of these prompts' input, for a client that knows them all in advance.

    It looks only at their text. Each stretch that several prompts start with is bought in the
    cheapest way for that many readers. `batch_hits` is None for live calls.
    """

    def price_a_token(readers: int) -> float:
        cold = max(math.ceil(readers / rule.calls_a_machine), 1)

        def bought(write: float, hits: float) -> float:
            return cold * write + (readers - cold) * (hits * READ + (1 - hits) * rule.write)

        if batch_hits is None:
            return min(readers, bought(rule.write, 1))
        in_one, in_two = bought(rule.write, batch_hits), bought(rule.lasting_write, BEST_BATCH_HITS)
        return BATCH_SHARE * min(readers, in_one, in_two)

    total, groups = 0.0, [(sorted(texts), 0)]
    while groups:
        group, paid = groups.pop()
        common = _shared_length(group[0], group[-1])
        if len(group) == 1 or common >= rule.smallest * CHARACTERS_A_TOKEN:
            total, paid = total + (common - paid) * price_a_token(len(group)), common
        for following, alike in groupby(group, lambda text: text[common : common + 1]):  # noqa: B023
            if following:
                groups.append((list(alike), paid))
            else:  # These end here.
                total += len(list(alike)) * (common - paid) * price_a_token(1)
    return total / CHARACTERS_A_TOKEN


def _shared_length(one: str, other: str) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(one), len(other)))
