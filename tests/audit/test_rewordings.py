"""Two wordings of a rubric, side by side."""

import pytest
from scipy import stats

from rubricjudge import Criterion, save_grades
from rubricjudge.audit import Audit, Label, audit
from rubricjudge.model.errors import InputError
from tests.audit.test_audit import graded

OLD = [Criterion("Is accurate", id="facts"), Criterion("Is polite", id="tone")]
NEW = [Criterion("Matches the reference", id="facts"), Criterion("Is courteous", id="tone")]


def run(rubric, wrong_facts=(), wrong_tone=(), tasks=100):
    return [
        graded(str(n), [n % 2 ^ (n in wrong_facts), n % 2 ^ (n in wrong_tone)], rubric=rubric)
        for n in range(tasks)
    ]


def labels(tasks=100):
    """They record the wording that the raters saw, as the labelling page's do."""
    return [Label(str(n), c.id, n % 2, criterion_text=c.text) for n in range(tasks) for c in OLD]


def test_the_better_wording_is_named_with_a_paired_interval():
    new = run([OLD[1], NEW[0]], wrong_tone=range(28, 33))  # reordered, so facts comes second
    result = audit({"old": run(OLD, range(30)), "new": new}, labels())
    [found] = result.rewordings
    assert (found.better, found.pairs, found.before, found.after) == ("new", 100, 0.7, 0.95)
    gaps = [(n < 30) - (28 <= n < 33) for n in range(100)]
    expected = stats.ttest_1samp(gaps, 0).confidence_interval()
    assert found.ci95["gap"] == pytest.approx(expected, abs=0.02)
    [criterion] = found.criteria
    assert (criterion.criterion, criterion.texts) == ("facts", (OLD[0].text, NEW[0].text))
    assert "The wording of new agrees better" in result.conclusion
    assert "the wording of 'facts' differs between old and new" in result.warnings[0]
    assert Audit.model_validate_json(result.model_dump_json()) == result


def test_each_judge_is_reported_in_its_own_words():
    _, new = audit([run(OLD), run(NEW, range(100))], labels()).judges
    assert '"Matches the reference"' in new.conclusion
    assert {each.text for each in new.disagreements} == {"Matches the reference"}
    assert "Is accurate" not in new.model_dump_json()


def test_one_edit_may_help_while_another_hurts():
    runs = {"old": run(OLD, range(20)), "new": run(NEW, wrong_tone=range(50, 70))}
    [found] = audit(runs, labels()).rewordings
    assert (found.gap, found.better) == (0, None)
    assert found.conclusion.startswith("Can't tell")
    assert 'On "facts", the wording of new is' in found.conclusion
    assert 'On "tone", the wording of old is' in found.conclusion


def test_a_few_tasks_cannot_tell():
    runs = {"old": run(OLD, range(3), tasks=3), "new": run(NEW, tasks=3)}
    [found] = audit(runs, labels(3)).rewordings
    assert (found.gap, found.better) == (0.5, None)


def test_a_new_description_is_a_new_wording_and_the_same_rubric_is_none():
    described = [Criterion("Is accurate", id="facts", description="Check each dose."), OLD[1]]
    [found] = audit([run(OLD), run(described)], labels()).rewordings
    assert found.criteria[0].texts[1].endswith("Check each dose.")
    assert audit([run(described), labels()], labels()).rewordings == []


@pytest.mark.parametrize(
    ("rubric", "why"),
    [
        ([Criterion("Is wrong", id="facts", weight=-1), OLD[1]], "penalty"),
        ([Criterion("Is polite", id="facts"), Criterion("Is accurate", id="tone")], "mix-up"),
        ([Criterion("How right", id="facts", levels={"a": 0, "b": 0.5, "c": 1}), OLD[1]], "levels"),
    ],
)
def test_another_criterion_under_the_same_id_is_refused(rubric, why):
    with pytest.raises(InputError, match=why):
        audit([run(OLD, tasks=2), run(rubric, tasks=2)], labels(2))


def test_labels_on_a_wording_that_no_judge_had_are_refused_with_the_cure():
    with pytest.raises(InputError, match="to compare two wordings"):
        audit(run(NEW, tasks=2), labels(2))


def test_thumbs_can_choose_between_wordings():
    thumbs = [Label(str(n), None, n % 2) for n in range(100)]
    result = audit({"old": run(OLD, range(40), range(40)), "new": run(NEW)}, thumbs)
    assert "The wording of new agrees better with the labels than that of old" in result.conclusion


def test_the_command_shows_both_wordings(cli, tmp_path):
    save_grades(run(OLD, range(30)), "old.jsonl")
    save_grades(run(NEW), "new.jsonl")
    rows = (f"{each.task_id},{each.criterion},{each.label}\n" for each in labels())
    (tmp_path / "labels.csv").write_text("task_id,criterion,label\n" + "".join(rows))
    ran = cli("audit", "old.jsonl", "new.jsonl", "--labels", "labels.csv", "--html", "a.html")
    assert ["facts", "100", "70.0%", "100.0%"] in [x.split()[:4] for x in ran.out.splitlines()]
    assert "differs between old and new" in ran.err
    assert "Reworded criteria, from old to new" in (tmp_path / "a.html").read_text("utf-8")
