import pytest

from rubricjudge import Criterion
from rubricjudge.audit import Label, audit
from rubricjudge.audit.labels.join import join_labels
from rubricjudge.formats.grades import save_grades
from rubricjudge.model.errors import InputError
from rubricjudge.model.task import Task
from rubricjudge.model.usage import Usage
from rubricjudge.model.verdict import Verdict
from rubricjudge.scoring.rules import make_grade

RUBRIC = [Criterion("Gives the dose", tags="facts"), Criterion("Urges drink", weight=-1)]


def graded(id, values=(1, 0), model="m", rubric=RUBRIC, response="r", **more):
    task = Task(id=id, response=response, rubric=rubric, **more)
    verdicts = [
        Verdict(id=c.id, status="undecided") if v is None else Verdict.of_value(c.id, v)
        for c, v in zip(task.rubric, values, strict=True)
    ]
    return make_grade(task, verdicts, judge={"model": model}, usage=Usage(calls=2, cost=0.004))


def labelled(tasks):
    return [Label(str(n), c, c == "c1") for n in range(tasks) for c in ("c1", "c2")]


@pytest.fixture
def labels_file(write_jsonl):
    rows = [
        {"task_id": x.task_id, "criterion": x.criterion, "label": x.label} for x in labelled(60)
    ]
    return write_jsonl(rows, "labels.jsonl")


def test_an_accent_matches_however_it_is_encoded():
    grades = [graded("7", [1], rubric=["Names the caf\u00e9"])]
    assert list(join_labels(grades, [Label(7, "Names the cafe\u0301", "yes")]).votes) == [
        ("7", None, "c1")
    ]


def test_labels_are_read_as_people_type_them():
    words = ["Yes", "y", "TRUE", "1", "pass", " MET", True, "No", "n", "FALSE", 0, "fail", "unmet"]
    joined = join_labels([graded("7")], [Label(7, " Gives  the dose", w) for w in [*words, None]])
    assert [value for _, value in joined.votes["7", None, "c1"]] == [1] * 7 + [0] * 6
    assert not joined.warnings
    assert "penalty" in join_labels([graded("7")], [Label("7", "c2", "pass")]).warnings[0]


def test_a_levels_name_comes_before_a_number():
    grade = graded("a", [1], rubric=[Criterion("Tone", levels={"1": 0, "2": 0.5, "3": 1})])
    joined = join_labels([grade], [Label("a", "c1", 1), Label("a", "c1", "2")])
    assert joined.votes["a", None, "c1"] == [(None, 0), (None, 0.5)]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([Label("a", "c1", "maybe", place="l.csv, line 3")], "l.csv, line 3: can't read"),
        ([Label("a", "c1", 5)], "can't read"),
        ([Label("a", "c1", "nan")], "can't read"),
        ([Label("a", "c1", "y", "ann"), Label("a", "c1", "n", "ann")], "keep one"),
        ([Label("a", "c1", "y", response_hash="0" * 16)], "another response"),
        ([Label("a", "c1", "y", criterion_text="Is kind")], "same rubric"),
        ([Label("s", "c1", "y")], "sample column"),
        ([Label("twice", "Same", "y")], "could be criterion"),
    ],
)
def test_bad_labels_are_refused(labels, message):
    grades = [graded("a"), graded("s", sample=0), graded("s", sample=1)]
    with pytest.raises(InputError, match=message):
        join_labels([*grades, graded("twice", rubric=["Same", " Same"])], labels)


def test_judges_of_different_responses_are_not_compared():
    with pytest.raises(InputError, match="another response"):
        audit([[graded("0")], [graded("0", response="other")]], labelled(1))


def test_task_level_leniency_and_a_table_that_borrows_the_rubric():
    grades = [graded("0"), graded("1"), graded("2", (1, None))]
    labels = [*labelled(3)[:3], Label("1", "c2", "met"), *labelled(3)[4:], Label("9", "c1", "y")]
    table = [Label("0", "Gives the dose", "no"), Label("0", "Nothing of ours", "no")]
    result = audit({"ours": grades, "theirs": table}, labels)
    ours, theirs = result.judges
    assert (ours.pairs, ours.unknown, ours.accuracy, ours.leniency) == (5, 1, 0.8, 0.2)
    assert (ours.task_level.tasks, ours.task_level.accuracy) == (2, 0.5)
    assert [(d.task_id, d.lenient) for d in ours.disagreements] == [("1", True)]
    assert [each.name for each in ours.by_criterion] == ["Urges drink", "Gives the dose"]
    assert ours.cost_per_1000 == pytest.approx(12 / 5)
    assert [pair.task_id for pair in ours.unmatched_labels] == ["9"]
    assert (theirs.by_tag[0].name, len(theirs.unmatched_verdicts)) == ("facts", 1)
    assert [(rank.name, rank.pairs) for rank in result.ranking] == [("ours", 1), ("theirs", 1)]
    assert "no verdict from ours" in str(result)


def test_clbench_statuses_of_the_wrong_length_are_unknown(write_jsonl):
    rows = [
        {"idx": n, "model_output": "r", "rubrics": ["a", "b"], "requirement_status": statuses}
        for n, statuses in enumerate([["yes", "No"], ["no"], []])
    ]
    [judge] = audit(write_jsonl(rows), labelled(3)).judges
    assert (judge.pairs, judge.unknown, judge.accuracy) == (2, 4, 1)


def test_undefined_figures_say_why():
    [judge] = audit([graded("0")], [Label("0", "c1", "y")]).model_dump(mode="json")["judges"]
    assert (judge["accuracy"], judge["kappa"], judge["ci95"]["kappa"]) == (1, None, None)
    assert judge["undefined"]["kappa"] == "every answer is the same"
    assert judge["trust"] == "too_little_evidence"


@pytest.mark.parametrize(
    ("right", "is_unknown", "trust", "code"),
    [
        (60, False, "yes", 0),
        (52, True, "with_care", 3),
        (0, True, "too_little_evidence", 3),
        (32, False, "no", 1),
    ],
)
def test_the_conclusion_and_the_gate(cli, write_jsonl, right, is_unknown, trust, code):
    truth = [(n % 2, 1 - n % 2) for n in range(60)]
    rest = [(None, None) if is_unknown else row[::-1] for row in truth[right:]]
    save_grades([graded(str(n), row) for n, row in enumerate(truth[:right] + rest)], "g.jsonl")
    rows = [{"task_id": n, "c1": first, "c2": second} for n, (first, second) in enumerate(truth)]
    labels_file = write_jsonl(rows, "labels.jsonl")
    ran = cli("audit", "g.jsonl", "--labels", labels_file, "--json", "--fail-under", 0.9)
    assert (ran.json["judges"][0]["trust"], ran.code) == (trust, code)
    assert cli("audit", "g.jsonl", "--labels", labels_file).code == 0


def test_blank_verdicts_in_a_table_do_not_pass_the_gate(cli, labels_file, tmp_path):
    rows = [
        f"{x.task_id},{x.criterion},{x.label if n < 60 else ''}" for n, x in enumerate(labelled(60))
    ]
    (tmp_path / "t.csv").write_text("\n".join(["task_id,criterion,label", *rows]))
    assert cli("audit", "t.csv", "--labels", labels_file, "--fail-under", 0.9).code == 3


def test_no_match_shows_ids_from_both_sides(cli, labels_file):
    save_grades([graded("other")], "g.jsonl")
    ran = cli("audit", "g.jsonl", "--labels", labels_file)
    assert ran.code == 2
    assert "task '0'" in ran.err
    assert "task 'other'" in ran.err


def test_several_judges_print_as_text_within_80_columns(cli, labels_file, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    save_grades([graded(str(n), (n % 2, 0), "[red]\x1b[2J") for n in range(60)], "a.jsonl")
    save_grades([graded(str(n), model="good") for n in range(60)], "b.jsonl")
    out = cli("audit", "a.jsonl", "b.jsonl", "--labels", labels_file).out
    assert out.startswith("Ranking")
    assert out.index("good") < out.index("[red]\\x1b[2J")
    *lines, _command_to_copy = out.splitlines()
    assert [line for line in lines if len(line) > 80] == []


def test_good_criteria_but_bad_tasks_are_not_simply_trusted():
    rubric = [f"Step {n}" for n in range(10)]
    people = [[0] * 10 if n % 3 == 0 else [1] * 10 for n in range(60)]
    grades = [graded(str(n), [0, *row[1:]], rubric=rubric) for n, row in enumerate(people)]
    labels = [Label(str(n), c, row[0]) for n, row in enumerate(people) for c in rubric]
    [judge] = audit(grades, labels).judges
    assert (judge.accuracy > 0.9, judge.trust) == (True, "with_care")
    assert "only 33% of tasks" in judge.conclusion


def test_a_judge_as_good_as_noisy_raters_is_trusted():
    truth = [n % 2 == 0 for n in range(1000)]
    strays = {"ann": range(80), "bo": range(80, 160), "cy": range(160, 240)}
    labels = [
        Label(str(n), "c", met ^ (n % 400 in wrong), rater)
        for rater, wrong in strays.items()
        for n, met in enumerate(truth)
    ]
    [judge] = audit([Label(str(n), "c", met) for n, met in enumerate(truth)], labels).judges
    assert (judge.ci95["pairwise_kappa"][0] < 0.6, judge.trust) == (True, "yes")
    assert "as well as they do with each other" in judge.conclusion
