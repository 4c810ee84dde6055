"""Our figures on the public sets, against those from scikit-learn and krippendorff."""

import csv
import json
import os
from collections import Counter
from functools import cache
from pathlib import Path

import krippendorff
import pytest

from rubricjudge.audit.agreement import audit
from rubricjudge.audit.sets.calibrate import calibrate, load_set
from rubricjudge.audit.sets.manifest import read_manifest
from rubricjudge.model.verdict import Verdict
from rubricjudge.scoring.rules import make_grade

REFERENCE = Path(os.environ.get("RUBRICJUDGE_DATA", "")) / "reference.json"
pytestmark = pytest.mark.skipif(
    not (os.environ.get("RUBRICJUDGE_DATA") and REFERENCE.is_file()),
    reason="RUBRICJUDGE_DATA doesn't name a folder with the public sets and reference.json",
)

FIGURES = {
    "pairs": "n",
    "accuracy": "acc",
    "balanced_accuracy": "bacc",
    "macro_f1": "macro_f1",
    "kappa": "kappa",
    "mcc": "mcc",
}
whole = cache(load_set)


@cache
def reference(key):
    return json.loads(REFERENCE.read_bytes())[key]


@cache
def stored_audit(name, part="all"):
    return calibrate(whole(name) if part == "all" else whole(name).with_text())


def judge_of(found, name):
    return next(judge for judge in found.judges if judge.name == name)


def exactly(value):
    return pytest.approx(value, rel=0, abs=1e-9)


def assert_same_figures(judge, right):
    assert judge.confusion.model_dump() == {cell: right[cell] for cell in ("tp", "fp", "fn", "tn")}
    assert {ours: getattr(judge, ours) for ours in FIGURES} == exactly(
        {ours: right[theirs] for ours, theirs in FIGURES.items()}
    )
    assert judge.leniency == exactly((right["fp"] - right["fn"]) / right["n"])


@pytest.mark.parametrize("name", read_manifest("summhay").stored_judges)
def test_summhay(name):
    judge, right = judge_of(stored_audit("summhay"), name), reference(f"summhay.predictions_{name}")
    assert_same_figures(judge, right["full"])
    assert judge.weighted_kappa == exactly(right["qwk"])
    assert judge.cost_per_1000 is None


@pytest.mark.parametrize("part", ["all", "with_text"])
@pytest.mark.parametrize("name", ["cgpt", "claude3-opus", "claudev13", "claudev21", "gpt4"])
def test_ttcw(name, part):
    found = stored_audit("ttcw", part)
    assert_same_figures(judge_of(found, name), reference(f"ttcw.judge.{name}.{part}"))
    assert found.humans.alpha == exactly(reference(f"ttcw.human.{part}")["alpha"])


def test_the_ttcw_audit_says_not_to_trust_its_stored_judges():
    found = stored_audit("ttcw")
    assert [judge.trust for judge in found.judges] == ["no"] * 7
    assert found.conclusion.startswith("Do not trust")
    assert judge_of(found, "gemini-pro").unknown == 14 + 50


def test_realsumm():
    labelled, shape = whole("realsumm"), reference("realsumm.shape")
    all_met = [
        make_grade(task, [Verdict.of_value(criterion.id, 1) for criterion in task.rubric])
        for task in labelled.tasks
    ]
    found = audit({"all met": all_met}, labelled.labels)
    [judge] = found.judges
    assert found.humans.alpha == exactly(reference("realsumm.human")["alpha"])
    assert (found.humans.pairs, judge.groups) == (shape["units"], shape["docs"])
    majority = {"met": judge.confusion.tp, "unmet": judge.confusion.fp, "tie": judge.ties}
    assert majority == shape["majority"]


def test_mrbench():
    labelled, right = whole("mrbench"), reference("mrbench.MRBench_V2.json")
    assert Counter(task.metadata["tutor"] for task in labelled.tasks) == right["tutors"]
    given = Counter((label.criterion, label.label) for label in labelled.labels)
    assert all(
        answer in c.scale or c.id == "reveals"
        for c in labelled.tasks[0].rubric
        for id, answer in given
        if id == c.id
    )
    assert given["guides", "partly"] == right["labels"]["Providing_Guidance"]["To some extent"]
    assert given["reveals", "no"] == right["labels"]["Revealing_of_the_Answer"]["No"]


def test_kqa():
    with (REFERENCE.parent / "kqa" / read_manifest("kqa").files[0].path).open(
        encoding="utf-8"
    ) as f:
        rows = list(csv.DictReader(f))
    labelled = whole("kqa")
    all_met = [
        make_grade(task, [Verdict.of_value(each.id, 1) for each in task.rubric])
        for task in labelled.tasks
    ]
    found = audit(all_met, labelled.labels)
    raters = [[int(row[f"label_{n}"] == "Entailment") for row in rows] for n in range(3)]
    assert found.humans.alpha == exactly(krippendorff.alpha(raters, level_of_measurement="nominal"))
    [judge] = found.judges
    assert judge.confusion.tp == sum(row["majority_label"] == "Entailment" for row in rows)
    assert {tag.name: tag.pairs for tag in judge.by_tag} == {"must_have": 217, "nice_to_have": 182}


@pytest.mark.parametrize("name", ["summhay", "realsumm", "ttcw", "mrbench", "kqa"])
def test_the_manifests_sizes_are_true(name):
    labelled = whole(name)
    sizes, groups = labelled.manifest.sizes, {task.group for task in labelled.tasks}
    assert (labelled.pairs, len(labelled.tasks)) == (sizes.pairs, sizes.tasks)
    assert len(groups) == sizes.groups
    assert set(labelled.manifest.dev) < groups
    assert labelled.part("dev", None, 0).pairs == sizes.dev_pairs
