"""Keeping keys out of what is shown and stored, and telling them from settings that route."""

import os
import re
from base64 import b64encode
from collections.abc import Iterator, Mapping
from urllib.parse import parse_qsl, quote, unquote, unquote_plus

from rubricjudge.backends.calls import Endpoint
from rubricjudge.model.hashing import cache_key

# Not urlsplit: a mistyped URL has to lose its credentials too, and must not raise.
_URL = re.compile(
    r"(?P<scheme>[a-z][a-z0-9+.-]*://)?(?:(?P<userinfo>[^?]*)@)?"
    r"(?P<place>[^?#]*)(?:\?(?P<query>[^#]*))?",
    re.IGNORECASE,
)
_SECRET_NAME = re.compile(
    r"key|(?<!stop_)(?<!eos_)token|secret|passw|credential|authorization|sig", re.IGNORECASE
)
# Not ASSIGNMENT or KEYBOARD, whose values may well be in judged text.
_SECRET_VARIABLE = re.compile(
    r"(key|token|sig)s?(?![a-z])|secret|passw|credential|authoriz|signature", re.IGNORECASE
)
# A shorter value, such as the stand-in key "x", also occurs inside ordinary words.
_DISTINCTIVE_LENGTH = 8
_HEADERS = ("extra_headers", "headers")  # Any header may hold a credential.
HIDDEN = "[hidden]"
# `_SECRET_NAME` is broad, since storing a key is worse than hiding a setting. This one is narrow,
# since sharing another model's verdicts is worse than paying again. It reads names in snake case.
_CREDENTIAL_NAME = re.compile(
    r"secret|passw|credential|authoriz|authentic|apikey|(?<!bos_)(?<!pad_)token(_value)?$"
    r"|(^|_)(auth|cookie|sig|signature|jwt|bearer)(_|$)|^(x_)?key$|^code$|access_client_id$"
    r"|(api|access|private|subscription|licen[cs]e|functions?|gateway|proxy|client|app|master"
    r"|admin|service|account|consumer|modal|openai|anthropic|azure|litellm)_keys?(_id)?$"
)
_CREDENTIAL_VALUE = re.compile(r"(bearer |sk-)\S|basic [\w+/=]{8,}$", re.IGNORECASE)
# These describe a call or its caller, and never choose what answers it.
_BOOKKEEPING_NAME = re.compile(
    r"((request|correlation|trace|span|session|user)_?id|traceparent|tracestate|baggage|referer"
    r"|user_agent|^x_title|(idempotency|cache)_key|^api_version|^content_type|^accept"
    r"|^openai_(organization|project))$|^helicone_property_"
)


def public_url(url: str) -> str:
    """The URL without its credentials, query or fragment."""
    parts = _split(url)
    return parts["scheme"] + parts["place"]


def storable_url(url: str) -> str:
    """`public_url`, keeping only Azure's `api-version` from the query, as calls need it."""
    version = [pair for pair in url_query(url).split("&") if pair.startswith("api-version=")]
    return "?".join([public_url(url), *version[:1]])


def public_params(params: Mapping[str, object]) -> dict[str, object]:
    """The parameters without their credentials, which also never change an answer."""
    kept = {name: _public(value) for name, value in params.items() if not _is_withheld(name, value)}
    return {name: value for name, value in kept.items() if value != {}}


def routing_digest(params: Mapping[str, object], url: str | None) -> str | None:
    """A hash of the settings that are withheld in case they are secret, but may choose the model.

    Those are headers, a URL's query, and names such as `routing_key`. Credentials aren't among
    them, so a new key costs no verdict. None if there are none.
    """
    query = [("?", name, value) for name, value in parse_qsl(url_query(url or ""))]
    found = [each for each in (*_withheld(params), *query) if _may_route(*each[1:])]
    return cache_key(sorted(found)) if found else None


def _public(value: object) -> object:
    if isinstance(value, list):
        return [_public(item) for item in value]
    return public_params(value) if isinstance(value, Mapping) else value


def _is_withheld(name: object, value: object) -> bool:
    return name in _HEADERS or (isinstance(value, str) and bool(_SECRET_NAME.search(str(name))))


def _withheld(settings: object, place: str = "") -> Iterator[tuple[str, str, str]]:
    """The place, name and value of what `public_params` leaves out, except inside a credential."""
    if isinstance(settings, list):
        settings = dict(enumerate(settings))
    for name, value in settings.items() if isinstance(settings, Mapping) else ():
        if name in _HEADERS:
            headers = value.items() if isinstance(value, Mapping) else ()
            yield from ((place, str(key).lower(), str(text)) for key, text in headers)
        elif _is_withheld(name, value):
            # A bare `key` is a credential, but not `routing.key`.
            yield f"{place}.", "routing_key" if name == "key" and "rout" in place else name, value
        elif _may_route(str(name), ""):
            yield from _withheld(value, f"{place}.{name}")


def _may_route(name: str, value: str) -> bool:
    snake_case = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", "_", name).lower()
    is_credential = _CREDENTIAL_NAME.search(snake_case) or _CREDENTIAL_VALUE.match(value)
    return not (is_credential or _BOOKKEEPING_NAME.search(snake_case))


def url_query(url: str) -> str:
    return _split(url)["query"]


def basic_token(url: str) -> str | None:
    """The URL's user and password, as an `Authorization: Basic` header carries them."""
    user, _, password = _split(url)["userinfo"].partition(":")
    pair = f"{unquote(user)}:{unquote(password)}"
    return b64encode(pair.encode(errors="replace")).decode() if user or password else None


def scrub(text: str, endpoint: Endpoint) -> str:
    """The text without any key that a request to this endpoint could have carried."""
    for secret in sorted(spellings_of_secrets(endpoint), key=len, reverse=True):
        if len(secret) >= _DISTINCTIVE_LENGTH:
            text = text.replace(secret, HIDDEN)
        else:
            text = re.sub(rf"(?<![\w.]){re.escape(secret)}(?!\w|\.\w)", HIDDEN, text)
    return text


def spellings_of_secrets(endpoint: Endpoint) -> set[str]:
    return {
        spelling
        for secret in _secrets(endpoint)
        for spelling in (secret, quote(secret, safe="", errors="replace"), repr(secret)[1:-1])
    } - {""}


def _split(url: str) -> dict[str, str]:
    match = _URL.match(url.strip())
    assert match is not None  # Every part of the pattern is optional.
    return match.groupdict(default="")


def _secrets(endpoint: Endpoint) -> Iterator[str]:
    yield (endpoint.api_key or "").strip()
    yield from named_secrets(endpoint.params)
    variables = {name: text for name, text in os.environ.items() if _SECRET_VARIABLE.search(name)}
    yield from (key for key in named_secrets(variables) if len(key) >= _DISTINCTIVE_LENGTH)
    for url in {endpoint.base_url or "", *endpoint.replicas}:
        yield from _secrets_in_url(url)


def _secrets_in_url(url: str) -> Iterator[str]:
    yield basic_token(url) or ""
    values = _split(url)["userinfo"].split(":", 1)
    for pair in url_query(url).split("&"):
        name, _, value = pair.rpartition("=")
        if _SECRET_NAME.search(name) or len(value) >= _DISTINCTIVE_LENGTH:
            values.append(value)
    for value in values:
        yield from (value, unquote(value), unquote_plus(value))


def named_secrets(settings: Mapping[str, object]) -> Iterator[str]:
    for name, value in settings.items():
        if name in _HEADERS and isinstance(value, Mapping):
            values = (str(each).removeprefix("Bearer ").strip() for each in value.values())
            yield from (each for each in values if len(each) >= _DISTINCTIVE_LENGTH)
        if isinstance(value, list):
            value = {str(position): item for position, item in enumerate(value)}
        if isinstance(value, Mapping):
            yield from named_secrets(value)
        elif isinstance(value, str) and (
            _SECRET_NAME.search(str(name)) or name == "auth" or _CREDENTIAL_VALUE.match(value)
        ):
            yield value.removeprefix("Bearer ").strip()
