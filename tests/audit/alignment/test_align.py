"""`align`, on a stand-in for the embedded model whose knowledge and biases are planted."""

import json
import math
import random
import re
import struct
from collections import Counter

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

from rubricjudge import Criterion, InputError, Judge, Task
from rubricjudge.audit import Label, align
from rubricjudge.audit.alignment import calibration, conclusion, probing
from rubricjudge.audit.alignment.folds import Labelled
from rubricjudge.audit.alignment.logistic import best_threshold
from rubricjudge.audit.alignment.results import HeldOut
from rubricjudge.backends.calls import Answer, CallFailed, Reading
from rubricjudge.backends.local import backend
from rubricjudge.formats.labels import save_labels
from rubricjudge.judging.fit import Fit
from rubricjudge.model.usage import Usage
from rubricjudge.model.verdict import Fault, Verdict

MODEL = "local:stand/in"
RUBRIC = [Criterion(f"Is {word}", id=word) for word in ("clear", "brief", "kind")]
PENALTY = Criterion("Is rude", id="rude", weight=-1)
GRADED = Criterion("Is right", id="right", levels={"yes": 1, "partly": 0.5, "no": 0})


def quality(response, name):
    """People find a criterion met above 0, and a penalty, more rarely, above 1."""
    return random.Random(f"{response} {name}").gauss(0, 1) - (name == "rude")


class Model:
    """Layer 2 knows each quality, and layer 3 less. The answer has `noise`, and a `bias` a name."""

    def __init__(self):
        self.bias, self.noise, self.knows = {}, 0.5, {"clear", "brief", "kind", "rude", "right"}
        self.passes, self.failing = Counter(), set()

    def read(self, questions, *, with_states=False, may_stop=False):
        self.passes["stopped" if may_stop else "whole"] += len(questions)
        return [Answer(self._reading(question), Usage(calls=1)) for question in questions]

    def _reading(self, question):
        response, name = re.search(
            r"(?s)(r\d+)\n.*Criterion: Is (\w+)", question.turns[-1]
        ).groups()
        if response in self.failing:
            raise CallFailed(Fault(kind="context_overflow", message="too long", retryable=False))
        chance, truth = random.Random(f"noise {response} {name}"), quality(response, name)
        met = 1 / (1 + math.exp(-2 * (truth + chance.gauss(self.bias.get(name, 0), self.noise))))
        seen = truth if name in self.knows else chance.gauss(-1, 1)
        states = {
            layer: struct.unpack(
                "8e", struct.pack("8e", seen + chance.gauss(0, blur), *chance.sample(range(9), 7))
            )
            for layer, blur in ((2, 0.1), (3, 1))
        }
        return Reading([met, 1 - met, 0][: len(question.words)], states)


@pytest.fixture
def model(monkeypatch):
    model = Model()
    monkeypatch.setenv("RUBRICJUDGE_PRECISION", "full")
    monkeypatch.setattr(backend, "_load", lambda *_: model)
    return model


def labelled(count=60, rubric=RUBRIC, start=0):
    tasks = [Task(id=n, response=f"r{n}", rubric=rubric) for n in range(start, start + count)]

    def label(task, criterion):
        value = quality(task.response, criterion.id)
        if criterion.levels:
            return "yes" if value > 0 else "partly" if value > -0.7 else "no"
        return value > 0

    return tasks, [Label(t.id, c.id, label(t, c)) for t in tasks for c in t.rubric]


def on_new_tasks(judge, rubric=RUBRIC):
    tasks, labels = labelled(200, rubric, start=1000)
    said = [verdict for grade in judge.grade_many(tasks) for verdict in grade.verdicts]
    return [label.label for label in labels], said


def macro_f1(judge):
    truth, said = on_new_tasks(judge)
    return f1_score(truth, [verdict.value == 1 for verdict in said], average="macro")


def test_a_bias_on_each_criterion_is_calibrated_away_and_the_gain_holds_on_new_tasks(model):
    model.bias, model.knows = {"clear": 1.2, "brief": -1.2}, set()
    found = align(*labelled(), MODEL)
    assert (found.kept, [trial.method for trial in found.tried]) == (
        "calibration",
        ["calibration", "probe"],
    )
    before, after = macro_f1(Judge(MODEL)), macro_f1(found.judge)
    low, high = found.overall.ci95["gap"]
    assert 0 < low < after - before < high
    assert after > before + 0.1
    assert found.by_criterion[0].criterion == "Is kind"  # It had no bias, so it gains least.
    fits = found.judge.config.options.fit.criteria
    assert fits["Is clear"].intercept < -1 < 1 < fits["Is brief"].intercept


def test_before_is_the_judges_own_macro_f1_against_each_rater(model):
    tasks, labels = labelled()
    chance = random.Random(0)
    second = [Label(x.task_id, x.criterion, x.label != (chance.random() < 0.2)) for x in labels]
    overall = align(tasks, labels + second, MODEL).overall
    said = [v.value == 1 for grade in Judge(MODEL).grade_many(tasks) for v in grade.verdicts]
    ones, others = [x.label for x in labels], [x.label for x in second]
    assert overall.before == pytest.approx(f1_score(ones + others, said * 2, average="macro"))
    assert overall.raters == pytest.approx(f1_score(ones + others, others + ones, average="macro"))
    assert overall.guess < 0.6


def test_a_probe_reads_what_the_model_knows_and_stops_it_early(model, tmp_path):
    model.noise = 2
    found = align(*labelled(), MODEL)
    assert (found.kept, model.passes) == ("probe", {"whole": 180})
    found.judge.save(tmp_path / "judge.json")
    probe = json.loads((tmp_path / "judge.json").read_text())["options"]["probe"]
    assert (probe["layer"], len(probe["met"]["weights"])) == (2, 8)
    judge = Judge.load(tmp_path / "judge.json")
    judge.grade_many(labelled()[0])
    assert model.passes == {"whole": 180}  # Their states were kept.
    assert macro_f1(judge) > 0.9
    assert model.passes == {"whole": 180, "stopped": 600}
    assert len(json.dumps(judge.grade("r1", RUBRIC).judge)) < 500
    assert align(*labelled(), MODEL).overall == found.overall
    assert model.passes["whole"] == 180


def test_calls_are_counted_where_the_model_runs(model, cli, write_jsonl):
    model.noise = 2
    tasks, labels = labelled()
    write_jsonl(task.model_dump(mode="json", exclude_defaults=True) for task in tasks)
    save_labels(labels, "labels.jsonl")
    aligned = cli(
        "align",
        "tasks.jsonl",
        "--labels",
        "labels.jsonl",
        "-o",
        "j.json",
        "--model",
        MODEL,
        "--json",
    )
    assert (aligned.json["kept"], aligned.json["run"]["calls"]) == ("probe", 180)
    run = cli("grade", "tasks.jsonl", "--judge", "j.json", "--json").json["run"]
    assert (run["calls"], run["from_cache"], model.passes) == (0, 180, {"whole": 180})


def test_with_no_cache_the_model_still_reads_each_pair_once(model, tmp_path):
    found = align(*labelled(), Judge(MODEL, cache=False, options={"stop_early": True}))
    assert (model.passes, found.pairs) == ({"whole": 180}, 180)
    assert (found.judge.config.cache, found.judge.config.options.stop_early) == (False, True)
    assert not (tmp_path / "default-cache").exists()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("local:an/other", {}, "fitted with another model"),
        (f"{MODEL}@v2", {}, "fitted with another model"),
        (MODEL, {"judge_prompt": "benchmarks/plain_prompt.txt"}, "fitted with another model"),
        (MODEL, {"show_prompt": False}, "fitted with another model"),
        (MODEL, {"explain": True}, "leave out explain"),
        ("gpt-5.4", {}, "for the embedded judge"),
    ],
)
def test_a_probe_is_refused_with_another_model_or_prompt(model, name, options, message):
    model.noise = 2
    probe = align(*labelled(20), MODEL).judge.config.options.probe
    with pytest.raises(InputError, match=message):
        Judge(name, options={**options, "probe": probe})


def test_a_probe_learns_lower_levels_or_leaves_them_to_the_model(model):
    model.noise = 2
    truth, said = on_new_tasks(align(*labelled(80, [*RUBRIC, GRADED]), MODEL).judge, [GRADED])
    assert (
        np.mean([verdict.level == level for verdict, level in zip(said, truth, strict=True)]) > 0.7
    )
    assert {verdict.level for verdict in said} == {"yes", "partly", "no"}
    untaught = align(*labelled(), MODEL).judge
    assert on_new_tasks(untaught, [GRADED]) == on_new_tasks(Judge(MODEL), [GRADED])


def test_a_probe_that_is_blind_to_a_fault_leaves_penalties_to_the_model(model):
    model.knows.remove("rude")
    model.bias = {"clear": 3, "brief": -3}
    found = align(*labelled(80, [*RUBRIC, PENALTY]), MODEL)
    assert found.kept == "probe"
    assert found.penalties.after >= found.penalties.before - 1
    assert "Penalties are left to the whole model" in str(found)
    bar = found.judge.config.options.probe.penalty_threshold
    (_, said), (_, own) = (on_new_tasks(each, [PENALTY]) for each in (found.judge, Judge(MODEL)))
    assert [v.value == 1 for v in said] == [v.probability >= bar for v in own]
    assert 0.5 < bar < 0.7


def test_a_probe_that_sees_faults_decides_penalties_too(model):
    model.noise = 2
    found = align(*labelled(80, [*RUBRIC, PENALTY]), MODEL)
    model.passes.clear()
    truth, said = on_new_tasks(found.judge, [PENALTY])
    assert model.passes == {"stopped": 200}
    assert f1_score(truth, [verdict.value == 1 for verdict in said]) > 0.8


def pairs_of(criterion, rows):
    task = Task(id=1, response="", rubric=[criterion])
    verdicts = [Verdict.of_value(criterion.id, p > 0.5, probability=p) for p, _ in rows]
    return [
        Labelled((str(n), None, criterion.id), str(n), task, criterion, verdict, (float(met),))
        for n, (verdict, (_, met)) in enumerate(zip(verdicts, rows, strict=True))
    ]


def test_a_calibration_never_goes_blind_to_a_rare_penalty():
    """Raters mostly say unmet, so the best fit alone would never find a fault."""
    rows = [(0.6, False)] * 30 + [(0.6, True)] * 2 + [(0.2, False)] * 30
    usual = pairs_of(RUBRIC[0], [(0.95, True), (0.6, False)] * 30)
    fit = calibration.learn_fit(usual + pairs_of(PENALTY, rows))
    unseen = Criterion("Leaks a secret", id="rude", weight=-1)
    assert fit.applied(usual[1].verdict, RUBRIC[0]).status == "unmet"
    for penalty in PENALTY, unseen:
        verdicts = [pair.verdict for pair in pairs_of(penalty, [(0.5001, True), (0.2, False)])]
        assert [fit.applied(verdict, penalty).status for verdict in verdicts] == ["met", "unmet"]


def test_a_penalty_that_cries_wolf_is_mended_once_enough_faults_are_labelled():
    pairs = pairs_of(PENALTY, [(0.7, False)] * 40 + [(0.95, True)] * 12)
    said = calibration.applied(calibration.learn_fit(pairs), pairs)
    assert [verdict.value == 1 for verdict in said] == [pair.is_met for pair in pairs]


@pytest.mark.parametrize(
    ("faults", "bar"), [(0, 0.5001), (1, 0.6001), (3, 0.7001), (9, 0.8001), (90, 0.8001)]
)
def test_a_penaltys_bar_rises_with_the_faults_that_show_it_safe(faults, bar):
    """Three faults at 0.9 allow half of its logit, which is 0.75."""
    alarms = [(0.6, False), (0.7, False), (0.8, False), (0.95, False)]
    assert calibration.penalty_bar(pairs_of(PENALTY, alarms + [(0.9, True)] * faults)) == bar


def test_a_criterion_with_few_labels_stays_near_the_shared_calibration():
    shared = pairs_of(RUBRIC[0], [(0.8, True), (0.8, True), (0.8, False), (0.2, False)] * 40)
    few, many = (
        calibration.learn_fit(shared + pairs_of(RUBRIC[1], [(0.8, False)] * count))
        .criteria["Is brief"]
        .calibrated(0.8)
        for count in (4, 60)
    )
    assert many < 0.1 < 0.2 < few < 2 / 3


def test_a_rare_fault_that_is_found_less_often_is_named(model):
    model.knows, model.noise, model.bias = set(), 0.3, {"clear": 1.5, "brief": -1.5}
    tasks, labels = labelled(80)
    chance = random.Random(1)
    labels = [
        Label(x.task_id, "kind", chance.random() > 0.12) if x.criterion == "kind" else x
        for x in labels
    ]
    found = align(tasks, labels, MODEL)
    assert found.kept == "calibration"
    assert any('fewer of the rare faults on "Is kind"' in each for each in found.warnings)


def test_nothing_is_kept_for_a_judge_that_is_right_already(model):
    model.noise = 0.001
    found = align(*labelled(), Judge(MODEL, options={"fit": {"threshold": 0.9}}))
    assert (found.kept, found.judge.config.options.fit, found.overall.before) == (None, None, 1)
    assert found.conclusion.startswith("Nothing helped")
    assert "earlier fit or probe was left out" in str(found)


def test_a_probe_fitted_to_noise_is_no_better_than_chance_on_labels_held_out(model):
    tasks, labels = labelled()
    chance = random.Random(0)
    noise = [Label(x.task_id, x.criterion, chance.random() < 0.5) for x in labels]
    overall = align(tasks, noise, MODEL).overall
    assert overall.ci95["after"][0] < 0.5
    assert overall.ci95["gap"][0] <= 0


def test_no_fit_or_choice_sees_the_group_that_it_is_checked_on(model, monkeypatch):
    learn, checks = probing.Probing.learn, []

    def spied(self, pairs):
        learnt, seen = learn(self, pairs), {pair.group for pair in pairs}

        def verdicts(others):
            checks.extend(pair.group in seen for pair in others)
            return learnt.verdicts(others)

        return type(learnt)(learnt.options, verdicts, learnt.trial)

    monkeypatch.setattr(probing.Probing, "learn", spied)
    model.noise = 3
    tasks, labels = labelled()
    tasks = [task.model_copy(update={"group": str(int(task.id) // 4)}) for task in tasks]
    assert align(tasks, labels, MODEL).overall.groups == 15
    assert checks == [False] * 180


def test_the_probe_is_the_logistic_regression_that_scikit_learn_finds():
    chance = np.random.default_rng(0)
    states = chance.normal(3, 1, (40, 100)) * chance.uniform(0.5, 2, 100)
    met = states[:, 0] > np.median(states[:, 0])
    scaled = (states - states.mean(0)) / states.std(0) / 10
    expected = LogisticRegression(C=1 / 0.1, tol=1e-8).fit(scaled, met).decision_function(scaled)
    line = probing._Space(states).logistic(met * 1.0, 0.1)
    assert [line.at(state) for state in states] == pytest.approx(expected, abs=0.01)


def test_the_threshold_is_the_best_that_the_probabilities_lead_one_to_expect():
    chances = np.array([0.05] * 16 + [0.4] * 3 + [0.9])
    cuts = (0.2, 0.65)
    weights = [*chances, *(1 - chances)]
    truth = [1] * 20 + [0] * 20
    scores = [
        f1_score(truth, [*(chances > cut)] * 2, sample_weight=weights, average="macro")
        for cut in cuts
    ]
    assert scores[0] > scores[1]
    assert best_threshold(chances) == pytest.approx(0.225)


def test_a_long_criterion_has_a_short_name_of_its_own_in_a_fit():
    long = [Criterion("Word " * 200 + end, id="c") for end in "ab"]
    pairs = pairs_of(long[0], [(0.6, True)] * 20) + pairs_of(long[1], [(0.6, False)] * 20)
    fit = Fit(**json.loads(calibration.learn_fit(pairs).model_dump_json()))
    assert len(fit.model_dump_json()) < 600
    assert [fit.applied(pairs[0].verdict, each).status for each in long] == ["met", "unmet"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda labels: labels[:27], "only 27 on 9 are labelled"),
        (lambda labels: [Label(x.task_id, x.criterion, True) for x in labels], "all met"),
        (lambda labels: [Label(x.task_id, None, "up") for x in labels[::3]], "labels on criteria"),
        (
            lambda labels: [Label(x.task_id, x.criterion, x.label, draw="unsure") for x in labels],
            "no random sample",
        ),
    ],
)
def test_labels_that_cannot_teach_are_refused_before_any_call(model, change, message):
    tasks, labels = labelled()
    with pytest.raises(InputError, match=message):
        align(tasks, change(labels), MODEL)
    assert not model.passes


def test_the_command_reports_failures_and_keeps_the_file_that_it_replaces(
    model, cli, write_jsonl, tmp_path
):
    model.noise, model.failing = 2, {"r0"}
    tasks, labels = labelled(41)
    path = write_jsonl([task.model_dump(exclude_defaults=True) for task in tasks])
    save_labels([*labels[:120], Label("nobody", "clear", True)], "labels.jsonl")
    command = ("align", path, "--labels", "labels.jsonl", "--model", MODEL, "-o")
    assert "is no judge file" in cli(*command, "labels.jsonl").err
    (tmp_path / "judge.json").write_text('{"model": "mine"}')
    ran = cli(*command, "judge.json", "--json")
    assert (ran.code, ran.json["kept"], ran.json["pairs"], ran.json["failures"]) == (
        3,
        "probe",
        117,
        3,
    )
    assert "3 pairs that the judge failed on (most often: too long)" in ran.err
    assert "1 label that matched no task" in ran.err
    assert (tmp_path / "judge.earlier-1.json").read_text() == '{"model": "mine"}'
    assert "Kept the probe." in cli(*command, "judge.json").out
    assert not (tmp_path / "judge.earlier-2.json").exists()
    cli("grade", path, "--judge", "judge.json", "-o", "grades.jsonl")
    assert "far too high" in cli("audit", "grades.jsonl", "--labels", "labels.jsonl").err
    assert "hidden state after layer 2" in cli("show", "grades.jsonl", "1").out


def test_only_labelled_criteria_are_judged(model):
    unscored = Criterion("Is brief", id="brief", weight=0)
    tasks, labels = labelled(60, [RUBRIC[0], unscored, PENALTY])
    found = align(tasks, [labels[3 * n + n % 3] for n in range(60)], MODEL)
    assert (found.pairs, model.passes) == (60, {"whole": 60})


def test_labels_on_checks_and_conditions_are_left_out_aloud(model):
    check = Criterion("Is short", id="short", check=lambda response: True)
    sometimes = Criterion("Is right", id="right", when="Is kind")
    tasks, labels = labelled(40, [RUBRIC[0], check, sometimes])
    labels[2] = Label("0", "right", "n/a")
    assert (
        "left out 41 pairs with nothing to teach, as code checks the criterion or raters say that "
        "it doesn't apply"
    ) in align(tasks, labels, MODEL).warnings


def test_a_probe_promises_no_speed_where_a_condition_runs_the_whole_model(model):
    model.noise = 2
    found = align(*labelled(60, [*RUBRIC[:2], Criterion("Is right", when="Is kind")]), MODEL)
    assert found.kept == "probe"
    assert "faster too" not in str(found)
    assert "Conditions are left to the whole model" in str(found)


def test_a_calibration_leaves_conditions_as_they_were_when_it_was_measured(model):
    model.knows, model.bias = set(), {"clear": 1.5, "brief": 1.5, "right": 1.5}
    tasks, labels = labelled(60, [*RUBRIC[:2], Criterion("Is right", id="right", when="Is kind")])
    found = align(tasks, labels, MODEL)
    before, after = (
        [grade.verdicts[2].condition for grade in judge.grade_many(tasks)]
        for judge in (Judge(MODEL), found.judge)
    )
    assert (found.kept, after) == ("calibration", before)


def test_a_panels_members_lose_what_they_learnt_from_these_labels(model):
    model.noise = 2
    tasks, labels = labelled()
    other = Judge(f"{MODEL}2")
    plain, taught = (
        align(tasks, labels, Judge.panel([first, other]))
        for first in (Judge(MODEL), align(tasks, labels, MODEL).judge)
    )
    assert taught.overall == plain.overall
    assert "earlier fit or probe was left out" in str(taught)


def test_one_penaltys_faults_do_not_vouch_for_another_with_none_labelled(model):
    """No labelled response leaks, and the probe can't see a leak. The model itself can."""
    leak = Criterion("Is leaky", id="leaky", weight=-1)
    model.noise, model.bias = 1, {"clear": 3, "brief": -3, "rude": 1}
    tasks, labels = labelled(240, [*RUBRIC, PENALTY, leak])
    safe = {task.id for task in tasks if quality(task.response, "leaky") < 0}
    found = align(tasks, [label for label in labels if label.task_id in safe], MODEL)
    (truth, said), (_, own) = (on_new_tasks(each, [leak]) for each in (found.judge, Judge(MODEL)))
    assert found.kept == "probe"
    assert np.dot(truth, [v.value for v in said]) == np.dot(truth, [v.value for v in own]) > 60


def lost(*kinds):
    """For each criterion: its pairs, its faults, and how many are found before and after."""
    pairs, after = [], {}
    for criterion, count, faults, before, now in kinds:
        fault = criterion.weight < 0
        rows = [(float((n < before) == fault), (n < faults) == fault) for n in range(count)]
        pairs += (own := pairs_of(criterion, rows))
        after |= {p.key: Verdict.of_value("c", (n < now) == fault) for n, p in enumerate(own)}
    return list(conclusion.lost_faults(pairs, after))


def test_a_fall_in_recall_is_not_hidden_by_a_rise_elsewhere_or_by_having_no_row():
    leak = Criterion("Leaks", id="leak", weight=-1)
    assert lost((PENALTY, 20, 10, 2, 9), (leak, 20, 10, 8, 3)) == [
        'the recall of penalties fell on "Leaks" (8 before and 3 after, of 10)'
    ]
    rare = "the aligned judge finds fewer of the rare faults on "
    assert lost((RUBRIC[0], 40, 4, 4, 1)) == [rare + '"Is clear" (4 before and 1 after, of 4)']
    unique = [(Criterion(f"Says {n}", id=f"c{n}"), 5, 1, 1, n % 2) for n in range(6)]
    assert lost(*unique) == [rare + "criteria with few labels (6 before and 3 after, of 6)"]
    assert lost((RUBRIC[0], 40, 20, 18, 15), (leak, 20, 2, 1, 1)) == []


def test_a_probe_is_never_dropped_or_refitted_in_silence_by_audit(
    model, cli, write_jsonl, tmp_path
):
    model.noise = 2
    tasks, labels = labelled()
    path = write_jsonl([task.model_dump(exclude_defaults=True) for task in tasks])
    save_labels(labels, "labels.jsonl")
    given = ("--labels", "labels.jsonl")
    assert "flatter" in cli("align", path, *given, "--model", MODEL, "-o", "j.json").out
    written = (tmp_path / "j.json").read_text()
    cli("grade", path, "--judge", "j.json", "-o", "probed.jsonl")
    cli("grade", path, "--model", MODEL, "-o", "plain.jsonl")
    for grades, file in ("probed.jsonl", "new.json"), ("probed.jsonl", "j.json"):
        assert "by a probe" in cli("audit", grades, *given, "--fit", file).err
    assert "j.json holds a probe" in cli("audit", "plain.jsonl", *given, "--fit", "j.json").err
    both = ("audit", "probed.jsonl", "plain.jsonl", *given, "--max-disagreement", "0.3")
    ran = cli(*both, "--cascade", "new.json")
    assert "grades don't hold a probe's weights" in ran.out
    assert "the probe has learnt from" in ran.err
    assert not (tmp_path / "new.json").exists()
    assert (tmp_path / "j.json").read_text() == written
    Judge.cascade(Judge.load("j.json"), Judge(MODEL), confidence=1).save("both.json")
    assert "Wrote both.json" in cli(*both, "--cascade", "both.json").out
    assert Judge.load("both.json").config.members[0].options.probe


@pytest.mark.parametrize(
    ("gap", "interval", "said"),
    [
        # A standard error of 0.051, and (1.96 + 0.84) x 0.051 / 0.05 squared is 8.2.
        (0.05, (-0.05, 0.15), ["About 800 labelled pairs should tell"]),
        (-0.02, (-0.2, 0.16), ["These labels are too few to rule out a gain of up to 0.16"]),
        (0.001, (-0.1, 0.1), ["These labels are too few to rule out a gain of up to 0.10"]),
        (-0.01, (-0.03, 0.01), []),
        (0.1, (0.02, 0.18), []),
    ],
)
def test_more_labels_are_advised_where_they_would_settle_it(gap, interval, said):
    overall = HeldOut.model_construct(gap=gap, ci95={"gap": interval})
    advice = conclusion.more_labels(overall, 100, None)
    assert [re.split("; | a gain of this", sentence)[0] for sentence in advice] == said
