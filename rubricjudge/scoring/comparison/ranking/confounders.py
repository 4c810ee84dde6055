"""What a leaderboard leaves out, and what besides the responses may lie behind its order."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence

from rubricjudge.display.text import counted
from rubricjudge.model.base import brief
from rubricjudge.scoring.comparison.confounders import judge_settings, some
from rubricjudge.scoring.comparison.side import Entry
from rubricjudge.scoring.comparison.ranking.entrant import Entrant
from rubricjudge.scoring.comparison.ranking.matching import Match, Shared, entries_of

_KINDS_SHOWN = 4
_DOUBT = "so a difference may be the judge's and not the responses'"


def warnings(runs: Sequence[Entrant], match: Match) -> Iterator[str]:
    yield from _left_out(runs, match)
    yield from _within_runs(runs)
    yield from _judges(runs)
    if rules := _differing(runs, _rule):
        yield f"the scoring rules differ ({rules}); each task keeps its score, and counts once"
    if tasks := _unlike(runs, match.tasks, lambda entry: len(entry.samples)):
        yield (
            f"the runs have different numbers of samples on {tasks}; if a run's failed samples "
            "were dropped, it ranks too high"
        )
    if tasks := _unlike(runs, match.tasks, lambda entry: frozenset(entry.rubrics)):
        yield f"the rubrics, references or guidelines differ on {tasks}; each run has its own"
    if tasks := _unlike(runs, match.tasks, lambda entry: frozenset(entry.prompts)):
        yield f"the prompts differ on {tasks}; check that each is the same task in every run"


def _left_out(runs: Sequence[Entrant], match: Match) -> Iterator[str]:
    shared = len(match.tasks)
    fullest, shortest = (pick(runs, key=lambda run: len(run.entries)) for pick in (max, min))
    if len(fullest.entries) == shared:
        return
    kept = {task.ids[runs.index(fullest)] for task in match.tasks}
    ids = [id for id in fullest.entries if id not in kept]
    why = "aren't in every run" + (", or can't be told apart" if match.ambiguous else "")
    fewest = f"; {brief(shortest.name)} has only {len(shortest.entries):,}"
    yield (
        f"tasks that {why} are left out: {len(ids):,} of the {len(fullest.entries):,} in "
        f"{brief(fullest.name)} ({some(ids)})"
        + (fewest if len(shortest.entries) < len(fullest.entries) else "")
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
            "to rank the models, give one file and --by model"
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
    """The tasks on which the runs differ in something, or nothing if there are none."""
    ids = [task.ids[0] for task in tasks if len(set(map(of, entries_of(runs, task)))) > 1]
    return f"{counted(len(ids), 'task')} ({some(ids)})" if ids else ""
