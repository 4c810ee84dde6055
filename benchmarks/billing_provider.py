"""A provider on loopback that bills live calls and batches under one of `cache_rules.py`."""

import json
import threading
import time
from typing import Any

from benchmarks.cache_rules import BATCH_SHARE, CHARACTERS_A_TOKEN, Count, Prompt, Rule, prompt_of
from rubricjudge.testing.verdicts import healthy_text
from tests.fake_batches import FakeBatches, question

# Long enough that calls which are sent together can't read what each other writes.
_SECONDS_A_CALL = 0.03
_FILES_READ = 3


class BillingProvider(FakeBatches):
    """`billed` is in uncached input tokens at the live price. `prompts` are all that it got."""

    request_queue_size = 128

    def __init__(self, rule: Rule, batch_hits: float = 0.3) -> None:
        self.rule, self._batch_hits, self._lock = rule, batch_hits, threading.Lock()
        self.prompts: list[Prompt] = []
        self.billed = self.billed_output = 0.0
        super().__init__()

    def route(self, method: str, path: str, query: Any, headers: Any, raw: bytes) -> Any:
        if not path.endswith(("/chat/completions", "/messages")):
            return super().route(method, path, query, headers, raw)
        prompt = prompt_of(json.loads(raw))
        with self._lock:
            prefixes, read = self.rule.arrive(prompt)
        time.sleep(_SECONDS_A_CALL)
        count = self.rule.count(prompt, prefixes, read)
        with self._lock:
            self.rule.answer(prefixes)
            self._bill(prompt, count, 1)
        write = _message if path.endswith("/messages") else _completion
        return 200, write(prompt, count)

    def _finish(self, job: Any, write: Any) -> bool:
        if job.results is None:
            prompts = [prompt_of(body) for body in job.rows.values()]
            counts, job.results = self.rule.run_batch(prompts, self._batch_hits), []
            for id, prompt, count in zip(job.rows, prompts, counts, strict=True):
                self._bill(prompt, count, BATCH_SHARE)
                if job.file:
                    row = {"response": {"status_code": 200, "body": _completion(prompt, count)}}
                else:
                    row = {"result": {"type": "succeeded", "message": _message(prompt, count)}}
                job.results.append({"custom_id": id, "error": None, **row})
        return True

    def _bill(self, prompt: Prompt, count: Count, share: float) -> None:
        self.prompts.append(prompt)
        self.billed += share * self.rule.price(count)
        self.billed_output += share * _output_tokens(prompt)


def _said(prompt: Prompt) -> str:
    """A verdict. An agent first reads a few files, starting at one that its criterion names."""
    if "criterion_status" in prompt.text:  # the peers' schema
        return json.dumps({"criterion_status": "MET", "explanation": "It is there."})
    if "criteria_met" in prompt.text:  # HealthBench's
        return json.dumps({"criteria_met": True, "explanation": "It is there."})
    if '"action"' not in prompt.text:
        return healthy_text(question(prompt.body), lambda response, criterion: True)
    step = prompt.text.count("<assistant>")
    if step == _FILES_READ:
        return json.dumps({"reason": "It is there.", "action": "verdict", "verdict": "met"})
    first = int(prompt.text.partition("<criterion")[2].partition("clause ")[2].split()[0])
    return json.dumps({"reason": "Look.", "action": "read", "path": f"{(first + step) % 5}.txt"})


def _output_tokens(prompt: Prompt) -> int:
    return len(_said(prompt)) // CHARACTERS_A_TOKEN


def _completion(prompt: Prompt, count: Count) -> dict[str, Any]:
    message = {"role": "assistant", "content": _said(prompt)}
    details = {"cached_tokens": count.read, "cache_write_tokens": count.written}
    return {
        "id": "simulated",
        "object": "chat.completion",
        "created": 0,
        "model": prompt.body["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
        "usage": {
            "prompt_tokens": count.total,
            "completion_tokens": _output_tokens(prompt),
            "total_tokens": count.total + _output_tokens(prompt),
            "prompt_tokens_details": details,
        },
    }


def _message(prompt: Prompt, count: Count) -> dict[str, Any]:
    written = count.written + count.written_for_an_hour
    return {
        "id": "simulated",
        "type": "message",
        "role": "assistant",
        "model": prompt.body["model"],
        "content": [{"type": "text", "text": _said(prompt)}],
        "stop_reason": "end_turn",
        "usage": {
            "input_tokens": count.total - count.read - written,
            "cache_read_input_tokens": count.read,
            "cache_creation_input_tokens": written,
            "cache_creation": {
                "ephemeral_5m_input_tokens": count.written,
                "ephemeral_1h_input_tokens": count.written_for_an_hour,
            },
            "output_tokens": _output_tokens(prompt),
        },
    }
