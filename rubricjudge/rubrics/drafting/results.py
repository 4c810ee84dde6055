"""What drafting returns, its layout for `print`, the terminal and notebooks, and its files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rubricjudge.audit.figures import Figures
from rubricjudge.audit.tables.cells import Block, figure_row
from rubricjudge.audit.tables.forms import as_html, as_text
from rubricjudge.display.text import counted, one_line
from rubricjudge.formats.saving import YAML_SUFFIXES, rubric_yaml, save_rows, save_text, task_row
from rubricjudge.model.base import Frozen
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.errors import InputError
from rubricjudge.model.task import Task

SEPARATES = "tells them apart"


class Tried(Frozen):
    """One drafted criterion, and how it did on the examples that it was drafted from.

    Attributes:
        criterion: The criterion.
        kept: Whether it stays in the rubric.
        good: The good examples' mean credit on it: 1 if all meet it, or all avoid a penalty.
        bad: The same for the bad examples.
        why: Why it was kept or dropped.
    """

    criterion: Criterion
    kept: bool
    good: float | None
    bad: float | None
    why: str


class Separation(Figures):
    """How well a rubric's score tells good from bad, on examples that the drafting didn't see.

    Attributes:
        good: The number of good examples that got a score.
        bad: The number of bad ones.
        auroc: The chance that a good one scores above a bad one, with a tie as half.
        length_auroc: The chance that a good one is the longer.
        ci95: Each figure's 95% interval, by name.
        undefined: For each figure that is None, why.
    """

    good: int
    bad: int
    auroc: float | None
    length_auroc: float | None


class Draft(Frozen):
    """One rubric that a model drafted from rated examples. It shows as tables in `print`.

    Attributes:
        rubric: The criteria that were kept or, if none was, all of them.
        writer: The model that wrote them.
        tried: Every criterion that it wrote, and what became of it.
        examples: The number of examples that they were tried on.
        held_out: How well the rubric does on other examples.
        failures: The number of verdicts that the judge failed to give.
        notes: What the writer was shown.
        warnings: What was left out, or might have been misread.
        conclusion: Whether the rubric tells good from bad.
    """

    rubric: tuple[Criterion, ...]
    writer: str
    tried: list[Tried]
    examples: int
    held_out: Separation
    failures: int
    notes: list[str]
    warnings: list[str]
    conclusion: str

    def save(self, path: str | Path) -> None:
        """Write the rubric as YAML, with the trial's results and the dropped criteria as comments.

        Args:
            path: A file whose name ends in `.yaml` or `.yml`.

        Raises:
            InputError: If it has another name, or can't be written.
        """
        validate_rubric_name(Path(path))
        save_text(as_yaml(self), Path(path))

    def __str__(self) -> str:
        return as_text(blocks(self), self.warnings, self.conclusion)

    def _repr_html_(self) -> str:
        return as_html(blocks(self), self.warnings, self.conclusion)


class TaskDrafts(Frozen):
    """Tasks, each with a rubric that a model drafted for it.

    Attributes:
        tasks: The tasks that got a rubric, in order.
        writer: The model that wrote them.
        failed: Why a task got none, by its name.
        undrafted: The fields of each of those tasks, as a dict with no rubric.
        warnings: What was changed in a draft, or has none.
    """

    tasks: list[Task]
    writer: str
    failed: dict[str, str]
    undrafted: list[dict[str, Any]]
    warnings: list[str]

    def save(self, path: str | Path) -> None:
        """Write every task as JSON Lines. Those whose draft failed come last, with no rubric.

        Args:
            path: A file whose name ends in `.jsonl`.

        Raises:
            InputError: If it has another name, or can't be written.
        """
        validate_tasks_name(Path(path))
        save_rows(rows_of(self), Path(path))

    def __str__(self) -> str:
        return as_text([], self.warnings, summary(self))


def validate_rubric_name(path: Path) -> None:
    if path.suffix.lower() not in YAML_SUFFIXES:
        raise InputError(
            f"one rubric for all the tasks is written as YAML, so end the name {path} in .yaml; "
            "or add --per-task, for a tasks file with a rubric for each"
        )


def validate_tasks_name(path: Path) -> None:
    if path.suffix.lower() != ".jsonl":
        raise InputError(
            f"a rubric for each task is written into a tasks file, so end the name {path} in "
            ".jsonl. One rubric for all is drafted from ratings: give them with --labels FILE, "
            "or name their column with --map label=COLUMN"
        )


def rows_of(drafts: TaskDrafts) -> list[dict[str, Any]]:
    return [*map(task_row, drafts.tasks), *drafts.undrafted]


def summary(drafts: TaskDrafts) -> str:
    criteria = counted(sum(len(task.rubric) for task in drafts.tasks), "criterion", "criteria")
    return (
        f"{drafts.writer} drafted {criteria} for {counted(len(drafts.tasks), 'task')}, without "
        "seeing any response. They haven't been tried: read them before you grade with them."
    )


def as_yaml(draft: Draft) -> str:
    heading = [
        f"Drafted by a model, {draft.writer}. Read and edit it before you rely on it.",
        draft.conclusion,
        "A negative weight is a penalty: its text is the fault. A task passes if it satisfies "
        "every criterion, except those with `required: false`.",
    ]
    kept = {criterion.id for criterion in draft.rubric}
    remarks = {
        each.criterion.id: [_remark(each, each.criterion.id in kept)] for each in draft.tried
    }
    left_out = [each.criterion for each in draft.tried if each.criterion.id not in kept]
    return rubric_yaml(draft.rubric, heading, remarks, left_out=left_out)


def _remark(tried: Tried, is_written: bool) -> str:
    shares = f"Satisfied by {_share(tried.good)} of good examples and {_share(tried.bad)} of bad"
    return f"{shares}; {tried.why}." + ("" if is_written else " Dropped.")


def blocks(draft: Draft) -> Iterator[Block]:
    rows = [["", "good", "bad", "", ""]]
    for each in draft.tried:
        criterion = each.criterion
        text = f"Penalty: {criterion.text}" if criterion.weight < 0 else criterion.text
        text += f" (when: {criterion.when})" if criterion.when else ""
        outcome = "kept" if each.kept else "dropped"
        outcome += "" if each.why == SEPARATES else f", {each.why.partition(':')[0]}"
        rows.append([criterion.id, _share(each.good), _share(each.bad), outcome, one_line(text)])
    title = f"Who satisfies each criterion, of {counted(draft.examples, 'example')}"
    yield Block(title, rows, note=one_line(" ".join(draft.notes)))
    held = draft.held_out
    figures = [
        figure_row("the rubric's score", held, "auroc"),
        figure_row("length alone", held, "length_auroc"),
    ]
    yield Block(
        f"Telling good from bad, on {held.good:,} good and {held.bad:,} bad examples held out",
        figures,
        note="Each figure is AUROC: the chance that a good example is above a bad one.",
    )


def _share(value: float | None) -> str:
    return "-" if value is None else f"{value:.0%}"
