"""A chat model that writes text for a judge to use, such as notes or criteria."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Generic, TypeVar

from jinja2 import StrictUndefined, Template
from pydantic import BaseModel

from rubricjudge.backends.budget import budget_of
from rubricjudge.backends.cache import open_cache
from rubricjudge.backends.calls import CallFailed, Request, Unreadable
from rubricjudge.backends.client import Client
from rubricjudge.backends.loop import as_finished, blocking
from rubricjudge.backends.providers.prices import PlannedCall, assumed_output, price_for
from rubricjudge.judging.config import JudgeConfig, provider_of
from rubricjudge.judging.endpoint import endpoint_settings
from rubricjudge.judging.judge import Judge
from rubricjudge.judging.prompting.template import bundled_prompt
from rubricjudge.model.base import brief
from rubricjudge.model.chat.parts import Message
from rubricjudge.model.chat.thinking import without_thinking
from rubricjudge.model.errors import InputError
from rubricjudge.model.hashing import cache_key
from rubricjudge.model.usage import Usage
from rubricjudge.runs.budgeted import Grading

T = TypeVar("T")


@dataclass(frozen=True)
class Ask(Generic[T]):
    """A request for one JSON object. `read` gets it as a dict, and may raise `Unreadable`.

    `length` is about how many verdicts long the reply will be, for a dry run.
    """

    messages: list[Message]
    schema: type[BaseModel]
    read: Callable[[dict[str, Any]], T]
    length: int = 1


def writer_for(judge: JudgeConfig, given: Judge | str | None) -> JudgeConfig | None:
    """By default the judge's own model, or a panel's first. A name is sought on the same server.

    None if that isn't one chat model, as the embedded judge isn't.
    """
    own = next(judge.leaves())
    if isinstance(given, Judge):
        config = given.config
    elif not isinstance(given, str | None):
        raise InputError(f"the writer should be a Judge or a model's name, not {brief(given)}")
    elif given in (None, own.model):
        config = own
    elif own.kind == "chat" and (
        own.base_url or provider_of(given or "") == provider_of(own.model or "")
    ):
        config = replace(own, model=given, reasoning_effort=None).with_options(price=None)
    else:  # The judge's key is for another provider.
        config = JudgeConfig(given).resolved()
    return config if config.kind in ("chat", "function") else None


def from_prompt(name: str, **values: Any) -> list[Message]:
    """The system and user messages of a bundled template."""
    roles = zip(("system", "user"), _templates(name), strict=True)
    return [{"role": role, "content": form.render(values)} for role, form in roles]


@cache
def _templates(name: str) -> list[Template]:
    parts = bundled_prompt(name).split("=== user ===\n")
    return [Template(part, undefined=StrictUndefined, trim_blocks=True) for part in parts]


class Writer:
    """It spends the judge's budget, or else its own. It shares the judge's cache and `offline`."""

    def __init__(self, config: JudgeConfig, grading: Grading) -> None:
        offline = config.is_offline or grading.config.is_offline
        self.endpoint = replace(config.endpoint(), offline=offline)
        is_judge = any(config.model == leaf.model for leaf in grading.config.leaves())
        if grading.budget and not is_judge and price_for(self.endpoint) is None:
            raise InputError(
                f"--max-cost needs the price of {self.endpoint.model}, the writer, and --price is "
                "the judge's; give the writer as a judge file or a Judge that has its own price"
            )
        self._grading, self._settings = grading, endpoint_settings(self.endpoint)
        self._client = Client(self.endpoint, grading.budget or budget_of(config.options.max_cost))
        self._cache = open_cache(next(grading.config.leaves()).cache)

    def write(self, ask: Ask[T], unit: str) -> T:
        """Raises `CallFailed`, or `RunStopped` if no other call could succeed either."""
        [written] = self.write_all([ask], unit)
        if isinstance(written, CallFailed):
            raise written
        return written

    def write_all(self, asks: Sequence[Ask[T]], unit: str) -> list[T | CallFailed]:
        """The answers in order. A request that repeats is sent once. Raises `RunStopped`."""
        keys = list(map(self._key, asks))
        distinct = list(dict(zip(keys, asks, strict=True)).items())
        replies: dict[str, dict[str, Any] | CallFailed] = {}
        flow = as_finished(distinct, lambda each: self._reply(*each), 2 * self.endpoint.concurrency)
        with (
            self._grading.watch(len(distinct), unit, self._grading.state) as advance,
            closing(blocking(flow)) as finishing,
        ):
            for position, reply in finishing:
                replies[distinct[position][0]] = reply
                advance()
        self._grading.validate_running()
        return [
            reply if isinstance(reply, CallFailed) else ask.read(reply)
            for ask, reply in zip(asks, map(replies.__getitem__, keys), strict=True)
        ]

    def stored(self, ask: Ask[T]) -> T | None:
        """The answer, if the cache holds it."""
        reply = self._stored(self._key(ask), ask)
        return None if reply is None else ask.read(reply)

    def plan_calls(self, asks: Sequence[Ask[T]]) -> Iterator[PlannedCall]:
        for key, ask in {self._key(ask): ask for ask in asks}.items():
            if self._stored(key, ask) is None:
                output = assumed_output(self.endpoint, ask.length)
                yield PlannedCall(self.endpoint.model, self.endpoint, ask.messages, output)

    def _key(self, ask: Ask[T]) -> str:
        return cache_key("written", self._settings, ask.messages)

    def _stored(self, key: str, ask: Ask[T]) -> dict[str, Any] | None:
        state = self._grading.state
        entry = self._cache.get(key, state) if self._cache else None
        if entry and isinstance(reply := entry.get("reply"), dict):
            with suppress(Unreadable):
                ask.read(reply)
                state.record_cache_hit(Usage(cost=entry.get("cost")))
                return reply
        return None

    async def _reply(self, key: str, ask: Ask[T]) -> dict[str, Any] | CallFailed:
        def readable(text: str) -> dict[str, Any]:
            ask.read(reply := _json_object(text))
            return reply

        if (stored := self._stored(key, ask)) is not None:
            return stored
        state = self._grading.state
        try:
            answer = await self._client.ask(Request(ask.messages, ask.schema), readable, state, key)
        except CallFailed as failure:
            return failure
        if self._cache:
            entry = {"reply": answer.value, "cost": answer.usage.cost}
            self._cache.put(key, entry, self.endpoint.model, state)
        return answer.value


def _json_object(reply: str) -> dict[str, Any]:
    """Any words or code fence around it are passed over."""
    text = without_thinking(reply)
    try:
        return dict(json.loads(text[text.index("{") : text.rindex("}") + 1], strict=False))
    except (ValueError, RecursionError):
        raise Unreadable("it should be one JSON object") from None
