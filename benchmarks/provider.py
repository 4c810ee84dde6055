"""A simulated OpenAI-compatible provider on loopback. Prints its port; GET /totals gives its bill.

A prefix of 1,024 tokens or more that a finished request held costs a tenth. A token is four
characters, and the response_format comes first in the prefix.
"""

import argparse
import asyncio
import json
import math
import socket
from bisect import bisect_left, insort
from collections import Counter
from functools import cache
from time import monotonic
from typing import Any

from aiohttp import web
from workload import CLAUSE, is_met

CHARACTERS_A_TOKEN = 4
SHORTEST_PREFIX = 1_024 * CHARACTERS_A_TOKEN
CACHED_PRICE = 0.1
SLOW_TASK = 0
REASON = "The response names the party that must act and the day by which it must. " * 2
# What a chat model has among its likeliest first tokens, after the two answers.
RUNNERS_UP = (
    *("yes", " Yes", "no", " No", "The", "**", "YES", "NO", "It", "True"),
    *("Not", "Partly", "Based", "I", "This", "False", "Criterion", "Answer"),
)


class PrefixCache:
    def __init__(self) -> None:
        self._prompts: list[str] = []

    def add(self, prompt: str) -> None:
        insort(self._prompts, prompt)

    def characters_held(self, prompt: str) -> int:
        # In sorted order, the longest shared prefix is with a neighbour.
        at = bisect_left(self._prompts, prompt)
        neighbours = self._prompts[max(at - 1, 0) : at + 1]
        held = max((shared_length(prompt, other) for other in neighbours), default=0)
        return held if held >= SHORTEST_PREFIX else 0


def shared_length(one: str, other: str) -> int:
    return bisect_left(range(len(one)), True, key=lambda n: not other.startswith(one[: n + 1]))


def prompt_of(body: dict[str, Any]) -> str:
    parts = [json.dumps(body.get("response_format"))]
    for message in body["messages"]:
        content = message["content"]
        text = content if isinstance(content, str) else "".join(part["text"] for part in content)
        parts += [message["role"], text]
    return "\n".join(parts)


def answer(schema: dict[str, Any], met: bool) -> dict[str, Any]:
    verdict = "met" if met else "unmet"
    if "criterion_status" in schema["properties"]:
        return {"criterion_status": verdict.upper(), "explanation": REASON}
    return {"reason": REASON, "evidence": [], "verdict": verdict}


@cache
def top_logprobs(met: bool) -> list[dict[str, Any]]:
    """All 20 that are asked for, each with its bytes, as OpenAI and vLLM list them."""
    tokens = [*(("Yes", "No") if met else ("No", "Yes")), *RUNNERS_UP]
    return [
        {"token": token, "logprob": math.log(0.83 * 0.17**rank), "bytes": list(token.encode())}
        for rank, token in enumerate(tokens)
    ]


def one_token(body: dict[str, Any], met: bool, read: int, cached: int) -> dict[str, Any]:
    top = top_logprobs(met)[: body["top_logprobs"]]
    reply = completion(body["model"], top[0]["token"], read, cached)
    logprobs = {"content": [{**top[0], "top_logprobs": top}]}
    reply["choices"][0] |= {"logprobs": logprobs, "finish_reason": "length"}
    return reply


def completion(model: str, text: str, read: int, cached: int) -> dict[str, Any]:
    written = max(len(text) // CHARACTERS_A_TOKEN, 1)
    message = {"role": "assistant", "content": text}
    return {
        "id": "chatcmpl-simulated",
        "object": "chat.completion",
        "created": 0,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
        "usage": {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
            "prompt_tokens_details": {"cached_tokens": cached},
        },
    }


def reply_to(
    body: dict[str, Any], asked: list[tuple[int, int]], read: int, cached: int
) -> dict[str, Any]:
    if body.get("logprobs"):
        return one_token(body, is_met(*asked[0]), read, cached)
    schema = body["response_format"]["json_schema"]["schema"]
    if "verdicts" in schema["properties"]:  # rubricjudge, with several criteria a call
        [one] = schema["$defs"].values()
        listed = ({**answer(one, is_met(task, n)), "id": f"c{n + 1}"} for task, n in asked)
        text = json.dumps({"verdicts": list(listed)})
    else:
        [clause] = asked
        text = json.dumps(answer(schema, is_met(*clause)))
    return completion(body["model"], text, read, cached)


class Provider:
    def __init__(self, latency: float, slow_seconds: float, prefix_cache: bool) -> None:
        self._latency, self._slow_seconds = latency, slow_seconds
        self._cache = PrefixCache() if prefix_cache else None
        self._totals: Counter[str] = Counter()
        self._in_flight = self._most_in_flight = 0
        self._first_arrival = self._last_prompt_reply = 0.0
        self._slow_arrivals: list[float] = []

    async def handle(self, request: web.BaseRequest) -> web.Response:
        if request.method == "GET":
            return web.json_response(self.totals())
        arrival = monotonic()
        body = json.loads(await request.read())
        prompt = prompt_of(body)
        asked = [(int(task), int(criterion)) for task, criterion in CLAUSE.findall(prompt)]
        read = len(prompt) // CHARACTERS_A_TOKEN
        cached = self._cache.characters_held(prompt) // CHARACTERS_A_TOKEN if self._cache else 0
        # Our own work is done within the latency, and not on top of it.
        response = web.json_response(reply_to(body, asked, read, cached))
        await self._think(arrival, slow=bool(self._slow_seconds) and asked[0][0] == SLOW_TASK)
        if self._cache:
            self._cache.add(prompt)
        self._totals.update(calls=1, read=read, cached=cached)
        return response

    async def _think(self, arrival: float, *, slow: bool) -> None:
        self._first_arrival = self._first_arrival or arrival
        self._in_flight += 1
        self._most_in_flight = max(self._most_in_flight, self._in_flight)
        await asyncio.sleep(arrival + (self._slow_seconds if slow else self._latency) - monotonic())
        self._in_flight -= 1
        if slow:
            self._slow_arrivals.append(arrival)
        else:
            self._last_prompt_reply = monotonic()

    def totals(self) -> dict[str, float]:
        """`seconds` runs from the first request to the last reply that wasn't a slow one."""
        end = self._last_prompt_reply
        held = (min(max(end - arrival, 0), self._slow_seconds) for arrival in self._slow_arrivals)
        return {
            "calls": self._totals["calls"],
            "billed_tokens": self._totals["read"] - (1 - CACHED_PRICE) * self._totals["cached"],
            "most_in_flight": self._most_in_flight,
            "seconds": end - self._first_arrival,
            "slow_calls": len(self._slow_arrivals),
            "slow_slot_seconds": sum(held),
        }


async def serve(provider: Provider, port: int) -> None:
    listener = socket.create_server(("127.0.0.1", port))
    runner = web.ServerRunner(web.Server(provider.handle, access_log=None))
    await runner.setup()
    await web.SockSite(runner, listener, backlog=2048).start()
    print(listener.getsockname()[1], flush=True)
    await asyncio.Event().wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--latency", type=float, default=0.2, help="seconds a call")
    parser.add_argument("--slow-seconds", type=float, default=0, help="for the first task's calls")
    parser.add_argument("--prefix-cache", action="store_true")
    flags = parser.parse_args()
    asyncio.run(serve(Provider(flags.latency, flags.slow_seconds, flags.prefix_cache), flags.port))


if __name__ == "__main__":
    main()
