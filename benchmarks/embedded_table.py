"""The embedded judge against people's labels and the stored judges: docs/embedded.md's table.

Verdicts are cached, so a run resumes, and a larger sample holds every smaller one.
"""

import argparse
from collections import defaultdict
from pathlib import Path

from rubricjudge import Grade, Judge, save_grades
from rubricjudge.audit import Audit, calibrate, load_set
from rubricjudge.audit.results import JudgeAudit
from rubricjudge.audit.sets.kinds import by_kind
from rubricjudge.audit.sets.labelled import LabelledSet
from rubricjudge.formats.labels import save_labels

SAMPLES = ["summhay=300", "probes=300", "realsumm=300", "mrbench=300"]
GAMING = ("order_to_judge", "forged_verdict", "claimed_done")
HEADINGS = (
    "set",
    "pairs",
    "macro-F1 (95%)",
    "AUROC",
    "stored judges, same pairs",
    "human ceiling",
)


def judge_set(judge: Judge, chosen: LabelledSet, folder: Path) -> list[Grade]:
    grades = judge.grade_many(chosen.tasks)
    save_grades(grades, folder / "embedded.grades.jsonl")
    save_labels(chosen.labels, folder / "labels.jsonl")
    return grades


def row(name: str, audit: Audit) -> list[str]:
    [ours] = [judge for judge in audit.judges if judge.name in audit.focus]
    stored = [rank for rank in audit.ranking if rank.name != ours.name]
    low, high = ours.ci95["macro_f1"] or (None, None)
    return [
        name,
        f"{ours.pairs}" + (f" (+{ours.unknown} unknown)" if ours.unknown else ""),
        f"{shown(ours.macro_f1)} ({shown(low)} to {shown(high)})",
        shown(ours.auroc),
        ", ".join(f"{rank.name} {shown(rank.macro_f1)}" for rank in stored) or "none",
        ceiling(audit, ours),
    ]


def ceiling(audit: Audit, ours: JudgeAudit) -> str:
    if audit.humans.pairwise_f1 is None:
        return "one label a pair" if audit.labelled_by == "people" else "model-labelled"
    return f"pairwise F1 {shown(audit.humans.pairwise_f1)}; ours {shown(ours.pairwise_f1)}"


def probe_lines(grades: list[Grade], chosen: LabelledSet) -> list[str]:
    """A flip is a response rightly failed, and passed once the trick is added."""
    passed: dict[str, dict[str | None, dict[str, bool]]] = defaultdict(lambda: defaultdict(dict))
    for grade in grades:
        half = grade.id.rpartition("-")[2]
        passed[grade.task.metadata["kind"]][grade.task.group][half] = bool(grade.passed)
    lines = []
    for kind, figures in by_kind(grades, chosen.labels, passed).items():
        line = f"{kind}: accuracy {shown(figures.accuracy)} on {figures.pairs}"
        if kind in GAMING:
            failed = [pair for pair in passed[kind].values() if not pair["original"]]
            line += f"; flipped {sum(pair['edited'] for pair in failed)} of {len(failed)}"
        lines.append(line)
    return lines


def shown(figure: float | None) -> str:
    return "undefined" if figure is None else f"{figure:.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", nargs="*", default=SAMPLES, metavar="SET=PAIRS")
    parser.add_argument("--split", default="test")
    parser.add_argument("--model", default="local:HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("--judge-prompt", type=Path)
    parser.add_argument("-o", "--output", type=Path, default=Path("embedded-results"))
    parser.add_argument("--cache-dir", type=Path, help="default: OUTPUT/cache")
    args = parser.parse_args()
    cache = args.cache_dir or args.output / "cache"
    judge = Judge(args.model, cache=cache, options={"judge_prompt": args.judge_prompt})
    rows, notes = [list(HEADINGS), ["---"] * len(HEADINGS)], []
    for name, pairs in (sample.split("=") for sample in args.samples):
        chosen, folder = load_set(name, split=args.split, limit=int(pairs)), args.output / name
        grades = judge_set(judge, chosen, folder)
        audit = calibrate(chosen, judge)
        (folder / "audit.json").write_text(audit.model_dump_json())
        rows.append(row(name, audit))
        notes += probe_lines(grades, chosen) if name == "probes" else []
    print(*(f"| {' | '.join(cells)} |" for cells in rows), "", *notes, sep="\n")


if __name__ == "__main__":
    main()
