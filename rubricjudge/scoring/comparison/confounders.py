"""What, other than the responses, may lie behind a difference between two runs."""

import json
from collections.abc import Iterator, Sequence

from rubricjudge.display.text import counted
from rubricjudge.model.base import brief
from rubricjudge.model.grade import Scoring
from rubricjudge.scoring.comparison.side import Run

_JUDGE_PROMPT = {"prompt_sha256", "examples_sha256", "lessons_sha256"}
_IDS_SHOWN = 3


def some(ids: Sequence[str]) -> str:
    return ", ".join([*map(brief, ids[:_IDS_SHOWN]), *["..."] * (len(ids) > _IDS_SHOWN)])


def warnings(a: Run, b: Run, paired: Sequence[str], used: Scoring) -> Iterator[str]:
    for name, run, other in (("A", a, b), ("B", b, a)):
        yield from _of_one(name, run, other)
    yield from _samples(a, b, paired)
    yield from _judges(a, b)
    clips = [" and ".join(sorted({rule.clip for rule in run.rules})) for run in (a, b)]
    if clips[0] != clips[1] or " and " in clips[0]:
        yield f"the scoring rules differ (clip: {clips[0]} in A, {clips[1]} in B)"
    stored = a.rules | b.rules
    unused = {f"a mean of {r.mean_of}" for r in stored if r.mean_of not in ("tasks", used.mean_of)}
    for usual in sorted(unused | {r.passing for r in stored if r.passing and not used.passing}):
        yield f"these are means over tasks, where a summary of the same grades gives {usual}"
    if ids := [id for id in paired if a.entries[id].whole.keys() != b.entries[id].whole.keys()]:
        yield (
            f"on {counted(len(ids), 'task')} ({some(ids)}) only one run has something to pass or "
            "to score, so that figure leaves them out"
        )
    if ids := [id for id in paired if a.entries[id].rubrics != b.entries[id].rubrics]:
        yield (
            f"the rubrics, references or guidelines differ on {counted(len(ids), 'task')} "
            f"({some(ids)}); each side is scored by its own, and criteria are matched by text"
        )
    if ids := [id for id in paired if a.entries[id].prompts != b.entries[id].prompts]:
        yield (
            f"the prompts differ on {counted(len(ids), 'task')} ({some(ids)}); "
            "check that each id is the same task in both runs"
        )


def _of_one(name: str, run: Run, other: Run) -> Iterator[str]:
    entries = run.entries
    if ids := [id for id in entries if id not in other.entries]:
        share = f"{len(ids):,} of {name}'s {counted(len(entries), 'task')}"
        yield f"only {name} has {some(ids)}, so no figure includes {share}"
    if ids := [id for id, each in entries.items() if len(set(each.samples)) < len(each.samples)]:
        yield (
            f"{name} has {counted(len(ids), 'task')} graded more than once ({some(ids)}); "
            "the lines are averaged as if they were samples"
        )
    if len(run.judges) > 1:
        yield f"{name} mixes the grades of {len(run.judges):,} judges or settings"


def missing_samples(run: Run, other: Run, paired: Sequence[str]) -> dict[str, int]:
    """For each id of which `run` has fewer samples than `other`: how many fewer."""
    counts = ((id, len(other.entries[id].samples) - len(run.entries[id].samples)) for id in paired)
    return {id: count for id, count in counts if count > 0}


def _samples(a: Run, b: Run, paired: Sequence[str]) -> Iterator[str]:
    for name, run, other in (("A", a, b), ("B", b, a)):
        if missing := missing_samples(run, other, paired):
            yield (
                f"{name} has {counted(sum(missing.values()), 'sample')} fewer than the other run, "
                f"on {counted(len(missing), 'task')} ({some(list(missing))}); if those were left "
                f"out for failing, {name} looks better than it is"
            )
        counts = {len(run.entries[id].samples) for id in paired}
        if len(counts) > 1:
            yield (
                f"{name}'s ids have from {min(counts):,} to {max(counts):,} samples; each id "
                "counts once here, so that the runs are weighted alike, while rubricjudge score "
                "counts each sample, and so may give another figure"
            )


def _judges(a: Run, b: Run) -> Iterator[str]:
    ours, theirs = judge_settings(a), judge_settings(b)
    differing = {key for key in ours | theirs if ours.get(key) != theirs.get(key)}
    doubt = "so a difference may be the judge's and not the responses'"
    if "model" in differing:
        names = [" and ".join(sorted(each.get("model", ["unnamed"]))) for each in (ours, theirs)]
        yield f"the judges differ ({names[0]} in A, {names[1]} in B), {doubt}"
    elif settings := sorted(differing - _JUDGE_PROMPT):
        yield f"the judges' settings differ ({', '.join(settings)}), {doubt}"
    if differing & _JUDGE_PROMPT:
        yield f"the judges' prompts differ, {doubt}"


def judge_settings(run: Run) -> dict[str, set[str]]:
    values: dict[str, set[str]] = {}
    for judge in run.judges:
        for key, value in json.loads(judge).items():
            values.setdefault(key, set()).add(str(value))
    return values
