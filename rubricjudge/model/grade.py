"""The verdicts on one task, the scores that follow from them, and a grade's notebook view."""

import re
from collections import Counter
from collections.abc import Sequence
from math import isclose
from typing import Any, Literal, SupportsIndex, overload

from pydantic import Field, field_validator, model_validator

from rubricjudge.display.notebook import MOST_ROWS, fragment, paragraph, table
from rubricjudge.display.text import number, off_the_ends
from rubricjudge.model.base import Frozen, Name, brief, unwritten
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.errors import InputError
from rubricjudge.model.expected import expected_score
from rubricjudge.model.task import Task
from rubricjudge.model.usage import Usage
from rubricjudge.model.verdict import Evidence, Verdict

MeanOf = Literal["tasks", "groups", "criteria"]


class Scoring(Frozen):
    """How verdicts become scores. It is stored with each grade, so re-scoring uses the same rule.

    Attributes:
        clip: Which scores are kept in 0..1: none (`never`), each `task`'s, or only a summary's
            `mean`, as HealthBench does.
        headline: The figure that a summary shows first.
        by: What a summary is grouped by, unless `summarize` is given another key.
        mean_of: What counts equally in a summary: `tasks`; the `groups` of `by`, whose means are
            averaged; or `criteria`, pooled so that a task's score counts by its total weight.
        passing: `pass@K` or `pass^K` makes the pass rate the chance that one, or all, of K samples
            of an id pass. K is a number, or `all`.
    """

    clip: Literal["never", "task", "mean"] = "never"
    headline: Literal["pass_rate", "score"] = "pass_rate"
    by: str | None = None
    mean_of: MeanOf = unwritten("tasks")
    passing: str | None = unwritten(None)

    @field_validator("passing")
    @classmethod
    def _names_a_k(cls, passing: str | None) -> str | None:
        if passing is not None and not re.fullmatch(r"pass[@^]([1-9][0-9]{0,5}|all)", passing):
            raise InputError(
                f"passing should be like pass@3, pass^3 or pass@all, not {brief(passing)}"
            )
        return passing


class Grade(Frozen):
    """The result of judging one task: its verdicts, its score and whether it passed.

    A verdict is unknown if its status is `error`, `undecided` or `skipped`. An empty answer fails
    and scores 0. A criterion that is `not_applicable` counts towards neither figure.

    Attributes:
        id: The task's id.
        passed: Whether every required criterion is met and every required penalty avoided. None if
            unknown verdicts could change that, or if nothing is required.
        score: sum(weight * value) / sum(positive weights), which penalties can take below 0. With
            penalties alone, it is 1 minus the weighted share incurred. None if unknown verdicts
            could change it, or if no criterion with a weight applies.
        bounds: The lowest and highest score that the unknown verdicts allow. With no score at all,
            they are 0 and 1.
        verdicts: One for each criterion, in the rubric's order.
        task: The task that was judged.
        judge: The judge's settings, such as its `model`.
        scoring: The rule that it was scored by.
        usage: What the verdicts cost when they were first given, so that a grade read from the
            cache equals the original.
        notes: What the task holds that the judge wasn't shown, such as a thinking trace.
    """

    id: Name
    passed: bool | None
    score: float | None
    bounds: tuple[float, float]
    verdicts: list[Verdict]
    task: Task
    judge: dict[str, Any] = Field(default_factory=dict)
    scoring: Scoring = Field(default_factory=Scoring)
    usage: Usage = Field(default_factory=Usage)
    notes: list[str] = unwritten([])

    @model_validator(mode="after")
    def _one_verdict_a_criterion(self) -> "Grade":
        if [verdict.id for verdict in self.verdicts] != [item.id for item in self.task.rubric]:
            raise InputError("the verdicts don't match the rubric's criteria, id for id")
        return self

    @property
    def expected_score(self) -> float | None:
        """The mean of `score` if each criterion's value were drawn by the judge's probabilities.

        The draws are independent. Checks, conditions and a cascade's second judge, if it gives no
        probability, are taken as decided. It is worked out when it is read, and isn't stored.

        Returns:
            The expected score, which is 0 for an empty answer. None if the judge gives no
            probabilities, a verdict with a weight or one of its votes is missing, or nothing
            with a weight applies.

        Example:
            ```python
            judge = Judge("gpt-5.4", options={"samples": 5})
            print(judge.grade("Canberra.", ["Names Canberra"]).expected_score)
            ```
        """
        if self.task.is_empty:
            return 0.0
        judged = zip(self.task.rubric, self.verdicts, strict=True)
        return expected_score(judged, self.judge, clip=self.scoring.clip == "task")

    def _repr_html_(self) -> str:
        return grade_html(self)


class Grades(list[Grade]):
    """A list of grades that a notebook shows as a table. A slice of it is also a `Grades`."""

    @overload
    def __getitem__(self, index: SupportsIndex) -> Grade: ...
    @overload
    def __getitem__(self, index: slice) -> "Grades": ...
    def __getitem__(self, index: SupportsIndex | slice) -> "Grade | Grades":
        found = super().__getitem__(index)
        return Grades(found) if isinstance(found, list) else found

    def _repr_html_(self) -> str | None:
        return grades_html(self) if all(isinstance(each, Grade) for each in self) else None

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        # A notebook saves this text beside the table, and `repr` would include every response.
        printer.text(f"<list of grades: {len(self):,}>")


def applicable(grade: Grade) -> list[Criterion]:
    """The criteria that apply to this response, or may."""
    judged = zip(grade.task.rubric, grade.verdicts, strict=True)
    return [criterion for criterion, verdict in judged if verdict.status != "not_applicable"]


def has_score(grade: Grade) -> bool:
    """False if nothing with a weight applies. Such a task is left out of a mean, and counted."""
    return any(criterion.weight for criterion in applicable(grade))


def can_pass(grade: Grade) -> bool:
    """Whether a required criterion applies, so that the task counts in a pass rate."""
    return any(criterion.required for criterion in applicable(grade))


def status_word(criterion: Criterion, verdict: Verdict) -> str:
    if verdict.value is not None and 0 < verdict.value < 1:
        return "partly"
    if verdict.value is not None and criterion.weight < 0:  # "met" would read as good news
        return "incurred" if verdict.value else "avoided"
    return verdict.status.replace("_", " ")


def probability_words(criterion: Criterion, probability: float) -> str:
    return f"Probability {'incurred' if criterion.weight < 0 else 'met'}: {number(probability)}"


def source_of(evidence: Evidence) -> str | None:
    """Where a quote is, unless that is the response."""
    return evidence.file if evidence.passage is None else f"passage {evidence.passage + 1}"


def outcome_word(grade: Grade) -> str:
    if grade.passed is None and not can_pass(grade):
        return "scored" if has_score(grade) else "not applicable"
    return {True: "pass", False: "fail", None: "unsettled"}[grade.passed]


def expectation(grade: Grade) -> str:
    """The expected score in words, or nothing if it says no more than the score."""
    expected = grade.expected_score
    if expected is None or (grade.score is not None and isclose(expected, grade.score)):
        return ""
    return f"expected {off_the_ends(expected):.3f}"


def grade_html(grade: Grade) -> str:
    score = f"score {_score(grade)}" if has_score(grade) else "no score"
    outcome = [f"Task {grade.task.name}", _result(grade), score, expectation(grade)]
    outcome += ["empty answer, so nothing was judged"] if grade.task.is_empty else []
    rows = [["Verdict", "Criterion", "Weight", "Reason"]]
    rows += [
        [_status(criterion, verdict), criterion.text, _weight(criterion), _why(verdict)]
        for criterion, verdict in zip(grade.task.rubric, grade.verdicts, strict=True)
    ]
    heading = paragraph(" · ".join(filter(None, outcome)), bold=True)
    return fragment(heading, table(rows, header=True), *map(paragraph, grade.notes))


def grades_html(grades: Sequence[Grade]) -> str:
    rows = [["Task", "Result", "Score", "Verdicts"]]
    rows += [
        [grade.task.name, _result(grade), _score(grade), _counts(grade)]
        for grade in grades[:MOST_ROWS]
    ]
    return fragment(table(rows, header=True, total=len(grades)) or paragraph("No grades."))


def _result(grade: Grade) -> str:
    word = outcome_word(grade)
    return "" if word == "scored" else word.upper()


def _score(grade: Grade) -> str:
    if not has_score(grade):
        return "-"
    return " to ".join(f"{off_the_ends(end):.3f}" for end in dict.fromkeys(grade.bounds))


def _counts(grade: Grade) -> str:
    words = Counter(map(status_word, grade.task.rubric, grade.verdicts))
    return ", ".join(f"{count:,} {word}" for word, count in sorted(words.items()))


def _status(criterion: Criterion, verdict: Verdict) -> str:
    word = status_word(criterion, verdict)
    if verdict.value is None:
        return f"{'-' if verdict.status == 'not_applicable' else '?'} {word}"
    if word == "partly":
        return f"✗ partly ({verdict.level or format(verdict.value, '.3g')})"
    return f"{'✓' if word in ('met', 'avoided') else '✗'} {word}"


def _weight(criterion: Criterion) -> str:
    return f"{criterion.weight:.4g}" + ("" if criterion.required else ", optional")


def _why(verdict: Verdict) -> str:
    lines = [f"{verdict.error.kind}: {verdict.error.message}"] if verdict.error else []
    if verdict.probability is not None:
        lines.append(f"Probability that it holds: {off_the_ends(verdict.probability):.3f}")
    if verdict.reason:
        lines.append(("Written afterwards: " if verdict.post_hoc else "") + verdict.reason.strip())
    lines += [f'{source_of(each) or "Quote"}: "{each.quote}"' for each in verdict.evidence]
    return "\n".join(lines)
