"""The embedded model's hidden states on labelled tasks, from the pass that gives their verdicts."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from rubricjudge.audit.labels.join import Key
from rubricjudge.backends.cache import open_cache
from rubricjudge.backends.calls import Answer, CallFailed
from rubricjudge.backends.loop import submit
from rubricjudge.judging.build import build_embedded, build_grader
from rubricjudge.judging.evaluators.base import in_batches, needs_tools
from rubricjudge.model.run import RunState
from rubricjudge.model.task import Task
from rubricjudge.runs.budgeted import Grading

States = Mapping[int, Sequence[float]]  # by layer


def read_states(grading: Grading, tasks: Sequence[Task]) -> dict[Key, States]:
    """The cache keeps each reading, so grading these tasks afterwards runs no model.

    A criterion that can't be read is left out here, and gets its error when it is graded.
    """
    config, found = grading.config, {}
    grader = build_grader(config)
    evaluator, backend = build_embedded(config, open_cache(config.cache))

    async def read(task: Task) -> None:
        inputs, _ = await grader.without_calls(task, RunState())
        if task.response is None or task.is_empty or needs_tools(inputs, "", ""):
            return
        ids = {criterion.id for criterion in task.rubric if not criterion.check}
        judged = [criterion for criterion in inputs.rubric if criterion.id in ids]
        for batch in in_batches(judged, backend.questions_a_read):
            asked = {}
            for criterion in batch:
                key = (task.id, task.sample, criterion.id)
                with suppress(CallFailed):
                    asked[key] = evaluator.question(inputs, criterion)
            answers = await backend.read_states([*asked.values()], grading.state)
            for key, answer in zip(asked, answers, strict=True):
                if isinstance(answer, Answer):
                    found[key] = answer.value.states

    with grading.watch(len(tasks), "tasks read", grading.state) as advance:
        for task in tasks:
            reading = submit(read(task))
            try:
                reading.result()
            finally:
                reading.cancel()  # After Ctrl-C, this ends the model's pass.
            grading.validate_running()
            advance()
    return found
