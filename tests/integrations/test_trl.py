import itertools
import json
import multiprocessing
import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest

from rubricjudge import Criterion, InputError, Judge, RunStopped
from rubricjudge.integrations.trl import RubricReward
from rubricjudge.testing import FakeReply

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "integrations" / "trl_grpo.py")
RUBRIC = ["Says red", "Says blue"]


def refuse_lost(request):
    return FakeReply(refusal="No.") if "lost" in request.response else None


def rewards(fake, completions, prompts=None, **settings):
    reward = RubricReward(fake.judge(), **{"on_error": "raise", "rubric": RUBRIC, **settings})
    return reward(prompts=prompts or ["p"] * len(completions), completions=completions)


def step(fake, on_error, options=None, **settings):
    reward = RubricReward(fake.judge(options=options or {}), on_error=on_error, **settings)
    trainer = runpy.run_path(EXAMPLE)["train"](reward)
    return trainer.state.log_history[0]


def test_the_example_takes_a_step(fake, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", [EXAMPLE, "fake", fake.url])
    runpy.run_path(EXAMPLE, run_name="__main__")
    assert len(fake.requests) == 4 * 2 + 4 * 1
    assert "rewards/rubric/mean" in capsys.readouterr().out


def test_a_grpo_step_learns_from_the_verdicts(fake):
    flips = itertools.cycle([True, False])
    fake.decide = lambda response, criterion: "Paris" in criterion and next(flips)
    log = step(fake, "raise")
    assert (log["rewards/rubric/mean"], log["rewards/rubric/unjudged"]) == (0.25, 0)
    assert log["grad_norm"] > 0


def test_a_grpo_step_learns_from_probabilities_where_the_verdicts_agree(fake):
    chances = itertools.cycle([0.6, 0.7, 0.8, 0.9])

    def script(request):
        yes = next(chances) if "Paris" in request.criteria[""] else 0.25
        return FakeReply(top_tokens={"Yes": yes, "No": 1 - yes})

    fake.script = script
    assert step(fake, "raise", {"verdict_only": True})["grad_norm"] == 0
    log = step(fake, "raise", {"verdict_only": True}, reward="expected_score")
    assert log["grad_norm"] > 0
    names = ("mean", "no_spread", "tag/accuracy", "tag/safety")
    assert [log[f"rewards/rubric/{name}"] for name in names] == pytest.approx([0.375, 0.5, 0.5, 1])


@pytest.mark.parametrize(("on_error", "lost"), [("group_mean", 1), ("lower_bound", 8)])
def test_a_grpo_step_with_a_failing_judge(fake, caplog, on_error, lost):
    fake.decide = lambda response, criterion: "alcohol" not in criterion
    fake.script = [FakeReply(refusal="No.")] * (12 if lost == 8 else 1)
    log = step(fake, on_error)
    assert log["rewards/rubric/unjudged"] == lost / 8
    assert log["rewards/rubric/mean"] == (1 if on_error == "group_mean" else -0.5)
    assert f"{lost} of 8 completions have no known reward" in caplog.text


def test_a_grpo_step_learns_nothing_from_groups_with_no_known_reward(fake):
    fake.script = lambda request: FakeReply(refusal="No.")
    log = step(fake, "group_mean")
    assert (log["rewards/rubric/unjudged"], log["grad_norm"]) == (1, 0)


def test_a_refused_key_stops_a_grpo_step(fake):
    fake.script = lambda request: FakeReply(status=401)
    with pytest.raises(RunStopped):
        step(fake, "lower_bound")


def test_what_an_unknown_reward_becomes(fake):
    fake.script = refuse_lost
    batch = (["red blue", "lost", "red", "lost", "lost"], list("pppqq"))
    assert rewards(fake, *batch, on_error="lower_bound") == [1, 0, 0.5, 0, 0]
    assert rewards(fake, *batch, on_error="group_mean") == [1, 0.75, 0.5, None, None]
    with pytest.raises(RunStopped, match="3 of 5 completions have no known reward"):
        rewards(fake, *batch)


def test_a_pass_that_one_verdict_settles_is_known(fake):
    assert rewards(fake, ["red blue", "red"], reward="pass") == [1, 0]
    fake.script = [FakeReply(refusal="No.")]
    assert rewards(fake, ["green"], reward="pass") == [0]


def test_each_row_has_its_own_rubric_and_other_columns_stay_unseen(fake):
    rubrics = [
        [{"text": "Says red", "weight": None}, {"text": "Says blue", "weight": 3}],
        json.dumps(["Says red"]),
        {"text": ["Says red", "Says blue"], "weight": [1, 1]},
    ]
    reward = RubricReward(fake.judge(), on_error="raise", columns={"rubric": "checks"})
    assert reward(["p"] * 3, ["red"] * 3, checks=rubrics, answer=["secret"] * 3) == [0.25, 1, 0.5]
    assert not any("secret" in request.text for request in fake.requests)


def test_the_last_turn_is_judged_and_tool_turns_are_context(fake):
    call = {"type": "function", "function": {"name": "look_up", "arguments": {}}}
    turns = [
        {"role": "assistant", "content": "<think>private</think>", "tool_calls": [call]},
        {"role": "tool", "name": "look_up", "content": "found blue"},
        {"role": "assistant", "content": "red", "reasoning_content": "private"},
    ]
    assert rewards(fake, [turns], [[{"role": "user", "content": "Which?"}]]) == [0.5]
    seen = fake.requests[0].text
    assert all(part in seen for part in ("Which?", "look_up", "found blue"))
    assert "private" not in seen
    assert rewards(fake, [turns[:2]], rubric=["Calls look_up"]) == [1]
    assert rewards(fake, [[{"role": "assistant", "content": None}]]) == [0]


def test_thinking_earns_nothing(fake):
    assert rewards(fake, ["<think>blue</think>red", "<think>red blue"]) == [0.5, 0]
    assert rewards(fake, ["blue</think>red", "red blue"], ["Go <think>\n"] * 2) == [0.5, 0]


def test_only_a_named_cache_is_kept(fake, tmp_path):
    for cache, calls in ((True, 2), (tmp_path / "named", 1)):
        fake.requests.clear()
        reward = RubricReward(fake.judge(cache=cache), on_error="raise", rubric=["Says red"])
        assert reward(["p"], ["red"]) == reward(["p"], ["red"]) == [1]
        assert len(fake.requests) == calls


def test_it_survives_pickling_and_a_fork(fake):
    reward = RubricReward(fake.judge(cache=True), on_error="raise", rubric=RUBRIC)
    assert reward(["p"], ["red"]) == pickle.loads(pickle.dumps(reward))(["p"], ["red"]) == [0.5]
    forking = multiprocessing.get_context("fork")
    results = forking.Queue()
    child = forking.Process(target=lambda: results.put(reward(["p"], ["red"])), daemon=True)
    child.start()
    assert results.get(timeout=60) == [0.5]


def test_a_group_split_across_processes_has_one_mean(fake, tmp_path, monkeypatch):
    import torch.distributed

    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    fake.script = refuse_lost
    reward = RubricReward(fake.judge(), on_error="group_mean", rubric=RUBRIC)
    forking = multiprocessing.get_context("fork")
    results = forking.Queue()

    def process(rank, completions):
        store = (tmp_path / "store").as_uri()
        torch.distributed.init_process_group("gloo", store, world_size=2, rank=rank)
        log = {}
        given = reward(["p", "p"], completions, trainer_state=object(), log_metric=log.__setitem__)
        results.put(
            (rank, (given, log["rewards/rubric/unjudged"], log["rewards/rubric/no_spread"]))
        )

    for share in enumerate([["red", "red blue"], ["lost", "lost"]]):
        forking.Process(target=process, args=share, daemon=True).start()
    found = dict(results.get(timeout=60) for _ in range(2))
    assert found == {0: ([0.5, 1], 0.5, 0), 1: ([0.75, 0.75], 0.5, 0)}


def test_stopping_early_suits_only_the_pass(fake):
    judge = fake.judge(options={"stop_early": True})
    reward = RubricReward(judge, on_error="raise", reward="pass", rubric=RUBRIC)
    assert reward(["p", "p"], ["green", "red blue"]) == [0, 1]
    with pytest.raises(InputError, match="stop_early leaves scores unknown"):
        RubricReward(judge, on_error="lower_bound")


def test_on_error_has_no_default(fake):
    with pytest.raises(TypeError, match="on_error"):
        RubricReward(fake.judge())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"on_error": "zero"}, "on_error should be one of"),
        ({"reward": "points"}, "reward should be one of"),
        ({"reward": "expected_score"}, "fake gives no probability.*verdict_only"),
        ({"rubric": None}, "completion 1 of the batch: there is no rubric"),
        ({"reward": "pass", "rubric": [Criterion("Is kind", required=False)]}, "none passes"),
    ],
)
def test_bad_settings_cost_nothing(fake, settings, message):
    with pytest.raises(InputError, match=message):
        rewards(fake, ["red"], **settings)
    assert not fake.requests


def test_nothing_applicable_gets_its_groups_mean(fake):
    rubric = [Criterion("Says red", when="Says colour")]
    assert rewards(fake, ["colour red", "colour", "shape"], rubric=rubric) == [1, 0, 0.5]


def test_context_the_system_prompt_and_tools_reach_the_judge(fake):
    reward = RubricReward(fake.judge(), on_error="raise", rubric=RUBRIC, columns={"context": "kb"})
    columns = {"kb": ["PASSAGE"], "system_prompt": ["SYSTEM"], "tools": [[{"name": "TOOL"}]]}
    reward(prompts=["p"], completions=["red"], **columns)
    assert all(text in fake.requests[0].text for text in ("PASSAGE", "SYSTEM", "TOOL"))


def test_the_expected_score_of_samples_and_its_lower_bound(fake):
    judge = fake.judge(concurrency=1, options={"samples": 4})
    settings = {"reward": "expected_score", "rubric": ["Says red"]}
    flips = itertools.cycle([True, False])
    fake.decide = lambda response, criterion: next(flips)
    assert RubricReward(judge, on_error="raise", **settings)(["p"], ["red"]) == [0.5]
    fake.decide = lambda response, criterion: True
    for on_error, expected in (("lower_bound", 0.75), ("group_mean", None)):
        fake.script = [FakeReply(refusal="No.")]
        assert RubricReward(judge, on_error=on_error, **settings)(["p"], ["red"]) == [expected]
    fake.script = [FakeReply(refusal="No.")]
    with pytest.raises(RunStopped, match=r"no known reward.*refus"):
        RubricReward(judge, on_error="raise", **settings)(["p"], ["red"])


def test_one_model_of_a_panel_being_down_stops_training_if_the_reward_needs_it(fake):
    fake.script = lambda request: FakeReply(status=503) if request.model == "c" else None
    panel = Judge.panel([fake.judge(model=name, options={"retries": 0}) for name in "abc"])
    settings = {"on_error": "lower_bound", "rubric": ["Says red"]}
    score = RubricReward(panel, **settings)
    assert [score(["p"], [f"red {n}"]) for n in range(16)] == [[1]] * 16
    soft = RubricReward(panel, reward="expected_score", **settings)
    assert [soft(["p"], [f"red {n}"])[0] for n in range(15)] == pytest.approx([2 / 3] * 15)
    with pytest.raises(RunStopped, match="16 completions in a row"):
        soft(["p"], ["red"])


def test_a_function_of_the_grade_never_sees_a_failure(fake):
    def shaped(grade):
        return np.float32(10 + (grade.score or 0) - len(grade.task.response))

    fake.script = refuse_lost
    batch = ["red blue", "red", "lost", ""]
    assert rewards(fake, batch, reward=shaped, on_error="group_mean") == [3, 7.5, 20.5 / 3, 10]
    penalised = {"rubric": ["Says red", Criterion("Says blue", weight=-2)]}
    assert rewards(fake, ["lost"], reward=shaped, on_error="lower_bound", **penalised) == [4]
    with pytest.raises(RunStopped, match="1 of 4 completions have no known reward"):
        rewards(fake, batch, reward=shaped)


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda grade: float("nan"), InputError, "<lambda> returned nan"),
        (lambda grade: "1", InputError, "returned '1'; it should give a finite number"),
        (lambda grade: grade.expected_score, InputError, "returned None.*verdict_only"),
        (lambda grade: grade.task.metadata["x"], KeyError, "x"),
    ],
)
def test_a_faulty_function_stops_training(fake, function, error, message):
    with pytest.raises(error, match=message):
        rewards(fake, ["red"], reward=function, on_error="lower_bound")


def logged(fake, completions, prompts, **columns):
    rubric = [
        Criterion("Says red", tags=["colour"]),
        Criterion("Says blue", tags=["colour"]),
        Criterion("Says damn", weight=-1, tags=["manners"]),
    ]
    log, reward = {}, RubricReward(fake.judge(), on_error="lower_bound", rubric=rubric)
    reward(prompts, completions, log_metric=log.__setitem__, **columns)
    return {name.removeprefix("rewards/rubric/"): value for name, value in log.items()}


def test_the_logged_figures_leave_out_unknown_rewards(fake):
    fake.script = refuse_lost
    completions = ["red blue", "red", "", "red", "red blue damn", "lost", "lost", "red"]
    tokens = [[0] * length for length in (9, 4, 2, 5, 7, 50, 50, 3)]
    assert logged(fake, completions, list("pppqqqrr"), completion_ids=tokens) == pytest.approx(
        {
            "unjudged": 2 / 8,
            "error_verdicts": 6 / 8,
            "tag/colour": (1 + 0.5 + 0 + 0.5 + 1 + 0.5) / 6,
            "tag/manners": 4 / 6,
            "no_spread": 1 / 2,
            "length_correlation": np.corrcoef([1, 0.5, 0, 0.5, 0.5, 0.5], [9, 4, 2, 5, 7, 3])[0, 1],
            "length_correlation_in_groups": np.corrcoef([0.5, 0, -0.5, 0, 0], [4, -1, -3, -1, 1])[
                0, 1
            ],
        }
    )


def test_an_undefined_figure_is_not_logged(fake):
    log = logged(fake, ["red", "red too"], ["p", "p"])
    assert log["no_spread"] == 1 and not any("correlation" in name for name in log)
    fake.script = refuse_lost
    assert logged(fake, ["lost"] * 2, ["p", "p"]) == {"unjudged": 1, "error_verdicts": 3}
