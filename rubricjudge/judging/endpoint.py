"""What grades and cache keys record of the model that was asked."""

import os
from typing import Any

from rubricjudge.backends.calls import Endpoint
from rubricjudge.backends.secrets import public_params, public_url, routing_digest
from rubricjudge.judging.config import FUNCTION, provider_of


def endpoint_settings(endpoint: Endpoint) -> dict[str, Any]:
    """What tells one model's answers from another's, with no secret in it."""
    if endpoint.function is not None:
        return {"model": endpoint.model, "base_url": None, "backend": FUNCTION, "params": {}}
    base_url = base_url_of(endpoint)
    routing = routing_digest(endpoint.params, base_url)
    return {
        "model": endpoint.model,
        "base_url": public_url(base_url) if base_url else None,
        "backend": "litellm" if base_url and not endpoint.is_direct else None,
        "params": public_params(endpoint.params),
        **({"routing_sha256": routing} if routing else {}),
    }


def base_url_of(endpoint: Endpoint) -> str | None:
    """An environment variable can point a litellm route at another server: a different judge."""
    if endpoint.base_url:
        return endpoint.base_url
    prefix = provider_of(endpoint.model).upper()
    return os.environ.get(f"{prefix}_BASE_URL") or os.environ.get(f"{prefix}_API_BASE")
