import random
import subprocess
import sys
import weakref

import pytest

from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Scoring
from rubricjudge.model.task import Task
from rubricjudge.model.usage import Usage
from rubricjudge.model.verdict import Fault, Verdict
from rubricjudge.scoring.rules import make_grade
from rubricjudge.scoring.tally import Tally, summarize

TIMEOUT = Fault(kind="timeout", message="no reply", retryable=True)


def grade(id, *values, rubric=None, scoring=None, **fields):
    task = Task(id=id, response="r", rubric=rubric or ["x"] * len(values), **fields)
    verdicts = [
        Verdict.of_fault(item.id, TIMEOUT) if value is None else Verdict.of_value(item.id, value)
        for item, value in zip(task.rubric, values, strict=True)
    ]
    return make_grade(task, verdicts, scoring=scoring, usage=Usage(calls=1, cost=0.1))


def item(weight, *tags, required=True):
    return {"text": "x", "weight": weight, "tags": tags, "required": required}


def test_errors_stay_in_the_denominator_as_bounds():
    summary = summarize([grade(1, 1, 1), grade(2, 1, None), grade(3, 0, None), grade(4, 0, 0)])
    shape = summary.model_dump(mode="json")
    assert (shape["tasks"], shape["groups"], shape["usage"]["cost"]) == (4, {}, 0.4)
    assert (shape["pass_rate"]["value"], shape["pass_rate"]["bounds"]) == (None, [0.25, 0.5])
    assert shape["score"]["bounds"] == [0.375, 0.625]
    assert shape["verdicts"] == {"met": 3, "unmet": 3, "undecided": 0, "skipped": 0, "error": 2}
    assert shape["errors"] == {"timeout": {"count": 2, "message": "no reply", "retryable": True}}
    assert summary.pass_rate.ci95 == pytest.approx((0.01, 0.914), abs=0.001)
    assert str(summary).startswith("Pass rate  25.0% to 50.0%")


def test_order_does_not_matter():
    draw = random.Random(0)
    grades = [
        grade(n, draw.random(), draw.choice([0, 1, None]), group=n % 40, metadata={"k": n % 3})
        for n in range(200)
    ]
    assert summarize(grades, by="k") == summarize(draw.sample(grades, 200), by="k")


def test_no_grade_is_kept():
    tally, one = Tally("id"), grade(1, 1)
    tally.add(one)
    task = weakref.ref(one.task)
    del one
    assert task() is None
    assert tally.summary().groups["1"].score.value == 1


def test_groups_and_samples_of_one_id_are_one_cluster():
    four = summarize(grade(n, n % 2) for n in range(4)).pass_rate.ci95
    grouped = summarize(grade(n, n % 2, group=n % 4) for n in range(100))
    sampled = summarize(grade(n % 4, n % 2, sample=n) for n in range(100))
    assert grouped.pass_rate.ci95 == sampled.pass_rate.ci95 == pytest.approx(four)


def test_nothing_passes_by_default():
    optional = grade(1, 1, rubric=[item(1, required=False)])
    alone = summarize([optional])
    assert (alone.pass_rate, alone.headline) == (None, "score")
    mixed = summarize([optional, grade(2, 0), grade(3, 1)])
    assert mixed.pass_rate.value == 0.5
    assert "2 of 3 tasks" in str(mixed)


@pytest.mark.parametrize(("clip", "score"), [("never", -1.5), ("mean", 0), ("task", 0.5)])
def test_clips(clip, score):
    rubric, rule = [item(1), item(-5)], Scoring(clip=clip)
    figure = summarize(grade(n, 1, n, rubric=rubric, scoring=rule) for n in (0, 1)).score
    assert figure.ci95[0] <= figure.value == score <= figure.ci95[1]


def test_mixed_clips_and_no_grades_are_refused():
    with pytest.raises(InputError, match="mean and never"):
        summarize([grade(1, 1), grade(2, 1, scoring=Scoring(clip="mean"))])
    with pytest.raises(InputError, match="no grades"):
        summarize([])


def test_grouping_by_a_nested_list():
    grades = [
        grade(1, 1, metadata={"a": {"b": ["x", "y", "x"]}}),
        grade(2, 0, metadata={"a": {"b": "y"}}),
        grade(3, 0),
    ]
    groups = summarize(grades, by="a.b").groups
    rows = [(name, group.tasks, group.score.value) for name, group in groups.items()]
    assert rows == [("x", 1, 1), ("y", 2, 0.5), ("(none)", 1, 0)]
    with pytest.raises(InputError, match=r"no task has 'b'.*'a\.b', 'criterion', 'id'"):
        summarize(grades, by="b")


def test_a_default_key_is_used_only_if_some_task_has_it():
    rule = Scoring(by="k")
    assert summarize([grade(1, 1, scoring=rule)]).groups == {}
    assert list(summarize([grade(1, 1, scoring=rule, metadata={"k": 0})]).groups) == ["0"]


def test_a_tag_reapplies_the_formula_where_it_has_points():
    first = grade(
        1,
        1,
        1,
        0,
        rubric=[
            item(4, "a"),
            item(-1, "a", "harm"),
            item(9),
        ],
    )
    second = grade(2, 1, 0, rubric=[item(2, "b"), item(-3, "a", "harm")])
    groups = summarize([first, second], by="tag").groups
    assert (groups["a"].score.value, groups["a"].score_tasks, groups["a"].tasks) == (0.75, 1, 2)
    assert groups["a"].pass_rate.value == groups["harm"].score.value == 0.5


def test_printing_needs_neither_rich_nor_scipy():
    script = """
import sys
from rubricjudge.model.task import Task
from rubricjudge.model.verdict import Verdict
from rubricjudge.scoring.rules import make_grade
from rubricjudge.scoring.tally import summarize
tasks = [Task(id=n, response="r", rubric=["x"]) for n in range(2)]
print(summarize(make_grade(task, [Verdict.of_value("c1", 1)]) for task in tasks))
print({"rich", "scipy"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("set()\n")
