import os
import random
from collections import defaultdict
from dataclasses import replace
from statistics import fmean

import pytest

from rubricjudge import InputError, rank
from rubricjudge.audit import Label, corrected_scores, load_set
from rubricjudge.audit.labels.sampling import draw_sample
from rubricjudge.model.label import response_hash
from tests.scoring.comparison.runs import grade

TASKS = 200
# People's pass rate, and the share of their fails that the judge passes.
MODELS = {"good": (0.8, 0.0), "fair": (0.5, 0.0), "flatterer": (0.15, 0.95)}


def simulated(model, id="{n}"):
    """A run's grades, and people's verdict on each task."""
    chance, (rate, leniency) = random.Random(model), MODELS[model]
    grades, truth = [], {}
    for n in range(TASKS):
        name = id.format(n=n, model=model)
        truth[name] = chance.random() < rate
        found = grade(name, int(truth[name] or chance.random() < leniency), group=n)
        task = found.task.model_copy(
            update={"response": f"{model} {n}", "metadata": {"model": model}}
        )
        grades.append(found.model_copy(update={"task": task}))
    return grades, truth


def drawn(grades, truth, size):
    """The labels that the labelling page would give."""
    sample = draw_sample((each.task for each in grades), size)
    return [
        Label(t.id, "c1", truth[t.id], response_hash=response_hash(t), draw=str(sample.draw))
        for t in sample.tasks
    ]


RUNS = {model: simulated(model) for model in MODELS}
GRADES = [grades for grades, _ in RUNS.values()]


def labels(**sizes):
    return [label for model, size in sizes.items() for label in drawn(*RUNS[model], size)]


def test_labels_undo_a_judge_that_favours_one_run():
    assert rank(GRADES).runs[0].name == "flatterer"
    board = rank(GRADES, labels=labels(good=80, fair=80, flatterer=80))
    assert [(run.name, run.rank_range) for run in board.runs] == [
        ("good", (1, 1)),
        ("fair", (2, 2)),
        ("flatterer", (3, 3)),
    ]
    assert board.warnings == []
    for run in board.runs:
        grades, truth = RUNS[run.name]
        alone = corrected_scores(grades, drawn(grades, truth, 80)).pass_rate
        assert (run.figure.value, run.corrected, run.labelled_tasks) == (alone.value, True, 80)
        assert run.figure.ci95[0] < MODELS[run.name][0] < run.figure.ci95[1]
        assert run.uncorrected.value == fmean(each.passed for each in grades)


@pytest.mark.parametrize("few", [0, 9])
def test_a_run_with_few_labels_borrows_none_and_is_not_shown_as_corrected(few):
    board = rank(GRADES, labels=labels(good=80, fair=80, flatterer=few))
    [run] = [run for run in board.runs if not run.corrected]
    assert (run.name, run.figure.value, run.rank_range) == ("flatterer", None, (1, 3))
    assert "too few labelled tasks to correct 'flatterer'" in board.warnings[0]
    assert "too few labels" in str(board) and "clearly the best of" not in board.conclusion


def test_with_every_task_labelled_the_judge_plays_no_part():
    board = rank(GRADES, labels=labels(**dict.fromkeys(MODELS, TASKS)))
    people = {
        model: [grade(id, int(met), group=id) for id, met in truth.items()]
        for model, (_, truth) in RUNS.items()
    }
    assert board.pairs == rank(people).pairs


def test_one_draw_from_a_file_of_all_the_runs_serves_each():
    runs = [simulated(model, "{model}/{n}") for model in MODELS]
    grades = [each for own, _ in runs for each in own]
    truth = {id: met for _, own in runs for id, met in own.items()}
    board = rank(grades, by="model", labels=drawn(grades, truth, 150))
    assert ([run.name for run in board.runs], board.warnings) == (list(MODELS), [])
    assert sum(run.labelled_tasks for run in board.runs) == 150


def test_runs_of_one_model_that_share_their_ids_get_their_own_labels():
    def versioned(each):
        about = {"model": "m", "version": each.task.metadata["model"]}
        task = each.task.model_copy(update={"metadata": about})
        return each.model_copy(update={"task": task})

    given = labels(good=80, fair=80, flatterer=80)
    grades = [versioned(each) for own in GRADES for each in own]
    board = rank(grades, by="version", labels=[replace(each, model="m") for each in given])
    assert board == rank(GRADES, labels=given)


def bare(model):
    return [Label(each.task_id, "c1", each.label) for each in labels(**{model: 80})]


def test_a_label_must_say_whose_response_it_is_about():
    with pytest.raises(InputError, match=r"could be about any of 'good'.*add a model column"):
        rank(GRADES, labels=bare("good"))
    board = rank(GRADES, labels={model: bare(model) for model in MODELS})
    assert [run.name for run in board.runs] == list(MODELS)
    assert "aren't known to be a random sample" in board.warnings[0]


def test_another_runs_labels_are_refused():
    with pytest.raises(InputError, match="about another response"):
        rank(GRADES, labels={"fair": labels(good=20)})


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        (
            {"model": "nobody"},
            "left out for naming 'nobody', not one of 'good', 'fair', 'flatterer'",
        ),
        ({"task_id": "none"}, "left out for matching no graded task: 1 label"),
        ({"response_hash": "0" * 16}, "left out for being about a response that no run gave"),
        ({"draw": "disagree"}, "left out 1 label on pairs picked"),
    ],
)
def test_no_label_is_left_out_in_silence(change, warning):
    given = labels(good=20, fair=20, flatterer=20)
    [found] = rank(GRADES, labels=[*given, replace(given[0], **change)]).warnings
    assert found.startswith(warning)


@pytest.mark.skipif(not os.environ.get("RUBRICJUDGE_DATA"), reason="set RUBRICJUDGE_DATA")
def test_realsumm_is_ranked_by_peoples_majority():
    margins = defaultdict(lambda: defaultdict(int))
    for label in load_set("realsumm").labels:
        margins[label.task_id][label.criterion] += 1 if label.label == "met" else -1
    scores = defaultdict(list)
    for id, own in margins.items():
        met = [0.5 if margin == 0 else margin > 0 for margin in own.values()]
        scores[id.rpartition("/")[0]].append(fmean(met))
    board = rank(set="realsumm")
    assert (len(board.runs), board.tasks, board.warnings) == (25, 100, [])
    expected = {name: fmean(each) for name, each in scores.items()}
    assert {run.name: run.figure.value for run in board.runs} == pytest.approx(expected)
    assert [run.name for run in board.runs] == sorted(expected, key=expected.get, reverse=True)
    assert board.runs[-1].rank_range[0] > board.runs[0].rank_range[1]
