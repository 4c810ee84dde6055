"""litellm's table of models, read without importing litellm."""

import json
from collections.abc import Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

_TABLE = "model_prices_and_context_window_backup.json"


@cache
def table_entry(model: str) -> Mapping[str, Any]:
    package = find_spec("litellm")
    try:
        table = json.loads(Path((package and package.origin) or "").with_name(_TABLE).read_bytes())
    except (OSError, ValueError):
        return {}
    provider, _, bare = model.partition("/")
    if model not in table and table.get(bare, {}).get("litellm_provider") == provider:
        model = bare
    entry: Mapping[str, Any] = table.get(model, {})
    return entry
