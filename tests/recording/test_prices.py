"""Dollars are right or unknown. Nothing here is sent anywhere: an origin is only a name."""

import re
import subprocess
import sys
from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data import providers
from hypothesis import given

from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.http.price_list import PROVIDERS
from pytest_s1a.http.prices import Price, Usage
from tests.strategies import with_one_value_replaced

OPENAI, OPENROUTER, TYPESAFE = "https://api.openai.com", "https://openrouter.ai", "https://api.typesafe.ai"
GEMINI, DEEPSEEK = "https://generativelanguage.googleapis.com", "https://api.deepseek.com"
ANTHROPIC, XAI = "https://api.anthropic.com", "https://api.x.ai"
PLAIN = {"prompt_tokens": 1000, "completion_tokens": 10}
REASONED = {**PLAIN, "completion_tokens_details": {"reasoning_tokens": 2000}}
CACHED = {**PLAIN, "prompt_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 200}}


def price(origin="http://127.0.0.1:1", model="m", decides=False, **per_million):
    settings = ModelSettings("m", "llm", **{f"usd_per_million_{side}": usd for side, usd in per_million.items()})
    return Price.of(settings, decides=decides, origin=origin, model=model)


def used(usage=PLAIN, at="2026-11-04T12:00", **body):
    created = at and int(datetime.fromisoformat(at).replace(tzinfo=UTC).timestamp())
    return Usage.of({"usage": usage, "created": created, **body})


def dollars(usd):
    return None if usd is None else pytest.approx(usd, rel=1e-9)


@pytest.mark.parametrize(
    ("usage", "usd"),
    [
        ({**PLAIN, "total_tokens": 1010}, 0.0011),
        ({**PLAIN, "cost": 0, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.0011}}, 0.0011),
        ({**PLAIN, "cost": 0.0001, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.002}}, 0.0021),
        ({**PLAIN, "cost": 0.0001, "is_byok": True}, 0.0012),
        ({**PLAIN, "cost": 0.002, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.002}}, 0.002),
        ({**PLAIN, "cost": 0}, 0),
        ({**REASONED, "total_tokens": 3010}, 0.0211),
        (REASONED, 0.0211),
        ({**PLAIN, "total_tokens": 3010}, 0.0211),
        ({**REASONED, "completion_tokens": 2010, "total_tokens": 3010}, 0.0211),
        ({**REASONED, "total_tokens": 5000}, None),
        (CACHED, (200 + 600 * 0.1 + 200 * 1.25 + 100) / 1e6),
        ({**CACHED, "prompt_tokens": 200, "total_tokens": 1010}, 0.00061),
        ({**PLAIN, "prompt_cache_hit_tokens": 600}, 0.00056),
        ({"input_tokens": 1000, "output_tokens": 10, "input_tokens_details": CACHED["prompt_tokens_details"]}, 0.00061),
        ({"input_tokens": 400, "output_tokens": 10, "cache_read_input_tokens": 600}, 0.00056),
        ({**PLAIN, "cache_read_input_tokens": 600, "cache_creation_input_tokens": 200}, 0.00061),
        ({"prompt_tokens": 0, "completion_tokens": 0}, None),
        ({"prompt_tokens": 1000}, None),
    ],
    ids=[
        "plain",
        "own key",
        "own key with a fee",
        "own key without the provider's cost",
        "the gateway's key",
        "free",
        "reasoning beside the completion",
        "reasoning beside it, with no total",
        "reasoning in the total alone",
        "reasoning inside the completion",
        "a total that nothing explains",
        "cache reads and writes",
        "a cache beside the prompt",
        "DeepSeek's cache",
        "Responses",
        "Anthropic's own form",
        "Anthropic's names through a gateway",
        "zeros for unknown",
        "no output count",
    ],
)
def test_each_providers_usage_at_one_dollar_in_and_ten_out(usage, usd):
    assert price(input=1, cached_input=0.1, output=10).cost(used(usage)) == dollars(usd)


def test_an_own_key_with_no_price_anywhere_is_not_free():
    assert price(OPENROUTER).cost(used({**PLAIN, "cost": 0, "is_byok": True})) is None


@pytest.mark.parametrize(
    ("origin", "model", "usage"),
    [
        (OPENAI, "gpt-5.6-sol", CACHED),
        (OPENAI, "gpt-6-luna", {**REASONED, "prompt_tokens": 300_000, "completion_tokens": 2010}),
        (XAI, "grok-4", {**REASONED, "total_tokens": 3010}),
        (GEMINI, "gemini-2.5-flash", {**PLAIN, "prompt_tokens_details": {"cached_tokens": 600}}),
        (ANTHROPIC, "claude-haiku-4-5-20251001", PLAIN),
        (DEEPSEEK, "deepseek-v4-flash", PLAIN),
        (OPENROUTER, "openai/gpt-4o-mini", CACHED),
    ],
)
def test_a_list_price_agrees_with_the_librarys_own_reading(origin, model, usage):
    ours = used(usage)
    theirs = genai_prices.extract_usage({"model": model, "usage": usage}, provider_api_url=origin, api_flavor="chat")
    assert (ours.input_tokens, ours.output_tokens) == (theirs.usage.input_tokens, theirs.usage.output_tokens)
    usd = float(theirs.calc_price(genai_request_timestamp=ours.created).total_price)
    assert usd > 0 and price(origin, model).known and price(origin, model).cost(ours) == dollars(usd)


def test_decisions_have_prices_of_their_own():
    details = {"input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0}, "total_tokens": 272}
    usage = used({"input_tokens": 252, "output_tokens": 20, **details}, at=None, model="gpt-6-luna")
    assert price(OPENAI, "gpt-6-luna", decides=True).cost(usage) == dollars(252 * 0.1 / 1e6)
    assert price(OPENAI, "gpt-6-luna").cost(usage) == dollars((252 * 0.1 + 20 * 0.5) / 1e6)
    for origin, model in [(TYPESAFE, "jev-1.13.0"), (OPENROUTER, "typesafe/jev-1.13")]:
        assert price(origin, model, decides=True).cost(Usage(1_000_000)) == 0.042


@pytest.mark.parametrize(
    ("origin", "alias", "version"),
    [(TYPESAFE, "jev-latest", "jev-1.13.0"), (OPENROUTER, "~typesafe/jev-latest", "typesafe/jev-1.13")],
)
def test_an_alias_is_priced_as_the_version_that_answered(origin, alias, version):
    """The price list moves an alias to each new version, which may have another price."""
    cost = price(origin, alias, decides=True).cost
    assert cost(Usage(1_000_000)) > 0 and cost(Usage(1_000_000, model=version)) == 0.042


@pytest.mark.parametrize(
    ("origin", "model"),
    [
        ("http://127.0.0.1:1", "gpt-4o"),
        ("https://api.openai.com.example", "gpt-4o"),
        ("https://mine.openai.azure.com", "gpt-4o"),
        (OPENAI, "gpt-99"),
        (OPENAI, ""),
        (OPENAI, "claude-haiku-4-5"),
        (OPENAI, "gpt-5-nano-ultra"),
        (OPENAI, "gpt-4o-2031-01-01"),
        (OPENAI, "gpt-4o-search-preview"),
        (GEMINI, "gemini-1.5-flash-8b"),
        (DEEPSEEK, "deepseek-v4-flash-max"),
        (OPENROUTER, "stealth/crouton-alpha"),
    ],
)
def test_a_custom_endpoint_or_a_model_that_is_not_listed_by_name_is_unknown(origin, model):
    unknown = price(origin, model)
    assert (unknown.known, unknown.cost(used()), unknown.notes([used()])) == (False, None, [])


def test_every_origin_is_its_providers_in_the_library():
    patterns = {provider.id: provider.api_pattern for provider in providers}
    assert [origin for origin, name in PROVIDERS.items() if not re.match(patterns[name], origin)] == []


@pytest.mark.parametrize(
    ("origin", "asked", "answered", "usd"),
    [
        (OPENAI, "gpt-4o", "gpt-4o-2024-05-13", 0.00515),
        (OPENAI, "gpt-4o", "gpt-4o-2031-01-01", 0.0026),
        (OPENAI, "gpt-4o", "gpt-99", None),
        (TYPESAFE, "jev-latest", "jev-9.0.0", None),
        (OPENROUTER, "openai/gpt-4o:online", "openai/gpt-4o", None),
        (GEMINI, "models/gemini-2.5-flash", "gemini-2.5-flash", 0.000325),
    ],
)
def test_the_model_that_answered_is_the_one_that_is_priced(origin, asked, answered, usd):
    assert price(origin, asked, decides=origin == TYPESAFE).cost(used(model=answered)) == dollars(usd)


def test_a_reply_costs_what_it_did_when_it_was_made():
    assert [price(OPENAI, "o3").cost(used(at=at)) for at in ("2025-06-09", "2025-06-10")] == [0.0104, 0.00208]
    hourly = price(DEEPSEEK, "deepseek-v4-flash")
    times = {"2026-11-04T12:00": 0.000156, "2026-11-04T07:00": 0.000312, "2026-11-07T07:00": None, None: None}
    assert {at: hourly.cost(used(at=at)) for at in times} == times
    assert hourly.notes([used()])[0].endswith("by the hour of each call")
    assert price(OPENAI, "o3").notes([used(at=None)])[0].endswith("at the price in force since 2025-06-10")


@pytest.mark.parametrize(
    ("body", "usd"),
    [
        ({"service_tier": "default"}, 0.000105),
        ({"service_tier": "flex"}, 0.0000525),
        ({"service_tier": "flex", "at": "2026-10-01"}, None),
        ({"service_tier": "scale"}, None),
        ({"output": [{"type": "web_search_call"}]}, None),
        ({"usage": {**PLAIN, "prompt_tokens_details": {"audio_tokens": 5}}}, None),
    ],
)
def test_a_service_tier_or_an_extra_is_priced_or_unknown(body, usd):
    assert price(OPENAI, "gpt-6-luna").cost(used(**body)) == dollars(usd)


CLAUDES = {
    "input_tokens": 200,
    "cache_read_input_tokens": 600,
    "cache_creation_input_tokens": 200,
    "cache_creation": {"ephemeral_5m_input_tokens": 50, "ephemeral_1h_input_tokens": 150},
    "output_tokens": 10,
    "service_tier": "standard",
    "inference_geo": "global",
    "server_tool_use": {"web_search_requests": 0, "web_fetch_requests": 1},
}
CLAUDES_USD = (200 * 4 + 600 * 0.2 + 50 * 5 + 150 * 8 + 10 * 20) / 1e6


@pytest.mark.parametrize(
    ("more", "usd"),
    [
        ({}, CLAUDES_USD),
        ({"service_tier": "batch"}, CLAUDES_USD / 2),
        ({"speed": "fast"}, CLAUDES_USD * 2),
        ({"service_tier": "priority"}, None),
        ({"inference_geo": "us"}, None),
        ({"server_tool_use": {"web_search_requests": 1}}, None),
        ({"iterations": [{"type": "message"}]}, CLAUDES_USD),
        ({"iterations": [{"type": "compaction"}, {"type": "message"}]}, None),
    ],
)
def test_what_anthropics_usage_says_of_a_call_is_priced_or_unknown(more, usd):
    assert price(ANTHROPIC, "claude-opus-5-5").cost(used(CLAUDES | more)) == dollars(usd)


def test_a_cache_write_for_an_hour_costs_twice_the_input():
    theirs = genai_prices.extract_usage({"model": "claude-opus-5-5", "usage": CLAUDES}, provider_id="anthropic")
    assert float(theirs.calc_price(genai_request_timestamp=used().created).total_price) == dollars(CLAUDES_USD)
    given = price(input=4, cached_input=0.2, output=20)
    assert given.cost(used(CLAUDES)) == dollars(CLAUDES_USD)
    assert "for an hour is priced at 2 times" in given.notes([used(CLAUDES)])[1]
    assert price(OPENROUTER, "anthropic/claude-sonnet-4.5").cost(used(CLAUDES)) is None, "its list has no such rate"


def test_an_embedding_has_a_price_though_it_has_no_output():
    usage = used({"prompt_tokens": 10**6, "total_tokens": 10**6}, object="list", model="text-embedding-3-small")
    assert price(OPENAI, "").cost(usage) == dollars(0.02)


def test_the_settings_come_before_the_list():
    assert price(OPENAI, "gpt-4o", input=1, output=10).cost(used()) == dollars(0.0011)
    assert price(OPENAI, "gpt-4o", input=1, output=10).notes([used()]) == []
    assert price(TYPESAFE, "jev-1.13.0", decides=True, output=1).cost(used()) == dollars(0.000052)
    assert price(OPENAI, "gpt-4o", input=1).notes([used()])[0].endswith("where the settings give no price")
    assert price(OPENAI, "gpt-4o").cost(used()) == dollars(0.0026), "and they leave the list as it was"


def test_the_notes_name_the_list_and_what_was_assumed():
    listed = f"gpt-4o is priced as genai-prices {genai_prices.__version__} lists it for OpenAI"
    assert price(OPENAI, "gpt-4o").notes([used(), used(CACHED)]) == [listed]
    assert price(OPENAI, "gpt-4o").notes([used({**PLAIN, "cost": 1})]) == []
    as_fresh = "cached input is priced as fresh input; set usd_per_million_cached_input"
    written = "input written to a cache is priced at 1.25 times fresh input"
    assert price(input=1, output=10).notes([used(), used(CACHED)]) == [written, as_fresh]
    assert price(OPENAI, "gpt-4").notes([used(CACHED)])[1:] == [as_fresh]


WHOLE = {
    "model": "gpt-6-luna",
    "created": 1_793_793_600,
    "service_tier": "flex",
    "output": [{"type": "message"}],
    "usage": {**REASONED, **CACHED, "total_tokens": 3010, "is_byok": True, "cost": 0},
}


@given(with_one_value_replaced(WHOLE))
def test_any_body_gives_a_cost_or_none(body):
    usage = Usage.of(body)
    for one in (price(OPENAI, "gpt-6-luna"), price(input=1, output=10)):
        cost = one.cost(usage)
        assert (cost is None and not one.notes([usage])) or cost >= 0


def test_the_list_is_loaded_only_for_a_provider_without_a_price_and_opens_no_socket():
    script = f"""
import sys
from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.http.prices import Price, Usage

sockets = []
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and sockets.append(event))
for origin, usd in [("", None), ("http://127.0.0.1:1", None), ("{OPENAI}", 1), ("{OPENAI}", None)]:
    settings = ModelSettings("m", "llm", usd_per_million_input=usd, usd_per_million_output=usd)
    price = Price.of(settings, decides=False, origin=origin, model="gpt-4o")
    loaded = "genai_prices.data" in sys.modules
    price.notes([Usage(1, None, 1)])
    print(loaded, "genai_prices" in sys.modules, sockets)
"""
    said = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert said.splitlines() == ["False False []"] * 3 + ["True True []"]
