"""`rubricjudge calibrate`"""

import re
from collections.abc import Mapping
from enum import Enum
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from rubricjudge.audit.choices import validate_field, validate_focus
from rubricjudge.audit.sets.calibrate import audit_set, choose, default_split, load_set, names_of
from rubricjudge.audit.sets.kinds import by_kind
from rubricjudge.audit.sets.labelled import LabelledSet
from rubricjudge.audit.sets.manifest import NAMES, read_manifest
from rubricjudge.backends.budget import budget_of
from rubricjudge.cli.commands.audit import Focus, Html, finish_audit, write_page
from rubricjudge.cli.exits import Exit, explain_incomplete, leave, print_json, say
from rubricjudge.cli.flags.common import By, Encoding, FailUnder, Json
from rubricjudge.cli.flags.groups import with_flag_groups
from rubricjudge.cli.flags.judge import JudgeFlags
from rubricjudge.cli.results import run_fields, spending
from rubricjudge.formats.grades import save_grades
from rubricjudge.formats.labels import save_labels
from rubricjudge.judging.build import sharing
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade
from rubricjudge.reports.html.audit import audit_page
from rubricjudge.reports.saving import validate_destination
from rubricjudge.reports.terminal.audit import print_heading, print_kinds, print_sets
from rubricjudge.reports.terminal.progress import Progress
from rubricjudge.runs.grading import GradingRun
from rubricjudge.scoring.tally import summarize

_LABELS = "labels.jsonl"


class Split(str, Enum):
    dev = "dev"
    test = "test"
    all = "all"


@with_flag_groups
def calibrate(
    *,
    name: Annotated[
        str | None,
        Option("--set", metavar="NAME", help=f"{', '.join(NAMES)}, or a file or folder of yours."),
    ] = None,
    labels: Annotated[
        Path | None, Option(metavar="FILE", help="The labels for a tasks file of yours.")
    ] = None,
    models: Annotated[
        list[str] | None,
        Option("--model", metavar="M", help="A judge to run; repeat it. Default: as for grade."),
    ] = None,
    stored: Annotated[
        bool, Option("--stored", help="Audit only the set's stored judges, with no call.")
    ] = False,
    split: Annotated[
        Split | None, Option(help="Default: test; all with --stored or your own files.")
    ] = None,
    limit: Annotated[
        int | None, Option(min=1, metavar="N", help="About N pairs, sampled as whole tasks.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="Which sample --limit draws.")] = 0,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="DIR", help="Save the grades and labels for audit."),
    ] = None,
    listing: Annotated[
        bool, Option("--list", help="Show each set's size, licence and credit.")
    ] = False,
    encoding: Encoding = None,
    judging: JudgeFlags,
    by: By = None,
    focus: Focus = None,
    html: Html = None,
    fail_under: FailUnder = None,
    as_json: Json = False,
) -> None:
    """Run judges on a labelled set, and audit them beside its stored judges."""
    if listing:
        _list_sets(as_json)
        return
    if name is None:
        raise InputError(f"choose a set with --set: {', '.join(NAMES)}, or a file of yours")
    if stored and models:
        raise InputError("--stored runs no judge; drop it to see --model beside the stored ones")
    judges = [] if stored else [judging.config(model) for model in _each_once(models)]
    shared = sharing(budget_of(judging.options.max_cost))
    runs = [GradingRun(judge, resources=shared) for judge in judges]
    part = split.value if split else default_split(name, live=not stored)
    whole = load_set(name, labels=labels, encoding=encoding)
    chosen = choose(whole, not stored, part, limit, seed)
    live = dict(zip(names_of(judges, chosen), runs, strict=True))
    validate_field(by, chosen.tasks)
    validate_focus(focus or (), [*live, *chosen.stored])
    inputs = () if name in NAMES else (Path(name), labels)
    validate_destination(html, [".html"], inputs, "--html")
    files = _files(output, [*live, *chosen.stored], inputs) if output else {}

    judged = {judge: _graded(judge, run, chosen) for judge, run in live.items()}
    if output:
        _save(output, files, chosen, {**judged, **chosen.stored})
    codes = [explain_incomplete(summarize(judged[each]), live[each].state.stopped) for each in live]

    extra: dict[str, Any] = {
        "set": _described(chosen) | {"split": part, "limit": limit, "seed": seed},
        "runs": {judge: run_fields(run.state)["run"] for judge, run in live.items()},
    }
    if not as_json:
        print_heading(chosen, part)
    if chosen.minimal_pairs:
        extra["kinds"] = _kinds(whole, judged, shown=not as_json)
    found = audit_set(chosen, judged, by, focus or ())
    code = finish_audit(found, as_json=as_json, fail_under=fail_under, extra=extra)
    if html:
        write_page(html, audit_page(found, name, extra["set"]))
    if any(run.state.cache_miss for run in runs):
        leave(Exit.INCOMPLETE)
    # A gate already allows for other unknown verdicts, through their bounds.
    leave(max([code, *codes]) if fail_under is None else code)


def _described(chosen: LabelledSet) -> dict[str, Any]:
    facts = chosen.manifest.model_dump(
        include={"name", "credit", "licence", "labelled_by", "notes"}
    )
    return facts | {"tasks": len(chosen.tasks), "pairs": chosen.pairs}


def _each_once(models: list[str] | None) -> list[str | None]:
    return [*dict.fromkeys(models)] if models else [None]


def _list_sets(as_json: bool) -> None:
    manifests = [read_manifest(name) for name in NAMES]
    if as_json:
        print_json({"sets": [each.model_dump(exclude={"dev"}) for each in manifests]})
    else:
        print_sets(manifests)


def _graded(name: str, run: GradingRun, chosen: LabelledSet) -> list[Grade]:
    grades = {}
    run.prepare(list(chosen.tasks))
    with (
        run.grades(chosen.tasks) as finishing,
        Progress(run.total, run.state, f"tasks by {name}") as shown,
    ):
        for position, grade in finishing:
            grades[position] = grade
            shown.advance(errors=sum(verdict.status == "error" for verdict in grade.verdicts))
    say(spending(run.state), name)
    return [grades[position] for position in sorted(grades)]


def _kinds(whole: LabelledSet, judged: Mapping[str, list[Grade]], shown: bool) -> dict[str, Any]:
    names = sorted({task.metadata["kind"] for task in whole.tasks})
    tables = {judge: by_kind(grades, whole.labels, names) for judge, grades in judged.items()}
    if shown:
        print_kinds(tables)
    return {
        judge: {kind: figures.model_dump() for kind, figures in table.items()}
        for judge, table in tables.items()
    }


def _files(folder: Path, judges: list[str], inputs: tuple[Path | None, ...]) -> dict[str, Path]:
    """A grades file for each judge. A folder that won't do is refused before any call."""
    files: dict[str, Path] = {}
    for judge in judges:
        stem = re.sub(r"[^\w.-]+", "_", judge).strip("._")[-100:]
        while any(path.name.lower() == f"{stem}.grades.jsonl".lower() for path in files.values()):
            stem += "_"
        files[judge] = folder / f"{stem}.grades.jsonl"
    written = {path.resolve() for path in (folder, folder / _LABELS, *files.values())}
    for path in inputs:
        if path and path.resolve() in written:
            raise InputError(f"saving in {folder} would write over {path}; choose another folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"-o takes a folder, and {folder} can't be one: {error}") from None
    return files


def _save(
    folder: Path, files: Mapping[str, Path], chosen: LabelledSet, judged: Mapping[str, list[Grade]]
) -> None:
    save_labels(chosen.labels, folder / _LABELS)
    for judge, grades in judged.items():
        save_grades(grades, files[judge])
    say(f"To repeat this: rubricjudge audit {folder}/*.grades.jsonl --labels {folder / _LABELS}")
