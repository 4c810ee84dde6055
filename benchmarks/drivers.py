"""Grade a file with one contender, and print the seconds that it took.

The peers are used as their READMEs show, and write no more than each verdict and its reason.
rubricjudge comes through here only to be timed without its imports.
"""

import argparse
import asyncio
import json
import sys
from collections.abc import Awaitable, Callable
from contextlib import redirect_stdout
from pathlib import Path
from time import perf_counter
from typing import Any

from workload import MODEL

# Their criteria outnumber the slots several times, so none idles, yet the file is streamed.
OPEN_TASKS = 16

Row = dict[str, Any]
Grade = Callable[[Row], Awaitable[list[tuple[str, str]]]]


def requirements(row: Row) -> list[Row]:
    return [{"weight": 1.0, "requirement": text} for text in row["rubric"]]


def with_autorubric(flags: argparse.Namespace) -> Grade:
    from autorubric import LLMConfig, Rubric
    from autorubric.graders import CriterionGrader

    config = LLMConfig(
        model=f"{'anthropic' if 'claude' in flags.model else 'openai'}/{flags.model}",
        api_base=flags.base_url,
        api_key="unused",
        max_parallel_requests=flags.concurrency,
        cache_enabled=True,
        cache_dir=flags.cache_dir,
    )
    grader = CriterionGrader(judge_model_config=config)

    async def grade(row: Row) -> list[tuple[str, str]]:
        rubric = Rubric.from_dict(requirements(row))
        result = await rubric.grade(to_grade=row["response"], grader=grader, query=row["prompt"])
        return [(r.error or r.final_verdict.value, r.final_reason) for r in result.report]

    return grade


def with_rubric(flags: argparse.Namespace) -> Grade:
    from openai import AsyncOpenAI
    from rubric import PerCriterionOutput, Rubric
    from rubric.autograders import PerCriterionGrader

    # Its README builds these two for each call, which would count against it.
    client = AsyncOpenAI(base_url=flags.base_url, api_key="unused")
    schema = {"name": "criterion_output", "schema": PerCriterionOutput.model_json_schema()}
    slots = asyncio.Semaphore(flags.concurrency)

    async def generate(system_prompt: str, user_prompt: str) -> PerCriterionOutput:
        async with slots:
            reply = await client.chat.completions.create(
                model=flags.model,
                messages=[
                    {"role": "system", "content": system_prompt},
                    {"role": "user", "content": user_prompt},
                ],
                response_format={"type": "json_schema", "json_schema": schema},
            )
        return PerCriterionOutput.model_validate_json(reply.choices[0].message.content)

    grader = PerCriterionGrader(generate_fn=generate)

    async def grade(row: Row) -> list[tuple[str, str]]:
        rubric = Rubric.from_dict(requirements(row))
        result = await rubric.grade(row["response"], autograder=grader, query=row["prompt"])
        return [(report.verdict, report.reason) for report in result.report]

    return grade


PEERS = {"autorubric": with_autorubric, "rubric": with_rubric}


async def run_peer(tasks: Path, flags: argparse.Namespace) -> None:
    grade = PEERS[flags.contender](flags)
    with tasks.open(encoding="utf-8") as lines, flags.output.open("w", encoding="utf-8") as output:

        async def work() -> None:
            for row in map(json.loads, lines):
                verdicts = [{"status": s.lower(), "reason": why} for s, why in await grade(row)]
                output.write(json.dumps({"id": row["id"], "verdicts": verdicts}) + "\n")

        await asyncio.gather(*(work() for _ in range(OPEN_TASKS)))


def run_ours(tasks: Path, flags: argparse.Namespace) -> None:
    from rubricjudge.cli.main import main

    names = ("output", "base-url", "cache-dir", "concurrency")
    options = [f"--{name}={getattr(flags, name.replace('-', '_'))}" for name in names]
    try:
        main(["grade", str(tasks), f"--model={flags.model}", *options])
    except SystemExit as ended:
        if ended.code:
            raise


def run(tasks: Path, flags: argparse.Namespace) -> float:
    flags.output.unlink(missing_ok=True)
    started = perf_counter()
    with redirect_stdout(sys.stderr):
        if flags.contender in PEERS:
            asyncio.run(run_peer(tasks, flags))
        else:
            run_ours(tasks, flags)
    return perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("contender", choices=[*PEERS, "rubricjudge"])
    parser.add_argument("tasks", type=Path)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--base-url", required=True)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--cache-dir", required=True)
    parser.add_argument("--concurrency", type=int, required=True)
    parser.add_argument("--warm-up", type=Path, help="tasks to grade first, to get imports done")
    flags = parser.parse_args()
    if flags.warm_up:
        run(flags.warm_up, flags)
    print(run(flags.tasks, flags))


if __name__ == "__main__":
    main()
