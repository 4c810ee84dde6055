"""Each fault is planted in a rubric that is otherwise sound."""

import os
from collections import Counter
from pathlib import Path
from random import Random

import pytest

from rubricjudge import Criterion, InputError, Verdict, save_grades
from rubricjudge.audit import Label, load_set
from rubricjudge.formats.labels import save_labels
from rubricjudge.rubrics import check_rubric
from tests.rubrics import found, graded

SOUND = [f"Does thing {n}" for n in range(1, 6)]
ERROR = {"status": "error", "error": {"kind": "timeout", "message": "slow", "retryable": True}}


def rows(count=120, seed=0):
    """Each response's quality, and its verdicts on the sound criteria, which go with that."""
    rng = Random(seed)
    qualities = [rng.random() for _ in range(count)]
    return [(q, [rng.random() < 0.45 + 0.5 * q for _ in SOUND]) for q in qualities]


def run(planted=None, value=None, count=120, seed=0, **fields):
    rng = Random(f"planted {seed}")
    return [
        graded(
            n,
            [*SOUND, *filter(None, [planted])],
            [*values, *([value(quality, values, rng)] if planted else [])],
            **fields,
        )
        for n, (quality, values) in enumerate(rows(count, seed))
    ]


@pytest.mark.parametrize("count", [3, 12, 40, 400])
def test_a_sound_rubric_is_left_alone(count):
    assert [found(check_rubric(run(count=count, seed=seed))) for seed in range(5)] == [[]] * 5


PENALTY = Criterion("Is rude", weight=-1)
OPTIONAL = Criterion("Is planted", required=False)


@pytest.mark.parametrize(
    ("criterion", "value", "kind", "criteria"),
    [
        (OPTIONAL, lambda *_: 1, "never_fails", ["c6"]),
        (OPTIONAL, lambda *_: 0, "never_passes", ["c6"]),
        (Criterion("Is rude", weight=-1, required=False), lambda *_: 1, "never_passes", ["c6"]),
        (OPTIONAL, lambda q, v, rng: v[1] ^ (rng.random() < 0.03), "duplicate", ["c2", "c6"]),
        (PENALTY, lambda q, v, rng: not v[1], "duplicate", ["c2", "c6"]),
        (OPTIONAL, lambda q, v, rng: q < 0.4, "inverted", ["c6"]),
        (PENALTY, lambda q, v, rng: q > 0.6, "inverted", ["c6"]),
    ],
)
def test_a_planted_fault_is_found_and_nothing_else(criterion, value, kind, criteria):
    assert found(check_rubric(run(criterion, value))) == [(kind, criteria)]


def test_a_penalty_that_never_fires_is_not_called_dead():
    check = check_rubric(run(PENALTY, lambda *_: 0))
    assert check.findings == []
    assert any('No response incurred c6 "Is rude"' in note for note in check.notes)


def test_too_few_responses_give_no_finding_and_no_all_clear():
    check = check_rubric(run(OPTIONAL, lambda *_: 1, count=29))
    assert check.findings == [] and "no all-clear" in check.conclusion
    assert "6 of 6 criteria had too few verdicts" in check.notes[0]
    assert found(check_rubric(run(OPTIONAL, lambda *_: 1, count=30))) == [("never_fails", ["c6"])]


def test_a_response_counts_once_however_often_it_was_graded():
    grades = run(OPTIONAL, lambda *_: 1, count=10)
    check = check_rubric([grades] * 4)
    assert (check.responses, check.findings) == (10, [])


def test_failed_verdicts_are_no_evidence():
    check = check_rubric(run(OPTIONAL, lambda q, *_: ERROR if q < 0.9 else 0))
    assert check.findings == [] and "the judge failed" in check.warnings[0]


def test_a_criterion_that_raters_do_fail_is_not_dead():
    labels = [Label(str(n), "c6", n % 2) for n in range(40)]
    check = check_rubric(run(OPTIONAL, lambda *_: 1), labels)
    assert found(check) == [("disagreement", ["c6"])]
    assert "the judge and the raters differ 50% of the time" in check.findings[0].message


def test_the_few_that_decide_the_pass_rate():
    grades = [graded(n, SOUND, [n % 2, *(n % 50 != k for k in range(4))]) for n in range(100)]
    [finding] = check_rubric(grades).findings
    assert (finding.kind, finding.criteria) == ("dominant", ["c1"])
    assert "46 of the 54 responses that fail" in finding.message
    assert "92% would pass, and not 46%" in finding.message


def test_criteria_that_agree_only_because_good_work_passes_both_are_not_the_same():
    rubric = [f"Does thing {n}" for n in range(10)]
    rng = Random(0)
    values = [[(n % 2 == 0) ^ (rng.random() < 0.03) for _ in rubric] for n in range(60)]
    assert check_rubric([graded(n, rubric, row) for n, row in enumerate(values)]).findings == []


def test_the_same_words_need_no_data():
    check = check_rubric([graded(1, ["Is kind.", "is  kind", "Is brief"], [1, 1, 0])])
    assert found(check) == [("duplicate", ["c1", "c2"])]


def test_ratings_say_which_responses_are_good():
    """Two criteria that oppose each other: only people can tell which is the wrong way round."""
    grades = [graded(n, ["Is right", "Is wrong"], [n % 2, 1 - n % 2]) for n in range(40)]
    thumbs = [Label(str(n), None, "up" if n % 2 else "down") for n in range(40)]
    assert check_rubric(grades).findings == []
    assert found(check_rubric(grades, thumbs)) == [("inverted", ["c2"])]


def votes(values, judges):
    cast = [Verdict.of_value("c6", float(x), judge=j) for x, j in zip(values, judges, strict=True)]
    return {"status": "met" if values[-1] else "unmet", "value": float(values[-1]), "votes": cast}


@pytest.mark.parametrize(("judges", "who"), [("aaa", "two samples of one"), ("abc", "two judges")])
def test_votes_that_are_tossed_coins(judges, who):
    grades = run(OPTIONAL, lambda q, v, rng: votes([rng.random() < 0.5 for _ in judges], judges))
    [finding] = check_rubric(grades).findings
    assert (finding.kind, finding.criteria) == ("disagreement", ["c6"]) and who in finding.message


def test_a_cascades_hard_cases_are_no_vote():
    def passed_on(quality, *_):
        return votes([quality < 0.5, quality >= 0.5], "ab") | {"judge": "b"}

    assert check_rubric(run(OPTIONAL, passed_on)).findings == []


def test_two_judges_files():
    first = run(OPTIONAL, lambda q, *_: q > 0.5)
    second = run(OPTIONAL, lambda q, v, rng: rng.random() < 0.5, judge="other")
    assert found(check_rubric([first, second])) == [("disagreement", ["c6"])]


def test_raters_who_disagree_with_no_grades_at_all():
    rng = Random(0)
    labels = [
        Label(str(n), f"c{k}", rng.random() < 0.5 if k == 3 else value ^ (rng.random() < 0.05), who)
        for n, (_, values) in enumerate(rows())
        for k, value in enumerate(values, start=1)
        for who in "abc"
    ]
    check = check_rubric([grade.task for grade in run()], labels)
    assert found(check) == [("disagreement", ["c3"])]


def leaderboard(runs, planted=True, seed=0):
    """Every task has criteria of its own under the same ids. Task 3's c5 is never met."""
    rng = Random(seed)
    return [
        [
            graded(
                task,
                [f"Gives fact {k} of {task}" for k in range(5)],
                [rng.random() < 0.6 and not (planted and (task, k) == (3, 4)) for k in range(5)],
                response=f"Run {n} on {task}",
            )
            for task in range(20)
        ]
        for n in range(runs)
    ]


def test_a_tasks_own_criterion_is_judged_over_runs():
    [finding] = check_rubric(leaderboard(12)).findings
    assert (finding.kind, finding.criteria, finding.tasks) == ("never_passes", ["c5"], ["3"])
    assert finding.message.startswith("In task '3': c5 \"Gives fact 4 of 3\" is met by none of 12")


@pytest.mark.parametrize("runs", [1, 5, 8])
def test_criteria_that_go_one_way_by_luck_are_left_alone(runs):
    assert check_rubric(leaderboard(runs, planted=False)).findings == []


def test_what_may_be_luck_is_still_counted():
    assert "went one way on every run" in check_rubric(leaderboard(5)).notes[0]


def test_labels_find_their_run(cli):
    runs = leaderboard(12)
    for n, grades in enumerate(runs):
        save_grades(grades, f"run{n}.jsonl")
    files = [f"run{n}.jsonl" for n in range(12)]
    save_labels([Label("3", "c5", "yes", model="run7")], "labels.jsonl")
    assert (
        cli("rubric", "check", *files, "--labels", "labels.jsonl", "--json").json["findings"] == []
    )
    save_labels([Label("3", "c5", "yes")], "labels.jsonl")
    ran = cli("rubric", "check", *files, "--labels", "labels.jsonl")
    assert ran.code == 2 and "could be about any of" in ran.err


def test_labels_that_match_nothing_are_refused():
    with pytest.raises(InputError, match="no label matches these tasks"):
        check_rubric(run(), [Label("elsewhere", "c1", 1)])


def test_the_command_makes_no_call_and_prints_texts_as_text(cli, fake, monkeypatch):
    monkeypatch.setenv("RUBRICJUDGE_MODEL", "some-model")
    save_grades(run(Criterion("[red]\x1b[2J", required=False), lambda *_: 1), "grades.jsonl")
    [finding] = cli("rubric", "check", "grades.jsonl", "--json").json["findings"]
    assert (finding["kind"], finding["criteria"]) == ("never_fails", ["c6"])
    ran = cli("rubric", "check", "grades.jsonl")
    assert ran.code == 0 and "[red]\\x1b[2J" in ran.out and "\x1b" not in ran.out
    assert "This run" not in ran.err


@pytest.mark.skipif(not os.environ.get("RUBRICJUDGE_DATA"), reason="set RUBRICJUDGE_DATA")
@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("mrbench", {}),
        ("realsumm", {"inverted": 1, "never_passes": 86, "duplicate": 84, "never_fails": 51}),
        ("ttcw", {"disagreement": 10}),
    ],
)
def test_the_manuals_counts_on_peoples_labels(name, kinds):
    labelled = load_set(name)
    assert Counter(x.kind for x in check_rubric(labelled.tasks, labelled.labels).findings) == kinds


def test_a_guard_with_no_weight_is_not_called_dead():
    assert check_rubric(run(Criterion("Is a guard", weight=0), lambda *_: 1)).findings == []


def test_a_condition_that_never_holds_is_named():
    idle = Criterion("Apologises", when="A refund is given")
    notes = check_rubric(run(idle, lambda *_: {"status": "not_applicable"})).notes
    assert notes[0].startswith('The condition of c6 "Apologises" held for no response')
    assert notes[1].startswith('1 of 6 criteria (c6 "Apologises") had too few verdicts')


def test_a_rubric_before_and_after_an_edit_is_not_one_rubric():
    def runs(id):
        rubric = [Criterion(f"Is {id}", id=id), *SOUND[:4]]
        return [graded(n, rubric, [n % 2, *(n % 50 != k for k in range(4))]) for n in range(100)]

    check = check_rubric([runs("old"), runs("new")])
    assert found(check) == [("dominant", ["old"]), ("dominant", ["new"])]
    assert [each.alone for each in check.rates[:2]] == [46, 46]


def test_a_new_description_makes_a_new_criterion():
    described = Criterion("Is planted", required=False, description="Only oaks count.")
    check = check_rubric([run(OPTIONAL, lambda q, *_: q > 0.5), run(described, lambda *_: 0)])
    assert found(check) == [("never_passes", ["c6"])] and check.criteria == 7


@pytest.mark.parametrize("group", [None, "all"])
def test_a_criterion_that_a_few_tasks_share_is_found_with_those_tasks(group):
    def grade(task, n, rng):
        is_planted = task in (3, 7)
        rubric = [f"Fact {k} of {task}" for k in range(4)] + ["Cites it"] * is_planted
        values = [rng.random() < 0.6 for _ in range(4)] + [0] * is_planted
        return graded(task, rubric, values, response=f"Run {n}", group=group)

    rng = Random(0)
    check = check_rubric([[grade(task, n, rng) for task in range(10)] for n in range(8)])
    [finding] = [each for each in check.findings if each.kind == "never_passes"]
    assert (finding.criteria, finding.tasks, check.rates) == (["c5"], ["3", "7"], [])
    assert group or finding.message.startswith("In tasks '3' and '7': c5")


def test_a_criterion_that_most_of_a_few_tasks_have_is_shared():
    grades = [graded(n, SOUND[: 5 if n else 4], [1] * (5 if n else 4)) for n in range(8)]
    assert [each.responses for each in check_rubric(grades).rates] == [8, 8, 8, 8, 7]


def test_a_few_runs_do_not_clear_a_criterion_of_favouring_bad_responses():
    assert "100 of 100 criteria had under 20 verdicts" in str(check_rubric(leaderboard(6)))


def on_a_scale(text):
    return Criterion(text, required=False, levels={str(n + 1): n / 4 for n in range(5)})


@pytest.mark.parametrize(("levels", "kinds"), [((0, 3), ["disagreement"]), ((3, 4), [])])
def test_levels_disagree_by_how_far_apart_they_are(levels, kinds):
    def by(judge):
        rng = Random(judge)
        values = ([rng.choice(levels) / 4] for _ in range(60))
        return [graded(n, [on_a_scale("Is clear")], x, judge=judge) for n, x in enumerate(values)]

    assert [each.kind for each in check_rubric([by("a"), by("b")]).findings] == kinds


def test_a_copy_among_criteria_whose_top_level_is_rare():
    rng, rubric = Random(0), [on_a_scale(text) for text in "ABCD"]
    values = [[rng.randrange(5) / 4, rng.randrange(4) / 4, rng.randrange(4) / 4] for _ in range(60)]
    grades = [graded(n, rubric, [*row, row[0]]) for n, row in enumerate(values)]
    assert found(check_rubric(grades)) == [("duplicate", ["c1", "c4"])]


def test_what_only_some_criteria_had_data_for_is_said():
    labels = [Label(str(n), "c1", values[0]) for n, (_, values) in enumerate(rows(6))]
    notes = " ".join(check_rubric(run(OPTIONAL, lambda q, *_: q > 0.02), labels).notes)
    assert "6 of 6 criteria had two opinions on under 20 responses" in notes
    assert '1 of 6 criteria (c6 "Is planted") couldn\'t be compared' in notes


def test_runs_with_one_name_in_two_folders_are_told_apart(cli):
    for folder, grades in zip("ab", leaderboard(2), strict=True):
        Path(folder).mkdir()
        save_grades(grades, f"{folder}/grades.jsonl")
    save_labels([Label("3", "c5", "yes")], "labels.jsonl")
    ran = cli("rubric", "check", "a/grades.jsonl", "b/grades.jsonl", "--labels", "labels.jsonl")
    assert ran.code == 2 and "could be about any of" in ran.err


@pytest.mark.parametrize(
    ("source", "words"),
    [([[], []], "nothing to check"), ([graded(1, ["Is kind"], [ERROR])], "hold no verdict")],
)
def test_grades_with_nothing_in_them(source, words):
    with pytest.raises(InputError, match=words):
        check_rubric(source)
