"""The input that a simulated provider bills under each caching rule, beside the least it allows.

Run `python -m benchmarks.bill` in the repository. It prints the table in docs/cost.md.
With `--peers .venv-peers/bin/python`, which `make bench` sets up, it adds autorubric and rubric.
"""

import argparse
import json
import os
import random
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks.billing_provider import BillingProvider
from benchmarks.cache_rules import (
    Automatic,
    Breakpoints,
    Markers,
    Routed,
    Rule,
    least,
)
from benchmarks.workload import CRITERIA_A_TASK, RESPONSE_CHARACTERS, prose
from rubricjudge import Judge, dry_run, grade_batch

CONTEXT_CHARACTERS = 40_000
TASKS = 8
# Without these, the peers' litellm fetches price lists and reads .env files.
_OFFLINE = {
    "LITELLM_MODE": "PRODUCTION",
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
}


@dataclass(frozen=True)
class Provider:
    """`prices` are the model's list prices, in dollars for a million tokens in and out."""

    rule: Callable[[], Rule]
    model: str
    prices: tuple[float, float]
    backend: str | None = None


PROVIDERS = {
    "automatic": Provider(lambda: Automatic(4096), "gemini/gemini-3.8-flash", (0.75, 3.75)),
    "routed": Provider(lambda: Routed(1024), "gpt-5.4", (2.5, 15)),
    "breakpoints": Provider(lambda: Breakpoints(1024), "gpt-5.6", (5, 30), "litellm"),
    "markers": Provider(lambda: Markers(1024), "claude-sonnet-5", (2, 10), "litellm"),
}


@dataclass(frozen=True)
class Case:
    way: str = "live"  # or "batch", or "agent"
    tasks_a_context: int = 1
    criteria_per_call: int | str = 1
    batch_hits: float = 0.3
    criteria: int = CRITERIA_A_TASK
    tasks: int = TASKS
    samples: int = 1

    def __str__(self) -> str:
        way = f"batch, {self.batch_hits:.0%} hits" if self.way == "batch" else self.way
        shared = "shared" if self.tasks_a_context > 1 else "own"
        size = "; `all`" if self.criteria_per_call == "all" else ""
        samples = f"; {self.samples} samples" if self.samples > 1 else ""
        return f"{way}; {shared} context{size}{samples}"


CASES = [
    *(Case(way, n, size) for way in ("live", "batch") for size in (1, "all") for n in (1, 4)),
    *(
        Case(way, 1, size, samples=n)
        for way in ("live", "batch")
        for size, n in ((1, 3), ("all", 5))
    ),
    *(Case("agent", n, criteria=4) for n in (1, 4)),
]
LUCKY_BATCHES = [Case("batch", n, batch_hits=0.98) for n in (1, 4)]


@dataclass(frozen=True)
class Bill:
    """`billed` and `least` are input a task, in uncached tokens at the live price."""

    billed: float
    least: float
    dollars: float  # the provider's bill for the run, with output
    reported: float  # what the grades say that it cost
    estimate: tuple[float, float]
    batches: int


def tasks_of(case: Case, folder: Path) -> Iterator[dict[str, Any]]:
    """Tasks that share a context are scattered, and each has its own question in the same turn."""
    contexts = [task // case.tasks_a_context for task in range(case.tasks)]
    random.Random(0).shuffle(contexts)
    for task, context in enumerate(contexts):
        lease = prose(f"Lease {context}", CONTEXT_CHARACTERS)
        yield {
            "prompt": f"{lease}\n\n{prose(f'Question {task}', 100)}",
            "response": prose(f"Answer {task}", RESPONSE_CHARACTERS),
            "rubric": [
                f"It says who must act under clause {n} of it." for n in range(case.criteria)
            ],
            "files": [_work(folder / f"work{task}")] if case.way == "agent" else [],
        }


def _work(folder: Path) -> str:
    folder.mkdir()
    for n in range(5):
        (folder / f"{n}.txt").write_text(prose(f"{folder.name} {n}", 30_000), encoding="utf-8")
    return str(folder)


@contextmanager
def serving(rule: Rule, batch_hits: float = 0.3) -> Iterator[BillingProvider]:
    with BillingProvider(rule, batch_hits) as server:
        try:
            # `prompt_cache_key` goes only to OpenAI's own host, which this server stands in for.
            host = re.compile(r"127\.0\.0\.1" if isinstance(rule, Routed) else "nowhere")
            with patch("rubricjudge.backends.providers.models.OPENAI_HOST", host):
                yield server
        finally:
            server.shutdown()
    assert not server.problems, server.problems


def measure(provider: Provider, case: Case) -> Bill:
    is_batch, rule = case.way == "batch", provider.rule()
    with tempfile.TemporaryDirectory() as name, serving(rule, case.batch_hits) as server:
        judge = Judge(
            provider.model,
            base_url=server.url.removesuffix("/v1") if "claude" in provider.model else server.url,
            api_key="simulated",
            criteria_per_call=case.criteria_per_call,
            cache=Path(name, "cache"),
            options={"backend": provider.backend, "samples": case.samples},
        )
        # A first call loads litellm, which on a busy machine could outlast the wait for a prefix.
        judge.grade("Ready.", ["Says so"])
        server.prompts, server.billed, server.billed_output = [], 0.0, 0.0
        tasks = list(tasks_of(case, Path(name)))
        estimate = dry_run(judge, tasks, batch=is_batch).cost
        grades = grade_batch(judge, tasks) if is_batch else judge.grade_many(tasks)
    assert estimate and all(grade.passed for grade in grades)
    texts = [prompt.text for prompt in server.prompts]
    return Bill(
        billed=server.billed / case.tasks,
        least=least(rule, texts, case.batch_hits if is_batch else None) / case.tasks,
        dollars=(server.billed * provider.prices[0] + server.billed_output * provider.prices[1])
        / 1e6,
        reported=sum(grade.usage.cost for grade in grades),
        estimate=estimate,
        batches=len(server.jobs),
    )


def measure_peer(python: str, peer: str, provider: Provider, case: Case) -> float:
    """The input that a peer is billed for a task, in live calls."""
    with tempfile.TemporaryDirectory() as name, serving(provider.rule()) as server:
        tasks = Path(name, "tasks.jsonl")
        rows = ({"id": n, **task} for n, task in enumerate(tasks_of(case, Path(name))))
        tasks.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
        flags = {
            "model": provider.model,
            "base-url": server.url,
            "output": Path(name, "out.jsonl"),
            "cache-dir": Path(name, "cache"),
            "concurrency": 16,
        }
        command = [python, str(Path(__file__).with_name("drivers.py")), peer, str(tasks)]
        subprocess.run(
            [*command, *(f"--{flag}={value}" for flag, value in flags.items())],
            env={**os.environ, **_OFFLINE},
            check=True,
            capture_output=True,
        )
    assert len(server.prompts) == case.tasks * case.criteria
    return server.billed / case.tasks


def _version(python: str, package: str) -> str:
    program = f"from importlib.metadata import version; print(version({package!r}))"
    return subprocess.check_output([python, "-c", program], text=True).strip()


def _cell(bill: Bill) -> str:
    outside = "" if bill.estimate[0] <= bill.dollars <= bill.estimate[1] else ", not in the dry run"
    return f"{bill.billed / 1000:.1f}k ({bill.billed / bill.least - 1:+.0%}{outside})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", metavar="PYTHON", help="an interpreter that has the peers")
    python = parser.parse_args().peers
    print("| | " + " | ".join(PROVIDERS) + " |\n" + "|---" * (1 + len(PROVIDERS)) + "|")
    for case in (*CASES, *LUCKY_BATCHES):
        cells = (_cell(measure(provider, case)) for provider in PROVIDERS.values())
        print(f"| {case} | {' | '.join(cells)} |", flush=True)
    for peer in ("autorubric", "rubric") if python else ():
        case = Case(tasks_a_context=4)
        billed = (measure_peer(python, peer, provider, case) for provider in PROVIDERS.values())
        cells = (f"{tokens / 1000:.1f}k" for tokens in billed)
        print(f"| {peer} {_version(python, peer)}: {case} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
