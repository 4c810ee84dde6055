import shutil

import pytest

from tests.servers.processes import INSTALLED, LlamaCpp, Ollama


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    """A folder for the servers' logs and files, with the model imported."""
    if not INSTALLED.is_dir():
        pytest.exit("the servers aren't installed; run `make test-servers`", returncode=2)
    folder = tmp_path_factory.mktemp("servers")
    ollama = Ollama(folder)
    try:
        ollama.start()
        ollama.import_model()
    finally:
        ollama.kill()
    yield folder
    shutil.rmtree(folder / "models")  # 700 MB, which pytest would keep


@pytest.fixture(scope="session", params=[Ollama, LlamaCpp], ids=["ollama", "llama.cpp"])
def _shared_server(request, home):
    server = request.param(home)
    yield server
    server.kill()


@pytest.fixture
def server(_shared_server):
    """Each server in turn, running even if the last test killed it."""
    _shared_server.start()
    return _shared_server
