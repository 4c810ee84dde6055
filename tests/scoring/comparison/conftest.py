import pytest

from rubricjudge import save_grades


@pytest.fixture
def command(cli, tmp_path):
    def compared(a, b, *flags):
        save_grades(a, tmp_path / "a.jsonl")
        save_grades(b, tmp_path / "b.jsonl")
        return cli("compare", "a.jsonl", "b.jsonl", *flags)

    return compared
