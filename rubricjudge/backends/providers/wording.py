"""How servers word their errors. Providers disagree on statuses, so the words count too."""

import json
import re


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


# "Exceeded your current quota" isn't here: Gemini also says that of its per-minute limits.
QUOTA = _any_of(
    r"insufficient[_ ](quota|credits?|balance|funds)",
    r"credit balance is too low|billing_(hard_limit|not_active|error)",
    r"reached your specified \w* ?API usage limits|budget has been exceeded",
)
NO_KEY = _any_of(
    r"missing (\w+ ){0,2}(api[_ ]key|credentials)|api[_ ]key (is )?(not set|required)",
    r"api_key client option must be set",
)
AUTH = _any_of(
    r"invalid[_ ](x-)?api[_ -]key|api[_ ]key[_ ](is )?(invalid|not valid|expired)",
    r"incorrect api key|authentication_?error|(pass|provide) a valid api key",
    NO_KEY.pattern,
)
OVERFLOW = _any_of(
    r"context[_ ](length|window|size|limit)|(prompt|input) is too long|maximum model length",
    r"input token count.{0,40}exceeds|too many (input )?tokens|request_too_large",
)
# llama.cpp and LM Studio, when the requests in flight fill the buffer that they share.
FULL = _any_of(r"context size has been exceeded|failed to find free space in the KV cache")
FILTER = _any_of(
    r"content[_ ](filter|policy|management policy)|invalid_prompt|data_inspection_failed",
    r"(input|prompt) was flagged",
)
NO_MODEL = _any_of(
    r"model_not_found|(unknown|invalid|no such) model\b|not a valid model",
    r"\bmodel( \S+)? (does not|doesn't|not) (exist|found)|model_decommissioned",
)
NO_ROUTE = _any_of(r"unexpected endpoint or method")  # LM Studio says so with a 200.
NOT_FOR_CHAT = _any_of(r"only supported in v1/responses|not a chat model")
PARAMETER = _any_of(
    r"unsupported_(parameter|value)|(unsupported|unknown) (parameter|value)",
    r"unrecognized request argument|does not support parameters?|extra inputs are not permitted",
    r"(does not|doesn't) support effort|not supported with this model",
)
# Groq checks what its model wrote, and blames the request if that fails.
BAD_GENERATION = _any_of(r"json_validate_failed|tool_use_failed|output_parse_failed")

# Complaints about one part of a request, which can be sent in another way.
FORMAT = _any_of(
    r"response_?(format|schema|mime_?type)|json[_ ]?(schema|object|mode)|output_format",
    r"output_config\.format|structured[_ ]outputs?|guided[_ ](json|decoding)|parse grammar",
)
SYSTEM_MESSAGE = _any_of(
    r"(system|developer)['\"]? (role|message|prompt|instruction)s? (is |are )?(not |un)"
    r"(supported|enabled|allowed)",
    r"(not|n't) support (the |a )?(role )?['\"]?system",
    r"(unsupported|unknown|invalid) role.{0,3}system|role.{0,3}system\W{0,3}(is )?(not |un)",
    r"roles must alternate|only user(,| and) assistant.{0,12} roles",
)
CACHING = _any_of(r"prompt_cache_|cache_control")
MAX_TOKENS = _any_of(r"max_tokens.{0,120}max_completion_tokens")
LOGPROBS = _any_of(r"log[_ ]?prob")
TOO_MANY_LOGPROBS = _any_of(
    r"logprobs.{0,60}(less than|greater than|at most|between|exceed|maximum|range|<=)"
)
TOO_FEW_TOKENS = _any_of(
    r"max_tokens or model output limit was reached",
    r"max_\w*tokens.{0,60}(below minimum|at least|greater than|>=)",
)
NOT_STREAMING = _any_of(
    r"only supports? stream|stream['\"]? (parameter )?must be (set to )?true",
    r"only stream(ing)?( \w+)? (is|are) supported|requires? \W?stream\W{1,3}true",
    r"streaming is required|non-stream(ing)?.{0,30}not (currently )?supported",
)


def message_and_codes(body: str) -> tuple[str, str]:
    """The server's own words, without the echo of our request that some add to them."""
    message, codes, upstream = error_in(body)
    if not upstream:
        return message, codes
    cause, its_codes, _ = error_in(upstream)
    return f"{message}: {cause}", f"{codes} {its_codes}"


def error_in(body: str) -> tuple[str, str, str]:
    """The message, the codes, and any error of its provider's that OpenRouter passes on."""
    try:
        error = json.loads(body)
    except (ValueError, RecursionError):
        return page_title(body) or body, "", ""
    for _ in range(3):
        if isinstance(error, list) and error:
            error = error[0]
        if isinstance(error, dict):
            error = error.get("error") or error.get("detail") or error
    if not isinstance(error, dict):
        return str(error), "", ""
    codes = " ".join(str(error.get(key) or "") for key in ("code", "type", "status", "param"))
    if "msg" in error:  # FastAPI's way
        return f"{error.get('loc', '')} {error['msg']}", codes, ""
    raw = about.get("raw") if isinstance(about := error.get("metadata"), dict) else None
    upstream = raw if isinstance(raw, str) else json.dumps(raw) if raw else ""
    return str(error.get("message") or body), codes, upstream


def page_title(text: str) -> str:
    found = re.search(r"<title[^<>]{0,200}>([^<]{1,400})</title>", text[:20_000], re.IGNORECASE)
    return found[1].strip() if found else ""
