"""The parts of an audit without labels; `report.py` has the whole.

A pair is one criterion of one task. `before` is under the baseline, and `after` under the judge
that would take its place.
"""

from typing import Literal

from rubricjudge.audit.results import Figures, Pair
from rubricjudge.model.base import Frozen
from rubricjudge.scoring.figures import Figure

Metric = Literal["pass_rate", "score"]
Source = Literal["grades", "clbench", "table"]


class Cells(Frozen):
    """A confusion matrix of two judges, neither of which is the truth.

    Attributes:
        both: Both say met or, of a task, that it passes.
        only_before: Only the baseline does.
        only_after: Only the other judge does.
        neither: Neither does.
    """

    both: int
    only_before: int
    only_after: int
    neither: int


class Agreement(Figures):
    """How far two judges agree on met or not, or on pass or fail.

    Attributes:
        compared: The number of pairs, or of tasks, that both settled.
        share: The share of them on which they agree.
        kappa: Cohen's kappa.
        macro_f1: The mean of the F1 scores for met and for unmet.
        confusion: The confusion matrix.
        ci95: Each figure's 95% confidence interval, by the figure's name.
        undefined: The reason for each figure that is None, by its name.
    """

    compared: int
    share: float | None
    kappa: float | None
    macro_f1: float | None
    confusion: Cells


class LevelAgreement(Figures):
    """How far two judges agree on the levels of graded criteria.

    Attributes:
        compared: The number of graded pairs that both settled.
        share: The share of them on which they choose the same level.
        weighted_kappa: Quadratic weighted kappa, on the levels' values.
        confusion: The number of pairs by the baseline's level and then the other's, highest first.
        ci95: Each figure's 95% confidence interval, by the figure's name.
        undefined: The reason for each figure that is None, by its name.
    """

    compared: int
    share: float | None
    weighted_kappa: float | None
    confusion: dict[str, dict[str, int]]


class Leniency(Frozen):
    """How much kinder to the responses a judge is than the baseline, overall or in one place.

    Attributes:
        kind: `all`; or what the place is: a `criterion`, a `tag`, or a value of the field `by`.
        name: The criterion's text, the tag or the value. Empty for `all`.
        pairs: The number of pairs compared.
        agreement: The share of them to which the two give the same value.
        kinder: The pairs on which the judge is kinder. Missing a penalty is kind.
        harsher: The pairs on which it is harsher.
        gap: The mean of its value minus the baseline's, with a penalty's sign reversed.
        p_value: Of a paired test that the gap is 0, with Holm's correction over the places. None
            if there are too few groups of tasks for a test.
        clear: Whether the gap is beyond chance.
    """

    kind: Literal["all", "criterion", "tag", "by"]
    name: str
    pairs: int
    agreement: float
    kinder: int
    harsher: int
    gap: Figure
    p_value: float | None
    clear: bool


class Shift(Frozen):
    """How a figure would move, on the tasks that both judged.

    Attributes:
        before: The figure under the baseline, as `summarize` gives it.
        after: The figure under the other judge.
        change: `after` minus `before`, with a paired interval.
        clear: Whether the change is beyond chance, however the unknown verdicts turn out.
    """

    before: Figure
    after: Figure
    change: Figure
    clear: bool


class Standing(Frozen):
    """One value of the field `by`, such as a model, under each judge.

    Attributes:
        name: The value.
        tasks: The number of its tasks.
        before: Its figure under the baseline.
        after: Its figure under the other judge.
        rank_before: Its rank under the baseline, from 1. A figure that unknown verdicts leave open
            is ranked by the middle of its bounds, and equal figures share a rank.
        rank_after: Its rank under the other judge.
    """

    name: str
    tasks: int
    before: Figure
    after: Figure
    rank_before: int
    rank_after: int


class Reversal(Frozen):
    """Two values that the judges put in opposite orders.

    Attributes:
        ahead_before: The one that leads under the baseline.
        ahead_after: The one that leads under the other judge.
        p_value: The larger of the two leads' p-values, with Holm's correction over every two
            values.
        clear: Whether both leads are beyond chance.
    """

    ahead_before: str
    ahead_after: str
    p_value: float
    clear: bool


class Reranking(Figures):
    """How the order of a field's values would move.

    Attributes:
        metric: The figure that they are ranked by.
        standings: The values, in the baseline's order.
        tau: Kendall's tau-b between the two orders: 1 if they are the same, -1 if opposite.
        reversals: Every two values that change places, the clearest first.
        ci95: Tau's 95% confidence interval, under `tau`. None with under 10 groups of tasks.
        undefined: The reason, if tau is None.
    """

    metric: Metric
    standings: list[Standing]
    tau: float | None
    reversals: list[Reversal]


class Dispute(Pair):
    """A pair to which two judges give different values.

    Attributes:
        task_id: The task's id.
        sample: Which response, if the task has several.
        criterion: The criterion's id.
        text: The criterion's text.
        penalty: Whether it is a penalty, so that met means that the bad thing happened.
        before: The baseline's verdict: `met`, `unmet` or a level.
        after: The other judge's.
        kinder: Whether the other judge is kinder to the response. None for a condition.
        reason_before: The baseline's reason, if it gave one.
        reason_after: The other judge's.
    """

    text: str
    penalty: bool
    before: str
    after: str
    kinder: bool | None
    reason_before: str | None
    reason_after: str | None


class Swap(Frozen):
    """One judge beside the baseline.

    Attributes:
        name: The judge's name.
        tasks: The number of tasks that both judged.
        groups: The number of groups, or else tasks, behind the intervals on pairs.
        agreement: On whether each pair is met.
        levels: On the levels of graded criteria, if there are any.
        task_level: On whether each task passes.
        macro_f1_bounds: Macro-F1 if they differed on every pair of those tasks that either left
            unknown or lacks, and if they agreed on every one.
        leniency: How much kinder the judge is overall. None if only conditions were compared.
        places: The same for each criterion, tag and value of `by` that has five pairs or more. The
            clear ones come first, and then the widest gaps.
        untested_places: How many places, listed or not, have too little data for a test.
        headline: The figure that the baseline's scoring rule shows first.
        pass_rate: How the pass rate would move, if both judges give one.
        score: How the mean score would move.
        ranking: How the order of the values of `by` would move, if there are several.
        disagreements: The pairs on which they differ, the widest and most confident first.
        unknown: The pairs left out because either verdict is unknown.
        unjudged: The pairs left out because no judge had a say: empty answers, and code's checks.
        only_before: The pairs that only the baseline judged.
        only_after: The pairs that only this judge did.
    """

    name: str
    tasks: int
    groups: int
    agreement: Agreement
    levels: LevelAgreement | None
    task_level: Agreement
    macro_f1_bounds: tuple[float, float] | None
    leniency: Leniency | None
    places: list[Leniency]
    untested_places: int
    headline: Metric
    pass_rate: Shift | None
    score: Shift | None
    ranking: Reranking | None
    disagreements: list[Dispute]
    unknown: int
    unjudged: int
    only_before: list[Pair]
    only_after: list[Pair]


class Consistency(Figures):
    """How far one model's repeated votes on the same pair agree, on met or not.

    Attributes:
        model: The model that was sampled: the judge, or a member of its panel or cascade.
        samples: The most votes that it gave on a pair.
        pairs: The number of pairs with two or more known votes.
        share: The chance that two of a pair's votes agree.
        alpha: Krippendorff's alpha, which allows for agreement by chance as kappa does.
        split: The number of pairs whose votes aren't all the same.
        ci95: Each figure's 95% confidence interval, by the figure's name.
        undefined: The reason for each figure that is None, by its name.
    """

    model: str
    samples: int
    pairs: int
    share: float | None
    alpha: float | None
    split: int


class JudgeFacts(Frozen):
    """What is known of one judge by itself, over all its verdicts.

    Attributes:
        name: The judge's name.
        source: What its verdicts were read from: `grades`, `clbench` or `table`.
        verdicts: The number of its known verdicts.
        unknown: The number of its unknown ones, apart from those on empty answers.
        cost: What they cost in US dollars, if that is known.
        cost_per_1000: US dollars per 1,000 known verdicts.
        consistency: Its self-consistency, for each of its models that has samples.
    """

    name: str
    source: Source
    verdicts: int
    unknown: int
    cost: float | None
    cost_per_1000: float | None
    consistency: list[Consistency]
