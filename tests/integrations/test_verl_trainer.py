"""verl's trainer, queue, reward manager and logger. What needs a GPU is left out of the step."""

import asyncio
import json
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

from rubricjudge.runs.ray.cluster import connected
from rubricjudge.testing import FakeReply

PACKAGE = "pkg://rubricjudge.integrations.verl"
RUBRIC = [{"text": "Says red", "tags": ["warm"]}, {"text": "Says blue", "tags": ["cold"]}]
GROUPS = {"a": ["red blue", "red", "green", "lost"], "b": ["red", "red too"]}
ON_A_GPU = ("_balance_batch", "_compute_old_log_prob", "_compute_advantage", "_update_actor")


@pytest.fixture(scope="module")
def queue():
    pytest.importorskip("verl")
    import transfer_queue
    from omegaconf import OmegaConf

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_OVERRIDE_RESOURCES", '{"CPU": 2}')  # Each of its actors claims one.
        with connected("local"):
            storage = {"SimpleStorage": {"num_data_storage_units": 1}}
            transfer_queue.init(OmegaConf.create({"backend": storage}))
            yield transfer_queue
            transfer_queue.close()


def configured(reward_kwargs, *overrides):
    from hydra import compose, initialize_config_module
    from omegaconf import open_dict

    overrides += (
        "algorithm.adv_estimator=grpo",
        f"reward.custom_reward_function.path={PACKAGE}",
        "reward.custom_reward_function.name=compute_score",
        f"trainer.v1.sampler.custom_sampler.path={PACKAGE}",
        "trainer.v1.sampler.custom_sampler.name=logging_sampler",
    )
    with initialize_config_module("verl.trainer.config", version_base=None):
        config = compose("ppo_trainer", list(overrides))
    with open_dict(config):
        config.reward.custom_reward_function.reward_kwargs = reward_kwargs
    return config


async def roll_out(config):
    """Score and queue each completion with the agent loop's own code. A token is a byte."""
    import transfer_queue
    from verl.experimental.agent_loop.agent_loop import AgentLoopMetrics, AgentLoopOutput
    from verl.trainer.ppo.reward import load_reward_manager
    from verl.trainer.ppo.v1 import AgentLoopWorkerTQ

    tokenizer = SimpleNamespace(decode=lambda ids, **_: bytes(ids.tolist()).decode())
    manager = load_reward_manager(config, tokenizer)
    worker = object.__new__(AgentLoopWorkerTQ.__ray_actor_class__)
    worker.processor = worker.mm_processor_kwargs = worker.distillation_enabled = None
    worker.reward_loop_worker_handles = [Mock(compute_score=Mock(remote=manager.run_single))]
    row = {"data_source": "colours", "reward_model": {"ground_truth": json.dumps(RUBRIC)}}
    for uid, completions in GROUPS.items():
        for number, text in enumerate(completions):
            output = AgentLoopOutput(
                prompt_ids=[1],
                response_ids=list(text.encode()),
                response_mask=[1] * len(text),
                metrics=AgentLoopMetrics(),
            )
            await worker._agent_loop_postprocess(
                output, False, uid=uid, session_id=number, global_steps=1, **row
            )
        done = {"is_prompt": True, "status": "finished", "global_steps": 1}
        await transfer_queue.async_kv_put(key=uid, partition_id="train", tag=done)


@pytest.fixture
def step(queue, fake, tmp_path, monkeypatch):
    from verl.trainer.ppo.v1 import PPOTrainerSync
    from verl.trainer.ppo.v1.replay_buffer import DAPO_FILTERED_REWARD_COUNTS_KEY
    from verl.utils.tracking import Tracking

    fake.script = lambda request: FakeReply(refusal="No.") if request.response == "lost" else None
    monkeypatch.setenv("VERL_FILE_LOGGER_PATH", str(tmp_path / "log.jsonl"))

    def take(*overrides, **settings):
        judge = {"model": "fake", "base_url": fake.url, "options": settings.pop("options", {})}
        settings |= {"judge": judge, "on_error": "lower_bound", "tags": ["warm", "cold", "unused"]}
        trainer = PPOTrainerSync(configured(settings, *overrides))
        trainer.global_steps, trainer.curr_step_profile = 1, False
        trainer.checkpoint_manager = trainer.reward_loop_manager = Mock()
        trainer.prepare_step = lambda: asyncio.run(roll_out(trainer.config))
        for name in ON_A_GPU:
            setattr(trainer, name, lambda batch, metrics: batch)
        metrics = {}
        batch = trainer.step(metrics, {})
        rewards = queue.kv_batch_get(batch.keys, "train", ["rm_scores"])["rm_scores"]
        given = {key: float(each.sum()) for key, each in zip(batch.keys, rewards, strict=True)}
        queue.kv_clear(batch.keys, "train")
        metrics.pop(DAPO_FILTERED_REWARD_COUNTS_KEY, None)  # as the trainer's `fit` does
        logger = Tracking("project", "run", ["file"])
        logger.log(metrics, step=1)
        logger.finish()
        logged = json.loads((tmp_path / "log.jsonl").read_text())["data"]
        return [given[key] for key in sorted(given)], logged

    return take


def test_a_training_step_logs_the_figures(step):
    rewards, logged = step("data.train_batch_size=2")
    assert rewards == [1, 0.5, 0, 0, 0.5, 0.5]
    in_groups = np.corrcoef([0.5, 0, -0.5, 0, 0], [8 / 3, -7 / 3, -1 / 3, -2, 2])[0, 1]
    assert logged == pytest.approx(
        {
            "rubric/unjudged": 1 / 6,
            "rubric/error_verdicts": 2 / 6,
            "rubric/tag/warm": 4 / 5,
            "rubric/tag/cold": 1 / 5,
            "rubric/no_spread": 1 / 2,
            "rubric/length_correlation": np.corrcoef([1, 0.5, 0, 0.5, 0.5], [8, 3, 5, 3, 7])[0, 1],
            "rubric/length_correlation_in_groups": in_groups,
        }
    )


def test_verls_group_filter_still_works(step):
    dapo = "algorithm.filter_groups.enable=true", "algorithm.filter_groups.metric=score"
    rewards, logged = step("data.train_batch_size=1", *dapo)
    assert rewards == [1, 0.5, 0, 0]
    assert (logged["training/filter_groups/evicted_samples"], logged["rubric/no_spread"]) == (1, 0)


def test_a_soft_reward_from_a_verdict_only_server(step, fake):
    def script(request):
        yes = len(request.response) / 10
        return FakeReply(top_tokens={"Yes": yes, "No": 1 - yes})

    fake.script = script
    options = {"verdict_only": True}
    rewards, logged = step("data.train_batch_size=2", reward="expected_score", options=options)
    assert rewards == pytest.approx([0.8, 0.3, 0.5, 0.4, 0.3, 0.7])
    assert (logged["rubric/length_correlation"], logged["rubric/no_spread"]) == pytest.approx(
        (1, 0)
    )
    assert len(fake.requests) == 6 * 2
