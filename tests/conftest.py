import json
import os
from dataclasses import dataclass, replace

import pytest

from rubricjudge.formats.readers import text
from rubricjudge.judging.config import JudgeConfig
from rubricjudge.testing import FakeJudge
from tests import SMALL_MODEL


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path):
    """No test reads the developer's keys, servers or cache."""
    for name in list(os.environ):
        if name.endswith(("_API_KEY", "_AUTH_TOKEN", "_BASE_URL", "_API_BASE")):
            monkeypatch.delenv(name)
    monkeypatch.delenv("RUBRICJUDGE_MODEL", raising=False)
    monkeypatch.setenv("RUBRICJUDGE_CACHE_DIR", str(tmp_path / "default-cache"))
    text._spooled.cache_clear()  # A process has one standard input, but each test has its own.


@pytest.fixture(scope="session", autouse=True)
def _own_weights(tmp_path_factory):
    """No test touches the developer's converted weights. Tests share theirs, to save time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RUBRICJUDGE_WEIGHTS_DIR", str(tmp_path_factory.mktemp("weights")))
        yield


@pytest.fixture(scope="session")
def small_model():
    """Put the real model in the hub's cache. Our downloader has its own tests, on a local hub.

    transformers asks for each file by name, so it also works on a mirror that can't list a commit.
    """
    import transformers

    transformers.AutoTokenizer.from_pretrained(SMALL_MODEL)
    transformers.AutoModelForCausalLM.from_pretrained(SMALL_MODEL)


@pytest.fixture
def fake():
    """A criterion is met when its last word is in the response."""
    with FakeJudge(lambda response, criterion: criterion.split()[-1] in response) as server:
        yield server


@pytest.fixture
def fake_for_any_model(fake, monkeypatch):
    """The fake, with every judge led to it. The manual's examples name real models."""
    endpoint = JudgeConfig.endpoint

    def led_to_the_fake(config):
        is_a_fake = config.model == "fake" and config.cache is False
        return endpoint(config if is_a_fake else replace(config, base_url=fake.url))

    monkeypatch.setattr(JudgeConfig, "endpoint", led_to_the_fake)
    return fake


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Run the command line in this process, in a folder of its own."""
    from rubricjudge.cli.main import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return Ran(ended.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def write_jsonl(tmp_path):
    def write(rows, name="tasks.jsonl"):
        path = tmp_path / name
        path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
        return path

    return write
