"""Labels on whole tasks, read as people save them."""

import openpyxl
import pytest

from rubricjudge.audit import Label, audit, load_labels
from rubricjudge.audit.labels.whole import read_task_labels
from rubricjudge.formats.labels import save_labels
from rubricjudge.model.errors import InputError
from tests.audit.test_audit import graded


@pytest.fixture
def load(tmp_path):
    def loaded(text, **more):
        path = tmp_path / ("l.jsonl" if text.startswith("{") else "l.csv")
        path.write_text(text, "utf-8")
        return load_labels(path, **more)

    return loaded


def said(labels):
    found = read_task_labels(labels)
    return found.kind, [(x.value, x.label.reason) for each in found.tasks.values() for x in each]


@pytest.mark.parametrize(
    "text",
    [
        "task_id,label,reason\na,up,\nb,down,Too vague",
        "id,Thumbs up?,Comment,user_id,created_at\na,TRUE,,u1,2026-01-02\nb,FALSE,Too vague,u2,",
        "id;feedback;notes\na;👍🏽;\nb;👎;Too vague\nc;;",
        "id,vote,why\na,'+1,\nb,-1,Too vague",
        "id,prompt,response,label,critique\na,q,r,Pass,\nb,q,s,Fail,Too vague",
        "id,rating,feedback\na,THUMBS_UP,\nb,Not helpful,Too vague",
        "id,criterion,label,reason\na,overall,good,\nb,overall,bad,Too vague",
        '{"id": "c"}\n{"id": "a", "score": 1}\n{"id": "b", "score": 0, "comment": "Too vague"}',
    ],
)
def test_thumbs_keep_their_comments(load, text, tmp_path):
    labels = load(text)
    assert said(labels) == ("thumbs", [(1, None), (0, "Too vague")])
    save_labels(labels, tmp_path / "saved.jsonl")
    assert said(load_labels(tmp_path / "saved.jsonl")) == said(labels)


@pytest.mark.parametrize("cell", ["4", "4,0", "4/5", "4 out of 5", "4 stars", "4 - good", "★★★★☆"])
def test_ratings(load, cell):
    assert said(load(f"id;Rating (1-5)\na;{cell}\nb;1")) == ("rating", [(4, None), (1, None)])


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in [("Task ID", "Stars", "Comment"), (1, 4.5, None), (2, 1, "Rude")]:
        book.active.append(row)
    book.save(tmp_path / "l.xlsx")
    assert said(load_labels(tmp_path / "l.xlsx")) == ("rating", [(4.5, None), (1, "Rude")])


def test_other_columns_and_words_can_be_mapped(load):
    text = '{"trace": "a", "fb": {"r": "Superb", "t": "Yes!"}}\n{"trace": "b", "fb": {"r": "Meh"}}'
    columns = {"task_id": "trace", "label": "fb.r", "reason": "fb.t"}
    labels = load(text, columns=columns | {"label:Superb": "5", "label:Meh": "2"})
    assert said(labels) == ("rating", [(5, "Yes!"), (2, None)])


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("id,thumbs\na,up\nb,neutral", "no opinion of the task: 1 label"),
        ("id,score\na,1\nb,0\nc,-1", "if it means no vote"),
        ("id,stars,thumbs\na,5,up", "'stars' is left out"),
    ],
)
def test_what_is_left_out_or_doubtful_is_said(load, text, warning):
    [found] = read_task_labels(load(text)).warnings
    assert warning in found


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,rating\na,5\nb,Poor", "line 3, column 'rating': can't read the label 'Poor'"),
        ("id,rating\na,5\nb,down", "use one kind"),
        ("id,rating\na,4/5\nb,6/10", "use one scale"),
        ("id,rater,label\na,ana,up\na,ana,down", "keep one"),
        ("id,thumbs_up,thumbs_down\na,0,0", "put them in one column"),
        ("id,criterion,label\na,c1,yes\na,,no", "line 3: the criterion is blank"),
        ("id,facet,label\na,x,yes\na,y,no", "differ in 'facet'"),
        ("id,facet,score\na,c1,1\nb,c2,0", "'c1' is a criterion"),
        ("id,rating,response_hash\na,5,0123456789abcdef", "another response"),
        ("id,rating\nz,5", "Use the same task ids"),
        ("id,verdict_of_mine\na,yes", "--map label=COLUMN"),
    ],
)
def test_what_would_be_misread_is_refused(load, text, message):
    with pytest.raises(InputError, match=message):
        audit([graded("a"), graded("b")], load(text))


def test_a_criterion_keeps_a_name_such_as_overall():
    rubric = [{"id": "overall", "text": "Is good"}]
    result = audit([graded("a", [1], rubric=rubric)], [Label("a", "overall", "yes")])
    assert (result.whole_tasks, result.judges[0].pairs) == (None, 1)


def test_an_unreadable_score_does_not_stop_an_audit_on_criteria(load):
    result = audit([graded("a")], load("id,c1,c2,score\na,yes,no,B+"))
    assert (result.whole_tasks, result.judges[0].pairs) == (None, 2)
    assert "can't read the label 'B+'" in result.warnings[0]


def test_a_criterion_in_another_case_is_unmatched_and_no_thumb():
    grade = graded("a", rubric=[{"id": "helpful", "text": "Helps"}, {"id": "kind", "text": "Kind"}])
    result = audit([grade], [Label("a", "Helpful", "yes"), Label("a", "kind", "no")])
    assert result.whole_tasks is None
    assert "criterion 'Helpful'" in result.warnings[0]


def test_a_row_of_totals_does_not_turn_thumbs_into_ratings(load):
    result = audit([graded(id) for id in "abc"], load("id,thumbs\na,1\nb,1\nc,0\nTotal,2"))
    assert (result.whole_tasks.kind, result.whole_tasks.labels) == ("thumbs", 3)
    assert "such as 'Total'" in result.warnings[0]


def warnings_on(labels):
    return " ".join(audit([graded("a"), graded("b")], labels).warnings)


@pytest.mark.parametrize(
    "text",
    [
        "id,label\na,met\na,unmet\nb,met",
        "id,question,score\na,Is it right?,1\nb,Is it kind?,0",
        "id,rating\na,5\na,2\nb,4\nb,1",  # as many as each task has criteria
        "id,criterion,label\na,c1,yes\na,helpful,no",
        '{"id": "a", "criterion": "c1", "label": 1}\n{"id": "a", "critrion": "c2", "label": 0}',
    ],
)
def test_labels_that_may_have_lost_their_criterion_get_a_warning(load, text):
    assert "read as on whole tasks" in warnings_on(load(text))


@pytest.mark.parametrize(
    "text",
    [
        "id,label\na,up\nb,down",
        "id,thumbs\na,1\nb,0",
        "id,rater,rating\na,ana,5\na,ben,2\nb,ana,4\nb,ben,1",
        "id,criterion,label\na,overall,yes\nb,overall,no",
    ],
)
def test_labels_that_are_plainly_on_whole_tasks_get_none(load, text):
    assert warnings_on(load(text)) == ""


def test_a_criterion_column_that_is_blank_throughout_is_refused(load):
    with pytest.raises(InputError, match="line 2: the criterion is blank"):
        load("id,criterion,label\na,,yes\na,,no")


@pytest.mark.parametrize(("judged", "labelled"), [("7", "7.0"), ("7.0", "7")])
def test_ids_that_were_saved_as_decimals_are_named_as_the_cause(load, judged, labelled):
    grades, text = [graded(judged), graded("a")], f"id,criterion,label\n{labelled},c1,yes"
    with pytest.raises(InputError, match=f"line 2: task '{labelled}' .* saved as decimals"):
        audit(grades, load(text))
    assert "saved as decimals" in audit(grades, load(f"{text}\na,c1,yes")).warnings[0]


def test_labels_for_two_models_are_not_pooled_in_silence(load):
    assert "models 'x' and 'y'" in warnings_on(load("id,model,thumbs\na,x,up\na,y,down"))
    assert warnings_on(load("id,model,thumbs\na,x,up\nb,y,down")) == ""
