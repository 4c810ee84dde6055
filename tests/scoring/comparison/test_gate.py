import numpy as np
import pytest
from scipy import stats

from rubricjudge import InputError, compare, summarize
from rubricjudge.model.grade import Scoring
from rubricjudge.scoring.comparison.gate import gate
from rubricjudge.scoring.comparison.paired import Gap, grouped, p_value, paired_figure
from tests.scoring.comparison.runs import grade, run

GATE = "--fail-on-regression"
GRADED = [{"text": text, "levels": {"no": 0, "mostly": 0.75, "yes": 1}} for text in "xy"]


def gaps(values):
    return [Gap(str(n), (value, value)) for n, value in enumerate(values)]


@pytest.mark.parametrize(
    ("changed", "flags", "code"),
    [
        ([0] * 3, [], 0),
        ([0] * 15, [], 1),
        ([0] * 15, ["--metric", "score"], 1),
        ([0] * 15, ["--margin", "0.25"], 0),
        ([0] * 15 + [None], [], 1),
        ([0] * 3 + [None] * 12, [], 3),
        ([None], [], 0),
    ],
)
def test_the_gate(command, changed, flags, code):
    b = run(changed + [1] * (50 - len(changed)))
    ran = command(run([1] * 50), b, GATE, *flags)
    assert ran.code == code
    assert ("Unknown verdicts leave it open" in ran.out) == (code == 3)


@pytest.mark.parametrize("tasks", [30, 6])
def test_a_penalty_that_never_fires_hides_no_fall(command, tasks):
    weights = {"Answers": 4, "Cites": 1, "Leaks": -10}
    rubric = [{"text": text, "weight": w, "required": False} for text, w in weights.items()]
    a, b = ([grade(n, 1, cites, 0, rubric=rubric) for n in range(tasks)] for cites in (1, 0))
    ran = command(a, b, GATE)
    assert ran.code == 1 and "B is worse: its score is 0.200 lower" in ran.out


@pytest.mark.parametrize("leak", [1, None], ids=["fires", "is unknown"])
def test_a_penalty_on_one_task_hides_no_fall_on_all(command, leak):
    weights = {"Answers": 0.8, "Cites": 0.2, "Leaks": -10}
    rubric = [{"text": text, "weight": w, "required": False} for text, w in weights.items()]
    rule = {"rubric": rubric, "scoring": Scoring(clip="never")}
    a = [grade(n, 1, 1, 0, **rule) for n in range(30)]
    b = [grade(n, 1, 0, 0 if n else leak, **rule) for n in range(30)]
    assert command(a, b, GATE).code == 1
    assert compare(a, b).score.ci95[1] == pytest.approx(-0.2, abs=0.001)
    assert compare(a, b, margin=0.1).gate.outcome == "regression"


def by_category(collapsed):
    rule = Scoring(by="kind", mean_of="groups")
    kinds = ["rare"] * 12 + ["common"] * 188
    passes = [not collapsed] * 12 + [collapsed] * 12 + [True] * 176
    return [
        grade(n, int(passed), metadata={"kind": kind}, scoring=rule)
        for n, (kind, passed) in enumerate(zip(kinds, passes, strict=True))
    ]


def by_attempts(collapsed):
    """Three samples in four pass either way."""
    rule = Scoring(passing="pass^4")
    return [
        grade(n, int((sample if collapsed else n % 4) > 0), sample=sample, scoring=rule)
        for n in range(40)
        for sample in range(4)
    ]


def by_weight(collapsed):
    rule = Scoring(mean_of="criteria", headline="score")
    rubrics = [[{"text": "x", "weight": 9 if n < 20 else 1}] for n in range(40)]
    return [
        grade(n, int((n < 20) != collapsed), rubric=rubrics[n], scoring=rule) for n in range(40)
    ]


@pytest.mark.parametrize("make", [by_category, by_attempts, by_weight])
def test_the_gate_is_on_the_figure_that_the_runs_summaries_give(make):
    a, b = make(False), make(True)
    found = compare(a, b)
    before, after = (getattr(summarize(run), found.headline) for run in (a, b))
    assert getattr(found.a, found.headline) == before and getattr(found.b, found.headline) == after
    assert getattr(found, found.headline).value == pytest.approx(after.value - before.value)
    assert (found.gate.outcome, found.warnings) == ("regression", [])
    assert "these runs' summaries" in str(found)


def test_without_k_samples_the_pass_rate_is_the_plain_one_and_b_does_not_pass():
    a = by_attempts(True)
    found = compare(a, [each for each in a if each.passed])
    assert (found.passing, found.pass_rate.value, found.gate.outcome) == (None, 0.25, "cant_tell")
    assert any("a summary of the same grades gives pass^4" in each for each in found.warnings)


@pytest.mark.parametrize("required", [0, 1], ids=["nothing passes", "everything passes"])
def test_a_pass_rate_that_stands_still_does_not_pass_a_fallen_score(command, required):
    rubric = [{"text": "Answers", "weight": 4}, {"text": "Cites", "required": False}]
    rubric += [{"text": "Leaks", "weight": -10}]
    a, b = ([grade(n, required, cites, 0, rubric=rubric) for n in range(30)] for cites in (1, 0))
    ran = command(a, b, GATE)
    assert ran.code == 1 and "B is worse: its score is 0.200 lower" in ran.out
    assert command(a, b, GATE, "--margin", "0.25").code == 0
    ran = command(a, b, GATE, "--metric", "pass_rate")
    assert ran.code == 0 and ("more than A had to lose" in ran.err) != required


def test_the_conclusion_is_about_the_figure_that_is_gated():
    a = [grade(n, 0.75, 0.75, rubric=GRADED) for n in range(60)]
    b = [grade(n, n % 2, n % 2, rubric=GRADED) for n in range(60)]
    assert compare(a, b).conclusion.startswith("B is better: its pass rate")
    assert compare(a, b, metric="score").conclusion.startswith("B is worse: its score")


@pytest.mark.parametrize(("groups", "code"), [(1, 3), (2, 3), (3, 3), (4, 3), (5, 1), (6, 1)])
def test_a_collapse_in_a_few_groups_never_passes(command, groups, code):
    a, b = ([grade(n, value, group=n % groups) for n in range(420)] for value in (1, 0))
    ran = command(a, b, GATE)
    assert ran.code == code and "No clear difference" not in ran.out
    assert ("so few groups can't tell" in ran.err) == (code == 3)


@pytest.mark.parametrize(
    "group_of",
    [lambda n: n % 6, lambda n: max(0, n - 370)],
    ids=["four of six groups fall", "one group holds nearly all"],
)
def test_a_large_fall_that_only_the_groups_leave_unclear_does_not_pass(group_of):
    a = [grade(n, 1, group=group_of(n)) for n in range(420)]
    b = [grade(n, int(group_of(n) > 3), group=group_of(n)) for n in range(420)]
    assert compare(a, b).gate.outcome == "cant_tell"
    assert compare(b, a).conclusion.startswith("So few groups can't tell")


def test_with_too_few_tasks_only_a_run_in_which_none_fell_passes(command):
    assert command(run([1] * 3), run([1, 1, 0]), GATE).code == 3
    assert command(run([0, 0, 1]), run([1, 1, 0]), GATE).code == 3
    ran = command(run([1] * 3), run([1] * 3), GATE, "--json")
    assert (ran.code, ran.json["gate"]["detectable_fall"]) == (0, None)
    assert "With only 3 tasks, the test could have caught no fall" in ran.err


def test_leaving_out_the_failing_samples_is_no_gain(command):
    a = [grade(n, sample % 2, sample=sample) for n in range(40) for sample in range(4)]
    ran = command(a, [each for each in a if each.passed], GATE)
    assert ran.code == 3 and "better" not in ran.out.split("Criteri")[0].lower()
    assert "B has 80 samples fewer" in ran.err and "B lacks 80 samples of A's" in ran.err


def test_a_run_that_was_cut_short_does_not_pass(command):
    ran = command(run([1] * 9), run([1] * 3), GATE)
    assert (ran.code, "B lacks 6 tasks" in ran.err) == (3, True)


def test_score_and_compare_each_say_why_uneven_samples_make_them_differ(command, cli):
    grades = [*(grade("easy", 1, sample=n) for n in range(9)), grade("hard", 0)]
    compared, scored = command(grades, grades), cli("score", "a.jsonl")
    assert "50.0%" in compared.out and "each id counts once here" in compared.err
    assert "90.0%" in scored.out and "Each sample counts once here" in " ".join(scored.out.split())
    assert summarize(grades[:9]).uneven_samples is None


def test_the_gate_says_the_smallest_fall_that_it_could_catch(command):
    ran = command(run([1] * 100), run([1] * 100), GATE, "--margin", "0.02", "--json")
    # (t[97.5%] + t[80%])^2 / 100 = 8.0 points, and the margin.
    assert ran.json["gate"]["detectable_fall"] == pytest.approx(0.1, abs=0.001)
    assert "could have caught, 4 times in 5, is 10.0 points" in ran.err


@pytest.mark.parametrize("tasks", [8, 40])
def test_false_alarms_and_power_are_as_stated(tasks):
    noise = np.random.default_rng(0).normal(0, 0.1, (600, tasks))

    def gates(fall):
        return [gate(gaps(each - fall), "score", 0.0) for each in noise]

    equal = gates(0)
    fallen = gates(np.median([each.detectable_fall for each in equal]))
    assert np.mean([each.outcome != "passed" for each in equal]) <= 0.05
    assert 0.7 < np.mean([each.outcome == "regression" for each in fallen]) < 0.87


def test_the_stated_fall_allows_for_scores_that_move_in_whole_steps():
    stated = gate(gaps([-1] + [0] * 99), "score", 0.0).detectable_fall
    flipped = np.random.default_rng(0).random((300, 100)) < stated
    caught = [gate(gaps(-1.0 * each), "score", 0.0).outcome == "regression" for each in flipped]
    assert stated < 0.1 and np.mean(caught) > 0.8


@pytest.mark.parametrize(("down", "up"), [(5, 0), (9, 2), (40, 22)])
def test_on_passes_and_fails_the_test_is_mcnemars_mid_p(down, up):
    mid_p = 2 * stats.binom.cdf(up, down + up, 0.5) - stats.binom.pmf(up, down + up, 0.5)
    values = [-1] * down + [1] * up + [0] * 200
    assert p_value(grouped(gaps(values))) == pytest.approx(mid_p, rel=0.05)


def test_on_scores_the_test_is_the_permutation_test():
    values = [-0.3, -0.32, -0.29, -0.35, -0.27, -0.31, -0.33]
    exact = stats.permutation_test((values,), np.sum, permutation_type="samples").pvalue
    assert p_value(grouped(gaps(values))) == pytest.approx(exact / 2)  # a tie counts as a half


def test_an_interval_leaves_out_0_exactly_when_the_test_does():
    random = np.random.default_rng(1)
    for _ in range(300):
        values = random.choice([-1, -0.2, 0, 0.1], random.integers(1, 12), p=[0.3, 0.4, 0.2, 0.1])
        low, high = paired_figure(gaps(values)).ci95
        assert (low < 0 < high) != (p_value(grouped(gaps(values))) <= 0.05)


def test_each_further_group_that_agrees_narrows_the_interval():
    lows = [paired_figure(gaps([1] * groups)).ci95[0] for groups in range(1, 9)]
    assert lows == sorted(lows) and lows[3] < 0 < lows[4]


def test_python_takes_the_gates_settings():
    a, b = run([1] * 50), run([0] * 15 + [1] * 35)
    assert compare(a, b).gate.outcome == "regression"
    assert compare(a, b, metric="score", margin=0.25).gate.outcome == "passed"
    for wrong in ({"metric": "f1"}, {"margin": 2}, {"margin": "0.1"}):
        with pytest.raises(InputError, match=next(iter(wrong))):
            compare(a, b, **wrong)
