"""`rubricjudge generate`"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from shlex import join
from typing import Annotated, NoReturn

from typer import Argument, Context, Option

from rubricjudge.cli.exits import Exit, leave, print_json, say
from rubricjudge.cli.flags import common
from rubricjudge.cli.flags.groups import OptionFlags, with_flag_groups
from rubricjudge.cli.flags.settings import unset_for_output
from rubricjudge.cli.results import run_fields, spending
from rubricjudge.display.text import counted
from rubricjudge.formats.saving import task_row
from rubricjudge.formats.tasks import iter_tasks
from rubricjudge.formats.writing import encode_line
from rubricjudge.judging.config import JudgeConfig
from rubricjudge.judging.options import Options
from rubricjudge.model.base import brief
from rubricjudge.model.errors import InputError
from rubricjudge.model.run import RunState
from rubricjudge.model.task import Task
from rubricjudge.model.verdict import Fault
from rubricjudge.reports.terminal.progress import Progress
from rubricjudge.runs.generation import ResponseGenerator, to_answer
from rubricjudge.runs.output import Destination, Write, to_stdout
from rubricjudge.runs.spool import Spool

_MODEL_HELP = "The model that answers: a litellm model, or a name that --base-url knows."
AnsweringModel = Annotated[str, Option("--model", metavar="M", help=_MODEL_HELP)]
CALL_OPTIONS = (
    *("timeout", "requests_per_minute", "tokens_per_minute"),
    *("max_cost", "price", "offline"),
)


@with_flag_groups
def generate(
    context: Context,
    tasks: Annotated[Path, Argument(metavar="TASKS", help="Prompts and rubrics, in any format.")],
    *,
    model: AnsweringModel,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Default: standard output.")
    ] = None,
    rubric: Annotated[Path | None, Option(metavar="FILE", help="One rubric for every row.")] = None,
    columns: common.Map = None,
    encoding: common.Encoding = None,
    samples: Annotated[int | None, Option(min=1, metavar="N", help="Responses a task.")] = None,
    base_url: common.BaseUrl = None,
    api_key: common.ApiKey = None,
    reasoning_effort: common.ReasoningEffort = None,
    concurrency: common.Concurrency = None,
    options: Annotated[Options, OptionFlags("backend", "params", "retries", *CALL_OPTIONS)],
    cache: common.CacheFlags,
    verbose: common.Verbose = False,
    as_json: common.Json = False,
) -> None:
    """Get a model's responses, ready for `grade`. To resume, run the same command again."""
    if as_json and output is None:
        raise InputError("--json and the responses can't share standard output; add -o FILE")
    file = Destination(output, (tasks, rubric)) if output else None
    config = JudgeConfig(
        model=named(model),
        base_url=base_url,
        api_key=api_key,
        reasoning_effort=reasoning_effort,
        concurrency=concurrency or JudgeConfig.concurrency,
        options=options,
    )
    generator = ResponseGenerator(config.resolved().endpoint(), cache.choice, options.max_cost)
    mapped = common.parse_map(columns)
    found = iter_tasks(
        tasks, rubric=rubric, columns=mapped, need_responses=False, encoding=encoding, say=say
    )
    asked = Spool(to_answer(found, samples), (tasks, rubric))
    if any(task.metadata.get("model", model) != model for task in asked):
        say(f"the input's metadata names another model, which becomes {brief(model)}", "note")
    run = Generation(asked, file)
    run.answer(generator, asked, task_row)
    run.finish(as_json, unset_for_output(context))


def named(model: str) -> str:
    """An unset shell variable must not fall through to the judge's default model."""
    if not model.strip():
        raise InputError("the model's name is empty; give one")
    return model


class Generation:
    """One command's responses. Making it reads all the tasks, so checks them before any call."""

    def __init__(self, tasks: Iterable[Task], file: Destination | None) -> None:
        has_response = Counter(task.response is not None for task in tasks)
        if has_response[True]:
            say(f"the input's {counted(has_response[True], 'response')} won't be used", "note")
        self._total = has_response.total()
        self._file = file
        self._run_state = RunState()
        self._failures: Counter[str] = Counter()
        self._examples: dict[str, Fault] = {}

    def answer(
        self, generator: ResponseGenerator, tasks: Iterable[Task], as_row: Callable[[Task], object]
    ) -> None:
        with self._writing() as write, Progress(self._total, self._run_state, "responses") as shown:
            for position, generated in generator.answer_all(tasks, self._run_state):
                write(position, encode_line(as_row(generated.task)))
                if fault := generated.fault:
                    self._failures[fault.kind] += 1
                    self._examples.setdefault(fault.kind, fault)
                shown.advance(errors=int(fault is not None))

    def finish(self, as_json: bool, next_flags: Sequence[str] = ()) -> NoReturn:
        file, failed = self._file, self._failures.total()
        counts = {"responses": self._total - failed, "failed": failed}
        if as_json:
            print_json({**counts, "output": file and str(file.path), **run_fields(self._run_state)})
        where = f", in {file.path}" if file else ""
        say(f"{counts['responses']:,} of {counted(self._total, 'response')}{where}.")
        if file and file.path != file.wanted:
            say(f"The earlier {file.wanted} is as it was.")
        say(spending(self._run_state))
        code = self._explain_incomplete()
        if file and code == Exit.DONE:
            say(f"To grade them:  rubricjudge grade {join([str(file.path), *next_flags])}")
        leave(code)

    def _writing(self) -> AbstractContextManager[Write]:
        if file := self._file:
            return file.writing(lambda: file.spares_earlier(self._run_state))
        return to_stdout(in_order=True)

    def _explain_incomplete(self) -> Exit:
        if stopped := self._run_state.stopped:
            say(f"the run stopped: {stopped.message}", "error")
            say("Once that is mended, the same command asks only for what is missing.")
            return Exit.INCOMPLETE
        for kind, count in self._failures.items():
            fault = self._examples[kind]
            cure = "a re-run asks again" if fault.retryable else "a re-run alone won't cure this"
            say(f"{counted(count, 'response')} failed ({cure}): {fault.message}", "incomplete")
        return Exit.INCOMPLETE if self._failures else Exit.DONE
