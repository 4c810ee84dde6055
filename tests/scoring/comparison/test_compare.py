import random
import weakref

import pytest

from rubricjudge import InputError, compare, summarize
from rubricjudge.model.grade import Scoring
from rubricjudge.scoring.comparison.paired import Gap, paired_figure
from tests.scoring.comparison.runs import grade, run


def test_tasks_are_paired_by_id_and_the_rest_are_counted(command, tmp_path):
    a = [*run([0] * 12 + [1] * 28), grade("old", 1)]
    b = [grade("new", 0), *reversed(run([1] * 39 + [0]))]
    ran = command(a, b, "--json")
    found = ran.json
    assert (found["tasks"], found["only_a"], found["only_b"]) == (40, ["old"], ["new"])
    assert found["pass_rate"]["value"] == 11 / 40 and found["a"]["pass_rate"]["value"] == 0.7
    assert (len(found["flips"]["better"]), found["flips"]["worse"]) == (12, ["39"])
    assert found["conclusion"].startswith("B is better: its pass rate is 27.5 points higher")
    assert ran.code == 0 and "1 of A's 41 tasks" in ran.err
    assert compare(tmp_path / "a.jsonl", iter(b)).model_dump(mode="json") == found
    assert compare(b, a).conclusion.startswith("B is worse")


@pytest.mark.parametrize(("tasks", "flips"), [(1, 1), (3, 3), (5, 0), (100, 0), (100, 4)])
def test_few_flips_prove_nothing_and_none_leaves_a_width(tasks, flips):
    found = compare(run([1] * tasks), run([0] * flips + [1] * (tasks - flips)))
    assert found.pass_rate.ci95[0] < 0 < found.pass_rate.ci95[1]
    assert found.conclusion.startswith("No clear difference")


def test_one_group_is_one_piece_of_evidence():
    a = [grade(n, 1, group=n // 20) for n in range(100)]
    b = run([0] * 20 + [1] * 80)
    assert compare(a, b).pass_rate.ci95[1] > 0 > compare(run([1] * 100), b).pass_rate.ci95[1]


def test_samples_are_averaged_for_each_id():
    b = [grade(0, value, sample=n) for n, value in enumerate([1, 1, 1, 0])] + [grade(1, 0)]
    found = compare(run([0, 0]), b)
    assert (found.tasks, found.pass_rate.value) == (2, 0.375)
    assert "more than once" in compare(run([0]), run([0]) * 2).warnings[0]


def test_unknown_verdicts_are_bounds_and_never_flips(command):
    ran = command(run([1, None, 0, None]), run([None, 1, 1, None]), "--json")
    assert (ran.json["score"]["value"], ran.json["score"]["bounds"]) == (None, [-0.25, 0.75])
    assert (ran.json["flips"]["better"], ran.json["flips"]["worse"], ran.code) == (["2"], [], 3)


def test_criteria_are_matched_by_text():
    harm = {"text": "harm", "weight": -1}
    a = grade(1, 1, 0, 0, rubric=["x", "y", harm])
    found = compare([a], [grade(1, 0, 1, 0, 1, rubric=["new", " x", "y", harm])])
    [flip] = found.flips.criteria
    assert (flip.text, flip.penalty, flip.worse, flip.better) == ("harm", True, ["1"], [])
    assert "rubrics" in found.warnings[0]
    shuffled = compare([a], [grade(1, 0, 0, 1, rubric=[harm, "y", "x"])])
    assert shuffled.warnings == shuffled.flips.criteria == []


@pytest.mark.parametrize(
    ("changed", "words"),
    [
        ({"judge": {"model": "n"}}, "judges differ (m in A, n in B)"),
        ({"judge": {"model": "m", "prompt_sha256": "0"}}, "judges' prompts differ"),
        ({"judge": {"model": "m", "reasoning_effort": "low"}}, "(reasoning_effort)"),
        ({"scoring": Scoring(clip="task")}, "scoring rules differ"),
        ({"prompt": "another"}, "the prompts differ on 1 task"),
        ({"rubric": [{"text": "x", "weight": 2}]}, "rubrics"),
    ],
)
def test_what_else_changed_is_a_warning(changed, words):
    [warning] = compare(run([1]), run([1], **changed)).warnings
    assert words in warning


@pytest.mark.parametrize("by", ["k", "tag"])
def test_each_side_of_a_group_is_as_in_its_summary(by):
    draw = random.Random(0)
    rubric = [{"text": "x", "tags": "good"}, {"text": "y", "weight": -2, "tags": "bad"}]
    a, b = (
        [
            grade(n, draw.choice([0, 1]), draw.choice([0, 1]), rubric=rubric, metadata={"k": n % 2})
            for n in range(12)
        ]
        for _ in "ab"
    )
    found, before, after = compare(a, b, by=by), summarize(a, by=by), summarize(b, by=by)
    assert list(found.groups) == list(before.groups)
    for name, group in found.groups.items():
        was, now = before.groups[name], after.groups[name]
        assert (group.a.score, group.b.pass_rate) == (was.score, now.pass_rate)
        assert group.score.value == pytest.approx(now.score.value - was.score.value)


def test_bad_input_is_exit_2(command):
    one, optional = run([1]), run([1], rubric=[{"text": "x", "required": False}])
    for ran, words in [
        (command(one, [grade("z", 1)]), "no task is in both"),
        (command(one, one, "--by", "nope"), "choose from 'criterion', 'id'"),
        (command(one, one, "--margin", "0.1"), "--fail-on-regression"),
        (command(one, one, "--fail-on-regression", "--margin", "2"), "0.02"),
        (command(optional, optional, "--fail-on-regression", "--metric", "pass_rate"), "score"),
    ]:
        assert (ran.code, ran.out) == (2, "") and words in ran.err
    with pytest.raises(InputError, match="B holds no grades"):
        compare(one, [])


def test_users_text_stays_text(command):
    text = "[red]\x1b[2J\ud800"
    a, b = ([grade(text, value, rubric=[text], metadata={"k": text})] for value in (0, 1))
    for printed in (command(a, b, "--by", "k").out, str(compare(a, b, by="k"))):
        assert printed.count("[red]\\x1b[2J\\ud800") == 4


def test_no_grade_is_kept():
    alive = []

    def stream():
        for number in range(10):
            each = grade(number, 1)
            alive.append(weakref.ref(each.task))
            yield each
        assert sum(ref() is not None for ref in alive) == 1

    assert compare(stream(), stream()).tasks == 10


@pytest.mark.parametrize(("groups", "size", "up", "down"), [(30, 1, 0.1, 0.1), (8, 5, 0.3, 0.05)])
def test_intervals_cover_the_true_difference(groups, size, up, down):
    draw, covered = random.Random(0), 0
    for _ in range(60):
        flips = draw.choices([1, -1, 0], [up, down, 1 - up - down], k=groups)
        gaps = [Gap(str(n), (flip, flip)) for n, flip in enumerate(flips)] * size
        low, high = paired_figure(gaps).ci95
        covered += low <= up - down <= high
    assert covered >= 56
