"""A company's proxy and its certificates, as the usual environment variables name them."""

import os
import ssl
from contextlib import suppress
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

from rubricjudge.backends.calls import Failure
from rubricjudge.backends.providers.hosts import is_loopback

_BUNDLE_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


@cache
def proxy_for(url: str) -> str | None:
    """Cached, because aiohttp's `trust_env` would look it up in a thread for every request."""
    if is_loopback(url):
        return None
    from urllib.request import getproxies, proxy_bypass

    address = urlsplit(url)
    if proxy_bypass(address.netloc):
        return None
    proxy = getproxies().get(address.scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def tls_context() -> ssl.SSLContext:
    """Trusts the system's authorities, or SSL_CERT_FILE's, and those of a company's bundle."""
    return _tls_context(_ca_bundle())


@cache
def _tls_context(_bundle: str | None) -> ssl.SSLContext:
    return trusting_bundle(ssl.create_default_context())


def trusting_bundle(context: ssl.SSLContext) -> ssl.SSLContext:
    """A bundle that can't be read adds nothing. If it is then missed, the failure names it."""
    if bundle := _ca_bundle():
        with suppress(OSError):
            context.load_verify_locations(*((None, bundle) if Path(bundle).is_dir() else (bundle,)))
    return context


def _ca_bundle() -> str | None:
    return next(filter(None, map(os.environ.get, _BUNDLE_VARIABLES)), None)


def network_failure(error: BaseException) -> Failure | None:
    """The failure, if a certificate or a proxy is behind this error of an HTTP client's."""
    import aiohttp

    for link in chain_of(error):
        if isinstance(link, ssl.SSLCertVerificationError):
            in_use = f"; the bundle in use is {bundle}" if (bundle := _ca_bundle()) else ""
            return Failure("tls", f"{getattr(link, 'verify_message', link)}{in_use}")
        if isinstance(link, ssl.SSLError) and "WRONG_VERSION_NUMBER" in str(link):
            return Failure("setup", "the server doesn't speak TLS; write http:// in --base-url")
        # The errors' own text could hold the proxy's password.
        if isinstance(link, aiohttp.ClientProxyConnectionError):
            return Failure("proxy", f"nothing answers at {link.host}:{link.port}")
        if isinstance(link, aiohttp.ClientHttpProxyError):
            return Failure("proxy", f"it answered {link.status} {link.message}")
    return None


def chain_of(error: BaseException | None) -> list[BaseException]:
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or error.__context__
    return chain
