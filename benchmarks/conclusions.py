"""Coverage and width of the intervals, and the gate's false alarms and power: docs/statistics.md.

Each case draws groups from a population whose figure is known: a simulated one, or people's scores
of REALSumm's summaries. Widths are beside scipy's percentile bootstrap of the same groups, and the
gate's power beside scipy's paired t-test.
"""

import argparse
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import combinations
from statistics import fmean

import numpy as np
from scipy import stats

from rubricjudge.audit import load_set
from rubricjudge.audit.stats import metrics
from rubricjudge.audit.stats.estimates import from_confusion
from rubricjudge.scoring.comparison.gate import gate
from rubricjudge.scoring.comparison.paired import Gap, paired_figure
from rubricjudge.scoring.intervals import mean_interval

POPULATION = 20_000
BOOTSTRAPPED = 200  # of the trials, as the peer is slow
random = np.random.default_rng(0)

# A population is a list of groups, each an array of its tasks' values.
Population = list[np.ndarray]


def singles(values: np.ndarray) -> Population:
    return list(values.astype(float)[:, None])


def clustered(rate: float, sizes: np.ndarray, correlation: float) -> Population:
    """Passes and fails, where two tasks of one group have this correlation."""
    strength = 1 / correlation - 1
    rates = random.beta(rate * strength, (1 - rate) * strength, len(sizes))
    return [1.0 * (random.random(size) < p) for size, p in zip(sizes, rates, strict=True)]


def flips(up: float, down: float) -> Population:
    return singles(random.choice([1, -1, 0], POPULATION, p=[up, down, 1 - up - down]))


def realsumm_scores() -> np.ndarray:
    """Summarisers x documents: the share of statements that most raters found. A tie is half."""
    realsumm, margins = load_set("realsumm"), defaultdict(int)
    for label in realsumm.labels:
        margins[label.task_id, label.criterion] += 1 if label.label == "met" else -1
    scores = defaultdict(dict)
    for task in realsumm.tasks:
        found = ((np.sign(margins[task.id, each.id]) + 1) / 2 for each in task.rubric)
        scores[task.metadata["system"]][task.group] = fmean(found)
    return np.array([[row[document] for document in sorted(row)] for row in scores.values()])


def means(real: np.ndarray) -> Iterator[tuple[str, list[Population]]]:
    n = POPULATION
    yield "realsumm, one summariser", [singles(row) for row in real]
    yield "realsumm, all, by document", [list(real.T)]
    for rate in (0.5, 0.9, 0.98):
        yield f"pass rate {rate:.0%}", [singles(random.random(n) < rate)]
    yield "70%, groups of 10", [clustered(0.7, np.full(n, 10), 0.2)]
    yield "70%, uneven groups", [clustered(0.7, random.geometric(0.2, n), 0.2)]
    yield "90%, uneven groups", [clustered(0.9, random.geometric(0.2, n), 0.3)]
    lopsided = np.ceil(random.lognormal(1, 1, n)).astype(int)
    yield "70%, a few huge groups", [clustered(0.7, lopsided, 0.2)]
    yield "scores near the top", [singles(random.beta(8, 1, n))]
    yield "near 1, but 0 on 5%", [singles(random.uniform(0.95, 1, n) * (random.random(n) > 0.05))]
    for share, cost in ((0.1, 1), (0.04, 4)):
        scores = random.beta(4, 2, n) - cost * (random.random(n) < share)
        yield f"a penalty of {cost} on {share:.0%}", [singles(scores)]


def differences(real: np.ndarray) -> Iterator[tuple[str, list[Population]]]:
    yield "realsumm, two summarisers", [singles(b - a) for a, b in combinations(real, 2)]
    for up, down in ((0.1, 0.1), (0.05, 0.3), (0, 0.12), (0.02, 0.02)):
        yield f"{up:.0%} flip up, {down:.0%} down", [flips(up, down)]


def draws(populations: list[Population], groups: int, trials: int) -> Iterator[tuple]:
    """Each trial's groups, and the mean of the population that they came from."""
    truths = [np.concatenate(each).mean() for each in populations]
    for place in random.integers(len(populations), size=trials):
        population = populations[place]
        yield [population[n] for n in random.integers(len(population), size=groups)], truths[place]


def gaps_of(sample: Population) -> list[Gap]:
    return [Gap(str(n), (x, x)) for n, group in enumerate(sample) for x in group.tolist()]


def of_mean(sample: Population) -> tuple[float, float]:
    return mean_interval([(len(group), group.sum(), group.sum()) for group in sample])


def of_difference(sample: Population) -> tuple[float, float]:
    return paired_figure(gaps_of(sample)).ci95


def bootstrap(columns: np.ndarray, figure: Callable) -> tuple[float, float]:
    """The plain cluster bootstrap of a figure of column sums. `columns` has a row a group."""

    def statistic(*resampled: np.ndarray, axis: int) -> np.ndarray:
        return figure(np.stack([each.sum(axis=axis) for each in resampled], axis=-1))

    found = stats.bootstrap(
        columns.T, statistic, paired=True, n_resamples=1000, method="percentile", rng=random
    )
    return tuple(np.nanquantile(found.bootstrap_distribution, [0.025, 0.975]))


def cell(ours: list[tuple], peers: list[tuple], truths: list[float]) -> str:
    def covers(intervals: list[tuple]) -> float:
        return fmean(low <= x <= high for (low, high), x in zip(intervals, truths, strict=False))

    widths = [np.nansum(np.diff(each[: len(peers)])) for each in (ours, peers)]
    return f"{covers(ours):6.1%} ({covers(peers):4.0%}) {widths[0] / widths[1]:5.2f}"


def interval_cell(populations: list[Population], ours: Callable, groups: int, trials: int) -> str:
    samples, truths = zip(*draws(populations, groups, trials), strict=True)
    peers = [
        bootstrap(np.array([[g.sum(), len(g)] for g in sample]), lambda s: s[..., 0] / s[..., 1])
        for sample in samples[:BOOTSTRAPPED]
    ]
    return cell([ours(sample) for sample in samples], peers, truths)


def audit_cell(metric: Callable, share_met: float, groups: int, trials: int) -> str:
    """Tasks have 5 criteria. The judge errs on 10% of pairs, and more on some tasks than others."""
    truth = float(metric(np.outer([share_met, 1 - share_met], [0.9, 0.1]).ravel()[[0, 3, 1, 2]]))
    ours, peers = [], []
    for trial in range(trials):
        people = random.random((groups, 5)) < share_met
        wrong = random.random((groups, 5)) < random.beta(0.9, 8.1, (groups, 1))
        by_task = metrics.confusion_rows(people, people ^ wrong).sum(axis=1)
        ours.append(from_confusion(by_task, np.arange(groups), it=metric)["it"].ci95 or (-1, 1))
        if trial < BOOTSTRAPPED:
            peers.append(bootstrap(by_task, metric))
    return cell(ours, peers, [truth] * trials)


def gate_row(null: list[Population], metric: str, groups: int, trials: int) -> str:
    """False alarms, and power at the fall that the gate itself says it catches 4 times in 5."""
    samples = [sample for sample, _ in draws(null, groups, trials)]
    gates = [gate(gaps_of(sample), metric, 0.0) for sample in samples]
    fall = float(np.median([each.detectable_fall or 1.0 for each in gates]))
    fallen = [[lowered(group, fall, metric) for group in sample] for sample in samples]
    caught = [gate(gaps_of(sample), metric, 0.0) for sample in fallen]
    tests = (stats.ttest_1samp([g.mean() for g in each], 0, alternative="less") for each in fallen)
    shares = [
        fmean(each.outcome == "regression" for each in gates),
        fmean(each.outcome == "cant_tell" for each in gates),
        fmean(each.outcome == "regression" for each in caught),
        fmean(test.pvalue < 0.025 for test in tests),
    ]
    return "{:12.1%} {:10.1%} {fall:11.3f} {:6.1%} {:8.1%}".format(*shares, fall=fall)


def lowered(gaps: np.ndarray, fall: float, metric: str) -> np.ndarray:
    """A score falls evenly. A pass rate falls by whole tasks, of those that can still fall."""
    if metric == "score":
        return gaps - fall
    return gaps - (random.random(len(gaps)) < fall) * (gaps > -1)


def nulls(real: np.ndarray) -> Iterator[tuple[str, list[Population], str]]:
    """Runs that are equal on the whole. Centring keeps the skew of real differences."""
    gaps = [b - a for a, b in combinations(real, 2)]
    yield "realsumm, two summarisers", [singles(each - each.mean()) for each in gaps], "score"
    for share in (0.02, 0.1):
        half = flips(0, 2 * share)
        yield f"{share:.0%} flip each way", [[*half, *(-each for each in half)]], "pass_rate"
    yield "small falls, 5% large rises", [singles(np.array([-0.05] * 19 + [0.95]))], "score"
    rises = clustered(0.2, random.geometric(0.2, POPULATION), 0.3)
    yield "10% each way, uneven groups", [[*rises, *(-each for each in rises)]], "pass_rate"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=4000)
    parser.add_argument("--groups", type=int, nargs="+", default=[10, 30, 100])
    wanted = parser.parse_args()
    warnings.simplefilter("ignore", RuntimeWarning)  # from scipy, on samples that don't vary
    real, sizes, trials = realsumm_scores(), wanted.groups, wanted.trials

    print("covers (the bootstrap covers), and mean width over the bootstrap's")
    print(f"{'groups':34}", *(f"{size:<19}" for size in sizes), sep="  ")
    for cases, ours in ((means, of_mean), (differences, of_difference)):
        for name, populations in cases(real):
            cells = (interval_cell(populations, ours, size, trials) for size in sizes)
            print(f"{name:34}", *cells, sep="  ", flush=True)
    for metric in (metrics.kappa, metrics.macro_f1, metrics.balanced_accuracy):
        for share in (0.5, 0.1):
            cells = (audit_cell(metric, share, size, trials) for size in sizes)
            print(f"{f'{metric.__name__}, {share:.0%} met':34}", *cells, sep="  ", flush=True)

    print(f"\n{'the gate':28} groups false alarms can't tell stated fall  power   t-test")
    for name, null, metric in nulls(real):
        for size in sizes:
            print(f"{name:28} {size:6}", gate_row(null, metric, size, trials), flush=True)


if __name__ == "__main__":
    main()
