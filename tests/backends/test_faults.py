"""Reading failures, and keeping keys out of what is said about them."""

import json

import pytest

from rubricjudge.backends.calls import Endpoint, Failure
from rubricjudge.backends.faults import fault, kind_of, rejects_format, retry_after
from rubricjudge.backends.secrets import public_url, scrub


@pytest.mark.parametrize(
    ("url", "public"),
    [
        ("https://me:pw@host.test:8/v1?key=a@b#c", "https://host.test:8/v1"),
        ("http://me:p@s/s@[::1]:8/v1/", "http://[::1]:8/v1/"),
        ("me:pw@host.test/v1", "host.test/v1"),
        ("http://[broken", "http://[broken"),
    ],
)
def test_public_url(url, public):
    assert public_url(url) == public


def test_a_short_key_is_hidden_without_spoiling_words():
    assert scrub("bad key x in context", Endpoint("m", api_key="x")) == (
        "bad key [hidden] in context"
    )


def test_no_part_of_a_key_is_left_where_a_message_is_shortened():
    endpoint = Endpoint("m", api_key="sk-" + "Z" * 40)
    assert "Z" not in fault("auth", endpoint, "a" * 390 + endpoint.api_key).message


def test_an_echo_of_the_request_is_not_taken_for_the_servers_words():
    echo = {"text": "insufficient_quota", "response_format": {}}
    body = json.dumps({"detail": [{"loc": ["messages"], "msg": "Field required", "input": echo}]})
    assert kind_of(Failure("http", body, 422)) == "bad_request"
    assert not rejects_format(Failure("http", body, 422))


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "2.5"}, 2.5),
        ({"retry-after-ms": "250", "retry-after": "1"}, 0.25),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        ({"retry-after": "soon"}, 0),
        ({"retry-after": "nan"}, 0),
    ],
)
def test_retry_after(headers, seconds):
    assert retry_after(Failure("http", "", 429, headers)) == seconds


@pytest.mark.parametrize("name", ["GATEWAY_SIGNATURE", "SAS_SIG", "MY_APIKEY", "TOKEN_2"])
def test_a_credential_in_the_environment_is_hidden(name, monkeypatch):
    monkeypatch.setenv(name, "a-long-value")
    assert "a-long-value" not in fault("server", Endpoint("m"), "bad a-long-value").message
