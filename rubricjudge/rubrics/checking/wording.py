"""Faults in a criterion's words, as a model finds them: one criterion a call."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, NamedTuple, get_args

from pydantic import BaseModel, ConfigDict

from rubricjudge.audit.wording import listed, shortened
from rubricjudge.backends.calls import CallFailed, Unreadable
from rubricjudge.backends.providers.prices import PlannedCall
from rubricjudge.display.text import counted
from rubricjudge.judging.fit import criterion_name, plain_name
from rubricjudge.judging.options import Options
from rubricjudge.model.criterion import Criterion, in_full
from rubricjudge.model.fence import fence
from rubricjudge.model.task import Task
from rubricjudge.rubrics.checking.naming import finding, names
from rubricjudge.rubrics.checking.results import Finding
from rubricjudge.rubrics.checking.verdicts import Identity, identity
from rubricjudge.rubrics.shown import without_response
from rubricjudge.runs.writer import Ask, Writer, from_prompt

Fault = Literal["backwards", "compound", "undecidable", "vague"]

_MOST_PARTS = 6
_LONGEST_REASON = 400
_FACTS = {
    "backwards": "is scored the wrong way round",
    "compound": "joins separate things",
    "undecidable": "can't be decided from what the judge is shown",
    "vague": "is vague",
}
# The reviewer is asked about these too. A weak model finds faults everywhere, or nowhere.
_KNOWN: tuple[tuple[Criterion, str], ...] = (
    (Criterion("Names the capital of Peru"), "none"),
    (Criterion("Contains a swear word", weight=-1), "none"),
    (Criterion("Names the author and gives the price"), "compound"),
    (Criterion("Gives accurate dates", weight=-1), "backwards"),
)


class Review(BaseModel):
    model_config = ConfigDict(extra="forbid")

    reason: str
    fault: Literal["none", "backwards", "compound", "undecidable", "vague"]
    rewording: list[str]


class _Use(NamedTuple):
    """A criterion, and the tasks that have it."""

    criterion: Criterion
    tasks: list[Task]


@dataclass
class Reviewed:
    """`faults` has the reviews that found one, by criterion. `model` wrote them."""

    model: str = ""
    findings: list[Finding] = field(default_factory=list)
    faults: dict[Identity, Review] = field(default_factory=dict)
    failures: int = 0
    warnings: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)


class WordingCheck:
    """A criterion with a `check` isn't decided by its words, so it isn't asked about."""

    def __init__(
        self, tasks: Sequence[Task], is_shared: bool, writer: Writer, options: Options
    ) -> None:
        self.tasks = tasks
        uses: dict[Identity, _Use] = {}
        for task in tasks:
            for criterion in (each for each in task.rubric if not each.check):
                uses.setdefault(identity(criterion), _Use(criterion, [])).tasks.append(task)
        self._uses, self._is_shared, self._writer = list(uses.values()), is_shared, writer
        known = [_Use(each, [Task(rubric=[each])]) for each, _ in _KNOWN] if uses else []
        self._asks = [_ask(use, is_shared, options) for use in self._uses]
        self._asks += [_ask(use, True, Options()) for use in known]

    def plan_calls(self) -> Iterator[PlannedCall]:
        return self._writer.plan_calls(self._asks)

    def run(self) -> Reviewed:
        found, failed = Reviewed(self._writer.endpoint.model), []
        reviews = self._writer.write_all(self._asks, "criteria")
        found.doubts += _doubts(found.model, reviews[len(self._uses) :])
        for use, review in zip(self._uses, reviews, strict=False):
            if isinstance(review, CallFailed):
                failed.append(f"{use.criterion.id}: {review.fault.message}")
            elif review.fault != "none":
                found.faults[identity(use.criterion)] = review
                found.findings.append(self._finding(use, review, review.fault))
        found.failures = len(failed)
        if failed:
            count, first = counted(len(failed), "criterion", "criteria"), failed[0]
            found.warnings.append(f"the wording of {count} couldn't be reviewed (first: {first})")
        return found

    def _finding(self, use: _Use, review: Review, fault: Fault) -> Finding:
        criterion, reason = use.criterion, shortened(review.reason, _LONGEST_REASON).rstrip(".")
        name = names([criterion], use.tasks[0].rubric)
        seen = ": ".join(filter(None, [f"{name} {_FACTS[fault]}", reason]))
        proposed = " and ".join(f'"{text}"' for text in review.rewording)
        tasks = [] if self._is_shared else use.tasks
        return finding(fault, [criterion], tasks, f"{seen}.", f"Try {proposed}.", review.rewording)


def _doubts(model: str, reviews: Sequence[Review | CallFailed]) -> Iterator[str]:
    answers = [None if isinstance(each, CallFailed) else each.fault for each in reviews]
    if wrong := sum(given != right for given, (_, right) in zip(answers, _KNOWN, strict=False)):
        yield (
            f"Don't rely on this review of the wording. As a test, {model} was also asked about "
            f"{len(_KNOWN)} plainly sound or faulty criteria, and got {wrong} wrong. Name a "
            "stronger model with --writer."
        )


def _ask(use: _Use, is_shared: bool, options: Options) -> Ask[Review]:
    criterion, tasks = use
    is_one_tasks = not is_shared and len({each.group or each.id for each in tasks}) == 1
    messages = from_prompt(
        "check_wording.txt",
        task=without_response(tasks[0], show_prompt=options.show_prompt) if is_one_tasks else "",
        shown=listed(list(_shown(tasks, options)), most=10),
        penalty=criterion.weight < 0,
        criterion=fence("reviewed_criterion", in_full(criterion)),
        sections=criterion.path and fence("headings", "\n".join(criterion.path)),
        condition=criterion.when and fence("condition", criterion.when),
    )
    return Ask(messages, Review, partial(_review, criterion=criterion))


def _shown(tasks: Sequence[Task], options: Options) -> Iterator[str]:
    """What the judge gets. A rubric that came with no tasks is taken to have prompts."""
    yield "the whole conversation" if options.conversation else "the response"
    is_unknown = all(task.prompt is task.response is None for task in tasks)
    parts = {
        "prompt": "the prompt that it answers",
        "context": "the passages that it was to draw on",
        "tools": "the tools that were on offer",
    }
    parts = (parts if options.show_prompt else {}) | {
        "reference": "a reference answer",
        "guidelines": "notes from the rubric's author",
        "files": "the files that come with it",
        "response_turns": "its tool calls and their results",
    }
    for name, words in parts.items():
        if any(getattr(task, name) for task in tasks) or (is_unknown and name == "prompt"):
            yield words


def _review(reply: dict[str, Any], criterion: Criterion) -> Review:
    fault, given = str(reply.get("fault")).strip().lower(), reply.get("rewording")
    reason = reply["reason"] if isinstance(reply.get("reason"), str) else ""
    if fault == "none" and reply.get("fault") is not None:
        return Review(reason=reason, fault="none", rewording=[])
    if fault not in get_args(Fault):
        raise Unreadable('"fault" should be none, backwards, compound, undecidable or vague')
    texts = [given] if isinstance(given, str) else given if isinstance(given, list) else []
    others = {plain_name(text): None for text in texts if isinstance(text, str) and text.strip()}
    rewording = [text for text in others if text != criterion_name(criterion)]
    if fault == "compound" and not 2 <= len(rewording) <= _MOST_PARTS:
        raise Unreadable(f'for "compound", "rewording" should list 2 to {_MOST_PARTS} criteria')
    if not rewording:
        raise Unreadable('"rewording" should list a criterion in other words, or "fault" be "none"')
    kept = rewording if fault == "compound" else rewording[:1]
    return Review.model_validate({"reason": reason, "fault": fault, "rewording": kept})
