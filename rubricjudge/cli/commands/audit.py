"""`rubricjudge audit`"""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from rich.text import Text
from typer import Argument, Option

from rubricjudge.audit import agreement
from rubricjudge.audit.alignment.folds import FEWEST_PAIRS
from rubricjudge.audit.report import Audit
from rubricjudge.audit.results import JudgeAudit
from rubricjudge.audit.swap.report import SwapAudit, blocks
from rubricjudge.audit.tables.whole import TITLES
from rubricjudge.audit.trust import named
from rubricjudge.audit.whole_tasks import WholeTaskJudge
from rubricjudge.audit.wording import listed
from rubricjudge.cli import tuning
from rubricjudge.cli.exits import Exit, gate, leave, print_json, say
from rubricjudge.cli.flags.common import By, Encoding, FailUnder, Json, LabelsMap, parse_map
from rubricjudge.display.text import counted, plain
from rubricjudge.formats.labels import load_labels
from rubricjudge.formats.writing import replacing
from rubricjudge.model.errors import InputError
from rubricjudge.reports.html.audit import audit_page
from rubricjudge.reports.html.swap import swap_page
from rubricjudge.reports.saving import validate_destination
from rubricjudge.reports.terminal.audit import print_audit, print_blocks
from rubricjudge.reports.terminal.layout import console
from rubricjudge.runs.output import validate_not_an_input

Html = Annotated[Path | None, Option(metavar="FILE", help="Also write the audit as a page.")]
Focus = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="A judge to detail, conclude on and gate; repeat it."),
]


def audit(
    judged: Annotated[
        list[Path],
        Argument(
            metavar="JUDGED...",
            help="Grades files, CL-bench's graded files, or tables like the labels.",
        ),
    ],
    labels: Annotated[
        Path | None,
        Option(metavar="FILE", help="A table of task_id, criterion and label, or of thumbs."),
    ] = None,
    columns: LabelsMap = None,
    encoding: Encoding = None,
    fit: Annotated[
        Path | None,
        Option(metavar="FILE", help="Fit the judge to the labels, and write this judge file."),
    ] = None,
    cascade: Annotated[
        Path | None,
        Option(metavar="FILE", help="Make a cascade of two judges, and write this judge file."),
    ] = None,
    max_disagreement: Annotated[
        float | None,
        Option(
            metavar="X", help="Of the verdicts that a cascade's first judge keeps. Default: 0.1."
        ),
    ] = None,
    by: By = None,
    focus: Focus = None,
    html: Html = None,
    fail_under: FailUnder = None,
    as_json: Json = False,
) -> None:
    """Measure how well judges agree with people or, without --labels, with the first judge.

    --fail-under gates on macro-F1.
    """
    validate_destination(html, [".html"], [*judged, labels, fit, cascade], "--html")
    if labels is None:
        _validate_unused(
            fit=fit,
            cascade=cascade,
            max_disagreement=max_disagreement,
            fail_under=fail_under,
            map=columns or None,
        )
        swapped = agreement.audit(judged, encoding=encoding, by=by, focus=focus or ())
        _finish_swap(swapped, html, as_json=as_json)
        return
    given = load_labels(labels, columns=parse_map(columns), encoding=encoding)
    if (fit and cascade) or (max_disagreement is not None and not cascade):
        raise InputError("give --fit, or --cascade with its --max-disagreement, but not both")
    if judge_file := fit or cascade:
        if by is not None or focus:
            raise InputError("--by and --focus don't go with --fit or --cascade; audit without")
        for source in (*judged, labels):
            validate_not_an_input(judge_file, source)
    if fit:
        found, extra, lines = tuning.fit(judged, given, fit)
    elif cascade:
        level = 0.1 if max_disagreement is None else max_disagreement
        found, extra, lines = tuning.cascade(judged, given, cascade, level)
    else:
        found = agreement.audit(judged, given, encoding=encoding, by=by, focus=focus or ())
        extra = {}
        lines = [] if as_json else [*_page_hint(found, html), _next_step(found, labels)]
    code = finish_audit(found, as_json=as_json, fail_under=fail_under, extra=extra)
    if html:
        write_page(html, audit_page(found, f"against {labels.name}"))
    for line in lines:
        console(stderr=as_json).print(Text(plain(line)), soft_wrap=True)
    leave(code)


def _page_hint(audit: Audit, html: Path | None) -> list[str]:
    hint = "To read each disagreement beside its response, add  --html audit.html"
    return [hint] if audit.tasks and not html else []


def _next_step(audit: Audit, labels: Path) -> str:
    trusts = {judge.trust for judge in _in_focus(audit)}
    if audit.hard_pairs:
        return "To label a random sample:  rubricjudge label GRADES --pick random"
    if "yes" in trusts:
        return "To gate on a trusted judge:  rubricjudge grade TASKS --fail-under X"
    if audit.humans.pairs < FEWEST_PAIRS or trusts == {"too_little_evidence"}:
        return "To label more criteria:  rubricjudge label GRADES -n N"
    file = shlex.quote(str(labels))
    return f"To learn from these labels:  rubricjudge align TASKS --labels {file} -o judge.json"


def _in_focus(audit: Audit) -> list[JudgeAudit]:
    return [judge for judge in audit.judges if not audit.focus or judge.name in audit.focus]


def _validate_unused(**flags: object) -> None:
    """`flags` are those that mean nothing without labels, by name."""
    for name, value in flags.items():
        if value is not None:
            flag = name.replace("_", "-")
            raise InputError(f"--{flag} needs labels; add --labels FILE, or remove it")


def _finish_swap(audit: SwapAudit, html: Path | None, *, as_json: bool) -> None:
    if html:  # first, since the conclusion ends on the next step
        write_page(html, swap_page(audit))
    if as_json:
        print_json(audit.model_dump(mode="json"))
    else:
        print_blocks(blocks(audit), audit.conclusion)
    for warning in audit.warnings:
        say(warning, "warning")


def write_page(html: Path, page: bytes) -> None:
    with replacing(html) as file:
        file.write(page)
    say(f"Wrote {html}.")


def finish_audit(
    audit: Audit,
    *,
    as_json: bool,
    fail_under: float | None,
    extra: dict[str, Any] | None = None,
) -> Exit:
    """Print, and gate the judges in focus, or else all. `extra` joins the JSON."""
    if as_json:
        print_json(audit.model_dump(mode="json") | (extra or {}))
    else:
        print_audit(audit)
    for warning in audit.warnings:
        say(warning, "warning")
    if fail_under is None:
        return Exit.DONE
    if audit.hard_pairs:
        say("labels on hard pairs can't pass or fail a gate; label a random sample", "unsettled")
        return Exit.INCOMPLETE
    judges = _in_focus(audit)
    if audit.whole_tasks and not audit.humans.pairs:
        names = {judge.name for judge in judges}
        codes = {_gate_whole(x, fail_under) for x in audit.whole_tasks.judges if x.name in names}
    else:
        codes = {_gate(judge, fail_under) for judge in judges}
    # One sure failure settles it, whatever is unknown of the others.
    return Exit.BELOW_THRESHOLD if Exit.BELOW_THRESHOLD in codes else max(codes)


def _gate(judge: JudgeAudit, threshold: float) -> Exit:
    name = f"macro-F1 of {judge.name}"
    if judge.macro_f1_bounds is None:
        say(f"the {name} is undefined: {judge.undefined['macro_f1']}", "unsettled")
        return Exit.INCOMPLETE
    code = gate(name, judge.macro_f1_bounds, threshold)
    if code == Exit.DONE:
        for hidden in _hidden_by_macro_f1(judge, threshold):
            say(f"the {name} reaches {threshold:g}, but {hidden}", "warning")
    return code


def _gate_whole(judge: WholeTaskJudge, threshold: float) -> Exit:
    name = f"{TITLES[judge.gated]} of {judge.name} on whole tasks"
    if judge.bounds is None:
        say(f"the {name} says nothing, as all the labels are the same", "unsettled")
        return Exit.INCOMPLETE
    return gate(name, judge.bounds, threshold)


def _hidden_by_macro_f1(judge: JudgeAudit, threshold: float) -> Iterator[str]:
    if judge.ties and judge.pairwise_f1 is not None and judge.pairwise_f1 < threshold:
        yield (
            f"it leaves out {counted(judge.ties, 'tie')} among raters; against each single label "
            f"it is {judge.pairwise_f1:.3f}"
        )
    if failed := [named(each) for each in judge.concerns if each.standing == "fails"]:
        yield f"the judge fails on {listed(failed)}"
