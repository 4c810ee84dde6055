"""Finding and reading a settings file, and using it from Python."""

from pathlib import Path

import pytest

from rubricjudge import InputError, Judge
from rubricjudge.project import load_settings


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)

    def write(text, name="rubricjudge.toml"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path

    return write


def test_no_file_is_no_settings(project):
    settings = load_settings()
    assert (settings.path, settings.values) == (None, {})
    assert settings.judge().config.model == "local"


def test_the_nearest_file_is_read_and_its_paths_start_there(project, tmp_path, monkeypatch):
    project('model = "outer"')
    inner = project('rubric = "../shared/r.yaml"\ncache_dir = "~/c"', "evals/rubricjudge.toml")
    (tmp_path / "evals/deep").mkdir()
    monkeypatch.chdir(tmp_path / "evals/deep")
    settings = load_settings()
    assert settings.path == inner
    assert settings.values == {"rubric": tmp_path / "shared/r.yaml", "cache_dir": Path.home() / "c"}


def test_the_search_ends_at_the_top_of_a_repository(project, tmp_path):
    project('model = "outer"')
    (tmp_path / "clone/.git").mkdir(parents=True)
    assert load_settings(tmp_path / "clone").path is None


def test_pyproject_holds_settings(project):
    project('[project]\nname = "x"\n[tool.rubricjudge]\nbase-url = "http://h/v1"', "pyproject.toml")
    assert load_settings().values == {"base_url": "http://h/v1"}


@pytest.mark.parametrize("text", ['[tool."rubricjudge"]\nrpm = 5', "[tool]\nrubricjudge.rpm = 5"])
def test_the_table_may_be_spelled_in_any_way(project, text):
    project(text, "pyproject.toml")
    assert load_settings().values == {"rpm": 5}


@pytest.mark.parametrize("text", ["not toml at all", '# [tool.rubricjudge]\nname = "x"'])
def test_a_pyproject_that_is_not_ours_is_passed_over(project, tmp_path, text):
    project('model = "m"')
    project(text, "package/pyproject.toml")
    assert load_settings(tmp_path / "package").values == {"model": "m"}


def test_two_files_in_one_folder_are_refused(project):
    project('model = "a"')
    project('[tool.rubricjudge]\nmodel = "b"', "pyproject.toml")
    with pytest.raises(InputError, match="both hold settings"):
        load_settings()


def test_a_table_copied_from_pyproject_with_its_heading_is_read(project):
    project('[tool.rubricjudge]\nmodel = "m"')
    assert load_settings().values == {"model": "m"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_is_read(project, encoding):
    project("").write_bytes('model = "é"\r\nrpm = 5\r\n'.encode(encoding))
    assert load_settings().values == {"model": "é", "rpm": 5}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model = gpt", "not valid TOML"),
        ('modle = "m"', "did you mean 'model'"),
        ("requests_per_minute = 5", "did you mean 'rpm'"),
        ('[grade]\nmodel = "m"', r"remove \[grade\]"),
        ('agent_command = "rm"', "give it on the command line"),
        ('allow_root = ["/"]', "give it on the command line"),
        ('base_url = "http://a"\nbase-url = "http://b"', "given twice"),
        ("model = 5", 'model = "gpt-5.4"'),
        ('model = ""', 'model = "gpt-5.4"'),
        ("concurrency = 0", "concurrency = 16"),
        ("concurrency = true", "concurrency = 16"),
        ("fail_under = 80", r"fail_under = \[0.8"),
        ('param = ["temperature=0"]', "param = {temperature = 0}"),
        ('price = "1,2"', r"price = \[1.25, 10\]"),
        ("price = [-1, 2]", "price: input"),
        ("timeout = -1", "timeout should be greater than 0"),
        ('vote = "most"', "vote should be"),
        ('judge = "j.json"\nmodel = "m"', "has its own model"),
        ('cache_dir = "c"\nno_cache = true', "contradict"),
        ('rubric = "evals\\new\\r.yaml"', "write / for"),
        ('model = "m"\n[tool.rubricjudge]\nrpm = 1', "outside"),
    ],
)
def test_a_bad_setting_is_named_with_its_file_and_cure(project, text, message):
    project(text)
    with pytest.raises(InputError, match=message) as raised:
        load_settings()
    assert "rubricjudge.toml" in str(raised.value)


@pytest.mark.parametrize(
    "text",
    [
        'api_key = "hunter22"',
        'OPENAI_API_KEY = "hunter22"',
        'base_url = "https://me:hunter22@h/v1"',
        'base_url = ["http://a/v1", "http://b/v1?key=hunter22"]',
        'param = {api_key = "hunter22"}',
        'param = {auth = "hunter22"}',
        'param = {api_base = "http://me:hunter22@localhost/v1"}',
        'param = {extra_headers = {Authorization = "Bearer hunter22"}}',
        'param = {extra_body = {access_token = "hunter22"}}',
    ],
)
def test_a_key_is_refused_and_not_repeated(project, text):
    project(text)
    with pytest.raises(InputError, match="holds no key") as raised:
        load_settings()
    assert "hunter22" not in str(raised.value)


def test_python_grades_as_the_command_does(project, fake, cli, write_jsonl):
    project("- Names apple", "rubric.yaml")
    project(
        f'model = "m"\nbase_url = "{fake.url}"\nrubric = "rubric.yaml"\ncache_dir = "kept"\n'
        'price = [1, 2]\nparam = {temperature = 0}\nmap = {response = "said"}\nsamples = 2'
    )
    write_jsonl([{"said": "apple"}, {"said": "pear"}])
    assert cli("grade", "tasks.jsonl").code == 0
    asked = len(fake.requests)
    settings = load_settings()
    grades = settings.judge().grade_many(settings.tasks("tasks.jsonl"))
    assert [grade.passed for grade in grades] == [True, False]
    assert len(fake.requests) == asked == 4


def test_settings_can_describe_a_panel_or_name_a_judge_file(project):
    project('model = "a"\npanel = ["b", "c"]\nvote = "unanimous"')
    panel = load_settings().judge()
    assert [each.model for each in panel.config.members] == ["a", "b", "c"]
    Judge("saved").save("j.json")
    project('judge = "j.json"\nconcurrency = 3')
    config = load_settings().judge().config
    assert (config.model, config.concurrency) == ("saved", 3)


@pytest.mark.parametrize(
    ("text", "is_withheld"),
    [
        ('model = "m"\nbase_url = "https://gpu.example/v1"', True),
        ('model = "anthropic/m"\nparam = {api_base = "https://gpu.example"}', True),
        ('judge = "far.json"', True),
        ('model = "m"\nbase_url = "http://localhost:1/v1"', False),
        ('model = "m"\nbase_url = "https://api.groq.com/openai/v1"', False),
        ('model = "gpt-5.4"', False),
    ],
)
def test_a_file_cannot_choose_where_the_users_key_goes(project, monkeypatch, text, is_withheld):
    """No call is made: the judge's config says which key it would send."""
    monkeypatch.setenv("OPENAI_API_KEY", "sk-the-users-own")
    Judge("m", base_url="https://gpu.example/v1").save("far.json")
    project(text)
    assert load_settings().judge().config.api_key == ("no-key" if is_withheld else None)


def test_the_user_can_say_that_a_server_may_have_the_key(project, monkeypatch, caplog):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-the-users-own")
    project('model = "m"\nbase_url = "https://gateway.example/v1"')
    load_settings().judge()
    assert "no key from your environment is sent" in caplog.text
    assert load_settings().judge(api_key="given").config.api_key == "given"
    monkeypatch.setenv("OPENAI_BASE_URL", "https://gateway.example/v1")
    assert load_settings().judge().config.api_key is None
