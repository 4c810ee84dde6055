import krippendorff
import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as reference

from rubricjudge import InputError
from rubricjudge.audit import Label, audit
from rubricjudge.audit.stats.alt_test import p_value, rejections
from rubricjudge.audit.stats.estimates import from_confusion
from rubricjudge.audit.stats.metrics import confusion_rows, kappa


def table(values, rater=None, per_task=1):
    return [Label(str(n // per_task), f"c{n % per_task}", v, rater) for n, v in enumerate(values)]


def close(value):
    return pytest.approx(value, abs=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_figures_match_scikit_learn(seed):
    random = np.random.default_rng(seed)
    people = random.choice([0, 0.5, 1], 200)
    judge = np.where(random.random(200) < 0.5, people, random.choice([0, 0.5, 1], 200))
    chance = (0.4 * judge + 0.6 * random.random(200)).round(2)
    rows = [Label(str(n), "c0", judge[n], probability=chance[n]) for n in range(200)]
    [found] = audit(rows, table(people)).judges
    met = people == 1, judge == 1
    assert found.accuracy == close(reference.accuracy_score(*met))
    assert found.balanced_accuracy == close(reference.balanced_accuracy_score(*met))
    assert found.macro_f1 == close(reference.f1_score(*met, average="macro"))
    assert found.kappa == close(reference.cohen_kappa_score(*met))
    assert found.mcc == close(reference.matthews_corrcoef(*met))
    assert found.auroc == close(reference.roc_auc_score(met[0], chance))
    quadratic = reference.cohen_kappa_score(people * 2, judge * 2, weights="quadratic")
    assert found.weighted_kappa == close(quadratic)
    tn, fp, fn, tp = reference.confusion_matrix(*met).ravel()
    assert found.confusion.model_dump() == {"tp": tp, "fp": fp, "fn": fn, "tn": tn}
    assert found.undefined.keys() == {"gap_to_raters", "alt_test"}
    for name in found.ci95.keys() - found.undefined.keys():
        low, high = found.ci95[name]
        assert low < getattr(found, name) < high or low == 0, name


@pytest.mark.parametrize("seed", range(4))
def test_alpha_and_pairwise_f1_with_gaps_and_no_rater_ids(seed):
    random = np.random.default_rng(seed)
    truth = random.random(120) < 0.4
    votes = np.where(random.random((4, 120)) < 0.3, np.nan, truth ^ (random.random((4, 120)) < 0.2))
    given = [(n, v) for rater in votes for n, v in enumerate(rater) if not np.isnan(v)]
    result = audit(table(truth), [Label(str(n), "c0", v) for n, v in given])
    assert result.humans.alpha == close(krippendorff.alpha(votes, level_of_measurement="nominal"))
    pooled = [v == 1 for _, v in given], [truth[n] for n, _ in given]
    [judge] = result.judges
    assert judge.pairwise_f1 == close(reference.f1_score(*pooled, average="macro"))
    assert judge.ties == result.humans.ties > 0
    assert judge.alt_test is None
    assert "no rater ids" in judge.undefined["alt_test"]


def test_calibration_error_by_hand():
    rows = [Label(str(n), "c0", p > 0.5, probability=p) for n, p in enumerate([0.9, 0.9, 0.2, 0.2])]
    [judge] = audit(rows, table([1, 0, 0, 0])).judges
    assert judge.calibration_error == close((0.8 + 0.4) / 4)


def test_perfect_agreement_has_wilsons_interval():
    [judge] = audit(table([1, 0] * 10), table([1, 0] * 10)).judges
    assert judge.ci95["accuracy"] == pytest.approx((20 / (20 + 1.96**2), 1), abs=1e-4)
    assert judge.ci95["kappa"][0] < 0.75


def test_few_groups_and_rare_answers_give_wide_intervals():
    two_tasks = table([1, 0] * 100, per_task=100)
    assert audit(two_tasks, two_tasks).judges[0].ci95["accuracy"][0] < 0.35
    one_unmet = table([0] + [1] * 500)
    assert audit(one_unmet, one_unmet).judges[0].ci95["balanced_accuracy"][0] < 0.55


def test_intervals_cover_the_truth_when_errors_come_by_task():
    random, covered = np.random.default_rng(0), 0
    for _ in range(2000):
        people = random.random(120) < 0.5
        wrong = np.repeat(random.random(15) < 0.15, 8)
        rows = confusion_rows(people, people ^ wrong)
        low, high = from_confusion(rows, np.arange(120) // 8, kappa=kappa)["kappa"].ci95
        covered += low <= 0.7 <= high
    assert covered / 2000 >= 0.93


def test_the_audit_takes_a_task_as_one_cluster():
    people, judge = [1, 0] * 60, [0, 1] * 8 + [1, 0] * 52
    apart, together = (audit(table(judge, per_task=n), table(people, per_task=n)) for n in (1, 8))
    assert together.judges[0].ci95["kappa"][0] < apart.judges[0].ci95["kappa"][0] - 0.2


def test_alt_test_on_a_worked_case():
    # Each rater strays alone on 10 of 60 pairs. There the other two raters see a split, so a tie.
    truth = np.arange(60) % 2 == 0
    labels = [x for r in range(3) for x in table(truth ^ (np.arange(60) // 10 == r), f"r{r}")]
    wrong_on_the_last_30 = truth ^ (np.arange(60) >= 30)
    result = audit({"right": table(truth), "wrong": table(wrong_on_the_last_30)}, labels)
    right, wrong = (judge.alt_test for judge in result.judges)
    assert (right.advantage_probability, right.may_replace) == (1, ["crowd", "skilled", "expert"])
    assert (wrong.advantage_probability, wrong.may_replace) == (0.5, [])
    assert result.humans.raters[0].accuracy == close(2 / 3)


def test_alt_test_statistics_match_scipy():
    random = np.random.default_rng(0)
    lead = random.choice([-1.0, 0, 1], 50)
    assert p_value(lead, 0.2) == close(stats.ttest_1samp(lead, 0.2, alternative="less").pvalue)
    for p_values in random.random((30, 6)) * 0.03:
        adjusted = stats.false_discovery_control(p_values, method="by")
        assert rejections(p_values) == (adjusted <= 0.05).sum()


def test_large_groups_that_err_alike_give_about_the_binomial_interval():
    random = np.random.default_rng(0)
    people, wrong = random.random(1500) < 0.5, random.random(1500) < 0.2
    [judge] = audit(table(people ^ wrong, per_task=50), table(people, per_task=50)).judges
    low, high = judge.ci95["accuracy"]
    assert high - low == pytest.approx(2 * 1.96 * (0.2 * 0.8 / 1500) ** 0.5, rel=0.3)


def test_two_tables_of_ratings_are_read_on_one_scale():
    random = np.random.default_rng(0)
    people = random.integers(1, 6, 100)
    judge = np.clip(people + random.integers(-1, 2, 100), 1, 5)
    result = audit(table([*judge.tolist(), "error"]), table([*map(str, people), "1"]))
    [found] = result.judges
    expected = reference.cohen_kappa_score(people, judge, weights="quadratic")
    assert (found.weighted_kappa, found.unknown) == (close(expected), 1)
    assert found.accuracy == close(((people == 5) == (judge == 5)).mean())
    assert "from 1 to 5" in result.warnings[0]
    for unlike in ([0, 1, 2], [0, 1, 1]), ([1, 3, 10], [1, 3, 5]):
        with pytest.raises(InputError, match="can't read the label"):
            audit(*map(table, unlike))
