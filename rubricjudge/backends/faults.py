"""From what went wrong to a fault: its kind, whether to retry, and what to tell the user.

Providers disagree on statuses (no credit is a 429, a 400 or a 402), so status, code and message
are read together.
"""

import math
import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime

from rubricjudge.backends.calls import Endpoint, Failure
from rubricjudge.backends.providers import wording
from rubricjudge.backends.providers.hosts import key_variable
from rubricjudge.backends.secrets import public_url, scrub
from rubricjudge.model.verdict import Fault

NEVER_SENT = frozenset({"unreachable", "tls", "proxy"})
RETRIED = frozenset(
    {"rate_limit", "server", "server_full", "timeout", "connection", "web_page", "exception"}
    | {"unreachable", "proxy"}
)
ENDS_RUN = frozenset(
    {"auth", "quota", "unknown_model", "not_for_chat", "setup"}
    | {"no_logprobs", "thinks_first", "no_answer_word"}
    | NEVER_SENT
)

_SHOWN_CHARACTERS = 400
_MESSAGES = {
    "invalid_reply": "{who} gave no readable reply; run again, or use a stronger model",
    "truncated": "{who} ran out of output tokens, also when given more; raise max_tokens or "
    "the server's context length, lower the reasoning effort or ask for less in one call",
    "refusal": "{who} refused to answer; use another model for this task",
    "content_filter": "a content filter blocked the call to {who}; use another model for this task",
    "context_overflow": "the prompt is too long for {who}; use a model with a longer context",
    "prompt_cut": "{who} read only part of the prompt; raise the server's context length "
    "above what --dry-run shows. For Ollama, start it again with a higher OLLAMA_CONTEXT_LENGTH",
    "bad_request": "{who} rejected the request",
    "rate_limit": "{who} is rate limited; lower --concurrency, or run again later",
    "server": "{who} failed on the server's side; run again later",
    "server_full": "{who} has no room for the requests in flight; raise the server's context "
    "size, or lower --concurrency",
    "web_page": "{who} answered with a web page, such as a sign-in page; sign in to the network "
    "or proxy, or correct the address",
    "timeout": "{who} didn't answer within {timeout:g} s; raise --timeout, or run again",
    "connection": "the connection to {who} broke; run again",
    "auth": "the API key for {who} is missing or was refused; pass a valid one with --api-key, "
    "or set {key_variable}",
    "quota": "the account for {who} is out of credit or quota; add some, then run again",
    "unknown_model": "{who} was not found; check {where}",
    "unreachable": "can't connect to {who}; {reach}",
    "tls": "the certificate of {who} isn't trusted; if it is your company's or its proxy's, set "
    "REQUESTS_CA_BUNDLE to the file of their certificates",
    "proxy": "the proxy let no call through to {who}; correct HTTPS_PROXY or HTTP_PROXY, or add "
    "the host to NO_PROXY",
    "not_for_chat": "{who} takes no chat completions; for a model of the Responses API, leave out "
    "--base-url, or add --backend litellm and write openai/responses/NAME",
    "setup": "{who} can't be called with these settings; change the one named here",
    "no_logprobs": "{who} gives no log probabilities to read; leave out --verdict-only, or give "
    "--base-url a server that has them, such as vLLM, SGLang, llama.cpp or Ollama",
    "thinks_first": "{who} thinks before it answers, so its first token is no verdict; leave out "
    "--verdict-only, or turn its thinking off with --reasoning-effort none, or on vLLM, SGLang and "
    """llama.cpp with --param 'chat_template_kwargs={{"enable_thinking": false}}'""",
    "no_answer_word": "{who} doesn't start its reply with an answer; leave out --verdict-only, "
    "use an instruction-tuned model that doesn't think first, or have any --judge-prompt ask for "
    "Yes or No, and for a letter where there are options",
    "exception": "the function behind {who} raised an exception; run again",
    "bad_function": "the function behind {who} failed in a way that no retry can cure",
}


_BY_WORDING = (
    (wording.BAD_GENERATION, "invalid_reply"),
    (wording.AUTH, "auth"),
    (wording.OVERFLOW, "context_overflow"),
    (wording.FILTER, "content_filter"),
    (wording.NOT_FOR_CHAT, "not_for_chat"),
    (wording.NO_MODEL, "unknown_model"),
    (wording.PARAMETER, "setup"),
)
_BY_STATUS = {
    403: "auth",
    404: "unknown_model",
    405: "setup",
    407: "setup",
    408: "timeout",
    409: "server",
    413: "context_overflow",
    425: "server",
}


def kind_of(failure: Failure) -> str:
    if failure.cause == "exception" and failure.status:
        # A function's exception is always a verdict's error, and our flags are no cure for it.
        kind = _kind_of_http(failure)
        return "bad_function" if kind in ENDS_RUN else kind
    return _kind_of_http(failure) if failure.cause == "http" else failure.cause


def _kind_of_http(failure: Failure) -> str:
    status, said = failure.status, _said(failure)
    # The provider behind a gateway may be out of credit while the user's own account isn't.
    if status == 402 or wording.QUOTA.search(" ".join(wording.error_in(failure.body)[:2])):
        return "quota"
    if status == 429:
        return "quota" if re.search(r'"quotaId":\s*"\w*PerDay', failure.body) else "rate_limit"
    if status == 401:
        return "auth"
    if wording.FULL.search(said):
        return "server_full"
    if wording.NO_ROUTE.search(said):
        return "unknown_model"
    if status >= 500:
        return "context_overflow" if wording.OVERFLOW.search(said) else "server"
    if status < 400:
        return "setup" if status >= 300 else "server"
    worded = (kind for pattern, kind in _BY_WORDING if pattern.search(said))
    return next(worded, _BY_STATUS.get(status, "bad_request"))


def complains(failure: Failure, about: re.Pattern[str]) -> bool:
    """Whether the server rejected a part of the request, which `about` finds in its words."""
    is_rejection = kind_of(failure) in ("bad_request", "setup", "server", "unknown_model")
    return is_rejection and bool(about.search(_said(failure)))


def rejects_format(failure: Failure) -> bool:
    """Whether the complaint is about `response_format`, so that a weaker one may do."""
    return complains(failure, wording.FORMAT) and not complains(failure, wording.SYSTEM_MESSAGE)


def retry_after(failure: Failure) -> float:
    """The seconds that the server asked us to wait, or 0."""
    headers = {name.lower(): value for name, value in failure.headers.items()}
    in_body = re.search(r'"retryDelay":\s*"([\d.]+)s"', failure.body)  # Gemini's way
    asked = headers.get("retry-after", in_body[1] if in_body else "0")
    seconds = 0.0
    try:
        milliseconds = headers.get("retry-after-ms")
        seconds = float(milliseconds) / 1000 if milliseconds else float(asked)
    except ValueError:
        with suppress(ValueError, OverflowError):
            seconds = parsedate_to_datetime(asked).timestamp() - time.time()
    return max(seconds, 0.0) if math.isfinite(seconds) else 0.0


def detail_of(failure: Failure) -> str:
    message, _ = wording.message_and_codes(failure.body)
    status = f"HTTP {failure.status}" if failure.status else ""
    return ": ".join(filter(None, (failure.server, status, message)))


def cause(kind: str, endpoint: Endpoint, detail: str) -> str:
    """For a line about a retry."""
    return f"{kind} ({shown(detail, endpoint)})" if detail else kind


def who(endpoint: Endpoint) -> str:
    """The model and its server, as a message names them."""
    if not endpoint.base_url:
        return endpoint.model
    if endpoint.replicas:
        return f"{endpoint.model} on {len(endpoint.replicas)} servers"
    return f"{endpoint.model} at {public_url(endpoint.base_url)}"


def fault(kind: str, endpoint: Endpoint, detail: str = "") -> Fault:
    """A fault whose message is one line that names the cure, followed by `detail`."""
    url = public_url(endpoint.base_url) if endpoint.base_url else None
    message = _MESSAGES[kind].format(
        who=who(endpoint),
        timeout=endpoint.timeout,
        key_variable=key_variable(url)
        if url and endpoint.backend != "litellm"
        else "the provider's variable, such as OPENAI_API_KEY or ANTHROPIC_API_KEY",
        where=("--base-url, which usually ends in /v1, and " if url and "/v1" not in url else "")
        + "the name given to --model",
        reach="start the server, or correct --base-url" if url else "check the network",
    )
    line = f"{message} ({said})" if (said := shown(detail, endpoint)) else message
    retryable = kind in RETRIED - {"web_page"} or kind == "invalid_reply"
    return Fault(kind=kind, message=_printable(line), retryable=retryable)


def shown(detail: str, endpoint: Endpoint) -> str:
    """Outside text as one short line, without keys or escape codes."""
    # Scrubbed before it is shortened, so that half a key can't be left at the cut.
    line = " ".join(scrub(detail, endpoint).split())
    return _printable(line if len(line) <= _SHOWN_CHARACTERS else line[:_SHOWN_CHARACTERS] + "...")


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() else "\ufffd" for char in text)


def _said(failure: Failure) -> str:
    return " ".join(wording.message_and_codes(failure.body))
