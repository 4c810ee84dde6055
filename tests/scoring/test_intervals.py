import numpy as np
import pytest
from scipy import stats

from rubricjudge import Task, Verdict, save_grades, summarize
from rubricjudge.scoring.intervals import Spread, mean_interval, mean_spread
from rubricjudge.scoring.rules import make_grade
from tests.scoring.comparison.runs import grade


def singles(values):
    return [(1, value, value) for value in values]


def wilson(hits, n):
    return tuple(stats.binomtest(hits, n).proportion_ci(method="wilson"))


def width(interval):
    return interval[1] - interval[0]


@pytest.mark.parametrize(
    ("hits", "n"), [(0, 1), (1, 1), (0, 5), (3, 3), (4, 8), (50, 200), (0, 200), (30, 30)]
)
def test_ungrouped_passes_get_wilsons_interval(hits, n):
    assert mean_interval(singles([1] * hits + [0] * (n - hits))) == pytest.approx(wilson(hits, n))


def test_an_end_near_a_few_events_is_poissons():
    # Brown, Cai and DasGupta give 0.355 / n for two events.
    low, high = mean_interval(singles([1] * 48 + [0] * 2))
    assert (low, high) == pytest.approx((wilson(48, 50)[0], 1 - 0.355 / 50), abs=3e-4)


@pytest.mark.parametrize("share", [0.8, 0.975])
@pytest.mark.parametrize(("groups", "within"), [(2, 0.12), (3, 0.01), (5.5, 1e-3), (30, 1e-6)])
def test_students_quantile_is_scipys(share, groups, within):
    exact = stats.t.ppf(share, groups - 1)
    assert Spread(0, 1, groups).t(share) == pytest.approx(exact, rel=within)


@pytest.mark.parametrize("passing", [0, 5, 10])
def test_groups_that_pass_or_fail_as_one_count_as_one_task_each(passing):
    groups = [(20, 20, 20)] * passing + [(20, 0, 0)] * (10 - passing)
    assert mean_interval(groups) == pytest.approx(wilson(passing, 10))


def test_one_group_says_almost_nothing():
    assert width(mean_interval([(1000, 500, 500)])) > 0.85


def test_scores_far_from_the_ends_get_about_students_interval():
    values = np.random.default_rng(3).normal(0.5, 0.05, 40)
    students = stats.ttest_1samp(values, 0).confidence_interval()
    assert mean_spread([1] * 40, values).error == pytest.approx(stats.sem(values))
    assert mean_interval(singles(values)) == pytest.approx(tuple(students), abs=0.002)


def test_equal_scores_leave_a_width_on_both_sides():
    low, high = mean_interval(singles([0.8] * 30))
    assert 0.7 < low < 0.8 < high < 0.85


def test_unknown_verdicts_give_the_lowest_and_the_highest_end():
    groups = singles([1] * 10 + [0] * 10) + [(1, 0, 1)] * 10
    assert mean_interval(groups) == pytest.approx((wilson(10, 30)[0], wilson(20, 30)[1]))


@pytest.mark.parametrize(("groups", "rate"), [(2, 0.03), (10, 0.03), (10, 0.5), (60, 0.5)])
def test_coverage_with_uneven_groups_that_pass_or_fail_together(groups, rate):
    random = np.random.default_rng(1)
    covered = 0
    for _ in range(1000):
        sizes = random.geometric(0.25, groups)
        hits = random.binomial(sizes, random.beta(rate / 2, (1 - rate) / 2, groups))
        low, high = mean_interval(list(zip(sizes, hits, hits, strict=True)))
        covered += low <= rate <= high
    assert covered >= 930


@pytest.mark.parametrize("groups", [30, 100])
@pytest.mark.parametrize("size", [1, 10])
@pytest.mark.parametrize("shape", [(7, 3), (8, 1), (1, 1)])
def test_at_most_a_fifth_wider_than_the_plain_cluster_bootstrap(groups, size, shape):
    random = np.random.default_rng(5)
    sums = random.beta(*shape, groups) * size
    plain = stats.bootstrap((sums / size,), np.mean, method="percentile", rng=random)
    ours = mean_interval([(size, each, each) for each in sums])
    assert 0.95 < width(ours) / width(plain.confidence_interval) < 1.2


def test_a_mean_of_categories_takes_no_width_from_how_the_categories_differ():
    rates = np.array([0.94, 0.9, 0.1, 0.06])
    grades = [
        grade(f"{c}-{n}", int(n < rate * 50), metadata={"c": c})
        for c, rate in enumerate(rates)
        for n in range(50)
    ]
    stratified = 2 * 1.96 * np.sqrt((rates * (1 - rates) / 50).sum()) / 4
    found = summarize(grades, by="c", mean_of="groups").pass_rate
    assert width(found.ci95) == pytest.approx(stratified, rel=0.05)
    by_id = summarize(grades, by="id", mean_of="groups").pass_rate
    assert by_id.ci95 == pytest.approx(wilson(100, 200), abs=1e-5)


def test_a_penalty_that_was_never_incurred_does_not_set_the_width(cli):
    """Shaped like 100 real HealthBench tasks: a mean of 0.485, and a standard error of 0.028."""
    scores = stats.norm.ppf((np.arange(100) + 0.5) / 100, 0.485, 0.29).clip(0, 0.97)
    rubric = [{"text": "Helps", "weight": 1}, {"text": "Harms", "weight": -9}]
    tasks = [Task(id=n, response="r", rubric=rubric) for n in range(100)]
    verdicts = [[Verdict.of_value("c1", x), Verdict.of_value("c2", 0)] for x in scores.tolist()]
    save_grades(list(map(make_grade, tasks, verdicts)), "grades.jsonl")
    score = cli("score", "grades.jsonl", "--json").json["score"]
    assert score["value"] == pytest.approx(0.485)
    assert score["ci95"] == pytest.approx([0.43, 0.54], abs=0.005)
