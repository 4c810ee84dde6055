import json
from dataclasses import replace
from pathlib import Path

import pytest

from rubricjudge import Criterion, InputError, rank, save_grades
from rubricjudge.audit import (
    audit,
    choose_cascade,
    corrected_scores,
    draw_for_labelling,
    fit_judge,
    load_labels,
)
from rubricjudge.formats.labels import save_labels
from rubricjudge.model.verdict import Verdict
from rubricjudge.scoring.rules import make_grade
from tests.audit.swap.judges import blind, graded, strict, tasks
from tests.browser import chromium, watched_page

A, B = graded("strict", tasks(120), strict), graded("blind", tasks(120), blind)
LEAKS = {(str(n), "leaks") for n in range(1, 120, 4)}


def filled(blanks):
    return [replace(x, label=bool(strict(int(x.task_id), x.criterion))) for x in blanks]


def keys(labels):
    return [(label.task_id, label.criterion) for label in labels]


def test_disagreements_are_drawn_and_a_larger_draw_holds_a_smaller():
    few, every = draw_for_labelling([A, B], 10), draw_for_labelling([A, B], 999)
    assert set(keys(every)) == LEAKS
    assert keys(few) == keys(every)[:10] != keys(draw_for_labelling([A, B], 10, seed=1))
    assert all(label.draw.startswith("disagree:") for label in few)


def test_the_least_sure_come_first_and_an_error_is_no_doubt():
    votes = [[1, 1, 1, 1], [1, 1, 1, 0], [1, 1, 0, 0], None, [None, 1, 1, 1]]
    grades = graded("a", tasks(5, ["Is right"]), lambda n, _: votes[n])
    assert [label.task_id for label in draw_for_labelling(grades, pick="unsure")] == ["2", "1"]


@pytest.mark.parametrize(
    ("judged", "pick", "said"),
    [
        (A, "disagree", "two judges"),
        ([A, A], None, "differ on no pair"),
        (A, "unsure", "--samples 3"),
        (A, "hard", "no pick"),
    ],
)
def test_a_draw_with_nothing_to_ask_is_refused(judged, pick, said):
    with pytest.raises(InputError, match=said):
        draw_for_labelling(judged, pick=pick)


def test_the_pages_export_is_marked_and_the_commands_heed_the_mark(cli):
    save_grades(A, "a.jsonl")
    save_grades(B, "b.jsonl")
    assert "12 of the 30 pairs" in cli("label", "a.jsonl", "b.jsonl", "-n", 12).err
    assert "It is" not in Path("label.html").read_text("utf-8")  # the judges' reasons
    with chromium() as browser, watched_page(browser) as page:
        page.goto(Path("label.html").resolve().as_uri())
        page.keyboard.type("\n" + "y" * 12)
        with page.expect_download() as download:
            page.click("#save")
        download.value.save_as("labels.jsonl")
    rows = [json.loads(line) for line in Path("labels.jsonl").read_text().splitlines()]
    assert [(row["task_id"], row["criterion"]) for row in rows] == keys(
        draw_for_labelling([A, B], 12)
    )
    assert all(row["draw"].startswith("disagree:") for row in rows)

    scored = cli("score", "a.jsonl", "--labels", "labels.jsonl")
    assert (scored.code, "no random sample" in " ".join(scored.err.split())) == (2, True)
    for judge in ("a.jsonl", "b.jsonl"):  # One is right on every label, and the other on none.
        assert cli("audit", judge, "--labels", "labels.jsonl", "--fail-under", 0.5).code == 3


def test_hard_pairs_say_which_judge_wins_and_nothing_of_either_in_general():
    labels = filled(draw_for_labelling([A, B]))
    found = audit([A, B], labels)
    assert found.hard_pairs
    assert "strict on 30 and with blind on 0, so strict is right more" in found.conclusion
    for judge in found.judges:
        assert (judge.trust, judge.concerns, judge.guess) == ("too_little_evidence", [], None)
    assert "FAILS" not in str(audit(B, labels, focus="blind"))
    assert "may be chance" in audit([A, B], labels[:3]).conclusion


def test_one_judges_hard_pairs_name_no_winner():
    given = tasks(200, ["Is right"])  # Every answer is right. `better` errs on 20, `worse` on 60.
    better = graded("better", given, lambda n, _: [1, 0, 0] if n < 20 else [1, 1, 1])
    worse = graded("worse", given, lambda n, _: not 15 <= n < 75)
    third = graded("third", given, lambda *_: 1)

    def conclusion(judged, pick):
        labels = [replace(x, label=True) for x in draw_for_labelling(judged, pick=pick)]
        return audit([better, worse], labels).conclusion

    assert "better on 55 and with worse on 15, so better is" in conclusion([better, worse], None)
    for judged, pick in (([better], "unsure"), ([better, third], "disagree")):
        assert "worse on 15 and with better on 0. That names no winner" in conclusion(judged, pick)


def test_a_dispute_over_a_condition_is_drawn_and_counts_towards_a_winner():
    given = tasks(30, [Criterion("Warns", id="warns", when="It gives a dose")])
    met = Verdict.of_value("warns", 1.0)
    applies = met.model_copy(update={"condition": met})
    off = Verdict(id="warns", status="not_applicable", condition=Verdict.of_value("warns", 0.0))
    judges = {
        name: [make_grade(task, [verdict]) for task in given]
        for name, verdict in (("keen", applies), ("lax", off))
    }
    labels = [replace(x, label="met") for x in draw_for_labelling(judges)]
    assert "keen on 30 and with lax on 0, so keen is right" in audit(judges, labels).conclusion


@pytest.mark.parametrize(
    "use",
    [
        lambda labels: corrected_scores(A, labels),
        lambda labels: fit_judge(A, labels),
        lambda labels: choose_cascade(A, B, labels, max_disagreement=0.1),
        lambda labels: rank({"a": A, "b": B}, labels={"a": labels}),
    ],
)
def test_what_needs_a_random_sample_refuses_hard_pairs(use, tmp_path):
    save_labels(filled(draw_for_labelling([A, B])), tmp_path / "labels.csv")
    with pytest.raises(InputError, match="no random sample"):
        use(load_labels(tmp_path / "labels.csv"))


def test_beside_a_random_sample_hard_pairs_are_left_out_with_a_warning():
    hard, fair = filled(draw_for_labelling([A, B])), filled(draw_for_labelling(B, 40))
    mixed = corrected_scores(B, [*hard, *fair])
    assert (mixed.score, mixed.random_sample) == (corrected_scores(B, fair).score, True)
    audited = audit(B, [*hard, *fair])
    assert (audited.judges, audited.hard_pairs) == (audit(B, fair).judges, False)
    for found in (mixed, audited):
        assert any("left out 30 labels" in warning for warning in found.warnings)
