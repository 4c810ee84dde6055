"""Reward functions for verl: `custom_reward_function.path=pkg://rubricjudge.integrations.verl`.

`compute_score` lists their `reward_kwargs`. `logging_sampler` puts their figures in verl's log.
"""

import json
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from rubricjudge.integrations.shared.reward_logs import TAG, Sample, batch_figures, tag_rates
from rubricjudge.integrations.shared.rewards import Rewarded, Rewarder, Rollout
from rubricjudge.integrations.shared.samples import as_judge
from rubricjudge.model.base import brief, located, validate_keys
from rubricjudge.model.errors import InputError

__all__ = ["compute_score", "compute_score_batch", "logging_sampler"]

Result = dict[str, Any]

_DEFAULTS = {"reward": "score", **dict.fromkeys(("judge", "on_error", "rubric", "columns", "tags"))}
_AVERAGED = ("unjudged", "error_verdicts", TAG)
# verl adds these when it serves a reward model of its own.
_FROM_VERL = ("reward_router_address", "reward_model_tokenizer")

# verl passes the settings in every call. Scorers are cached by them, so that calls share one
# judge's connections and limits. The key may hold an object's `id()`, so the settings are kept
# alive too, to stop that id from being reused.
_scorers: dict[str, tuple["_Scorer", object]] = {}
_log = logging.getLogger("rubricjudge")


async def compute_score(
    data_source: Any = None,
    solution_str: str | None = None,
    ground_truth: Any = None,
    extra_info: Mapping[str, Any] | None = None,
    **reward_kwargs: Any,
) -> Result:
    """Judge one sample against its rubric, as verl's reward loop asks.

    Args:
        data_source: Passed by verl, and not used.
        solution_str: The completion to judge.
        ground_truth: The rubric, as criteria or their JSON, unless `extra_info` or the `rubric`
            setting gives one.
        extra_info: The sample's other fields. The judge is shown its `prompt`, `reference`,
            `guidelines`, `context`, `system_prompt` and `tools`.
        **reward_kwargs: `judge` (a mapping of `Judge`'s arguments) and `on_error` (`"raise"` or
            `"lower_bound"`), which are required; and `reward`, `rubric` and `columns`, as in
            `trl.RubricReward`. A function as `reward` may be named as `{path, name}`. `tags` lists
            the tags whose rates to return; by default, those of `rubric`.

    Returns:
        The reward as `score`, with `unjudged` (1 if that is only a lower bound, or nothing
        applied) and `error_verdicts` (how many verdicts were errors). `tag/NAME` is each tag's
        rate, or None if the sample has no judged criterion with it.

    Raises:
        InputError: If a setting is missing or invalid, or the sample has no valid rubric.
        RunStopped: If a fault would fail every call, or the reward is unknown and `on_error` is
            `"raise"`.

    Example:
        ```python
        import asyncio

        from rubricjudge.integrations.verl import compute_score

        settings = {"judge": {"model": "gpt-5.4"}, "on_error": "lower_bound"}
        result = asyncio.run(compute_score(None, "Canberra.", ["Names Canberra"], **settings))
        print(result["score"])
        ```
    """
    scorer = _scorer(reward_kwargs)
    [rewarded] = await scorer.rewarder.arewards([_rollout(solution_str, ground_truth, extra_info)])
    return scorer.result(rewarded)


def compute_score_batch(
    data_sources: Sequence[Any],
    solution_strs: Sequence[str],
    ground_truths: Sequence[Any],
    extra_infos: Sequence[Mapping[str, Any] | None],
    **reward_kwargs: Any,
) -> list[Result]:
    """Judge a batch of samples concurrently, for verl's `BatchRewardManager`.

    Args:
        data_sources: Passed by verl, and not used.
        solution_strs: The completions to judge.
        ground_truths: Each one's `ground_truth`, as in `compute_score`.
        extra_infos: Each one's `extra_info`, as in `compute_score`.
        **reward_kwargs: The same settings as in `compute_score`.

    Returns:
        What `compute_score` returns, for each sample in order.

    Raises:
        InputError: If a setting is missing or invalid, or a sample has no valid rubric.
        RunStopped: If a fault would fail every call, or a reward is unknown and `on_error` is
            `"raise"`.
    """
    scorer = _scorer(reward_kwargs)
    samples = zip(solution_strs, ground_truths, extra_infos, strict=True)
    rewards = scorer.rewarder.rewards(_rollout(*sample) for sample in samples)
    return list(map(scorer.result, rewards))


def logging_sampler(*, refill_fn: Any, **settings: Any) -> Any:
    """Build verl's own sampler, which then also logs each training step's rubric figures.

    A reward function sees one sample. The sampler sees whole groups, and verl logs what it reports.

    Args:
        refill_fn: Passed by verl: a method of its trainer.
        **settings: Passed by verl, and not used.

    Returns:
        The sampler that verl would have built. Its metrics also have, under `rubric/`, what
        `trl.RubricReward` logs.

    Example:
        ```text
        trainer.v1.sampler.custom_sampler.path=pkg://rubricjudge.integrations.verl
        trainer.v1.sampler.custom_sampler.name=logging_sampler
        ```
    """
    # verl keeps `filter_groups` and other settings from a custom sampler. So that they still hold,
    # its trainer builds the sampler as if none were named.
    trainer = refill_fn.__self__
    named = trainer.config.trainer.v1.sampler.custom_sampler
    path, named.path = named.path, None
    sampler = trainer._build_replay_buffer()
    named.path, sample = path, sampler.sample

    def sample_and_log(global_steps: int, partition_id: str, batch_size: int) -> tuple[Any, Any]:
        batch, metrics = sample(
            global_steps=global_steps, partition_id=partition_id, batch_size=batch_size
        )
        return batch, metrics | (_step_figures(batch) if partition_id == "train" else {})

    sampler.sample = sample_and_log
    return sampler


def _rollout(solution: Any, ground_truth: Any, extra_info: Mapping[str, Any] | None) -> Rollout:
    return {**(extra_info or {}), "ground_truth": ground_truth}, solution


class _Scorer:
    """One set of `reward_kwargs`, and the result that they give a sample."""

    def __init__(self, judge: Any, on_error: Any, reward: Any, tags: Any, **rest: Any) -> None:
        if on_error == "group_mean":
            raise InputError(
                "verl doesn't show a reward function the group, so there is no group_mean; "
                'set on_error to "raise" or "lower_bound"'
            )
        if on_error not in ("raise", "lower_bound"):
            raise InputError(
                'set on_error to "raise" or "lower_bound": what a sample gets when the judge fails'
            )
        if judge is None:
            raise InputError(
                "set judge to the arguments of a Judge, as in {model: NAME, base_url: URL}"
            )
        if not isinstance(tags, list | None):
            raise InputError(f"tags should be a list of the tags to log, not {brief(tags)}")
        reward = _named_function(reward) if isinstance(reward, dict) else reward
        self.rewarder = Rewarder(as_judge(judge), on_error, reward, **rest)
        shared = [
            tag for criterion in self.rewarder.reader.shared_criteria for tag in criterion.tags
        ]
        self._tags = [f"{TAG}{tag}" for tag in (shared if tags is None else tags)]
        self._should_warn = tags is None and not shared

    def result(self, rewarded: Rewarded) -> Result:
        """verl needs the same keys on every sample, so the tags are fixed beforehand."""
        rates = tag_rates(rewarded.grade)
        if rates and self._should_warn:
            self._should_warn = False
            names = brief([name.removeprefix(TAG) for name in rates])
            _log.warning("rubricjudge: to log tags' rates, set reward_kwargs.tags, as in %s", names)
        tags = {name: rates.get(name) for name in self._tags}
        return {"score": self.rewarder.lowest(rewarded), **rewarded.figures, **tags}


def _scorer(reward_kwargs: Mapping[str, Any]) -> _Scorer:
    settings = {
        key: _built_in(each) for key, each in reward_kwargs.items() if key not in _FROM_VERL
    }
    key = json.dumps(settings, default=id)
    if key not in _scorers:
        with located("reward_kwargs"):
            validate_keys(settings, _DEFAULTS)
            _scorers.setdefault(key, (_Scorer(**_DEFAULTS | settings), settings))
    return _scorers[key][0]


def _named_function(named: dict[str, Any]) -> Any:
    """Load `{path, name}` as verl loads its own `custom_reward_function`."""
    if named.keys() != {"path", "name"}:
        raise InputError(
            f"name a reward function as {{path: rewards.py, name: shaped}}, not {brief(named)}"
        )
    from verl.utils.import_utils import load_extern_object

    try:
        return load_extern_object(named["path"], named["name"])
    except (ImportError, OSError, AttributeError) as error:
        raise InputError(f"can't load the reward function: {error}") from error


def _step_figures(batch: Any) -> dict[str, float]:
    """Keys are `PROMPT_ROLLOUT_OUTPUT`. A rollout's outputs share a reward, and count once."""
    import transfer_queue

    stored = transfer_queue.kv_batch_get(batch.keys, batch.partition_id, ["extra_fields"])
    rows = zip(batch.keys, batch.tags, stored["extra_fields"], strict=True)
    groups: defaultdict[str, dict[str, Sample]] = defaultdict(dict)
    for key, about, fields in rows:
        result = fields.get("reward_extra_info", {})
        if "unjudged" not in result:  # another function's sample
            continue
        prompt, rollout, _ = key.rsplit("_", 2)
        earlier = groups[prompt].get(rollout)
        groups[prompt][rollout] = Sample(
            reward=None if result["unjudged"] else result["score"],
            length=about["response_len"] + (earlier.length if earlier else 0),
            figures={name: result[name] for name in result if name.startswith(_AVERAGED)},
        )
    figures = batch_figures([list(group.values()) for group in groups.values()])
    return {f"rubric/{name}": value for name, value in figures.items()}


def _built_in(value: Any) -> Any:
    """OmegaConf's containers as dicts and lists."""
    if isinstance(value, Mapping):
        return {key: _built_in(item) for key, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return [_built_in(item) for item in value]
    return value
