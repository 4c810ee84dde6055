"""One rubric for a whole set: written from rated examples, pruned on them, and tried on others."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

from rubricjudge.backends.calls import CallFailed
from rubricjudge.backends.providers.prices import PlannedCall
from rubricjudge.display.text import counted
from rubricjudge.judging.grader import gradable
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade
from rubricjudge.model.label import Label
from rubricjudge.model.rubric import Rubric, as_rubric
from rubricjudge.model.run import RunStopped
from rubricjudge.model.task import Task, as_conversation
from rubricjudge.rubrics.drafting import examples as rated
from rubricjudge.rubrics.drafting.examples import Example
from rubricjudge.rubrics.drafting.proposals import FEWEST_CRITERIA, MOST_CRITERIA, ask_for_rubric
from rubricjudge.rubrics.drafting.results import SEPARATES, Draft, Separation, Tried
from rubricjudge.rubrics.drafting.trial import pruned, separation
from rubricjudge.runs.budgeted import Grading, failures_in
from rubricjudge.runs.estimate import Estimate, estimate_calls
from rubricjudge.runs.sampling import validate_limit
from rubricjudge.runs.writer import Writer

MOST_GRADED = 150


class SharedDrafting:
    """Making one checks its input, and makes no call."""

    def __init__(
        self,
        tasks: Sequence[Task],
        labels: Sequence[Label],
        grading: Grading,
        writer: Writer,
        limit: int | None = None,
    ) -> None:
        if limit is not None:
            validate_limit(limit)
        most = limit or MOST_GRADED
        if most < 2 * rated.FEWEST_A_SIDE:
            raise InputError(f"a rubric can't be tried on {most} examples; raise the limit")
        self._grading, self._writer, self.warnings = grading, writer, list[str]()
        options = grading.config.options
        examples = rated.rated_examples(tasks, labels, self.warnings)
        if options.conversation:
            examples = [replace(each, task=as_conversation(each.task)) for each in examples]
        list(gradable(each.task for each in examples))
        seen, unseen = rated.split(examples)
        shown, comments = rated.for_the_writer(seen, options.show_prompt)
        self._ask = ask_for_rubric(writer, "draft_rubric.txt", examples=shown, comments=comments)
        self._unseen = rated.sampled(unseen, most // 3)
        self._seen = rated.sampled(seen, most - len(self._unseen))
        self._notes = [
            f"{writer.endpoint.model} wrote them after reading {counted(len(shown), 'example')}"
            + (f" and {counted(len(comments), 'comment')} on others" if comments else "")
            + ", with the middle of any long text left out."
        ]
        if not any(each.comments for each in examples):
            self._notes.append("No example has a comment; --map reason=COLUMN names their column.")
        if (graded := len(self._seen) + len(self._unseen)) < len(examples):
            self._notes.append(
                f"{graded:,} of {len(examples):,} rated examples were graded; --limit sets that."
            )

    def estimate(self) -> Estimate:
        """Until the criteria are known, it runs from the fewest to the most, each with a `when`."""
        examples = [*self._seen, *self._unseen]
        if rubric := self._writer.stored(self._ask):
            calls = self._plan_known(rubric)
        else:
            calls = chain(self._writer.plan_calls([self._ask]), self._plan_unknown(examples))
        return estimate_calls(calls, len(examples), self._grading.state)

    def _plan_known(self, written: Rubric) -> Iterator[PlannedCall]:
        """Only the criteria that are kept go on to the examples held out."""
        if calls := list(self._plan(self._seen, written)):
            later = (replace(call, certain=False) for call in self._plan(self._unseen, written))
            return chain(calls, later)
        # The cache holds all that pruning needs, so this makes no call.
        grades = Grading(self._grading.config).grade(
            self._grading.config, _with(written, self._seen)
        )
        return self._plan(self._unseen, _kept(pruned(written, self._seen, grades)))

    def _plan(self, examples: Sequence[Example], rubric: Rubric) -> Iterator[PlannedCall]:
        return self._grading.plan_calls(_with(rubric, examples))

    def _plan_unknown(self, examples: Sequence[Example]) -> Iterator[PlannedCall]:
        texts = [
            f"Stands for criterion {n}, which is yet to be written" for n in range(MOST_CRITERIA)
        ]
        most = as_rubric([Criterion(text, when=f"{text}, and applies") for text in texts])
        fewest = list(self._plan(self._seen, as_rubric(texts[:FEWEST_CRITERIA])))
        rest = list(self._plan(examples, most))[len(fewest) :]
        return chain(fewest, (replace(call, certain=False) for call in rest))

    def run(self) -> Draft:
        try:
            written = self._writer.write(self._ask, "drafts")
        except CallFailed as failure:
            raise RunStopped(failure.fault) from None
        first = self._grade(self._seen, written)
        tried = pruned(written, self._seen, first)
        rubric = _kept(tried)
        second = self._grade(self._unseen, rubric)
        held_out = separation(self._unseen, second)
        failures, lost = failures_in([*first, *second])
        if unscored := len(second) - held_out.good - held_out.bad:
            lost.append(f"left out for having no score: {counted(unscored, 'example')} held out")
        return Draft(
            rubric=rubric,
            writer=self._writer.endpoint.model,
            tried=tried,
            examples=len(self._seen),
            held_out=held_out,
            failures=failures,
            notes=self._notes,
            warnings=[*self.warnings, *lost],
            conclusion=f"{_outcome(tried)} {_on_held_out(held_out, unscored)}",
        )

    def _grade(self, examples: Sequence[Example], rubric: Rubric) -> list[Grade]:
        return self._grading.grade(self._grading.config, _with(rubric, examples), "examples")


def _kept(tried: Sequence[Tried]) -> Rubric:
    """A rubric can't be empty, so if no criterion earned its place, all stay."""
    return as_rubric([x.criterion for x in tried if x.kept] or [x.criterion for x in tried])


def _with(rubric: Rubric, examples: Sequence[Example]) -> list[Task]:
    return [each.task.model_copy(update={"rubric": rubric}) for each in examples]


def _outcome(tried: Sequence[Tried]) -> str:
    kept = [each for each in tried if each.kept]
    if not kept:
        return "No criterion told the good examples from the bad, so all are left for you to edit."
    untried = sum(each.why != SEPARATES for each in kept)
    of_them = f", {untried} of them untried" if untried else ""
    return f"Kept {len(kept)} of {counted(len(tried), 'criterion', 'criteria')}{of_them}."


def _on_held_out(held_out: Separation, unscored: int) -> str:
    if held_out.auroc is None or (interval := held_out.ci95["auroc"]) is None:
        if unscored:
            return "Too few of the examples held out got a score, so the rubric is untested."
        return "Too few unrelated examples could be held out to try the rubric; rate more."
    figure = f"AUROC {held_out.auroc:.2f}, 95% interval {interval[0]:.2f} to {interval[1]:.2f}"
    if interval[1] < 0.5:
        return f"On examples held out, its score favours the bad ones ({figure})."
    if interval[0] <= 0.5:
        return f"The examples held out can't show that it beats chance ({figure})."
    longer = held_out.length_auroc or 0
    which = "length" if longer >= 0.5 else "shortness"
    but = f", but {which} alone does as well" if max(longer, 1 - longer) >= held_out.auroc else ""
    return f"On examples held out, its score tells good from bad ({figure}){but}."
