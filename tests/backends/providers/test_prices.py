from datetime import date, timedelta

import pytest

from rubricjudge import Judge, dry_run
from rubricjudge.backends.calls import Endpoint
from rubricjudge.backends.providers import retirement
from rubricjudge.backends.providers.prices import assumed_output, listed_price
from rubricjudge.backends.providers.usage import anthropic_usage, openai_usage
from rubricjudge.model.usage import Price

PRICED = Endpoint("m", price=Price(input=1, output=10, cached_input=0.1, cache_write=1.25))
COUNTS = {"prompt_tokens": 1000, "completion_tokens": 10}
TASK = {"prompt": "Some rule. " * 1000, "response": "a", "rubric": ["One", "Two", "Three"]}


@pytest.mark.parametrize(
    ("more", "millionths"),
    [
        ({}, 1100),
        ({"prompt_tokens_details": {"cached_tokens": 500, "cache_write_tokens": 400}}, 750),
        ({"prompt_tokens_details": {"cache_write_tokens": 2000}}, 3600),
        ({"prompt_tokens_details": {"cache_write_tokens": "many"}}, 1100),
        ({"prompt_cache_hit_tokens": 500}, 650),
        ({"total_tokens": 1110}, 2100),
        ({"total_tokens": 1010, "completion_tokens_details": {"reasoning_tokens": 5}}, 1100),
        ({"total_tokens": 3010, "prompt_tokens_details": {"cached_tokens": 2000}}, 1300),
        ({"total_tokens": None}, 1100),
        ({"cost": 5, "is_byok": False}, 1100),
    ],
)
def test_counts_on_the_direct_transport(more, millionths):
    assert openai_usage({**COUNTS, **more}, PRICED).cost == pytest.approx(millionths / 1e6)


@pytest.mark.parametrize(
    ("more", "cost"),
    [
        ({"cost": 0.5, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.5}}, 0.5),
        ({"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}, 5.25),
        ({"cost": 0, "is_byok": False}, 0),
        ({"cost": 500}, None),
        ({"cost": float("nan"), "is_byok": False}, None),
        ({"cost": -1, "is_byok": False}, None),
    ],
)
def test_openrouters_own_cost_is_used(more, cost):
    assert openai_usage({**COUNTS, **more}, Endpoint("unlisted")).cost == cost


def test_a_write_for_an_hour_costs_twice_the_input():
    counts = {"input_tokens": 0, "output_tokens": 0, "cache_creation_input_tokens": 3000}
    usage = anthropic_usage(
        {**counts, "cache_creation": {"ephemeral_1h_input_tokens": 1000}}, PRICED
    )
    assert (usage.cost, usage.prefix_savings) == (0.0045, -0.0015)


@pytest.mark.parametrize(
    ("routed", "listed"),
    [
        ("bedrock/us.anthropic.claude-sonnet-5", "us.anthropic.claude-sonnet-5"),
        ("bedrock/converse/us.anthropic.claude-sonnet-5", "us.anthropic.claude-sonnet-5"),
        ("vertex_ai/gemini-2.5-pro", "gemini-2.5-pro"),
        ("vertex_ai_beta/gemini-2.5-pro", "gemini-2.5-pro"),
    ],
)
def test_clouds_have_prices(routed, listed):
    assert listed_price(routed) == listed_price(listed) is not None


def test_another_hosts_model_does_not_get_the_makers_price():
    assert listed_price("hosted_vllm/gpt-5.4") is None


@pytest.mark.parametrize(
    ("model", "params", "most"),
    [
        ("claude-sonnet-4-6", {}, 400),
        ("claude-sonnet-5", {}, 16_400),
        ("bedrock/us.anthropic.claude-sonnet-5", {}, 16_400),
        ("claude-opus-5-5", {}, 6400),
        ("claude-sonnet-5", {"reasoning_effort": "none"}, 400),
        ("claude-sonnet-5", {"thinking": {"type": "disabled"}}, 400),
        ("claude-haiku-4-5", {"thinking": {"type": "enabled", "budget_tokens": 30_000}}, 30_400),
    ],
)
def test_thinking_is_allowed_for(model, params, most):
    assert assumed_output(Endpoint(model, params=params), verdicts=1)[1] == most


def test_the_dry_run_knows_each_models_smallest_prefix():
    short = {**TASK, "prompt": TASK["prompt"][:6000]}
    assert dry_run(Judge("claude-haiku-4-5"), [short]).cached_input_tokens[0] == 0
    assert dry_run(Judge("claude-sonnet-5"), [short]).cached_input_tokens[0] > 0


def test_a_batch_dry_run_says_what_it_shows():
    live, batch = (dry_run(Judge("claude-sonnet-5"), [TASK], batch=b) for b in (False, True))
    assert (live.live_cost, batch.live_cost) == (None, live.cost)
    assert "batch" not in str(live) and "This is the batch price" in str(batch)
    assert "best effort" in str(batch)
    many = {**TASK, "rubric": [f"Says {n}" for n in range(17)]}
    assert "live calls may well cost less" in str(dry_run(Judge("gpt-4.1"), [many], batch=True))


@pytest.fixture
def retiring(monkeypatch):
    def in_days(days):
        entry = {"deprecation_date": str(date.today() + timedelta(days))}
        monkeypatch.setattr(retirement, "table_entry", lambda model: entry)
        monkeypatch.setattr(retirement, "_warned", set())

    return in_days


@pytest.mark.parametrize(("days", "said"), [(-1, ["was"]), (30, ["will"]), (200, [])])
def test_a_retired_model_is_named_once(retiring, caplog, days, said):
    retiring(days)
    for _ in range(2):
        dry_run(Judge("gpt-5.4"), [TASK])
    assert [message.split()[1] for message in caplog.messages] == said


def test_a_preset_says_that_its_own_model_is_gone(retiring, caplog, fake):
    retiring(-1)
    fake.judge(model="o4-mini").grade("a", ["One"])
    Judge("gpt-5.4", preset="prbench")
    assert not caplog.messages
    Judge(preset="prbench")
    assert "o4-mini was retired" in caplog.text and "The preset prbench keeps it" in caplog.text
