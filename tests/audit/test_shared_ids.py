"""Grades that join several models' responses under the same ids."""

from dataclasses import replace

import pytest

from rubricjudge import InputError, Task, rank
from rubricjudge.audit import Label, audit, corrected_scores, draw_for_labelling
from rubricjudge.audit.labels.join import join_labels
from rubricjudge.audit.labels.sampling import draw_sample, lot
from rubricjudge.formats.grades import save_grades
from tests.audit.swap.judges import graded

RIGHT = {"alpha": 32, "beta": 20, "gamma": 4}  # each is right on that many of the first tasks
TASKS = [
    Task(
        id=str(n),
        prompt="The same prompt, so that only ids can match tasks",
        response=f"{model} on {n}" if n < 36 else "I don't know.",
        rubric=[{"id": "right", "text": "Is right"}],
        metadata={"model": model},
    )
    for model in RIGHT
    for n in range(40)
]


def is_right(id, model):
    return int(id) < RIGHT[model]


FAIR = graded("fair", TASKS, lambda at, _: is_right(at % 40, TASKS[at].metadata["model"]))
BIASED = graded("biased", TASKS, lambda at, _: at >= 80 or FAIR[at].passed)
LABELS = [Label(x.id, "right", x.passed, model=x.task.metadata["model"]) for x in FAIR]


def filled(blanks):
    return [replace(each, label=is_right(each.task_id, each.model)) for each in blanks]


def test_a_swap_ranks_the_models_on_their_shared_tasks():
    [swap] = audit([FAIR, BIASED]).swaps
    assert (swap.pairs, swap.groups, swap.kinder, swap.ranking.tasks) == (120, 40, 36, 40)
    moves = [(x.name, x.before.value, x.rank_after) for x in swap.ranking.standings]
    assert moves == [("alpha", 0.8, 2), ("beta", 0.5, 3), ("gamma", 0.1, 1)]
    assert {each.task_id for each in swap.disagreements} == {f"{n} (gamma)" for n in range(4, 40)}


def test_the_other_judge_may_be_one_models_grades_or_a_table():
    [swap] = audit([BIASED[80:], FAIR]).swaps
    assert (swap.pairs, swap.harsher, len(swap.only_after)) == (40, 36, 80)
    [swap] = audit([BIASED, LABELS]).swaps
    assert (swap.pairs, swap.harsher) == (120, 36)


def test_an_audit_by_model_shows_the_favourite():
    [judge] = audit(BIASED, LABELS, by="model").judges
    leniency = {each.name: each.leniency for each in judge.by_field.values}
    assert leniency == pytest.approx({"gamma": 0.9, "alpha": 0, "beta": 0})
    assert (judge.pairs, judge.groups, judge.by_field.differs) == (120, 40, True)
    grouped = [replace(each, group=str(int(each.task_id) % 8)) for each in LABELS]
    assert audit(BIASED, grouped).judges[0].groups == 8


def test_labels_from_each_models_own_page_are_told_apart_even_on_equal_responses():
    labels = [
        replace(blank, label=is_right(blank.task_id, model))
        for at, model in enumerate(RIGHT)
        for blank in draw_for_labelling(FAIR[40 * at : 40 * at + 40], 30, seed=at)
    ]
    assert {each.model for each in labels} == {None}
    found = audit(FAIR, labels)
    assert (found.judges[0].pairs, found.judges[0].accuracy, found.warnings) == (90, 1, [])
    assert not corrected_scores(FAIR, labels).random_sample


def test_labels_on_whole_tasks_find_their_responses():
    thumbs = [replace(x, criterion=None, label="up" if x.label else "down") for x in LABELS]
    [judge] = audit(BIASED, thumbs).whole_tasks.judges
    assert len(judge.disagreements) == 36


@pytest.mark.parametrize("use", [audit, corrected_scores])
def test_no_label_or_grade_is_taken_for_another(use):
    with pytest.raises(InputError, match=r"could be about any of .*add a model column"):
        use(FAIR, [Label("0", "right", True)])
    with pytest.raises(InputError, match="twice"):
        use([*FAIR, FAIR[0]], LABELS)
    stray = replace(LABELS[0], model="delta")
    assert any("naming 'delta'" in each for each in use(FAIR, [*LABELS, stray]).warnings)
    with pytest.raises(InputError, match=r"no label is about .*naming 'delta'"):
        use(FAIR, [stray])


def test_one_draw_from_all_the_responses_corrects_scores_and_ranks(tmp_path):
    save_grades(BIASED, tmp_path / "all.jsonl")
    blanks = draw_for_labelling(tmp_path / "all.jsonl", 75)
    assert blanks == draw_for_labelling(FAIR[::-1], 75)
    assert len({each.task_id for each in blanks}) > 25  # responses are drawn, and not whole ids
    labels = filled(blanks)
    assert audit(FAIR, labels).judges[0].pairs == 75
    found = corrected_scores(BIASED, labels)
    assert (found.random_sample, found.tasks, found.warnings) == (True, 120, [])
    assert found.pass_rate.labels_alone.value == pytest.approx(sum(x.label for x in labels) / 75)
    for runs in ([BIASED], [BIASED[:40], BIASED[40:80], BIASED[80:]]):
        board = rank(*runs, labels=labels)
        drawn = [(model, sum(x.model == model for x in labels)) for model in RIGHT]
        assert [(run.name, run.labelled_tasks) for run in board.runs] == drawn
        assert board.warnings == []


def test_hard_pairs_find_their_way_back():
    labels = filled(draw_for_labelling([FAIR, BIASED]))
    assert {(x.task_id, x.model) for x in labels} == {(str(n), "gamma") for n in range(4, 40)}
    assert "side with fair on 36 and with biased on 0" in audit([FAIR, BIASED], labels).conclusion


def test_a_model_has_no_part_in_the_draw_from_its_own_file():
    ids = sorted(map(str, range(40)), key=lambda id: lot(0, id, None))
    assert [task.id for task in draw_sample(TASKS[:40], 10).tasks] == ids[:10]


def test_tuning_asks_for_one_models_grades():
    with pytest.raises(InputError, match="give that model's own grades file"):
        join_labels(FAIR, LABELS)
    assert len(join_labels(FAIR[:40], LABELS[:40]).votes) == 40


def test_score_points_to_rank_and_not_to_dropping_lines(cli):
    save_grades(FAIR, "all.jsonl")
    said = cli("score", "all.jsonl").err
    assert "rubricjudge rank compares them" in said and "more than once" not in said
