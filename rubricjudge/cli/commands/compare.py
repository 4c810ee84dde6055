"""`rubricjudge compare`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rubricjudge.cli.exits import Exit, leave, print_json, say
from rubricjudge.cli.flags.common import GradesBy, Json, Metric
from rubricjudge.display.text import counted
from rubricjudge.model.errors import InputError
from rubricjudge.reports.saving import save_report, validate_destination
from rubricjudge.reports.terminal.comparison import print_comparison, print_conclusion
from rubricjudge.runs import comparison

_OUTCOMES = {
    "passed": ("passed", Exit.DONE),
    "regression": ("failed", Exit.BELOW_THRESHOLD),
    "cant_tell": ("unsettled", Exit.INCOMPLETE),
}


def compare(
    a: Annotated[Path, Argument(metavar="A", help="The baseline's grades.")],
    b: Annotated[Path, Argument(metavar="B", help="The candidate's grades, on the same tasks.")],
    *,
    by: GradesBy = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Also write .md, for a pull request."),
    ] = None,
    as_json: Json = False,
    fail_on_regression: Annotated[
        bool,
        Option(
            "--fail-on-regression",
            rich_help_panel="Gate",
            help="Exit 1 if B is clearly worse, and 3 if these runs can't tell.",
        ),
    ] = False,
    metric: Annotated[
        Metric | None,
        Option(
            rich_help_panel="Gate",
            help="The figure to gate on. Default: the headline one, or a score that fell.",
        ),
    ] = None,
    margin: Annotated[
        float | None,
        Option(metavar="X", rich_help_panel="Gate", help="A drop to tolerate, e.g. 0.02."),
    ] = None,
) -> None:
    """Is B really better than A? The paired difference, and what flipped."""
    if (metric or margin is not None) and not fail_on_regression:
        raise InputError("--metric and --margin are for --fail-on-regression; give that too")
    validate_destination(output, [".md"], [a, b])
    found = comparison.compare(
        a, b, by=by, metric=metric.value if metric else None, margin=margin or 0.0
    )
    if as_json:
        print_json(found.model_dump(mode="json"))
    else:
        print_comparison(found, str(a), str(b))
    for warning in found.warnings:
        say(warning, "warning")
    if not as_json:
        print_conclusion(found)
    if output:
        save_report(found, output, name=f"{a} (A) and {b} (B)")
        say(f"Wrote {output}.")
    if fail_on_regression and found.gate:
        label, code = _OUTCOMES[found.gate.outcome]
        say(found.gate.reason, label)
        leave(code)
    if found.errors:
        say(f"{counted(found.errors, 'verdict')} failed; rubricjudge score says why", "incomplete")
    leave(Exit.INCOMPLETE if found.errors else Exit.DONE)
