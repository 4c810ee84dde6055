"""Panels of several models, cascades, fitted judges and judge files."""

import json
import math
import pickle
import random

import pytest
from scipy.stats import beta, binom

from rubricjudge import Criterion, InputError, Judge, Task, Verdict, load_grades, save_grades
from rubricjudge.audit import Label, choose_cascade, fit_judge
from rubricjudge.audit.alignment.escalation import RISK, safe_confidence
from rubricjudge.audit.alignment.folds import labelled_verdicts
from rubricjudge.formats.labels import save_labels
from rubricjudge.judging.fit import Fit
from rubricjudge.model.grade import Scoring
from rubricjudge.model.usage import Usage
from rubricjudge.model.verdict import Fault
from rubricjudge.scoring.rules import make_grade
from rubricjudge.testing import FakeReply

RUBRIC = ["Is clear", "Is doubtful"]


def says(met):
    return FakeReply(json.dumps({"reason": f"{met}.", "verdict": "met" if met else "unmet"}))


@pytest.fixture
def wavering(fake):
    """`cheap` is sure of the first criterion and splits on the second; `no` denies everything."""
    turn = iter([True, False, True] * 99)

    def script(request):
        wavers = request.model == "cheap" and "doubtful" in request.criteria[""]
        return says(next(turn) if wavers else request.model != "no")

    fake.script = script
    return fake


def asked_of(fake, model):
    return [request.criteria[""] for request in fake.requests if request.model == model]


def test_a_panel_keeps_each_vote_and_pays_only_for_a_new_member(wavering, tmp_path):
    yes, no, also = (wavering.judge(model=name, cache=tmp_path) for name in ("yes", "no", "also"))
    [tied] = Judge.panel([yes, no]).grade("x", RUBRIC[:1]).verdicts
    assert (tied.status, [(v.judge, v.value) for v in tied.votes]) == (
        "undecided",
        [("yes", 1), ("no", 0)],
    )
    assert Judge.panel([yes, no, also]).grade("x", RUBRIC[:1]).passed
    assert Judge.panel([yes, no, also], vote="unanimous").grade("x", RUBRIC[:1]).passed is False
    assert len(wavering.requests) == 3


def test_a_cascade_passes_on_only_what_the_first_is_unsure_of(wavering, tmp_path):
    cheap = wavering.judge(model="cheap", cache=tmp_path, options={"samples": 3})
    judge = Judge.cascade(cheap, wavering.judge(model="no", cache=tmp_path), confidence=0.9)
    grade = judge.grade("x", RUBRIC)
    assert [(v.status, v.judge) for v in grade.verdicts] == [("met", "cheap"), ("unmet", "no")]
    assert grade.verdicts[1].votes[0].probability == pytest.approx(2 / 3)
    assert (asked_of(wavering, "no"), grade.usage.calls) == (["Is doubtful"], 7)
    assert pickle.loads(pickle.dumps(judge)).grade("x", RUBRIC) == grade
    assert len(wavering.requests) == 7


@pytest.mark.parametrize(
    ("failing", "status"), [({"cheap"}, "met"), ({"cheap", "strong"}, "error")]
)
def test_a_failure_of_the_first_is_passed_on_and_of_the_second_is_an_error(fake, failing, status):
    fake.script = lambda request: FakeReply(status=400) if request.model in failing else says(True)
    cheap = fake.judge(model="cheap", options={"samples": 2})
    judge = Judge.cascade(cheap, fake.judge(model="strong"), confidence=0.5)
    assert judge.grade("x", RUBRIC[:1]).verdicts[0].status == status


def test_panels_and_cascades_on_the_command_line(cli, wavering, write_jsonl):
    grade = ["grade", write_jsonl([{"response": "x", "rubric": RUBRIC}]), "--json"]
    grade += ["--base-url", wavering.url]
    tied = cli(*grade, "--model", "yes", "--panel", "no")
    assert (tied.code, tied.json["verdicts"]["undecided"]) == (0, 2)
    cascade = [*grade, "--model", "cheap", "--samples", 3, "--escalate-to", "strong"]
    assert cli(*cascade).code == 2
    assert cli(*cascade, "--confidence", 0.9, "--dry-run").code == 0
    assert cli(*cascade, "--confidence", 0.9).json["run"]["calls"] == 7


def test_a_judge_file_holds_everything_but_the_key(fake, tmp_path, cli, write_jsonl):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/prompt.txt").write_text("{{ guidelines }}\n{{ response }}\n{{ criteria }}")
    example = {"criterion": "Names fig", "response": "A {{ fig }}.", "verdict": "met"}
    options = {
        "judge_prompt": tmp_path / "a/prompt.txt",
        "examples": [example],
        "show_prompt": True,
    }
    one = {"api_key": "sk-secret-1", "preset": "clbench", "reasoning_effort": "default"}
    members = [fake.judge(model=name, options=options, **one) for name in "ab"]
    judge = Judge.panel(members, vote="unanimous")
    judge.save(tmp_path / "a/judge.json")
    before = judge.grade("apple", ["Names apple"], prompt="Which?")
    (tmp_path / "a").rename(tmp_path / "b")
    assert "sk-secret" not in (tmp_path / "b/judge.json").read_text()
    assert (
        Judge.load(tmp_path / "b/judge.json").grade("apple", ["Names apple"], prompt="Which?")
        == before
    )
    assert all("Response: A {{ fig }}." in request.text for request in fake.requests)
    tasks = write_jsonl([{"response": "apple", "rubric": ["Names apple"]}])
    assert cli("grade", tasks, "--judge", "b/judge.json", "--api-key", "sk-2", "-o", "g").code == 0
    assert load_grades("g")[0].judge == before.judge
    assert fake.requests[-1].headers["Authorization"] == "Bearer sk-2"
    assert (
        "can't go with --judge"
        in cli("grade", tasks, "--judge", "b/judge.json", "--model", "m").err
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"format": 2}, "upgrade rubricjudge"),
        ({"format": "1"}, "format should be 1, not '1'"),
        ({"modle": "m"}, "did you mean 'model'"),
        ({"model": "m", "api_key": "sk-1"}, "hold no key"),
        ({"panel": ["a"]}, "two judges or more"),
        ({"panel": ["a", "a"]}, "use samples"),
        ({"panel": ["a", {"model": 3}]}, "judge 2: model should be text"),
        ({"panel": ["a", {"model": "b", "preset": "clbench"}]}, "differ in"),
        ({"cascade": ["local", "b"]}, "needs a confidence"),
        ({"cascade": ["a", "b"], "confidence": 0.9}, "gives no probability"),
        ({"cascade": ["local", "b"], "confidence": 0.9, "options": {"fit": {}}}, "fit its first"),
        ({"panel": ["a", "b"], "options": {"samples": 3}}, "samples belongs to each"),
        ({"model": "a", "options": {"fit": {"threshold": 0.3}}}, "no probability to fit"),
    ],
)
def test_a_bad_judge_file_is_named(tmp_path, content, message):
    (tmp_path / "judge.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match=f"judge.json: .*{message}"):
        Judge.load(tmp_path / "judge.json")


def test_one_key_is_never_sent_to_two_providers(tmp_path):
    Judge.panel(["gpt-5.1", "claude-sonnet-4-6"]).save(tmp_path / "judge.json")
    with pytest.raises(InputError, match="different providers"):
        Judge.load(tmp_path / "judge.json", api_key="sk-1")


def simulated(pairs, *, shift=0.0, seed=0, judge=None, cost=0.0):
    """A judge whose logits are twice too large and `shift` too lenient, with people's labels."""
    chance, grades, labels = random.Random(seed), [], []
    for n in range(pairs):
        odds = chance.gauss(0, 3)
        labels.append(Label(str(n), "c1", chance.random() < 1 / (1 + math.exp(-odds))))
        said = 1 / (1 + math.exp(-(2 * odds + shift)))
        verdict = Verdict.of_value("c1", float(said >= 0.5), probability=said)
        task = Task(id=n, response=f"r{n}", rubric=["Is clear"], group=n // 4)
        usage = Usage(calls=1, cost=cost)
        grades.append(make_grade(task, [verdict], judge=judge or {"model": "m"}, usage=usage))
    return grades, labels


def test_a_fit_recovers_the_truth_and_gains_on_labels_held_out():
    found = fit_judge(*simulated(1500, shift=4))
    assert (found.fit.slope, found.fit.intercept) == pytest.approx((0.5, -2), abs=0.25)
    before, after = found.held_out.judges
    assert after.macro_f1 > before.macro_f1 + 0.05
    assert after.calibration_error < before.calibration_error / 3


def test_a_fit_to_noise_shows_no_gain():
    grades, labels = simulated(400)
    noise = [
        Label(label.task_id, "c1", random.Random(n).random() < 0.5)
        for n, label in enumerate(labels)
    ]
    assert fit_judge(grades, noise).held_out.judges[1].macro_f1 < 0.56


def test_an_overturned_verdict_loses_its_reason_and_takes_the_next_level():
    tone = Criterion("Tone", id="c", levels={"bad": 0, "fair": 0.5, "good": 1})
    verdict = Verdict.of_value("c", 1, level="good", reason="Good.", probability=0.6)
    moved = Fit(threshold=0.7).applied(verdict, tone)
    assert (moved.level, moved.value, moved.reason) == ("fair", 0.5, None)
    assert Fit(threshold=0.55).applied(verdict, tone) == verdict
    known = verdict.model_copy(
        update={"level_probabilities": {"bad": 0.3, "fair": 0.1, "good": 0.6}}
    )
    assert Fit(threshold=0.7).applied(known, tone).level == "bad"


def test_fit_writes_a_judge_file_that_regrades_from_the_cache(cli, fake, write_jsonl):
    seen = {}

    def script(request):
        """Response n gets n % 4 of three votes."""
        seen[request.response] = seen.get(request.response, 0) + 1
        return says(seen[request.response] <= int(request.response) % 4)

    fake.script = script
    tasks = write_jsonl([{"id": n, "response": str(n), "rubric": RUBRIC[:1]} for n in range(40)])
    save_labels([Label(str(n), "c1", n % 4 == 3) for n in range(40)], "labels.jsonl")
    cli("grade", tasks, "--model", "m", "--base-url", fake.url, "--samples", 3, "-o", "g.jsonl")
    for grades in ("g.jsonl", "fitted.jsonl"):
        ran = cli("audit", grades, "--labels", "labels.jsonl", "--fit", "judge.json", "--json")
        assert (ran.code, ran.json["fit"]["held_out"]["macro_f1"]["after"]) == (0, 1)
        assert "differs" not in ran.err
        again = cli("grade", tasks, "--judge", "judge.json", "-o", "fitted.jsonl", "--json").json
        assert (again["pass_rate"]["value"], again["run"]["calls"]) == (0.25, 0)


def test_the_confidence_keeps_its_promise_on_new_verdicts():
    grades, labels = simulated(6000)
    everything, broken = labelled_verdicts(grades, labels), 0

    def kept(pairs, confidence):
        sure = [
            p
            for p in pairs
            if max(p.verdict.probability, 1 - p.verdict.probability) >= confidence - 1e-8
        ]
        return sum((p.verdict.probability >= 0.5) != p.is_met for p in sure), len(sure)

    for seed in range(100):
        sample = random.Random(seed).sample(everything, 400)
        if (confidence := safe_confidence(sample, 0.1)) is not None:
            wrong, count = kept(sample, confidence)
            assert beta.ppf(1 - RISK, wrong + 1, count - wrong) <= 0.1
            wrong, count = kept(everything, confidence)
            broken += wrong / count > 0.1
            assert count > 1000
    assert broken <= binom.ppf(0.99, 100, RISK)


def test_a_cascade_reports_what_it_passes_on_and_saves(cli, tmp_path):
    cheap, labels = simulated(600, judge={"model": "local", "prompt_sha256": "x"})
    judge, usage = {"model": "big", "prompt_sha256": "y"}, Usage(calls=1, cost=0.002)
    strong = [
        make_grade(
            grade.task, [Verdict.of_value("c1", float(label.label))], judge=judge, usage=usage
        )
        for grade, label in zip(cheap, labels, strict=True)
    ]
    found = choose_cascade(cheap, strong, labels, max_disagreement=0.1)
    assert 0 < found.passed_on < 0.7
    assert (found.saved, found.saved_per_1000) == pytest.approx(
        (1 - found.passed_on, 2 - 2 * found.passed_on)
    )
    slips = found.kept_disagreement * (1 - found.passed_on)
    assert found.held_out.judges[2].accuracy == pytest.approx(1 - slips)
    assert choose_cascade(cheap, strong, labels, max_disagreement=0.001).confidence is None

    save_grades(cheap, "a.jsonl"), save_grades(strong, "b.jsonl"), save_labels(labels, "l.jsonl")
    ran = cli("audit", "a.jsonl", "b.jsonl", "--labels", "l.jsonl", "--cascade", "judge.json")
    assert (ran.code, "of the second judge's cost" in ran.out) == (0, True)
    assert json.loads((tmp_path / "judge.json").read_text())["confidence"] == found.confidence
    assert repr(Judge.load("judge.json")).endswith(", big)')")


@pytest.mark.parametrize(("threshold", "status"), [(0.9, "error"), (0.6, "met")])
def test_a_failed_vote_is_unknown_to_a_fit_too(fake, threshold, status):
    fake.script = [says(True), says(True), FakeReply(status=400)]
    judge = fake.judge(options={"samples": 3, "fit": {"threshold": threshold}})
    assert judge.grade("x", RUBRIC[:1]).verdicts[0].status == status


def test_a_fit_for_another_judge_warns(fake):
    with pytest.warns(UserWarning, match="fit it again"):
        fake.judge(options={"samples": 3, "fit": {"fitted_to": "0123"}})


@pytest.mark.parametrize(
    "change",
    [{"show_prompt": False}, {"examples": [{"criterion": "a", "response": "b", "verdict": "met"}]}],
)
def test_a_fit_warns_once_the_judge_is_shown_something_else(fake, change, recwarn):
    settings = fake.judge(options={"samples": 3}).grade("x", RUBRIC).judge
    options = {"samples": 3, "fit": fit_judge(*simulated(60, judge=settings)).fit}
    Judge.cascade(fake.judge(options=options), fake.judge(model="b"), confidence=0.9)
    assert not [warning for warning in recwarn if "fit it again" in str(warning.message)]
    with pytest.warns(UserWarning, match="fit it again"):
        fake.judge(options=options | change)


def test_a_cascade_is_not_fitted():
    with pytest.raises(InputError, match="fit its first judge"):
        fit_judge(*simulated(60, judge={"model": "cascade(a, b)", "confidence": 0.9}))


def test_loading_gives_a_panel_the_fit_and_its_members_the_rest(fake, tmp_path):
    Judge.panel([fake.judge(model=name) for name in "ab"]).save(tmp_path / "j.json")
    options = {"fit": {"threshold": 0.7}, "params": {"seed": 7}}
    settings = (
        Judge.load(tmp_path / "j.json", cache=False, options=options).grade("x", RUBRIC).judge
    )
    assert settings["fit"]["threshold"] == 0.7
    assert {request.body["seed"] for request in fake.requests} == {7}


def test_a_panel_saves_a_default_that_it_chose_over_its_members(fake, tmp_path):
    members = [fake.judge(model=name, options={"show_prompt": False}) for name in "ab"]
    Judge.panel(members, options={"show_prompt": True}).save(tmp_path / "j.json")
    assert Judge.load(tmp_path / "j.json").grade("", RUBRIC).judge["show_prompt"] is True


@pytest.mark.parametrize(
    "unknown",
    [
        Verdict(id="c1", status="undecided", probability=0.5),
        Verdict.of_fault("c1", Fault(kind="timeout", message="no reply", retryable=True)),
    ],
)
def test_ties_and_failures_count_as_passed_on(unknown):
    cheap, labels = simulated(400, cost=0.001)
    cheap[::2] = [make_grade(g.task, [unknown], judge=g.judge, usage=g.usage) for g in cheap[::2]]
    found = choose_cascade(cheap, simulated(400, cost=0.01)[0], labels, max_disagreement=0.5)
    assert (found.pairs, found.passed_on, found.saved) == pytest.approx((400, 0.5, 0.4), abs=0.01)


def test_tuning_loses_no_setting_of_a_judge_file(cli, tmp_path):
    grades, labels = simulated(600, judge={"model": "local:a/b", "prompt_sha256": "x"})
    rule = Scoring(headline="score")
    save_grades([grade.model_copy(update={"scoring": rule}) for grade in grades], "a.jsonl")
    save_grades(simulated(600, judge={"model": "big", "prompt_sha256": "y"})[0], "b.jsonl")
    save_labels(labels, "l.jsonl")
    cascade = ["audit", "a.jsonl", "b.jsonl", "--labels", "l.jsonl", "--cascade", "j.json"]

    def held():
        return json.loads((tmp_path / "j.json").read_text())

    cli("audit", "a.jsonl", "--labels", "l.jsonl", "--fit", "j.json")
    fitted, refused = held(), cli(*cascade)
    assert fitted["options"]["scoring"] == {"headline": "score"}
    assert (refused.code, "name another file" in refused.err, held()) == (2, True, fitted)
    Judge.cascade("local:a/b", "big", confidence=1, options={"max_steps": 5}).save("j.json")
    assert (cli(*cascade).code, held()["options"]["max_steps"]) == (0, 5)
    assert held()["confidence"] < 1


def test_headers_are_sent_and_never_stored(fake, tmp_path):
    params = {"extra_headers": {"Cookie": "crumb-12345"}, "extra_body": {"top_k": 3}}
    url = f"{fake.url}?api-version=7&sig=hush-12345"
    judge = fake.judge(base_url=url, options={"params": params})
    judge.save(tmp_path / "j.json")
    stored = (tmp_path / "j.json").read_text() + json.dumps(judge.grade("x", RUBRIC[:1]).judge)
    assert (fake.requests[0].headers["Cookie"], fake.requests[0].body["top_k"]) == (
        "crumb-12345",
        3,
    )
    assert ("12345" in stored, "?api-version=7" in stored) == (False, True)


def test_a_route_that_the_environment_redirects_is_recorded_as_a_route(monkeypatch, fake):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", fake.url)
    assert Judge("anthropic/claude-x").grade("", RUBRIC).judge["backend"] == "litellm"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--model", "a", "--panel", "b", "--price", "1,1"], "--price is one model's"),
        (["--model", "a", "--vote", "unanimous"], "--vote needs votes"),
        (["--model", "a", "--param", "extra_headers=X: y"], "should be an object"),
        (["--judge", "tasks.jsonl.json", "-o", "tasks.jsonl.json"], "also an input"),
    ],
)
def test_flags_that_would_mislead_are_refused(cli, write_jsonl, flags, message):
    write_jsonl([{"model": "m"}], "tasks.jsonl.json")
    ran = cli("grade", write_jsonl([{"response": "x", "rubric": RUBRIC}]), "--dry-run", *flags)
    assert (ran.code, message in ran.err) == (2, True)


def test_many_checks_may_call_a_judge(fake):
    inner = fake.judge()
    check = Criterion("Asks", check=lambda answer: inner.grade(answer, ["Names x"]).passed)
    tasks = [Task(response=f"x {n}", rubric=[check]) for n in range(40)]
    assert all(grade.passed for grade in fake.judge().grade_many(tasks))
