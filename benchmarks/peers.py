"""Cost, CPU, memory and throughput beside autorubric and rubric, against a simulated provider.

Each contender has a process and a provider of its own, asks one criterion a call, and must reach
the provider's verdicts. `make bench` installs the peers and runs this.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from statistics import median

from processes import GRADE, HERE, Served, Spent, measure, print_heading, print_row, provider
from workload import CRITERIA_A_TASK, Workload

OURS = "rubricjudge"
CONTENDERS = ("autorubric", "rubric", OURS)
IN_FLIGHT, IN_FLIGHT_FOR_THROUGHPUT = 64, 128
VERDICT_ONLY = ("--verdict-only", "--no-cache")
SLOW_SECONDS = 20
LONG_CONTEXT = 40_000
ONE_TASK = Workload(1)
# One is too few: its summary needs no numpy, which the timed run would then import.
WARM_UP_TASKS = 10


@dataclass(frozen=True)
class Trial:
    contender: str
    workload: Workload
    stop_early: bool = False
    in_flight: int = IN_FLIGHT
    slow_seconds: int = 0
    verdict_only: bool = False  # and with no cache, as rubric has none
    repeat: int = 0


@dataclass(frozen=True)
class Run:
    spent: Spent
    served: dict[str, float]
    folder: Path
    port: int


@dataclass(frozen=True)
class Row:
    name: str
    figures: dict[str, str]
    result: str


class Bench:
    def __init__(self, folder: Path, peers_python: Path, size: float, latency: float) -> None:
        self.latency = latency
        self.short = Workload(max(2, round(200 * size)))
        self.many = Workload(max(2, round(600 * size)))
        long_tasks = 4 * max(1, round(10 * size))
        self.long = Workload(long_tasks, LONG_CONTEXT)
        self.shared = Workload(long_tasks, LONG_CONTEXT, tasks_a_context=4)
        self._folder, self._peers_python = folder, peers_python
        self._runs: dict[Trial, Run] = {}

    def run(self, trial: Trial) -> Run:
        """From an empty cache. Rows that need the same trial share it."""
        if trial not in self._runs:
            folder = Path(tempfile.mkdtemp(dir=self._folder))
            trial.workload.write(folder / "tasks.jsonl")
            options = [f"--latency={self.latency}", f"--slow-seconds={trial.slow_seconds}"]
            if trial.workload.context_characters == LONG_CONTEXT:
                options.append("--prefix-cache")
            with provider(*options) as served:
                spent, totals = self._grade(trial, folder, served), served.totals()
            if totals["most_in_flight"] > trial.in_flight:
                raise SystemExit(f"{trial} had {totals['most_in_flight']} calls in flight")
            if totals["calls"] != trial.workload.verdicts and not trial.stop_early:
                raise SystemExit(f"{trial} made {totals['calls']} calls")
            self._runs[trial] = Run(spent, totals, folder, served.port)
        return self._runs[trial]

    def run_again(self, trial: Trial, *, warmed: bool = False) -> Spent:
        """From the full cache. If `warmed`, the process grades a few tasks first."""
        first = self.run(trial)
        options = []
        if warmed:
            with (first.folder / "tasks.jsonl").open(encoding="utf-8") as tasks:
                few = "".join(islice(tasks, WARM_UP_TASKS))
            (first.folder / "few.jsonl").write_text(few, encoding="utf-8")
            options.append("--warm-up=few.jsonl")
        with provider(f"--port={first.port}") as served:  # the address is in a cache's keys
            spent = self._grade(trial, first.folder, served, *options)
            if calls := served.totals()["calls"]:
                raise SystemExit(f"{trial} made {calls} calls with a full cache")
        return spent

    def _grade(self, trial: Trial, folder: Path, served: Served, *for_driver: str) -> Spent:
        python = sys.executable if trial.contender == OURS else self._peers_python
        driver = [python, HERE / "drivers.py", trial.contender, *for_driver]
        output = folder / f"{trial.contender}.jsonl"
        output.unlink(missing_ok=True)
        command = [
            *(GRADE if trial.contender == OURS and not for_driver else driver),
            "tasks.jsonl",
            f"--output={output}",
            f"--base-url={served.url}",
            f"--concurrency={trial.in_flight}",
            *(["--stop-early"] if trial.stop_early else []),
            *(VERDICT_ONLY if trial.verdict_only else [f"--cache-dir={folder / 'cache'}"]),
        ]
        spent = measure(command, folder)
        trial.workload.check(output, may_skip=trial.stop_early)
        return spent


def against(peer: str, name: str, figures: dict[str, float], unit: str) -> Row:
    """Ours as a fraction of the peer's."""
    shown = {contender: unit.format(figure) for contender, figure in figures.items()}
    ours, theirs = figures[OURS], figures[peer]
    if min(ours, theirs) <= 0:
        return Row(name, shown, "lost in noise")
    ratio = f"1/{theirs / ours:.2f}" if ours < theirs else f"{ours / theirs:.2f} times"
    return Row(name, shown, f"{ratio} of {peer}'s")


def billed(bench: Bench) -> Iterator[Row]:
    def thousands(trial: Trial) -> float:
        return bench.run(trial).served["billed_tokens"] / trial.workload.tasks / 1000

    for workload, layout in ((bench.long, "its own context"), (bench.shared, "four to a context")):
        name = f"billed input tokens a task, {layout}"
        figures = {contender: thousands(Trial(contender, workload)) for contender in CONTENDERS}
        yield against("autorubric", name, figures, "{:.1f}k")
        figures[OURS] = thousands(Trial(OURS, workload, stop_early=True))
        yield against("autorubric", "the same, ours with `--stop-early`", figures, "{:.1f}k")


def cpu(bench: Bench) -> Iterator[Row]:
    return cpu_rows(bench, "", [Trial(contender, bench.short) for contender in CONTENDERS])


def cpu_rows(bench: Bench, mode: str, trials: list[Trial], rounds: int = 1) -> Iterator[Row]:
    """The median of the rounds: on a shared machine, a run can take half as long again."""
    whole, marginal, verdicts = {}, {}, bench.short.verdicts
    # Contenders take turns, so that a slow spell falls on them all.
    repeats = {trial: [replace(trial, repeat=n) for n in range(rounds)] for trial in trials}
    for turn in zip(*repeats.values(), strict=True):
        for trial in turn:
            bench.run(replace(trial, workload=ONE_TASK))
            bench.run(trial)
    for trial, same in repeats.items():
        start_up = median(bench.run(replace(t, workload=ONE_TASK)).spent.cpu_seconds for t in same)
        seconds = median(bench.run(t).spent.cpu_seconds for t in same)
        whole[trial.contender] = 1000 * seconds / verdicts
        marginal[trial.contender] = 1000 * (seconds - start_up) / (verdicts - CRITERIA_A_TASK)
    name = f"{mode}CPU a verdict, whole process, {verdicts:,}"
    yield against("rubric", name, whole, "{:.2f} ms")
    yield against("rubric", "the same, net of a one-task run", marginal, "{:.2f} ms")


def cached(bench: Bench) -> Iterator[Row]:
    trials = {contender: Trial(contender, bench.short) for contender in ("autorubric", OURS)}
    name = f"a fully cached re-run of {bench.short.verdicts:,}, whole process"
    whole = {who: bench.run_again(trial).seconds for who, trial in trials.items()}
    yield against("autorubric", name, whole, "{:.2f} s")
    net = {who: float(bench.run_again(trial, warmed=True).printed) for who, trial in trials.items()}
    yield against("autorubric", "the same, without imports", net, "{:.2f} s")


def memory(bench: Bench) -> Iterator[Row]:
    for workload in (bench.short, bench.long):
        peaks = {who: bench.run(Trial(who, workload)).spent.megabytes for who in CONTENDERS}
        shown = {who: f"{peak:.0f} MB" for who, peak in peaks.items()}
        name = f"peak memory, {workload.context_characters:,}-character contexts"
        yield Row(name, shown, shown[OURS])


def throughput(bench: Bench) -> Iterator[Row]:
    yield rate_row(bench, f"verdicts a second, {IN_FLIGHT_FOR_THROUGHPUT} in flight")
    name = f"the same, beside a task whose calls take {SLOW_SECONDS} s"
    yield rate_row(bench, name, slow_seconds=SLOW_SECONDS)


def rate_row(bench: Bench, name: str, *, slow_seconds: int = 0, verdict_only: bool = False) -> Row:
    """As the provider sees it, so without start-up. A slow call's slot can serve nothing else."""
    slots = IN_FLIGHT_FOR_THROUGHPUT
    # Long enough that the first and last rounds, which can't be full, weigh little.
    trial = Trial(OURS, Workload(3 * bench.many.tasks), in_flight=slots)
    served = bench.run(replace(trial, slow_seconds=slow_seconds, verdict_only=verdict_only)).served
    rate = (served["calls"] - served["slow_calls"]) / served["seconds"]
    limit = (slots - served["slow_slot_seconds"] / served["seconds"]) / bench.latency
    result = f"{rate / limit:.1%} of {limit:.0f}"
    if slow_seconds:
        result += f" left free ({rate * bench.latency / slots:.1%} of all slots)"
    return Row(name, {OURS: f"{rate:.0f}"}, result)


def verdict_only(bench: Bench) -> Iterator[Row]:
    """rubric has no such mode, so it writes a reason, as it does in the other rows."""
    trials = [Trial("rubric", bench.short), Trial(OURS, bench.short, verdict_only=True)]
    yield from cpu_rows(bench, "`--verdict-only`: ", trials, rounds=3)
    name = f"`--verdict-only`: verdicts a second, {IN_FLIGHT_FOR_THROUGHPUT} in flight"
    yield rate_row(bench, name, verdict_only=True)


ROWS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    rows.__name__: rows for rows in (billed, cpu, cached, memory, throughput, verdict_only)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=ROWS, action="append", help="may be repeated")
    parser.add_argument("--size", type=float, default=1, help="a factor on the numbers of tasks")
    parser.add_argument("--latency", type=float, default=0.2, help="the provider's seconds a call")
    parser.add_argument("--peers-python", type=Path, default=HERE.parent / ".venv-peers/bin/python")
    flags = parser.parse_args()
    if not flags.peers_python.exists():
        parser.error(f"there is no {flags.peers_python}; `make bench` makes it")
    if flags.latency <= 0:
        parser.error("--latency should be above 0")
    print_heading("", *CONTENDERS, "result")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), flags.peers_python.absolute(), flags.size, flags.latency)
        for row in (row for name in flags.only or ROWS for row in ROWS[name](bench)):
            figures = (row.figures.get(contender, "") for contender in CONTENDERS)
            print_row(row.name, *figures, row.result)


if __name__ == "__main__":
    main()
