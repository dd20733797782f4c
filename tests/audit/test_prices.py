"""What logged calls cost, by genai-prices' list and by the settings."""

import pytest

from pytest_s1a.audit.logs.reader import read_logs
from pytest_s1a.audit.prices import LogPrices
from pytest_s1a.core.model_settings import ModelSettings
from tests.audit.logs.made import turns, write

TOKENS = {"prompt_tokens": 100_000, "completion_tokens": 10_000}
OURS = ModelSettings("llm", "llm", model="ours", usd_per_million_input=2, usd_per_million_output=8)


def completion(model, usage, **fields):
    return {"model": model, "choices": [{"message": {"role": "assistant", "content": "b"}}], "usage": usage, **fields}


def message(**usage):
    reply = {"model": "claude-haiku-4-5", "content": [{"type": "text", "text": "b"}], "stop_reason": "end_turn"}
    return reply | {"usage": {"input_tokens": 100_000, "output_tokens": 10_000, **usage}}


def logged(tmp_path, reply, *, in_batch=False):
    request = {"messages": turns("a")}
    lines = [{"request": request, "response": reply}]
    if in_batch and "choices" in reply:
        lines = [{"custom_id": "1", "body": request}, {"custom_id": "1", "response": {"body": reply}}]
    elif in_batch:
        lines = [{"custom_id": "1", "params": request}, {"custom_id": "1", "result": {"message": reply}}]
    [call] = read_logs(write(tmp_path / "log", lines))
    return call


@pytest.mark.parametrize(
    ("reply", "dollars"),
    [
        (completion("gpt-4o", TOKENS, service_tier="default", created=1_798_000_000), 0.35),
        (completion("gpt-4o", TOKENS, created=1_750_000_000), 0.35),  # before the list's first rates for batches
        (completion("ours", TOKENS), 0.28),
        (message(), 0.15),
    ],
)
def test_a_call_in_a_batch_costs_half(tmp_path, reply, dollars):
    prices = LogPrices([OURS])
    assert prices(logged(tmp_path, reply)) == pytest.approx(dollars)
    assert prices(logged(tmp_path, reply, in_batch=True)) == pytest.approx(dollars / 2)


def test_a_failed_request_of_anthropics_batch_is_left_out(tmp_path):
    lines = [{"custom_id": id, "params": {"messages": turns("a")}} for id in "12"]
    lines += [{"custom_id": "1", "result": {"message": message()}}, {"custom_id": "2", "result": {"type": "expired"}}]
    assert read_logs(write(tmp_path / "log", lines)).left_out == {"failed": 1}


@pytest.mark.parametrize(
    ("reply", "per_million"),
    [
        (completion("gpt-4o", TOKENS), 2.5 - 1.25),
        (completion("gpt-4o", TOKENS | {"cost": 7}), 2.5 - 1.25),
        (message(cache_read_input_tokens=50), 1 - 0.1),
        (message(cache_creation_input_tokens=50), 1.25 - 0.1),
        (message(cache_creation_input_tokens=50, cache_creation={"ephemeral_1h_input_tokens": 50}), 2 - 0.1),
        (completion("ours", TOKENS), None),  # the settings have no price for cached input
        (completion("unheard-of", TOKENS), None),
        (completion("gpt-4o", None), None),
    ],
)
def test_what_tokens_cost_more_without_the_cache(tmp_path, reply, per_million):
    extra = LogPrices([OURS]).extra_for_uncached(logged(tmp_path, reply), 1000)
    assert extra == (per_million and pytest.approx(per_million / 1000))
