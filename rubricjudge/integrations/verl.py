"""Reward functions for verl: `custom_reward_function.path=pkg://rubricjudge.integrations.verl`.

Their `reward_kwargs` are `judge` (a mapping of `Judge`'s arguments) and `on_error` ("raise" or
"lower_bound"), which are required, and `reward`, `rubric` and `columns` as in `trl.RubricReward`.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from rubricjudge.integrations.shared.rewards import Rewarder, Rollout
from rubricjudge.integrations.shared.samples import as_judge
from rubricjudge.model.base import located, validate_keys
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade

__all__ = ["compute_score", "compute_score_batch"]

_DEFAULTS = {"judge": None, "on_error": None, "reward": "score", "rubric": None, "columns": None}
# verl adds these when it serves a reward model of its own.
_FROM_VERL = ("reward_router_address", "reward_model_tokenizer")

# verl passes the settings in every call. Rewarders are cached by them, so that calls share one
# judge's connections and limits. The key may hold an object's `id()`, so the settings are kept
# alive too, to stop that id from being reused.
_rewarders: dict[str, tuple[Rewarder, object]] = {}


async def compute_score(
    data_source: Any = None,
    solution_str: str | None = None,
    ground_truth: Any = None,
    extra_info: Mapping[str, Any] | None = None,
    **reward_kwargs: Any,
) -> dict[str, float]:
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
            `trl.RubricReward`.

    Returns:
        The reward as `score`, with `unjudged` (1 if that is only a lower bound, or nothing
        applied) and `error_verdicts` (how many verdicts were errors).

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
    rewarder = _rewarder(reward_kwargs)
    [grade] = await rewarder.agrades([_rollout(solution_str, ground_truth, extra_info)])
    return _result(rewarder, grade)


def compute_score_batch(
    data_sources: Sequence[Any],
    solution_strs: Sequence[str],
    ground_truths: Sequence[Any],
    extra_infos: Sequence[Mapping[str, Any] | None],
    **reward_kwargs: Any,
) -> list[dict[str, float]]:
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
    rewarder = _rewarder(reward_kwargs)
    samples = zip(solution_strs, ground_truths, extra_infos, strict=True)
    grades = rewarder.grades(_rollout(*sample) for sample in samples)
    return [_result(rewarder, grade) for grade in grades]


def _rollout(solution: Any, ground_truth: Any, extra_info: Mapping[str, Any] | None) -> Rollout:
    return {**(extra_info or {}), "ground_truth": ground_truth}, solution


def _result(rewarder: Rewarder, grade: Grade) -> dict[str, float]:
    return {"score": rewarder.lowest(grade), **rewarder.losses(grade)}


def _rewarder(reward_kwargs: Mapping[str, Any]) -> Rewarder:
    settings = {
        key: _built_in(each) for key, each in reward_kwargs.items() if key not in _FROM_VERL
    }
    key = json.dumps(settings, default=id)
    if key not in _rewarders:
        with located("reward_kwargs"):
            validate_keys(settings, _DEFAULTS)
            _rewarders.setdefault(key, (_configured(**_DEFAULTS | settings), settings))
    return _rewarders[key][0]


def _configured(judge: Any, on_error: Any, **rest: Any) -> Rewarder:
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
    return Rewarder(as_judge(judge), on_error, **rest)


def _built_in(value: Any) -> Any:
    """OmegaConf's containers as dicts and lists."""
    if isinstance(value, Mapping):
        return {key: _built_in(item) for key, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return [_built_in(item) for item in value]
    return value
