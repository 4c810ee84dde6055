"""A reward function for TRL's `GRPOTrainer`."""

import sys
from collections.abc import Callable, Sequence
from itertools import groupby
from statistics import fmean
from typing import Any

from rubricjudge.formats.layouts.columns import Columns
from rubricjudge.integrations.shared.cells import RubricChoice
from rubricjudge.integrations.shared.rewards import OnError, Reward, Rewarder
from rubricjudge.judging.judge import Judge
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade
from rubricjudge.model.hashing import cache_key

__all__ = ["RubricReward"]

# A completion's group key (a hash of its prompt and criteria), and its reward.
_Member = tuple[str, float | None]


class RubricReward:
    """A reward function for TRL's `GRPOTrainer` that judges each completion against a rubric.

    Nothing is cached unless the judge was given a cache folder.

    Args:
        judge: The judge.
        on_error: What to do when the judge's failure leaves a reward unknown: `"raise"`, give its
            `"lower_bound"`, or give the `"group_mean"` of its prompt's other completions. A fault
            that would fail every call raises `RunStopped` in any case.
        reward: `"score"` for the score, or `"pass"` for 1 or 0.
        rubric: Criteria, or the path of their file, for every row. By default, each row's own.
        columns: Where the `rubric`, `prompt`, `reference`, `guidelines`, `context`, `system` prompt
            or `tools` are, as in `{"reference": "answer"}`.
        name: What TRL's logs call this reward.

    Raises:
        InputError: If an argument is invalid, or the judge has `stop_early` and `reward` is
            `"score"`.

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
            log_metric: TRL's logger, which gets the means of `unjudged` and `error_verdicts`.
            trainer_state: TRL's state. If it is given, group means span all its processes.
            **columns: The dataset's other columns, each a list with an item for each completion.

        Returns:
            Each completion's reward. With `"group_mean"`, a group that has no known reward gets
            None throughout. A completion to which nothing applies always gets its group's mean,
            which favours it over none of the others.

        Raises:
            InputError: If a row has no valid rubric, or a column has the wrong length.
            RunStopped: If a fault would fail every call, or a reward is unknown and `on_error` is
                `"raise"`.
        """
        rewarder, rows = self._rewarder, _rows(prompts, columns, len(completions))
        grades = rewarder.grades(zip(rows, completions, strict=True))
        if log_metric and grades:
            losses = [rewarder.losses(grade) for grade in grades]
            for key in losses[0]:
                log_metric(f"rewards/{self.__name__}/{key}", fmean(each[key] for each in losses))
        members = [
            (cache_key(repr(prompt), [item.text for item in grade.task.rubric]), self._own(grade))
            for prompt, grade in zip(prompts, grades, strict=True)
        ]
        # Gathering blocks until every process joins in, which only a trainer's call ensures.
        everyone, start = (members, 0) if trainer_state is None else _gathered(members)
        return _with_group_means(everyone)[start : start + len(members)]

    def _own(self, grade: Grade) -> float | None:
        """A completion's reward, or None if it is to get its group's mean."""
        rewarder = self._rewarder
        if rewarder.on_error == "group_mean" or not rewarder.applies(grade):
            return rewarder.known(grade)
        return rewarder.lowest(grade)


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


def _with_group_means(members: list[_Member]) -> list[float | None]:
    """A group with no known reward stays None throughout, which favours none of its members."""
    filled: list[float | None] = []
    for _, group in groupby(members, key=lambda member: member[0]):
        rewards = [reward for _, reward in group]
        known = [reward for reward in rewards if reward is not None]
        mean = fmean(known) if known else None
        filled += [mean if reward is None else reward for reward in rewards]
    return filled
