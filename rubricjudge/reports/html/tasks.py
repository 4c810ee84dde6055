"""The data behind a page's Tasks view, which the scripts in `TASK_FILES` draw on demand."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote, urlencode

from rubricjudge.display.text import counted, number, span
from rubricjudge.model.chat.parts import as_text
from rubricjudge.model.chat.transcript import entries
from rubricjudge.model.criterion import Criterion, in_full
from rubricjudge.model.grade import (
    Grade,
    expectation,
    has_score,
    outcome_word,
    source_of,
    status_word,
)
from rubricjudge.model.task import Task
from rubricjudge.model.verdict import Evidence, Verdict
from rubricjudge.reports.html.shown import shown_context, shown_response
from rubricjudge.reports.html.spans import Spans
from rubricjudge.reports.html.texts import Texts
from rubricjudge.scoring.rules import satisfied

TASK_FILES = ("task.js", "finder.js", "address.js", "tasks.css")
TONES = {True: "good", False: "bad", None: "unknown"}
_ENDING = 300  # characters


class TaskView:
    """Grades, and named selections of them. A page needs both `data()` and `texts`."""

    def __init__(self) -> None:
        self.texts = Texts()
        self._tasks: list[dict[str, Any]] = []
        self._selections: dict[tuple[str, str], dict[str, Any]] = {}
        self._seen: Counter[tuple[str, int | None]] = Counter()

    def add(self, grade: Grade, name: str | None = None, outcome: str | None = None) -> str:
        """Add a task, and return a link to it. `outcome` is shown in place of pass or fail."""
        task, pairs = grade.task, zip(grade.task.rubric, grade.verdicts, strict=True)
        response = Spans(task.response or "")
        link = self._link(name, None) if name else self._link(task.id, task.sample)
        self._tasks.append(
            {
                "name": name or task.name,
                "link": link,
                "outcome": outcome or outcome_word(grade),
                "oneShort": not outcome and only_failure(grade) is not None,
                "errors": any(verdict.status == "error" for verdict in grade.verdicts),
                "score": span(grade.bounds) if has_score(grade) else "none",
                "expected": expectation(grade),
                "lowest": grade.bounds[0] if has_score(grade) else 1,
                "notice": " ".join(filter(None, [_notice(task), *grade.notes])),
                "response": shown_response(self.texts, task),
                "context": _context(self.texts, task),
                "promptEnding": self.texts.plain(_ending(task)),
                "verdicts": [self._verdict(each, verdict, response) for each, verdict in pairs],
            }
        )
        return link

    def select(self, kind: str, label: str, positions: Iterable[int]) -> str:
        """Offer a choice of only these tasks, and return a link to it."""
        selection = self.reserve(kind, label, positions)
        selection["offered"] = True
        return f"#only-{selection['number']}"

    def reserve(self, kind: str, label: str, positions: Iterable[int]) -> dict[str, Any]:
        """Number a selection without offering it.

        People keep links such as `#only-3`. So the numbers follow the order of these calls, which
        must not change when the page shows its rows in another order, or leaves some out.
        """
        number, tasks = len(self._selections) + 1, sorted(set(positions))
        selection = {"number": number, "kind": kind, "label": label, "tasks": tasks}
        return self._selections.setdefault((kind, label), selection)

    def data(self) -> dict[str, Any]:
        return {"tasks": self._tasks, "selections": list(self._selections.values())}

    def _link(self, id: str, sample: int | None) -> str:
        """`#id=a&sample=1`, with `&repeat=2` on the second grade that has both the same."""
        self._seen[id, sample] += 1
        repeat = self._seen[id, sample]
        fields = {"id": id, "sample": sample, "repeat": repeat if repeat > 1 else None}
        given = {key: value for key, value in fields.items() if value is not None}
        return "#" + urlencode(given, errors="surrogatepass", quote_via=quote)

    def _verdict(self, criterion: Criterion, verdict: Verdict, response: Spans) -> dict[str, Any]:
        return {
            "text": self.texts.plain(in_full(criterion)),
            "traits": self.texts.plain(" · ".join(_traits(criterion))),
            **({"penalty": True} if criterion.weight < 0 else {}),
            **({} if criterion.required else {"optional": True}),
            **self._answer(criterion, verdict, response),
        }

    def _answer(self, criterion: Criterion, verdict: Verdict, response: Spans) -> dict[str, Any]:
        error, applies = verdict.error, verdict.status != "not_applicable"
        optional = {
            "facts": " · ".join(_facts(criterion, verdict)),
            "postHoc": verdict.post_hoc,
            "error": error and f"{error.kind}: {error.message}",
            "quotes": [_quote(each, response) for each in verdict.evidence],
            "votes": [self._answer(criterion, vote, response) for vote in verdict.votes or ()],
            "steps": [[s.tool, as_text(s.arguments), s.result] for s in verdict.steps or ()],
        }
        return {
            "status": status_word(criterion, verdict) if applies else "n/a",  # fits the chip
            "tone": TONES[satisfied(criterion, verdict)] if applies else "",
            "reason": self.texts.plain((verdict.reason or "").strip()),
            **{name: value for name, value in optional.items() if value},
        }


def only_failure(grade: Grade) -> Criterion | None:
    """The criterion that alone stops a task from passing, if every other required one is known."""
    pairs = zip(grade.task.rubric, grade.verdicts, strict=True)
    missed = [each for each, verdict in pairs if each.required and not satisfied(each, verdict)]
    is_one_short = grade.passed is False and len(missed) == 1 and not grade.task.is_empty
    return missed[0] if is_one_short else None


def _notice(task: Task) -> str:
    if task.response is None:
        return f"There is no response: {task.generation_error or 'none was generated'}"
    return "The answer is empty, so it fails and scores 0." if task.is_empty else ""


def _context(texts: Texts, task: Task) -> list[tuple[str, int]]:
    more = {
        counted(len(task.files), "file"): "\n".join(task.files),
        "Metadata": "\n".join(f"{key}: {as_text(value)}" for key, value in task.metadata.items()),
    }
    return shown_context(texts, task) + [(k, texts.plain(text)) for k, text in more.items() if text]


def _ending(task: Task) -> str:
    """The end of the prompt, to show while it is folded, since a question follows its context."""
    text = "".join(entry.text for entry in entries(task.prompt)[-1:]).strip()
    ending = "\n".join(text[-_ENDING:].split("\n")[-4:]).lstrip()
    return text if ending == text else f"… {ending}"


def _traits(criterion: Criterion) -> Iterator[str]:
    yield " > ".join([*criterion.path, criterion.id])
    if criterion.weight != 1:
        yield f"{'penalty, ' if criterion.weight < 0 else ''}weight {criterion.weight:.4g}"
    if not criterion.required:
        yield "optional"
    if criterion.when:
        yield f"when: {criterion.when}"
    yield from criterion.tags


def _facts(criterion: Criterion, verdict: Verdict) -> Iterator[str]:
    if verdict.value is not None and (verdict.level or 0 < verdict.value < 1):
        yield f"{f'level {verdict.level}, ' if verdict.level else ''}value {verdict.value:.3g}"
    if verdict.probability is not None:
        event = "incurred" if criterion.weight < 0 else "met"
        yield f"probability {event} {number(verdict.probability)}"
    if verdict.judge:
        yield f"by {verdict.judge}"


def _quote(evidence: Evidence, response: Spans) -> dict[str, Any]:
    start, end = evidence.start, evidence.end
    source = source_of(evidence)
    if source is None and 0 <= start < end and response.text[start:end] == evidence.quote:
        return dict(zip(("start", "end"), response.between(start, end), strict=True))
    return {"text": evidence.quote, "file": source}
