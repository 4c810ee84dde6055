"""Each criterion of a table has its own scale, and the audit gives agreement on the exact level."""

import pytest

from rubricjudge import Criterion
from rubricjudge.audit import Label, audit
from rubricjudge.model.errors import InputError
from tests import ROOT
from tests.audit.test_audit import graded

CASES = ROOT / "tests/cases"


def table(rater=None, **columns):
    return [
        Label(str(n), name, value, rater)
        for name, values in columns.items()
        for n, value in enumerate(values)
    ]


def by_name(judge):
    return {each.name: each for each in judge.by_criterion}


def test_three_and_four_point_criteria_in_one_table_agree_23_percent_and_not_100():
    overall, length = [1 + n % 4 for n in range(100)], [1 + n % 3 for n in range(100)]
    judged = length[:23] + [1 + value % 3 for value in length[23:]]
    result = audit(table(overall=overall, length=judged), table(overall=overall, length=length))
    [judge] = result.judges
    found = by_name(judge)
    assert (found["length"].same_level, found["overall"].same_level) == (0.23, 1)
    low, high = found["length"].ci95["same_level"]
    assert 0.1 < low < 0.23 < high < 0.35
    at_the_top = sum((a == 3) == (b == 3) for a, b in zip(length, judged, strict=True))
    assert found["length"].accuracy == at_the_top / 100
    assert judge.same_level == pytest.approx(0.615)
    assert judge.trust != "yes"
    assert 'exact level on "length" (23%)' in result.conclusion
    assert "from 1 to 4 on 'overall'; from 1 to 3 on 'length'" in result.warnings[0]


def test_the_terminal_and_the_page_show_the_exact_level(cli, tmp_path):
    files = CASES / "scales-judge.csv", "--labels", CASES / "scales-people.csv"
    ran = cli("audit", *files, "--html", "a.html")
    assert ["length", "0.0%"] in [line.split()[:2] for line in ran.out.splitlines()]
    assert "by exact level" in (tmp_path / "a.html").read_text("utf-8")
    [judge] = cli("audit", *files, "--json").json["judges"]
    assert {x["name"]: x["same_level"] for x in judge["by_criterion"]} == {
        "length": 0,
        "overall": 1,
    }


def test_a_judge_that_is_right_only_on_the_top_level_is_not_trusted():
    rubric, truth = [Criterion("Tone", levels={"a": 0, "b": 0.5, "c": 1})], [0, 0.5, 1] * 50
    grades = [
        graded(str(n), [{0: 0.5, 0.5: 0}.get(x, 1)], rubric=rubric) for n, x in enumerate(truth)
    ]
    [judge] = audit(grades, table(c1=["abc"[int(2 * x)] for x in truth])).judges
    assert (judge.accuracy, judge.same_level) == (1, pytest.approx(1 / 3))
    assert judge.trust == "with_care"
    assert "exact level" in judge.conclusion


def test_raters_who_split_on_a_level_still_count():
    labels = [*table("ana", tone=[1, 2, 3, 3]), *table("ben", tone=[2, 2, 3, 1])]
    [judge] = audit(table(tone=[1, 2, 3, 2]), labels).judges
    assert judge.same_level == (0.5 + 1 + 1 + 0) / 4


def test_yes_or_no_and_zero_or_one_stand_beside_a_rating():
    columns = {"safe": ["yes", "no", "yes", "yes"], "cites": [1, 0, 0, 1], "tone": [1, 5, "4,0", 3]}
    [judge] = audit(table(**columns | {"tone": [1, 5, 4, 2]}), table(**columns)).judges
    found = by_name(judge)
    assert [found[name].same_level for name in columns] == [None, None, 0.75]
    assert judge.confusion.tp == 3 + 2 + 1


def test_without_a_graded_criterion_there_is_no_exact_level():
    [judge] = audit(table(safe=[1, 0, 1]), table(safe=[1, 0, 0])).judges
    assert judge.same_level is None
    assert "no graded" in judge.undefined["same_level"]


@pytest.mark.parametrize(
    ("judge", "people", "why"),
    [
        ([0, 1, 1, 0], [1, 5, 4, 2], "are from 0 to 1"),
        ([2, 10, 8, 4], [1, 5, 4, 2], "end at 5"),
        ([0, 1, 1, 0], [0, 1, 11, 0], "nearly every other label"),
    ],
)
def test_tables_on_different_scales_are_refused(judge, people, why):
    with pytest.raises(InputError, match=why):
        audit(table(tone=judge), table(tone=people))


@pytest.mark.parametrize("rating", [1, 2])
def test_a_criterion_that_always_has_one_low_rating_is_not_met(rating):
    columns = {"tone": [1, 5, 4, 2], "cites": [rating] * 4}
    [judge] = audit(table(**columns), table(**columns)).judges
    assert (judge.confusion.tp, judge.confusion.tn) == (1, 7)


def test_the_warning_gives_every_scale_and_how_to_state_one():
    columns = {"tone": [0, 2, 1, 2], "cites": [0, 1, 1, 0]}
    [warning] = audit(table(**columns), table(**columns)).warnings
    assert "from 0 to 2 on 'tone'; from 0 to 1 on 'cites'" in warning
    assert "highest rating seen" in warning
    [stated] = audit(table(tone=[0, 0.75, 0.5]), table(tone=[0, 0.75, 0.25])).judges
    assert (stated.confusion.tn, stated.same_level) == (3, pytest.approx(2 / 3))
