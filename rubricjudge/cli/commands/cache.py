"""`rubricjudge cache`"""

import re
from dataclasses import asdict
from datetime import date
from pathlib import Path
from shlex import quote
from typing import Annotated, Any

from pydantic import BaseModel
from rich.filesize import decimal
from rich.table import Column, Table
from rich.text import Text
from typer import Argument, Context, Option, Typer

from rubricjudge.backends import cache
from rubricjudge.cli.exits import Exit, leave, print_json, say
from rubricjudge.cli.flags.common import CacheDir, Json
from rubricjudge.display.text import counted, plain
from rubricjudge.model.errors import InputError
from rubricjudge.reports.terminal.layout import console, print_as_is

_SECONDS = {"m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}

app = Typer(
    help="Show, export, merge, prune or clear the stored answers.", invoke_without_command=True
)


@app.callback()
def _show_by_default(context: Context, cache_dir: CacheDir = None, as_json: Json = False) -> None:
    context.obj = cache_dir
    if context.invoked_subcommand is None:
        # As a command of its own, so that it takes the project's settings.
        group: Any = context.command
        command = group.commands["show"]
        with command.make_context("show", ["--json"] * as_json, parent=context) as inner:
            command.invoke(inner)


@app.command()
def show(context: Context, cache_dir: CacheDir = None, as_json: Json = False) -> None:
    """Where the cache is, its size, and its entries by model."""
    folder = _folder(context, cache_dir)
    models = cache.Cache(folder).by_model() if cache.exists(folder) else []
    entries, size = sum(held.entries for held in models), cache.size(folder)
    if as_json:
        rows = [asdict(held) for held in models]
        print_json({"folder": str(folder), "entries": entries, "bytes": size, "models": rows})
        return
    out = console()
    out.print(Text(plain(f"{folder}: {entries:,} stored, {decimal(size)}")), soft_wrap=True)
    table = Table("model", Column("entries", justify="right"), "oldest", "newest", box=None)
    for held in models:
        days = (str(date.fromtimestamp(time)) for time in (held.oldest, held.newest))
        table.add_row(Text(plain(held.model)), f"{held.entries:,}", *days)
    if models:
        out.print(table)


@app.command()
def export(
    context: Context,
    file: Annotated[Path, Argument(metavar="FILE", help="The JSON Lines file to write.")],
    grades: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Only the verdicts behind these grades. Repeatable."),
    ] = None,
    model: Annotated[
        str | None, Option(metavar="M", help="Only this model's answers, as `cache` lists it.")
    ] = None,
    cache_dir: CacheDir = None,
    as_json: Json = False,
) -> None:
    """Write the stored answers to a text file, to commit or to share."""
    from rubricjudge.runs.caches.export import export_cache

    done = export_cache(file, grades=grades or (), model=model, cache=_folder(context, cache_dir))
    _report(done, as_json)
    if done.missing:
        cure = (
            "if those are errors, grade again; if not, name the run's cache with --cache-dir, "
            "or first `cache merge` the grades"
        )
        say(f"a replay would miss {counted(done.missing, 'verdict')}; {cure}", "incomplete")
        leave(Exit.INCOMPLETE)
    say(f"Next, on the other machine:  rubricjudge cache merge {quote(str(file))}")


@app.command()
def merge(
    context: Context,
    sources: Annotated[
        list[Path],
        Argument(metavar="SOURCE...", help="Exports, grades files, or other caches' folders."),
    ],
    cache_dir: CacheDir = None,
    as_json: Json = False,
) -> None:
    """Add answers to the cache. None that it already holds is replaced."""
    from rubricjudge.runs.caches.merge import merge_cache

    _report(merge_cache(sources, cache=_folder(context, cache_dir)), as_json)
    say("Next, with the same judge:  rubricjudge grade TASKS --offline")


@app.command()
def prune(
    context: Context,
    older_than: Annotated[
        str | None, Option(metavar="AGE", help="Such as 30d; or m, h, w. A bare number is days.")
    ] = None,
    model: Annotated[str | None, Option(metavar="M", help="As `cache` lists it.")] = None,
    cache_dir: CacheDir = None,
) -> None:
    """Remove the entries that match every filter."""
    if older_than is None and model is None:
        raise InputError("give --older-than or --model; `cache clear` removes everything")
    age = None if older_than is None else _seconds(older_than)
    folder = _folder(context, cache_dir)
    removed = cache.Cache(folder).prune(older_than=age, model=model) if cache.exists(folder) else 0
    hint = " `rubricjudge cache` lists its models." if model and not removed else ""
    say(f"Removed {counted(removed, 'entry', 'entries')} from {folder}.{hint}")


@app.command()
def clear(context: Context, cache_dir: CacheDir = None) -> None:
    """Remove every entry. They will be paid for again when next needed."""
    folder = _folder(context, cache_dir)
    cache.clear(folder)
    say(f"Cleared {folder}.")


def _report(done: BaseModel, as_json: bool) -> None:
    if as_json:
        print_json(done.model_dump())
    else:
        print_as_is(plain(str(done)))


def _folder(context: Context, cache_dir: Path | None) -> Path:
    return (cache_dir or context.obj or cache.default_folder()).expanduser()


def _seconds(age: str) -> float:
    typed = re.fullmatch(r"(\d+(?:\.\d+)?) ?([mhdw]?)", age.strip())
    if typed is None:
        raise InputError(f"--older-than takes an age such as 30d, 12h or 2w, not {age!r}")
    return float(typed[1]) * _SECONDS[typed[2] or "d"]
