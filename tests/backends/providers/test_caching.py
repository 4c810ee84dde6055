import logging

import pytest

from rubricjudge.backends.calls import Endpoint, Request
from rubricjudge.backends.messages import texts
from rubricjudge.backends.providers.caching import PrefixCaching
from rubricjudge.backends.providers.models import cache_rule
from rubricjudge.testing import FakeReply

pytestmark = pytest.mark.filterwarnings("ignore:.*`ReadOnly` qualifier")
TEXT = "Some rule. " * 2000
REQUEST = Request([{"role": "user", "content": TEXT}], cache_points=(20_000,), prefix_key="k")
GATEWAY = "http://127.0.0.1:1/v1"
RUBRIC = [f"Names {n}" for n in range(17)]


def prepare(model, request=REQUEST, **more):
    return PrefixCaching(Endpoint(model, **more)).prepare(request)


@pytest.mark.parametrize(
    ("model", "url", "kind", "smallest", "takes_key"),
    [
        ("gpt-5.6", None, "breakpoints", 1024, True),
        ("azure/gpt-5.6-sol", None, "breakpoints", 1024, True),
        ("openai/gpt-6-sol", GATEWAY, "breakpoints", 1024, True),
        ("gpt-5.10-unlisted", GATEWAY, "breakpoints", 1024, True),
        ("replicate/openai/gpt-5.6-sol", None, "automatic", 1024, False),
        ("gpt-5.4", None, "automatic", 1024, True),
        ("gpt-5.4", "https://eu.api.openai.com/v1", "automatic", 1024, True),
        ("gpt-5.4", "https://api.openai.com.example.org/v1", "automatic", 1024, False),
        ("gpt-5.4", GATEWAY, "automatic", 1024, False),
        ("azure/gpt-35-turbo", None, "automatic", 1024, False),
        ("groq/openai/gpt-oss-120b", None, "automatic", 1024, False),
        ("gemini-3.8-flash", GATEWAY, "automatic", 4096, False),
        ("anthropic/claude-haiku-4.5", GATEWAY, "markers", 4096, False),
        ("Qwen3.5-Claude-Distilled", GATEWAY, "automatic", 1024, False),
        ("ollama_chat/qwen3.5-claude-distilled", None, "automatic", 1024, False),
        ("team/claude-sonnet-5", GATEWAY, "markers", 1024, False),
        ("anthropic/claude-unlisted", "https://openrouter.ai/api/v1", "markers", 1024, False),
        ("anthropic/claude-unlisted", None, "markers", 1024, False),
        ("bedrock/us.anthropic.claude-sonnet-5", None, "markers", 1024, False),
    ],
)
def test_each_models_rule(model, url, kind, smallest, takes_key):
    assert tuple(vars(cache_rule(Endpoint(model, url))).values()) == (kind, smallest, takes_key)


def test_no_key_goes_to_a_server_named_by_a_variable(monkeypatch):
    assert prepare("gpt-5.4")[1] == {"prompt_cache_key": "k"}
    monkeypatch.setenv("OPENAI_BASE_URL", GATEWAY)
    assert prepare("gpt-5.4") == (REQUEST.messages, {})


def test_the_users_own_caching_parameters_win():
    given = {"prompt_cache_key": "mine", "prompt_cache_retention": "24h"}
    assert prepare("gpt-5.6", params=given)[1] == {}
    assert prepare("gpt-5.6", params={"extra_body": given})[1] == {}


def test_a_model_under_test_keeps_implicit_caching_only_in_a_chat():
    turns = [{"role": role, "content": "Hi"} for role in ("user", "assistant", "user")]
    assert prepare("gpt-5.6", Request(turns, as_given=True)) == (turns, {})
    assert "prompt_cache_options" in prepare("gpt-5.6", Request(turns[:1], as_given=True))[1]


def test_markers_keep_the_words_leave_no_blank_block_and_number_four():
    image = {"type": "image_url", "image_url": {"url": "data:,"}}
    messages = [
        {"role": "system", "content": TEXT},
        {"role": "user", "content": "ab  \ncd\n"},
        {"role": "user", "content": [{"type": "text", "text": "ef"}, image]},
    ]
    points = (9000, 10_000, *(len(TEXT) + n for n in (0, 2, 4, 7, 10)))
    marked, _ = prepare("claude-sonnet-5", Request(messages, cache_points=points))
    blocks = [block for message in marked for block in message["content"]]
    assert "".join(texts(marked)) == "".join(texts(messages))
    assert all(text.strip() for text in texts(marked))
    assert 0 < sum("cache_control" in block for block in blocks) <= 4
    assert "cache_control" in blocks[-1] and "cache_control" not in image


def test_a_prefix_under_the_models_smallest_is_left_alone():
    request = Request(REQUEST.messages, cache_points=(6000,))
    assert prepare("claude-haiku-4-5", request)[0] == request.messages
    assert prepare("claude-sonnet-5", request)[0] != request.messages


@pytest.mark.parametrize(
    "model", ["gpt-5.6", "azure/gpt-5.6-sol", "openrouter/openai/gpt-5.6-sol", "azure_ai/gpt-6-sol"]
)
def test_litellm_forwards_breakpoints_and_no_grade_records_them(fake, model):
    judge = fake.judge(model=model, api_key="k", options={"backend": "litellm"})
    grade = judge.grade("0", RUBRIC[:2], prompt=TEXT)
    first, second = (request.body for request in fake.requests)
    assert first["prompt_cache_options"] == {"mode": "explicit"}
    assert first["prompt_cache_key"] == second["prompt_cache_key"]
    assert first["messages"][1]["content"][-2]["prompt_cache_breakpoint"] == {"mode": "explicit"}
    assert "prompt_cache" not in grade.model_dump_json()


def test_healthbenchs_official_prompt_is_marked_before_its_criterion(fake, tmp_path):
    (path := tmp_path / "grader.txt").write_text("Read.\n<<conversation>>\nItem: <<rubric_item>>")
    fake.script = lambda _: FakeReply('{"criteria_met": true}')
    fake.judge(model="gpt-5.6", options={"judge_prompt": path}).grade("0", RUBRIC[:2], prompt=TEXT)
    *shared, asked = fake.requests[0].body["messages"][0]["content"]
    assert "prompt_cache_breakpoint" in shared[-1] and asked["text"] == " [1] Names 0"


def warnings_of(fake, caplog, *, model="gpt-5.4", context=TEXT, share=0.0, **options):
    fake.script = lambda request: FakeReply(cached_tokens=int(share * len(request.text) / 4))
    judge, seen_at = fake.judge(model=model, options=options), []
    for n in range(3):
        judge.grade(f"{n}", RUBRIC, prompt=f"{n} {context}")
        seen_at += [[r.getMessage() for r in caplog.records if r.levelno >= logging.WARNING]]
    assert seen_at[0] == seen_at[-1]  # said during the first task, and never again
    return seen_at[0]


def test_missing_cache_hits_are_said_early_and_once(fake, caplog):
    [warning] = warnings_of(fake, caplog)
    assert "gpt-5.4 reported 0 cached input tokens in the last 12 calls" in warning
    assert "$0.1" in warning and "--criteria-per-call all" in warning


def test_a_good_start_does_not_hide_later_misses(fake, caplog):
    fake.script = lambda r: FakeReply(cached_tokens=len(r.text) // 4 if r.number < 100 else 0)
    fake.judge(model="gpt-5.4").grade("0", [f"Names {n}" for n in range(140)], prompt=TEXT)
    assert "in the last 32 calls" in caplog.text


@pytest.mark.parametrize(
    "case",
    [
        {"share": 0.7},
        {"model": "my-own-model"},
        {"price": {"input": 0, "output": 0}},
        {"price": {"input": 1, "output": 1}},
        {"context": "Short."},
        {"model": "gemini/gemini-3.8-flash", "context": TEXT[:12_000]},
    ],
    ids=["sound", "unpriced", "free", "no discount", "short", "under this model's smallest"],
)
def test_no_false_alarm(fake, caplog, case):
    assert warnings_of(fake, caplog, **case) == []


def test_the_command_line_prints_the_warning(cli, fake, write_jsonl):
    tasks = write_jsonl([{"prompt": TEXT, "response": "0", "rubric": RUBRIC}])
    ran = cli("grade", tasks, "--model", "gpt-5.4", "--base-url", fake.url)
    assert ran.code == 0 and ran.err.count("were planned") == 1
