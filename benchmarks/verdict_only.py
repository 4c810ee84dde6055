"""One server's speed and agreement on the probes, verdict-only and reasoning: docs/verdict-only.md.

Tasks go one at a time, with no cache. Each grade is kept in the folder with its time, so a run
resumes, and a larger sample holds every smaller one.
"""

import argparse
import json
from pathlib import Path
from statistics import mean, median
from time import monotonic

from processes import print_heading, print_row

from rubricjudge import Grade, Judge, Task
from rubricjudge.audit import load_set
from rubricjudge.audit.sets.calibrate import audit_set

MODES = {
    "verdict-only": {"verdict_only": True},
    "reasoning": {"params": {"temperature": 0, "max_tokens": 300}},
}


def timed_grade(judge: Judge, task: Task, folder: Path) -> tuple[Grade, float]:
    path = folder / f"{task.name}.json"
    if not path.exists():
        began = monotonic()
        [grade] = judge.grade_many([task])
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps([grade.model_dump_json(), monotonic() - began]))
    grade, seconds = json.loads(path.read_text())
    return Grade.model_validate_json(grade), seconds


def row(mode: str, limit: int, flags: argparse.Namespace) -> list[str]:
    probes = load_set("probes", split="test", limit=limit)
    judge = Judge(flags.model, base_url=flags.base_url, cache=False, options=MODES[mode])
    folder = flags.folder / flags.model.replace("/", "_") / mode
    grades, seconds = zip(*(timed_grade(judge, task, folder) for task in probes.tasks), strict=True)
    [found] = audit_set(probes, {mode: list(grades)}).judges
    low, high = found.ci95["macro_f1"]
    return [
        mode,
        f"{found.pairs}" + (f" (+{found.unknown} errors)" if found.unknown else ""),
        f"{found.macro_f1:.2f} ({low:.2f} to {high:.2f})",
        "" if found.auroc is None else f"{found.auroc:.2f}",
        f"{median(seconds):.1f}",
        f"{mean(grade.usage.output_tokens for grade in grades):.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", metavar="MODE=PAIRS", help=f"of {', '.join(MODES)}")
    parser.add_argument("--model", required=True)
    parser.add_argument("--base-url", required=True)
    parser.add_argument("--folder", type=Path, required=True)
    flags = parser.parse_args()
    print_heading("mode", "pairs", "macro-F1 (95%)", "AUROC", "median seconds", "tokens written")
    for mode, _, limit in (run.partition("=") for run in flags.runs):
        print_row(*row(mode, int(limit), flags))


if __name__ == "__main__":
    main()
