"""The parts of an audit's result; `report.py` has the whole.

A pair is one criterion of one task. It is settled if the judge's verdict on it is known.
"""

from typing import Literal

from pydantic import Field

from rubricjudge.audit.breakdowns import Breakdown, ByLength, Concern, Slice
from rubricjudge.audit.figures import Confusion as Confusion
from rubricjudge.audit.figures import Figures as Figures
from rubricjudge.model.base import Frozen

Trust = Literal["yes", "with_care", "no", "too_little_evidence"]
Labeller = Literal["people", "model"]


class Pair(Frozen):
    """One criterion of one task: the unit that is judged and labelled.

    Attributes:
        task_id: The task's id.
        sample: Which response, if the task has several.
        criterion: The criterion's id or, if none matched, the name as it was written.
    """

    task_id: str
    sample: int | None
    criterion: str


class Disagreement(Pair):
    """A pair on which the judge and the raters' majority differ about whether it is met.

    Attributes:
        task_id: The task's id.
        sample: Which response, if the task has several.
        criterion: The criterion's id.
        text: The criterion's text.
        judge: The judge's value, in 0..1.
        labels: Each rater's value, in 0..1.
        lenient: Whether the judge was kinder to the response than people were.
        reason: The judge's reason, if it gave one.
        rater_reasons: The reasons that raters gave.
        raters: Who gave each of `labels`, or None where that isn't known.
        comments: The reason that came with each of `labels`, or None.
    """

    text: str
    judge: float
    labels: list[float]
    lenient: bool
    reason: str | None
    rater_reasons: list[str]
    raters: list[str | None] = Field(default_factory=list)
    comments: list[str | None] = Field(default_factory=list)


class TaskAgreement(Figures):
    """A judge's agreement with people on whether whole tasks pass.

    Attributes:
        tasks: The number compared: those with every required criterion labelled, and a known
            outcome on both sides.
        accuracy: The share of them on which the two agree.
        kappa: Cohen's kappa.
        confusion: The confusion matrix, with passed as positive.
        chance: The accuracy of a judge that passed as many tasks, but chose them at random.
        ci95: Each figure's 95% confidence interval, by the figure's name.
        undefined: The reason for each figure that is None, by its name.
    """

    tasks: int
    accuracy: float | None
    kappa: float | None
    confusion: Confusion
    chance: float | None = None


class Guess(Figures):
    """A guess that reads nothing, and gives each criterion's commonest label in other groups.

    Attributes:
        accuracy: Its accuracy, on the judge's `pairs`.
        macro_f1: Its macro-F1 on them.
        kappa: Its Cohen's kappa on them.
        pairwise_kappa: Its kappa against each single label, ties included.
        gap: The judge's accuracy minus the guess's. The interval is paired.
        beaten: Whether that whole interval is above 0.
        ci95: Each figure's 95% confidence interval, by the figure's name.
        undefined: The reason for each figure that is None, by its name.
    """

    accuracy: float | None
    macro_f1: float | None
    kappa: float | None
    pairwise_kappa: float | None
    gap: float | None
    beaten: bool


class AltTest(Frozen):
    """The alternative annotator test (Calderon et al., 2025): may the judge replace a rater?

    Attributes:
        raters: The number of raters that the judge was tested against.
        winning_rate: The share of them that the judge beats, by kind of rater. The test allows a
            `crowd` rater a lead of 0.1, a `skilled` one 0.15 and an `expert` 0.2.
        may_replace: The kinds of rater with a winning rate of 0.5 or more.
        advantage_probability: The share of pairs on which the judge agrees with the other raters at
            least as well as the left-out rater does, averaged over raters.
    """

    raters: int
    winning_rate: dict[str, float]
    may_replace: list[str]
    advantage_probability: float


class JudgeAudit(Figures):
    """One judge's agreement with the labels.

    A pair is one criterion of one task. Unless stated otherwise, figures are over `pairs`, and
    compare met or not with the raters' majority.

    Attributes:
        name: The judge's name.
        pairs: The number of pairs compared: those with a known verdict and a majority.
        accuracy: The share on which the judge agrees.
        balanced_accuracy: The mean of its accuracy on met pairs and on unmet ones.
        macro_f1: The mean of the F1 scores for met and for unmet.
        kappa: Cohen's kappa.
        mcc: The Matthews correlation coefficient.
        pairwise_f1: Macro-F1 against each single label, with no majority, as in HealthBench.
        pairwise_kappa: Cohen's kappa against each single label, ties included. `trust` rests on it.
        gap_to_raters: That kappa minus the raters' with each other, both on the settled pairs that
            have two or more labels. The interval is paired.
        weighted_kappa: Quadratic weighted kappa on graded criteria, against the raters' most common
            level.
        same_level: On graded criteria, the share of labels whose exact level the judge gives.
        auroc: The area under the ROC curve, if the judge gives probabilities.
        calibration_error: The expected calibration error of those probabilities, in ten bins.
        leniency: The share of pairs where the judge is kinder than people, minus the share where it
            is harsher.
        confusion: The confusion matrix.
        macro_f1_bounds: Macro-F1 if every unknown verdict were wrong, and if every one were right.
        matched: The pairs with both a verdict and a label: `pairs` + `ties` + `unknown`.
        ties: The pairs left out because the raters were evenly split.
        unknown: The pairs left out because the verdict is unknown.
        unknown_share: `unknown` / `matched`.
        groups: The number of groups, or else tasks, that the intervals take as independent.
        cost_per_1000: US dollars per 1,000 known verdicts, if the cost is known.
        task_level: Agreement on whether whole tasks pass.
        alt_test: Whether the judge may replace a rater, if there are enough raters to tell.
        trust: `yes`, `with_care`, `no` or `too_little_evidence`, by the rule in docs/auditing.md.
        conclusion: That answer in words, with its evidence.
        by_tag: Agreement on each tag, worst first.
        by_criterion: Agreement on each criterion's text, worst first.
        by_kind: Agreement on the criteria that few tasks share, pooled: penalties, and the rest.
        concerns: The criteria, tags and pools on which it fails, is weak or is untested.
        guess: How a guess that reads nothing does on the same pairs.
        by_field: Agreement and leniency for each value of the field that `by` named.
        by_length: Leniency against the answer's length, if the responses are known and differ.
        disagreements: Where the judge differs from people, the clearest majorities first.
        unmatched_labels: The labelled pairs that have no verdict.
        unmatched_verdicts: The judged pairs that have no label.
        ci95: Each figure's 95% confidence interval, by the figure's name.
        undefined: The reason for each figure that is None, by its name.
    """

    name: str
    pairs: int
    accuracy: float | None
    balanced_accuracy: float | None
    macro_f1: float | None
    kappa: float | None
    mcc: float | None
    pairwise_f1: float | None
    weighted_kappa: float | None
    auroc: float | None
    calibration_error: float | None
    leniency: float | None
    confusion: Confusion
    macro_f1_bounds: tuple[float, float] | None
    matched: int
    ties: int
    unknown: int
    unknown_share: float
    groups: int
    cost_per_1000: float | None
    task_level: TaskAgreement
    alt_test: AltTest | None
    trust: Trust
    conclusion: str
    by_tag: list[Slice]
    by_criterion: list[Slice]
    disagreements: list[Disagreement]
    unmatched_labels: list[Pair]
    unmatched_verdicts: list[Pair]
    pairwise_kappa: float | None = None
    gap_to_raters: float | None = None
    same_level: float | None = None
    by_kind: list[Slice] = Field(default_factory=list)
    concerns: list[Concern] = Field(default_factory=list)
    guess: Guess | None = None
    by_field: Breakdown | None = None
    by_length: ByLength | None = None


class Rater(Figures):
    """One rater's agreement with each other label on the same pairs.

    Attributes:
        name: The rater's id.
        pairs: The number of pairs that both this rater and someone else labelled.
        accuracy: The share of the other labels that this rater agrees with.
        pairwise_f1: Macro-F1 against those labels.
        kappa: Cohen's kappa against those labels.
        ci95: Each figure's 95% confidence interval, by the figure's name.
        undefined: The reason for each figure that is None, by its name.
    """

    name: str
    pairs: int
    accuracy: float | None
    pairwise_f1: float | None
    kappa: float | None


class Humans(Figures):
    """How well the raters agree with each other: the ceiling to measure a judge against.

    Attributes:
        alpha: Krippendorff's nominal alpha on met or not, over the shared pairs.
        pairwise_f1: Macro-F1 of each label against each other one, over the shared pairs.
        pairwise_kappa: The kappa of each label against each other one, over the shared pairs.
        labels: The number of labels.
        pairs: The number of labelled pairs.
        shared_pairs: How many of them have two or more labels.
        ties: How many have their raters evenly split.
        raters: The figures of each named rater who labelled a shared pair.
        ci95: Each figure's 95% confidence interval, by the figure's name.
        undefined: The reason for each figure that is None, by its name.
    """

    alpha: float | None
    pairwise_f1: float | None
    labels: int
    pairs: int
    shared_pairs: int
    ties: int
    raters: list[Rater]
    pairwise_kappa: float | None = None


class Rank(Figures):
    """One judge's row in the ranking, on the pairs where every judge's verdict is known.

    Attributes:
        name: The judge's name.
        pairs: The number of those pairs.
        macro_f1: Its macro-F1 on them.
        kappa: Its Cohen's kappa on them.
        gap: Its macro-F1 minus the top-ranked judge's. The interval is paired.
        pairwise_f1: Its macro-F1 against each single label, with the raters' ties put back.
        cost_per_1000: US dollars per 1,000 known verdicts, if the cost is known.
        ci95: Each figure's 95% confidence interval, by the figure's name.
        undefined: The reason for each figure that is None, by its name.
    """

    name: str
    pairs: int
    macro_f1: float | None
    kappa: float | None
    gap: float | None
    cost_per_1000: float | None
    pairwise_f1: float | None = None
