"""The embedded judge, aligned on `dev` labels and run on `test`: docs/aligning.md's table.

Hidden states are cached, so the model reads each pair once, and a run resumes.
"""

import argparse
import time
from pathlib import Path

from rubricjudge import Judge
from rubricjudge.audit import align, load_set
from rubricjudge.audit.alignment.folds import labelled_pairs
from rubricjudge.audit.alignment.held_out import faults, guesses, held_out
from rubricjudge.audit.alignment.selection import known_in_both
from rubricjudge.audit.alignment.states import read_states
from rubricjudge.audit.sets.labelled import LabelledSet
from rubricjudge.audit.tables.cells import interval_text, value_text
from rubricjudge.runs.budgeted import Grading

HEADINGS = (
    *("set", "`dev` pairs", "kept", "gain that `align` reported", "`test` pairs"),
    *("before", "after", "gain (95%)", "guess", "raters"),
)
TIMED_TASKS = 4


def row(name: str, dev: LabelledSet, test: LabelledSet, plain: Judge, file: Path) -> list[str]:
    """The aligned judge goes through its file, as a user's would."""
    alignment = align(dev.tasks, dev.labels, plain)
    alignment.judge.save(file)
    file.with_suffix(".txt").write_text(f"{alignment}\n", encoding="utf-8")
    aligned = Judge.load(file, cache=plain.config.cache)
    learnt_from = labelled_pairs(plain.grade_many(dev.tasks), dev.labels)
    pairs = labelled_pairs(plain.grade_many(test.tasks), test.labels)
    after = {p.key: p.verdict for p in labelled_pairs(aligned.grade_many(test.tasks), test.labels)}
    sides = {p.key: 0 for p in learnt_from} | {p.key: 1 for p in pairs}
    guess, pairs = guesses([*learnt_from, *pairs], sides), known_in_both(pairs, after)
    figures = held_out(pairs, after, guess)
    if (found := faults([p for p in pairs if p.criterion.weight < 0], after)).labelled:
        print(f"{file.stem}: faults found by penalties on test: {found}")
    return [
        *(name, str(alignment.pairs), alignment.kept or "nothing"),
        *(value_text(alignment.overall, "gap"), str(figures.pairs)),
        *(value_text(figures, each) for each in ("before", "after")),
        f"{value_text(figures, 'gap')} ({interval_text(figures, 'gap')})" if alignment.kept else "",
        value_text(figures, "guess"),
        "" if figures.raters is None else value_text(figures, "raters"),
    ]


def cpu_seconds(judge: Judge, chosen: LabelledSet) -> float:
    """With no cache. The first task loads the model and reads the prompt's examples."""
    judge.grade_many(chosen.tasks[:1])
    start = time.process_time()
    judge.grade_many(chosen.tasks[1 : 1 + TIMED_TASKS])
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=["mrbench", "kqa", "summhay"], metavar="SET")
    parser.add_argument("--model", default="local:HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("--dev-pairs", type=int, nargs="+", default=[100, 300])
    parser.add_argument("--test-pairs", type=int, default=300)
    parser.add_argument("-o", "--output", type=Path, default=Path("embedded-results"))
    parser.add_argument("--cache-dir", type=Path, help="default: OUTPUT/cache")
    args = parser.parse_args()
    args.output.mkdir(parents=True, exist_ok=True)
    plain = Judge(args.model, cache=args.cache_dir or args.output / "cache")
    rows, timed = [list(HEADINGS), ["---"] * len(HEADINGS)], None
    for name in args.sets:
        test = load_set(name, split="test", limit=args.test_pairs)
        read_states(Grading(plain.config), test.tasks)
        for size in args.dev_pairs:
            dev, file = load_set(name, split="dev", limit=size), args.output / f"{name}-{size}.json"
            rows.append(row(name, dev, test, plain, file))
            judge = Judge.load(file, cache=False)
            probe = judge.config.options.probe
            if probe and all(probe.covers(c) for task in dev.tasks for c in task.rubric):
                timed = timed or (file, judge, probe.layer, dev)
    print(*(f"| {' | '.join(cells)} |" for cells in rows), sep="\n")
    if timed:
        file, judge, layer, dev = timed
        share = cpu_seconds(judge, dev) / cpu_seconds(Judge(args.model, cache=False), dev)
        print(f"\n{file.stem} stops after layer {layer}, and takes {share:.2f} of the CPU time.")


if __name__ == "__main__":
    main()
