"""Warning that a model is retired, or soon will be."""

import logging
from datetime import date, timedelta

from rubricjudge.backends.calls import Endpoint
from rubricjudge.backends.providers.models import is_at_openai
from rubricjudge.backends.providers.table import table_entry

_NOTICE = timedelta(days=90)

_log = logging.getLogger("rubricjudge")
_warned: set[str] = set()


def warn_if_retiring(endpoint: Endpoint, preset: str | None = None) -> None:
    """Once a process for each model. `preset` names the preset whose own model this is."""
    model = endpoint.model
    # Someone else's server may offer any model under that name, for as long as it likes.
    is_elsewhere = endpoint.function or (endpoint.base_url and not is_at_openai(endpoint))
    if is_elsewhere or model in _warned:
        return
    last_day, today = _last_day(model), date.today()
    if last_day is None or last_day > today + _NOTICE:
        return
    _warned.add(model)
    fate = "was retired" if last_day <= today else "will be retired"
    news = f"{model} {fate} on {last_day}, according to litellm's table"
    if preset:
        cure = (
            f"The preset {preset} keeps it, as its benchmark's judge. With another --model, "
            "scores can't be compared with the published ones."
        )
    else:
        cure = "Choose another model; verdicts already in the cache stay readable under this one."
    _log.warning("%s. %s", news, cure)


def _last_day(model: str) -> date | None:
    try:
        return date.fromisoformat(table_entry(model)["deprecation_date"])
    except (KeyError, TypeError, ValueError):
        return None
