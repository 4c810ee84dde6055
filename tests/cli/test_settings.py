"""How commands take a project's settings, and how flags override them."""

import json
from pathlib import Path

import pytest
from typer.main import get_command

from rubricjudge import load_grades
from rubricjudge.cli.flags.settings import TAKEN
from rubricjudge.cli.main import build_app
from rubricjudge.project.keys import KEYS
from rubricjudge.testing import FakeReply
from tests import ROOT


@pytest.fixture
def project(cli, fake, write_jsonl):
    """Writes settings that name the fake and a rubric, with any more lines."""
    Path(".git").mkdir()
    Path("rubric.yaml").write_text("- Names apple\n- Names pear")
    write_jsonl([{"id": n, "prompt": "Fruit?", "response": f"apple {n}"} for n in range(3)])

    def write(more=""):
        usual = f'model = "team"\nbase_url = "{fake.url}"\nrubric = "rubric.yaml"\n'
        Path("rubricjudge.toml").write_text(usual + more)

    write()
    return write


def models(fake):
    return {request.body["model"] for request in fake.requests}


def test_every_setting_is_a_flag_of_grade_and_every_command_exists():
    commands = get_command(build_app()).commands
    flags = {flag for parameter in commands["grade"].params for flag in parameter.opts}
    assert {f"--{key.replace('_', '-')}" for key in KEYS} <= flags
    for first, *rest in map(str.split, TAKEN):
        assert first in commands
        assert all(word in commands[first].commands for word in rest)


def test_a_run_uses_the_settings_and_says_so(project, cli, fake):
    ran = cli("grade", "tasks.jsonl")
    assert ran.code == 0
    said = f"Read rubricjudge.toml: model team, base_url {fake.url}, rubric rubric.yaml."
    assert ran.err.splitlines()[0] == said
    assert models(fake) == {"team"}


def test_from_a_folder_below_paths_still_lead_to_the_projects_files(project, cli, monkeypatch):
    project('cache_dir = "kept"')
    Path("below").mkdir()
    monkeypatch.chdir("below")
    ran = cli("grade", "../tasks.jsonl")
    assert ran.code == 0
    assert ran.err.startswith("Read ../rubricjudge.toml")
    assert Path("../kept").is_dir()


def test_a_flag_overrides_its_setting_with_no_warning(project, cli, fake):
    project("price = [1, 2]")
    ran = cli("grade", "tasks.jsonl", "--model", "mine")
    assert models(fake) == {"mine"}
    assert "warning" not in ran.err
    assert "team" not in ran.err and "price 1" not in ran.err


def test_the_file_overrides_the_environment(project, cli, fake, monkeypatch):
    monkeypatch.setenv("RUBRICJUDGE_MODEL", "personal")
    cli("grade", "tasks.jsonl")
    assert models(fake) == {"team"}


def test_parameters_are_overridden_one_by_one_and_keep_their_types(project, cli, fake):
    project('param = {temperature = 0.5, seed = 1, user = "7", stop = ["a=b"]}')
    assert "warning" not in cli("grade", "tasks.jsonl", "--param", "seed=2").err
    sent = {name: fake.requests[0].body[name] for name in ("temperature", "seed", "user", "stop")}
    assert sent == {"temperature": 0.5, "seed": 2, "user": "7", "stop": ["a=b"]}


def test_a_value_that_looks_like_a_flag_stays_a_value(project, cli, fake):
    project('reasoning_effort = "--dry-run"')
    cli("grade", "tasks.jsonl")
    assert fake.requests[0].body["reasoning_effort"] == "--dry-run"


def test_zero_is_a_value(project, cli):
    project("retries = 0\nexplain = false")
    assert cli("grade", "tasks.jsonl").err.splitlines()[0].endswith("rubric.yaml, retries 0.")


def test_a_gate_holds_for_grade_and_score_but_not_for_a_trial(project, cli):
    project('fail_under = 0.9\nmetric = "score"')
    assert cli("grade", "tasks.jsonl", "-o", "g.jsonl").code == 1
    assert cli("score", "g.jsonl").code == 1
    assert cli("score", "g.jsonl", "--fail-under", "0.5").code == 0
    assert cli("score", "g.jsonl", "--unset", "fail-under").code == 0
    assert cli("grade", "tasks.jsonl", "--limit", "1").code == 0


def test_a_switch_can_be_unset(project, cli):
    project("conversation = true")
    cli("grade", "tasks.jsonl", "-o", "g.jsonl", "--unset", "conversation")
    assert load_grades("g.jsonl")[0].task.response == "apple 0"
    ran = cli("grade", "tasks.jsonl", "--unset", "converstion")
    assert (ran.code, "did you mean 'conversation'" in ran.err) == (2, True)


def test_a_judge_file_and_a_model_displace_each_other(project, cli, fake):
    fake.judge(model="saved").save("judge.json")
    assert cli("grade", "tasks.jsonl", "--judge", "judge.json").code == 0
    assert models(fake) == {"saved"}
    Path("rubricjudge.toml").write_text('judge = "judge.json"\nrubric = "rubric.yaml"')
    assert cli("grade", "tasks.jsonl", "--model", "typed", "--base-url", fake.url).code == 0
    assert models(fake) == {"saved", "typed"}


def test_the_embedded_judge_is_not_asked_of_the_projects_server(project, cli):
    assert "base_url" not in cli("grade", "tasks.jsonl", "--model", "local", "--dry-run").err


def test_a_panel_beside_the_embedded_judge_stays_on_the_projects_server(project, cli, fake):
    project('panel = ["other"]')
    flags = ("--model", "local", "--dry-run")
    assert f"base_url {fake.url}" in cli("grade", "tasks.jsonl", *flags).err
    assert "base_url" not in cli("grade", "tasks.jsonl", *flags, "--unset", "panel").err


def test_a_judge_file_judges_as_it_was_saved(project, cli, fake):
    project("param = {seed = 1}\nsamples = 3")
    fake.judge(model="saved").save("judge.json")
    assert cli("grade", "tasks.jsonl", "--judge", "judge.json").code == 0
    assert ["seed" in request.body for request in fake.requests] == [False] * 6


def test_a_flag_never_swaps_the_projects_judge_file_for_the_default_judge(project, cli, fake):
    fake.judge().save("judge.json")
    Path("rubricjudge.toml").write_text('judge = "judge.json"\nrubric = "rubric.yaml"')
    ran = cli("grade", "tasks.jsonl", "--reasoning-effort", "low", "--dry-run")
    assert (ran.code, "add --unset judge" in ran.err) == (2, True)


def test_a_benchmark_keeps_its_rubrics_and_its_figure(project, cli, fake, write_jsonl):
    project('by = "id"\nmean_of = "tasks"\nconversation = true\nmap = {response = "said"}')
    rows = [("x", "plum"), ("x", "a plum"), ("x", "one plum"), ("y", "fig")]
    write_jsonl([{"domain": d, "response": r, "rubric": ["Names plum"]} for d, r in rows])
    ran = cli("grade", "tasks.jsonl", "--preset", "profbench", "--json")
    assert (ran.json["score"]["value"], models(fake)) == (0.5, {"team"})


@pytest.mark.parametrize(
    "words",
    [
        ("calibrate", "--set", "probes", "--limit", "4"),
        ("ladder", ROOT / "examples/ladder/boathouse.yaml", "--agent-command", "true"),
    ],
)
def test_only_the_projects_own_tasks_are_judged_as_conversations(project, cli, words):
    project("conversation = true")
    said = cli(*words).err.splitlines()[0]
    assert (said.startswith("Read rubricjudge.toml"), "conversation" in said) == (True, False)


def test_calibrate_asks_about_every_label(project, cli, fake, write_jsonl):
    project("stop_early = true")
    write_jsonl([{"id": 1, "response": "fig", "rubric": ["Names apple", "Names pear"]}])
    write_jsonl([{"task_id": 1, "criterion": c, "label": False} for c in ("c1", "c2")], "l.jsonl")
    cli("calibrate", "--set", "tasks.jsonl", "--labels", "l.jsonl")
    assert len(fake.requests) == 2


@pytest.mark.parametrize(
    ("setting", "flags"),
    [("offline = true", ["--no-cache"]), ('by = "topic"', []), ('map = {prompt = "q"}', [])],
)
def test_an_error_says_which_setting_is_behind_it(project, cli, setting, flags):
    project(setting)
    key = setting.split()[0]
    ran = cli("grade", "tasks.jsonl", *flags)
    assert ran.code == 2
    assert ran.err.endswith(f"rubricjudge.toml sets {key}; to ignore that, add --unset {key}\n")
    assert "--unset" not in cli("grade", "gone.jsonl", "--unset", key).err


@pytest.mark.parametrize("flags", [[], ["--rubric", "other.yaml"]])
def test_generated_responses_are_graded_by_the_next_command(project, cli, fake, write_jsonl, flags):
    project('map = {prompt = "q", response = "said"}')
    Path("other.yaml").write_text("- Names plum")
    write_jsonl([{"q": "Fruit?"}])
    answering = ("--model", "a", "--base-url", fake.url, "-o", "r.jsonl")
    command = cli("generate", "tasks.jsonl", *answering, *flags).err.partition(":  rubricjudge ")[2]
    assert cli(*command.split(), "-o", "g.jsonl").code == 0
    assert len(load_grades("g.jsonl")[0].verdicts) == (1 if flags else 2)


def test_drafted_rubrics_are_not_replaced_by_the_projects(project, cli, fake):
    drafted = {"criteria": [{"text": "Names plum", "kind": "requirement", "importance": "minor"}]}
    fake.script = lambda request: FakeReply(text=json.dumps(drafted))
    ran = cli("rubric", "draft", "tasks.jsonl", "--per-task", "-o", "own.jsonl")
    fake.script = None
    assert cli(*ran.err.rpartition("  rubricjudge ")[2].split()).code == 0, ran.err
    assert [each.text for each in load_grades("grades.jsonl")[0].task.rubric] == ["Names plum"]


def test_no_cache_displaces_the_cache_folder(project, cli):
    project('cache_dir = "kept"')
    assert cli("grade", "tasks.jsonl", "--no-cache").code == 0
    assert not Path("kept").exists()


def test_the_cache_commands_work_on_the_projects_cache(project, cli):
    project('cache_dir = "kept"')
    cli("grade", "tasks.jsonl")
    assert cli("cache", "--cache-dir", "other", "clear").code == 0
    assert cli("cache", "show", "--json").json["entries"] == 6
    assert cli("cache", "--json").json["entries"] == 6
    assert cli("cache", "prune", "--older-than", "0d").code == 0
    assert cli("cache", "--json").json["entries"] == 0


def test_the_judge_is_never_the_model_that_answers(project, cli):
    ran = cli("generate", "tasks.jsonl", "-o", "out.jsonl")
    assert ran.code == 2
    assert ran.err.startswith("Read rubricjudge.toml: rubric rubric.yaml.")


def test_checking_grades_stays_free_and_other_rubrics_can_be_checked(project, cli, fake):
    cli("grade", "tasks.jsonl", "-o", "g.jsonl")
    asked = len(fake.requests)
    assert cli("rubric", "check", "g.jsonl").code == 0
    assert len(fake.requests) == asked
    Path("other.yaml").write_text("- Names plum")
    for files in ([], ["other.yaml"], ["tasks.jsonl"]):
        ran = cli("rubric", "check", *files, "--dry-run")
        assert ran.code == 0, ran.err


def test_rows_whose_own_rubric_is_replaced_are_told_of(project, cli, write_jsonl):
    assert "NOT used" not in cli("grade", "tasks.jsonl").err
    write_jsonl([{"response": "plum", "rubric": ["Names plum"]}], "own.jsonl")
    assert "Its own rubrics are NOT used" in cli("grade", "own.jsonl").err
    assert cli("grade", "own.jsonl", "--unset", "rubric", "--json").json["score"]["value"] == 1


def test_another_file_or_none_can_be_chosen(project, cli, fake):
    Path("ci").mkdir()
    Path("ci/x.toml").write_text(f'model="ci"\nbase_url="{fake.url}"\nrubric="../rubric.yaml"')
    assert cli("grade", "tasks.jsonl", "--settings", "ci/x.toml").code == 0
    assert models(fake) == {"ci"}
    assert "there is no rubric" in cli("grade", "tasks.jsonl", "--no-settings").err
    missing = cli("grade", "tasks.jsonl", "--settings", "gone.toml")
    assert (missing.code, "gone.toml" in missing.err) == (2, True)


def test_a_broken_file_stops_a_run_but_not_the_help(project, cli):
    project("modle = 1")
    ran = cli("grade", "tasks.jsonl")
    assert (ran.code, ran.err.startswith("error: rubricjudge.toml: unknown setting")) == (2, True)
    assert cli("grade", "--help").code == 0
