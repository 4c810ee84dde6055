"""`by`, leniency against length, and `focus`."""

import numpy as np
import pytest

from rubricjudge.audit import audit
from rubricjudge.formats.grades import save_grades
from rubricjudge.formats.labels import save_labels
from rubricjudge.model.errors import InputError
from tests.audit.test_audit import graded
from tests.audit.test_trust import LEAK, RUBRIC, blind, grades, table, truth

PEOPLE = np.random.default_rng(0).permutation(truth(60, 300))
MODELS = np.array(["own", "other", "<b>third</b>"] * 100)
BEST = np.array([1.0, 1, 1, 1, 0])


def answers(values):
    """Each answer is longer than the last."""
    return [
        graded(str(n), row, rubric=RUBRIC, response="x" * (n + 1), metadata={"model": str(model)})
        for n, (row, model) in enumerate(zip(values.tolist(), MODELS, strict=True))
    ]


def waved_through(which):
    return np.where(which[:, None], BEST, PEOPLE)


def test_by_shows_a_judge_that_favours_one_model(cli, tmp_path):
    said = waved_through((MODELS == "own") & (np.arange(300) % 2 == 0))
    save_grades(answers(said), "g.jsonl")
    save_labels(table(PEOPLE), "l.csv")
    [judge] = audit("g.jsonl", "l.csv", by="model").judges
    wrong = (said != PEOPLE)[MODELS == "own"].mean()
    first, *rest = judge.by_field.values
    assert (first.name, first.pairs) == ("own", 500)
    assert (first.leniency, first.accuracy) == pytest.approx((wrong, 1 - wrong))
    assert [(each.leniency, each.accuracy) for each in rest] == [(0, 1), (0, 1)]
    assert judge.by_field.contrasts[0].gap == pytest.approx(wrong)
    assert (judge.by_field.differs, judge.trust) == (True, "with_care")
    assert 'kinder to "own"' in judge.conclusion
    assert audit("g.jsonl", "l.csv").judges == [judge]
    command = "audit", "g.jsonl", "--labels", "l.csv", "--by", "model"
    assert f"{wrong:+.1%}" in cli(*command, "--html", "a.html").out
    assert "&lt;b&gt;third" in (tmp_path / "a.html").read_text()
    assert cli(*command, "--json").json["judges"][0]["by_field"]["differs"]


def test_random_errors_on_a_worse_model_are_not_called_favour():
    random = np.random.default_rng(0)
    people = np.where(random.random((300, 5)) < np.where(MODELS == "own", 0.1, 0.9)[:, None], 1, 0)
    said = people ^ (random.random((300, 5)) < 0.1)
    found = audit(answers(said), table(people), by="model").judges[0].by_field
    assert (found.values[0].name, found.differs) == ("own", False)
    assert "may only be that these answers differ in quality" in found.conclusion


def test_raters_random_errors_are_not_blamed_on_the_judge():
    random = np.random.default_rng(0)
    quality = random.random((300, 5)) < np.where(MODELS == "own", 0.1, 0.9)[:, None]
    people, said = (quality ^ (random.random((2, 300, 5)) < 0.1)) * 1
    found = audit(answers(said), table(people), by="model").judges[0].by_field
    assert min(each.adjusted_p_value for each in found.contrasts) < 0.05
    assert found.differs is False


def test_too_few_tasks_can_not_tell():
    found = audit(answers(PEOPLE)[:9], table(PEOPLE[:9]), by="model").judges[0].by_field
    assert (found.differs, found.conclusion[:10]) == (None, "Can't tell")


def test_a_field_that_no_task_has_is_refused():
    with pytest.raises(InputError, match=r"'modle'.*'model'"):
        audit(answers(PEOPLE), table(PEOPLE), by="modle")
    with pytest.raises(InputError, match="not from a table"):
        audit(table(PEOPLE), table(PEOPLE), by="model")


def test_leniency_is_shown_against_length():
    said = waved_through(np.arange(300) >= 225)
    found = audit(answers(said), table(PEOPLE)).judges[0].by_length
    assert [each.name for each in found.bins] == [
        "1 to 75",
        "76 to 150",
        "151 to 225",
        "226 to 300",
    ]
    kindness = (said != PEOPLE).mean(axis=1)
    assert [each.leniency for each in found.bins] == pytest.approx([0, 0, 0, kindness[225:].mean()])
    assert found.trend.gap == pytest.approx(np.polyfit(np.arange(300) / 300, kindness, 1)[0])
    assert "kinder to longer answers" in found.conclusion
    assert "may be chance" in audit(answers(PEOPLE), table(PEOPLE)).judges[0].by_length.conclusion


def test_focus_details_and_gates_a_judge_that_is_not_the_leader(cli):
    save_grades(grades(truth(), model="good"), "a.jsonl")
    save_grades(grades(blind(truth()), model="blind"), "b.jsonl")
    save_labels(table(truth()), "l.csv")
    command = "audit", "a.jsonl", "b.jsonl", "--labels", "l.csv", "--fail-under", 0.999
    ran = cli(*command)
    assert (ran.code, " 0/10 " in ran.out) == (1, False)
    assert "Failing on a criterion: blind" in " ".join(ran.out.split())
    assert " 0/10 " in cli(*command, "--focus", "blind").out
    assert cli(*command, "--focus", "good").code == 0
    ran = cli(*command, "--focus", "nobody")
    assert (ran.code, "'good', 'blind'" in ran.err) == (2, True)
    result = audit(["a.jsonl", "b.jsonl"], "l.csv", focus="blind")
    assert LEAK in result.conclusion
    assert " 0/10 " in str(result)
