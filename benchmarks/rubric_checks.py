"""How often `check_rubric` is wrong on simulated verdicts: docs/checking.md's table.

A response has a quality, and a criterion a difficulty. A sound criterion is likelier to be met the
better the response. Two samples each give its true verdict, but 5% of the time the opposite.
"""

import argparse
from collections.abc import Callable
from math import exp
from random import Random

from rubricjudge import Criterion, Grade, Task, Verdict
from rubricjudge.rubrics import check_rubric
from rubricjudge.scoring.rules import make_grade

CRITERIA, NOISE = 8, 0.05
# Each gives the last criterion's two samples, from the response's quality and the first's verdict.
Fault = Callable[[Random, float, bool], list[bool]]
FAULTS: dict[str, Fault] = {
    "never_fails": lambda rng, quality, first: [True, True],
    "never_passes": lambda rng, quality, first: [False, False],
    "duplicate": lambda rng, quality, first: [first ^ (rng.random() < 0.02)] * 2,
    "inverted": lambda rng, quality, first: sampled(rng, -quality),
    "disagreement": lambda rng, quality, first: [rng.random() < 0.5 for _ in range(2)],
}
# Tasks and runs. With several runs, each task has its own rubric, and the fault is in every fifth.
SHAPES = {
    "one rubric, 30 responses": (30, 1),
    "one rubric, 100 responses": (100, 1),
    "20 tasks' own rubrics, 6 runs": (20, 6),
    "20 tasks' own rubrics, 12 runs": (20, 12),
    "20 tasks' own rubrics, 25 runs": (20, 25),
}


def sampled(rng: Random, lead: float) -> list[bool]:
    is_met = rng.random() < 1 / (1 + exp(-1.5 * lead))
    return [is_met ^ (rng.random() < NOISE) for _ in range(2)]


def grade(task: Task, samples: list[list[bool]]) -> Grade:
    verdicts = [
        Verdict.of_value(each.id, two[0], votes=[Verdict.of_value(each.id, x) for x in two])
        for each, two in zip(task.rubric, samples, strict=True)
    ]
    return make_grade(task, verdicts)


def simulated(rng: Random, tasks: int, runs: int, fault: Fault | None) -> list[Grade]:
    def rubric(name: object) -> tuple[list[Criterion], list[float]]:
        criteria = [Criterion(f"{name} {n}", id=f"c{n}") for n in range(1, CRITERIA + 1)]
        return criteria, [rng.gauss(-0.3, 0.5) for _ in criteria]

    shared, grades = rubric("all"), []
    for id in range(tasks):
        criteria, difficulties = shared if runs == 1 else rubric(id)
        for run in range(runs):
            quality = rng.gauss(0, 1)
            samples = [sampled(rng, quality - each) for each in difficulties]
            if fault and (runs == 1 or id % 5 == 0):
                samples[-1] = fault(rng, quality, samples[0][0])
            task = Task(id=str(id), sample=run, response=f"{id} {run}", rubric=criteria)
            grades.append(grade(task, samples))
    return grades


def row(shape: str, trials: int) -> list[str]:
    rng, (tasks, runs) = Random(shape), SHAPES[shape]
    alarms = sum(
        bool(check_rubric(simulated(rng, tasks, runs, None)).findings) for _ in range(trials)
    )
    cells = [shape, f"{alarms / trials:.0%}"]
    for kind, fault in FAULTS.items():
        checks = (check_rubric(simulated(rng, tasks, runs, fault)) for _ in range(trials // 4))
        found = sum(
            each.kind == kind and "c8" in each.criteria and all(int(t) % 5 == 0 for t in each.tasks)
            for check in checks
            for each in check.findings
        )
        cells.append(f"{found / (trials // 4 * (1 if runs == 1 else tasks // 5)):.0%}")
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100, help="A quarter as many for each fault.")
    trials = parser.parse_args().trials
    headings = ["verdicts", "a sound rubric gets a finding", *(f"`{kind}`" for kind in FAULTS)]
    for cells in (headings, ["---"] * len(headings), *(row(shape, trials) for shape in SHAPES)):
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
