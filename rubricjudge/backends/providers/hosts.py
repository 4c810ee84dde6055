"""Which key goes to an OpenAI-compatible server."""

import logging
import os
from functools import lru_cache
from urllib.parse import urlsplit

from rubricjudge.backends.secrets import public_url

OPENAI_VARIABLE = "OPENAI_API_KEY"
# By domain, with its subdomains.
_KEY_VARIABLES = {
    "openai.com": OPENAI_VARIABLE,
    "openai.azure.com": "AZURE_OPENAI_API_KEY",
    "anthropic.com": "ANTHROPIC_API_KEY",
    "cerebras.ai": "CEREBRAS_API_KEY",
    "dashscope.aliyuncs.com": "DASHSCOPE_API_KEY",
    "dashscope-intl.aliyuncs.com": "DASHSCOPE_API_KEY",
    "deepinfra.com": "DEEPINFRA_API_KEY",
    "deepseek.com": "DEEPSEEK_API_KEY",
    "fireworks.ai": "FIREWORKS_API_KEY",
    "generativelanguage.googleapis.com": "GEMINI_API_KEY",
    "groq.com": "GROQ_API_KEY",
    "router.huggingface.co": "HF_TOKEN",
    "mistral.ai": "MISTRAL_API_KEY",
    "moonshot.ai": "MOONSHOT_API_KEY",
    "ollama.com": "OLLAMA_API_KEY",
    "openrouter.ai": "OPENROUTER_API_KEY",
    "sambanova.ai": "SAMBANOVA_API_KEY",
    "together.ai": "TOGETHER_API_KEY",
    "together.xyz": "TOGETHER_API_KEY",
    "x.ai": "XAI_API_KEY",
    "z.ai": "ZAI_API_KEY",
}
_SHORTEST_KEY = 8  # Anything shorter is a stand-in, such as "EMPTY".

_log = logging.getLogger("rubricjudge")
_warned: set[str] = set()


@lru_cache(maxsize=64)
def key_variable(url: str) -> str:
    """The variable in which this host's key is usually kept."""
    host = f".{_host(url)}"
    known = (name for domain, name in _KEY_VARIABLES.items() if host.endswith(f".{domain}"))
    return next(known, OPENAI_VARIABLE)


def is_known_provider(url: str) -> bool:
    return key_variable(url) != OPENAI_VARIABLE or _is_openai(url)


def key_from_environment(url: str) -> str:
    """The host's own key, else OpenAI's, as its SDK would send."""
    own = key_variable(url)
    if own != OPENAI_VARIABLE and (key := os.environ.get(own, "").strip()):
        return key
    key = os.environ.get(OPENAI_VARIABLE, "").strip()
    if len(key) >= _SHORTEST_KEY and url not in _warned:
        _warn_if_astray(url, own)
    return key


def is_loopback(url: str) -> bool:
    host = _host(url)
    is_number = host.replace(".", "").isdecimal()
    return host in ("localhost", "::1", "0.0.0.0") or (is_number and host.startswith("127."))


def is_stranger(url: str) -> bool:
    """Whether nothing but the address itself says that this server may have the user's key."""
    return not (is_known_provider(url) or _is_the_users_own(url))


def _is_the_users_own(url: str) -> bool:
    # Whoever sets both variables means that key for that server.
    paired = [_host(os.environ.get(name, "")) for name in ("OPENAI_BASE_URL", "OPENAI_API_BASE")]
    return is_loopback(url) or _host(url) in filter(None, paired)


def _warn_if_astray(url: str, own: str) -> None:
    _warned.add(url)
    if not (_is_openai(url) or _is_the_users_own(url)):
        instead = f", or set {own}" if own != OPENAI_VARIABLE else " (any word, if it needs none)"
        message = "%s is being sent to %s, which isn't OpenAI; give its own key with --api-key%s"
        _log.warning(message, OPENAI_VARIABLE, _host(url), instead)


def _is_openai(url: str) -> bool:
    return f".{_host(url)}".endswith(".openai.com")


def _host(url: str) -> str:
    try:
        return urlsplit(public_url(url)).hostname or ""
    except ValueError:
        return ""
