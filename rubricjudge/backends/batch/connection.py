"""The HTTP client that both SDKs are given. Import it only when a request is to be made."""

from collections.abc import Mapping

import httpx2

from rubricjudge.backends.calls import Failure
from rubricjudge.backends.secrets import public_url, url_query
from rubricjudge.backends.transports.network import network_failure, proxy_for, trusting_bundle

_SDK_HEADERS = ("host", "accept", "accept-encoding", "content-length", "content-type", "user-agent")


def http_client(url: str, headers: Mapping[str, str]) -> httpx2.Client:
    """A client for `url` alone, which adds its query and `headers` to every request."""
    transport = _CredentialsTransport(url, headers)
    return httpx2.Client(transport=transport, follow_redirects=False, trust_env=False)


class _CredentialsTransport(httpx2.HTTPTransport):
    """Adds the credentials last, so that the SDKs and httpx2, which log URLs, never see them.

    It also drops the headers that an SDK makes from variables such as OPENAI_PROJECT_ID and
    ANTHROPIC_CUSTOM_HEADERS. They can't be turned off, and may be meant for another server.
    """

    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        root = public_url(url)
        self._root, self._query = httpx2.URL(root), url_query(url)
        self._headers = {name: str(value).strip() for name, value in headers.items()}
        # No connection is reused: a create sent on a stale one would have an unknown outcome.
        super().__init__(
            verify=trusting_bundle(httpx2.create_ssl_context()),
            proxy=proxy_for(root),
            limits=httpx2.Limits(max_keepalive_connections=0),
        )

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        url = request.url
        if (url.scheme, url.netloc) != (self._root.scheme, self._root.netloc):
            raise httpx2.InvalidURL("it isn't on the server that the user gave")
        if not all(value.isascii() and value.isprintable() for value in self._headers.values()):
            # Checked here because httpx2's own error would quote the value, and be logged.
            raise httpx2.LocalProtocolError("a header has a character that can't be sent")
        if self._query:
            url = httpx2.URL(f"{url}{'&' if url.query else '?'}{self._query}")
        headers = httpx2.Headers({k: v for k, v in request.headers.items() if k in _SDK_HEADERS})
        for name, value in self._headers.items():
            headers[name] = value
        stream, extensions = request.stream, request.extensions
        return super().handle_request(
            httpx2.Request(
                request.method, url, headers=headers, stream=stream, extensions=extensions
            )
        )


def failure_of(error: BaseException) -> Failure:
    """Why a request got no complete answer, from the error that httpx2 raised."""
    unsendable = (httpx2.InvalidURL, httpx2.UnsupportedProtocol, httpx2.LocalProtocolError)
    if isinstance(error, (*unsendable, UnicodeEncodeError)):
        return Failure("setup", "the URL, the key, a header or a parameter can't be sent")
    if isinstance(error, httpx2.ProxyError):
        return Failure("proxy", f"it answered {error}")
    if failure := network_failure(error):
        return failure
    if isinstance(error, (httpx2.ConnectError, httpx2.ConnectTimeout)):
        return Failure("unreachable", str(error))
    if isinstance(error, httpx2.TimeoutException):
        return Failure("timeout")
    return Failure("connection", str(error) or type(error).__name__)
