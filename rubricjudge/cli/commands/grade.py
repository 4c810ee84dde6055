"""`rubricjudge grade`"""

import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import nullcontext, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rubricjudge.cli.exits import say
from rubricjudge.cli.flags.common import Batch, DryRunFlags, Model
from rubricjudge.cli.flags.groups import with_flag_groups
from rubricjudge.cli.flags.judge import JudgeFlags
from rubricjudge.cli.flags.sample import SampleFlags
from rubricjudge.cli.flags.tasks import TaskFlags
from rubricjudge.cli.pipes import stdout_has_reader
from rubricjudge.cli.results import ResultFlags, Results, finish_dry_run, spending
from rubricjudge.formats.export import validate_grades_name
from rubricjudge.formats.grades import encode_grade
from rubricjudge.formats.readers.text import STDIN, arrives_live
from rubricjudge.model.errors import InputError
from rubricjudge.model.task import Task
from rubricjudge.reports.terminal.progress import Progress
from rubricjudge.runs.grading import GradingRun
from rubricjudge.runs.output import Destination, Write, to_stdout
from rubricjudge.runs.sampling import validate_loses_no_grade
from rubricjudge.runs.spool import Spool


def say_own_wording(preset: str) -> None:
    reads_official = preset in ("clbench", "healthbench")
    say(
        "The protocol is the benchmark's, but the prompt is rubricjudge's own wording, so figures "
        "may differ from published ones."
        + (" --judge-prompt FILE takes the official prompt." if reads_official else ""),
        "note",
    )


@with_flag_groups
def grade(
    tasks: Annotated[
        Path,
        Argument(
            metavar="TASKS",
            help="Responses and rubrics, in any format; - is stdin.",
        ),
    ],
    *,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="GRADES", help="Write the grades here; - is stdout."),
    ] = None,
    source: TaskFlags,
    trial: SampleFlags,
    model: Model = None,
    ray: Annotated[
        str | None,
        Option(
            metavar="ADDRESS",
            rich_help_panel="Calls",
            help="Run on a Ray cluster: auto, HOST:PORT, or local to start one.",
        ),
    ] = None,
    judging: JudgeFlags,
    batch: Batch = False,
    dry: DryRunFlags,
    wanted: ResultFlags,
) -> None:
    """Judge responses against their rubrics. To resume, run the same command again."""
    validate_grades_name(output or STDIN)
    trial.validate_no_gate(wanted.fail_under)
    streaming = output is None and str(tasks) == STDIN
    piped = streaming or str(output) == STDIN
    inputs = (
        tasks,
        source.rubric,
        source.responses,
        judging.options.judge_prompt,
        judging.judge_file,
    )
    file = Destination(output, inputs) if output and not piped else None
    config, results = judging.config(model), Results(wanted)
    options = config.resolved().options

    read = partial(source.read, tasks, options)
    run = GradingRun(config, batch=batch, ray=ray, say=say)
    sample = trial.draw(read, options, inputs)
    if sample and file and file.had_earlier and not (sample.is_whole or dry.dry_run):
        validate_loses_no_grade(file.wanted, {task.name for task in sample.tasks})

    def chosen(*, live: bool = False) -> Iterator[Task]:
        return results.validated(sample.tasks if sample else read(live=live), options.scoring)

    if dry.dry_run:
        finish_dry_run(run.estimate(chosen(), dry.show_request), wanted.as_json, sample)

    feed = None
    if streaming and not (batch or sample) and arrives_live(tasks):
        if ray is not None:
            raise InputError("--ray needs the whole input before it starts; give it a file")
        feed = run.feed(chosen(live=True))
    else:
        run.prepare(Spool(chosen(), inputs))
    if judging.preset and judging.options.verdict_only:
        say(
            "Only the scoring and what is shown of a task are the benchmark's. A verdict-only "
            "judge is asked in another way, so figures may differ from published ones.",
            "note",
        )
    elif judging.preset and not judging.options.judge_prompt:
        say_own_wording(judging.preset)

    def is_wanted() -> bool:
        return bool(wanted.fail_under) or stdout_has_reader()

    printing = to_stdout(in_order=bool(sample) or not streaming) if piped else nullcontext()
    writing = file.writing(lambda: file.spares_earlier(run.state)) if file else printing
    with writing as write:
        _grade_all(run, feed.tasks(run.state, is_wanted) if feed else None, write, results)
    if feed and feed.error:
        raise feed.error
    with redirect_stdout(sys.stderr) if piped else nullcontext():
        results.finish(
            run.state,
            spending(run.state),
            *_where(file),
            whole=not feed or feed.has_ended,
            sample=sample,
            written=file.path if file else None,
        )


def _grade_all(
    run: GradingRun,
    arriving: Iterable[Task | Future[None]] | None,
    write: Write | None,
    results: Results,
) -> None:
    with run.grades(arriving) as finishing, Progress(run.total, run.state) as shown:
        for position, graded in finishing:
            if write:
                write(position, encode_grade(graded))
            results.add(position, graded)
            shown.advance(errors=sum(verdict.status == "error" for verdict in graded.verdicts))


def _where(file: Destination | None) -> list[str]:
    if file is None:
        return []
    kept = "" if file.path == file.wanted else f"; the earlier {file.wanted} is as it was"
    return [f"Grades are in {file.path}{kept}."]
