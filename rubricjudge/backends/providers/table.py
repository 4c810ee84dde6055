"""litellm's table of models, read without importing litellm."""

import re
from collections.abc import Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pydantic_core import from_json

Entry = Mapping[str, Any]

_TABLE = "model_prices_and_context_window_backup.json"


def table_entry(model: str) -> Entry:
    """The entry for the model on its own route, with that route's prices. Empty if unlisted."""
    return _entries(model)[0]


def makers_entry(model: str) -> Entry:
    """The entry for the same model from its maker, which says how it behaves behind a gateway."""
    return _entries(model)[1]


def bare_name(model: str) -> str:
    return model.rpartition("/")[2].lower()


@cache
def _entries(model: str) -> tuple[Entry, Entry]:
    """Only the entries are kept, as the whole table takes many megabytes."""
    package = find_spec("litellm")
    try:
        table = from_json(Path((package and package.origin) or "").with_name(_TABLE).read_bytes())
    except (OSError, ValueError):
        return {}, {}
    own, name = table.get(model) or _without_route(table, model), bare_name(model)
    # Gateways write Claude's versions with a dot.
    names = (name, name.replace(".", "-"), f"gemini/{name}")
    return own, next((table[each] for each in names if each in table), own)


def _without_route(table: Mapping[str, Entry], model: str) -> Entry:
    """Most of a cloud's models are listed by bare name, under a provider like bedrock_converse."""
    route, _, rest = model.partition("/")
    cloud = re.escape(route.removesuffix("_beta"))
    # A part in the middle, as in bedrock/converse/NAME, picks an API or a region.
    for name in (rest, rest.rpartition("/")[2]):
        entry = table.get(name, {})
        if re.fullmatch(f"{cloud}([-_].+)?", str(entry.get("litellm_provider"))):
            return entry
    return {}
