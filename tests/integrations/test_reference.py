"""The Python reference's examples for the integrations run as they are written."""

import pytest

from tests.api_page import examples

EXAMPLES = {name: code for name, code in examples().items() if "rubricjudge.integrations" in code}


@pytest.mark.parametrize("name", EXAMPLES)
def test_it_runs(name, fake_for_any_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fake_for_any_model.decide = lambda response, _: "Canberra" in response
    defined = {}
    exec(EXAMPLES[name], defined)
    for test in (value for key, value in defined.items() if key.startswith("test_")):
        test()
    only_builds = name in ("tasks_from_dataset", "rubric_scorer")
    assert bool(fake_for_any_model.requests) != only_builds
