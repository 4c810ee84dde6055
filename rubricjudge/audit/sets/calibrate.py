"""Run judges on a labelled set, and audit them beside the judges stored with it."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from rubricjudge.audit.choices import focus_names, validate_field, validate_focus
from rubricjudge.audit.labels.matching import read_judges
from rubricjudge.audit.report import Audit
from rubricjudge.audit.sets import healthbench, kqa, mrbench, own, probes, realsumm, summhay, ttcw
from rubricjudge.audit.sets.download import fetch
from rubricjudge.audit.sets.labelled import LabelledSet
from rubricjudge.audit.sets.manifest import NAMES, read_manifest
from rubricjudge.audit.withheld import without_examples
from rubricjudge.judging.build import build_grader
from rubricjudge.judging.config import JudgeConfig
from rubricjudge.judging.judge import Judge
from rubricjudge.model.base import brief, suggestion
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade

_READERS = {
    "summhay": summhay.read,
    "realsumm": realsumm.read,
    "ttcw": ttcw.read,
    "mrbench": mrbench.read,
    "kqa": kqa.read,
    "healthbench": healthbench.read,
    "probes": probes.read,
}


def load_set(
    name_or_path: str | Path,
    *,
    split: str = "all",
    limit: int | None = None,
    seed: int = 0,
    labels: str | Path | None = None,
    encoding: str | None = None,
) -> LabelledSet:
    """Load a labelled set: one of ours by name, downloaded on first use, or your own files.

    Args:
        name_or_path: A set's name; or a tasks file, a folder that holds `tasks.*` and `labels.*`,
            or an autorubric dataset.
        split: `dev`, `test` or `all`.
        limit: Take about this many labelled pairs, drawn as whole tasks.
        seed: Which sample `limit` draws.
        labels: The labels table that goes with a tasks file of yours.
        encoding: Of your files that aren't UTF-8. The default is a guess, with a warning.

    Returns:
        The set, with its `tasks`, `labels` and any `stored` judges' grades.

    Raises:
        InputError: If there is no such set, or its files can't be fetched or read.
    """
    if isinstance(name_or_path, str) and name_or_path in _READERS:
        if labels is not None:
            raise InputError(f"{name_or_path} has its own labels; --labels is for a file of yours")
        manifest = read_manifest(name_or_path)
        whole = _READERS[name_or_path](manifest, fetch(manifest))
    elif Path(name_or_path).exists():
        whole = own.read(Path(name_or_path), labels, encoding=encoding)
    else:
        name = str(name_or_path)
        raise InputError(f"there is no set or file {brief(name)}; {suggestion(name, NAMES)}")
    return whole.part(split, limit, seed)


def calibrate(
    set: str | Path | LabelledSet,
    judges: Judge | str | Iterable[Judge | str] = (),
    *,
    split: str | None = None,
    limit: int | None = None,
    seed: int = 0,
    by: str | None = None,
    focus: str | Iterable[str] = (),
) -> Audit:
    """Run judges on a labelled set, and audit them beside its stored ones, on the same pairs.

    Args:
        set: What `load_set` takes, or what it returned.
        judges: One or more judges, or models' names. With none, only the stored ones are audited.
        split: `dev`, `test` or `all`. The default is `test` when judges run on a set given by
            name, and otherwise `all`.
        limit: Take about this many labelled pairs, drawn as whole tasks.
        seed: Which sample `limit` draws.
        by: A metadata key, `group` or `tag`, to give agreement and leniency for each value of.
        focus: The name of each judge to detail and conclude on. The default is those that are run.

    Returns:
        The audit. Its conclusion is about the judges in focus.

    Raises:
        InputError: If the set can't be loaded, or there is no judge to audit.
        RunStopped: On a fault that would fail every call, such as a refused key.
    """
    given = [judges] if isinstance(judges, Judge | str) else judges
    live = [Judge(judge) if isinstance(judge, str) else judge for judge in given]
    whole = set if isinstance(set, LabelledSet) else load_set(set)
    chosen = choose(whole, bool(live), split or default_split(set, bool(live)), limit, seed)
    names, focus = names_of([judge.config for judge in live], chosen), focus_names(focus)
    validate_field(by, chosen.tasks)
    validate_focus(focus, [*names, *chosen.stored])
    judged = {name: each.grade_many(chosen.tasks) for name, each in zip(names, live, strict=True)}
    return audit_set(chosen, judged, by, focus)


def default_split(set: str | Path | LabelledSet, live: bool) -> str:
    return "test" if live and isinstance(set, str) and set in NAMES else "all"


def choose(whole: LabelledSet, live: bool, split: str, limit: int | None, seed: int) -> LabelledSet:
    if not live and not whole.stored:
        raise InputError(f"{whole.manifest.name} has no stored judges; name a model to run on it")
    return (whole.with_text() if live else whole).part(split, limit, seed)


def names_of(judges: Iterable[JudgeConfig], chosen: LabelledSet) -> list[str]:
    """Each judge's name as its grades have it, with a number added where that is taken."""
    names: list[str] = []
    for judge in judges:
        name = model = str(build_grader(judge).settings["model"])
        number = 1
        while name in names or name in chosen.stored:
            number += 1
            name = f"{model} ({number})"
        names.append(name)
    return names


def audit_set(
    chosen: LabelledSet,
    judged: Mapping[str, list[Grade]],
    by: str | None = None,
    focus: Sequence[str] = (),
) -> Audit:
    """The question is whether to trust the judges that were run, however good a stored one is."""
    from rubricjudge.audit.findings import findings

    judges, catalog = read_judges({**judged, **chosen.stored}, chosen.labels)
    joined, manifest = catalog.join(chosen.labels), chosen.manifest
    found = findings(
        judges,
        catalog,
        joined,
        labelled_by=manifest.labelled_by,
        focus=focus or list(judged),
        by=by,
    )
    return without_examples(found) if manifest.private else found
