"""Choosing the batch API for a model."""

import re
from dataclasses import replace

from rubricjudge.backends.batch.anthropic import AnthropicBatches
from rubricjudge.backends.batch.api import BatchApi
from rubricjudge.backends.batch.openai import OpenAIBatches
from rubricjudge.backends.calls import Endpoint
from rubricjudge.backends.providers.models import is_at_openai, is_responses_only
from rubricjudge.model.errors import InputError

_OPENAI_NAME = re.compile(r"(ft:)?(gpt-|chatgpt-|o\d)[^/]*")


def batch_api(endpoint: Endpoint, base_url: str | None) -> BatchApi:
    """`base_url` is the endpoint's own, or else one from a variable such as OPENAI_BASE_URL."""
    model = endpoint.model
    if model.startswith(("claude", "anthropic/")):
        url = _without(r"(/v1(/messages)?)?", base_url or "https://api.anthropic.com")
        routed = replace(endpoint, backend="litellm")
        return AnthropicBatches(routed, model.removeprefix("anthropic/"), url)
    if endpoint.is_direct or model.startswith("openai/") or _OPENAI_NAME.fullmatch(model):
        if is_responses_only(model) and (endpoint.uses_litellm or is_at_openai(endpoint)):
            raise InputError(
                f"--batch sends chat completions, and OpenAI serves {model} only through its "
                "Responses API; leave out --batch, or choose a chat model"
            )
        url = _without("(/chat/completions)?", base_url or "https://api.openai.com/v1")
        name = model if endpoint.is_direct else model.removeprefix("openai/")
        return OpenAIBatches(endpoint, name, url)
    raise InputError(
        f"--batch is for OpenAI's and Anthropic's models, and {model} is neither; leave it out, "
        "write openai/NAME or anthropic/NAME, or give the --base-url of a compatible batch API"
    )


def _without(ending: str, url: str) -> str:
    address, mark, query = url.partition("?")
    return re.sub(f"{ending}/*$", "", address) + mark + query
