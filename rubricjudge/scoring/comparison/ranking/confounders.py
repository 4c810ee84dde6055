"""What a leaderboard leaves out, and what besides the responses may lie behind its order."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence

from rubricjudge.display.text import counted
from rubricjudge.model.base import brief
from rubricjudge.scoring.comparison.confounders import judge_settings, some
from rubricjudge.scoring.comparison.ranking.entrant import Entrant
from rubricjudge.scoring.comparison.ranking.matching import Match, Shared, entries_of
from rubricjudge.scoring.comparison.side import Entry

_KINDS_SHOWN = 4
# A run is named if the others would have this share more tasks without it.
_COSTLY_SHARE = 0.1
_DOUBT = "so a difference may be the judge's and not the responses'"


def warnings(runs: Sequence[Entrant], match: Match) -> Iterator[str]:
    yield from _left_out(runs, match)
    yield from _within_runs(runs)
    yield from _judges(runs)
    if rules := _differing(runs, _rule):
        yield f"the scoring rules differ ({rules}); each task keeps its score, and counts once"
    if missing := missing_samples(runs, match.tasks):
        yield (
            f"{counted(missing.total(), 'sample')} that other runs have "
            f"{'is' if missing.total() == 1 else 'are'} missing from {some(list(missing))}; "
            "a run whose failing samples were left out ranks too high"
        )
    if tasks := _unlike(runs, match.tasks, lambda entry: frozenset(entry.rubrics)):
        yield f"the rubrics, references or guidelines differ on {tasks}; each run has its own"
    if tasks := _unlike(runs, match.tasks, lambda entry: frozenset(entry.prompts)):
        yield f"the prompts differ on {tasks}; check that each is the same task in every run"
    if tasks := _unlike(runs, match.tasks, lambda entry: frozenset(entry.parts) or None):
        yield f"the categories differ on {tasks}; the table goes by those of {brief(runs[0].name)}"


def missing_samples(runs: Sequence[Entrant], tasks: Sequence[Shared]) -> Counter[str]:
    """For each run that has fewer samples of some task than another run: how many fewer in all."""
    missing: Counter[str] = Counter()
    for task in tasks:
        counts = [len(entry.samples) for entry in entries_of(runs, task)]
        most = max(counts)
        missing.update({run.name: most - n for run, n in zip(runs, counts, strict=True)})
    return +missing


def _left_out(runs: Sequence[Entrant], match: Match) -> Iterator[str]:
    fullest = max(runs, key=lambda run: len(run.entries))
    kept = {task.ids[runs.index(fullest)] for task in match.tasks}
    if ids := [id for id in fullest.entries if id not in kept]:
        why = "aren't in every run" + (" or can't be told apart" if match.ambiguous else "")
        yield (
            f"tasks that {why} are left out: {len(ids):,} of the {len(fullest.entries):,} in "
            f"{brief(fullest.name)} ({some(ids)})"
        )
    most = max(match.lacking)
    if len(runs) > 2 and most > _COSTLY_SHARE * len(match.tasks):
        yield (
            f"{brief(runs[match.lacking.index(most)].name)} lacks {counted(most, 'task')} that "
            "all the other runs have; rank without it to compare them on those too"
        )


def _within_runs(runs: Sequence[Entrant]) -> Iterator[str]:
    def repeats(run: Entrant) -> bool:
        return any(len(set(each.samples)) < len(each.samples) for each in run.entries.values())

    if names := [run.name for run in runs if repeats(run)]:
        yield f"tasks are graded more than once in {some(names)}, and averaged as if samples"
    if names := [run.name for run in runs if len(run.judges) > 1]:
        yield f"the grades of several judges or settings are mixed in {some(names)}"
    if names := [run.name for run in runs if len(run.models) > 1]:
        yield (
            f"the answers of several models are mixed in {some(names)}; "
            "to rank the models, add --by model"
        )


def _judges(runs: Sequence[Entrant]) -> Iterator[str]:
    settings = {run.name: judge_settings(run) for run in runs}

    def setting(key: str) -> Callable[[Entrant], str]:
        return lambda run: " and ".join(sorted(settings[run.name].get(key, ["unnamed"])))

    keys = sorted({key for each in settings.values() for key in each})
    if models := _differing(runs, setting("model")):
        yield f"the judges differ ({models}), {_DOUBT}"
    elif differing := [key for key in keys if _differing(runs, setting(key))]:
        yield f"the judges' settings differ ({', '.join(differing)}), {_DOUBT}"


def _rule(run: Entrant) -> str:
    rules = {
        ", ".join(filter(None, (f"clip {rule.clip}", f"mean of {rule.mean_of}", rule.passing)))
        for rule in run.rules
    }
    return " and ".join(sorted(rules))


def _differing(runs: Sequence[Entrant], describe: Callable[[Entrant], str]) -> str:
    """Which runs have which value, or nothing if all have the same."""
    names = defaultdict(list)
    for run in runs:
        names[describe(run)].append(run.name)
    kinds = [f"{value} in {some(having)}" for value, having in names.items()]
    more = ["..."] * (len(kinds) > _KINDS_SHOWN)
    return "; ".join(kinds[:_KINDS_SHOWN] + more) if len(kinds) > 1 else ""


def _unlike(
    runs: Sequence[Entrant], tasks: Sequence[Shared], of: Callable[[Entry], Hashable]
) -> str:
    """The tasks on which the runs differ in something, if any do. A None isn't compared."""
    ids = [task.ids[0] for task in tasks if len({*map(of, entries_of(runs, task))} - {None}) > 1]
    return f"{counted(len(ids), 'task')} ({some(ids)})" if ids else ""
