"""How often an audit accuses a good judge, and how often it catches a bad one: docs/auditing.md.

Every judge is simulated. A fifth of the pairs have a fault. A good judge finds 90% of the faults
and raises 3% false alarms, and its errors bunch in some tasks.
"""

import argparse
from collections.abc import Callable
from statistics import fmean

import numpy as np

from rubricjudge import Task
from rubricjudge.audit import Label, audit
from rubricjudge.audit.results import JudgeAudit
from rubricjudge.model.verdict import Verdict
from rubricjudge.scoring.rules import make_grade

FAULTS, MISSES, ALARMS = 0.2, 0.1, 0.03
random = np.random.default_rng(0)


def audited(
    tasks: int, criteria: int, *, shared: bool = True, first: float = MISSES, pet: float = MISSES
) -> JudgeAudit:
    """The judge misses `first` of the first criterion's faults, and `pet` of model 0's."""
    misses = np.full((tasks, criteria), MISSES)
    misses[::4] = pet
    misses[:, 0] = np.maximum(misses[:, 0], first)
    hardness = random.choice([0.5, 1.5], (tasks, 1))
    faulty = random.random(misses.shape) < FAULTS
    errors = np.where(faulty, misses, ALARMS)
    said = faulty ^ (random.random(misses.shape) < np.where(errors > 0.5, 1, hardness) * errors)
    grades, labels = [], []
    for n in range(tasks):
        rubric = [f"Criterion {c}{'' if shared else f' of task {n}'}" for c in range(criteria)]
        response, about = "x" * random.integers(1, 500), {"model": n % 4}
        task = Task(id=n, response=response, rubric=rubric, metadata=about)
        ids = [criterion.id for criterion in task.rubric]
        verdicts = [Verdict.of_value(id, float(not x)) for id, x in zip(ids, said[n], strict=True)]
        grades.append(make_grade(task, verdicts, judge={"model": "simulated"}))
        labels += [Label(n, id, not x) for id, x in zip(ids, faulty[n], strict=True)]
    return audit(grades, labels, by="model").judges[0]


def has(judge: JudgeAudit, *standings: str) -> bool:
    return any(each.standing in standings for each in judge.concerns)


OUTCOMES: dict[str, Callable[[JudgeAudit], object]] = {
    "trusted": lambda judge: judge.trust == "yes",
    "fails or weak": lambda judge: has(judge, "fails", "weak"),
    "untested": lambda judge: has(judge, "untested"),
    "differs by model": lambda judge: judge.by_field.differs,
    "follows length": lambda judge: judge.by_length.trend.is_favour,
}
CASES: dict[str, Callable[[], JudgeAudit]] = {
    "good; 100 tasks, 5 criteria": lambda: audited(100, 5),
    "good; 100 tasks, 30 criteria": lambda: audited(100, 30),
    "good; 40 tasks, 30 criteria": lambda: audited(40, 30),
    "good; 100 tasks, each with its own 5": lambda: audited(100, 5, shared=False),
    "finds nothing on 1 of 5; 50 tasks": lambda: audited(50, 5, first=1),
    "finds 40% on 1 of 30; 100 tasks": lambda: audited(100, 30, first=0.6),
    "finds 50% for 1 model of 4; 100 tasks, 5 criteria": lambda: audited(100, 5, pet=0.5),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    trials = parser.parse_args().trials
    print(f"| judge | {' | '.join(OUTCOMES)} |\n|---{'|---' * len(OUTCOMES)}|")
    for name, case in CASES.items():
        judges = [case() for _ in range(trials)]
        shares = (fmean(bool(seen(judge)) for judge in judges) for seen in OUTCOMES.values())
        print(f"| {name} | {' | '.join(f'{share:.0%}' for share in shares)} |", flush=True)


if __name__ == "__main__":
    main()
