"""Dollars net of the prompt cache, calls without a price, and what a wider margin would give."""

import random

import pytest

from pytest_s1a.audit.savings import CacheUse, Spending, net_share
from tests.audit.traffic import QUEUES, TOOLS, call, queue_of, routing, tickets, write_log
from tests.servers import picking


def conversation(replaced, extra=0.9):
    """Four calls that each send 100 tokens more than the last had cached, at 1 for a new token and 0.1 for an old."""
    caches = [CacheUse(100 * (n + 1), 100 * n, extra) for n in range(4)]
    return [Spending(100 + 0.1 * one.cached_tokens, 0.0, n in replaced, "c", one) for n, one in enumerate(caches)]


@pytest.mark.parametrize("seed", range(16))
def test_the_saving_is_what_a_provider_with_a_prefix_cache_would_bill_less(seed):
    replaced = {n for n in range(4) if seed >> n & 1}
    bill = cached = 0
    for n in sorted({0, 1, 2, 3} - replaced):
        bill += 0.1 * cached + (100 * (n + 1) - cached)
        cached = 100 * (n + 1)
    calls = conversation(replaced)
    random.Random(seed).shuffle(calls)
    assert net_share(calls) == pytest.approx(1 - bill / 460)


def test_without_the_caches_price_only_a_conversations_last_calls_save():
    assert net_share(conversation({1, 3}, extra=None)) == pytest.approx(130 / 460)


@pytest.fixture
def jev(project, jev_server):
    project.use_jev(jev_server)
    project.add_model("jev", usd_per_million_input=0, usd_per_million_output=0)
    jev_server.respond = picking(
        lambda state, question: "assign" if "assign" in question["criteria"] else queue_of(state)
    )


@pytest.mark.parametrize("next_tools", [TOOLS, None], ids=["at the same site", "at another"])
def test_the_audit_charges_the_next_call_for_what_a_replaced_one_cached(project, s1a, jev, next_tools):
    prices = {"usd_per_million_input": 1, "usd_per_million_cached_input": 0.1, "usd_per_million_output": 0}
    project.add_model("llm", model="loopback-chat", **prices)
    calls = []
    for n, (text, queue) in enumerate(tickets(160)):
        first = call(text, ("assign", {"queue": queue}), tools=TOOLS, conversation_id=n)
        second = call(text, f"It went to {queue}, number {n}.", tools=next_tools, conversation_id=n)
        second["request"]["messages"] += [
            first["response"]["choices"][0]["message"],
            {"role": "tool", "content": [{"type": "image_url"}]},
        ]
        second["response"]["usage"] = {
            "prompt_tokens": 1100,
            "completion_tokens": 9,
            "prompt_tokens_details": {"cached_tokens": 1000},
        }
        calls += [first, second]
    found = s1a("audit", write_log(project, calls), "--model=jev", "--format=json").json["replaceable"]
    assert (found["calls"], found["dollars"]) == (0.5, pytest.approx(100 / 1200))


def test_one_call_without_usage_takes_only_itself_out_of_the_dollars(project, s1a, jev):
    calls = [*routing(199, dollars=0.01), call("money", "billing")]
    del calls[-1]["response"]["usage"]
    audit = s1a("audit", write_log(project, calls), "--model=jev", "--format=json").json
    assert (audit["unpriced"], audit["sites"][0]["dollars"]) == (1, pytest.approx(1.99))
    assert audit["replaceable"]["dollars"] == audit["decidable"]["dollars"] == pytest.approx(1)


def test_noisy_answers_show_what_a_wider_margin_gives(project, s1a, jev):
    rng = random.Random(0)
    rows = tickets(400) + tickets(100)
    noisy = [call(text, rng.choice([*QUEUES.values()]) if rng.random() < 0.03 else queue) for text, queue in rows]
    log = write_log(project, noisy)
    [site] = s1a("audit", log, "--model=jev", "--format=json").json["sites"]
    assert [(one["margin"], one["calls"]) for one in site["margins"]] == [(0.01, 0), (0.02, 0), (0.05, 1), (0.1, 1)]
    differing = sum(noisy[n]["response"] != noisy[400 + n]["response"] for n in range(100))
    assert differing and site["repeats"] == {"texts": 100, "disagreement": pytest.approx(differing / 100)}
    said = " ".join(s1a("audit", log, "--model=jev").out.split())
    assert "margin of 1% 2% 5% 10% route-ticket 0% 0% 100% 100%" in said and "try a wider --margin" in said
