import asyncio
import json
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from rubricjudge import InputError, RunStopped
from rubricjudge.integrations import verl as ours
from rubricjudge.testing import FakeReply

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "integrations" / "verl_reward.py")
PACKAGE = "pkg://rubricjudge.integrations.verl"
RUBRIC = ["Says red", "Says blue"]
WORDS = ["red blue", "red", "red lost"]
TOKENIZER = SimpleNamespace(decode=lambda ids, **_: WORDS[ids[0]])
RESULTS = [
    {"score": 1, "unjudged": 0, "error_verdicts": 0},
    {"score": 0.5, "unjudged": 0, "error_verdicts": 0},
    {"score": 0.5, "unjudged": 1, "error_verdicts": 1},
]


@pytest.fixture
def settings(fake):
    """The judge fails on one criterion of the last of WORDS."""
    fake.script = lambda request: (
        FakeReply(refusal="No.")
        if (request.response, *request.criteria.values()) == (WORDS[2], RUBRIC[1])
        else None
    )
    judge = {"model": "fake", "base_url": fake.url, "options": {"retries": 0}}
    return {"judge": judge, "on_error": "lower_bound"}


@pytest.fixture
def batch():
    verl = pytest.importorskip("verl")
    import torch

    tokens = torch.arange(3).reshape(3, 1)
    rubric = np.array([{"text": text, "weight": None} for text in RUBRIC])
    return verl.DataProto.from_dict(
        {"prompts": tokens, "responses": tokens, "attention_mask": torch.ones(3, 2, dtype=int)},
        {
            "data_source": ["colours"] * 3,
            "reward_model": [{"ground_truth": "secret"}] * 3,
            "extra_info": [{"question": "Which?", "rubric": rubric} for _ in WORDS],
        },
    )


def config(path, name, settings):
    from omegaconf import OmegaConf

    function = {"path": path, "name": name, "reward_kwargs": settings}
    manager = {"source": "register", "name": "naive"}
    return OmegaConf.create(
        {"reward": {"custom_reward_function": function, "reward_manager": manager}}
    )


def in_reward_loop(batch, path, settings):
    from verl.trainer.ppo.reward import load_reward_manager

    async def run():
        manager = load_reward_manager(config(path, "compute_score", settings), TOKENIZER)
        return await asyncio.gather(*(manager.run_single(batch[i : i + 1]) for i in range(3)))

    return asyncio.run(run())


def score(settings, solution="red", ground_truth=None, **extra_info):
    return asyncio.run(ours.compute_score("data", solution, ground_truth, extra_info, **settings))


@pytest.mark.parametrize("path", [PACKAGE, ours.__file__])
def test_in_verls_reward_loop(fake, batch, settings, caplog, path):
    results = in_reward_loop(batch, path, settings)
    assert [result["reward_score"] for result in results] == [1, 0.5, 0.5]
    assert [result["reward_extra_info"] for result in results] == RESULTS
    assert all("Which?" in each.text and "secret" not in each.text for each in fake.requests)
    assert "no known reward; using lower_bound" in caplog.text


def test_raise_stops_verls_reward_loop(batch, settings):
    with pytest.raises(RunStopped, match='on_error is "raise"'):
        in_reward_loop(batch, PACKAGE, settings | {"on_error": "raise", "rubric": RUBRIC})


def test_in_verls_batch_manager(batch, settings):
    from verl.trainer.ppo.reward import get_custom_reward_fn
    from verl.workers.reward_manager.batch import BatchRewardManager

    function = get_custom_reward_fn(config(PACKAGE, "compute_score_batch", settings))
    result = BatchRewardManager(TOKENIZER, 0, function)(batch, return_dict=True)
    assert result["reward_tensor"].flatten().tolist() == [1, 0.5, 0.5]
    assert result["reward_extra_info"]["unjudged"] == [0, 0, 1]


def test_where_the_rubric_and_the_reference_come_from(fake, settings):
    assert score(settings, ground_truth=json.dumps(RUBRIC))["score"] == 0.5
    assert score(settings | {"rubric": ["Says red"]}, rubric=RUBRIC)["score"] == 1
    mapped = settings | {"columns": {"reference": "ground_truth", "rubric": "checks"}}
    assert score(mapped, ground_truth="crimson", checks=["Says red"])["score"] == 1
    assert "crimson" in fake.requests[-1].text


def test_samples_share_one_limit_and_no_cache(fake, settings):
    fake.latency, settings["judge"]["concurrency"] = 0.01, 1

    async def run():
        await asyncio.gather(*(ours.compute_score("d", x, RUBRIC, **settings) for x in "abc"))

    asyncio.run(run())
    asyncio.run(run())
    assert (fake.peak_in_flight, len(fake.requests)) == (1, 12)


def test_an_outage_stops_training_though_each_call_has_one_sample(fake, settings):
    fake.script = lambda request: FakeReply(status=503)
    assert all(score(settings, rubric=RUBRIC[:1])["unjudged"] for _ in range(15))
    with pytest.raises(RunStopped, match="16 completions in a row"):
        score(settings, rubric=RUBRIC[:1])
    fake.script = [None, FakeReply(status=503)]
    assert [score(settings, rubric=RUBRIC[:1])["unjudged"] for _ in range(2)] == [0, 1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"on_error": None}, "set on_error"),
        ({"on_error": "group_mean"}, "doesn't show a reward function the group"),
        ({"judge": None}, "set judge"),
        ({"judge": {"modle": "x"}}, "did you mean 'model'"),
        ({"rubrik": RUBRIC}, "did you mean 'rubric'"),
        ({"reward": "expected_score"}, "fake gives no probability"),
        ({"reward": {"path": "rewards.py"}}, "name a reward function as"),
        ({"tags": "colour"}, "tags should be a list"),
        ({}, r"there is no rubric \(found '42'\)"),
    ],
)
def test_bad_settings_cost_nothing(fake, settings, change, message):
    with pytest.raises(InputError, match=message):
        score(settings | change, ground_truth="42")
    assert not fake.requests


def test_the_example(fake, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", [EXAMPLE, "fake", fake.url])
    runpy.run_path(EXAMPLE, run_name="__main__")
    assert "{'score': 0.5, 'unjudged': 0.0" in capsys.readouterr().out


def test_nothing_applicable_earns_nothing_and_is_flagged(fake, settings):
    rubric, more = [{"text": "Says red", "when": "Says colour"}], {"context": "PASSAGE"}
    result = asyncio.run(ours.compute_score("d", "red", rubric, more, **settings))
    assert result == {"score": 0, "unjudged": 1, "error_verdicts": 0}
    assert "PASSAGE" in fake.requests[0].text


def test_the_configuration_names_a_function_of_the_grade(batch, settings, tmp_path):
    (path := tmp_path / "rewards.py").write_text("def shaped(grade):\n    return grade.score**2\n")
    named = {"path": str(path), "name": "shaped"}
    results = in_reward_loop(batch, PACKAGE, settings | {"reward": named})
    assert [result["reward_score"] for result in results] == [1, 0.25, 0.25]
    assert [result["reward_extra_info"]["unjudged"] for result in results] == [0, 0, 1]
    for wrong in ({"name": "shapd"}, {"path": "nowhere.py"}, {"path": "pkg://nowhere"}):
        with pytest.raises(InputError, match=r"can't load the reward function.*(shapd|nowhere)"):
            score(settings | {"reward": named | wrong}, rubric=RUBRIC)


def test_tags_reach_verls_validation_metrics(settings, caplog):
    from verl.trainer.ppo.metric_utils import process_validation_metrics

    rubrics = [[{"text": text, "tags": ["colour"]}] for text in (*RUBRIC, *RUBRIC[:1])] + [RUBRIC]
    results = [score(settings | {"tags": ["colour"]}, rubric=rubric) for rubric in rubrics]
    columns = {key: [result[key] for result in results] for key in results[0]}
    assert columns["tag/colour"] == [1, 0, 1, None]
    metrics = process_validation_metrics(["data"] * 4, list("abcd"), columns)
    assert metrics["data"]["tag/colour"]["mean@1"] == pytest.approx(2 / 3)
    assert score(settings | {"rubric": rubrics[0]})["tag/colour"] == 1
    assert not caplog.text
    assert [score(settings, rubric=rubric).keys() for rubric in rubrics] == [RESULTS[0].keys()] * 4
    assert caplog.text.count("set reward_kwargs.tags, as in ['colour']") == 1
