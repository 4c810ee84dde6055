"""`by="criterion"` in a summary, a comparison and a leaderboard."""

from weakref import ref

import pytest

from rubricjudge import Criterion, InputError, compare, rank, save_grades, summarize
from tests.scoring.comparison.runs import grade

RUBRIC = [
    Criterion("Is right", weight=0),
    Criterion("Is  polite", required=False),
    Criterion("Insults", weight=-3),
]
WORST_FIRST = ["Is polite", "Penalty: Insults", "Is right"]


def run(*rows, **fields):
    return [grade(n, *values, rubric=RUBRIC, **fields) for n, values in enumerate(rows)]


GOOD, BAD = [(1, 1, 0)] * 2, [(1, 0, 0), (1, 0, 1)]


def test_a_summary_has_every_criterion_worst_first():
    summary = summarize(run(*BAD), by="criterion")
    rates = [(name, group.pass_rate.value) for name, group in summary.groups.items()]
    assert rates == list(zip(WORST_FIRST, (0, 0.5, 1), strict=True))
    assert "c3: Penalty: Insults" in str(summary)
    assert summary.pass_rate == summarize(run(*BAD)).pass_rate


def test_criteria_go_by_their_text_and_not_their_place():
    grades = [grade(0, 1, 0, rubric=["Says 1", "Is kind"]), grade(1, 1, rubric=["Is kind"])]
    groups = summarize(grades, by="criterion").groups
    assert {name: (each.tasks, each.criterion_ids) for name, each in groups.items()} == {
        "Is kind": (2, ["c1", "c2"]),
        "Says 1": (1, ["c1"]),
    }


def test_the_score_is_shown_only_where_levels_make_it_differ():
    graded = Criterion("Is clear", levels={"no": 0, "partly": 0.5, "yes": 1}, required=False)
    for value, columns in (1, 1), (0.5, 2):
        text = str(summarize([grade(0, value, rubric=[graded])], by="criterion"))
        [header] = (line for line in text.splitlines() if line.startswith("criterion"))
        assert ("Pass rate" in header, header.count("95% interval")) == (True, columns)


def test_a_comparison_puts_the_most_worsened_first():
    groups = compare(run(*GOOD), run(*BAD), by="criterion").groups
    changes = [(name, each.pass_rate.value) for name, each in groups.items()]
    assert changes == list(zip(WORST_FIRST, (-1, -0.5, 0), strict=True))


def test_a_leaderboard_takes_it_for_one_file_or_several():
    a, b = run(*GOOD, metadata={"model": "a"}), run(*BAD, metadata={"model": "b"})
    for board in rank(a, b, by="criterion"), rank(a + b, by="criterion"):
        assert list(board.categories) == WORST_FIRST
        assert board.runs[1].categories["Penalty: Insults"].value == 0.5


@pytest.mark.parametrize(
    "keyed",
    [
        {"metadata": {"criterion": "mine"}},
        {"rubric": [Criterion("x", metadata={"criterion": "mine"})]},
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_a_metadata_key_of_that_name_comes_first(keyed, order):
    grades = [grade(0, 1), grade(1, 0, **keyed)][::order]
    assert list(summarize(grades, by="criterion").groups) == ["mine", "(none)"]
    assert list(compare(grades, grades, by="criterion").groups) == ["mine", "(none)"]
    assert list(rank(grades, grades, by="criterion").categories) == ["mine", "(none)"]


def test_a_metadata_key_of_that_name_still_tells_runs_apart():
    grades = [each for name in "ab" for each in run(*GOOD, metadata={"criterion": name})]
    assert [each.name for each in rank(grades, by="criterion").runs] == ["a", "b"]


def test_a_leaderboard_of_one_file_keeps_no_grades():
    alive = []

    def grades():
        for n in range(20):
            each = grade(n // 2, 1, metadata={"model": n % 2})
            alive.append(ref(each))
            yield each
        assert sum(each() is not None for each in alive) < 5

    assert list(rank(grades(), by="criterion").categories) == ["x"]


def test_an_unknown_key_suggests_it():
    with pytest.raises(InputError, match="choose from 'criterion'"):
        summarize(run(*GOOD), by="criteria")


def test_the_commands_print_it(cli):
    save_grades(run(*GOOD), "a.jsonl")
    save_grades(run(*BAD), "b.jsonl")
    for command in "score b.jsonl", "compare a.jsonl b.jsonl", "rank a.jsonl b.jsonl":
        out = cli(*command.split(), "--by", "criterion").out
        table = out[out.index("criterion  ") :]
        assert sorted(WORST_FIRST, key=table.index) == WORST_FIRST


def test_many_criteria_do_not_bury_a_leaderboard(cli):
    save_grades([grade(n, 1, rubric=[f"Says {n}"]) for n in range(30)], "a.jsonl")
    out = cli("rank", "a.jsonl", "a.jsonl", "--by", "criterion").out
    assert (out.count("Says "), "cut short" in out) == (20, True)
