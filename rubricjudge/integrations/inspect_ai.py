"""A scorer for inspect-ai."""

from dataclasses import dataclass
from math import nan
from typing import Any

from rubricjudge.formats.layouts.criteria import GuidedRubric
from rubricjudge.formats.rubrics import shared_rubric
from rubricjudge.integrations.shared.outcome import (
    can_pass,
    check_min_score,
    decision,
    explanation,
    nothing_applies,
)
from rubricjudge.integrations.shared.samples import (
    JudgeLike,
    RubricSource,
    as_judge,
    loggable_judge,
    loggable_rubric,
    missing_host,
    own_rubric,
    sample_task,
)
from rubricjudge.model.grade import Grade, has_score

try:
    from inspect_ai.scorer import (
        Metric,
        SampleScore,
        Score,
        Scorer,
        Target,
        mean,
        metric,
        scorer,
        stderr,
    )
    from inspect_ai.solver import TaskState
    from inspect_ai.tool import ToolDef
except ModuleNotFoundError as error:
    raise missing_host("inspect-ai") from error

__all__ = ["rubric_scorer"]


def rubric_scorer(
    rubric: RubricSource | None = None, *, judge: JudgeLike = None, min_score: float | None = None
) -> Scorer:
    """Make an inspect-ai scorer that judges each sample's output against a rubric.

    The judge is also shown the sample's `input` as the prompt, and its `target` as the reference.
    It sees any system prompt, tools and tool calls, and the `context` in the sample's metadata.

    Args:
        rubric: Criteria, or the path of their file. By default, the sample's `metadata["rubric"]`.
        judge: A `Judge`, a model's name, the path of a judge file, or a dict of `Judge`'s
            arguments. By default, `Judge()`.
        min_score: Pass at this score or above, in place of meeting every required criterion.

    Returns:
        A scorer with three values. `passed` and `score` are each NaN where missing verdicts leave
        them open, and `unscored` counts such samples. `passed` is also NaN if nothing is required
        and there is no `min_score`. Where nothing applies they are NaN, and `unscored` is 0.

    Raises:
        InputError: If an argument is invalid.

    Example:
        ```python
        from inspect_ai import Task
        from inspect_ai.dataset import Sample
        from inspect_ai.solver import generate

        from rubricjudge.integrations.inspect_ai import rubric_scorer

        samples = [Sample("Capital of Australia?", metadata={"rubric": ["Names Canberra"]})]
        task = Task(dataset=samples, solver=generate(), scorer=rubric_scorer(judge="gpt-5.4"))
        ```
    """
    check_min_score(min_score)
    given, chosen = None if rubric is None else shared_rubric(rubric), as_judge(judge)
    return _registered(
        given and _Argument(given, loggable_rubric(given)),
        _Argument(chosen, loggable_judge(chosen)),
        min_score,
    )


@dataclass(repr=False)
class _Argument:
    """A scorer's argument, with the form of it that is safe for inspect to log.

    When inspect scores a log again, it passes that logged form in place of this object.
    """

    value: Any
    logged: dict[str, Any]

    def _repr_params_(self) -> dict[str, Any]:
        return self.logged


@metric(name="count", scores="unreduced")
def _count() -> Metric:
    def total(scores: list[SampleScore]) -> float:
        return float(sum(each.score.as_float() for each in scores))

    return total


# `Score.unscored` would hide a sample from every metric, and the terminal would show no count.
@scorer(
    name="rubric_scorer",
    metrics={"passed": [mean(), stderr()], "score": [mean(), stderr()], "unscored": [_count()]},
)
def _registered(rubric: Any, judge: Any, min_score: float | None) -> Scorer:
    chosen = as_judge(judge.value if isinstance(judge, _Argument) else judge)
    given: GuidedRubric | None = (
        rubric.value if isinstance(rubric, _Argument) else rubric and shared_rubric(rubric)
    )

    async def score(state: TaskState, target: Target) -> Score:
        task = sample_task(
            given or own_rubric(state.metadata, "the sample's metadata"),
            *_exchange(state, chosen.config.options.conversation),
            "\n".join(target.target),
            {"tools": [_definition(tool) for tool in state.tools], **state.metadata},
        )
        [grade] = await chosen.agrade_many([task])
        return _score(grade, min_score)

    return score


def _exchange(state: TaskState, whole: bool) -> tuple[object, object]:
    """The response and its prompt. That is the sample's input, unless solvers added to it."""
    turns = [message.model_dump(mode="json", exclude_none=True) for message in state.messages]
    spoke = [at for at, turn in enumerate(turns) if turn["role"] == "assistant"]
    given = 0 if isinstance(state.input, str) else sum(m.role == "system" for m in state.input)
    has_more = sum(turn["role"] == "system" for turn in turns) > given or any(
        turn.get("tool_calls") for turn in turns
    )
    if not spoke or not (whole or has_more):
        return state.output.completion, _prompt(state)
    last = turns[spoke[-1] :]
    is_trajectory = whole or last[0].get("tool_calls")
    return last if is_trajectory else state.output.completion, turns[: spoke[-1]]


def _definition(tool: Any) -> dict[str, Any]:
    found = ToolDef(tool)
    schema = found.parameters.model_dump(mode="json", exclude_none=True)
    return {"name": found.name, "description": found.description, "parameters": schema}


def _prompt(state: TaskState) -> object:
    if isinstance(state.input, str):
        return state.input
    return [{"role": message.role, "content": message.text} for message in state.input]


def _score(grade: Grade, min_score: float | None) -> Score:
    passed, rubric = decision(grade, min_score), grade.task.rubric
    is_open = passed is None and can_pass(rubric, min_score)
    unscored = (grade.score is None and has_score(grade)) or (
        is_open and not nothing_applies(grade, min_score)
    )
    return Score(
        value={
            "passed": nan if passed is None else float(passed),
            "score": nan if grade.score is None else grade.score,
            "unscored": float(unscored),
        },
        reason="grader_failed" if unscored else None,
        answer=grade.task.final_answer,
        explanation=explanation(grade, min_score),
        metadata={
            **grade.model_dump(mode="json", include={"bounds", "judge", "usage"}),
            "verdicts": [
                {"criterion": criterion.text, **verdict.model_dump(mode="json", exclude_none=True)}
                for criterion, verdict in zip(rubric, grade.verdicts, strict=True)
            ],
        },
    )
