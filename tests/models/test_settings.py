"""Names, endpoints and prices. Nothing here is sent anywhere."""

import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_s1a.core.errors import SetupError
from pytest_s1a.core.model_settings import _CHECKS
from pytest_s1a.http.prices import Price, Usage
from pytest_s1a.models.hosted.chat import endpoint as chat_endpoint
from pytest_s1a.models.hosted.jev import endpoint as jev_endpoint
from pytest_s1a.models.registry import Registry
from tests.strategies import json_values

KEYS = {"TYPESAFE_API_KEY": "ts-key", "OPENROUTER_API_KEY": "or-key", "OPENAI_API_KEY": "oa-key", "MINE": "my-key"}


def settings(name, **table):
    return Registry({name.partition(":")[0]: table}).settings(name)


@pytest.mark.parametrize(
    ("name", "variable", "url", "model"),
    [
        ("jev", "TYPESAFE_API_KEY", "https://api.typesafe.ai/v1/systemone", "jev-1.13.0"),
        ("jev:1.14", "TYPESAFE_API_KEY", "https://api.typesafe.ai/v1/systemone", "jev-1.14.0"),
        ("jev", "OPENROUTER_API_KEY", "https://openrouter.ai/api/v1/systemone", "typesafe/jev-1.13"),
        ("jev:latest", "OPENROUTER_API_KEY", "https://openrouter.ai/api/v1/systemone", "~typesafe/jev-latest"),
    ],
)
def test_jev_goes_where_its_key_belongs(name, variable, url, model):
    endpoint = jev_endpoint(settings(name), {variable: KEYS[variable]})
    assert (endpoint.url, endpoint.model, endpoint.key) == (url, model, KEYS[variable])
    assert KEYS[variable] not in repr(endpoint)


@pytest.mark.parametrize(("kind", "endpoint"), [("jev", jev_endpoint), ("llm", chat_endpoint)])
def test_a_custom_url_gets_only_the_key_that_is_named_for_it(kind, endpoint):
    table = {"kind": kind, "url": "http://127.0.0.1:1/v1", "model": "m"}
    assert endpoint(settings("mine", **table), KEYS).key is None
    assert endpoint(settings("mine", **table, key_env="MINE"), KEYS).key == "my-key"


def test_a_base_url_never_gets_the_other_providers_key():
    environ = {
        "OPENROUTER_API_KEY": "or-key",
        "TYPESAFE_BASE_URL": "http://127.0.0.1:1",
        "OPENAI_BASE_URL": "http://127.0.0.1:1",
    }
    assert jev_endpoint(settings("jev"), environ).key is None and chat_endpoint(settings("llm"), environ).key is None


def test_a_mangled_key_is_refused_without_being_shown():
    with pytest.raises(SetupError, match="TYPESAFE_API_KEY holds") as caught:
        jev_endpoint(settings("jev"), {"TYPESAFE_API_KEY": "secret\npart"})
    assert "secret" not in str(caught.value)


def test_jevs_price_applies_only_where_jev_is_sold():
    def cost(origin, model="jev-1.13.0"):
        return Price.of(settings("jev"), decides=True, origin=origin, model=model).cost(Usage(1_000_000, None, 50))

    assert cost("https://api.typesafe.ai") == cost("https://openrouter.ai", "typesafe/jev-1.13") == 0.042
    assert (
        cost("http://127.0.0.1:1")
        is cost("https://api.typesafe.ai.example")
        is cost("https://openrouter.ai", "x/y")
        is None
    )


@given(json_values | st.integers(1, 10**6))
def test_a_count_of_tokens_gives_its_cost_and_anything_else_none(tokens):
    price = Price.of(settings("llm", usd_per_million_input=1, usd_per_million_output=2), decides=False)
    cost = price.cost(Usage.of({"usage": {"prompt_tokens": tokens, "completion_tokens": 1}}))
    is_count = type(tokens) in (int, float) and 0 < tokens < 2**53 and tokens % 1 == 0
    assert cost == (pytest.approx((tokens + 2) / 1e6) if is_count else None)


@pytest.mark.parametrize(
    ("name", "table", "message"),
    [
        ("mine", {"url": "http://127.0.0.1:1"}, "no kind"),
        ("mine", {"kind": "gpt"}, 'unknown kind "gpt"'),
        ("jev", {"ulr": "x"}, 'Did you mean "url"'),
        ("jev", {"url": "http://me:secret@host"}, "without a password.$"),
        ("jev", {"key_env": "sk-secret"}, "not the key itself.$"),
        ("jev", {"escalate_below": 80}, "probability"),
        ("llm", {"escalate_below": 0.5}, "belongs to a decision model"),
        ("jev", {"\x1b[2J\n": 1}, r'unknown key "\\x1b\[2J\\n"'),
        ("jev", {"model": "a\x07"}, "one line of text"),
        ("jev", {"options": {"a": float("nan")}}, "without dates, inf or nan"),
        ("jev", {"options": {"a": datetime.date(2026, 1, 1)}}, "without dates, inf or nan"),
        ("mine", {"extends": "jef"}, 'Did you mean "jev"'),
        ("mine", {"extends": "mine"}, "goes in a circle"),
        ("llm", {"header_env": {"api-key": "sk-secret"}}, "not to the key itself.$"),
        ("llm", {"headers": {"x": "a\r\nb"}}, "headers in ASCII.$"),
        ("llm", {"body": {"messages": []}}, "with none of"),
        ("rule:x", {}, "names no model"),
    ],
)
def test_bad_settings_are_named(name, table, message):
    with pytest.raises(SetupError, match=message):
        settings(name, **table)


@given(st.dictionaries(st.sampled_from(sorted(_CHECKS)), json_values, max_size=3))
def test_any_table_gives_settings_or_one_line(table):
    try:
        assert Registry({"jev": table}).settings("jev").name == "jev"
    except SetupError as error:
        assert "\n" not in str(error)


def test_extends_takes_a_table_but_no_stand_in_and_no_key_to_another_address():
    base = {"model": "jev-1.14.0", "stand_in": "x", "key_env": "MINE", "body": {"a": {"b": 1}}}
    tables = {"jev": base, "hybrid": {"extends": "jev", "body": {"a": {"c": 2}}}}
    registry = Registry(tables | {"moved": {"extends": "hybrid", "url": "http://127.0.0.1:1"}})
    hybrid, moved = registry.settings("hybrid"), registry.settings("moved")
    assert (hybrid.kind, hybrid.model, hybrid.key_env, hybrid.stand_in) == ("jev", "jev-1.14.0", "MINE", None)
    assert (moved.body, moved.key_env) == ({"a": {"b": 1, "c": 2}}, None)


def test_another_id_never_gets_a_tables_prices():
    tables = {
        "llm": {"model": "big", "usd_per_million_input": 5.0},
        "cheap": {"kind": "llm", "model": "small", "usd_per_million_input": 0.1},
    }
    prices = [Registry(tables).settings(f"llm:{id}").usd_per_million_input for id in ("big", "small", "other")]
    assert prices == [5.0, 0.1, None]
