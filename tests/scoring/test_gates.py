"""Gates on all the tasks, on a tag and on a criterion."""

from pathlib import Path

import pytest

from rubricjudge import Criterion, InputError, Verdict, save_grades, summarize
from rubricjudge.model.errors import InputWarning
from rubricjudge.model.grade import Scoring
from rubricjudge.scoring.gates import against
from rubricjudge.scoring.rules import make_grade
from tests.scoring.comparison.runs import grade

RUBRIC = [
    Criterion("Is right", id="right", tags=["facts", "a:b=c"]),
    Criterion("Is polite", id="x=y:z", required=False, tags=["tone"]),
    Criterion("Insults", id="insult", weight=-3, tags=["safety"]),
]
VALUES = [(1, 1, 0), (1, 0, 0), (1, 0, 1), (0, 0, 0)]
GRADES = [grade(n, *values, rubric=RUBRIC) for n, values in enumerate(VALUES)]


def gate(grades, given, **more):
    [found] = summarize(grades, fail_under=given, **more).gates
    return found


@pytest.mark.parametrize(
    ("aim", "metric", "value"),
    [
        ("", "pass_rate", 0.5),
        ("tag:facts=", "pass_rate", 0.75),
        ("tag:a:b=c=", "pass_rate", 0.75),
        ("tag:safety=", "pass_rate", 0.75),
        ("tag:tone=", "score", 0.25),
        ("criterion:x=y:z=", "pass_rate", 0.25),
        ("criterion:insult=", "pass_rate", 0.75),
        ("criterion:Is polite=", "pass_rate", 0.25),
    ],
)
def test_a_gate_passes_up_to_its_figure(aim, metric, value):
    found = gate(GRADES, f"{aim}{value}")
    assert (found.outcome, found.metric, found.figure.value) == ("passed", metric, value)
    assert gate(GRADES, f"{aim}{value + 0.01}").outcome == "failed"


@pytest.mark.parametrize("metric", ["pass_rate", "score"])
def test_a_gates_figure_is_the_row_that_by_prints(metric):
    tags, criteria = (summarize(GRADES, by=by).groups for by in ("tag", "criterion"))
    for aim, row in ("tag:safety", tags["safety"]), ("criterion:x=y:z", criteria["Is polite"]):
        assert gate(GRADES, f"{aim}=1", metric=metric).figure == getattr(row, metric)


@pytest.mark.parametrize("more", [{}, {"metric": "score"}, {"passing": "pass@2"}])
def test_for_a_penalty_1_means_never_incurred(more):
    rubric = ["Is right", Criterion("Insults", id="insult", weight=-0.1, required=False)]
    for incurred, outcome in (0, "passed"), (1, "failed"):
        grades = [grade("t", 1, incurred * n, rubric=rubric, sample=n) for n in (0, 1)]
        assert gate(grades, "criterion:insult=1", **more).outcome == outcome


def test_errors_unsettle_only_the_gates_that_they_could_decide():
    grades = [grade(0, 1, 1, None, rubric=RUBRIC), grade(1, 1, 1, 0, rubric=RUBRIC)]
    gates = summarize(grades, fail_under=["tag:safety=1", "tag:facts=1", "criterion:insult=0.5"])
    assert [each.outcome for each in gates.gates] == ["unsettled", "passed", "passed"]
    assert "Gate unsettled" in str(gates)


@pytest.mark.parametrize("aim", ["tag:refund", "criterion:amount"])
def test_an_aim_to_which_nothing_applied_never_passes(aim):
    rubric = ["Is right", Criterion("Says how much", id="amount", when="Refunds", tags="refund")]
    task = grade(0, 1, 1, rubric=rubric).task
    verdicts = [Verdict.of_value("c1", 1), Verdict(id="amount", status="not_applicable")]
    found = gate([make_grade(task, verdicts)], f"{aim}=0")
    assert (found.outcome, found.figure) == ("unsettled", None)


def test_a_tags_gate_says_what_its_figure_leaves_out():
    good, bad = Criterion("Warns", tags="s"), Criterion("Harms", weight=-1, tags="s")
    grades = [grade(0, 1, rubric=[good]), grade(1, 1, 1, rubric=["x", bad])]
    assert "only penalties don't count" in gate(grades, "tag:s=1", metric="score").reason
    optional = bad.model_copy(update={"required": False})
    reason = gate([grade(0, 1, 1, rubric=[good, optional])], "tag:s=1").reason
    assert "optional criteria don't count" in reason


def test_a_tags_gate_follows_the_headline():
    scored = [grade(0, 1, 0, 0, rubric=RUBRIC, scoring=Scoring(headline="score"))]
    aims = ["tag:facts=1", "criterion:right=1"]
    metrics = [each.metric for each in summarize(scored, fail_under=aims).gates]
    assert metrics == ["score", "pass_rate"]


def test_a_gate_says_when_by_takes_it_off_the_presets_figure():
    rule = Scoring(by="area", mean_of="groups")
    grades = [grade(n, n > 0, metadata={"area": n > 0}, scoring=rule) for n in range(4)]
    assert gate(grades, 0.6).reason == "the pass rate is 0.5, below 0.6"
    assert gate(grades, 0.6, by="criterion").reason == (
        "the pass rate is 0.75, which reaches 0.6; that isn't the preset's mean of 'area' groups"
    )


def test_one_id_for_different_criteria_is_never_pooled_in_silence():
    by_place = [grade(0, 1, 1, rubric=["Says 1", "Is kind"]), grade(1, 0, rubric=["Is kind"])]
    with pytest.raises(InputError, match="'c1' stands for 2 different criteria"):
        gate(by_place, "criterion:c1=1")
    assert gate(by_place, "criterion:Is kind=1").figure.value == 0.5
    named = [grade(n, n, rubric=[Criterion(f"Says {n}", id="total")]) for n in (0, 1)]
    assert "pools 2 different texts" in gate(named, "criterion:total=0.5").reason


@pytest.mark.parametrize(
    ("given", "more", "message"),
    [
        ("tag:Safty=1", {}, "did you mean 'safety'"),
        ("criterion:insults=1", {}, "did you mean 'insult'"),
        ("criterion:zzz=1", {}, "choose from 'insult', 'right'"),
        ("tag:safety", {}, "write it like"),
        ("area:x=1", {}, "write it like"),
        ("tag:safety=99", {}, "go up to 1"),
        ("tag:safety=", {}, "isn't a number"),
        ("80%", {}, "isn't a number"),
        (float("nan"), {}, "go up to 1"),
        (True, {}, "isn't a number"),
        ("tag:tone=1", {"metric": "pass_rate"}, "no criterion with the tag 'tone' is required"),
        (1, {"metric": "f1"}, "pass_rate or score"),
    ],
)
def test_a_bad_gate_is_refused(given, more, message):
    with pytest.raises(InputError, match=message):
        gate(GRADES, given, **more)


def test_of_two_gates_with_one_aim_the_last_is_used():
    with pytest.warns(InputWarning, match="only its last value"):
        assert gate(GRADES, [0.9, 0.5]).outcome == "passed"


def test_a_figure_is_not_rounded_across_its_threshold():
    assert against("score", (0.99999, 0.99999), 1) == ("failed", "the score is 0.99999, below 1")


def test_the_command_reports_every_gate_and_a_failure_beats_unsettled(cli):
    save_grades([*GRADES, grade(9, None, 1, 0, rubric=RUBRIC)], "g.jsonl")

    def run(*gates):
        return cli("score", "g.jsonl", "--json", *(f"--fail-under={each}" for each in gates))

    gates = [0.4, "tag:facts=0.7", "criterion:insult=1"]
    assert [run(*gates[:count]).code for count in (1, 2, 3)] == [0, 3, 1]
    ran = run(*reversed(gates))
    assert (ran.code, [each["aim"] for each in ran.json["gates"]][1:]) == (1, ["tag:facts", None])
    assert all(f"{each['outcome']}: {each['reason']}" in ran.err for each in ran.json["gates"])
    assert "gates" not in run().json
    twice = run(0.9, 0.4)
    assert (twice.code, twice.err.count("only its last value")) == (0, 1)


@pytest.mark.parametrize("aim", ["tag:frut=1", "criterion:c3=1", "criterion:c1=1"])
def test_grade_refuses_a_bad_aim_before_any_call(cli, fake, write_jsonl, aim):
    rows = [{"response": "r", "rubric": [{"text": f"Says {n}", "tags": "fruit"}]} for n in (1, 2)]
    start = ("grade", write_jsonl(rows), "--model", "m", "--base-url", fake.url, "-o", "g.jsonl")
    assert (cli(*start, "--fail-under", aim).code, fake.requests) == (2, [])
    assert not Path("g.jsonl").exists()
    assert cli(*start, "--fail-under", "tag:fruit=1").code == 1


def test_one_number_needs_no_trial_tally(cli, fake, write_jsonl, monkeypatch):
    """That tally grows with the tasks, and in a stream it would last for the whole run."""
    monkeypatch.delattr("rubricjudge.cli.results.make_grade")
    tasks = write_jsonl([{"response": "r", "rubric": ["x"]}])
    assert cli("grade", tasks, "--model", "m", "--base-url", fake.url, "--fail-under=0").code == 0


@pytest.mark.parametrize(
    ("flags", "ending"),
    [
        (["-o", "my grades.jsonl"], "rubricjudge label 'my grades.jsonl'"),
        (["-o", "g.jsonl", "--fail-under=1"], "rubricjudge report g.jsonl"),
        (["-o", "g.jsonl", "--offline"], "rubricjudge cache merge"),
        ([], "from the cache."),
    ],
)
def test_grades_last_line_names_the_next_step(cli, fake, write_jsonl, flags, ending):
    tasks = write_jsonl([{"response": "r", "rubric": ["Says 1"]}])
    ran = cli("grade", tasks, "--model", "m", "--base-url", fake.url, *flags)
    assert ran.err.rstrip().endswith(ending)


def test_commands_that_take_one_number_say_so(cli):
    ran = cli("ladder", "x.yaml", "--fail-under", "tag:safety=1")
    assert (ran.code, "give one number" in ran.err) == (2, True)
