"""The evaluation agent: a chat model that looks through the files until it can decide."""

import asyncio
from base64 import b64encode
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

from jinja2 import StrictUndefined, Template
from jinja2.sandbox import SandboxedEnvironment

from rubricjudge.backends.calls import CallFailed, Endpoint, Request
from rubricjudge.backends.client import Client
from rubricjudge.backends.messages import (
    characters_in,
    estimated_tokens,
)
from rubricjudge.backends.providers.prices import PlannedCall, assumed_output
from rubricjudge.backends.providers.table import table_entry
from rubricjudge.backends.records.packing import Sent
from rubricjudge.judging.agent import tools
from rubricjudge.judging.agent.actions import Action, Decision, ToolUse, read_action
from rubricjudge.judging.files.context import agent_prompt, cite
from rubricjudge.judging.files.disk import Changed, Entry
from rubricjudge.judging.files.gaps import changed, gap_lines, quoted, with_gaps
from rubricjudge.judging.inputs import JudgeInput, VerdictResult
from rubricjudge.judging.prompting.cache_points import find_prefixes
from rubricjudge.judging.prompting.conversation import conversation
from rubricjudge.judging.prompting.reply import find_quotes
from rubricjudge.model.chat.parts import Message
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.fence import fence
from rubricjudge.model.run import RunState
from rubricjudge.model.usage import Usage
from rubricjudge.model.verdict import Evidence, Fault, Step, Verdict

_KEPT_OF_A_RESULT = 500  # characters


class AgentLoop:
    """One criterion's conversation. `asked` is the criterion as the judge is shown it."""

    def __init__(
        self, endpoint: Endpoint, inputs: JudgeInput, criterion: Criterion, asked: str, samples: int
    ) -> None:
        assert inputs.files
        self._endpoint, self._inputs, self._criterion, self._asked = (
            endpoint,
            inputs,
            criterion,
            asked,
        )
        self._files, self._workspace = inputs.files, inputs.files.workspace
        self._samples = samples
        self._messages: list[Message] = []
        self._first = Request(())  # The first request, with the prefixes that other loops share.
        self._cached = 0  # The last request's length, if the provider was to keep all of it.
        self._steps: list[Step] = []
        self._sent: list[Sent] = []
        self._seen: list[Entry] = []
        self._judged = "\n".join([inputs.response, *inputs.context])
        self._gaps: dict[str, str] = {}
        self._usage, self._tokens, self._has_images = Usage(), 0, False

    async def result(self, client: Client, run_state: RunState) -> VerdictResult | None:
        """None if the task was settled before there was a verdict."""
        needed = None
        try:
            await asyncio.to_thread(self._open)
            while isinstance(action := await self._next(client, run_state), ToolUse):
                if self._inputs.settled.is_set():
                    return None
                await asyncio.to_thread(self._act, action)
            verdict = await asyncio.to_thread(self._with_evidence, action)
            needed = action.needs_unreadable
        except CallFailed as failure:
            self._usage += failure.usage
            self._sent += failure.all_sent
            verdict = Verdict.of_fault(self._criterion.id, self._explained(failure.fault))
        except Changed as error:
            verdict = Verdict.of_fault(self._criterion.id, changed(error))
        verdict = verdict.model_copy(update={"steps": self._steps})
        return VerdictResult(with_gaps(verdict, self._gaps, needed), self._usage, self._sent)

    def plan_calls(self) -> Iterator[PlannedCall]:
        """The first call, then as many more as the limits allow, each after a full result."""
        try:
            self._open()
        except (CallFailed, Changed):
            return
        endpoint, messages, spent = self._endpoint, self._messages, 0
        output = assumed_output(endpoint, 1)
        for step in range(self._files.max_steps + 1):
            if (spent := spent + estimated_tokens(messages)) > self._files.max_tokens:
                return
            request = Request(messages, Action)
            yield PlannedCall(endpoint.model, endpoint, messages, output, step == 0, request)
            messages = [*messages, {"role": "user", "content": " " * tools.RESULT_CHARACTERS}]

    def _open(self) -> None:
        inputs, files = self._inputs, self._files
        self._gaps = self._workspace.gaps()
        values = {
            "prompt": conversation(inputs),
            "reference": fence("reference", inputs.reference) if inputs.reference else "",
            "guidelines": fence("guidelines", inputs.guidelines) if inputs.guidelines else "",
            "response": fence("response", inputs.response),
            "files": "" if files.inline else fence("list", tools.use(self._workspace, "list").text),
            "unreadable": fence("list", "\n".join(gap_lines(self._gaps))) if self._gaps else "",
            "criterion": self._asked,
            "steps": files.max_steps,
        }
        system, user = (template.render(values) for template in _templates())
        self._messages = [{"role": "system", "content": system}]
        self._say(user, files.images if files.inline else [])
        opening = system + user.rpartition(self._asked)[0]
        prefixes = find_prefixes(opening, inputs, fixed=len(system))
        first = prefixes.on(
            Request(self._messages, Action), inputs, [self._criterion], self._samples
        )
        # A loop makes several calls, so even a few criteria fill a machine's share of requests.
        self._first = replace(first, prefix_key=prefixes.own_key)

    def _request(self) -> Request:
        """Reads what the last request wrote to the provider's cache, and writes for the next."""
        # A verdict is likely at once if every file was shown, and due once the tools are used up.
        steps = len(self._steps)
        may_go_on = steps < self._files.max_steps and (steps or not self._files.inline)
        length = characters_in(self._messages)
        last, self._cached = self._cached, length if may_go_on else 0
        points = tuple(sorted({*self._first.cache_points, *filter(None, (last, self._cached))}))
        return replace(self._first, messages=self._messages, cache_points=points)

    async def _next(self, client: Client, run_state: RunState) -> ToolUse | Decision:
        expected, limit = estimated_tokens(self._messages), self._files.max_tokens
        if self._tokens + expected > limit:
            raise _stop("token_limit", f"no verdict in {limit:,} tokens; raise --max-agent-tokens")
        read = partial(read_action, criterion=self._criterion, judged=self._judged)
        answer = await client.ask(self._request(), read, run_state, self._inputs)
        self._usage += answer.usage
        self._sent += answer.exchanges
        self._tokens += answer.usage.input_tokens + answer.usage.output_tokens or expected
        return answer.value

    def _act(self, use: ToolUse) -> None:
        limit = self._files.max_steps
        if len(self._steps) >= limit:
            raise _stop("step_limit", f"no verdict after {limit} uses of tools; raise --max-steps")
        result = tools.use(self._workspace, use.tool, **use.arguments)
        kept = result.text[:_KEPT_OF_A_RESULT]
        self._steps.append(Step(tool=use.tool, arguments=use.arguments, result=kept))
        self._seen = [*result.sources, *self._seen]
        self._judged += f"\n{result.text}"
        self._messages.append({"role": "assistant", "content": use.said})
        left = f"Uses of tools left: {limit - len(self._steps)}."
        self._say(f"{fence('result', result.text)}\n{left}", [result.image] if result.image else [])

    def _say(self, text: str, images: Sequence[Entry]) -> None:
        if not images:
            self._messages.append({"role": "user", "content": text})
            return
        # Only litellm's models are listed. Any other is left to refuse images by itself.
        known = table_entry(self._endpoint.model) if self._endpoint.uses_litellm else {}
        if known and not known.get("supports_vision"):
            problem = f"{self._endpoint.model} can't see {quoted(images[0].name)}"
            raise _stop("no_vision", f"{problem}; use a model that takes images")
        parts: list[Message] = [{"type": "text", "text": text}]
        for image in images:
            url = f"data:{image.kind};base64,{b64encode(b''.join(image.chunks())).decode()}"
            parts.append({"type": "text", "text": f"\nThe image {quoted(image.name)}:"})
            parts.append({"type": "image_url", "image_url": {"url": url}})
        self._messages.append({"role": "user", "content": parts})
        self._has_images = True

    def _explained(self, fault: Fault) -> Fault:
        if not (self._has_images and fault.kind == "bad_request"):
            return fault
        message = f"{fault.message}; it was sent images, so check that the model takes them"
        return fault.model_copy(update={"message": message})

    def _with_evidence(self, decision: Decision) -> Verdict:
        found = (self._find(name, quote) for name, quote in decision.quotes)
        return decision.verdict.model_copy(update={"evidence": list(filter(None, found))})

    def _find(self, name: str, quote: str) -> Evidence | None:
        """Locate a quote: in the file named, else in one that was shown, else in the response."""
        named = self._workspace.entries.get(name)
        for entry in dict.fromkeys([named, *self._seen] if named else self._seen):
            document = self._workspace.document(entry)
            for found in find_quotes([quote], document.text):
                evidence = found.model_copy(update={"file": entry.name})
                if entry.kind != "text" and not self._files.inline:
                    self._steps.append(cite(evidence, document.place(found.start)))
                return evidence
        return next(iter(find_quotes([quote], self._inputs.response, self._inputs.context)), None)


def _stop(kind: str, message: str) -> CallFailed:
    return CallFailed(Fault(kind=kind, message=message, retryable=False))


@cache
def _templates() -> list[Template]:
    jinja = SandboxedEnvironment(undefined=StrictUndefined, trim_blocks=True)
    return [jinja.from_string(part) for part in agent_prompt().split("=== user ===\n")]
