from pathlib import Path

import pytest

from rubricjudge import save_grades
from rubricjudge.formats.saving import task_row
from rubricjudge.testing import FakeJudge, FakeReply
from tests.scoring.comparison.runs import grade, run


def saved(path, passes, model=None):
    Path(path).parent.mkdir(exist_ok=True)
    metadata = {"model": model} if model else {}
    save_grades(run([1] * passes + [0] * (40 - passes), metadata=metadata), path)
    return path


def places(ran):
    return [(each["name"], each["rank"], each["rank_range"]) for each in ran.json["runs"]]


def test_a_run_is_named_by_its_model_or_else_its_stem(cli):
    files = saved("x.jsonl", 20, "small"), saved("mine.jsonl", 21), saved("z.jsonl", 40, "big")
    ran = cli("rank", *files, "--json")
    assert ran.code == 0
    assert places(ran) == [("big", 1, [1, 1]), ("mine", 2, [2, 3]), ("small", 3, [2, 3])]


@pytest.mark.parametrize(
    ("files", "model", "names"),
    [
        (["old.jsonl", "new.jsonl"], "m", ["m (old)", "m (new)"]),
        (["a/g.jsonl", "b/g.jsonl"], None, ["a/g.jsonl", "b/g.jsonl"]),
        (["g.jsonl", "g.jsonl"], None, ["g.jsonl", "g.jsonl (2)"]),
    ],
)
def test_runs_of_one_name_are_told_apart(cli, files, model, names):
    ran = cli("rank", *(saved(file, 20, model) for file in files), "--json")
    assert [each["name"] for each in ran.json["runs"]] == names


def test_files_are_split_by_model(cli):
    a, b, c = (Path(saved(f"{m}.jsonl", n, m)) for m, n in (("a", 40), ("b", 20), ("c", 0)))
    Path("ab.jsonl").write_text(a.read_text() + b.read_text())
    apart = places(cli("rank", a, b, c, "--json"))
    assert places(cli("rank", "ab.jsonl", c, "--by", "model", "--json")) == apart
    assert places(cli("rank", "ab.jsonl", "--by", "model", "--json")) == apart[:2]
    assert "every 'model' is 'a'" in cli("rank", a, "--by", "model").err
    assert "leave out --by" in cli("rank", a, saved("d.jsonl", 0), "--by", "model").err


def test_the_model_is_carried_from_generate_to_rank(cli, write_jsonl):
    write_jsonl({"id": n, "prompt": f"Fruit {n}?", "rubric": ["Names apple"]} for n in range(12))
    for file, model in (("one", "pear"), ("two", "apple")):
        with FakeJudge(script=lambda request: FakeReply(request.body["model"])) as server:
            cli(
                "generate",
                "tasks.jsonl",
                "--model",
                model,
                "--base-url",
                server.url,
                "-o",
                "r.jsonl",
            )
        with FakeJudge(lambda response, _: "apple" in response) as judge:
            cli("grade", "r.jsonl", "--model", "j", "--base-url", judge.url, "-o", f"{file}.jsonl")
    ran = cli("rank", "one.jsonl", "two.jsonl", "--json")
    assert places(ran) == [("apple", 1, [1, 1]), ("pear", 2, [2, 2])]


@pytest.mark.parametrize("by_column", [True, False])
def test_labels_name_their_run_by_a_column_or_by_the_flag(cli, by_column):
    rows = {name: [f"{n},c1,{met}" for n in range(40)] for name, met in (("a", "no"), ("b", "yes"))}
    for name, own in rows.items():
        lines = [f"{row},{name * by_column}" for row in own]
        Path(f"{name}.csv").write_text("\n".join(["task_id,criterion,label,model", *lines]))
    flags = [f"--labels={'' if by_column else f'{name}='}{name}.csv" for name in rows]
    ran = cli("rank", saved("a.jsonl", 40), saved("b.jsonl", 0), *flags, "--json")
    assert places(ran) == [("b", 1, [1, 1]), ("a", 2, [2, 2])]


def test_failed_verdicts_are_exit_3(cli):
    save_grades(run([None] * 40), "down.jsonl")
    ran = cli("rank", saved("a.jsonl", 20), "down.jsonl")
    assert ran.code == 3 and "0.0% to 100.0%" in ran.out and "40 verdicts failed" in ran.err


def test_the_page_is_the_same_through_report_and_keeps_names_as_text(cli):
    name = "<img src=x>[red]"
    files = saved("a.jsonl", 40, name), saved("b.jsonl", 0)
    assert name in cli("rank", *files, "-o", "direct.html").out
    Path("board.json").write_text(cli("rank", *files, "--json").out)
    assert cli("report", "board.json", "-o", "later.html").code == 0
    direct, later = (Path(page).read_text("utf-8") for page in ("direct.html", "later.html"))
    assert "<img" not in direct and "&lt;img src=x&gt;[red] is clearly the best" in direct
    assert direct.replace("2 files", "board.json") == later


def test_tasks_and_labels_are_ranked_with_no_judge(cli, write_jsonl):
    pairs = [(model, n) for model in ("a", "b") for n in range(10)]
    write_jsonl(
        {"id": f"{m}{n}", "prompt": f"Q{n}", "response": "r", "rubric": ["Right"], "model": m}
        for m, n in pairs
    )
    rows = ({"task_id": f"{m}{n}", "criterion": "c1", "label": m == "b"} for m, n in pairs[1:])
    write_jsonl(rows, "labels.jsonl")
    ran = cli("rank", "--set", "tasks.jsonl", "--labels", "labels.jsonl", "--json")
    assert places(ran) == [("b", 1, [1, 1]), ("a", 2, [2, 2])]
    assert ran.json["tasks"] == 9 and "Left out for having no label: 1 task." in ran.json["notes"]


THUMB = {"task_id": "a0", "label": "up"}
HARD = {"task_id": "a0", "criterion": "c1", "label": "met", "draw": "disagree"}


@pytest.mark.parametrize("runs", [["--set", "tasks.jsonl"], ["grades.jsonl"]], ids=str)
@pytest.mark.parametrize(
    ("unusable", "why"), [(THUMB, "1 label on whole tasks"), (HARD, "on pairs picked")]
)
def test_labels_that_cannot_rank_are_warned_of_or_refused(cli, write_jsonl, runs, unusable, why):
    pairs = [(model, n) for model in ("a", "b") for n in range(10)]
    grades = [grade(f"{m}{n}", 1, prompt=f"Q{n}", metadata={"model": m}) for m, n in pairs]
    save_grades(grades, "grades.jsonl")
    write_jsonl(task_row(each.task) for each in grades)
    rows = [{"task_id": f"{m}{n}", "criterion": "c1", "label": m == "b"} for m, n in pairs]
    write_jsonl([*rows, unusable], "labels.jsonl")
    board = cli("rank", *runs, "--labels", "labels.jsonl", "--json").json
    assert [each["figure"]["value"] for each in board["runs"]] == [1, 0]
    assert [why in each for each in board["warnings"]] == [True]
    write_jsonl([unusable], "labels.jsonl")
    ran = cli("rank", *runs, "--labels", "labels.jsonl")
    assert ran.code == 2 and why in ran.err
