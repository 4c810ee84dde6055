"""Time the embedded judge's first and second runs in int8, from process start to exit.

    python benchmarks/embedded_start.py [TASKS] [--avx2] [--against CHECKOUT]

With no file, it grades eight short verdicts. The model must already be downloaded, and the
temporary folder needs room for its converted weights.
"""

import argparse
import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from huggingface_hub.constants import HF_HUB_CACHE
from processes import HERE, Spent, measure, print_heading, print_row

RESPONSES = ["The shop opens at nine and takes cards.", "Sorry, we are closed on Sundays."]
RUBRIC = ["Gives an opening time.", "Mentions cards.", "Apologises.", "Names a day."]
# Each of torch's libraries has its own switch.
ONLY_AVX2 = [
    "ATEN_CPU_CAPABILITY=avx2",
    "ONEDNN_MAX_CPU_ISA=AVX2",
    "MKL_ENABLE_INSTRUCTIONS=AVX2",
    "FBGEMM_ENABLE_INSTRUCTIONS=AVX2",
]


def grade(code: Path, folder: Path, args: argparse.Namespace) -> Spent:
    """The folder is the run's home, so a second run there finds what the first one kept."""
    folder.mkdir(exist_ok=True)
    eight = folder / "tasks.jsonl"
    eight.write_text("\n".join(json.dumps({"response": r, "rubric": RUBRIC}) for r in RESPONSES))
    settings = ["RUBRICJUDGE_PRECISION=int8", f"HF_HUB_CACHE={HF_HUB_CACHE}", f"PYTHONPATH={code}"]
    python = ["env", *settings, *(ONLY_AVX2 if args.avx2 else []), sys.executable]
    options = [args.tasks.resolve() if args.tasks else eight, f"--model={args.model}", "--no-cache"]
    return measure([*python, "-m", "rubricjudge", "grade", *options], folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tasks", nargs="?", type=Path)
    parser.add_argument("--model", default="local")
    parser.add_argument("--avx2", action="store_true", help="use no newer instructions")
    parser.add_argument("--against", type=Path, help="also time the code in this folder")
    args = parser.parse_args()
    runs = {}
    with TemporaryDirectory() as scratch:
        if args.against:
            runs[args.against.name] = grade(args.against.resolve(), Path(scratch, "other"), args)
        for name in ("first", "second"):
            runs[name] = grade(HERE.parent, Path(scratch, "ours"), args)
    second = runs["second"]
    print_heading("run", "seconds", "CPU seconds", "peak GB", "second / this", "in CPU time")
    for name, run in runs.items():
        spent = f"{run.seconds:.0f}", f"{run.cpu_seconds:.0f}", f"{run.megabytes / 1000:.1f}"
        ratios = second.seconds / run.seconds, second.cpu_seconds / run.cpu_seconds
        print_row(name, *spent, *(f"{ratio:.2f}" for ratio in ratios))
    # What follows "Usage" differs: the second run doesn't read the worked examples.
    if second.printed.partition("Usage")[0] != runs["first"].printed.partition("Usage")[0]:
        raise SystemExit("The two runs gave different verdicts or probabilities.")


if __name__ == "__main__":
    main()
