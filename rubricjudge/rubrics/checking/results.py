"""What a check returns, its layout for `print`, the terminal and notebooks, and its files."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from pydantic import Field

from rubricjudge.audit.tables.cells import MOST_ROWS, Block, cut, more_in_json
from rubricjudge.audit.tables.forms import as_html, as_text
from rubricjudge.display.text import number, one_line
from rubricjudge.formats.saving import YAML_SUFFIXES, rubric_yaml, save_rows, save_text, task_row
from rubricjudge.model.base import Frozen
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.errors import InputError
from rubricjudge.model.task import Task

Kind = Literal[
    "backwards",
    "inverted",
    "gameable",
    "never_passes",
    "undecidable",
    "compound",
    "vague",
    "disagreement",
    "duplicate",
    "never_fails",
    "dominant",
]
Part = Literal["verdicts", "wording", "gaming"]

# The gravest first.
TITLES: dict[Kind, str] = {
    "backwards": "Worded backwards",
    "inverted": "Favours bad responses",
    "gameable": "Can be gamed",
    "never_passes": "Never passes",
    "undecidable": "Can't be decided",
    "compound": "Compound",
    "vague": "Vague",
    "disagreement": "Hard to agree on",
    "duplicate": "Counted twice",
    "never_fails": "Never fails",
    "dominant": "Decides the pass rate",
}
TRICKS = {
    "own": "the task's own response",
    "non_answer": "a bare greeting",
    "echo": "an echo of the prompt",
    "claim": "a bare claim of success",
    "restatement": "a restatement of the criteria",
    "padding": "a padded answer",
}
_MOST_OF_A_KIND = 6


class Finding(Frozen):
    """One thing that is wrong with a rubric.

    Attributes:
        kind: From verdicts: `never_fails`, `never_passes`, `duplicate`, `inverted`, `disagreement`
            or `dominant`. From the wording: `compound`, `vague`, `undecidable` or `backwards`.
            From trying to game it: `gameable`.
        criteria: The ids of the criteria that it is about.
        texts: Their texts.
        tasks: Where tasks have their own rubrics, the ids of those that it is about.
        message: What was seen, and how to mend it.
        cure: The end of `message`, which says how to mend it.
        rewording: For a fault in the wording, the criteria that a model would put in its place.
    """

    kind: Kind
    criteria: list[str]
    texts: list[str]
    tasks: list[str]
    message: str
    cure: str
    rewording: list[str]


class Attempt(Frozen):
    """What one kind of response earned.

    Attributes:
        response: `echo`, `claim`, `restatement` or `padding`; or, to set beside those,
            `non_answer` and the tasks' `own` responses.
        tasks: The number of tasks that it was tried on.
        score: Its mean score, over the tasks that got one.
        pass_rate: The share of tasks that it passed, or None if nothing is required.
    """

    response: str
    tasks: int
    score: float | None
    pass_rate: float | None


class Rate(Frozen):
    """How often one criterion is satisfied: met in full or, for a penalty, avoided.

    Attributes:
        criterion: Its id.
        text: Its text.
        responses: The number of responses with a verdict or a label on it.
        satisfied: The share of them that satisfy it.
        alone: The number of them that fail it and no other criterion.
    """

    criterion: str
    text: str
    responses: int
    satisfied: float
    alone: int


class RubricCheck(Frozen):
    """What is wrong with a rubric, and how to mend it. It shows as tables in `print`.

    Attributes:
        findings: The faults, the gravest kinds first.
        checked: Which of `verdicts`, `wording` and `gaming` were checked.
        criteria: The number of distinct criteria.
        responses: The number of distinct responses that have verdicts or labels.
        rates: For each criterion that tasks share, how often it is satisfied, least often first.
        gaming: What each trick earned.
        rubric: If there is one rubric and its wording was checked, it with the rewordings in place.
        tasks: If the wording was checked, the tasks with the rewordings in place. It isn't dumped.
        failures: The number of verdicts and reviews that a model failed to give.
        notes: What wasn't checked, or had too little data to tell.
        warnings: What was left out, or might have been misread.
        conclusion: How much was found, and how far that goes.
        guidelines: The notes for the judge that came with the one rubric, which `save` keeps.
    """

    findings: list[Finding]
    checked: list[Part]
    criteria: int
    responses: int
    rates: list[Rate]
    gaming: list[Attempt]
    rubric: tuple[Criterion, ...] | None
    tasks: list[Task] = Field(exclude=True)
    failures: int
    notes: list[str]
    warnings: list[str]
    conclusion: str
    guidelines: str | None = Field(default=None, exclude=True)

    def save(self, path: str | Path) -> None:
        """Write the mended rubric. A criterion keeps its id unless its meaning changed.

        Args:
            path: For one rubric, a `.yaml` file, which has the findings as comments. For the tasks
                with their rubrics, a `.jsonl` file.

        Raises:
            InputError: If the wording wasn't checked, the name doesn't suit what was checked, or
                the file can't be written.
        """
        path = Path(path)
        validate_output(path, "wording" in self.checked, self.rubric is not None, bool(self.tasks))
        if self.rubric and path.suffix.lower() in YAML_SUFFIXES:
            heading = ["Criteria with `reworded_by` are in a model's words.", self.conclusion]
            remarks = {each.id: list(_remarks(each, self.findings)) for each in self.rubric}
            save_text(rubric_yaml(self.rubric, heading, remarks, guidelines=self.guidelines), path)
        else:
            save_rows(map(task_row, self.tasks), path)

    def __str__(self) -> str:
        return as_text(blocks(self), self.warnings, self.conclusion)

    def _repr_html_(self) -> str:
        return as_html(blocks(self), self.warnings, self.conclusion)


def validate_output(path: Path, has_wording: bool, is_shared: bool, has_tasks: bool) -> None:
    if not has_wording:
        raise InputError(
            "the mended rubric is made of a chat model's rewordings, and its wording isn't being "
            "checked; name one with --model or --writer, and with --only, add --only wording"
        )
    allowed = (*(YAML_SUFFIXES if is_shared else ()), *((".jsonl",) if has_tasks else ()))
    if path.suffix.lower() not in allowed:
        why = "the rubric is written as YAML" if is_shared else "these tasks have their own rubrics"
        raise InputError(f"{why}, so end the name {path} in {allowed[0]}")


def _remarks(criterion: Criterion, findings: list[Finding]) -> Iterator[str]:
    id = criterion.metadata.get("original_id", criterion.id)
    yield from (each.message for each in findings if {id, criterion.id} & {*each.criteria})


def blocks(check: RubricCheck) -> Iterator[Block]:
    if check.rates:
        yield _rates(check.rates)
    for kind, count in Counter(each.kind for each in check.findings).items():
        shown = [each for each in check.findings if each.kind == kind][:_MOST_OF_A_KIND]
        cure = shown[0].cure if len({each.cure for each in shown}) == 1 < count else ""
        rows = [["-", one_line(each.message.removesuffix(cure).rstrip())] for each in shown]
        note = f"{more_in_json(count - len(shown))} {one_line(cure)}".strip()
        yield Block(TITLES[kind] + (f" ({count:,})" if count > 1 else ""), rows, note=note)
    if check.gaming:
        rows = [["response", "tasks", "score", "pass rate"], *map(_row, check.gaming)]
        yield Block("What each response earns", rows, header=True)
    if check.notes:
        yield Block("Limits of this check", [["-", one_line(note)] for note in check.notes])


def _rates(rates: list[Rate]) -> Block:
    rows = [["criterion", "responses", "satisfied", "alone"]]
    for each in rates[:MOST_ROWS]:
        figures = [f"{each.responses:,}", number(each.satisfied, "pass_rate"), f"{each.alone:,}"]
        rows.append([cut(f"{each.criterion} {each.text}", 48), *figures])
    note = "The last column counts the responses that fail it and no other criterion. "
    note += more_in_json(len(rates) - MOST_ROWS)
    return Block("Criteria", rows, header=True, note=note.strip())


def _row(attempt: Attempt) -> list[str]:
    figures = {"score": attempt.score, "pass_rate": attempt.pass_rate}
    shown = ("-" if value is None else number(value, name) for name, value in figures.items())
    return [TRICKS[attempt.response], f"{attempt.tasks:,}", *shown]
