"""From a grade back to the cache's entries, for each verdict whose key and content are certain."""

import re
from collections.abc import Iterator
from math import isclose

from rubricjudge.backends.local.precision import beside_an_answer
from rubricjudge.formats.grades import format_of
from rubricjudge.judging.evaluators.keys import input_key, verdict_key
from rubricjudge.judging.grader import origin_of
from rubricjudge.judging.inputs import Origin
from rubricjudge.judging.prompting.conversation import is_only_text
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.grade import Grade
from rubricjudge.model.task import Task
from rubricjudge.model.usage import NOTHING
from rubricjudge.model.verdict import Evidence, Verdict
from rubricjudge.runs.caches.entries import Entry
from rubricjudge.runs.show.votes import Asked, Vote, questions_in, votes_on
from rubricjudge.scoring.rules import rescore
from rubricjudge.scoring.votes import count_votes

_EXPORT = "`cache export` has them"
NO_CALL = "needed no call (decided by code, skipped, not applicable, or with no answer to judge)"
UNKNOWN = "errors, which a cache never holds"
NO_JUDGE = "the grade doesn't record all of its judge's settings"
FILES = f"on files, whose contents a grade doesn't hold; {_EXPORT}"
EXAMPLES = f"given with the option examples, whose text a grade doesn't hold; {_EXPORT}"
CALIBRATED = f"calibrated, and a grade doesn't hold what the model said; {_EXPORT}"
OTHER_VIEW = (
    f"have thinking or tool calls that an earlier release may have shown differently; {_EXPORT}"
)
EDITED = "the grade was edited: its quotes, levels, votes or score don't fit; grade it again"

_PLAIN_TRACE = re.compile(r"\A\s*<think>.*?</think>\s*", re.DOTALL | re.IGNORECASE)
_THINKING_TAG = re.compile("</?think", re.IGNORECASE)


def entries_in(grade: Grade) -> Iterator[Entry | str]:
    """For each model's verdict in the grade, its entry or why it has none."""
    origin, questions = origin_of(grade.task, grade.judge), questions_in(grade)
    yield from (NO_CALL for asked in questions if asked.why_no_call)
    doubt = _why_no_key(grade, origin) or (None if _is_intact(grade, questions) else EDITED)
    # A grade has only its total, so that goes with one verdict, and sums count it once.
    usage = grade.usage
    for asked, vote in votes_on(questions, grade.judge):
        if why := _why_not_as_given(vote) or doubt:
            yield why
            continue
        of_input = input_key(vote.settings, vote.sample, origin.inputs)
        key = verdict_key(vote.settings, of_input, asked.criterion)
        verdict = _as_cached(asked, vote, grade.task).model_dump()
        stored = {"key": key, "verdict": verdict, "usage": usage, **beside_an_answer(vote.settings)}
        yield Entry.of(vote.settings["model"], stored)
        usage = NOTHING


def _why_not_as_given(vote: Vote) -> str | None:
    if vote.verdict.value is None:
        return UNKNOWN
    if not {"model", "prompt_sha256"} <= vote.settings.keys():
        return NO_JUDGE
    return CALIBRATED if vote.fits else None


def _why_no_key(grade: Grade, origin: Origin) -> str | None:
    if origin.files or origin.examples:
        return FILES if origin.files else EXAMPLES
    is_certain = format_of(grade) > 1 or _was_always_shown_alike(grade, origin)
    return None if is_certain else OTHER_VIEW


def _was_always_shown_alike(grade: Grade, origin: Origin) -> bool:
    """Format 1 doesn't say which release wrote it, and they differ on thinking and tool calls."""
    answer = _PLAIN_TRACE.sub("", grade.task.response or "")
    is_cut_alike = answer == grade.task.final_answer and not _THINKING_TAG.search(answer)
    return is_cut_alike and is_only_text(origin.inputs)


def _as_cached(asked: Asked, vote: Vote, task: Task) -> Verdict:
    """Without what was added on the way to the grade.

    A grade's own quotes are placed in the whole response, and its votes' in the final answer.
    """
    trace = len(task.response or "") - len(task.final_answer) if vote.verdict is asked.answer else 0
    evidence = [
        each.model_copy(update={"start": each.start - trace, "end": each.end - trace})
        if each.passage is None
        else each
        for each in vote.verdict.evidence
    ]
    return vote.verdict.model_copy(update={"evidence": evidence, "judge": None, "condition": None})


def _is_intact(grade: Grade, questions: list[Asked]) -> bool:
    """Whether all that the grade says twice agrees. It has no checksum to show other edits."""
    again, task = rescore(grade), grade.task
    ends = zip(grade.bounds, again.bounds, strict=True)
    votes = votes_on(questions, grade.judge)
    return (
        grade.passed == again.passed
        and all(isclose(stored, due, abs_tol=1e-9) for stored, due in ends)
        and all(
            _fits(_as_cached(asked, vote, task), asked.criterion, task) for asked, vote in votes
        )
        and all(_follows_from_its_votes(asked, grade) for asked in questions)
    )


def _fits(verdict: Verdict, criterion: Criterion, task: Task) -> bool:
    if verdict.value is None:
        return True
    level = verdict.level if criterion.levels else verdict.status
    is_on_the_scale = criterion.scale.get(level or "") == verdict.value
    return is_on_the_scale and all(_is_in_place(quote, task) for quote in verdict.evidence)


def _is_in_place(quote: Evidence, task: Task) -> bool:
    passages = dict(enumerate(task.context))
    text = task.final_answer if quote.passage is None else passages.get(quote.passage, "")
    return quote.start >= 0 and text[quote.start : quote.end] == quote.quote


def _follows_from_its_votes(asked: Asked, grade: Grade) -> bool:
    votes, rule = asked.answer.votes, grade.judge.get("vote")
    if not (votes and rule) or "fit" in grade.judge:
        return True
    return count_votes(asked.criterion, votes, rule).value == asked.answer.value
