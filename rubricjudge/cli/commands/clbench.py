"""`rubricjudge clbench infer` and `eval`: the flags and defaults of CL-bench's two scripts."""

from collections.abc import Iterator
from dataclasses import replace
from enum import Enum
from itertools import islice
from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from rubricjudge.cli.commands.generate import CALL_OPTIONS, AnsweringModel, Generation, named
from rubricjudge.cli.commands.grade import say_own_wording
from rubricjudge.cli.exits import say
from rubricjudge.cli.flags import common
from rubricjudge.cli.flags.groups import OptionFlags, with_flag_groups
from rubricjudge.cli.results import ResultFlags, Results, finish_dry_run, spending
from rubricjudge.display.text import counted
from rubricjudge.formats.writing import encode_line
from rubricjudge.judging.config import JudgeConfig
from rubricjudge.judging.options import Options
from rubricjudge.reports.terminal.progress import Progress
from rubricjudge.runs import clbench
from rubricjudge.runs.generation import ResponseGenerator, to_answer
from rubricjudge.runs.grading import GradingRun
from rubricjudge.runs.output import Destination
from rubricjudge.runs.spool import Spool

app = Typer(help="Run CL-bench with its own flags and files.", no_args_is_help=True)

_MODEL = "gpt-5.1"
_ATTEMPTS = 3


class Edition(str, Enum):
    clbench = "clbench"
    life = "clbench-life"


Source = Annotated[Path, Option("--input", metavar="FILE", help="CL-bench's rows, as JSONL.")]
# Error messages name `grade`'s flags, so those are accepted too, here and below.
Workers = Annotated[
    int, Option("--workers", "--concurrency", min=1, metavar="N", help="Requests in flight.")
]


@app.command()
@with_flag_groups
def infer(
    *,
    model: AnsweringModel = _MODEL,
    source: Source = Path("CL-bench.jsonl"),
    output: Annotated[
        Path | None, Option(metavar="FILE", help="Default: outputs/MODEL.jsonl.")
    ] = None,
    encoding: common.Encoding = None,
    base_url: common.BaseUrl = None,
    api_key: common.ApiKey = None,
    workers: Workers = 1,
    max_samples: Annotated[
        int | None, Option(min=0, metavar="N", help="Only the first N tasks.")
    ] = None,
    retry_delay: Annotated[
        int, Option(min=0, metavar="S", help="Longest wait before the first retry.")
    ] = 3,
    options: Annotated[Options, OptionFlags("params", *CALL_OPTIONS)],
    cache: common.CacheFlags,
    verbose: common.Verbose = False,
    as_json: common.Json = False,
) -> None:
    """Get a model's answers, as infer.py does. To resume, run the same command again."""
    file = Destination(output or clbench.default_infer_output(model), [source])
    if max_samples and file.had_earlier:
        clbench.validate_not_shorter(file.wanted, max_samples)
    config = JudgeConfig(named(model), base_url, api_key, concurrency=workers, options=options)
    endpoint = replace(config.resolved().endpoint(), retries=_ATTEMPTS - 1, retry_delay=retry_delay)
    generator = ResponseGenerator(endpoint, cache.choice, options.max_cost)
    read = clbench.read_rows(source, answered=False, encoding=encoding)
    given = Spool(islice(read, max_samples or None), [source])
    run = Generation(to_answer(task for _, task in given), file)
    rows = clbench.Rewriter(given)
    run.answer(generator, rows.tasks(), rows.inferred)
    run.finish(as_json)


@app.command("eval")
@with_flag_groups
def evaluate(
    *,
    source: Source,
    output: Annotated[
        Path | None, Option(metavar="FILE", help="Default: outputs/INPUT_graded.jsonl.")
    ] = None,
    judge_model: Annotated[
        str, Option("--judge-model", "--model", metavar="M", help="Any model that `grade` takes.")
    ] = _MODEL,
    preset: Annotated[
        Edition, Option(help="Sets the reasoning effort: low, or high for Life.")
    ] = Edition.clbench,
    reasoning_effort: common.ReasoningEffort = None,
    encoding: common.Encoding = None,
    base_url: common.BaseUrl = None,
    api_key: common.ApiKey = None,
    workers: Workers = 1,
    max_retries: Annotated[
        int, Option(min=1, metavar="N", help="Attempts at a request, the first included.")
    ] = _ATTEMPTS,
    options: Annotated[Options, OptionFlags("judge_prompt", *CALL_OPTIONS)],
    cache: common.CacheFlags,
    verbose: common.Verbose = False,
    batch: common.Batch = False,
    dry: common.DryRunFlags,
    as_json: common.Json = False,
) -> None:
    """Write the leaderboard's file, as eval.py does, once every task is settled."""
    inputs = [source, options.judge_prompt]
    file = Destination(output or clbench.default_eval_output(source), inputs)
    config = JudgeConfig(
        named(judge_model),
        base_url,
        api_key,
        reasoning_effort,
        concurrency=workers,
        cache=cache.choice,
        preset=preset.value,
        options=options,
    ).with_options(retries=max_retries - 1)
    run = GradingRun(config, batch=batch, say=say)
    results, unsettled = Results(ResultFlags(as_json=as_json)), 0
    given = Spool(clbench.read_rows(source, answered=True, encoding=encoding), [source])
    if dry.dry_run:
        finish_dry_run(run.estimate((task for _, task in given), dry.show_request), as_json)
    run.prepare(Spool(task for _, task in given))
    if not options.judge_prompt:
        say_own_wording("clbench")

    rows = clbench.Rewriter(given)
    with (
        file.writing(lambda: unsettled > 0) as write,
        run.grades(rows.tasks()) as finishing,
        Progress(run.total, run.state) as shown,
    ):
        for position, grade in finishing:
            write(position, encode_line(rows.graded(grade)))
            results.add(position, grade)
            unsettled += not clbench.is_settled(grade)
            shown.advance(errors=sum(verdict.status == "error" for verdict in grade.verdicts))
    meaning = "The pass rate is CL-bench's solving rate."
    results.finish(run.state, meaning, spending(run.state), *_where(file, unsettled))


def _where(file: Destination, unsettled: int) -> Iterator[str]:
    if not unsettled:
        yield f"The leaderboard's file is {file.path}."
        return
    yield (
        f"With {counted(unsettled, 'task')} unsettled there is no file for the leaderboard; "
        f"what was judged is in {file.path}."
    )
    if file.had_earlier:
        yield f"{file.wanted} is stale: it is from an earlier run, so don't submit it as this one."
