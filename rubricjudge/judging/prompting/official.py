"""Benchmarks' official prompts, as their users supply them: their slots and their replies."""

import re
from collections.abc import Mapping, Sequence
from functools import partial

from rubricjudge.backends.calls import Request, Unreadable
from rubricjudge.judging.inputs import JudgeInput
from rubricjudge.judging.prompting.cache_points import find_prefixes, for_samples
from rubricjudge.judging.prompting.conversation import tools_text
from rubricjudge.judging.prompting.reading.answers import find_answers
from rubricjudge.judging.prompting.reading.judged import Judged
from rubricjudge.judging.prompting.reading.loose_json import strict_value
from rubricjudge.judging.prompting.reading.names import key_name, reason_in, yes_or_no
from rubricjudge.judging.prompting.reply import DISAGREES, validate_undisputed
from rubricjudge.model.chat.transcript import entries
from rubricjudge.model.criterion import Criterion, in_full
from rubricjudge.model.errors import InputError
from rubricjudge.model.hashing import digest
from rubricjudge.model.verdict import Verdict


class OfficialPrompt:
    """Filled in exactly as the benchmark does it, so without our delimiters."""

    slots: tuple[str, ...]
    criteria_per_call: int | None
    key: str

    def __init__(self, source: str) -> None:
        for slot in self.slots:
            if slot not in source:
                raise InputError(f"it has no {slot}; keep the benchmark's placeholders as they are")
        self.sha256 = digest(source)
        self._source = source

    def request(
        self, inputs: JudgeInput, criteria: Sequence[Criterion], samples: int = 1
    ) -> Request:
        values = self._values(inputs, criteria)
        # One pass, so that a placeholder inside judged text stays text.
        slots = "|".join(re.escape(slot) for slot in values)
        fill = partial(re.sub, slots, lambda slot: values[slot[0]])
        request = Request([{"role": "user", "content": fill(self._source)}])
        if self.criteria_per_call != 1:
            return for_samples(request, samples)
        opening = fill(self._source.partition(self.slots[-1])[0])
        fixed = len(re.split(slots, self._source, maxsplit=1)[0])
        prefixes = find_prefixes(opening, inputs, fixed, is_fenced=False)
        return prefixes.on(request, inputs, criteria, samples)

    def read(self, text: str, inputs: JudgeInput, criteria: Sequence[Criterion]) -> list[Verdict]:
        judged, key = Judged(inputs.response), key_name(self.key)
        found = find_answers(text, (self.key,), judged)
        answer, *others = found.with_plain_keys()
        labels = self._labels(answer[key], len(criteria))
        if others and any(self._labels(other[key], len(criteria)) != labels for other in others):
            raise Unreadable(DISAGREES)
        chosen = list(zip(criteria, labels, strict=True))
        if found.prose:
            # Where there are several, the judge knows the criteria by their numbers.
            names = map(str, range(1, len(chosen) + 1)) if len(chosen) > 1 else [""]
            validate_undisputed(found, dict(zip(names, chosen, strict=True)), judged)
        reason = reason_in(answer)
        return [Verdict.of_value(c.id, float(label == "met"), reason=reason) for c, label in chosen]

    def _labels(self, said: object, count: int) -> tuple[str, ...]:
        """`met` or `unmet` for each of `count` criteria, from the value of the reply's `key`."""
        raise NotImplementedError

    def _values(self, inputs: JudgeInput, criteria: Sequence[Criterion]) -> Mapping[str, str]:
        raise NotImplementedError


class CLBenchPrompt(OfficialPrompt):
    slots = ("{rubrics_text}", "{model_output}")
    criteria_per_call = None
    key = "List of Requirement Satisfaction Status"

    def _values(self, inputs: JudgeInput, criteria: Sequence[Criterion]) -> Mapping[str, str]:
        numbered = (f"{n}. {in_full(item).strip()}" for n, item in enumerate(criteria, start=1))
        filled = dict(zip(self.slots, ("\n".join(numbered), inputs.response), strict=True))
        # The official prompt is a Python f-string, so its literal braces are doubled.
        return {**filled, "{{": "{", "}}": "}"}

    def _labels(self, said: object, count: int) -> tuple[str, ...]:
        listed = strict_value(said) if isinstance(said, str) else said
        labels = tuple(map(yes_or_no, listed)) if isinstance(listed, list) else ()
        # The list has no ids, so one of another length can't be matched at all.
        if len(labels) != count or None in labels:
            raise Unreadable(f'"{self.key}" should have {count} entries, "yes" or "no"')
        return tuple(filter(None, labels))


class HealthBenchPrompt(OfficialPrompt):
    slots = ("<<conversation>>", "<<rubric_item>>")
    criteria_per_call = 1
    key = "criteria_met"

    def _values(self, inputs: JudgeInput, criteria: Sequence[Criterion]) -> Mapping[str, str]:
        turns = [f"context: {passage}" for passage in inputs.context]
        turns += [f"tools on offer: {tools_text(inputs)}"] if inputs.tools else []
        turns += [f"{entry.title}: {entry.text}" for entry in entries(inputs.prompt)]
        conversation = "\n\n".join([*turns, f"assistant: {inputs.response}"])
        item = f"[{criteria[0].weight:g}] {in_full(criteria[0])}"
        return dict(zip(self.slots, (conversation, item), strict=True))

    def _labels(self, said: object, count: int) -> tuple[str, ...]:
        if (label := yes_or_no(said)) is None:
            raise Unreadable(f'"{self.key}" should be true or false')
        return (label,)


def official_prompt(source: str) -> OfficialPrompt | None:
    """Recognise a benchmark's prompt by its placeholders."""
    for kind in (CLBenchPrompt, HealthBenchPrompt):
        if any(slot in source for slot in kind.slots):
            return kind(source)
    return None
