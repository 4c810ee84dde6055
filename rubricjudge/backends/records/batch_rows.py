"""The request in a row of a provider's batch."""

import json

from rubricjudge.backends.calls import SentRequest


def request_in(line: bytes) -> SentRequest:
    """OpenAI's row has it in `body`. Anthropic's has it in `params`, with `system` apart."""
    row = json.loads(line)
    params = row.get("body") or row["params"]
    system = [{"role": "system", "content": params.pop("system")}] if "system" in params else []
    params.pop("model", None)
    return SentRequest([*system, *params.pop("messages")], params)
