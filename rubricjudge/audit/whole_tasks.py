"""The part of an audit's result that is about labels for whole tasks."""

from typing import Literal

from pydantic import Field

from rubricjudge.audit.breakdowns import Breakdown, ByLength
from rubricjudge.audit.figures import Confusion, Figures
from rubricjudge.audit.results import Trust
from rubricjudge.model.base import Frozen


class TaskDisagreement(Frozen):
    """A task of which the judge and the raters think very differently.

    Attributes:
        task_id: The task's id.
        sample: Which response, if the task has several.
        passed: Whether the judge passed it, if that is known.
        score: The judge's score, if that is known.
        labels: Each rater's rating, or 1 for a thumb up and 0 for a thumb down.
        lenient: Whether the judge was kinder to the response than the raters were.
        reason: The criteria that the judge found it short on, or a table's own reason.
        rater_reasons: The raters' comments.
        raters: Who gave each of `labels`, or None where that isn't known.
        comments: The reason that came with each of `labels`, or None.
    """

    task_id: str
    sample: int | None
    passed: bool | None
    score: float | None
    labels: list[float]
    lenient: bool
    reason: str | None
    rater_reasons: list[str]
    raters: list[str | None] = Field(default_factory=list)
    comments: list[str | None] = Field(default_factory=list)


class WholeTaskJudge(Figures):
    """One judge's agreement with labels for whole tasks.

    The judge is compared with each single label, as raters are with each other. So a task on which
    they split still counts.

    Attributes:
        name: The judge's name.
        tasks: The number of tasks compared: those with a known score, or a known pass or fail.
        unknown: The labelled tasks that some figure leaves out, because verdicts are unknown.
        unmatched: The labelled tasks that it didn't judge, or to which no criterion applied.
        kappa: Cohen's kappa of its pass or fail against thumbs.
        macro_f1: The mean of the F1 scores for thumbs up and for thumbs down.
        recall: The share of the thumbs down that are on tasks that it failed.
        false_alarms: The share of the thumbs up that are on tasks that it failed.
        confusion: The counts of labels behind those four, with pass and thumbs up as positive.
        auroc: The chance that a thumb up has a higher score than a thumb down, with ties as half.
        spearman: Spearman's rank correlation of its score with ratings.
        gated: The figure that `--fail-under` tests, when there are no labels on criteria.
        bounds: A range that holds that figure, whatever the unknown verdicts turn out to be.
        trust: `yes`, `with_care`, `no` or `too_little_evidence`, by the rule in docs/labels.md.
        conclusion: That answer as a sentence, with its evidence.
        disagreements: The worst first.
        by_field: Its passes against most thumbs, for each value of the field that `by` named.
        by_length: The same against the answer's length, if the responses are known and differ.
        ci95: Each figure's 95% confidence interval, by the figure's name.
        undefined: The reason for each figure that is None, by its name.
    """

    name: str
    tasks: int
    unknown: int
    unmatched: int
    kappa: float | None
    macro_f1: float | None
    recall: float | None
    false_alarms: float | None
    confusion: Confusion
    auroc: float | None
    spearman: float | None
    gated: Literal["macro_f1", "auroc", "spearman"]
    bounds: tuple[float, float] | None
    trust: Trust
    conclusion: str
    disagreements: list[TaskDisagreement]
    by_field: Breakdown | None = None
    by_length: ByLength | None = None


class WholeTaskRank(Figures):
    """One judge's row in the ranking, on the tasks that every judge has a known score for.

    Attributes:
        name: The judge's name.
        tasks: The number of those tasks.
        value: Its AUROC against thumbs, or its Spearman correlation with ratings.
        gap: That, minus the top-ranked judge's. The interval is paired.
        ci95: Each figure's 95% confidence interval, by the figure's name.
        undefined: The reason for each figure that is None, by its name.
    """

    name: str
    tasks: int
    value: float | None
    gap: float | None


class WholeTasks(Figures):
    """How well judges agree with labels for whole tasks.

    Attributes:
        kind: Whether the labels are `thumbs` or a `rating`.
        labels: The number of labels on judged tasks.
        tasks: The number of tasks that they are on.
        shared_tasks: How many of those have two or more labels.
        alpha: The raters' agreement on the shared tasks: Krippendorff's ordinal alpha.
        judges: Each judge's figures, in the order given.
        ranking: The judges, best first. Empty if there is one, or if no task can tell them apart.
        conclusion: Whether to trust the judge on whole tasks or, of several, the best one.
        ci95: Each figure's 95% confidence interval, by the figure's name.
        undefined: The reason for each figure that is None, by its name.
    """

    kind: Literal["thumbs", "rating"]
    labels: int
    tasks: int
    shared_tasks: int
    alpha: float | None
    judges: list[WholeTaskJudge]
    ranking: list[WholeTaskRank]
    conclusion: str
