"""What the agent is told after a failed attempt."""

import re
from collections.abc import Sequence
from typing import Literal

from rubricjudge.backends.cache import open_cache
from rubricjudge.backends.calls import Request, Unreadable
from rubricjudge.backends.client import Client
from rubricjudge.backends.loop import submit
from rubricjudge.judging.endpoint import endpoint_settings
from rubricjudge.judging.prompting.template import bundled_prompt
from rubricjudge.model.chat.thinking import without_thinking
from rubricjudge.model.criterion import in_full
from rubricjudge.model.fence import fence
from rubricjudge.model.grade import Grade, applicable
from rubricjudge.model.hashing import cache_key
from rubricjudge.model.usage import NOTHING, Usage
from rubricjudge.scoring.rules import Judged, satisfied
from rubricjudge.sequences.engine import Episode, Run, Step

Feedback = Literal["pass-fail", "diagnosis", "criteria"]

FAILED = "Your attempt did not pass."
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_QUOTED = re.compile(r"(?<!\w)[\"'`“]([^\"'`”\n]+)[\"'`”](?!\w)")


class Coach:
    """Writes feedback. A diagnosis comes from the judge's first model that can write."""

    def __init__(self, run: Run, kind: Feedback) -> None:
        self._run, self._kind = run, kind
        writers = (leaf for leaf in run.config.leaves() if leaf.kind != "embedded")
        self._writer = next(writers, None) if kind == "diagnosis" else None
        if self._writer:
            self._client = Client(self._writer.endpoint(), run.budget)
            self._cache = open_cache(self._writer.cache)

    def feedback(self, episode: Episode, step: Step, grade: Grade) -> tuple[str, Usage]:
        """Raises `CallFailed` if the model can't be asked. A resumed run gets the same words."""

        def written() -> dict[str, object]:
            text, usage = self._write(step, grade)
            return {"feedback": text, "usage": usage.model_dump()}

        attempt = (step.name, step.history, step.answer, step.error, step.snapshot)
        note = episode.once([self._run.judge_key, *attempt], written)
        return note["feedback"], Usage(**note["usage"])

    def _write(self, step: Step, grade: Grade) -> tuple[str, Usage]:
        if self._kind == "pass-fail":
            return FAILED, NOTHING
        if step.error:
            return f"Your attempt did not finish: {step.error}", NOTHING
        if grade.task.is_empty:
            return f"{FAILED} The answer was empty.", NOTHING
        judged = zip(grade.task.rubric, grade.verdicts, strict=True)
        failed = [pair for pair in judged if satisfied(*pair) is False]
        if self._kind == "criteria":
            return "\n".join([FAILED, *(f"- {_in_full(pair)}" for pair in failed)]), NOTHING
        counted = f"{FAILED} {_counted(failed, len(applicable(grade)))}"
        diagnosis, usage = self._diagnosis(step, grade, failed)
        if not diagnosis or leaks(diagnosis, failed, f"{step.prompt}\n{grade.task.final_answer}"):
            return counted, usage
        return f"{counted}\n{diagnosis}", usage

    def _diagnosis(self, step: Step, grade: Grade, failed: Sequence[Judged]) -> tuple[str, Usage]:
        if self._writer is None:
            return "", NOTHING
        shown = [fence("request", step.prompt), fence("attempt", grade.task.final_answer)]
        shown += [fence("finding", _in_full(pair)) for pair in failed]
        messages = [
            {"role": "system", "content": bundled_prompt("ladder_diagnosis.txt").strip()},
            {"role": "user", "content": "\n\n".join(shown)},
        ]
        endpoint, run_state = self._writer.endpoint(), self._run.judge_state
        key = cache_key("diagnosis", endpoint_settings(endpoint), messages)
        entry = self._cache.get(key, run_state) if self._cache else None
        if entry:
            run_state.record_cache_hit(Usage(**entry["usage"]))
        else:
            answer = submit(self._client.ask(Request(messages), _read, run_state, key)).result()
            entry = {"diagnosis": answer.value, "usage": answer.usage.model_dump()}
            if self._cache:
                self._cache.put(key, entry, endpoint.model, run_state)
        # A small model may hand back the prompt's own example, which would mislead the agent.
        is_example = entry["diagnosis"].strip('". ') in messages[0]["content"]
        return "" if is_example else entry["diagnosis"], Usage(**entry["usage"])


def leaks(diagnosis: str, failed: Sequence[Judged], known: str) -> bool:
    """Whether it repeats a criterion, or a number or quotation that the agent doesn't know.

    The model is told to leave these out. This catches the plainest lapses, not paraphrases.
    """
    said, known = diagnosis.casefold(), known.casefold()
    findings = "\n".join(map(_in_full, failed)).casefold()
    if (_numbers(findings) - _numbers(known)) & _numbers(said):
        return True
    texts = [text.casefold().strip(". \n") for pair in failed for text in _wordings(pair)]
    phrases = [*texts, *(quoted for text in texts for quoted in _QUOTED.findall(text))]
    return any(_has(said, phrase) and not _has(known, phrase) for phrase in phrases)


def _wordings(judged: Judged) -> list[str]:
    """What gives a criterion away. A check's reason names its pattern."""
    criterion, verdict = judged
    reason = verdict.reason if criterion.check else None
    return list(filter(None, [criterion.text, criterion.description, reason]))


def _numbers(text: str) -> set[float | str]:
    """By value, so that 1,200.50 is 1200.5."""
    found = (number.replace(",", "") for number in _NUMBER.findall(text))
    return {float(number) if number.count(".") < 2 else number for number in found}


def _has(text: str, phrase: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(phrase)}(?!\w)", text))


def _read(reply: str) -> str:
    if not (text := without_thinking(reply).strip()):
        raise Unreadable("the reply was empty")
    return text


def _in_full(judged: Judged) -> str:
    criterion, verdict = judged
    label = "Should not have happened" if criterion.weight < 0 else "Not met"
    details = in_full(criterion).removeprefix(criterion.text).splitlines()[1:]
    details += [f"Applies when: {criterion.when}"] if criterion.when else []
    details += [f"Why: {verdict.reason}"] if verdict.reason else []
    return "\n  ".join([f"{label}: {criterion.text}", *details])


def _counted(failed: Sequence[Judged], total: int) -> str:
    tags = dict.fromkeys(tag for criterion, _ in failed for tag in criterion.tags)
    about = f" (about: {', '.join(tags)})" if tags else ""
    return f"Checks failed: {len(failed)} of {total}{about}."
