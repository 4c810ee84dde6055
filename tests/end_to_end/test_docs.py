"""The manual's Python and commands run as they are written, with every model led to the fake."""

import json
import logging
import os
import re
import shlex
import shutil
import sys
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from types import SimpleNamespace

import pytest
from typer.main import get_command

import rubricjudge
from rubricjudge.audit import Label
from rubricjudge.cli.main import build_app
from rubricjudge.formats.labels import save_labels
from rubricjudge.runs.caches.export import export_cache
from rubricjudge.testing import FakeJudge, FakeReply
from tests import ROOT
from tests.api_page import examples
from tests.rubrics import as_a_writer

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# The Python reference holds signatures too, so its examples are picked out.
WRITTEN = [page for page in PAGES if page.name != "api.md"]
# Each command on these pages uses the files that the earlier ones wrote.
IN_ORDER = [page for page in PAGES if page.name.startswith("guide-")]
# test_tutorial.py runs the commands of these.
REPLAYED = [page for page in PAGES if page.name in ("README.md", "tutorial.md")]
# These need a host framework or a provider. tests/integrations and tests/runs run their examples.
ELSEWHERE = re.compile(r"rubricjudge\.integrations\.(?!trl)|from trl |--ray |--batch\b|grade_batch")
# These need files that only a user has, so their flags alone are checked.
USERS_FILES = re.compile(
    r"past/|new/|report outputs/|--model OTHER|my-set/|dataset\.json|\.xlsx|--model local"
)
NEEDS_DATA = re.compile(r"summhay|mrbench|realsumm|ttcw|kqa")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [line for line in lines if line.startswith("rubricjudge ")]


def arguments(line):
    return shlex.split(line.partition(" > ")[0], comments=True)[1:]


def write(path, rows):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.fixture(scope="module")
def users_files(tmp_path_factory):
    """The files that the manual takes for granted."""
    folder = tmp_path_factory.mktemp("user")
    shutil.copytree(ROOT / "examples", folder / "examples")
    rubric = [{"text": "Names apple", "tags": ["fruit"]}]
    about = {"context_category": "x", "sub_category": "y"}
    tasks = [
        {
            "id": n,
            "prompt": "Fruit?",
            "response": f"{'apple' * (n % 2)} {n}",
            "rubric": rubric,
            **about,
        }
        for n in range(120)
    ]
    for name in ("tasks.jsonl", "submissions.jsonl", "healthbench.jsonl", "answers.jsonl"):
        write(folder / name, tasks[:4])
    write(folder / "labelled.jsonl", tasks[:40])
    for name in ("CL-bench.jsonl", "outputs/gpt-5.1.jsonl"):
        write(
            folder / name, map(json.loads, (ROOT / "examples/demo.jsonl").read_text().splitlines())
        )
    logs = [{k: task[k] for k in ("id", "prompt", "response")} for task in tasks]
    write(folder / "logs.jsonl", [log | {"rating": log["id"] % 2} for log in logs])
    write(folder / "questions.jsonl", [{"prompt": "Fruit?"}])
    (folder / "rubric.yaml").write_text("- Names apple\n")
    (folder / "answers.csv").write_text("prompt,Reply\nFruit?,apple\n")
    (folder / "clinic.csv").write_text("task_id,criterion,Doctor's call\n0,c1,no\n1,c1,yes\n")
    run = {"result": {"choices": [{"text": "apple"}]}, "answer": "apple", "rubric": rubric}
    write(folder / "runs.jsonl", [run])
    write(folder / "rubric.json", [rubric])
    with FakeJudge(lambda response, _: "apple" in response) as fake:
        judge = fake.judge(cache=folder / "default-cache", options={"samples": 2})
        grades = judge.grade_many(
            rubricjudge.Task(**{k: v for k, v in t.items() if k not in about}, metadata=about)
            for t in tasks
        )
        judge.save(folder / "judge.json")
        strong = fake.judge(model="strong")
        rubricjudge.save_grades(strong.grade_many(g.task for g in grades), folder / "strong.jsonl")
        rubricjudge.Judge.cascade(judge, strong, confidence=0.9).save(folder / "both.json")
        votes = cycle([True, False, True])
        fake.decide = lambda *_: next(votes)
        wavering = fake.judge(model="candidate", cache=False, options={"samples": 3})
        candidate = wavering.grade_many(grade.task for grade in grades)
        rubricjudge.save_grades(candidate, folder / "candidate.jsonl")
    for name in ("grades", "cheap", "dear", "before", "after", "a", "b", "c"):
        rubricjudge.save_grades(grades, folder / f"{name}.jsonl")
    export_cache(folder / "cache.jsonl", cache=folder / "default-cache")
    labels = [Label(str(n), "c1", bool(n % 2)) for n in range(120)]
    # Formats go by content.
    for name in ("labels.jsonl", "labels.csv", "other_tool.csv", "a.csv", "b.csv"):
        save_labels(labels, folder / name)
    save_labels([replace(label, criterion=None) for label in labels], folder / "thumbs.csv")
    return folder


@pytest.fixture
def at_users_desk(users_files, fake_for_any_model, tmp_path, monkeypatch):
    shutil.copytree(users_files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RUBRICJUDGE_MODEL", "default")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    fake_for_any_model.decide, fake_for_any_model.script = None, as_a_writer
    log = logging.getLogger("rubricjudge")
    level = log.level
    yield
    log.setLevel(level)


def skip_without_data(text):
    if NEEDS_DATA.search(text) and not os.environ.get("RUBRICJUDGE_DATA"):
        pytest.skip("the public sets aren't here: set RUBRICJUDGE_DATA")


PYTHON = {
    f"{page.stem}-{number}": code
    for page in WRITTEN
    for number, code in enumerate(blocks(page, "python"), start=1)
} | examples()


@pytest.mark.filterwarnings("ignore:this judge's fit")  # The fake made the grades it is fitted to.
@pytest.mark.parametrize("name", [name for name in PYTHON if not ELSEWHERE.search(PYTHON[name])])
def test_python_runs(name, at_users_desk):
    code = PYTHON[name]
    skip_without_data(code)
    taken_for_granted = {
        **{name: getattr(rubricjudge, name) for name in rubricjudge.__all__},
        "FakeJudge": FakeJudge,
        "FakeReply": FakeReply,
        "judge": rubricjudge.Judge(),
        "grades": rubricjudge.load_grades("grades.jsonl"),
        "gateway": SimpleNamespace(complete=lambda messages: '{"verdict": "met"}'),
        "input": lambda question: "yes",
        "my_agent": lambda turn: "Pump A.",
    }
    exec(code, taken_for_granted)


@pytest.mark.parametrize("page", IN_ORDER, ids=lambda page: page.stem)
def test_a_guides_commands_run_in_order(page, at_users_desk, cli):
    assert commands(page)
    for line in commands(page):
        ran = cli(*arguments(line))
        assert ran.code == 0, f"{line}\n{ran.err}"


def test_the_benchmark_guide_shows_a_real_dry_run(at_users_desk, cli):
    [shown] = blocks(ROOT / "docs/guide-benchmark.md", "text")
    ran = cli("grade", "examples/demo.jsonl", "--preset", "clbench", "--dry-run")
    _, counts = shown.split("\n", 1)  # The first line's prices are litellm's, and may change.
    assert counts in ran.out


@pytest.mark.parametrize(
    "line", [line for page in WRITTEN if page not in IN_ORDER + REPLAYED for line in commands(page)]
)
def test_commands_run(line, at_users_desk, cli):
    words = arguments(line)
    if ELSEWHERE.search(line) or USERS_FILES.search(line):
        command = get_command(build_app())
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        known = {flag for parameter in command.params for flag in parameter.opts}
        assert {word for word in words if word.startswith("-")} <= known
        return
    skip_without_data(line)
    ran = cli(*words)
    assert ran.code == 0, ran.err


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
    ):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_the_architecture_page_names_files_that_exist():
    named = re.findall(r"`(\w+/[\w/]+\.py)`", (ROOT / "docs/architecture.md").read_text("utf-8"))
    assert named
    assert [name for name in named if not (ROOT / "rubricjudge" / name).is_file()] == []
