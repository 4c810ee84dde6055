"""The model that writes a criterion's notes, from raters' comments and the judge's mistakes."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Annotated

from jinja2 import StrictUndefined, Template
from pydantic import BaseModel, ConfigDict, Field

from rubricjudge.audit.alignment.folds import Labelled
from rubricjudge.audit.alignment.grading import Grading
from rubricjudge.audit.alignment.teaching.cases import (
    abridged,
    end_of_prompt,
    most_telling,
    raters_verdict,
)
from rubricjudge.backends.budget import budget_of
from rubricjudge.backends.cache import open_cache
from rubricjudge.backends.calls import CallFailed, Request, Unreadable
from rubricjudge.backends.client import Client
from rubricjudge.backends.loop import as_finished, blocking
from rubricjudge.judging.config import JudgeConfig, provider_of
from rubricjudge.judging.endpoint import endpoint_settings
from rubricjudge.judging.judge import Judge
from rubricjudge.judging.prompting.template import bundled_prompt
from rubricjudge.model.base import brief
from rubricjudge.model.chat.parts import Message
from rubricjudge.model.chat.thinking import without_thinking
from rubricjudge.model.criterion import in_full
from rubricjudge.model.errors import InputError
from rubricjudge.model.fence import fence
from rubricjudge.model.hashing import cache_key
from rubricjudge.model.usage import Usage

MOST_CASES = 8
_MOST_NOTES = 4
# In characters.
_LONGEST_NOTE = 600
_LONGEST_RESPONSE = 1200
_LONGEST_REASON = 400
_MOST_COMMENTS = 3


class Notes(BaseModel):
    model_config = ConfigDict(extra="forbid")

    notes: Annotated[list[str], Field(max_length=_MOST_NOTES)]


def writer_for(judge: JudgeConfig, given: Judge | str | None) -> JudgeConfig:
    """By default the judge's own model, or a panel's first. A name is sought on the same server."""
    own = next(judge.leaves())
    if given is None:
        return own
    if isinstance(given, Judge):
        config = given.config
    elif not isinstance(given, str):
        raise InputError(f"notes_model should be a Judge or a model's name, not {brief(given)}")
    elif given == own.model:
        config = own
    elif own.kind == "chat" and (
        own.base_url or provider_of(given) == provider_of(own.model or "")
    ):
        config = replace(own, model=given, reasoning_effort=None).with_options(price=None)
    else:  # The judge's key is for another provider.
        config = JudgeConfig(given).resolved()
    if config.kind not in ("chat", "function"):
        raise InputError("notes are written by one chat model; name one with --notes-model")
    return config


class NotesWriter:
    """Its calls come out of the judge's budget, or else its own. Notes go in the judge's cache."""

    def __init__(self, config: JudgeConfig, grading: Grading) -> None:
        self.endpoint = config.endpoint()
        self._grading = grading
        self._client = Client(self.endpoint, grading.budget or budget_of(config.options.max_cost))
        self._cache = open_cache(next(grading.config.leaves()).cache)

    def write(self, pairs: Sequence[Labelled], notes: Sequence[str] = ()) -> tuple[str, ...]:
        """Notes in place of `notes`, which the pairs' verdicts were given with.

        Raises `CallFailed`, or `RunStopped` if no other call could succeed either.
        """
        messages = _messages(pairs, notes, self._grading.config.options.show_prompt)
        try:
            with self._grading.watch(1, "sets of notes", self._grading.state):
                [(_, written)] = blocking(as_finished([messages], self._cached, 1))
        except CallFailed:
            self._grading.validate_running()
            raise
        return written

    async def _cached(self, messages: list[Message]) -> tuple[str, ...]:
        state = self._grading.state
        key = cache_key("notes", endpoint_settings(self.endpoint), messages)
        if entry := self._cache and self._cache.get(key, state):
            state.record_cache_hit(Usage(cost=entry["cost"]))
            return tuple(entry["notes"])
        answer = await self._client.ask(Request(messages, Notes), _read, state, key)
        if self._cache:
            entry = {"notes": answer.value, "cost": answer.usage.cost}
            self._cache.put(key, entry, self.endpoint.model, state)
        return answer.value


def _messages(pairs: Sequence[Labelled], notes: Sequence[str], show_prompt: bool) -> list[Message]:
    criterion = pairs[0].criterion
    values = {
        "most": _MOST_NOTES,
        "criterion": fence("rated_criterion", in_full(criterion)),
        "verdicts": json.dumps(list(criterion.scale), ensure_ascii=False),
        "notes": fence("notes", "\n".join(notes)) if notes else "",
        "cases": [_case(pair, show_prompt) for pair in most_telling(pairs)[:MOST_CASES]],
    }
    parts = bundled_prompt("notes.txt").split("=== user ===\n")
    forms = (Template(part, undefined=StrictUndefined, trim_blocks=True) for part in parts)
    roles = zip(("system", "user"), forms, strict=True)
    return [{"role": role, "content": form.render(values)} for role, form in roles]


def _case(pair: Labelled, show_prompt: bool) -> str:
    verdict, prompt = pair.verdict, end_of_prompt(pair.task) if show_prompt else None
    majority = sum((value == 1) == pair.is_met for value in pair.values)
    count = f" ({majority} of {len(pair.values)})" if len(pair.values) > 1 else ""
    comments = pair.comments[:_MOST_COMMENTS]
    lines = [
        prompt and fence("case_prompt", prompt),
        fence("case_response", abridged(pair.task.final_answer, _LONGEST_RESPONSE)),
        "The work also has files, which aren't shown." if pair.task.files else None,
        f"The model said: {verdict.level or verdict.status}",
        verdict.reason and fence("model_reason", abridged(verdict.reason, _LONGEST_REASON)),
        f"The people said: {raters_verdict(pair)}{count}",
        *(fence("comment", abridged(comment, _LONGEST_REASON)) for comment in comments),
    ]
    return "\n".join(filter(None, lines))


def _read(reply: str) -> tuple[str, ...]:
    text, given = without_thinking(reply), None
    with suppress(ValueError, RecursionError):
        given = json.loads(text[text.index("{") : text.rindex("}") + 1], strict=False).get("notes")
    if not (isinstance(given, list) and all(isinstance(note, str) for note in given)):
        raise Unreadable('it should be one JSON object, whose "notes" is a list of strings')
    notes = tuple(dict.fromkeys(filter(None, (" ".join(note.split()) for note in given))))
    if not 0 < len(notes) <= _MOST_NOTES or max(map(len, notes)) > _LONGEST_NOTE:
        raise Unreadable(f"give 1 to {_MOST_NOTES} notes, each of one or two sentences")
    return notes
