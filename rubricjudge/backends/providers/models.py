"""How a model behaves: its prefix cache, its thinking and its API.

litellm's table says most of it. The rest is from the providers' guides and SDKs.
"""

import os
import re
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

from rubricjudge.backends.calls import Endpoint
from rubricjudge.backends.providers.hosts import is_known_provider
from rubricjudge.backends.providers.table import bare_name, makers_entry, table_entry

OPENAI_HOST = re.compile(r"(.+\.)?api\.openai\.com")

_USUAL_SMALLEST_PREFIX = 1024  # tokens
_OPENAI_NAME = re.compile(r"(ft:)?(gpt-(?!oss)|chatgpt-|o\d)")
_BEFORE_GPT_5 = re.compile(r"(ft:)?(gpt-[34]|o\d)")
_GPT_VERSION = re.compile(r"gpt-(\d)(?:\.(\d+))?(?:-|$)")
# litellm's routes that put OpenAI's caching fields in the request as they are.
_FORWARDING_ROUTES = ("", "openai", "azure", "azure_ai", "openrouter", "litellm_proxy")
# litellm's routes to servers on which people give models any name that they like.
_OWN_SERVER_ROUTES = ("openai", "hosted_vllm", "ollama", "ollama_chat", "lm_studio", "llamafile")


@dataclass(frozen=True)
class CacheRule:
    """How a provider's prefix cache works.

    An `automatic` cache matches any repeated opening. Anthropic's `markers` and OpenAI's
    `breakpoints` match only where the request says, and charge extra for writing.
    """

    kind: Literal["automatic", "markers", "breakpoints"]
    smallest_prefix: int  # tokens
    takes_key: bool = False  # whether the server is known to accept `prompt_cache_key`


def cache_rule(endpoint: Endpoint) -> CacheRule:
    if endpoint.function is not None:
        return CacheRule("automatic", _USUAL_SMALLEST_PREFIX)
    model = endpoint.model
    listed = (entry(model).get("prompt_cache_min_tokens") for entry in (table_entry, makers_entry))
    smallest = int(next(filter(None, listed), _USUAL_SMALLEST_PREFIX))
    if _takes_markers(endpoint):
        return CacheRule("markers", smallest)
    if _has_breakpoints(model) and (endpoint.is_direct or _route(model) in _FORWARDING_ROUTES):
        return CacheRule("breakpoints", smallest, takes_key=True)
    return CacheRule("automatic", smallest, takes_key=is_at_openai(endpoint))


def is_at_openai(endpoint: Endpoint) -> bool:
    """Whether requests go to OpenAI itself, and not to a server that imitates it."""
    route = _route(endpoint.model)
    url = endpoint.base_url
    if not url:
        if not (route == "openai" or (not route and _OPENAI_NAME.match(endpoint.model))):
            return False
        url = os.environ.get("OPENAI_BASE_URL") or os.environ.get("OPENAI_API_BASE")
    try:
        return not url or bool(OPENAI_HOST.fullmatch(urlsplit(url).hostname or ""))
    except ValueError:
        return False


def caches_in_batches(model: str) -> bool:
    """OpenAI's models before GPT-5 have no batch price for cached input."""
    is_old = _BEFORE_GPT_5.match(bare_name(model))
    return not is_old or "cache_read_input_token_cost_batches" in makers_entry(model)


def default_effort(model: str) -> str:
    """How hard the model thinks when it isn't told."""
    entry = {**makers_entry(model), **table_entry(model)}
    if not _is_claude(model):
        usual = "medium" if entry.get("supports_reasoning") else "none"
        return str(entry.get("default_reasoning_effort") or usual)
    if entry.get("thinking_on_by_default") or entry.get("thinking_always_on"):
        return str(entry.get("default_reasoning_effort") or "high")
    return "none"


def is_responses_only(model: str) -> bool:
    """Whether OpenAI serves this model through its Responses API alone."""
    entry = makers_entry(model)
    if entry.get("litellm_provider") != "openai":
        return False
    if routes := entry.get("supported_endpoints"):
        return "/v1/chat/completions" not in routes
    return entry.get("mode") == "responses"


def _route(model: str) -> str:
    return model.partition("/")[0] if "/" in model else ""


def _is_claude(model: str) -> bool:
    return "claude" in model.lower() or model.startswith("anthropic/")


def _takes_markers(endpoint: Endpoint) -> bool:
    """On a user's own server a name proves little: open models are named after Claude too."""
    model = endpoint.model
    if not _is_claude(model):
        return False
    may_be_own = endpoint.is_direct or _route(model) in _OWN_SERVER_ROUTES
    return not may_be_own or bool(makers_entry(model)) or is_known_provider(endpoint.base_url or "")


def _has_breakpoints(model: str) -> bool:
    """GPT-5.6 and later. The table doesn't flag them all, so the name counts too."""
    entry = makers_entry(model)
    if entry.get("litellm_provider") == "openai" and entry.get("supports_prompt_cache_breakpoint"):
        return True
    version = _GPT_VERSION.match(bare_name(model))
    return version is not None and (int(version[1]), int(version[2] or 0)) >= (5, 6)
