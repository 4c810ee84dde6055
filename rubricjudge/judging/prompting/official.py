"""Benchmarks' official prompts, as their users supply them: their slots and their replies."""

import re
from collections.abc import Mapping, Sequence
from functools import partial

from rubricjudge.backends.calls import Request, Unreadable
from rubricjudge.judging.inputs import JudgeInput
from rubricjudge.judging.prompting.cache_points import find_prefixes
from rubricjudge.judging.prompting.conversation import tools_text
from rubricjudge.judging.prompting.reply import agreed, objects_with, spelled, text_or_none
from rubricjudge.model.chat.transcript import entries
from rubricjudge.model.criterion import Criterion, in_full
from rubricjudge.model.errors import InputError
from rubricjudge.model.hashing import digest
from rubricjudge.model.verdict import Verdict

_STATUS_LIST = "List of Requirement Satisfaction Status"


class OfficialPrompt:
    """Filled in exactly as the benchmark does it, so without our delimiters."""

    slots: tuple[str, ...]
    criteria_per_call: int | None

    def __init__(self, source: str) -> None:
        for slot in self.slots:
            if slot not in source:
                raise InputError(f"it has no {slot}; keep the benchmark's placeholders as they are")
        self.sha256 = digest(source)
        self._source = source

    def request(self, inputs: JudgeInput, criteria: Sequence[Criterion]) -> Request:
        values = self._values(inputs, criteria)
        # One pass, so that a placeholder inside judged text stays text.
        slots = "|".join(re.escape(slot) for slot in values)
        fill = partial(re.sub, slots, lambda slot: values[slot[0]])
        request = Request([{"role": "user", "content": fill(self._source)}])
        if self.criteria_per_call != 1:
            return request
        opening = fill(self._source.partition(self.slots[-1])[0])
        return find_prefixes(opening, inputs).on(request, inputs, len(criteria))

    def read(self, text: str, inputs: JudgeInput, criteria: Sequence[Criterion]) -> list[Verdict]:
        raise NotImplementedError

    def _values(self, inputs: JudgeInput, criteria: Sequence[Criterion]) -> Mapping[str, str]:
        raise NotImplementedError


class CLBenchPrompt(OfficialPrompt):
    slots = ("{rubrics_text}", "{model_output}")
    criteria_per_call = None

    def _values(self, inputs: JudgeInput, criteria: Sequence[Criterion]) -> Mapping[str, str]:
        numbered = (f"{n}. {in_full(item).strip()}" for n, item in enumerate(criteria, start=1))
        filled = dict(zip(self.slots, ("\n".join(numbered), inputs.response), strict=True))
        # The official prompt is a Python f-string, so its literal braces are doubled.
        return {**filled, "{{": "{", "}}": "}"}

    def read(self, text: str, inputs: JudgeInput, criteria: Sequence[Criterion]) -> list[Verdict]:
        answers = objects_with(_STATUS_LIST, text, inputs.response)
        readings = [self._verdicts(answer, criteria) for answer in answers]
        return [agreed(verdicts) for verdicts in zip(*readings, strict=True)]

    def _verdicts(self, answer: Mapping[str, object], asked: Sequence[Criterion]) -> list[Verdict]:
        listed = answer[_STATUS_LIST]
        said = [spelled(s).strip().lower() for s in listed] if isinstance(listed, list) else []
        # The list has no ids, so one of another length can't be matched at all.
        if len(said) != len(asked) or not set(said) <= {"yes", "no"}:
            raise Unreadable(f'"{_STATUS_LIST}" should have {len(asked)} entries, "yes" or "no"')
        reason = text_or_none(answer.get("Grading Rationale"))
        return [
            Verdict.of_value(criterion.id, float(status == "yes"), reason=reason)
            for criterion, status in zip(asked, said, strict=True)
        ]


class HealthBenchPrompt(OfficialPrompt):
    slots = ("<<conversation>>", "<<rubric_item>>")
    criteria_per_call = 1

    def _values(self, inputs: JudgeInput, criteria: Sequence[Criterion]) -> Mapping[str, str]:
        turns = [f"context: {passage}" for passage in inputs.context]
        turns += [f"tools on offer: {tools_text(inputs)}"] if inputs.tools else []
        turns += [f"{entry.title}: {entry.text}" for entry in entries(inputs.prompt)]
        conversation = "\n\n".join([*turns, f"assistant: {inputs.response}"])
        item = f"[{criteria[0].weight:g}] {in_full(criteria[0])}"
        return dict(zip(self.slots, (conversation, item), strict=True))

    def read(self, text: str, inputs: JudgeInput, criteria: Sequence[Criterion]) -> list[Verdict]:
        answers = objects_with("criteria_met", text, inputs.response)
        return [agreed([self._verdict(answer, criteria[0]) for answer in answers])]

    def _verdict(self, answer: Mapping[str, object], criterion: Criterion) -> Verdict:
        met = answer["criteria_met"]
        if not isinstance(met, bool):
            raise Unreadable('"criteria_met" should be true or false')
        reason = text_or_none(answer.get("explanation"))
        return Verdict.of_value(criterion.id, float(met), reason=reason)


def official_prompt(source: str) -> OfficialPrompt | None:
    """Recognise a benchmark's prompt by its placeholders."""
    for kind in (CLBenchPrompt, HealthBenchPrompt):
        if any(slot in source for slot in kind.slots):
            return kind(source)
    return None
