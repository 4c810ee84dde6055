"""The list of disagreements on an audit's page, which `templates/disagreements.js` draws."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rubricjudge.audit.labels.values import condition_id
from rubricjudge.audit.report import Audit
from rubricjudge.audit.results import Disagreement
from rubricjudge.audit.swap.report import SwapAudit
from rubricjudge.audit.swap.results import Dispute, Swap
from rubricjudge.audit.tables.judge import answer_text
from rubricjudge.audit.tables.whole import outcome_text
from rubricjudge.audit.whole_tasks import TaskDisagreement, WholeTasks
from rubricjudge.model.criterion import Criterion
from rubricjudge.reports.html.context import CONTEXT_FILES, shown_to_people, small_print
from rubricjudge.reports.html.texts import Texts

_NOT_SAVED = (
    "This audit was saved by an earlier version, which kept no responses. To see them, run the "
    "audit again with --html FILE."
)
_NOT_IN_TABLES = (
    "A table of verdicts doesn't hold the response. To see it, audit a grades file of the same "
    "tasks beside the table."
)
_KINDS = {True: "lenient", False: "strict", None: "different"}

Found = Disagreement | TaskDisagreement | Dispute
Said = tuple[str, str, str | None]  # who, their answer, and why


def against_labels(audit: Audit, judges: Sequence[str], side: str) -> dict[str, Any]:
    """The page's values. `judges` are their names, the first to show first; `side` the labels'."""
    listing, whole = _Listing(audit), audit.whole_tasks
    for judge in audit.judges:
        for each in judge.disagreements:
            listing.add(judge.name, each, _on_pair(judge.name, each, listing.criterion(each), side))
    if whole:
        for on_tasks in whole.judges:
            for task in on_tasks.disagreements:
                listing.add(on_tasks.name, task, _on_task(on_tasks.name, task, whole, side))
    erred = any(judge.confusion.fp or judge.confusion.fn for judge in audit.judges)
    withheld = "They are withheld, as this set's examples are not to be shown."
    return listing.values(judges, f"the {side.lower()}", withheld if erred else "There are none.")


def against_baseline(audit: SwapAudit, swaps: Sequence[Swap]) -> dict[str, Any]:
    listing = _Listing(audit)
    for swap in swaps:
        for each in swap.disagreements:
            criterion = listing.criterion(each)
            said = [
                (swap.name, _level_word(each.after, each, criterion), each.reason_after),
                (audit.baseline, _level_word(each.before, each, criterion), each.reason_before),
            ]
            listing.add(swap.name, each, said)
    return listing.values([swap.name for swap in swaps], audit.baseline, "There are none.")


class _Listing:
    def __init__(self, audit: Audit | SwapAudit) -> None:
        self._texts = Texts()
        self._tasks = {(task.id, task.sample): task for task in audit.tasks}
        self._places = {key: place for place, key in enumerate(self._tasks)}
        self._why_no_task = _NOT_IN_TABLES if "tasks" in audit.model_fields_set else _NOT_SAVED
        self._rows: list[dict[str, Any]] = []

    def criterion(self, found: Disagreement | Dispute) -> Criterion | None:
        task = self._tasks.get((found.task_id, found.sample))
        return next((c for c in task.rubric if c.id == found.criterion), None) if task else None

    def add(self, judge: str, found: Found, said: Iterable[Said]) -> None:
        text, criterion = "The whole task", None
        if not isinstance(found, TaskDisagreement):
            text, criterion = found.text, self.criterion(found)
        plain = self._texts.plain
        self._rows.append(
            {
                "judge": judge,
                "kind": _KINDS[found.lenient],
                "name": found.task_id + ("" if found.sample is None else f"#{found.sample}"),
                "id": getattr(found, "criterion", ""),
                "task": self._places.get((found.task_id, found.sample)),
                "criterion": plain(text),
                "more": plain(_more(criterion) if criterion else ""),
                "said": [[who, answer, plain((why or "").strip())] for who, answer, why in said],
            }
        )

    def values(self, judges: Sequence[str], other_side: str, why_none: str) -> dict[str, Any]:
        listed = {
            "judges": judges,
            "otherSide": other_side,
            "rows": self._rows,
            "tasks": [shown_to_people(self._texts, task) for task in self._tasks.values()],
        }
        lacks_tasks = any(row["task"] is None for row in self._rows)
        return {
            "disagreements": listed,
            "why_none": why_none,
            "why_no_task": self._why_no_task if lacks_tasks else "",
            "texts": self._texts,
            "extra": (*CONTEXT_FILES, "disagreements.js", "disagreements.css"),
        }


def _more(criterion: Criterion) -> str:
    penalty = "A penalty: this describes a fault.\n" if criterion.weight < 0 else ""
    return (penalty + small_print(criterion)).strip()


def _on_pair(
    judge: str, found: Disagreement, criterion: Criterion | None, side: str
) -> Iterator[Said]:
    yield judge, _word(found.judge, found, criterion), found.reason
    yield from _raters(found, [_word(value, found, criterion) for value in found.labels], side)


def _on_task(judge: str, found: TaskDisagreement, whole: WholeTasks, side: str) -> Iterator[Said]:
    yield judge, outcome_text(found), found.reason
    thumbs = whole.kind == "thumbs"
    words = [f"thumb {'up' if x else 'down'}" if thumbs else f"rated {x:g}" for x in found.labels]
    yield from _raters(found, words, side)


def _raters(found: Disagreement | TaskDisagreement, words: list[str], side: str) -> list[Said]:
    """Each rater, if any has a name or a comment to tell them apart by; or else one line."""
    if not any([*found.raters, *found.comments]):
        return [(side, ", ".join(words), "\n".join(found.rater_reasons))]
    each = zip(found.raters, words, found.comments, strict=True)
    return [(rater or "A rater", word, comment) for rater, word, comment in each]


def _word(value: float, found: Disagreement | Dispute, criterion: Criterion | None) -> str:
    """As a rater would say it: on a penalty or a condition, "met" would be misread."""
    if found.criterion.endswith(condition_id("")):
        return "applies" if value else "doesn't apply"
    if criterion and criterion.levels:
        named = (name for name, worth in criterion.levels.items() if worth == value)
        return next(named, answer_text(value))
    if criterion and criterion.weight < 0 and value in (0, 1):
        return "incurred" if value else "avoided"
    return answer_text(value)


def _level_word(level: str, found: Dispute, criterion: Criterion | None) -> str:
    is_plain = level in ("met", "unmet") and not (criterion and criterion.levels)
    return _word(level == "met", found, criterion) if is_plain else level
