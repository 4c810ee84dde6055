"""The parts of an audit without labels; `report.py` has the whole.

A pair is one criterion of one task. `before` is under the baseline, and `after` under the judge
that would take its place.
"""

from typing import Literal

from rubricjudge.audit.figures import Figures
from rubricjudge.audit.results import Pair
from rubricjudge.model.base import Frozen
from rubricjudge.scoring.comparison.results import Metric
from rubricjudge.scoring.figures import Figure

PlaceKind = Literal["criterion", "tag", "by"]


class Place(Figures):
    """How much more lenient a judge is than the baseline, on some of the pairs.

    Attributes:
        kind: What they share: a `criterion`, a `tag`, or a value of the field `by`.
        name: The criterion's text, the tag or the value.
        pairs: The number of pairs compared.
        agreement: The share of them to which the two give the same value.
        leniency: As for the whole `Swap`.
        p_value: Of a paired test that leniency is 0, with Holm's correction over all the places.
            None if there are too few groups of tasks for a test.
        clear: Whether that is at most 0.05.
        ci95: Leniency's 95% confidence interval, under `leniency`.
        undefined: Empty.
    """

    kind: PlaceKind
    name: str
    pairs: int
    agreement: float
    leniency: float
    p_value: float | None
    clear: bool


class Shift(Frozen):
    """How the pass rate or the mean score would move, on the tasks that both judged.

    Attributes:
        metric: Which of the two it is.
        before: The figure under the baseline, as `summarize` gives it.
        after: The figure under the other judge.
        change: `after` minus `before`, with a paired interval.
    """

    metric: Metric
    before: Figure
    after: Figure
    change: Figure


class Standing(Frozen):
    """One value of the field `by`, such as a model, on each judge's leaderboard.

    Attributes:
        name: The value.
        before: Its figure under the baseline.
        after: Its figure under the other judge.
        rank_before: Its rank under the baseline, as `rank` gives it.
        rank_after: Its rank under the other judge.
    """

    name: str
    before: Figure
    after: Figure
    rank_before: int
    rank_after: int


class Reversal(Frozen):
    """Two values that the judges put in opposite orders.

    Attributes:
        ahead_before: The one that leads under the baseline.
        ahead_after: The one that leads under the other judge.
        clear: Whether each lead is beyond chance on its own leaderboard.
    """

    ahead_before: str
    ahead_after: str
    clear: bool


class Reranking(Frozen):
    """How a leaderboard would move.

    Attributes:
        metric: The figure that is ranked on.
        tasks: The number of tasks that every value has.
        standings: The values, in the baseline's order.
        tau: Kendall's tau-b between the two orders: 1 if they are the same, and -1 if opposite.
            None if a judge ties them all.
        reversals: Every two values that change places.
    """

    metric: Metric
    tasks: int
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
        before: The baseline's verdict: `met`, `unmet` or a level.
        after: The other judge's.
        reason_before: The baseline's reason, if it gave one.
        reason_after: The other judge's.
        lenient: Whether the other judge is the kinder to the response. None if they differ on
            whether a criterion applies.
    """

    text: str
    before: str
    after: str
    reason_before: str | None
    reason_after: str | None
    lenient: bool | None = None


class Swap(Figures):
    """One judge beside the baseline, on the pairs that both gave a known verdict.

    Attributes:
        name: The judge's name.
        pairs: The number of those pairs.
        tasks: The number of tasks that both judged.
        groups: The number of groups, or else tasks, behind the intervals.
        can_tell: Whether they are enough for any difference to be beyond chance.
        agreement: The share of pairs on which they agree about met or not.
        kappa: Cohen's kappa, on met or not.
        same_level: The share of graded criteria on which they choose the same level.
        weighted_kappa: Quadratic weighted kappa, on graded criteria.
        leniency: The mean of its value minus the baseline's, with a penalty's sign reversed.
        kinder: The number of pairs on which it favours the response more than the baseline does.
        harsher: The number on which it favours it less.
        places: Leniency for each value of `by`, and each criterion and tag that could be tested.
            The clear ones come first, and then the widest gaps.
        shifts: How the pass rate and the score would move, the headline first.
        ranking: How the leaderboard of the values of `by` would move, if they have one.
        disagreements: The pairs on which they differ, the widest and most confident first.
        unknown: The number of pairs left out because either verdict is unknown.
        unjudged: Those left out because no judge had a say: empty answers, and code's checks.
        only_before: The pairs that only the baseline judged.
        only_after: The pairs that only this judge did.
        ci95: Each figure's 95% confidence interval, by the figure's name.
        undefined: The reason for each figure that is None, by its name.
    """

    name: str
    pairs: int
    tasks: int
    groups: int
    can_tell: bool
    agreement: float
    kappa: float | None
    same_level: float | None
    weighted_kappa: float | None
    leniency: float | None
    kinder: int
    harsher: int
    places: list[Place]
    shifts: list[Shift]
    ranking: Reranking | None
    disagreements: list[Dispute]
    unknown: int
    unjudged: int
    only_before: list[Pair]
    only_after: list[Pair]


class Consistency(Figures):
    """How far one model's repeated votes on the same pair agree.

    Attributes:
        model: The model that was sampled: the judge, or a member of its panel or cascade.
        pairs: The number of pairs with two or more known votes.
        split: The number of them whose votes aren't all the same.
        agreement: The chance that two of a pair's votes agree about met or not.
        alpha: Krippendorff's alpha on met or not, which allows for chance as kappa does.
        same_level: The chance that two votes on a graded criterion choose the same level.
        ci95: Each figure's 95% confidence interval, by the figure's name.
        undefined: The reason for each figure that is None, by its name.
    """

    model: str
    pairs: int
    split: int
    agreement: float
    alpha: float | None
    same_level: float | None


class JudgeFacts(Frozen):
    """What is known of one judge by itself, over all its verdicts.

    Attributes:
        name: The judge's name.
        verdicts: The number of its known verdicts.
        unknown: The number of its unknown ones, apart from those on empty answers.
        cost: What they cost in US dollars, if that is known.
        cost_per_1000: US dollars per 1,000 known verdicts.
        consistency: Its self-consistency, for each of its models that has samples.
    """

    name: str
    verdicts: int
    unknown: int
    cost: float | None
    cost_per_1000: float | None
    consistency: list[Consistency]
