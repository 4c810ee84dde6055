import random
import subprocess
import sys

import pytest
from scipy import stats

from rubricjudge import InputError, compare, rank, summarize
from rubricjudge.model.grade import Scoring
from tests.scoring.comparison.runs import grade, run

LEVELS = [{"text": "x", "required": False}]


def passing(count, of=40, **fields):
    return run([1] * count + [0] * (of - count), **fields)


def places(board):
    return [(each.name, each.rank, each.rank_range) for each in board.runs]


def test_ranges_leave_open_what_the_data_do():
    board = rank({"c": passing(20), "a": passing(40), "d": passing(0), "b": passing(21)})
    assert places(board) == [("a", 1, (1, 1)), ("b", 2, (2, 3)), ("c", 3, (2, 3)), ("d", 4, (4, 4))]
    assert [each.figure.value for each in board.runs] == [1, 21 / 40, 0.5, 0]
    assert (board.conclusion, board.warnings) == ("a is clearly the best of the 4 runs.", [])


def test_equal_runs_share_a_rank():
    board = rank({"a": passing(20), "b": passing(20), "c": passing(19)})
    assert places(board) == [("a", 1, (1, 3)), ("b", 1, (1, 3)), ("c", 3, (1, 3))]
    assert board.conclusion.startswith("Can't tell the runs apart")


def test_the_tests_are_paired():
    """The tasks differ far more than the runs do, so an unpaired test would see nothing."""
    chance = random.Random(0)
    a = [chance.uniform(0.1, 0.9) for _ in range(200)]
    b = [value + chance.gauss(0.004, 0.02) for value in a]
    [pair] = rank(run(a, rubric=LEVELS), run(b, rubric=LEVELS)).pairs
    assert pair.clear and stats.ttest_ind(a, b).pvalue > 0.5
    assert pair.p_value == pytest.approx(stats.ttest_rel(a, b).pvalue, rel=0.3)


def test_a_difference_that_is_clear_alone_is_not_among_many():
    a, b = passing(26), passing(20)
    assert compare(b, a).pass_rate.ci95[0] > 0 and rank(a, b).runs[0].rank_range == (1, 1)
    board = rank(a, b, passing(22), passing(23), passing(24))
    least = min(board.pairs, key=lambda pair: pair.p_value)
    assert least.adjusted_p_value == pytest.approx(10 * least.p_value)
    assert {each.rank_range for each in board.runs} == {(1, 5)}


def test_a_few_groups_cannot_tell():
    board = rank([[grade(n, value, group=n % 3) for n in range(90)] for value in (1, 0)])
    assert [each.rank_range for each in board.runs] == [(1, 2), (1, 2)]
    assert board.conclusion == "Can't tell: no difference could be clear on only 3 groups."


def test_unknown_verdicts_give_bounds_and_widen_the_range():
    board = rank({"a": passing(30), "open": run([1] * 10 + [None] * 30), "c": passing(0)})
    assert places(board) == [("a", 1, (1, 2)), ("open", 2, (1, 2)), ("c", 3, (3, 3))]
    assert (board.runs[1].figure.value, board.runs[1].figure.bounds) == (None, (0.25, 1))
    assert (board.unknown_verdicts, board.errors) == (30, 30)


def test_only_shared_tasks_count_and_a_short_run_is_named():
    board = rank({"a": passing(20), "b": passing(30), "short": passing(5, of=10)})
    assert (board.tasks, [each.figure.value for each in board.runs]) == (10, [1, 1, 0.5])
    assert board.runs[0].left_out == [str(n) for n in range(10, 40)]
    left_out, short = board.warnings
    assert "30 of the 40 in 'a'" in left_out and short.startswith("'short' lacks 30 tasks")


def test_a_run_without_its_failing_samples_is_not_called_the_best():
    a = [grade(n, sample % 2, sample=sample) for n in range(40) for sample in (1, 2)]
    board = rank({"a": a, "b": [each for each in a if each.passed]})
    assert board.conclusion.startswith("Can't tell which is best, as b lacks samples")
    assert board.warnings[0].startswith("40 samples that other runs have are missing from 'b'")


def test_a_run_without_its_failing_tasks_is_not_called_the_best():
    good = run([n % 2 for n in range(100)])
    board = rank({"good": good, "poor": passing(30, of=30)})
    assert places(board) == [("poor", 1, (1, 1)), ("good", 2, (2, 2))]
    assert board.conclusion.startswith("poor leads on the shared tasks, but lacks 70 tasks")
    assert "clearly the best" in rank(passing(100, of=100), good[:30]).conclusion


def test_a_category_that_differs_between_runs_is_warned_of():
    runs = {name: passing(9, metadata={"version": name}) for name in ("old", "new")}
    [found] = rank(runs, by="version").warnings
    assert found.startswith("the categories differ on 40 tasks") and found.endswith("'old'")
    assert rank(runs["old"], passing(9), by="version").warnings == []


@pytest.mark.parametrize(
    ("fields", "warning"),
    [
        ({"judge": {"model": "other"}}, "the judges differ (m in 'a', 'b'; other in 'c')"),
        ({"judge": {"model": "m", "samples": 3}}, "the judges' settings differ (samples)"),
        ({"rubric": ["z"]}, "the rubrics, references or guidelines differ on 40 tasks"),
        ({"prompt": "Other"}, "the prompts differ on 40 tasks"),
        ({"scoring": Scoring(mean_of="criteria")}, "the scoring rules differ"),
    ],
)
def test_what_else_may_explain_the_order_is_warned_of(fields, warning):
    [found] = rank({"a": passing(9), "b": passing(9), "c": passing(9, **fields)}).warnings
    assert found.startswith(warning)


def varied(seed, scoring):
    chance = random.Random(seed)
    return [
        grade(
            n,
            *(chance.randrange(2) for _ in range(1 + n % 2)),
            sample=sample,
            scoring=scoring,
            metadata={"topic": "law" if n < 5 else "art"},
        )
        for n in range(20)
        for sample in (1, 2, 3)
    ]


@pytest.mark.parametrize("metric", ["pass_rate", "score"])
@pytest.mark.parametrize(
    "rule",
    [{}, {"mean_of": "criteria"}, {"mean_of": "groups"}, {"passing": "pass@2"}],
    ids=str,
)
def test_the_figures_are_those_of_a_summary(rule, metric):
    runs = {str(seed): varied(seed, Scoring(by="topic", **rule)) for seed in range(3)}
    board = rank(runs, metric=metric)
    assert (board.category, board.categories) == ("topic", {"art": 15, "law": 5})
    for each in board.runs:
        summary = summarize(runs[each.name])
        rows = [
            (each.figure, summary),
            *((f, summary.groups[n]) for n, f in each.categories.items()),
        ]
        for figure, expected in rows:
            assert figure.value == pytest.approx(getattr(expected, metric).value)
            assert figure.ci95 == pytest.approx(getattr(expected, metric).ci95, abs=1e-5)


def test_the_default_category_describes_the_task_and_not_the_response():
    def tasks(shift):
        about = ({"topic": n % 4, "is_long": (n + shift) % 2} for n in range(40))
        return [grade(n, 1, metadata=each) for n, each in enumerate(about)]

    assert rank(tasks(0), tasks(1)).category == "topic"
    with pytest.raises(InputError, match=r"no shared task has 'nope'.*'topic'"):
        rank(tasks(0), tasks(1), category="nope")


def test_criteria_can_be_the_categories():
    rubric = [{"text": "x", "tags": ["facts"]}, {"text": "y", "tags": ["tone"]}]
    runs = {name: [grade(0, *met, rubric=rubric)] for name, met in (("a", (1, 0)), ("b", (0, 1)))}
    found = [{k: f.value for k, f in r.categories.items()} for r in rank(runs, by="tag").runs]
    assert found == [{"facts": 1, "tone": 0}, {"facts": 0, "tone": 1}]


@pytest.mark.parametrize(
    ("fields", "matched_by"),
    [(lambda n: {"group": n}, "group"), (lambda n: {"prompt": f"Q{n}"}, "prompt and rubric")],
)
def test_tasks_with_ids_of_their_own_are_matched_otherwise(fields, matched_by):
    grades = [
        grade(f"{model}/{n}", int(n < met), metadata={"model": model}, **fields(n))
        for model, met, order in (("a", 26, range(40)), ("b", 20, range(39, -1, -1)))
        for n in order
    ]
    board = rank(grades)
    assert (board.matched_by, board.tasks) == (matched_by, 40)
    assert board.pairs == rank({"a": passing(26), "b": passing(20)}).pairs


@pytest.mark.parametrize(
    ("runs", "message"),
    [
        ([], "nothing to rank"),
        ([passing(1)], "needs two runs or more"),
        ([passing(1), []], "run 2 holds no grades"),
        ([passing(1), 7], "run 2 should be grades or a path"),
        ([passing(1), [grade(f"other {n}", 1) for n in range(3)]], "no id is in all 2 runs"),
    ],
)
def test_bad_input(runs, message):
    with pytest.raises(InputError, match=message):
        rank(*runs)


def test_the_audit_package_is_imported_only_when_rank_is_asked_for():
    code = (
        "import sys, rubricjudge; assert 'rubricjudge.audit' not in sys.modules; "
        "assert 'rank' in dir(rubricjudge) and not hasattr(rubricjudge, 'ranks'); "
        "from rubricjudge import rank"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
