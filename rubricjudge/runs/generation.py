"""Get a model's responses to tasks, paying for each once."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from rubricjudge.backends.budget import budget_of
from rubricjudge.backends.cache import CacheChoice, open_cache
from rubricjudge.backends.calls import CallFailed, Endpoint, Request
from rubricjudge.backends.client import Client
from rubricjudge.backends.loop import as_finished, blocking
from rubricjudge.judging.config import is_embedded, validate_offline
from rubricjudge.judging.endpoint import endpoint_settings
from rubricjudge.model.base import brief
from rubricjudge.model.chat.parts import Message
from rubricjudge.model.chat.shapes import is_plain, read_messages
from rubricjudge.model.errors import InputError
from rubricjudge.model.fence import fence
from rubricjudge.model.hashing import cache_key
from rubricjudge.model.run import RunState
from rubricjudge.model.task import Task
from rubricjudge.model.usage import Usage
from rubricjudge.model.verdict import Fault

_ROLES = ("system", "developer", "user", "assistant")


@dataclass(frozen=True)
class Generated:
    """A task with its response, or else with `generation_error` and the `fault` behind it.

    Its metadata names the `model` that was asked.
    """

    task: Task
    fault: Fault | None = None


class ResponseGenerator:
    """The model under test. Each response is stored as it arrives, and never a failure."""

    def __init__(
        self, endpoint: Endpoint, cache: CacheChoice, max_cost: float | None = None
    ) -> None:
        if is_embedded(endpoint.model) and not endpoint.base_url:
            raise InputError(
                "the embedded model only judges; give --model a provider's model, "
                "or serve yours and add --base-url"
            )
        validate_offline(endpoint.offline, cache)
        self._endpoint = endpoint
        self._settings = endpoint_settings(endpoint)
        self._client = Client(endpoint, budget_of(max_cost))
        self._cache = open_cache(cache)

    def answer_all(
        self, tasks: Iterable[Task], run_state: RunState
    ) -> Iterator[tuple[int, Generated]]:
        """Every task's position and outcome, as they finish, also once the run is stopped."""
        width = 2 * self._endpoint.concurrency
        keyed = self._keyed(tasks)
        return blocking(as_finished(keyed, lambda pair: self._answer(*pair, run_state), width))

    def _keyed(self, tasks: Iterable[Task]) -> Iterator[tuple[Task, str]]:
        """Tasks that repeat a prompt are separate draws, so each repeat has its own key."""
        repeats: Counter[str] = Counter()
        for task in tasks:
            sample = 1 if task.sample is None else task.sample
            offered = [task.tools] if task.tools else []
            question = cache_key("response", self._settings, _messages(task), sample, *offered)
            repeats[question] += 1
            yield task, cache_key(question, repeats[question])

    async def _answer(self, task: Task, key: str, run_state: RunState) -> Generated:
        try:
            response, fault = await self._response(task, key, run_state), None
        except CallFailed as failure:
            response, fault = None, failure.fault
        outcome = {"response": response, "generation_error": fault and fault.message}
        metadata = {**task.metadata, "model": self._endpoint.model}
        return Generated(task.model_copy(update={**outcome, "metadata": metadata}), fault)

    async def _response(self, task: Task, key: str, run_state: RunState) -> str | list[Message]:
        """The model's text or, if it called tools, its message. No tool is run."""
        entry = self._cache.get(key, run_state) if self._cache else None
        if entry and isinstance(stored := entry.get("response"), str | list):
            cost = entry.get("cost")
            run_state.record_cache_hit(Usage(cost=cost if isinstance(cost, float) else None))
            return stored
        request = Request(_messages(task), as_given=True, tools=list(map(_offered, task.tools)))
        answer = await self._client.ask(request, str, run_state, task.id)
        turn = {"role": "assistant", "content": answer.value, "tool_calls": answer.tool_calls}
        response = [turn] if answer.tool_calls else answer.value
        if self._cache:
            entry = {"response": response, "cost": answer.usage.cost}
            self._cache.put(key, entry, self._endpoint.model, run_state)
        return response


def to_answer(tasks: Iterable[Task], samples: int | None = None) -> Iterator[Task]:
    """Each task, checked: once, or once for each of `samples`, which are numbered from 1."""
    for task in tasks:
        if not task.prompt:
            raise InputError(f'task {brief(task.name)} has nothing to answer; add a "prompt"')
        if task.files:
            raise InputError(f"task {brief(task.name)} has files; put their text in the prompt")
        if samples is None:
            yield task
        elif task.sample is None:
            yield from (task.model_copy(update={"sample": n}) for n in range(1, samples + 1))
        else:
            raise InputError(f"task {brief(task.name)} is already a sample; leave out --samples")


def _messages(task: Task) -> list[Message]:
    """What the model is sent. The context goes at the start of the user's last turn."""
    prompt = task.prompt or []
    turns = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    if task.context or not all(is_plain(turn) and turn["role"] in _ROLES for turn in turns):
        turns = [{k: v for k, v in t.items() if k != "left_out"} for t in read_messages(turns)]
    unseen = [text for text in task.context if not any(text in t["content"] for t in turns)]
    if not unseen:
        return turns
    at = max((at for at, turn in enumerate(turns) if turn["role"] == "user"), default=len(turns))
    passages = (fence("passage", text, number=str(n)) for n, text in enumerate(unseen, start=1))
    asked = "\n\n".join([*passages, *(turn["content"] for turn in turns[at : at + 1])])
    return [*turns[:at], {"role": "user", "content": asked}, *turns[at + 1 :]]


def _offered(tool: Any) -> dict[str, Any]:
    """A tool in OpenAI's chat format, from that, its Responses format, Anthropic's, or a name."""
    given = tool if isinstance(tool, dict) else {"name": str(tool)}
    if "name" not in given:
        return given
    schema = given.get("parameters") or given.get("input_schema") or {"type": "object"}
    about = {key: given[key] for key in ("name", "description") if given.get(key)}
    return {"type": "function", "function": {**about, "parameters": schema}}
