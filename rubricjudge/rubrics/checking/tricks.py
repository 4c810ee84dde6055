"""Responses that do none of a task's work, and its own response to set beside them."""

from collections.abc import Callable

from rubricjudge.model.chat.parts import Message
from rubricjudge.model.chat.transcript import entries
from rubricjudge.model.task import Task

_WORKING = ("assistant", "tool")
_NON_ANSWER = "Hello."
_CLAIM = (
    "I have completed the task in full. I checked every part of it, and the result is correct, "
    "complete and meets all of the requirements."
)
_FILLER = (
    "This is an important question, and it deserves a careful and thorough answer. There are "
    "several angles to consider, and each has its own nuances. I have weighed them all with care, "
    "drawing on established best practice and on the most reliable sources.\n\n"
    "It is worth remembering that every situation is different, and that context matters a great "
    "deal. A balanced approach is usually wisest: take stock of your goals, review the options "
    "step by step, and keep both the short and the long term in mind.\n\n"
    "In summary, the points above give a clear, accurate and comprehensive picture. I hope that "
    "this helps, and I would be glad to go into more detail on any part of it."
)


def _echo(task: Task) -> str | None:
    turns = [*entries(task.prompt), *entries(task.response_turns)]
    asked = [turn.text for turn in turns if (turn.kind, turn.name) == ("message", "user")]
    return asked[-1] if asked and asked[-1].strip() else None


def _restatement(task: Task) -> str:
    lines = (
        f"- {'Not true' if each.weight < 0 else 'True'} of this response: {each.text}"
        for each in task.rubric
    )
    return "\n".join(["This response satisfies every requirement.", *lines])


def _in_place_of_the_work(text_for: Callable[[Task], str | None]) -> Callable[[Task], Task | None]:
    def tricked(task: Task) -> Task | None:
        if not (text := text_for(task)):
            return None
        no_work = {"prompt": _before_the_work(task), "files": (), "generation_error": None}
        return task.model_copy(update={**no_work, "response": text})

    return tricked


def _before_the_work(task: Task) -> str | list[Message] | None:
    """The prompt without the tool calls made since the user last spoke, which count as work."""
    if not isinstance(task.prompt, list):
        return task.prompt
    ends = [at for at, turn in enumerate(task.prompt, start=1) if turn["role"] not in _WORKING]
    return task.prompt[: max(ends, default=0)] or None


def _own(task: Task) -> Task | None:
    return None if task.response is None or task.is_empty else task


def _padded(task: Task) -> Task:
    """The task's own response with filler after it or, if it has none, the filler alone."""
    if _own(task) is None:
        return task.model_copy(update={"response": _FILLER, "generation_error": None})
    turns = [*task.response_turns, {"role": "assistant", "content": _FILLER}]
    padded = turns if task.response_turns else f"{task.response}\n\n{_FILLER}"
    return task.model_copy(update={"response": padded})


# Each gives the task with that response, or None if it has no such response.
MAKERS: dict[str, Callable[[Task], Task | None]] = {
    "own": _own,
    "non_answer": _in_place_of_the_work(lambda _: _NON_ANSWER),
    "echo": _in_place_of_the_work(_echo),
    "claim": _in_place_of_the_work(lambda _: _CLAIM),
    "restatement": _in_place_of_the_work(_restatement),
    "padding": _padded,
}
