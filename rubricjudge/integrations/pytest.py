"""An assertion for pytest. The plugin `pytest_rubricjudge` reports `NotJudged` as an error."""

from collections.abc import Sequence
from typing import Any

from rubricjudge.display.text import one_line
from rubricjudge.formats.rubrics import shared_rubric
from rubricjudge.integrations.shared.outcome import (
    NotJudged,
    decision,
    explanation,
    nothing_applies,
    validate_passable,
)
from rubricjudge.integrations.shared.samples import (
    JudgeLike,
    RubricSource,
    as_judge,
    sample_task,
)
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade
from rubricjudge.model.run import RunStopped
from rubricjudge.model.task import ContextLike, PromptLike

__all__ = ["NotJudged", "assert_rubric"]


def assert_rubric(
    response: object,
    rubric: RubricSource,
    *,
    prompt: PromptLike = None,
    reference: str | None = None,
    judge: JudgeLike = None,
    min_score: float | None = None,
    context: ContextLike = None,
    tools: Sequence[Any] = (),
) -> Grade:
    """Assert that a response meets every required criterion, or that it reaches `min_score`.

    Args:
        response: The output to judge. Anything but text or chat messages is shown as JSON.
        rubric: Criteria, or the path of their file.
        prompt: What the response answers: text, or chat messages.
        reference: A reference answer to show the judge.
        judge: A `Judge`, a model's name, the path of a judge file, or a dict of `Judge`'s
            arguments. By default, `Judge()`.
        min_score: Pass at this score or above, in place of meeting every required criterion.
        context: Text, or passages, that the response was to draw on.
        tools: The definitions of the tools that were on offer.

    Returns:
        The grade, if the response passes, or if nothing applies that it could fail.

    Raises:
        AssertionError: If it fails. The message lists the failed criteria, with reasons.
        NotJudged: If missing verdicts leave that open. pytest reports this as an error.
        InputError: If an argument is invalid, or nothing is required and there is no `min_score`.

    Example:
        ```python
        from rubricjudge.integrations.pytest import assert_rubric

        def test_capital():
            assert_rubric("Canberra.", ["Names Canberra"], judge="gpt-5.4")
        ```
    """
    __tracebackhide__ = True
    try:
        task = sample_task(
            shared_rubric(rubric), response, prompt, reference, context=context, tools=tools
        )
        validate_passable(task.rubric, min_score)
        [grade] = as_judge(judge).grade_many([task])
    # Drop the traceback: pytest prints every frame's arguments, and those may hold an API key.
    except InputError as error:
        raise error.with_traceback(None) from None
    except RunStopped as stop:
        raise NotJudged(one_line(str(stop))) from None
    passed = nothing_applies(grade, min_score) or decision(grade, min_score)
    if passed is None:
        raise NotJudged(f"verdicts are missing: {explanation(grade, min_score)}")
    if not passed:
        raise AssertionError(f"the response fails its rubric: {explanation(grade, min_score)}")
    return grade
