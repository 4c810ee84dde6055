"""Starting and killing the real Ollama and llama.cpp, which `make test-servers` installs."""

import json
import os
import signal
import socket
import subprocess
import time
from contextlib import suppress
from http.client import HTTPConnection
from pathlib import Path

INSTALLED = Path(__file__).parents[2] / ".servers"
MODEL = "tiny"
WINDOW = 1024  # tokens
PATIENCE = 300  # Seconds before we call something stuck. No test measures speed.

# With more threads than free cores, both servers spend their time spinning on each other.
_THREADS = max(1, min(4, (os.cpu_count() or 1) // 2))
_MODELFILE = f'''FROM {INSTALLED / "model"}
PARAMETER num_thread {_THREADS}
PARAMETER stop <|im_end|>
TEMPLATE """{{{{ range .Messages }}}}<|im_start|>{{{{ .Role }}}}
{{{{ .Content }}}}<|im_end|>
{{{{ end }}}}<|im_start|>assistant
"""
'''


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)


class Server:
    """A server on a loopback port, which it keeps when it is started again."""

    health_path: str
    answer_line: str  # what its log says once for each completion
    overflow_kind: str  # our fault for a prompt over its window

    def __init__(self, home):
        self.home, self.port = home, _free_port()
        self.url = f"http://127.0.0.1:{self.port}/v1"
        self.command = []
        # Not the developer's environment, which may hold settings for their own server.
        self.environment = {"HOME": str(home), "PATH": os.defpath}
        self._log = home / f"{type(self).__name__}.log"
        self._process = None

    def start(self):
        """Does nothing if it is running."""
        if self._process:
            return
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                self.command, env=self.environment, stdout=log, stderr=log, start_new_session=True
            )
        wait_until(self._is_ready, f"{self.command[0]} to start")

    def kill(self):
        """The whole process group, because Ollama runs the model in a child."""
        if self._process:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._process = None

    def answers(self):
        """How many completions it has given, by its own log."""
        return self.logged(self.answer_line)

    def logged(self, words):
        return self._log.read_text(errors="replace").count(words)

    def _is_ready(self):
        assert self._process.poll() is None, self._log.read_text(errors="replace")[-2000:]
        connection = HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        try:
            connection.request("GET", self.health_path)
            return connection.getresponse().status == 200
        except OSError:
            return False
        finally:
            connection.close()


class Ollama(Server):
    health_path = "/api/version"
    answer_line = '"/v1/chat/completions"'
    overflow_kind = "prompt_cut"

    def __init__(self, home):
        super().__init__(home)
        self.command = [INSTALLED / "ollama/bin/ollama", "serve"]
        self.environment |= {
            "OLLAMA_HOST": f"127.0.0.1:{self.port}",
            "OLLAMA_MODELS": str(home / "models"),
            "OLLAMA_CONTEXT_LENGTH": str(WINDOW),
            "OLLAMA_NO_CLOUD": "1",
        }

    def import_model(self):
        """Convert the downloaded safetensors, which only a running Ollama can do."""
        modelfile = self.home / "Modelfile"
        modelfile.write_text(_MODELFILE)
        create = [self.command[0], "create", MODEL, "--quantize", "q8_0", "--file", modelfile]
        subprocess.run(create, env=self.environment, check=True, timeout=PATIENCE)


class LlamaCpp(Server):
    health_path = "/health"
    answer_line = "total time ="
    overflow_kind = "context_overflow"

    def __init__(self, home):
        super().__init__(home)
        self.command = [
            INSTALLED / "llama.cpp/bin/llama-server",
            *("--model", _imported_gguf(home), "--alias", MODEL),
            *("--host", "127.0.0.1", "--port", str(self.port)),
            *("--ctx-size", str(WINDOW), "--threads", str(_THREADS)),
        ]


def _imported_gguf(home):
    (manifest,) = home.glob(f"models/manifests/*/*/{MODEL}/latest")
    layers = json.loads(manifest.read_text())["layers"]
    (digest,) = [layer["digest"] for layer in layers if layer["mediaType"].endswith(".model")]
    return home / "models/blobs" / digest.replace(":", "-")


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
