"""A criterion's notes, written by a model from raters' comments and the judge's mistakes."""

import json
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from rubricjudge.audit.alignment.folds import Labelled
from rubricjudge.audit.alignment.teaching.cases import (
    end_of_prompt,
    most_telling,
    raters_verdict,
)
from rubricjudge.audit.wording import abridged
from rubricjudge.backends.calls import Unreadable
from rubricjudge.model.criterion import in_full
from rubricjudge.model.fence import fence
from rubricjudge.runs.writer import Ask, Writer, from_prompt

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


def write_notes(
    writer: Writer, pairs: Sequence[Labelled], show_prompt: bool, notes: Sequence[str] = ()
) -> tuple[str, ...]:
    """Notes in place of `notes`, which the pairs' verdicts were given with.

    Raises `CallFailed`, or `RunStopped` if no other call could succeed either.
    """
    criterion = pairs[0].criterion
    messages = from_prompt(
        "notes.txt",
        most=_MOST_NOTES,
        criterion=fence("rated_criterion", in_full(criterion)),
        verdicts=json.dumps(list(criterion.scale), ensure_ascii=False),
        notes=fence("notes", "\n".join(notes)) if notes else "",
        cases=[_case(pair, show_prompt) for pair in most_telling(pairs)[:MOST_CASES]],
    )
    return writer.write(Ask(messages, Notes, _read), "sets of notes")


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


def _read(reply: dict[str, Any]) -> tuple[str, ...]:
    given = reply.get("notes")
    if not (isinstance(given, list) and all(isinstance(note, str) for note in given)):
        raise Unreadable('it should be one JSON object, whose "notes" is a list of strings')
    notes = tuple(dict.fromkeys(filter(None, (" ".join(note.split()) for note in given))))
    if not 0 < len(notes) <= _MOST_NOTES or max(map(len, notes)) > _LONGEST_NOTE:
        raise Unreadable(f"give 1 to {_MOST_NOTES} notes, each of one or two sentences")
    return notes
