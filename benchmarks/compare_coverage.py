"""How often `compare`'s interval covers the true change in pass rate: docs/reports.md's figures."""

import random
from itertools import product

from rubricjudge.scoring.comparison.paired import Gap, paired_figure

TRIALS = 300
# Groups, and the tasks in each, which all flip together.
SHAPES = [(5, 1), (20, 1), (50, 1), (200, 1), (10, 10)]
# The chances that a group goes from failing to passing, and the other way.
FLIPS = [(0.02, 0.02), (0.1, 0.1), (0.3, 0.3), (0.3, 0.05)]


def interval(
    draw: random.Random, groups: int, size: int, up: float, down: float
) -> tuple[float, float]:
    flips = draw.choices([1, -1, 0], [up, down, 1 - up - down], k=groups)
    return paired_figure([Gap(str(n), (flip, flip)) for n, flip in enumerate(flips)] * size).ci95


def main() -> None:
    print("groups  tasks each    up  down  covered  gate failed")
    for (groups, size), (up, down) in product(SHAPES, FLIPS):
        draw = random.Random(0)
        found = [interval(draw, groups, size, up, down) for _ in range(TRIALS)]
        covered = sum(low <= up - down <= high for low, high in found) / TRIALS
        failed = sum(high < 0 for _, high in found) / TRIALS
        print(f"{groups:6} {size:11} {up:5} {down:5} {covered:8.1%} {failed:12.1%}")


if __name__ == "__main__":
    main()
