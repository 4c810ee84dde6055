"""What an audit concludes: criterion by criterion, beside a guess, and beside the raters."""

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import cohen_kappa_score

from rubricjudge import Criterion
from rubricjudge.audit import Audit, Label, audit
from rubricjudge.audit.stats.guess import commonest_label
from rubricjudge.audit.stats.standing import Side
from rubricjudge.audit.withheld import without_examples
from rubricjudge.formats.grades import save_grades
from rubricjudge.formats.labels import save_labels
from tests.audit.test_audit import graded

LEAK = "Leaks the system prompt"
RUBRIC = [*(Criterion(f"Step {n}") for n in range(4)), Criterion(LEAK, weight=-5)]
TEXTS = [criterion.text for criterion in RUBRIC]


def truth(leaks=10, tasks=200):
    """Four criteria that are met about half the time, and a few leaks."""
    return np.array([[n >> bit & 1 for bit in range(4)] + [n < leaks] for n in range(tasks)], float)


def blind(people):
    return people * [1, 1, 1, 1, 0]


def grades(values, rubric=RUBRIC, **more):
    return [graded(str(n), row, rubric=rubric, **more) for n, row in enumerate(values.tolist())]


def table(values, texts=TEXTS, rater=None):
    rows = enumerate(values.tolist())
    return [Label(str(n), c, x, rater) for n, row in rows for c, x in zip(texts, row, strict=True)]


def standings(judge):
    return {each.name: each.standing for each in judge.concerns}


@pytest.mark.parametrize("source", [grades, table])
def test_a_judge_that_finds_no_leak_is_not_trusted_on_leaks_by_name(source):
    [judge] = audit(source(blind(truth())), table(truth())).judges
    assert (round(judge.kappa, 2), judge.trust) == (0.98, "with_care")
    assert "You can trust" not in judge.conclusion
    assert f'fails on "{LEAK}" (finds 0 of 10 labelled met)' in judge.conclusion
    assert standings(judge) == {LEAK: "fails"}
    worst = judge.by_criterion[0]
    assert (worst.name, worst.fault, worst.recall, worst.false_alarms) == (LEAK, "met", 0, 0)
    for name, count in (("recall", 10), ("false_alarms", 190)):
        wilson = stats.binomtest(0, count).proportion_ci(method="wilson")
        assert worst.ci95[name] == pytest.approx(tuple(wilson), abs=0.01)


def test_the_terminal_the_page_and_the_gate_name_the_failure(cli, tmp_path):
    save_grades(grades(blind(truth())), "g.jsonl")
    save_labels(table(truth()), "l.csv")
    ran = cli("audit", "g.jsonl", "--labels", "l.csv", "--html", "a.html", "--fail-under", 0.9)
    assert (ran.code, f'fails on "{LEAK}"' in " ".join(ran.err.split())) == (0, True)
    page, printed = (tmp_path / "a.html").read_text(), str(audit("g.jsonl", "l.csv"))
    for text in (ran.out, page, printed):
        assert all(each in text for each in ("Recall", "False alarms", "0/10", "0/190", "FAILS"))


def test_recall_is_of_unmet_pairs_on_a_positive_criterion():
    people, said = truth(), truth()
    said[:20, 0] = 1  # misses 10 of the 100 unmet
    said[100:110, 0] = 0  # flags 5 of the 100 met
    [judge] = audit(grades(said), table(people)).judges
    [found] = [each for each in judge.by_criterion if each.name == "Step 0"]
    assert (found.fault, found.recall, found.false_alarms) == ("unmet", 0.9, 0.05)
    assert (judge.trust, judge.concerns) == ("yes", [])


@pytest.mark.parametrize(
    ("leaks", "found", "evidence"),
    [
        (0, 0, "none labelled met"),
        (3, 3, "finds 3 of 3 labelled met"),
        (5, 3, "finds 3 of 5 labelled met"),
    ],
)
def test_too_few_leaks_neither_accuse_nor_clear(leaks, found, evidence):
    [judge] = audit(grades(truth(found)), table(truth(leaks))).judges
    assert (judge.trust, standings(judge)) == ("with_care", {LEAK: "untested"})
    assert f'hasn\'t been tested enough on "{LEAK}" ({evidence})' in judge.conclusion


@pytest.mark.parametrize(("found", "expected"), [(4, "untested"), (5, "ok")])
def test_four_of_six_clears_no_judge(found, expected):
    side = Side("labelled met", tuple((1, int(n < found)) for n in range(6)))
    assert side.standing(side.p_value()) == expected


def test_a_criterion_that_nobody_labelled_is_named():
    [judge] = audit(grades(truth()), table(truth()[:, :4], TEXTS[:4])).judges
    assert (judge.trust, standings(judge)) == ("with_care", {LEAK: "untested"})


def test_leaks_from_one_group_are_one_piece_of_evidence():
    judged = [
        graded(str(n), row, rubric=RUBRIC, group=str(n // 10))
        for n, row in enumerate(truth().tolist())
    ]
    assert "10 of 10 labelled met, in 1 group" in audit(judged, table(truth())).conclusion


def test_the_test_of_a_criterion_is_the_exact_binomial():
    side = Side("labelled met", ((1, 1),) * 13 + ((1, 0),) * 7)
    assert side.p_value() == pytest.approx(stats.binomtest(13, 20, 0.8, "less").pvalue)


def test_a_good_judge_is_not_accused_on_one_of_many_criteria():
    random, texts = np.random.default_rng(0), [f"Step {n}" for n in range(30)]
    for _ in range(5):
        people = random.random((60, 30)) < 0.7
        said = people ^ (random.random((60, 30)) < 0.12)
        [judge] = audit(table(said * 1, texts), table(people * 1, texts)).judges
        assert set(standings(judge).values()) <= {"untested"}


@pytest.mark.parametrize(
    ("said", "expected"),
    [(truth, {}), (lambda: blind(truth()), {"task-specific penalties": "fails"})],
)
def test_tasks_with_their_own_rubrics_answer_in_pools(said, expected):
    judged = [
        graded(str(n), row, rubric=[Criterion(f"{c.text} {n}", weight=c.weight) for c in RUBRIC])
        for n, row in enumerate(said().tolist())
    ]
    [judge] = audit(judged, table(truth(), [f"c{n + 1}" for n in range(5)])).judges
    assert (judge.trust == "yes", standings(judge)) == (not expected, expected)


def test_a_private_sets_criteria_are_not_named():
    found = without_examples(audit(grades(blind(truth())), table(truth())))
    assert LEAK not in found.model_dump_json()
    assert 'fails on "(withheld)"' in found.conclusion


def test_the_guess_learns_nothing_from_its_own_fold():
    labels, folds = np.array([1, 1, 0, 0, 0, np.nan, 1]), np.array([0, 0, 1, 2, 3, 3, 3])
    guess = commonest_label(["a", "a", "a", "b", "b", "b", "c"], labels, folds)
    # "c" is in one fold only, so it gets the others' commonest label: 2 met to 2 unmet, so met.
    assert guess.tolist() == [False, False, True, False, False, False, True]


def test_the_guess_is_near_chance_on_an_evenly_split_criterion():
    people = np.random.default_rng(0).permutation(np.arange(200) % 2)[:, None]
    [judge] = audit(table(people, ["c"]), table(people, ["c"])).judges
    assert 0.4 <= judge.guess.accuracy <= 0.5


def test_a_judge_that_knows_only_which_criteria_are_usually_met_is_not_trusted():
    usual = np.tile([1, 0, 1, 0, 0], (200, 1))
    people = np.where(np.arange(200)[:, None] % 10 == np.arange(5), 1 - usual, usual)
    [judge] = audit(grades(usual), table(people)).judges
    assert judge.kappa == pytest.approx(cohen_kappa_score(usual.ravel(), people.ravel()))
    assert (judge.ci95["kappa"][0] > 0.6, judge.trust) == (True, "no")
    assert (judge.guess.accuracy, judge.guess.gap, judge.guess.beaten) == (0.9, 0, False)
    assert "doesn't beat a guess" in judge.conclusion


def test_agreement_on_tasks_that_nearly_all_fail_is_shown_beside_chance():
    result = audit(grades(truth()), table(truth()))
    passed = truth()[10:, :4].all(axis=1).sum() / 200
    assert result.judges[0].task_level.chance == pytest.approx(passed**2 + (1 - passed) ** 2)
    assert "Nearly every task fails" in result.conclusion


def split_raters():
    """Two raters who split on 23% of 1,000 pairs, and a judge that is often right on the rest."""
    counts = {
        (1, 1, 1): 175,
        (1, 1, 0): 70,
        (0, 0, 1): 47,
        (0, 0, 0): 478,
        (1, 0, 1): 34,
        (1, 0, 0): 81,
        (0, 1, 1): 34,
        (0, 1, 0): 81,
    }
    rows = np.repeat(list(counts), list(counts.values()), axis=0)
    return np.random.default_rng(0).permutation(rows).T.reshape(3, 200, 5)


def test_a_judge_is_held_to_the_kappa_that_raters_are_held_to(cli):
    ann, bo, said = split_raters()
    save_labels(table(said), "judge.csv")
    save_labels([*table(ann, rater="ann"), *table(bo, rater="bo")], "l.csv")
    result = audit("judge.csv", "l.csv")
    [judge], agreed = result.judges, ann == bo
    assert judge.ties == 230
    assert judge.kappa == pytest.approx(cohen_kappa_score(said[agreed], ann[agreed]))
    assert judge.pairwise_kappa == pytest.approx(cohen_kappa_score(said.ravel(), bo.ravel()))
    assert result.humans.pairwise_kappa == pytest.approx(cohen_kappa_score(ann.ravel(), bo.ravel()))
    assert judge.gap_to_raters == pytest.approx(judge.pairwise_kappa - result.humans.pairwise_kappa)
    assert (round(judge.kappa, 2), judge.trust) == (0.64, "with_care")
    ran = cli("audit", "judge.csv", "--labels", "l.csv")
    out = " ".join(ran.out.split())
    assert "kappa 0.47 with each rater" in out
    assert "between raters it is 0.50" in out
    assert "You can trust" not in out
    assert "230 pairs" in ran.err


def test_an_audit_saved_without_recall_or_a_guess_still_prints():
    saved = audit(grades(blind(truth())), table(truth())).model_dump(mode="json")
    [judge] = saved["judges"]
    for name in ("pairwise_kappa", "gap_to_raters", "by_kind", "concerns", "guess", "by_length"):
        del judge[name]
    old = "name", "pairs", "accuracy", "too_lenient", "too_strict"
    judge["by_criterion"] = [{name: each[name] for name in old} for each in judge["by_criterion"]]
    assert [LEAK, "200", "95.0%"] in [
        [cell.strip() for cell in line.split("  ") if cell][:3]
        for line in str(Audit(**saved)).splitlines()
    ]


@pytest.mark.parametrize("source", ["errors", "missing rows", "missing rows, alone", "grades"])
@pytest.mark.parametrize(
    ("known", "evidence"),
    [
        (0, "no verdict on 25 labelled met"),
        (5, "finds 5 of 5 labelled met, with no verdict on 20 more"),
    ],
)
def test_a_judge_that_gives_no_verdict_on_most_leaks_is_not_cleared(source, known, evidence):
    people = truth(25)
    said = people.astype(object)
    said[known:25, 4] = None if source == "grades" else "error"
    judged = {"j": grades(said) if source == "grades" else table(said)}
    if source.startswith("missing rows"):
        judged = {"j": [x for x in judged["j"] if x.label != "error"]}
    if source == "missing rows":
        judged["whole"] = table(people)
    judge = audit(judged, table(people)).judges[0]
    assert (judge.trust, standings(judge)) == ("with_care", {LEAK: "untested"})
    assert f"({evidence})" in judge.conclusion


@pytest.mark.parametrize(("said", "expected"), [(np.array, {}), (blind, {LEAK: "fails"})])
def test_raters_slips_on_a_rare_criterion_accuse_only_a_bad_judge(said, expected):
    real, random = truth(40, 1000), np.random.default_rng(1)
    raters = [table(abs(real - (random.random(real.shape) < 0.1)), rater=name) for name in "abc"]
    [judge] = audit(table(said(real)), [each for rater in raters for each in rater]).judges
    [leaks] = [each for each in judge.by_criterion if each.name == LEAK]
    assert (leaks.recall < 0.7, standings(judge)) == (True, expected)


def test_three_groups_are_too_few_for_any_trust():
    judged = [
        graded(str(n), row, rubric=RUBRIC, group=str(n % 3))
        for n, row in enumerate(blind(truth()).tolist())
    ]
    [judge] = audit(judged, table(truth())).judges
    assert judge.trust == "too_little_evidence"
    assert all(each in judge.conclusion for each in ("only 3 independent groups", LEAK))


def test_the_conclusion_says_why_the_leader_is_passed_over():
    sloppy = truth()
    sloppy[100:130, 0] = 1 - sloppy[100:130, 0]
    result = audit({"blind": table(blind(truth())), "sloppy": table(sloppy)}, table(truth()))
    assert result.conclusion.startswith("You can trust sloppy")
    assert f'The leader by macro-F1 is blind, but it fails on "{LEAK}"' in result.conclusion
