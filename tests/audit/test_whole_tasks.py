"""A judge's passes and scores, against thumbs and ratings."""

import itertools
import json

import krippendorff
import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from rubricjudge import save_grades
from rubricjudge.audit import Label, audit, corrected_scores
from rubricjudge.audit.stats import ranks
from rubricjudge.formats.labels import save_labels
from rubricjudge.model.errors import InputError
from tests.audit.test_audit import graded

RUBRIC = ["Is right", "Is clear", "Is kind"]
RANDOM = np.random.default_rng(0)
MET = (RANDOM.random((200, 3)) < 0.8) * 1
PASSED, SCORES = MET.all(axis=1), MET.mean(axis=1)
THUMBS = PASSED ^ (RANDOM.random(200) < 0.06)
RATINGS = np.clip(MET.sum(axis=1) * 2 - 1 - RANDOM.integers(0, 2, 200), 1, 5)
NOISE = RANDOM.random(200) < 0.5


def run(met=MET, about=lambda n: {}):
    rows = np.asarray(met).tolist()
    return [graded(str(n), row, rubric=RUBRIC, **about(n)) for n, row in enumerate(rows)]


def labels(values, rater=None, **more):
    return [Label(str(n), None, x, rater, **more) for n, x in enumerate(np.array(values).tolist())]


def whole(judged, given, **more):
    return audit(judged, given, **more).whole_tasks.judges[0]


def test_thumbs_are_set_against_the_pass_and_the_score():
    result = audit(run(), labels(THUMBS))
    [found] = result.whole_tasks.judges
    assert found.kappa == pytest.approx(metrics.cohen_kappa_score(THUMBS, PASSED))
    assert found.macro_f1 == pytest.approx(metrics.f1_score(THUMBS, PASSED, average="macro"))
    assert found.auroc == pytest.approx(metrics.roc_auc_score(THUMBS, SCORES))
    assert found.recall == pytest.approx((~PASSED)[~THUMBS].mean())
    assert found.false_alarms == pytest.approx((~PASSED)[THUMBS].mean())
    assert {int(x.task_id) for x in found.disagreements} == set(np.flatnonzero(THUMBS != PASSED))
    assert result.conclusion.startswith("You can trust m on whole tasks")
    assert (result.judges[0].trust, result.judges[0].kappa) == ("yes", None)


def test_ratings_are_set_against_the_score_beside_the_raters_own_agreement():
    other = np.clip(RATINGS + NOISE, 1, 5)
    found = audit(run(), [*labels(RATINGS, "ana"), *labels(other, "ben")]).whole_tasks
    expected = stats.spearmanr([*RATINGS, *other], [*SCORES, *SCORES]).statistic
    assert found.judges[0].spearman == pytest.approx(expected)
    alpha = krippendorff.alpha([RATINGS, other], level_of_measurement="ordinal")
    assert (found.alpha, found.shared_tasks) == (pytest.approx(alpha), 200)


def test_spearmans_interval_is_near_a_bootstraps_and_copies_in_a_group_add_nothing():
    def spearman(a, b):
        return stats.spearmanr(a, b).statistic

    ratings = RATINGS + 3 * NOISE
    expected = stats.bootstrap((ratings, SCORES), spearman, paired=True, n_resamples=500, rng=0)
    ends = whole(run(), labels(ratings)).ci95["spearman"]
    assert ends == pytest.approx(expected.confidence_interval, abs=0.025)
    copies = run([*MET, *MET], lambda n: {"group": str(n % 200)})
    assert whole(copies, labels([*ratings, *ratings])).ci95["spearman"] == pytest.approx(ends)


@pytest.mark.parametrize(
    ("met", "given", "trust", "why"),
    [
        (MET, NOISE, "no", "agrees poorly"),
        (MET, 6 - RATINGS, "no", "a higher label means a better answer"),
        (np.ones((200, 3), int), RATINGS, "no", "one score"),
        (MET[:20], PASSED[:20], "too_little_evidence", "only 20 tasks"),
        (np.ones((200, 3), int), np.ones(200), "too_little_evidence", "both good and bad"),
        (MET[:60], PASSED[:60], "with_care", "only 60 tasks"),
        # No task passes, as under a hard rubric, but the score still tells good from bad.
        (MET * [1, 1, 0], MET[:, :2].all(axis=1), "with_care", "pass or fail agrees poorly"),
    ],
)
def test_the_conclusion(met, given, trust, why):
    found = whole(run(met), labels(given))
    assert (found.trust, why in found.conclusion) == (trust, True), found.conclusion


def test_judges_are_ranked_with_a_paired_gap():
    result = audit({"poor": run(MET[::-1]), "good": run()}, labels(THUMBS))
    good, poor = result.whole_tasks.ranking
    areas = [metrics.roc_auc_score(THUMBS, each) for each in (SCORES[::-1], SCORES)]
    assert (good.name, poor.gap) == ("good", pytest.approx(areas[0] - areas[1]))
    assert poor.ci95["gap"][1] < 0
    assert "Do not trust 1 of the others" in result.conclusion


def test_by_shows_a_judge_that_favours_one_model():
    favoured = np.where(np.arange(200)[:, None] % 2, 1, MET)
    grades = run(favoured, lambda n: {"metadata": {"model": "ab"[n % 2]}})
    found = whole(grades, labels(PASSED), by="model")
    leniency = {each.name: each.leniency for each in found.by_field.values}
    assert leniency == {"b": pytest.approx((~PASSED[1::2]).mean()), "a": 0}
    assert "leniency differs by model" in found.conclusion
    with pytest.raises(InputError, match="needs thumbs"):
        audit(grades, labels(RATINGS), by="model")


def test_another_tools_table_of_scores_or_of_criteria():
    assert whole(labels(SCORES), labels(THUMBS)).auroc == whole(run(), labels(THUMBS)).auroc
    table = [Label(str(n), f"c{c}", int(x)) for (n, c), x in np.ndenumerate(MET)]
    assert whole(table, labels(THUMBS)).kappa == whole(run(), labels(THUMBS)).kappa


def test_a_rubric_that_misses_what_raters_care_about():
    on_criteria = [Label(str(n), RUBRIC[c], int(x)) for (n, c), x in np.ndenumerate(MET)]
    result = audit(run(), [*on_criteria, *labels(NOISE)])
    assert (result.judges[0].trust, result.whole_tasks.judges[0].trust) == ("yes", "no")
    assert "the rubric may miss" in result.warnings[0]
    corrected = corrected_scores(run(), [*on_criteria, *labels(NOISE)])
    assert "leaves out 200 labels on whole tasks" in corrected.warnings[0]


def test_the_bounds_hold_every_outcome_of_unknown_scores():
    ratings, known = np.array([1.0, 2, 2, 3, 4, 5, 5, 1]), [0.1, 0.3, 0.3, 0.2, 0.9, 0.7]
    outcomes = [[*known, *two] for two in itertools.product(np.arange(21) / 20, repeat=2)]
    scores = np.array([*known, np.nan, np.nan])
    low, high = ranks.spearman_bounds(ratings, scores)
    seen = [stats.spearmanr(ratings, each).statistic for each in outcomes]
    assert -1 < low <= min(seen) < max(seen) <= high
    low, high = ranks.auroc_bounds((ratings > 2) * 1.0, scores)
    seen = [metrics.roc_auc_score(ratings > 2, each) for each in (outcomes[20], outcomes[-21])]
    assert (low, high) == pytest.approx(seen)


@pytest.fixture
def files(cli):
    save_grades(run(), "grades.jsonl")
    save_labels(labels(THUMBS, reason="<b>Rude</b>"), "thumbs.jsonl")
    save_labels(labels(RATINGS), "ratings.jsonl")


def test_the_terminal_the_json_and_the_page(cli, files, tmp_path):
    command = "audit", "grades.jsonl", "--labels", "thumbs.jsonl"
    out = cli(*command, "--html", "a.html").out
    assert "against thumbs on whole tasks" in out
    assert "<b>Rude</b>" in out
    saved = cli(*command, "--json").json
    assert saved["whole_tasks"]["judges"][0]["disagreements"][0]["rater_reasons"] == ["<b>Rude</b>"]
    (tmp_path / "audit.json").write_text(json.dumps(saved))
    assert cli("report", "audit.json", "-o", "b.html").code == 0
    for page in ("a.html", "b.html"):
        assert "\\u003cb>Rude" in (tmp_path / page).read_text("utf-8")


def test_the_gate_allows_for_unknown_verdicts(cli, files):
    def code(grades, given, threshold):
        return cli("audit", grades, "--labels", given, "--fail-under", threshold).code

    assert [code("grades.jsonl", "thumbs.jsonl", x) for x in (0.8, 0.99)] == [0, 1]
    assert [code("grades.jsonl", "ratings.jsonl", x) for x in (0.7, 0.99)] == [0, 1]
    save_grades(run([*MET[:100].tolist(), *[[None] * 3] * 100]), "half.jsonl")
    assert [code("half.jsonl", given, 0.7) for given in ("thumbs.jsonl", "ratings.jsonl")] == [3, 3]


@pytest.mark.parametrize(
    "command",
    [
        "score grades.jsonl",
        "audit grades.jsonl --fit judge.json",
        "audit grades.jsonl grades.jsonl --cascade judge.json",
    ],
)
def test_work_that_needs_labels_on_criteria_says_so(cli, files, command):
    ran = cli(*command.split(), "--labels", "thumbs.jsonl")
    assert ran.code == 2
    assert "only 200 labels on whole tasks" in ran.err
    assert "rubricjudge label GRADES" in ran.err


def test_calibrate_judges_the_tasks_that_have_thumbs(cli, fake, write_jsonl):
    answers = ["apple", "pear", "plum"]
    tasks = write_jsonl({"id": x, "response": x, "rubric": ["Names apple"]} for x in answers)
    thumbs = write_jsonl(
        [{"id": "apple", "thumbs": "up"}, {"id": "pear", "thumbs": "down"}], "l.jsonl"
    )
    model = "--model", "fake", "--base-url", fake.url
    found = cli("calibrate", "--set", tasks, "--labels", thumbs, *model, "--json").json
    assert found["set"]["tasks"] == 2
    assert found["whole_tasks"]["judges"][0]["confusion"] == {"tp": 1, "fp": 0, "fn": 0, "tn": 1}
