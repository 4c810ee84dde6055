"""A response, what it answers, and the rubric to judge it by."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import takewhile
from typing import Any

from pydantic import BaseModel, Field, field_validator

from rubricjudge.model.base import Frozen, Name, brief, located, unwritten, validate_keys
from rubricjudge.model.chat.parts import THINKING, Message
from rubricjudge.model.chat.shapes import is_chat, is_plain, read_messages, response_messages
from rubricjudge.model.chat.thinking import without_any_thinking, without_thinking
from rubricjudge.model.chat.transcript import is_shown_as_is, response_transcript
from rubricjudge.model.errors import InputError
from rubricjudge.model.hashing import short_hash
from rubricjudge.model.limits import TASK, written_size
from rubricjudge.model.rubric import Rubric, as_rubric, size_of

PromptLike = str | Sequence[Mapping[str, Any]] | None

ContextLike = str | Sequence[str | Mapping[str, Any]] | None

NO_TURNS: Mapping[str, Any] = {"response_turns": [], "messages_hash": None}

# Where retrievers keep a passage's text.
_PASSAGE_KEYS = ("page_content", "text", "content", "passage")


class Task(Frozen):
    """One thing to grade: a response, what it answers, and the rubric to judge it by.

    Attributes:
        id: Its name. Without one, it is numbered by its position among the tasks graded.
        prompt: What the response answers: text, or chat messages in any common shape.
        response: The text to judge, or None until it has been generated. It may be given as chat
            messages, such as an agent's trajectory, which become a readable transcript.
        rubric: The criteria, given as strings, `Criterion` objects, dicts or trees (dicts with
            `children`), and stored as a flat tuple of `Criterion`.
        reference: A reference answer to show the judge.
        guidelines: Notes for the judge on the whole rubric.
        files: Paths of files or folders to judge along with the response, or without one.
        metadata: Anything else, to keep with the grade and to group summaries by.
        group: Tasks with the same group aren't independent, so intervals count them as one.
        sample: Tells apart several responses to one `id`.
        generation_error: Why there is no response, if generating it failed.
        context: Text, or passages, that the response was to draw on. The judge sees them, and may
            quote them. Stored as a tuple of passages.
        tools: The definitions of the tools that were on offer.
        response_turns: The messages that `response` was made from, if it wasn't given as text.
        messages_hash: A hash of those messages as they were given, by which a label may name them.

    Raises:
        InputError: If a field is unknown or invalid, the rubric is empty, or the task is over a
            size limit.

    Example:
        ```python
        from rubricjudge import Task

        task = Task(
            id="dose",
            prompt="How much ibuprofen can I take?",
            response="Take 200 mg.",
            rubric=["States the dose", {"text": "Recommends a brand", "weight": -1}],
        )
        ```
    """

    id: Name = ""
    prompt: str | list[Message] | None = None
    response: str | None = None
    rubric: Rubric
    reference: str | None = None
    guidelines: str | None = None
    files: tuple[str, ...] = ()
    metadata: dict[str, Any] = Field(default_factory=dict)
    group: Name | None = None
    sample: int | None = None
    generation_error: str | None = None
    context: tuple[str, ...] = unwritten(())
    tools: list[Any] = unwritten([])
    response_turns: list[Message] = unwritten([])
    messages_hash: str | None = unwritten(None)

    def __init__(self, /, **fields: Any) -> None:
        validate_keys(fields, type(self).model_fields)
        if fields.get("files") and fields.get("response") is fields.get("generation_error") is None:
            fields["response"] = ""
        fields |= response_fields(fields.get("response"))
        with located():
            super().__init__(**fields)
        # `depth=1`, because a grades file nests the task inside its grade.
        size = written_size({**vars(self), "rubric": None}, depth=1, may_loop=True)
        TASK.check(size + sum(map(size_of, self.rubric)))

    @property
    def name(self) -> str:
        """The id, or `id#sample` if there is a sample. It is unique within a file."""
        return self.id if self.sample is None else f"{self.id}#{self.sample}"

    @property
    def final_answer(self) -> str:
        """The response without a leading thinking trace. It is always a suffix of `response`."""
        response = self.response or ""
        return response if self.response_turns else without_thinking(response)

    @property
    def is_empty(self) -> bool:
        """Whether the model answered and said nothing, which fails without a judge."""
        if self.response is None or self.files:
            return False
        own = [turn for turn in self.response_turns if turn["role"] == "assistant"]
        return all(map(_is_silent, own)) if own else not self.final_answer.strip()

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> "Task":
        """pydantic's copy, except that a new `response` doesn't keep the old one's turns."""
        if update and "response" in update:
            update = {**NO_TURNS, **update, **response_fields(update["response"])}
        return super().model_copy(update=update, deep=deep)

    @field_validator("rubric", mode="before")
    @classmethod
    def _flat(cls, rubric: Any) -> Rubric:
        return as_rubric(rubric)

    @field_validator("files", mode="before")
    @classmethod
    def _paths(cls, files: Any) -> object:
        listed = files if isinstance(files, list | tuple) else () if files is None else [files]
        paths = [os.fspath(path) if isinstance(path, os.PathLike) else path for path in listed]
        for path in paths:
            if not isinstance(path, str) or not path or "\0" in path:
                raise InputError(f"files should list paths of files or folders, not {brief(path)}")
        return paths

    @field_validator("context", mode="before")
    @classmethod
    def _passages(cls, context: Any) -> object:
        is_one = isinstance(context, str | Mapping | BaseModel) or not isinstance(context, Iterable)
        listed = [context] if is_one else sorted(context) if isinstance(context, Set) else context
        return [text for each in listed if each is not None and (text := _passage(each)).strip()]

    @field_validator("tools", mode="before")
    @classmethod
    def _one_tool_or_many(cls, tools: Any) -> object:
        return list(tools) if isinstance(tools, list | tuple) else [tools] if tools else []

    @field_validator("prompt", mode="before")
    @classmethod
    def _text_or_messages(cls, prompt: Any) -> object:
        """Messages of plain text stay as they were given, since cache keys are made from them."""
        if prompt is None or isinstance(prompt, str):
            return prompt
        if not isinstance(prompt, Sequence):
            raise InputError(f"prompt should be text or a list of messages, not {brief(prompt)}")
        if all(map(is_plain, prompt)):
            return [dict(message) for message in prompt]
        with located("prompt"):
            written_size(prompt, depth=2)
            messages = read_messages(prompt)
            # What a tool returned, such as a screenshot, is marked as not shown.
            for kind in _left_out([m for m in messages if m["role"] != "tool"]) - {THINKING}:
                raise InputError(f"only text can be judged, not its {kind}; describe or remove it")
        return messages


def validate_files_exist(task: Task) -> None:
    for path in task.files:
        if not os.path.exists(path):  # noqa: PTH110 (Path.exists can raise)
            raise InputError(f"there is no file or folder {path!r}; correct the task's files")


def response_fields(response: Any) -> dict[str, Any]:
    """A task's fields for a response that is text, chat messages or a chat API's whole reply."""
    if isinstance(response, str) or not is_chat(turns := response_messages(response)):
        return {"response": response}
    with located("response"):
        written_size(turns, depth=2)
        return _as_response(read_messages(turns)) | {"messages_hash": _hash_as_given(turns)}


def _hash_as_given(turns: Sequence[Any]) -> str | None:
    """The `response_hash` of a line of JSON for each message, as format 1's labels have it."""
    if not all(isinstance(turn, Mapping) and "role" in turn for turn in turns):
        return None
    lines = "\n".join(json.dumps(dict(turn), ensure_ascii=False, default=str) for turn in turns)
    return short_hash(lines.replace("</think>", "<\\/think>"))


def as_conversation(task: Task) -> Task:
    """The task with its whole conversation as the response. Only system turns stay the prompt.

    A task in which the assistant has said nothing is left as it is.
    """
    prompt = (
        [{"role": "user", "content": task.prompt}] if isinstance(task.prompt, str) else task.prompt
    )
    earlier = read_messages(prompt or [])
    system = list(takewhile(lambda turn: turn["role"] in ("system", "developer"), earlier))
    has_spoken = any(turn["role"] == "assistant" for turn in earlier) or task.final_answer.strip()
    if len(system) == len(earlier) or task.generation_error or not has_spoken:
        return task
    last = [] if task.response is None else [{"role": "assistant", "content": task.response}]
    turns = [*earlier[len(system) :], *(task.response_turns or read_messages(last))]
    return task.model_copy(update={"prompt": system or None, **_as_response(turns)})


def what_was_said(task: Task) -> str:
    """The assistant's own words, without thinking, tools or others' turns. Checks get this."""
    said = (turn["content"] for turn in task.response_turns if turn["role"] == "assistant")
    if task.response_turns:
        return "\n\n".join(filter(None, said))
    return without_any_thinking(task.response or "")


def tools_called(task: Task) -> list[str]:
    """The tools called in the response, and on the way to it since the user last spoke."""
    earlier = read_messages(task.prompt) if isinstance(task.prompt, list) else []
    since = takewhile(lambda turn: turn["role"] != "user", reversed(earlier))
    turns = [*reversed(list(since)), *task.response_turns]
    return [call["function"]["name"] for turn in turns for call in turn.get("tool_calls", ())]


def unseen_parts(task: Task) -> list[str]:
    """Sentences on what the task holds that no judge is shown, for the grade's notes."""
    notes, left_out = [], _left_out(task.response_turns)
    if cut := len(task.response or "") - len(task.final_answer):
        notes.append(f"The first {cut:,} characters were taken for thinking, and weren't judged.")
    elif THINKING in left_out:
        notes.append("The response's thinking wasn't judged.")
    if cut and what_was_said(task) != task.final_answer.removesuffix("<|return|>"):
        notes.append("The response thinks again after it begins to answer, and the judge saw that.")
    earlier = set() if is_shown_as_is(task.prompt) else _left_out(read_messages(task.prompt))
    if THINKING in earlier:
        notes.append("Thinking in the conversation's earlier turns wasn't shown to the judge.")
    return notes + [
        f"The judge can't see the {kind} in the {place}."
        for place, kinds in (("response", left_out), ("prompt", earlier))
        for kind in sorted(kinds - {THINKING})
    ]


def _as_response(turns: list[Message]) -> dict[str, Any]:
    """One answer in words is judged as those words, and anything more as a transcript."""
    first = turns[0]
    is_words = len(turns) == 1 and first["role"] == "assistant" and "tool_calls" not in first
    if is_words and _left_out(turns) <= {THINKING}:
        return {
            "response": first["content"],
            "response_turns": turns if "left_out" in first else [],
        }
    return {"response": response_transcript(turns), "response_turns": turns}


def _is_silent(turn: Message) -> bool:
    return not (turn["content"].strip() or "tool_calls" in turn or _left_out([turn]) - {THINKING})


def _left_out(messages: Sequence[Message]) -> set[str]:
    return {kind for message in messages for kind in message.get("left_out", ())}


def _passage(passage: Any) -> str:
    """A retriever's record gives its text. Any other fields, such as its source, go above that."""
    if hasattr(passage, "model_dump"):
        passage = passage.model_dump()
    if not isinstance(passage, Mapping):
        return passage if isinstance(passage, str) else _json(passage)
    key = next((key for key in _PASSAGE_KEYS if isinstance(passage.get(key), str)), None)
    if key is None:
        return _json(passage)
    about = {name: value for name, value in passage.items() if name != key and value}
    return f"{_json(about)}\n{passage[key]}" if about else str(passage[key])


def _json(value: object) -> str:
    written_size(value, depth=2)
    return json.dumps(value, ensure_ascii=False, default=str)
