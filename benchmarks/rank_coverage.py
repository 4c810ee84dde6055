"""How often all of a leaderboard's rank ranges hold the true ranks, on REALSumm's scores.

Each trial draws 100 documents with replacement, so the true ranks are those on the whole set. The
simulated judge passes 10% of what people failed, but 40% for the worst run. Where the runs are
"alike", each document's summaries are dealt out among them, so any clear difference is false.
"""

import argparse
from collections.abc import Sequence

import numpy as np
from corrected_coverage import Simulation

from rubricjudge.scoring.comparison.ranking import ranks
from rubricjudge.scoring.comparison.ranking.powered import powered
from rubricjudge.scoring.ppi import Point

DOCUMENTS = 100
UNITS = {str(number): 1 for number in range(DOCUMENTS)}
# What the runs are ranked by, and how many tasks of each have labels.
WAYS = {"people": DOCUMENTS, "judge": 0, "judge + 10 labels": 10, "judge + 30 labels": 30}


def scores(runs: int) -> np.ndarray:
    """People's, the fair judge's and the favouring judge's, by run (best first) and document."""
    fair, favouring = Simulation(0.1), Simulation(0.4)
    order = np.argsort([grade.id for grade in fair.grades])
    every = np.array([fair.people["score"], fair.judged("score"), favouring.judged("score")])
    every = every[:, order].reshape(3, -1, DOCUMENTS)
    best_first = np.argsort(-every[0].mean(axis=1))
    return every[:, best_first[np.linspace(0, len(best_first) - 1, runs).round().astype(int)]]


def evidence(people: np.ndarray, judge: np.ndarray, labelled: Sequence[int]) -> ranks.Evidence:
    if not labelled:
        return ranks.Evidence(np.stack([judge, judge], axis=1), judge.mean())
    points = [Point(figure, None) for figure in judge.tolist()]
    for at in labelled:
        points[at] = points[at]._replace(people=(float(people[at]),) * 2)
    return powered(list(zip(UNITS, points, strict=True)), UNITS).evidence


def trial(every: np.ndarray, labels: int, alike: bool, chance: np.random.Generator) -> list[float]:
    """Whether every range held, and the mean number of ranks in a range."""
    count = every.shape[1]
    dealt = np.tile(np.arange(count)[:, None], DOCUMENTS)
    dealt = chance.permuted(dealt, axis=0) if alike else dealt
    people, judge, favouring = every[:, dealt, chance.integers(DOCUMENTS, size=DOCUMENTS)]
    judge[-1] = favouring[-1]
    drawn = (chance.permutation(DOCUMENTS)[:labels].tolist() for _ in range(count))
    tests = ranks.paired_tests([*map(evidence, people, judge, drawn)], [*UNITS.values()])
    best, worst = np.transpose(ranks.rank_ranges(count, tests))
    true = np.arange(1, count + 1)
    held = (best == 1) & (worst == count) if alike else (best <= true) & (true <= worst)
    return [held.all(), np.mean(worst - best + 1)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--trials", type=int, default=1000)
    wanted = parser.parse_args()
    every, chance = scores(wanted.runs), np.random.default_rng(0)
    print(f"{wanted.runs} runs, {wanted.trials:,} trials")
    for way, labels in WAYS.items():
        (held, width), (held_alike, _) = (
            np.mean([trial(every, labels, alike, chance) for _ in range(wanted.trials)], axis=0)
            for alike in (False, True)
        )
        print(f"{way:18} all hold {held:6.1%}  if alike {held_alike:6.1%}  ranks each {width:.1f}")


if __name__ == "__main__":
    main()
