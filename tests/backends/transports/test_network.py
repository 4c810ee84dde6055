"""Proxies, certificates and which key is sent. Every request ends on loopback."""

import json
import os
import socket
import ssl
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from rubricjudge import Judge, RunStopped
from rubricjudge.backends.client import Client
from rubricjudge.backends.providers import hosts
from rubricjudge.backends.transports.network import proxy_for

OPENAI_KEY = "sk-openai-0123456789"


@pytest.fixture(autouse=True)
def _fresh(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith(("_proxy", "_ca_bundle"))]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(hosts, "_warned", set())
    monkeypatch.setattr(Client, "_pause", lambda *_: 0.001)
    proxy_for.cache_clear()
    yield
    proxy_for.cache_clear()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        message = {"role": "assistant", "content": '{"verdict": "met"}'}
        body = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_CONNECT(self):
        self.send_error(407)

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.start = threading.Thread(target=server.serve_forever, args=[0.01]).start
        yield server
        server.shutdown()


PROGRAM = """
import sys
from rubricjudge import Judge, RunStopped, grade_batch
for model, backend in (("m", None), ("openai/m", "litellm"), ("hosted_vllm/m", "litellm")):
    judge = Judge(model, base_url=sys.argv[1], api_key="key", options={"backend": backend})
    try:
        print(judge.grade("red", ["Says red"]).passed)
    except RunStopped as stop:
        print(stop.fault.kind, "REQUESTS_CA_BUNDLE" in str(stop), "start the server" in str(stop))
try:
    grade_batch(Judge("m", base_url=sys.argv[1]), [{"response": "blue", "rubric": ["Says red"]}])
except RunStopped as stop:
    print(stop.fault.kind)
"""


@pytest.mark.parametrize(("is_trusted", "line"), [(True, "True"), (False, "tls True False")])
def test_a_companys_certificate(server, tmp_path, is_trusted, line):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext"
    names = ["subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*make.split(), *names], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.start()
    bundle = {"REQUESTS_CA_BUNDLE": str(certificate if is_trusted else tmp_path / "missing.pem")}
    command = [sys.executable, "-c", PROGRAM, f"https://127.0.0.1:{server.server_port}/v1"]
    done = subprocess.run(command, env=os.environ | bundle, capture_output=True, text=True)
    # This server has no batch API, so a batch that gets through to it fails in another way.
    assert done.stdout.splitlines() == [line] * 3 + ["server" if is_trusted else "tls"], done.stderr


def stop_of(url):
    with pytest.raises(RunStopped) as stop:
        Judge("m", base_url=url).grade("red", ["Says red"])
    return stop.value.fault


def test_https_to_a_plain_server_says_to_write_http(fake):
    assert "write http://" in stop_of(fake.url.replace("http", "https")).message


def test_a_proxy_that_refuses_is_named_without_its_password(server, monkeypatch):
    server.start()
    monkeypatch.setenv("HTTPS_PROXY", f"http://me:hunter2@127.0.0.1:{server.server_port}")
    fault = stop_of("https://judge.invalid/v1")
    assert (fault.kind, "407" in fault.message, "hunter2" in fault.message) == (
        "proxy",
        True,
        False,
    )


def test_a_proxy_that_is_down_is_named_and_not_the_server(monkeypatch):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HTTPS_PROXY", address := f"127.0.0.1:{ours.getsockname()[1]}")
        assert f"nothing answers at {address}" in stop_of("https://judge.invalid/v1").message


def test_openais_key_still_goes_to_a_third_party_with_one_warning(fake, monkeypatch, caplog):
    monkeypatch.setenv("OPENAI_API_KEY", OPENAI_KEY)
    monkeypatch.setenv("HTTP_PROXY", fake.url.removesuffix("/v1"))
    Judge("m", base_url="http://judge.invalid/v1").grade("red", ["Says red", "Says blue"])
    assert {each.headers["Authorization"] for each in fake.requests} == {f"Bearer {OPENAI_KEY}"}
    [warning] = caplog.messages
    assert "judge.invalid" in warning
    assert OPENAI_KEY not in warning


@pytest.mark.parametrize(
    ("url", "key", "warns"),
    [
        ("https://api.groq.com/openai/v1", "groqs-own-key", False),
        ("https://groq.com.example.org/v1", OPENAI_KEY, True),
        ("https://notgroq.com/v1", OPENAI_KEY, True),
        ("https://api.deepseek.com", OPENAI_KEY, True),
        ("https://eu.api.openai.com/v1", OPENAI_KEY, False),
        ("http://localhost:8000/v1", OPENAI_KEY, False),
        ("http://127.evil.example/v1", OPENAI_KEY, True),
    ],
)
def test_a_known_host_gets_its_own_key_first(url, key, warns, monkeypatch, caplog):
    monkeypatch.setenv("OPENAI_API_KEY", OPENAI_KEY)
    monkeypatch.setenv("GROQ_API_KEY", "groqs-own-key")
    assert (hosts.key_from_environment(url), bool(caplog.messages)) == (key, warns)
