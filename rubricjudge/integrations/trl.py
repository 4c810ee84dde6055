"""A reward function for TRL's `GRPOTrainer`."""

import sys
from collections.abc import Callable, Sequence
from itertools import groupby
from statistics import fmean
from typing import Any, NamedTuple

from rubricjudge.formats.layouts.columns import Columns
from rubricjudge.integrations.shared.cells import RubricChoice
from rubricjudge.integrations.shared.reward_logs import Sample, batch_figures, tag_rates
from rubricjudge.integrations.shared.rewards import OnError, Reward, Rewarded, Rewarder
from rubricjudge.judging.judge import Judge
from rubricjudge.model.errors import InputError
from rubricjudge.model.hashing import cache_key

__all__ = ["RubricReward"]


class _Member(NamedTuple):
    group: str  # a hash of the prompt and the criteria
    reward: float | None  # None if it is to get its group's mean
    logged: Sample


class RubricReward:
    """A reward function for TRL's `GRPOTrainer` that judges each completion against a rubric.

    Nothing is cached unless the judge was given a cache folder.

    Args:
        judge: The judge.
        on_error: What to do when the judge's failure leaves a reward unknown: `"raise"`, give its
            `"lower_bound"`, or give the `"group_mean"` of its prompt's other completions. A fault
            that would fail every call raises `RunStopped` in any case.
        reward: `"score"`; `"expected_score"`, from the judge's probabilities; `"pass"`, for 1 or 0;
            or a function from a `Grade` to a number, which is never given a missing verdict.
        rubric: Criteria, or the path of their file, for every row. By default, each row's own.
        columns: Where the `rubric`, `prompt`, `reference`, `guidelines`, `context`, `system` prompt
            or `tools` are, as in `{"reference": "answer"}`.
        name: What TRL's logs call this reward.

    Raises:
        InputError: If an argument is invalid, the judge has `stop_early` and `reward` isn't
            `"pass"`, or `reward` is `"expected_score"` and the judge gives no probabilities.

    Example:
        ```python
        from rubricjudge import Judge
        from rubricjudge.integrations.trl import RubricReward

        reward = RubricReward(Judge("gpt-5.4"), on_error="group_mean", rubric=["Names Canberra"])
        print(reward(["Capital of Australia?"] * 2, ["Canberra.", "Sydney."]))
        # To train: GRPOTrainer(model=model, reward_funcs=reward, train_dataset=dataset)
        ```
    """

    def __init__(
        self,
        judge: Judge,
        *,
        on_error: OnError,
        reward: Reward = "score",
        rubric: RubricChoice = None,
        columns: Columns | None = None,
        name: str = "rubric",
    ) -> None:
        self._rewarder = Rewarder(judge, on_error, reward, rubric, columns)
        self.__name__ = name

    def __call__(
        self,
        prompts: Sequence[Any],
        completions: Sequence[Any],
        *,
        log_metric: Callable[[str, float], None] | None = None,
        trainer_state: object = None,
        **columns: Any,
    ) -> list[float | None]:
        """Judge a batch of completions. TRL calls this.

        Args:
            prompts: Each completion's prompt, as text or chat messages.
            completions: Texts, or chat messages of which the last assistant turn is judged.
            log_metric: TRL's logger, which gets `unjudged`, `error_verdicts`, each tag's rate,
                the reward's correlations with length, and the share of groups with no spread.
            trainer_state: TRL's state. If it is given, group means and logs span its processes.
            **columns: The dataset's other columns, each a list with an item for each completion.
                Lengths are those of TRL's `completion_ids`, or without them in characters.

        Returns:
            Each completion's reward. With `"group_mean"`, a group that has no known reward gets
            None throughout. A completion to which nothing applies always gets its group's mean,
            which favours it over none of the others.

        Raises:
            InputError: If a row has no valid rubric, a column has the wrong length, or a reward
                function returns anything but a finite number.
            RunStopped: If a fault would fail every call, or a reward is unknown and `on_error` is
                `"raise"`.
        """
        rewarder, rows = self._rewarder, _rows(prompts, columns, len(completions))
        rewards = rewarder.rewards(zip(rows, completions, strict=True))
        tokens = columns.get("completion_ids")
        lengths = map(len, tokens or (each.grade.task.response or "" for each in rewards))
        members = list(map(self._member, prompts, rewards, lengths))
        # Gathering blocks until every process joins in, which only a trainer's call ensures.
        everyone, start = (members, 0) if trainer_state is None else _gathered(members)
        groups = [list(group) for _, group in groupby(everyone, key=lambda member: member.group)]
        if log_metric:
            samples = [[member.logged for member in group] for group in groups]
            for name, value in batch_figures(samples).items():
                log_metric(f"rewards/{self.__name__}/{name}", value)
        filled = [reward for group in groups for reward in _with_group_mean(group)]
        return filled[start : start + len(members)]

    def _member(self, prompt: Any, rewarded: Rewarded, length: int) -> _Member:
        rewarder, (grade, known) = self._rewarder, rewarded
        gets_mean = rewarder.on_error == "group_mean" or not rewarder.applies(grade)
        return _Member(
            group=cache_key(repr(prompt), [criterion.text for criterion in grade.task.rubric]),
            reward=known if gets_mean else rewarder.lowest(rewarded),
            logged=Sample(known, length, rewarded.figures | tag_rates(grade)),
        )


def _rows(prompts: Sequence[Any], columns: dict[str, Any], count: int) -> list[dict[str, Any]]:
    """TRL passes each column as a list, beside arguments of its own."""
    lists = {name: each for name, each in columns.items() if isinstance(each, list | tuple)}
    cells = {**lists, "prompt": prompts}
    for name, each in cells.items():
        if len(each) != count:
            raise InputError(f"{name} has {len(each)} items for {count} completions; give one each")
    return [{name: each[row] for name, each in cells.items()} for row in range(count)]


def _gathered(members: list[_Member]) -> tuple[list[_Member], int]:
    """Gather the members from all processes, since a group may span several.

    Returns them with the index at which this process's own members start.
    """
    distributed = sys.modules.get("torch.distributed")
    if not (distributed and distributed.is_available() and distributed.is_initialized()):
        return members, 0
    shares: list[list[_Member]] = [[] for _ in range(distributed.get_world_size())]
    distributed.all_gather_object(shares, members)
    start = sum(map(len, shares[: distributed.get_rank()]))
    return [member for share in shares for member in share], start


def _with_group_mean(group: list[_Member]) -> list[float | None]:
    """A group with no known reward stays None throughout, which favours none of its members."""
    known = [member.reward for member in group if member.reward is not None]
    mean = fmean(known) if known else None
    return [mean if member.reward is None else member.reward for member in group]
