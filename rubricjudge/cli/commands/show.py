"""`rubricjudge show`"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from rubricjudge.cli.exits import Exit, leave, print_json, say
from rubricjudge.cli.flags.common import CacheDir, Json
from rubricjudge.display.text import counted
from rubricjudge.formats.grades import iter_grades_file
from rubricjudge.reports.terminal.layout import print_as_is
from rubricjudge.runs.show import grades as behind


def show(
    grades: Annotated[Path, Argument(metavar="GRADES", help="A grades file; - is stdin.")],
    task: Annotated[str, Argument(metavar="TASK", help="A task's id, or ID#SAMPLE.")],
    criterion: Annotated[
        str | None,
        Argument(metavar="CRITERION", help="A criterion's id or text. Default: all of them."),
    ] = None,
    cache_dir: CacheDir = None,
    as_json: Json = False,
) -> None:
    """Print the requests and raw replies behind a grade, from the cache and with no call."""
    chosen = behind.grades_of(task, iter_grades_file(grades))
    shown = [behind.show(grade, criterion, cache=cache_dir or True) for grade in chosen]
    if as_json:
        print_json({"grades": [each.model_dump() for each in shown]})
    else:
        print_as_is("\n\n".join(map(str, shown)))
    if len(shown) > 1:
        names = {each.task for each in shown}
        one = f"; {shown[0].task} names one" if len(names) == len(shown) else ""
        say(f"{len(shown):,} grades have this id, and are shown in the file's order{one}.")
    if lacking := sum(verdict.is_missing for each in shown for verdict in each.verdicts):
        say(f"the calls behind {counted(lacking, 'verdict')} can't be shown", "incomplete")
    leave(Exit.INCOMPLETE if lacking else Exit.DONE)
