"""The `rubricjudge` command."""

import atexit
import gc
import os
import sys
from collections.abc import Iterable
from importlib import import_module
from typing import Annotated

from typer import Option, Typer

from rubricjudge.cli.exits import Exit, leave, logging_to_stderr, say
from rubricjudge.cli.flags.common import Verbose
from rubricjudge.cli.parsing import command_class
from rubricjudge.cli.pipes import outlive_readers
from rubricjudge.model.errors import InputError
from rubricjudge.model.run import RunStopped

# Each is a module in `commands/`, with a function of its name, or an `app` of subcommands.
COMMANDS = (
    "init",
    "rubric",
    "grade",
    "show",
    "score",
    "report",
    "compare",
    "rank",
    "generate",
    "audit",
    "label",
    "align",
    "calibrate",
    "ladder",
    "cache",
    "clbench",
    "world",
)


def build_app(names: Iterable[str] = COMMANDS) -> Typer:
    app = Typer(
        help="Judge LLM output against rubrics.",
        epilog="Exit codes: 0 done, 1 a gate failed, 2 bad input, 3 incomplete.",
        no_args_is_help=True,
        add_completion=False,
        # Typer's tracebacks can show local variables, and one of those is the API key.
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_options)
    for name in names:
        module = import_module(f"rubricjudge.cli.commands.{name}")
        if hasattr(module, "app"):
            for command in module.app.registered_commands:
                command.cls = command_class(name, command.name or command.callback.__name__)
            app.add_typer(module.app, name=name)
        else:
            app.command(cls=command_class(name))(getattr(module, name))
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"rubricjudge {version('rubricjudge')}")
        leave(Exit.DONE)


def _options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
    verbose: Verbose = False,
) -> None: ...


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:
        arguments = sys.argv[1:]
        _tune_process()
    # Only the command that was named is imported.
    named = [name for name in COMMANDS if arguments[:1] == [name]]
    try:
        with logging_to_stderr():
            build_app(named or COMMANDS)(arguments, prog_name="rubricjudge")
    except SystemExit as ended:
        if ended.code == Exit.INTERRUPTED:  # Typer's answer to Ctrl-C
            say("Interrupted. The same command asks only for what is not in the cache.")
        raise
    except InputError as error:
        say(str(error), "error")
        leave(Exit.BAD_INPUT)
    except RunStopped as stop:
        say(f"the run stopped: {stop}", "error")
        leave(Exit.INCOMPLETE)
    except OSError as error:
        say(f"{error}. Mend that and run the same command again; the cache is kept.", "error")
        leave(Exit.INCOMPLETE)


def _tune_process() -> None:
    """Settings that a library mustn't touch, but a command that owns its process may."""
    outlive_readers()
    # Much of a short run goes on the garbage collector scanning imported modules, also at exit.
    gc.freeze()
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    # Our matrices are small, and numpy's spare threads only spin.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
