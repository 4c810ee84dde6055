"""A Python assertion for promptfoo."""

from collections.abc import Mapping
from typing import Any

from rubricjudge.display.text import one_line
from rubricjudge.formats.rubrics import shared_rubric
from rubricjudge.integrations.shared.outcome import (
    decision,
    explanation,
    finding,
    nothing_applies,
    validate_passable,
)
from rubricjudge.integrations.shared.samples import (
    JudgeLike,
    as_judge,
    own_rubric,
    sample_task,
)
from rubricjudge.model.base import located, validate_keys
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import has_score
from rubricjudge.model.run import RunStopped
from rubricjudge.model.verdict import Verdict
from rubricjudge.scoring.rules import satisfied

__all__ = ["get_assert"]

Result = dict[str, Any]


def get_assert(output: object, context: Mapping[str, Any], *, judge: JudgeLike = None) -> Result:
    """Judge an output against a rubric, as a promptfoo Python assertion.

    The assertion's config takes `rubric`, `judge` and `min_score`. Without a `rubric` there, the
    one in the test's vars is used.

    Args:
        output: The output to judge. Anything but text is shown to the judge as JSON.
        context: What promptfoo passes: the `config`, the `prompt` and the test's `vars`, which may
            hold a `reference`, `context`, `system_prompt` and `tools`.
        judge: The judge to use if the config names none. By default, `Judge()`.

    Returns:
        A promptfoo grading result, with a component for each criterion. promptfoo has no "not
        judged", so that is a fail whose reason starts with NOT JUDGED and whose metric `not_judged`
        is 1. Where nothing applies, it is a pass with the metric `not_applicable`.

    Raises:
        InputError: If the config is invalid or holds an `api_key`, there is no valid rubric, or
            nothing is required and there is no `min_score`.

    Example:
        ```python
        from rubricjudge.integrations.promptfoo import get_assert

        config = {"rubric": ["Names Canberra"], "judge": "gpt-5.4"}
        print(get_assert("Canberra.", {"config": config})["pass"])
        ```
    """
    config, variables = _checked(context.get("config") or {}), context.get("vars") or {}
    rubric, min_score = config.get("rubric"), config.get("min_score")
    given = own_rubric(variables, "the test's vars") if rubric is None else shared_rubric(rubric)
    validate_passable(given.rubric, min_score)
    task = sample_task(given, output, context.get("prompt"), variables.get("reference"), variables)
    try:
        [grade] = as_judge(config.get("judge", judge)).grade_many([task])
    except RunStopped as stop:
        return _not_judged(one_line(str(stop)))
    passed, why = decision(grade, min_score), explanation(grade, min_score)
    parts = [_part(*pair) for pair in zip(task.rubric, grade.verdicts, strict=True)]
    if nothing_applies(grade, min_score):
        metrics = {"not_judged": 0, "not_applicable": 1}
        score = grade.bounds[0] if has_score(grade) else 1
        result = {"pass": True, "score": score, "reason": f"NOT APPLICABLE: {why}"}
        return {**result, "namedScores": metrics, "componentResults": parts}
    if passed is None:
        return {**_not_judged(why), "componentResults": parts}
    return {
        "pass": passed,
        "score": grade.bounds[0],
        "reason": why,
        "namedScores": {"not_judged": int(grade.score is None)},
        "componentResults": parts,
    }


def _checked(config: Mapping[str, Any]) -> Mapping[str, Any]:
    with located("the assertion's config"):
        validate_keys(config, ("rubric", "judge", "min_score"))
        if isinstance(judge := config.get("judge"), Mapping) and "api_key" in judge:
            raise InputError("promptfoo stores its config; put the key in the environment")
    return config


def _not_judged(why: str) -> Result:
    return {
        "pass": False,
        "score": 0,
        "reason": f"NOT JUDGED: {why}",
        "namedScores": {"not_judged": 1},
    }


def _part(criterion: Criterion, verdict: Verdict) -> Result:
    value = verdict.value
    return {
        "pass": satisfied(criterion, verdict) is True,
        "score": 0 if value is None else 1 - value if criterion.weight < 0 else value,
        "reason": finding(criterion, verdict),
        "assertion": {"type": "python", "value": criterion.text},
        "metadata": {"verdict": verdict.model_dump(mode="json", exclude_none=True)},
    }
