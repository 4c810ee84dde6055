import pytest

from rubricjudge.backends.calls import Answer, Reading
from rubricjudge.backends.local import backend
from rubricjudge.model.usage import Usage


@pytest.fixture(autouse=True)
def _at_home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def loads(monkeypatch):
    """Stands in for the embedded model, and lists each time that it is loaded."""

    class Model:
        def read(self, questions, **_):
            chances = ([0.75, 0.2, 0.05][: len(each.words)] for each in questions)
            return [Answer(Reading(each, {1: [0.5]}), Usage(calls=1)) for each in chances]

        def write(self, turns, tokens):
            return Answer("It does.", Usage(calls=1))

    loaded = []
    monkeypatch.setenv("RUBRICJUDGE_PRECISION", "full")
    monkeypatch.setattr(backend, "_load", lambda *_: loaded.append(1) or Model())
    return loaded
