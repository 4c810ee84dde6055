"""Read verdicts out of a model's reply, or refuse it. Nothing has a default."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model

from rubricjudge.backends.calls import Unreadable
from rubricjudge.judging.prompting.reading.answers import Found, find_answers
from rubricjudge.judging.prompting.reading.judged import Judged
from rubricjudge.judging.prompting.reading.names import (
    Fields,
    Ids,
    label_of,
    plain_keys,
    reason_in,
    yes_or_no,
)
from rubricjudge.judging.prompting.reading.prose import Chosen, disputed
from rubricjudge.judging.prompting.reading.quotes import find_quotes as find_quotes
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.verdict import Verdict

DISAGREES = "the reply gives different verdicts on one criterion; give exactly one"
_ASKED_KEYS = frozenset(("id", "reason", "evidence", "verdict"))
_KEY_TWICE = "the reply gives one key twice, with different values"
_NO_ENTRY = "no entry has a verdict and the id of a criterion that was asked"


@lru_cache(maxsize=256)
def reply_schema(labels: tuple[str, ...], many: bool) -> type[BaseModel]:
    """The reply's shape. It names no criterion, so it is the same in all of a task's calls."""
    fields: dict[str, Any] = {
        **({"id": str} if many else {}),
        "reason": str,
        # Without a limit, small models quote in a loop until they run out of tokens.
        "evidence": Annotated[list[str], Field(max_length=3)],
        "verdict": Literal[labels],
    }
    one = _closed_model("Verdict", fields)
    return _closed_model("Verdicts", {"verdicts": list[one]}) if many else one  # type: ignore[valid-type]


def _closed_model(name: str, fields: Mapping[str, Any]) -> type[BaseModel]:
    required: dict[str, Any] = {key: (kind, ...) for key, kind in fields.items()}
    return create_model(name, __config__=ConfigDict(extra="forbid"), **required)


def read_one(
    reply: str, criterion: Criterion, response: str, context: Sequence[str] = ()
) -> Verdict:
    judged = Judged(response, *context)
    found = find_answers(reply, ("verdict",), judged)
    answers = found.with_plain_keys()
    label = agreed_label(answers, criterion)
    validate_undisputed(found, {"": (criterion, label)}, judged)
    return verdict_of(criterion, label, answers[0], response, context)


def read_many(
    reply: str, criteria: Sequence[Criterion], response: str, context: Sequence[str] = ()
) -> list[Verdict]:
    """The sound verdicts, matched by id. At least one; the caller asks again for the rest."""
    judged, ids = Judged(response, *context), Ids(criteria)
    found = find_answers(reply, ("verdicts", "verdict"), judged, ids)
    entries = _by_id(found.answers, criteria, ids)
    # Numbered from another start, every verdict would go to its neighbour.
    if None in entries and any(criterion.id not in entries for criterion in criteria):
        asked = _listed(criterion.id for criterion in criteria)
        raise Unreadable(f"the reply has an id that wasn't asked; the ids are exactly {asked}")
    echoes = _by_id(found.echoes, criteria, ids)
    chosen, problem = {}, _NO_ENTRY
    for criterion in (criterion for criterion in criteria if criterion.id in entries):
        try:
            answers = entries[criterion.id] + echoes.get(criterion.id, [])
            chosen[criterion.id] = criterion, agreed_label(answers, criterion)
        except Unreadable as error:
            problem = str(error)
    for name in disputed(found, chosen, judged):
        del chosen[name]
        problem = DISAGREES
    if not chosen:
        raise Unreadable(problem)
    return [verdict_of(*chosen[name], entries[name][0], response, context) for name in chosen]


def _by_id(
    answers: Sequence[Fields], criteria: Sequence[Criterion], ids: Ids
) -> dict[str | None, list[Fields]]:
    """Each criterion's entries. Those whose id wasn't asked are under None."""
    entries: dict[str | None, list[Fields]] = {}
    for entry in (entry for answer in answers for entry in _entries(answer, ids)):
        if "id" in entry:
            entries.setdefault(ids.find(entry["id"]), []).append(entry)
        elif len(criteria) == 1:
            entries.setdefault(criteria[0].id, []).append(entry)
    return entries


def _entries(answer: Fields, ids: Ids) -> Iterator[Fields]:
    """An answer's entries, whether it lists them, is one, or is keyed by id."""
    listed = plain_keys(answer).get("verdicts", answer)
    if isinstance(listed, tuple):
        raise Unreadable(_KEY_TWICE)
    for item in listed if isinstance(listed, list) else [listed]:
        if not isinstance(item, dict):
            continue
        fields = plain_keys(item)
        if "id" in fields or ("verdict" in fields and not any(map(ids.find, item))):
            yield fields
        else:
            yield from (_filed_under(*pair, ids) for pair in item.items() if ids.is_entry(*pair))


def _filed_under(key: str, value: object, ids: Ids) -> Fields:
    entry = {"id": key, **(plain_keys(value) if isinstance(value, dict) else {"verdict": value})}
    # Under one criterion's id and with another's inside, it belongs to neither.
    return entry if ids.find(key) in (None, ids.find(entry["id"])) else {**entry, "id": None}


def agreed_label(answers: Sequence[Fields], criterion: Criterion) -> str:
    """The label that all the answers give. Their keys are plain."""
    label = label_of(answers[0].get("verdict"), criterion)
    for other in answers[1:]:
        if label_of(other.get("verdict"), criterion) != label:
            raise Unreadable(DISAGREES)
    if any(other not in (None, label) for other in _other_labels(answers[0], criterion)):
        raise Unreadable(DISAGREES)
    if label is None and isinstance(answers[0].get("verdict"), tuple):
        raise Unreadable(_KEY_TWICE)
    if label is None:
        raise Unreadable(f"the verdict should be exactly one of {_listed(criterion.scale)}")
    return label


def _other_labels(answer: Fields, criterion: Criterion) -> Iterator[str | None]:
    """What keys that we didn't ask for say, such as `updated_verdict` or `criteria_met`."""
    for key in answer.keys() - _ASKED_KEYS:
        value = answer[key]
        if isinstance(value, dict):
            yield label_of(value.get("verdict"), criterion)
        elif key in ("met", "ismet", "criteria_met") and not criterion.levels:
            yield yes_or_no(value)
        elif key.endswith("verdict") and "overall" not in key:
            yield label_of(value, criterion)


def validate_undisputed(found: Found, chosen: Mapping[str, Chosen], judged: Judged) -> None:
    if disputed(found, chosen, judged):
        raise Unreadable(DISAGREES)


def verdict_of(
    criterion: Criterion, label: str, answer: Fields, response: str, context: Sequence[str] = ()
) -> Verdict:
    given = answer.get("evidence")
    quotes = given if isinstance(given, list) else [given]
    return Verdict.of_value(
        criterion.id,
        criterion.scale[label],
        level=label if criterion.levels else None,
        reason=reason_in(answer),
        evidence=find_quotes(quotes, response, context) if given else [],
    )


def _listed(names: Iterable[str]) -> str:
    return ", ".join(json.dumps(name, ensure_ascii=False) for name in names)
