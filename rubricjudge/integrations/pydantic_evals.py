"""An evaluator for pydantic-evals."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from rubricjudge.display.text import span
from rubricjudge.formats.rubrics import shared_rubric
from rubricjudge.integrations.shared.outcome import (
    NotJudged,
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

try:
    from pydantic_evals.evaluators import EvaluationReason, Evaluator, EvaluatorContext
except ModuleNotFoundError as error:
    raise missing_host("pydantic-evals") from error

__all__ = ["RubricEvaluator"]


@dataclass(repr=False)
class RubricEvaluator(Evaluator):
    """A pydantic-evals evaluator that judges each case's output against a rubric.

    It gives the assertion `rubric` and the score `rubric_score`. Where missing verdicts leave the
    assertion open, it raises, and the report has an `EvaluatorFailure`.

    Attributes:
        rubric: Criteria, or the path of their file. By default, the `rubric` in the case's
            metadata.
        judge: A `Judge`, a model's name, the path of a judge file, or a dict of `Judge`'s
            arguments. By default, `Judge()`.
        min_score: Pass at this score or above, in place of meeting every required criterion.

    Raises:
        InputError: If an argument is invalid.

    Example:
        ```python
        from pydantic_evals import Case, Dataset

        from rubricjudge.integrations.pydantic_evals import RubricEvaluator

        evaluator = RubricEvaluator(["Names Canberra"], judge="gpt-5.4")
        cases = [Case(inputs="Capital of Australia?")]
        dataset = Dataset(name="capitals", cases=cases, evaluators=[evaluator])
        dataset.evaluate_sync(lambda question: "Canberra.").print()
        ```
    """

    rubric: RubricSource | None = None
    _: KW_ONLY
    judge: JudgeLike = None
    min_score: float | None = None

    def __post_init__(self) -> None:
        check_min_score(self.min_score)
        self._given = None if self.rubric is None else shared_rubric(self.rubric)
        self._judge = as_judge(self.judge)
        # pydantic-evals copies these fields into reports, traces and dataset files, so they must be
        # plain data with no API key.
        self.rubric = None if self._given is None else loggable_rubric(self._given)
        self.judge = None if self.judge is None else loggable_judge(self._judge)

    async def evaluate(self, ctx: EvaluatorContext) -> dict[str, Any]:
        """Judge one case. pydantic-evals calls this.

        Args:
            ctx: The case. Its `inputs` are the prompt, and its `expected_output` the reference.
                Its `metadata` may hold `context`, `system_prompt` and `tools`.

        Returns:
            `rubric`, if there is anything to pass, and `rubric_score`. If only the score is
            unknown, the label `rubric_score_range` takes its place. Where nothing applies, there
            is the label `rubric_outcome` in place of `rubric`.

        Raises:
            NotJudged: If missing verdicts leave the assertion open or, without one, the score.
            InputError: If the case has no valid rubric.
            RunStopped: If a fault would fail every call, such as a refused key.
        """
        given = self._given or own_rubric(ctx.metadata, "the case's metadata")
        task = sample_task(given, ctx.output, ctx.inputs, ctx.expected_output, ctx.metadata)
        [grade] = await self._judge.agrade_many([task])
        passed, why = decision(grade, self.min_score), explanation(grade, self.min_score)
        if nothing_applies(grade, self.min_score):
            score = {} if grade.score is None else {"rubric_score": grade.score}
            return {"rubric_outcome": "not applicable", **score}
        if passed is None and (grade.score is None or can_pass(task.rubric, self.min_score)):
            raise NotJudged(f"verdicts are missing: {why}")
        results = {} if passed is None else {"rubric": EvaluationReason(passed, why)}
        if grade.score is None:  # A label, so that the gap in the average can be seen.
            return {**results, "rubric_score_range": span(grade.bounds)}
        return {**results, "rubric_score": EvaluationReason(grade.score, None if results else why)}
